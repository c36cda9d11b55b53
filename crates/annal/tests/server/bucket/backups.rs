//! Backups to a bucket.

use annal_testkit::{Annal, Minio, wait_for};
use tempfile::TempDir;

use super::{NO_CACHE, run, succeeds, writer};
use crate::keeping::{frames, put_frame};
use crate::{BINARY, files_under, series, start, write_noise};

const BACKUPS: &str = "s3://annal/kept";

fn restored(minio: &Minio) -> Annal {
    let data = TempDir::new().unwrap();
    succeeds(minio, data.path(), &["restore", BACKUPS]);
    Annal::start_with(minio.command(BINARY), data, &[])
}

#[test]
fn a_store_comes_back_from_its_backups_in_a_bucket() {
    let (minio, mut annal) = (Minio::start(), start(&[]));
    let mut data = write_noise(&annal, 10, 1000);
    // A pack of several parts.
    (0..30).for_each(|second| put_frame(&annal, second));
    annal.flush();
    succeeds(&minio, annal.data(), &["backup", BACKUPS, "--url", annal.url()]);
    let later = series("later", [(1, 2.0)]);
    annal.write(&later).expect_success();
    data.extend(later);
    annal.stop();
    let (is_success, text) = run(&minio, annal.data(), &["backup", BACKUPS, "--keep=1"]);
    assert!(is_success && text.contains("removed the backup 000001"), "{text}");
    assert_eq!(minio.keys("kept/backups/").len(), 1);
    succeeds(&minio, annal.data(), &["backup", BACKUPS, "--verify"]);
    let copy = restored(&minio);
    assert!(copy.read_all() == data && frames(&copy).len() == 30);

    let segment = files_under(&annal.data().join("segments")).remove(0);
    std::fs::write(&segment, "").unwrap();
    succeeds(&minio, annal.data(), &["check", "--repair", "--backup", BACKUPS]);
    annal.restart();
    assert!(annal.read_all() == data);

    let pack = minio.keys("kept/files/").into_iter().find(|key| key.ends_with(".pack")).unwrap();
    minio.put(&format!("annal/{pack}"), "");
    let (is_success, text) = run(&minio, annal.data(), &["backup", BACKUPS, "--verify"]);
    assert!(!is_success && text.contains(&pack) && text.contains("needed by 000002-"), "{text}");
    let (is_success, text) =
        run(&minio, annal.data(), &["backup", BACKUPS, "--recheck", "--url", annal.url()]);
    assert!(is_success && text.contains(&format!("{pack} was damaged")), "{text}");
    succeeds(&minio, annal.data(), &["backup", BACKUPS, "--verify"]);

    let listing = minio.keys("kept/backups/").remove(0);
    succeeds(&minio, annal.data(), &["backup", BACKUPS, "--url", annal.url()]);
    minio.put(&format!("annal/{listing}"), "");
    for flag in ["--list", "--keep=1"] {
        let (is_success, text) = run(&minio, annal.data(), &["backup", BACKUPS, flag, "--url", annal.url()]);
        assert!(!is_success && text.contains(&listing), "{text}");
    }
}

#[test]
fn a_writers_backup_stands_alone() {
    let minio = Minio::start();
    let mut annal = writer(&minio, "a", &[NO_CACHE]);
    let data = write_noise(&annal, 10, 1000);
    annal.stop();
    succeeds(&minio, annal.data(), &["backup", BACKUPS]);
    assert!(restored(&minio).read_all() == data);
}

#[test]
fn one_backup_runs_at_a_time_and_a_killed_one_holds_up_no_other() {
    let (minio, mut annal) = (Minio::start(), start(&[]));
    let data = write_noise(&annal, 1, 10);
    annal.stop();
    minio.put("annal/kept/lock", "first");
    let (is_success, text) = std::thread::scope(|scope| {
        let (second, mut beats) = (scope.spawn(|| run(&minio, annal.data(), &["backup", BACKUPS])), 0..);
        wait_for("the second backup", || {
            minio.put("annal/kept/lock", &format!("first {}", beats.next().unwrap()));
            second.is_finished().then_some(())
        });
        second.join().unwrap()
    });
    assert!(!is_success && text.contains("another backup is being made"), "{text}");
    assert!(minio.keys("kept/backups/").is_empty());
    succeeds(&minio, annal.data(), &["backup", BACKUPS]);
    assert!(minio.object("annal/kept/lock").is_empty() && restored(&minio).read_all() == data);
}

#[test]
fn a_wrong_place_is_named() {
    let (minio, mut annal) = (Minio::start(), start(&[]));
    annal.stop();
    for (arguments, mentions) in [
        (["backup", "s3://nowhere/kept"], "no such bucket"),
        (["backup", "gs://annal/kept"], "not s3://BUCKET/PREFIX"),
        (["restore", BACKUPS], "there is no backup in s3://annal/kept"),
    ] {
        let (is_success, text) = run(&minio, annal.data(), &arguments);
        assert!(!is_success && text.contains(mentions), "{text}");
    }
}
