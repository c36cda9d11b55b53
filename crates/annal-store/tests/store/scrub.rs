//! The background scrub finds rot, mends what parity can, and keeps to its pace.

use std::time::{Duration, Instant};

use annal_model::TimeRange;
use annal_store::{ScrubSettings, ScrubStatus, Scrubber, Store};

use crate::frames::*;
use crate::stock::{open, *};
use crate::support::*;

fn start(store: &Store, bytes_per_second: u64) -> Scrubber {
    Scrubber::start(store, ScrubSettings { bytes_per_second, interval: Duration::from_secs(3600) }).unwrap()
}

fn wait_until(scrubber: &Scrubber, is_reached: impl Fn(&ScrubStatus) -> bool) -> ScrubStatus {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match scrubber.status() {
            status if is_reached(&status) => return status,
            status => assert!(Instant::now() < deadline, "{status:?}"),
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn finish(scrubber: &Scrubber) -> ScrubStatus {
    wait_until(scrubber, |status| status.last_finished.is_some() && !status.is_running)
}

#[test]
fn it_finds_rot_mends_what_parity_can_and_remembers_the_rest() {
    let (disk, _) = stocked_disk();
    let [table, segment, pack] = ["catalog", "segments", "packs"].map(|folder| largest_in(&disk, folder));
    let (store, sound_table) = (open(&disk), bytes_of(&disk, &table));
    [&table, &segment, &pack, &"/data/manifest".into()]
        .into_iter()
        .for_each(|path| flip(&disk, path, 5000.min(disk.files()[path] - 1)));
    let cached_bytes = store.stats().cache_bytes;
    let found = |status: ScrubStatus| {
        let mut found = Vec::from_iter(status.findings.into_iter().map(|it| (it.path, it.is_mended)));
        found.sort();
        found
    };
    let expected = [(table.clone(), true), ("/data/manifest".into(), true), (pack, false), (segment, false)];
    assert_eq!(found(finish(&start(&store, 1 << 30))), expected);
    assert!(bytes_of(&disk, &table) == sound_table && store.stats().cache_bytes == cached_bytes);
    drop(store);

    let store = open(&disk);
    let status = start(&store, 1 << 30).status();
    assert!(status.read_bytes == 0 && found(status) == expected);
    drop(store);
    assert_eq!(repair(&disk).damage.len(), 2);
    assert!(finish(&start(&open(&disk), 1 << 30)).findings.is_empty());
}

#[test]
fn it_keeps_to_its_rate_and_goes_on_after_a_restart() {
    let (disk, _) = stocked_disk();
    let (store, started) = (open(&disk), Instant::now());
    let scrubber = start(&store, 400_000);
    wait_until(&scrubber, |status| status.read_bytes > 0 && status.checked_bytes > 40_000);
    scrubber.stop();
    let stopped = scrubber.status();
    assert!(started.elapsed() > Duration::from_millis(150));
    drop((scrubber, store));
    let store = open(&disk);
    let scrubber = start(&store, 1 << 30);
    let status = finish(&scrubber);
    assert_eq!(status.read_bytes, status.total_bytes - stopped.checked_bytes);
    scrubber.start_pass();
    assert_eq!(finish(&scrubber).read_bytes, status.read_bytes + status.total_bytes);
}

#[test]
fn it_does_not_hold_up_an_erase() {
    let disk = annal_store::disk::SimulatedDisk::new(1);
    let store = open(&disk);
    put_all(&store, 0..2, PACKED_BYTES);
    let scrubber = start(&store, 1000);
    wait_until(&scrubber, |status| status.is_running);
    delete(&store, [0]);
    store.erase(&[store.series(&named(CAMERA)).unwrap()], TimeRange::ALL).unwrap();
    assert!(!has_traces(&disk, 0));
}
