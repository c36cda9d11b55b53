//! Replies have real Prometheus's statuses and bytes.

use std::io::Read;
use std::sync::Arc;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span, Value};
use annal_testkit::remote::{V1_HEADERS, snappy};
use annal_testkit::{Annal, Client, Data, floats, form};
use annal_wire::prompb::{Exemplar, Label, MetricMetadata, TimeSeries, WriteRequest};
use flate2::bufread::GzDecoder;
use serde_json::json;

use super::{data, get, labelled, now_ms, reference};
use crate::{WRITE, series, start, write_noise};

fn histogram(scale: u64) -> Value {
    Value::Histogram(Arc::new(NativeHistogram {
        schema: 1,
        zero_threshold: 0.001,
        sum: 2.5 * scale as f64,
        reset_hint: ResetHint::Unknown,
        positive_spans: vec![Span { offset: -1, length: 3 }],
        negative_spans: vec![Span { offset: 2, length: 1 }],
        custom_bounds: vec![],
        counts: Counts::Int(Buckets {
            total: 7 * scale,
            zero: scale,
            positive: vec![scale, 0, 2 * scale],
            negative: vec![3 * scale],
        }),
    }))
}

fn write_examples(server: &Client) {
    let odd = [0.1, 1e-6, 9e-7, 1e20, 1e21, -1.5e300, 5e-324, f64::NAN, f64::INFINITY, 123456789012345680.0];
    let sent = Data::from([
        (labelled("flow", &[("pump", "a")]), floats([(1000, 1.0), (16_050, 4.0), (31_000, 9.0)])),
        (labelled("flow", &[("pump", "b \"\\\n炉"), ("site", "x")]), floats([(1000, 2.0), (31_000, 2.0)])),
        (labelled("odd", &[]), floats((1..).map(|step| step * 1001).zip(odd))),
        (labelled("sizes", &[]), [(1000, histogram(1)), (16_000, histogram(3))].into()),
    ]);
    server.write(&sent).expect_success();
    server.write(&series("sizes", [(31_000, 1.0)])).expect_success();
    let exemplar =
        |id: &str, timestamp| Exemplar { labels: vec![("trace_id", id).into()], value: 0.5, timestamp };
    let timeseries = vec![TimeSeries {
        labels: Label::list(&labelled("flow", &[("pump", "a")])),
        exemplars: vec![exemplar("first", 1500), exemplar("second", 20_000)],
        ..Default::default()
    }];
    server.post(WRITE, V1_HEADERS, &snappy(&WriteRequest { timeseries, metadata: vec![] })).expect_success();
}

/// Unescaped, as no value here has `&`.
const REQUESTS: &[&str] = &[
    "query?query=1+1&time=4",
    "query?query=1e-9&time=1.25",
    "query?query=-Inf&time=-1.5",
    "query?query='a\"b'&time=1970-01-01T01:00:05.5+01:00",
    "query?query=sort(flow)&time=31.0004",
    "query?query=sort_desc(flow)&time=31&limit=1",
    "query?query=flow&time=40&lookback_delta=5s",
    "query?query=odd[1m]&time=20",
    "query?query=sizes&time=20",
    "query?query=sizes[1m]&time=40",
    "query?query=nothing&time=1",
    "query?query=quantile(2, flow)&time=31",
    "query?query=sum(rate(flow[1m]))&time=31",
    "query?query=flow&time=yesterday",
    "query_range?query=flow&start=0.5&end=40&step=7.25",
    "query_range?query=sizes&start=0&end=40&step=10s",
    "query_range?query=time()&start=0&end=7200&step=1h30m",
    "query_range?query=flow&start=31&end=32&step=1&limit=1",
    "query_range?query=flow&end=1&step=1",
    "query_range?query=flow&start=2&end=1&step=1",
    "query_range?query=flow&start=0&end=1&step=0",
    "query_range?query=flow&start=0&end=1&step=often",
    "query_range?query=flow&start=0&end=11001&step=1",
    "query_range?query=flow[1m]&start=0&end=1&step=1",
    "format_query?query=sum(rate( flow{pump='a'}[300s] ))by(site)",
    "query_exemplars?query=sum(rate(flow[1m]))&start=0&end=30",
    "query_exemplars?query=flow&start=2&end=30",
    "query_exemplars?query=test&start=1700000000000&end=1700000060000",
    "query_exemplars?query=flow&start=2&end=1",
    "series?match[]=flow&match[]=odd",
    "series?match[]=flow&limit=1",
    "series?match[]=flow&start=-292273086-05-16T16:47:06Z&end=292277025-08-18T07:12:54.999999999Z",
    "series?match[]=odd&start=20&end=30",
    "series?",
    "labels?",
    "labels?match[]=odd&match[]={pump='a'}",
    "labels?start=100",
    "labels?limit=-1",
    "label/__name__/values?",
    "label/U__pump/values?match[]={site='x'}",
    "label/unknown/values?",
    "metadata?metric=unknown",
    "rules?",
    "alerts?",
];

/// These fail in the same way, in other words.
const FAILURES: &[&str] = &[
    "query?query=sum(&time=1",
    "query?query=flow + on() flow&time=31",
    "query?query=flow&time=1&timeout=soon",
    "query?query=flow&time=1&limit=few",
    "series?match[]=sum(flow)",
    "query?time=1",
    "labels?match[]={pump=''}",
    "status/tsdb?limit=0",
];

#[test]
fn replies_are_those_of_prometheus() {
    let (annal, prometheus) = (start(&[]), reference());
    [&**annal, &**prometheus].into_iter().for_each(write_examples);
    let mut differences = Vec::new();
    for request in REQUESTS.iter().chain(FAILURES) {
        let (path, fields) = request.split_once('?').unwrap();
        let fields: Vec<_> = fields.split('&').filter_map(|field| field.split_once('=')).collect();
        let [expected, found] = [&**prometheus, &**annal].map(|server| get(server, path, &fields));
        let is_same = match (expected.status, FAILURES.contains(request)) {
            (200, _) => expected.body == found.body,
            (_, false) => expected.json() == found.json(),
            (_, true) => expected.json()["errorType"] == found.json()["errorType"],
        };
        if !is_same || expected.status != found.status {
            differences.push(format!(
                "{request}\n  expected {}\n  found    {}",
                expected.text(),
                found.text()
            ));
        }
        if !fields.is_empty() {
            assert_eq!(
                annal.post_form(&format!("/api/v1/{path}"), &fields).body,
                found.body,
                "POST {request}"
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    let [expected, found] =
        [&**prometheus, &**annal].map(|server| data(server, "status/tsdb", &[("limit", "1")]));
    for ranking in ["seriesCountByMetricName", "labelValueCountByLabelName", "seriesCountByLabelValuePair"] {
        assert_eq!(expected[ranking], found[ranking]);
    }
    for figure in ["numSeries", "numLabelPairs", "minTime", "maxTime"] {
        assert_eq!(expected["headStats"][figure], found["headStats"][figure], "{figure}");
    }
    let [expected, found] = [&**prometheus, &**annal].map(|server| data(server, "status/buildinfo", &[]));
    assert!(expected.as_object().unwrap().keys().eq(found.as_object().unwrap().keys()));
}

#[test]
fn federation_gives_the_lines_of_prometheus() {
    let (annal, prometheus, now) = (start(&[]), reference(), now_ms());
    let sent = Data::from([
        (
            labelled("flow", &[("A", "\"\\\n"), ("instance", "pump")]),
            floats([(now - 9000, 1.0), (now - 5000, 2.5)]),
        ),
        (labelled("flow", &[]), floats([(now - 5000, f64::INFINITY)])),
        (labelled("kiln.temp", &[("line.id", "炉1")]), floats([(now - 5000, 900.0)])),
        (labelled("old", &[]), floats([(now - 400_000, 1.0)])),
        (
            labelled("ended", &[]),
            floats([(now - 9000, 1.0), (now - 5000, f64::from_bits(STALE_MARKER_BITS))]),
        ),
    ]);
    [&**annal, &**prometheus].into_iter().for_each(|server| drop(server.write(&sent).expect_success()));
    let path = format!("/federate?{}", form(&[("match[]", r#"{__name__=~".+"}"#)]));
    for accept in ["*/*", "text/plain;version=0.0.4;escaping=allow-utf-8"] {
        let [expected, found] = [&**prometheus, &**annal].map(|server| {
            let reply = server.try_send("GET", &path, &[("Accept", accept)], &[]).unwrap().expect_success();
            let mut lines: Vec<_> = reply.text().lines().map(str::to_owned).collect();
            lines.sort();
            lines
        });
        assert_eq!((expected.len(), expected), (5, found));
    }
}

#[test]
fn metadata_is_listed_by_metric() {
    let annal = start(&[]);
    let describe = |metric_type, name: &str, help: &str| MetricMetadata {
        metric_type,
        metric_family_name: name.into(),
        help: help.into(),
        unit: String::new(),
    };
    let metadata =
        vec![describe(2, "flow", "New."), describe(2, "flow", "Old."), describe(1, "starts", "Starts.")];
    annal.post(WRITE, V1_HEADERS, &snappy(&WriteRequest { timeseries: vec![], metadata })).expect_success();
    let entry = |metric_type, help| json!({"type": metric_type, "help": help, "unit": ""});
    let (new, old, starts) = (entry("gauge", "New."), entry("gauge", "Old."), entry("counter", "Starts."));
    assert_eq!(data(&annal, "metadata", &[]), json!({"flow": [new, old], "starts": [starts]}));
    assert_eq!(data(&annal, "metadata", &[("metric", "starts")]), json!({"starts": [starts]}));
    assert_eq!(
        data(&annal, "metadata", &[("limit", "1"), ("limit_per_metric", "1")]),
        json!({"flow": [new]})
    );
}

fn get_accepting(annal: &Annal, encodings: &str, path: &str) -> (bool, Vec<u8>) {
    let reply = annal.try_send("GET", path, &[("Accept-Encoding", encodings)], &[]).unwrap().expect_success();
    (reply.header("Content-Encoding") == Some("gzip"), reply.body)
}

#[test]
fn a_large_reply_is_whole_and_in_order_with_or_without_gzip() {
    let annal = start(&[]);
    let sent = write_noise(&annal, 300, 400);
    let large = format!("/api/v1/query?time=400&{}", form(&[("query", r#"{__name__=~".+"}[1h]"#)]));
    for path in [&large, "/api/v1/labels"] {
        let (is_gzip, plain) = get_accepting(&annal, "br, gzip;q=0", path);
        assert!(!is_gzip);
        let (is_gzip, compressed) = get_accepting(&annal, "deflate, GZIP;q=0.5", path);
        let mut inflated = Vec::new();
        GzDecoder::new(&compressed[..]).read_to_end(&mut inflated).unwrap();
        assert!(is_gzip && inflated == plain);
    }
    let reply = annal.get(&large).json();
    let result = reply["data"]["result"].as_array().unwrap();
    assert_eq!(result.len(), sent.len());
    for (series, (labels, samples)) in result.iter().zip(&sent) {
        assert_eq!(series["metric"]["__name__"], labels.metric().unwrap());
        let points = series["values"].as_array().unwrap().iter();
        let points =
            points.map(|it| (it[0].as_i64().unwrap() * 1000, it[1].as_str().unwrap().parse().unwrap()));
        assert_eq!(floats(points), *samples);
    }
}
