//! A check finds all damage, and a repair loses no more than it must and says what that is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use annal_model::{Labels, Selector, TimeRange, TreePath};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Error, OnConflict, Progress, Report, Store};

use crate::frames::*;
use crate::stock::{open, options, *};
use crate::support::*;

/// Asserts that the store has nothing but what it had, and all of that which the report does not name.
/// Returns how many series have lost samples.
#[track_caller]
pub fn assert_lost_as_reported(before: &Data, after: &Data, report: &Report) -> usize {
    for (series, samples) in after {
        assert!(
            samples.iter().all(|sample| before[series].contains(sample)),
            "{series} has changed; {report}"
        );
    }
    let has_lost = |(series, samples): &(&Labels, &Vec<_>)| {
        let mut lost = samples
            .iter()
            .filter(|sample| after.get(series).is_none_or(|kept| !kept.contains(sample)))
            .peekable();
        let own = Vec::from_iter(
            report.losses.iter().filter(|it| it.series.as_ref().is_none_or(|it| it == *series)),
        );
        let has_lost = lost.peek().is_some();
        assert!(
            lost.all(|sample: &annal_model::Sample| own.iter().any(|it| it.span.contains(sample.time))),
            "{series}; {report}"
        );
        has_lost
    };
    before.iter().filter(has_lost).count()
}

fn kind(path: &Path) -> String {
    path.extension().or(path.file_name()).unwrap().to_string_lossy().into_owned()
}

#[test]
fn a_check_of_a_sound_store_passes_and_changes_nothing() {
    let (disk, _) = stocked_disk();
    let (before, progress) = (contents(&disk), Progress::default());
    let report = folder(&disk, ROOT).check(&progress).unwrap();
    assert_eq!((report.to_string(), report.references), (String::new(), 6));
    assert_eq!(report.files as usize, before.len() - 1, "all but the mark");
    assert!(progress.bytes().0 == progress.bytes().1 && progress.bytes().0 > 50_000);
    assert!(repair(&disk).set_aside.is_none() && contents(&disk) == before);
    let _open = open(&disk);
    assert!(matches!(folder(&disk, ROOT).check(&progress), Err(Error::Locked { .. })));
}

#[test]
fn one_flipped_bit_in_any_file_is_found_and_costs_at_most_the_few_series_in_its_block() {
    let ((sound, before), mut random) = (stocked_disk(), fastrand::Rng::with_seed(1));
    let mut costs = BTreeMap::<String, Vec<usize>>::new();
    for (path, bytes) in contents(&sound).into_iter().filter(|it| !it.1.is_empty()) {
        // Most bytes of a pack are objects, and most of the other files' are padding, so the rest is sought out.
        let not_zero = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
        let after_zeros =
            Vec::from_iter(not_zero.windows(2).filter(|it| it[1] - it[0] > 100).map(|it| it[1]));
        let mut offsets = vec![8, bytes.len() - 1, random.usize(..bytes.len())];
        offsets.extend(
            (0..if kind(&path) == "pack" { 2 } else { 8 }).map(|_| not_zero[random.usize(..not_zero.len())]),
        );
        offsets.extend(
            after_zeros
                .iter()
                .filter(|_| kind(&path) == "pack")
                .map(|at| at + random.usize(..28).min(bytes.len() - 1 - at)),
        );
        for offset in offsets {
            let (disk, bit) = (copy_of(&sound, 1), 1 << random.u8(..8));
            disk.corrupt(&path, |bytes| bytes[offset] ^= bit).unwrap();
            let (damaged, found, report) = (bytes_of(&disk, &path), check(&disk), repair(&disk));
            println!("{path:?} at {offset}: {report}");
            assert_eq!(Vec::from_iter(found.damage.iter().map(|it| &it.path)), [&path]);
            assert_eq!(found.to_string(), report.to_string());
            let kept = report.set_aside.as_ref().unwrap().join(path.file_name().unwrap());
            assert!(["ledger", "log-ends"].contains(&&*kind(&path)) || bytes_of(&disk, &kept) == damaged);
            let after = sound_data(&disk, &folder(&disk, ROOT));
            if kind(&path) == "log" && !report.is_lossless() {
                // A damaged record cannot say for certain what it was.
                assert!(report.notes[0].contains("any write or delete"));
                assert!(after.iter().all(|it| it.1.iter().all(|sample| before[it.0].contains(sample))));
                costs
                    .entry(kind(&path))
                    .or_default()
                    .push(before.iter().filter(|it| after.get(it.0) != Some(it.1)).count());
                continue;
            }
            let lost = assert_lost_as_reported(&before, &after, &report);
            assert!(lost == 0 || !report.is_lossless());
            costs.entry(kind(&path)).or_default().push(lost);
        }
    }
    let worst = Vec::from_iter(costs.iter().map(|(kind, costs)| (&**kind, *costs.iter().max().unwrap())));
    let in_a_block = worst[6].1;
    assert_eq!(
        worst,
        [
            ("cat", 0),
            ("ledger", 0),
            ("log", 1),
            ("log-ends", 0),
            ("manifest", 0),
            ("pack", 1),
            ("seg", in_a_block)
        ]
    );
    assert!((1..=7).contains(&in_a_block));
}

#[test]
fn a_lost_or_shortened_file_costs_what_it_held() {
    let (sound, before) = stocked_disk();
    for path in [files_in(&sound, "packs/000"), vec![largest_in(&sound, "segments")]].concat() {
        for size in [None, Some(0), Some(sound.files()[&path] / 2), Some(sound.files()[&path] - BLOCK)] {
            let disk = copy_of(&sound, 1);
            size.map_or_else(
                || lose(&disk, &path),
                |size| disk.corrupt(&path, |bytes| bytes.truncate(size)).unwrap(),
            );
            let report = repair(&disk);
            let lost = assert_lost_as_reported(&before, &sound_data(&disk, &folder(&disk, ROOT)), &report);
            assert!(
                report.damage.iter().any(|it| it.path == path) && (lost > 0 || size > Some(0)),
                "{path:?} {size:?}"
            );
        }
    }
}

#[test]
fn an_object_in_a_slice_is_lost_alone() {
    let (disk, before) = stocked_disk();
    let (segment, trace) = (largest_in(&disk, "segments"), noise(12, 3000));
    let offset = bytes_of(&disk, &segment).windows(16).position(|it| it == &trace[1500..1516]).unwrap();
    flip(&disk, &segment, offset);
    let report = repair(&disk);
    let after = sound_data(&disk, &folder(&disk, ROOT));
    assert_lost_as_reported(&before, &after, &report);
    assert!((1..=3).contains(&(before[&named(CAMERA)].len() - after[&named(CAMERA)].len())));
}

#[test]
fn a_value_that_was_replaced_does_not_come_back_when_its_successor_is_lost() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    write(&store, &sensor(0), readings(0, 0..3000)).unwrap();
    put(&store, 0, 1, PACKED_BYTES, OnConflict::Refuse).and_then(|_| store.flush()).unwrap();
    write(&store, &sensor(0), readings(1, 1000..2000)).and_then(|()| store.flush()).unwrap();
    put(&store, 0, 2, PACKED_BYTES, OnConflict::Overwrite).unwrap();
    drop(store);
    flip(&disk, &files_in(&disk, "segments").pop().unwrap(), 100);
    flip(&disk, &packs(&disk).pop_last().unwrap().0, 5000);
    assert_eq!(repair(&disk).losses.len(), 2);
    let mut kept = readings(0, 0..3000);
    kept.drain(1000..2000);
    assert!(sound_data(&disk, &folder(&disk, ROOT)) == Data::from([(sensor(0), kept)]));
}

#[test]
fn what_was_deleted_or_sent_again_is_no_loss() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let frames = put_all(&store, 0..3, PACKED_BYTES);
    store.flush().unwrap();
    let pack = packs(&disk).pop_last().unwrap().0;
    [5000, 5000 + 2 * BLOCK].into_iter().for_each(|offset| flip(&disk, &pack, offset));
    assert!(read_metric(&store, CAMERA).is_err());
    delete(&store, [0]);
    put_all(&store, 1..2, PACKED_BYTES);
    drop(store);
    assert!(repair(&disk).losses.is_empty());
    assert!(sound_data(&disk, &folder(&disk, ROOT))[&named(CAMERA)] == frames[1..]);
}

/// One table of many blocks, in which series 0 is renamed and series 1 is dropped.
fn large_catalog(disk: &SimulatedDisk) -> (PathBuf, Data) {
    let (store, mut batch) = (open(disk), Batch::default());
    (0..3000).for_each(|number| {
        batch.push_float(store.series(&sensor(number)).unwrap(), Default::default(), number as f64)
    });
    store.write(&batch).and_then(|()| store.flush()).unwrap();
    store.drop_series(&[store.series(&sensor(1)).unwrap()]).and_then(|()| store.compact()).unwrap();
    (largest_in(disk, "catalog"), everything(&store))
}

#[test]
fn labels_and_their_index_are_rebuilt_from_each_other() {
    let sound = SimulatedDisk::new(1);
    let (table, before) = large_catalog(&sound);
    let (blocks, mut whole) = (sound.files()[&table] / BLOCK, 0);
    for block in (0..blocks - 1).step_by(6).chain([blocks - 2]) {
        let disk = copy_of(&sound, 1);
        disk.corrupt(&table, |bytes| bytes[block * BLOCK..][..2 * BLOCK].fill(0)).unwrap();
        let report = repair(&disk);
        assert!(report.losses.is_empty() && check(&disk).damage.is_empty());
        let store = open(&disk);
        let after = everything(&store);
        whole += usize::from(after == before);
        assert!(after == before || report.to_string().contains("root.lost"), "block {block}: {report}");
        assert_eq!(after.len(), before.len());
        for number in [0, 1500, 2999].into_iter().filter(|&number| after.contains_key(&sensor(number))) {
            let (selector, id) = (
                Selector::equal("serial", sensor(number).get("serial").unwrap()),
                store.series(&sensor(number)).unwrap(),
            );
            assert_eq!(store.select(&[selector], TimeRange::ALL).unwrap().ids(), [id]);
            assert_eq!(store.label_positions(&format!("m{number}")).unwrap(), ["serial"]);
        }
    }
    assert!(whole >= blocks / 6 - 1, "only {whole} were whole");
}

#[test]
fn the_samples_of_a_lost_table_are_kept_under_new_names() {
    for loses_manifest in [false, true] {
        let disk = SimulatedDisk::new(1);
        write(&open(&disk), &named("m"), readings(0, 0..9)).unwrap();
        open(&disk).flush().unwrap();
        lose(&disk, largest_in(&disk, "catalog"));
        loses_manifest.then(|| lose(&disk, "/data/manifest"));
        assert!(repair(&disk).to_string().contains("names of 1 series"));
        let name = "root.lost.series_1".parse::<TreePath>().unwrap().point_labels().unwrap();
        assert!(sound_data(&disk, &folder(&disk, ROOT)) == Data::from([(name, readings(0, 0..9))]));
        write(&open(&disk), &named("new"), readings(1, 0..1)).unwrap();
        assert_eq!(read_metric(&open(&disk), "new").unwrap().len(), 1);
    }
}

#[test]
fn a_lost_rename_joins_no_two_series() {
    let disk = SimulatedDisk::new(1);
    let (store, path) = (open(&disk), |text: &str| text.parse::<TreePath>().unwrap());
    let [old, lost] = ["root.old.x", "root.lost.series_1"].map(|it| path(it).point_labels().unwrap());
    write(&store, &old, readings(0, 0..5)).and_then(|()| store.flush()).unwrap();
    store.rename(&path("root.old"), &path("root.new"), false).and_then(|_| store.flush()).unwrap();
    let table = files_in(&disk, "catalog").pop().unwrap();
    write(&store, &old, readings(1, 5..9)).and_then(|()| store.close()).unwrap();
    lose(&disk, table);
    assert!(repair(&disk).to_string().contains("among them 1"));
    assert!(
        sound_data(&disk, &folder(&disk, ROOT))
            == Data::from([(old, readings(1, 5..9)), (lost, readings(0, 0..5))])
    );
}

#[test]
fn a_lost_table_that_the_log_still_has_costs_nothing() {
    let disk = SimulatedDisk::new(1);
    let tuning = annal_store::Tuning { recent_catalog_bytes: 1000, ..Default::default() };
    let store = Store::open(ROOT, annal_store::Options { tuning, ..options(&disk) }).unwrap();
    (0..20).for_each(|number| write(&store, &sensor(number), readings(number, 0..3)).unwrap());
    let before = everything(&store);
    drop(store);
    assert!(files_in(&disk, "catalog").into_iter().map(|table| lose(&disk, table)).count() > 1);
    assert!(repair(&disk).notes.is_empty() && sound_data(&disk, &folder(&disk, ROOT)) == before);
}

#[test]
fn a_missing_file_is_taken_from_a_snapshot() {
    let (disk, before) = stocked_disk();
    folder(&disk, ROOT).take_snapshot(Some("spare")).unwrap();
    ["catalog", "segments", "packs"].into_iter().for_each(|folder| lose(&disk, largest_in(&disk, folder)));
    let report = repair(&disk);
    assert!(report.is_lossless() && report.notes.len() == 3, "{report}");
    assert!(sound_data(&disk, &folder(&disk, ROOT)) == before);
}

#[test]
fn a_volume_that_is_not_mounted_is_not_taken_for_lost() {
    let (disk, _) = stocked_disk();
    files_in(&disk, "packs").into_iter().for_each(|path| lose(&disk, path));
    for _ in 0..2 {
        let before = disk.files();
        assert!(matches!(
            folder(&disk, ROOT).repair(None, &Progress::default()),
            Err(Error::ObjectsMissing { .. })
        ));
        assert_eq!(disk.files(), before);
        put_file(&disk, "/data/manifest".as_ref(), &[]);
    }
}

#[test]
fn a_power_cut_at_any_step_of_a_repair_loses_no_more() {
    for loses_manifest in [false, true] {
        let (damaged, before) = stocked_disk();
        flip(&damaged, &largest_in(&damaged, "segments"), 9000);
        flip(&damaged, &largest_in(&damaged, "catalog"), 100);
        flip(&damaged, &largest_in(&damaged, "log"), BLOCK - 1);
        flip(&damaged, &packs(&damaged).pop_last().unwrap().0, 5000);
        loses_manifest.then(|| lose(&damaged, "/data/manifest"));
        let disk = copy_of(&damaged, 1);
        let (report, expected) = (repair(&disk), sound_data(&disk, &folder(&disk, ROOT)));
        assert!(assert_lost_as_reported(&before, &expected, &report) > 1);
        for steps in (u64::from(loses_manifest)..).step_by(2) {
            let disk = copy_of(&damaged, steps);
            disk.halt_after(steps);
            let is_done = folder(&disk, ROOT).repair(None, &Progress::default()).is_ok();
            let disk = disk.cut_power();
            repair(&disk);
            let reports =
                contents(&disk).into_iter().filter(|it| it.0.ends_with("report.txt")).flat_map(|it| it.1);
            let reports = String::from_utf8(reports.collect()).unwrap();
            assert!(
                report.losses.iter().all(|loss| reports.contains(&loss.to_string())),
                "after {steps} steps"
            );
            assert!(sound_data(&disk, &folder(&disk, ROOT)) == expected, "after {steps} steps");
            if is_done {
                break;
            }
        }
    }
}
