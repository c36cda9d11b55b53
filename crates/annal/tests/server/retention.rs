//! Retention and the quota, through each protocol and the command.

use std::process::Command;

use annal_model::Timestamp;
use annal_testkit::{Annal, Reply, form, wait_for};
use serde_json::{Value, json};

use crate::{BINARY, assert_error, files_under, series, start};

const DAY: i64 = 86_400;

fn now() -> i64 {
    Timestamp::now().millis() / 1000
}

fn post_points(annal: &Annal, path: &str, times: &[i64]) -> Reply {
    let samples: Vec<_> = times.iter().map(|time| json!({"t": time, "v": time})).collect();
    annal.post(
        "/api/v1/points",
        &[],
        json!({"series": [{"path": path, "samples": samples}]}).to_string().as_bytes(),
    )
}

fn put_frame(annal: &Annal, time: i64) -> Reply {
    let route = format!("/api/v1/objects/root.cam.frame?time={time}");
    annal.try_send("PUT", &route, &[], &time.to_le_bytes().repeat(25_000)).unwrap()
}

fn times(annal: &Annal, path: &str) -> Vec<i64> {
    let reply = annal.get(&format!("/api/v1/history?{}", form(&[("path", path)]))).expect_success().json();
    let samples = reply["series"].as_array().unwrap().iter().flat_map(|it| it["samples"].as_array().unwrap());
    samples.map(|it| it["t"].as_str().unwrap().parse::<Timestamp>().unwrap().millis() / 1000).collect()
}

fn sql(annal: &Annal, route: &str, statement: &str) -> Value {
    let body = json!({"sql": statement}).to_string();
    annal
        .post(&format!("/rest/v2/{route}"), &[("Authorization", "Basic cm9vdDpyb290")], body.as_bytes())
        .json()
}

fn command(annal: &Annal, arguments: &[&str]) -> String {
    let output =
        Command::new(BINARY).arg("retention").args(arguments).args(["--url", annal.url()]).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn each_protocol_stores_what_is_in_time_and_names_the_rest() {
    let (mut annal, now) = (start(&["--retention", "30d"]), now());
    let (old, future) = (now - 90 * DAY, 4_070_908_800);
    assert_error(
        &annal.write(&series("m", [(old * 1000, 1.0), (now * 1000, 2.0)])),
        400,
        "refused 1 for expired",
    );
    assert_error(
        &post_points(&annal, "root.a.json", &[old, now, future]),
        400,
        "older than its retention of 30d",
    );
    let lines = format!("line v=1 {now}\nline v=1 {old}\n");
    let reply = annal.post("/write?precision=s", &[], lines.as_bytes());
    assert!(reply.status == 400 && reply.text().contains("line 2: its time"), "{}", reply.text());
    let lines = format!("whole v=1 {now}\nwhole v=1 {old}\n");
    assert_eq!(
        annal.post("/api/v3/write_lp?db=d&precision=s&accept_partial=false", &[], lines.as_bytes()).status,
        400
    );
    let insert = format!("insert into root.a(time, sql) values ({old}000, 1), ({now}000, 2)");
    assert_eq!(sql(&annal, "nonQuery", &insert)["code"], 607);
    assert_error(&put_frame(&annal, old), 400, "root.cam.frame at");
    put_frame(&annal, now).expect_success();
    assert_eq!(annal.metric(r#"annal_refused_total{reason="expired"}"#), 6.0);
    annal.in_every_state(|annal, state| {
        for path in ["root.*.m", "root.*.line_v", "root.a.sql", "root.cam.frame"] {
            assert_eq!(times(annal, path), [now], "{path} {state}");
        }
        assert_eq!(
            (times(annal, "root.a.json"), times(annal, "root.*.whole_v.*")),
            (vec![now, future], vec![]),
            "{state}"
        );
    });
}

#[test]
fn a_rule_is_tried_set_and_kept() {
    let (mut annal, now) = (start(&[]), now());
    let ages = [50, 40, 20, 1].map(|days| now - days * DAY);
    post_points(&annal, "root.plant.pump.temp", &ages).expect_success();
    annal.write(&series("gone", [(ages[0] * 1000, 1.0)])).expect_success();
    ages.iter().for_each(|&time| _ = put_frame(&annal, time).expect_success());
    let tried = command(&annal, &["set", "root.**", "30d", "--dry-run"]);
    assert!(
        tried.contains("matches 3 series. 4 samples of 3 series would expire now, among them 2 objects"),
        "{tried}"
    );
    assert_eq!(times(&annal, "root.cam.frame"), ages);

    assert!(
        command(&annal, &["set", r#"{__name__=~"go.*"}"#, "1w"]).contains("1 sample of 1 series expired")
    );
    assert_eq!(sql(&annal, "nonQuery", &format!("set ttl to root.plant {}", 30 * DAY * 1000))["code"], 200);
    assert_eq!(sql(&annal, "nonQuery", &format!("set ttl to root.cam.** {}", 10 * DAY * 1000))["code"], 200);
    annal.in_every_state(|annal, state| {
        assert_eq!(times(annal, "root.plant.**"), ages[1..], "{state}");
        assert_eq!(times(annal, "root.cam.**"), ages[3..], "{state}");
        assert_eq!(
            annal.get("/api/v1/label/__name__/values").json()["data"],
            json!(["frame", "temp"]),
            "{state}"
        );
        let shown = json!([["root.**", "root.cam.**", "root.plant.**"], ["INF", "864000000", "2592000000"]]);
        assert_eq!(sql(annal, "query", "show all ttl")["values"], shown, "{state}");
    });
    assert_eq!((annal.metric("annal_series"), files_under(&annal.data().join("packs")).len()), (2.0, 2));
    assert_eq!(sql(&annal, "query", "show devices root.plant.**")["values"][3], json!(["2592000000"]));
    assert_eq!(sql(&annal, "nonQuery", "unset ttl from root.cam.**")["code"], 200);
    assert_eq!(sql(&annal, "nonQuery", "delete database root.plant")["code"], 200);
    let listed = command(&annal, &[]);
    assert!(listed.contains(r#"{__name__=~"go.*"}"#) && !listed.contains("root."), "{listed}");
    assert!(command(&annal, &["unset", "root.none"]).contains("there is no rule for root.none"));
    assert!(command(&annal, &["set", "root.a", "30"]).contains("with a unit"));
}

#[test]
fn rules_reload_and_files_go_by_themselves() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let (annal, now) = (start(&["--config", config.path().to_str().unwrap()]), now());
    post_points(&annal, "root.a.v", &[now - 61, now - 60]).expect_success();
    let reload = |text: &str| {
        std::fs::write(config.path(), text).unwrap();
        annal.post("/-/reload", &[], b"")
    };
    assert_error(&reload("[[retention_rules]]\nkeep = '1d'"), 400, "either a path or a match");
    reload("[[retention_rules]]\npath = 'root.cam'\nkeep = '15s'").expect_success();
    put_frame(&annal, self::now()).expect_success();
    wait_for("expiry", || {
        (annal.metric("annal_packs") == 0.0 && annal.metric("annal_series") == 1.0).then_some(())
    });
    assert_eq!((times(&annal, "root.cam.*").len(), times(&annal, "root.a.*").len()), (0, 2));
    let audit = std::fs::read_to_string(&files_under(&annal.data().join("audit"))[0]).unwrap();
    assert!(audit.contains("15s for root.cam"), "{audit}");
}

#[test]
fn a_quota_refuses_or_drops_the_oldest() {
    let annal = start(&["--quota", "4MB"]);
    let refusal = (0..25).map(|time| put_frame(&annal, time)).find(|reply| reply.status >= 300).unwrap();
    assert_error(&refusal, 503, "quota of 4000000");
    assert!(times(&annal, "root.cam.frame").len() >= 17);
    annal
        .try_send("DELETE", "/api/v1/history?path=root.cam.frame&start=2&end=5", &[], b"")
        .unwrap()
        .expect_success();
    wait_for("room", || (put_frame(&annal, 100).status < 300).then_some(()));

    let annal = start(&["--quota", "4MB", "--when-full", "drop-oldest"]);
    for time in 0..80 {
        wait_for("room", || (put_frame(&annal, time).status < 300).then_some(()));
    }
    // A count that is taken while the last write is under way misses it, until the next.
    let kept =
        wait_for("the oldest to go", || Some(times(&annal, "root.cam.frame")).filter(|it| it.len() < 20));
    assert!(kept.len() >= 10 && kept == Vec::from_iter(kept[0]..80), "{kept:?}");
    wait_for("the oldest packs to go", || {
        (annal_testkit::folder_bytes(&annal.data().join("packs")) <= 4_000_000).then_some(())
    });
}
