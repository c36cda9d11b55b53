//! The aligned, nested time windows at which segments are cut.
//!
//! Windows start at the Unix epoch. Those of level 0 last 3 hours, and each level is 8 times
//! longer than the one below: a UTC day, 8 days, 64, 512 and 4,096 days.

use std::collections::BTreeMap;

use annal_model::{TimeRange, Timestamp};

pub(crate) const BASE_NANOS: i64 = 3 * 3600 * 1_000_000_000;
pub(crate) const TOP_LEVEL: u32 = 5;
const LEVEL_BITS: u32 = 3;
/// A flush has all its segments open at once.
const MAX_CUTS: usize = 128;

fn base_window(time: Timestamp) -> i64 {
    time.0.div_euclid(BASE_NANOS)
}

fn ancestor(base_window: i64, level: u32) -> i64 {
    base_window >> (LEVEL_BITS * level)
}

/// The number of the window at `level` that holds all of `span`, if one does.
pub(crate) fn containing(span: TimeRange, level: u32) -> Option<i64> {
    let [first, last] = [span.first, span.last].map(|time| ancestor(base_window(time), level));
    (first == last).then_some(first)
}

/// How many samples lie in each window of level 0.
pub(crate) struct Census {
    counts: BTreeMap<i64, u64>,
    pub span: TimeRange,
    pub samples: u64,
}

impl Default for Census {
    fn default() -> Self {
        Self { counts: BTreeMap::new(), span: TimeRange::EMPTY, samples: 0 }
    }
}

impl Census {
    pub fn bytes(&self) -> usize {
        self.counts.len() * 32
    }

    pub fn add(&mut self, times: &[Timestamp]) {
        let span = TimeRange::spanning(times);
        self.span = self.span.hull(span);
        self.samples += times.len() as u64;
        if let Some(window) = containing(span, 0) {
            *self.counts.entry(window).or_default() += times.len() as u64;
            return;
        }
        for run in times.chunk_by(|&a, &b| base_window(a) == base_window(b)) {
            *self.counts.entry(base_window(run[0])).or_default() += run.len() as u64;
        }
    }

    /// The times, ascending, at which a flush starts each segment after the first.
    pub fn cuts(&self, mut sparse_samples: u64) -> Vec<Timestamp> {
        let counts: Vec<(i64, u64)> = self.counts.iter().map(|(&window, &count)| (window, count)).collect();
        let mut lopsided_too = true;
        loop {
            let mut starts = Vec::new();
            for top in split(&counts, TOP_LEVEL) {
                cut(top, TOP_LEVEL, sparse_samples, lopsided_too, &mut starts);
            }
            if starts.len() <= MAX_CUTS {
                return starts.iter().skip(1).map(|window| Timestamp(window * BASE_NANOS)).collect();
            }
            (sparse_samples, lopsided_too) = (sparse_samples * 2 + 1, false);
        }
    }
}

fn split(counts: &[(i64, u64)], level: u32) -> impl Iterator<Item = &[(i64, u64)]> + Clone {
    counts.chunk_by(move |a, b| ancestor(a.0, level) == ancestor(b.0, level))
}

/// Keeps a window whole if it holds few samples that are spread over it. Where most of them lie in
/// one part, the others are strays that would stretch its file.
fn cut(counts: &[(i64, u64)], level: u32, sparse_samples: u64, lopsided_too: bool, starts: &mut Vec<i64>) {
    let total = |counts: &[(i64, u64)]| counts.iter().map(|&(_, count)| count).sum::<u64>();
    if let Some(below) = level.checked_sub(1) {
        let (parts, samples) = (split(counts, below), total(counts));
        let lopsided = parts.clone().count() < 3 || parts.clone().any(|part| total(part) > samples / 4 * 3);
        if samples > sparse_samples || (lopsided && lopsided_too) {
            return parts.for_each(|part| cut(part, below, sparse_samples, lopsided_too, starts));
        }
    }
    starts.push(counts[0].0);
}
