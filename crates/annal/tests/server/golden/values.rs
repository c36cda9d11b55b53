//! Samples of every type and quality, in the shapes for which the codec has encodings of their own.

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::Samples;

pub const SECOND: i64 = 1_000_000_000;
const ROWS: i64 = 100;

pub fn good(value: impl Into<Value>) -> Value {
    json!({"v": value.into(), "q": "Good"})
}

fn typed(kind: &str, value: impl Into<Value>) -> Value {
    json!({"v": value.into(), "type": kind, "q": "Good"})
}

/// A sample each second.
pub fn from(start: i64, samples: impl IntoIterator<Item = Value>) -> Samples {
    (0..).map(|second| start + second * SECOND).zip(samples).collect()
}

/// A name and samples for each shape.
pub fn all(start: i64, seed: u64) -> Vec<(&'static str, Samples)> {
    type Shape = fn(i64, &mut Rng) -> Value;
    let shapes: [(_, Shape); _] = [
        ("zeros", |_, _| good(0.0)),
        ("ones", |_, _| good(1.0)),
        ("constant", |_, _| good(21.5)),
        ("third", |_, _| good(1.0 / 3.0)),
        ("decimals", |_, random| good(random.i32(2000..2300) as f64 / 100.0)),
        ("products", |_, random| good(random.i32(-900..900) as f64 * 0.001)),
        ("single_decimals", |_, random| good(f64::from(random.i32(0..9000) as f32 / 10.0))),
        ("singles", |_, random| good(f64::from(random.f32()))),
        ("doubles", |_, random| good(random.f64() + 1.0)),
        ("noise", |_, random| good(f64::from_bits(random.u64(..) & !(1 << 62)))),
        ("digits", |_, random| good(random.i32(1000..9999) as f64 / 10f64.powi(random.i32(0..6)))),
        ("drift", |row, _| good((0..=row).map(|_| 0.1).sum::<f64>())),
        ("runs", |row, _| good((2.0 + (row / 23) as f64).sqrt())),
        ("levels", |_, random| good(f64::from(random.u8(2..6)).sqrt())),
        ("counter", |row, random| typed("int", row * 1000 + random.i64(0..9))),
        ("squares", |row, _| typed("int", row * row)),
        ("pages", |_, random| typed("uint", random.u64(..999) * 4096)),
        ("sparse", |row, _| typed("int", if row % 37 == 5 { -row } else { 7 })),
        ("skewed", |_, random| {
            typed("int", random.i64(1..8) << random.u64(..).trailing_zeros().pow(2).min(40))
        }),
        ("running", |_, random| good(random.bool())),
        ("state", |_, random| good(["open", "", "zu \"läuft\"\n\u{0}泵"][random.usize(..3)])),
        ("latency", |row, _| histogram(row)),
        ("mixed", |row, _| oddities().swap_remove(row as usize % oddities().len())),
    ];
    let mut random = Rng::with_seed(seed);
    let mut all = Vec::from_iter(
        shapes.map(|(name, shape)| (name, from(start, (0..ROWS).map(|row| shape(row, &mut random))))),
    );
    let jittered = (0..ROWS).map(|row| (start + row * SECOND + random.i64(0..SECOND), good(row as f64)));
    all.push(("jitter", jittered.collect()));
    all
}

fn histogram(row: i64) -> Value {
    good(json!({
        "schema": 3, "count": 4 * row + 6, "sum": row as f64 * 0.25, "zero_threshold": 0.001, "zero_count": 1,
        "positive_spans": [[-2, 2], [5, 1]], "positive_counts": [row, 2 * row + 1, 4],
        "negative_spans": [[1, 1]], "negative_counts": [row],
    }))
}

fn oddities() -> Vec<Value> {
    let floats = [-0.0, 0.1 + 0.2, f64::MAX, f64::MIN_POSITIVE, 5e-324].map(good);
    let others = [
        typed("float", "NaN"),
        typed("float", "Infinity"),
        typed("float", "-Infinity"),
        json!({"v": "NaN", "type": "float", "bits": "0x7ff0000000000002", "q": "Good"}),
        json!({"v": "NaN", "type": "float", "bits": "0xfff8000000abcdef", "q": "Good"}),
        typed("int", i64::MIN),
        typed("int", i64::MAX),
        typed("uint", u64::MAX),
        json!({"v": null, "q": "BadSensorFailure"}),
        json!({"v": 3.5, "q": "Uncertain+High"}),
        json!({"v": true, "q": "Good+0x000000C0"}),
        json!({"v": "jammed", "q": "BadOutOfRange"}),
        good(json!({
            "schema": -53, "count": 3, "sum": 4.5, "custom_bounds": [0.5, 2.5], "reset_hint": "yes",
            "positive_spans": [[0, 2]], "positive_counts": [1, 2],
        })),
        good(json!({
            "schema": 0, "count": 1.75, "sum": -0.5, "float_counts": true, "reset_hint": "gauge",
            "positive_spans": [[1, 2]], "positive_counts": [0.25, 1.5],
        })),
    ];
    floats.into_iter().chain(others).collect()
}

/// Bytes that an archive compresses, but in which no two pieces of a pack are alike.
pub fn bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let period = Vec::from_iter((0..251).map(|_| random.u8(..)));
    period.into_iter().cycle().take(length).collect()
}
