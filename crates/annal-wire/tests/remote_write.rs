//! The in-place decoder of remote write, against requests that generated code encodes and decodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{Labels, MetricType, Samples, Selector, TimeRange};
use annal_store::disk::SimulatedDisk;
use annal_store::{Options, Store};
use annal_wire::intake::{Limits, Outcome, Receiver};
use annal_wire::prompb::{Exemplar, Label, Sample, TimeSeries, WriteRequest, v2};
use annal_wire::remote_write::{Error, Version};
use fastrand::Rng;
use prost::Message;

type Stored = BTreeMap<(Labels, i64), u64>;

const NOW: i64 = 1_800_000_000_000;

fn store() -> Store {
    let options = Options { background: false, disk: Arc::new(SimulatedDisk::new(1)), ..Options::default() };
    Store::open("/data", options).unwrap()
}

fn write(store: &Store, version: Version, request: &[u8]) -> Result<Outcome, Error> {
    Receiver::default().write(store, version, request, &Limits::default())
}

fn stored(store: &Store) -> Stored {
    let selection = store.select(&[Selector::default()], TimeRange::ALL).unwrap();
    let (mut reader, mut samples, mut all) = (selection.reader(), Samples::default(), Stored::new());
    for &id in selection.ids() {
        reader.samples(id, &mut samples).unwrap();
        let labels = reader.labels(id).unwrap();
        all.extend(
            samples
                .times()
                .iter()
                .zip(samples.bits())
                .map(|(time, &bits)| ((labels.clone(), time.millis()), bits)),
        );
    }
    all
}

fn field(number: u8, message: &[u8]) -> Vec<u8> {
    let mut out = vec![number << 3 | 2];
    prost::encode_length_delimiter(message.len(), &mut out).unwrap();
    [out, message.to_vec()].concat()
}

/// A series' fields in any order, with unknown ones between them and zeros left out.
fn scrambled_series(random: &mut Rng) -> Vec<u8> {
    // The last ends like a sample, to mislead a decoder that looks at the end first.
    let site =
        random.choice(["", "north", &"炉".repeat(60), "\u{12}\u{7}\u{10}abcdef"].map(str::to_owned)).unwrap();
    let labels = [("__name__", random.choice(["a", "b"]).unwrap()), ("site", &site)];
    let mut fields: Vec<_> = labels.map(|label| field(1, &Label::from(label).encode_to_vec())).into();
    for _ in 0..random.choice([0, 1, 1, 1, 3]).unwrap() {
        let value = random.choice([0.0, -0.0, 1.5, f64::from_bits(random.clone().u64(..))]).unwrap();
        let timestamp = random.choice([0, -1, 1 << 35, NOW, NOW, NOW, 1 << 42]).unwrap() + random.i64(-2..2);
        let sample = Sample { value, timestamp }.encode_to_vec();
        fields.push(field(2, &sample[if value.to_bits() == 0 { 9 } else { 0 }..]));
    }
    if random.u8(..4) == 0 {
        fields.extend(random.bool().then(|| field(9, b"\x12\x07\x10abcdef")));
        random.shuffle(&mut fields);
    }
    field(1, &fields.concat())
}

fn add_expected(request: &WriteRequest, expected: &mut Stored) {
    for series in &request.timeseries {
        let labels = Labels::new(series.labels.iter().map(|label| (&*label.name, &*label.value))).unwrap();
        expected.extend(series.samples.iter().map(|it| ((labels.clone(), it.timestamp), it.value.to_bits())));
    }
}

/// Symbols get other numbers in each request.
fn in_version_2(request: &WriteRequest) -> Vec<u8> {
    let mut symbols = vec![String::new()];
    let mut symbol = |text: &String| {
        symbols.iter().position(|other| other == text).unwrap_or_else(|| {
            symbols.push(text.clone());
            symbols.len() - 1
        }) as u32
    };
    let timeseries = request.timeseries.iter().map(|series| v2::TimeSeries {
        labels_refs: series
            .labels
            .iter()
            .flat_map(|label| [&label.name, &label.value])
            .map(&mut symbol)
            .collect(),
        samples: series.samples.clone(),
        ..Default::default()
    });
    let timeseries = timeseries.collect();
    v2::Request { symbols, timeseries }.encode_to_vec()
}

#[test]
fn any_valid_encoding_stores_what_generated_code_reads() {
    for seed in 0..200 {
        let (mut random, store, mut expected) = (Rng::with_seed(seed), store(), Stored::new());
        for _ in 0..10 {
            let bytes: Vec<u8> = (0..random.usize(..8)).flat_map(|_| scrambled_series(&mut random)).collect();
            let request = WriteRequest::decode(&bytes[..]).unwrap();
            add_expected(&request, &mut expected);
            let (version, bytes) =
                if random.bool() { (Version::V1, bytes) } else { (Version::V2, in_version_2(&request)) };
            let outcome = write(&store, version, &bytes).unwrap();
            assert!(outcome.refusals.is_empty(), "seed {seed}: {}", outcome.refusals);
            assert_eq!(
                outcome.samples as usize,
                request.timeseries.iter().map(|it| it.samples.len()).sum::<usize>()
            );
            assert_eq!(stored(&store), expected, "seed {seed}");
        }
    }
}

#[test]
fn changed_bytes_are_refused_or_stored_but_never_panic() {
    let (mut random, store, mut refused) = (Rng::with_seed(1), store(), 0);
    for _ in 0..5000 {
        let bytes: Vec<u8> = (0..3).flat_map(|_| scrambled_series(&mut random)).collect();
        let in_v2 = in_version_2(&WriteRequest::decode(&bytes[..]).unwrap());
        for (version, mut bytes) in [(Version::V1, bytes), (Version::V2, in_v2)] {
            let place = random.usize(..bytes.len());
            bytes[place] = random.u8(..);
            match write(&store, version, &bytes) {
                Ok(outcome) => refused += usize::from(!outcome.refusals.is_empty()),
                Err(error) => assert!(matches!(error, Error::Malformed(_)), "{error}"),
            }
        }
    }
    assert!(refused > 1000);
}

fn series(metric: &str, samples: impl IntoIterator<Item = i64>) -> TimeSeries {
    let samples =
        samples.into_iter().map(|timestamp| Sample { value: timestamp as f64, timestamp }).collect();
    TimeSeries { labels: vec![("__name__", metric).into()], samples, ..Default::default() }
}

#[test]
fn a_large_request_is_stored_whole_or_if_it_is_cut_short_not_at_all() {
    let mut request = WriteRequest::default();
    request.timeseries.push(series("long", 0..400_000));
    request
        .timeseries
        .extend((0..40_000).map(|number| series(&format!("m{}", number % 30_000), [NOW + number])));
    let (bytes, store, mut expected) = (request.encode_to_vec(), store(), Stored::new());
    assert!(matches!(write(&store, Version::V1, &bytes[..bytes.len() - 1]), Err(Error::Malformed(_))));
    assert!(stored(&store).is_empty());
    assert_eq!(write(&store, Version::V1, &bytes).unwrap().samples, 440_000);
    add_expected(&request, &mut expected);
    assert!(stored(&store) == expected);
}

#[test]
fn the_other_version_is_not_taken_for_an_empty_request() {
    let request = WriteRequest { timeseries: vec![series("m", [NOW])], metadata: Vec::new() };
    assert!(matches!(write(&store(), Version::V2, &request.encode_to_vec()), Err(Error::Malformed(_))));
    assert!(matches!(write(&store(), Version::V1, &in_version_2(&request)), Err(Error::Malformed(_))));
}

#[test]
fn exemplars_of_one_millisecond_stay_apart_and_a_retry_adds_none() {
    let exemplar = |trace| Exemplar { labels: vec![("trace_id", trace).into()], value: 1.0, timestamp: NOW };
    let timeseries =
        ["a", "b"].map(|trace| TimeSeries { exemplars: vec![exemplar(trace)], ..series("m", []) });
    let (request, store) = (WriteRequest { timeseries: timeseries.into(), metadata: Vec::new() }, store());
    (0..2)
        .for_each(|_| assert_eq!(write(&store, Version::V1, &request.encode_to_vec()).unwrap().exemplars, 2));
    let selection = store.select(&[Selector::default()], TimeRange::from_millis(NOW, NOW)).unwrap();
    let mut exemplars = Samples::default();
    selection.reader().exemplars(selection.ids()[0], &mut exemplars).unwrap();
    assert_eq!(exemplars.len(), 2);
}

#[test]
fn metadata_of_version_2_goes_to_the_family_and_a_fault_in_it_spares_the_samples() {
    let symbols =
        ["", "__name__", "wait_bucket", "wait_sum", "Time waited", "other"].map(str::to_owned).into();
    let series = |metric, help_ref| v2::TimeSeries {
        labels_refs: vec![1, metric],
        samples: vec![Sample { value: 1.0, timestamp: NOW }],
        metadata: Some(v2::Metadata { metric_type: MetricType::Histogram as i32, help_ref, unit_ref: 0 }),
        ..Default::default()
    };
    let (request, store) =
        (v2::Request { symbols, timeseries: vec![series(2, 4), series(3, 4), series(5, 99)] }, store());
    let outcome = write(&store, Version::V2, &request.encode_to_vec()).unwrap();
    assert_eq!((outcome.samples, outcome.refusals.counts().collect()), (3, vec![("invalid_metadata", 1)]));
    let described: Vec<_> =
        store.metadata(None).unwrap().into_iter().map(|it| [it.metric, it.help]).collect();
    assert_eq!(described, [["wait", "Time waited"]]);
}
