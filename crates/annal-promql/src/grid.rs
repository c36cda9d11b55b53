//! The evenly spaced times at which an expression is evaluated. All are Unix milliseconds.

use std::ops::Range;

use annal_model::TimeRange;

/// No time or step is further from zero, which leaves room to add any number of offsets that a query can have.
pub const MAX_TIME: i64 = 1 << 61;

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub start: i64,
    /// Zero if `@` has pinned every step to one time.
    pub step: i64,
    pub len: usize,
}

impl Grid {
    #[inline]
    pub fn time(self, step: usize) -> i64 {
        self.start + self.step * step as i64
    }

    pub fn last(self) -> i64 {
        self.time(self.len.saturating_sub(1))
    }

    pub fn times(self) -> impl Iterator<Item = i64> {
        (0..self.len).map(move |step| self.time(step))
    }

    /// How many steps come before `time`.
    pub fn steps_before(self, time: i64) -> usize {
        if time <= self.start {
            0
        } else if time > self.last() {
            self.len
        } else {
            ((time - self.start - 1) / self.step + 1) as usize
        }
    }
}

/// For each step, the span of `range` that ends at it, without its first instant.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub ends: Grid,
    pub range: i64,
}

impl Windows {
    /// The earliest time in the window of `step`.
    pub fn first(self, step: usize) -> i64 {
        self.ends.time(step) - self.range + 1
    }

    /// The stored times that lie from the first window to the last.
    pub fn span(self) -> TimeRange {
        TimeRange::from_millis(self.first(0), self.ends.last())
    }

    /// The steps whose windows hold any time from `first` to `last`.
    pub fn touching(self, first: i64, last: i64) -> Range<usize> {
        self.ends.steps_before(first)..self.ends.steps_before(last + self.range)
    }

    /// The multiples of `step` that the windows span.
    pub fn subquery_grid(self, step: i64) -> Grid {
        let (first, last) = ((self.first(0) - 1).div_euclid(step) + 1, self.ends.last().div_euclid(step));
        Grid { start: first * step, step, len: (last - first + 1) as usize }
    }
}
