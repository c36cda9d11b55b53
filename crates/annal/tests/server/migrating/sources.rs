//! Real servers that hold some history.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{Buckets, Counts, Labels, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span, Value};
use annal_testkit::peers::{self, Peer};
use annal_testkit::{Data, floats, wait_for};
use fastrand::Rng;

use crate::metric;

pub const HOUR: i64 = 3_600_000;
/// In November 2023.
pub const START: i64 = 472_224 * HOUR;
const STALE: f64 = f64::from_bits(STALE_MARKER_BITS);

/// Two days of values that both sources keep exactly, and a few samples years before and after.
pub fn gauges() -> Data {
    let mut random = Rng::with_seed(3);
    let names = ["a", "ab", "b", "kiln.temp"].into_iter().flat_map(|name| {
        ["", "x", "x\n\"\\", "炉"].map(|zone| Labels::from([("__name__", name), ("line.id", zone)]))
    });
    let mut sample = |step: i64| {
        let value = [f64::from(random.i16(..)) / 4.0, 1.0, STALE, f64::INFINITY]
            [random.usize(..30).saturating_sub(26)];
        (START + step * HOUR / 4 + random.i64(0..3) * random.i64(0..100_000), value)
    };
    let mut data: Data = names.map(|labels| (labels, floats((0..192).map(&mut sample)))).collect();
    data.insert(metric("rare"), floats([(START - 30_000 * HOUR, 1.0), (START + 9000 * HOUR - 1, 2.0)]));
    data
}

fn histogram(kind: usize, step: u64) -> Value {
    let counts = vec![step % 50, step % 50 * (step % 50) * 1000, 7];
    let mut whole = Buckets { total: 0, zero: step % 50, positive: counts, negative: vec![2] };
    let mut histogram = NativeHistogram {
        schema: 3 - (step / 70) as i32,
        zero_threshold: [2f64.powi(-128), 0.001, 0.0, 0.0][kind],
        sum: if step % 61 == 60 { STALE } else { step as f64 * 0.37 },
        reset_hint: if kind == 1 { ResetHint::Gauge } else { ResetHint::Unknown },
        positive_spans: vec![
            Span { offset: if kind == 3 { 0 } else { -4 }, length: 2 },
            Span { offset: 1, length: 1 },
        ],
        negative_spans: vec![Span { offset: 300, length: 1 }],
        custom_bounds: Vec::new(),
        counts: Counts::Int(Buckets::default()),
    };
    if kind == 3 {
        (histogram.schema, histogram.custom_bounds) =
            (NativeHistogram::CUSTOM_SCHEMA, vec![-1.0, 0.005, 1.0 / 3.0]);
        (histogram.negative_spans, whole.negative, whole.zero) = (Vec::new(), Vec::new(), 0);
    }
    whole.total = whole.iter().sum();
    let thirds = |counts: &[u64]| counts.iter().map(|&count| count as f64 / 3.0).collect();
    histogram.counts = match kind {
        2 => Counts::Float(Buckets {
            total: whole.total as f64 / 3.0,
            zero: whole.zero as f64 / 3.0,
            positive: thirds(&whole.positive),
            negative: thirds(&whole.negative),
        }),
        _ => Counts::Int(whole),
    };
    Value::Histogram(Arc::new(histogram))
}

/// What only Prometheus keeps: any bits, and histograms of each kind, with resets and stale markers.
pub fn exotic() -> Data {
    let mut random = Rng::with_seed(4);
    let histograms = (0..4).map(|kind| {
        let samples = (0..200).map(|step| (START + step as i64 * 15_003, histogram(kind, step)));
        (metric(&format!("histogram{kind}")), samples.collect())
    });
    let noise =
        floats((0..6000).map(|step| (START + step * 100, f64::from_bits(random.u64(..) >> (step % 3 * 20)))));
    histograms
        .chain([(metric("noise"), noise), (metric("odd"), floats([(START, -0.0), (START + 1, f64::NAN)]))])
        .collect()
}

pub fn prometheus(data: &Data, flags: &[&str]) -> Peer {
    let own = [
        "--web.enable-remote-write-receiver",
        "--enable-feature=native-histograms",
        "--storage.tsdb.retention.time=50y",
    ];
    let prometheus = peers::prometheus("", &[&own, flags].concat());
    // It takes no sample that is over an hour older than its newest.
    let mut by_hour = BTreeMap::<i64, Data>::new();
    for (labels, samples) in data {
        for (&time, value) in samples {
            by_hour
                .entry(time / HOUR)
                .or_default()
                .entry(labels.clone())
                .or_default()
                .insert(time, value.clone());
        }
    }
    by_hour.values().for_each(|data| drop(prometheus.write_v2(data).expect_success()));
    prometheus
}

pub fn victoria_metrics(data: &Data, flags: &[&str]) -> Peer {
    let victoria = peers::victoria_metrics(&[&["-retentionPeriod=50y"], flags].concat());
    victoria.write(data).expect_success();
    let count = data.values().map(BTreeMap::len).sum::<usize>() as f64;
    wait_for("the samples to be searchable", || {
        victoria.get("/internal/force_flush");
        let rows = |kind| victoria.metric(&format!(r#"vm_rows{{type="storage/{kind}"}}"#));
        (rows("inmemory") + rows("small") + rows("big") == count).then_some(())
    });
    victoria.get("/internal/force_flush");
    victoria
}
