//! Line protocol and native JSON, from bytes to what the store holds.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use annal_model::{
    Buckets, Counts, Labels, NativeHistogram, Quality, ResetHint, Sample, Samples, Selector, Span, TimeRange,
    Timestamp, Value,
};
use annal_store::{Direction, Scope, Store};
use annal_wire::intake::{Limits, Receiver};
use annal_wire::line_protocol::{Options, Precision, Request};
use annal_wire::native;
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::Value as Json;
use tempfile::TempDir;

type Stored = BTreeMap<Labels, Vec<Sample>>;

fn open() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    (Store::open(folder.path(), Default::default()).unwrap(), folder)
}

fn request<'a>(lines: &'a [u8], database: &'a str) -> Request<'a> {
    let (precision, now) = (Precision::Nanos(1), Timestamp(0));
    Request { lines, database, retention_policy: "", precision, now, accepts_partial: true }
}

/// The numbers of the bad lines.
fn write(store: &Store, request: &Request) -> Vec<usize> {
    // One conformance case has 255 tags, to which its name and database are added.
    let options = Options { limits: Limits { max_labels: 512, ..Limits::default() }, ..Options::default() };
    let (_, bad_lines) = Receiver::default().write_lines(store, request, &options).unwrap();
    bad_lines.iter().map(|line| line.number).collect()
}

fn stored(store: &Store, selector: Selector) -> Stored {
    let timeline = store.timeline();
    let mut reader = timeline.reader();
    let points = store.points(&Scope::Selectors(vec![selector])).unwrap().into_iter().map(|point| {
        let mut samples = Samples::default();
        let scan = reader.scan(point.id, TimeRange::ALL, Direction::Forward, |run| {
            run.append_to(&mut samples).map(|()| ControlFlow::Continue(()))
        });
        scan.unwrap();
        (point.labels, samples.iter().collect())
    });
    points.collect()
}

fn good(time: i64, value: Value) -> Sample {
    Sample { time: Timestamp(time), value, quality: Quality::GOOD }
}

fn expected(points: &[Json], database: &str) -> Stored {
    let text = |json: &Json| json.as_str().unwrap().to_owned();
    let mut all = Stored::new();
    for point in points {
        let tags = point["tags"].as_array().into_iter().flatten();
        let tags: Vec<_> = tags.map(|tag| (text(&tag["key"]), text(&tag["value"]))).collect();
        for field in point["fields"].as_array().unwrap() {
            let metric = format!("{}_{}", text(&point["name"]), text(&field["key"]));
            let tags = tags.iter().map(|(name, value)| (&**name, &**value));
            let labels = Labels::new(tags.chain([("__name__", &*metric), ("influx_db", database)])).unwrap();
            let (kind, value) = field["value"].as_object().unwrap().iter().next().unwrap();
            let value = match &**kind {
                "float" => Value::Float(value.as_f64().unwrap()),
                "int" => Value::Int(value.as_i64().unwrap()),
                "uint" => Value::Uint(value.as_u64().unwrap()),
                "bool" => Value::Bool(value.as_bool().unwrap()),
                _ => Value::Text(text(value).into()),
            };
            all.insert(labels, vec![good(point["time"].as_i64().unwrap(), value)]);
        }
    }
    all
}

#[test]
fn the_conformance_cases_pass() {
    let Some(data) = annal_testkit::shared_data("the_conformance_cases_pass") else { return };
    let cases = std::fs::read(data.join("conformance/line-protocol/cases.json")).unwrap();
    let (cases, (store, _folder)) = (serde_json::from_slice::<Json>(&cases).unwrap(), open());
    let (cases, mut failures) = (cases["cases"].as_array().unwrap(), Vec::new());
    for case in cases {
        let (id, text) = (case["id"].as_str().unwrap(), &case["text"]);
        let lines = text
            .as_str()
            .map_or_else(|| BASE64_STANDARD.decode(text["binary"].as_str().unwrap()).unwrap(), Vec::from);
        let precision = Precision::named(&case["precision"].as_str().unwrap()[1..]).unwrap();
        let now = Timestamp(case["defaultTime"].as_i64().unwrap());
        let bad_lines =
            write(&store, &Request { precision, now, accepts_partial: false, ..request(&lines, id) });
        let found = stored(&store, Selector::equal("influx_db", id));
        let points = case["points"].as_array().map_or(&[][..], Vec::as_slice);
        if bad_lines.is_empty() == case["error"].is_string() || found != expected(points, id) {
            failures.push(format!("{case}\ngave {bad_lines:?} and {found:?}"));
        }
    }
    assert!(cases.len() >= 240 && failures.is_empty(), "{}", failures.join("\n"));
}

fn some_digits(random: &mut Rng) -> String {
    (0..random.usize(1..22)).map(|_| random.digit(10)).collect()
}

#[test]
fn decimals_are_read_as_the_standard_library_reads_them() {
    let (mut random, (store, _folder)) = (Rng::with_seed(3), open());
    let (mut lines, mut samples, mut sent) = (String::new(), Vec::new(), Vec::new());
    for time in 0..30_000 {
        let sign = if random.bool() { "-" } else { "" };
        let text = format!("{sign}{}.{}", some_digits(&mut random), some_digits(&mut random));
        lines += &format!("m v={text} {time}\n");
        samples.push(format!(r#"{{"t":{time}e-9,"v":{text}}}"#));
        sent.push(good(time, Value::Float(text.parse().unwrap())));
    }
    assert_eq!(write(&store, &request(lines.as_bytes(), "")), [0; 0]);
    let json = format!(r#"{{"series":[{{"path":"root.a.v","samples":[{}]}}]}}"#, samples.join(","));
    native::write_points(&store, json.as_bytes(), &Limits::default()).unwrap();
    assert!(stored(&store, Selector::default()).into_values().eq([sent.clone(), sent]));
}

#[test]
fn lines_may_share_their_time() {
    let ((store, _folder), time) = (open(), 1_700_000_000_000_000_000);
    let lines = format!("m a=1 {time}\nm b=1 {time}\nm c=1 {time}0\nm c=1 {}\nm d=1 {time}\n", time + 1);
    assert_eq!(write(&store, &request(lines.as_bytes(), "")), [3]);
    let times = stored(&store, Selector::default()).into_values().map(|samples| samples[0].time.0 - time);
    assert!(times.eq([0, 0, 1, 0]));
}

#[test]
fn a_bad_line_costs_no_other() {
    let (store, _folder) = open();
    let lines = "m open=\"x 1\nm v=2 2\r\n\n# note\nm s=\"a\nb\" 3\nm v=?,s=\"\nm v=4 4\n\" 4\nm,t v=5 5\nm w=6,v=x 6\nm v=7 7";
    assert_eq!(write(&store, &request(lines.as_bytes(), "")), [1, 7, 10, 11]);
    let floats = vec![good(2, Value::Float(2.0)), good(7, Value::Float(7.0))];
    let all = stored(&store, Selector::default());
    assert_eq!(Vec::from_iter(all.into_values()), [vec![good(3, Value::Text("a\nb".into()))], floats]);
}

fn some_value(random: &mut Rng) -> Value {
    let float = |random: &mut Rng| match random.u8(..4) {
        0 => f64::from_bits(random.u64(..) | 0x7ff << 52),
        1 => random.choice([0.0, -0.0, 5e-324, 1.8e19, f64::NAN, f64::MAX, f64::NEG_INFINITY]).unwrap(),
        _ => f64::from_bits(random.u64(..)),
    };
    match random.u8(..8) {
        0 => Value::Int(random.i64(..) >> random.u8(..64)),
        1 => Value::Uint(random.u64(..) >> random.u8(..64)),
        2 => Value::Bool(random.bool()),
        3 => Value::Absent,
        4 => Value::Text(random.choice(["", "NaN", "null", "7", "a\"\\\n\0炉😀"]).unwrap().into()),
        5 => Value::Histogram(Arc::new(NativeHistogram {
            schema: random.i32(-4..=8),
            zero_threshold: float(random),
            sum: float(random),
            reset_hint: random.choice(ResetHint::ALL).unwrap(),
            positive_spans: vec![Span { offset: -3, length: 1 }],
            negative_spans: Vec::new(),
            custom_bounds: Vec::new(),
            counts: match random.bool() {
                true => Counts::Int(Buckets {
                    total: u64::MAX,
                    zero: 1,
                    positive: vec![u64::MAX - 1],
                    negative: vec![],
                }),
                false => Counts::Float(Buckets {
                    total: 2.0,
                    zero: -0.0,
                    positive: vec![random.f64()],
                    negative: vec![],
                }),
            },
        })),
        _ => Value::Float(float(random)),
    }
}

fn as_json(samples: &[Sample]) -> Vec<u8> {
    let mut json = br#"{"series":[{"labels":{"__name__":"m"},"samples":"#.to_vec();
    annal_wire::json::put_list(&mut json, *b"[]", samples, |out, sample| {
        out.extend(format!(r#"{{"t":"{}","v":"#, sample.time).bytes());
        native::write_value(&sample.value, out);
        out.extend(br#","q":"#);
        native::write_quality(sample.quality, out);
        out.push(b'}');
    });
    [&json, &b"}]}"[..]].concat()
}

fn some_samples(random: &mut Rng, count: i64) -> Vec<Sample> {
    let sample = |time| Sample {
        quality: Quality(random.u32(..) * random.u32(..2)),
        ..good(time, some_value(random))
    };
    (-count / 2..count / 2).map(sample).collect()
}

#[test]
fn every_value_survives_its_json() {
    let (sent, (store, _folder)) = (some_samples(&mut Rng::with_seed(4), 5000), open());
    let json = as_json(&sent);
    serde_json::from_slice::<Json>(&json).unwrap();
    native::write_points(&store, &json, &Limits::default()).unwrap();
    assert!(stored(&store, Selector::default()).into_values().eq([sent]));
}

#[test]
fn damaged_requests_are_refused_without_a_panic() {
    let (mut random, (store, _folder)) = (Rng::with_seed(5), open());
    let json = as_json(&some_samples(&mut random, 8));
    let lines =
        "m\\ 1,a=b\\,,Quality=OK\\ (0x0) é=-1.5,s=\"x\\\"\",i=7i 12\r\nm,id=a Quality=\"Bad (0x80000000)\"";
    let mut damage = |whole: &[u8]| {
        let mut bytes = whole[..whole.len() - random.usize(..whole.len()) * random.usize(..2)].to_vec();
        for _ in 0..3 {
            let at = random.usize(..bytes.len());
            bytes[at] = *random.choice(b"\\\"\n ,=-.0{}[]:\0\xff").unwrap();
        }
        bytes
    };
    let refused =
        (0..5000).filter(|_| native::write_points(&store, &damage(&json), &Limits::default()).is_err());
    assert!(refused.count() > 4000);
    let partly_refused = (0..200).filter(|_| {
        let many: Vec<_> = (0..20).map(|_| damage(lines.as_bytes())).collect();
        !write(&store, &request(&many.join(&b'\n'), "")).is_empty()
    });
    assert_eq!(partly_refused.count(), 200);
}
