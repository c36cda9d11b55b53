//! Random writes, deletes, rules, maintenance and power cuts as time passes, against a map that expires at once.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use annal_model::Samples;
use annal_store::{Direction, OnConflict};

use super::*;

struct Series {
    labels: Labels,
    holds: bool,
    keep_nanos: i64,
    samples: BTreeMap<i64, Sample>,
}

impl Series {
    fn expire(&mut self, now: i64) {
        let cutoff = now - self.keep_nanos;
        let in_force = self.samples.range(..=cutoff).next_back().filter(|_| self.holds);
        self.samples = self.samples.split_off(&in_force.map_or(cutoff, |(&time, _)| time));
    }
}

fn compare(store: &Store, model: &[Series], range: TimeRange) {
    let within = |series: &Series| {
        Vec::from_iter(series.samples.range(range.first.0..=range.last.0).map(|it| it.1.clone()))
    };
    let expected: BTreeMap<_, _> =
        model.iter().map(|it| (it.labels.clone(), within(it))).filter(|it| !it.1.is_empty()).collect();
    assert_eq!(read(store, &Selector::default(), range).unwrap(), expected);
    if range == TimeRange::ALL {
        let selection = store.select(&[Selector::default()], range).unwrap();
        let names = Vec::from_iter(expected.keys().map(|labels| labels.metric().unwrap().to_owned()));
        assert_eq!(selection.listing().unwrap().label_values("__name__").unwrap(), names);
    }
    let timeline = store.timeline();
    for point in store.points(&Scope::all()).unwrap() {
        for direction in [Direction::Forward, Direction::Backward] {
            let mut samples = Samples::default();
            timeline
                .reader()
                .scan(point.id, range, direction, |run| run.append_to(&mut samples).map(Continue))
                .unwrap();
            let mut found = samples.times().to_vec();
            found.sort();
            assert_eq!(
                found,
                Vec::from_iter(expected.get(&point.labels).into_iter().flatten().map(|it| it.time))
            );
        }
    }
}

fn run(seed: u64) {
    let (mut site, mut random) = (Site::new(seed), fastrand::Rng::with_seed(seed));
    let names = [
        named("a"),
        named("b"),
        point("root.p.c"),
        point("root.p.d"),
        point("root.p.e"),
        point("root.cam.f"),
    ];
    let new = |labels: Labels| {
        let holds = labels.get("path") == Some("root.p");
        Series { labels, holds, keep_nanos: 20 * DAY, samples: BTreeMap::new() }
    };
    let (mut model, mut store) = (names.map(new), site.open(by_default(days(20))));
    for _ in 0..150 {
        let (now, series) = (site.clock.true_time(), &mut model[random.usize(..6)]);
        let some_time = |random: &mut fastrand::Rng| now - random.i64(0..25 * 4) * 6 * HOUR;
        match random.u32(..20) {
            0..8 => {
                let (id, mut batch, mut refused) =
                    (store.series(&series.labels).unwrap(), Batch::default(), 0);
                let (last, is_camera) =
                    (some_time(&mut random).max(some_time(&mut random)), series.labels.metric() == Some("f"));
                for time in (0..random.i64(1..12)).map(|step| last - step * 6 * HOUR) {
                    let sample = if is_camera {
                        frame(time, 8 * random.usize(1..300))
                    } else {
                        float(time, random.f64())
                    };
                    batch.push(id, sample.time, sample.value.clone(), sample.quality);
                    if time < now - series.keep_nanos {
                        refused += 1
                    } else {
                        _ = series.samples.insert(time, sample)
                    }
                }
                match store.write_with(&batch, store.upload(), OnConflict::Overwrite) {
                    Err(Error::Expired(expired)) => assert_eq!(expired.rows, refused),
                    written => assert!(written.is_ok() && refused == 0, "{written:?}"),
                }
            }
            8..12 => site.clock.pass(random.i64(1..24) * 6 * HOUR),
            12 => {
                let first = some_time(&mut random) - random.i64(-40..=40).max(0) * DAY;
                let range =
                    TimeRange { first: Timestamp(first), last: Timestamp(first + random.i64(0..10) * DAY) };
                store.delete(&[store.series(&series.labels).unwrap()], range).unwrap();
                series.samples.retain(|&time, _| !range.contains(Timestamp(time)));
            }
            13 if series.keep_nanos > 5 * DAY => {
                series.keep_nanos -= random.i64(1..5) * DAY;
                let name = series.labels.metric().unwrap();
                let target = match series.labels.get("path") {
                    Some(device) => at(&format!("{device}.{name}*")),
                    None => Target::Labels(Selector::equal("__name__", name)),
                };
                store.set_retention_rule(&target, Some(days(series.keep_nanos / DAY))).unwrap();
            }
            14 => store.compact().unwrap(),
            15 => {
                store.trust_clock().unwrap();
                site.disk.halt_after(random.u64(..60));
                store.flush().and_then(|()| store.maintain()).ok();
                drop(store);
                site.disk = site.disk.cut_power();
                store = site.open(by_default(days(20)));
                store.trust_clock().unwrap();
            }
            16 | 17 => store.flush().unwrap(),
            _ => store.maintain().unwrap(),
        }
        model.iter_mut().for_each(|series| series.expire(site.clock.true_time()));
        let first = some_time(&mut random) - 10 * DAY;
        let part = TimeRange { first: Timestamp(first), last: Timestamp(first + random.i64(0..20) * DAY) };
        compare(&store, &model, if random.bool() { TimeRange::ALL } else { part });
    }
    site.clock.pass(21 * DAY);
    model.iter_mut().for_each(|series| series.expire(site.clock.true_time()));
    store.compact().unwrap();
    compare(&store, &model, TimeRange::ALL);
    // A spared value may lie over those that it replaced, but nothing else is left.
    let (stats, spared) = (store.stats(), model.iter().map(|it| it.samples.len() as u64).sum::<u64>());
    assert!(stats.packs == 0 && (spared..=3 * spared).contains(&stats.segment_samples), "{stats:?}");
}

#[test]
fn reads_agree_with_the_model() {
    for seed in 0..40 {
        println!("seed {seed}");
        run(seed);
    }
}
