//! Dates and durations, in the milliseconds that tree SQL counts in.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

const NANOS_PER_MILLI: i128 = 1_000_000;

/// A duration. Months follow the calendar; a day is always 24 hours, as in IoTDB.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Span {
    pub months: i64,
    pub nanos: i128,
}

impl Span {
    /// The sum of some numbers of units.
    pub(super) fn of(parts: &[(i64, &str)]) -> Self {
        let mut span = Self::default();
        for &(count, unit) in parts {
            let (months, nanos) = match unit.to_ascii_lowercase().as_str() {
                "y" => (12, 0),
                "mo" => (1, 0),
                "w" => (0, 604_800_000 * NANOS_PER_MILLI),
                "d" => (0, 86_400_000 * NANOS_PER_MILLI),
                "h" => (0, 3_600_000 * NANOS_PER_MILLI),
                "m" => (0, 60_000 * NANOS_PER_MILLI),
                "s" => (0, 1_000 * NANOS_PER_MILLI),
                "ms" => (0, NANOS_PER_MILLI),
                "us" => (0, 1_000),
                _ => (0, 1),
            };
            span = span.plus(Self { months, nanos }.times(count));
        }
        span
    }

    pub fn times(self, count: i64) -> Self {
        Self { months: self.months.saturating_mul(count), nanos: self.nanos.saturating_mul(count.into()) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            months: self.months.saturating_add(other.months),
            nanos: self.nanos.saturating_add(other.nanos),
        }
    }

    pub fn is_whole_millis(self) -> bool {
        self.nanos % NANOS_PER_MILLI == 0
    }

    /// The millisecond this long after another. Past the calendar's ends, it is the least or the greatest.
    pub fn after(self, millis: i64, zone: &TimeZone) -> i64 {
        let by_calendar = || {
            let start = jiff::Timestamp::from_millisecond(millis).ok()?.to_zoned_datetime(zone.clone());
            let end = start.checked_add(jiff::Span::new().try_months(self.months).ok()?).ok()?;
            Some(end.timestamp().as_millisecond())
        };
        let moved = match self.months {
            0 => millis,
            months => by_calendar().unwrap_or(if months < 0 { i64::MIN } else { i64::MAX }),
        };
        let sum = i128::from(moved) + self.nanos.div_euclid(NANOS_PER_MILLI);
        sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

/// Whether a word is a unit of time, or what people write for one.
pub(super) fn is_time_word(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let long = ["year", "yr", "month", "mon", "week", "day", "hour", "hr", "minute", "min", "second", "sec"];
    ["y", "mo", "w", "d", "h", "m", "s", "ms", "us", "ns"].contains(&&*word)
        || long.contains(&word.strip_suffix('s').unwrap_or(&word))
}

/// The millisecond of a date and a clock time. `fraction` holds the digits after the seconds.
pub(super) fn instant(
    [year, month, day]: [i16; 3],
    [hour, minute, second]: [i16; 3],
    fraction: &str,
    offset_seconds: Option<i32>,
    zone: &TimeZone,
) -> Result<i64, jiff::Error> {
    let civil = DateTime::new(year, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0)?;
    let zone = offset_seconds.map(Offset::from_seconds).transpose()?.map_or(zone.clone(), TimeZone::fixed);
    let digits = fraction.bytes().chain([b'0'; 3]).take(3);
    let millis = digits.fold(0, |millis, digit| 10 * millis + i64::from(digit - b'0'));
    Ok(civil.to_zoned_datetime(zone)?.timestamp().as_millisecond() + millis)
}
