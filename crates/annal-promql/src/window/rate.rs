//! `rate`, `increase` and `delta`, which stretch a change from the samples' span to the window's.

use std::ops::Range;

use super::floats::seconds;
use super::{Function, Layout, Slider, Sliding};
use crate::column::{ABSENT, any, vectorised};
use crate::error::Result;

/// How far a window's change is stretched. It depends on times alone, unless a counter would start below zero.
#[derive(Clone, Copy)]
pub struct Reach {
    sampled: f64,
    to_start: f64,
    to_end: f64,
    /// The window's seconds for a rate, or else 1.
    divisor: f64,
}

impl Reach {
    /// For a window of `count` samples, given in milliseconds: their span, and the gaps at its start and its end.
    #[inline(always)]
    fn new([span, before, after]: [f64; 3], count: f64, divisor: f64) -> Self {
        let [sampled, before, after] = [span / 1000.0, before / 1000.0, after / 1000.0];
        let interval = sampled / (count - 1.0);
        // A longer gap means that the series starts or ends inside the window.
        let limited = |gap| if gap >= interval * 1.1 { interval / 2.0 } else { gap };
        Self { sampled, to_start: limited(before), to_end: limited(after), divisor }
    }

    #[inline(always)]
    fn factor(self) -> f64 {
        (self.sampled + self.to_start + self.to_end) / self.sampled / self.divisor
    }

    /// The factor for a counter that rose by `change` from `first`.
    #[inline(always)]
    fn counter_factor(self, first: f64, change: f64) -> f64 {
        let to_zero = self.sampled * (first / change);
        let is_nearer = (change > 0.0) & (first >= 0.0) & (to_zero < self.to_start);
        Self { to_start: if is_nearer { to_zero } else { self.to_start }, ..self }.factor()
    }
}

/// The reach of each window of a layout, in columns so that many are worked on at once.
#[derive(Default)]
pub struct Reaches {
    sampled: Vec<f64>,
    to_start: Vec<f64>,
    to_end: Vec<f64>,
    factors: Vec<f64>,
    /// Scratch: each window's first value.
    firsts: Vec<f64>,
}

impl Reaches {
    pub fn clear(&mut self) {
        self.factors.clear();
    }
}

impl Sliding<'_> {
    /// For `count` samples from `first` to `last`.
    pub(super) fn reach(&self, step: usize, first: i64, last: i64, count: usize) -> Reach {
        Reach::new(self.placing(step, first, last), count as f64, self.divisor())
    }

    #[inline(always)]
    fn placing(&self, step: usize, first: i64, last: i64) -> [f64; 3] {
        let end = self.windows.ends.time(step);
        [(last - first) as f64, (first - (end - self.windows.range)) as f64, (end - last) as f64]
    }

    fn divisor(&self) -> f64 {
        if matches!(self.function, Function::Rate) { seconds(self.windows.range) } else { 1.0 }
    }

    pub(super) fn factor(&self, reach: Reach, first: f64, change: f64) -> f64 {
        if matches!(self.function, Function::Delta) {
            reach.factor()
        } else {
            reach.counter_factor(first, change)
        }
    }

    fn measure(&self, layout: &Layout, reaches: &mut Reaches) {
        let (times, len, divisor) = (&layout.times[..], layout.bounds.len(), self.divisor());
        let Reaches { sampled, to_start, to_end, factors, firsts } = reaches;
        let [sampled, to_start, to_end, factors, _] =
            [sampled, to_start, to_end, factors, firsts].map(|column| {
                column.resize(len, 0.0);
                &mut column[..len]
            });
        for (index, window) in (0..len).zip(layout.windows()) {
            let (first, last) = ends(times, &window);
            [sampled[index], to_start[index], to_end[index]] =
                self.placing(layout.steps.start + index, first, last);
            factors[index] = window.len() as i64 as f64;
        }
        vectorised(
            #[inline(always)]
            || {
                for (((sampled, to_start), to_end), factor) in
                    sampled.iter_mut().zip(to_start).zip(to_end).zip(factors)
                {
                    let reach = Reach::new([*sampled, *to_start, *to_end], *factor, divisor);
                    (*sampled, *to_start, *to_end) = (reach.sampled, reach.to_start, reach.to_end);
                    *factor = reach.factor();
                }
            },
        );
    }

    pub(super) fn extrapolate(&self, values: &[f64], slider: &mut Slider, out: &mut [f64]) -> Result<()> {
        let Slider { layout, reaches, pacer, .. } = slider;
        if reaches.factors.is_empty() {
            self.measure(layout, reaches);
        }
        let Reaches { sampled, to_start, to_end, factors, firsts } = reaches;
        for ((window, first), change) in layout.windows().zip(&mut *firsts).zip(&mut *out) {
            let ends = ends(values, &window);
            (*first, *change) = (ends.0, ends.1 - ends.0);
        }
        let (is_counter, divisor) = (!matches!(self.function, Function::Delta), self.divisor());
        let all_resets = if is_counter { resets(values) } else { Vec::new() };
        let mut resets = &all_resets[..];
        for (window, change) in layout.windows().zip(&mut *out) {
            resets = &resets[resets.iter().take_while(|&&reset| reset <= window.start).count()..];
            if resets.is_empty() {
                break;
            }
            let inside = resets.iter().take_while(|&&reset| reset < window.end);
            *change = inside.fold(*change, |change, reset| change + values[reset - 1]);
            pacer.worked(window.len().min(resets.len()), self.scope.context)?;
        }
        // The gap at a window's start is at most 1.1 times its span, so a counter twice its change is far from zero.
        let is_near_zero =
            is_counter && any(firsts.iter().zip(&*out), |(first, change)| *first < 2.0 * change);
        vectorised(
            #[inline(always)]
            || {
                if !is_near_zero {
                    return out.iter_mut().zip(&*factors).for_each(|(change, factor)| *change *= factor);
                }
                let reaches = sampled.iter().zip(&*to_start).zip(&*to_end);
                for ((change, &first), ((&sampled, &to_start), &to_end)) in
                    out.iter_mut().zip(&*firsts).zip(reaches)
                {
                    *change *= Reach { sampled, to_start, to_end, divisor }.counter_factor(first, *change);
                }
            },
        );
        if layout.fewest < 2 {
            layout
                .windows()
                .zip(out)
                .filter(|(window, _)| window.len() < 2)
                .for_each(|(_, out)| *out = ABSENT);
        }
        Ok(())
    }
}

/// The first and the last in a window. For an empty one they are any of `all`, which is not empty.
#[inline(always)]
fn ends<T: Copy>(all: &[T], window: &Range<usize>) -> (T, T) {
    let last = all.len() - 1;
    (all[window.start.min(last)], all[window.end.wrapping_sub(1).min(last)])
}

/// The indexes of the values that are less than the one before.
fn resets(values: &[f64]) -> Vec<usize> {
    const STRETCH: usize = 128;
    let mut resets = Vec::new();
    for (start, stretch) in (1..).step_by(STRETCH).zip(values[1..].chunks(STRETCH)) {
        let pairs = values[start - 1..].iter().zip(stretch);
        if any(pairs.clone(), |(earlier, later)| later < earlier) {
            resets
                .extend((start..).zip(pairs).filter(|(_, (earlier, later))| later < earlier).map(|it| it.0));
        }
    }
    resets
}
