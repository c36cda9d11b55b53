//! A query that takes too much is stopped, and the rest of the server goes on.

use std::io::Write;
use std::net::TcpStream;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, Span, Value};
use annal_testkit::{Annal, form, wait_for};

use super::{data, get, labelled, values};
use crate::{assert_error, series, start, status_of, write_noise};

/// Takes minutes on the noise of [`start_with_noise`], but little memory.
fn slow_query() -> String {
    let named = r#"label_replace({__name__=~".+"}, "id", "$1", "__name__", "(.+)")"#;
    vec![format!("sum(max_over_time(stddev_over_time({named}[2m:1ms])[2m:1ms]))"); 50].join(" + ")
}

fn start_with_noise(flags: &[&str]) -> Annal {
    let annal = start(flags);
    write_noise(&annal, 200, 400);
    annal
}

fn begin_slow_query(annal: &Annal) -> TcpStream {
    let mut stream = TcpStream::connect(annal.address()).unwrap();
    let fields = form(&[("query", &slow_query()), ("time", "300")]);
    write!(stream, "GET /api/v1/query?{fields} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stream
}

fn wait_for_reads(annal: &Annal, count: f64) {
    wait_for("a number of reads", || (annal.metric("annal_running_reads") == count).then_some(()));
}

#[test]
fn time_and_memory_are_limited() {
    let annal = start_with_noise(&["--max-query-seconds=1"]);
    assert_eq!(status_of(&begin_slow_query(&annal)), 503);
    let reply = get(&annal, "query", &[("query", &slow_query()), ("time", "300"), ("timeout", "50ms")]);
    assert_error(&reply, 503, "timed out");
    assert_eq!(reply.json()["errorType"], "timeout");

    let annal = start_with_noise(&["--max-query-memory=1MiB"]);
    let wide = [("query", r#"{__name__=~".+"}"#), ("start", "0"), ("end", "400"), ("step", "0.1")];
    assert_error(&get(&annal, "query_range", &wide), 422, "max_query_memory");
    assert_eq!(values(&annal, r#"count({__name__=~".+"})"#, "300"), ["200"]);
}

#[test]
fn slow_queries_hold_up_no_write_and_end_with_their_clients() {
    let annal = start_with_noise(&["--max-concurrent-reads=2", "--stall-seconds=1"]);
    let clients = [begin_slow_query(&annal), begin_slow_query(&annal)];
    wait_for_reads(&annal, 2.0);
    (0..20).for_each(|time| drop(annal.write(&series("flow", [(time, 7.0)])).expect_success()));
    assert_error(&get(&annal, "query", &[("query", "1")]), 503, "too many reads");

    drop(clients);
    wait_for_reads(&annal, 0.0);
    assert_eq!(annal.metric(r#"annal_failed_requests_total{reason="cancelled"}"#), 2.0);
    assert_eq!(values(&annal, "flow", "1"), ["7"]);
}

#[test]
fn a_repeated_query_follows_its_data_from_tiny_to_large() {
    let annal = start(&[]);
    let ask = |end| {
        let fields = [("query", r#"{__name__=~".+"}"#), ("start", "0"), ("end", end), ("step", "0.1")];
        let result = data(&annal, "query_range", &fields)["result"].take();
        Vec::from_iter(result.as_array().unwrap().iter().map(|it| it["values"].as_array().unwrap().clone()))
    };
    for value in 0..20 {
        annal.write(&series("flow", [(0, value.into())])).expect_success();
        assert_eq!(ask("0")[0][0][1], value.to_string());
    }
    write_noise(&annal, 200, 400);
    let large = ask("100");
    assert!(large.len() == 201 && large.iter().all(|values| values.len() > 990));
}

#[test]
fn oversized_and_odd_requests_are_refused() {
    let annal = start(&[]);
    let post = |fields: &[(&str, &str)]| annal.post_form("/api/v1/query", fields);
    assert_error(&post(&[("query", &"1+".repeat(300_000))]), 413, "limit");
    assert_error(&post(&vec![("query", "1"); 2000]), 413, "parameters");
    assert_error(
        &post(&[("query", &format!("{}1{}", "(".repeat(50_000), ")".repeat(50_000)))]),
        400,
        "query",
    );
    for time in ["NaN", "inf", "1e300", "-1e300"] {
        assert_error(&post(&[("query", "1"), ("time", time)]), 400, "time");
    }
    let as_json = annal.post("/api/v1/query", &[("Content-Type", "application/json")], br#"{"query": "1"}"#);
    assert_error(&as_json, 415, "x-www-form-urlencoded");
    assert_error(&annal.get("/api/v1/label/%ff/values"), 400, "label name");
}

#[test]
fn a_timeout_bounds_the_wait_for_a_turn() {
    let annal = start_with_noise(&["--max-concurrent-reads=1"]);
    let _client = begin_slow_query(&annal);
    wait_for_reads(&annal, 1.0);
    assert_error(&get(&annal, "query", &[("query", "1"), ("timeout", "50ms")]), 503, "in query queue");
}

#[test]
fn a_long_series_is_sent_in_pieces() {
    let annal = start(&[]);
    let query = "(vector(time()) < 10 or vector(time()) > 70)[140s:1ms]";
    let mut found = data(&annal, "query", &[("query", query), ("time", "140")]);
    let points: Vec<(f64, String)> = serde_json::from_value(found["result"][0]["values"].take()).unwrap();
    let seconds = (1..10_000).chain(70_001..=140_000).map(|millis| f64::from(millis) / 1000.0);
    assert!(points.into_iter().eq(seconds.map(|time| (time, time.to_string()))));

    let wide = NativeHistogram {
        schema: 8,
        zero_threshold: 0.0,
        sum: 1.0,
        reset_hint: ResetHint::Unknown,
        positive_spans: vec![Span { offset: 0, length: 1000 }],
        negative_spans: vec![],
        custom_bounds: vec![],
        counts: Counts::Int(Buckets { total: 1000, positive: vec![1; 1000], ..Buckets::default() }),
    };
    let samples = [(0, Value::Histogram(wide.into()))].into();
    annal.write(&[(labelled("wide", &[]), samples)].into()).expect_success();
    let before = annal.peak_memory_bytes();
    let mut stream = TcpStream::connect(annal.address()).unwrap();
    write!(stream, "GET /api/v1/query_range?query=wide&start=0&end=250&step=0.1 HTTP/1.0\r\n\r\n").unwrap();
    let sent = std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
    assert!(sent > 100 << 20 && annal.peak_memory_bytes() - before < sent / 2);
}

#[test]
fn a_lookback_below_a_millisecond_is_not_the_default() {
    let annal = start(&[]);
    annal.write(&series("flow", [(0, 7.0)])).expect_success();
    let fields = [("query", "flow"), ("time", "1"), ("lookback_delta", "0.0001")];
    assert_eq!(data(&annal, "query", &fields)["result"], serde_json::json!([]));
}
