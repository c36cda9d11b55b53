//! The messages of remote read. A query's hints are left out: annal always returns raw samples.

use prost::{Enumeration, Message};

use super::{Label, TimeSeries};

#[derive(Clone, PartialEq, Eq, Message)]
pub struct ReadRequest {
    #[prost(message, repeated, tag = 1)]
    pub queries: Vec<Query>,
    /// In order of preference. None means [`ResponseType::Samples`].
    #[prost(enumeration = "ResponseType", repeated, tag = 2)]
    pub accepted_response_types: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ResponseType {
    Samples = 0,
    StreamedXorChunks = 1,
}

/// Both ends are included.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Query {
    #[prost(int64, tag = 1)]
    pub start_timestamp_ms: i64,
    #[prost(int64, tag = 2)]
    pub end_timestamp_ms: i64,
    #[prost(message, repeated, tag = 3)]
    pub matchers: Vec<LabelMatcher>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct LabelMatcher {
    #[prost(enumeration = "MatcherType", tag = 1)]
    pub matcher_type: i32,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum MatcherType {
    Equal = 0,
    NotEqual = 1,
    Regex = 2,
    NotRegex = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadResponse {
    #[prost(message, repeated, tag = 1)]
    pub results: Vec<QueryResult>,
}

#[derive(Clone, PartialEq, Message)]
pub struct QueryResult {
    #[prost(message, repeated, tag = 1)]
    pub timeseries: Vec<TimeSeries>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct ChunkedReadResponse {
    #[prost(message, repeated, tag = 1)]
    pub chunked_series: Vec<ChunkedSeries>,
    #[prost(int64, tag = 2)]
    pub query_index: i64,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct ChunkedSeries {
    #[prost(message, repeated, tag = 1)]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Chunk {
    #[prost(int64, tag = 1)]
    pub min_time_ms: i64,
    #[prost(int64, tag = 2)]
    pub max_time_ms: i64,
    #[prost(enumeration = "ChunkEncoding", tag = 3)]
    pub encoding: i32,
    #[prost(bytes = "vec", tag = 4)]
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ChunkEncoding {
    Unknown = 0,
    Xor = 1,
    Histogram = 2,
    FloatHistogram = 3,
}
