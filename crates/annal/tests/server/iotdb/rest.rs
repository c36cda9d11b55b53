//! REST v2 has IoTDB's shapes, and reaches the series of every other protocol.

use annal_testkit::remote::{V1_HEADERS, snappy};
use annal_testkit::{Reply, form};
use annal_wire::prompb::{Label, Sample, TimeSeries, WriteRequest};
use serde_json::{Value, json};

use super::{change, post, query, token_file};
use crate::{WRITE, start};

#[track_caller]
fn assert_failure(reply: Reply, status: u16, code: i32, mentions: &str) {
    let body = reply.json();
    assert_eq!((reply.status, &body["code"]), (status, &json!(code)), "{body}");
    assert!(body["message"].as_str().unwrap().contains(mentions), "{body}");
}

#[test]
fn what_is_inserted_comes_back_in_iotdbs_shapes() {
    let mut annal = start(&[]);
    let create =
        "create timeseries root.site.p.d.t(temp) with datatype=FLOAT tags(unit=bar) attributes(by=me)";
    for sql in ["create database root.site.p", create] {
        change(&annal, "nonQuery", json!({"sql": sql}));
    }
    let tablet = json!({"device": "root.site.p.d", "timestamps": [2, 1], "measurements": ["t", "on", "n"],
        "data_types": ["FLOAT", "BOOLEAN", "INT64"], "values": [[null, 0.1], [false, true], [i64::MIN, null]],
        "is_aligned": false});
    change(&annal, "insertTablet", tablet);
    let records = json!({"devices": ["root.site.p.d", "root.site.p.e"], "timestamps": [3, 3],
        "measurements_list": [["t", "s"], ["x"]], "data_types_list": [["FLOAT", "TEXT"], ["DOUBLE"]],
        "values_list": [[2, "a\"\n炉"], ["NaN"]], "is_aligned": true});
    change(&annal, "insertRecords", records);

    annal.in_every_state(|annal, state| {
        let expressions = [
            "root.site.p.d.temp",
            "root.site.p.d.on",
            "root.site.p.d.n",
            "root.site.p.d.s",
            "root.site.p.e.x",
        ];
        let expected = json!({"expressions": expressions, "column_names": null,
            "data_types": ["FLOAT", "BOOLEAN", "INT64", "TEXT", "DOUBLE"], "timestamps": [1, 2, 3],
            "values": [[0.1, null, 2.0], [true, false, null], [null, i64::MIN, null], [null, null, "a\"\n炉"],
                [null, null, "NaN"]]});
        assert_eq!(query(annal, "select temp, on, n, s, x from root.site.p.*"), expected, "{state}");
        let shown = query(annal, "show timeseries root.**.t")["values"].clone();
        let shown = [1, 2, 3, 6, 7].map(|column| shown[column][0].clone());
        assert_eq!(shown, ["temp", "root.site.p", "FLOAT", r#"{"unit":"bar"}"#, r#"{"by":"me"}"#], "{state}");
    });
    let expected = json!({"expressions": ["count(root.site.p.d.t)"], "column_names": null, "data_types": ["INT64"],
        "timestamps": null, "values": [[2]]});
    assert_eq!(query(&annal, "select count(t) from root.site.p.d"), expected);
    let expected = json!({"expressions": null, "column_names": ["ChildNodes"], "data_types": null,
        "timestamps": null, "values": [["d", "e"]]});
    assert_eq!(query(&annal, "show child nodes root.site.p"), expected);
    let empty = query(&annal, "select t from root.site.p.d where time > 9");
    assert_eq!([&empty["timestamps"], &empty["values"]], [&json!([]); 2]);
}

#[test]
fn metrics_are_a_tree() {
    let mut annal = start(&[]);
    let sent: [&[_]; 3] = [
        &[("state", "A"), ("city", "B"), ("town", "C")],
        &[("tem", "D")],
        &[("tem", "D"), ("town", "C"), ("city", "B"), ("state", "A")],
    ];
    for (value, labels) in (1..).zip(sent) {
        let labels = [("__name__", "country")].iter().chain(labels);
        let labels = labels.map(|&(name, value)| Label { name: name.into(), value: value.into() }).collect();
        let samples = vec![Sample { value: value.into(), timestamp: 1000 }];
        let timeseries = vec![TimeSeries { labels, samples, ..Default::default() }];
        annal
            .post(WRITE, V1_HEADERS, &snappy(&WriteRequest { timeseries, ..Default::default() }))
            .expect_success();
    }
    change(
        &annal,
        "nonQuery",
        json!({"sql": "insert into root.sg2.country.ph.ph.ph(time, D) values (2000, 9)"}),
    );
    annal.in_every_state(|annal, state| {
        let [short, long] = ["root.sg2.country.A.B.C", "root.sg2.country.A.B.C.D"];
        assert_eq!(
            query(annal, "select * from root.sg2.country.*.B")["expressions"],
            json!([short]),
            "{state}"
        );
        assert_eq!(
            query(annal, "select ** from root.sg2.country.*.B")["expressions"],
            json!([short, long]),
            "{state}"
        );
        let table = json!([vec!["country"; 4], ["state", "city", "town", "tem"], [1, 2, 3, 4]]);
        assert_eq!(query(annal, "select * from root.system_p.label_info")["values"], table, "{state}");
        let history = annal.get("/api/v1/history?path=root.system_p.**.label_*&start=0.003").json();
        let last_row = [0, 1].map(|series| history["series"][series]["samples"][0]["v"].clone());
        assert_eq!(last_row, [json!("tem"), json!(4)], "{state}");
        let promql = form(&[("query", r#"country{tem="D",state=""}"#), ("time", "2")]);
        let answer = annal.get(&format!("/api/v1/query?{promql}")).json();
        assert_eq!(answer["data"]["result"][0]["value"][1], "9", "{state}");
    });
}

#[test]
fn failures_have_iotdbs_codes_and_are_counted() {
    let annal = start(&["--max-body", "1KiB"]);
    let sql = |route, sql: &str| post(&annal, route, json!({"sql": sql}));
    change(&annal, "nonQuery", json!({"sql": "insert into root.p.d(time, t) values (1, 1), (2, 2), (3, 3)"}));
    assert_failure(sql("query", "select t\nfrom"), 200, 700, "line 2, column 5");
    assert_failure(sql("query", "delete from root.**"), 200, 301, "nonQuery");
    assert_failure(sql("nonQuery", "show devices"), 200, 301, "query");
    let limited = |rows| post(&annal, "query", json!({"sql": "select t from root.p.d", "row_limit": rows}));
    assert_failure(limited(2), 200, 708, "row_limit of 2");
    assert_eq!(limited(3).json()["timestamps"], json!([1, 2, 3]));

    let tablet = |values: Value| {
        let body = json!({"device": "root.p.d", "timestamps": [4, 5], "measurements": ["t"], "data_types": ["INT32"], "values": [values]});
        post(&annal, "insertTablet", body)
    };
    assert_failure(tablet(json!([4, "x"])), 200, 507, "refused 1 for wrong_type");
    assert_failure(tablet(json!([4])), 200, 303, "lengths");
    assert_failure(post(&annal, "insertRecords", json!({"device": 1})), 200, 303, "unknown field");
    assert_failure(sql("nonQuery", &" ".repeat(2000)), 413, 708, "limit");
    assert_eq!(query(&annal, "select t from root.p.d")["values"], json!([[1.0, 2.0, 3.0, 4.0]]));
    assert_eq!(annal.metric(r#"annal_written_total{kind="sample"}"#), 4.0);
    assert_eq!(annal.metric(r#"annal_refused_total{reason="wrong_type"}"#), 1.0);
    assert_eq!(annal.metric("annal_failed_requests_total"), 8.0);
}

#[test]
fn a_plain_value_does_not_replace_an_object() {
    let annal = start(&[]);
    let object = "/api/v1/objects/root.cam.frame?time=1970-01-01T00:00:01Z";
    annal.try_send("PUT", object, &[("Content-Type", "image/png")], b"picture").unwrap().expect_success();
    let sql = "insert into root.cam(time, frame) values (1000, 7), (2000, 8)";
    assert_failure(
        post(&annal, "nonQuery", json!({"sql": sql})),
        200,
        507,
        "root.cam.frame has another object at 1970-01-01T00:00:01Z",
    );
    assert_eq!(annal.metric(r#"annal_refused_total{reason="conflict"}"#), 1.0);
    assert_eq!(annal.get(object).expect_success().text(), "picture");
    assert_eq!(query(&annal, "select frame from root.cam where time > 1000")["timestamps"], json!([2000]));
}

#[test]
fn the_password_is_the_token() {
    const ROOT_ROOT: (&str, &str) = ("Authorization", "Basic cm9vdDpyb290");
    const ROOT_SECRET: (&str, &str) = ("Authorization", "Basic cm9vdDpzZWNyZXQ=");
    let token = token_file("secret");
    let (open, closed) = (start(&[]), start(&["--token-file", token.path().to_str().unwrap()]));
    let version = br#"{"sql": "show version"}"#;
    assert_failure(closed.post("/rest/v2/query", &[], version), 401, 800, "token");
    assert_failure(closed.post("/rest/v2/query", &[ROOT_ROOT], version), 401, 801, "wrong");
    for (annal, credentials) in [(&open, ROOT_ROOT), (&closed, ROOT_SECRET)] {
        assert_eq!(annal.post("/rest/v2/query", &[credentials], version).json()["values"][0][0], "1.3.3");
    }
}

#[test]
fn a_reply_past_the_memory_is_refused() {
    let annal = start(&["--max-query-memory", "4MiB"]);
    change(&annal, "nonQuery", json!({"sql": "insert into root.p.d(time, t) values (1, 1)"}));
    let windows = |count| format!("select count(t) from root.p.d group by ([0, {count}), 1ms)");
    let unlimited = |count| post(&annal, "query", json!({"sql": windows(count), "row_limit": 0}));
    assert_eq!(unlimited(50_000).json()["timestamps"], json!(Vec::from_iter(0..50_000)));
    assert_failure(unlimited(50_000_000), 200, 708, "page it through a session");
    assert_eq!(annal.metric("annal_sql_memory_bytes"), 0.0);
}
