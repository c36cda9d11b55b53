//! Writers, readers and the background threads at once.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use annal_model::{Labels, Selector, TimeRange, Timestamp};
use annal_store::disk::SimulatedDisk;
use annal_store::{Error, Options, Store, Tuning};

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
