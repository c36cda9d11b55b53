//! `annal put` and `annal get`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::tempdir;

use super::*;
use crate::{BINARY, files_under, start};

fn run(annal: &Annal, arguments: &[&str]) -> Output {
    Command::new(BINARY)
        .args(arguments)
        .args(["--url", annal.url()])
        .env_remove("ANNAL_TOKEN")
        .output()
        .unwrap()
}

/// All that the command printed.
#[track_caller]
pub fn succeed(annal: &Annal, arguments: &[&str]) -> String {
    let Output { status, stdout, stderr } = run(annal, arguments);
    let printed = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert!(status.success(), "{printed}");
    printed
}

#[track_caller]
fn assert_fails(annal: &Annal, arguments: &[&str], mentions: &str) {
    let output = run(annal, arguments);
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(mentions),
        "{output:?}"
    );
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read = |file: PathBuf| (file.strip_prefix(folder).unwrap().into(), fs::read(&file).unwrap());
    files_under(folder).into_iter().map(read).collect()
}

fn write_at(file: &Path, second: u64, bytes: &[u8]) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, bytes).unwrap();
    File::open(file).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
}

#[test]
fn a_folder_makes_the_round_trip_and_may_make_it_again() {
    let (annal, [source, target]) = (start(&[]), [(); 2].map(|()| tempdir().unwrap()));
    let files =
        [("a.jpg", 9_000_000), ("123", 0), ("1.50", 0), ("true", 7), ("深/er/a b&c=d%20+?.pdf", 120_000)];
    files
        .iter()
        .for_each(|&(name, size_bytes)| write_at(&source.path().join(name), 1000, &noise(1, size_bytes)));
    let put = ["put", SERIES, text(source.path()), "--attr", "batch=7"];
    let get = ["get", SERIES, text(target.path())];
    for (command, first_time) in [(&put[..], "5 stored"), (&get, "5 fetched")] {
        assert!(succeed(&annal, command).contains(first_time));
        assert!(succeed(&annal, command).contains("5 unchanged"));
    }
    assert!(contents(source.path()) == contents(target.path()));
    assert_eq!(history(&annal, &[("where", "batch=7")]).len(), 5);
    assert_eq!(history(&annal, &[("where", "file=a.jpg")])[0]["v"]["content_type"], "image/jpeg");
    let modified = fs::metadata(target.path().join("true")).unwrap().modified().unwrap();
    assert_eq!(modified.duration_since(UNIX_EPOCH).unwrap().as_secs(), 1000);

    // Of the same size, and dated before the version that is stored.
    write_at(&source.path().join("true"), 5, &noise(2, 7));
    assert!(succeed(&annal, &put).contains("1 stored"));
    assert_fails(&annal, &get, "--overwrite");
    assert!(succeed(&annal, &[&get[..], &["--overwrite"]].concat()).contains("1 older versions"));
    assert!(contents(source.path()) == contents(target.path()));
    let versions = tempdir().unwrap();
    succeed(&annal, &["get", "root.**", text(versions.path()), "--by-time", "--where", "file=true"]);
    assert_eq!(
        contents(&versions.path().join(SERIES)).into_values().collect::<Vec<_>>(),
        [noise(1, 7), noise(2, 7)]
    );
}

#[test]
fn one_file_goes_to_a_time_and_comes_back() {
    let (annal, folder) = (start(&[]), tempdir().unwrap());
    let [first, second, copy] = ["first", "second", "copy"].map(|name| folder.path().join(name));
    write_at(&first, 1, b"first");
    write_at(&second, 1, b"second");
    succeed(&annal, &["put", SERIES, text(&first), "--time", "50"]);
    assert_fails(&annal, &["put", SERIES, text(&second), "--time", "50"], "409");
    assert_fails(&annal, &["put", SERIES, text(folder.path()), "--time", "50"], "for one file");
    assert_eq!(succeed(&annal, &["get", SERIES, "-", "--time", "50"]), "first");
    succeed(&annal, &["put", SERIES, text(&second), "--time", "50", "--overwrite"]);
    succeed(&annal, &["get", SERIES, text(&copy), "--asof", "now"]);
    assert_eq!(fs::read(copy).unwrap(), b"second");
    assert_fails(&annal, &["get", SERIES, "-", "--time", "51"], "no object at");
}

#[test]
fn get_writes_nothing_outside_its_folder() {
    let (annal, around) = (start(&[]), tempdir().unwrap());
    let [target, outside] = ["target", "outside"].map(|name| around.path().join(name));
    write_at(&outside.join("kept"), 1, b"kept");
    fs::create_dir(&target).unwrap();
    symlink(&outside, target.join("folder-link")).unwrap();
    symlink(outside.join("kept"), target.join("file-link")).unwrap();
    let absolute = outside.join("absolute");
    let names = ["../outside/up", text(&absolute), "a/../../outside/around", "folder-link/new", "file-link"];
    for (second, name) in names.into_iter().enumerate() {
        put(&annal, &form(&[("time", &second.to_string()), ("attr.file", name)]), b"new").expect_success();
    }
    assert_fails(&annal, &["get", SERIES, text(&target), "--overwrite"], "2 of 5 were not fetched");
    assert_eq!(contents(&outside), [("kept".into(), b"kept".to_vec())].into());
    assert_eq!(fs::read(target.join("19700101T000001_000000000Z.jpg")).unwrap(), b"new");
}

#[test]
fn a_tar_copies_objects_with_all_that_describes_them() {
    let ([source, target], folder) = ([(); 2].map(|()| start(&[])), tempdir().unwrap());
    let frames = put_frames(&source, &SIZES);
    let typed = form(&[("attrs", r#"{"zip": "123", "n": 123, "x": 0.1, "ok": true, "a b&": "深\u0001\n"}"#)]);
    put(&source, &format!("time=-1.000000001&quality=Uncertain&{typed}"), b"old").expect_success();
    let long_path = format!("/api/v1/objects/root.road.%60a%2Fb.{}%60.meta?time=5", "c".repeat(200));
    let json = [("Content-Type", "application/json")];
    source.try_send("PUT", &long_path, &json, b"{}").unwrap().expect_success();
    let (tar, cut) = (folder.path().join("all.tar"), folder.path().join("cut.tar"));
    let (get, put_tar) = (["get", "root.**", text(&tar), "--tar"], ["put", "--tar", text(&tar)]);
    assert_fails(&target, &get, "no such objects");
    succeed(&source, &get);
    assert_fails(&source, &get, "--overwrite");

    let whole = fs::read(&tar).unwrap();
    for length in [whole.len() - 1024, whole.len() / 2, 512, 0] {
        fs::write(&cut, &whole[..length]).unwrap();
        assert_fails(&target, &["put", "--tar", text(&cut)], "nothing was stored");
    }
    assert!(history(&target, &[]).is_empty());

    put(&target, "time=1", b"another").expect_success();
    assert_fails(&target, &put_tar, "1 of 9 were not stored");
    assert_frame(&target, "time=1", b"another");
    assert!(succeed(&target, &[&put_tar[..], &["--overwrite"]].concat()).contains("9 stored"));
    assert!(succeed(&source, &put_tar).contains("9 unchanged"));
    let all = |annal: &Annal| annal.get("/api/v1/history?path=root.**").expect_success().json();
    assert_eq!(all(&source), all(&target));
    let attributes = &history(&target, &[])[0]["v"]["attrs"];
    assert!(attributes["zip"] == "123" && attributes["n"] == 123, "{attributes}");
    frames
        .iter()
        .enumerate()
        .for_each(|(second, bytes)| assert_frame(&target, &format!("time={second}"), bytes));
}
