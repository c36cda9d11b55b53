//! Random writes of all kinds of value, deletes, flushes, compactions, changes of the object threshold and
//! faults, checked against a `BTreeMap`.
//!
//! `ANNAL_SEEDS=100..200` runs other seeds, and `ANNAL_POWER_CUTS=100000` more power cuts.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{
    Attribute, Buckets, Counts, Exemplar, Kind, Labels, MatchOp, Matcher, NativeHistogram, Object,
    ObjectBody, Quality, ResetHint, Sample, Samples, Selector, Settings, Span, TimeRange, Timestamp, Value,
};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Direction, Error, OnConflict, Options, Remedy, Result, Store, Tuning};
use fastrand::Rng;

use crate::support::{DAY, HOUR, ROOT, SECOND, YEAR, options, read, with_bytes};

const STEPS: usize = 120;
const CUTS_A_STORE: u64 = 20;

#[derive(Clone, Default, Debug, PartialEq)]
struct Model {
    /// By labels, whether it is an exemplar, and time.
    samples: BTreeMap<(Labels, bool, Timestamp), Sample>,
    units: BTreeMap<Labels, String>,
}

#[derive(Clone)]
enum Change {
    Write(Vec<(Labels, Sample)>),
    Delete(Selector, TimeRange),
    /// A delete as it is logged. It spares a series that only a failed write has, which no selection finds.
    DeleteFound(Vec<Labels>, TimeRange),
    DeleteSamples(Vec<(Labels, Timestamp)>),
}

impl Model {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Write(rows) => {
                for (labels, sample) in rows {
                    let key = (labels.clone(), sample.value.kind() == Kind::Exemplar, sample.time);
                    self.samples.insert(key, sample.clone());
                }
            }
            Change::DeleteFound(found, range) => {
                self.samples
                    .retain(|(labels, _, time), _| !(found.contains(labels) && range.contains(*time)));
            }
            Change::DeleteSamples(samples) => {
                for (labels, time) in samples {
                    self.samples.remove(&(labels.clone(), false, *time));
                }
            }
            Change::Delete(selector, range) => {
                self.samples
                    .retain(|(labels, _, time), _| !(selector.matches(labels) && range.contains(*time)));
            }
        }
    }

    /// Whether a row would replace an object with anything but the same bytes.
    fn conflicts_with(&self, rows: &[(Labels, Sample)]) -> bool {
        let mut written = BTreeMap::new();
        let body = |sample: &Sample| {
            if let Value::Object(object) = &sample.value { Some(object.body.clone()) } else { None }
        };
        rows.iter().any(|(labels, sample)| {
            let key = (labels.clone(), sample.value.kind() == Kind::Exemplar, sample.time);
            let old = written.insert(key.clone(), sample).or(self.samples.get(&key)).and_then(body);
            old.is_some() && old != body(sample)
        })
    }

    fn of(store: &Store) -> Self {
        let selection = store.select(&[Selector::default()], TimeRange::ALL).unwrap();
        let (mut reader, mut samples, mut model) = (selection.reader(), Samples::default(), Self::default());
        for &id in selection.ids() {
            let labels = reader.labels(id).unwrap();
            for exemplars in [false, true] {
                let read =
                    if exemplars { annal_store::Reader::exemplars } else { annal_store::Reader::samples };
                read(&mut reader, id, &mut samples).unwrap();
                assert!(samples.times().is_sorted_by(|a, b| a < b), "{labels} is out of order");
                for sample in samples.iter().map(|sample| with_bytes(store, sample).unwrap()) {
                    assert_eq!(model.samples.insert((labels.clone(), exemplars, sample.time), sample), None);
                }
            }
        }
        model
    }
}

struct Run {
    random: Rng,
    disk: SimulatedDisk,
    store: Store,
    model: Model,
    /// Once a change has failed: the model before it, and each change since with whether it was acknowledged.
    history: Option<(Model, Vec<(Change, bool)>)>,
    tuning: Tuning,
    threshold_bytes: usize,
    /// Where most writes go. It moves forward, so that windows go cold.
    now: i64,
    /// One in this many series gets a long run, which fills slices and chunks but is slow to check.
    long_run_odds: u32,
}

fn open(disk: &SimulatedDisk, tuning: &Tuning, object_threshold_bytes: usize) -> Result<Store> {
    let objects_folder = tuning.pack_bytes.is_multiple_of(3).then(|| "/volume/objects".into());
    Store::open(
        ROOT,
        Options { tuning: tuning.clone(), object_threshold_bytes, objects_folder, ..options(disk) },
    )
}

impl Run {
    fn new(seed: u64) -> Self {
        let (mut random, disk) = (Rng::with_seed(seed), SimulatedDisk::new(seed));
        let tuning = Tuning {
            head_bytes: 1 << random.u32(11..20),
            recent_catalog_bytes: 1 << random.u32(7..14),
            log_file_bytes: 1 << random.u32(12..17),
            sparse_samples: 1 << random.u32(0..12),
            merged_segment_bytes: 1 << random.u32(14..22),
            pack_bytes: random.u64(1..4) << random.u32(12..18),
            ..Tuning::default()
        };
        disk.halt_after(random.u64(..24));
        let threshold_bytes = random.usize(..200);
        drop(open(&disk, &tuning, threshold_bytes));
        let disk = disk.cut_power();
        let store = open(&disk, &tuning, threshold_bytes).unwrap();
        Self {
            random,
            disk,
            store,
            model: Model::default(),
            history: None,
            tuning,
            threshold_bytes,
            now: 55 * YEAR,
            long_run_odds: 100,
        }
    }

    fn labels(&mut self) -> Labels {
        let random = &mut self.random;
        let churn = if random.u8(..6) == 0 { random.u16(..).to_string() } else { String::new() };
        let [metric, site] = [["a", "b", "c"], ["", "north", "炉"]].map(|values| values[random.usize(..3)]);
        Labels::from([("__name__", metric), ("site", site), ("pod", &churn)])
    }

    fn selector(&mut self) -> Selector {
        let matchers = (0..self.random.usize(..3)).map(|_| {
            let (name, values) = self
                .random
                .choice([
                    ("__name__", ["a", "b", "a|c", ".+"]),
                    ("site", ["", "north", "炉|", "n.*"]),
                    ("pod", ["", "1.*", ".*", ".+"]),
                ])
                .unwrap();
            let op =
                self.random.choice([MatchOp::Equal, MatchOp::NotEqual, MatchOp::Regex, MatchOp::NotRegex]);
            Matcher::new(name, op.unwrap(), self.random.choice(values).unwrap()).unwrap()
        });
        Selector(matchers.collect())
    }

    fn time(&mut self) -> i64 {
        let random = &mut self.random;
        match random.u8(..40) {
            0 => random.choice([i64::MIN, i64::MAX, -1, 0]).unwrap(),
            1 => random.i64(-5..130) * YEAR,
            2..6 => self.now - random.i64(0..20) * DAY,
            6..12 => self.now - random.i64(0..8) * HOUR + random.i64(0..2),
            _ => self.now + random.i64(-30..30) * SECOND,
        }
    }

    fn range(&mut self) -> TimeRange {
        let [a, b] = [self.time(), self.time()].map(Timestamp);
        if self.random.u8(..5) == 0 { TimeRange::ALL } else { TimeRange { first: a.min(b), last: a.max(b) } }
    }

    fn value(&mut self, kind: Kind) -> Value {
        let random = &mut self.random;
        let bits = if random.bool() { random.u64(..3) } else { random.u64(..) };
        match kind {
            Kind::Float if random.bool() => Value::Float(f64::from(random.i16(..)) / 100.0),
            Kind::Text => Value::Text("é\0".repeat(random.usize(..40)).into()),
            Kind::Exemplar => {
                Value::Exemplar(Arc::new(Exemplar { labels: self.labels(), value: f64::from_bits(bits) }))
            }
            Kind::Histogram => Value::Histogram(Arc::new(NativeHistogram {
                schema: random.i32(0..2),
                zero_threshold: 1e-128,
                sum: f64::from_bits(bits),
                reset_hint: ResetHint::Unknown,
                positive_spans: vec![Span { offset: random.i32(-1..1), length: 2 }],
                negative_spans: Vec::new(),
                custom_bounds: Vec::new(),
                counts: Counts::Int(Buckets {
                    total: bits,
                    zero: 0,
                    positive: vec![0, bits],
                    negative: vec![],
                }),
            })),
            Kind::Object => Value::Object(Arc::new(Object {
                content_type: "image/jpeg".to_owned(),
                attributes: vec![("speed".to_owned(), Attribute::Int(bits as i64))],
                body: ObjectBody::Inline(
                    std::iter::repeat_with(|| bits as u8)
                        .take(if bits == 2 { 5000 } else { random.usize(..300) })
                        .collect(),
                ),
            })),
            scalar => Value::from_scalar_bits(scalar, bits).unwrap(),
        }
    }

    fn write(&mut self) -> Change {
        let mut rows = Vec::new();
        for _ in 0..self.random.usize(1..6) {
            let (labels, mixed) = (self.labels(), self.random.u8(..4) == 0);
            let kind = self.random.choice(Kind::ALL).unwrap();
            let kind = self.random.choice([Kind::Float, Kind::Float, Kind::Object, kind, kind]).unwrap();
            let long = kind.is_scalar() && self.random.u32(..self.long_run_odds) == 0;
            let (start, mut value) = (self.now - self.random.i64(0..3000) * SECOND, self.value(kind));
            for index in 0..if long { self.random.i64(3000..9000) } else { self.random.i64(1..8) } {
                let time = Timestamp(if long { start + index * SECOND } else { self.time() });
                if self.random.bool() {
                    let kind = if mixed { self.random.choice(Kind::ALL).unwrap() } else { kind };
                    value = self.value(kind);
                }
                let plain = !mixed || self.random.bool() || value.kind() == Kind::Exemplar;
                let quality = if plain { Quality::GOOD } else { Quality(self.random.u32(..)) };
                rows.push((labels.clone(), Sample { time, value: value.clone(), quality }));
            }
        }
        if self.random.bool() {
            self.random.shuffle(&mut rows);
        }
        Change::Write(rows)
    }

    fn attempt(&mut self, change: Change) {
        let (store, mut logged) = (&self.store, change.clone());
        let result = match &change {
            Change::Write(rows) => {
                let mut batch = Batch::default();
                let push = |(labels, sample): &(Labels, Sample)| {
                    store
                        .series(labels)
                        .map(|id| batch.push(id, sample.time, sample.value.clone(), sample.quality))
                };
                // A write that failed may still show after a restart, so until then no conflict can be foreseen.
                let is_guarded = self.history.is_none() && self.random.u8(..3) == 0;
                let on_conflict = if is_guarded { OnConflict::Refuse } else { OnConflict::Overwrite };
                let written = rows
                    .iter()
                    .try_for_each(push)
                    .and_then(|()| store.write_with(&batch, store.upload(), on_conflict));
                let must_conflict = is_guarded && self.model.conflicts_with(rows);
                match written {
                    Err(Error::Conflict { .. }) if must_conflict => return,
                    written => written.map(|_| assert!(!must_conflict, "an object was replaced")),
                }
            }
            Change::Delete(selector, range) => {
                store.select(std::slice::from_ref(selector), *range).and_then(|selection| {
                    let mut reader = selection.reader();
                    let found = selection.ids().iter().map(|&id| reader.labels(id)).collect::<Result<_>>()?;
                    logged = Change::DeleteFound(found, *range);
                    store.delete(selection.ids(), *range)
                })
            }
            Change::DeleteSamples(samples) => {
                let ids = samples.iter().map(|(labels, time)| Ok((store.series(labels)?, *time)));
                ids.collect::<Result<Vec<_>>>().and_then(|ids| store.delete_samples(&ids))
            }
            Change::DeleteFound(..) => unreachable!("it is only recorded"),
        };
        let acknowledged = succeeded(result);
        if !acknowledged {
            self.history.get_or_insert_with(|| (self.model.clone(), Vec::new()));
        } else {
            self.model.apply(&change);
        }
        if let Some((_, changes)) = &mut self.history {
            changes.push((logged, acknowledged));
        }
    }

    fn set_unit(&mut self) {
        let (labels, unit) = (self.labels(), self.random.u32(..).to_string());
        let settings = Settings { unit: Some(unit.clone()), ..Settings::default() };
        let id = self.store.series(&labels);
        let set = id.and_then(|id| self.store.update_settings(&[(id, settings)]));
        self.model.units.remove(&labels);
        if succeeded(set.and_then(|()| self.store.write(&Batch::default()))) {
            self.model.units.insert(labels, unit);
        }
    }

    fn work(&mut self) {
        match self.random.u8(..100) {
            0..5 => {
                let share = self.random.u8(..);
                let some = self.model.samples.keys().filter(|_| self.random.u8(..) < share / 2);
                let change =
                    Change::DeleteSamples(some.map(|(labels, _, time)| (labels.clone(), *time)).collect());
                self.attempt(change);
            }
            5..7 => {
                let (labels, range) = (self.labels(), self.range());
                succeeded(self.store.series(&labels).and_then(|id| self.store.erase(&[id], range)).map(drop));
            }
            7..55 => {
                let change = self.write();
                self.attempt(change);
            }
            55..63 => {
                let change = Change::Delete(self.selector(), self.range());
                self.attempt(change);
            }
            63..66 => self.set_unit(),
            66..82 => _ = succeeded(self.store.flush()),
            82..90 => _ = succeeded(self.store.maintain()),
            90..93 => _ = succeeded(self.store.compact()),
            _ => self.now += self.random.choice([60 * SECOND, 2 * HOUR, DAY, 9 * DAY]).unwrap(),
        }
    }

    fn restart(&mut self) {
        // The start may itself be cut short.
        loop {
            self.disk = if self.random.bool() { self.disk.cut_power() } else { self.disk.kill() };
            if self.random.u8(..4) > 0 {
                break;
            }
            self.disk.halt_after(self.random.u64(..30));
            drop(open(&self.disk, &self.tuning, self.threshold_bytes));
        }
        self.reopen();
    }

    /// Stops the machine at some step of the work, which may have met a failed sync just before.
    fn work_until_halted(&mut self) {
        let steps = self.random.u64(..40);
        self.disk.halt_after(steps);
        self.disk.fail_sync_after((self.random.u8(..4) == 0).then(|| self.random.u64(..=steps / 2)));
        while self.disk.steps_left() != Some(0) {
            self.work();
        }
        self.disk.fail_sync_after(None);
    }

    fn reopen(&mut self) {
        if self.random.u8(..3) == 0 {
            self.threshold_bytes = self.random.usize(..400);
        }
        self.store = open(&self.disk, &self.tuning, self.threshold_bytes).unwrap();
        let found = Model::of(&self.store).samples;
        // Each failed change is there whole or not at all.
        if let Some((before, changes)) = self.history.take() {
            let failed = changes.iter().filter(|(_, acknowledged)| !acknowledged).count();
            let outcome = |mut applied: u32| {
                let mut model = before.clone();
                for (change, acknowledged) in &changes {
                    if *acknowledged || applied & 1 == 1 {
                        model.apply(change);
                    }
                    applied >>= u32::from(!acknowledged);
                }
                model.samples
            };
            let possible = (0..1 << failed).map(outcome).find(|samples| *samples == found);
            self.model.samples = possible.expect("the store holds what no order of events gives");
        }
        let differs = |key: &&_| found.get(key) != self.model.samples.get(key);
        assert_eq!(found.keys().chain(self.model.samples.keys()).find(differs), None, "a restart changed it");
        for (labels, unit) in &self.model.units {
            let settings = self.store.settings(self.store.series(labels).unwrap()).unwrap();
            assert_eq!(settings.unit.as_ref(), Some(unit));
        }
    }

    fn check_a_read(&mut self) {
        let (selector, range) = (self.selector(), self.range());
        let mut expected = BTreeMap::<Labels, Vec<Sample>>::new();
        for ((labels, is_exemplar, time), sample) in &self.model.samples {
            if !is_exemplar && range.contains(*time) && selector.matches(labels) {
                expected.entry(labels.clone()).or_default().push(sample.clone());
            }
        }
        assert!(
            read(&self.store, &selector, range).unwrap() == expected,
            "{selector:?} in {range:?} differs"
        );
        let Some((labels, mut samples)) = expected.pop_first() else { return };
        samples.retain(|sample| sample.value.kind() == Kind::Object);
        let (timeline, id, mut found) =
            (self.store.timeline(), self.store.series(&labels).unwrap(), Vec::new());
        let scanned = timeline.reader().scan_objects(id, range, Direction::Forward, |objects| {
for (row, speed) in objects.attribute("speed")?.into_iter().enumerate() {
let sample = with_bytes(&self.store, objects.sample(row)?)?;
assert!(matches!(&sample.value, Value::Object(object) if Some(object.attributes[0].1.borrowed()) == speed));
found.push(sample);
}
Ok::<_, Error>(std::ops::ControlFlow::Continue(()))
});
        assert!(scanned.is_ok() && found == samples, "the objects of {labels} in {range:?} differ");
        let newest = timeline.reader().newest_object(id, range).unwrap();
        assert_eq!(newest.map(|sample| with_bytes(&self.store, sample).unwrap()), samples.pop());
    }

    fn step(&mut self) {
        match self.random.u8(..100) {
            0..6 => {
                self.work_until_halted();
                self.restart();
            }
            6..10 => {
                let taken = self.disk.files().values().sum::<usize>() as u64;
                match self.random.u8(..3) {
                    0 => self.disk.set_free_bytes(Some(self.random.usize(..30_000))),
                    1 => self.disk.set_capacity(Some(taken + self.random.u64(..300_000))),
                    _ => self.disk.fail_sync_after(Some(self.random.u64(..8))),
                }
                (0..2).for_each(|_| self.work());
                self.disk.set_free_bytes(None);
                self.disk.set_capacity(None);
                self.disk.fail_sync_after(None);
                // With the disk sound again, writes resume without a restart.
                self.store.write(&Batch::default()).unwrap();
                if self.random.bool() {
                    self.restart();
                } else {
                    self.history = None;
                }
            }
            10..12 => self.restart(),
            12..14 => {
                self.store.close().unwrap();
                self.restart();
            }
            _ => {
                self.work();
                assert!(self.history.is_none(), "a change failed on a sound disk");
            }
        }
        self.check_a_read();
    }
}

fn succeeded(result: Result<()>) -> bool {
    result.inspect_err(|error| assert_eq!(error.remedy(), Remedy::Retry, "{error}")).is_ok()
}

#[test]
fn the_store_agrees_with_a_map_through_faults() {
    let seeds = std::env::var("ANNAL_SEEDS").unwrap_or("0..120".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let result = std::panic::catch_unwind(|| {
            let mut run = Run::new(seed);
            (0..STEPS).for_each(|_| run.step());
            run.store.compact().unwrap();
            assert!(Model::of(&run.store).samples == run.model.samples, "compaction changed the samples");
            // Nothing that was replaced, deleted or left half written is still on the disk.
            let (stats, files) = (run.store.stats(), run.disk.files());
            let count = |extension| {
                files.keys().filter(|path| path.extension().is_some_and(|it| it == extension)).count()
            };
            assert_eq!((count("seg") as u64, count("cat") as u64), (stats.segments, stats.catalog_tables));
            assert_eq!(count("pack") as u64, stats.packs);
            assert_eq!((stats.pending_deletes, stats.head_samples), (0, 0));
        });
        assert!(result.is_ok(), "seed {seed} failed");
    }
}

#[test]
fn power_cuts_at_any_step_lose_nothing() {
    let cuts: u64 = std::env::var("ANNAL_POWER_CUTS").map_or(400, |cuts| cuts.parse().unwrap());
    for seed in 0..cuts.div_ceil(CUTS_A_STORE) {
        let result = std::panic::catch_unwind(|| {
            let mut run = Run { long_run_odds: 3000, ..Run::new(!seed) };
            for _ in 0..CUTS_A_STORE {
                // What a killed process left in the cache is still at the mercy of the next cut.
                if run.random.u8(..4) == 0 {
                    run.work_until_halted();
                    run.disk = run.disk.kill();
                    run.reopen();
                }
                run.work_until_halted();
                run.disk = run.disk.cut_power();
                run.reopen();
            }
        });
        assert!(result.is_ok(), "store {seed} failed");
    }
}
