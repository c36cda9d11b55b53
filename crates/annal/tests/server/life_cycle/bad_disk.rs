//! Syncs that fail or hang, by way of `sync_shim.rs`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;

use annal_testkit::{Annal, wait_for};
use tempfile::TempDir;

use super::{assert_frames, put_frame};
use crate::{BINARY, assert_error, series};

/// Gives the folder whose files set the faults off.
fn start_with_shim(flags: &[&str]) -> (Annal, TempDir) {
    let (faults, mut command) = (TempDir::new().unwrap(), Command::new(BINARY));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/server/life_cycle/sync_shim.rs");
    let (library, mut rustc) = (faults.path().join("shim.so"), Command::new("rustc"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).args([&library, &source]);
    assert!(rustc.status().unwrap().success());
    command.env("LD_PRELOAD", library).env("ANNAL_SYNC_FAULTS", faults.path());
    (Annal::start_with(command, TempDir::new().unwrap(), flags), faults)
}

#[test]
fn nothing_is_acknowledged_while_syncs_fail() {
    let (mut annal, faults) = start_with_shim(&[]);
    annal.write(&series("m", [(1, 1.0)])).expect_success();
    put_frame(&annal, 1, 200_000).expect_success();

    fs::write(faults.path().join("fail"), []).unwrap();
    for _ in 0..2 {
        assert_error(&annal.write(&series("m", [(2, 2.0)])), 503, "Input/output error");
        assert_error(&put_frame(&annal, 2, 200_000), 503, "Input/output error");
        assert_error(&annal.post("/api/v1/admin/flush", &[], &[]), 503, "Input/output error");
    }
    assert_eq!(annal.read_all(), series("m", [(1, 1.0)]));

    fs::remove_file(faults.path().join("fail")).unwrap();
    annal.write(&series("m", [(3, 3.0)])).expect_success();
    put_frame(&annal, 3, 200_000).expect_success();
    annal.in_every_state(|annal, state| {
        assert_eq!(annal.read_all(), series("m", [(1, 1.0), (3, 3.0)]), "{state}");
        assert_frames(annal, [1, 3], 200_000);
    });
}

#[test]
fn a_disk_that_hangs_holds_up_no_read_and_gathers_no_backlog() {
    let (mut annal, faults) = start_with_shim(&["--memory", "64MiB", "--stall-seconds", "2"]);
    annal.write(&series("m", [(0, 0.0)])).expect_success();
    put_frame(&annal, 0, 200_000).expect_success();
    annal.flush();
    let peak_before = annal.peak_memory_bytes();

    fs::write(faults.path().join("hang"), []).unwrap();
    thread::scope(|scope| {
        let first = scope.spawn(|| annal.write(&series("m", [(1, 1.0)])));
        wait_for("the sync", || faults.path().join("hanging").exists().then_some(()));
        let (annal, many) = (&annal, || series("m", (2..20_000).map(|time| (time, 2.0))));
        let others = (0..40).map(|index| {
            scope.spawn(move || {
                if index % 4 == 0 { put_frame(annal, index + 1, 50_000) } else { annal.write(&many()) }
            })
        });
        let replies: Vec<_> = Vec::from_iter(others).into_iter().map(|other| other.join()).collect();
        let (seen, peak) = (annal.read_all(), annal.peak_memory_bytes());
        assert_frames(annal, [0], 200_000);
        assert!(annal.metric("annal_failed_requests_total") >= 40.0);

        fs::remove_file(faults.path().join("hang")).unwrap();
        first.join().unwrap().expect_success();
        replies.into_iter().for_each(|reply| assert_error(&reply.unwrap(), 503, "retry"));
        assert_eq!(seen, series("m", [(0, 0.0)]));
        assert!(peak < peak_before + (64 << 20), "{peak_before}, then {peak}");
    });
    annal.in_every_state(|annal, state| {
        assert_eq!(annal.read_all(), series("m", [(0, 0.0), (1, 1.0)]), "{state}");
        assert_frames(annal, [0], 200_000);
    });
}
