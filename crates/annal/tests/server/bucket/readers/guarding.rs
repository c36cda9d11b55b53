//! Tokens on a reader and on its way to the writers, and the changes that it refuses.

use annal_testkit::{Annal, Minio, wait_for};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{WARNING, reader, sql, unwarned};
use crate::access::guarded::{send, token};
use crate::assert_error;
use crate::bucket::{node, writer};
use crate::iotdb::sessions::{connect, exchange, frame, statement};

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn changes_are_refused() {
    let minio = Minio::start();
    let reader = reader(&minio, &["--iotdb-listen=127.0.0.1:0"]);
    for request in [
        "POST /api/v1/write",
        "POST /api/v1/points",
        "POST /write",
        "PUT /api/v1/objects/root.cam?time=1",
        "DELETE /api/v1/history?path=root.**&start=0&end=9",
        "POST /api/v1/rename",
        "POST /api/v1/settings",
        "POST /api/v1/admin/flush",
        "POST /api/v1/admin/snapshots",
        "POST /api/v1/admin/retention",
        "POST /rest/v2/insertTablet",
    ] {
        let reply = send(&reader, "", request, &[], b"");
        assert!(reply.status == 403 && reply.text().contains("send this to a writer"), "{request}");
    }
    let session = connect(&reader);
    assert_eq!(exchange(&session, &frame("openSession", vec![])), Some(200));
    for change in [
        "INSERT INTO root.d(time, s) VALUES (1, 1)",
        "CREATE DATABASE root.d",
        "DELETE FROM root.d.s",
        "FLUSH",
    ] {
        assert!(sql(&reader, "nonQuery", change).text().contains("send this to a writer"), "{change}");
        assert_eq!(exchange(&session, &statement(change)), Some(803), "{change}");
    }
    reader.post("/-/reload", &[], b"").expect_success();
    assert_eq!(reader.get("/api/v1/search").json()["total"], 0);
}

#[test]
fn tokens_hold_on_a_reader_and_on_its_way_to_a_writer() {
    let minio = Minio::start();
    let tokens = [("root", "admin", ""), ("all", "read", ""), ("north", "read", r#"paths = ["root.north"]"#)];
    let config = file(&String::from_iter(tokens.map(|(name, right, more)| token(name, &[right], more))));
    let guard = format!("--config={}", config.path().display());
    let a = writer(&minio, "a", &[&guard]);
    let write = |site: &str| {
        let url = format!("PUT /api/v1/objects/root.{site}.frame?time=1");
        send(&a, "root", &url, &[], b"bytes").expect_success();
    };
    let showing = |name: &str| {
        let shown = file(&format!("{name}-secret"));
        reader(&minio, &[&guard, "--writer-token-file", shown.path().to_str().unwrap()])
    };
    let ask = |reader: &Annal, name, url: &str| send(reader, name, &format!("GET /api/v1/{url}"), &[], b"");
    let paths = |reader: &Annal, name| {
        let found = unwarned(|| ask(reader, name, "search")).json();
        Vec::from_iter(found["series"].as_array().unwrap().iter().map(|it| it["path"].clone()))
    };
    let admitted = showing("all");
    ["north", "south"].into_iter().for_each(write);
    assert_eq!(paths(&admitted, "all"), ["root.north.frame", "root.south.frame"]);
    assert_eq!(paths(&admitted, "north"), ["root.north.frame"]);
    assert_eq!(ask(&admitted, "north", "objects/root.north.frame").body, b"bytes");
    assert_ne!(ask(&admitted, "north", "objects/root.south.frame").status, 200);
    assert_error(&ask(&admitted, "", "search"), 401, "token");
    send(&a, "root", "POST /api/v1/rename?from=root.north&to=root.west", &[], b"").expect_success();
    assert!(paths(&admitted, "north").is_empty());

    for refused in [showing("north"), showing("wrong"), reader(&minio, &[&guard])] {
        let reply = ask(&refused, "all", "history?path=root.west.*");
        assert!(reply.json()["series"] == json!([]) && reply.header(WARNING).is_some());
        wait_for("the cause", || refused.log().contains("see --writer-token-file").then_some(()));
    }

    let own = format!("node=a&epoch={}&lease=1", node(&minio, "a")["epoch"]);
    let of_writer = |route: &str| send(&a, "all", &format!("POST /api/v1/node/{route}"), &[], b"");
    of_writer(&format!("tail?{own}&place=0.0.0.0")).expect_success();
    assert_error(&of_writer(&format!("tail?{own}&place=1")), 400, "place");
    assert_error(&of_writer("tail?node=b&epoch=1&lease=1&place=0.0.0.0"), 409, "not the writer b");
    assert_error(&of_writer(&format!("file?{own}&path=bucket&length=9")), 400, "was not told");
    assert_error(&of_writer(&format!("file?{own}&path=1.seg&length=999999999")), 400, "at most");
}
