//! Native histograms keep to the limits that floats keep to.

use std::time::Duration;

use annal_model::{Buckets, Counts, NativeHistogram, Quality, ResetHint, Span, Timestamp, Value};
use annal_promql::{Engine, Error, Options, Request};
use annal_store::Batch;

use crate::{Site, named, series};

/// `wide` has ten histograms a minute apart, with custom buckets if there are `custom_bounds`.
fn site_with(buckets: u32, custom_bounds: &[f64], memory_bytes: usize) -> Site {
    let site = Site { engine: Engine::new(Options { memory_bytes, ..Options::default() }), ..Site::new() };
    let (id, mut batch) = (site.store.series(&named("wide", "i", 0)).unwrap(), Batch::default());
    for minute in 0..10 {
        let (total, positive) = ((minute + 1) * u64::from(buckets), vec![minute + 1; buckets as usize]);
        let histogram = NativeHistogram {
            schema: if custom_bounds.is_empty() { 8 } else { -53 },
            zero_threshold: 0.0,
            sum: total as f64,
            reset_hint: ResetHint::Unknown,
            positive_spans: vec![Span { offset: 0, length: buckets }],
            negative_spans: Vec::new(),
            custom_bounds: custom_bounds.into(),
            counts: Counts::Int(Buckets { total, positive, ..Buckets::default() }),
        };
        let time = Timestamp(minute as i64 * 60_000_000_000);
        batch.push(id, time, Value::Histogram(histogram.into()), Quality::GOOD);
    }
    site.store.write(&batch).unwrap();
    site
}

#[test]
fn histograms_count_while_they_are_in_flight() {
    let (site, request) = (site_with(2000, &[], 16 << 20), Request::range(0, 550_000, 50));
    for made in ["sum(wide)", "avg(wide)", "wide * 2", "-wide", "wide + wide", "wide </ 2", "rate(wide[5m])"]
    {
        let query = format!("histogram_count({made})");
        assert!(matches!(site.run(&query, request), Err(Error::Memory { .. })), "{query}");
        assert!(site.run(&query, Request::range(0, 550_000, 10_000)).is_ok(), "{query}");
    }
}

#[test]
fn steps_that_repeat_a_histogram_share_it() {
    let site = site_with(2000, &[], 8 << 20);
    assert_eq!(site.values("histogram_count(last_over_time(wide[5m:10ms]))", 500), [18_000.0]);
    assert_eq!(site.values("histogram_count(sum_over_time(wide[1s:1ms]))", 500), [18_000_000.0]);
    assert_eq!(site.values("changes(wide[5m:10ms]) + resets(wide[5m:10ms])", 500), [5.0]);
    let answer = site.run("wide", Request::range(0, 550_000, 50)).unwrap();
    assert_eq!(series(&answer)[0].histograms().count(), 11_001);
}

#[test]
fn one_series_of_histograms_stops_at_the_timeout() {
    let site = site_with(20_000, &[], 1 << 30);
    let request = Request { timeout: Some(Duration::from_millis(50)), ..Request::instant(500_000) };
    for query in ["sum_over_time(wide[5m:1ms])", "histogram_quantile(0.5, wide)[5m:1ms]"] {
        assert!(matches!(site.run(query, request), Err(Error::Timeout)), "{query}");
    }
}

#[test]
fn custom_buckets_never_gain_a_zero_bucket() {
    let site = site_with(2, &[1.0], 8 << 20);
    for (query, buckets) in [("wide / 0", 0), ("wide * Inf", 2), ("wide * NaN", 2)] {
        let answer = site.run(query, Request::instant(0)).unwrap();
        assert_eq!(series(&answer)[0].histograms().next().unwrap().1.buckets().count(), buckets, "{query}");
    }
}
