//! `annal demo`.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use annal_testkit::{ANY_PORT, Process, wait_for};
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::BINARY;

fn samples(demo: &Process, query: &str) -> Vec<Value> {
    let reply = demo.get(&format!("/api/v1/history?path=root.brewery.{query}")).expect_success().json();
    reply["series"][0]["samples"].as_array().cloned().unwrap_or_default()
}

#[test]
fn the_demo_avoids_a_taken_port_shows_its_event_runs_on_and_leaves_nothing() {
    let (taken, scratch) = (TcpListener::bind(ANY_PORT).unwrap(), TempDir::new().unwrap());
    let mut command = Command::new(BINARY);
    command.args(["demo", "--listen", &taken.local_addr().unwrap().to_string()]);
    let mut demo =
        Process::start(command.env("TMPDIR", scratch.path()).env_remove("ANNAL_TOKEN"), "/-/ready");
    let printed = |word: &&str| word.starts_with(demo.url());
    let url = wait_for("the URL", || demo.log().split_whitespace().find(printed).map(str::to_owned));
    let burst = url.rsplit_once('=').unwrap().1;

    let peak = &samples(&demo, "filler.pressure&mode=aggregate&fn=MaximumActualTime&start=0")[0];
    assert_eq!(peak["t"], burst);
    let frame = &samples(&demo, &format!("filler.camera&start={burst}&limit=1"))[0];
    assert_eq!((&frame["t"], &frame["v"]["attrs"]["result"]), (&burst.into(), &"burst".into()));
    assert!(demo.get(frame["v"]["url"].as_str().unwrap()).expect_success().body.starts_with(b"\x89PNG"));
    assert_eq!(samples(&demo, &format!("filler.state&start={burst}"))[0]["v"], "jam");
    let worst = &samples(&demo, "boiler.flue_temp&mode=aggregate&fn=WorstQuality&start=0")[0];
    assert_eq!(worst["v"], "BadSensorFailure");

    let last = samples(&demo, "site.power&mode=last");
    wait_for("a live value", || (samples(&demo, "site.power&mode=last") != last).then_some(()));
    let query = [("query", "histogram_count(annal_fsync_duration_seconds{job='annal'}) > 0")];
    assert_eq!(demo.post_form("/api/v1/query", &query).json()["data"]["result"].as_array().unwrap().len(), 1);

    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
    assert!(demo.end_with(Signal::HUP).success());
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0, "{:?}", crate::files_under(scratch.path()));
}
