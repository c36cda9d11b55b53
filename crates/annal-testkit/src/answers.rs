//! Compares two servers' replies from Prometheus's HTTP API.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The order of a sum's terms is not fixed, even between two runs of Prometheus.
const RELATIVE_TOLERANCE: f64 = 1e-9;
/// What is left when nearly equal sums cancel.
const ABSOLUTE_TOLERANCE: f64 = 1e-12;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "errorType")]
    error_type: Option<&'a str>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct QueryData<'a> {
    #[serde(rename = "resultType")]
    result_type: &'a str,
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Series<'a> {
    metric: BTreeMap<String, String>,
    value: Option<(f64, &'a str)>,
    #[serde(default, borrow)]
    values: Vec<(f64, &'a str)>,
    histogram: Option<Value>,
    histograms: Option<Value>,
}

impl Series<'_> {
    fn floats(&self) -> impl Iterator<Item = (f64, f64)> {
        let points = self.value.iter().chain(&self.values);
        points.map(|(time, value)| (*time, value.parse().expect("a value is a number")))
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> T {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error} in {json:.300}"))
}

/// Whether a reply is a success that holds something.
pub fn has_data(reply: &str) -> bool {
    parse::<Envelope>(reply).data.map(RawValue::get).is_some_and(|data| {
        let list = if data.starts_with('{') { parse::<QueryData>(data).result.get() } else { data };
        list != "[]"
    })
}

/// The first difference between two replies to `query`, or to a look-up if that is empty. Series may come in
/// any order. Where `topk` or `bottomk` may have broken a tie, it is enough that the values agree.
pub fn difference(query: &str, expected: &str, found: &str) -> Option<String> {
    if expected == found {
        return None;
    }
    let whole = || Some(format!("expected {expected:.300}, found {found:.300}"));
    let [ours, theirs] = [expected, found].map(parse::<Envelope>);
    let (Some(expected), Some(found)) = (ours.data, theirs.data) else {
        return whole().filter(|_| ours.error_type != theirs.error_type);
    };
    if expected.get().starts_with('[') {
        let [expected, found] = [expected, found].map(|list| {
            let mut items: Vec<_> = parse::<Vec<Value>>(list.get()).iter().map(Value::to_string).collect();
            items.sort();
            items
        });
        return whole().filter(|_| expected != found);
    }
    let [expected, found] = [expected, found].map(|data| parse::<QueryData>(data.get()));
    if expected.result_type != found.result_type {
        return whole();
    }
    if matches!(expected.result_type, "scalar" | "string") {
        return whole().filter(|_| !is_alike(&parse(expected.result.get()), &parse(found.result.get())));
    }
    let [expected, found] = [expected, found].map(|data| {
        let mut series: Vec<Series> = parse(data.result.get());
        series.sort_by(|a, b| a.metric.cmp(&b.metric));
        series
    });
    let may_tie = query.contains("topk") || query.contains("bottomk");
    series_difference(&expected, &found).filter(|_| !may_tie || !have_same_values(&expected, &found))
}

fn series_difference(expected: &[Series], found: &[Series]) -> Option<String> {
    (0..expected.len().max(found.len())).find_map(|index| {
        let [ours, theirs] = [expected, found].map(|all| all.get(index).map(|series| &series.metric));
        if ours != theirs {
            return Some(format!("series {index}: expected {ours:?}, found {theirs:?}"));
        }
        let (expected, found) = (&expected[index], &found[index]);
        let [ours, theirs] = [expected, found].map(|series| {
            Value::Array([&series.histogram, &series.histograms].into_iter().flatten().cloned().collect())
        });
        let histograms = (!is_alike(&ours, &theirs)).then(|| format!("expected {ours}, found {theirs}"));
        let difference = histograms.or_else(|| points_difference(expected.floats(), found.floats()))?;
        Some(format!("{:?}: {difference}", expected.metric))
    })
}

fn have_same_values(expected: &[Series], found: &[Series]) -> bool {
    let [expected, found] = [expected, found].map(|all| {
        let mut points: Vec<_> = all.iter().flat_map(Series::floats).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        points.into_iter()
    });
    points_difference(expected, found).is_none()
}

fn points_difference(
    mut expected: impl Iterator<Item = (f64, f64)>,
    mut found: impl Iterator<Item = (f64, f64)>,
) -> Option<String> {
    loop {
        match (expected.next(), found.next()) {
            (None, None) => return None,
            (Some(ours), Some(theirs)) if ours.0 == theirs.0 && is_close(ours.1, theirs.1) => {}
            (ours, theirs) => return Some(format!("expected {ours:?}, found {theirs:?}")),
        }
    }
}

fn is_close(a: f64, b: f64) -> bool {
    let tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * a.abs().min(b.abs());
    a == b || (a.is_nan() && b.is_nan()) || ((a - b).is_finite() && (a - b).abs() <= tolerance)
}

/// Equality, except that numbers in quotes need only be close.
fn is_alike(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => {
            a == b || matches!((a.parse(), b.parse()), (Ok(a), Ok(b)) if is_close(a, b))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.iter().all(|(key, a)| is_alike(a, &b[key]))
        }
        _ => a == b,
    }
}
