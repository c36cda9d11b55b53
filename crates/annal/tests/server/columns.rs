//! The bulk write route.

use annal_model::{Quality, Samples, Settings, Timestamp, Value};
use annal_testkit::Annal;
use annal_wire::columns::{ROUTE, Series, SeriesName, Writer};
use serde_json::json;

use crate::{assert_error, start};

fn point(path: &str) -> Series {
    SeriesName::Path(path.parse().unwrap()).into()
}

fn requests(all: &[(Series, Samples)]) -> Vec<Vec<u8>> {
    let mut bodies = Vec::new();
    let mut writer = Writer::new(|body: &[u8]| {
        bodies.push(body.to_vec());
        Ok::<_, ()>(())
    });
    all.iter()
        .try_for_each(|(series, samples)| writer.add(series, samples))
        .and_then(|()| writer.flush())
        .unwrap();
    bodies
}

fn at_seconds(values: impl IntoIterator<Item = (Value, Quality)>) -> Samples {
    let mut samples = Samples::default();
    for (second, (value, quality)) in (1..).zip(values) {
        samples.push(Timestamp(second * 1_000_000_000), value, quality);
    }
    samples
}

fn history(annal: &Annal, parameters: &str) -> serde_json::Value {
    annal.get(&format!("/api/v1/history?start=0&end=9000000&{parameters}")).expect_success().json()["series"]
        .take()
}

fn every_type() -> Vec<(Series, Samples)> {
    let values = [Value::Float(-0.0), Value::Int(i64::MIN), Value::Uint(u64::MAX), Value::Bool(true)];
    let others = [(Value::Text("a,\"b\"".into()), Quality::UNCERTAIN), (Value::Absent, Quality::BAD)];
    let samples = at_seconds(values.map(|value| (value, Quality::GOOD)).into_iter().chain(others));
    let settings = Settings { unit: Some("°C".into()), hold: Some(false), ..Settings::default() };
    let labels = [("__name__", "m"), ("z", "1"), ("a", "2")].map(|(name, value)| (name.into(), value.into()));
    vec![
        (Series { settings, ..point("root.a.x") }, samples.clone()),
        (SeriesName::Labels(labels.into()).into(), samples),
    ]
}

#[test]
fn a_request_has_the_documented_bytes() {
    let mut series = point("root.a.x");
    series.settings.unit = Some("V".into());
    let samples = at_seconds([(Value::Int(7), Quality::GOOD), (Value::Text("on".into()), Quality(1))]);
    let expected = b"ANCO\x01\x0a\0\x08root.a.x\x01\x01V\x02\x01\x02\x08\x01\x01\0\x07\0\0\0\0\0\0\0\x01\x05\x01\x05\x02on";
    assert_eq!(requests(&[(series, samples)]), [expected]);
}

#[test]
fn every_type_is_stored_with_its_quality_and_settings() {
    let mut annal = start(&[]);
    annal.post(ROUTE, &[], &requests(&every_type())[0]).expect_success();
    annal.in_every_state(|annal, state| {
        let (point, labelled) = (&history(annal, "path=root.a.x")[0], &history(annal, "match=m")[0]);
        let column =
            |name| point["samples"].as_array().unwrap().iter().map(|it| it[name].clone()).collect::<Vec<_>>();
        assert_eq!(json!(column("v")), json!([-0.0, i64::MIN, u64::MAX, true, "a,\"b\"", null]), "{state}");
        assert_eq!(column("q")[3..], ["Good", "Uncertain", "Bad"]);
        assert_eq!((&point["unit"], &point["hold"]), (&json!("°C"), &json!(false)));
        assert_eq!(labelled["samples"], point["samples"]);
        assert!(labelled["path"].as_str().unwrap().ends_with(".m.`1`.`2`"), "{labelled}");
    });
}

#[test]
fn long_series_are_divided_among_requests() {
    let annal = start(&[]);
    let numbers = at_seconds((0..150_000).map(|row| (Value::Int(row), Quality::GOOD)));
    let texts =
        at_seconds((0..9).map(|row| (Value::Text(row.to_string().repeat(300_000).into()), Quality::GOOD)));
    let bodies = requests(&[(point("root.a.n"), numbers), (point("root.a.t"), texts)]);
    assert!(bodies.len() > 4 && bodies.iter().all(|body| body.len() < 1 << 20));
    bodies.iter().for_each(|body| drop(annal.post(ROUTE, &[], body).expect_success()));
    let stored = history(&annal, "path=root.a.*");
    let [numbers, texts] = [0, 1].map(|index| stored[index]["samples"].as_array().unwrap());
    assert!(numbers.iter().map(|sample| sample["v"].as_i64().unwrap()).eq(0..150_000));
    assert_eq!((texts.len(), &texts[8]["v"]), (9, &json!("8".repeat(300_000))));
}

#[test]
fn a_refused_series_costs_only_itself() {
    let annal = start(&[]);
    let samples = at_seconds([(Value::Float(1.5), Quality::GOOD)]);
    let nameless = SeriesName::Labels(vec![("a".into(), "b".into())]);
    let body = &requests(&[(nameless.into(), samples.clone()), (point("root.a.x"), samples)])[0];
    assert_error(&annal.post(ROUTE, &[], body), 400, "it has no metric name");
    assert_eq!(history(&annal, "path=root.**")[0]["samples"][0]["v"], 1.5);
}

#[test]
fn a_broken_request_stores_nothing() {
    let annal = start(&[]);
    let body = &requests(&every_type())[0];
    assert_error(&annal.post(ROUTE, &[], &body[..body.len() - 1]), 400, "series 1, at byte");
    assert_error(&annal.post(ROUTE, &[], b"ANCO\x02"), 400, "version 2");
    assert_error(&annal.post(ROUTE, &[], b"time,value"), 400, "ANCO");
    assert_eq!(history(&annal, "path=root.**"), json!([]));
    for index in 0..body.len() {
        let mut changed = body.clone();
        changed[index] ^= 1 << (index % 8);
        let reply = annal.post(ROUTE, &[], &changed);
        assert!(matches!(reply.status, 204 | 400), "byte {index}: {}", reply.text());
    }
    history(&annal, "path=root.**");
}
