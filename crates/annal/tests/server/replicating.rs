//! Real servers that replicate to one another.

pub mod relay;
mod seeded;
mod troubles;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, Span};
use annal_testkit::remote::{V1_HEADERS, snappy};
use annal_testkit::{Annal, Data, Minio, form};
use annal_wire::prompb::{self, Label, TimeSeries, WriteRequest};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::relay::Relay;
use crate::{BINARY, WRITE, files_under, metric, series, start, write_noise};

/// A server with a configuration file of its own.
struct Site {
    annal: Annal,
    folder: TempDir,
}

impl Site {
    fn start(config: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("site.toml");
        fs::write(&file, config).unwrap();
        Self { annal: start(&[&["--config", file.to_str().unwrap()], flags].concat()), folder }
    }

    /// After it has ended.
    fn restart_with(&mut self, config: &str) {
        fs::write(self.folder.path().join("site.toml"), config).unwrap();
        self.annal.restart();
    }
}

impl std::ops::Deref for Site {
    type Target = Annal;

    fn deref(&self) -> &Annal {
        &self.annal
    }
}

fn replica(name: &str, url: &str) -> String {
    format!("[[replicas]]\nname = '{name}'\nurl = '{url}'\n")
}

#[track_caller]
fn call(annal: &Annal, method: &str, path: &str, body: &[u8]) {
    annal.try_send(method, path, &[], body).unwrap().expect_success();
}

fn put(annal: &Annal, path: &str, time: i64, value: impl Into<Value>) {
    let body = json!({"series": [{"path": path, "samples": [{"t": time, "v": value.into()}]}]});
    call(annal, "POST", "/api/v1/points", body.to_string().as_bytes());
}

fn rename(annal: &Annal, from: &str, to: &str) {
    annal.post_form("/api/v1/rename", &[("from", from), ("to", to)]).expect_success();
}

/// The series with their settings and samples, and a hash of each object's bytes.
fn contents(annal: &Annal, pattern: &str) -> Value {
    let query = form(&[("path", pattern)]);
    let mut series = annal.get(&format!("/api/v1/history?{query}")).expect_success().json()["series"].take();
    for sample in
        series.as_array_mut().unwrap().iter_mut().flat_map(|it| it["samples"].as_array_mut().unwrap())
    {
        if let Some(url) = sample["v"]["url"].as_str() {
            sample["v"]["url"] = xxhash_rust::xxh3::xxh3_64(&annal.get(url).expect_success().body).into();
        }
    }
    let mut described =
        annal.get(&format!("/api/v1/search?{query}&limit=1000")).expect_success().json()["series"].take();
    described.as_array_mut().unwrap().iter_mut().for_each(|series| series["source"] = Value::Null);
    json!([series, described])
}

/// Each path, with how many samples it has.
fn counts(annal: &Annal) -> Value {
    let count = |it: &Value| json!([it["path"], it["samples"].as_array().unwrap().len()]);
    contents(annal, "root.**")[0].as_array().unwrap().iter().map(count).collect()
}

#[track_caller]
fn assert_same(site: &Annal, centre: &Annal, pattern: &str) {
    site.wait_for_replicas();
    let [sent, found] = [site, centre].map(|annal| contents(annal, pattern).to_string());
    let difference = sent.split("},").zip(found.split("},")).find(|(sent, found)| sent != found);
    assert!(sent == found, "{pattern}: {difference:.400?}");
}

fn has_on_disk(folder: &Path, bytes: &[u8]) -> bool {
    let has = |content: Vec<u8>| content.windows(bytes.len()).any(|it| it == bytes);
    files_under(folder).iter().any(|file| fs::read(file).is_ok_and(has))
}

#[test]
fn existing_history_goes_first_compressed_and_a_clean_restart_sends_nothing_again() {
    let (mut site, centre) = (Site::start("", &[]), start(&[]));
    let data = series("steps", (0..200_000).map(|time| (time * 1000, (time % 50) as f64)));
    site.write(&data).expect_success();
    site.annal.stop();
    site.restart_with(&replica("centre", centre.url()));
    site.wait_for_replicas();
    assert!(centre.read_all() == data);
    assert!(site.metric("annal_replication_bytes_total") < 100_000.0);
    assert_eq!(site.metric("annal_replication_samples_total"), 200_000.0);
    put(&site, "root.p.live", 1, 2.5);
    site.annal.stop();
    assert_eq!(contents(&centre, "root.p.live")[0][0]["samples"][0]["v"], 2.5);
    site.annal.restart();
    site.wait_for_replicas();
    assert_eq!(site.metric("annal_replication_samples_total"), 0.0);
}

fn write_every_type(site: &Annal, round: i64) {
    let floats = [0x7ff8_0000_dead_beef, 0x7ff0_0000_0000_0002, 1 << 63, 1, 0x3fd5_5555_5555_5555];
    site.write(&series("odd", (round * 10..).zip(floats.map(f64::from_bits)))).expect_success();
    let histogram = NativeHistogram {
        counts: Counts::Int(Buckets { total: 3, positive: vec![1, 2], ..Default::default() }),
        positive_spans: vec![Span { offset: -1, length: 2 }],
        sum: 0.1,
        schema: 1,
        zero_threshold: 0.001,
        reset_hint: ResetHint::Unknown,
        negative_spans: vec![],
        custom_bounds: vec![],
    };
    let histograms = [(round, annal_model::Value::Histogram(Arc::new(histogram)))];
    site.write(&Data::from([(metric("waits"), histograms.into())])).expect_success();
    let exemplar =
        prompb::Exemplar { labels: Label::list(&[("trace", "a1")].into()), value: 0.5, timestamp: round };
    let request = WriteRequest {
        timeseries: vec![TimeSeries {
            labels: Label::list(&metric("odd")),
            exemplars: vec![exemplar],
            ..Default::default()
        }],
        metadata: vec![prompb::MetricMetadata {
            metric_family_name: "odd".into(),
            help: format!("Help {round}"),
            ..Default::default()
        }],
    };
    site.post(WRITE, V1_HEADERS, &snappy(&request)).expect_success();
    let line = format!("m,z=1,a=2 i=-9223372036854775808i,u=18446744073709551615u,b=t,s=\"炉\" {round}");
    call(site, "POST", "/write", line.as_bytes());
    let samples = json!([{"t": -round, "v": "long".repeat(100_000), "q": "Uncertain"}, {"t": round, "v": null, "q": "BadNoData"}]);
    let point = json!({"series": [{"path": "root.p.a", "unit": format!("m{round}"), "hold": false, "samples": samples}]});
    call(site, "POST", "/api/v1/points", point.to_string().as_bytes());
    for (time, bytes) in [(round * 10, 0), (round * 10 + 1, 5000), (round * 10 + 2, 3_000_000)] {
        let url = format!("/api/v1/objects/root.p.frame?time={time}&attr.plate=AB{round}&attr.speed=87");
        call(site, "PUT", &url, &Vec::from_iter((0..bytes).map(|it| (it % 251) as u8)));
    }
}

#[test]
fn every_type_arrives_bit_for_bit_from_segments_and_from_memory() {
    let (mut site, centre) = (Site::start("", &[]), start(&[]));
    write_every_type(&site, 1);
    site.annal.kill();
    site.restart_with(&replica("centre", centre.url()));
    site.wait_for_replicas();
    write_every_type(&site, 2);
    assert_same(&site, &centre, "root.**");
    assert!(centre.read_all() == site.read_all());
    for (path, mentions) in [("metadata", "Help 2"), ("query_exemplars?query=odd&start=0&end=9", "a1")] {
        let [sent, found] =
            [&*site, &centre].map(|it| it.get(&format!("/api/v1/{path}")).expect_success().text());
        assert!(sent == found && found.contains(mentions), "{sent} {found}");
    }
}

#[test]
fn a_large_object_is_streamed_in_little_memory() {
    let centre = start(&["--memory=64MB"]);
    let site = start(&["--memory=64MB", "--replicate-to", centre.url()]);
    put(&site, "root.p.a", 1, 1);
    site.wait_for_replicas();
    let (before, scan) = ([&site, &centre].map(|it| it.peak_memory_bytes()), b"0123456".repeat(9_000_000));
    call(&site, "PUT", "/api/v1/objects/root.p.scan?time=1", &scan);
    site.wait_for_replicas();
    for (annal, before) in [&site, &centre].into_iter().zip(before) {
        assert!(annal.peak_memory_bytes() < before + 40_000_000, "{before} {}", annal.peak_memory_bytes());
    }
    assert!(centre.get("/api/v1/objects/root.p.scan?time=1").body == scan);
}

#[test]
fn a_selection_gets_the_history_of_what_moves_in_and_only_the_events_of_what_moves_out() {
    let centre = start(&[]);
    let config = |paths| replica("centre", centre.url()) + &format!("paths = [{paths}]");
    let mut site = Site::start(&config("'root.shared'"), &[]);
    ["root.shared.leaves", "root.own.enters", "root.own.stays"]
        .iter()
        .for_each(|path| put(&site, path, 1, 1));
    put(&centre, "root.own.stays", 1, 7);
    site.flush();
    assert_same(&site, &centre, "root.shared.**");
    rename(&site, "root.own.enters", "root.shared.entered");
    rename(&site, "root.shared.leaves", "root.own.left");
    put(&site, "root.own.left", 2, 2);
    call(&site, "DELETE", "/api/v1/tree?path=root.own.stays", &[]);
    assert_same(&site, &centre, "root.shared.entered");
    assert_eq!(
        counts(&centre),
        json!([["root.own.left", 1], ["root.own.stays", 1], ["root.shared.entered", 1]])
    );
    call(&site, "DELETE", "/api/v1/history?path=root.own.left&start=1&end=2", &[]);
    rename(&site, "root.own.left", "root.shared.back");
    assert_same(&site, &centre, "root.shared.back");
    assert_eq!(
        counts(&centre),
        json!([["root.own.stays", 1], ["root.shared.back", 1], ["root.shared.entered", 1]])
    );

    put(&site, "root.more.a", 1, 1);
    site.annal.stop();
    site.restart_with(&config("'root.shared.**', 'root.more.*'"));
    assert_same(&site, &centre, "root.more.a");
}

#[test]
fn labelled_series_keep_their_paths_or_the_status_says_why_not() {
    let [same, regrouped, reordered] = [&[][..], &["--storage-groups=2"], &[]].map(start);
    call(&reordered, "POST", "/write", b"m,a=0 v=1 1");
    let mut site = Site::start("", &[]);
    call(&site, "POST", "/write", b"m,gone=1 v=1 1\nm,z=1 v=1 1\nm,a=1 v=1 1");
    call(&site, "DELETE", "/api/v1/tree?path=root.*.m_v.*", &[]);
    site.annal.stop();
    site.restart_with(&[&same, &regrouped, &reordered].map(|it| replica(it.url(), it.url())).concat());
    assert_same(&site, &same, "root.**");
    assert!(counts(&same).to_string().contains("m_v.ph.ph."));
    let causes = Value::from_iter(site.replicas().into_iter().map(|mut it| it["other_paths"].take()));
    let expected = [
        None,
        Some("it has 2 storage groups, and this store has 5"),
        Some("it already had the labels of m_v in another order"),
    ];
    assert_eq!(causes, json!(expected));
}

#[test]
fn two_sites_share_a_centre_and_one_of_them_selects_by_labels() {
    let centre = start(&[]);
    let north = start(&["--replicate-to", centre.url()]);
    let south = Site::start(&(replica("centre", centre.url()) + "selectors = ['{site=\"south\"}']"), &[]);
    call(&north, "POST", "/write", b"m,site=north v=1 1\nm,site=north v=2 2");
    call(&south, "POST", "/write", b"m,site=south v=3 1\nm,site=own v=4 1");
    call(&north, "DELETE", "/api/v1/history?match=m_v&start=0&end=0.000000002", &[]);
    [&north, &south].into_iter().for_each(|site| site.wait_for_replicas());
    let found = contents(&centre, "root.**");
    let values =
        found[0].as_array().unwrap().iter().map(|it| json!([it["labels"]["site"], it["samples"][0]["v"]]));
    assert_eq!(values.collect::<Value>(), json!([["north", 2.0], ["south", 3.0]]));
}

#[test]
fn an_erase_reaches_the_disk_at_the_end_of_a_chain() {
    let last = start(&[]);
    let middle = start(&["--replicate-to", last.url()]);
    let site = start(&["--replicate-to", middle.url()]);
    let secret = b"the face of a passer-by, ";
    call(&site, "PUT", "/api/v1/objects/root.road.frame?time=1&attr.plate=AB", &secret.repeat(20_000));
    call(&site, "PUT", "/api/v1/objects/root.road.frame?time=2&attr.plate=CD", b"another");
    let settle = || [&site, &middle].into_iter().for_each(|it| it.wait_for_replicas());
    settle();
    assert!(has_on_disk(last.data(), secret));
    site.post_form("/api/v1/admin/erase", &[("where", "plate=AB")]).expect_success();
    settle();
    assert!(!has_on_disk(last.data(), secret));
    assert_eq!(counts(&last), json!([["root.road.frame", 1]]));
    assert!(has_on_disk(&last.data().join("audit"), b"erase"));
}

#[test]
fn a_writer_sends_what_it_has_evicted_to_another_writer() {
    let minio = Minio::start();
    let writer = |name, flags: &[&str]| {
        minio.annal(BINARY, name, &[&["--node", name, "--cache-size=0"], flags].concat())
    };
    let centre = writer("centre", &["--s3-grace-seconds=0"]);
    let relay = Relay::to(None);
    let site = writer("site", &["--replicate-to", &relay.url]);
    let data = write_noise(&site, 10, 1000);
    let secret = b"the face of a passer-by, ";
    call(&site, "PUT", "/api/v1/objects/root.road.frame?time=1&attr.plate=AB", &secret.repeat(20_000));
    site.flush();
    annal_testkit::wait_for("eviction", || (site.metric("annal_s3_evicted_bytes") > 570_000.0).then_some(()));
    relay.lead_to(Some(&centre));
    assert_same(&site, &centre, "root.road.frame");
    assert!(centre.read_all() == data);
    centre.flush();
    let packs = || minio.keys("centre/nodes/centre/packs").len();
    assert_eq!(packs(), 1);
    site.post_form("/api/v1/admin/erase", &[("where", "plate=AB")]).expect_success();
    site.wait_for_replicas();
    assert_eq!(packs(), 0);
}
