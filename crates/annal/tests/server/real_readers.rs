//! Real Prometheus decodes annal's remote read replies into what was written.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use annal_model::{Buckets, Counts, Labels, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span, Value};
use annal_testkit::remote::{V1_HEADERS, query, snappy};
use annal_testkit::{Annal, Client, Data, floats, peer_binary, peers};
use annal_wire::prompb::{MatcherType, ReadRequest};
use fastrand::Rng;
use prost::Message;

use crate::{READ, metric, mock, series, start};

const STALE: f64 = f64::from_bits(STALE_MARKER_BITS);

/// Steps and values of every size, so that every code of the XOR chunk is used.
fn ragged_floats(random: &mut Rng) -> BTreeMap<i64, Value> {
    let (mut time, mut bits) = (-50_000, 1.5f64.to_bits());
    let edges = [14, 17, 20].into_iter().flat_map(|width| [-1, 0, 1].map(|past| (1 << (width - 1)) + past));
    let mut steps: Vec<i64> = edges.flat_map(|change| [10, 10 + change, 10]).collect();
    steps.extend((0..3000).map(|_| 1 + (random.i64(0..1 << 24) >> random.u32(0..25))));
    floats(steps.into_iter().map(|step| {
        time += step;
        bits ^= random.u64(..).unbounded_shr(random.u32(0..80)) << random.u32(0..64);
        // Prometheus's own protobuf encoder turns -0 into 0.
        (time, f64::from_bits(if bits == 1 << 63 { 0 } else { bits }))
    }))
}

fn histogram(counts: &[u64], sum: f64) -> NativeHistogram {
    let (negative, positive) = counts[1..].split_at(1);
    NativeHistogram {
        schema: 2,
        zero_threshold: 0.001,
        sum,
        reset_hint: ResetHint::Unknown,
        positive_spans: vec![
            Span { offset: -30, length: 1 },
            Span { offset: 300, length: positive.len() as u32 - 1 },
        ],
        negative_spans: vec![Span { offset: 4, length: 1 }],
        custom_bounds: vec![],
        counts: Counts::Int(Buckets {
            total: counts.iter().sum(),
            zero: counts[0],
            positive: positive.to_vec(),
            negative: negative.to_vec(),
        }),
    }
}

fn with_float_counts(histogram: NativeHistogram) -> NativeHistogram {
    let Counts::Int(whole) = &histogram.counts else { return histogram };
    let third = |count: &u64| *count as f64 / 3.0;
    let counts = Counts::Float(Buckets {
        total: third(&whole.total),
        zero: third(&whole.zero),
        positive: whole.positive.iter().map(third).collect(),
        negative: whole.negative.iter().map(third).collect(),
    });
    NativeHistogram { counts, ..histogram }
}

/// Counts that grow by steps of every size, and gain a bucket now and then.
fn growing(random: &mut Rng) -> Vec<NativeHistogram> {
    let mut counts = vec![1u64; 4];
    let grow = |index| {
        counts.extend((index % 550 == 549).then_some(1));
        counts.iter_mut().for_each(|count| *count += random.u64(..1 << 40).unbounded_shr(random.u32(0..60)));
        counts[0] += if index == 100 { 1 << 60 } else { 0 };
        histogram(&counts, random.f64())
    };
    (0..1200).map(grow).collect()
}

/// Four resets, of which one shows in a single bucket and one in the zero bucket alone.
fn resetting() -> Vec<NativeHistogram> {
    let counts =
        [[5, 5, 5, 5], [6, 6, 6, 6], [1, 1, 1, 1], [2, 2, 2, 2], [9, 9, 1, 9], [8, 20, 20, 20], [0, 0, 0, 1]];
    counts.iter().map(|counts| histogram(counts, 1.0)).collect()
}

fn custom(count: u64, last_bound: f64) -> NativeHistogram {
    NativeHistogram {
        schema: NativeHistogram::CUSTOM_SCHEMA,
        zero_threshold: 0.0,
        positive_spans: vec![Span { offset: 1, length: 2 }],
        negative_spans: vec![],
        custom_bounds: vec![-0.25, 0.1, last_bound],
        counts: Counts::Int(Buckets {
            total: 3 * count,
            zero: 0,
            positive: vec![count, 2 * count],
            negative: vec![],
        }),
        ..histogram(&[0; 3], 2.5)
    }
}

fn every_kind_of_series() -> Data {
    let random = &mut Rng::with_seed(11);
    let each_second = |values: Vec<Value>| (1..).map(|second| second * 1000).zip(values).collect();
    let value = |histogram| Value::Histogram(Arc::new(histogram));
    let plain = || histogram(&[1, 2, 3, 4], 8.0);
    let gauge = |histogram| NativeHistogram { reset_hint: ResetHint::Gauge, ..histogram };
    let layouts = vec![
        plain(),
        NativeHistogram { schema: -4, ..plain() },
        NativeHistogram { schema: -4, zero_threshold: 0.0, ..plain() },
        gauge(plain()),
        plain(),
    ];
    let histogram_series = [
        ("growing", growing(random)),
        ("resetting", resetting()),
        ("gauge", resetting().into_iter().map(gauge).collect()),
        ("layouts", layouts),
        ("custom", vec![custom(1, 7.0), custom(2, 7.0), custom(3, 1e300)]),
    ];
    let mut data = Data::new();
    for (name, whole) in histogram_series {
        let fractional = whole.iter().cloned().map(with_float_counts).collect();
        for (counts, histograms) in [("whole", whole), ("float", fractional)] {
            let labels = Labels::from([("__name__", name), ("counts", counts)]);
            data.insert(labels, each_second(histograms.into_iter().map(value).collect()));
        }
    }
    let no_buckets = NativeHistogram { positive_spans: vec![], negative_spans: vec![], ..plain() };
    let counts = Counts::Int(Buckets::default());
    let stale = NativeHistogram { schema: 0, zero_threshold: 0.0, sum: STALE, counts, ..no_buckets };
    let changing = [Value::Float(1.0), value(plain()), value(stale), value(plain()), Value::Float(STALE)];
    let changing = changing.into_iter().chain([value(with_float_counts(plain())), Value::Float(2.0)]);
    data.insert(metric("changing"), each_second(changing.collect()));
    data.insert(metric("ragged"), ragged_floats(random));
    data.insert(metric("long"), floats((0..200_000).map(|index| (index * 15_000, random.f64()))));
    data.insert(metric("ending"), floats([(10_000, 1.0), (20_000, f64::NAN), (30_000, STALE)]));
    data
}

/// Inside a chunk, a reader takes every histogram but the first for no reset.
fn without_counter_hints(mut data: Data) -> Data {
    for value in data.values_mut().flat_map(|samples| samples.values_mut()) {
        if let Value::Histogram(histogram) = value
            && histogram.reset_hint == ResetHint::No
        {
            Arc::make_mut(histogram).reset_hint = ResetHint::Unknown;
        }
    }
    data
}

/// Asks Prometheus by remote read in turn, which shows every bit that it decoded.
fn check_bits(prometheus: &Client, written: &Data) {
    // Its own encoder drops custom bounds, and turns -0 into 0.
    let decoded =
        prometheus.read(query(&[("__name__", MatcherType::NotRegex, "custom|zero")], -1 << 50, 1 << 50));
    let decoded = without_counter_hints(decoded);
    assert!(decoded.keys().eq(written.keys().filter(|labels| labels.metric() != Some("custom"))));
    for (labels, samples) in &decoded {
        assert_eq!(samples.len(), written[labels].len(), "{labels}");
        samples.iter().zip(&written[labels]).for_each(|(got, sent)| assert_eq!(got, sent, "{labels}"));
    }
}

/// Compares each histogram's time, sum and counts, and its last custom bound, with the query API's.
fn check_histograms(prometheus: &Client, labels: &Labels, samples: &BTreeMap<i64, Value>) {
    let expected = samples.iter().filter_map(|(&millis, value)| {
        let Value::Histogram(histogram) = value else { return None };
        let counts: Vec<f64> = match &histogram.counts {
            Counts::Int(counts) => counts.iter().map(|count| count as f64).collect(),
            Counts::Float(counts) => counts.iter().collect(),
        };
        // The API goes from the negative bucket, of which there is one at most, through zero to the positive ones.
        let (mut buckets, total) = (counts[1..].to_vec(), counts[0]);
        buckets.rotate_right(histogram.negative_spans.len());
        buckets.retain(|&count| count != 0.0);
        (!histogram.is_stale()).then_some((millis / 1000, total, histogram, buckets))
    });
    let expected: Vec<_> = expected.collect();
    let reply =
        prometheus.post_form("/api/v1/query", &[("query", &format!("{labels}[1h]")), ("time", "3600")]);
    let shown = reply.expect_success().json()["data"]["result"][0]["histograms"].as_array().cloned();
    let shown = shown.unwrap_or_default();
    assert_eq!(shown.len(), expected.len(), "{labels}");
    let number = |text: &serde_json::Value| text.as_str().unwrap().parse::<f64>().unwrap();
    for (shown, (seconds, total, histogram, counts)) in shown.iter().zip(expected) {
        let buckets = shown[1]["buckets"].as_array().unwrap();
        let figures = (shown[0].as_i64(), number(&shown[1]["count"]), number(&shown[1]["sum"]));
        assert_eq!(figures, (Some(seconds), total, histogram.sum), "{labels}");
        assert_eq!(buckets.iter().map(|bucket| number(&bucket[3])).collect::<Vec<_>>(), counts, "{labels}");
        if let Some(&last_bound) = histogram.custom_bounds.last() {
            assert_eq!(number(&buckets[1][2]), last_bound, "{labels}");
        }
    }
}

fn check_prometheus_reading(annal: &Annal, read_url: &str, written: &Data) {
    annal.write(written).expect_success();
    annal.write(&series("zero", [(1000, -0.0)])).expect_success();
    let config = format!("remote_read: [{{url: '{read_url}', read_recent: true}}]");
    let prometheus = peers::prometheus(&config, &["--enable-feature=native-histograms"]);
    check_bits(&prometheus, written);
    written.iter().for_each(|(labels, samples)| check_histograms(&prometheus, labels, samples));

    let evaluate = |expression: &str, seconds: &str| {
        let mut promtool = Command::new(peer_binary("promtool"));
        let output =
            promtool.args(["query", "instant", "--time", seconds, prometheus.url(), expression]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        text.lines()
            .filter_map(|line| Some(line.split_once("=> ")?.1.split(' ').next()?.to_owned()))
            .collect::<Vec<_>>()
    };
    assert_eq!(evaluate("min(resets(resetting[1m]))", "30"), ["4"]);
    assert_eq!(evaluate("max(resets(growing[1h]))", "1300"), ["0"]);
    assert_eq!(evaluate("1 / zero", "1"), ["-Inf"]);
    assert_eq!(evaluate("ending", "25"), ["NaN"]);
    assert_eq!(evaluate("ending", "35"), [""; 0]);
    assert_eq!(evaluate(r#"count_over_time({__name__=~"lo.g"}[100d])"#, "3000000"), ["200000"]);
}

#[test]
fn prometheus_reads_streamed_chunks() {
    let annal = start(&[]);
    check_prometheus_reading(&annal, &format!("{}{READ}", annal.url()), &every_kind_of_series());
}

#[test]
fn prometheus_reads_samples() {
    let annal = start(&[]);
    let client = Client::new(annal.url());
    // Prometheus always prefers chunks, so its preference is removed on the way.
    let relay = mock::serve("application/x-protobuf", move |body| {
        let request = ReadRequest::decode(&*snap::raw::Decoder::new().decompress_vec(body).unwrap()).unwrap();
        let request = ReadRequest { accepted_response_types: vec![], ..request };
        let reply = client.post(READ, V1_HEADERS, &snappy(&request)).expect_success();
        assert_eq!(reply.header("Content-Type"), Some("application/x-protobuf"));
        reply.body
    });
    // In a sampled reply, Prometheus 3.5 skips the first histogram of a series that starts with a float,
    // and panics at a float histogram.
    let mut written = every_kind_of_series();
    written.get_mut(&metric("changing")).unwrap().pop_first();
    let has_float_counts = |value: &Value| matches!(value, Value::Histogram(histogram) if matches!(histogram.counts, Counts::Float(_)));
    written.values_mut().for_each(|samples| samples.retain(|_, value| !has_float_counts(value)));
    written.retain(|_, samples| !samples.is_empty());
    check_prometheus_reading(&annal, &format!("http://{relay}"), &written);
}

#[test]
fn a_sampled_reply_has_every_kind_of_series_in_every_state() {
    let (mut annal, written) = (start(&[]), every_kind_of_series());
    annal.write_v2(&written).expect_success();
    annal.in_every_state(|annal, state| assert!(annal.read_all() == written, "{state}"));
}

#[test]
fn prometheus_counts_a_very_long_series_once() {
    let (annal, mut random) = (start(&[]), Rng::with_seed(5));
    // Ragged times and random bits take about 16 bytes a sample, which makes more than a usual frame.
    let (count, mut millis) = (2_400_000, 0);
    for _ in 0..count / 100_000 {
        let sample = |index: i64| {
            millis += 1 + index % 2 * 600_000;
            (millis, f64::from_bits(random.u64(..)))
        };
        annal.write(&series("long", (0..100_000).map(sample))).expect_success();
    }
    let prometheus = peers::prometheus(&format!("remote_read: [{{url: '{}{READ}'}}]", annal.url()), &[]);
    let fields = [("query", "count_over_time(long[30y])"), ("time", &(millis / 1000 + 1).to_string())];
    let reply = prometheus.post_form("/api/v1/query", &fields).expect_success().json();
    assert_eq!(reply["data"]["result"][0]["value"][1], count.to_string(), "{reply}");
}
