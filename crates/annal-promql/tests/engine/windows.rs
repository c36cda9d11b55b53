//! Sliding, sharing, summaries and reading in parts give what working out each window alone gives.

use std::collections::BTreeMap;

use annal_model::{Quality, STALE_MARKER_BITS, Timestamp, Value};
use annal_promql::Request;
use annal_store::Batch;
use fastrand::Rng;

use crate::{Site, named, series};

/// What PromQL should see: by millisecond, a float or the end of the series.
type Seen = BTreeMap<i64, Option<f64>>;

const FUNCTIONS: &str = "rate increase delta irate changes resets count_over_time sum_over_time avg_over_time \
    min_over_time max_over_time last_over_time present_over_time stdvar_over_time quantile_over_time";

/// A counter that is clean, constant, full of oddities, or written several times a millisecond.
fn write_series(site: &Site, shape: usize, len: i64, random: &mut Rng) -> Seen {
    let id = site.store.series(&named("m", "shape", shape)).unwrap();
    let (mut batch, mut seen, mut count) = (Batch::default(), Seen::new(), 0);
    for index in 0..len {
        let jitter = if shape >= 2 { random.i64(0..900_000_000) } else { 0 };
        let time = Timestamp(
            index / 2 * 2_000_000_000
                + if shape == 4 { index % 2 } else { index % 2 * 1_000_000_000 + jitter },
        );
        count = if random.u8(..100) == 0 { 0 } else { count + random.i64(0..5) };
        let float = if shape == 1 { 0.1 } else { count as f64 / 4.0 };
        let (value, quality, shown) = match if shape == 3 { random.u8(..30) } else { 30 } {
            0 => continue,
            1 => (Value::Text("skipped".into()), Quality::GOOD, None),
            2 => (Value::Float(float), Quality::BAD, Some(None)),
            3 => (Value::Float(f64::from_bits(STALE_MARKER_BITS)), Quality::GOOD, Some(None)),
            4 => (Value::Bool(true), Quality::GOOD, Some(Some(1.0))),
            _ if shape == 2 => (Value::Int(count), Quality::GOOD, Some(Some(count as f64))),
            _ => (Value::Float(float), Quality::GOOD, Some(Some(float))),
        };
        batch.push(id, time, value, quality);
        seen.extend(shown.map(|shown| (time.millis(), shown)));
    }
    site.store.write(&batch).unwrap();
    seen
}

fn model(function: &str, seen: &Seen, end: i64, range: i64) -> Option<f64> {
    let mut window = seen.range(end - range + 1..=end);
    if function.is_empty() {
        return *window.next_back()?.1;
    }
    let (times, values): (Vec<i64>, Vec<f64>) =
        window.filter_map(|(time, value)| Some((time, (*value)?))).unzip();
    let (&first, last, count) = (values.first()?, values.len() - 1, values.len() as f64);
    let (mean, pairs) = (values.iter().sum::<f64>() / count, values.windows(2));
    Some(match function {
        "count_over_time" => count,
        "present_over_time" => 1.0,
        "sum_over_time" => mean * count,
        "avg_over_time" => mean,
        "min_over_time" => values.iter().copied().reduce(f64::min)?,
        "max_over_time" => values.iter().copied().reduce(f64::max)?,
        "last_over_time" => values[last],
        "stdvar_over_time" => values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count,
        "changes" => pairs.filter(|pair| pair[0] != pair[1]).count() as f64,
        "resets" => pairs.filter(|pair| pair[0] > pair[1]).count() as f64,
        "quantile_over_time" => {
            let (mut sorted, rank) = (values, 0.7 * last as f64);
            sorted.sort_by(f64::total_cmp);
            sorted[rank as usize] * (1.0 - rank.fract()) + sorted[rank.ceil() as usize] * rank.fract()
        }
        _ if last == 0 => return None,
        "irate" => {
            let base = if values[last] < values[last - 1] { 0.0 } else { values[last - 1] };
            (values[last] - base) * 1000.0 / (times[last] - times[last - 1]) as f64
        }
        _ => {
            let lost: f64 =
                pairs.filter(|pair| function != "delta" && pair[0] > pair[1]).map(|pair| pair[0]).sum();
            let (change, span) = (values[last] - first + lost, (times[last] - times[0]) as f64 / 1000.0);
            let (interval, gaps) = (span / last as f64, [times[0] - (end - range), end - times[last]]);
            let [mut before, after] = gaps
                .map(|gap| gap as f64 / 1000.0)
                .map(|gap| if gap < 1.1 * interval { gap } else { interval / 2.0 });
            if function != "delta" && change > 0.0 {
                before = before.min(span * first / change);
            }
            change * (before + span + after)
                / span
                / if function == "rate" { range as f64 / 1000.0 } else { 1.0 }
        }
    })
}

fn check(site: &Site, all: &[Seen], [start, step, steps, range]: [i64; 4]) {
    for function in FUNCTIONS.split_whitespace().chain([""]) {
        let query = match function {
            "" => "m".to_owned(),
            "quantile_over_time" => format!("quantile_over_time(0.7, m[{range}ms])"),
            _ => format!("{function}(m[{range}ms])"),
        };
        let lookback = Some(std::time::Duration::from_millis(range as u64));
        let request = Request { lookback, ..Request::range(start, start + step * (steps - 1), step) };
        let answer = site.run(&query, request).unwrap();
        for (shape, seen) in all.iter().enumerate() {
            let found =
                series(&answer).iter().filter(|it| it.labels().get("shape") == Some(&shape.to_string()));
            let got: BTreeMap<_, _> = found.flat_map(|it| it.floats()).collect();
            for index in 0..steps {
                let (expected, got) =
                    (model(function, seen, start + index * step, range), got.get(&(index as usize)));
                let close = expected.zip(got).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * (a.abs() + 1.0));
                assert!(
                    close || (expected.is_none() && got.is_none()),
                    "{query}, shape {shape}, step {index} of {:?}: expected {expected:?}, got {got:?}",
                    request.times
                );
            }
        }
    }
}

#[test]
fn short_series_agree_with_the_model() {
    let (site, mut random) = (Site::new(), Rng::with_seed(1));
    let all: Vec<_> = (0..5).map(|shape| write_series(&site, shape, 600, &mut random)).collect();
    for round in 0..30 {
        if round == 15 {
            site.store.flush().unwrap();
        }
        let [step, range] = [(); 2].map(|()| random.choice([300, 1000, 2500, 15_000, 90_000]).unwrap());
        check(&site, &all, [random.i64(-40..1000) * 500, step, random.i64(1..80), range]);
    }
}

#[test]
fn series_of_many_slices_agree_with_the_model() {
    let (site, mut random) = (Site::new(), Rng::with_seed(2));
    let mut all: Vec<_> = (0..5).map(|shape| write_series(&site, shape, 90_000, &mut random)).collect();
    site.store.flush().unwrap();
    site.write([(named("m", "shape", 0), [(50_000, 1e6)])]);
    all[0].insert(50_000_000, Some(1e6));
    for [step, range] in [[20_000_000, 20_000_000], [15_000_000, 60_000], [500_000, 600_000]] {
        check(&site, &all, [1_234_567, step, 95_000_000 / step + 1, range]);
    }
    let raw = site.run("m{shape='3'}[25h]", Request::instant(90_000_000)).unwrap();
    let points = series(&raw)[0].floats().map(|(index, value)| (series(&raw)[0].times()[index], value));
    assert!(points.eq(all[3].range(1..).filter_map(|(&time, &value)| Some((time, value?)))));
}
