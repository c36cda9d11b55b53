//! Browsing, searching, renaming, dropping, settings by pattern, and following live.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use annal_testkit::{Annal, Reply, form};
use serde_json::{Value, json};

use crate::start;

fn write(annal: &Annal, series: Value) {
    let body = json!({ "series": series }).to_string();
    annal.post("/api/v1/points", &[("Content-Type", "application/json")], body.as_bytes()).expect_success();
}

fn point(path: &str, seconds: i64, value: f64) -> Value {
    json!({"path": path, "samples": [{"t": seconds, "v": value}]})
}

fn ask(annal: &Annal, method: &str, route: &str, fields: &[(&str, &str)]) -> Reply {
    annal.try_send(method, &format!("/api/v1/{route}?{}", form(fields)), &[], &[]).unwrap()
}

fn get(annal: &Annal, route: &str, fields: &[(&str, &str)]) -> Value {
    ask(annal, "GET", route, fields).expect_success().json()
}

fn each(list: &Value, member: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[member].clone()).collect()
}

fn plant() -> Annal {
    let annal = start(&[]);
    let mut described = point("root.plant.pump1.temp", 1, 21.5);
    described["description"] = "Bearing, Kühlwasser side".into();
    let labelled = json!({"labels": {"__name__": "country", "state": "A"}, "samples": [{"t": 1, "v": 1}]});
    let others = ["root.plant.pump1", "root.plant.pump10.temp_max", "root.plant.`FIC-101`.PV"]
        .map(|path| point(path, 1, 0.0));
    write(&annal, [described, labelled].into_iter().chain(others).collect());
    annal
}

#[test]
fn the_tree_is_browsed_a_level_at_a_time() {
    plant().in_every_state(|annal, state| {
        assert_eq!(
            each(&get(annal, "tree", &[])["nodes"], "path"),
            json!(["root.plant", "root.sg2"]),
            "{state}"
        );
        let level = get(annal, "tree", &[("path", "root.plant"), ("limit", "2")]);
        assert_eq!(each(&level["nodes"], "name"), json!(["FIC-101", "pump1"]));
        assert_eq!(each(&level["nodes"], "is_series"), json!([false, true]));
        assert_eq!(each(&level["nodes"], "has_children"), json!([true, true]));
        let rest = get(annal, "tree", &[("path", "root.plant"), ("after", level["next"].as_str().unwrap())]);
        assert_eq!((each(&rest["nodes"], "name"), &rest["next"]), (json!(["pump10"]), &Value::Null));
        let leaf = &get(annal, "tree", &[("path", "root.sg2.country")])["nodes"][0];
        assert_eq!(leaf["labels"], json!({"__name__": "country", "state": "A"}));
    });
}

#[test]
fn a_search_looks_in_names_and_descriptions() {
    let annal = plant();
    let found = |fields: &[_]| each(&get(&annal, "search", fields)["series"], "path");
    assert_eq!(found(&[("q", "KÜHLWASSER pump")]), json!(["root.plant.pump1.temp"]));
    assert_eq!(found(&[("q", "fic-101.pv")]), json!(["root.plant.`FIC-101`.PV"]));
    assert_eq!(found(&[("q", "root.sg2.country.A")]), json!(["root.sg2.country.A"]));
    assert_eq!(found(&[("q", "temp"), ("path", "root.*.pump10.**")]), json!(["root.plant.pump10.temp_max"]));
    assert_eq!(found(&[("q", "path")]), json!([]));
    write(&annal, json!([point("root.zone.max", 1, 0.0)]));
    let best = get(&annal, "search", &[("q", "max"), ("limit", "1")]);
    assert_eq!((&best["total"], each(&best["series"], "path")), (&json!(2), json!(["root.zone.max"])));
}

#[test]
fn a_branch_moves_with_its_history_and_settings() {
    let mut annal = plant();
    let rename = |fields: &[_]| ask(&annal, "POST", "rename", fields);
    assert_eq!(
        rename(&[("from", "root.plant.pump10.temp_max"), ("to", "root.plant.pump1.temp")]).status,
        409
    );
    assert_eq!(rename(&[("from", "root.nowhere"), ("to", "root.a")]).status, 404);
    assert_eq!(rename(&[("from", "root.plant"), ("to", "root.sg1.x")]).status, 400);
    let fields = [("from", "root.plant.pump1"), ("to", "root.north.feed"), ("dry_run", "true")];
    assert_eq!([&fields[..], &fields[..2]].map(|fields| rename(fields).json()["series"].clone()), [2, 2]);
    write(&annal, json!([point("root.plant.pump1.temp", 2, 7.0)]));
    annal.in_every_state(|annal, state| {
        let all = &get(annal, "history", &[("path", "root.**.temp")])["series"];
        assert_eq!(each(all, "path"), json!(["root.north.feed.temp", "root.plant.pump1.temp"]), "{state}");
        assert_eq!([0, 1].map(|index| each(&all[index]["samples"], "v")), [json!([21.5]), json!([7.0])]);
        assert_eq!(each(all, "description"), json!(["Bearing, Kühlwasser side", null]));
        let promql = get(annal, "query", &[("query", r#"temp{path="root.north.feed"}"#)]);
        assert_eq!(promql["data"]["result"][0]["value"][1], "21.5", "{state}");
        let parents = get(annal, "label/path/values", &[("match[]", "temp"), ("start", "1000000")]);
        assert_eq!(parents["data"], json!(["root.north.feed", "root.plant.pump1"]), "{state}");
    });
}

#[test]
fn a_dropped_point_leaves_the_tree_and_its_name_starts_empty() {
    let mut annal = plant();
    for (dry_run, count) in [("true", 3), ("false", 3), ("false", 0)] {
        let reply = ask(&annal, "DELETE", "tree", &[("path", "root.plant.*.**"), ("dry_run", dry_run)]);
        assert_eq!(reply.json()["series"], count);
    }
    write(&annal, json!([point("root.plant.pump1.temp", 5, 1.0)]));
    annal.in_every_state(|annal, state| {
        assert_eq!(
            each(&get(annal, "tree", &[("path", "root.plant")])["nodes"], "name"),
            json!(["pump1"]),
            "{state}"
        );
        let entry = &get(annal, "history", &[("path", "root.plant.pump1.temp")])["series"][0];
        assert_eq!(
            (each(&entry["samples"], "v"), &entry["description"]),
            (json!([1.0]), &Value::Null),
            "{state}"
        );
    });
}

#[test]
fn settings_by_pattern_reach_later_points() {
    let mut annal = plant();
    let give = |fields: &[_]| ask(&annal, "POST", "settings", fields);
    assert_eq!(give(&[("path", "root.**.temp*"), ("unit", "°C"), ("hold", "false")]).json()["series"], 2);
    assert_eq!(give(&[("match", "country"), ("hold", "true")]).json()["series"], 1);
    assert_eq!(give(&[("path", "root.typo"), ("unit", "K")]).status, 404);
    assert_eq!(give(&[("path", "root.**"), ("units", "K")]).status, 400);
    let mut count = 0;
    annal.in_every_state(|annal, state| {
        count += 1;
        let path = format!("root.new{count}.temp");
        write(annal, json!([point(&path, 1, 0.0)]));
        assert_eq!(get(annal, "history", &[("path", &path)])["series"][0]["unit"], "°C", "{state}");
        let in_force =
            get(annal, "query", &[("query", r#"count by (__name__) ({__name__=~"temp.*|country"})"#)]);
        assert_eq!(each(&in_force["data"]["result"], "metric"), json!([{"__name__": "country"}]), "{state}");
    });
    assert_eq!(
        get(&annal, "settings", &[]),
        json!({"rules": [{"path": "root.**.temp*", "unit": "°C", "hold": false}]})
    );
    assert_eq!(
        [(); 2].map(|()| ask(&annal, "DELETE", "settings", &[("path", "root.**.temp*")]).status),
        [200, 404]
    );
}

/// The lines of a stream of events, after the comment that opens it.
fn follow(annal: &Annal, fields: &[(&str, &str)]) -> impl Iterator<Item = String> + use<> {
    let agent: ureq::Agent = ureq::Agent::config_builder()
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(60)))
        .build()
        .into();
    let reply = agent.get(format!("{}/api/v1/live?{}", annal.url(), form(fields))).call().unwrap();
    assert_eq!(reply.headers()["content-type"], "text/event-stream");
    let mut lines = BufReader::new(reply.into_body().into_reader()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().starts_with(':'));
    lines.filter(|line| !line.is_empty() && !line.starts_with(':'))
}

fn values(line: &str) -> Vec<(String, Value)> {
    let event: Value = serde_json::from_str(line.strip_prefix("data: ").unwrap()).unwrap();
    let entry = |entry: &Value| (entry["path"].as_str().unwrap().to_owned(), each(&entry["samples"], "v"));
    event["series"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn a_follower_gets_the_last_values_and_then_each_write() {
    let mut annal = plant();
    let mut lines = follow(&annal, &[("path", "root.**.temp")]);
    let mut expect =
        |path: &str, samples| assert_eq!(values(&lines.next().unwrap()), [(path.to_owned(), samples)]);
    expect("root.plant.pump1.temp", json!([21.5]));
    annal.flush();
    let around =
        json!({"path": "root.plant.pump1.temp", "samples": [{"t": 9, "v": "a\n\nb"}, {"t": 0, "v": 2.0}]});
    write(&annal, json!([around, point("root.plant.pump1", 9, 0.0)]));
    expect("root.plant.pump1.temp", json!([2.0, "a\n\nb"]));
    write(&annal, json!([point("root.new.temp", 1, 3.0)]));
    expect("root.new.temp", json!([3.0]));
    ask(&annal, "POST", "rename", &[("from", "root.plant.pump1"), ("to", "root.plant.temp")])
        .expect_success();
    write(&annal, json!([point("root.plant.temp", 10, 4.0)]));
    expect("root.plant.temp", json!([4.0]));
    let start = Instant::now();
    annal.stop();
    assert_eq!(lines.next(), None);
    assert!(start.elapsed() < Duration::from_secs(9), "a follower held up the stop until its grace ended");
}

#[test]
fn a_follower_that_falls_behind_is_told_and_gets_the_last_value() {
    let annal = start(&["--memory", "32MiB"]);
    let lines = follow(&annal, &[("match", "m_v"), ("last", "false")]);
    for part in 0..100 {
        let body: String =
            (part * 10_000..(part + 1) * 10_000).map(|time| format!("m v={time} {time}\n")).collect();
        annal.post("/write", &[], body.as_bytes()).expect_success();
    }
    let mut after_gap = lines.skip_while(|line| line != "event: gap").filter(|line| line.contains("samples"));
    assert!(after_gap.any(|line| values(&line)[0].1.as_array().unwrap().last() == Some(&json!(999_999.0))));
}
