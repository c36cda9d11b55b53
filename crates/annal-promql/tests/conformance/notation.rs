//! The scripts' notation for a series: its labels, then its points.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use annal_model::{
    Buckets, Counts, Labels, METRIC_NAME, NativeHistogram, ResetHint, STALE_MARKER_BITS, Span,
};
use regex::Regex;

#[derive(Clone, Debug)]
pub enum Point {
    Float(f64),
    Histogram(Written),
}

/// A histogram as the scripts write it.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub schema: i32,
    pub count: f64,
    pub sum: f64,
    pub zero_count: f64,
    pub zero_threshold: f64,
    pub bounds: Vec<f64>,
    pub hint: Option<ResetHint>,
    pub positive: BTreeMap<i32, f64>,
    pub negative: BTreeMap<i32, f64>,
}

/// Splits a line into its labels and the rest.
pub fn labels(line: &str) -> (Labels, &str) {
    const STRING: &str = r#""(?:[^"\\]|\\.)*"|'[^']*'"#;
    static SERIES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"^([a-zA-Z_:][\w:]*)?(\{{(?:{STRING}|[^"{{}}])*\}})?"#)).unwrap()
    });
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"(\w+|{STRING})(?:\s*=\s*({STRING}))?")).unwrap());
    let series = SERIES.captures(line).unwrap();
    let mut pairs: Vec<_> =
        series.get(1).map(|name| (METRIC_NAME.into(), name.as_str().into())).into_iter().collect();
    for label in LABEL.captures_iter(series.get(2).map_or("", |braces| braces.as_str())) {
        pairs.push(match label.get(2) {
            Some(value) => (unquote(&label[1]), unquote(value.as_str())),
            None => (METRIC_NAME.into(), unquote(&label[1])),
        });
    }
    let labels = Labels::new(pairs.iter().map(|(name, value)| (name.as_str(), value.as_str()))).unwrap();
    (labels, &line[series[0].len()..])
}

pub fn unquote(text: &str) -> String {
    let inside = if text.starts_with(['"', '\'', '`']) { &text[1..text.len() - 1] } else { text };
    inside.replace("\\\"", "\"").replace("\\n", "\n").replace("\\\\", "\\")
}

/// One entry for each step, `None` for a gap.
pub fn points(text: &str) -> Vec<Option<Point>> {
    const VALUE: &str = r"\{\{.*?\}\}|(?i:[+-]?(?:inf|nan|[\d.]+(?:e[+-]?\d+)?))";
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"^\s*(_|stale|{VALUE})(?:(?:([+-])({VALUE}))?x(\d+))?")).unwrap()
    });
    let (mut all, mut rest) = (Vec::new(), text.split('#').next().unwrap().trim_end());
    while !rest.is_empty() {
        let item = ITEM.captures(rest).unwrap_or_else(|| panic!("{rest:?} is no point"));
        rest = &rest[item[0].len()..];
        let repeats = item.get(4).map(|count| count.as_str().parse::<usize>().unwrap());
        if &item[1] == "_" {
            all.extend(vec![None; repeats.unwrap_or(1)]);
            continue;
        }
        let sign = if item.get(2).is_some_and(|sign| sign.as_str() == "-") { -1.0 } else { 1.0 };
        let (mut point, change) = (Point::parse(&item[1]), item.get(3).map(|it| Point::parse(it.as_str())));
        for _ in 0..=repeats.unwrap_or(0) {
            all.push(Some(point.clone()));
            change.iter().for_each(|change| point.add(change, sign));
        }
    }
    all
}

impl Point {
    fn parse(text: &str) -> Self {
        match text.strip_prefix("{{") {
            Some(fields) => Self::Histogram(Written::parse(fields.trim_end_matches('}'))),
            None if text == "stale" => Self::Float(f64::from_bits(STALE_MARKER_BITS)),
            None => Self::Float(text.parse().unwrap()),
        }
    }

    fn add(&mut self, change: &Self, sign: f64) {
        match (self, change) {
            (Self::Float(value), Self::Float(change)) => *value += sign * change,
            (Self::Histogram(value), Self::Histogram(change)) => value.add(change, sign),
            _ => panic!("a series cannot grow by another type"),
        }
    }
}

impl Written {
    fn parse(text: &str) -> Self {
        static FIELD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\w+):\s*(?:\[(.*?)\]|(\S+))").unwrap());
        let fields =
            FIELD.captures_iter(text).map(|field| field.extract().1).map(|[name, value]| (name, value));
        let fields: BTreeMap<_, _> = fields.collect();
        let list = |name: &str| -> Vec<f64> {
            fields.get(name).unwrap_or(&"").split_whitespace().map(|number| number.parse().unwrap()).collect()
        };
        let number = |name| list(name).first().copied().unwrap_or(0.0);
        let hints = ["unknown", "reset", "not_reset", "gauge"];
        let hint = |name: &&str| ResetHint::ALL[hints.iter().position(|hint| hint == name).unwrap()];
        Self {
            schema: number("schema") as i32,
            count: number("count"),
            sum: number("sum"),
            zero_count: number("z_bucket"),
            zero_threshold: number("z_bucket_w"),
            bounds: list("custom_values"),
            hint: fields.get("counter_reset_hint").map(hint),
            positive: (number("offset") as i32..).zip(list("buckets")).collect(),
            negative: (number("n_offset") as i32..).zip(list("n_buckets")).collect(),
        }
    }

    fn add(&mut self, change: &Self, sign: f64) {
        let coarser_by = change.schema - self.schema;
        assert!(coarser_by >= 0, "{change:?} is coarser than {self:?}");
        self.count += sign * change.count;
        self.sum += sign * change.sum;
        self.zero_count += sign * change.zero_count;
        for (own, change) in [(&mut self.positive, &change.positive), (&mut self.negative, &change.negative)]
        {
            for (index, count) in change {
                *own.entry(((index - 1) >> coarser_by) + 1).or_default() += sign * count;
            }
        }
    }

    pub fn to_stored(&self) -> NativeHistogram {
        let spans = |buckets: &BTreeMap<i32, f64>| {
            let mut next = 0;
            let span =
                |&index: &i32| Span { offset: index - std::mem::replace(&mut next, index + 1), length: 1 };
            buckets.keys().map(span).collect()
        };
        NativeHistogram {
            schema: self.schema,
            zero_threshold: self.zero_threshold,
            sum: self.sum,
            reset_hint: self.hint.unwrap_or_default(),
            positive_spans: spans(&self.positive),
            negative_spans: spans(&self.negative),
            custom_bounds: self.bounds.clone(),
            counts: Counts::Float(Buckets {
                total: self.count,
                zero: self.zero_count,
                positive: self.positive.values().copied().collect(),
                negative: self.negative.values().copied().collect(),
            }),
        }
    }
}
