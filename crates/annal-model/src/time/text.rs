//! Instants as text: RFC 3339 or Unix seconds in, RFC 3339 in UTC out.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate};

use super::Timestamp;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;
const LONGEST: &[u8; 30] = b"0000-00-00T00:00:00.000000000Z";

/// Why text gives no [`Timestamp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    /// It is in neither form.
    #[error("a time is RFC 3339, such as 2026-03-01T08:00:00Z, or Unix seconds")]
    Malformed,
    /// It lies before [`Timestamp::MIN`].
    #[error("the earliest time is in the year 1677")]
    TooEarly,
    /// It lies after [`Timestamp::MAX`].
    #[error("the latest time is in the year 2262, and a number counts seconds")]
    TooLate,
}

impl FromStr for Timestamp {
    type Err = InvalidTime;

    /// Reads RFC 3339 or decimal Unix seconds exactly. Finer digits give the nanosecond that holds the instant.
    #[inline]
    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let nanos = match text.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', ..] => DateTime::parse_from_rfc3339(text).ok().map(|time| {
                i128::from(time.timestamp()) * i128::from(NANOS_PER_SECOND)
                    + i128::from(time.timestamp_subsec_nanos())
            }),
            _ => seconds_to_nanos(text),
        };
        let nanos = nanos.ok_or(InvalidTime::Malformed)?;
        let beyond = if nanos < 0 { InvalidTime::TooEarly } else { InvalidTime::TooLate };
        nanos.try_into().map(Self).map_err(|_| beyond)
    }
}

/// The result is exact within the range of a timestamp, and otherwise beyond it on the same side.
fn seconds_to_nanos(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (digits, exponent) = match unsigned.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&unsigned.as_bytes()[..at], unsigned[at + 1..].parse::<i16>().ok()?),
        None => (unsigned.as_bytes(), 0),
    };
    let point = digits.iter().position(|&byte| byte == b'.').unwrap_or(digits.len());
    let (whole, fraction) = (&digits[..point], digits.get(point + 1..).unwrap_or_default());
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut places_left = whole.len() as i64 + i64::from(exponent) + 9;
    let (mut nanos, mut has_finer_digits) = (0u64, false);
    for byte in whole.iter().chain(fraction) {
        let digit = char::from(*byte).to_digit(10)?;
        if places_left > 0 {
            nanos = nanos.saturating_mul(10).saturating_add(digit.into());
            places_left -= 1;
        } else {
            has_finer_digits |= digit != 0;
        }
    }
    let nanos = i128::from(nanos.saturating_mul(10u64.saturating_pow(places_left.max(0) as u32)));
    Some(if unsigned.len() < text.len() { -nanos - i128::from(has_finer_digits) } else { nanos })
}

/// Writes RFC 3339 in UTC, with 0, 3, 6 or 9 decimals as needed. It asks the calendar once a day.
///
/// ```
/// use annal_model::{TimePrinter, Timestamp};
///
/// let mut out = Vec::new();
/// TimePrinter::default().write("-0.5".parse::<Timestamp>().unwrap(), &mut out);
/// assert_eq!(out, b"1969-12-31T23:59:59.500Z");
/// ```
#[derive(Clone, Debug, Default)]
pub struct TimePrinter {
    /// The day since 1970 of which `date` is the text.
    day: Option<i64>,
    date: [u8; 10],
}

impl TimePrinter {
    /// Appends `time` to `out`.
    #[inline]
    pub fn write(&mut self, time: Timestamp, out: &mut Vec<u8>) {
        let start = out.len();
        // Copies of a fixed length need no call.
        out.extend_from_slice(LONGEST);
        let len = self.fill(time, out.last_chunk_mut().expect("it was just appended"));
        out.truncate(start + len);
    }

    /// Sets the digits in a copy of [`LONGEST`], and gives the length of the text.
    #[inline]
    fn fill(&mut self, time: Timestamp, text: &mut [u8; 30]) -> usize {
        let (day, nanos) = (time.0.div_euclid(NANOS_PER_DAY), time.0.rem_euclid(NANOS_PER_DAY) as u64);
        if self.day != Some(day) {
            self.turn_to(day);
        }
        let (seconds, nanos) = (nanos / NANOS_PER_SECOND as u64, nanos % NANOS_PER_SECOND as u64);
        let (seconds, nanos) = (seconds as u32, nanos as u32);
        text[..10].copy_from_slice(&self.date);
        text[11..13].copy_from_slice(&two_digits(seconds / 3600));
        text[14..16].copy_from_slice(&two_digits(seconds / 60 % 60));
        text[17..19].copy_from_slice(&two_digits(seconds % 60));
        let mut end = 19;
        let mut rest = nanos;
        for (at, unit) in [(20, 1_000_000), (23, 1_000), (26, 1)] {
            if rest == 0 {
                break;
            }
            let group = rest / unit;
            text[at] = b'0' + (group / 100) as u8;
            text[at + 1..at + 3].copy_from_slice(&two_digits(group % 100));
            (rest, end) = (rest % unit, at + 3);
        }
        text[end] = b'Z';
        end + 1
    }

    fn turn_to(&mut self, day: i64) {
        let date = NaiveDate::from_epoch_days(day as i32).expect("every timestamp has a date");
        let year = date.year() as u32;
        let [[a, b], [c, d], [e, f], [g, h]] =
            [year / 100, year % 100, date.month(), date.day()].map(two_digits);
        *self = Self { day: Some(day), date: [a, b, c, d, b'-', e, f, b'-', g, h] };
    }
}

#[inline]
fn two_digits(number: u32) -> [u8; 2] {
    static PAIRS: [[u8; 2]; 128] = {
        let (mut pairs, mut number) = ([[0; 2]; 128], 0);
        while number < 100 {
            pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
            number += 1;
        }
        pairs
    };
    PAIRS[number as usize % PAIRS.len()]
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = *LONGEST;
        let len = TimePrinter::default().fill(*self, &mut text);
        out.pad(str::from_utf8(&text[..len]).expect("it is ASCII"))
    }
}
