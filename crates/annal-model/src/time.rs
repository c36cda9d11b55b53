//! Instants and ranges of them.

mod text;

use std::time::{SystemTime, UNIX_EPOCH};

use bytemuck::{Pod, Zeroable};
pub use text::{InvalidTime, TimePrinter};

const NANOS_PER_MILLI: i64 = 1_000_000;

/// Nanoseconds since 1970-01-01T00:00:00Z, which covers the years 1678 to 2261.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The earliest instant.
    pub const MIN: Self = Self(i64::MIN);
    /// The latest instant.
    pub const MAX: Self = Self(i64::MAX);

    /// The system's time.
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64)
    }

    /// The start of a Unix millisecond, or `None` outside the years that a timestamp covers.
    #[inline]
    pub fn from_millis(millis: i64) -> Option<Self> {
        millis.checked_mul(NANOS_PER_MILLI).map(Self)
    }

    /// The Unix millisecond that holds this instant.
    #[inline]
    pub fn millis(self) -> i64 {
        self.0.div_euclid(NANOS_PER_MILLI)
    }
}

/// The instants from `first` to `last`, both included, so that a range can hold every instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeRange {
    /// The earliest instant inside.
    pub first: Timestamp,
    /// The latest instant inside.
    pub last: Timestamp,
}

impl TimeRange {
    /// Every instant.
    pub const ALL: Self = Self { first: Timestamp::MIN, last: Timestamp::MAX };
    /// No instant.
    pub const EMPTY: Self = Self { first: Timestamp::MAX, last: Timestamp::MIN };

    /// The instants with `start <= t < end`.
    pub fn half_open(start: Timestamp, end: Timestamp) -> Self {
        end.0.checked_sub(1).map_or(Self::EMPTY, |last| Self { first: start, last: Timestamp(last) })
    }

    /// Every instant of the Unix milliseconds `first` to `last`, which may lie beyond any timestamp.
    pub fn from_millis(first: i64, last: i64) -> Self {
        let nanos = |millis: i64| i128::from(millis) * i128::from(NANOS_PER_MILLI);
        let first = nanos(first).max(i64::MIN.into());
        let last = (nanos(last) + i128::from(NANOS_PER_MILLI - 1)).min(i64::MAX.into());
        match (first.try_into(), last.try_into()) {
            (Ok(first), Ok(last)) => Self { first: Timestamp(first), last: Timestamp(last) },
            _ => Self::EMPTY,
        }
    }

    /// The shortest range that holds all of `times`, which may be in any order.
    pub fn spanning(times: &[Timestamp]) -> Self {
        times.iter().fold(Self::EMPTY, |span, &time| span.hull(Self { first: time, last: time }))
    }

    /// Whether no instant is inside.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    /// The time from its first instant to its last.
    #[inline]
    pub fn length_nanos(self) -> u64 {
        self.last.0.abs_diff(self.first.0)
    }

    /// Whether `time` is inside.
    #[inline]
    pub fn contains(self, time: Timestamp) -> bool {
        self.first <= time && time <= self.last
    }

    /// Whether all of `other` is inside.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    /// Whether some instant is in both ranges.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// The instants in both ranges.
    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    /// The shortest range that covers both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }
}
