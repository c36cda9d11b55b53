//! Scans in both directions, against a map.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use annal_model::{Quality, Sample, Samples, TimeRange, Timestamp, Value};
use annal_store::disk::SimulatedDisk;
use annal_store::{Direction, Error};

use crate::support::*;

#[test]
fn scans_and_finds_agree_with_a_map() {
    for seed in 0..40 {
        let (mut random, store) = (fastrand::Rng::with_seed(seed), open(&SimulatedDisk::new(seed)));
        let mut model = [BTreeMap::<i64, Sample>::new(), BTreeMap::new()];
        let names = [named("a"), named("b")];
        let ids = names.each_ref().map(|labels| store.series(labels).unwrap());
        let unit = [SECOND, HOUR, 20 * DAY][seed as usize % 3];
        let range = |random: &mut fastrand::Rng| match random.u8(..4) {
            0 => TimeRange::ALL,
            1 => TimeRange { first: Timestamp::MIN, last: Timestamp(random.i64(-2000..2000) * unit) },
            _ => {
                let first = random.i64(-2000..2000);
                TimeRange {
                    first: Timestamp(first * unit),
                    last: Timestamp((first + random.i64(0..900)) * unit),
                }
            }
        };
        for step in 0..30 {
            let series = random.usize(..2);
            match random.u8(..10) {
                0 | 1 => store.flush().unwrap(),
                2 => store.compact().unwrap(),
                3 => {
                    let deleted = range(&mut random);
                    store.delete(&[ids[series]], deleted).unwrap();
                    model[series].retain(|&time, _| !deleted.contains(Timestamp(time)));
                }
                _ => {
                    let (start, count) =
                        (random.i64(-2000..2000) * unit, random.choice([1, 5, 300, 9000]).unwrap());
                    let stride = random.choice([unit / 8, unit / 100, -unit / 50]).unwrap();
                    let sample = |index| match random.u16(..3000) {
                        0 => Sample {
                            value: Value::Absent,
                            quality: Quality::BAD,
                            ..float(start + index * stride, 0.0)
                        },
                        1 => Sample { value: Value::Text("x".into()), ..float(start + index * stride, 0.0) },
                        _ => float(start + index * stride, f64::from(step)),
                    };
                    let samples: Vec<_> = (0..count).map(sample).collect();
                    model[series].extend(samples.iter().map(|sample| (sample.time.0, sample.clone())));
                    write(&store, &names[series], samples).unwrap();
                }
            }
            let timeline = store.timeline();
            let (mut reader, asked) = (timeline.reader(), range(&mut random));
            for direction in [Direction::Forward, Direction::Backward] {
                let mut expected: Vec<_> =
                    model[series].range(asked.first.0..=asked.last.0).map(|it| it.1.clone()).collect();
                let mut scanned = Vec::new();
                let scan = reader.scan(ids[series], asked, direction, |run| {
                    let (mut samples, start) = (Samples::default(), scanned.len());
                    run.append_to(&mut samples)?;
                    scanned.extend(samples.iter());
                    if direction == Direction::Backward {
                        scanned[start..].reverse();
                    }
                    Ok::<_, Error>(Continue(()))
                });
                scan.unwrap();
                if direction == Direction::Backward {
                    expected.reverse();
                }
                assert!(scanned == expected, "seed {seed}, step {step}, {direction:?}");
                for passes in [|_: &Sample| true, |sample: &Sample| sample.quality.is_bad()] {
                    let found = reader.find(ids[series], asked, direction, passes).unwrap();
                    assert_eq!(
                        found.as_ref(),
                        expected.iter().find(|it| passes(it)),
                        "seed {seed}, step {step}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_last_sample_is_found_when_even_steps_wrap_around() {
    let store = open(&SimulatedDisk::new(1));
    let times = [i64::MAX - 2, i64::MAX - 1, i64::MAX, i64::MIN, 5];
    write(&store, &named("a"), times.map(|time| float(time, 1.0))).unwrap();
    let (id, timeline) = (store.series(&named("a")).unwrap(), store.timeline());
    let last = timeline.reader().find(id, TimeRange::ALL, Direction::Backward, |_| true).unwrap();
    assert_eq!(last, Some(float(i64::MAX, 1.0)));
}
