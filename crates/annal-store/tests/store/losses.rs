//! A whole file or a file's end that is lost is noticed, brings no deleted data back, and costs no more than it held.

use annal_model::{Sample, TimeRange};
use annal_store::disk::SimulatedDisk;
use annal_store::{Keep, Options, Progress, Store, Target, Tuning};

use crate::backups::{back_up, backups};
use crate::repair::assert_lost_as_reported;
use crate::stock::{open, options, *};
use crate::support::*;

const ENDS: &str = "/data/log-ends";

/// Three log files with two writes each, in a store that is still open.
fn three_logs(disk: &SimulatedDisk) -> Store {
    let tuning = Tuning { log_file_bytes: 2 * BLOCK as u64, ..Tuning::default() };
    let store = Store::open(ROOT, Options { tuning, ..options(disk) }).unwrap();
    write(&store, &named("m"), []).unwrap();
    (0..6).for_each(|second| write(&store, &named("m"), readings(0, second..second + 1)).unwrap());
    store
}

/// Asserts that a check and a start both tell of the loss, and that a repair ends that. Gives the samples left.
#[track_caller]
fn noticed(disk: &SimulatedDisk, log: &std::path::Path) -> usize {
    let is_reported = |disk: &SimulatedDisk| {
        let report = check(disk);
        report.damage.iter().any(|it| it.path == log && !it.is_mendable) && !report.notes.is_empty()
    };
    assert!(is_reported(disk), "{}", check(disk));
    let started = copy_of(disk, 1);
    let store = open(&started);
    assert!(store.stats().damage_found > 0);
    write(&store, &named("later"), readings(1, 0..1)).unwrap();
    drop(store);
    assert!(is_reported(&started), "later writes must not cover it up");
    open(&started).close().unwrap();
    assert_eq!(open(&started).stats().damage_found, 0);

    let rebuilt = copy_of(disk, 1);
    lose(&rebuilt, "/data/manifest");
    assert!(is_reported(&rebuilt) && !repair(disk).is_lossless());
    sound_data(disk, &folder(disk, ROOT)).values().map(Vec::len).sum()
}

#[test]
fn the_loss_of_the_newest_logs_is_noticed() {
    for lost in 1..=3 {
        let disk = SimulatedDisk::new(1);
        let _store = three_logs(&disk);
        let (disk, logs) = (disk.cut_power(), files_in(&disk, "log"));
        logs.iter().rev().take(lost).for_each(|log| lose(&disk, log));
        assert_eq!(noticed(&disk, logs.last().unwrap()), 6 - 2 * lost);
    }
}

#[test]
fn a_log_that_is_cut_between_records_is_noticed() {
    for (from_last, is_killed) in [(1, true), (1, false), (0, false)] {
        let disk = SimulatedDisk::new(1);
        let store = three_logs(&disk);
        let next = is_killed.then(|| disk.kill());
        drop(store);
        let disk = next.unwrap_or(disk);
        let log = files_in(&disk, "log").into_iter().nth_back(from_last).unwrap();
        disk.corrupt(&log, |bytes| bytes.truncate(BLOCK)).unwrap();
        assert_eq!(noticed(&disk, &log), 5);
    }
}

#[test]
fn a_log_s_filler_is_no_damage_unless_it_stands_for_records() {
    const FILLER: u8 = 0x55;
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    (0..20).for_each(|second| write(&store, &named("m"), readings(0, second..second + 1)).unwrap());
    store.snapshot(Some("filled")).unwrap();
    write(&store, &named("m"), readings(0, 20..21)).unwrap();
    let disk = disk.cut_power();
    let (log, mut end) = (files_in(&disk, "log").into_iter().nth_back(1).unwrap(), 0);
    disk.corrupt(&log, |bytes| {
        end = bytes.iter().rposition(|&byte| byte != FILLER).unwrap() + 1;
        assert!(end < bytes.len());
    })
    .unwrap();
    assert_eq!(open(&copy_of(&disk, 1)).stats().damage_found, 0);
    for root in [ROOT, "/data/snapshots/filled"] {
        assert!(folder(&disk, root).check(&Progress::default()).unwrap().damage.is_empty());
    }
    assert_eq!(everything(&open(&copy_of(&disk, 1))).values().map(Vec::len).sum::<usize>(), 21);

    // As on a disk that acknowledges a write and drops it.
    disk.corrupt(&log, |bytes| bytes[end - BLOCK..end].fill(FILLER)).unwrap();
    assert_eq!(noticed(&disk, &log), 20);
}

#[test]
fn the_loss_of_the_log_s_ends_is_noticed_and_costs_nothing() {
    let (disk, before) = stocked_disk();
    lose(&disk, ENDS);
    let report = check(&disk);
    assert!(report.is_lossless() && report.damage[0].path == std::path::Path::new(ENDS));
    assert_eq!(open(&disk).stats().damage_found, 1);
    assert!(sound_data(&disk, &folder(&disk, ROOT)) == before);
}

#[test]
fn a_stray_log_is_refused_by_name() {
    let (disk, _) = stocked_disk();
    put_file(&disk, "/data/log/9999999999.log".as_ref(), &[]);
    let mut errors = vec![Store::open(ROOT, options(&disk)).err()];
    errors.push(folder(&disk, ROOT).check(&Default::default()).err());
    lose(&disk, "/data/manifest");
    errors.push(folder(&disk, ROOT).check(&Default::default()).err());
    assert!(
        errors.into_iter().all(|error| error.unwrap().to_string().starts_with("/data/log/9999999999.log"))
    );
}

#[test]
fn no_power_cut_makes_a_log_seem_missing_or_cut() {
    for steps in 0..200 {
        let disk = SimulatedDisk::new(steps);
        let tuning = Tuning { log_file_bytes: 1, ..Tuning::default() };
        let store = Store::open(ROOT, Options { tuning, ..options(&disk) }).unwrap();
        disk.halt_after(steps / 2);
        (0..)
            .try_for_each(|second| {
                write(&store, &named("m"), readings(0, second..second + 1))?;
                if second % 3 == 2 { store.flush() } else { Ok(()) }
            })
            .unwrap_err();
        let report = check(&disk.cut_power()).to_string();
        assert!(!report.contains("is missing") && !report.contains("lost its end"), "{report}");
    }
}

#[test]
fn deleted_data_stays_deleted_when_a_segment_of_deletes_is_lost() {
    let sound = SimulatedDisk::new(1);
    let store = open(&sound);
    write(&store, &sensor(0), readings(0, 0..1000)).and_then(|()| store.flush()).unwrap();
    delete_seconds(&store, &sensor(0), 10, 19);
    let before = everything(&store);
    store.close().unwrap();
    for (copy, also_lost) in
        [(1, &[][..]), (2, &[]), (1, &["/data/manifest"]), (2, &["/data/manifest", "/data/ledger"])]
    {
        let disk = copy_of(&sound, 1);
        lose(&disk, &files_in(&disk, "segments")[copy]);
        assert!(everything(&open(&disk)) == before);
        also_lost.iter().for_each(|path| lose(&disk, path));
        let report = repair(&disk);
        assert!(report.is_lossless() && report.notes.is_empty(), "{report}");
        // The repair has made a second copy again.
        disk.corrupt(&files_in(&disk, "segments")[copy], Vec::clear).unwrap();
        assert!(repair(&disk).is_lossless() && sound_data(&disk, &folder(&disk, ROOT)) == before);
    }
}

fn keep_branch(store: &Store, keep: Option<Keep>) {
    store.set_retention_rule(&Target::Path("root.kept".parse().unwrap()), keep).unwrap();
}

fn rules(store: &Store) -> Vec<String> {
    store.retention_rules().iter().map(|rule| rule.target.to_string()).collect()
}

#[test]
fn a_loss_suspends_retention_only_where_a_rule_may_have_been() {
    for (has_rule, is_unset) in [(false, false), (true, false), (true, true)] {
        let disk = SimulatedDisk::new(1);
        has_rule.then(|| keep_branch(&open(&disk), Some(Keep::Forever)));
        is_unset.then(|| keep_branch(&open(&disk), None));
        let store = open(&disk);
        write(&store, &named("m"), readings(0, 0..9)).and_then(|()| store.close()).unwrap();
        lose(&disk, largest_in(&disk, "catalog"));
        let is_told = repair(&disk).to_string().contains("unset root.lost.rules");
        let is_suspended = rules(&open(&disk)).contains(&"root.lost.rules".to_owned());
        assert_eq!([is_told, is_suspended], [has_rule && !is_unset; 2]);
    }
}

#[test]
fn damage_to_both_copies_of_a_logged_rule_suspends_retention() {
    let sound = SimulatedDisk::new(1);
    let store = open(&sound);
    write(&store, &named("m"), readings(0, 0..1)).unwrap();
    let log = files_in(&sound, "log").pop().unwrap();
    let start = sound.files()[&log];
    keep_branch(&store, Some(Keep::Forever));
    write(&store, &named("m"), readings(0, 1..2)).unwrap();
    drop(store);
    // The last case leaves nothing intact after the damage.
    for (blocks, left) in [(1, "root.kept"), (2, "root.lost.rules"), (3, "root.lost.rules")] {
        for is_repaired in [false, true] {
            let disk = copy_of(&sound, 1);
            disk.corrupt(&log, |bytes| bytes[start..][..blocks * BLOCK].fill(0)).unwrap();
            is_repaired.then(|| repair(&disk));
            assert_eq!(rules(&open(&disk)), [left]);
        }
    }
}

#[test]
fn a_damaged_end_is_taken_for_a_torn_write_only_if_it_can_be_one() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    keep_branch(&store, Some(Keep::Forever));
    (0..2).for_each(|second| write(&store, &named("m"), readings(0, second..second + 1)).unwrap());
    drop(store);
    let (log, torn) = (files_in(&disk, "log").pop().unwrap(), copy_of(&disk, 1));
    disk.corrupt(&log, |bytes| bytes.rchunks_mut(BLOCK).next().unwrap().fill(0)).unwrap();
    assert!(check(&disk).to_string().contains("where it had acknowledged writes"));

    torn.corrupt(&log, |bytes| bytes.extend([0; 3 * BLOCK])).unwrap();
    assert!(check(&torn).to_string().contains("when a crash cuts off"));
    (0..2).for_each(|_| assert_eq!(rules(&open(&torn)), ["root.kept"]));
}

#[test]
fn a_snapshot_can_be_taken_of_a_full_disk() {
    let disk = SimulatedDisk::new(1);
    disk.set_capacity(Some(16 << 20));
    let store = open(&disk);
    write(&store, &named("m"), readings(0, 0..9)).unwrap();
    let free_bytes = annal_store::disk::Disk::space(&disk, ROOT.as_ref()).unwrap().free_bytes;
    put_file(&disk, "/other".as_ref(), &vec![0; free_bytes as usize]);
    store.snapshot(Some("full")).unwrap();
    assert!(folder(&disk, "/data/snapshots/full").check(&Progress::default()).unwrap().damage.is_empty());
}

#[test]
fn a_copy_that_is_made_before_the_next_start_knows_of_the_loss() {
    for lost in ["catalog", "log"] {
        let disk = SimulatedDisk::new(1);
        let store = open(&disk);
        keep_branch(&store, Some(Keep::Forever));
        write(&store, &named("m"), readings(0, 0..9)).and_then(|()| store.flush()).unwrap();
        write(&store, &named("m"), readings(0, 9..10)).unwrap();
        drop(store);
        let (own, file, progress) = (folder(&disk, ROOT), largest_in(&disk, lost), Progress::default());
        if lost == "log" {
            disk.corrupt(&file, |bytes| bytes.truncate(12)).unwrap();
        } else {
            lose(&disk, file);
            repair(&disk);
        }
        let copies = ["/restored", "/cloned"].map(|path| folder(&disk, path));
        back_up(&disk, 0).and_then(|_| backups(&disk).restore(None, &copies[0], &progress)).unwrap();
        own.take_snapshot(None).and_then(|it| it.folder.clone_to(&copies[1], &progress)).unwrap();
        let expected = rules(&open(&disk));
        assert!(expected.contains(&"root.lost.rules".to_owned()));
        copies.iter().for_each(|copy| assert_eq!(rules(&open_folder(&disk, copy)), expected));
    }
}

const SERIES: u64 = 100;

/// One segment with slices of every form: on their own clock, a shared one or an even one, and with shared values.
fn varied_segment(disk: &SimulatedDisk) -> Data {
    let store = open(disk);
    for number in 0..SERIES {
        let shift = |sample: Sample| {
            let second = sample.time.0 / SECOND;
            let jitter =
                [0, second * second % 7, second * second * number as i64 % 1000][number as usize % 3];
            Sample { time: annal_model::Timestamp(sample.time.0 + jitter), ..sample }
        };
        let samples = readings(number / 2, 0..if number == 50 { 5000 } else { 100 });
        write(&store, &sensor(number), samples.into_iter().map(shift)).unwrap();
    }
    let data = everything(&store);
    store.close().map(|()| data).unwrap()
}

#[test]
fn a_segment_that_is_cut_short_loses_only_its_end_and_the_report_names_it() {
    let sound = SimulatedDisk::new(1);
    let (before, segment) = (varied_segment(&sound), largest_in(&sound, "segments"));
    let (blocks, mut costs) = (sound.files()[&segment] / BLOCK, Vec::new());
    for (kept, also_flipped) in [(1, None), (blocks / 4, None), (blocks * 7 / 8, Some(2)), (blocks - 2, None)]
    {
        let disk = copy_of(&sound, 1);
        disk.corrupt(&segment, |bytes| bytes.truncate(kept * BLOCK + 100)).unwrap();
        also_flipped.into_iter().for_each(|block| flip(&disk, &segment, block * BLOCK));
        (kept == blocks / 4).then(|| lose(&disk, "/data/manifest"));
        let (found, report) = (check(&disk), repair(&disk));
        assert_eq!(found.to_string(), report.to_string());
        let lost = assert_lost_as_reported(&before, &sound_data(&disk, &folder(&disk, ROOT)), &report);
        assert!(report.losses.iter().all(|loss| loss.series.is_some()), "{report}");
        assert!(report.losses.len() <= lost + 3, "{lost} series are lost, but {report}");
        costs.push(lost);
    }
    assert!(costs[0] == 100 && costs.is_sorted_by(|a, b| a > b) && costs[3] < 20, "{costs:?}");
}

#[test]
fn a_segment_that_loses_only_its_directories_loses_no_sample_and_no_summary() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    // So many series that their directory has blocks of its own.
    let mut batch = annal_store::Batch::default();
    (1..4000).for_each(|it| {
        batch.push_float(store.series(&named(&format!("m{it}"))).unwrap(), annal_model::Timestamp(it), 1.0)
    });
    store.write(&batch).and_then(|()| write(&store, &named("long"), readings(0, 0..4096))).unwrap();
    let before = everything(&store);
    store.close().unwrap();
    disk.corrupt(&largest_in(&disk, "segments"), |bytes| bytes.truncate(bytes.len() - 3 * BLOCK)).unwrap();
    let report = repair(&disk);
    assert!(report.is_lossless() && report.damage.len() == 1, "{report}");
    let store = open(&disk);
    assert!(everything(&store) == before);
    let selection =
        store.select(&[annal_model::Selector::equal("__name__", "long")], TimeRange::ALL).unwrap();
    let mut counts = Vec::new();
    selection
        .reader()
        .scan(selection.ids()[0], |mut run| run.summary().map(|it| counts.extend(it.map(|it| it.count))))
        .unwrap();
    assert_eq!(counts, [4096]);
}
