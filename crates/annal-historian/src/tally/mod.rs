//! What is kept of the samples inside an interval.
//!
//! A slice's summary, a decoded stretch and a thread's share of the work all become a [`Tally`], and
//! [`Tally::append`] is the one way in which they join.

mod cover;
mod rules;
mod stretch;
mod walk;

use annal_model::{Quality, Sample, Value};

pub(crate) use self::cover::{Cover, Line};
pub use self::rules::NO_DATA;
pub(crate) use self::rules::{Class, Joining, Rules};
pub(crate) use self::stretch::{Stretch, for_each_stretch};
use crate::statistics::Statistics;

/// A first and a last sample.
type Ends = Option<[Sample; 2]>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub any: Ends,
    /// Of those that are not [`Class::NoData`].
    pub data: Ends,
    pub usable: Ends,
    pub first_bad: Option<Sample>,
    /// The first text that follows another text, if the rules need numbers. It is boxed because it is rare.
    pub new_text: Option<Box<Sample>>,
    /// How many are Good, Uncertain and Bad, indexed by [`Class`].
    pub counts: [u64; 3],
    pub worst: Worst,
    pub statistics: Statistics,
    /// From the first sample to the last.
    pub cover: Cover,
}

/// The first quality of the worst severity, and how often that severity occurs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Worst {
    pub quality: Quality,
    pub count: u64,
}

impl Worst {
    pub fn append(&mut self, later: Self) {
        let rank = |it: &Self| (it.count > 0, !it.quality.is_good(), it.quality.is_bad());
        if rank(&later) > rank(self) {
            *self = later;
        } else if rank(&later) == rank(self) {
            self.count += later.count;
        }
    }
}

impl Tally {
    fn of(stretch: &Stretch, rules: &Rules) -> Self {
        let (class, ends) = (rules.class(&stretch.ends[0]), || Some(stretch.ends.clone()));
        let mut tally = Self { any: ends(), ..Self::default() };
        if class >= Class::Bad {
            tally.first_bad = Some(stretch.ends[0].clone());
        }
        if rules.needs_numbers {
            tally.new_text = stretch.new_text().map(Box::new);
        }
        if class != Class::NoData {
            tally.data = ends();
            tally.counts[class as usize] = stretch.count;
            tally.worst = Worst { quality: stretch.ends[0].quality, count: stretch.count };
        }
        if rules.is_usable(class) {
            tally.usable = ends();
            tally.cover = Cover::inside(stretch, class, rules);
            if class == Class::Good || rules.gathers_uncertain {
                tally.statistics = Statistics::of(stretch, rules.detail);
            }
        }
        tally
    }

    /// Takes in the samples that follow these.
    fn append(&mut self, later: Self, rules: &Rules) {
        let Some([next, _]) = &later.any else { return };
        let Some([_, previous]) = &self.any else { return *self = later };
        if self.new_text.is_none() {
            let is_new =
                matches!((&previous.value, &next.value), (Value::Text(old), Value::Text(new)) if old != new);
            self.new_text = if is_new { Some(Box::new(next.clone())) } else { later.new_text };
        }
        match (rules.joining, &self.usable, &later.usable) {
            (Joining::Simple | Joining::States, ..) => {
                self.cover.add_simple(previous, next, previous.time..next.time, rules)
            }
            (Joining::Bridged, Some([_, from]), Some([to, _])) => {
                let skips = from.time != previous.time || to.time != next.time;
                self.cover.add_bridge(from, to, skips, from.time..to.time);
            }
            (Joining::Transitions, Some([_, from]), Some([to, _])) => {
                self.cover.add_transition(Some(from), to)
            }
            (Joining::Increase, Some([_, from]), Some([to, _])) => {
                self.cover.add_increase(&from.value, &to.value)
            }
            _ => {}
        }
        self.cover.merge(&later.cover);
        self.statistics.merge(&later.statistics);
        self.worst.append(later.worst);
        self.counts = std::array::from_fn(|class| self.counts[class] + later.counts[class]);
        self.first_bad = self.first_bad.take().or(later.first_bad);
        extend(&mut self.any, later.any);
        extend(&mut self.data, later.data);
        extend(&mut self.usable, later.usable);
    }
}

fn extend(ends: &mut Ends, later: Ends) {
    match (ends, later) {
        (Some([_, last]), Some([_, later_last])) => *last = later_last,
        (ends @ None, later) => *ends = later,
        (_, None) => {}
    }
}

pub(crate) fn first(ends: &Ends) -> Option<&Sample> {
    ends.as_ref().map(|[first, _]| first)
}

pub(crate) fn last(ends: &Ends) -> Option<&Sample> {
    ends.as_ref().map(|[_, last]| last)
}
