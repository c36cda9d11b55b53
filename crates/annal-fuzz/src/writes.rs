//! The protocols that write. Whatever they store must read back, before and after a flush.

use annal_model::{Kind, Labels, Samples, Settings, Timestamp};
use annal_store::Store;
use annal_wire::columns::{Series, SeriesName, Writer, write_columns};
use annal_wire::intake::{Limits, Receiver};
use annal_wire::line_protocol::{self, Precision, QualityRule, Scheme};
use annal_wire::prompb::{self, BucketSpan, Count, Histogram, Label, Sample, TimeSeries, v2};
use annal_wire::remote_write::Version;
use prost::Message;

use crate::{Target, Verdict, generate, site};

pub const TARGETS: &[Target] = &[
    Target {
        name: "remote_write_1",
        seeds: || vec![remote_request(0).encode_to_vec()],
        run: |input| remote_write(Version::V1, input),
    },
    Target {
        name: "remote_write_2",
        seeds: || vec![remote_request_2().encode_to_vec()],
        run: |input| remote_write(Version::V2, input),
    },
    Target {
        name: "line_protocol",
        seeds: || (0..8).map(|it| [&[it], LINES].concat()).collect(),
        run: lines,
    },
    Target {
        name: "points",
        seeds: || vec![points(0).into()],
        run: |input| written(|store| Ok(annal_wire::native::write_points(store, input, &Limits::default())?)),
    },
    Target {
        name: "columns",
        seeds: || (0..30).map(columns_seed).collect(),
        run: |input| written(|store| Ok(write_columns(store, input, &Limits::default())?)),
    },
];

const LINES: &[u8] =
    br#"boiler,site=a\ b\,c,area=x temp=81.5,n=-7i,big=18446744073709551615u,on=t,q=192i 1700000000
# A comment
opcua,area=north flow=1e-3,Quality="The operation succeeded. StatusGood (0x0)",q=0i -5
log,level=warn text="say \"hi\", x=1
and a second line",q=64i
"#;

/// Gives what `write` gives.
pub fn written<T>(write: impl FnOnce(&Store) -> Verdict<T>) -> Verdict {
    let store = site::empty();
    let outcome = write(&store).map(drop);
    if store.stats().series > 0 {
        site::read_everything(&store).expect("the head reads back");
        store.flush().expect("the head is flushed");
        site::read_everything(&store).expect("the segments read back");
    }
    outcome
}

fn histogram(timestamp: i64) -> Histogram {
    Histogram {
        count: Some(Count::Int(5)),
        sum: 7.5,
        positive_spans: vec![BucketSpan { offset: -1, length: 2 }],
        positive_deltas: vec![2, 1],
        timestamp,
        ..Default::default()
    }
}

pub fn remote_request(first_ms: i64) -> prompb::WriteRequest {
    let series = |name, le| TimeSeries {
        labels: Label::list(&Labels::from([("__name__", name), ("job", "node"), ("le", le)])),
        samples: (0..40)
            .map(|it| Sample { value: (it * it) as f64 / 4.0, timestamp: first_ms + it * 1500 })
            .collect(),
        ..Default::default()
    };
    let labels = Label::list(&Labels::from([("trace", "7")]));
    let exemplars = vec![prompb::Exemplar { labels, value: 0.5, timestamp: first_ms }];
    let histograms = vec![histogram(first_ms), histogram(first_ms + 30_000)];
    let timeseries = vec![
        TimeSeries { exemplars, ..series("m", "1") },
        series("m", "+Inf"),
        TimeSeries { histograms, samples: Vec::new(), ..series("h", "") },
    ];
    let metadata = prompb::MetricMetadata {
        metric_family_name: "m".into(),
        help: "Made up".into(),
        ..Default::default()
    };
    prompb::WriteRequest { timeseries, metadata: vec![metadata] }
}

fn remote_request_2() -> v2::Request {
    let series = v2::TimeSeries {
        labels_refs: vec![1, 2, 3, 4],
        samples: vec![Sample { value: 1.5, timestamp: 1000 }],
        histograms: vec![histogram(2000)],
        exemplars: vec![v2::Exemplar { labels_refs: vec![3, 2], value: 0.5, timestamp: 1000 }],
        metadata: Some(v2::Metadata { metric_type: 1, help_ref: 4, unit_ref: 3 }),
    };
    let symbols = ["", "__name__", "m", "job", "node"].map(String::from).into();
    v2::Request {
        symbols,
        timeseries: vec![series.clone(), v2::TimeSeries { labels_refs: vec![1, 4], ..series }],
    }
}

fn remote_write(version: Version, input: &[u8]) -> Verdict {
    written(|store| Ok(Receiver::default().write(store, version, input, &Limits::default())?))
}

/// The first byte chooses the settings.
fn lines(input: &[u8]) -> Verdict {
    let (&choice, lines) = input.split_first().ok_or("too short")?;
    let [has_template, has_quality, accepts_partial, guesses] = [1, 2, 4, 8].map(|bit| choice & bit != 0);
    let options = line_protocol::Options {
        quality: if has_quality { QualityRule::named("q", Scheme::Da) } else { QualityRule::default() },
        templates: Vec::from_iter(has_template.then_some("root.{area}.{measurement}.x{field}".parse()?)),
        ..Default::default()
    };
    let precision = if guesses { Precision::ByMagnitude } else { Precision::Nanos(1_000_000_000) };
    let (database, retention_policy, now) = ("db", "", Timestamp(1 << 60));
    let request =
        line_protocol::Request { lines, database, retention_policy, precision, now, accepts_partial };
    written(|store| {
        let (_, bad_lines) = Receiver::default().write_lines(store, &request, &options)?;
        bad_lines.is_empty().then_some(()).ok_or("a line is bad".into())
    })
}

pub fn points(first_second: i64) -> String {
    let [a, b, c] = [1, 2, 3].map(|second| first_second + second);
    format!(
        r#"{{"series": [
{{"path": "root.d.s", "unit": "°C", "description": "A \"pump\" \u00e9", "stepped": true, "hold": false, "samples": [
  {{"t": {a}, "v": 21.5}}, {{"t": "{b}.25", "q": "BadSensorFailure"}}, {{"t": {c}, "v": -1e-7, "q": "Uncertain+High"}}]}},
{{"path": "root.d.old", "samples": [{{"t": "1970-01-01T01:00:00.5+01:00", "v": true}}, {{"t": {a}, "v": "open"}},
  {{"t": {b}, "v": "text beyond the threshold"}}, {{"t": {c}, "v": "NaN", "type": "float", "bits": "0x7ff0000000000002"}}]}},
{{"labels": {{"__name__": "strokes", "pump": "1"}}, "type": "int", "samples": [{{"t": {a}, "v": "9007199254740993"}}]}},
{{"path": "root.d.`h.1`", "samples": [{{"t": {a}, "v": {{"schema": 0, "count": 3, "sum": 4.5, "zero_count": 0,
  "positive_spans": [[1, 2]], "positive_counts": [1, 2], "reset_hint": "no"}}}}]}},
{{"path": "root.road.cam.frame", "samples": [
  {{"t": {a}, "v": {{"data": "AAECAwQFBgcICQ==", "content_type": "image/png", "attrs": {{"plate": "AB1", "speed": 87}}}}}},
  {{"t": {b}, "v": {{"data": "CQgHBgUEAwIBAA=="}}}}, {{"t": {c}, "v": {{"data": "AAEC", "attrs": {{"red": true}}}}}}]}}]}}"#
    )
}

fn columns_seed(seed: u64) -> Vec<u8> {
    let (random, mut body, mut samples) =
        (&mut fastrand::Rng::with_seed(seed), Vec::new(), Samples::default());
    let kind = [Kind::Float, Kind::Int, Kind::Text][seed as usize % 3];
    for (time, value) in (0..).zip(generate::values(random, kind, 6)) {
        samples.push(Timestamp(time * time), value, Default::default());
    }
    let path = SeriesName::Path("root.d.s".parse().expect("it is a path"));
    let settings = Settings { unit: Some("bar".into()), hold: Some(true), ..Settings::default() };
    let labelled = SeriesName::from(&Labels::from([("__name__", "m"), ("job", "node")]));
    let mut writer = Writer::new(|request: &[u8]| std::io::Write::write_all(&mut body, request));
    let added =
        [Series { name: path, settings }, labelled.into()].iter().try_for_each(|it| writer.add(it, &samples));
    added.and_then(|()| writer.flush()).expect("the samples are valid");
    body
}
