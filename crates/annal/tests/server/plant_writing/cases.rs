//! Faults that users have met when they wrote to other systems.

use annal_testkit::form;
use serde_json::json;

use super::{assert_partial, history, post_lines, post_points, samples};
use crate::start;

#[test]
fn numbers_keep_every_digit_and_bit() {
    let mut annal = start(&[]);
    post_lines(&annal, "m a=9007199254740993i,b=18446744073709551615u,c=-9223372036854775808i 1")
        .expect_success();
    let floats = [3.0, -7.0, 1.8e19, 0.25, 5e-324, 0.30000000000000004, -0.0, f64::MAX];
    let lines: String = (1..).zip(floats).map(|(time, float)| format!("f v={float:e} {time}\n")).collect();
    post_lines(&annal, &lines).expect_success();
    let sent: Vec<_> = (1..).zip(floats).map(|(time, float)| json!({"t": time, "v": float})).collect();
    post_points(&annal, json!({"series": [{"path": "root.a.f", "samples": sent}]})).expect_success();
    annal.in_every_state(|annal, state| {
        let digits = ["9007199254740993", "18446744073709551615", "-9223372036854775808"];
        let csv = annal
            .get(&format!("/api/v1/history?start=0&end=9&format=csv&{}", form(&[("path", "root.**")])))
            .text();
        for (metric, digits) in ["m_a", "m_b", "m_c"].into_iter().zip(digits) {
            assert_eq!(samples(annal, metric), format!("{digits}@1"), "{state}");
            assert!(csv.contains(digits), "{state}: {csv}");
        }
        for series in ["f_v", "root.a.f"] {
            let reply = history(annal, series).json();
            let stored = reply["series"][0]["samples"].as_array().unwrap().iter();
            let bits = stored.map(|sample| sample["v"].as_f64().unwrap().to_bits());
            assert!(bits.eq(floats.map(f64::to_bits)), "{state}: {reply}");
        }
    });
}

#[test]
fn the_last_write_wins() {
    let mut annal = start(&[]);
    post_lines(&annal, "m flushed=9 100").expect_success();
    annal.flush();
    post_lines(&annal, "m one=9,two=9 100\nm one=4 100").expect_success();
    post_lines(&annal, "m two=4,flushed=4 100").expect_success();
    let twice = json!([{"t": 100, "v": 9}, {"t": 100, "v": 4}]);
    post_points(&annal, json!({"series": [{"path": "root.a.b", "samples": twice}]})).expect_success();
    annal.in_every_state(|annal, state| {
        assert_eq!(samples(annal, "root.**"), ["4.0@100"; 4].join(" "), "{state}")
    });
}

#[test]
fn a_new_series_is_there_on_the_reply() {
    let annal = start(&[]);
    for round in 0..1000 {
        let selector = format!(r#"m_v{{round="{round}"}}"#);
        post_lines(&annal, &format!("m,round={round} v=1 5")).expect_success();
        let answer = annal.post_form("/api/v1/query", &[("query", &selector), ("time", "5")]).json();
        assert_eq!(answer["data"]["result"][0]["value"][1], "1");
        let listed = annal.post_form("/api/v1/series", &[("match[]", &selector), ("start", "0")]).json();
        assert_eq!(listed["data"][0]["round"], round.to_string());
        assert_eq!(samples(&annal, &selector), "1.0@5");
    }
}

#[test]
fn times_far_from_now_are_ordinary() {
    let mut annal = start(&[]);
    post_lines(&annal, "m a=1 4070908800\nm a=2,b=3\nm old=1 -86400\nm old=2 -1\nm old=3 0").expect_success();
    annal.in_every_state(|annal, state| {
        let values = |query: &str| {
            let reply = annal.get(&format!("/api/v1/history?{query}")).expect_success().json();
            let samples = reply["series"][0]["samples"].as_array().unwrap().iter();
            samples.map(|sample| sample["v"].as_f64().unwrap()).collect::<Vec<_>>()
        };
        assert!(samples(annal, "m_a").ends_with(" 1.0@4070908800"), "{state}");
        assert_eq!([values("match=m_a&mode=last"), values("match=m_b&mode=last")], [[2.0], [3.0]], "{state}");
        let by_day = "match=m_old&mode=aggregate&fn=Count&step=1d&start=1969-12-31T00:00:00Z&end=86400";
        assert_eq!(values(by_day), [2.0, 1.0], "{state}");
    });
}

#[test]
fn backslashes_and_types_are_kept() {
    let mut annal = start(&[]);
    let texts = concat!(r#"t a="D:\logs\x",b="end\\",c="say \"hi\", x=1",d="two"#, "\nlines\" 1");
    post_lines(&annal, texts).expect_success();
    let reply = post_lines(&annal, "disk,drive=E:\\,host=h1 v=1 1\ndisk,site=a\\ b\\,c v=2 1");
    assert_partial(&reply, &["1 line refused", "line 1:"]);
    post_lines(&annal, "m v=1.5 1\nm v=\"x\" 2\nm v=2.5 3\nn w=1i,w=2.0 4").expect_success();
    annal.in_every_state(|annal, state| {
        for (metric, text) in
            [("t_a", r"D:\logs\x"), ("t_b", r"end\"), ("t_c", r#"say "hi", x=1"#), ("t_d", "two\nlines")]
        {
            assert_eq!(samples(annal, metric), format!("{}@1", json!(text)), "{state}");
        }
        assert_eq!(
            [samples(annal, "disk_v"), samples(annal, r#"disk_v{site="a b,c"}"#)],
            ["2.0@1"; 2],
            "{state}"
        );
        assert_eq!(samples(annal, "m_v"), r#"1.5@1 "x"@2 2.5@3"#, "{state}");
        assert_eq!(samples(annal, "n_w"), "2.0@4", "{state}");
    });
}
