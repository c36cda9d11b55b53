//! A manifest that is rebuilt from the other files gives the same store.

use std::time::Duration;

use annal_model::{TimeRange, Timestamp};
use annal_store::disk::SimulatedDisk;
use annal_store::{Keep, OnConflict, Options, Result, Retention, Store};

use crate::frames::*;
use crate::stock::{open, options, *};
use crate::support::*;

const MANIFEST: &str = "/data/manifest";

#[test]
fn a_lost_emptied_or_stale_manifest_is_rebuilt() {
    let sound = SimulatedDisk::new(1);
    let store = Store::open(ROOT, Options { storage_groups: Some(3), ..options(&sound) }).unwrap();
    let (stale, before) = (bytes_of(&sound, MANIFEST.as_ref()), stock(&store));
    for fault in 0..4 {
        let disk = copy_of(&sound, 1);
        match fault {
            0 => lose(&disk, MANIFEST),
            1 => put_file(&disk, MANIFEST.as_ref(), &[]),
            2 => put_file(&disk, MANIFEST.as_ref(), &stale),
            _ => [MANIFEST, "/data/ledger"].into_iter().for_each(|path| lose(&disk, path)),
        }
        assert!(Store::open(ROOT, options(&disk)).is_err() && !check(&disk).damage.is_empty());
        assert!(repair(&disk).is_lossless());
        let rebuilt = open(&disk);
        let figures = |store: &Store| (store.stats().segments, store.stats().packs, store.storage_groups());
        assert_eq!(figures(&rebuilt), figures(&store));
        assert!(put(&rebuilt, 0, 99, 10, OnConflict::Refuse).is_err(), "objects are still guarded");
        drop(rebuilt);
        assert!(sound_data(&disk, &folder(&disk, ROOT)) == before);
    }
}

#[test]
fn a_start_on_a_manifest_from_before_a_compaction_removes_nothing() {
    for has_ledger in [true, false] {
        let (disk, before) = stocked_disk();
        open(&disk).flush().unwrap();
        let stale = bytes_of(&disk, MANIFEST.as_ref());
        open(&disk).compact().unwrap();
        put_file(&disk, MANIFEST.as_ref(), &stale);
        (!has_ledger).then(|| lose(&disk, "/data/ledger"));
        let files = disk.files();
        assert!(Store::open(ROOT, options(&disk)).is_err() && disk.files() == files);
        assert!(repair(&disk).is_lossless() && sound_data(&disk, &folder(&disk, ROOT)) == before);
    }
}

/// One of a run of writes, deletes, flushes and merges.
fn act(store: &Store, seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (series, second) =
        (sensor(random.u64(..3)), random.i64(..=10).rem_euclid(3) * 86_400 + random.i64(0..10));
    let range = TimeRange { first: Timestamp(second * SECOND), last: Timestamp((second + 3) * SECOND) };
    match random.u8(..12) {
        0..4 => write(store, &series, readings(seed, second..second + 5)),
        4..6 => put(store, second * SECOND, seed as i64, 300, OnConflict::Overwrite).map(drop),
        6 => store.delete(&[store.series(&series)?], range),
        7 => store.delete(&[store.series(&named(CAMERA))?], range),
        8 | 9 => store.flush(),
        10 => store.flush().and_then(|()| store.maintain()),
        _ => store.compact(),
    }
}

#[test]
fn after_a_power_cut_at_any_step_a_rebuild_gives_what_a_start_would() {
    for seed in 0..60 {
        let (disk, mut random) = (SimulatedDisk::new(seed), fastrand::Rng::with_seed(seed));
        let tuning = annal_store::Tuning { sparse_samples: 4, ..Default::default() };
        let store =
            Store::open(ROOT, Options { object_threshold_bytes: 100, tuning, ..options(&disk) }).unwrap();
        let mut readers = Vec::new();
        disk.halt_after(random.u64(20..700));
        // Running reads keep replaced files on the disk.
        while act(&store, random.u64(..)).is_ok() {
            readers.extend((random.u8(..12) == 0).then(|| store.timeline()));
            readers.retain(|_| random.u8(..12) > 0);
        }
        let disk = disk.cut_power();
        let expected = everything(&open(&copy_of(&disk, 1)));
        lose(&disk, MANIFEST);
        (seed % 3 == 0).then(|| lose(&disk, "/data/ledger"));
        println!("seed {seed}: {}", repair(&disk));
        assert!(sound_data(&disk, &folder(&disk, ROOT)) == expected, "seed {seed}");
    }
}

#[test]
fn deleted_erased_and_expired_data_stays_away_even_if_its_files_come_back() {
    for way in ["delete", "erase", "expire"] {
        let disk = SimulatedDisk::new(1);
        let mut store = open(&disk);
        put_all(&store, 0..2, PACKED_BYTES);
        write(&store, &sensor(0), readings(0, 0..100)).and_then(|()| store.flush()).unwrap();
        let mut old_files = contents(&disk);
        old_files.retain(|path, _| path.extension().is_some_and(|it| it == "seg" || it == "pack"));
        let ids = [sensor(0), named(CAMERA)].map(|series| store.series(&series).unwrap());
        if way == "expire" {
            drop(store);
            let retention =
                Retention { default: Keep::For(Duration::from_secs(86_400)), ..Retention::default() };
            store = Store::open(ROOT, Options { retention, ..options(&disk) }).unwrap();
        } else {
            store.delete(&ids, TimeRange::ALL).unwrap();
        }
        (way == "erase").then(|| store.erase(&ids, TimeRange::ALL).unwrap());
        store.compact().unwrap();
        assert_eq!((store.stats().segments, store.stats().packs), (0, 0));
        drop(store);
        old_files.iter().for_each(|(path, bytes)| put_file(&disk, path, bytes));
        lose(&disk, MANIFEST);
        assert!(repair(&disk).is_lossless() && sound_data(&disk, &folder(&disk, ROOT)).is_empty(), "{way}");
    }
}
