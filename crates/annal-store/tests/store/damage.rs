//! Bad bytes and lost files cost what was in them and no more, and never pass unnoticed.

use std::path::{Path, PathBuf};

use annal_model::{Labels, Sample, Selector, TimeRange};
use annal_store::disk::SimulatedDisk;
use annal_store::{Error, Remedy, Store};

use crate::support::*;

const BLOCK: usize = 4096;

fn flip(disk: &SimulatedDisk, path: &Path, offset: usize) {
    disk.corrupt(path, |bytes| bytes[offset] ^= 0x10).unwrap();
}

fn noise(series: u64) -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(series);
    // All share one irregular clock.
    (0..100).map(|row| float(row * SECOND + row * row % 7, random.f64())).collect()
}

fn numbered(series: u64) -> Labels {
    Labels::from([
        ("__name__", &*format!("m{series}")),
        ("id", &*format!("{:x}", fastrand::Rng::with_seed(series).u128(..))),
    ])
}

#[test]
fn a_bad_block_costs_only_the_series_in_it() {
    const SERIES: u64 = 150;
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    (0..SERIES).for_each(|series| write(&store, &numbered(series), noise(series)).unwrap());
    store.close().unwrap();
    let mut harmful_blocks = 0;
    for (path, size) in disk.files().into_iter().filter(|(_, size)| size % BLOCK == 0) {
        for block in 0..size / BLOCK {
            let offset = block * BLOCK + block * 997 % BLOCK;
            flip(&disk, &path, offset);
            let store = open(&disk);
            let mut lost = 0;
            for series in 0..SERIES {
                match read_metric(&store, &format!("m{series}")) {
                    Ok(samples) => assert_eq!(samples, noise(series)),
                    Err(error) => {
                        assert_eq!(error.remedy(), Remedy::Repair);
                        assert!(error.to_string().contains(&format!(
                            "{} is damaged at byte {}",
                            path.display(),
                            block * BLOCK
                        )));
                        lost += 1;
                    }
                }
            }
            assert!(lost <= 7, "block {block} of {path:?} cost {lost} series");
            assert!(lost == 0 || (store.stats().damage_found == 1 && path.starts_with("/data/segments")));
            harmful_blocks += usize::from(lost > 0);
            flip(&disk, &path, offset);
        }
    }
    assert!(harmful_blocks > 20);
}

#[test]
fn a_damaged_segment_stops_neither_writes_nor_other_merges() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    (0..50).for_each(|series| write(&store, &numbered(series), noise(series)).unwrap());
    store.flush().unwrap();
    let damaged = files_in(&disk, "segments").remove(0);
    flip(&disk, &damaged, 100);
    for time in 0..3 {
        write(&store, &named("later"), [float(HOUR + time, 1.0)]).unwrap();
        store.flush().unwrap();
    }
    assert!(matches!(store.compact(), Err(Error::Damaged { path, .. }) if path == damaged));
    assert_eq!(store.stats().segments, 2);
    assert_eq!(read_metric(&store, "m49").unwrap(), noise(49));
    // Deleting what is lost lets the rest move to a sound file.
    let lost: Vec<_> = (0..50).filter(|series| read_metric(&store, &format!("m{series}")).is_err()).collect();
    assert!(lost.contains(&0));
    let ids: Vec<_> = lost.iter().map(|&series| store.series(&numbered(series)).unwrap()).collect();
    store.delete(&ids, TimeRange::ALL).unwrap();
    store.compact().unwrap();
    assert!(!disk.files().contains_key(&damaged));
    assert_eq!(read(&store, &Selector::default(), TimeRange::ALL).unwrap().len(), 51 - lost.len());
}

/// Three commits to one new series, unflushed. Gives the log's path.
fn three_commits(disk: &SimulatedDisk) -> PathBuf {
    let store = open(disk);
    (1..=3).for_each(|time| write(&store, &named("m"), [float(time, time as f64)]).unwrap());
    files_in(disk, "log").pop().unwrap()
}

#[test]
fn any_bad_byte_of_the_log_costs_at_most_its_record() {
    let disk = SimulatedDisk::new(1);
    let log = three_commits(&disk);
    let size = disk.files()[&log];
    let mut losses = [0; 3];
    for offset in (0..size).filter(|offset| offset % BLOCK < 120 || offset % 509 == 0) {
        let disk = SimulatedDisk::new(1);
        let log = three_commits(&disk);
        flip(&disk, &log, offset);
        let store = open(&disk);
        let samples = read_metric(&store, "m").unwrap();
        let lost: Vec<_> = (1..=3).filter(|&time| !samples.contains(&float(time, time as f64))).collect();
        assert!(lost.len() <= 1 && lost.len() + samples.len() == 3, "byte {offset} left {samples:?}");
        lost.iter().for_each(|&time| losses[time as usize - 1] += 1);
        assert_eq!(store.stats().damage_found, 1, "byte {offset} went unnoticed");
        store.flush().unwrap();
        assert_eq!(disk.files()[&Path::new("/data/damaged").join(log.file_name().unwrap())], size);
        assert!(!disk.files().contains_key(&log));
    }
    assert!(losses.iter().all(|&count| count > 0));
}

#[test]
fn a_zeroed_block_or_an_emptied_log_is_noticed() {
    let zero_a_block: fn(&mut Vec<u8>) = |bytes| bytes[2 * BLOCK..3 * BLOCK].fill(0);
    for (change, left) in [(zero_a_block, 2), (Vec::clear, 0)] {
        let disk = SimulatedDisk::new(1);
        disk.corrupt(&three_commits(&disk), change).unwrap();
        let store = open(&disk);
        assert_eq!((read_metric(&store, "m").unwrap().len(), store.stats().damage_found), (left, 1));
        write(&store, &named("m"), [float(9, 9.0)]).unwrap();
        store.close().unwrap();
        let store = open(&disk);
        assert_eq!((read_metric(&store, "m").unwrap().len(), store.stats().damage_found), (left + 1, 0));
    }
}

fn flushed_once(disk: &SimulatedDisk) {
    let store = open(disk);
    write(&store, &named("m"), noise(1)).unwrap();
    store.close().unwrap();
}

#[test]
fn a_bad_byte_of_the_manifest_is_mended() {
    let disk = SimulatedDisk::new(1);
    flushed_once(&disk);
    let manifest = Path::new("/data/manifest");
    for offset in (0..disk.files()[manifest]).filter(|offset| offset % BLOCK < 100) {
        flip(&disk, manifest, offset);
        for damage_found in [1, 0] {
            let store = open(&disk);
            assert_eq!(
                (read_metric(&store, "m").unwrap(), store.stats().damage_found),
                (noise(1), damage_found)
            );
        }
    }
}

#[test]
fn writes_fail_once_the_folder_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), Default::default()).unwrap();
    write(&store, &named("m"), noise(1)).unwrap();
    folder.close().unwrap();
    (0..2).for_each(|_| assert!(write(&store, &named("m"), noise(1)).is_err()));
}

#[test]
fn a_lost_damaged_or_stale_manifest_is_refused_and_nothing_is_removed() {
    use annal_store::disk::Disk;
    let manifest = Path::new("/data/manifest");
    for fault in 0..4 {
        let disk = SimulatedDisk::new(1);
        flushed_once(&disk);
        let stale = disk.open(manifest).unwrap().read_all().unwrap();
        flushed_once(&disk);
        match fault {
            0 => disk.remove(manifest).unwrap(),
            1 => disk.corrupt(manifest, Vec::clear).unwrap(),
            2 => [20, BLOCK + 20].into_iter().for_each(|offset| flip(&disk, manifest, offset)),
            _ => disk.corrupt(manifest, |bytes| *bytes = stale).unwrap(),
        }
        let before = disk.files();
        let error = Store::open(ROOT, options(&disk)).err().unwrap();
        assert!(
            error.remedy() == Remedy::Repair && error.to_string().starts_with("/data/manifest"),
            "{error}"
        );
        assert_eq!(disk.files(), before);
    }
}

#[test]
fn a_missing_or_shortened_segment_fails_the_reads_that_need_it() {
    use annal_store::disk::Disk;
    for cut in [None, Some(0), Some(100), Some(BLOCK)] {
        let disk = SimulatedDisk::new(1);
        flushed_once(&disk);
        let segment = files_in(&disk, "segments").remove(0);
        match cut {
            None => disk.remove(&segment).unwrap(),
            Some(size) => disk.corrupt(&segment, |bytes| bytes.truncate(size)).unwrap(),
        }
        let store = open(&disk);
        assert!(matches!(read_metric(&store, "m"), Err(Error::Damaged { path, .. }) if path == segment));
        let later = TimeRange { first: annal_model::Timestamp(DAY), ..TimeRange::ALL };
        assert!(read(&store, &Selector::default(), later).unwrap().is_empty());
    }
}

#[test]
fn an_unknown_version_is_refused_by_name() {
    for folder in ["manifest", "log", "catalog", "segments"] {
        let disk = SimulatedDisk::new(1);
        flushed_once(&disk);
        let file = files_in(&disk, folder).remove(0);
        let rewrite = |bytes: &mut Vec<u8>| {
            bytes[8] = 2;
            bytes[12..].fill(0x55);
        };
        disk.corrupt(&file, rewrite).unwrap();
        let error = Store::open(ROOT, options(&disk)).and_then(|store| read_metric(&store, "m")).unwrap_err();
        assert!(matches!(error, Error::UnknownVersion { path, version: 2 } if path == file));
    }
}
