//! Drives a binary until its folders have every kind of file, and each kind of change is in a compacted segment,
//! in a flushed one and in the log. No reply depends on the day on which it is asked for, until the year 2200.

use std::fs;
use std::path::Path;
use std::process::Command;

use annal_testkit::remote::{V1_HEADERS, snappy};
use annal_testkit::{Annal, Client, Minio, wait_for};
use annal_wire::prompb::{Exemplar, MetricMetadata, TimeSeries, WriteRequest};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::model::Model;
use super::values::{self, SECOND, from, good};
use super::{ALONE, PREFIX, WRITER, assert_answers, replicating_to, run};
use crate::{WRITE, files_under};

/// 2026-03-01T08:00:00Z.
const START: i64 = 1_772_352_000 * SECOND;
const DAY: i64 = 86_400 * SECOND;
const YEAR: i64 = 365 * DAY;
const COUNTRY: &str = "root.sg2.country.B.A";

pub fn write_all(binary: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut replica = Annal::start(binary, &[]);
    let config = replicating_to(&replica);
    let mut annal = Annal::start(binary, &["--config", config.to_str().unwrap()]);
    let mut model = Model::new(Client::new(annal.url()));
    let keep = |annal: &Annal, model: &Model, moment: &str| {
        assert_answers(annal, &model.answers());
        let answers = serde_json::to_vec(&model.answers()).unwrap();
        fs::write(folder.path().join(format!("{moment}.json")), answers).unwrap();
        run(Command::new(binary).args(["backup", "backups", "--url", annal.url()]).current_dir(&folder));
    };

    write_names(&mut model);
    write_decades(&mut model);
    write_round(&mut model, 0);
    annal.flush();
    change(&mut model, 0);
    annal.compact();
    model.write("root.plant.unflushed", json!({}), from(START, [good(0.5)]));
    model.send("POST", "/api/v1/admin/snapshots", &[("name", "early")], "");
    keep(&annal, &model, "early");
    annal.wait_for_replicas();
    // Frozen, it keeps its port, where no other test's server can then be taken for it.
    kill_process(Pid::from_raw(replica.id() as i32).unwrap(), Signal::STOP).unwrap();

    write_round(&mut model, 1);
    change(&mut model, 1);
    annal.flush();
    model.send("POST", "/api/v1/admin/scrub", &[], "");
    wait_for("the scrub", || annal.data().join("scrub").exists().then_some(()));
    write_round(&mut model, 2);
    change(&mut model, 2);
    keep(&annal, &model, "late");
    annal.kill();
    replica.kill();
    copy(replica.data(), &folder.path().join("replica"));
    copy(annal.data(), &folder.path().join("killed"));
    ship(binary, annal.data(), &model, folder.path());

    let starts = Vec::from_iter(files_under(&folder.path().join("killed")).into_iter().flat_map(fs::read));
    for kind in ["MAN", "LOG", "CAT", "SEG", "PAK", "LED", "END", "SCR"] {
        assert!(starts.iter().any(|file| file.starts_with(format!("annal{kind}").as_bytes())), "no {kind}");
    }
    folder
}

/// An old series must be found again by its name, and a new one must not get an old one's id.
pub fn write_without_effect(annal: &Annal) {
    let mut model = Model::new(Client::new(annal.url()));
    write_country(&mut model);
    model.write("root.plant.passing", json!({}), from(START, [good(1.0)]));
    model.drop_series("root.plant.passing");
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-aT").args([from, to]));
}

fn ship(binary: &str, killed: &Path, model: &Model, folder: &Path) {
    let (minio, data) = (Minio::start(), TempDir::new().unwrap());
    copy(killed, data.path());
    run(Command::new(binary).args(["snapshot", "delete", "early", "--data"]).arg(data.path()));
    let mut writer = Annal::start_with(minio.command(binary), data, &[&WRITER[..], &[ALONE]].concat());
    writer.compact();
    assert_answers(&writer, &model.answers());
    writer.stop();
    copy(writer.data(), &folder.join("writer"));
    for key in minio.keys(PREFIX) {
        let file = folder.join("bucket").join(&key);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, minio.object(&format!("annal/{key}"))).unwrap();
    }
}

fn write_country(model: &mut Model) {
    let labels = json!({"__name__": "country", "city": "B", "state": "A"});
    model.write(COUNTRY, json!({"labels": labels}), from(START, [good(4.0)]));
}

/// Label positions, settings and their rules, a source, and what tree SQL declares.
fn write_names(model: &mut Model) {
    write_country(model);
    let labels = json!({"__name__": "country", "area": "D"});
    model.write("root.sg2.country.ph.ph.D", json!({"labels": labels}), from(START, [good(5.0)]));
    let settings = json!({"unit": "°C", "description": "Bearing", "stepped": true, "hold": false});
    model.write("root.plant.`FIC-101.PV`", settings, from(START, [good(21.5)]));

    model.send("POST", "/api/v1/settings", &[("path", "root.ruled.**"), ("unit", "bar")], "");
    model.expect("/api/v1/settings", None, json!({"rules": [{"path": "root.ruled.**", "unit": "bar"}]}));
    model.write("root.ruled.pressure", json!({}), from(START, [good(2.5)]));
    model.note("root.ruled.pressure", json!({"unit": "bar"}), [].into());

    model.send("POST", "/write", &[], &format!("boiler,site=x temp=81.5 {START}"));
    let labels = json!({"__name__": "boiler_temp", "site": "x"});
    model.note("root.*.boiler_temp.x", json!({"labels": labels}), from(START, [good(81.5)]));
    model.expect("/api/v1/search?q=boiler", None, json!({"series": [{"source": "boiler"}]}));

    for sql in ["create database root.typed", "create timeseries root.typed.d.s with datatype=FLOAT"] {
        model.send("POST", "/rest/v2/nonQuery", &[], &json!({"sql": sql}).to_string());
    }
    model.write("root.typed.d.s", json!({}), from(START, [good(0.5)]));
    let select = json!({"sql": "select s from root.typed.d"});
    model.expect("/rest/v2/query", Some(select), json!({"data_types": ["FLOAT"], "values": [[0.5]]}));
}

/// The ends of time, a retention, and a series of several slices whose summaries answer aggregates.
fn write_decades(model: &mut Model) {
    let at =
        |years: &[i64]| years.iter().map(|&year| ((year - 1970) * YEAR + 1, good(year as f64))).collect();
    model.write("root.plant.ages", json!({}), at(&[1679, 1965, 1970, 2099, 2261]));
    // A series that holds keeps the last of its expired values.
    for (path, hold, expired) in [("root.brief.holds", true, -6 * YEAR), ("root.brief.lapses", false, 0)] {
        model.write(path, json!({"hold": hold}), at(&[1960, 1965, 2200]));
        model.forget(path, i64::MIN..expired);
    }
    model.send("POST", "/api/v1/admin/retention", &[("path", "root.brief.**"), ("keep", "30y")], "");
    let rule = json!({"path": "root.brief.**", "keep": "30y", "source": "stored"});
    model.expect("/api/v1/admin/retention", None, json!({"rules": [rule]}));

    let levels = Vec::from_iter((0..5000).map(|row| f64::from(row * 7 % 1001 - 300)));
    model.write("root.plant.level", json!({}), from(START, levels.iter().copied().map(good)));
    let [least, greatest] = [f64::min, f64::max].map(|pick| levels.iter().copied().reduce(pick).unwrap());
    for (function, result) in [("Sum", levels.iter().sum()), ("Minimum", least), ("Maximum", greatest)] {
        let range = "start=2026-03-01T00:00:00Z&end=2026-03-02T00:00:00Z";
        let request = format!("/api/v1/history?path=root.plant.level&mode=aggregate&fn={function}&{range}");
        model.expect(&request, None, json!({"series": [{"samples": [{"v": result}]}]}));
    }
}

/// Every kind of value, on a day of its own.
fn write_round(model: &mut Model, round: i64) {
    let (start, seed) = (START + round * DAY, round as u64);
    for (name, samples) in values::all(start, seed) {
        model.write(&format!("root.plant.shapes.{name}"), json!({}), samples);
    }
    model.write("root.plant.report", json!({}), from(start, [good("long text, ".repeat(10_000))]));
    for (index, size) in (0..).zip([0, 300, 300, 20_000, 150_000, 150_000, 1_200_000]) {
        let attributes =
            json!({"plate": format!("AB{index}"), "zip": "0123", "lane": index, "speed": 87.5, "wet": true});
        let bytes = values::bytes(seed * 100 + index as u64, size);
        model.put("root.road.cam1.frame", start + index * SECOND, attributes, &bytes);
    }
    for name in ["renamed", "dropped"] {
        model.write(&format!("root.old.{name}{round}"), json!({"unit": "m"}), from(start, [good(1.5)]));
    }
    write_exemplar(model, round);
}

fn write_exemplar(model: &mut Model, round: i64) {
    let millis = |round| (START + round * DAY) / 1_000_000;
    let labels = [("__name__", "country"), ("city", "B"), ("state", "A")].map(Into::into).into();
    let exemplar =
        Exemplar { labels: vec![("trace_id", "7f").into()], value: 0.25, timestamp: millis(round) };
    let family = format!("family{round}");
    let request = WriteRequest {
        timeseries: vec![TimeSeries { labels, exemplars: vec![exemplar], ..Default::default() }],
        metadata: vec![MetricMetadata {
            metric_type: 1,
            metric_family_name: family.clone(),
            help: "Strokes".into(),
            unit: "count".into(),
        }],
    };
    model.server.post(WRITE, V1_HEADERS, &snappy(&request)).expect_success();

    let exemplar =
        |round| json!({"labels": {"trace_id": "7f"}, "value": "0.25", "timestamp": millis(round) / 1000});
    let exemplars = Value::from_iter((0..=round).map(exemplar));
    model.expect("/api/v1/query_exemplars?query=country", None, json!({"data": [{"exemplars": exemplars}]}));
    let metadata = json!({"data": {&family: [{"type": "counter", "help": "Strokes", "unit": "count"}]}});
    model.expect(&format!("/api/v1/metadata?metric={family}"), None, metadata);
}

/// Deletes and corrections, of this round's samples and of the first's, and changes of names.
fn change(model: &mut Model, round: i64) {
    let (start, old) = (START + round * DAY, START + (20 + 10 * round) * SECOND);
    for time in [start, old] {
        model.delete("root.plant.shapes.decimals", time..time + 3 * SECOND);
        model.write(
            "root.plant.shapes.decimals",
            json!({}),
            from(time + 2 * SECOND, [good(-1.0), good(-2.0)]),
        );
    }
    let camera = "root.road.cam1.frame";
    let fields = [("path", camera), ("start", "0"), ("end", "4000000000"), ("where", "lane=1 or lane=4")];
    model.send("DELETE", "/api/v1/history", &fields, "");
    for lane in [1, 4] {
        model.forget(camera, start + lane * SECOND..start + (lane + 1) * SECOND);
    }
    model.put(camera, START + 5 * SECOND, json!({"round": round}), &values::bytes(!(round as u64), 110_000));
    model.rename(&format!("root.old.renamed{round}"), &format!("root.new.name{round}"));
    model.drop_series(&format!("root.old.dropped{round}"));
}
