//! Backups copy only what is new, notice damage on either side, and survive being cut off.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use annal_store::disk::SimulatedDisk;
use annal_store::{BackedUp, BackupFolder, BackupOptions, Backups, Error, Options, Progress, Result, Store};

use crate::frames::*;
use crate::stock::{open, options, *};
use crate::support::*;

pub fn backups(disk: &SimulatedDisk) -> Backups {
    Backups { destination: Box::new(BackupFolder { path: "/mnt".into(), disk: Arc::new(disk.clone()) }) }
}

pub fn back_up(disk: &SimulatedDisk, keep: usize) -> Result<BackedUp> {
    let options = BackupOptions { keep: NonZeroUsize::new(keep), ..Default::default() };
    backups(disk).back_up(&folder(disk, ROOT), options, &Progress::default())
}

#[track_caller]
fn restored(disk: &SimulatedDisk, name: Option<&str>) -> Data {
    let target = folder(disk, &format!("/restored{}", disk.files().len()));
    assert!(backups(disk).restore(name, &target, &Progress::default()).unwrap().1.is_empty());
    sound_data(disk, &target)
}

fn kept_files(disk: &SimulatedDisk) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(disk.files().into_iter().filter(|it| it.0.starts_with("/mnt/files")));
    files.sort_by_key(|it| std::cmp::Reverse(it.1));
    files.into_iter().map(|it| it.0).collect()
}

fn add_a_series(disk: &SimulatedDisk, seed: u64) -> Data {
    let store = open(disk);
    write(&store, &named("later"), readings(seed, 0..9)).and_then(|()| store.flush()).unwrap();
    everything(&store)
}

#[test]
fn each_backup_copies_only_what_is_new_and_restores_its_own_moment() {
    let (disk, first) = stocked_disk();
    let full = back_up(&disk, 0).unwrap();
    assert!(full.copied_bytes == full.backup.bytes && back_up(&disk, 0).unwrap().copied_files == 0);
    let second = add_a_series(&disk, 0);
    assert!(back_up(&disk, 0).unwrap().copied_bytes < 50_000);
    assert!(restored(&disk, Some(&full.backup.name)) == first && restored(&disk, None) == second);

    put_file(&disk, "/mnt/files/notes.txt".as_ref(), b"not annal's");
    open(&disk).compact().unwrap();
    let last = back_up(&disk, 1).unwrap();
    assert_eq!((last.removed.len(), kept_files(&disk).len() as u64), (3, last.backup.files + 1));
    assert!(backups(&disk).list().unwrap().len() == 1 && restored(&disk, None) == second);
}

#[test]
fn files_that_got_the_names_of_earlier_ones_are_copied() {
    let (disk, _) = stocked_disk();
    let earlier = contents(&disk);
    add_a_series(&disk, 1);
    back_up(&disk, 0).unwrap();
    files_in(&disk, "").into_iter().for_each(|path| lose(&disk, path));
    earlier.iter().for_each(|(path, bytes)| put_file(&disk, path, bytes));
    let forked = add_a_series(&disk, 2);
    back_up(&disk, 0).unwrap();
    assert!(restored(&disk, None) == forked);
}

#[test]
fn a_folder_takes_the_backups_of_one_store_and_a_restore_replaces_none() {
    let (disk, _) = stocked_disk();
    back_up(&disk, 0).unwrap();
    Store::open("/other", Options { seed: 8, ..options(&disk) }).unwrap();
    let (before, progress) = (disk.files(), Progress::default());
    assert!(
        backups(&disk)
            .back_up(
                &folder(&disk, "/other"),
                BackupOptions { takes_over: true, ..Default::default() },
                &progress
            )
            .is_err()
    );
    assert!(backups(&disk).restore(None, &folder(&disk, "/other"), &progress).is_err());
    assert_eq!(disk.files(), before);
}

#[test]
fn a_clone_takes_over_the_backups_of_its_source_only_when_told_to() {
    let ((disk, _), progress) = (stocked_disk(), Progress::default());
    let (snapshot, clone) =
        (folder(&disk, ROOT).take_snapshot(None).unwrap().folder, folder(&disk, "/clone"));
    snapshot.clone_to(&clone, &progress).unwrap();
    let is_taken = |source, takes_over| {
        backups(&disk).back_up(source, BackupOptions { takes_over, ..Default::default() }, &progress).is_ok()
    };
    assert!(is_taken(&snapshot, false) && back_up(&disk, 0).is_ok() && !is_taken(&clone, false));
    assert!(is_taken(&clone, true) && is_taken(&clone, false) && back_up(&disk, 0).is_err());
}

#[test]
fn a_file_that_is_lost_with_the_manifest_is_missed_and_fetched() {
    let (sound, _) = stocked_disk();
    let data = add_a_series(&sound, 0);
    back_up(&sound, 0).unwrap();
    for path in ["catalog", "segments", "packs/000"].into_iter().flat_map(|folder| files_in(&sound, folder)) {
        let disk = copy_of(&sound, 1);
        [path.clone(), "/data/manifest".into()].into_iter().for_each(|path| lose(&disk, path));
        assert!(check(&disk).damage.iter().any(|it| it.path == path));
        let report = folder(&disk, ROOT).repair(Some(&backups(&disk)), &Progress::default()).unwrap();
        assert!(report.is_lossless() && sound_data(&disk, &folder(&disk, ROOT)) == data, "{report}");
    }
}

#[test]
fn rot_in_a_backup_is_found_and_copied_again() {
    let ((disk, data), progress) = (stocked_disk(), Progress::default());
    back_up(&disk, 0).unwrap();
    let rotten = kept_files(&disk).remove(0);
    flip(&disk, &rotten, 5000);
    assert_eq!(
        Vec::from_iter(backups(&disk).verify(&progress).unwrap().into_iter().map(|it| it.0.path)),
        [rotten]
    );
    assert_eq!(backups(&disk).restore(None, &folder(&disk, "/rotten"), &progress).unwrap().1.len(), 1);
    folder(&disk, "/rotten").repair(None, &progress).unwrap();
    assert!(sound_data(&disk, &folder(&disk, "/rotten")).len() > data.len() / 2);
    assert_eq!(
        backups(&disk)
            .back_up(&folder(&disk, ROOT), BackupOptions { rechecks: true, ..Default::default() }, &progress)
            .unwrap()
            .copied_files,
        1
    );
    assert!(backups(&disk).verify(&progress).unwrap().is_empty() && restored(&disk, None) == data);
}

#[test]
fn a_damaged_store_costs_no_older_backup_and_is_mended_from_one() {
    let (disk, _) = stocked_disk();
    let data = add_a_series(&disk, 0);
    back_up(&disk, 1).unwrap();
    for path in [largest_in(&disk, "segments"), largest_in(&disk, "packs")] {
        let mut bytes = bytes_of(&disk, &path);
        bytes[5000] ^= 1;
        put_file(&disk, &path, &bytes);
    }
    lose(&disk, largest_in(&disk, "catalog"));
    for _ in 0..2 {
        let done = back_up(&disk, 1).unwrap();
        assert!(done.damage.len() == 3 && done.removed.is_empty());
    }
    let report = folder(&disk, ROOT).repair(Some(&backups(&disk)), &Progress::default()).unwrap();
    assert!(report.is_lossless() && sound_data(&disk, &folder(&disk, ROOT)) == data, "{report}");
}

#[test]
fn a_power_cut_at_any_step_costs_no_backup_and_leaves_no_partial_store() {
    for steps in (0..).step_by(4) {
        let disk = SimulatedDisk::new(steps);
        let store = open(&disk);
        put_all(&store, 0..2, PACKED_BYTES);
        let first = everything(&store);
        drop(store);
        back_up(&disk, 0).unwrap();
        let (second, progress) = (add_a_series(&disk, 0), Progress::default());
        disk.halt_after(steps);
        let is_made = back_up(&disk, 1).is_ok();
        let is_done = is_made && backups(&disk).restore(None, &folder(&disk, "/new"), &progress).is_ok();
        let disk = disk.cut_power();
        let latest = restored(&disk, None);
        assert!(latest == second || (latest == first && !is_made), "after {steps} steps");
        let done = back_up(&disk, 1).unwrap();
        assert_eq!(kept_files(&disk).len() as u64, done.backup.files);
        match folder(&disk, "/new").check(&progress) {
            Err(Error::Unfinished { .. } | Error::Invalid(_)) if !is_done => {
                backups(&disk).restore(None, &folder(&disk, "/new"), &progress).unwrap();
            }
            checked => _ = checked.unwrap(),
        }
        assert!(sound_data(&disk, &folder(&disk, "/new")) == second);
        if is_done {
            return;
        }
    }
}
