//! Tokens change while the server runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use annal_testkit::wait_for;
use rustix::process::{Pid, Signal, kill_process};

use super::guarded::{Guarded, token};
use crate::assert_error;
use crate::iotdb::sessions::{exchange, is_closed, statement};

#[test]
fn a_revoked_or_changed_token_loses_its_sessions_and_streams() {
    let read = |name| token(name, &["read"], "");
    let server = Guarded::start(&["kept", "gone", "narrowed"].map(read).concat(), &[]);
    let [kept, gone, narrowed] = ["kept", "gone", "narrowed"].map(|name| server.session(name).unwrap());
    let mut live = TcpStream::connect(server.annal.address()).unwrap();
    live.write_all(b"GET /api/v1/live?path=root.** HTTP/1.0\r\nAuthorization: Bearer gone-secret\r\n\r\n")
        .unwrap();
    let mut events = BufReader::new(live).lines().map(Result::unwrap);
    events.find(|line| line.contains("following")).unwrap();

    let narrow = token("narrowed", &["read"], "paths = []");
    server.set_file(&[token("root", &["admin"], ""), read("kept"), read("new"), narrow].concat());
    kill_process(Pid::from_raw(server.annal.id() as i32).unwrap(), Signal::HUP).unwrap();
    assert!(is_closed(&gone) && is_closed(&narrowed));
    assert!(String::from_iter(events).contains("revoked"));
    assert_eq!(exchange(&kept, &statement("show version")), Some(200));
    let statuses = ["kept", "new", "narrowed", "gone"].map(|name| server.ask(name, "GET /metrics").status);
    assert_eq!(statuses, [200, 200, 403, 401]);
    let entry = wait_for("the audit", || server.audit("changes.log").into_iter().nth(1));
    assert!(
        entry["action"] == "SIGHUP" && entry["result"].as_str().unwrap().contains(r#"["gone", "narrowed"]"#)
    );
}

#[test]
fn a_change_of_retention_is_recorded_and_can_be_tried_first() {
    let server = Guarded::start("", &[]);
    server.post("root", "/write?precision=s", "m v=1 1\nm v=2 2").expect_success();
    let count = || server.ask("root", "GET /api/v1/history?match=m_v").text().matches("\"v\"").count();
    server.set_file(&format!("retention = '30d'\n{}", token("root", &["admin"], "")));
    assert_error(&server.ask("root", "POST /-/reload?dryrun=true"), 400, "dryrun");
    let tried = server.ask("root", "POST /-/reload?dry_run=true").text();
    assert!(tried.contains("30d") && count() == 2, "{tried}");
    server.ask("root", "POST /-/reload").expect_success();
    let result = server.audit("changes.log").pop().unwrap()["result"].to_string();
    assert!(["forever", "30d"].iter().all(|it| result.contains(it)) && count() == 0, "{result}");
}

#[test]
fn a_bad_file_changes_nothing_and_is_explained() {
    let server = Guarded::start("", &[]);
    let read = |more| token("new", &["read"], more);
    for (file, mentions) in [
        (String::new(), "no token would be left"),
        (read("token = 'twice-secret'"), "line 5"),
        (read("path = ['root.a']"), "unknown field `path`"),
        (token("new", &["delete"], ""), "`read`, `write`, `admin`"),
        (token("new", &[], ""), "no rights"),
        (read("").repeat(2), "two tokens are named"),
        (read("") + &read("").replacen("new", "other", 1), "same secret"),
        (read("token_file = 'none'"), "not both"),
        (read("paths = ['root.*.a']"), "without wildcards"),
        (read("paths = ['root.sg1']"), "selectors"),
        (read("selectors = ['rate(m[1m])']"), "series selector"),
        (format!("tls_key = 'none'\n{}", read("")), "together"),
    ] {
        server.set_file(&file);
        assert_error(&server.ask("root", "POST /-/reload"), 400, mentions);
        assert!(server.annal.log().contains(mentions));
        assert_eq!(["", "new"].map(|name| server.ask(name, "GET /metrics").status), [401; 2]);
    }
    assert!(!server.annal.log().contains("-secret"));
}
