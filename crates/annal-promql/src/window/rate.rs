//! `rate`, `increase` and `delta`, which stretch a change from the samples' span to the window's.

use super::floats::seconds;
use super::{Function, Slider, Sliding};
use crate::column::{ABSENT, any};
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
    fn factor(self) -> f64 {
        (self.sampled + self.to_start + self.to_end) / self.sampled / self.divisor
    }

    /// The factor for a counter that rose by `change` from `first`.
    pub fn counter_factor(self, first: f64, change: f64) -> f64 {
        let to_zero =
            if change > 0.0 && first >= 0.0 { self.sampled * (first / change) } else { f64::INFINITY };
        Self { to_start: self.to_start.min(to_zero), ..self }.factor()
    }
}

/// For each window of a layout: its factor, and a share of the change above which the first value is
/// surely too far from zero to shorten the reach.
#[derive(Default)]
pub struct Reaches(Vec<[f64; 2]>);

impl Reaches {
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Sliding<'_> {
    /// For `count` samples from `first` to `last`.
    pub(super) fn reach(&self, step: usize, first: i64, last: i64, count: usize) -> Reach {
        let (end, sampled) = (self.windows.ends.time(step), seconds(last - first));
        let interval = sampled / (count - 1) as f64;
        // A longer gap means that the series starts or ends inside the window.
        let limited = |gap| if seconds(gap) >= interval * 1.1 { interval / 2.0 } else { seconds(gap) };
        Reach {
            sampled,
            to_start: limited(first - (end - self.windows.range)),
            to_end: limited(end - last),
            divisor: if matches!(self.function, Function::Rate) { seconds(self.windows.range) } else { 1.0 },
        }
    }

    pub(super) fn factor(&self, reach: Reach, first: f64, change: f64) -> f64 {
        if matches!(self.function, Function::Delta) {
            reach.factor()
        } else {
            reach.counter_factor(first, change)
        }
    }

    pub(super) fn extrapolate(&self, values: &[f64], slider: &mut Slider, out: &mut [f64]) -> Result<()> {
        let Slider { layout, reaches: Reaches(reaches), pacer, .. } = slider;
        let times = &layout.times[..];
        if reaches.is_empty() {
            // On a steady clock, one window is placed like the one before.
            let mut known = ((0, 0, 0), [0.0; 2]);
            reaches.extend(layout.windows().zip(layout.steps.clone()).map(|(window, step)| {
                if window.len() < 2 {
                    return [0.0; 2];
                }
                let (first, last, end) =
                    (times[window.start], times[window.end - 1], self.windows.ends.time(step));
                let placing = (end - first, end - last, window.len());
                if placing != known.0 {
                    let reach = self.reach(step, first, last, window.len());
                    known = (placing, [reach.factor(), reach.to_start / reach.sampled * (1.0 + 1e-9)]);
                }
                known.1
            }));
        }
        let is_counter = !matches!(self.function, Function::Delta);
        let resets = if is_counter { resets(values) } else { Vec::new() };
        let (mut resets, mut next_reset) = (&resets[..], 0);
        for (index, ((window, &[factor, safe_share]), out)) in
            layout.windows().zip(&*reaches).zip(out).enumerate()
        {
            if window.end < window.start + 2 {
                *out = ABSENT;
                continue;
            }
            let first = values[window.start];
            let mut change = values[window.end - 1] - first;
            if next_reset < window.end {
                resets = &resets[resets.iter().take_while(|&&reset| reset <= window.start).count()..];
                next_reset = resets.first().copied().unwrap_or(usize::MAX);
                let inside = resets.iter().take_while(|&&reset| reset < window.end);
                change = inside.fold(change, |change, reset| change + values[reset - 1]);
                pacer.worked(window.len().min(resets.len()), self.scope.context)?;
            }
            *out = if first < change * safe_share && is_counter {
                let step = layout.steps.start + index;
                let reach = self.reach(step, times[window.start], times[window.end - 1], window.len());
                change * reach.counter_factor(first, change)
            } else {
                change * factor
            };
        }
        Ok(())
    }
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
