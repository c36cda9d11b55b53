//! Faults that users met in other systems, and corners of the language.

use annal_model::{Labels, STALE_MARKER_BITS};
use annal_promql::Request;

use crate::{Site, named, series};

#[test]
fn a_missing_label_matches_as_the_empty_string() {
    let site = Site::new();
    site.write([("", 1.0), ("a", 2.0), ("ab", 3.0)].map(|(z, value)| (named("m", "z", z), [(0, value)])));
    for _from_head_then_files in 0..2 {
        assert_eq!(site.values(r#"m{z=~"a|"}"#, 0), [1.0, 2.0]);
        assert_eq!(site.values(r#"m{z!~"|a"}"#, 0), [3.0]);
        assert_eq!(site.values(r#"m{z=~".+|^$"}"#, 0), [1.0, 2.0, 3.0]);
        assert_eq!(site.values(r#"m{z=""}"#, 0), [1.0]);
        assert_eq!(site.values(r#"m{z=~"a|b"}"#, 0), [2.0]);
        assert_eq!(site.values(r#"{z=~"ab.*"}"#, 0), [3.0]);
        assert_eq!(site.values(r#"m{z!~"ab.*"}"#, 0), [1.0, 2.0]);
        site.store.compact().unwrap();
    }
}

#[test]
fn only_the_stale_marker_ends_a_series() {
    let site = Site::new();
    site.write([(named("m", "z", ""), [(10, 1.0), (20, f64::NAN), (30, f64::from_bits(STALE_MARKER_BITS))])]);
    assert!(matches!(site.values("m", 25)[..], [value] if value.is_nan()));
    assert_eq!(site.values("m", 35), [0.0; 0]);
    assert!(matches!(site.values("m[1m]", 35)[..], [1.0, value] if value.is_nan()));
}

#[test]
fn names_may_be_any_text() {
    let site = Site::new();
    site.write([(named("kiln.temp", "line.id", "炉1"), [(0, 900.0)])]);
    let answer = site.run(r#"sum by ("line.id") ({"kiln.temp"})"#, Request::instant(0)).unwrap();
    assert_eq!(series(&answer)[0].labels(), &Labels::from([("line.id", "炉1")]));
    assert_eq!(site.values(r#"label_replace({"kiln.temp"}, "n", "$1", "line.id", `\W(\d)`) and on (n) label_replace(vector(0), "n", "1", "", "")"#, 0), [900.0]);
}

#[test]
fn a_join_follows_labels_that_change_over_time() {
    let site = Site::new();
    let info = |version| Labels::from([("__name__", "build"), ("host", "a"), ("version", version)]);
    site.write([
        (named("load", "host", "a"), vec![(0, 5.0), (600, 7.0)]),
        (info("1"), vec![(0, 1.0)]),
        (info("2"), vec![(600, 1.0)]),
    ]);
    let (query, request) =
        ("load * on (host) group_left (version) build", Request::range(0, 600_000, 600_000));
    let answer = site.run(query, request).unwrap();
    let points =
        series(&answer).iter().map(|it| (it.labels().get("version").unwrap(), it.floats().collect()));
    assert_eq!(points.collect::<Vec<_>>(), [("1", vec![(0, 5.0)]), ("2", vec![(1, 7.0)])]);
    assert_eq!(site.values("sum_over_time((load * on (host) build)[20m:10m])", 600), [12.0]);

    site.write([(info("1"), [(600, 1.0)])]);
    let error = site.run(query, request).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(r#"found duplicate series for the match group {host="a"} on the right"#)
    );
    assert_eq!(error.error_type(), "execution");
}

#[test]
fn notes_say_where_and_are_few() {
    let site = Site::new();
    site.write((0..12).map(|index| (named(&format!("gauge{index:02}"), "n", index), [(0, 1.0), (10, 2.0)])));
    let answer = site.run("sum(\n  rate({n!=''}[1m]))", Request::instant(10_000)).unwrap();
    let first = r#"PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket: "gauge00" (2:8)"#;
    assert_eq!(
        (answer.infos[0].as_str(), answer.infos[10].as_str()),
        (first, "2 more info annotations omitted")
    );
    assert!(answer.warnings.is_empty());
}

#[test]
fn operators_do_not_see_a_name_that_was_dropped() {
    let site = Site::new();
    let series_of = [("a", 1, 2.0), ("b", 1, 4.0), ("c", 2, 8.0)];
    site.write(series_of.map(|(name, i, value)| (named(name, "i", i), [(0, value)])));
    let cases: [(&str, &[f64]); 9] = [
        ("abs(a) and on (__name__) abs(b)", &[2.0]),
        ("abs(a) unless on (__name__) abs(b)", &[]),
        ("abs(a) or on (__name__) abs(c)", &[2.0]),
        ("abs(a) and on (__name__) a", &[]),
        ("abs(b) / on (__name__, i) abs(a)", &[2.0]),
        ("topk by (__name__) (1, abs({__name__=~'a|c'}))", &[8.0]),
        ("topk by (__name__) (1, {__name__=~'a|c'})", &[2.0, 8.0]),
        ("sum by (__name__) (abs({__name__=~'a|c'}))", &[10.0]),
        ("label_join(sum by (__name__) (abs({__name__=~'a|c'})), 'n', '', '__name__')", &[2.0, 8.0]),
    ];
    for (query, expected) in cases {
        assert_eq!(site.values(query, 0), expected, "{query}");
    }
    for query in ["a * on (i) group_left (__name__) abs(b)", "count_values without () ('v', abs(a))"] {
        let answer = site.run(query, Request::instant(0)).unwrap();
        assert_eq!(series(&answer)[0].labels().get("__name__"), None, "{query}");
    }
    let message = site.run("abs({i='1'})", Request::instant(0)).unwrap_err().explained();
    assert!(message.contains(r#"same labelset: several series end up as {i="1"}; keep"#), "{message}");
}

#[test]
fn a_huge_sum_is_the_same_at_a_step_as_at_an_instant() {
    let site = Site::new();
    for (name, huge) in [("fits", [-1e308, 1e308, 1e308]), ("overflows", [1e308, 1e308, -1e308])] {
        let values = [1.0; 20].into_iter().chain(huge).chain([2.0; 20]);
        site.write([(named(name, "z", ""), (0..).zip(values))]);
        let query = format!("sum_over_time({name}[10s])");
        let answer = site.run(&query, Request::range(0, 42_000, 1000)).unwrap();
        for (step, value) in series(&answer)[0].floats() {
            assert_eq!(site.values(&query, step as i64), [value], "{query} at {step}");
        }
    }
    assert_eq!(site.values("sum_over_time(fits[10s])", 25), [1e308]);
}

#[test]
fn limits_of_syntax_are_named_and_spare_lists_of_literals() {
    let site = Site::new();
    for query in ["m[293y]", "m offset 99999999999y", "m[1e10]"] {
        assert!(
            site.run(query, Request::instant(0)).unwrap_err().to_string().contains("292 years"),
            "{query}"
        );
    }
    site.write([(named("m", "host", "39999.example.com"), [(0, 1.0)])]);
    let hosts: Vec<_> = (0..40_000).map(|host| format!(r"{host}\.example\.com")).collect();
    assert_eq!(site.values(&format!("m{{host=~`({})`}}", hosts.join("|")), 0), [1.0]);
}
