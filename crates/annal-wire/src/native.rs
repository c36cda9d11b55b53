//! annal's own JSON form of a sample. What is written here can be posted back, and gives the same bits.
//!
//! | value          | members                                                                |
//! |----------------|------------------------------------------------------------------------|
//! | float          | `"v":21.0`, always with a point or an exponent                         |
//! | not finite     | `"v":"NaN","type":"float"`, or `"Infinity"` or `"-Infinity"`; any but the usual NaN adds `"bits":"0x7ff0000000000002"` |
//! | integer        | `"v":-7,"type":"int"` or `"v":7,"type":"uint"`                         |
//! | boolean, text  | `"v":true`, `"v":"open"`                                               |
//! | absent         | `"v":null`                                                             |
//! | histogram      | `"v":{"schema":0,"count":3,...}`                                       |
//!
//! ```
//! use annal_model::Value;
//!
//! let mut out = Vec::new();
//! annal_wire::native::write_value(&Value::Int(-7), &mut out);
//! assert_eq!(out, br#"-7,"type":"int""#);
//! ```

mod cursor;
mod histogram;
mod object;
mod points;
mod sample;
mod short_decimal;

use std::io::Write;

use annal_model::{Quality, Value};

pub use self::histogram::{read_histogram, write_histogram};
pub use self::points::{Error, ObjectRules, write_points, write_points_with};
use crate::json::put_text;

/// Appends what follows `"v":` in a sample: the value, then the members that tell its type, if it needs any.
///
/// An object's form needs its path and time, so it is the caller's to write; here it is `null`.
#[inline]
pub fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Float(value) => write_float(*value, out),
        Value::Int(value) => {
            out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes());
            out.extend_from_slice(br#","type":"int""#);
        }
        Value::Uint(value) => {
            out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes());
            out.extend_from_slice(br#","type":"uint""#);
        }
        Value::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        Value::Text(text) => put_text(out, text),
        Value::Histogram(histogram) => write_histogram(histogram, out),
        Value::Absent | Value::Object(_) | Value::Exemplar(_) => out.extend_from_slice(b"null"),
    }
}

/// [`write_value`] for a float.
#[inline]
pub fn write_float(value: f64, out: &mut Vec<u8>) {
    if short_decimal::write(value, out) {
        return;
    }
    if value.is_finite() {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        write_non_finite(value, out);
    }
}

#[cold]
fn write_non_finite(value: f64, out: &mut Vec<u8>) {
    write!(out, r#""{}","type":"float""#, non_finite_name(value)).expect("writing to memory succeeds");
    if has_payload(value) {
        write!(out, r#","bits":"{:#018x}""#, value.to_bits()).expect("writing to memory succeeds");
    }
}

/// Appends a quality in quotes.
#[inline]
pub fn write_quality(quality: Quality, out: &mut Vec<u8>) {
    if quality == Quality::GOOD {
        out.extend_from_slice(br#""Good""#);
    } else {
        write!(out, r#""{quality}""#).expect("writing to memory succeeds");
    }
}

/// The spelling that JavaScript, Python, Go and Java all read.
pub(crate) fn non_finite_name(value: f64) -> &'static str {
    match value {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// What the text `NaN` stands for.
const USUAL_NAN_BITS: u64 = 0x7ff8_0000_0000_0000;

pub(crate) fn has_payload(value: f64) -> bool {
    value.is_nan() && value.to_bits() != USUAL_NAN_BITS
}

/// Reads a decimal, the name of a float that is not finite, or `0x` and a NaN's bits.
fn float_from_text(text: &str) -> Option<f64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().map(f64::from_bits).filter(|float| float.is_nan());
    }
    let is_name = !text.bytes().any(|byte| byte.is_ascii_digit());
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite() || is_name)?;
    Some(if float.is_nan() { f64::from_bits(USUAL_NAN_BITS) } else { float })
}
