//! The `eval` command.

use std::collections::BTreeMap;

use annal_model::{Labels, METRIC_NAME, NativeHistogram};
use annal_promql::{Answer, Engine, Error, Histogram, Layout, Query, Request, Series, Times, Value};
use annal_store::Store;
use regex::Regex;

use crate::millis;
use crate::notation::{self, Point, Written};

const TOLERANCE: f64 = 1e-6;

pub enum Outcome {
    Passed,
    /// The engine refused this feature as experimental.
    Refused(String),
    Failed(String),
}

#[derive(Default)]
pub struct Eval<'a> {
    query: &'a str,
    times: Option<Times>,
    /// For each of `fail`, `warn`, `no_info` and so on, the patterns of its lines.
    expects: BTreeMap<&'a str, Vec<Regex>>,
    string: Option<String>,
    /// The start and step of an instant query's range vector.
    range_vector: Option<(i64, i64)>,
    scalar: Option<f64>,
    series: Vec<(Labels, Vec<Option<Point>>)>,
    /// Series that could not be loaded, and so are not expected.
    unloaded: &'a [Labels],
}

impl<'a> Eval<'a> {
    pub fn parse(command: &'a str, lines: &[&'a str], unloaded: &'a [Labels]) -> Self {
        let mut rest = command;
        let mut word = || {
            let word;
            (word, rest) = rest.trim_start().split_once(' ').unwrap();
            word
        };
        let (must_fail, is_instant) = (word() == "eval_fail", word() == "instant");
        let mut time = || millis([word(), word()][1]);
        let times = if is_instant {
            Times::Instant(time())
        } else {
            Times::Range { start: time(), end: time(), step: time() }
        };
        let mut eval = Self { query: rest, times: Some(times), unloaded, ..Self::default() };
        for &line in lines.iter().chain(must_fail.then_some(&"expect fail")) {
            if let Some(expectation) = line.strip_prefix("expect ") {
                eval.expect(expectation);
            } else if let Ok(scalar) = line.parse() {
                eval.scalar = Some(scalar);
            } else {
                let (labels, points) = notation::labels(line);
                eval.series.push((labels, notation::points(points)));
            }
        }
        eval
    }

    fn expect(&mut self, line: &'a str) {
        let (kind, detail) = line.split_once(' ').unwrap_or((line, ""));
        let pattern = match (kind, detail.split_once(':')) {
            ("string", _) => return self.string = Some(notation::unquote(detail.split('#').next().unwrap())),
            ("range", _) => {
                let words: Vec<_> = detail.split_whitespace().collect();
                return self.range_vector = Some((millis(words[2]), millis(words[6])));
            }
            (_, Some(("msg", message))) => format!(r"^{}( \(\d+:\d+\))?$", regex::escape(message.trim())),
            (_, Some(("regex", pattern))) => pattern.trim().to_owned(),
            _ => String::new(),
        };
        self.expects.entry(kind).or_default().push(Regex::new(&pattern).unwrap());
    }

    pub fn run(&self, engine: &Engine, store: &Store) -> Outcome {
        let times = self.times.unwrap();
        let run =
            |times| engine.run(store, &Query::parse(self.query)?, &Request { times, ..Request::instant(0) });
        let checked = match (run(times), self.expects.get("fail")) {
            (Err(Error::Experimental { feature, .. }), _) => return Outcome::Refused(feature),
            (Err(error), Some(patterns)) if patterns[0].is_match(&error.to_string()) => Ok(()),
            (Err(error), _) => Err(format!("failed with: {error}")),
            (Ok(answer), Some(_)) => Err(format!("should fail, but gave {:?}", answer.value)),
            (Ok(answer), None) => self.check(&answer).and_then(|()| {
                let (Times::Instant(time), Value::Vector(_) | Value::Scalar(..)) = (times, &answer.value)
                else {
                    return Ok(());
                };
                let around = Times::Range { start: time - 60_000, end: time + 60_000, step: 60_000 };
                match run(around).map(|answer| answer.value) {
                    _ if self.query.contains("start()") || self.query.contains("end()") => Ok(()),
                    Ok(Value::Matrix(series)) => self.check_series(&series, Some(time), false),
                    other => Err(format!("gave {other:?}")),
                }
                .map_err(|why| format!("as a range query: {why}"))
            }),
        };
        checked.map_or_else(Outcome::Failed, |()| Outcome::Passed)
    }

    fn check(&self, answer: &Answer) -> Result<(), String> {
        for (kind, banned, notes) in
            [("warn", "no_warn", &answer.warnings), ("info", "no_info", &answer.infos)]
        {
            let fitting = |patterns: &Vec<Regex>| {
                (patterns.iter().all(|pattern| notes.iter().any(|note| pattern.is_match(note)))
                    || !self.unloaded.is_empty())
                    && notes.iter().all(|note| patterns.iter().any(|pattern| pattern.is_match(note)))
            };
            if !self.expects.get(kind).is_none_or(fitting)
                || (self.expects.contains_key(banned) && !notes.is_empty())
            {
                return Err(format!("expected {:?}, got {notes:?}", self.expects));
            }
        }
        match &answer.value {
            Value::String(_, text) if Some(text) == self.string.as_ref() => Ok(()),
            Value::Scalar(_, value) if self.expected_scalar().is_some_and(|it| close(it, *value)) => Ok(()),
            Value::Vector(series) | Value::Matrix(series) => {
                let sorted =
                    series.is_sorted_by_key(Series::labels) || matches!(answer.value, Value::Vector(_));
                sorted.then_some(()).ok_or("a matrix is not sorted")?;
                self.check_series(series, None, self.expects.contains_key("ordered"))
            }
            other => Err(format!("gave {other:?}")),
        }
    }

    fn expected_scalar(&self) -> Option<f64> {
        match &self.series[..] {
            [(labels, points)] if labels.is_empty() => match points[..] {
                [Some(Point::Float(value))] => Some(value),
                _ => None,
            },
            _ => self.scalar,
        }
    }

    fn check_series(&self, answer: &[Series], only_at: Option<i64>, ordered: bool) -> Result<(), String> {
        let (start, step) = self.range_vector.unwrap_or(match self.times.unwrap() {
            Times::Instant(time) => (time, 0),
            Times::Range { start, step, .. } => (start, step),
        });
        let scalar = self.scalar.map(|value| (Labels::default(), vec![Some(Point::Float(value))]));
        let mut expected = Vec::new();
        for (labels, points) in
            self.series.iter().chain(&scalar).filter(|series| !self.is_unloaded(&series.0))
        {
            let timed =
                (0..).zip(points).filter_map(|(index, it)| Some((labels, start + index * step, it.clone()?)));
            expected.extend(timed);
        }
        let mut got = Vec::new();
        for series in answer {
            let floats = series.floats().map(|(index, value)| (index, Point::Float(value)));
            let histograms = series.histograms().map(|(index, it)| (index, Point::Histogram(written(it))));
            got.extend(
                floats
                    .chain(histograms)
                    .map(|(index, point)| (series.labels(), series.times()[index], point)),
            );
        }
        got.retain(|point| only_at.is_none_or(|time| time == point.1));
        if !ordered {
            [&mut expected, &mut got].into_iter().for_each(|all| all.sort_by_key(|point| (point.0, point.1)));
        }
        let agrees = |index: &usize| match (expected.get(*index), got.get(*index)) {
            (Some(expected), Some(got)) => {
                (expected.0, expected.1) == (got.0, got.1) && same(&expected.2, &got.2)
            }
            _ => false,
        };
        match (0..expected.len().max(got.len())).find(|index| !agrees(index)) {
            Some(index) => Err(format!("expected {:?}\n    got {:?}", expected.get(index), got.get(index))),
            None => Ok(()),
        }
    }

    fn is_unloaded(&self, labels: &Labels) -> bool {
        self.unloaded.iter().any(|it| it.iter().filter(|label| label.0 != METRIC_NAME).eq(labels.iter()))
    }
}

fn written(histogram: &Histogram) -> Written {
    let (schema, bounds) = match &histogram.layout {
        Layout::Exponential(schema) => (schema.number(), Vec::new()),
        Layout::Custom(bounds) => (NativeHistogram::CUSTOM_SCHEMA, bounds.to_vec()),
    };
    Written {
        schema,
        count: histogram.count,
        sum: histogram.sum,
        zero_count: histogram.zero_count,
        zero_threshold: histogram.zero_threshold,
        bounds,
        hint: Some(histogram.reset_hint),
        positive: histogram.positive.iter().copied().collect(),
        negative: histogram.negative.iter().copied().collect(),
    }
}

fn close(a: f64, b: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() < TOLERANCE * (a.abs() + b.abs()).min(f64::MAX)
}

fn same(expected: &Point, got: &Point) -> bool {
    match (expected, got) {
        (Point::Float(a), Point::Float(b)) => close(*a, *b),
        (Point::Histogram(a), Point::Histogram(b)) => {
            let same_buckets = |a: &BTreeMap<i32, f64>, b: &BTreeMap<i32, f64>| {
                a.keys()
                    .chain(b.keys())
                    .all(|index| close(*a.get(index).unwrap_or(&0.0), *b.get(index).unwrap_or(&0.0)))
            };
            (a.schema, a.zero_threshold, &a.bounds) == (b.schema, b.zero_threshold, &b.bounds)
                && (a.hint.is_none() || a.hint == b.hint)
                && [(a.count, b.count), (a.sum, b.sum), (a.zero_count, b.zero_count)]
                    .iter()
                    .all(|it| close(it.0, it.1))
                && same_buckets(&a.positive, &b.positive)
                && same_buckets(&a.negative, &b.negative)
        }
        _ => false,
    }
}
