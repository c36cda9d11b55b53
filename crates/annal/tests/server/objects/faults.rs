//! Kills, damage and moved files never turn into wrong bytes or an empty success.

use std::fs;
use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use annal_testkit::{Process, folder_bytes, wait_for};

use super::*;
use crate::{BINARY, assert_error, files_under, start};

fn serve(data: &std::path::Path, flags: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(["serve", "--listen", annal_testkit::ANY_PORT, "--data"]).arg(data).args(flags);
    command.env_remove("ANNAL_TOKEN");
    command
}

#[test]
fn a_kill_amid_uploads_keeps_every_acknowledged_frame() {
    let (mut annal, acknowledged) = (start(&[]), Mutex::new(Vec::new()));
    let frame = |second: usize| noise(second, [50_000, 120_000, 1_000_000, 2_200_000][second / 4 % 4]);
    for round in 1..=3 {
        let client = Client::new(annal.url());
        thread::scope(|scope| {
            for camera in 0..4 {
                let (client, acknowledged) = (&client, &acknowledged);
                scope.spawn(move || {
                    for second in (round * 100_000 + camera..).step_by(4) {
                        let url = format!("{CAMERA}?time={second}&attr.second={second}");
                        let Ok(reply) = client.try_send("PUT", &url, &[], &frame(second)) else { return };
                        reply.expect_success();
                        acknowledged.lock().unwrap().push(second);
                    }
                });
            }
            wait_for("uploads", || (acknowledged.lock().unwrap().len() >= 25 * round).then_some(()));
            annal.kill();
        });
        annal.restart();
        let listed = history(&annal, &[]);
        let listed =
            Vec::from_iter(listed.iter().map(|it| it["v"]["attrs"]["second"].as_u64().unwrap() as usize));
        assert!(acknowledged.lock().unwrap().iter().all(|second| listed.contains(second)));
        listed.iter().for_each(|&second| assert_frame(&annal, &format!("time={second}"), &frame(second)));
    }
}

#[test]
fn a_kill_amid_compaction_keeps_the_frames_that_were_not_deleted() {
    for delay_millis in [0, 2, 5, 10, 20, 40] {
        let mut annal = start(&[]);
        let (frames, client) = (put_frames(&annal, &[1_000_000; 3]), Client::new(annal.url()));
        let delete = format!("/api/v1/history?path={SERIES}&start=1&end=2");
        annal.try_send("DELETE", &delete, &[], &[]).unwrap().expect_success();
        thread::scope(|scope| {
            scope.spawn(|| client.try_send("POST", "/api/v1/admin/compact", &[], &[]));
            thread::sleep(Duration::from_millis(delay_millis));
            annal.kill();
        });
        annal.restart();
        assert_frame(&annal, "time=0", &frames[0]);
        assert_frame(&annal, "time=2", &frames[2]);
        assert_eq!(get(&annal, "time=1").status, 404);
    }
}

#[test]
fn an_emptied_manifest_is_never_an_empty_store() {
    for is_flushed in [false, true] {
        let mut annal = start(&[]);
        let frames = put_frames(&annal, &[50_000, 120_000, 1_000_000]);
        if is_flushed {
            annal.flush();
        }
        annal.kill();
        let manifest = annal.data().join("manifest");
        let intact = fs::read(&manifest).unwrap();
        fs::write(&manifest, "").unwrap();
        let output = serve(annal.data(), &[]).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("manifest"));
        fs::write(&manifest, intact).unwrap();
        annal.restart();
        frames
            .iter()
            .enumerate()
            .for_each(|(second, frame)| assert_frame(&annal, &format!("time={second}"), frame));
    }
}

#[test]
fn a_flipped_byte_fails_only_the_reads_that_need_it() {
    let mut annal = start(&[]);
    let frames = put_frames(&annal, &[200_000, 4_000_000, 200_000]);
    annal.stop();
    let mut flipped = 0;
    for pack in files_under(&annal.data().join("packs")) {
        let mut bytes = fs::read(&pack).unwrap();
        for trace in [&frames[0][70_000..70_016], &frames[1][3_000_000..3_000_016]] {
            let Some(place) = bytes.windows(trace.len()).position(|window| window == trace) else { continue };
            bytes[place] ^= 1;
            flipped += 1;
        }
        fs::write(&pack, bytes).unwrap();
    }
    assert_eq!(flipped, 2);
    annal.restart();
    let range = |range| send(&annal, "GET", "time=1", &[("Range", range)], &[]);
    assert_error(&get(&annal, "time=0"), 500, "damaged");
    assert_error(&range("bytes=3000000-3000000"), 500, "damaged");
    assert!(range("bytes=0-999").body == frames[1][..1000]);
    for query in ["time=1", "start=1"] {
        assert!(
            annal.try_send("GET", &format!("{CAMERA}?{query}"), &[], &[]).is_err(),
            "{query} looked whole"
        );
    }
    let in_http_10 = |query: &str| {
        let mut stream = TcpStream::connect(annal.address()).unwrap();
        write!(stream, "GET {CAMERA}?{query} HTTP/1.0\r\n\r\n").unwrap();
        std::io::copy(&mut stream, &mut std::io::sink())
    };
    assert!(in_http_10("start=1").is_err() && in_http_10("start=2").unwrap() > 200_000);
    assert_frame(&annal, "time=2", &frames[2]);
}

#[test]
fn packs_may_lie_elsewhere_and_the_threshold_may_change() {
    let [data, volume] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let restart = |threshold: &str| {
        let flags = ["--objects-dir", volume.path().to_str().unwrap(), "--object-threshold", threshold];
        Process::start(&mut serve(data.path(), &flags), "/-/ready")
    };
    let frames = put_frames(&restart("100KB"), &[50_000, 300_000]);
    for (threshold, packed_bytes) in [("100KB", 300_000), ("10KB", 350_000), ("1MB", 0)] {
        let mut annal = restart(threshold);
        annal.post("/api/v1/admin/compact", &[], &[]).expect_success();
        let on_volume = folder_bytes(volume.path());
        assert!((packed_bytes..packed_bytes + 45_000).contains(&on_volume), "{threshold}: {on_volume}");
        assert_eq!(annal.metric("annal_packs") > 0.0, packed_bytes > 0);
        assert_frame(&annal, "time=0", &frames[0]);
        assert_frame(&annal, "time=1", &frames[1]);
        annal.stop();
    }
}
