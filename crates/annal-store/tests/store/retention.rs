//! Rules, the clock and the quota, on a clock that the test sets.

mod model;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use annal_model::{Labels, Object, ObjectBody, Sample, Selector, TimeRange, Timestamp, TreePath, Value};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Clock, Error, Keep, Options, Quota, Retention, Rule, Scope, Store, Target};

use crate::support::*;

const START: i64 = 56 * YEAR;

#[derive(Debug, Default)]
struct SetClock {
    passed: AtomicI64,
    error: AtomicI64,
}

impl Clock for SetClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.true_time() + self.error.load(Relaxed))
    }

    fn uptime(&self) -> Duration {
        Duration::from_nanos(self.passed.load(Relaxed) as u64)
    }
}

impl SetClock {
    fn true_time(&self) -> i64 {
        START + self.passed.load(Relaxed)
    }

    fn pass(&self, nanos: i64) {
        self.passed.fetch_add(nanos, Relaxed);
    }
}

struct Site {
    disk: SimulatedDisk,
    clock: Arc<SetClock>,
}

impl Site {
    fn new(seed: u64) -> Self {
        Self { disk: SimulatedDisk::new(seed), clock: Arc::default() }
    }

    fn options(&self, retention: Retention) -> Options {
        Options { clock: self.clock.clone(), retention, object_threshold_bytes: 1000, ..options(&self.disk) }
    }

    fn open(&self, retention: Retention) -> Store {
        Store::open(ROOT, self.options(retention)).unwrap()
    }

    fn stored_bytes(&self) -> u64 {
        self.disk.files().values().map(|bytes| *bytes as u64).sum()
    }
}

fn days(count: i64) -> Keep {
    Keep::For(Duration::from_nanos((count * DAY) as u64))
}

fn by_default(default: Keep) -> Retention {
    Retention { default, ..Retention::default() }
}

fn at(pattern: &str) -> Target {
    Target::Path(pattern.parse().unwrap())
}

fn point(path: &str) -> Labels {
    path.parse::<TreePath>().unwrap().point_labels().unwrap()
}

fn frame(time: i64, size: usize) -> Sample {
    let body = ObjectBody::Inline(time.to_le_bytes().repeat(size / 8).into());
    let object = Object { content_type: "image/jpeg".to_owned(), attributes: Vec::new(), body };
    Sample { value: Value::Object(Arc::new(object)), ..float(time, 0.0) }
}

fn times(store: &Store, metric: &str) -> Vec<i64> {
    read_metric(store, metric).unwrap().iter().map(|sample| sample.time.0).collect()
}

#[test]
fn a_narrower_rule_wins_and_otherwise_the_longest() {
    let labels = |pairs: &[(&str, &str)]| {
        Target::Labels(Selector(
            pairs.iter().flat_map(|(name, value)| Selector::equal(name, value).0).collect(),
        ))
    };
    let rules = [
        (at("root.plant.**"), 100),
        (at("root.plant.lab"), 10),
        (at("root.plant.lab.scale*.mass"), 5),
        (at("root.**.alarm"), 300),
        (labels(&[("__name__", "flow")]), 50),
        (labels(&[("__name__", "flow"), ("path", "root.yard")]), 2),
    ];
    let (site, rules) = (Site::new(0), rules.map(|(target, count)| Rule { target, keep: days(count) }));
    let store = site.open(Retention { rules: rules[..3].to_vec(), ..by_default(days(30)) });
    rules[3..].iter().for_each(|rule| store.set_retention_rule(&rule.target, Some(rule.keep)).unwrap());
    drop(store);
    let store = site.open(Retention { rules: rules[..3].to_vec(), ..by_default(days(30)) });
    let expected = [
        ("root.other.x", 30),
        ("root.plant.pump.temp", 100),
        ("root.plant.lab.oven.temp", 10),
        ("root.plant.lab.scale1.mass", 5),
        ("root.plant.lab.alarm", 300),
        ("root.plant.lab.flow", 50),
        ("root.plant.pump.flow", 100),
        ("root.yard.flow", 2),
    ];
    for (path, count) in expected {
        assert_eq!(store.retention_at(&path.parse().unwrap()), days(count), "{path}");
        write(&store, &point(path), [float(START - count * DAY, 1.0)]).unwrap();
        let too_old = write(&store, &point(path), [float(START - count * DAY - 1, 1.0)]);
        assert!(matches!(too_old, Err(Error::Expired(_))), "{path}");
    }
    let refusal = store.set_retention_rule(&at("root.plant.**"), Some(days(1))).unwrap_err();
    assert!(refusal.to_string().contains("in the configuration"));
}

#[test]
fn whole_files_go_unread_and_nothing_is_rewritten() {
    let site = Site::new(0);
    let rules = vec![Rule { target: at("root.road.**"), keep: days(8) }];
    let store = site.open(Retention { rules, ..by_default(days(16)) });
    let mut sizes = Vec::new();
    for step in 0..60 * 4 {
        let now = site.clock.true_time();
        write(&store, &named("up"), (0..50).map(|step| float(now + step * SECOND, step as f64))).unwrap();
        write(&store, &point("root.road.cam.frame"), (step % 4 == 0).then(|| frame(now, 160_000))).unwrap();
        store.flush().unwrap();
        site.clock.pass(6 * HOUR);
        store.maintain().unwrap();
        sizes.push(site.stored_bytes());
    }
    let stats = store.stats();
    assert!(
        stats.samples_expired > 0 && stats.pack_bytes_written < 240 * 50_000,
        "packs were rewritten: {}",
        stats.pack_bytes_written
    );
    assert!(sizes[100..].iter().all(|&size| size < 41 * 50_000), "{sizes:?}");
    assert_eq!((times(&store, "frame").len(), times(&store, "up").len()), (8, 64 * 50));

    // No pack can be read now, but none needs to be.
    for path in files_in(&site.disk, "packs") {
        site.disk
            .corrupt(&path, |bytes| bytes.iter_mut().skip(64).take(8).for_each(|byte| *byte ^= 1))
            .unwrap();
    }
    site.clock.pass(17 * DAY);
    store.maintain().unwrap();
    let stats = store.stats();
    assert_eq!((stats.segments, stats.packs, stats.series, stats.damage_found), (0, 0, 0, 0));
}

#[test]
fn a_series_that_holds_keeps_one_value_and_others_leave_the_catalog() {
    let site = Site::new(0);
    let store = site.open(by_default(days(30)));
    for labels in [point("root.plant.setpoint"), named("up")] {
        write(&store, &labels, [float(START - 2 * DAY, 1.0), float(START - DAY, 2.0)]).unwrap();
    }
    write(&store, &point("root.plant.frame"), [frame(START, 80)]).unwrap();
    let up = store.series(&named("up")).unwrap();
    store.series(&point("root.plant.declared")).unwrap();
    site.clock.pass(YEAR);
    for _ in 0..2 {
        let all = read(&store, &Selector::default(), TimeRange::ALL).unwrap();
        assert_eq!(all, [(point("root.plant.setpoint"), vec![float(START - DAY, 2.0)])].into());
        store.compact().unwrap();
    }
    let paths: Vec<_> = store.paths(&Scope::all()).unwrap().iter().map(|it| it.0.to_string()).collect();
    assert_eq!(
        (paths, store.stats().segment_samples),
        (vec!["root.plant.declared".into(), "root.plant.setpoint".to_owned()], 1)
    );

    // A writer that still has the old id is not told that its sample is stored.
    let mut batch = Batch::default();
    batch.push_float(up, site.clock.now(), 3.0);
    assert!(matches!(store.write(&batch), Err(Error::Retired)));
    write(&store, &named("up"), [float(site.clock.true_time(), 3.0)]).unwrap();
    assert_eq!(times(&store, "up"), [site.clock.true_time()]);
}

#[test]
fn a_longer_retention_brings_back_no_replaced_value() {
    let site = Site::new(0);
    let store = site.open(by_default(days(400)));
    let mut random = fastrand::Rng::with_seed(1);
    write(&store, &named("m"), (0..300_000).map(|step| float(START + step * SECOND / 50, random.f64())))
        .unwrap();
    store.flush().unwrap();
    write(&store, &named("m"), [float(START, -1.0)]).unwrap();
    store.flush().unwrap();
    site.clock.pass(400 * DAY + 10 * SECOND);
    store.maintain().unwrap();
    store.set_retention(Retention::default()).unwrap();
    let first = read_metric(&store, "m").unwrap().remove(0);
    assert!(first.time.0 > START || first == float(START, -1.0), "{first:?}");
}

#[test]
fn a_clock_that_jumps_ahead_deletes_hides_and_refuses_nothing() {
    for while_stopped in [false, true] {
        let site = Site::new(0);
        let mut store = site.open(by_default(days(30)));
        write(&store, &named("m"), [float(START - 29 * DAY, 1.0), float(START + 70 * YEAR, 0.0)]).unwrap();
        site.clock.error.store(20 * YEAR, Relaxed);
        for hour in 0..3 {
            if while_stopped {
                drop(store);
                store = site.open(by_default(days(30)));
            }
            store.compact().unwrap();
            store.maintain().unwrap();
            write(&store, &named("m"), [float(site.clock.true_time(), 1.0)]).unwrap();
            assert_eq!(times(&store, "m").len(), 3 + hour);
            site.clock.pass(HOUR);
        }
        assert!(store.stats().clock_doubt.as_nanos().abs_diff(20 * YEAR as u128) < DAY as u128);

        // Senders that know the time keep it in doubt for good, and expiry goes on at its true pace.
        for _ in 0..100 {
            site.clock.pass(DAY);
            write(&store, &named("m"), [float(site.clock.true_time(), 1.0)]).unwrap();
            store.maintain().unwrap();
        }
        assert_eq!(times(&store, "m").len(), 32);
        site.clock.error.store(0, Relaxed);
        store.trust_clock().unwrap();
        assert_eq!((times(&store, "m").len(), store.stats().clock_doubt), (32, Duration::ZERO));
    }
}

#[test]
fn a_clock_that_was_set_right_is_believed_in_the_end() {
    let site = Site::new(0);
    site.clock.error.store(-50 * YEAR, Relaxed);
    let store = site.open(by_default(days(10)));
    site.clock.error.store(0, Relaxed);
    for _ in 0..30 {
        write(&store, &named("m"), [float(site.clock.true_time(), 1.0)]).unwrap();
        site.clock.pass(DAY);
        store.maintain().unwrap();
    }
    assert_eq!((times(&store, "m").len(), store.stats().clock_doubt), (10, Duration::ZERO));
    store.close().unwrap();
    site.clock.pass(3 * DAY);
    assert_eq!(times(&site.open(by_default(days(10))), "m").len(), 7);
}

#[test]
fn a_dry_run_counts_what_the_rule_then_hides() {
    let site = Site::new(0);
    let store = site.open(Retention::default());
    write(&store, &point("root.a.temp"), (0..100).map(|day| float(START - day * DAY, 1.0))).unwrap();
    store.flush().unwrap();
    write(&store, &point("root.a.frame"), (0..20).map(|day| frame(START - day * DAY, 2000))).unwrap();
    write(&store, &point("root.b.other"), [float(0, 1.0), float(1, 1.0)]).unwrap();
    let preview = store.preview_retention_rule(&at("root.a"), Some(days(10)), 1).unwrap();
    assert_eq!((preview.series, preview.samples, preview.objects, preview.object_bytes), (2, 98, 9, 18_000));
    let [loss] = &preview.largest[..] else { panic!("{preview:?}") };
    assert_eq!((loss.samples, loss.span.last.0), (89, START - 11 * DAY));
    assert_eq!(times(&store, "temp").len(), 100);
    store.set_retention_rule(&at("root.a"), Some(days(10))).unwrap();
    assert_eq!(["temp", "frame", "other"].map(|name| times(&store, name).len()), [11, 11, 2]);

    let rename = || store.rename(&"root.b".parse().unwrap(), &"root.a.b".parse().unwrap(), false);
    assert!(rename().unwrap_err().to_string().contains("would expire"));
    store.set_retention_rule(&at("root.b.**"), Some(days(20))).unwrap();
    rename().unwrap();
    assert_eq!(times(&store, "other"), [1]);
    store.set_retention_rule(&at("root.b"), None).unwrap();
    assert_eq!(store.retention_rules(), [Rule { target: at("root.a"), keep: days(10) }]);
}

#[test]
fn a_mistake_in_the_rules_can_be_undone_for_an_hour() {
    let site = Site::new(0);
    let mut store = site.open(Retention::default());
    write(&store, &named("m"), (1..=100).map(|day| float(START - day * DAY, 1.0))).unwrap();
    for (minutes, left) in [(25, 100), (35, 0)] {
        // The hour runs on through a restart.
        for _ in 0..2 {
            store.close().unwrap();
            store = site.open(by_default(Keep::For(Duration::from_secs(600))));
            site.clock.pass(minutes * 60 * SECOND);
            store.maintain().unwrap();
            assert!(times(&store, "m").is_empty());
        }
        store.set_retention(Retention::default()).unwrap();
        assert_eq!(times(&store, "m").len(), left);
    }
}

const QUOTA_BYTES: u64 = 3_000_000;

fn with_quota(drops_oldest: bool) -> Retention {
    Retention { quota: Some(Quota { bytes: QUOTA_BYTES, drops_oldest }), ..Retention::default() }
}

#[test]
fn a_quota_drops_no_more_than_it_must() {
    let site = Site::new(0);
    let store = site.open(with_quota(true));
    write(&store, &named("m"), [900, 800, 500, 95, 50, 1].map(|day| float(START - day * DAY, 1.0))).unwrap();
    for day in 0..80 {
        write(&store, &point("root.cam.frame"), [frame(START - (100 - day) * DAY, 72_000)]).unwrap();
        assert!(times(&store, "frame").len() as i64 >= (day + 1).min(28), "{} at {day}", site.stored_bytes());
    }
}

#[test]
fn a_quota_refuses_until_there_is_room() {
    let site = Site::new(0);
    let (store, camera) = (site.open(with_quota(false)), point("root.cam.frame"));
    let stored =
        (0..).take_while(|&second| write(&store, &camera, [frame(second * SECOND, 40_000)]).is_ok()).count();
    assert!((60..75).contains(&stored) && site.stored_bytes() <= QUOTA_BYTES + 50_000, "{stored}");
    assert!(matches!(write(&store, &camera, [frame(-1, 40_000)]), Err(Error::QuotaFull { .. })));
    assert_eq!(times(&store, "frame").len(), stored);
    store
        .delete(&[store.series(&camera).unwrap()], TimeRange::half_open(Timestamp(0), Timestamp(40 * SECOND)))
        .unwrap();
    store.compact().unwrap();
    write(&store, &camera, [frame(-1, 40_000)]).unwrap();
}

#[test]
fn a_quota_drops_the_oldest_whatever_order_it_came_in() {
    for is_backfill in [false, true] {
        let site = Site::new(0);
        let (store, mut random) = (site.open(with_quota(true)), fastrand::Rng::with_seed(2));
        write(&store, &point("root.plant.setpoint"), [float(-5, 1.0), float(-4, 2.0)]).unwrap();
        for turn in 0..300 {
            let (series, hour) = if is_backfill { (turn / 100, turn % 100) } else { (turn % 3, turn / 3) };
            let noise = (0..2000).map(|second| float(hour * HOUR + second * SECOND, random.f64()));
            let frames = vec![frame(hour * HOUR, 16_000)];
            for (labels, samples) in [
                (named(&format!("m{series}")), noise.collect()),
                (point(&format!("root.cam.f{series}")), frames),
            ] {
                // Making room may empty the very series that is being written.
                let send = || write(&store, &labels, samples.clone());
                send().or_else(|error| if let Error::Retired = error { send() } else { Err(error) }).unwrap();
            }
            assert!(site.stored_bytes() <= QUOTA_BYTES, "{} at {turn}", site.stored_bytes());
        }
        assert!(site.stored_bytes() > QUOTA_BYTES / 10 * 7 && store.stats().samples_evicted > 0);
        for name in ["m0", "m1", "m2", "f0", "f1", "f2"] {
            let hours: std::collections::BTreeSet<_> =
                times(&store, name).iter().map(|time| time / HOUR).collect();
            assert!((82..100).all(|hour| hours.contains(&hour)) && !hours.contains(&10), "{name}: {hours:?}");
        }
        assert_eq!(times(&store, "setpoint"), [-4]);
    }
}
