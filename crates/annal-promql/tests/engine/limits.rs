//! No query takes more time, memory or stack than it is allowed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use annal_promql::{Engine, Error, Options, Query, Request};

use crate::{Site, named, series};

/// It would take hours.
const ENDLESS: &str = "deriv(sin(vector(time()))[10d:1s])[10d:1s]";

#[test]
fn a_query_stops_at_its_timeout_or_when_cancelled() {
    let (site, started) = (Site::new(), Instant::now());
    let request = Request { timeout: Some(Duration::from_millis(300)), ..Request::instant(0) };
    assert_eq!(site.run(ENDLESS, request).unwrap_err().error_type(), "timeout");

    let flag = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let running =
            scope.spawn(|| site.run(ENDLESS, Request { cancelled: Some(&flag), ..Request::instant(0) }));
        site.write([(named("m", "z", ""), [(0, 1.0)])]);
        assert_eq!(site.values("m", 0), [1.0], "other work goes on meanwhile");
        flag.store(true, Ordering::Relaxed);
        assert_eq!(running.join().unwrap().unwrap_err().error_type(), "canceled");
    });
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[test]
fn an_aggregate_needs_memory_for_its_groups_alone() {
    let site =
        Site { engine: Engine::new(Options { memory_bytes: 8 << 20, ..Options::default() }), ..Site::new() };
    site.write((0..3000).map(|index| (named("m", "n", index), [(0, f64::from(index % 7))])));
    let request = Request::range(0, 200_000, 200);
    assert!(matches!(site.run("m", request), Err(Error::Memory { .. })));
    for query in
        ["sum(m * 2)", "topk(1, m)", "stddev(m)", "count(m * on () group_left sum(m))", "max(m and m)"]
    {
        assert_eq!(series(&site.run(query, request).unwrap()).len(), 1, "{query}");
    }

    let two_thirds = r#"m{n=~"\\d\\d|[1-5]\\d\\d"}"#;
    let held = site.run(two_thirds, request).unwrap();
    assert!(
        matches!(site.run(two_thirds, request), Err(Error::Memory { .. })),
        "an answer counts while it lives"
    );
    assert!(site.run("count(m)", request).is_ok(), "small queries go on");
    drop(held);
    assert!(site.run(two_thirds, request).is_ok());
}

#[test]
fn what_would_grow_without_bound_is_refused() {
    let site = Site::new();
    assert!(matches!(site.run("vector(1)[200y:1ms]", Request::instant(0)), Err(Error::Memory { .. })));
    let doubled = r#", "a", "$1$1$1$1$1$1$1$1-", "a", "(.*)")"#;
    let query = format!("{}vector(1){}", "label_replace(".repeat(40), doubled.repeat(40));
    assert!(site.run(&query, Request::instant(0)).unwrap_err().to_string().contains("longer than"));
    for request in [
        Request::range(1, 0, 1),
        Request::range(0, 1, 0),
        Request::range(0, 11_001, 1),
        Request::instant(i64::MIN),
    ] {
        assert_eq!(site.run("1", request).unwrap_err().error_type(), "bad_data", "{request:?}");
    }
    assert_eq!(site.run("m[1m]", Request::range(0, 1, 1)).unwrap_err().error_type(), "bad_data");
}

#[test]
fn the_deepest_queries_fit_a_threads_usual_stack() {
    let site = Site::new();
    site.write([(named("m", "z", ""), [(0, 1.0)])]);
    let shapes = [
        ("(", ")"),
        ("-", ""),
        ("abs(", ")"),
        ("sum(", ")"),
        ("topk(1,", ")"),
        ("", "+m"),
        ("m^", ""),
        ("", " or m"),
        ("", " and m"),
        ("", "*1"),
        ("vector(scalar(", "))"),
        ("clamp_max(m,scalar(", "))"),
        ("last_over_time(", "[1s:1s])"),
        ("histogram_quantile(1,", ")"),
        ("label_join(", ",'a','')"),
    ];
    let check = || {
        for (before, after) in shapes {
            let nested = |depth: usize| format!("{}m{}", before.repeat(depth), after.repeat(depth));
            let deepest =
                [500, 250].into_iter().find_map(|depth| Query::parse(&nested(depth)).ok()).expect(before);
            site.engine.run(&site.store, &deepest, &Request::instant(0)).unwrap();
            assert!(deepest.pretty().contains('m') && !deepest.selectors().is_empty());
            for depth in [501, 20_000] {
                assert!(
                    Query::parse(&nested(depth)).unwrap_err().to_string().contains("nests"),
                    "{before}{after}"
                );
            }
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, check).unwrap().join()
    })
    .unwrap();
}
