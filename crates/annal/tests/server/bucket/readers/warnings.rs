//! What a reader says when a writer is out of reach.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use annal_testkit::{Minio, wait_for};
use serde_json::json;

use super::{WARNING, delete, reader, sql, unwarned, values};
use crate::bucket::writer;
use crate::iotdb::sessions::{connect, exchange, frame, statement};
use crate::keeping::put_frame;
use crate::{BINARY, READ, assert_error, series, streamed_read};

const LOST: &str = "the writer a cannot be reached";

#[test]
fn every_kind_of_answer_warns_of_a_lost_writer() {
    let minio = Minio::start();
    let [mut a, mut b] = ["a", "b"].map(|name| writer(&minio, name, &[]));
    a.write(&series("m", [(1000, 1.0), (2000, 1.0)])).expect_success();
    put_frame(&a, 1);
    a.flush();
    a.write(&series("m", [(3000, 1.0)])).expect_success();
    delete(&a, "/api/v1/history?match=m&start=2&end=3");
    put_frame(&a, 2);
    b.stop();
    let reader = reader(&minio, &["--iotdb-listen=127.0.0.1:0"]);
    let seen = values(&reader);
    assert_eq!(seen, json!([[1, "1"], [3, "1"]]));
    a.kill();

    let in_json = [
        "query?query=m",
        "labels",
        "series?match[]=m",
        "history?match=m",
        "history?match=none",
        "tree",
        "search",
    ];
    let replies = in_json.iter().map(|url| reader.get(&format!("/api/v1/{url}")));
    for reply in replies.chain([sql(&reader, "query", "SHOW TIMESERIES")]) {
        let warning = reply.header(WARNING).unwrap();
        assert!(warning.contains(LOST) && reply.json()["warnings"] == json!([warning]), "{}", reply.text());
    }
    let others =
        ["history?match=m&format=csv", "history?match=m&format=parquet", "objects/root.cam.frame?time=1"];
    let replies = others.iter().map(|url| reader.get(&format!("/api/v1/{url}")));
    for reply in replies.chain([reader.post(READ, &[], &streamed_read())]) {
        assert!(reply.expect_success().header(WARNING).unwrap().contains(LOST));
    }
    let export = Command::new(BINARY).args(["query", "m", "--url", reader.url()]).output().unwrap();
    assert_eq!(String::from_utf8(export.stderr).unwrap().matches(LOST).count(), 1);
    let folder = tempfile::tempdir().unwrap();
    for (arguments, file) in [
        (&["export", "--match=m", "-o", "m.csv"][..], "m.csv"),
        (&["get", "root.cam.frame", "frame", "--time=1"], "frame"),
    ] {
        let mut command = Command::new(BINARY);
        let output =
            command.args(arguments).args(["--url", reader.url()]).current_dir(&folder).output().unwrap();
        assert!(output.status.code() == Some(1) && folder.path().join(file).exists(), "{output:?}");
    }

    let mut session = connect(&reader);
    assert_eq!(exchange(&session, &frame("openSession", vec![])), Some(200));
    session.write_all(&statement("SHOW TIMESERIES")).unwrap();
    let mut reply = BufReader::new(&session);
    assert!(String::from_utf8_lossy(reply.fill_buf().unwrap()).contains(LOST));

    // What it had heard of stays, but for the bytes that only the writer has.
    assert_eq!(reader.get("/api/v1/query?query=m[1m]&time=10").json()["data"]["result"][0]["values"], seen);
    assert_error(&reader.get("/api/v1/objects/root.cam.frame?time=2"), 503, "nor its writer");
    let unreachable = |name| reader.metric(&format!(r#"annal_writer_unreachable{{node="{name}"}}"#));
    assert_eq!(["a", "b"].map(unreachable), [1.0, 0.0]);
    a.restart();
    unwarned(|| reader.get("/api/v1/objects/root.cam.frame?time=2")).expect_success();
}

#[test]
fn a_live_stream_has_every_writers_samples_and_warnings() {
    let minio = Minio::start();
    let [mut a, b] = ["a", "b"].map(|name| writer(&minio, name, &[]));
    a.write(&series("m", [(1000, 11.0)])).expect_success();
    let reader = reader(&minio, &[]);
    wait_for("the first value", || values(&reader).is_array().then_some(()));
    let mut stream = TcpStream::connect(reader.address()).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    stream.write_all(b"GET /api/v1/live?path=root.** HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap).take(100);
    let mut expect = |text: &str| assert!(lines.any(|line| line.contains(text)), "{text}");
    expect(r#""v":11"#);
    b.write(&series("new", [(2000, 22.0)])).expect_success();
    expect(r#""v":22"#);
    a.write(&series("m", [(500, 33.0)])).expect_success();
    expect(r#""v":33"#);
    a.kill();
    expect(LOST);
    a.restart();
    expect(r#"{"warnings":[]}"#);
}
