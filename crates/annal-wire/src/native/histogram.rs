//! A native histogram as JSON, with the parts that it is stored in.
//!
//! `schema`, `count` and `sum` are always there. `zero_threshold`, `zero_count`, `reset_hint`, `custom_bounds`,
//! and for each sign `_spans` (pairs of offset and length) and `_counts`, are left out when zero or empty.
//! `"float_counts":true` says that the counts are floats. A float that is not finite is text, and a NaN with a
//! payload is its bits, such as `"0x7ff0000000000002"`.

use std::io::Write;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, Span};

use serde::Deserialize;

use super::cursor::without_place;
use super::{float_from_text, has_payload, non_finite_name, write_float};
use crate::json::put_list;

/// Indexed by [`ResetHint`].
const RESET_HINTS: [&str; 4] = ["unknown", "yes", "no", "gauge"];

/// Appends a histogram as one JSON object.
pub fn write_histogram(histogram: &NativeHistogram, out: &mut Vec<u8>) {
    put(out, format_args!(r#"{{"schema":{},"sum":"#, histogram.schema));
    put_float(out, histogram.sum);
    match &histogram.counts {
        Counts::Int(counts) => put_counts(out, counts, |count| count, put),
        Counts::Float(counts) => {
            put(out, r#","float_counts":true"#);
            put_counts(out, counts, f64::to_bits, put_float);
        }
    }
    if histogram.zero_threshold.to_bits() != 0 {
        put(out, r#","zero_threshold":"#);
        put_float(out, histogram.zero_threshold);
    }
    if histogram.reset_hint != ResetHint::Unknown {
        put(out, format_args!(r#","reset_hint":"{}""#, RESET_HINTS[histogram.reset_hint as usize]));
    }
    let put_span =
        |out: &mut Vec<u8>, span: Span| put(out, format_args!("[{},{}]", span.offset, span.length));
    put_items(out, "positive_spans", &histogram.positive_spans, put_span);
    put_items(out, "negative_spans", &histogram.negative_spans, put_span);
    put_items(out, "custom_bounds", &histogram.custom_bounds, put_float);
    out.push(b'}');
}

fn put_counts<T: Copy>(
    out: &mut Vec<u8>,
    counts: &Buckets<T>,
    bits: fn(T) -> u64,
    put_one: fn(&mut Vec<u8>, T),
) {
    put(out, r#","count":"#);
    put_one(out, counts.total);
    if bits(counts.zero) != 0 {
        put(out, r#","zero_count":"#);
        put_one(out, counts.zero);
    }
    put_items(out, "positive_counts", &counts.positive, put_one);
    put_items(out, "negative_counts", &counts.negative, put_one);
}

fn put_items<T: Copy>(out: &mut Vec<u8>, name: &str, items: &[T], put_one: fn(&mut Vec<u8>, T)) {
    if !items.is_empty() {
        put(out, format_args!(r#","{name}":"#));
        put_list(out, *b"[]", items.iter().copied(), put_one);
    }
}

fn put_float(out: &mut Vec<u8>, value: f64) {
    if value.is_finite() {
        write_float(value, out);
    } else if has_payload(value) {
        put(out, format_args!(r#""{:#018x}""#, value.to_bits()));
    } else {
        put(out, format_args!(r#""{}""#, non_finite_name(value)));
    }
}

fn put(out: &mut Vec<u8>, text: impl std::fmt::Display) {
    write!(out, "{text}").expect("writing to memory succeeds");
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sent {
    schema: i32,
    sum: Number,
    count: Number,
    zero_count: Option<Number>,
    zero_threshold: Option<Number>,
    reset_hint: Option<String>,
    #[serde(default)]
    float_counts: bool,
    #[serde(default)]
    positive_counts: Vec<Number>,
    #[serde(default)]
    negative_counts: Vec<Number>,
    #[serde(default)]
    positive_spans: Vec<(i32, u32)>,
    #[serde(default)]
    negative_spans: Vec<(i32, u32)>,
    #[serde(default)]
    custom_bounds: Vec<Number>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number")]
enum Number {
    Whole(u64),
    Float(f64),
    Text(String),
}

impl Number {
    fn whole(&self) -> Result<u64, String> {
        match self {
            Self::Whole(count) => Ok(*count),
            _ => {
                Err(r#"a histogram's counts are whole numbers, unless it says "float_counts": true"#
                    .to_owned())
            }
        }
    }

    fn float(&self) -> Result<f64, String> {
        match self {
            Self::Whole(whole) => Ok(*whole as f64),
            Self::Float(float) => Ok(*float),
            Self::Text(text) => {
                float_from_text(text).ok_or_else(|| "a histogram has text for a number".to_owned())
            }
        }
    }
}

impl Sent {
    fn counts<T: Default>(&self, read: fn(&Number) -> Result<T, String>) -> Result<Buckets<T>, String> {
        Ok(Buckets {
            total: read(&self.count)?,
            zero: self.zero_count.as_ref().map(read).transpose()?.unwrap_or_default(),
            positive: self.positive_counts.iter().map(read).collect::<Result<_, _>>()?,
            negative: self.negative_counts.iter().map(read).collect::<Result<_, _>>()?,
        })
    }
}

/// Reads what [`write_histogram`] writes.
pub fn read_histogram(json: &str) -> Result<NativeHistogram, String> {
    let sent: Sent =
        serde_json::from_str(json).map_err(|error| format!("in a histogram, {}", without_place(&error)))?;
    let spans =
        |spans: &[(i32, u32)]| spans.iter().map(|&(offset, length)| Span { offset, length }).collect();
    let hint =
        RESET_HINTS.iter().position(|&name| name == sent.reset_hint.as_deref().unwrap_or(RESET_HINTS[0]));
    let histogram = NativeHistogram {
        schema: sent.schema,
        zero_threshold: sent.zero_threshold.as_ref().map_or(Ok(0.0), Number::float)?,
        sum: sent.sum.float()?,
        reset_hint: ResetHint::ALL[hint.ok_or_else(|| format!("a reset_hint is one of {RESET_HINTS:?}"))?],
        positive_spans: spans(&sent.positive_spans),
        negative_spans: spans(&sent.negative_spans),
        custom_bounds: sent.custom_bounds.iter().map(Number::float).collect::<Result<_, _>>()?,
        counts: match sent.float_counts {
            true => Counts::Float(sent.counts(Number::float)?),
            false => Counts::Int(sent.counts(Number::whole)?),
        },
    };
    histogram.validate().map_err(|invalid| invalid.to_string())?;
    Ok(histogram)
}
