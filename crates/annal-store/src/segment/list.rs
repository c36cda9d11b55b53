//! The segments of one moment, with an index by time, so that a short read ignores the years around it.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use annal_model::{Sample, Samples, TimeRange, Timestamp};

use super::Segment;

/// Which way a read goes through time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Oldest first.
    Forward,
    /// Newest first.
    Backward,
}

impl Direction {
    /// The first of `samples` that passes, going this way.
    pub fn find(self, samples: &Samples, passes: impl FnMut(&Sample) -> bool) -> Option<Sample> {
        match self {
            Self::Forward => samples.iter().find(passes),
            Self::Backward => samples.iter().rfind(passes),
        }
    }

    /// Makes going this way through `range` the same as going forward through the result. It undoes itself.
    pub(crate) fn orient(self, range: TimeRange) -> TimeRange {
        match self {
            Self::Forward => range,
            Self::Backward => TimeRange { first: Timestamp(!range.last.0), last: Timestamp(!range.first.0) },
        }
    }
}

/// By last sequence number.
#[derive(Default)]
pub(crate) struct Segments {
    all: Vec<Arc<Segment>>,
    /// For each direction.
    by_time: [OnceLock<Vec<Place>>; 2],
}

struct Place {
    span: TimeRange,
    /// How far this segment and those before it reach.
    reach: Timestamp,
    index: usize,
}

impl Segments {
    pub fn new(all: Vec<Arc<Segment>>) -> Arc<Self> {
        Arc::new(Self { all, ..Self::default() })
    }

    /// The index of each segment that overlaps `range`, in the order in which a read meets them.
    pub fn overlapping(&self, range: TimeRange, direction: Direction) -> impl Iterator<Item = usize> {
        let places = self.by_time[direction as usize].get_or_init(|| {
            let spans = self.all.iter().map(|segment| direction.orient(segment.meta.span));
            let place = |(span, index): (TimeRange, _)| Place { span, reach: span.last, index };
            let mut places: Vec<_> = spans.zip(0..).filter(|it| !it.0.is_empty()).map(place).collect();
            places.sort_by_key(|place| place.span.first);
            let mut reach = Timestamp::MIN;
            for place in &mut places {
                reach = reach.max(place.reach);
                place.reach = reach;
            }
            places
        });
        let range = direction.orient(range);
        let near = places[places.partition_point(|place| place.reach < range.first)..].iter();
        let near = near.take_while(move |place| place.span.first <= range.last);
        near.filter(move |place| place.span.overlaps(range)).map(|place| place.index)
    }
}

impl Deref for Segments {
    type Target = [Arc<Segment>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}
