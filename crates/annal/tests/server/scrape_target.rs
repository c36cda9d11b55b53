//! A target that Prometheus scrapes in protobuf, the one format that carries native histograms.

use std::net::SocketAddr;

use annal_wire::prompb::{BucketSpan, Label};
use prost::Message;

use crate::mock;

/// The families whose names start with `brief_` vanish after this many scrapes.
pub const BRIEF_SCRAPES: u32 = 3;

#[derive(Message)]
struct Family {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    help: String,
    #[prost(int32, required, tag = 3)]
    family_type: i32,
    #[prost(message, required, tag = 4)]
    metric: Metric,
}

#[derive(Clone, Message)]
struct Metric {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, optional, tag = 2)]
    gauge: Option<Number>,
    #[prost(message, optional, tag = 3)]
    counter: Option<Number>,
    #[prost(message, optional, tag = 7)]
    histogram: Option<Histogram>,
}

#[derive(Clone, Message)]
struct Number {
    #[prost(double, required, tag = 1)]
    value: f64,
    #[prost(message, optional, tag = 2)]
    exemplar: Option<Exemplar>,
}

#[derive(Clone, Message)]
struct Exemplar {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(double, tag = 2)]
    value: f64,
}

#[derive(Clone, Message)]
struct Histogram {
    #[prost(uint64, tag = 1)]
    count: u64,
    #[prost(double, tag = 2)]
    sum: f64,
    #[prost(double, tag = 4)]
    float_count: f64,
    #[prost(sint32, tag = 5)]
    schema: i32,
    #[prost(double, tag = 6)]
    zero_threshold: f64,
    #[prost(message, repeated, tag = 12)]
    positive_spans: Vec<BucketSpan>,
    #[prost(sint64, repeated, packed = false, tag = 13)]
    positive_deltas: Vec<i64>,
    #[prost(double, repeated, packed = false, tag = 14)]
    positive_counts: Vec<f64>,
}

/// At scrape n, `jobs_total` is n, with an exemplar of n/2 whose `trace_id` is n.
pub fn serve() -> SocketAddr {
    let mut scrape = 0;
    let content_type =
        "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";
    mock::serve(content_type, move |_| {
        scrape += 1;
        let families = families(scrape).into_iter();
        let present = families.filter(|family| scrape <= BRIEF_SCRAPES || !family.name.starts_with("brief_"));
        present.flat_map(|family| family.encode_length_delimited_to_vec()).collect()
    })
}

fn families(scrape: u32) -> [Family; 7] {
    let n = f64::from(scrape);
    let family = |name: &str, family_type, metric| Family {
        name: name.to_owned(),
        help: format!("Help for {name}."),
        family_type,
        metric: Metric { labels: vec![("line.id", "炉1").into()], ..metric },
    };
    let gauge = |name, value| {
        family(name, 1, Metric { gauge: Some(Number { value, exemplar: None }), ..Default::default() })
    };
    let histogram =
        |name, histogram| family(name, 4, Metric { histogram: Some(histogram), ..Default::default() });
    let exemplar = Some(Exemplar { labels: vec![("trace_id", &*scrape.to_string()).into()], value: n / 2.0 });
    let layout = Histogram {
        sum: n * 0.1,
        schema: 3,
        zero_threshold: 1e-9,
        positive_spans: vec![BucketSpan { offset: -2, length: 1 }, BucketSpan { offset: 5, length: 1 }],
        ..Default::default()
    };
    let whole =
        Histogram { count: 3 * u64::from(scrape), positive_deltas: vec![scrape.into(); 2], ..layout.clone() };
    [
        family(
            "jobs_total",
            0,
            Metric { counter: Some(Number { value: n, exemplar }), ..Default::default() },
        ),
        gauge("kiln.temp", 0.1 * n + 0.2),
        gauge("ratio", [f64::NAN, f64::INFINITY, 5e-324, -1.8e19][scrape as usize % 4]),
        gauge("brief_level", n),
        histogram("latency", whole.clone()),
        histogram("brief_latency", whole),
        histogram(
            "weights",
            Histogram { float_count: 0.75 * n, positive_counts: vec![0.5 * n, 0.25 * n], ..layout },
        ),
    ]
}
