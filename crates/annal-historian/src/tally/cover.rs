//! What lies between samples: area, time in each quality and state, and change.

use std::ops::Range;

use annal_model::{Kind, Sample, Sum, Timestamp, Value};

use super::{Class, Joining, Rules, Stretch};
use crate::number::{MixedSum, Number, float, same};

/// Only the fields that belong to the rules' [`Joining`] mean anything.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cover {
    /// Value × seconds, over the usable time.
    pub area: Sum,
    pub usable_nanos: u64,
    pub good_nanos: u64,
    /// The part of the Good time in which the value was zero.
    pub zero_nanos: u64,
    pub transitions: u64,
    pub increase: MixedSum,
}

/// The straight line through two samples that are numbers. It is flat if they are one sample.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a>(pub &'a Sample, pub &'a Sample);

impl Line<'_> {
    pub fn at(self, time: Timestamp) -> f64 {
        let (from, to) = (float(&self.0.value), float(&self.1.value));
        if from == to || time == self.1.time {
            return to;
        }
        let share = time.0.abs_diff(self.0.time.0) as f64 / self.1.time.0.abs_diff(self.0.time.0) as f64;
        match to - from {
            rise if rise.is_finite() => from + rise * share,
            _ => from * (1.0 - share) + to * share,
        }
    }
}

fn nanos(during: &Range<Timestamp>) -> u64 {
    if during.is_empty() { 0 } else { during.end.0.abs_diff(during.start.0) }
}

impl Cover {
    /// From the first sample of a usable stretch to its last.
    pub fn inside(stretch: &Stretch, class: Class, rules: &Rules) -> Self {
        let ([first, last], mut cover) = (&stretch.ends, Self::default());
        cover.usable_nanos = nanos(&(first.time..last.time));
        if class == Class::Good || rules.joining == Joining::Simple {
            cover.good_nanos = cover.usable_nanos;
        }
        match (rules.joining, &stretch.summary) {
            (Joining::Simple, Some(summary)) if !rules.slopes(first) => {
                cover.area = summary.stepped_area.into()
            }
            (Joining::Simple | Joining::Bridged, Some(summary)) => cover.area = summary.sloped_area.into(),
            (Joining::States, _) if rules.needs_numbers && class == Class::Good => {
                cover.zero_nanos = zero_nanos(stretch)
            }
            (Joining::Transitions, _) => cover.transitions = transitions(stretch),
            (Joining::Increase, _) => cover.add_increases(stretch),
            _ => {}
        }
        cover
    }

    pub fn merge(&mut self, other: &Self) {
        self.area.merge(other.area);
        self.usable_nanos += other.usable_nanos;
        self.good_nanos += other.good_nanos;
        self.zero_nanos += other.zero_nanos;
        self.transitions += other.transitions;
        self.increase.merge(other.increase);
    }

    /// Adds a part of the time between two neighbours.
    pub fn add_simple(&mut self, from: &Sample, to: &Sample, during: Range<Timestamp>, rules: &Rules) {
        let class = rules.class(from);
        if !rules.is_usable(class) {
            return;
        }
        if rules.joining == Joining::States {
            let good_nanos = if class == Class::Good { nanos(&during) } else { 0 };
            self.usable_nanos += nanos(&during);
            self.good_nanos += good_nanos;
            self.zero_nanos += if float(&from.value) == 0.0 { good_nanos } else { 0 };
        } else if rules.slopes(from) && rules.uses(to) {
            self.add_line(Line(from, to), true, during);
        } else {
            // A slope toward a sample that cannot be used is unknown, so holding the value is Uncertain.
            self.add_line(Line(from, from), !(rules.slopes(from) && rules.uncertain_is_bad), during);
        }
    }

    /// Adds a part of the time between two usable samples, which `skips` others if there are any.
    pub fn add_bridge(&mut self, from: &Sample, to: &Sample, skips: bool, during: Range<Timestamp>) {
        self.add_line(Line(from, to), !skips && from.quality.is_good() && to.quality.is_good(), during);
    }

    pub fn add_line(&mut self, line: Line, is_good: bool, during: Range<Timestamp>) {
        let nanos = nanos(&during);
        if nanos > 0 {
            self.area.add(line.at(during.start).midpoint(line.at(during.end)) * (nanos as f64 / 1e9));
            self.usable_nanos += nanos;
            self.good_nanos += if is_good { nanos } else { 0 };
        }
    }

    pub fn add_transition(&mut self, from: Option<&Sample>, to: &Sample) {
        self.transitions += u64::from(from.is_none_or(|from| !same(&from.value, &to.value)));
    }

    /// A counter that falls has started again from zero.
    #[inline]
    pub fn add_increase(&mut self, from: &Value, to: &Value) {
        if let (Some(from), Some(to)) = (Number::of(from), Number::of(to)) {
            self.increase.add(if to < from { to } else { to.minus(from) });
        }
    }

    fn add_increases(&mut self, stretch: &Stretch) {
        let Some((kind, _, bits)) = stretch.columns() else {
            return self.add_increase(&stretch.ends[0].value, &stretch.ends[1].value);
        };
        let value =
            |bits| Value::from_scalar_bits(kind, bits).expect("a counter's usable values are numbers");
        let mut rises = bits.chunk_by(|&a, &b| Number::of(&value(a)) <= Number::of(&value(b))).peekable();
        while let Some(rise) = rises.next() {
            let top = value(rise[rise.len() - 1]);
            self.add_increase(&value(rise[0]), &top);
            if let Some(next) = rises.peek() {
                self.add_increase(&top, &value(next[0]));
            }
        }
    }
}

fn zero_nanos(stretch: &Stretch) -> u64 {
    let [first, last] = &stretch.ends;
    let Some((kind, times, bits)) = stretch.columns() else {
        return if float(&first.value) == 0.0 { nanos(&(first.time..last.time)) } else { 0 };
    };
    let not_the_sign = if kind == Kind::Float { u64::MAX >> 1 } else { u64::MAX };
    let lasts = |pair: &[Timestamp]| pair[1].0.wrapping_sub(pair[0].0) as u64;
    times
        .windows(2)
        .zip(bits)
        .map(|(pair, bits)| if bits & not_the_sign == 0 { lasts(pair) } else { 0 })
        .sum()
}

fn transitions(stretch: &Stretch) -> u64 {
    let Some((samples, rows)) = stretch.decoded.clone() else { return 0 };
    let pairs = samples.bits()[rows.clone()].windows(2);
    let changes = match stretch.ends[0].value.kind() {
        Kind::Float => {
            pairs.filter(|it| it[0] != it[1] && f64::from_bits(it[0]) != f64::from_bits(it[1])).count()
        }
        kind if kind.is_scalar() => pairs.filter(|pair| pair[0] != pair[1]).count(),
        _ => rows.skip(1).filter(|&row| samples.compound(row - 1) != samples.compound(row)).count(),
    };
    changes as u64
}
