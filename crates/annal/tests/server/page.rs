//! How the web page's files and figures are served. `web/tests` drives the page itself.

use std::io::Read;

use annal_testkit::wait_for;

use crate::{assert_error, series, start, write_noise};

#[test]
fn files_come_under_a_strict_policy_in_gzip_and_only_once() {
    let annal = start(&[]);
    for path in ["/", "/web/app.js", "/web/editor.js", "/web/app.css", "/web/icon.svg", "/web/licences.txt"] {
        let get = |headers: &[(&str, &str)]| annal.try_send("GET", path, headers, &[]).unwrap();
        let plain = get(&[("Accept-Encoding", "identity")]).expect_success();
        let policy = plain.header("Content-Security-Policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");

        let (packed, mut unpacked) = (get(&[("Accept-Encoding", "gzip")]), Vec::new());
        flate2::read::GzDecoder::new(&packed.body[..]).read_to_end(&mut unpacked).unwrap();
        assert!(!unpacked.is_empty() && unpacked == plain.body, "{path}");

        let validator = [("If-None-Match", plain.header("ETag").unwrap())];
        assert_eq!(get(&validator).status, 304);
        assert_eq!(get(&[("If-None-Match", "\"older\"")]).status, 200);
    }
    assert_error(&annal.get("/web/other.js"), 404, "no such file");
}

#[test]
fn figures_have_recent_writes_percentiles_and_the_last_failure() {
    let annal = start(&[]);
    write_noise(&annal, 7, 10);
    assert_eq!(annal.write(&series("late", [(i64::MAX, 1.0)])).status, 400);
    let reply = wait_for("the second of the write to end", || {
        let reply = annal.get("/api/v1/status/figures").json();
        let counts = reply["recent_writes"]["each_second"].as_array().unwrap();
        (counts.iter().map(|count| count.as_u64().unwrap()).sum::<u64>() == 70).then_some(reply)
    });
    assert_eq!(reply["figures"]["annal_refused_total"][0]["value"], 1);
    let fsync = &reply["figures"]["annal_fsync_duration_seconds"][0];
    let seconds = ["p50", "p90", "p99", "max"].map(|name| fsync[name].as_f64().unwrap());
    assert!(seconds.is_sorted() && seconds[0] > 0.0 && seconds[3] < 600.0, "{fsync}");
    assert_eq!(reply["failures"][0]["reason"], "partly_refused");
    assert!(reply["failures"][0]["last_message"].as_str().unwrap().contains("late"), "{reply}");
}

#[test]
fn a_search_that_threads_share_counts_all_and_ranks_across_them() {
    let annal = start(&[]);
    let lines = (0..25_000).map(|index| format!("load,host=h{index} v=1\n"));
    let lines: String = lines.chain(["load,host=h v=1".into()]).collect();
    annal.post("/write", &[], lines.as_bytes()).expect_success();
    let found = annal.get("/api/v1/search?q=h&limit=2").json();
    assert_eq!(found["total"], 25_001);
    let hosts = found["series"].as_array().unwrap().iter().map(|series| &series["labels"]["host"]);
    assert_eq!(Vec::from_iter(hosts), ["h", "h0"]);
}
