//! `sum` and `avg`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;

use crate::column::{ABSENT, Column, Point, Strip, any, is_present, vectorised};
use crate::context::{Context, Pacer};
use crate::error::Result;
use crate::groups::Group;
use crate::histogram::{Held, HistogramSum};
use crate::memory::Charge;
use crate::notes::{Note, Notes};
use crate::statistics::{Fold, Sum, WideSum};
use crate::stream::Row;

/// The parts of each step's sum lie in strips of their own, so that many steps are added at once.
#[derive(Default)]
pub struct Sums<'q> {
    rounded: Strip<f64>,
    errors: Strip<f64>,
    counts: Strip<f64>,
    /// The terms that could make the sum for a mean overflow.
    huge: Strip<WideSum>,
    /// Each is counted as it grows, since one row can make thousands.
    histograms: BTreeMap<usize, (HistogramSum, Charge)>,
    plan: PhantomData<Plan<'q>>,
}

pub struct Plan<'q> {
    pub context: &'q Context<'q>,
    pub as_mean: bool,
}

impl Sums<'_> {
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

    pub fn finish(self, &Plan { context, as_mean }: &Plan, notes: &mut Notes) -> Result<Column> {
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
        for (step, (sum, _charge)) in self.histograms {
            if column.float(step).is_some() {
                notes.raise(Note::FloatsAndHistogramsInAggregation);
                column.set(step, None);
            } else {
                let result = sum.finish(as_mean).map(|histogram| Held::new(histogram, context));
                column.set(step, result.transpose()?.map(Point::Histogram));
            }
        }
        Ok(column)
    }

    fn start_histogram(&mut self, step: usize, sum: HistogramSum, context: &Context) -> Result<()> {
        let mut charge = context.account.charge();
        charge.add(sum.bytes())?;
        self.histograms.insert(step, (sum, charge));
        Ok(())
    }
}

impl<'q> Group for Sums<'q> {
    type Plan = Plan<'q>;

    fn add(
        &mut self,
        &Plan { context, as_mean }: &Plan,
        row: &mut Row,
        _: usize,
        notes: &mut Notes,
    ) -> Result<()> {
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
        let mut pacer = Pacer::default();
        for (step, histogram) in histograms {
            pacer.worked(histogram.work(), context)?;
            if let Some((sum, charge)) = self.histograms.get_mut(step) {
                sum.add(histogram, notes);
                charge.raise_to(sum.bytes())?;
            } else {
                self.start_histogram(*step, HistogramSum::new(histogram), context)?;
            }
        }
        Ok(())
    }

    fn merge(&mut self, plan: &Plan, later: Self, notes: &mut Notes) -> Result<()> {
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
        for (step, later) in later.histograms {
            plan.context.check()?;
            if let Some((sum, charge)) = self.histograms.get_mut(&step) {
                sum.merge(&later.0, notes);
                charge.raise_to(sum.bytes())?;
            } else {
                self.histograms.insert(step, later);
            }
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        3 * self.counts.bytes()
            + self.huge.bytes()
            + self.histograms.len() * size_of::<(HistogramSum, Charge)>()
    }
}
