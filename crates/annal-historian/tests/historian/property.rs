//! Random histories with overwrites, deletes, mixed types and qualities: every read must agree with the model,
//! and give the same with summaries and threads as without.

use std::collections::BTreeMap;

use annal_historian::{
    Aggregate, Detail, Direction, Error, Function, Intervals, Raw, Reader, Series, Statistics,
};
use annal_model::{Quality, STALE_MARKER_BITS, Sample, Samples, TimeRange, Timestamp, Value};
use annal_store::SeriesId;
use fastrand::Rng;

use crate::model::{Model, has_value, number};
use crate::{Fixture, SECOND, aggregate};

const SECONDS: i64 = 60_000;
const MODELLED: [Function; 17] = {
    use Function::*;
    [
        Count,
        Sum,
        Average,
        Minimum,
        Maximum,
        VariancePopulation,
        Percentile,
        Delta,
        DurationGood,
        DurationBad,
        DurationInStateZero,
        NumberOfTransitions,
        Increase,
        Total2,
        TimeAverage2,
        Total,
        Interpolative,
    ]
};

struct History {
    fixture: Fixture,
    id: SeriesId,
    samples: Vec<Sample>,
    random: Rng,
}

/// Long stretches get summaries. Short ones have any type and quality.
fn stretch(random: &mut Rng, seconds: impl Iterator<Item = i64>, is_tidy: bool) -> Vec<Sample> {
    let (style, qualities) =
        (random.u8(0..7), [0, 0, 0, 0xC0, 0x4000_0000, 0x4090_0000, 0x808C_0000, 0x809B_0000]);
    let sample = |second: i64| {
        let value = match if is_tidy { style } else { random.u8(0..12) } {
            0 => Value::Float(random.f64() * 100.0 - 20.0),
            1 => Value::Float(f64::from(random.i8(-2..3))),
            2 => Value::Int(random.i64(1..1_000_000)),
            3 => Value::Uint(second as u64 % 9000),
            4 => Value::Bool(second / 700 % 2 == 0),
            5 => Value::Float(0.0),
            6 => Value::Float(second as f64 / 8.0),
            7 => Value::Absent,
            8 => Value::Text(["open", "shut"][random.usize(0..2)].into()),
            9 => {
                Value::Float([f64::NAN, f64::INFINITY, f64::from_bits(STALE_MARKER_BITS)][random.usize(0..3)])
            }
            _ => Value::Float(f64::from(random.u8(0..3))),
        };
        let quality = if is_tidy { Quality::GOOD } else { Quality(random.choice(qualities).unwrap()) };
        Sample { time: Timestamp(second * SECOND), value, quality }
    };
    seconds.map(sample).collect()
}

impl History {
    fn new(seed: u64) -> Self {
        let (fixture, mut random, mut all) = (Fixture::new(), Rng::with_seed(seed), BTreeMap::new());
        let id = fixture.write("point", []);
        // Every other history is a handful of samples, so that intervals lie between and beside them.
        let long_writes = if seed.is_multiple_of(2) { 0 } else { 5 };
        for turn in 0..long_writes + 8 {
            let start = random.i64(0..SECONDS);
            let written = if turn < long_writes {
                let seconds = turn * SECONDS / 5..(turn + 1) * SECONDS / 5 + 100;
                stretch(&mut random, seconds.filter(|second| turn % 2 == 0 || second % 7 != 0), true)
            } else {
                let (step, count) = (random.choice([1, 3, 1000]).unwrap(), random.usize(0..6));
                stretch(&mut random, (start..).step_by(step).take(count), false)
            };
            all.extend(written.iter().map(|sample| (sample.time, sample.clone())));
            fixture.write("point", written);
            match random.u8(0..8) {
                _ if turn < long_writes => fixture.store.flush().unwrap(),
                0 => fixture.store.flush().unwrap(),
                1 => fixture.store.compact().unwrap(),
                2 => {
                    let deleted = random_range(&mut random, 3000);
                    fixture.store.delete(&[id], deleted).unwrap();
                    all.retain(|&time, _| !deleted.contains(time));
                }
                _ => {}
            }
        }
        Self { fixture, id, samples: all.into_values().collect(), random }
    }

    /// Often that of a sample, and otherwise anywhere in or beside the data.
    fn time(&mut self) -> Timestamp {
        let stored =
            self.random.choice(&self.samples).map(|sample| sample.time).filter(|_| self.random.bool());
        stored.unwrap_or_else(|| Timestamp(self.random.i64(-4000..2 * SECONDS + 20_000) * SECOND / 2))
    }

    fn span(&mut self) -> (Timestamp, Timestamp) {
        let (one, other) = (self.time(), self.time());
        (one.min(other), Timestamp(one.max(other).0.max(one.min(other).0 + SECOND)))
    }

    fn within(&self, range: TimeRange) -> impl Iterator<Item = &Sample> + Clone {
        self.samples.iter().filter(move |sample| range.contains(sample.time))
    }
}

fn random_range(random: &mut Rng, most_seconds: i64) -> TimeRange {
    let start = random.i64(0..SECONDS);
    TimeRange::half_open(Timestamp(start * SECOND), Timestamp((start + random.i64(0..most_seconds)) * SECOND))
}

fn is_near(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= 1e-9 * (1.0 + expected.abs()) || (found.is_nan() && expected.is_nan())
}

fn keep(all: &mut Vec<Sample>, direction: Direction) -> impl FnMut(&Samples) -> Result<(), Error> {
    move |run| {
        match direction {
            Direction::Forward => all.extend(run.iter()),
            Direction::Backward => all.extend(run.iter().rev()),
        }
        Ok(())
    }
}

fn unchanged(stored: &Samples, out: &mut Samples) {
    out.extend_from(stored, 0..stored.len());
}

#[test]
fn aggregates_agree_with_the_model_and_need_no_summaries() {
    for seed in 0..24 {
        let mut history = History::new(seed);
        let timeline = history.fixture.store.timeline();
        for &function in
            Function::ALL.iter().cycle().take(Function::ALL.len() * if seed % 2 == 0 { 8 } else { 1 })
        {
            let ((start, end), now) = (history.span(), history.time());
            let random = &mut history.random;
            let (percent_good, percent_bad) = random.choice([(100, 100), (80, 60), (50, 100)]).unwrap();
            let settings = Aggregate {
                uncertain_is_bad: random.bool(),
                percent_good,
                percent_bad,
                percentile: random.f64() * 100.0,
                ..Aggregate::new(function)
            };
            let stepped = random.choice([None, None, Some(true), Some(false)]).unwrap();
            let series = Series { stepped, holds: random.bool(), ..Series::new(history.id) };
            let step = (end.0 - start.0) / SECOND / random.i64(1..6) + 1;
            let intervals = Intervals::stepping(start, end, step.to_string().parse().unwrap(), None).unwrap();
            let case =
                format!("seed {seed}, {settings:?}, {stepped:?}, hold {}, {intervals:?}", series.holds);

            let found =
                aggregate(&mut Reader::new(&timeline).at(now).with_threads(3), series, &settings, &intervals);
            let decoding = Series { transform: Some(&unchanged), ..series };
            let decoded = aggregate(&mut Reader::new(&timeline).at(now), decoding, &settings, &intervals);
            assert_eq!([found.len(), decoded.len()], [intervals.count() as usize; 2], "{case}");
            let model = Model {
                samples: &history.samples,
                stepped,
                holds_until: (series.holds && settings.uses_value_in_force()).then_some(now.0),
                settings,
            };
            for ((found, decoded), start) in
                found.iter().zip(decoded).zip((start.0..).step_by((step * SECOND) as usize))
            {
                let value = number(&found.value).unwrap_or(f64::NAN);
                let is_same = found.value == decoded.value
                    || number(&decoded.value).is_some_and(|it| is_near(value, it));
                assert!(
                    is_same && (found.time, found.quality) == (decoded.time, decoded.quality),
                    "{case}: {found:?}, {decoded:?}"
                );
                if MODELLED.contains(&function) {
                    let expected = model.interval(start, end.0.min(start + step * SECOND));
                    let (expected, status) = expected.unwrap_or((f64::NAN, Quality(0x809B_0000)));
                    assert_eq!(found.quality.without_flags(), status, "{case} at {start}");
                    assert!(
                        is_near(value, if status.is_bad() { f64::NAN } else { expected }),
                        "{case}: {found:?}, {expected}"
                    );
                }
            }
        }
    }
}

#[test]
fn pages_and_parts_of_a_raw_read_neither_skip_nor_repeat() {
    for seed in 0..16 {
        let mut history = History::new(seed);
        let timeline = history.fixture.store.timeline();
        let (mut reader, series) = (Reader::new(&timeline), Series::new(history.id));
        for (bounds, direction) in
            [false, true].into_iter().flat_map(|it| [(it, Direction::Forward), (it, Direction::Backward)])
        {
            let (start, end) = history.span();
            let mut expected: Vec<_> = history.within(TimeRange::half_open(start, end)).cloned().collect();
            if bounds {
                let missing = |time| Sample {
                    time,
                    value: Value::Absent,
                    quality: "BadBoundNotFound".parse().unwrap(),
                };
                expected.insert(
                    0,
                    history.samples.iter().rfind(|it| it.time <= start).cloned().unwrap_or(missing(start)),
                );
                expected
                    .push(history.samples.iter().find(|it| it.time >= end).cloned().unwrap_or(missing(end)));
                expected.dedup();
            }
            let mut raw = Raw { bounds, direction, ..Raw::between(Some(start), Some(end)) };
            let (extent, mut divided) = (reader.extent(series, &raw).unwrap(), Vec::new());
            for (part, _) in reader.divide(series, &extent, 5000).unwrap() {
                let take = keep(&mut divided, Direction::Forward);
                assert_eq!(reader.raw(series, &part, Direction::Forward, usize::MAX, take).unwrap(), None);
            }
            assert!(divided == expected, "seed {seed}, {raw:?}");

            if direction == Direction::Backward {
                expected.reverse();
            }
            let limit = history.random.usize(1..2 + expected.len() / 2).max(expected.len() / 20);
            for (index, page) in expected.chunks(limit).enumerate() {
                let (extent, mut found) = (reader.extent(series, &raw).unwrap(), Vec::new());
                let take = keep(&mut found, direction);
                raw.after = reader.raw(series, &extent, direction, limit, take).unwrap();
                assert!(found == page, "seed {seed}, {raw:?}");
                assert_eq!(raw.after.is_some(), (index + 1) * limit < expected.len(), "seed {seed}, {raw:?}");
            }
        }
    }
}

#[test]
fn a_plot_keeps_each_pixel_s_ends_extremes_and_first_bad_sample() {
    for seed in 0..12 {
        let history = History::new(seed);
        let pixels = Intervals::even(Timestamp(0), Timestamp(SECONDS * SECOND), 6).unwrap();
        let (timeline, mut found) = (history.fixture.store.timeline(), Samples::default());
        Reader::new(&timeline)
            .with_threads(2)
            .plot(Series::new(history.id), &pixels.page(0), &mut found)
            .unwrap();
        let mut expected = BTreeMap::new();
        for pixel in 0..6 {
            let [start, end] = [pixel, pixel + 1].map(|edge| Timestamp(edge * SECONDS / 6 * SECOND));
            let inside = history.within(TimeRange::half_open(start, end));
            let (drawn, bad): (Vec<_>, Vec<_>) =
                inside.clone().partition(|it| !it.quality.is_bad() && number(&it.value).is_some());
            let order = |a: &&Sample, b: &&Sample| number(&a.value).partial_cmp(&number(&b.value)).unwrap();
            let extremes = [drawn.iter().copied().min_by(order), drawn.iter().copied().rev().max_by(order)];
            let texts = |it: &&Sample| matches!(it.value, Value::Text(_));
            let mut pairs = inside.clone().zip(inside.clone().skip(1));
            let new_text = pairs.find(|(old, new)| texts(old) && texts(new) && old.value != new.value);
            let picks = extremes.into_iter().chain([
                inside.clone().next(),
                inside.last(),
                bad.first().copied(),
                new_text.map(|it| it.1),
            ]);
            expected.extend(picks.flatten().map(|sample| (sample.time, sample.clone())));
        }
        assert_eq!(
            found.iter().collect::<Vec<_>>(),
            expected.into_values().collect::<Vec<_>>(),
            "seed {seed}"
        );
    }
}

#[test]
fn statistics_serve_any_windows_and_rows_that_the_caller_adds() {
    for seed in 0..12 {
        let mut history = History::new(seed);
        let windows: Vec<_> =
            (0..12).map(|_| random_range(&mut history.random, 30_000)).chain([TimeRange::ALL]).collect();
        let (timeline, detail) =
            (history.fixture.store.timeline(), [Detail::Values, Detail::Spread][seed as usize / 2 % 2]);
        let found = Reader::new(&timeline)
            .with_threads(2)
            .statistics(Series::new(history.id), &windows, detail)
            .unwrap();
        for (&window, read) in windows.iter().zip(found) {
            let (rows, mut added) =
                (history.within(window).cloned().collect::<Samples>(), Statistics::default());
            added.add(&rows, rows.len() / 2..rows.len());
            added.add(&rows, 0..rows.len() / 2);
            let counted: Vec<_> =
                history.within(window).filter(|it| has_value(it) && !it.quality.is_bad()).collect();
            let values: Vec<_> = counted.iter().filter_map(|it| number(&it.value)).collect();
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let variance =
                values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
            for (found, has_spread) in [(read, detail == Detail::Spread), (added, true)] {
                let (ends, case) =
                    ((counted.first().copied(), counted.last().copied()), format!("seed {seed}, {window:?}"));
                assert_eq!(
                    (found.count(), (found.first(), found.last())),
                    (counted.len() as u64, ends),
                    "{case}"
                );
                assert_eq!(
                    found.max().and_then(|it| number(&it.value)),
                    values.iter().copied().reduce(f64::max),
                    "{case}"
                );
                assert!(is_near(found.mean().unwrap_or(f64::NAN), mean), "{case}");
                assert!(
                    !has_spread || is_near(found.population_variance().unwrap_or(f64::NAN), variance),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn listed_times_and_pages_of_a_grid_give_the_model_s_values() {
    for seed in 0..8 {
        let mut history = History::new(seed);
        let (timeline, series) = (history.fixture.store.timeline(), Series::new(history.id));
        let (mut reader, settings) = (Reader::new(&timeline), Aggregate::new(Function::Interpolative));
        let times: Vec<_> = (0..[10, 100][seed as usize / 2 % 2]).map(|_| history.time()).collect();
        let mut listed = Samples::default();
        reader.interpolate(series, &settings, &times, &mut listed).unwrap();
        assert_eq!(listed.times(), times);
        let grid = Intervals::even(Timestamp(-SECOND), Timestamp(SECONDS * SECOND), 7000).unwrap();
        let model = Model { samples: &history.samples, stepped: None, holds_until: None, settings };
        for found in listed.iter().chain(aggregate(&mut reader, series, &settings, &grid)) {
            let (value, status) = model.interval(found.time.0, 0).unwrap_or((f64::NAN, Quality(0x809B_0000)));
            assert_eq!(found.quality.without_flags(), status, "seed {seed}: {found:?}");
            assert!(
                is_near(number(&found.value).unwrap_or(f64::NAN), value),
                "seed {seed}: {found:?}, {value}"
            );
        }
    }
}
