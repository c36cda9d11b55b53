//! What is written or deleted shows in every answer, in every state of the store.

use std::collections::BTreeSet;

use annal_model::{Labels, STALE_MARKER_BITS};
use annal_testkit::{Annal, Data, Reply, floats};
use serde_json::json;

use super::{data, labelled, values};
use crate::{assert_error, series, start};

fn delete(annal: &Annal, fields: &[(&str, &str)]) -> Reply {
    annal.post_form("/api/v1/admin/tsdb/delete_series", fields)
}

#[test]
fn matchers_stale_markers_and_utf8_names() {
    let mut annal = start(&[]);
    let sent = Data::from([
        (labelled("m", &[]), floats([(0, 1.0)])),
        (labelled("m", &[("z", "a")]), floats([(0, 2.0)])),
        (labelled("m", &[("z", "ab")]), floats([(0, 3.0)])),
        (
            labelled("n", &[]),
            floats([(10_000, 1.0), (20_000, f64::NAN), (30_000, f64::from_bits(STALE_MARKER_BITS))]),
        ),
        (labelled("kiln.temp", &[("line.id", "炉1")]), floats([(0, 900.0)])),
    ]);
    annal.write(&sent).expect_success();
    annal.in_every_state(|annal, state| {
        let matchers = [
            (r#"z=~"a|""#, "12"),
            (r#"z!~"|a""#, "3"),
            (r#"z=~".+|^$""#, "123"),
            (r#"z="""#, "1"),
            (r#"z=~"a|b""#, "2"),
        ];
        for (matcher, expected) in matchers {
            assert_eq!(
                values(annal, &format!("m{{{matcher}}}"), "0").concat(),
                expected,
                "{matcher} {state}"
            );
        }
        assert_eq!(values(annal, "n", "25"), ["NaN"], "{state}");
        assert!(values(annal, "n", "35").is_empty(), "{state}");
        let raw = data(annal, "query", &[("query", "n[1m]"), ("time", "35")]);
        assert_eq!(raw["result"][0]["values"], json!([[10, "1"], [20, "NaN"]]), "{state}");
        assert_eq!(annal.read_all(), sent, "{state}");

        let sum = data(annal, "query", &[("query", r#"sum by ("line.id") ({"kiln.temp"})"#), ("time", "0")]);
        assert_eq!(sum["result"], json!([{"metric": {"line.id": "炉1"}, "value": [0, "900"]}]), "{state}");
        for name in ["line.id", "U__line_2e_id", "line%2Eid"] {
            assert_eq!(data(annal, &format!("label/{name}/values"), &[]), json!(["炉1"]), "{name} {state}");
        }
    });
}

#[test]
fn a_new_series_shows_as_soon_as_it_is_acknowledged() {
    let annal = start(&[]);
    for number in 0..1000 {
        let name = format!("new_{number}");
        annal.write(&series(&name, [(1000, number.into())])).expect_success();
        assert_eq!(values(&annal, &name, "1"), [number.to_string()]);
        assert_eq!(data(&annal, "series", &[("match[]", &name)]), json!([{"__name__": name}]));
        assert_eq!(data(&annal, "label/__name__/values", &[("match[]", &name)]), json!([name]));
    }
}

#[test]
fn a_delete_holds_through_a_compaction_and_a_replay() {
    for replayed in [false, true] {
        let mut annal = start(&[]);
        for time in 1..=3 {
            annal.write(&series("m", [(time * 1000, time as f64)])).expect_success();
            if !replayed {
                annal.flush();
            }
        }
        if replayed {
            annal.kill();
            annal.restart();
        }
        std::thread::scope(|scope| {
            scope.spawn(|| (!replayed).then(|| annal.compact()));
            assert_eq!(delete(&annal, &[("match[]", "m"), ("start", "1"), ("end", "2.999")]).status, 204);
        });
        annal.in_every_state(|annal, state| {
            let raw = data(annal, "query", &[("query", "m[1m]"), ("time", "3")]);
            assert_eq!(raw["result"][0]["values"], json!([[3, "3"]]), "{state}");
        });
    }
}

#[test]
fn a_deleted_series_is_gone_from_every_list() {
    let mut annal = start(&[]);
    annal.write(&series("m", [(1000, 1.0)])).expect_success();
    annal.stop();
    annal.restart();
    annal.flush();
    assert_error(&delete(&annal, &[]), 400, "match[]");
    assert_error(&delete(&annal, &[("match[]", r#"{job=~".*"}"#)]), 400, "non-empty matcher");
    assert_error(&delete(&annal, &[("match[]", "m"), ("ned", "0")]), 400, "ned");
    assert_error(&delete(&annal, &[("match[]", "m"), ("start", "2"), ("end", "1")]), 400, "before start");
    assert_error(&delete(&annal, &[("match[]", "m"), ("end", "")]), 400, "end");
    assert_eq!(values(&annal, "m", "1"), ["1"]);

    delete(&annal, &[("match[]", "m")]).expect_success();
    annal.in_every_state(|annal, state| {
        assert!(values(annal, "m", "1").is_empty(), "{state}");
        assert_eq!(data(annal, "series", &[("match[]", "m")]), json!([]), "{state}");
        assert_eq!(data(annal, "labels", &[]), json!([]), "{state}");
        assert_eq!(data(annal, "label/__name__/values", &[]), json!([]), "{state}");
        assert_eq!(data(annal, "status/tsdb", &[])["headStats"]["numSeries"], 0, "{state}");
    });
}

/// There are enough series for the index to be walked, and selectors that leave few enough for it not to be.
#[test]
fn lists_agree_with_a_model() {
    let (mut annal, mut random, mut model) = (start(&[]), fastrand::Rng::with_seed(5), Data::new());
    for batch in 0..3 {
        let mut one = |number: i64| {
            let [group, id, own] =
                [(number % 7).to_string(), number.to_string(), format!("own_{}", number / 100)];
            let first = number / 100 * 20 + random.i64(0..20);
            let samples = floats((first..first + random.i64(1..30)).map(|second| (second * 1000, 1.0)));
            (labelled("m", &[("group", &group), ("id", &id), (&own, "x")]), samples)
        };
        let sent: Data = (0..1500).map(|index| one(index * 3 + batch)).collect();
        annal.write(&sent).expect_success();
        model.extend(sent);
        if batch < 2 {
            annal.flush();
        }
    }
    delete(&annal, &[("match[]", r#"{group="3"}"#), ("match[]", r#"{own_7="x"}"#), ("end", "500")])
        .expect_success();
    for (labels, samples) in &mut model {
        samples.retain(|&time, _| {
            time > 500_000 || (labels.get("group") != Some("3") && labels.get("own_7").is_none())
        });
    }
    annal.in_every_state(|annal, state| {
        for (start, end) in [(0, 2000), (100, 400), (495, 510), (700, 700), (3000, 4000)] {
            for (selector, only_group) in [("m", None), (r#"{group="3"}"#, Some("3"))] {
                let listed = model.iter().filter(|(labels, samples)| {
                    only_group.is_none_or(|group| labels.get("group") == Some(group))
                        && samples.range(start * 1000..=end * 1000).next().is_some()
                });
                let listed: Vec<&Labels> = listed.map(|(labels, _)| labels).collect();
                let names: BTreeSet<_> =
                    listed.iter().flat_map(|it| it.iter().map(|label| label.0)).collect();
                let ids: BTreeSet<_> = listed.iter().map(|labels| labels.get("id")).collect();

                let [start, end] = [start, end].map(|seconds| seconds.to_string());
                let fields = [("match[]", selector), ("start", &start), ("end", &end)];
                let ask = |path| data(annal, path, &fields);
                assert_eq!(ask("labels"), json!(names), "{fields:?} {state}");
                assert_eq!(ask("label/id/values"), json!(ids), "{fields:?} {state}");
                assert_eq!(ask("series").as_array().unwrap().len(), listed.len(), "{fields:?} {state}");
                let count = (!listed.is_empty()).then_some(listed.len());
                assert_eq!(
                    ask("status/tsdb")["seriesCountByMetricName"][0]["value"],
                    json!(count),
                    "{fields:?} {state}"
                );
            }
        }
    });
}
