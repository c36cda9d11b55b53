//! Each function's value and status for one interval.

use std::cmp::Ordering;

use annal_model::{Quality, Sample, Timestamp, Value};

use super::window::{SUBNORMAL, TICK_NANOS, Window, no_data};
use super::{Aggregate, Function};
use crate::number::Number;
use crate::statistics::Extreme;
use crate::tally::{Class, Joining, Rules, Worst, first, last};

fn good_if(is_good: bool) -> Quality {
    if is_good { Quality::GOOD } else { SUBNORMAL }
}

fn difference(from: &Sample, to: &Sample) -> Option<Value> {
    Some(Number::of(&to.value)?.minus(Number::of(&from.value)?).value())
}

fn millis(nanos: u64) -> Value {
    Value::Float(nanos as f64 / 1e6)
}

fn flag_if(is_set: bool, flag: u32) -> u32 {
    if is_set { flag } else { 0 }
}

fn is_estimate(bound: &Sample) -> bool {
    bound.quality.0 & Quality::INTERPOLATED == Quality::INTERPOLATED
}

impl Aggregate {
    /// `percentile` is that of the interval's Good samples, if the function is one.
    pub(super) fn outcome(&self, window: &Window, percentile: Option<f64>) -> Sample {
        use Function::*;
        if self.function == Interpolative {
            return window.interpolated();
        }
        if window.is_outside_data() {
            return no_data(window.start);
        }
        let mut result = match self.function {
            Start => first(&window.inside.data).cloned(),
            End => last(&window.inside.data).cloned(),
            StartBound => Some(window.start_bound(window.rules)),
            Minimum | Minimum2 => self.extreme(window, Ordering::Less, false),
            Maximum | Maximum2 => self.extreme(window, Ordering::Greater, false),
            MinimumActualTime | MinimumActualTime2 => self.extreme(window, Ordering::Less, true),
            MaximumActualTime | MaximumActualTime2 => self.extreme(window, Ordering::Greater, true),
            _ => self.calculate(window, percentile).map(|(value, quality)| {
                // The examples leave the flag off a count that is Bad.
                let is_flagged = !(quality.is_bad() && matches!(self.function, Count | NumberOfTransitions));
                let value = if quality.is_bad() { Value::Absent } else { value };
                Sample {
                    time: window.start,
                    value,
                    quality: quality.with(flag_if(is_flagged, Quality::CALCULATED)),
                }
            }),
        }
        .unwrap_or_else(|| no_data(window.start));
        result.quality =
            result.quality.with(flag_if(self.function != Average && window.is_partial(), Quality::PARTIAL));
        result
    }

    /// The value and status of a function that calculates, or `None` if it has nothing to go on.
    fn calculate(&self, window: &Window, percentile: Option<f64>) -> Option<(Value, Quality)> {
        use Function::*;
        let (inside, good, float) = (window.inside, &window.inside.statistics, Value::Float);
        let all_good = good_if(!window.has(Class::Uncertain));
        Some(match self.function {
            Average => (float(good.mean()?), self.status_by_count(window)),
            Sum => (float(good.sum()?), self.status_by_count(window)),
            Count => (Value::Int(good.count() as i64), self.status_by_count(window)),
            Percentile | Median => (float(percentile?), self.status_by_count(window)),
            VarianceSample => (float(good.sample_variance()?), all_good),
            VariancePopulation => (float(good.population_variance()?), all_good),
            StandardDeviationSample => (float(good.sample_variance()?.sqrt()), all_good),
            StandardDeviationPopulation => (float(good.population_variance()?.sqrt()), all_good),
            Range | Range2 => {
                let [min, max] = [Ordering::Less, Ordering::Greater].map(|wins| best(window, wins));
                (difference(&min?.sample, &max?.sample)?, self.status_of_extremes(window))
            }
            Delta => {
                let ([from, to], [start, end]) = ([good.first()?, good.last()?], inside.data.as_ref()?);
                (difference(from, to)?, good_if(from.time == start.time && to.time == end.time))
            }
            EndBound => {
                let bound = Some(window.end_bound(window.rules)).filter(|bound| !bound.quality.is_bad())?;
                (bound.value, bound.quality.without_flags())
            }
            DeltaBounds => {
                let [from, to] = [window.start_bound(window.rules), window.end_bound(window.rules)];
                (difference(&from, &to)?, good_if(from.quality.is_good() && to.quality.is_good()))
            }
            TimeAverage | Total | TimeAverage2 | Total2 => self.integrate(window)?,
            DurationInStateZero | DurationInStateNonZero => {
                let cover = window.simple_cover();
                let other_nanos = cover.good_nanos - cover.zero_nanos;
                let nanos = if self.function == DurationInStateZero { cover.zero_nanos } else { other_nanos };
                (millis(nanos), self.status_by_time(window, cover.usable_nanos))
            }
            DurationGood | DurationBad | PercentGood | PercentBad => {
                let (cover, whole) = (window.simple_cover(), window.nanos());
                let is_good = matches!(self.function, DurationGood | PercentGood);
                let nanos = if is_good { cover.good_nanos } else { whole - cover.usable_nanos };
                let is_share = matches!(self.function, PercentGood | PercentBad);
                (
                    if is_share { float(nanos as f64 / whole as f64 * 100.0) } else { millis(nanos) },
                    Quality::GOOD,
                )
            }
            NumberOfTransitions => {
                let mut cover = inside.cover;
                first(&inside.usable)
                    .into_iter()
                    .for_each(|to| cover.add_transition(window.before.usable, to));
                (Value::Int(cover.transitions as i64), self.status_by_count(window))
            }
            Increase if window.opens_unusable() => {
                let has_reading = inside.usable.is_some()
                    || window.after.usable.is_some_and(|next| next.time == window.end);
                (increase(window)?, if has_reading { SUBNORMAL } else { Quality::BAD })
            }
            Increase => (increase(window)?, all_good),
            WorstQuality => worst(inside.worst)?,
            WorstQuality2 => worst(worst_with_bounds(window))?,
            Interpolative | Start | End | StartBound | Minimum | Minimum2 | Maximum | Maximum2
            | MinimumActualTime | MinimumActualTime2 | MaximumActualTime | MaximumActualTime2 => {
                unreachable!("{:?} picks a sample", self.function)
            }
        })
    }

    fn integrate(&self, window: &Window) -> Option<(Value, Quality)> {
        let (cover, status) = if window.rules.joining == Joining::Simple {
            let cover = window.simple_cover();
            (cover, self.status_by_time(window, cover.good_nanos))
        } else {
            let cover = window.bridged_cover();
            (cover, good_if(cover.good_nanos == window.end.0.abs_diff(window.start.0)))
        };
        let is_total = matches!(self.function, Function::Total | Function::Total2);
        let divisor = if is_total { self.rate_seconds } else { cover.usable_nanos as f64 / 1e9 };
        (cover.usable_nanos > 0).then(|| (Value::Float(cover.area.total() / divisor), status))
    }

    fn extreme(&self, window: &Window, wins: Ordering, has_own_time: bool) -> Option<Sample> {
        let (Extreme { sample, repeats }, status) = (best(window, wins)?, self.status_of_extremes(window));
        if status.is_bad() {
            return Some(Sample { quality: status.with(Quality::CALCULATED), ..no_data(window.start) });
        }
        let (is_start, is_end) = (sample.time == window.start, sample.time == window.end);
        let origin = if (is_start || is_end) && is_estimate(&sample) || (is_end && has_own_time) {
            Quality::INTERPOLATED
        } else {
            flag_if(!is_start && !has_own_time, Quality::CALCULATED)
        };
        let time = match has_own_time {
            true if is_end => Timestamp(window.end.0.saturating_sub(TICK_NANOS)).max(window.start),
            true => sample.time,
            false => window.start,
        };
        let quality = status.with(origin | flag_if(repeats, Quality::MULTIPLE_VALUES));
        Some(Sample { time, value: sample.value, quality })
    }

    fn status_of_extremes(&self, window: &Window) -> Quality {
        if window.rules.joining == Joining::Simple {
            return self.status_by_time(window, window.simple_cover().good_nanos);
        }
        good_if(!window.has(if self.uncertain_is_bad { Class::Uncertain } else { Class::Bad }))
    }

    fn status_by_count(&self, window: &Window) -> Quality {
        let [good, uncertain, bad] = window.inside.counts;
        self.status(good, bad + if self.uncertain_is_bad { uncertain } else { 0 }, good + uncertain + bad)
    }

    fn status_by_time(&self, window: &Window, good_nanos: u64) -> Quality {
        self.status(good_nanos, window.nanos() - good_nanos, window.nanos())
    }

    fn status(&self, good: u64, bad: u64, all: u64) -> Quality {
        let reaches =
            |part: u64, percent: u8| u128::from(part) * 100 >= u128::from(all) * u128::from(percent);
        // Where the two shares add up to 100, OPC UA lets the good one decide alone.
        let percent_bad = if self.percent_good + self.percent_bad == 100 { 100 } else { self.percent_bad };
        match reaches(good, self.percent_good) {
            false if reaches(bad, percent_bad) => Quality::BAD,
            is_good => good_if(is_good),
        }
    }
}

/// The least or greatest of the samples inside, and of the simple bounds for a function that takes them.
fn best(window: &Window, wins: Ordering) -> Option<Extreme> {
    let extremes = window.inside.statistics.extremes();
    let mut best = extremes.map(|[min, max]| if wins == Ordering::Less { min } else { max }.clone());
    if window.rules.joining == Joining::Simple {
        let is_counted = first(&window.inside.any).is_some_and(|first| first.time == window.start);
        let start = (!is_counted).then(|| window.start_bound(window.rules));
        // A stepped value reaches the end bound only once the interval is over.
        let end = Some(window.end_bound(window.rules)).filter(|end| window.rules.slopes(end));
        for sample in [start, end].into_iter().flatten().filter(|bound| !bound.quality.is_bad()) {
            let bound = Extreme { sample, repeats: false };
            match &mut best {
                Some(best) => best.challenge(&bound, wins),
                None => best = Some(bound),
            }
        }
    }
    best
}

/// A rise belongs to the interval in which it ends, and a reading at an edge closes the interval before it.
fn increase(window: &Window) -> Option<Value> {
    let (mut cover, previous) = (window.inside.cover, window.before_end().usable?);
    let opening = first(&window.inside.usable).filter(|first| first.time > window.start);
    let closing = window.after.usable.filter(|next| next.time == window.end);
    // With no rise at all, the zero still has the counter's type.
    let rises = [window.before.usable.zip(opening), Some((previous, closing.unwrap_or(previous)))];
    rises.into_iter().flatten().for_each(|(from, to)| cover.add_increase(&from.value, &to.value));
    Some(cover.increase.total().value())
}

fn worst(Worst { quality, count }: Worst) -> Option<(Value, Quality)> {
    let repeats = flag_if(count > 1 && !quality.is_good(), Quality::MULTIPLE_VALUES);
    (count > 0)
        .then(|| (Value::Text(quality.without_flags().to_string().into()), Quality::GOOD.with(repeats)))
}

fn worst_with_bounds(window: &Window) -> Worst {
    // The examples let a stepped Uncertain value bound an interval, whatever the setting.
    let slopes = window.before_end().any.is_some_and(|last| window.rules.slopes(last));
    let rules = Rules { uncertain_is_bad: window.rules.uncertain_is_bad && slopes, ..*window.rules };
    let is_counted = first(&window.inside.data).is_some_and(|first| first.time == window.start);
    let mut all = Worst { quality: window.start_bound(&rules).quality, count: (!is_counted).into() };
    all.append(window.inside.worst);
    all.append(Worst { quality: window.end_bound(&rules).quality, count: 1 });
    all
}
