//! Snapshots, backups, checks, repairs and the scrub, through the routes and the commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use annal_testkit::{ANY_PORT, Annal, Client, Process, wait_for};
use serde_json::json;

use crate::{BINARY, assert_error, files_under, series, start, write_noise};

const CAMERA: &str = "/api/v1/objects/root.cam.frame";
const SNAPSHOTS: &str = "/api/v1/admin/snapshots";

/// Gives whether it succeeded, and all that it printed.
fn run(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(BINARY).args(arguments).env_remove("ANNAL_TOKEN").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(arguments: &[&str], mentions: &str) -> String {
    let (is_success, text) = run(arguments);
    assert!(is_success && text.contains(mentions), "{text}");
    text
}

#[track_caller]
fn fails(arguments: &[&str], mentions: &str) {
    let (is_success, text) = run(arguments);
    assert!(!is_success && text.contains(mentions), "{text}");
}

fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

pub fn serve(data: &str, flags: &[&str]) -> Process {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--listen", ANY_PORT, "--data", data]).args(flags).env_remove("ANNAL_TOKEN");
    Process::start(&mut command, "/-/ready")
}

fn frame(second: usize) -> Vec<u8> {
    let mut bytes = vec![0; [50_000, 120_000, 1_000_000, 2_200_000][second % 4]];
    fastrand::Rng::with_seed(second as u64).fill(&mut bytes);
    bytes
}

pub fn put_frame(annal: &Client, second: usize) {
    let url = format!("{CAMERA}?time={second}&attr.second={second}");
    annal.try_send("PUT", &url, &[], &frame(second)).unwrap().expect_success();
}

/// The seconds of the frames that are listed, each of which must have its bytes.
#[track_caller]
pub fn frames(annal: &Client) -> Vec<usize> {
    let reply = annal.get("/api/v1/history?path=root.cam.frame").expect_success().json();
    let listed = reply["series"][0]["samples"].as_array().into_iter().flatten();
    let seconds = Vec::from_iter(listed.map(|it| it["v"]["attrs"]["second"].as_u64().unwrap() as usize));
    for &second in &seconds {
        assert!(annal.get(&format!("{CAMERA}?time={second}")).expect_success().body == frame(second));
    }
    seconds
}

fn largest_in(annal: &Annal, folder: &str) -> PathBuf {
    files_under(&annal.data().join(folder)).into_iter().max_by_key(|it| it.metadata().unwrap().len()).unwrap()
}

fn flip(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_snapshot_while_frames_arrive_outlives_its_source() {
    let (mut annal, elsewhere) = (start(&[]), tempfile::tempdir().unwrap());
    let (client, acknowledged, is_done) =
        (Client::new(annal.url()), AtomicUsize::new(0), AtomicBool::new(false));
    let (least, reply) = std::thread::scope(|scope| {
        scope.spawn(|| {
            for second in (0..200).take_while(|_| !is_done.load(SeqCst)) {
                put_frame(&client, second);
                acknowledged.store(second + 1, SeqCst);
            }
        });
        let least = wait_for("frames", || Some(acknowledged.load(SeqCst)).filter(|&count| count > 5));
        let reply = client.post("/api/v1/admin/tsdb/snapshot?skip_head=false", &[], &[]);
        is_done.store(true, SeqCst);
        (least, reply.expect_success().json())
    });
    assert_eq!(reply["status"], "success");
    let (name, [cloned, copied]) =
        (reply["data"]["name"].as_str().unwrap(), ["a", "b"].map(|it| text(&elsewhere.path().join(it))));
    succeeds(&["snapshot", "clone", name, "--data", &text(annal.data()), "--to", &cloned], "cloned");
    // As one does with a snapshot of Prometheus.
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(annal.data().join("snapshots").join(name))
            .arg(&copied)
            .status()
            .unwrap()
            .success()
    );
    annal.kill();
    drop(annal);
    for data in [cloned, copied] {
        succeeds(&["check", "--data", &data], "no damage");
        let listed = frames(&serve(&data, &[]));
        assert!(listed.len() >= least && listed == Vec::from_iter(0..listed.len()));
    }
}

#[test]
fn snapshots_are_listed_restored_and_deleted_and_an_erase_names_them() {
    let mut annal = start(&[]);
    let (url, data) = (annal.url().to_owned(), text(annal.data()));
    (0..2).for_each(|second| put_frame(&annal, second));
    assert_eq!(succeeds(&["snapshot", "create", "first", "--url", &url], ""), "first\n");
    succeeds(&["snapshot", "create", "second", "--data", &data, "--url", &url], "second");
    fails(&["snapshot", "create", "--data", &data, "--url", start(&[]).url()], "but not by");
    assert_error(&annal.post_form(SNAPSHOTS, &[("name", "first")]), 409, "already");
    assert_error(&annal.post_form(SNAPSHOTS, &[("name", "../x")]), 400, "name");
    let delete = |rest: &str| annal.try_send("DELETE", &format!("{SNAPSHOTS}/{rest}"), &[], &[]).unwrap();
    assert_error(&delete("..%2Flog"), 404, "no snapshot");
    assert_error(&delete("second?dry_run=true"), 400, "dry_run");
    succeeds(&["snapshot", "delete", "second", "--url", &url], "");
    assert_eq!(succeeds(&["snapshot", "list", "--url", &url], "first").lines().count(), 2);
    succeeds(&["erase", "--where", "second=1", "--url", &url], r#"snapshot "first" still holds"#);
    succeeds(&["check", "--data", &data, "--snapshot", "first"], "no damage");
    fails(&["check", "--data", &data], "--snapshot");
    fails(&["snapshot", "restore", "first", "--data", &data], "in use");
    annal.stop();
    succeeds(&["snapshot", "restore", "first", "--data", &data], "before-restore");
    annal.restart();
    assert_eq!(frames(&annal), [0, 1]);
    assert_eq!(annal.get(SNAPSHOTS).json()["snapshots"].as_array().unwrap().len(), 2);
}

#[test]
fn a_running_store_with_its_packs_apart_is_backed_up_and_restored() {
    let scratch = tempfile::tempdir().unwrap();
    let [objects, backups, restored] =
        ["objects", "backups", "restored"].map(|it| text(&scratch.path().join(it)));
    let mut annal = start(&["--objects-dir", &objects]);
    let (url, data) = (annal.url().to_owned(), text(annal.data()));
    (0..4).for_each(|second| put_frame(&annal, second));
    succeeds(&["backup", &backups, "--url", &url], "backup 000001-");
    let sent = series("m", [(1000, 2.5)]);
    annal.write(&sent).expect_success();
    succeeds(&["backup", &backups, "--data", &data, "--objects-dir", &objects, "--url", &url], "; 1 (");
    assert_eq!(annal.get(SNAPSHOTS).json(), json!({"snapshots": []}));
    annal.stop();
    fails(&["backup", &backups, "--data", &data], "mount their volume");
    succeeds(
        &["backup", &backups, "--data", &data, "--objects-dir", &objects, "--keep", "2"],
        "removed the backup 000001-",
    );
    assert_eq!(succeeds(&["backup", &backups, "--list"], "000003-").lines().count(), 3);
    succeeds(&["backup", &backups, "--verify"], "no damage");
    fails(&["restore", &backups, "--data", &data], "not empty");
    succeeds(&["restore", &backups, "--data", &restored], "restored the backup 000003-");
    let restored = serve(&restored, &[]);
    assert_eq!((frames(&restored), restored.read_all()), (vec![0, 1, 2, 3], sent));
    let files = files_under(backups.as_ref());
    files.iter().for_each(|file| _ = succeeds(&["inspect", &text(file)], "none"));
    flip(files.iter().find(|file| text(file).ends_with(".pack")).unwrap(), 5000);
    fails(&["backup", &backups, "--verify"], "differs");
}

#[test]
fn an_emptied_manifest_is_reported_and_rebuilt() {
    for is_flushed in [false, true] {
        let mut annal = start(&[]);
        (0..3).for_each(|second| put_frame(&annal, second));
        is_flushed.then(|| annal.flush());
        annal.kill();
        let data = text(annal.data());
        fs::write(annal.data().join("manifest"), "").unwrap();
        fails(&["serve", "--listen", ANY_PORT, "--data", &data], "annal check --repair");
        fails(&["check", "--data", &data], "manifest");
        succeeds(&["check", "--data", &data, "--repair"], "with nothing lost");
        succeeds(&["check", "--data", &data], "2 object references");
        annal.restart();
        assert_eq!(frames(&annal), [0, 1, 2]);
    }
}

#[test]
fn rot_is_found_by_the_scrub_and_repaired_with_a_backup_or_without() {
    let (mut annal, scratch) = (start(&["--scrub-rate", "1GiB"]), tempfile::tempdir().unwrap());
    let (sent, data, backups) = (write_noise(&annal, 50, 200), text(annal.data()), text(scratch.path()));
    annal.flush();
    succeeds(&["backup", &backups, "--url", annal.url()], "verified");
    let segment = largest_in(&annal, "segments");
    flip(&segment, 100);
    assert_eq!(annal.post("/api/v1/admin/scrub", &[], &[]).status, 202);
    let status = wait_for("the scrub", || {
        Some(annal.get("/api/v1/status/scrub").json()).filter(|it| it["running"] == false)
    });
    assert_eq!(
        (&status["damage"][0]["file"], &status["damage"][0]["mended"]),
        (&json!(segment), &json!(false))
    );
    assert!(
        annal.metric("annal_damaged_files") == 1.0 && annal.metric("annal_scrub_read_bytes_total") > 50_000.0
    );
    annal.stop();
    fails(&["inspect", &text(&segment)], "fails its checksum");
    succeeds(&["check", "--data", &data, "--repair", "--backup", &backups], "with nothing lost");
    annal.restart();
    assert!(annal.read_all() == sent && annal.metric("annal_damaged_files") == 0.0);

    annal.stop();
    flip(&segment, 100);
    let lost = "lost: noise_0000{}: 200 samples from 1970-01-01T00:00:00Z to 1970-01-01T00:03:19Z";
    fails(&["check", "--data", &data], lost);
    let lost_series = succeeds(&["check", "--data", &data, "--repair"], lost).matches("lost:").count();
    annal.restart();
    let left = annal.read_all();
    assert!(lost_series <= 4 && left.len() == 50 - lost_series && left.iter().all(|it| sent[it.0] == *it.1));
}

#[test]
fn every_kind_of_file_is_explained() {
    let mut annal = start(&[]);
    put_frame(&annal, 1);
    annal.flush();
    put_frame(&annal, 4);
    wait_for("the scrub", || annal.data().join("scrub").exists().then_some(()));
    annal.kill();
    let mut files = files_under(annal.data());
    files.retain(|file| !file.starts_with(annal.data().join("audit")));
    let all =
        String::from_iter(files.iter().map(|file| succeeds(&["inspect", "--all", &text(file)], "kind")));
    for fact in [
        "1 are objects",
        "series 1 at 1970-01-01T00:00:01Z, 120000 bytes",
        r#"path="root.cam""#,
        "series 1: 1 samples",
        "5 storage groups",
    ] {
        assert!(all.contains(fact), "{fact} is not in {all}");
    }
    fails(&["inspect", BINARY], "none of annal's files");
    fails(&["check", "--data", &text(&annal.data().join("none"))], "there is no store");
}
