//! Lays intervals out from a request's start, by elapsed time or by the calendar of a time zone.

use std::ops::Range;
use std::str::FromStr;

use annal_model::{TimeRange, Timestamp};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::error::{Error, Result};

/// The most intervals of one request: more than a year of seconds.
pub const MAX_INTERVALS: u64 = 40_000_000;
const PAGE_INTERVALS: u64 = 2048;
/// A step up to this is elapsed time in any zone, so that the hour that a clock repeats is two intervals.
const LONGEST_ELAPSED_STEP: SignedDuration = SignedDuration::from_hours(1);

/// Takes an offset such as `+01:00`, or looks up an IANA time zone: on this machine, or else among those built in.
pub fn time_zone(name: &str) -> Result<TimeZone> {
    let zone = TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name));
    let unknown =
        || Error::Invalid(format!("{name:?} is no time zone; give one such as Europe/Berlin or +01:00"));
    let fixed = || name.starts_with(['+', '-']).then(|| zone_of(&format!("1970-01-01T00:00{name}")))?;
    zone.ok().filter(|zone| !zone.is_unknown()).or_else(fixed).ok_or_else(unknown)
}

/// The zone that always has the offset of this RFC 3339 time.
pub fn zone_of(time: &str) -> Option<TimeZone> {
    Some(TimeZone::fixed(jiff::fmt::temporal::Pieces::parse(time).ok()?.to_numeric_offset()?))
}

/// The length of an interval, such as `500ms`, `10`, `8h`, `1d`, `1w`, `3mo` or `1y`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    months: i64,
    rest: SignedDuration,
}

impl FromStr for Step {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
        let step =
            format!("{text}{unit}").parse().ok().filter(|span: &Span| span.is_positive()).and_then(|span| {
                let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
                Some(Self { months: i64::from(span.get_years()) * 12 + i64::from(span.get_months()), rest })
            });
        step.ok_or_else(|| {
            Error::Invalid(format!("{text:?} is no positive duration such as 10s, 8h, 1d or 1mo"))
        })
    }
}

impl Step {
    /// Its length in seconds, unless that depends on the month.
    pub fn seconds(self) -> Option<f64> {
        (self.months == 0).then(|| self.rest.as_secs_f64())
    }
}

/// Consecutive half-open intervals. The last one stops at the request's end.
#[derive(Clone, Debug)]
pub struct Intervals {
    start: Timestamp,
    end: Timestamp,
    layout: Layout,
    count: u64,
}

#[derive(Clone, Debug)]
enum Layout {
    /// `parts` intervals take `nanos`.
    Elapsed {
        nanos: i128,
        parts: i128,
    },
    Calendar {
        step: Step,
        zone: TimeZone,
        start: DateTime,
    },
}

/// As many consecutive intervals as are worked out at once.
#[derive(Clone, Debug)]
pub struct Page {
    /// Ascending. Each interval lasts until the next one starts.
    pub(crate) starts: Vec<Timestamp>,
    /// The last instant of the last interval.
    pub(crate) last: Timestamp,
    /// Whether the request's end makes the last interval shorter than a step.
    pub(crate) is_cut_short: bool,
}

impl Intervals {
    /// The one interval from `start` to `end`.
    pub fn one(start: Timestamp, end: Timestamp) -> Result<Self> {
        Self::even(start, end, 1)
    }

    /// `count` intervals of equal length, as far as whole nanoseconds allow.
    pub fn even(start: Timestamp, end: Timestamp, count: u64) -> Result<Self> {
        let nanos = i128::from(end.0) - i128::from(start.0);
        Self::new(start, end, Layout::Elapsed { nanos, parts: nanos.min(count.into()).max(1) })
    }

    /// Intervals of one step each. In a zone, steps of over an hour follow its clocks: a day may then last
    /// 23 or 25 hours. Without one, the calendar is UTC's.
    pub fn stepping(start: Timestamp, end: Timestamp, step: Step, zone: Option<TimeZone>) -> Result<Self> {
        let layout = if step.months == 0 && (zone.is_none() || step.rest <= LONGEST_ELAPSED_STEP) {
            Layout::Elapsed { nanos: step.rest.as_nanos(), parts: 1 }
        } else {
            let zone = zone.unwrap_or(TimeZone::UTC);
            let instant = jiff::Timestamp::from_nanosecond(start.0.into()).expect("jiff covers more years");
            Layout::Calendar { step, start: zone.to_datetime(instant), zone }
        };
        Self::new(start, end, layout)
    }

    fn new(start: Timestamp, end: Timestamp, layout: Layout) -> Result<Self> {
        if start >= end {
            return Err(Error::Invalid("the end must be after the start".into()));
        }
        let mut intervals = Self { start, end, layout, count: MAX_INTERVALS };
        if intervals.edge(MAX_INTERVALS) < i128::from(end.0) {
            let message =
                format!("that makes over {MAX_INTERVALS} intervals; take a longer step or a shorter range");
            return Err(Error::Invalid(message));
        }
        let mut too_few = 0;
        while intervals.count - too_few > 1 {
            let middle = too_few.midpoint(intervals.count);
            *(if intervals.edge(middle) < i128::from(end.0) { &mut too_few } else { &mut intervals.count }) =
                middle;
        }
        Ok(intervals)
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many pages they make.
    pub fn pages(&self) -> usize {
        self.count.div_ceil(PAGE_INTERVALS) as usize
    }

    /// One of the pages.
    pub fn page(&self, index: usize) -> Page {
        let first = index as u64 * PAGE_INTERVALS;
        self.some(first..self.count.min(first + PAGE_INTERVALS))
    }

    /// A page of the intervals with these indexes.
    pub fn some(&self, Range { start: first, end: past }: Range<u64>) -> Page {
        let (full_end, end) = (self.edge(past), i128::from(self.end.0));
        let last = Timestamp((full_end.min(end) - 1) as i64);
        let mut starts: Vec<_> = (first..past).map(|index| Timestamp(self.edge(index) as i64)).collect();
        // Clocks that skip a whole step leave an interval with no instant.
        starts.dedup();
        starts.pop_if(|start| *start > last);
        Page { starts, last, is_cut_short: full_end > end }
    }

    /// Where an interval starts, in Unix nanoseconds. It never falls as `index` grows.
    fn edge(&self, index: u64) -> i128 {
        let first = i128::from(self.start.0);
        match &self.layout {
            Layout::Elapsed { nanos, parts: 1 } => first + nanos * i128::from(index),
            Layout::Elapsed { nanos, parts } => first + nanos * i128::from(index) / parts,
            Layout::Calendar { .. } if index == 0 => first,
            Layout::Calendar { step, zone, start } => {
                let clock = || {
                    let months = Span::new().try_months(step.months * index as i64).ok()?;
                    start.checked_add(months).ok()?.checked_add(step.rest.checked_mul(index as i32)?).ok()
                };
                let instant = clock().and_then(|clock| first_instant_from(clock, zone));
                instant.map_or(i128::MAX, |instant| instant.as_nanosecond().max(first))
            }
        }
    }
}

/// When the zone's clocks first show `clock`, or jump past it.
fn first_instant_from(clock: DateTime, zone: &TimeZone) -> Option<jiff::Timestamp> {
    let ambiguous = zone.to_ambiguous_timestamp(clock);
    let earlier = ambiguous.earlier().ok()?;
    match ambiguous.offset() {
        AmbiguousOffset::Gap { .. } => zone.following(earlier).next().map(|jump| jump.timestamp()),
        _ => Some(earlier),
    }
}

impl Page {
    /// Intervals that start at `starts`, which ascend, and end with `last`.
    pub(crate) fn new(starts: Vec<Timestamp>, last: Timestamp) -> Self {
        Self { starts, last, is_cut_short: false }
    }

    /// When each interval starts.
    pub fn starts(&self) -> &[Timestamp] {
        &self.starts
    }

    pub(crate) fn range(&self) -> TimeRange {
        self.starts.first().map_or(TimeRange::EMPTY, |&first| TimeRange { first, last: self.last })
    }

    pub(crate) fn interval(&self, index: usize) -> TimeRange {
        let last = self.starts.get(index + 1).map_or(self.last, |next| Timestamp(next.0 - 1));
        TimeRange { first: self.starts[index], last }
    }

    /// The interval that holds `time`, which must lie in one.
    pub(crate) fn index_of(&self, time: Timestamp) -> usize {
        self.starts.partition_point(|&start| start <= time) - 1
    }
}
