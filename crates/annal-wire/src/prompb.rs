//! Prometheus's protobuf messages: remote write 1.0 here, 2.0 in [`v2`], and remote read.
//!
//! Doubles are marked `required`, which only means that they are always written. Otherwise prost leaves out
//! whatever equals zero, and -0 would arrive as 0.

#![allow(missing_docs, reason = "the names are those of Prometheus's .proto files")]

mod histogram;
mod read;
pub mod v2;

use annal_model::Labels;
use prost::Message;

pub(crate) use histogram::differences;
pub use histogram::{BucketSpan, Count, Histogram, HistogramError, ZeroCount};
pub use read::{
    Chunk, ChunkEncoding, ChunkedReadResponse, ChunkedSeries, LabelMatcher, MatcherType, Query, QueryResult,
    ReadRequest, ReadResponse, ResponseType,
};

#[derive(Clone, PartialEq, Message)]
pub struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    pub timeseries: Vec<TimeSeries>,
    #[prost(message, repeated, tag = 3)]
    pub metadata: Vec<MetricMetadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeSeries {
    #[prost(message, repeated, tag = 1)]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    pub exemplars: Vec<Exemplar>,
    #[prost(message, repeated, tag = 4)]
    pub histograms: Vec<Histogram>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Label {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub value: String,
}

impl Label {
    /// Every label of a set, sorted by name.
    pub fn list(labels: &Labels) -> Vec<Self> {
        labels.iter().map(Self::from).collect()
    }
}

impl From<(&str, &str)> for Label {
    fn from((name, value): (&str, &str)) -> Self {
        Self { name: name.to_owned(), value: value.to_owned() }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sample {
    #[prost(double, required, tag = 1)]
    pub value: f64,
    /// Unix milliseconds, like every time in these messages.
    #[prost(int64, tag = 2)]
    pub timestamp: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exemplar {
    #[prost(message, repeated, tag = 1)]
    pub labels: Vec<Label>,
    #[prost(double, required, tag = 2)]
    pub value: f64,
    #[prost(int64, tag = 3)]
    pub timestamp: i64,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct MetricMetadata {
    /// The number of an [`annal_model::MetricType`].
    #[prost(int32, tag = 1)]
    pub metric_type: i32,
    #[prost(string, tag = 2)]
    pub metric_family_name: String,
    #[prost(string, tag = 4)]
    pub help: String,
    #[prost(string, tag = 5)]
    pub unit: String,
}
