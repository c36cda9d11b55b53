//! Every route, statement and call, with every kind of token.

use annal_iotdb::thrift::{Encoding, Message, Value};
use serde_json::json;

use super::guarded::{Guarded, send, token};
use crate::iotdb::sessions::{exchange, frame, statement};

const NAMES: [&str; 6] = ["reader", "writer", "root", "own_reader", "own_writer", "own_admin"];
const READERS: &[&str] = &["reader", "root", "own_reader", "own_admin"];
const WRITERS: &[&str] = &["writer", "root", "own_writer", "own_admin"];
const ADMINS: &[&str] = &["root", "own_admin"];

/// Methods and paths.
const ROUTES: &[(&[&str], &str)] = &[
    (&NAMES, "GET /api/v1/whoami, GET,POST /query, POST /rest/v2/nonQuery, GET /unknown"),
    (
        READERS,
        "POST /api/v1/read, GET,POST /api/v1/query, GET,POST /api/v1/query_range, GET,POST /api/v1/format_query, \
         GET,POST /api/v1/query_exemplars, GET,POST /api/v1/series, GET,POST /api/v1/labels, \
         GET,POST /api/v1/label/job/values, GET /api/v1/metadata, GET /api/v1/status/tsdb, \
         GET /api/v1/status/buildinfo, GET /api/v1/rules, GET /api/v1/alerts, GET /api/v1/targets, \
         GET,POST /federate, GET,HEAD,POST /api/v1/history, GET /api/v1/live, GET /api/v1/tree, GET /api/v1/search, \
         GET /api/v1/settings, GET,HEAD /api/v1/objects/root.own.frame, POST /rest/v2/query",
    ),
    (
        WRITERS,
        "POST /api/v1/write, POST /api/v1/points, POST /api/v1/columns, POST /write, POST /api/v2/write, \
         POST /api/v3/write_lp, POST /rest/v2/insertTablet, POST /rest/v2/insertRecords, POST /api/v1/objects, \
         POST /api/v1/replicate, \
         PUT,POST /api/v1/objects/root.own.frame",
    ),
    (
        ADMINS,
        "DELETE /api/v1/history, DELETE /api/v1/tree, POST /api/v1/rename, POST /api/v1/admin/erase, \
         POST,PUT /api/v1/admin/tsdb/delete_series, POST,DELETE /api/v1/settings",
    ),
    (
        &["reader", "root"],
        "GET /metrics, GET /api/v1/status/stats, GET /api/v1/status/figures, GET /api/v1/status/scrub, \
         GET /api/v1/status/replication",
    ),
    (
        &["root"],
        "POST /api/v1/admin/flush, POST /api/v1/admin/compact, POST,PUT /api/v1/admin/tsdb/clean_tombstones, \
         GET,POST /api/v1/admin/snapshots, DELETE /api/v1/admin/snapshots/none, POST,PUT /api/v1/admin/tsdb/snapshot, \
         POST /api/v1/admin/scrub, POST,PUT /-/reload, \
         GET,POST,DELETE /api/v1/admin/retention, POST /api/v1/admin/retention/trust_clock, \
         DELETE /api/v1/objects/root.own.frame",
    ),
];

const STATEMENTS: &[(&[&str], &str)] = &[
    (READERS, "SELECT * FROM root.own.d; SHOW TIMESERIES; SHOW DATABASES; COUNT DEVICES"),
    (
        WRITERS,
        "INSERT INTO root.own.d(time, s) VALUES (1, 1); CREATE DATABASE root.own; \
         CREATE TIMESERIES root.own.d.t WITH DATATYPE=DOUBLE",
    ),
    (ADMINS, "DELETE FROM root.own.d.s; DELETE TIMESERIES root.own.d.s; DELETE DATABASE root.own"),
    (&["root"], "FLUSH; SET TTL TO root.own.e.** 1000000; UNSET TTL TO root.own.e.**"),
];

fn server() -> Guarded {
    let own = r#"paths = ["root.own"]"#;
    let tokens = [("reader", "read", ""), ("writer", "write", "")].into_iter();
    let tokens = tokens.chain([
        ("own_reader", "read", own),
        ("own_writer", "write", own),
        ("own_admin", "admin", own),
    ]);
    Guarded::start(&String::from_iter(tokens.map(|(name, right, more)| token(name, &[right], more))), &[])
}

#[test]
fn each_route_admits_only_its_tokens() {
    let server = server();
    for (admitted, routes) in ROUTES {
        for (methods, path) in routes.split(", ").map(|route| route.split_once(' ').unwrap()) {
            for request in methods.split(',').map(|method| format!("{method} {path}")) {
                assert_eq!(
                    ["", "unknown"].map(|name| server.ask(name, &request).status),
                    [401; 2],
                    "{request}"
                );
                for name in NAMES {
                    let status = server.ask(name, &request).status;
                    assert!(status < 500 && status != 401, "{name}: {request}: {status}");
                    assert_eq!(status != 403, admitted.contains(&name), "{name}: {request}: {status}");
                }
            }
        }
    }
    for probe in ["/", "/-/ready", "/-/healthy", "/ping", "/health", "/ready"] {
        assert_eq!(server.annal.get(probe).status, 200);
    }
}

#[test]
fn each_statement_and_call_of_iotdb_admits_only_its_tokens() {
    let server = server();
    assert!(server.session("unknown").is_none());
    let (paths, one) = (|| Value::List(vec!["root.own.d.s".into()]), || Value::I64(1));
    let positional = |method, argument| {
        Message::call(method, Value::Struct(vec![(1, one()), (2, argument)])).to_frame(Encoding::Binary)
    };
    let record = vec![
        (2, "root.own.d".into()),
        (3, Value::List(vec!["s".into()])),
        (4, Value::List(vec!["1".into()])),
        (5, one()),
    ];
    let calls = [
        (READERS, frame("executeRawDataQueryV2", vec![(2, paths()), (4, one()), (5, one())])),
        (READERS, frame("executeLastDataQueryV2", vec![(2, paths()), (4, one())])),
        (READERS, frame("fetchResultsV2", vec![(4, one())])),
        (WRITERS, frame("insertStringRecord", record)),
        (WRITERS, frame("createTimeseries", vec![(2, "root.own.d.u".into()), (3, Value::I32(4))])),
        (WRITERS, positional("setStorageGroup", "root.own".into())),
        (ADMINS, frame("deleteData", vec![(2, paths()), (3, one()), (4, one())])),
        (ADMINS, positional("deleteTimeseries", paths())),
        (ADMINS, positional("deleteStorageGroups", paths())),
    ];
    for name in NAMES {
        let session = server.session(name).unwrap();
        for (index, (admitted, call)) in calls.iter().enumerate() {
            assert_eq!(
                exchange(&session, call).unwrap() != 803,
                admitted.contains(&name),
                "{name}: call {index}"
            );
        }
        for (admitted, statements) in STATEMENTS {
            for sql in statements.split("; ") {
                let reply = server.sql(name, if *admitted == READERS { "query" } else { "nonQuery" }, sql);
                let refusals = [exchange(&session, &statement(sql)).unwrap() == 803, reply.status == 403];
                assert_eq!(refusals, [!admitted.contains(&name); 2], "{name}: {sql}");
                assert_eq!(reply.json()["code"] == 803, reply.status == 403);
            }
        }
    }
}

#[test]
fn a_caller_learns_who_it_is() {
    let server = server();
    let [rights, confined_to] = [json!(["read"]), json!({"paths": ["root.own"], "selectors": []})];
    assert_eq!(
        server.ask("own_reader", "GET /api/v1/whoami").json(),
        json!({"name": "own_reader", "has_token": true, "rights": rights, "confined_to": confined_to})
    );
    assert_eq!(
        crate::start(&[]).get("/api/v1/whoami").json(),
        json!({"name": "anonymous", "has_token": false, "rights": ["read", "write", "admin"], "confined_to": null})
    );
    let from_page = send(&server.annal, "", "GET /api/v1/whoami", &[("X-Requested-With", "fetch")], &[]);
    assert_eq!(from_page.header("WWW-Authenticate"), Some(r#"Bearer realm="annal""#));
    assert_eq!(server.post("", "/write?p=writer-secret", "m v=1").status, 204);
    assert_eq!(server.post("", "/write?p=reader-secret", "m v=1").status, 403);
}
