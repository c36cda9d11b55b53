//! `/api/v1/history`.

mod awkward;
mod deleting;
mod exporting;
mod streaming;

use annal_model::Timestamp;
use annal_testkit::{Annal, Reply, form};
use serde_json::{Value, json};

use crate::{assert_error, start};

const HISTORY: &str = "/api/v1/history";

fn post(annal: &Annal, body: &[u8]) {
    annal.post("/api/v1/points", &[("Content-Type", "application/json")], body).expect_success();
}

/// Writes values at Unix seconds to a series entry that has its name and settings.
fn write<T: Into<Value>>(annal: &Annal, mut entry: Value, samples: impl IntoIterator<Item = (i64, T)>) {
    entry["samples"] =
        samples.into_iter().map(|(time, value)| json!({"t": time, "v": value.into()})).collect();
    post(annal, json!({"series": [entry]}).to_string().as_bytes());
}

fn get(annal: &Annal, query: &str) -> Reply {
    annal.get(&format!("{HISTORY}?{query}"))
}

/// The samples of the one series that has any.
#[track_caller]
fn samples(annal: &Annal, query: &str) -> Vec<Value> {
    match &get(annal, query).expect_success().json()["series"].as_array().unwrap()[..] {
        [] => Vec::new(),
        [only] => only["samples"].as_array().unwrap().clone(),
        several => panic!("{query} gives {} series", several.len()),
    }
}

#[track_caller]
fn values(annal: &Annal, query: &str) -> Vec<f64> {
    samples(annal, query).iter().map(|sample| sample["v"].as_f64().unwrap_or(-1.0)).collect()
}

fn second(sample: &Value) -> i64 {
    sample["t"].as_str().unwrap().parse::<Timestamp>().unwrap().millis() / 1000
}

#[test]
fn the_cases_that_other_historians_got_wrong_hold_in_every_state() {
    let mut annal = start(&[]);
    let autumn = 1_729_915_200;
    write(&annal, json!({"path": "root.p.hourly"}), (0..72).map(|hour| (autumn + hour * 3600, 1)));
    write(&annal, json!({"path": "root.p.quiet", "stepped": true}), [(0, 40), (1_000_000, 60)]);
    write(&annal, json!({"path": "root.p.valve", "stepped": true}), [(0, 10), (90, 100), (100, 100)]);
    write(&annal, json!({"path": "root.p.old"}), [(-86_400, 1), (-1, 2), (0, 3)]);
    write(&annal, json!({"path": "root.p.stray"}), [(4_070_908_800, 1), (autumn, 2)]);
    let coded =
        json!([{"t": 0, "v": 1, "q": 0xC0}, {"t": 10, "v": 99, "q": 0x8000_0000u32}, {"t": 20, "v": 3}]);
    post(&annal, json!({"series": [{"path": "root.p.coded", "samples": coded}]}).to_string().as_bytes());

    annal.in_every_state(|annal, state| {
        let days = "start=2024-10-26T04:00:00Z&end=2024-10-29T05:00:00Z&tz=Europe/Berlin&step=1d";
        let shifts = "start=2024-10-26T04:00:00Z&end=2024-10-27T13:00:00Z&tz=Europe/Berlin&step=8h";
        for (query, expected) in [
            (format!("hourly&mode=aggregate&fn=Count&{days}"), &[25.0, 24.0, 23.0][..]),
            (format!("hourly&mode=aggregate&fn=Total2&per=1h&{shifts}"), &[8.0, 8.0, 9.0, 8.0]),
            ("quiet&mode=interpolated&start=999980&end=1000020&step=10".into(), &[40.0, 40.0, 60.0, 60.0]),
            ("quiet&mode=interpolated&times=1000000,-1,5&times=6".into(), &[60.0, -1.0, 40.0, 40.0]),
            ("valve&mode=aggregate&fn=TimeAverage2&start=0&end=100".into(), &[19.0]),
            ("valve&mode=aggregate&fn=Average&start=0&end=100&step=100".into(), &[55.0]),
            ("valve&mode=aggregate&fn=Percentile&percentile=10&start=0&end=100".into(), &[19.0]),
            ("valve&mode=plot&pixels=1&start=1&end=100&bounds=true".into(), &[10.0, 100.0, 100.0]),
            ("old&mode=aggregate&fn=Count&start=-86400&end=86400&step=1d".into(), &[2.0, 1.0]),
            ("stray&mode=last".into(), &[2.0]),
            ("stray&mode=last&end=9999-01-01T00:00:00Z".into(), &[1.0]),
            ("coded".into(), &[1.0, 99.0, 3.0]),
            ("coded&mode=aggregate&fn=Count&start=0&end=30".into(), &[2.0]),
            ("coded&mode=aggregate&fn=Maximum&start=0&end=30".into(), &[3.0]),
            ("none".into(), &[]),
        ] {
            assert_eq!(values(annal, &format!("path=root.p.{query}")), expected, "{query} {state}");
        }
        let codes: Vec<_> = samples(annal, "path=root.p.coded").iter().map(|it| it["q"].clone()).collect();
        assert_eq!(codes, ["Good+0x000000C0", "Bad", "Good"], "{state}");
    });
}

#[test]
fn a_result_has_a_plain_status_with_its_flags_beside_it() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.p.held", "unit": "bar"}), [(5, 2)]);
    write(&annal, json!({"labels": {"__name__": "scraped"}}), [(5, 2), (15, 4)]);
    let query = "mode=aggregate&fn=TimeAverage2&start=-10&end=20&step=10";
    let expected = json!({"series": [{
        "path": "root.p.held",
        "labels": {"__name__": "held", "path": "root.p"},
        "unit": "bar",
        "samples": [
            {"t": "1969-12-31T23:59:50Z", "v": null, "q": "BadNoData"},
            {"t": "1970-01-01T00:00:00Z", "v": 2.0, "q": "UncertainDataSubNormal", "flags": ["Calculated", "Partial"]},
            {"t": "1970-01-01T00:00:10Z", "v": 2.0, "q": "Good", "flags": ["Calculated"]},
        ],
    }]});
    assert_eq!(get(&annal, &format!("path=root.p.*&{query}")).json(), expected);
    let csv = get(&annal, &format!("path=root.p.*&{query}&format=csv")).text();
    assert!(csv.contains("00:00:00Z,2.0,UncertainDataSubNormal,Calculated+Partial,float\n"), "{csv}");

    assert_eq!(values(&annal, "match=scraped&mode=aggregate&fn=TimeAverage2&start=20&end=30"), [-1.0]);
    assert_eq!(values(&annal, "match=scraped&mode=interpolated&times=10,20"), [3.0, 4.0]);
    let fields = [
        ("match", "{__name__=~'s.*'}"),
        ("mode", "interpolated"),
        ("times", "20"),
        ("extrapolate", "sloped"),
    ];
    assert_eq!(annal.post_form(HISTORY, &fields).json()["series"][0]["samples"][0]["v"], 5.0);
}

#[test]
fn a_reply_can_be_posted_back_and_its_csv_runs_no_formula() {
    let (annal, copy) = (start(&[]), start(&[]));
    let sent = r#"{"series":[{"path":"root.选煤.`I2.5,x`","unit":"m³","description":"a \"b\"","stepped":false,"samples":[
        {"t":0.000000001,"v":-0.0},{"t":1,"v":0.30000000000000004,"q":"UncertainSubNormal+High"},
        {"t":2,"v":9007199254740993,"type":"int"},{"t":3,"v":18446744073709551615,"type":"uint"},
        {"t":4,"v":"NaN","type":"float","bits":"0x7ff0000000000002"},{"t":5,"v":null,"q":"Bad"},{"t":6,"v":true},
        {"t":7,"v":"a,\"b\""},{"t":8,"v":"=1+1"},{"t":9,"v":"'x"},{"t":10,"v":""}]}]}"#;
    post(&annal, sent.as_bytes());
    let reply = get(&annal, "path=root.**").expect_success();
    post(&copy, &reply.body);
    assert_eq!(get(&copy, "path=root.**").text(), reply.text());
    assert_eq!(reply.json()["series"][0]["description"], "a \"b\"");
    post(&copy, &get(&annal, "path=root.**&limit=2").body);

    let csv = get(&copy, "path=root.**&format=csv");
    assert_eq!(csv.header("Content-Type"), Some("text/csv; charset=utf-8"));
    let rows = csv.text().replace("\"root.选煤.`I2.5,x`\",1970-01-01T00:00:", "");
    let expected = "path,time,value,quality,flags,type\n00.000000001Z,-0.0,Good,,float\n\
        01Z,0.30000000000000004,UncertainSubNormal+High,,float\n02Z,9007199254740993,Good,,int\n\
        03Z,18446744073709551615,Good,,uint\n04Z,0x7ff0000000000002,Good,,float\n05Z,,Bad,,\n06Z,true,Good,,bool\n\
        07Z,\"a,\"\"b\"\"\",Good,,text\n08Z,'=1+1,Good,,text\n09Z,''x,Good,,text\n10Z,,Good,,text\n";
    assert_eq!(rows, expected);
}

#[test]
fn raw_reads_have_bounds_and_pages_in_both_directions() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.p.a"}), [0, 2, 3, 5, 6].map(|time| (time, time)));
    assert_eq!(values(&annal, "path=root.p.a&start=1&end=4"), [2.0, 3.0]);
    assert_eq!(values(&annal, "path=root.p.a&start=1&end=4&bounds=true"), [0.0, 2.0, 3.0, 5.0]);
    let missing = json!({"t": "1970-01-01T00:00:09Z", "v": null, "q": "BadBoundNotFound"});
    assert_eq!(samples(&annal, "path=root.p.a&start=7&end=9&bounds=true")[1], missing);
    for (direction, expected) in
        [("forward", [[0, 2], [3, 5], [6, 9]]), ("backward", [[9, 6], [5, 3], [2, 0]])]
    {
        let mut after = String::new();
        for (index, page) in expected.iter().enumerate() {
            let query =
                format!("path=root.p.a&start=1&end=9&bounds=true&limit=2&direction={direction}&{after}");
            let entry = get(&annal, &query).json()["series"][0].take();
            assert_eq!(entry["samples"].as_array().unwrap().iter().map(second).collect::<Vec<_>>(), page);
            assert_eq!(entry["next"].is_null(), index == 2);
            after = form(&[("after", entry["next"].as_str().unwrap_or_default())]);
        }
    }
}

#[test]
fn an_increase_is_not_trusted_during_an_outage_or_across_it() {
    let annal = start(&[]);
    let readings = json!([{"t": 0, "v": 5}, {"t": 50, "q": "BadCommunicationError"}, {"t": 1000, "v": 900}]);
    post(&annal, json!({"series": [{"path": "root.meter", "samples": readings}]}).to_string().as_bytes());
    let results = samples(&annal, "path=root.meter&mode=aggregate&fn=Increase&start=0&end=1500&step=300");
    let qualities: Vec<_> = results.iter().map(|it| &it["q"]).collect();
    assert_eq!(qualities, ["UncertainDataSubNormal", "Bad", "Bad", "UncertainDataSubNormal", "Good"]);
    assert_eq!(results[3]["v"], 895.0);
}

#[test]
fn months_without_a_zone_follow_the_offset_of_the_start() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.flow"}), [(0, 1)]);
    let span = "start=2024-03-01T00:00:00%2B01:00&end=2024-05-01T00:00:00%2B01:00";
    let query = format!("path=root.flow&mode=aggregate&fn=Total2&per=1d&step=1mo&{span}");
    assert_eq!(values(&annal, &query), [31.0, 30.0]);
    assert!(get(&annal, &query.replace("%2B", "+")).text().contains("%2B"));
}

#[test]
fn a_wrong_request_is_refused_with_its_cause() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.p.a"}), [(1, 1)]);
    write(&annal, json!({"path": "root.p.b"}), [(1, 1)]);
    assert_error(&get(&annal, "start=0"), 400, "either path");
    assert_error(&get(&annal, "path=plant.a"), 400, "\"path\"");
    assert_error(&get(&annal, "match=%7B"), 400, "\"match\"");
    for (query, mentions) in [
        ("strat=0", "\"strat\""),
        ("fn=Average", "\"fn\""),
        ("match=a", "either path"),
        ("start=1&start=2", "twice"),
        ("start=", "RFC 3339"),
        ("start=2&end=1", "before start"),
        ("limit=-1", "\"limit\""),
        ("after=1", "one path"),
        ("mode=all", "raw, last"),
        ("format=parquet&layout=wide", "only format=csv"),
        ("mode=plot&start=0&pixels=0", "from 1 to"),
        ("mode=interpolated&start=0", "\"step\" is missing"),
        ("mode=interpolated&start=0&step=1ms", "over 40000000 intervals"),
        ("mode=interpolated&start=0&step=-1d", "no positive duration"),
        ("mode=aggregate&start=0&fn=AnnotationCount", "TimeAverage2"),
        ("mode=aggregate&fn=Count", "\"start\" is missing"),
        ("mode=aggregate&fn=Count&start=1&end=1", "after the start"),
        ("mode=aggregate&fn=Count&start=0&step=1d&tz=Mars/Olympus", "no time zone"),
        ("mode=aggregate&fn=Count&start=0&percent_good=10&percent_bad=10", "at least 100"),
        ("mode=aggregate&fn=Count&start=0&per=1h", "\"per\""),
        ("mode=aggregate&fn=Total2&start=0&per=1mo", "vary in length"),
        ("mode=aggregate&fn=Percentile&start=0&percentile=NaN", "from 0 to 100"),
    ] {
        assert_error(&get(&annal, &format!("path=root.p.*&{query}")), 400, mentions);
    }
}
