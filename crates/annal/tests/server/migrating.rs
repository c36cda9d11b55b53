//! `annal import` from a real Prometheus and a real VictoriaMetrics.

mod proxy;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use annal_model::{Labels, ResetHint, Value};
use annal_testkit::remote::snappy;
use annal_testkit::{Annal, Data, floats};
use annal_wire::prompb::ReadRequest;
use prost::Message;
use tempfile::TempDir;

use self::proxy::Action;
use self::sources::{HOUR, START, exotic, gauges, prometheus, victoria_metrics};
use crate::{BINARY, files_under, start};

const FROM_PROMETHEUS: &str = "--from-prometheus";
const FROM_VICTORIA: &str = "--from-victoriametrics";

fn command(annal: &Annal, folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(["import", "--url", annal.url()]).args(arguments).current_dir(folder);
    command.env("ANNAL_TOKEN", "only-for-annal");
    command
}

/// Gives all that it printed.
#[track_caller]
fn import(annal: &Annal, folder: &TempDir, arguments: &[&str], succeeds: bool) -> String {
    let output = command(annal, folder, arguments).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), succeeds, "{said}");
    said
}

#[track_caller]
fn copied(arguments: &[&str]) -> Data {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    let (said, data) = (import(&annal, &folder, arguments, true), annal.read_all());
    let count: usize = data.values().map(BTreeMap::len).sum();
    assert!(said.replace(',', "").contains(&format!("Copied {count} samples")), "{said}");
    assert!(files_under(folder.path()).is_empty());
    data
}

/// Prometheus keeps nothing of a stale histogram, and rules resets out inside a chunk.
#[track_caller]
fn assert_same(mut found: Data, mut expected: Data) {
    for value in found.values_mut().chain(expected.values_mut()).flat_map(BTreeMap::values_mut) {
        match value {
            Value::Histogram(histogram) if histogram.is_stale() => *value = Value::Absent,
            Value::Histogram(histogram) if histogram.reset_hint == ResetHint::No => {
                Arc::make_mut(histogram).reset_hint = ResetHint::Unknown
            }
            _ => {}
        }
    }
    assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    for ((labels, found), expected) in found.iter().zip(expected.values()) {
        assert_eq!(found.iter().zip(expected).find(|(found, expected)| found != expected), None, "{labels}");
        assert_eq!(found.len(), expected.len(), "{labels}");
    }
}

#[test]
fn prometheus_is_copied_bit_for_bit_with_its_histograms_and_stale_markers() {
    let sent: Data = gauges().into_iter().chain(exotic()).collect();
    let source = prometheus(&sent, &["--storage.remote.read-max-bytes-in-frame=20000"]);

    assert_same(copied(&[FROM_PROMETHEUS, source.url()]), sent);
}

#[test]
fn selectors_and_times_narrow_a_copy_from_either_source() {
    let mut expected = gauges();
    let times: Vec<_> = expected[&Labels::from([("__name__", "a")])].keys().copied().collect();
    let (start, end) = (times[5], times[100]);
    expected.retain(|labels, _| labels.metric() == Some("a") || labels.get("line.id") == Some("炉"));
    expected.values_mut().for_each(|samples| samples.retain(|time, _| (start..end).contains(time)));
    let [start, end] = [start, end].map(|millis| format!("{}.{:03}", millis / 1000, millis % 1000));
    for (flag, source) in
        [(FROM_PROMETHEUS, prometheus(&gauges(), &[])), (FROM_VICTORIA, victoria_metrics(&gauges(), &[]))]
    {
        let selectors = ["--match", "a", "--match", r#"{"line.id"=~"炉|none"}"#];
        let range = [flag, source.url(), "--start", &start, "--end", &end];
        assert_same(copied(&[&range[..], &selectors].concat()), expected.clone());
    }
}

#[test]
fn victoria_metrics_is_copied_whole_within_its_limits_on_series_and_samples() {
    for limit in
        ["-search.maxExportSeries=3", "-search.maxSamplesPerQuery=500", "-search.maxSamplesPerSeries=200"]
    {
        let source = victoria_metrics(&gauges(), &[limit]);
        assert_same(copied(&[FROM_VICTORIA, &format!("{}/api/v1/export", source.url())]), gauges());
    }
}

#[test]
fn a_source_that_does_not_stream_is_copied_within_its_limit_on_samples() {
    // Prometheus leaves custom bounds out of a sampled reply, and -0 too.
    let mut sent = exotic();
    sent.retain(|labels, _| !["histogram3", "odd"].contains(&labels.metric().unwrap()));
    let source = prometheus(&sent, &["--storage.remote.read-sample-limit=2000"]);
    let address = proxy::start(&source, |request| {
        if let Ok(message) = snap::raw::Decoder::new().decompress_vec(&request.body) {
            request.body = snappy(&ReadRequest {
                accepted_response_types: vec![],
                ..ReadRequest::decode(&*message).unwrap()
            });
        }
        Action::Pass
    });
    assert_same(copied(&[FROM_PROMETHEUS, &format!("http://{address}")]), sent);
}

#[test]
fn refusals_and_cut_replies_are_tried_again() {
    for (flag, source) in
        [(FROM_PROMETHEUS, prometheus(&gauges(), &[])), (FROM_VICTORIA, victoria_metrics(&gauges(), &[]))]
    {
        let mut count = 0;
        let address = proxy::start(&source, move |_| {
            count += 1;
            match count {
                1 | 35 => Action::Refuse(503),
                20..70 if count % 9 == 0 => Action::Cut,
                _ => Action::Pass,
            }
        });
        assert_same(copied(&[flag, &format!("http://{address}")]), gauges());
    }
}

#[test]
fn a_killed_copy_resumes_unless_what_it_copied_is_gone() {
    let source = prometheus(&gauges(), &[]);
    for is_emptied in [false, true] {
        let (annal, folder) = (start(&[]), TempDir::new().unwrap());
        let ((asked, starts), hangs) = (mpsc::channel(), Arc::new(AtomicBool::new(true)));
        let address = proxy::start(&source, move |request| {
            let message = snap::raw::Decoder::new().decompress_vec(&request.body).unwrap();
            let start = ReadRequest::decode(&*message).unwrap().queries[0].start_timestamp_ms;
            asked.send(start).unwrap();
            if start > START + 12 * HOUR && hangs.swap(false, Relaxed) { Action::Hang } else { Action::Pass }
        });
        let arguments = [FROM_PROMETHEUS, &format!("http://{address}"), "--start", "-40y"];
        let mut first = command(&annal, &folder, &arguments).stderr(Stdio::null()).spawn().unwrap();
        let reached = starts.iter().find(|&start| start > START + 12 * HOUR).unwrap();
        first.kill().and_then(|()| first.wait()).unwrap();
        if is_emptied {
            annal.try_send("DELETE", "/api/v1/tree?path=root.**", &[], &[]).unwrap().expect_success();
        }
        let said = import(&annal, &folder, &arguments, true);
        assert!(said.contains(if is_emptied { "starts over" } else { "resuming at" }), "{said}");
        assert_eq!(starts.try_iter().min() == Some(reached), !is_emptied);
        assert_same(annal.read_all(), gauges());
    }
}

#[test]
fn the_source_gets_its_own_credentials_and_no_message_shows_them() {
    let (annal, folder, source) = (start(&[]), TempDir::new().unwrap(), start(&[]));
    source.write(&gauges()).expect_success();
    let address = proxy::start(&source, |request| {
        let has = |header| request.head.lines().any(|line| line == header);
        let is_known = has("authorization: bearer s3cr@t") || has("authorization: basic bwu6cznjckb0");
        let is_right = is_known && has("x-scope-orgid: plant") && !request.head.contains("only-for-annal");
        if is_right { Action::Pass } else { Action::Refuse(401) }
    });
    fs::write(folder.path().join("secret"), "s3cr@t\n").unwrap();
    let (plain, with_password) = (format!("http://{address}"), format!("http://me:s3cr%40t@{address}"));
    for credentials in [
        &[&plain, "--source-token-file", "secret"][..],
        &[&plain, "--source-user", "me", "--source-password-file", "secret"],
        &[&with_password],
    ] {
        let arguments =
            [&[FROM_PROMETHEUS], credentials, &["--source-header", "X-Scope-OrgID: plant"]].concat();
        import(&annal, &folder, &arguments, true);
    }
    assert_same(annal.read_all(), gauges());
    let said = import(&annal, &folder, &[FROM_PROMETHEUS, &with_password], false);
    assert!(said.contains("401") && said.contains("--source-token-file") && !said.contains("s3cr"), "{said}");
    assert_eq!(files_under(folder.path()).len(), 1);
}

#[test]
fn selectors_see_external_labels_as_they_are_copied() {
    let flags = ["--web.enable-remote-write-receiver"];
    let source = annal_testkit::peers::prometheus("global: {external_labels: {site: ext}}", &flags);
    let series = |site| (Labels::from([("__name__", "m"), ("site", site)]), floats([(START, 1.0)]));
    source.write(&Data::from([series(""), series("own")])).expect_success();
    for (selector, sites) in [
        ("{site=~'ext|own'}", &["ext", "own"][..]),
        ("m{site!='ext'}", &["own"]),
        ("m{site='ext'}", &["ext"]),
    ] {
        assert_same(
            copied(&[FROM_PROMETHEUS, source.url(), "--match", selector]),
            sites.iter().copied().map(series).collect(),
        );
    }
}

#[test]
fn a_count_writes_nothing_and_a_slip_is_an_error() {
    let (annal, folder, source) = (start(&[]), TempDir::new().unwrap(), victoria_metrics(&gauges(), &[]));
    let said =
        import(&annal, &folder, &[FROM_VICTORIA, source.url(), "--match", "rare", "--count-only"], true);
    assert!(said.contains("has 2 samples") && annal.read_all().is_empty(), "{said}");
    assert!(
        import(&annal, &folder, &[FROM_VICTORIA, source.url(), "--match", "nope"], false)
            .contains("no such samples")
    );
    assert!(import(&annal, &folder, &[FROM_PROMETHEUS, source.url()], false).contains("which --from"));
    let mut astray = Command::new(BINARY);
    let output = astray
        .args(["import", FROM_VICTORIA, source.url(), "--url", source.url()])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("--url did not take"));
    assert!(files_under(folder.path()).is_empty());
}

#[test]
fn the_options_for_files_are_refused() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    for option in ["--dry-run", "a.csv"] {
        assert!(
            import(&annal, &folder, &[FROM_PROMETHEUS, annal.url(), option], false)
                .contains("cannot be used with")
        );
    }
}

#[test]
fn a_series_that_annal_refuses_is_named_and_the_others_are_copied() {
    let (annal, folder, source) = (start(&["--max-labels", "2"]), TempDir::new().unwrap(), start(&[]));
    source.write(&gauges()).expect_success();
    let crowded = Labels::from([("__name__", "crowded"), ("a", "1"), ("b", "2")]);
    source.write(&Data::from([(crowded, floats([(START, 1.0)]))])).expect_success();
    let said = import(&annal, &folder, &[FROM_PROMETHEUS, source.url()], false);
    assert!(said.contains("crowded") && said.contains("annal refused 1 for "), "{said}");
    assert_same(annal.read_all(), gauges());
}

#[test]
fn a_login_page_before_annal_does_not_pass_for_it() {
    let (folder, source) = (TempDir::new().unwrap(), start(&[]));
    source.write(&gauges()).expect_success();
    let login = proxy::start(&source, |request| {
        if request.head.starts_with("get /login") { Action::Refuse(200) } else { Action::Redirect("/login") }
    });
    let arguments = ["import", FROM_PROMETHEUS, source.url(), "--url", &format!("http://{login}")];
    let output = Command::new(BINARY).args(arguments).current_dir(&folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(r#"redirects to "/login""#), "{said}");
}

#[test]
fn series_without_a_name_are_not_left_out_in_silence() {
    let nameless = (Labels::from([("pump", "p7")]), floats([(START, 1.0)]));
    let source = victoria_metrics(&gauges().into_iter().chain([nameless]).collect(), &[]);
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    let said = import(&annal, &folder, &[FROM_VICTORIA, source.url()], false);
    assert!(said.contains(r#"no metric name, such as {pump="p7"}"#), "{said}");
    assert_same(annal.read_all(), gauges());
}
