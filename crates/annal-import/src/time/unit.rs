//! Times that are numbers.

use std::fmt;
use std::str::FromStr;

use annal_model::Timestamp;
use annal_wire::decimal::Decimal;

use super::{NANOS_A_DAY, NANOS_A_SECOND, Stamp, text};
use crate::number::{Mark, approximate, respell};
use crate::rows::{Cell, TimeForm};

/// Spreadsheets count days from the end of 1899.
pub const SERIAL_DAY_OF_1970: f64 = 25_569.0;
/// From 1980 to 2065. Other counts, such as LabVIEW's seconds and Windows's file times, lie outside.
const LIKELY_SECONDS: std::ops::Range<f64> = 3.15e8..3e9;
/// From 1954 to 2064.
const LIKELY_DAYS: std::ops::Range<f64> = 2e4..6e4;

/// What a time that is a number counts. All but days count from 1970 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the units")]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    /// A spreadsheet's serial dates, on the local clock.
    Days,
    /// No count, but the digits of a date and perhaps a clock, as in 202401311530.
    Digits,
}

const NAMES: [(TimeUnit, &str, &str); 6] = [
    (TimeUnit::Seconds, "s", "Unix seconds"),
    (TimeUnit::Milliseconds, "ms", "Unix milliseconds"),
    (TimeUnit::Microseconds, "us", "Unix microseconds"),
    (TimeUnit::Nanoseconds, "ns", "Unix nanoseconds"),
    (TimeUnit::Days, "days", "spreadsheet serial dates"),
    (TimeUnit::Digits, "digits", "digits from the year down"),
];

impl FromStr for TimeUnit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        NAMES
            .iter()
            .find(|names| names.1 == text)
            .map(|names| names.0)
            .ok_or("it is s, ms, us, ns, days or digits")
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(NAMES[*self as usize].2)
    }
}

impl TimeUnit {
    pub(crate) const UNIX: [Self; 4] =
        [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    /// Its name in an option, and in line protocol's `precision`.
    pub fn symbol(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The decimal places of a nanosecond in it, if it counts from 1970.
    pub(crate) fn places(self) -> Option<usize> {
        9usize.checked_sub(3 * self as usize)
    }

    /// Reads a number. Unless `takes_any`, it must lie near the present, where no two units overlap.
    #[inline]
    pub(crate) fn read(self, cell: Cell<&str>, takes_any: bool) -> Option<Stamp> {
        let Some(places) = self.places() else {
            return if self == Self::Days { read_serial(cell, takes_any) } else { read_digits(cell) };
        };
        let plain = match cell {
            Cell::Text(text) => Decimal::whole_text(text).and_then(|number| number.scaled(places)),
            Cell::Int(count) => count.checked_mul(10i64.pow(places as u32)),
            _ => None,
        };
        let nanos = plain.or_else(|| {
            let spelled = spelled(cell)?;
            let (digits, exponent) = spelled.split_once('e').unwrap_or((&spelled, "0"));
            let seconds =
                format!("{digits}e{}", i32::from(exponent.parse::<i16>().ok()?) + places as i32 - 9);
            seconds.parse::<Timestamp>().ok().map(|time| time.0)
        })?;
        (takes_any || LIKELY_SECONDS.contains(&(nanos as f64 / 1e9)))
            .then(|| Stamp::at_nanos(TimeForm::Utc, nanos))
    }
}

/// A time has more than three digits, so a lone point or comma in it is the decimal mark.
fn spelled(cell: Cell<&str>) -> Option<String> {
    let text = cell.text();
    respell(&text, Mark::Point).or_else(|| respell(&text, Mark::Comma))
}

/// A number of days, and by how much its last digit may be off.
pub fn days_in(cell: Cell<&str>) -> Option<(f64, f64)> {
    let Cell::Text(_) = cell else { return Some((approximate(cell)?, 0.0)) };
    let spelled = spelled(cell)?;
    let places =
        spelled.split_once('.').filter(|_| !spelled.contains('e')).map_or(20, |parts| parts.1.len().min(20));
    Some((spelled.parse().ok()?, 0.5 / 10f64.powi(places as i32)))
}

/// Rounds to a second if one is within `tolerance` days, and else to a millisecond, which is all a float holds.
pub fn nanos_of_days(days: f64, tolerance: f64) -> Option<i64> {
    let seconds = days * (NANOS_A_DAY / NANOS_A_SECOND) as f64;
    let is_whole = (seconds - seconds.round()).abs() <= tolerance * 86_400.0;
    let millis = if is_whole { seconds.round() * 1e3 } else { (seconds * 1e3).round() };
    (millis as i64).checked_mul(1_000_000).filter(|_| days.is_finite())
}

fn read_serial(cell: Cell<&str>, takes_any: bool) -> Option<Stamp> {
    let (days, tolerance) = days_in(cell).filter(|(days, _)| takes_any || LIKELY_DAYS.contains(days))?;
    let form = if days.fract() == 0.0 { TimeForm::Date } else { TimeForm::Local };
    Some(Stamp::at_nanos(form, nanos_of_days(days - SERIAL_DAY_OF_1970, tolerance)?))
}

fn read_digits(cell: Cell<&str>) -> Option<Stamp> {
    let digits = cell.text();
    let (date, clock) = digits.split_at_checked(8).filter(|(date, _)| ("19".."21").contains(date))?;
    let spelled = match clock.len() {
        _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => return None,
        0 | 4 | 6 => format!("{date}T{clock}"),
        2 => format!("{date}T{clock}00"),
        9 => format!("{date}T{}.{}", &clock[..6], &clock[6..]),
        _ => return None,
    };
    text::Reader::default().read_cell(Cell::Text(&spelled))
}
