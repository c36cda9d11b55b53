//! Remote write 2.0, in which every string is an index into the request's symbols.

use prost::Message;

pub use super::{Histogram, Sample};

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    /// The first is the empty string.
    #[prost(string, repeated, tag = 4)]
    pub symbols: Vec<String>,
    #[prost(message, repeated, tag = 5)]
    pub timeseries: Vec<TimeSeries>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TimeSeries {
    /// Names and values in turn.
    #[prost(uint32, repeated, tag = 1)]
    pub labels_refs: Vec<u32>,
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    pub histograms: Vec<Histogram>,
    #[prost(message, repeated, tag = 4)]
    pub exemplars: Vec<Exemplar>,
    #[prost(message, optional, tag = 5)]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exemplar {
    #[prost(uint32, repeated, tag = 1)]
    pub labels_refs: Vec<u32>,
    #[prost(double, required, tag = 2)]
    pub value: f64,
    #[prost(int64, tag = 3)]
    pub timestamp: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Metadata {
    /// The number of an [`annal_model::MetricType`].
    #[prost(int32, tag = 1)]
    pub metric_type: i32,
    #[prost(uint32, tag = 3)]
    pub help_ref: u32,
    #[prost(uint32, tag = 4)]
    pub unit_ref: u32,
}
