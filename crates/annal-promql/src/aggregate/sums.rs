//! `sum` and `avg`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::column::{ABSENT, Column, Point, Strip, any, is_present, vectorised};
use crate::groups::Group;
use crate::histogram::HistogramSum;
use crate::notes::{Note, Notes};
use crate::statistics::{Fold, Sum, WideSum};
use crate::stream::Row;

/// The parts of each step's sum lie in strips of their own, so that many steps are added at once.
#[derive(Default)]
pub struct Sums {
    rounded: Strip<f64>,
    errors: Strip<f64>,
    counts: Strip<f64>,
    /// The terms that could make the sum for a mean overflow.
    huge: Strip<WideSum>,
    histograms: BTreeMap<usize, HistogramSum>,
    histogram_bytes: usize,
}

impl Sums {
    #[inline(always)]
    fn cover(&mut self, steps: Range<usize>) -> impl Iterator<Item = ((&mut f64, &mut f64), &mut f64)> {
        let rounded = self.rounded.cover(steps.clone(), 0.0).iter_mut();
        rounded.zip(self.errors.cover(steps.clone(), 0.0)).zip(self.counts.cover(steps, 0.0))
    }

    #[inline(always)]
    fn steps(&self) -> impl Iterator<Item = (Sum, f64)> {
        let sums = self
            .rounded
            .cells
            .iter()
            .zip(&self.errors.cells)
            .map(|(&rounded, &error)| Sum { rounded, error });
        sums.zip(self.counts.cells.iter().copied())
    }

    fn add_floats(&mut self, floats: &Strip<f64>) {
        let cells = self.cover(floats.steps()).zip(&floats.cells);
        vectorised(
            #[inline(always)]
            || {
                for (((rounded, error), count), &value) in cells {
                    let (term, one) = if is_present(value) { (value, 1.0) } else { (0.0, 0.0) };
                    Sum { rounded: *rounded, error: *error } =
                        Sum { rounded: *rounded, error: *error }.add(term);
                    *count += one;
                }
            },
        );
    }

    pub fn finish(self, as_mean: bool, notes: &mut Notes) -> Column {
        let result = |(sum, count): (Sum, f64)| match count {
            0.0 => ABSENT,
            _ if as_mean => sum.over(count),
            _ => sum.value(),
        };
        let mut column =
            Column::from(Strip { first: self.counts.first, cells: self.steps().map(result).collect() });
        if !self.huge.cells.is_empty() {
            for ((step, result), (ordinary, count)) in column.floats.iter_mut().zip(self.steps()) {
                if let Some(&huge) = self.huge.get(step).filter(|_| count > 0.0) {
                    *result = WideSum { ordinary, ..huge }.over(count);
                }
            }
        }
        for (step, sum) in self.histograms {
            if column.float(step).is_some() {
                notes.raise(Note::FloatsAndHistogramsInAggregation);
                column.set(step, None);
            } else {
                column.set(step, sum.finish(as_mean).map(|histogram| Point::Histogram(histogram.into())));
            }
        }
        column
    }

    fn include_histograms(
        &mut self,
        step: usize,
        new: impl FnOnce() -> HistogramSum,
        add: impl FnOnce(&mut HistogramSum),
    ) {
        let before = self.histograms.get(&step).map_or(0, HistogramSum::bytes);
        let after = self.histograms.entry(step).and_modify(add).or_insert_with(new).bytes();
        self.histogram_bytes += after.saturating_sub(before);
    }
}

impl Group for Sums {
    /// Whether a mean is wanted.
    type Plan = bool;

    fn add(&mut self, &as_mean: &bool, row: &mut Row, _: usize, notes: &mut Notes) {
        let Column { floats, histograms } = &mut row.column;
        if as_mean && any(floats.cells.iter(), |&value| WideSum::is_huge(value)) {
            for (huge, value) in
                self.huge.cover(floats.steps(), WideSum::EMPTY).iter_mut().zip(&mut floats.cells)
            {
                if WideSum::is_huge(*value) {
                    *huge = huge.add(std::mem::take(value));
                }
            }
        }
        self.add_floats(floats);
        for (step, histogram) in histograms {
            self.include_histograms(*step, || HistogramSum::new(histogram), |sum| sum.add(histogram, notes));
        }
    }

    fn merge(&mut self, _: &bool, later: Self, notes: &mut Notes) {
        let cells = self.cover(later.counts.steps()).zip(later.steps());
        vectorised(
            #[inline(always)]
            || {
                for (((rounded, error), count), (sum, terms)) in cells {
                    Sum { rounded: *rounded, error: *error } =
                        Sum { rounded: *rounded, error: *error }.merge(sum);
                    *count += terms;
                }
            },
        );
        for (huge, &later) in
            self.huge.cover(later.huge.steps(), WideSum::EMPTY).iter_mut().zip(&later.huge.cells)
        {
            *huge = huge.merge(later);
        }
        for (step, later) in &later.histograms {
            self.include_histograms(*step, || later.clone(), |sum| sum.merge(later, notes));
        }
    }

    fn bytes(&self) -> usize {
        3 * self.counts.bytes() + self.huge.bytes() + self.histogram_bytes
    }
}
