//! Native histograms in the form that queries compute with.

mod arithmetic;
mod classic;
mod estimate;
mod held;
mod sum;

use std::fmt;
use std::sync::Arc;

use annal_histogram::Schema;
use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, Span};

pub(crate) use self::held::Held;
pub(crate) use self::sum::HistogramSum;
use crate::syntax::literal::format_general;

/// Where a histogram's buckets end.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// At powers of a base.
    Exponential(Schema),
    /// At these ascending bounds, and then at infinity.
    Custom(Arc<[f64]>),
}

impl Layout {
    pub(crate) fn is_custom(&self) -> bool {
        matches!(self, Self::Custom(_))
    }

    /// The greatest magnitude in a bucket.
    fn bound(&self, index: i32) -> f64 {
        match self {
            Self::Exponential(schema) => schema.upper_bound(index),
            Self::Custom(_) if index < 0 => f64::NEG_INFINITY,
            Self::Custom(bounds) => bounds.get(index as usize).copied().unwrap_or(f64::INFINITY),
        }
    }
}

/// A native histogram. Arithmetic can make its counts fractional or negative.
#[derive(Clone, Debug)]
pub struct Histogram<Count = f64> {
    /// Where its buckets end.
    pub layout: Layout,
    /// What is known of a counter reset just before it.
    pub reset_hint: ResetHint,
    /// How many observations there are, which includes NaNs that are in no bucket.
    pub count: Count,
    /// The sum of the observations.
    pub sum: Count,
    /// Observations no further than this from zero are in the zero bucket.
    pub zero_threshold: f64,
    /// How many those are.
    pub zero_count: Count,
    /// The index and count of each positive or custom bucket that is not empty, in order of index.
    pub positive: Vec<(i32, Count)>,
    /// The same for the negative buckets.
    pub negative: Vec<(i32, Count)>,
}

/// The observations between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    /// The lower bound.
    pub lower: f64,
    /// The upper bound.
    pub upper: f64,
    /// How many there are.
    pub count: f64,
    /// Whether the lower bound is inside.
    pub lower_inclusive: bool,
    /// Whether the upper bound is inside.
    pub upper_inclusive: bool,
}

impl Histogram {
    pub(crate) fn empty(layout: Layout) -> Self {
        Self {
            layout,
            reset_hint: ResetHint::Unknown,
            count: 0.0,
            sum: 0.0,
            zero_threshold: 0.0,
            zero_count: 0.0,
            positive: Vec::new(),
            negative: Vec::new(),
        }
    }

    /// Shares custom bounds with `previous` if it can.
    pub(crate) fn read(stored: &NativeHistogram, previous: Option<&Self>) -> Self {
        let layout = match (Schema::new(stored.schema), previous.map(|previous| &previous.layout)) {
            (Some(schema), _) => Layout::Exponential(schema),
            (None, Some(Layout::Custom(same))) if **same == *stored.custom_bounds => {
                Layout::Custom(same.clone())
            }
            (None, _) => Layout::Custom(stored.custom_bounds[..].into()),
        };
        let NativeHistogram { sum, reset_hint, zero_threshold, .. } = *stored;
        let bare = Self { sum, reset_hint, zero_threshold, ..Self::empty(layout) };
        match &stored.counts {
            Counts::Int(counts) => bare.with_counts(stored, counts, |count| count as f64),
            Counts::Float(counts) => bare.with_counts(stored, counts, |count| count),
        }
    }

    fn with_counts<C: Copy>(
        self,
        stored: &NativeHistogram,
        counts: &Buckets<C>,
        float: impl Fn(C) -> f64,
    ) -> Self {
        let indexed = |spans: &[Span], counts: &[C]| {
            let (mut buckets, mut counts, mut index) =
                (Vec::with_capacity(counts.len()), counts.iter(), 0i32);
            for span in spans {
                index = index.saturating_add(span.offset);
                for &count in counts.by_ref().take(span.length as usize) {
                    buckets.extend(Some((index, float(count))).filter(|bucket| bucket.1 != 0.0));
                    index = index.saturating_add(1);
                }
            }
            buckets
        };
        Self {
            count: float(counts.total),
            zero_count: float(counts.zero),
            positive: indexed(&stored.positive_spans, &counts.positive),
            negative: indexed(&stored.negative_spans, &counts.negative),
            ..self
        }
    }

    /// The buckets that are not empty, from the most negative up.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = Bucket> {
        let (threshold, is_custom) = (self.zero_threshold, self.layout.is_custom());
        let positive = move |&(index, count): &(i32, f64)| {
            let (lower, upper) = (self.layout.bound(index.saturating_sub(1)), self.layout.bound(index));
            let lower = if is_custom { lower } else { lower.max(threshold) };
            Bucket { lower, upper, count, lower_inclusive: is_custom && index == 0, upper_inclusive: true }
        };
        let negative = self.negative.iter().rev().map(positive).map(|mirrored| Bucket {
            lower: -mirrored.upper,
            upper: -mirrored.lower,
            lower_inclusive: true,
            upper_inclusive: false,
            ..mirrored
        });
        let count = self.zero_count;
        let zero = Bucket {
            lower: -threshold,
            upper: threshold,
            count,
            lower_inclusive: true,
            upper_inclusive: true,
        };
        negative.chain((count != 0.0).then_some(zero)).chain(self.positive.iter().map(positive))
    }

    /// Equality as `==` sees it, which ignores the reset hint.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let totals = |it: &Self| [it.count, it.sum, it.zero_count].map(f64::to_bits);
        let bits = |bucket: &(i32, f64)| (bucket.0, bucket.1.to_bits());
        if std::ptr::eq(self, other) {
            return true;
        }
        (&self.layout, self.zero_threshold, totals(self))
            == (&other.layout, other.zero_threshold, totals(other))
            && self.positive.iter().map(bits).eq(other.positive.iter().map(bits))
            && self.negative.iter().map(bits).eq(other.negative.iter().map(bits))
    }
}

impl<Count> Histogram<Count> {
    pub(crate) fn bytes(&self) -> usize {
        let own_bounds = match &self.layout {
            Layout::Custom(bounds) if Arc::strong_count(bounds) == 1 => size_of_val(&**bounds),
            _ => 0,
        };
        let buckets = self.positive.capacity() + self.negative.capacity();
        size_of::<Self>() + own_bounds + buckets * size_of::<(i32, Count)>()
    }

    /// About how many floats take as long to compute with.
    pub(crate) fn work(&self) -> usize {
        100 + 4 * (self.positive.len() + self.negative.len())
    }
}

/// As in the labels of `count_values`: `{count:3, sum:2.5, (0.5,1]:3}`.
impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{count:{}, sum:{}", format_general(self.count), format_general(self.sum))?;
        for bucket in self.buckets() {
            let [lower, upper, count] = [bucket.lower, bucket.upper, bucket.count].map(format_general);
            let open = if bucket.lower_inclusive { '[' } else { '(' };
            let close = if bucket.upper_inclusive { ']' } else { ')' };
            write!(f, ", {open}{lower},{upper}{close}:{count}")?;
        }
        f.write_str("}")
    }
}
