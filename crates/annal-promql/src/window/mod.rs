//! Functions of a window of samples, evaluated for all steps of a series at once.

mod floats;
mod histograms;
mod quantile;
mod rate;

use std::ops::Range;
use std::sync::Arc;

use annal_model::ResetHint;

use crate::column::{ABSENT, Column, has_gaps, is_present, overlap};
use crate::context::Pacer;
use crate::error::Result;
use crate::eval::{Scalars, Scope};
use crate::grid::{Grid, Windows};
use crate::histogram::{Held, Histogram};
use crate::labels;
use crate::notes::{Note, Notes};
use crate::stream::{Row, Scratch};

pub enum Function {
    /// The samples themselves.
    Raw,
    /// What an instant selector gives.
    Newest,
    NewestTime,
    First,
    Last,
    Present,
    Count,
    Sum,
    Mean,
    Min,
    Max,
    Variance,
    Deviation,
    Quantile(Scalars),
    Rate,
    Increase,
    Delta,
    InstantRate,
    InstantDelta,
    Changes,
    Resets,
    Slope,
    /// Holds the seconds to look ahead.
    Predict(Scalars),
}

impl Function {
    /// The functions whose only argument is a range vector.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "first_over_time" => Self::First,
            "last_over_time" => Self::Last,
            "present_over_time" => Self::Present,
            "count_over_time" => Self::Count,
            "sum_over_time" => Self::Sum,
            "avg_over_time" => Self::Mean,
            "min_over_time" => Self::Min,
            "max_over_time" => Self::Max,
            "stdvar_over_time" => Self::Variance,
            "stddev_over_time" => Self::Deviation,
            "rate" => Self::Rate,
            "increase" => Self::Increase,
            "delta" => Self::Delta,
            "irate" => Self::InstantRate,
            "idelta" => Self::InstantDelta,
            "changes" => Self::Changes,
            "resets" => Self::Resets,
            "deriv" => Self::Slope,
            _ => return None,
        })
    }

    /// Whether it is that of an instant selector, which sees stale markers and held values.
    pub fn is_instant(&self) -> bool {
        matches!(self, Self::Newest | Self::NewestTime)
    }

    /// Roughly the work for a sample, where decoding it is 1.
    pub fn cost(&self) -> usize {
        match self {
            Self::Quantile(_) | Self::Variance | Self::Deviation | Self::Slope | Self::Predict(_) => 5,
            _ => 1,
        }
    }

    /// Does what the function does to a row's name.
    pub fn name_result(&self, row: &mut Row, notes: &mut Notes) {
        if matches!(self, Self::Rate | Self::Increase)
            && !row.drops_name
            && !row.column.floats.cells.is_empty()
        {
            let metric = labels::metric(&row.labels);
            let counts =
                ["_total", "_sum", "_count", "_bucket"].iter().any(|suffix| metric.ends_with(suffix));
            if !counts && !metric.is_empty() {
                notes.raise(Note::MaybeNotCounter);
            }
        }
        row.drops_name |= !matches!(self, Self::Raw | Self::Newest | Self::First | Self::Last);
    }
}

/// A series' samples in order of time.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    /// The times of the floats. While it is the same allocation, what was worked out from it is reused.
    pub times: &'a Arc<[i64]>,
    pub values: &'a [f64],
    pub histograms: &'a [(i64, Arc<Held>)],
}

impl Points<'_> {
    pub fn into_row(self, row: &mut Row) {
        if self.histograms.is_empty() {
            row.column.floats.cover(0..self.values.len(), ABSENT).copy_from_slice(self.values);
            row.times = Some(self.times.clone());
            return;
        }
        let all = histograms::interleave(self.times, self.values, self.histograms);
        row.times = Some(all.iter().map(|point| point.0).collect());
        all.into_iter().enumerate().for_each(|(index, (_, point))| row.column.set(index, Some(point)));
    }
}

/// A function, and the windows that it is applied to.
pub struct Sliding<'q> {
    pub scope: Scope<'q>,
    pub windows: Windows,
    pub function: Function,
}

/// Which floats each window holds. Neighbouring series usually have the same times, and so share this.
#[derive(Default)]
struct Layout {
    times: Arc<[i64]>,
    steps: Range<usize>,
    /// For each of the steps, its first float and the one after its last.
    bounds: Vec<[u32; 2]>,
    /// How many floats the windows hold together.
    total: usize,
    /// How many the emptiest holds.
    fewest: usize,
}

/// One thread's working space for one [`Sliding`].
#[derive(Default)]
pub struct Slider {
    layout: Layout,
    /// Belongs to the layout, but is made on demand.
    reaches: rate::Reaches,
    ranks: quantile::Ranks,
    /// The steps and times of the last subquery row without gaps.
    gapless: (Range<usize>, Arc<[i64]>),
    pacer: Pacer,
}

/// One end of a window, as it slides over a series' times.
#[derive(Default)]
struct Edge {
    passed: usize,
    /// How many the last step passed. On a steady clock, the next passes as many.
    stride: usize,
}

impl Edge {
    /// How many of `times` are not after `time`.
    #[inline(always)]
    fn pass(&mut self, times: &[i64], time: i64) -> usize {
        let guess = self.passed + self.stride;
        if !matches!(times.get(guess.wrapping_sub(1)..), Some(&[before, after, ..]) if before <= time && time < after)
        {
            self.stride = times[self.passed..].iter().take_while(|&&it| it <= time).count();
        }
        self.passed += self.stride;
        self.passed
    }
}

impl Layout {
    fn lay_out(&mut self, times: &Arc<[i64]>, steps: Range<usize>, windows: Windows) {
        let (mut first, mut end, mut total, mut fewest) = (Edge::default(), Edge::default(), 0, usize::MAX);
        self.bounds.resize(steps.len(), [0; 2]);
        for (bounds, step) in self.bounds.iter_mut().zip(steps.clone()) {
            let time = windows.ends.time(step);
            let (first, end) = (first.pass(times, time - windows.range), end.pass(times, time));
            (total, fewest) = (total + end - first, fewest.min(end - first));
            *bounds = [first as u32, end as u32];
        }
        (self.times, self.steps, self.total, self.fewest) = (times.clone(), steps, total, fewest);
    }

    #[inline(always)]
    fn windows(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.iter().map(|&[first, end]| first as usize..end as usize)
    }
}

impl Sliding<'_> {
    /// Sets some steps of `out`, which has no point from the first of them on.
    pub fn evaluate(
        &self,
        points: Points,
        steps: Range<usize>,
        slider: &mut Slider,
        out: &mut Column,
        notes: &mut Notes,
    ) -> Result<()> {
        if let (Some(&first), Some(&last)) = (points.times.first(), points.times.last()) {
            let steps = overlap(steps.clone(), self.windows.touching(first, last));
            if !Arc::ptr_eq(&slider.layout.times, points.times) || slider.layout.steps != steps {
                slider.layout.lay_out(points.times, steps.clone(), self.windows);
                slider.reaches.clear();
            }
            self.floats(points.values, slider, out.floats.cover(steps, ABSENT))?;
        }
        if let (Some(first), Some(last)) = (points.histograms.first(), points.histograms.last()) {
            let steps = overlap(steps, self.windows.touching(first.0, last.0));
            self.histograms(points, steps, &mut slider.pacer, out, notes)?;
        }
        Ok(())
    }

    /// Replaces a subquery's row, which is on `grid`, with the function's result.
    pub fn over_row(&self, grid: Grid, row: &mut Row, scratch: &mut Scratch) -> Result<()> {
        let Scratch { column: inner, slider, notes, .. } = scratch;
        std::mem::swap(inner, &mut row.column);
        row.column.clear();
        let times = if has_gaps(&inner.floats.cells) {
            let times = inner.present_floats().map(|(step, _)| grid.time(step)).collect();
            inner.floats.cells.retain(|&value| is_present(value));
            times
        } else {
            let steps = inner.floats.steps();
            if slider.gapless.0 != steps {
                slider.gapless = (steps.clone(), steps.map(|step| grid.time(step)).collect());
            }
            slider.gapless.1.clone()
        };
        // The steps skip and repeat samples, so what those said of resets no longer holds.
        let mut histograms = Vec::with_capacity(inner.histograms.len());
        for same in inner.histograms.chunk_by_mut(|a, b| Arc::ptr_eq(&a.1, &b.1)) {
            let mut shared = same[0].1.clone();
            if matches!(shared.reset_hint, ResetHint::Yes | ResetHint::No) {
                let unmarked = Histogram { reset_hint: ResetHint::Unknown, ..Histogram::clone(&shared) };
                shared = Held::new(unmarked, self.scope.context)?;
            }
            for (step, original) in same {
                // This frees the original at once.
                *original = shared.clone();
                histograms.push((grid.time(*step), shared.clone()));
            }
        }
        inner.histograms.clear();
        let points = Points { times: &times, values: &inner.floats.cells, histograms: &histograms };
        self.evaluate(points, 0..self.windows.ends.len, slider, &mut row.column, notes)?;
        row.column.trim();
        self.function.name_result(row, notes);
        Ok(())
    }
}
