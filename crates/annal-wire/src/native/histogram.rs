//! A native histogram as JSON, with the parts that it is stored in.
//!
//! `schema`, `count` and `sum` are always there. `zero_threshold`, `zero_count`, `reset_hint`, `custom_bounds`,
//! and for each sign `_spans` (pairs of offset and length) and `_counts`, are left out when zero or empty.
//! `"float_counts":true` says that the counts are floats. A float that is not finite is text, and a NaN with a
//! payload is its bits, such as `"0x7ff0000000000002"`.

use std::io::Write;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint, Span};

use super::{has_payload, non_finite_name, write_float};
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
