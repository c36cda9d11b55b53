//! Readers over several writers.

mod equality;
mod files;
mod guarding;
mod warnings;

use annal_testkit::remote::{request_v1, snappy};
use annal_testkit::{ANY_PORT, Annal, Client, Minio, Process, Reply, wait_for};
use annal_wire::prompb::{Exemplar, MetricMetadata};
use serde_json::{Value, json};

use super::{refuses_to_serve, writer};
use crate::replicating::relay::Relay;
use crate::{BINARY, series};

pub const WARNING: &str = "X-Annal-Warning";

pub fn reader(minio: &Minio, flags: &[&str]) -> Annal {
    minio.annal(BINARY, "plant", &[&["--reader"], flags].concat())
}

/// The first answer without a warning, which must therefore be whole. On a busy machine a writer may be slow.
pub fn unwarned(mut ask: impl FnMut() -> Reply) -> Reply {
    wait_for("an answer without a warning", || Some(ask()).filter(|reply| reply.header(WARNING).is_none()))
}

fn read(reader: &Client, url: &str) -> Value {
    unwarned(|| reader.get(url)).expect_success().json()
}

/// The seconds and values of the metric `m`.
fn values(reader: &Client) -> Value {
    read(reader, "/api/v1/query?query=m[1m]&time=10")["data"]["result"][0]["values"].clone()
}

fn sql(annal: &Client, route: &str, sql: &str) -> Reply {
    annal.post(&format!("/rest/v2/{route}"), &[], json!({"sql": sql}).to_string().as_bytes())
}

fn delete(annal: &Client, url: &str) {
    annal.try_send("DELETE", url, &[], &[]).unwrap().expect_success();
}

#[test]
fn the_greater_name_wins_and_a_delete_is_its_writers_own() {
    let minio = Minio::start();
    let reader = reader(&minio, &[]);
    assert!(reader.log().contains("s3://annal/plant has no writers"));
    let [b, a] = ["b", "a"].map(|name| writer(&minio, name, &[]));
    b.write(&series("m", [(1000, 2.0)])).expect_success();
    a.write(&series("m", [(1000, 1.0), (2000, 1.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "2"], [2, "1"]]));
    a.flush();
    assert_eq!(values(&reader), json!([[1, "2"], [2, "1"]]));
    delete(&b, "/api/v1/history?match=m&start=0&end=9");
    assert_eq!(values(&reader), json!([[1, "1"], [2, "1"]]));
    delete(&a, "/api/v1/history?match=m&start=0&end=9");
    assert_eq!(read(&reader, "/api/v1/series?match[]=m")["data"], json!([]));
}

#[test]
fn writers_that_start_stop_and_go_back_are_followed() {
    let minio = Minio::start();
    let mut a = writer(&minio, "a", &[]);
    a.write(&series("m", [(1000, 1.0)])).expect_success();
    a.stop();
    let reader = reader(&minio, &[]);
    assert_eq!(values(&reader), json!([[1, "1"]]));
    a.restart();
    a.flush();
    a.write(&series("m", [(2000, 1.0)])).expect_success();
    a.write(&series("lost", [(2000, 1.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "1"], [2, "1"]]));
    a.kill();

    // It gives the id of `lost` to another series.
    let mut restored = writer(&minio, "a", &[]);
    restored.write(&series("found", [(3000, 3.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "1"]]));
    assert_eq!(read(&reader, "/api/v1/label/__name__/values")["data"], json!(["found", "m"]));
    assert_eq!(read(&reader, "/api/v1/search")["total"], 2);
    restored.stop();
    assert_eq!(reader.read_all().len(), 2);

    std::fs::remove_dir_all(minio.folder().join("data/annal/plant/nodes/a")).unwrap();
    wait_for("its series to go", || (read(&reader, "/api/v1/search")["total"] == 0).then_some(()));
}

#[test]
fn a_writer_that_still_answers_is_left_for_its_successor() {
    let minio = Minio::start();
    let (relay, mut command) = (Relay::to(Some(&minio)), minio.command(BINARY));
    command.env("AWS_ENDPOINT", &relay.url);
    let flags = ["--s3", &minio.s3_url("plant"), "--node=a"];
    let first = Annal::start_with(command, tempfile::tempdir().unwrap(), &flags);
    first.write(&series("m", [(1000, 1.0)])).expect_success();
    first.flush();
    let reader = reader(&minio, &[]);
    assert_eq!(values(&reader), json!([[1, "1"]]));
    relay.lead_to(None);
    let second = writer(&minio, "a", &[]);
    second.write(&series("m", [(2000, 2.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "1"], [2, "2"]]));
    first.get("/-/ready").expect_success();
}

#[test]
fn a_writer_that_starts_without_the_bucket_is_found_and_so_is_its_successor() {
    let (minio, address) = (Minio::start(), Relay::to(None));
    let (bucket, mut command) = (Relay::to(Some(&minio)), minio.command(BINARY));
    command.env("AWS_ENDPOINT", &bucket.url);
    let flags = ["--s3", &minio.s3_url("plant"), "--node=a", "--advertise-url", &address.url];
    let mut writer = Annal::start_with(command, tempfile::tempdir().unwrap(), &flags);
    writer.write(&series("m", [(1000, 1.0)])).expect_success();
    writer.stop();
    let reader = reader(&minio, &[]);
    assert_eq!(values(&reader), json!([[1, "1"]]));
    bucket.lead_to(None);
    let mut again = minio.command(BINARY);
    again.env("AWS_ENDPOINT", &bucket.url).args(["serve", "--listen", ANY_PORT]).args(flags);
    let cut_off = Process::start(again.arg("--data").arg(writer.data()), "/-/healthy");
    address.lead_to(Some(&cut_off));
    wait_for("the start", || (cut_off.get("/-/ready").status == 200).then_some(()));
    cut_off.write(&series("m", [(2000, 2.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "1"], [2, "2"]]));

    // The bucket says that the name is free, so this one asks nobody.
    let successor = super::writer(&minio, "a", &[]);
    successor.write(&series("m", [(3000, 3.0)])).expect_success();
    assert_eq!(values(&reader), json!([[1, "1"], [3, "3"]]));
}

#[test]
fn exemplars_and_descriptions_are_read_too() {
    let minio = Minio::start();
    let (a, reader) = (writer(&minio, "a", &[]), reader(&minio, &[]));
    let mut request = request_v1(&series("m", [(1000, 1.0)]));
    request.timeseries[0].exemplars.push(Exemplar { value: 7.5, timestamp: 1000, ..Default::default() });
    let (metric_family_name, help) = ("m".to_owned(), "Measured".to_owned());
    request.metadata.push(MetricMetadata { metric_family_name, help, ..Default::default() });
    a.post(crate::WRITE, &[], &snappy(&request)).expect_success();
    sql(&a, "nonQuery", "CREATE DATABASE root.declared").expect_success();
    for _ in ["in the log", "in files"] {
        assert!(read(&reader, "/api/v1/query_exemplars?query=m").to_string().contains("7.5"));
        assert_eq!(read(&reader, "/api/v1/metadata")["data"]["m"][0]["help"], "Measured");
        assert!(sql(&reader, "query", "SHOW DATABASES").text().contains("root.declared"));
        a.flush();
    }
}

#[test]
fn each_writers_retention_holds() {
    let minio = Minio::start();
    let (mut a, b) = (writer(&minio, "a", &[]), writer(&minio, "b", &["--retention=30d"]));
    let (reader, now) = (reader(&minio, &[]), annal_model::Timestamp::now().millis());
    let days_ago =
        |days: &[i64]| Vec::from_iter(days.iter().map(|days| (now - days * 86_400_000, *days as f64)));
    a.write(&series("m", days_ago(&[1, 5, 50]))).expect_success();
    a.write(&series("old", days_ago(&[50]))).expect_success();
    b.write(&series("m", days_ago(&[2, 6]))).expect_success();
    let check = |days: &[i64], names: Value| {
        assert_eq!(read(&reader, "/api/v1/label/__name__/values")["data"], names);
        assert_eq!(reader.read_all()[&crate::metric("m")], annal_testkit::remote::floats(days_ago(days)));
    };
    check(&[1, 2, 5, 6, 50], json!(["m", "old"]));
    sql(&a, "nonQuery", "SET TTL TO root.** 259200000").expect_success();
    check(&[1, 2, 6], json!(["m"]));
    assert!(sql(&reader, "query", "SHOW ALL TTL").text().contains("259200000"));
    a.stop();
    check(&[1, 2, 6], json!(["m"]));
    b.post_form("/api/v1/admin/retention", &[("match", "m"), ("keep", "4d")]).expect_success();
    check(&[1, 2], json!(["m"]));
}

#[test]
fn a_label_has_the_position_that_its_writer_gets() {
    let mut minio = Minio::start();
    let (a, reader) = (writer(&minio, "a", &["--storage-groups=3"]), reader(&minio, &[]));
    let write =
        |tags: &str| a.post("/write", &[], format!("country,{tags} people=1 1").as_bytes()).expect_success();
    let is_alike = |url: &str| reader.get(url).json()["series"] == a.get(url).json()["series"];
    let (by_path, by_labels) =
        ("/api/v1/history?path=root.*.country_people.**", "/api/v1/history?match=country_people");
    write("state=A,city=B");
    assert_eq!(read(&reader, by_path), a.get(by_path).json());
    minio.kill();
    write("town=T,state=A,area=R");
    wait_for("the stand-in", || is_alike(by_labels).then_some(()));
    assert!(is_alike(by_path));
    minio.restart();
    wait_for("a position", || a.get(by_path).text().contains("A.ph.T.R").then_some(()));
    wait_for("the reader", || is_alike(by_path).then_some(()));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let (minio, folder) = (Minio::start(), tempfile::tempdir().unwrap());
    let url = minio.s3_url("plant");
    for (flags, mentions) in [
        (&["--reader"][..], "give --s3"),
        (&["--reader", "--s3", &url, "--node=a"], "not both"),
        (&["--reader", "--s3", &url, "--retention=1d"], "each writer's retention"),
        (&["--reader", "--s3=s3://absent/plant"], "s3://absent/plant"),
        (&["--reader", "--s3", &url, "--replicate-to", minio.url()], "no changes to replicate"),
        (&["--writer-token-file=token"], "give --reader"),
    ] {
        refuses_to_serve(&minio, folder.path(), flags, mentions);
    }
    let mut plain = crate::start(&[]);
    plain.stop();
    refuses_to_serve(&minio, plain.data(), &["--reader", "--s3", &url], "a folder of its own");
}
