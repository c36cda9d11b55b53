//! Every build opens what every release wrote, and reads all of it back bit for bit.
//!
//! Each archive in `golden/` was written by the release that it is named for, and never changes. It holds:
//!
//! | name                      | content |
//! |---------------------------|---------|
//! | `killed/`                 | a data folder after `kill -9`, with the snapshot `early` |
//! | `backups/`                | its backups, of the early and the late moment |
//! | `replica/`                | its replica, which hung from the early moment on |
//! | `writer/`, `bucket/`      | the late moment as a stopped writer's folder, and the keys that it shipped |
//! | `early.json`, `late.json` | requests, and the replies that follow from what had been written |

mod model;
mod values;
mod writing;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use annal_testkit::{Annal, Minio};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir, TempPath};

use self::model::Answer;
use crate::{BINARY, files_under};

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/golden");
const PREFIX: &str = "golden";
/// The others have paths or retentions that are not the same at a replica.
const REPLICATED: [&str; 4] = ["root.plant.", "root.road.", "root.old.", "root.new."];
const ALONE: &str = "--forget-replicas=centre";
const WRITER: [&str; 3] = ["--s3=s3://annal/golden", "--node=north", "--cache-size=0"];

/// With `GOLDEN_BINARY`, an absolute path, that binary writes instead, and its archive is kept.
#[test]
fn a_new_archive_holds_what_was_written() {
    let release = env::var("GOLDEN_BINARY").ok();
    let binary = release.as_deref().unwrap_or(BINARY);
    let folder = writing::write_all(binary);
    if release.is_some() {
        let version = run(Command::new(binary).arg("--version"));
        let archive = format!("{ARCHIVES}/{}.tar.gz", version.trim().replace(' ', "-"));
        let mut tar = Command::new("tar");
        tar.args(["--sparse", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf", &archive]);
        run(tar.arg(".").current_dir(&folder));
    }
}

#[test]
fn a_killed_store_opens_whole() {
    for golden in unpack_all() {
        assert!(annal(&golden, &["check", "--data", "killed"]).contains("no damage"));
        assert_opens(Command::new(BINARY), &golden, "killed", &[], "late");
    }
}

#[test]
fn its_manifest_can_be_rebuilt() {
    for golden in unpack_all() {
        fs::remove_file(golden.path().join("killed/manifest")).unwrap();
        annal(&golden, &["check", "--data", "killed", "--repair"]);
        assert_opens(Command::new(BINARY), &golden, "killed", &[], "late");
    }
}

#[test]
fn its_snapshot_opens_whole() {
    for golden in unpack_all() {
        annal(&golden, &["snapshot", "clone", "early", "--data", "killed", "--to", "clone"]);
        assert_opens(Command::new(BINARY), &golden, "clone", &[], "early");
    }
}

#[test]
fn its_backups_restore_whole() {
    for golden in unpack_all() {
        annal(&golden, &["backup", "backups", "--verify"]);
        let listings = files_under(&golden.path().join("backups/backups"));
        assert_eq!(listings.len(), 2);
        for (listing, moment) in listings.iter().zip(["early", "late"]) {
            let name = listing.file_stem().unwrap().to_str().unwrap();
            annal(&golden, &["restore", "backups", "--name", name, "--data", moment]);
            assert_opens(Command::new(BINARY), &golden, moment, &[], moment);
        }
    }
}

#[test]
fn a_bucket_opens_whole_with_its_writers_folder_and_without() {
    for folder in ["writer", "empty"] {
        for golden in unpack_all() {
            let (minio, bucket) = (Minio::start(), golden.path().join("bucket"));
            for file in files_under(&bucket) {
                let key = file.strip_prefix(&bucket).unwrap().display();
                minio.put(&format!("annal/{key}"), &format!("@{}", file.display()));
            }
            fs::create_dir_all(golden.path().join(folder)).unwrap();
            assert_opens(minio.command(BINARY), &golden, folder, &WRITER, "late");
        }
    }
}

#[test]
fn a_replica_gets_the_changes_that_waited_for_it() {
    for golden in unpack_all() {
        let replica = start_on(Command::new(BINARY), &golden, "replica", &[]);
        let config = replicating_to(&replica);
        let site = start_on(Command::new(BINARY), &golden, "killed", &["--config", config.to_str().unwrap()]);
        site.wait_for_replicas();
        let mut answers = answers_at(&golden, "late");
        answers.retain(|answer| REPLICATED.iter().any(|branch| answer.request.contains(branch)));
        assert_answers(&replica, &answers);
        assert_eq!(site.metric("annal_replication_skipped_total"), 0.0);
    }
}

/// A configuration file. By its name, the replica is the same at any port.
fn replicating_to(replica: &Annal) -> TempPath {
    let (config, paths) = (NamedTempFile::new().unwrap(), REPLICATED.map(|branch| format!("{branch}**")));
    let settings = format!("[[replicas]]\nname = 'centre'\nurl = '{}'\npaths = {paths:?}", replica.url());
    fs::write(&config, settings).unwrap();
    config.into_temp_path()
}

fn unpack_all() -> Vec<TempDir> {
    let unpack = |archive: &PathBuf| {
        let folder = TempDir::new().unwrap();
        run(Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder));
        println!("unpacked {} to {}", archive.display(), folder.path().display());
        folder
    };
    let mut archives = files_under(ARCHIVES.as_ref());
    archives.retain(|path| path.extension() == Some("gz".as_ref()));
    assert!(!archives.is_empty());
    archives.iter().map(unpack).collect()
}

fn start_on(command: Command, golden: &TempDir, folder: &str, flags: &[&str]) -> Annal {
    let data = TempDir::new().unwrap();
    fs::rename(golden.path().join(folder), &data).unwrap();
    Annal::start_with(command, data, flags)
}

fn answers_at(golden: &TempDir, moment: &str) -> Vec<Answer> {
    serde_json::from_slice(&fs::read(golden.path().join(format!("{moment}.json"))).unwrap()).unwrap()
}

/// It answers as it should, also once this build has added to it and rewritten its files.
fn assert_opens(command: Command, golden: &TempDir, folder: &str, flags: &[&str], moment: &str) {
    let (annal, answers) =
        (start_on(command, golden, folder, &[flags, &[ALONE]].concat()), answers_at(golden, moment));
    assert_answers(&annal, &answers);

    writing::write_without_effect(&annal);
    annal.compact();
    assert_answers(&annal, &answers);
    assert_eq!(annal.metric("annal_damage_found_total"), 0.0);
}

fn assert_answers(annal: &Annal, answers: &[Answer]) {
    for Answer { request, body, reply } in answers {
        let got = match body {
            Some(body) => annal.post(request, &[], body.as_bytes()),
            None => annal.get(request),
        };
        let got = got.expect_success();
        assert_has(&if reply.is_string() { model::hash(&got.body) } else { got.json() }, reply, request);
    }
}

/// A later release may add members to a reply, but none that changes what a sample's `v` means.
fn assert_has(got: &Value, expected: &Value, place: &str) {
    match (got, expected) {
        (Value::Object(_), Value::Object(members)) => {
            let of_sample = ["type", "bits"].into_iter().filter(|_| members.contains_key("v"));
            for name in members.keys().map(String::as_str).chain(of_sample) {
                assert_has(&got[name], &expected[name], &format!("{place}.{name}"));
            }
        }
        (Value::Array(got), Value::Array(expected)) => {
            assert_eq!(got.len(), expected.len(), "the length of {place}");
            for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
                assert_has(got, expected, &format!("{place}[{index}]"));
            }
        }
        _ if expected.is_f64() => {
            let [bits, expected_bits] = [got, expected].map(|number| number.as_f64().map(f64::to_bits));
            assert_eq!(bits, expected_bits, "{place} is {got}, not {expected}");
        }
        _ => assert_eq!(got, expected, "{place}"),
    }
}

#[track_caller]
fn annal(folder: impl AsRef<Path>, arguments: &[&str]) -> String {
    run(Command::new(BINARY).args(arguments).current_dir(folder))
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.env_remove("ANNAL_TOKEN").output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?}: {printed}{errors}");
    printed
}
