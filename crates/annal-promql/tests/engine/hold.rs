//! Series that hold, whose last value stays in force.

use annal_model::{Quality, Settings, Timestamp, Value};
use annal_promql::Request;
use annal_store::Batch;

use crate::{Site, named, series};

const YEAR: i64 = 365 * 86_400;

#[test]
fn a_quiet_point_stays_until_a_bad_sample() {
    let site = Site::new();
    let [point, scraped] = [named("temp", "path", "root.plant"), named("temp", "path", "/var")];
    site.write([(point.clone(), [(10, 1.0)]), (scraped.clone(), [(10, 2.0)])]);
    let (id, mut batch) = (site.store.series(&point).unwrap(), Batch::default());
    batch.push(id, Timestamp(YEAR * 1_000_000_000), Value::Text("skipped".into()), Quality::GOOD);
    batch.push(id, Timestamp(30 * YEAR * 1_000_000_000), Value::Absent, Quality::BAD);
    site.store.write(&batch).unwrap();
    for _state in ["head", "segments"] {
        assert_eq!(site.values("temp", 9), []);
        assert_eq!(site.values("temp", 11), [1.0, 2.0]);
        assert_eq!(site.values("temp", 29 * YEAR), [1.0]);
        assert_eq!(site.values("timestamp(temp)", 29 * YEAR), [10.0]);
        assert_eq!(site.values("count_over_time(temp[1h])", 29 * YEAR), []);
        assert_eq!(site.values("count_over_time(temp[1h:1m])", 29 * YEAR), [60.0]);
        assert_eq!(site.values("temp", 31 * YEAR), []);
        site.store.flush().unwrap();
    }
    let told = |labels, hold| {
        (site.store.series(labels).unwrap(), Settings { hold: Some(hold), ..Settings::default() })
    };
    site.store.update_settings(&[told(&point, false), told(&scraped, true)]).unwrap();
    assert_eq!(site.values("temp", 29 * YEAR), [2.0]);
}

#[test]
fn each_step_sees_the_value_in_force_across_bursts_and_pauses() {
    let site = Site::new();
    let times: Vec<i64> = [0, 500_000, 900_000].into_iter().flat_map(|burst| burst..burst + 90_000).collect();
    site.write([(named("flow", "path", "root"), times.iter().map(|&time| (time, time as f64)))]);
    for _state in ["head", "segments"] {
        for (start, step) in [(-1000, 997), (100_000, 50_000), (5, 200)] {
            let answer = site.run("flow", Request::range(start * 1000, 1_500_000_000, step * 1000)).unwrap();
            let in_force = |at: i64| {
                Some((
                    ((at - start) / step) as usize,
                    *times[..times.partition_point(|&time| time <= at)].last()? as f64,
                ))
            };
            let expected: Vec<_> = (start..=1_500_000).step_by(step as usize).filter_map(in_force).collect();
            assert!(series(&answer)[0].floats().eq(expected), "from {start} by {step}");
        }
        site.store.compact().unwrap();
    }
}
