//! The comparison of replies forgives order and rounding, and nothing else.

use annal_testkit::answers::{difference, has_data};

fn matrix(series: &[(&str, &str)]) -> String {
    let series =
        series.iter().map(|(name, points)| format!(r#"{{"metric":{{"a":"{name}"}},"values":[{points}]}}"#));
    format!(r#"{{"data":{{"resultType":"matrix","result":[{}]}}}}"#, series.collect::<Vec<_>>().join(","))
}

#[test]
fn only_order_rounding_and_ties_are_forgiven() {
    let (x, y) = (("x", r#"[1,"0.3"],[2,"NaN"]"#), ("y", r#"[1,"+Inf"]"#));
    let expected = matrix(&[x, y]);
    assert_eq!(
        difference("m", &expected, &matrix(&[y, ("x", r#"[1,"0.30000000000000004"],[2,"NaN"]"#)])),
        None
    );
    assert_eq!(difference("topk(2, m)", &expected, &matrix(&[x, ("z", y.1)])), None);
    assert!(difference("m", &expected, &matrix(&[x, ("z", y.1)])).is_some());
    let wrong = [
        matrix(&[x]),
        matrix(&[x, ("y", r#"[1,"-Inf"]"#)]),
        matrix(&[x, ("y", r#"[2,"+Inf"]"#)]),
        matrix(&[("x", r#"[1,"0.3000001"],[2,"NaN"]"#), y]),
        matrix(&[("x", r#"[1,"0.3"]"#), y]),
        r#"{"errorType":"execution"}"#.to_owned(),
    ];
    for found in wrong {
        assert!(
            ["m", "topk(2, m)"].iter().all(|query| difference(query, &expected, &found).is_some()),
            "{found}"
        );
    }
    assert!(difference("", r#"{"data":["a"]}"#, r#"{"data":["a","b"]}"#).is_some());
    assert!(has_data(&expected) && !has_data(&matrix(&[])) && !has_data(r#"{"data":[]}"#));
}
