//! Which series and labels a time range has.

use annal_model::{Labels, Selector, TimeRange, Timestamp};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Store};

use crate::support::*;

#[test]
fn a_range_lists_just_the_series_that_were_alive_in_it() {
    const STEPS: i64 = 100;
    let at = |step: i64| Timestamp(step * 60 * SECOND);
    let mut random = fastrand::Rng::with_seed(1);
    // Few series are listed from their labels, and many from the index.
    for count in [100, 2500] {
        let (store, mut batch) = (open(&SimulatedDisk::new(1)), Batch::default());
        let mut life = |series| {
            let [a, b] = [random.i64(0..STEPS), random.i64(0..STEPS)];
            (format!("{series:04}"), if series % 2 == 0 { 0..=STEPS } else { a.min(b)..=a.max(b) })
        };
        let mut lives: Vec<_> = (0..count).map(&mut life).collect();
        for (pod, steps) in &lives {
            let id = store.series(&Labels::from([("pod", &**pod)])).unwrap();
            steps.clone().for_each(|step| batch.push_float(id, at(step), 1.0));
        }
        store.write(&batch).unwrap();
        for step in [Store::maintain, Store::flush, Store::maintain, Store::compact] {
            step(&store).unwrap();
            for round in 0..20 {
                let first = if round == 0 { 0 } else { random.i64(0..STEPS) };
                let last = first + if round == 0 { STEPS } else { random.i64(1..30) };
                let alive = lives.iter().filter(|(_, steps)| *steps.start() <= last && first <= *steps.end());
                let expected: Vec<_> = alive.map(|(pod, _)| pod.clone()).collect();
                let selection = store
                    .select(&[Selector::default()], TimeRange { first: at(first), last: at(last) })
                    .unwrap();
                assert_eq!(selection.listing().unwrap().label_values("pod").unwrap(), expected);
                assert_eq!(selection.listing().unwrap().totals().unwrap().series as usize, expected.len());
            }
            let (pod, steps) = lives.iter_mut().find(|(_, steps)| *steps == (0..=STEPS)).unwrap();
            let id = store.series(&Labels::from([("pod", &**pod)])).unwrap();
            store.delete(&[id], TimeRange { first: at(31), last: Timestamp::MAX }).unwrap();
            *steps = 0..=30;
        }
    }
}

#[test]
fn a_large_selection_has_just_its_own_label_names() {
    let (store, mut batch) = (open(&SimulatedDisk::new(1)), Batch::default());
    for number in 0..2500 {
        let (value, path) = (number.to_string(), format!("root.plant.unit{number}"));
        for labels in [
            Labels::from([("__name__", "early"), ("alpha", &value)]),
            Labels::from([("__name__", "late"), ("pod", &value), ("zone", "z")]),
            Labels::from([("__name__", "flow"), ("path", &path)]),
            Labels::from([("unit", &*value), ("zone", "z")]),
        ] {
            batch.push_float(store.series(&labels).unwrap(), Timestamp(0), 1.0);
        }
    }
    store.write(&batch).unwrap();
    for step in [Store::maintain, Store::compact] {
        step(&store).unwrap();
        for (name, value, expected) in [
            ("__name__", "late", &["__name__", "pod", "zone"][..]),
            ("__name__", "flow", &["__name__", "path"]),
            ("zone", "z", &["__name__", "pod", "unit", "zone"]),
        ] {
            let selection = store.select(&[Selector::equal(name, value)], TimeRange::ALL).unwrap();
            assert_eq!(selection.listing().unwrap().label_names().unwrap(), expected);
        }
    }
}
