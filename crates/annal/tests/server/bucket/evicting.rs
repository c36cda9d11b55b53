//! The local disk as a cache, and what the tools make of a folder with evicted files.

use annal_testkit::{Annal, Minio, folder_bytes, wait_for};

use super::{NO_CACHE, data_files, data_keys, node, refuses_to_serve, run, succeeds, writer};
use crate::keeping::{frames, put_frame};
use crate::{BINARY, assert_error, write_noise};

fn snapshot(annal: &Annal, name: &str) {
    annal.post_form("/api/v1/admin/snapshots", &[("name", name)]).expect_success();
}

#[test]
fn the_disk_holds_no_more_than_the_cache() {
    let minio = Minio::start();
    let mut annal = writer(&minio, "a", &["--cache-size=4MB", "--pack-size=1MB", "--scrub-rate=1GB"]);
    let data = write_noise(&annal, 10, 1000);
    (0..16).for_each(|second| put_frame(&annal, second));
    annal.flush();
    annal.in_every_state(|annal, state| {
        assert!(annal.read_all() == data && frames(annal).len() == 16, "{state}");
        assert!(folder_bytes(annal.data()) as f64 + annal.metric("annal_s3_cache_bytes") < 4.1e6, "{state}");
    });
    annal.post("/api/v1/admin/scrub", &[], &[]).expect_success();
    wait_for("the scrub", || (annal.metric("annal_scrub_left_bytes") == 0.0).then_some(()));
    for trouble in ["annal_damage_found_total", "annal_damaged_files", "annal_background_failures_total"] {
        assert_eq!(annal.metric(trouble), 0.0, "{trouble}");
    }
    annal.flush();
    assert!(annal.metric("annal_s3_evicted_bytes") > 9e6);

    // The bucket's copy stands in for a file that is removed.
    annal.stop();
    data_files(&annal).iter().for_each(|file| std::fs::remove_file(annal.data().join(file)).unwrap());
    annal.restart();
    annal.flush();
    assert!(annal.read_all() == data && frames(&annal).len() == 16);
}

#[test]
fn a_cold_read_fetches_only_what_it_needs() {
    let minio = Minio::start();
    let mut annal = writer(&minio, "a", &[]);
    write_noise(&annal, 100, 4000);
    annal.stop();
    let cold = writer(&minio, "a", &[]);
    let read = || {
        let reply = cold.get("/api/v1/history?match=noise_0050&start=0&end=86400").expect_success().json();
        assert_eq!(reply["series"][0]["samples"].as_array().unwrap().len(), 4000);
        cold.metric("annal_s3_read_requests_total")
    };
    let requests = read();
    assert!((1.0..=4.0).contains(&requests) && read() == requests, "{requests}");
    assert!(cold.metric("annal_s3_cache_bytes") < cold.metric("annal_segment_bytes") / 4.0);
}

#[test]
fn snapshots_keep_their_keys_and_copies_stand_alone() {
    let mut minio = Minio::start();
    let mut annal = writer(&minio, "a", &[NO_CACHE, "--s3-grace-seconds=0"]);
    (1..3).for_each(|second| put_frame(&annal, second));
    annal.flush();
    snapshot(&annal, "both");
    let kept = data_keys(&minio, "a");
    let erase = [("where", "second=1"), ("path", "root.cam.frame"), ("start", "0"), ("end", "9")];
    assert_eq!(
        annal.post_form("/api/v1/admin/erase", &erase).expect_success().json()["snapshots"][0],
        "both"
    );
    assert!(kept.iter().all(|key| data_keys(&minio, "a").contains(key) && !data_files(&annal).contains(key)));
    annal.stop();

    let [cloned, backups, restored] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let [clone_path, backups_path] = [&cloned, &backups].map(|it| it.path().to_str().unwrap());
    succeeds(&minio, annal.data(), &["snapshot", "clone", "both", "--to", clone_path]);
    succeeds(&minio, annal.data(), &["backup", backups_path]);
    succeeds(&minio, annal.data(), &["check", "--snapshot", "both"]);
    let epoch = node(&minio, "a")["epoch"].clone();
    succeeds(&minio, annal.data(), &["snapshot", "restore", "both"]);
    annal.restart();
    annal.flush();
    assert!(frames(&annal) == [1, 2] && node(&minio, "a")["epoch"] != epoch);
    annal.stop();
    assert_eq!(frames(&writer(&minio, "a", &[])), [1, 2]);

    minio.kill();
    succeeds(&minio, restored.path(), &["restore", backups_path]);
    let alone = |folder| Annal::start_with(std::process::Command::new(BINARY), folder, &[]);
    assert!(frames(&alone(cloned)) == [1, 2] && frames(&alone(restored)) == [2]);
}

#[test]
fn without_its_bucket_an_evicted_file_is_never_taken_for_damage() {
    let mut minio = Minio::start();
    let mut annal = writer(&minio, "a", &[NO_CACHE]);
    put_frame(&annal, 1);
    annal.stop();
    refuses_to_serve(&minio, annal.data(), &[], "--s3 s3://annal/plant --node a");
    minio.kill();
    let (is_success, text) = run(&minio, annal.data(), &["check", "--repair"]);
    assert!(
        !is_success && text.contains("evicted files") && !annal.data().join("damaged").exists(),
        "{text}"
    );
    minio.restart();
    annal.restart();
    assert_eq!(frames(&annal), [1]);

    // A folder that is cut loose still gives up what it alone has.
    put_frame(&annal, 2);
    annal.kill();
    std::fs::remove_file(annal.data().join("bucket")).unwrap();
    let loose = crate::keeping::serve(annal.data().to_str().unwrap(), &[]);
    assert_error(&loose.get("/api/v1/objects/root.cam.frame?time=1"), 503, "evicted");
    loose.get("/api/v1/objects/root.cam.frame?time=2").expect_success();
    assert_eq!(loose.metric("annal_damage_found_total"), 0.0);
}
