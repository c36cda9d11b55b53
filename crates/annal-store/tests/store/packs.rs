//! The life of packs: merging, rewriting, removing and erasing.

use std::time::Duration;

use annal_model::{TimeRange, Value};
use annal_store::OnConflict::{Overwrite, Refuse};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Error, Options, Store, Tuning};

use crate::frames::*;
use crate::support::*;

/// Packs under 1 MB are small.
fn open(disk: &SimulatedDisk) -> Store {
    let tuning = Tuning { pack_bytes: 64 * MB as u64, stall: Duration::from_millis(50), ..Tuning::default() };
    Store::open(ROOT, Options { tuning, ..options(disk) }).unwrap()
}

fn erase(store: &Store) -> annal_store::Result<()> {
    store.erase(&[store.series(&named(CAMERA))?], TimeRange::ALL).map(drop)
}

#[test]
fn a_live_pack_is_left_a_mostly_dead_one_rewritten_and_a_dead_one_removed() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let frames = put_all(&store, 0..40, 120_000);
    let first = packs(&disk);
    delete(&store, 0..1);
    store.compact().unwrap();
    let stats = store.stats();
    assert_eq!((&packs(&disk), stats.dead_pack_bytes), (&first, 120_000));
    assert!(stats.pack_bytes_written < 40 * 124_000);

    delete(&store, 0..30);
    store.flush().and_then(|()| store.maintain()).unwrap();
    assert!(pack_bytes(&disk) < 10 * 124_000);
    assert_frames(&store, &frames[30..]);

    let written = store.stats().pack_bytes_written;
    delete(&store, 0..40);
    store.flush().and_then(|()| store.maintain()).unwrap();
    assert_eq!((pack_bytes(&disk), store.stats().pack_bytes_written), (0, written));
}

#[test]
fn small_packs_of_one_window_are_merged() {
    let disk = SimulatedDisk::new(1);
    let (mut store, mut frames) = (open(&disk), Vec::new());
    for time in [0, 1, 2, DAY, 100 * DAY] {
        frames.extend(put_all(&store, time..time + 1, 120_000));
        store.flush().unwrap();
    }
    assert_eq!(packs(&disk).len(), 5);
    store.compact().unwrap();
    assert_eq!(packs(&disk).len(), 2);
    // Either copy of the merged pack's directory will do.
    let (merged, _) = packs(&disk).pop_last().unwrap();
    disk.corrupt(&merged, |file| file[4096 + 4 * 120_016..][..4 * 68].fill(0)).unwrap();
    store = open(&disk.cut_power());
    assert_frames(&store, &frames);
}

#[test]
fn objects_scattered_over_years_share_few_packs() {
    let disk = SimulatedDisk::new(1);
    let store = Store::open(ROOT, Options { object_threshold_bytes: 10, ..options(&disk) }).unwrap();
    (0..200).for_each(|index| _ = put(&store, index * 7919 % 10_000 * DAY, index, 100, Refuse).unwrap());
    assert_eq!((packs(&disk).len(), read_metric(&store, CAMERA).unwrap().len()), (8, 200));
}

#[test]
fn a_running_read_keeps_its_pack() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let (timeline, id) = (store.timeline(), store.series(&named(CAMERA)).unwrap());
    put_all(&store, 0..1, MB);
    let found = timeline.reader().newest_object(id, TimeRange::ALL).unwrap().unwrap();
    delete(&store, 0..1);
    store.compact().unwrap();
    assert!(matches!(erase(&store), Err(Error::InUse)));
    let Value::Object(object) = found.value else { panic!("it is no object") };
    let body = timeline.open(&object).unwrap();
    drop(timeline);
    assert!(body.read_all().unwrap() == noise(0, MB));
    drop(body);
    assert_eq!(pack_bytes(&disk), 0);
}

#[test]
fn a_power_cut_at_any_step_of_writing_deleting_and_compacting_loses_nothing() {
    let frames = [0, 1, 2].map(|time| frame(time, time, MB));
    for steps in 0.. {
        let disk = SimulatedDisk::new(steps);
        let (store, mut done) = (open(&disk), 0);
        let id = store.series(&named(CAMERA)).unwrap();
        disk.halt_after(steps);
        let finished = (0..5).try_for_each(|step| {
            match step {
                0..3 => put(&store, step, step, MB, Refuse).map(drop),
                3 => store.delete_samples(&[(id, frames[1].time)]),
                _ => store.compact(),
            }
            .map(|()| done += 1)
        });
        let disk = disk.cut_power();
        let store = open(&disk);
        let after = |done: usize| {
            if done > 3 { vec![frames[0].clone(), frames[2].clone()] } else { frames[..done].to_vec() }
        };
        let found = read_metric(&store, CAMERA).unwrap();
        assert!(found == after(done) || found == after(done + 1), "after {steps} steps");
        store.compact().unwrap();
        assert_frames(&store, &found);
        assert!(pack_bytes(&disk) <= found.len() * (MB + 10_000), "after {steps} steps");
        if finished.is_ok() {
            return;
        }
    }
}

#[test]
fn erasing_leaves_no_trace_in_any_file() {
    for (size, flushes) in [(2000, false), (2000, true), (101_000, false), (101_000, true)] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        let mut frames = put_all(&store, 0..100, size);
        let settle = || flushes.then(|| store.flush().and_then(|()| store.maintain()).unwrap());
        settle();
        // 10 is replaced, 20 is replaced by 120 and then deleted, and 30 is deleted.
        put(&store, 10, 110, size, Overwrite).and(put(&store, 20, 120, size, Overwrite)).unwrap();
        settle();
        delete(&store, [20, 30]);
        assert!([110, 120, 30].iter().all(|&seed| has_traces(&disk, seed)));
        erase(&store).unwrap();
        let disk = disk.cut_power();
        assert!([10, 20, 120, 30].iter().all(|&seed| !has_traces(&disk, seed)), "{size} {flushes}");
        frames[10] = frame(10, 110, size);
        frames.retain(|frame| ![20, 30].contains(&frame.time.0));
        assert_frames(&open(&disk), &frames);
    }
}

#[test]
fn a_replaced_object_goes_even_from_a_segment_that_is_too_large_to_merge() {
    for (size, is_erasing) in [(500, true), (2 * MB, false)] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        write(&store, &named("filler"), (0..40).map(|time| frame(time, 1000 + time, 90_000))).unwrap();
        put_all(&store, 0..1, size);
        store.flush().unwrap();
        put(&store, 0, 1, size, Overwrite).unwrap();
        store.compact().unwrap();
        assert_eq!(has_traces(&disk, 0), is_erasing);
        if is_erasing {
            erase(&store).unwrap();
            assert!(!has_traces(&disk, 0));
        }
        assert_frames(&store, &[frame(0, 1, size)]);
    }
}

#[test]
fn the_bytes_of_a_pack() {
    let crc = |bytes: &[u8]| crc_fast::crc32_iscsi(bytes);
    let sealed = |bytes: Vec<u8>| [&bytes[..], &crc(&bytes).to_le_bytes()].concat();
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let (disk, size) = (SimulatedDisk::new(1), (1 << 20) + 5);
    let store = open(&disk);
    put_all(&store, 9..10, size);
    let bytes = noise(9, size);
    let hash = xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes();
    let checksum = |number: usize, key: &[u8]| {
        let piece = bytes.chunks(32 << 10).nth(number).unwrap();
        (crc(piece) ^ crc(&[&words(&[number as u64]), key].concat())).to_le_bytes()
    };
    let pack = |file_id: u64, copies: usize| {
        let store_id = xxhash_rust::xxh3::xxh3_64(&7u64.to_le_bytes());
        let mut file = sealed([&b"annalPAK\x01\0\0\0"[..], &words(&[store_id, file_id]), &[0; 4]].concat());
        file.resize(4096, 0);
        file.extend(&bytes[..1 << 20]);
        file.extend((0..32).flat_map(|number| checksum(number, &words(&[1, 4096]))));
        file.extend(bytes[1 << 20..].iter().chain(&checksum(32, &hash)));
        let directory = file.len() as u64;
        let entry = sealed([&words(&[1, 4096, 4096, size as u64, 1, 9])[..], &hash].concat());
        file.extend(&entry);
        if copies == 2 {
            file.resize(file.len().next_multiple_of(4096), 0);
            file.extend(&entry);
        }
        file.resize(file.len().next_multiple_of(4096) - 28, 0);
        [file, sealed(words(&[4096, directory, 1]))].concat()
    };
    let read = |path: &std::path::Path| disk.open(path).unwrap().read_all().unwrap();
    assert!(read("/data/packs/000/0000000001.pack".as_ref()) == pack(1, 1));
    put_all(&store, 10..11, MB);
    delete(&store, [10]);
    store.compact().unwrap();
    let (path, _) = packs(&disk).pop_first().unwrap();
    assert!(read(&path) == pack(path.file_stem().unwrap().to_str().unwrap().parse().unwrap(), 2));
}
