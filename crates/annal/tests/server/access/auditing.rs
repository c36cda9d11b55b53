//! The audit log.

use std::fs;

use annal_testkit::{folder_bytes, form, wait_for};
use serde_json::json;

use super::guarded::{Guarded, send, token};
use crate::iotdb::sessions::{exchange, statement};

#[test]
fn each_change_is_entered_before_it_begins_and_with_its_outcome() {
    let mut server = Guarded::start(&token("reader", &["read"], ""), &[]);
    server.sql("root", "nonQuery", "INSERT INTO root.a.d(time, s, t) VALUES (1, 1, 1)").expect_success();
    server.ask("root", "PUT /api/v1/objects/root.a.frame?attr.plate=AB123").expect_success();
    server.ask("root", "POST /api/v1/admin/flush").expect_success();
    assert!(server.audit("changes.log").is_empty());

    let odd = "root.`a\n\"&b`";
    let rename = form(&[("from", "root.a.d"), ("to", odd)]);
    send(&server.annal, "root", "POST /api/v1/rename", &[], rename.as_bytes()).expect_success();
    server.ask("root", "POST /api/v1/admin/erase?where=plate=AB123").expect_success();
    server.ask("root", "POST /api/v1/admin/erase?where=plate=AB123%20AB123");
    server.sql("root", "nonQuery", "DELETE FROM root.** WHERE time < 0");
    exchange(&server.session("root").unwrap(), &statement("DELETE TIMESERIES root.none"));
    server.ask("reader", "DELETE /api/v1/tree?path=root.**");
    exchange(&server.session("reader").unwrap(), &statement("DELETE FROM root.**"));
    server.annal.kill();

    let entries = server.audit("changes.log");
    let summaries = entries.chunks(2).map(|pair| {
        assert_eq!((&pair[0]["id"], &pair[0]["outcome"]), (&pair[1]["id"], &json!("begun")));
        assert!(pair[1]["token"] == "root" && pair[1]["from"].as_str().unwrap().starts_with("127.0.0.1:"));
        ["action", "what", "outcome"].map(|key| pair[1][key].as_str().unwrap())
    });
    assert_eq!(
        Vec::from_iter(summaries),
        [
            ["POST /api/v1/rename", "from=root.a.d&to=root.`a\n\"%26b`", "done"],
            ["POST /api/v1/admin/erase", "where=(withheld)", "done"],
            ["POST /api/v1/admin/erase", "where=(withheld)", "failed"],
            ["IoTDB", "DELETE FROM root.** WHERE time < 0", "done"],
            ["IoTDB", "DELETE TIMESERIES root.none", "failed"],
        ]
    );
    assert_eq!(entries[1]["result"], r#"{"series":2,"dry_run":false}"#);
    assert!(!json!(entries).to_string().contains("AB123"));
    let refusals = server.audit("refusals.log");
    assert_eq!(
        Vec::from_iter(refusals.iter().map(|it| &it["what"])),
        ["path=root.**", "DELETE FROM root.**"]
    );
}

#[test]
fn it_is_bounded_and_refusals_push_no_change_out() {
    let server = Guarded::start(&token("reader", &["read"], ""), &["--audit-size", "1MiB"]);
    let delete =
        |name, number| server.post(name, "/api/v1/rename", &format!("n={number}&x={}", "y".repeat(90_000)));
    (0..40).for_each(|number| drop(delete("root", number)));
    (0..40).for_each(|number| drop(delete("reader", number)));
    assert!((500_000..=1 << 20).contains(&folder_bytes(&server.annal.data().join("audit"))));
    let what = server.audit("changes.log").pop().unwrap()["what"].as_str().unwrap().to_owned();
    assert!(what.starts_with("n=39&") && what.ends_with("more bytes"));
}

#[test]
fn a_disk_that_takes_no_entry_stops_no_delete_and_loses_no_entry() {
    let server = Guarded::start("", &[]);
    server.sql("root", "nonQuery", "INSERT INTO root.a(time, s) VALUES (1, 1)").expect_success();
    let file = server.annal.data().join("audit/changes.log");
    fs::create_dir_all(&file).unwrap();
    assert_eq!(server.ask("root", "DELETE /api/v1/tree?path=root.a.s").json()["series"], 1);
    assert!(server.annal.log().contains("path=root.a.s"));
    fs::remove_dir(&file).unwrap();
    wait_for("the entries", || fs::read_to_string(&file).ok().filter(|text| text.ends_with("}\n")));
    assert_eq!(server.audit("changes.log")[1]["outcome"], "done");
}
