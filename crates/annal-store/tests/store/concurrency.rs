//! Writers, readers and the background threads at once.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Once};
use std::time::Duration;

use annal_model::{AttributeRef, Labels, Selector, TimeRange, Timestamp};
use annal_store::disk::SimulatedDisk;
use annal_store::{Error, OnConflict, Options, Store, Tuning};

use crate::frames::*;
use crate::support::*;

fn restless(disk: &SimulatedDisk, stall: Duration) -> Store {
    let tuning = Tuning {
        head_bytes: 1 << 10,
        recent_catalog_bytes: 2 << 10,
        log_file_bytes: 64 << 10,
        stall,
        ..Tuning::default()
    };
    Store::open(ROOT, Options { background: true, tuning, ..options(disk) }).unwrap()
}

#[test]
fn every_acknowledged_write_is_seen_at_once_and_after_a_power_cut() {
    const ROUNDS: i64 = 400;
    let disk = SimulatedDisk::new(1);
    let store = restless(&disk, Duration::from_secs(60));
    let acknowledged: [AtomicI64; 4] = Default::default();
    let own = |writer: usize| format!("writer{writer}");
    let history =
        |rounds: i64| (0..rounds).map(|round| float(round * 600 * SECOND, round as f64)).collect::<Vec<_>>();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                for (writer, rounds) in acknowledged.iter().enumerate() {
                    let expected = history(rounds.load(SeqCst));
                    assert!(read_metric(&store, &own(writer)).unwrap().starts_with(&expected));
                }
                store.compact().unwrap();
            }
        });
        let write_all = |writer: usize| {
            for (round, sample) in (0..).zip(history(ROUNDS)) {
                write(&store, &named(&own(writer)), [sample]).unwrap();
                acknowledged[writer].store(round + 1, SeqCst);
                // Every writer creates the same new series.
                let contested = Labels::from([("__name__", "contested"), ("round", &*round.to_string())]);
                write(&store, &contested, [float(writer as i64, 1.0)]).unwrap();
                let seen =
                    read(&store, &Selector::equal("round", &round.to_string()), TimeRange::ALL).unwrap();
                assert!(seen[&contested].contains(&float(writer as i64, 1.0)));
            }
        };
        let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write_all(writer)));
        let results = writers.map(|writer| writer.join());
        done.store(true, SeqCst);
        assert!(results.iter().all(Result::is_ok));
    });
    assert!(store.stats().flush.count() > 5);
    assert_eq!(store.stats().background_failures, 0);
    let store = open(&disk.cut_power());
    (0..4).for_each(|writer| assert_eq!(read_metric(&store, &own(writer)).unwrap(), history(ROUNDS)));
    assert_eq!(read_metric(&store, "contested").unwrap().len() as i64, 4 * ROUNDS);
    assert_eq!(store.stats().series as i64, 4 + ROUNDS);
}

#[test]
fn a_delete_holds_while_flushes_and_compactions_run() {
    let disk = SimulatedDisk::new(1);
    let store = restless(&disk, Duration::from_secs(60));
    let id = store.series(&named("m")).unwrap();
    let expected = |rounds: i64| (0..rounds).map(|round| float(round * 3 + 2, 1.0)).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..300 {
                write(&store, &named("m"), (0..3).map(|row| float(round * 3 + row, 1.0))).unwrap();
                store.flush().unwrap();
                store
                    .delete(&[id], TimeRange::half_open(Timestamp(round * 3), Timestamp(round * 3 + 2)))
                    .unwrap();
                assert_eq!(read_metric(&store, "m").unwrap(), expected(round + 1));
            }
        });
        while !writer.is_finished() {
            store.compact().unwrap();
        }
    });
    assert_eq!(read_metric(&open(&disk.cut_power()), "m").unwrap(), expected(300));
}

#[test]
fn writes_are_refused_while_the_head_cannot_be_flushed() {
    let disk = SimulatedDisk::new(1);
    let store = restless(&disk, Duration::from_millis(20));
    let mut random = fastrand::Rng::with_seed(1);
    let large: Vec<_> = (0..50_000).map(|time| float(time, random.f64())).collect();
    // The write takes the one sync that succeeds, so the flush that it sets off fails.
    write(&store, &named("m"), [float(0, 0.0)]).unwrap();
    disk.fail_sync_after(Some(1));
    write(&store, &named("m"), large).unwrap();
    assert!(matches!(write(&store, &named("m"), [float(-1, 1.0)]), Err(Error::Overloaded)));
    assert!((0..1000).any(|_| write(&store, &named("m"), [float(-1, 1.0)]).is_ok()));
    assert_eq!(read_metric(&store, "m").unwrap().len(), 50_001);
}

#[test]
fn a_series_keeps_its_id_if_it_moves_to_a_table_during_a_look_up() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    write(&store, &named("old"), [float(1, 1.0)]).and_then(|()| store.flush()).unwrap();
    let id = store.series(&named("m")).unwrap();
    write(&store, &named("m"), [float(1, 1.0)]).unwrap();
    drop(store);
    // With no room for a cache, every look-up reads the old table.
    let store = Store::open(ROOT, Options { memory_bytes: 16 << 10, ..options(&disk) }).unwrap();
    let (old_table, seeker) = (files_in(&disk, "catalog").remove(0), std::thread::current().id());
    let (steps, (sealed, searched)) = (Arc::new(Barrier::new(2)), (Once::new(), Once::new()));
    let both = steps.clone();
    // The flush stops with the series sealed, and ends while the look-up is reading the tables that it knows.
    disk.watch(move |path| match (path.starts_with("/data/catalog"), path == old_table) {
        (true, false) => sealed.call_once(|| (0..2).for_each(|_| _ = both.wait())),
        (true, true) if std::thread::current().id() == seeker => {
            searched.call_once(|| (0..2).for_each(|_| _ = both.wait()))
        }
        _ => {}
    });
    std::thread::scope(|scope| {
        scope.spawn(|| {
            store.flush().unwrap();
            steps.wait();
        });
        steps.wait();
        assert_eq!(store.series(&named("m")).unwrap(), id);
    });
}

#[test]
fn a_delete_by_condition_spares_an_object_that_has_been_overwritten_meanwhile() {
    let store = open(&SimulatedDisk::new(1));
    (0..3).for_each(|time| _ = put(&store, time, 7, 10, OnConflict::Refuse).unwrap());
    // In a segment, they are read without a lock on the head.
    store.flush().unwrap();
    let (id, overwritten) = (store.series(&named(CAMERA)).unwrap(), Once::new());
    let deleted = store.delete_objects(&[id], TimeRange::ALL, false, |objects| {
        overwritten.call_once(|| _ = put(&store, 1, 8, 10, OnConflict::Overwrite).unwrap());
        let plates = objects.attribute("plate")?;
        Ok(Vec::from_iter(
            (0..objects.len()).filter(|&row| plates[row] == Some(AttributeRef::Text(&plate(7)))),
        ))
    });
    assert_eq!(deleted.map(|it| (it.objects, it.series)).unwrap(), (2, 1));
    assert_frames(&store, &[frame(1, 8, 10)]);
}

#[test]
fn a_close_waits_for_a_write_that_is_under_way() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let (begun, paused) = (Arc::new(Barrier::new(2)), Once::new());
    let (both, writing) = (begun.clone(), store.clone());
    disk.watch(move |path| {
        if path.starts_with("/data/packs") {
            paused.call_once(|| {
                both.wait();
                // A close that did not wait would be over by then.
                std::thread::sleep(Duration::from_millis(200));
            });
        }
    });
    let writer = std::thread::spawn(move || write(&writing, &named(CAMERA), [frame(1, 7, MB)]));
    begun.wait();
    store.close().unwrap();
    let left = crate::stock::contents(&disk);
    assert!(matches!(writer.join().unwrap(), Ok(()) | Err(Error::Closed)));
    assert!(crate::stock::contents(&disk) == left);
    assert!(matches!(write(&store, &named("m"), []), Err(Error::Closed)));
}
