//! One interval among its neighbours: its bounding values, and what covers it from edge to edge.

use annal_model::{Quality, Sample, Timestamp, Value};

use crate::number::Number;
use crate::tally::{Class, Cover, Line, NO_DATA, Rules, Tally, first, last};

pub(super) const SUBNORMAL: Quality = Quality(0x40A4_0000);
/// OPC UA's examples take this as the resolution of time.
pub(super) const TICK_NANOS: i64 = 1_000_000;

/// The samples nearest to an interval, on one side of it. One at the interval's end lies after it.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub any: Option<&'a Sample>,
    pub usable: Option<&'a Sample>,
    pub has_data: bool,
}

impl<'a> Side<'a> {
    /// The side as it looks with the samples of `nearer` in front of it.
    pub fn behind(self, nearer: &'a Tally, nearest: fn(&Option<[Sample; 2]>) -> Option<&Sample>) -> Self {
        Self {
            any: nearest(&nearer.any).or(self.any),
            usable: nearest(&nearer.usable).or(self.usable),
            has_data: self.has_data || nearer.data.is_some(),
        }
    }

    /// Whether the nearest sample cannot be used.
    fn skips(self) -> bool {
        self.any.map(|sample| sample.time) != self.usable.map(|sample| sample.time)
    }
}

/// Where a series' data ends.
pub(super) struct Horizon {
    /// Stands in for the sample after the last.
    next: Sample,
    holds: bool,
}

impl Horizon {
    pub fn new(last: &Sample, holds_until: Option<Timestamp>) -> Self {
        let time =
            Timestamp(holds_until.map_or(last.time, |now| now.max(last.time)).0.saturating_add(TICK_NANOS));
        let next = if holds_until.is_some() { Sample { time, ..last.clone() } } else { no_data(time) };
        Self { next, holds: holds_until.is_some() }
    }
}

pub(super) struct Window<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub is_cut_short: bool,
    pub rules: &'a Rules,
    pub inside: &'a Tally,
    pub before: Side<'a>,
    pub after: Side<'a>,
    /// If no sample follows the interval.
    pub horizon: Option<&'a Horizon>,
    /// The last usable sample but one, if the slope from it goes on after the last.
    pub slope_from: Option<&'a Sample>,
}

pub(super) fn no_data(time: Timestamp) -> Sample {
    Sample { time, value: Value::Absent, quality: NO_DATA }
}

fn estimate(time: Timestamp, value: Value, is_good: bool) -> Sample {
    Sample {
        time,
        value,
        quality: if is_good { Quality::GOOD } else { SUBNORMAL }.with(Quality::INTERPOLATED),
    }
}

impl<'a> Window<'a> {
    /// Whether it lies wholly before the data or wholly after it.
    pub fn is_outside_data(&self) -> bool {
        !self.before_end().has_data || self.data_end() <= self.start
    }

    /// Whether the data starts or ends inside it, or the request does.
    pub fn is_partial(&self) -> bool {
        let starts_late =
            !self.before.has_data && first(&self.inside.data).is_none_or(|it| it.time > self.start);
        self.is_cut_short || starts_late || self.data_end() < self.end
    }

    /// How long it lasts, up to the end of the data.
    pub fn nanos(&self) -> u64 {
        self.data_end().0.abs_diff(self.start.0)
    }

    fn data_end(&self) -> Timestamp {
        self.horizon.map_or(self.end, |horizon| horizon.next.time.min(self.end))
    }

    fn after_start(&self) -> Side<'a> {
        self.after.behind(self.inside, first)
    }

    pub fn before_end(&self) -> Side<'a> {
        self.before.behind(self.inside, last)
    }

    /// The simple bound at its start.
    pub fn start_bound(&self, rules: &Rules) -> Sample {
        self.simple_bound(self.start, self.before.any, self.after_start().any, rules)
    }

    /// The simple bound at its end.
    pub fn end_bound(&self, rules: &Rules) -> Sample {
        self.simple_bound(self.end, self.before_end().any, self.after.any, rules)
    }

    fn simple_bound(
        &self,
        time: Timestamp,
        from: Option<&Sample>,
        to: Option<&Sample>,
        rules: &Rules,
    ) -> Sample {
        if let Some(stored) = to.filter(|to| to.time == time) {
            return if rules.uses(stored) { stored.clone() } else { no_data(time) };
        }
        let to = to.or(self.horizon.map(|horizon| &horizon.next)).filter(|to| to.time > time);
        let (Some(from), Some(to)) = (from.filter(|from| rules.uses(from)), to) else { return no_data(time) };
        let is_good = from.quality.is_good();
        match rules.slopes(from) {
            true if rules.uses(to) && Number::of(&to.value).is_some() => {
                estimate(time, Value::Float(Line(from, to).at(time)), is_good && to.quality.is_good())
            }
            slopes => estimate(time, from.value.clone(), is_good && !slopes),
        }
    }

    /// The interpolated bound at its start.
    pub fn interpolated(&self) -> Sample {
        let (time, next) = (self.start, self.after_start());
        if let Some(stored) = next.usable.filter(|next| next.time == time) {
            return stored.clone();
        }
        let Some(from) = self.before.usable else { return no_data(time) };
        let is_good =
            from.quality.is_good() && !self.before.skips() && next.any.is_some_and(|it| it.time > time);
        let is_number = |sample: &&Sample| Number::of(&sample.value).is_some();
        if !self.rules.slopes(from) {
            return estimate(time, from.value.clone(), is_good);
        }
        let line = match next.usable {
            Some(to) => Some(to).filter(is_number).map(|to| Line(from, to)),
            None => self.slope_from.filter(is_number).map(|earlier| Line(earlier, from)),
        };
        let leads_to_good =
            !next.skips() && next.usable.filter(is_number).is_some_and(|to| to.quality.is_good());
        let value = line.map_or_else(|| from.value.clone(), |line| Value::Float(line.at(time)));
        estimate(time, value, is_good && leads_to_good)
    }

    /// What lies between its simple bounds.
    pub fn simple_cover(&self) -> Cover {
        let (mut cover, next) =
            (self.inside.cover, self.after.any.or(self.horizon.map(|horizon| &horizon.next)));
        if let (Some(from), Some(to)) = (self.before.any, first(&self.inside.any)) {
            cover.add_simple(from, to, self.start..to.time, self.rules);
        }
        if let (Some(from), Some(to)) = (self.before_end().any, next) {
            cover.add_simple(from, to, from.time.max(self.start)..self.data_end(), self.rules);
        }
        cover
    }

    /// What lies between its interpolated bounds.
    pub fn bridged_cover(&self) -> Cover {
        let (mut cover, previous) = (self.inside.cover, self.before_end());
        if let (Some(from), Some(to)) = (self.before.usable, first(&self.inside.usable)) {
            cover.add_bridge(
                from,
                to,
                self.before.skips() || self.after_start().skips(),
                self.start..to.time,
            );
        }
        let Some(from) = previous.usable else { return cover };
        let rest = from.time.max(self.start)..self.end;
        match self.after.usable {
            Some(to) => cover.add_bridge(from, to, previous.skips() || self.after.skips(), rest),
            None => {
                let stops_now = self.horizon.is_some_and(|horizon| horizon.holds);
                let end = if stops_now { self.data_end() } else { self.end };
                cover.add_line(Line(self.slope_from.unwrap_or(from), from), false, rest.start..end);
            }
        }
        cover
    }

    /// Whether what is in force at its start cannot be used.
    pub fn opens_unusable(&self) -> bool {
        self.before.skips() && first(&self.inside.usable).is_none_or(|first| first.time > self.start)
    }

    /// Whether a sample inside it is of this class or worse.
    pub fn has(&self, class: Class) -> bool {
        self.inside.counts[class as usize..].iter().any(|&count| count > 0)
    }
}
