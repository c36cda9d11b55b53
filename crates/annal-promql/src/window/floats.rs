//! Window functions of floats. But for regressions and huge sums, a series costs no more for long windows than for short.

use std::ops::Range;

use super::{Function, Layout, Slider, Sliding};
use crate::column::{ABSENT, any, is_present};
use crate::error::Result;
use crate::statistics::{Extreme, Fold, Ranked, Sum, Variance, WideSum, interpolate};

impl Sliding<'_> {
    /// Fills `out`, which has a cell for each window of the slider's layout.
    pub(super) fn floats(&self, values: &[f64], slider: &mut Slider, out: &mut [f64]) -> Result<()> {
        let (layout, times) = (&slider.layout, &slider.layout.times[..]);
        if layout.fewest >= 2 && is_constant(values) && self.of_constant(values[0], layout, out) {
            return Ok(());
        }
        match &self.function {
            Function::Raw => unreachable!("raw samples have no windows"),
            Function::Newest | Function::Last => layout.fill(1, out, |window| values[window.end - 1]),
            Function::NewestTime => layout.fill(1, out, |Range { end, .. }| {
                if is_present(values[end - 1]) { times[end - 1] as f64 / 1000.0 } else { ABSENT }
            }),
            Function::First => layout.fill(1, out, |window| values[window.start]),
            Function::Present => layout.fill(1, out, |_| 1.0),
            Function::Count => layout.fill(1, out, |window| window.len() as f64),
            Function::Sum if layout.may_overflow_by_order(values) => {
                for (window, out) in layout.windows().zip(out) {
                    slider.pacer.worked(window.len(), self.scope.context)?;
                    *out = if window.is_empty() { ABSENT } else { Sum::of(&values[window]).value() };
                }
            }
            Function::Sum => layout.slide(values, out, |sum: Sum, _| sum.value()),
            Function::Mean if any(values.iter(), |&value| WideSum::is_huge(value)) => {
                layout.slide(values, out, |sum: WideSum, count| sum.over(count as f64));
            }
            Function::Mean => layout.slide(values, out, |sum: Sum, count| sum.over(count as f64)),
            Function::Min => layout.slide(values, out, |least: Extreme<false>, _| least.value()),
            Function::Max => layout.slide(values, out, |most: Extreme<true>, _| most.value()),
            Function::Variance | Function::Deviation => return self.variances(values, slider, out),
            Function::InstantRate => layout.fill(2, out, |Range { end, .. }| {
                instant_change(values[end - 2], values[end - 1], true)
                    / seconds(times[end - 1] - times[end - 2])
            }),
            Function::InstantDelta => {
                layout.fill(2, out, |Range { end, .. }| {
                    instant_change(values[end - 2], values[end - 1], false)
                });
            }
            Function::Changes => layout.count_neighbours(values, out, is_change),
            Function::Resets => layout.count_neighbours(values, out, |earlier, later| later < earlier),
            Function::Rate | Function::Increase | Function::Delta => {
                return self.extrapolate(values, slider, out);
            }
            Function::Quantile(quantiles) => return self.quantiles(quantiles, values, slider, out),
            Function::Slope | Function::Predict(_) => return self.regress(values, slider, out),
        }
        Ok(())
    }

    /// Most series never change. Returns false if there is no quicker way for one.
    fn of_constant(&self, value: f64, layout: &Layout, out: &mut [f64]) -> bool {
        use Function::*;
        match &self.function {
            Newest | First | Last | Min | Max | Predict(_) => out.fill(value),
            Rate | Increase | Delta | InstantRate | InstantDelta | Changes | Resets | Variance
            | Deviation | Slope => out.fill(0.0),
            Sum => layout.fill(1, out, |window| value * window.len() as f64 + 0.0),
            Mean => layout.fill(1, out, |window| value * window.len() as f64 / window.len() as f64 + 0.0),
            Quantile(quantiles) => {
                for ((window, step), out) in layout.windows().zip(layout.steps.clone()).zip(out) {
                    *out = interpolate(quantiles[step], window.len(), |_| (Ranked::new(value), None));
                }
            }
            Raw | NewestTime | Present | Count => return false,
        }
        true
    }

    fn variances(&self, values: &[f64], slider: &mut Slider, out: &mut [f64]) -> Result<()> {
        slider.layout.slide(values, out, |variance: Variance<Sum>, _| variance.value());
        let may_overflow = slider.layout.may_overflow_by_order(values);
        for (window, out) in slider.layout.windows().zip(out).filter(|(window, _)| !window.is_empty()) {
            // Where values differ only in their last digits, the order of rounding shows.
            if may_overflow || (*out != 0.0 && *out < 1e-8 * values[window.start].powi(2)) {
                slider.pacer.worked(10 * window.len(), self.scope.context)?;
                *out = Variance::<Sum>::of(&values[window]).value();
            }
            if matches!(self.function, Function::Deviation) {
                *out = out.sqrt();
            }
        }
        Ok(())
    }

    fn regress(&self, values: &[f64], slider: &mut Slider, out: &mut [f64]) -> Result<()> {
        let layout = &slider.layout;
        for ((window, step), out) in layout.windows().zip(layout.steps.clone()).zip(out) {
            slider.pacer.worked(window.len(), self.scope.context)?;
            let (times, values) = (&layout.times[window.clone()], &values[window]);
            *out = match &self.function {
                _ if times.len() < 2 => ABSENT,
                Function::Predict(ahead) => {
                    let (slope, intercept) = line_through(times, values, self.scope.grid.time(step));
                    slope * ahead[step] + intercept
                }
                _ => line_through(times, values, times[0]).0,
            };
        }
        Ok(())
    }
}

impl Layout {
    /// A window with fewer than `least` floats has no result.
    #[inline(always)]
    fn fill(&self, least: usize, out: &mut [f64], mut result: impl FnMut(Range<usize>) -> f64) {
        for (window, out) in self.windows().zip(out) {
            *out = if window.end >= window.start + least { result(window) } else { ABSENT };
        }
    }

    fn overlaps_much(&self, values: &[f64]) -> bool {
        self.total > 3 * values.len()
    }

    /// Whether [`Self::slide`] could overflow where adding in order of time does not, or the reverse.
    fn may_overflow_by_order(&self, values: &[f64]) -> bool {
        self.overlaps_much(values) && any(values.iter(), |&value| WideSum::is_huge(value) & value.is_finite())
    }

    /// Folds each window. Where they overlap much, a window is the tail of an earlier one, all of whose
    /// tails were folded from the back, and a head that grows. Nothing is ever subtracted.
    fn slide<F: Fold>(&self, values: &[f64], out: &mut [f64], result: impl Fn(F, usize) -> f64) {
        if !self.overlaps_much(values) {
            return self.fill(1, out, |window| result(F::of(&values[window.clone()]), window.len()));
        }
        let (mut tails, mut head, mut head_span) = (Vec::new(), F::EMPTY, 0..0);
        self.fill(1, out, |window| {
            if window.start >= head_span.start {
                let mut tail = F::EMPTY;
                tails.clear();
                tails.extend(values[window.clone()].iter().rev().map(|&value| {
                    tail = tail.add(value);
                    tail
                }));
                (head, head_span) = (F::EMPTY, window.end..window.end);
            }
            head = values[head_span.end..window.end].iter().fold(head, |head, &value| head.add(value));
            head_span.end = window.end;
            result(tails[head_span.start - window.start - 1].merge(head), window.len())
        });
    }

    fn count_neighbours(&self, values: &[f64], out: &mut [f64], counts: impl Fn(f64, f64) -> bool) {
        let (mut so_far, mut count) = (vec![0], 0u32);
        so_far.extend(values.windows(2).map(|pair| {
            count += u32::from(counts(pair[0], pair[1]));
            count
        }));
        self.fill(1, out, |window| f64::from(so_far[window.end - 1] - so_far[window.start]));
    }
}

/// Whether all are one number, which is small enough to sum.
fn is_constant(values: &[f64]) -> bool {
    let differs = |value: &f64| value.to_bits() != values[0].to_bits();
    !values.last().is_some_and(differs)
        && !values[0].is_nan()
        && !WideSum::is_huge(values[0])
        && !any(values.iter(), differs)
}

pub fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

pub fn is_change(earlier: f64, later: f64) -> bool {
    earlier != later && !(earlier.is_nan() && later.is_nan())
}

#[inline(always)]
fn instant_change(earlier: f64, later: f64, is_counter: bool) -> f64 {
    if is_counter && later < earlier { later } else { later - earlier }
}

/// The least-squares slope per second, and the line's value at `origin`.
fn line_through(times: &[i64], values: &[f64], origin: i64) -> (f64, f64) {
    if values.iter().all(|&value| value == values[0]) {
        return if values[0].is_finite() { (0.0, values[0]) } else { (f64::NAN, f64::NAN) };
    }
    let mut sums = [Sum::EMPTY; 4];
    for (&time, &y) in times.iter().zip(values) {
        let x = seconds(time - origin);
        let terms = [x, y, x * y, x * x];
        sums = std::array::from_fn(|index| sums[index].add(terms[index]));
    }
    let ([x, y, xy, xx], count) = (sums.map(Sum::value), times.len() as f64);
    let slope = (xy - x * y / count) / (xx - x * x / count);
    (slope, y / count - slope * x / count)
}
