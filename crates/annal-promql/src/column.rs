//! One series' values over the steps of a grid.

use std::ops::Range;
use std::sync::Arc;

use annal_model::STALE_MARKER_BITS;

use crate::histogram::{Held, Histogram};

/// Stands for "no float at this step". It is a signalling NaN, which arithmetic never gives.
pub const ABSENT: f64 = f64::from_bits(STALE_MARKER_BITS);

#[inline(always)]
pub fn is_present(value: f64) -> bool {
    value.to_bits() != STALE_MARKER_BITS
}

/// Runs a loop with the widest vector instructions that the processor has. The closure must be inlined.
#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi2+avx2+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"
))]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Without an early exit, so that it is vectorised.
#[inline(always)]
pub fn any<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    vectorised(
        #[inline(always)]
        || items.fold(0, |found, item| found | u64::from(test(item))) != 0,
    )
}

pub fn has_gaps(values: &[f64]) -> bool {
    any(values.iter(), |&value| !is_present(value))
}

pub fn overlap(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// A cell for each of some consecutive steps, so that a short-lived series costs little on a long grid.
#[derive(Clone, Debug)]
pub struct Strip<T> {
    pub first: usize,
    pub cells: Vec<T>,
}

impl<T> Default for Strip<T> {
    fn default() -> Self {
        Self { first: 0, cells: Vec::new() }
    }
}

impl<T> Strip<T> {
    pub fn steps(&self) -> Range<usize> {
        self.first..self.first + self.cells.len()
    }

    pub fn get(&self, step: usize) -> Option<&T> {
        self.cells.get(step.wrapping_sub(self.first))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (self.first..).zip(&self.cells)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut T)> {
        (self.first..).zip(&mut self.cells)
    }

    pub fn map<U>(&self, map: impl FnMut(&T) -> U) -> Strip<U> {
        Strip { first: self.first, cells: self.cells.iter().map(map).collect() }
    }

    /// The cells of `steps`, which are empty or inside the strip.
    pub fn slice(&self, steps: Range<usize>) -> &[T] {
        if steps.is_empty() { &[] } else { &self.cells[steps.start - self.first..steps.end - self.first] }
    }

    /// The cells of `steps`. Those that the strip lacks are added as `blank`.
    pub fn cover(&mut self, steps: Range<usize>, blank: T) -> &mut [T]
    where
        T: Clone,
    {
        if steps.is_empty() {
            return &mut [];
        }
        if self.cells.is_empty() {
            self.first = steps.start;
        } else if steps.start < self.first {
            self.cells.splice(..0, std::iter::repeat_n(blank.clone(), self.first - steps.start));
            self.first = steps.start;
        }
        if steps.end > self.steps().end {
            self.cells.resize(steps.end - self.first, blank);
        }
        &mut self.cells[steps.start - self.first..steps.end - self.first]
    }

    /// Drops the cells outside `steps`.
    pub fn keep(&mut self, steps: Range<usize>) {
        let kept = overlap(self.steps(), steps);
        self.cells.truncate(kept.end - self.first);
        self.cells.drain(..self.cells.len() - kept.len());
        self.first = kept.start;
    }

    pub fn bytes(&self) -> usize {
        self.cells.capacity() * size_of::<T>()
    }
}

#[derive(Clone, Debug)]
pub enum Point {
    Float(f64),
    Histogram(Arc<Held>),
}

/// A step has a float, a histogram or neither.
#[derive(Clone, Debug, Default)]
pub struct Column {
    pub floats: Strip<f64>,
    /// In order of step.
    pub histograms: Vec<(usize, Arc<Held>)>,
}

impl From<Strip<f64>> for Column {
    fn from(floats: Strip<f64>) -> Self {
        Self { floats, histograms: Vec::new() }
    }
}

impl Column {
    pub fn clear(&mut self) {
        self.floats.cells.clear();
        self.histograms.clear();
    }

    /// Drops the gaps at both ends, and tells whether anything is left.
    pub fn trim(&mut self) -> bool {
        let Strip { first, cells } = &self.floats;
        let end = cells.iter().rposition(|&value| is_present(value)).map_or(0, |last| last + 1);
        let start = cells[..end].iter().position(|&value| is_present(value)).unwrap_or(0);
        self.floats.keep(first + start..first + end);
        end > 0 || !self.histograms.is_empty()
    }

    /// Steps that include all its points.
    pub fn span(&self) -> Range<usize> {
        let floats = self.floats.steps();
        match (self.histograms.first(), self.histograms.last()) {
            (Some(first), Some(last)) => floats.start.min(first.0)..floats.end.max(last.0 + 1),
            _ => floats,
        }
    }

    pub fn float(&self, step: usize) -> Option<f64> {
        self.floats.get(step).copied().filter(|&value| is_present(value))
    }

    pub fn present_floats(&self) -> impl Iterator<Item = (usize, f64)> {
        self.floats.iter().map(|(step, &value)| (step, value)).filter(|&(_, value)| is_present(value))
    }

    pub fn get(&self, step: usize) -> Option<Point> {
        self.float(step).map(Point::Float).or_else(|| {
            let found = self.histograms.binary_search_by_key(&step, |entry| entry.0).ok()?;
            Some(Point::Histogram(self.histograms[found].1.clone()))
        })
    }

    /// Sets a step that has no histogram and is after every step that has one.
    pub fn set(&mut self, step: usize, point: Option<Point>) {
        if let Some(Point::Float(value)) = point {
            self.floats.cover(step..step + 1, ABSENT)[0] = value;
        } else if self.floats.steps().contains(&step) {
            self.floats.cells[step - self.floats.first] = ABSENT;
        }
        if let Some(Point::Histogram(histogram)) = point {
            self.histograms.push((step, histogram));
        }
    }

    /// Replaces each float, and drops the histograms.
    #[inline(always)]
    pub fn map_floats(&mut self, map: impl Fn(usize, f64) -> f64) {
        self.histograms.clear();
        for (step, value) in self.floats.iter_mut() {
            *value = if is_present(*value) { map(step, *value) } else { ABSENT };
        }
    }

    /// Turns each histogram into a float.
    pub fn flatten(&mut self, map: impl Fn(&Histogram) -> f64) {
        for same in self.histograms.chunk_by(|a, b| Arc::ptr_eq(&a.1, &b.1)) {
            let value = map(&same[0].1);
            same.iter().for_each(|&(step, _)| self.floats.cover(step..step + 1, ABSENT)[0] = value);
        }
        self.histograms.clear();
    }

    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        self.floats.iter_mut().for_each(|(step, value)| *value = if keep(step) { *value } else { ABSENT });
        self.histograms.retain(|entry| keep(entry.0));
    }

    /// Adds the points of `other`, unless some step has one in both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        if Steps::of(self).first_shared(&Steps::of(other)).is_some() {
            return false;
        }
        let own = self.floats.cover(other.floats.steps(), ABSENT);
        own.iter_mut().zip(&other.floats.cells).filter(|pair| is_present(*pair.1)).for_each(|(a, b)| *a = *b);
        self.histograms.extend_from_slice(&other.histograms);
        self.histograms.sort_by_key(|entry| entry.0);
        true
    }

    /// Without the histograms, which count themselves.
    pub fn bytes(&self) -> usize {
        self.floats.bytes() + self.histograms.capacity() * size_of::<(usize, Arc<Held>)>()
    }
}

/// A set of steps.
#[derive(Clone, Debug, Default)]
pub struct Steps(Strip<u64>);

impl Steps {
    /// Those at which `column` has a point.
    pub fn of(column: &Column) -> Self {
        let (mut set, steps, has_gaps) =
            (Self::default(), column.floats.steps(), has_gaps(&column.floats.cells));
        let words = steps.start / 64..steps.end.div_ceil(64);
        for (word, index) in set.0.cover(words.clone(), 0).iter_mut().zip(words) {
            let inside = overlap(steps.clone(), index * 64..(index + 1) * 64);
            let values = column.floats.slice(inside.clone());
            *word = if has_gaps || values.is_empty() {
                values.iter().rev().fold(0, |word, &value| word << 1 | u64::from(is_present(value)))
            } else {
                u64::MAX >> (64 - values.len())
            } << (inside.start % 64);
        }
        for &(step, _) in &column.histograms {
            set.0.cover(step / 64..step / 64 + 1, 0)[0] |= 1 << (step % 64);
        }
        set
    }

    pub fn contains(&self, step: usize) -> bool {
        self.0.get(step / 64).is_some_and(|word| word >> (step % 64) & 1 == 1)
    }

    pub fn add(&mut self, other: &Self) {
        self.0
            .cover(other.0.steps(), 0)
            .iter_mut()
            .zip(&other.0.cells)
            .for_each(|(own, other)| *own |= other);
    }

    pub fn shared(&self, other: &Self) -> Self {
        let words = overlap(self.0.steps(), other.0.steps());
        let both = self.0.slice(words.clone()).iter().zip(other.0.slice(words.clone()));
        Self(Strip { first: words.start, cells: both.map(|(a, b)| a & b).collect() })
    }

    pub fn first_shared(&self, other: &Self) -> Option<usize> {
        self.0.iter().find_map(|(index, word)| {
            let both = word & other.0.get(index)?;
            (both != 0).then(|| index * 64 + both.trailing_zeros() as usize)
        })
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
