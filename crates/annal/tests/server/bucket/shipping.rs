//! What reaches the bucket and when, and what comes back from it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use annal_testkit::{Annal, Client, Minio, wait_for};
use rustix::process::Signal;

use super::readers::reader;
use super::{FLUSH, NO_CACHE, data_files, data_keys, node, refuses_to_serve, succeeds, writer};
use crate::keeping::{frames, put_frame};
use crate::{assert_error, series, write_noise};

/// Waits until the writer says that all that has been acknowledged is shipped.
fn wait_until_shipped(annal: &Annal) {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    wait_for("a shipment", || (annal.metric("annal_s3_shipped_timestamp_seconds") > now).then_some(()));
}

#[test]
fn a_lost_node_comes_back_from_the_bucket_alone() {
    let minio = Minio::start();
    let mut lost = writer(&minio, "a", &["--storage-groups=3"]);
    let before = node(&minio, "a");
    assert!(before["is_live"] == true && before["url"] == lost.url() && before["storage_groups"] == 3);
    let mut data = write_noise(&lost, 20, 500);
    // Together these need an upload in parts.
    (0..24).for_each(|second| put_frame(&lost, second));
    lost.flush();
    let delete = "/api/v1/history?path=root.cam.frame&start=2&end=22";
    lost.try_send("DELETE", delete, &[], &[]).unwrap().expect_success();
    lost.flush();
    lost.write(&series("unshipped", [(1, 1.0)])).expect_success();
    lost.kill();

    let mut restored = writer(&minio, "a", &[]);
    assert_ne!(node(&minio, "a")["epoch"], before["epoch"]);
    let later = series("later", [(2, 2.0)]);
    restored.write(&later).expect_success();
    put_frame(&restored, 25);
    data.extend(later);
    let check = |annal: &Annal, state: &str| {
        assert!(annal.read_all() == data && frames(annal) == [0, 1, 22, 23, 25], "{state}");
        assert_eq!(annal.metric("annal_damage_found_total"), 0.0, "{state}");
    };
    let epoch = node(&minio, "a")["epoch"].clone();
    restored.in_every_state(check);
    restored.stop();
    assert!(node(&minio, "a")["is_live"] == false && node(&minio, "a")["epoch"] == epoch);
    succeeds(&minio, restored.data(), &["check"]);
    refuses_to_serve(&minio, lost.data(), &["--s3", &minio.s3_url("plant"), "--node=a"], "taken by another");
    check(&writer(&minio, "a", &[]), "after a second loss");
}

#[test]
fn frames_that_keep_arriving_are_shipped_unasked() {
    let minio = Minio::start();
    let mut lost = writer(&minio, "a", &["--ship-seconds=1", NO_CACHE]);
    let (client, acknowledged, is_done) =
        (Client::new(lost.url()), AtomicUsize::new(0), AtomicBool::new(false));
    let least = std::thread::scope(|scope| {
        scope.spawn(|| {
            for second in (0..400).take_while(|_| !is_done.load(SeqCst)) {
                put_frame(&client, second);
                acknowledged.store(second + 1, SeqCst);
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let least = wait_for("frames", || Some(acknowledged.load(SeqCst)).filter(|&count| count > 5));
        wait_until_shipped(&lost);
        is_done.store(true, SeqCst);
        least
    });
    lost.kill();
    let found = frames(&writer(&minio, "a", &[]));
    assert!(found.len() >= least && found.iter().copied().eq(0..found.len()), "{least} {found:?}");
}

#[test]
fn writes_go_on_through_an_outage_and_shipping_catches_up() {
    let mut minio = Minio::start();
    let mut annal = writer(&minio, "a", &["--ship-seconds=1", NO_CACHE]);
    let mut data = write_noise(&annal, 4, 2000);
    put_frame(&annal, 1);
    annal.flush();
    // The files are open from here on, so it is their reads that fail.
    assert_eq!(frames(&annal), [1]);
    minio.kill();
    let during = series("during", [(10_000_000, 1.0)]);
    annal.write(&during).expect_success();
    data.extend(during);
    assert_error(&annal.get("/api/v1/history?match=noise_0001"), 503, "s3://annal/plant");
    assert_error(&annal.post(FLUSH, &[], &[]), 503, "not shipped");
    assert_error(&annal.get("/api/v1/objects/root.cam.frame?time=1"), 503, "s3://annal/plant");
    assert_eq!(annal.metric("annal_damage_found_total"), 0.0);
    assert!(!annal.end_with(Signal::TERM).success() && annal.log().contains("only in the data folder"));

    annal.restart();
    let later = series("after_a_restart", [(20_000_000, 2.0)]);
    annal.write(&later).expect_success();
    data.extend(later);
    wait_for("a failure", || (annal.metric("annal_s3_failures_total") > 0.0).then_some(()));
    minio.restart();
    wait_until_shipped(&annal);
    assert_eq!(node(&minio, "a")["url"], annal.url());
    annal.stop();
    let restored = writer(&minio, "a", &[]);
    assert!(restored.read_all() == data && frames(&restored) == [1]);
}

#[test]
fn replaced_files_leave_the_bucket_after_the_grace_or_an_erase() {
    let minio = Minio::start();
    let mut annal = writer(&minio, "a", &["--s3-grace-seconds=900"]);
    for second in [1, 2] {
        put_frame(&annal, second);
        annal.flush();
    }
    let before = data_keys(&minio, "a");
    annal.compact();
    annal.stop();
    annal.restart();
    annal.flush();
    assert!(before.iter().all(|key| data_keys(&minio, "a").contains(key)));
    assert!(before.iter().any(|key| !data_files(&annal).contains(key)));

    let erase = [("where", "second=1"), ("path", "root.cam.frame"), ("start", "0"), ("end", "9")];
    assert_eq!(annal.post_form("/api/v1/admin/erase", &erase).expect_success().json()["count"], 1);
    assert_eq!(data_keys(&minio, "a"), data_files(&annal));
    put_frame(&annal, 5);
    annal.flush();
    annal.compact();
    annal.stop();

    let before = data_keys(&minio, "a");
    let hasty = writer(&minio, "a", &["--s3-grace-seconds=1"]);
    assert_ne!(before, data_files(&hasty));
    wait_for("the sweep", || (data_keys(&minio, "a") == data_files(&hasty)).then_some(()));
    assert_eq!(frames(&hasty), [2, 5]);
}

#[test]
fn more_than_a_thousand_keys() {
    const OBJECTS: usize = 1010;
    let (minio, flags) = (Minio::start(), ["--pack-size=1", "--object-threshold=1"]);
    let url = |second: usize| format!("/api/v1/objects/root.scan?time={second}");
    let mut annal = writer(&minio, "a", &flags);
    for second in 0..OBJECTS {
        annal
            .try_send("PUT", &url(second), &[], format!("scan {second}").as_bytes())
            .unwrap()
            .expect_success();
    }
    annal.stop();
    assert!(data_keys(&minio, "a").len() > OBJECTS);
    annal.restart();
    annal.flush();
    // A key that the listing had missed would have been sent again.
    assert!(
        annal.metric("annal_s3_sent_bytes_total") < 200_000.0
            && annal.metric("annal_s3_requests_total") < 100.0
    );
    annal.stop();
    for other in [writer(&minio, "a", &flags), reader(&minio, &[])] {
        for second in (0..OBJECTS).step_by(21) {
            assert_eq!(other.get(&url(second)).expect_success().text(), format!("scan {second}"));
        }
    }
}

#[test]
fn the_grace_goes_on_while_a_writer_is_stopped() {
    let minio = Minio::start();
    let mut annal = writer(&minio, "a", &["--s3-grace-seconds=3"]);
    for second in [1, 2] {
        put_frame(&annal, second);
        annal.flush();
    }
    annal.compact();
    // Unless the machine is busy, no run lasts for the grace.
    wait_for("the sweep", || {
        annal.stop();
        annal.restart();
        (data_keys(&minio, "a") == data_files(&annal)).then_some(())
    });
    assert_eq!(frames(&annal), [1, 2]);
}

#[test]
fn flush_in_sql_ships() {
    let minio = Minio::start();
    let annal = writer(&minio, "a", &[]);
    annal.flush();
    put_frame(&annal, 1);
    annal.post("/rest/v2/nonQuery", &[], br#"{"sql": "FLUSH"}"#).expect_success();
    assert!(data_files(&annal).len() == 2 && data_keys(&minio, "a") == data_files(&annal));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let (minio, folder) = (Minio::start(), tempfile::tempdir().unwrap());
    let url = minio.s3_url("plant");
    for (flags, mentions) in [
        (&["--s3", &url][..], "--node NAME"),
        (&["--node=a"], "give --s3"),
        (&["--s3", &url, "--node=../a"], "a node's name"),
        (&["--s3=annal", "--node=a"], "s3://BUCKET/PREFIX"),
        (&["--s3=s3://absent/plant", "--node=a"], "no such bucket"),
        (&["--s3", &url, "--node=a", "--advertise-url=historian:9201"], "advertise_url"),
    ] {
        refuses_to_serve(&minio, folder.path(), flags, mentions);
    }
    // A store there would stand in the way of a restore.
    assert!(crate::files_under(folder.path()).is_empty());
}
