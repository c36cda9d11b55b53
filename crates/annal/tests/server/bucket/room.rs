//! Writers that are short of room, or have their packs elsewhere.

use annal_testkit::{Annal, Minio, folder_bytes, wait_for};
use tempfile::TempDir;

use super::readers::{reader, unwarned};
use super::{NO_CACHE, data_keys, writer};
use crate::keeping::{frames, put_frame};
use crate::life_cycle::full_disk::Volume;
use crate::{assert_error, files_under};

const SCAN_BYTES: usize = 300_000;

fn url(second: usize) -> String {
    format!("/api/v1/objects/root.scan?time={second}")
}

fn put_scan(annal: &Annal, second: usize) -> annal_testkit::Reply {
    annal.try_send("PUT", &url(second), &[], &vec![second as u8; SCAN_BYTES]).unwrap()
}

fn has_scan(annal: &Annal, second: usize) -> bool {
    unwarned(|| annal.get(&url(second))).body == vec![second as u8; SCAN_BYTES]
}

#[test]
fn packs_in_another_folder_are_shipped_evicted_and_restored() {
    let (minio, [first, second]) = (Minio::start(), [(); 2].map(|()| TempDir::new().unwrap()));
    let flag = |folder: &TempDir| format!("--objects-dir={}", folder.path().display());
    let (mut a, reader) = (writer(&minio, "a", &[NO_CACHE, &flag(&first)]), reader(&minio, &[]));
    (1..4).for_each(|second| put_frame(&a, second));
    unwarned(|| reader.get("/api/v1/labels"));
    assert_eq!(frames(&reader), [1, 2, 3]);
    a.in_every_state(|a, state| assert_eq!(frames(a), [1, 2, 3], "{state}"));
    a.stop();
    assert!(folder_bytes(first.path()) < 100_000);

    for flags in [&[&*flag(&second)][..], &[]] {
        let mut restored = writer(&minio, "a", flags);
        assert_eq!(frames(&restored), [1, 2, 3]);
        restored.stop();
    }
    assert!(!files_under(second.path()).is_empty());
}

#[test]
fn a_quota_counts_evicted_files_and_frees_their_keys() {
    let minio = Minio::start();
    let flags = [NO_CACHE, "--quota=4MB", "--s3-grace-seconds=0"];
    let a = writer(&minio, "a", &flags);
    let refused = (0..20).map(|second| (a.flush(), put_scan(&a, second)).1).find(|it| it.status >= 400);
    assert_error(&refused.unwrap(), 503, "quota");

    let b = writer(&minio, "b", &[&flags[..], &["--when-full=drop-oldest"]].concat());
    for second in 100..130 {
        wait_for("room", || (put_scan(&b, second).status < 300).then_some(()));
        b.flush();
    }
    let packs = || data_keys(&minio, "b").iter().filter(|key| key.starts_with("packs")).count();
    wait_for("the sweep", || (packs() * SCAN_BYTES <= 4_000_000).then_some(()));
    let reader = reader(&minio, &[]);
    assert!(has_scan(&reader, 0) && !has_scan(&reader, 100) && has_scan(&reader, 129));
}

#[test]
fn a_disk_that_an_outage_has_filled_is_freed_by_shipping() {
    let (mut minio, data) = (Minio::start(), TempDir::new().unwrap());
    let Some(volume) = Volume::mount(data.path()) else { return };
    let flags = ["--s3", &minio.s3_url("plant"), "--node=a", "--ship-seconds=1"];
    let mut a = volume.start_through(minio.command("nsenter"), data, &flags);
    minio.kill();
    let taken = (0..100).find(|&second| put_scan(&a, second).status >= 400).unwrap();
    assert_error(&put_scan(&a, taken), 503, "is full");
    minio.restart();
    // Twice what the volume holds.
    for second in taken..110 {
        wait_for("room", || (put_scan(&a, second).status < 300).then_some(()));
    }
    a.stop();
    let reader = reader(&minio, &[]);
    assert!((0..110).all(|second| has_scan(&reader, second)));
}
