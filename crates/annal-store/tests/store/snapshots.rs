//! Snapshots are whole, stay as they are, and share files with their store and clones without harm.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use annal_model::TimeRange;
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Batch, Error, Folder, OnConflict, Options, Progress, Store, Tuning};

use crate::frames::*;
use crate::stock::{open, options, *};
use crate::support::*;

fn with_packs_in(disk: &SimulatedDisk, path: &str, objects: Option<&str>) -> Folder {
    Folder { objects: objects.map(Into::into), ..folder(disk, path) }
}

fn cloned(disk: &SimulatedDisk, snapshot: &Folder, path: &str) -> Folder {
    snapshot.clone_to(&folder(disk, path), &Progress::default()).unwrap();
    folder(disk, path)
}

#[test]
fn a_snapshot_copies_nothing_and_outlives_changes_to_its_store() {
    for objects in [None, Some("/objects"), Some("/mnt/objects")] {
        let disk = SimulatedDisk::new(1);
        let store = open_folder(&disk, &with_packs_in(&disk, ROOT, objects));
        let before = stock(&store);
        disk.set_free_bytes(Some(20_000));
        let snapshot = store.snapshot(Some("first")).unwrap();
        disk.set_free_bytes(None);
        assert!(snapshot.bytes > 100_000 && snapshot.own_bytes < 20_000);
        assert_eq!(snapshot.folder.objects.is_some(), objects == Some("/mnt/objects"));
        put_all(&store, 2 * DAY + 5..2 * DAY + 6, PACKED_BYTES);
        let all = Vec::from_iter(everything(&store).keys().map(|series| store.series(series).unwrap()));
        store.delete(&all, TimeRange::ALL).and_then(|()| store.erase(&all, TimeRange::ALL)).unwrap();
        assert!(!has_traces(&disk, 2 * DAY + 5), "what came later is not in the snapshot");
        assert!(store.folder().snapshots().unwrap()[0].own_bytes > 100_000);

        let disk = disk.cut_power();
        let source = with_packs_in(&disk, ROOT, objects);
        assert!(sound_data(&disk, &cloned(&disk, &source.snapshot("first").unwrap(), "/clone")) == before);
        disk.remove_folder("/clone".as_ref()).unwrap();
        source.delete_snapshot("first").unwrap();
        assert!(source.snapshots().unwrap().is_empty() && !has_traces(&disk, 0));
    }
}

#[test]
fn a_store_and_its_clone_never_cut_a_pack_that_the_other_needs() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let mut frames = put_all(&store, 0..2, PACKED_BYTES);
    // This upload keeps the pack open while the snapshot is taken, and then adds to it.
    let (mut upload, mut batch, late) = (store.upload(), Batch::default(), frame(5, 5, 2 * MB));
    stream(&mut upload, 5, &noise(5, 2 * MB)).unwrap();
    let snapshot = store.snapshot(None).unwrap().folder;
    batch.push(store.series(&named(CAMERA)).unwrap(), late.time, object(5, upload.end()), late.quality);
    store.write_with(&batch, upload, OnConflict::Refuse).unwrap();
    assert_eq!(packs(&disk).len(), 2, "one file, with two names");

    let clone = cloned(&disk, &snapshot, "/clone");
    let mut cloned_frames = frames.clone();
    cloned_frames.extend(put_all(&open_folder(&disk, &clone), 7..8, PACKED_BYTES));
    frames.push(late);
    let disk = disk.cut_power();
    assert_frames(&open(&disk), &frames);
    assert!(sound_data(&disk, &folder(&disk, "/clone"))[&named(CAMERA)] == cloned_frames);
    assert!(sound_data(&disk, &folder(&disk, ROOT))[&named(CAMERA)] == frames);
}

#[test]
fn no_store_opens_on_the_files_of_another() {
    let disk = SimulatedDisk::new(1);
    let store = open_folder(&disk, &with_packs_in(&disk, ROOT, Some("/mnt/objects")));
    stock(&store);
    let snapshot = store.snapshot(Some("s")).unwrap().folder;
    drop(store);
    let onto = |path, objects| snapshot.clone_to(&with_packs_in(&disk, path, objects), &Progress::default());
    assert!(onto(ROOT, None).is_err() && onto("/clone", Some("/mnt/objects")).is_err());
    onto("/clone", Some("/mnt/own")).unwrap();
    let open_on = |path, objects: &str| {
        Store::open(path, Options { objects_folder: Some(objects.into()), ..options(&disk) }).err()
    };
    assert!(matches!(open_on("/clone", "/mnt/objects"), Some(Error::ForeignObjects { .. })));
    assert!(
        open_on("/data/snapshots/s", "/mnt/objects/snapshots/s")
            .unwrap()
            .to_string()
            .contains("is a snapshot")
    );
    assert!(open_on("/clone", "/mnt/own").is_none());
}

#[test]
fn a_name_cannot_lead_elsewhere_or_be_used_twice() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    store.snapshot(Some("daily-1.a_b")).unwrap();
    let before = disk.files();
    for name in ["", ".", "..", "../log", "a/b", "/data", "-x", "a b", &"x".repeat(101), "daily-1.a_b"] {
        assert!(matches!(store.snapshot(Some(name)), Err(Error::Invalid(_))), "{name}");
        assert!(name.starts_with("daily") || store.folder().delete_snapshot(name).is_err());
    }
    assert_eq!(disk.files(), before);
}

#[test]
fn a_snapshot_under_load_has_all_that_was_acknowledged_and_each_write_whole() {
    let disk = SimulatedDisk::new(1);
    let tuning = Tuning { head_bytes: 20_000, log_file_bytes: 20_000, ..Tuning::default() };
    let options = Options { background: true, object_threshold_bytes: 100, tuning, ..options(&disk) };
    let (store, acknowledged, is_done) =
        (Store::open(ROOT, options).unwrap(), AtomicI64::new(0), AtomicBool::new(false));
    let snapshots = std::thread::scope(|scope| {
        scope.spawn(|| {
            let ids = [named("m"), named(CAMERA)].map(|series| store.series(&series).unwrap());
            for time in (0..2000).take_while(|_| !is_done.load(SeqCst)) {
                let mut batch = Batch::default();
                for (id, sample) in ids.into_iter().zip([float(time, 1.0), frame(time, time, 300)]) {
                    batch.push(id, sample.time, sample.value, sample.quality);
                }
                store.write(&batch).unwrap();
                acknowledged.store(time + 1, SeqCst);
            }
            is_done.store(true, SeqCst);
        });
        scope.spawn(|| {
            while !is_done.load(SeqCst) {
                store.compact().unwrap();
            }
        });
        let take = |round: i64| {
            while acknowledged.load(SeqCst) < round * 5 && !is_done.load(SeqCst) {
                std::thread::yield_now();
            }
            (acknowledged.load(SeqCst), store.snapshot(None).map(|snapshot| snapshot.name))
        };
        let snapshots = Vec::from_iter((1..=20).map(take));
        is_done.store(true, SeqCst);
        snapshots
    });
    drop(store);
    let disk = disk.cut_power();
    for (index, (least, name)) in snapshots.into_iter().enumerate() {
        let snapshot = folder(&disk, ROOT).snapshot(&name.unwrap()).unwrap();
        let data = sound_data(&disk, &cloned(&disk, &snapshot, &format!("/clone{index}")));
        let count = data[&named("m")].len() as i64;
        assert!(
            count >= least
                && data[&named(CAMERA)] == Vec::from_iter((0..count).map(|time| frame(time, time, 300)))
        );
    }
}

#[test]
fn a_power_cut_at_any_step_leaves_a_snapshot_whole_or_absent() {
    let (stocked, before) = stocked_disk();
    for steps in 0.. {
        let disk = copy_of(&stocked, steps);
        let store = open(&disk);
        disk.halt_after(steps);
        let is_taken = store.snapshot(Some("s")).is_ok();
        let is_deleted = is_taken && store.folder().delete_snapshot("s").is_ok();
        let disk = disk.cut_power();
        match folder(&disk, ROOT).snapshot("s") {
            Ok(snapshot) => assert!(
                !is_deleted && everything(&open_folder(&disk, &cloned(&disk, &snapshot, "/clone"))) == before
            ),
            Err(_) => {
                open(&disk).erase(&[], TimeRange::ALL).unwrap();
                assert!(files_in(&disk, "snapshots").is_empty(), "after {steps} steps");
            }
        }
        if is_deleted {
            return;
        }
    }
}

#[test]
fn a_restore_keeps_what_it_replaces_and_can_be_repeated_after_a_power_cut() {
    let (stocked, first) = stocked_disk();
    let store = open(&stocked);
    store.snapshot(Some("s")).unwrap();
    delete(&store, [0]);
    write(&store, &named("later"), readings(0, 0..9)).and_then(|()| store.compact()).unwrap();
    let second = everything(&store);
    for steps in (0..).step_by(3) {
        let disk = copy_of(&stocked, steps);
        disk.halt_after(steps);
        let is_done = folder(&disk, ROOT).restore_snapshot("s").is_ok();
        let disk = disk.cut_power();
        match Store::open(ROOT, options(&disk)).map(|store| everything(&store)) {
            Ok(data) => assert!(data == first || (data == second && !is_done), "after {steps} steps"),
            Err(error) => assert!(matches!(error, Error::Unfinished { .. }) && !is_done, "{error}"),
        }
        let store = folder(&disk, ROOT);
        store.restore_snapshot("s").unwrap();
        assert!(sound_data(&disk, &store) == first);
        let kept = cloned(&disk, &store.snapshots().unwrap()[1].folder, "/clone");
        assert!(everything(&open_folder(&disk, &kept)) == second);
        if is_done {
            return;
        }
    }
}

#[test]
fn a_run_of_snapshots_links_ever_the_same_number_of_logs_at_most() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    for second in 0..70 {
        write(&store, &named("m"), readings(0, second..second + 1)).unwrap();
        store.snapshot(Some(&second.to_string())).unwrap();
    }
    let logs = (0..70).map(|name| files_in(&disk, &format!("snapshots/{name}/log")).len());
    assert_eq!(logs.max(), Some(64));
    let last = folder(&disk, ROOT).snapshot("69").unwrap();
    assert!(sound_data(&disk, &cloned(&disk, &last, "/clone")) == everything(&store));
}
