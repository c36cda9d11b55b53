//! Which files the store makes, merges and removes.

use std::collections::BTreeMap;

use annal_model::{Quality, Sample, Samples, Selector, TimeRange, Timestamp, Value};
use annal_store::disk::SimulatedDisk;
use annal_store::{Error, Options, Store, Summary, Tuning};

use crate::support::*;

#[test]
fn ten_thousand_files_crowd_no_folder() {
    let disk = SimulatedDisk::new(1);
    let tuning = Tuning { sparse_samples: 0, ..Tuning::default() };
    let store = Store::open(ROOT, Options { tuning, ..options(&disk) }).unwrap();
    for flush in 0..80 {
        write(&store, &named("m"), (0..128).map(|day| float((flush * 128 + day) * DAY, 1.0))).unwrap();
        store.flush().unwrap();
    }
    assert!(files_in(&disk, "segments").len() > 10_000);
    let mut entries = BTreeMap::<_, std::collections::BTreeSet<_>>::new();
    for file in disk.files().keys() {
        assert!(file.components().count() <= 5, "{file:?} lies too deep");
        for path in file.ancestors() {
            entries.entry(path.parent().map(ToOwned::to_owned)).or_default().insert(path.to_owned());
        }
    }
    assert!(entries.values().all(|entries| entries.len() <= 1000));
    drop(store);
    let store = open(&disk.cut_power());
    assert_eq!(read_metric(&store, "m").unwrap().len(), 80 * 128);
}

#[test]
fn thirty_years_of_slow_points_are_a_handful_of_files() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    for month in 0..360 {
        write(
            &store,
            &named("level"),
            (0..30).map(|day| float(25 * YEAR + (month * 30 + day) * DAY, day as f64)),
        )
        .unwrap();
        store.flush().unwrap();
        store.maintain().unwrap();
    }
    assert!(store.stats().segments <= 16, "{} segments", store.stats().segments);
    store.compact().unwrap();
    assert!(store.stats().segments <= 4);
    assert_eq!(read_metric(&store, "level").unwrap().len(), 360 * 30);
}

fn noisy_year(store: &Store) {
    let mut random = fastrand::Rng::with_seed(1);
    write(
        store,
        &named("m"),
        (0..365 * 1440)
            .map(|minute| float(56 * YEAR / (512 * DAY) * 512 * DAY + minute * 60 * SECOND, random.f64())),
    )
    .unwrap();
}

#[test]
fn a_late_write_does_not_rewrite_a_year() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    noisy_year(&store);
    store.compact().unwrap();
    let year = files_in(&disk, "segments");
    let corrected = read_metric(&store, "m").unwrap()[1000].time.0;
    for value in 0..20 {
        write(&store, &named("m"), [float(corrected, value.into())]).unwrap();
        store.flush().unwrap();
        store.maintain().unwrap();
    }
    store.compact().unwrap();
    assert_eq!(files_in(&disk, "segments")[..year.len()], year);
    assert_eq!(store.stats().segments as usize, year.len() + 1);
    assert_eq!(read_metric(&store, "m").unwrap()[1000], float(corrected, 19.0));
}

#[test]
fn a_stray_sample_stretches_no_file() {
    for stray in [53 * YEAR, 129 * YEAR] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        let mut random = fastrand::Rng::with_seed(1);
        let now = (0..200_000).map(|row| float(48 * YEAR + row * SECOND / 100, random.f64()));
        write(&store, &named("m"), now.chain([float(stray, 1.0)])).unwrap();
        store.compact().unwrap();
        let between = TimeRange { first: Timestamp(49 * YEAR), last: Timestamp(52 * YEAR) };
        assert!(store.select(&[Selector::default()], between).unwrap().ids().is_empty());
    }
}

#[test]
fn compaction_gives_back_the_space_of_deleted_samples_once_no_read_holds_them() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    noisy_year(&store);
    store.flush().unwrap();
    let selection = store.select(&[Selector::default()], TimeRange::ALL).unwrap();
    store.delete(selection.ids(), TimeRange::ALL).unwrap();
    assert!(store.select(&[Selector::default()], TimeRange::ALL).unwrap().ids().is_empty());
    store.compact().unwrap();
    let mut samples = Samples::default();
    selection.reader().samples(selection.ids()[0], &mut samples).unwrap();
    assert_eq!(samples.len(), 365 * 1440);
    drop(selection);
    store.compact().unwrap();
    assert!(files_in(&disk, "segments").is_empty());
    assert!(disk.files().values().sum::<usize>() < 18_000);
}

fn summaries(store: &Store) -> Vec<Option<Summary>> {
    let selection = store.select(&[Selector::default()], TimeRange::ALL).unwrap();
    let mut all = Vec::new();
    selection
        .reader()
        .scan(selection.ids()[0], |mut run| run.summary().map(|summary| all.push(summary)))
        .unwrap();
    all
}

#[test]
fn a_summary_is_given_only_where_it_can_be_trusted() {
    let store = open(&SimulatedDisk::new(1));
    let int = |row: i64, value| Sample {
        time: Timestamp(row * SECOND / 10),
        value: Value::Int(value),
        quality: Quality::GOOD,
    };
    let mut samples: Vec<_> = (0..6 * 4096).map(|row| int(row, row % 4096 - 100)).collect();
    samples[4096 + 5].quality = Quality::UNCERTAIN;
    samples[2 * 4096 + 5].value = Value::Float(1.0);
    samples[3 * 4096..4 * 4096].iter_mut().for_each(|sample| sample.value = Value::Float(f64::INFINITY));
    write(&store, &named("m"), samples).unwrap();
    store.flush().unwrap();
    let sum = (-100..3996).sum::<i64>() as f64;
    let expected = Summary {
        count: 4096,
        sum,
        stepped_area: (sum - 3995.0) / 10.0,
        sloped_area: (sum - (3995.0 - 100.0) / 2.0) / 10.0,
        first: int(0, -100),
        last: int(4095, 3995),
        min: int(0, -100),
        max: int(4095, 3995),
        min_repeats: false,
        max_repeats: false,
        never_falls: true,
        shortest_step_nanos: SECOND / 10,
    };
    assert_eq!(summaries(&store)[0], Some(expected));
    assert_eq!(
        summaries(&store).iter().map(Option::is_some).collect::<Vec<_>>(),
        [true, false, false, false, true, true]
    );

    write(&store, &named("m"), [int(4 * 4096 + 7, 0)]).unwrap();
    let last = int(6 * 4096 - 1, 0).time;
    store.delete(&[store.series(&named("m")).unwrap()], TimeRange { first: last, last }).unwrap();
    assert_eq!(summaries(&store).iter().flatten().count(), 1);
}

#[test]
fn series_with_the_same_values_share_them() {
    let size_of = |copies: usize| {
        let store = open(&SimulatedDisk::new(1));
        let samples = |series: usize| {
            let mut random = fastrand::Rng::with_seed(series as u64 % 100);
            (0..100).map(move |row| float(row * row * series as i64 % 50 + row * 50, random.f64()))
        };
        (0..100 * copies)
            .for_each(|series| write(&store, &named(&series.to_string()), samples(series)).unwrap());
        for step in [Store::flush, Store::compact] {
            write(&store, &named("other"), [float(0, 0.0)]).unwrap();
            step(&store).unwrap();
            (0..100 * copies).for_each(|series| {
                assert!(read_metric(&store, &series.to_string()).unwrap().into_iter().eq(samples(series)))
            });
        }
        store.stats().segment_bytes
    };
    assert!(size_of(3) < size_of(1) * 5 / 4);
}

#[test]
fn a_folder_has_one_writer() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(folder.path(), Options::default());
    let store = open().unwrap();
    assert!(matches!(open(), Err(Error::Locked { .. })));
    store.close().unwrap();
    assert!(matches!(write(&store, &named("m"), [float(1, 1.0)]), Err(Error::Closed)));
    open().unwrap();
}

#[test]
fn a_bad_block_of_the_log_undoes_no_delete() {
    for copy in [1, 2] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        write(&store, &named("m"), [float(1, 1.0)]).unwrap();
        store.delete(&[store.series(&named("m")).unwrap()], TimeRange::ALL).unwrap();
        let (disk, log) = (disk.kill(), files_in(&disk, "log").pop().unwrap());
        disk.corrupt(&log, |bytes| bytes.rchunks_mut(4096).nth(copy - 1).unwrap().fill(1)).unwrap();
        assert_eq!(read_metric(&open(&disk), "m").unwrap(), []);
    }
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room_again() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let hundred = |first: i64| (first..first + 100).map(|time| float(time, time as f64));
    write(&store, &named("m"), hundred(0)).unwrap();
    disk.set_free_bytes(Some(300));
    for _ in 0..2000 {
        assert!(
            write(&store, &named("m"), hundred(100)).unwrap_err().to_string().contains("no storage space")
        );
    }
    assert!(store.flush().is_err() && files_in(&disk, "log").len() <= 2);
    assert_eq!(read_metric(&store, "m").unwrap().len(), 100);
    disk.set_free_bytes(None);
    write(&store, &named("m"), hundred(100)).unwrap();
    let store = open(&disk.cut_power());
    assert_eq!(read_metric(&store, "m").unwrap(), hundred(0).chain(hundred(100)).collect::<Vec<_>>());
    assert_eq!(store.stats().damage_found, 0);
}
