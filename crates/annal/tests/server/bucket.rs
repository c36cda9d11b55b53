//! Writers that ship to a real MinIO, and their readers.

mod backups;
mod evicting;
mod fencing;
mod lost_keys;
pub mod readers;
mod room;
mod shipping;
mod trees;

use std::path::Path;

use annal_testkit::{ANY_PORT, Annal, Minio};
use serde_json::Value;

use crate::BINARY;

const FLUSH: &str = "/api/v1/admin/flush";
/// Every shipped file is evicted at once, and nothing that is read is kept.
const NO_CACHE: &str = "--cache-size=0";

fn writer(minio: &Minio, name: &str, flags: &[&str]) -> Annal {
    minio.annal(BINARY, "plant", &[&["--node", name], flags].concat())
}

/// Gives whether it succeeded, and all that it printed.
fn run(minio: &Minio, data: &Path, arguments: &[&str]) -> (bool, String) {
    let mut command = minio.command(BINARY);
    let output = command.args(arguments).arg("--data").arg(data).env_remove("ANNAL_TOKEN").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(minio: &Minio, data: &Path, arguments: &[&str]) {
    let (is_success, text) = run(minio, data, arguments);
    assert!(is_success, "{text}");
}

#[track_caller]
fn refuses_to_serve(minio: &Minio, data: &Path, flags: &[&str], mentions: &str) {
    let (is_success, text) = run(minio, data, &[&["serve", "--listen", ANY_PORT], flags].concat());
    assert!(!is_success && text.contains(mentions), "{text}");
}

fn node(minio: &Minio, name: &str) -> Value {
    serde_json::from_slice(&minio.object(&format!("annal/plant/nodes/{name}/node"))).unwrap()
}

/// The keys of a writer's segments and packs, as paths in its data folder.
fn data_keys(minio: &Minio, name: &str) -> Vec<String> {
    let home = format!("plant/nodes/{name}/");
    let keys = ["packs", "segments"].into_iter().flat_map(|folder| minio.keys(&format!("{home}{folder}")));
    keys.map(|key| key[home.len()..].to_owned()).collect()
}

/// The same of its folder, evicted or not.
fn data_files(annal: &Annal) -> Vec<String> {
    let files = ["packs", "segments"].into_iter().flat_map(|it| crate::files_under(&annal.data().join(it)));
    let files = files.filter(|path| path.extension().is_some());
    files.map(|path| path.strip_prefix(annal.data()).unwrap().to_str().unwrap().to_owned()).collect()
}
