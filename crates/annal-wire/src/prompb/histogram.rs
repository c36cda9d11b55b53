//! The native histogram message of both write versions, and its exact conversion to and from the model.

use annal_model::{Buckets, Counts, InvalidHistogram, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span};
use prost::{Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub struct Histogram {
    /// Its type is that of the whole histogram.
    #[prost(oneof = "Count", tags = "1, 2")]
    pub count: Option<Count>,
    #[prost(double, required, tag = 3)]
    pub sum: f64,
    #[prost(sint32, tag = 4)]
    pub schema: i32,
    #[prost(double, required, tag = 5)]
    pub zero_threshold: f64,
    #[prost(oneof = "ZeroCount", tags = "6, 7")]
    pub zero_count: Option<ZeroCount>,
    #[prost(message, repeated, tag = 8)]
    pub negative_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = 9)]
    pub negative_deltas: Vec<i64>,
    #[prost(double, repeated, tag = 10)]
    pub negative_counts: Vec<f64>,
    #[prost(message, repeated, tag = 11)]
    pub positive_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, tag = 12)]
    pub positive_deltas: Vec<i64>,
    #[prost(double, repeated, tag = 13)]
    pub positive_counts: Vec<f64>,
    /// The number of a [`ResetHint`].
    #[prost(int32, tag = 14)]
    pub reset_hint: i32,
    #[prost(int64, tag = 15)]
    pub timestamp: i64,
    #[prost(double, repeated, tag = 16)]
    pub custom_values: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Oneof)]
pub enum Count {
    #[prost(uint64, tag = 1)]
    Int(u64),
    #[prost(double, tag = 2)]
    Float(f64),
}

#[derive(Clone, Copy, PartialEq, Oneof)]
pub enum ZeroCount {
    #[prost(uint64, tag = 6)]
    Int(u64),
    #[prost(double, tag = 7)]
    Float(f64),
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct BucketSpan {
    #[prost(sint32, tag = 1)]
    pub offset: i32,
    #[prost(uint32, tag = 2)]
    pub length: u32,
}

/// Why a message is no histogram.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HistogramError {
    #[error(transparent)]
    Invalid(#[from] InvalidHistogram),
    #[error("histogram mixes integer and float counts")]
    MixedCounts,
    #[error("histogram reset hint {0} is not from 0 to 3")]
    ResetHint(i32),
}

/// A stale marker always converts: if the rest of it is invalid, which means nothing anyway, that is left out.
impl TryFrom<Histogram> for NativeHistogram {
    type Error = HistogramError;

    fn try_from(message: Histogram) -> Result<Self, HistogramError> {
        let sum = message.sum;
        match to_model(message) {
            Err(_) if sum.to_bits() == STALE_MARKER_BITS => to_model(Histogram { sum, ..Default::default() }),
            converted => converted,
        }
    }
}

fn to_model(message: Histogram) -> Result<NativeHistogram, HistogramError> {
    let has_deltas = !(message.positive_deltas.is_empty() && message.negative_deltas.is_empty());
    let has_floats = !(message.positive_counts.is_empty() && message.negative_counts.is_empty());
    let counts = match message.count.unwrap_or(Count::Int(0)) {
        Count::Int(total) if !has_floats => Counts::Int(Buckets {
            total,
            zero: match message.zero_count {
                Some(ZeroCount::Int(zero)) => zero,
                None | Some(ZeroCount::Float(0.0)) => 0,
                Some(ZeroCount::Float(_)) => return Err(HistogramError::MixedCounts),
            },
            positive: accumulate(message.positive_deltas)?,
            negative: accumulate(message.negative_deltas)?,
        }),
        Count::Float(total) if !has_deltas => Counts::Float(Buckets {
            total,
            zero: match message.zero_count {
                Some(ZeroCount::Float(zero)) => zero,
                None | Some(ZeroCount::Int(0)) => 0.0,
                Some(ZeroCount::Int(_)) => return Err(HistogramError::MixedCounts),
            },
            positive: message.positive_counts,
            negative: message.negative_counts,
        }),
        _ => return Err(HistogramError::MixedCounts),
    };
    let spans = |spans: Vec<BucketSpan>| {
        spans.into_iter().map(|BucketSpan { offset, length }| Span { offset, length }).collect()
    };
    let reset_hint = ResetHint::ALL.into_iter().find(|&hint| hint as i32 == message.reset_hint);
    let histogram = NativeHistogram {
        schema: message.schema,
        zero_threshold: message.zero_threshold,
        sum: message.sum,
        reset_hint: reset_hint.ok_or(HistogramError::ResetHint(message.reset_hint))?,
        positive_spans: spans(message.positive_spans),
        negative_spans: spans(message.negative_spans),
        custom_bounds: message.custom_values,
        counts,
    };
    histogram.validate()?;
    Ok(histogram)
}

fn accumulate(deltas: Vec<i64>) -> Result<Vec<u64>, InvalidHistogram> {
    let mut count = 0u64;
    let absolute = deltas.into_iter().map(|delta| {
        count = count.checked_add_signed(delta).ok_or(InvalidHistogram::NegativeCount)?;
        Ok(count)
    });
    absolute.collect()
}

/// Each bucket's count less that of the bucket before.
pub(crate) fn differences(counts: &[u64]) -> impl Iterator<Item = i64> {
    let previous = std::iter::once(&0).chain(counts);
    counts.iter().zip(previous).map(|(count, previous)| count.wrapping_sub(*previous) as i64)
}

/// Takes the histogram and its time in Unix milliseconds.
impl From<(&NativeHistogram, i64)> for Histogram {
    fn from((histogram, timestamp): (&NativeHistogram, i64)) -> Self {
        let spans = |spans: &[Span]| {
            spans.iter().map(|&Span { offset, length }| BucketSpan { offset, length }).collect()
        };
        let layout = Self {
            sum: histogram.sum,
            schema: histogram.schema,
            zero_threshold: histogram.zero_threshold,
            negative_spans: spans(&histogram.negative_spans),
            positive_spans: spans(&histogram.positive_spans),
            reset_hint: histogram.reset_hint as i32,
            timestamp,
            custom_values: histogram.custom_bounds.clone(),
            ..Self::default()
        };
        match &histogram.counts {
            Counts::Int(counts) => Self {
                count: Some(Count::Int(counts.total)),
                zero_count: Some(ZeroCount::Int(counts.zero)),
                negative_deltas: differences(&counts.negative).collect(),
                positive_deltas: differences(&counts.positive).collect(),
                ..layout
            },
            Counts::Float(counts) => Self {
                count: Some(Count::Float(counts.total)),
                zero_count: Some(ZeroCount::Float(counts.zero)),
                negative_counts: counts.negative.clone(),
                positive_counts: counts.positive.clone(),
                ..layout
            },
        }
    }
}
