//! Tree paths mean the same on every writer.

use annal_testkit::{Annal, Minio, form, wait_for};
use serde_json::Value;

use super::{node, refuses_to_serve, writer};
use crate::{BINARY, start};

/// Line protocol gives labels their positions in the order in which they are sent.
fn write(annal: &Annal, tags: &str) {
    annal.post("/write?precision=s", &[], format!("country,{tags} people=1 1").as_bytes()).expect_success();
}

/// Each series' path after its metric.
fn paths(annal: &Annal, scope: (&str, &str)) -> Vec<String> {
    let reply = annal.get(&format!("/api/v1/history?{}", form(&[scope]))).expect_success().json();
    let path = |series: &Value| series["path"].as_str().unwrap().split_once("people.").unwrap().1.to_owned();
    reply["series"].as_array().unwrap().iter().map(path).collect()
}

const BY_PATH: (&str, &str) = ("path", "root.*.country_people.**");

#[test]
fn writers_agree_on_positions_also_after_an_outage() {
    let mut minio = Minio::start();
    let (a, mut b) = (writer(&minio, "a", &[]), writer(&minio, "b", &["--retention=1d"]));
    let json = [("Content-Type", "application/json")];
    b.post_form("/api/v1/settings", &[("path", "root.*.country_people.*.*.*.D"), ("unit", "head")])
        .expect_success();
    let keep = r#"{"sql": "SET TTL TO root.*.country_people.*.** INF"}"#;
    b.post("/rest/v2/nonQuery", &json, keep.as_bytes()).expect_success();
    write(&a, "state=A,city=B");
    write(&b, "city=C,state=A");
    assert!(paths(&a, BY_PATH) == ["A.B"] && paths(&b, BY_PATH) == ["A.C"]);

    minio.kill();
    write(&a, "state=A,town=T");
    write(&b, "state=A,tem=D");
    b.kill();
    b.restart();
    assert_eq!(paths(&b, BY_PATH), ["A.C"]);
    assert_eq!(paths(&b, ("match", r#"{tem="D"}"#)), ["A.ph.`tem=D`"]);
    b.kill();
    minio.restart();
    wait_for("a position", || (paths(&a, BY_PATH) == ["A.B", "A.ph.T"]).then_some(()));
    b.restart();
    wait_for("a position", || (paths(&b, BY_PATH) == ["A.C", "A.ph.ph.D"]).then_some(()));
    wait_for("the settings", || b.get("/api/v1/search?path=root.**.D").text().contains("head").then_some(()));
}

#[test]
fn a_store_joins_only_if_its_paths_stay_as_they_are() {
    let (minio, empty) = (Minio::start(), tempfile::tempdir().unwrap());
    let url = minio.s3_url("plant");
    write(&writer(&minio, "a", &["--storage-groups=3"]), "state=A");
    drop(writer(&minio, "b", &[]));
    assert_eq!(node(&minio, "b")["storage_groups"], 3);
    refuses_to_serve(
        &minio,
        empty.path(),
        &["--s3", &url, "--node=c", "--storage-groups=4"],
        "3 storage groups",
    );

    let stopped = |groups: &str, tags: &str| {
        let mut annal = start(&["--storage-groups", groups]);
        write(&annal, tags);
        annal.stop();
        annal
    };
    let joining = ["--s3", &url, "--node=c"];
    refuses_to_serve(&minio, stopped("4", "state=A").data(), &joining, "3 storage groups");
    let mut differing = stopped("3", "city=B,state=A");
    refuses_to_serve(&minio, differing.data(), &joining, "paths would change");
    differing.restart();

    let fitting = stopped("3", "state=A,city=B");
    refuses_to_serve(&minio, fitting.data(), &["--s3", &url, "--node=a"], "taken by another");
    let mut command = minio.command(BINARY);
    command.args(["serve", "--listen", annal_testkit::ANY_PORT, "--data"]).arg(fitting.data()).args(joining);
    annal_testkit::Process::start(&mut command, "/-/ready").stop();
    assert_eq!(paths(&writer(&minio, "c", &[]), BY_PATH), ["A.B"]);
}
