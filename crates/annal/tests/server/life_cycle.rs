//! Acknowledged writes outlast signals, crashes, a full disk and damage to their neighbours.

mod bad_disk;
pub mod full_disk;
mod kills;

use std::fs;
use std::io::Write;
use std::path::Path;

use annal_model::Labels;
use annal_testkit::remote::{V1_HEADERS, query, request_v1, snappy};
use annal_testkit::{Client, Data, Reply, floats, wait_for};
use annal_wire::prompb::MatcherType;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use crate::{
    READ, WRITE, assert_error, begin_post, files_under, series, start, status_of, streamed_read, write_noise,
};

const FRAMES: &str = "root.road.cam1.frame";

fn noise(seed: u64, size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn put_frame(annal: &Client, second: u64, size_bytes: usize) -> Reply {
    let path = format!("/api/v1/objects/{FRAMES}?time={second}");
    annal.try_send("PUT", &path, &[], &noise(second, size_bytes)).unwrap()
}

/// The frames of these seconds are stored, and no others.
#[track_caller]
fn assert_frames(annal: &Client, seconds: impl IntoIterator<Item = u64>, size_bytes: usize) {
    let listed = annal.get(&format!("/api/v1/history?path={FRAMES}")).expect_success().json();
    let listed = listed["series"][0]["samples"].as_array().unwrap().iter();
    let found = listed.map(|sample| annal.get(sample["v"]["url"].as_str().unwrap()).body);
    assert!(found.eq(seconds.into_iter().map(|second| noise(second, size_bytes))), "the frames differ");
}

fn flip_byte(path: &Path, offset: u64) -> Vec<u8> {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset as usize] ^= 0xff;
    fs::write(path, &bytes).unwrap();
    bytes
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[test]
fn a_signal_lets_the_request_in_progress_finish() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut annal = start(&[]);
        let data = series("m", [(1, 1.0)]);
        let body = snappy(&request_v1(&data));
        let mut stream = begin_post(&annal, WRITE, body.len(), &body[..5]);
        wait_for("the request", || (annal.metric("annal_receiving_bytes") > 0.0).then_some(()));
        kill_process(Pid::from_raw(annal.id() as i32).unwrap(), signal).unwrap();
        wait_for("the signal", || annal.log().contains("stopping").then_some(()));

        stream.write_all(&body[5..]).unwrap();
        assert_eq!(status_of(&stream), 204);
        annal.stop();
        annal.restart();
        assert_eq!(annal.read_all(), data);
    }
}

#[test]
fn a_full_disk_is_a_503_until_space_returns() {
    let mut annal = start(&[]);
    let hundred_from =
        |first: i64| series("m", (first..first + 100).map(|time| (time, (time as f64).sqrt())));
    let id = Pid::from_raw(annal.id() as i32);
    let limit_files = |current| prlimit(id, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    annal.write(&hundred_from(0)).expect_success();
    let log_bytes = fs::metadata(files_under(&annal.data().join("log")).last().unwrap()).unwrap().len();

    // The first attempt ends in the middle of its record, and the second finds no room for a new file.
    for limit_bytes in [log_bytes + 100, 0] {
        limit_files(Some(limit_bytes));
        assert_error(&annal.write(&hundred_from(100)), 503, "log");
        assert_eq!(annal.read_all(), hundred_from(0));
    }
    limit_files(None);
    annal.write(&hundred_from(100)).expect_success();
    let all = series("m", (0..200).map(|time| (time, (time as f64).sqrt())));
    annal.in_every_state(|annal, state| assert_eq!(annal.read_all(), all, "{state}"));
}

#[test]
fn a_flipped_byte_in_the_log_costs_one_record() {
    let mut annal = start(&[]);
    let log_folder = annal.data().join("log");
    let ends = [1, 2, 3].map(|time| {
        annal.write(&series("m", [(time, 1.0)])).expect_success();
        fs::metadata(files_under(&log_folder).last().unwrap()).unwrap().len()
    });
    annal.kill();
    let log = files_under(&log_folder).pop().unwrap();
    let damaged = flip_byte(&log, ends[0] + 20);

    annal.restart();
    let report = annal.log();
    assert!(report.lines().any(|line| line.contains(file_name(&log)) && line.contains(&ends[0].to_string())));
    annal.in_every_state(|annal, state| {
        assert_eq!(annal.read_all(), series("m", [(1, 1.0), (3, 1.0)]), "{state}")
    });
    assert!(files_under(annal.data()).iter().any(|file| fs::read(file).unwrap() == damaged));
}

#[test]
fn an_empty_log_file_costs_only_itself() {
    let mut annal = start(&[]);
    for time in [1, 2] {
        annal.write(&series("m", [(time, 1.0)])).expect_success();
        annal.kill();
        if time == 1 {
            annal.restart();
        }
    }
    let emptied = files_under(&annal.data().join("log")).pop().unwrap();
    fs::write(&emptied, []).unwrap();

    annal.restart();
    assert!(annal.log().contains(file_name(&emptied)));
    annal.write(&series("m", [(3, 1.0)])).expect_success();
    annal.in_every_state(|annal, state| {
        assert_eq!(annal.read_all(), series("m", [(1, 1.0), (3, 1.0)]), "{state}")
    });
}

#[test]
fn a_read_of_a_damaged_segment_never_passes_for_whole() {
    let mut annal = start(&[]);
    write_noise(&annal, 40, 10_000);
    annal.compact();
    annal.stop();
    let [segment] = files_under(&annal.data().join("segments")).try_into().unwrap();
    let length = fs::metadata(&segment).unwrap().len();

    flip_byte(&segment, length * 3 / 4);
    annal.restart();
    assert!(annal.try_send("POST", READ, V1_HEADERS, &streamed_read()).is_err());
    assert_eq!(annal.metric(r#"annal_failed_requests_total{reason="damaged"}"#), 1.0);
    annal.stop();

    flip_byte(&segment, length / 8);
    annal.restart();
    assert_error(&annal.post(READ, V1_HEADERS, &streamed_read()), 500, file_name(&segment));
    let unharmed = annal.read(query(&[("__name__", MatcherType::Equal, "noise_0020")], 0, i64::MAX));
    assert_eq!(unharmed.values().map(|samples| samples.len()).collect::<Vec<_>>(), [10_000]);
}

#[test]
fn many_series_come_back_from_three_crashes_in_the_same_memory() {
    let mut annal = start(&["--memory", "256MiB"]);
    let host = |host: i64, rounds: std::ops::Range<i64>| -> Data {
        let point = |point: i64| {
            let labels =
                Labels::from([("__name__", "m"), ("host", &host.to_string()), ("point", &point.to_string())]);
            (labels, floats(rounds.clone().map(|round| (round * 1000, (host * point + round) as f64))))
        };
        (0..2000).map(point).collect()
    };
    for round in 0..3 {
        (0..100).for_each(|index| drop(annal.write(&host(index, round..round + 1)).expect_success()));
        let peak_before = annal.peak_memory_bytes();
        annal.kill();
        annal.restart();
        let peak_after = annal.peak_memory_bytes();
        assert!(
            peak_before < 256 << 20 && peak_after < peak_before * 11 / 10,
            "{peak_before}, then {peak_after}"
        );
    }
    assert!(annal.read_all() == (0..100).flat_map(|index| host(index, 0..3)).collect());
}
