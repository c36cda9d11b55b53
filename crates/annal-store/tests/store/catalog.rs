//! Names, label positions, metadata, settings and the limit on active series.

use annal_model::{
    DeclaredType, Labels, MatchOp, Matcher, MetricMetadata, MetricType, Selector, Settings, TimeRange,
    Timestamp,
};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Error, Name, NameHash, Naming, Options, SeriesId, Store, Tuning, Unnamed};

use crate::support::*;

struct Sent<'a>(&'a [Vec<(&'a str, &'a str)>], Vec<Unnamed>, &'a [NameHash]);

impl Naming for Sent<'_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        name.extend(self.0[index].iter().copied());
        Some(self.2[index])
    }

    fn refused(&mut self, _: usize, why: Unnamed) {
        self.1.push(why);
    }
}

/// Writes one sample to each series that gets an id.
fn send(store: &Store, series: &[Vec<(&str, &str)>]) -> (Vec<Option<SeriesId>>, Vec<Unnamed>) {
    let hashes: Vec<_> =
        series.iter().map(|labels| store.hasher().hash(9, format!("{labels:?}").as_bytes())).collect();
    let (mut sent, mut ids, mut batch) = (Sent(series, Vec::new(), &hashes), Vec::new(), Batch::default());
    store.resolve(&hashes, &mut sent, &mut ids).unwrap();
    ids.iter().flatten().for_each(|&id| batch.push_float(id, Timestamp(1), 1.0));
    store.write(&batch).unwrap();
    (ids, sent.1)
}

fn send_numbered(store: &Store, numbers: std::ops::Range<usize>) -> (Vec<Option<SeriesId>>, Vec<Unnamed>) {
    let texts: Vec<_> = numbers.map(|number| [format!("m{}", number % 7), format!("pod-{number}")]).collect();
    send(
        store,
        &texts.iter().map(|[metric, pod]| vec![("__name__", &**metric), ("pod", &**pod)]).collect::<Vec<_>>(),
    )
}

fn in_every_state(disk: SimulatedDisk, store: Store, check: impl Fn(&Store)) {
    check(&store);
    let disk = disk.cut_power();
    let store = open(&disk);
    for step in [Store::maintain, Store::flush, Store::compact] {
        step(&store).unwrap();
        check(&store);
    }
    store.close().unwrap();
    check(&open(&disk));
}

#[test]
fn labels_get_positions_in_the_order_in_which_they_are_first_sent() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let name = ("__name__", "country");
    send(&store, &[vec![name, ("state", "A"), ("city", "B"), ("gone", ""), ("town", "C")]]);
    store.flush().unwrap();
    drop(store);
    let store = open(&disk);
    send(
        &store,
        &[vec![("tem", "D"), name], vec![name, ("tem", "D"), ("town", "C"), ("city", "B"), ("state", "A")]],
    );
    in_every_state(disk, store, |store| {
        assert_eq!(store.label_positions("country").unwrap(), ["state", "city", "town", "tem"]);
        assert!(store.label_positions("count").unwrap().is_empty());
    });
}

#[test]
fn every_spelling_of_a_label_set_names_one_series() {
    let store = open(&SimulatedDisk::new(1));
    let (a, b) = (("a", "1"), ("b", "2"));
    let (ids, refused) =
        send(&store, &[vec![a, b], vec![b, a], vec![b, ("c", ""), a], vec![a, a], vec![("c", "")]]);
    assert_eq!(ids, [ids[0], ids[0], ids[0], None, None]);
    assert_eq!(ids[0], store.series(&Labels::from([a, b])).ok());
    assert!(matches!(refused[..], [Unnamed::DuplicateLabel(_), Unnamed::NoLabels]));
}

#[test]
fn settings_and_metadata_last() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let id = store.series(&named("flow")).unwrap();
    let settings = Settings {
        unit: Some("m³/h".to_owned()),
        description: Some("Cooling water".to_owned()),
        declared_type: Some(DeclaredType::Float32),
        stepped: Some(false),
        hold: Some(true),
        source: Some("boiler t".into()),
        alias: Some("q".into()),
        tags: Some([("site".into(), "north".into()), ("empty".into(), String::new())].into()),
        attributes: Some([("since".into(), "2020".into())].into()),
    };
    let help = |metric, help| MetricMetadata { metric, metric_type: MetricType::Gauge, help, unit: "" };
    store.update_settings(&[(id, Settings { hold: Some(false), ..Settings::default() })]).unwrap();
    store.describe_metrics(&[help("flow", "Old"), help("flow_max", "Other")]).unwrap();
    store.write(&Batch::default()).unwrap();
    store.flush().unwrap();
    store.update_settings(&[(id, settings.clone())]).unwrap();
    store.describe_metrics(&[help("flow", "New"), help("flow", "Old")]).unwrap();
    store.write(&Batch::default()).unwrap();
    in_every_state(disk, store, |store| {
        assert_eq!(store.settings(id).unwrap(), settings);
        let helps: Vec<_> = store.metadata(Some("flow")).unwrap().into_iter().map(|it| it.help).collect();
        assert_eq!(helps, ["New", "Old"]);
        assert_eq!(store.metadata(None).unwrap().len(), 3);
    });
}

#[test]
fn many_series_keep_their_ids_and_are_found_by_label() {
    const SERIES: usize = 60_000;
    let disk = SimulatedDisk::new(1);
    let tuning = Tuning { recent_catalog_bytes: 200_000, ..Tuning::default() };
    let store = Store::open(ROOT, Options { tuning, ..options(&disk) }).unwrap();
    let (ids, _) = send_numbered(&store, 0..SERIES);
    assert!(store.stats().catalog_tables > 8);
    in_every_state(disk, store, |store| {
        assert!(send_numbered(store, 0..SERIES).0 == ids);
        let matchers = [("__name__", MatchOp::NotEqual, "m3"), ("pod", MatchOp::Regex, ".*77")];
        let selector =
            Selector(matchers.map(|(name, op, value)| Matcher::new(name, op, value).unwrap()).into());
        let expected: Vec<_> =
            (77..SERIES).step_by(100).filter(|n| n % 7 != 3).map(|n| ids[n].unwrap()).collect();
        assert_eq!(store.select(&[selector], TimeRange::ALL).unwrap().ids(), expected);
    });
}

#[test]
fn the_limit_on_active_series_refuses_only_new_ones() {
    let disk = SimulatedDisk::new(1);
    let open = || Store::open(ROOT, Options { max_active_series: Some(10), ..options(&disk) }).unwrap();
    let store = open();
    let (ids, refused) = send_numbered(&store, 0..12);
    assert_eq!(ids.iter().flatten().count(), 10);
    assert_eq!(refused, [Unnamed::ActiveSeries(10), Unnamed::ActiveSeries(10)]);
    drop(store);
    // Even when others have taken their places.
    let store = open();
    assert_eq!(send_numbered(&store, 100..111).1.len(), 1);
    assert_eq!(send_numbered(&store, 0..12).0, ids);
}

#[test]
fn series_that_churn_away_make_room_under_the_limit() {
    let options = Options { max_active_series: Some(30_000), ..options(&SimulatedDisk::new(1)) };
    let store = Store::open(ROOT, options).unwrap();
    // Of 5,000 live series, a tenth is replaced at each scrape.
    for scrape in 0..100 {
        assert_eq!(send_numbered(&store, scrape * 500..scrape * 500 + 5000).1, []);
    }
}

#[test]
fn a_metric_has_a_limit_on_different_label_names() {
    let store = open(&SimulatedDisk::new(1));
    let names: Vec<_> = (0..10_002).map(|number| format!("label{number}")).collect();
    let mut series: Vec<_> = names.iter().map(|name| vec![("__name__", "m"), (&**name, "1")]).collect();
    series.push(vec![("__name__", "m"), ("label7", "2")]);
    assert_eq!(send(&store, &series).1, [Unnamed::LabelNames, Unnamed::LabelNames]);
    assert_eq!(store.label_positions("m").unwrap(), names[..10_000]);
}

#[test]
fn churn_does_not_grow_memory() {
    let disk = SimulatedDisk::new(1);
    let tuning = Tuning { head_bytes: 400_000, recent_catalog_bytes: 100_000, ..Tuning::default() };
    let store = Store::open(ROOT, Options { tuning, ..options(&disk) }).unwrap();
    let steady = send_numbered(&store, 0..500).0;
    for round in 1..200 {
        assert_eq!(send_numbered(&store, 0..500).0, steady);
        assert!(send_numbered(&store, round * 500..round * 500 + 500).1.is_empty());
        store.maintain().unwrap();
        let stats = store.stats();
        assert!(stats.active_series < 20_000 && stats.head_bytes < 600_000, "round {round}: {stats:?}");
    }
    assert_eq!(store.stats().series, 100_000);
    assert_eq!(read(&store, &Selector::equal("pod", "pod-777"), TimeRange::ALL).unwrap().len(), 1);
}

#[test]
fn storage_groups_are_fixed_at_creation() {
    let disk = SimulatedDisk::new(1);
    let open = |storage_groups| Store::open(ROOT, Options { storage_groups, ..options(&disk) });
    assert_eq!(open(Some(7)).unwrap().storage_groups(), 7);
    assert_eq!(open(None).unwrap().storage_groups(), 7);
    assert!(matches!(open(Some(5)), Err(Error::StorageGroups { created: 7, asked: 5 })));
}
