//! The windows of `GROUP BY`, each computed from its number, so that any stretch of them can be read alone.

use jiff::tz::TimeZone;

use super::TimeFilter;
use crate::error::{Code, Result};
use crate::syntax::{GroupByTime, Span};

const MAX_WINDOWS: i64 = 100_000_000;

#[derive(Clone)]
pub(super) struct Windows {
    /// Without it, there is one window.
    grouping: Option<GroupByTime>,
    time: TimeFilter,
    zone: TimeZone,
    pub count: usize,
}

impl Windows {
    pub fn new(grouping: Option<GroupByTime>, time: TimeFilter, zone: &TimeZone) -> Result<Self> {
        let mut windows = Self { grouping, time, zone: zone.clone(), count: 1 };
        let Some(GroupByTime { at, start_millis, end_millis, length, step, .. }) = grouping else {
            return Ok(windows);
        };
        if [length, step].iter().any(|span| *span == Span::default() || !span.is_whole_millis()) {
            return Err(
                Code::Semantic.at(at, "a window and its step are whole milliseconds, and more than 0")
            );
        } else if start_millis >= end_millis {
            return Err(Code::Semantic.at(at, "the range of GROUP BY must end after it starts"));
        }
        let starts_inside = |number| step.times(number).after(start_millis, zone) < end_millis;
        if starts_inside(MAX_WINDOWS) {
            let cause = format!("the windows are over the limit of {MAX_WINDOWS}; use a longer step");
            return Err(Code::OverLimit.at(at, cause));
        }
        let (mut inside, mut outside) = (0, MAX_WINDOWS);
        while inside + 1 < outside {
            let middle = inside.midpoint(outside);
            *if starts_inside(middle) { &mut inside } else { &mut outside } = middle;
        }
        windows.count = outside as usize;
        Ok(windows)
    }

    /// A range around all of them.
    pub fn covered(&self) -> TimeFilter {
        TimeFilter { first: self.get(0).1.first, last: self.get(self.count - 1).1.last }
    }

    /// The time of a window's row, and what it reads.
    pub fn get(&self, number: usize) -> (i64, TimeFilter) {
        let Some(grouping) = &self.grouping else { return (0, self.time) };
        // Both count from the range's start, so that a start on the 31st is not worn down by short months.
        let offset = grouping.step.times(number as i64);
        let start = offset.after(grouping.start_millis, &self.zone);
        let end =
            offset.plus(grouping.length).after(grouping.start_millis, &self.zone).min(grouping.end_millis);
        match grouping.is_left_open {
            true => (end, self.time.and(TimeFilter { first: start + 1, last: end })),
            false => (start, self.time.and(TimeFilter { first: start, last: end.saturating_sub(1) })),
        }
    }
}
