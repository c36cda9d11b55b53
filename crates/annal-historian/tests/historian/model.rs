//! A slow and plain reference: every answer comes from the whole list of samples, one interval at a time.

use annal_historian::{Aggregate, Function};
use annal_model::{Kind, Quality, STALE_MARKER_BITS, Sample, Timestamp, Value};

use crate::MILLISECOND;

const NO_DATA: Quality = Quality(0x809B_0000);
const SUBNORMAL: Quality = Quality(0x40A4_0000);

pub struct Model<'a> {
    pub samples: &'a [Sample],
    pub stepped: Option<bool>,
    pub holds_until: Option<i64>,
    pub settings: Aggregate,
}

pub fn number(value: &Value) -> Option<f64> {
    value.kind().to_f64(value.scalar_bits()?).filter(|number| number.is_finite())
}

pub fn has_value(sample: &Sample) -> bool {
    sample.value != Value::Absent && sample.value != Value::Float(f64::from_bits(STALE_MARKER_BITS))
}

fn line(from: &Sample, to: &Sample, time: i64) -> f64 {
    let (low, high) = (number(&from.value).unwrap(), number(&to.value).unwrap());
    low + (high - low) * (time - from.time.0) as f64 / (to.time.0 - from.time.0).max(1) as f64
}

fn good_if(is_good: bool) -> Quality {
    if is_good { Quality::GOOD } else { SUBNORMAL }
}

impl Model<'_> {
    fn is_bad(&self, sample: &Sample) -> bool {
        use Function::*;
        let any_type = [Count, Interpolative, NumberOfTransitions, DurationGood, DurationBad, StartBound];
        let needs_number = !any_type.contains(&self.settings.function);
        sample.quality.is_bad() || !has_value(sample) || (needs_number && number(&sample.value).is_none())
    }

    fn is_good(&self, sample: &Sample) -> bool {
        !self.is_bad(sample) && sample.quality.is_good()
    }

    fn is_usable(&self, sample: &Sample) -> bool {
        self.is_good(sample) || !(self.is_bad(sample) || self.settings.uncertain_is_bad)
    }

    fn slopes(&self, sample: &Sample) -> bool {
        !self.stepped.unwrap_or(sample.value.kind() != Kind::Float) && number(&sample.value).is_some()
    }

    fn status(&self, good: i64, bad: i64, all: i64) -> Quality {
        let is_good = good * 100 >= all * i64::from(self.settings.percent_good);
        if !is_good && bad * 100 >= all * i64::from(self.settings.percent_bad) {
            Quality::BAD
        } else {
            good_if(is_good)
        }
    }

    /// The value and the status without flags, or `None` for `BadNoData`.
    pub fn interval(&self, start: i64, end: i64) -> Option<(f64, Quality)> {
        use Function::*;
        if self.settings.function == Interpolative {
            return self.interpolated(start);
        }
        let last = self.samples.last()?;
        let horizon = self.holds_until.map_or(last.time.0, |now| now.max(last.time.0)) + MILLISECOND;
        let data_end = if last.time.0 >= end { end } else { horizon.min(end) };
        let data = || self.samples.iter().filter(|it| it.quality != NO_DATA);
        if data().next()?.time.0 >= end || data_end <= start {
            return None;
        }
        let inside: Vec<_> = data().filter(|it| (start..end).contains(&it.time.0)).collect();
        let good: Vec<_> = inside.iter().filter(|it| self.is_good(it)).collect();
        let mut values: Vec<_> = good.iter().filter_map(|it| number(&it.value)).collect();
        let unusable = inside.iter().filter(|it| !self.is_usable(it)).count();
        let by_count = self.status(good.len() as i64, unusable as i64, inside.len() as i64);
        let (all_good, count) = (good_if(good.len() == inside.len()), values.len() as f64);
        let sum = values.iter().copied().reduce(|sum, value| sum + value);

        let beyond = match self.holds_until {
            Some(_) => Sample { time: Timestamp(horizon), ..last.clone() },
            None => Sample { time: Timestamp(horizon), value: Value::Absent, quality: NO_DATA },
        };
        let neighbours = self.samples.iter().zip(self.samples[1..].iter().chain([&beyond]));
        let spans = neighbours.map(|(from, to)| (from, to, from.time.0.max(start), to.time.0.min(end)));
        let spans: Vec<_> =
            spans.filter(|&(from, _, begins, ends)| begins < ends && self.is_usable(from)).collect();
        let nanos = |passes: &dyn Fn(&Sample, &Sample) -> bool| -> i64 {
            spans.iter().filter(|span| passes(span.0, span.1)).map(|span| span.3 - span.2).sum()
        };
        let (whole, usable_nanos) = (data_end - start, nanos(&|_, _| true));
        let usable = || self.samples.iter().filter(|it| self.is_usable(it));
        let steps = || usable().zip(usable().skip(1));

        Some(match self.settings.function {
            Count => (good.len() as f64, by_count),
            Sum => (sum?, by_count),
            Average => (sum? / count, by_count),
            Minimum => (values.into_iter().reduce(f64::min)?, good_if(unusable == 0)),
            Maximum => (values.into_iter().reduce(f64::max)?, good_if(unusable == 0)),
            VariancePopulation => {
                let mean = sum? / count;
                (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count, all_good)
            }
            Percentile => {
                values.sort_by(f64::total_cmp);
                let rank = (count - 1.0) * self.settings.percentile / 100.0;
                let (low, high) = (values.get(rank as usize)?, values[rank.ceil() as usize]);
                (low + (high - low) * rank.fract(), by_count)
            }
            Delta => {
                let has_good_ends = self.is_good(inside.first()?) && self.is_good(inside.last()?);
                (values.last()? - values[0], good_if(has_good_ends))
            }
            DurationGood => (nanos(&|from, _| self.is_good(from)) as f64 / 1e6, Quality::GOOD),
            DurationBad => ((whole - usable_nanos) as f64 / 1e6, Quality::GOOD),
            DurationInStateZero => {
                let zero = nanos(&|from, _| self.is_good(from) && number(&from.value) == Some(0.0));
                (zero as f64 / 1e6, self.status(usable_nanos, whole - usable_nanos, whole))
            }
            NumberOfTransitions => {
                let differs = |from: &Value, to: &Value| {
                    from != to && number(from).is_none_or(|it| Some(it) != number(to))
                };
                let changes = steps().filter(|(from, to)| differs(&from.value, &to.value)).map(|(_, to)| to);
                let all = usable().take(1).chain(changes);
                (all.filter(|it| (start..end).contains(&it.time.0)).count() as f64, by_count)
            }
            Increase => {
                usable().next().filter(|first| first.time.0 < end)?;
                let rises =
                    steps().filter(|(_, to)| start < to.time.0 && to.time.0 <= end).map(|(from, to)| {
                        let (from, to) = (number(&from.value).unwrap(), number(&to.value).unwrap());
                        if to < from { to } else { to - from }
                    });
                let before = self.samples.iter().rfind(|it| it.time.0 < start);
                let reading = usable().map(|it| it.time.0).find(|&time| time >= start);
                let status = match reading.filter(|&time| time <= end) {
                    _ if before.is_none_or(|it| self.is_usable(it)) || reading == Some(start) => all_good,
                    Some(_) => good_if(false),
                    None => Quality::BAD,
                };
                (rises.sum(), status)
            }
            Total2 | TimeAverage2 => {
                let areas = spans.iter().map(|&(from, to, begins, ends)| {
                    let to = if self.slopes(from) && self.is_usable(to) { to } else { from };
                    (line(from, to, begins) + line(from, to, ends)) / 2.0 * (ends - begins) as f64
                });
                let area = areas.reduce(|sum, area| sum + area)?;
                let good = nanos(&|from, to| {
                    !(self.slopes(from) && self.settings.uncertain_is_bad) || self.is_usable(to)
                });
                let divisor = if self.settings.function == Total2 { 1e9 } else { usable_nanos as f64 };
                (area / divisor, self.status(good, whole - good, whole))
            }
            Total => {
                self.bridged_total(start, end, if self.holds_until.is_some() { data_end } else { end })?
            }
            other => panic!("{other:?} is not modelled"),
        })
    }

    fn bridged_total(&self, start: i64, end: i64, extrapolated_end: i64) -> Option<(f64, Quality)> {
        let usable: Vec<_> = self.samples.iter().enumerate().filter(|(_, it)| self.is_usable(it)).collect();
        let (mut area, mut good_nanos) = (None, 0);
        for (place, &(row, from)) in usable.iter().enumerate() {
            let next = usable.get(place + 1);
            let (begins, ends) =
                (from.time.0.max(start), next.map_or(extrapolated_end, |it| it.1.time.0.min(end)));
            if begins < ends {
                let to = next.map_or(from, |next| next.1);
                *area.get_or_insert(0.0) +=
                    (line(from, to, begins) + line(from, to, ends)) / 2e9 * (ends - begins) as f64;
                let is_good =
                    next.is_some_and(|next| next.0 == row + 1) && self.is_good(from) && self.is_good(to);
                good_nanos += if is_good { ends - begins } else { 0 };
            }
        }
        Some((area?, good_if(good_nanos == end - start)))
    }

    /// A value that is no number is NaN.
    fn interpolated(&self, time: i64) -> Option<(f64, Quality)> {
        let (earlier, later) = self.samples.split_at(self.samples.partition_point(|it| it.time.0 <= time));
        let from = earlier.iter().rfind(|it| self.is_usable(it))?;
        let held = number(&from.value).unwrap_or(f64::NAN);
        let is_good = self.is_good(earlier.last()?) && !later.is_empty();
        Some(match later.iter().find(|it| self.is_usable(it)).filter(|it| number(&it.value).is_some()) {
            _ if from.time.0 == time => (held, from.quality.without_flags()),
            _ if !self.slopes(from) => (held, good_if(is_good)),
            Some(to) => (line(from, to, time), good_if(is_good && self.is_good(&later[0]))),
            None => (held, SUBNORMAL),
        })
    }
}
