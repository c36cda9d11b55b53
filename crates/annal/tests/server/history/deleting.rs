//! The delete of a time range.

use std::thread;

use annal_testkit::{Annal, Reply};
use serde_json::json;

use super::{HISTORY, values, write};
use crate::{assert_error, start};

fn delete(annal: &Annal, query: &str) -> Reply {
    annal.try_send("DELETE", &format!("{HISTORY}?{query}"), &[], &[]).unwrap()
}

#[test]
fn a_delete_holds_during_a_compaction_and_on_replayed_data() {
    let mut annal = start(&[]);
    for time in 1..=3 {
        write(&annal, json!({"path": "root.p.compacted"}), [(time, time)]);
        annal.flush();
    }
    thread::scope(|scope| {
        scope.spawn(|| annal.compact());
        assert_eq!(delete(&annal, "path=root.p.compacted&start=1&end=3").json()["count"], 2);
    });
    write(&annal, json!({"path": "root.p.replayed"}), [(1, 1), (2, 2), (3, 3)]);
    annal.kill();
    annal.restart();
    assert_eq!(
        delete(&annal, "path=root.p.*&start=1&end=3").json(),
        json!({"count": 2, "series": 1, "dry_run": false})
    );
    annal.in_every_state(|annal, state| {
        assert_eq!(values(annal, "path=root.p.compacted"), [3.0], "{state}");
        assert_eq!(values(annal, "path=root.p.replayed"), [3.0], "{state}");
    });
}

#[test]
fn a_delete_holds_after_a_flush_with_nothing_new() {
    let mut annal = start(&[]);
    write(&annal, json!({"labels": {"__name__": "m"}}), [(1, 1)]);
    annal.stop();
    annal.restart();
    annal.flush();
    delete(&annal, "match=m&start=0001-01-01T00:00:00Z&end=9999-01-01T00:00:00Z").expect_success();
    annal.in_every_state(|annal, state| assert!(values(annal, "match=m").is_empty(), "{state}"));
}

#[test]
fn a_dry_run_or_a_slip_deletes_nothing() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.p.a"}), [(1, 1), (2, 2)]);
    let dry_run = delete(&annal, "path=root.**&start=0&end=9&dry_run=true");
    assert_eq!(dry_run.json(), json!({"count": 2, "series": 1, "dry_run": true}));
    for (query, mentions) in [
        ("start=0&end=9", "either path"),
        ("path=root.**&end=9", "\"start\" is missing"),
        ("path=root.**&start=0", "\"end\" is missing"),
        ("path=root.**&start=0&end=1700000000000", "seconds"),
        ("path=root.**&start=0&end=9&dryrun=true", "\"dryrun\""),
        ("path=root.**&start=0&end=9&dry_run=yes", "\"dry_run\""),
    ] {
        assert_error(&delete(&annal, query), 400, mentions);
    }
    assert_eq!(values(&annal, "path=root.p.a"), [1.0, 2.0]);
}
