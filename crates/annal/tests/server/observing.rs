//! `/metrics` and `annal stats` show what the server did.

use std::io::Write;
use std::process::{Command, Stdio};

use annal_testkit::{Annal, peer_binary};

use crate::{BINARY, series, start, write_noise};

fn used_server() -> Annal {
    let annal = start(&[]);
    for _ in 0..3 {
        write_noise(&annal, 7, 10);
        annal.flush();
    }
    annal.compact();
    assert_eq!(annal.write(&series("late", [(i64::MAX, 1.0)])).status, 400);
    assert_eq!(annal.get("/no-such-page").status, 404);
    annal
}

#[test]
fn counters_to_alert_on_are_there_before_their_first_event() {
    let page = start(&[]).get("/metrics").text().to_owned();
    for series in [
        r#"annal_written_total{kind="object"}"#,
        r#"annal_refused_total{reason="expired"}"#,
        r#"annal_failed_requests_total{reason="damaged"}"#,
    ] {
        assert!(page.contains(&format!("{series} 0\n")), "{series}");
    }
}

#[test]
fn metrics_count_what_happened_and_satisfy_promtool() {
    let annal = used_server();
    for (series, expected) in [
        (r#"annal_written_total{kind="sample"}"#, 210.0),
        ("annal_refused_total", 1.0),
        (r#"annal_http_requests_total{route="/api/v1/write",status="204"}"#, 3.0),
        (r#"annal_http_requests_total{route="other",status="404"}"#, 1.0),
        (r#"annal_http_request_duration_seconds_bucket{route="/api/v1/write",le="549.755813888"}"#, 4.0),
        (r#"annal_http_request_duration_seconds_bucket{route="/api/v1/admin/flush",le="0.000065536"}"#, 0.0),
        ("annal_flush_duration_seconds_count", 3.0),
        ("annal_segments", 1.0),
    ] {
        assert_eq!(annal.metric(series), expected, "{series}");
    }
    assert!(annal.metric("annal_fsync_duration_seconds_count") >= 3.0);
    assert!(annal.metric("annal_compaction_duration_seconds_sum") > 0.0);

    let promtool = || Command::new(peer_binary("promtool"));
    let mut check = promtool().args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(&annal.get("/metrics").body).unwrap();
    assert!(check.wait().unwrap().success());
    for probe in ["healthy", "ready"] {
        assert!(promtool().args(["check", probe, "--url", annal.url()]).output().unwrap().status.success());
    }
}

#[test]
fn stats_prints_figures_and_reports() {
    let annal = used_server();
    let output = Command::new(BINARY).args(["stats", "--url", annal.url()]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.lines().any(|line| line.starts_with("Written: sample") && line.ends_with(" 210")), "{text}");
    for title in ["Request time: /api/v1/write", "Fsync time", "Flush time", "Compaction time"] {
        assert!(text.contains(&format!("\n{title}\n")), "{text}");
    }
}
