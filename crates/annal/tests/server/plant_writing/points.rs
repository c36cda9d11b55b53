//! `POST /api/v1/points`.

use serde_json::json;

use super::{gzip, history, post_points, samples};
use crate::{assert_error, start};

const EVERY_TYPE: &str = r#"{"series": [
  {"path": "root.plant.pump1.temp", "unit": "°C", "description": "Bearing", "stepped": true, "hold": false, "samples": [
    {"t": "2026-03-01T09:00:00.000000001+01:00", "v": 21.5},
    {"t": -1.5, "v": -0.0, "q": "Uncertain_SubNormal"},
    {"t": "1", "v": true, "q": 192},
    {"t": 2, "v": "NaN"},
    {"t": 3, "v": NaN},
    {"t": 4, "v": "NaN", "type": "float", "bits": "0x7ff0000000000002"},
    {"t": 5, "v": "-Infinity", "type": "float"},
    {"t": 6, "q": "BadSensorFailure"}]},
  {"samples": [{"t": 1, "v": 9007199254740993}, {"t": 2, "v": "-7"}], "labels": {"__name__": "n", "a": "b"}, "type": "int"},
  {"path": "root.plant.total", "type": "uint", "samples": [{"t": 1, "v": 18446744073709551615}]},
  {"labels": {"__name__": "latency"}, "samples": [
    {"t": 1, "v": {"schema": 0, "count": 3, "sum": 4.5, "positive_spans": [[1, 2]], "positive_counts": [1, 2]}}]}
]}"#;

#[test]
fn what_history_prints_can_be_posted_back() {
    let mut annal = start(&[]);
    let reply = annal.post("/api/v1/points", &[("Content-Encoding", "gzip")], &gzip(EVERY_TYPE.as_bytes()));
    assert_eq!(reply.status, 204, "{}", reply.text());
    let expected = r#"-0.0@-1.5/UncertainSubNormal true@1/Good+0x000000C0 "NaN"@2 "NaN"@3 "NaN"@4 "-Infinity"@5 null@6/BadSensorFailure 21.5@"#;
    assert!(samples(&annal, "root.plant.pump1.temp").starts_with(expected));
    assert_eq!(samples(&annal, r#"n{a="b"}"#), "9007199254740993@1 -7@2");
    let count =
        annal.post_form("/api/v1/query", &[("query", "histogram_count(latency)"), ("time", "1")]).json();
    assert_eq!(count["data"]["result"][0]["value"][1], "3");

    let printed = history(&annal, "root.**").text();
    for part in ["2026-03-01T08:00:00.000000001Z", "0x7ff0000000000002", "18446744073709551615"] {
        assert!(printed.contains(part), "{printed}");
    }
    annal.in_every_state(|annal, state| assert_eq!(history(annal, "root.**").text(), printed, "{state}"));
    let copy = start(&[]);
    post_points(&copy, &printed).expect_success();
    assert_eq!(history(&copy, "root.**").text(), printed);
}

#[test]
fn settings_take_effect_and_need_no_samples() {
    let mut annal = start(&[]);
    let two = json!([{"t": 0, "v": 0}, {"t": 10, "v": 10}]);
    post_points(&annal, json!({"series": [{"path": "root.a.b", "samples": two}]})).expect_success();
    post_points(&annal, json!({"series": [{"path": "root.a.b", "stepped": true}]})).expect_success();
    post_points(&annal, json!({"series": [{"path": "root.a.b", "unit": "bar"}]})).expect_success();
    annal.in_every_state(|annal, state| {
        let reply = annal.get("/api/v1/history?path=root.a.b&mode=interpolated&step=1s&start=5&end=6").json();
        assert_eq!(reply["series"][0]["samples"][0]["v"], 0.0, "{state}: {reply}");
    });
}

#[test]
fn one_mistake_refuses_the_whole_request_and_is_named() {
    let annal = start(&[]);
    for (entry, mentions) in [
        (r#""path":"root.a.b","samples":[{"t":1,"v":9007199254740993}]"#, "would round"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":1e999}]"#, "1e999"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":1.5}],"type":"int""#, "signed 64-bit"),
        (r#""path":"root.a.b","type":"uint","samples":[{"t":1,"v":-1}]"#, "unsigned"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":null}]"#, "needs its quality"),
        (r#""path":"root.a.b","samples":[{"v":1}]"#, "needs its time"),
        (r#""path":"root.a.b","samples":[{"t":1700000000000,"v":1}]"#, "counts seconds"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":1,"q":"Fine"}]"#, "Fine"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":1,"quality":0}]"#, "\"quality\" is unknown"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":1,"v":2}]"#, "twice"),
        (r#""path":"root.a.b","samples":[{"t":1,"v":{"schema":0,"sum":1,"count":2}}]"#, "count is 2"),
        (r#""path":"root.a.b","units":"m""#, "\"units\" is unknown"),
        (r#""path":"root.a.*""#, "wildcard"),
        (r#""path":"root.sg1.m.x""#, "reserved"),
        (r#""path":"root.a.b","labels":{"__name__":"c"}"#, "only one of the two"),
        (r#""labels":{"a":"b"}"#, "no metric name"),
        (r#""samples":[]"#, "path or its labels"),
    ] {
        let reply = post_points(
            &annal,
            format!(r#"{{"series":[{{"path":"root.ok.x","samples":[{{"t":1,"v":1}}]}},{{{entry}}}]}}"#),
        );
        assert_error(&reply, 400, mentions);
        assert_error(&reply, 400, "series[1]");
    }
    let nested = format!(r#"{{"series":[{{"path":"root.a.b","samples":[{{"t":1,"v":{}"#, "[".repeat(500_000));
    assert_error(&post_points(&annal, nested), 400, "nothing is stored");
    assert_error(&post_points(&annal, "{}"), 400, "series");
    assert_error(&annal.post("/api/v1/points?dry_run=true", &[], br#"{"series":[]}"#), 400, "no parameters");
    assert_eq!(annal.metric("annal_series"), 0.0);
}
