//! Parsing and formatting.

use annal_model::Labels;
use annal_promql::{Error, Query, Request, parse_selector};

use crate::{Site, named};

#[test]
fn errors_say_where_and_what() {
    let cases = [
        ("", "1:1: parse error: no expression found in input"),
        ("sum(m", "1:6: parse error: unclosed left parenthesis"),
        ("a +\n  * b", "2:3: parse error: unexpected \"*\""),
        ("a b", "1:3: parse error: unexpected identifier \"b\""),
        ("m{a=1}", "1:5: parse error: unexpected number in label matching, expected string"),
        ("m{a='x' or b='y'}", "1:9: parse error: unexpected identifier \"or\" in label matching"),
        ("m{a=~'('}", "1:3: parse error: invalid regular expression \"(\""),
        ("{a=~'.*'}[1m]", "1:1: parse error: vector selector must contain at least one non-empty matcher"),
        (
            "1 + rate(m)",
            "1:5: parse error: expected type range vector in call to function \"rate\", got instant vector",
        ),
        ("1 + nothing(m)", "1:5: parse error: unknown function with name \"nothing\""),
        ("ln(-1)", "1:4: parse error: expected type instant vector in call to function \"ln\", got scalar"),
        ("m[0s]", "1:3: parse error: duration must be greater than 0"),
        ("m[1e300]", "1:3: parse error: duration out of range"),
        ("m @ 1e300", "1:5: parse error: timestamp out of bounds for @ modifier"),
        ("1 + limitk(1, m)", "1:5: parse error: aggregation \"limitk\" is experimental"),
    ];
    for (query, start) in cases {
        let error = Query::parse(query).unwrap_err();
        assert!(error.to_string().starts_with(start), "{query}: {error}");
        assert_eq!((error.error_type(), error.position().is_some()), ("bad_data", true));
    }
}

#[test]
fn queries_are_laid_out_as_prometheus_does() {
    let cases = [
        (
            "SUM(m{b=~`\\d`,a!=''} offset -90m)BY(x,'y.z') # why",
            r#"sum by (x, "y.z") (m{a!="",b=~"\\d"} offset -1h30m)"#,
        ),
        ("a>bool ON(inf)GROUP_LEFT b@-1.5", "a > bool on (inf) group_left () b @ -1.500"),
        ("1_000+0x1F*010-.5e1^-Inf/5m", "1000 + 31 * 8 - 5 ^ -Inf / 5m"),
        ("-max_over_time(rate(m[300] offset 0s)[14d:] @ end())", "-max_over_time(rate(m[5m])[2w:] @ end())"),
    ];
    for (query, formatted) in cases {
        assert_eq!(Query::parse(query).unwrap().pretty(), formatted);
    }
    let long = "m".repeat(95);
    let formatted = format!("  topk(\n    1,\n    ({long})\n  )\n/\n  2");
    assert_eq!(Query::parse(&format!("topk(1,({long}))/2")).unwrap().pretty(), formatted);
}

#[test]
fn selectors_can_be_had_alone() {
    let (pump, fan) = (named("flow", "unit", "pump"), Labels::from([("unit", "fan")]));
    let selectors = Query::parse("rate(flow[1m]) / scalar({unit='fan'})").unwrap().selectors();
    let matches: Vec<_> = selectors.iter().map(|it| (it.matches(&pump), it.matches(&fan))).collect();
    assert_eq!(matches, [(true, false), (false, true)]);
    assert!(parse_selector("flow{unit=~'p.*'}").unwrap().matches(&pump));
    for other in ["flow[1m]", "flow offset 1m", "sum(flow)", "{unit=''}"] {
        assert!(parse_selector(other).is_err(), "{other}");
    }
}

#[test]
fn scrambled_queries_never_panic_and_format_to_themselves() {
    let seeds = [
        "sum by ( a ) ( rate ( m { a =~ '1|é' } [ 5m ] offset - 1m ) ) > bool 0.5",
        "topk ( 2 , m @ 10 ) * on ( a ) group_left ( b ) - m or vector ( time ( ) )",
        "quantile_over_time ( 0.5 , ( m unless m </ 1 ) [ 1m : 7s ] @ start ( ) )",
        "label_replace ( count_values ( 'v' , m ) , 'a' , '$1' , 'v' , `(.)` )",
        "histogram_fraction ( 0 , Inf , m ) + year ( ) ^ clamp ( sort ( m ) , NaN , scalar ( m ) )",
        "predict_linear ( m [ 200y ] , 1e300 ) atan2 absent_over_time ( m [ 1ms ] @ 2e15 ) % round ( m )",
    ];
    let site = Site::new();
    site.write(
        (0..3).map(|index| (named("m", "a", index), (index * 20..100).map(|time| (time, time as f64)))),
    );
    let words: Vec<_> =
        seeds.iter().flat_map(|seed| seed.split(' ')).chain(["\\", "\"", "#", "炉", ""]).collect();
    let (mut random, mut answered) = (fastrand::Rng::with_seed(5), 0);
    for _ in 0..30_000 {
        let mut query: Vec<_> = random.choice(seeds).unwrap().split(' ').collect();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..query.len());
            query.splice(at..at + random.usize(..2), [*random.choice(&words).unwrap()]);
        }
        let Ok(parsed) = Query::parse(&query.join(" ")) else { continue };
        assert_eq!(Query::parse(&parsed.pretty()).map(|again| again.pretty()).ok(), Some(parsed.pretty()));
        let request =
            random.choice([Request::instant(50_000), Request::range(-9000, 500_000, 7000)]).unwrap();
        match site.engine.run(&site.store, &parsed, &request) {
            Ok(_) => answered += 1,
            Err(error) => {
                assert!(matches!(error, Error::Execution(_) | Error::Request(_) | Error::Memory { .. }))
            }
        }
    }
    assert!(answered > 300, "only {answered} were answered");
}
