//! From the cells that tell a row's time to an instant.

mod order;
mod pattern;
mod text;
mod unit;
mod zone;

use annal_model::Timestamp;

pub use self::order::{DateOrder, Steps};
use self::pattern::Pattern;
pub use self::unit::{SERIAL_DAY_OF_1970, TimeUnit, nanos_of_days};
pub use self::zone::{Local, Localizer, goes_by, offset_in, zone_in_name, zone_named};
use crate::number::approximate;
use crate::rows::{Cell, Row, TimeForm, at, trim};

pub const NANOS_A_SECOND: i64 = 1_000_000_000;
pub const NANOS_A_DAY: i64 = 86_400 * NANOS_A_SECOND;

/// A date's day since 1970 under each [`DateOrder`] in which it is possible, which is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    days: [i32; 3],
    has_month_name: bool,
}

impl Date {
    const IMPOSSIBLE: i32 = i32::MIN;

    fn of_day(day: i32) -> Self {
        Self { days: [day; 3], has_month_name: false }
    }

    /// Whether its day depends on the order.
    pub fn is_open(self) -> bool {
        self.days != [self.days[0]; 3]
    }

    #[inline]
    pub fn day(self, order: DateOrder) -> Option<i32> {
        Some(self.days[order as usize]).filter(|&day| day != Self::IMPOSSIBLE)
    }
}

/// What one cell says of a time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamp {
    pub date: Option<Date>,
    /// Nanoseconds since midnight.
    pub clock: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Stamp {
    /// Reads a cell that is no mere number.
    pub fn of(cell: Cell<&str>) -> Option<Self> {
        text::Reader::default().read_cell(cell)
    }

    fn at_nanos(form: TimeForm, nanos: i64) -> Self {
        let date = Date::of_day(nanos.div_euclid(NANOS_A_DAY) as i32);
        match form {
            TimeForm::Clock => Self { clock: Some(nanos), ..Self::default() },
            TimeForm::Date => Self { date: Some(date), ..Self::default() },
            _ => Self {
                date: Some(date),
                clock: Some(nanos.rem_euclid(NANOS_A_DAY)),
                offset: (form == TimeForm::Utc).then_some(0),
            },
        }
    }
}

/// A row's time as it is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    pub date: Date,
    pub clock: i64,
    pub offset: Option<i32>,
}

impl Written {
    /// Nanoseconds since 1970: in UTC if it has an offset, and else on its own clock.
    #[inline]
    pub fn nanos(&self, order: DateOrder) -> Option<i64> {
        let seconds = i64::from(self.date.day(order)?) * 86_400 - i64::from(self.offset.unwrap_or(0));
        (i128::from(seconds) * i128::from(NANOS_A_SECOND) + i128::from(self.clock)).try_into().ok()
    }

    /// The instant, if it needs no order of dates and no zone to tell.
    pub fn instant(self) -> Option<Timestamp> {
        let is_settled = self.offset.is_some() && !self.date.is_open();
        self.nanos(DateOrder::Ymd).filter(|_| is_settled).map(Timestamp)
    }
}

/// The columns that make up a time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeColumns {
    /// The one with the date, or with the year.
    pub main: usize,
    /// What that counts, if it holds numbers.
    pub unit: Option<TimeUnit>,
    /// Whether a number far from the present is still a time.
    pub takes_any_number: bool,
    pub month_and_day: Option<[usize; 2]>,
    pub clock: Option<usize>,
    /// Those that add hours and the like, with the nanoseconds in their unit.
    pub parts: Vec<(usize, i64)>,
    /// The one with AM or PM.
    pub half_day: Option<usize>,
    pub zone: Option<ZoneColumn>,
}

/// A column of offsets, or of one zone's `name`.
#[derive(Clone, Debug, PartialEq)]
pub struct ZoneColumn {
    pub column: usize,
    pub name: Option<String>,
}

impl TimeColumns {
    pub fn all(&self) -> impl Iterator<Item = usize> {
        let others = self.month_and_day.into_iter().flatten().chain(self.clock).chain(self.half_day);
        let others = others.chain(self.zone.as_ref().map(|zone| zone.column));
        [self.main].into_iter().chain(others).chain(self.parts.iter().map(|part| part.0))
    }
}

/// Reads the times of successive rows, which mostly share their date.
pub struct TimeReader<'a> {
    columns: &'a TimeColumns,
    text: text::Reader,
    /// How the last time was written, if its one cell had the commonest form.
    pattern: Option<Pattern>,
    last: Option<Written>,
}

impl<'a> TimeReader<'a> {
    pub fn new(columns: &'a TimeColumns) -> Self {
        Self { columns, text: text::Reader::default(), pattern: None, last: None }
    }

    /// It lends the time, since copying one just after a part of it was stored stalls the processor.
    #[inline(always)]
    pub fn read(&mut self, row: &Row) -> Option<&Written> {
        if let (Some(pattern), Some(Cell::Text(text))) = (&self.pattern, row.get(self.columns.main))
            && let Some(clock) = pattern.clock_of(text)
        {
            let time = &mut self.pattern.as_mut()?.example;
            time.clock = clock;
            return Some(time);
        }
        self.last = self.read_slowly(row);
        self.last.as_ref()
    }

    #[inline(never)]
    fn read_slowly(&mut self, row: &Row) -> Option<Written> {
        let TimeColumns { main, unit, takes_any_number, month_and_day, clock, parts, half_day, zone } =
            self.columns;
        let whole =
            |column| approximate(at(row, column)).filter(|it| it.fract() == 0.0 && (0.0..1e4).contains(it));
        let mut stamp = match (unit, month_and_day) {
            (Some(unit), _) => unit.read(at(row, *main), *takes_any_number)?,
            (_, Some([month, day])) => {
                let day = text::day_of(whole(*main)? as u32, whole(*month)? as u32, whole(*day)? as u32)?;
                Stamp { date: Some(Date::of_day(day)), ..Stamp::default() }
            }
            _ => self.text.read_cell(at(row, *main))?,
        };
        if let Some(column) = clock {
            let clock = read_clock(at(row, *column))?;
            (stamp.clock, stamp.offset) = (clock.clock, clock.offset);
        }
        let added =
            parts.iter().map(|&(column, nanos)| Some(whole(column)? as i64 * nanos)).sum::<Option<i64>>()?;
        let mut time =
            Written { date: stamp.date?, clock: stamp.clock.unwrap_or(0) + added, offset: stamp.offset };
        if let Some(column) = half_day {
            time.clock = time.clock % (NANOS_A_DAY / 2)
                + i64::from(hours_of_half_day(at(row, *column))?) * 3600 * NANOS_A_SECOND;
        }
        match zone {
            Some(ZoneColumn { column, name: Some(name) }) if at(row, *column).text() != *name => return None,
            Some(ZoneColumn { column, name: None }) => {
                time.offset = time.offset.or(offset_in(at(row, *column)))
            }
            _ => {}
        }
        if let (Cell::Text(text), None, 1) = (at(row, *main), unit, self.columns.all().count()) {
            self.pattern = Pattern::of(text, time);
        }
        Some(time)
    }
}

/// The hours that a cell of AM or PM adds.
pub fn hours_of_half_day(cell: Cell<&str>) -> Option<u32> {
    text::half_day(&cell.text()).filter(|(_, rest)| rest.is_empty()).map(|(hours, _)| hours)
}

/// Reads a time of day, which a spreadsheet may give as a fraction of one.
pub fn read_clock(cell: Cell<&str>) -> Option<Stamp> {
    let written = match cell {
        Cell::Text(text) => text::read_clock(trim(text), false),
        Cell::Time(TimeForm::Clock, _) => Stamp::of(cell),
        _ => None,
    };
    written.or_else(|| {
        let (days, tolerance) = unit::days_in(cell).filter(|(days, _)| (0.0..=1.0).contains(days))?;
        Some(Stamp::at_nanos(TimeForm::Clock, nanos_of_days(days, tolerance)?))
    })
}
