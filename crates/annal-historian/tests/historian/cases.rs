//! Calendars, exact integers, limits and other cases that chance would not find.

use std::sync::atomic::AtomicBool;

use annal_historian::{Aggregate, Error, Function, Intervals, Reader, Series, time_zone};
use annal_model::{Quality, Sample, Samples, Timestamp, Value};

use crate::{Fixture, SECOND, aggregate};

fn each_second(values: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Sample> {
    let sample = |(value, second)| Sample { time: Timestamp(second * SECOND), value, quality: Quality::GOOD };
    values.into_iter().zip(0..).map(sample)
}

fn over_all(fixture: &Fixture, name: &str, settings: Aggregate) -> Value {
    let (series, whole) =
        (Series::new(fixture.write(name, [])), Intervals::one(Timestamp::MIN, Timestamp::MAX));
    aggregate(&mut Reader::new(&fixture.store.timeline()), series, &settings, &whole.unwrap()).remove(0).value
}

#[test]
fn steps_follow_the_clocks_of_a_zone() {
    let fixture = Fixture::new();
    let (series, timeline) = (Series::new(fixture.write("empty", [])), fixture.store.timeline());
    for (zone, step, start, expected_hours) in [
        ("Europe/Berlin", "8h", "2024-10-26T14:00:00+02:00", &[8, 9, 8][..]),
        ("Europe/Berlin", "8h", "2024-03-30T14:00:00+01:00", &[8, 7, 8]),
        ("Europe/Berlin", "1h", "2024-10-27T01:00:00+02:00", &[1, 1, 1, 1]),
        ("Europe/Berlin", "1d", "2024-03-30T02:00:00+01:00", &[24, 23, 24]),
        ("America/New_York", "1w", "2024-10-21T00:00:00-04:00", &[168, 169, 168]),
        ("Europe/Berlin", "1mo", "2024-01-31T00:00:00+01:00", &[29 * 24, 31 * 24, 30 * 24 - 1, 31 * 24]),
        ("UTC", "1y", "1967-01-01T00:00:00Z", &[365 * 24, 366 * 24, 365 * 24]),
        // Samoa left out the 30th.
        ("Pacific/Apia", "8h", "2011-12-29T16:00:00-10:00", &[8, 8, 8]),
    ] {
        let start: Timestamp = start.parse().unwrap();
        let end = Timestamp(start.0 + expected_hours.iter().sum::<i64>() * 3600 * SECOND);
        let intervals = Intervals::stepping(start, end, step.parse().unwrap(), time_zone(zone).ok()).unwrap();
        let results =
            aggregate(&mut Reader::new(&timeline), series, &Aggregate::new(Function::Count), &intervals);
        let edges: Vec<_> = results.iter().map(|result| result.time.0).chain([end.0]).collect();
        let hours: Vec<_> = edges.windows(2).map(|pair| (pair[1] - pair[0]) / (3600 * SECOND)).collect();
        assert_eq!(hours, expected_hours, "{step} in {zone} from {start}");
    }
}

#[test]
fn integers_stay_exact() {
    let (fixture, big) = (Fixture::new(), (1 << 53) + 1);
    fixture.write("signed", each_second((0..5000).map(|row| Value::Int(big + row % 4096 * 2))));
    fixture.write("mixed", each_second([Value::Int(i64::MIN), Value::Uint(u64::MAX), Value::Float(1e19)]));
    for _ in 0..2 {
        for (name, function, expected) in [
            ("signed", Function::Minimum, Value::Int(big)),
            ("signed", Function::Maximum2, Value::Int(big + 8190)),
            ("signed", Function::End, Value::Int(big + 1806)),
            ("signed", Function::Delta, Value::Int(1806)),
            ("signed", Function::Increase, Value::Int(8190 + big + 1806)),
            ("mixed", Function::Maximum, Value::Uint(u64::MAX)),
            ("mixed", Function::MinimumActualTime, Value::Int(i64::MIN)),
        ] {
            assert_eq!(
                over_all(&fixture, name, Aggregate::new(function)),
                expected,
                "{function:?} of {name}"
            );
        }
        fixture.store.flush().unwrap();
    }
}

#[test]
fn percentiles_of_more_values_than_are_held_are_exact() {
    let (fixture, count) = (Fixture::new(), 600_001);
    fixture.write("shuffled", each_second((0..count).map(|row| Value::Int((1 << 30) + row * 7919 % count))));
    fixture.write("constant", each_second((0..count).map(|_| Value::Float(-2.5))));
    for (percentile, rank) in [(0.0, 0), (99.0, 594_000), (100.0, 600_000)] {
        let settings = Aggregate { percentile, ..Aggregate::new(Function::Percentile) };
        assert_eq!(over_all(&fixture, "shuffled", settings), Value::Float(f64::from((1 << 30) + rank)));
    }
    assert_eq!(over_all(&fixture, "constant", Aggregate::new(Function::Median)), Value::Float(-2.5));
}

#[test]
fn every_function_takes_the_first_and_the_last_instant() {
    let fixture = Fixture::new();
    let extremes = [(Timestamp::MIN, f64::MIN), (Timestamp(0), 0.0), (Timestamp::MAX, f64::MAX)];
    let id = fixture.write(
        "far",
        extremes.map(|(time, it)| Sample { time, value: Value::Float(it), quality: Quality::GOOD }),
    );
    let (timeline, halves) =
        (fixture.store.timeline(), Intervals::even(Timestamp::MIN, Timestamp::MAX, 2).unwrap());
    let (mut reader, mut out) = (Reader::new(&timeline), Samples::default());
    for &function in Function::ALL {
        let results = aggregate(&mut reader, Series::new(id), &Aggregate::new(function), &halves);
        assert!(results.iter().all(|result| result.quality.is_good()), "{function:?}: {results:?}");
    }
    let times = extremes.map(|(time, _)| time);
    reader.interpolate(Series::new(id), &Aggregate::new(Function::Interpolative), &times, &mut out).unwrap();
    assert_eq!(out.floats(), Some(&extremes.map(|(_, value)| value)[..]));
}

#[test]
fn a_cancelled_read_fails() {
    let (fixture, cancelled) = (Fixture::new(), AtomicBool::new(true));
    let (series, timeline) =
        (Series::new(fixture.write("m", each_second([Value::Int(1)]))), fixture.store.timeline());
    let page = Intervals::one(Timestamp(0), Timestamp(SECOND)).unwrap().page(0);
    let plot = Reader::new(&timeline).cancelled_by(&cancelled).plot(series, &page, &mut Samples::default());
    assert!(matches!(plot, Err(Error::Cancelled)));
}
