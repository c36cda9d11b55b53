//! A store with some of everything, for the tests of snapshots, backups and repairs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use annal_model::{Labels, Sample, Selector, TimeRange, Timestamp};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Folder, Options, Progress, Report, Store};

use crate::frames::*;
use crate::support::*;

pub const BLOCK: usize = 4096;
pub const SERIES: u64 = 24;
/// The size of a frame that goes to a pack, where it takes two blocks.
pub const PACKED_BYTES: usize = 7000;

pub type Data = BTreeMap<Labels, Vec<Sample>>;

/// Small objects keep the tests quick.
pub fn options(disk: &SimulatedDisk) -> Options {
    Options { object_threshold_bytes: 4000, ..crate::support::options(disk) }
}

pub fn open(disk: &SimulatedDisk) -> Store {
    open_folder(disk, &folder(disk, ROOT))
}

pub fn sensor(number: u64) -> Labels {
    let serial = format!("{:x}", fastrand::Rng::with_seed(number).u128(..));
    Labels::from([("__name__", &*format!("m{number}")), ("serial", &*serial)])
}

/// Values that do not compress.
pub fn readings(seed: u64, seconds: std::ops::Range<i64>) -> Vec<Sample> {
    let mut random = fastrand::Rng::with_seed(seed);
    seconds.map(|second| float(second * SECOND, random.f64())).collect()
}

pub fn delete_seconds(store: &Store, series: &Labels, first: i64, last: i64) {
    let range = TimeRange { first: Timestamp(first * SECOND), last: Timestamp(last * SECOND) };
    store.delete(&[store.series(series).unwrap()], range).unwrap();
}

/// Leaves it open, with a rewritten pack, a closed one and an open one, small objects in a segment, samples that are
/// replaced and deleted by later segments, and writes and deletes that are only in the log.
pub fn stock(store: &Store) -> Data {
    (0..SERIES).for_each(|number| write(store, &sensor(number), readings(number, 0..100)).unwrap());
    put_all(store, 0..3, PACKED_BYTES);
    put_all(store, 10..16, 3000);
    delete(store, [1]);
    store.compact().unwrap();
    put_all(store, DAY..DAY + 2, PACKED_BYTES);
    write(store, &sensor(1), readings(100, 50..150)).unwrap();
    delete_seconds(store, &sensor(2), 10, 19);
    store.flush().unwrap();
    put_all(store, 2 * DAY..2 * DAY + 2, PACKED_BYTES);
    write(store, &sensor(SERIES), readings(SERIES, 0..100)).unwrap();
    delete_seconds(store, &sensor(3), 10, 19);
    write(store, &sensor(4), readings(101, 100..200)).unwrap();
    everything(store)
}

/// A stocked store whose process has been killed.
pub fn stocked_disk() -> (SimulatedDisk, Data) {
    let disk = SimulatedDisk::new(1);
    let data = stock(&open(&disk));
    (disk.kill(), data)
}

#[track_caller]
pub fn everything(store: &Store) -> Data {
    read(store, &Selector::default(), TimeRange::ALL).unwrap()
}

pub fn folder(disk: &SimulatedDisk, path: &str) -> Folder {
    Folder::new(path, &options(disk))
}

#[track_caller]
pub fn open_folder(disk: &SimulatedDisk, folder: &Folder) -> Store {
    let options = Options { objects_folder: folder.objects.clone(), ..options(disk) };
    Store::open(&folder.data, options).unwrap()
}

#[track_caller]
pub fn check(disk: &SimulatedDisk) -> Report {
    folder(disk, ROOT).check(&Progress::default()).unwrap()
}

#[track_caller]
pub fn repair(disk: &SimulatedDisk) -> Report {
    folder(disk, ROOT).repair(None, &Progress::default()).unwrap()
}

/// Asserts that a check passes, and that the store opens without complaint and can be compacted. Gives its data.
#[track_caller]
pub fn sound_data(disk: &SimulatedDisk, folder: &Folder) -> Data {
    let assert_sound = || {
        let report = folder.check(&Progress::default()).unwrap();
        assert!(report.damage.is_empty() && report.losses.is_empty() && report.notes.is_empty(), "{report}");
    };
    assert_sound();
    let store = open_folder(disk, folder);
    let data = everything(&store);
    store.compact().unwrap();
    assert!(everything(&store) == data && store.stats().damage_found == 0);
    drop(store);
    assert_sound();
    data
}

pub fn bytes_of(disk: &SimulatedDisk, path: &Path) -> Vec<u8> {
    disk.open(path).unwrap().read_all().unwrap()
}

pub fn contents(disk: &SimulatedDisk) -> BTreeMap<PathBuf, Vec<u8>> {
    disk.files().into_keys().map(|path| (path.clone(), bytes_of(disk, &path))).collect()
}

pub fn put_file(disk: &SimulatedDisk, path: &Path, bytes: &[u8]) {
    disk.create_folder(path.parent().unwrap()).unwrap();
    let mut file = disk.create(path).unwrap();
    file.append(bytes).and_then(|()| file.sync()).unwrap();
    path.ancestors().skip(1).for_each(|folder| disk.sync_folder(folder).unwrap());
}

/// Another disk with the same files, of which none is linked.
pub fn copy_of(disk: &SimulatedDisk, seed: u64) -> SimulatedDisk {
    let copy = SimulatedDisk::new(seed);
    contents(disk).iter().for_each(|(path, bytes)| put_file(&copy, path, bytes));
    copy
}

pub fn lose(disk: &SimulatedDisk, path: impl AsRef<Path>) {
    disk.remove(path.as_ref()).unwrap();
    disk.sync_folder(path.as_ref().parent().unwrap()).unwrap();
}

pub fn flip(disk: &SimulatedDisk, path: &Path, offset: usize) {
    disk.corrupt(path, |bytes| bytes[offset] ^= 0x10).unwrap();
}

pub fn largest_in(disk: &SimulatedDisk, folder: &str) -> PathBuf {
    files_in(disk, folder).into_iter().max_by_key(|path| disk.files()[path]).unwrap()
}
