//! What Prometheus sees of plant data does not depend on where its runs are cut.

use annal_model::prometheus_view::{Point, View};
use annal_model::{Quality, STALE_MARKER_BITS, Sample, Timestamp, Value};

#[test]
fn each_millisecond_shows_its_last_visible_sample() {
    let samples = [
        (-1_000_000, Value::Float(1.0), Quality::GOOD),
        (-1, Value::Int(-2), Quality::GOOD),
        (0, Value::Uint(u64::MAX), Quality::UNCERTAIN),
        (5, Value::Text("skipped".into()), Quality::GOOD),
        (1_000_000, Value::Float(4.0), Quality::BAD),
        (2_000_000, Value::Absent, Quality::GOOD),
        (3_000_000, Value::Text("I/O Timeout".into()), Quality::BAD),
        (4_000_000, Value::Absent, Quality::BAD),
        (4_999_999, Value::Bool(false), Quality::GOOD),
        (5_000_000, Value::Float(5.0), Quality::GOOD),
        (5_000_001, Value::Float(5.5), Quality::GOOD),
        (6_000_000, Value::Float(6.0), Quality::GOOD),
        (7_000_000, Value::Float(7.0), Quality::GOOD),
        (7_000_001, Value::Float(7.25), Quality::GOOD),
        (7_000_002, Value::Float(7.5), Quality::GOOD),
    ]
    .map(|(nanos, value, quality)| Sample { time: Timestamp(nanos), value, quality });
    let stale = f64::from_bits(STALE_MARKER_BITS);
    let expected =
        [(-1, -2.0), (0, u64::MAX as f64), (1, stale), (3, stale), (4, 0.0), (5, 5.5), (6, 6.0), (7, 7.5)];

    let mut view = View::default();
    for run_len in 1..=samples.len() {
        let mut seen = Vec::new();
        for run in samples.chunks(run_len) {
            view.feed(&run.iter().cloned().collect(), |millis, point| seen.push((millis, point)));
        }
        seen.extend(view.finish());
        let bits = seen.into_iter().map(|(millis, point)| match point {
            Point::Float(value) => (millis, value.to_bits()),
            Point::Histogram(_) => panic!("no histogram was fed"),
        });
        assert_eq!(bits.collect::<Vec<_>>(), expected.map(|(millis, value)| (millis, value.to_bits())));
    }
}
