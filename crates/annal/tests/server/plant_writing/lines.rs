//! InfluxDB's routes.

use annal_testkit::run_python;
use serde_json::json;

use super::{assert_partial, gzip, post_lines, samples};
use crate::start;

const GZIP: [(&str, &str); 1] = [("Content-Encoding", "gzip")];

#[test]
fn each_route_takes_its_database_precision_and_gzip() {
    let annal = start(&[]);
    for (route, lines) in [
        ("/write?db=d&rp=autogen&consistency=all", "m v=1 1000000000"),
        ("/write?db=d&precision=u", "m v=2 2000000"),
        ("/api/v2/write?org=o&bucket=d&precision=ms", "m v=3 3000"),
        ("/api/v3/write_lp?db=d&precision=second&no_sync=true", "m v=4 4"),
        ("/write?db=d&precision=h", "m v=5 1"),
        ("/api/v3/write_lp?db=d", "m v=6 1700000000\nm v=7 1700000001000\nm v=8 1700000002000000000"),
        ("/write?db=d&rp=week", "m v=9 1000000000"),
    ] {
        let (start, end) = lines.as_bytes().split_at(3);
        assert_eq!(annal.post(route, &GZIP, &[gzip(start), gzip(end)].concat()).status, 204, "{route}");
    }
    let expected = "1.0@1 2.0@2 3.0@3 4.0@4 5.0@3600 6.0@1700000000 7.0@1700000001 8.0@1700000002";
    assert_eq!(samples(&annal, r#"m_v{influx_db="d",influx_rp=""}"#), expected);
    assert_eq!(samples(&annal, r#"m_v{influx_rp="week"}"#), "9.0@1");
    assert_eq!(annal.post("/write", &GZIP, b"").status, 204);
    assert_eq!(annal.metric(r#"annal_written_total{kind="sample"}"#), 9.0);
}

#[test]
fn each_route_names_bad_lines_in_its_own_shape() {
    let annal = start(&[]);
    let lines = b"m v=1 1000000000\nm v=oops\nm,t v=2";
    let whole = annal.post("/api/v3/write_lp?accept_partial=false&precision=ns", &[], lines);
    assert_eq!((whole.status, &whole.json()["data"]["line_number"]), (400, &json!(2)));
    assert_eq!(annal.metric("annal_series"), 0.0);

    assert_partial(&annal.post("/write", &[], lines), &["2 lines refused", "line 2:", "m v=oops", "line 3:"]);
    let v2 = annal.post("/api/v2/write", &[], lines).json();
    assert!(v2["code"] == "invalid" && v2["message"].as_str().unwrap().contains("line 3:"), "{v2}");
    let v3 = annal.post("/api/v3/write_lp?precision=ns", &[], lines).json();
    assert!(v3["data"][0]["original_line"] == "m v=oops" && v3["data"][1]["line_number"] == 3, "{v3}");
    assert_eq!(samples(&annal, "m_v"), "1.0@1");
    assert_eq!(annal.metric(r#"annal_refused_total{reason="malformed_line"}"#), 8.0);
    assert_partial(&post_lines(&annal, &"bad\n".repeat(50_000)), &["50000 lines refused", ", 99, 100"]);
    assert_partial(&post_lines(&annal, "m v=1 1700000000000"), &["precision"]);
}

#[test]
fn limits_get_a_clear_refusal() {
    let annal = start(&["--max-body=100KB", "--max-decompressed=2MB", "--max-labels=3"]);
    let status = |headers: &[(&str, &str)], body: &[u8]| annal.post("/api/v2/write", headers, body).status;
    assert_eq!(annal.post("/api/v2/write", &[], &[b'\n'; 200_000]).json()["code"], "request too large");
    assert_eq!(status(&GZIP, &gzip(&vec![b'\n'; 3_000_000])), 413);
    assert_eq!(status(&GZIP, &gzip(&vec![b'\n'; 1_500_000]).repeat(2)), 413);
    assert_eq!(status(&GZIP, &gzip(b"m v=1 1")[..15]), 400);
    assert_eq!(status(&GZIP, b"m v=1 1"), 400);
    assert_eq!(status(&[("Content-Encoding", "br")], b"m v=1 1"), 415);
    assert_eq!(annal.post("/write?precision=days", &[], b"m v=1 1").status, 400);
    let lines =
        format!("m,a=1,b=2,c=3 v=1\nm v=\"{}\"\nm {}a=1", "x".repeat(1_100_000), "a=1,".repeat(40_000));
    assert_partial(
        &annal.post("/write", &GZIP, &gzip(lines.as_bytes())),
        &["3 labels", "1048576 bytes", "32768 fields"],
    );
    assert_eq!(samples(&annal, "root.**"), "");
}

#[test]
fn two_sources_never_share_a_name() {
    let mut annal = start(&[]);
    assert_partial(&post_lines(&annal, "a_b c=1 1\na b_c=2,d=3 1"), &["line 2:", "a_b_c"]);
    annal.in_every_state(|annal, state| {
        assert_partial(&post_lines(annal, "a b_c=2 2"), &["another source"]);
        assert_eq!([samples(annal, "a_b_c"), samples(annal, "a_d")], ["1.0@1", "3.0@1"], "{state}");
    });
}

#[test]
fn ping_suits_both_kinds_of_client() {
    let annal = start(&[]);
    let plain = annal.get("/ping");
    assert_eq!((plain.status, plain.json()), (200, json!({"code": 200, "message": "SUCCESS_STATUS"})));
    let influx = annal.try_send("GET", "/ping", &[("User-Agent", "InfluxDBClient")], &[]).unwrap();
    assert!(
        influx.status == 204 && [plain, influx].iter().all(|it| it.header("X-Influxdb-Version").is_some())
    );
    let query = |text| annal.post_form("/query", &[("q", text)]);
    assert_eq!(query(r#"CREATE DATABASE "tele graf""#).json(), json!({"results": [{"statement_id": 0}]}));
    assert_eq!(
        [query("CREATE DATABASE d WITH DURATION 1d").status, query("DROP DATABASE d").status],
        [400; 2]
    );
}

#[test]
fn the_python_clients_write_with_a_token() {
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "a:long-enough-secret").unwrap();
    let annal = start(&["--token-file", token.path().to_str().unwrap()]);
    run_python("tests/server/plant_writing/influx_clients.py", &[annal.address(), "a:long-enough-secret"]);
    let status = |route, header| annal.post(route, &[("Authorization", header)], b"m v=1").status;
    assert_eq!(
        [status("/write?u=x&p=a:long-enough-secret", ""), status("/write", "Token x:a:long-enough-secret")],
        [204; 2]
    );
    assert_eq!([status("/write?p=wrong", ""), status("/api/v1/points?p=a:long-enough-secret", "")], [401; 2]);
}

#[test]
fn a_sample_that_meets_an_object_costs_no_other() {
    let annal = start(&[]);
    let object = "/api/v1/objects/root.cam.g_h?time=100";
    annal.try_send("PUT", object, &[], b"frame").unwrap().expect_success();
    let lines = "good v=1 100\ng,path=root.cam h=1 100\ng,path=root.cam h=2 101";
    assert_partial(&post_lines(&annal, lines), &["1 of the other fields", "root.cam.g_h has another object"]);
    assert_eq!(samples(&annal, "good_v"), "1.0@100");

    let labels = annal_model::Labels::from([("__name__", "g_h"), ("path", "root.cam")]);
    let mut data = crate::series("also_good", [(100_000, 3.0)]);
    data.insert(labels, data.values().next().unwrap().clone());
    crate::assert_error(&annal.write(&data), 400, "refused 1 for conflict; the rest is stored");
    assert_eq!(samples(&annal, "also_good"), "3.0@100");

    assert_eq!(annal.get(object).body, b"frame");
    assert_eq!(annal.metric(r#"annal_refused_total{reason="conflict"}"#), 2.0);
    assert_eq!(annal.metric(r#"annal_written_total{kind="sample"}"#), 3.0);
}
