//! Remote write and sampled remote read, in terms of a map that compares bit for bit.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{Labels, NativeHistogram, Value};
use annal_wire::prompb::{self, Label, LabelMatcher, MatcherType, Query, ReadRequest, ReadResponse, v2};
use prost::Message;

use crate::{Client, Reply};

/// The floats and histograms of each series, by Unix millisecond.
pub type Data = BTreeMap<Labels, BTreeMap<i64, Value>>;

/// The headers of remote write 1.0, which also serve for remote read.
pub const V1_HEADERS: &[(&str, &str)] =
    &[("Content-Type", "application/x-protobuf"), ("Content-Encoding", "snappy")];
/// The headers of remote write 2.0.
pub const V2_HEADERS: &[(&str, &str)] = &[
    ("Content-Type", "application/x-protobuf;proto=io.prometheus.write.v2.Request"),
    ("Content-Encoding", "snappy"),
    ("X-Prometheus-Remote-Write-Version", "2.0.0"),
];

/// The samples of one series, from Unix milliseconds and floats.
pub fn floats(samples: impl IntoIterator<Item = (i64, f64)>) -> BTreeMap<i64, Value> {
    samples.into_iter().map(|(time, value)| (time, Value::Float(value))).collect()
}

/// A message as a request body.
pub fn snappy(message: &impl Message) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(&message.encode_to_vec()).expect("the message fits a block")
}

/// A 1.0 request that writes `data`.
pub fn request_v1(data: &Data) -> prompb::WriteRequest {
    let timeseries = data.iter().map(|(labels, values)| {
        let mut series = prompb::TimeSeries { labels: Label::list(labels), ..Default::default() };
        for (&timestamp, value) in values {
            match *value {
                Value::Float(value) => series.samples.push(prompb::Sample { value, timestamp }),
                Value::Histogram(ref histogram) => series.histograms.push((&**histogram, timestamp).into()),
                _ => panic!("remote write cannot carry {value:?}"),
            }
        }
        series
    });
    prompb::WriteRequest { timeseries: timeseries.collect(), metadata: vec![] }
}

/// A 2.0 request that writes `data`.
pub fn request_v2(data: &Data) -> v2::Request {
    let mut request = v2::Request { symbols: vec![String::new()], timeseries: vec![] };
    let mut numbers = BTreeMap::new();
    for prompb::TimeSeries { labels, samples, histograms, .. } in request_v1(data).timeseries {
        let refs = labels.into_iter().flat_map(|label| [label.name, label.value]).map(|text| {
            *numbers.entry(text).or_insert_with_key(|text| {
                request.symbols.push(text.clone());
                request.symbols.len() as u32 - 1
            })
        });
        let labels_refs = refs.collect();
        request.timeseries.push(v2::TimeSeries { labels_refs, samples, histograms, ..Default::default() });
    }
    request
}

/// A query from `start_ms` to `end_ms`, both included.
pub fn query(matchers: &[(&str, MatcherType, &str)], start_ms: i64, end_ms: i64) -> Query {
    let matchers = matchers.iter().map(|&(name, matcher_type, value)| LabelMatcher {
        matcher_type: matcher_type.into(),
        name: name.to_owned(),
        value: value.to_owned(),
    });
    Query { start_timestamp_ms: start_ms, end_timestamp_ms: end_ms, matchers: matchers.collect() }
}

/// The result of each query in a sampled reply. Panics at a repeat, or at samples out of order.
pub fn decode_sampled(body: &[u8]) -> Vec<Data> {
    let message = snap::raw::Decoder::new().decompress_vec(body).expect("the reply is a snappy block");
    let results = ReadResponse::decode(&*message).expect("the reply is a ReadResponse").results;
    let result_data = |result: prompb::QueryResult| {
        let count = result.timeseries.len();
        let data: Data = result.timeseries.into_iter().map(decode_series).collect();
        assert_eq!(data.len(), count, "a series is repeated");
        data
    };
    results.into_iter().map(result_data).collect()
}

fn decode_series(series: prompb::TimeSeries) -> (Labels, BTreeMap<i64, Value>) {
    let labels = Labels::new(series.labels.iter().map(|label| (&*label.name, &*label.value)));
    let count = series.samples.len() + series.histograms.len();
    assert!(series.samples.is_sorted_by_key(|sample| sample.timestamp), "samples are out of order");
    assert!(series.histograms.is_sorted_by_key(|sample| sample.timestamp), "histograms are out of order");
    let mut values = floats(series.samples.iter().map(|sample| (sample.timestamp, sample.value)));
    values.extend(series.histograms.into_iter().map(|message| {
        let time = message.timestamp;
        (time, Value::Histogram(Arc::new(NativeHistogram::try_from(message).expect("a valid histogram"))))
    }));
    assert_eq!(values.len(), count, "a time is repeated");
    (labels.expect("distinct label names"), values)
}

impl Client {
    /// Sends `data` by remote write 1.0.
    pub fn write(&self, data: &Data) -> Reply {
        self.post("/api/v1/write", V1_HEADERS, &snappy(&request_v1(data)))
    }

    /// Sends `data` by remote write 2.0.
    pub fn write_v2(&self, data: &Data) -> Reply {
        self.post("/api/v1/write", V2_HEADERS, &snappy(&request_v2(data)))
    }

    /// Answers one query by sampled remote read.
    pub fn read(&self, query: Query) -> Data {
        let request = ReadRequest { queries: vec![query], accepted_response_types: vec![] };
        let reply = self.post("/api/v1/read", V1_HEADERS, &snappy(&request)).expect_success();
        let [data] = decode_sampled(&reply.body).try_into().expect("one result");
        data
    }

    /// Every sample of every metric.
    pub fn read_all(&self) -> Data {
        self.read(query(&[("__name__", MatcherType::NotEqual, "")], i64::MIN, i64::MAX))
    }
}
