//! What a histogram held at one moment, and the statistics of it.

use std::collections::BTreeMap;

use crate::moments::Moments;
use crate::{Histogram, Schema};

/// The values added to a [`Histogram`], as counts and exact sums. It displays as its [report](Self::report).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub(crate) schema: Schema,
    pub(crate) zero_count: u64,
    /// By bucket index, without empty buckets.
    pub(crate) counts: BTreeMap<i32, u64>,
    pub(crate) moments: Moments,
    pub(crate) min: u64,
    pub(crate) max: u64,
}

/// How many values were above `lower_bound` and at most `upper_bound`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    /// Prometheus's index for it, in the snapshot's schema.
    pub index: i32,
    /// Exclusive.
    pub lower_bound: f64,
    /// Inclusive.
    pub upper_bound: f64,
    /// Not cumulative.
    pub count: u64,
}

impl Bucket {
    /// The least and greatest whole number that it holds.
    pub(crate) fn whole_range(&self) -> (u64, u64) {
        // A value past 2^53 was rounded to a float, perhaps down to the bound.
        let last = (self.upper_bound.next_up() as u64 - 1).max(self.upper_bound as u64);
        (self.lower_bound as u64 + 1, last)
    }
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            schema: Histogram::SCHEMA,
            zero_count: 0,
            counts: BTreeMap::new(),
            moments: Moments::default(),
            min: u64::MAX,
            max: 0,
        }
    }
}

impl Snapshot {
    /// How many values there are: always the total of the zero count and the buckets.
    pub fn count(&self) -> u64 {
        self.zero_count + self.counts.values().sum::<u64>()
    }

    /// The least value.
    pub fn min(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.min)
    }

    /// The greatest value.
    pub fn max(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.max)
    }

    /// The exact sum.
    pub fn sum(&self) -> u128 {
        self.moments.sum
    }

    /// The arithmetic mean.
    pub fn mean(&self) -> Option<f64> {
        self.moments.mean()
    }

    /// The standard deviation of the values as a whole population.
    pub fn standard_deviation(&self) -> Option<f64> {
        self.moments.standard_deviation()
    }

    /// The least value that `percent` (0 to 100) of the values do not exceed. It is within 1%, unless
    /// the snapshot was [reduced](Self::reduced_to).
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let (min, max, count) = (self.min()?, self.max, self.count());
        // 99.9% of 1,000 must be rank 999, though the product may come out a rounding error above it.
        let rank = (percent / 100.0 * count as f64 * (1.0 - 2.0 * f64::EPSILON)).ceil() as u64;
        if rank <= self.zero_count.max(1) {
            return Some(min as f64);
        }
        let mut seen = self.zero_count;
        let bucket = self.buckets().find(|bucket| {
            seen += bucket.count;
            seen >= rank
        });
        let (first, last) = bucket.filter(|_| rank < count).map_or((max, max), |bucket| bucket.whole_range());
        Some((first.max(min) as f64).midpoint(last.min(max) as f64))
    }

    /// The schema of the buckets.
    pub fn schema(&self) -> Schema {
        self.schema
    }

    /// How many values are zero, which is in no bucket.
    pub fn zero_count(&self) -> u64 {
        self.zero_count
    }

    /// The buckets that hold values, in ascending order.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        self.counts.iter().map(|(&index, &count)| Bucket {
            index,
            lower_bound: self.schema.lower_bound(index),
            upper_bound: self.schema.upper_bound(index),
            count,
        })
    }

    /// The same values in the buckets of `schema`, or in its own if those are coarser.
    #[must_use]
    pub fn reduced_to(&self, schema: Schema) -> Self {
        let mut reduced = Self { schema: schema.min(self.schema), counts: BTreeMap::new(), ..*self };
        reduced.add_counts(self);
        reduced
    }

    /// Adds the values of `other`, in the coarser of the two schemas.
    pub fn merge(&mut self, other: &Self) {
        if other.schema < self.schema {
            *self = self.reduced_to(other.schema);
        }
        self.add_counts(other);
        self.zero_count += other.zero_count;
        self.moments.merge(&other.moments);
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// The values added after `earlier`, a snapshot of the same histogram.
    ///
    /// Counts and sums are exact. The minimum and maximum are exact if they set a record, and otherwise
    /// the outer ends of their buckets.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut window = self.reduced_to(earlier.schema);
        let earlier = earlier.reduced_to(window.schema);
        window.counts.retain(|index, count| {
            *count = count.saturating_sub(earlier.counts.get(index).copied().unwrap_or(0));
            *count > 0
        });
        window.zero_count = self.zero_count.saturating_sub(earlier.zero_count);
        window.moments = self.moments.since(&earlier.moments);
        let zero = (window.zero_count > 0).then_some((0, 0));
        let ranges = zero.into_iter().chain(window.buckets().map(|bucket| bucket.whole_range()));
        let (min, max) = ranges.fold((u64::MAX, 0), |(min, _), (first, last)| (first.min(min), last));
        Self { min: min.max(self.min), max: max.min(self.max), ..window }
    }

    fn add_counts(&mut self, other: &Self) {
        for (&index, count) in &other.counts {
            *self.counts.entry(other.schema.index_in(self.schema, index)).or_default() += count;
        }
    }
}
