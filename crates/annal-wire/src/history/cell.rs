//! Values and times as cells of CSV.
//!
//! Text that a spreadsheet would take for a formula, a number, a date or a boolean gets a `'` in front, and so
//! does text that starts with one. Taking one leading `'` off so always gives the text back.

use std::io::Write;
use std::sync::LazyLock;

use annal_model::{Kind, Sample, TimePrinter, Timestamp, Value};
use annal_store::Point;
use jiff::tz::TimeZone;

use super::json::write_value_of;
use crate::native::{has_payload, non_finite_name, write_float};

/// Appends a field, in quotes if it needs them.
pub(super) fn put_field(field: &[u8], out: &mut Vec<u8>) {
    static RULES: LazyLock<csv_core::Writer> = LazyLock::new(csv_core::Writer::new);
    if RULES.should_quote(field) { put_quoted(field, out) } else { out.extend_from_slice(field) }
}

pub(super) fn put_quoted(field: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + 2 * field.len(), 0);
    let (_, _, written) = csv_core::quote(field, &mut out[start..], b'"', b'"', true);
    out.truncate(start + written);
    out.push(b'"');
}

/// Appends what `write` does as one field.
pub(super) fn put_as_field(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    put_field(&out.split_off(start), out);
}

pub(super) fn put_text(text: &str, out: &mut Vec<u8>) {
    let word = text.trim();
    let is_figures = word.bytes().any(|byte| byte.is_ascii_digit())
        && word.bytes().all(|byte| byte.is_ascii_digit() || b" .,:/+-%eETZ".contains(&byte));
    let is_misread = text.starts_with(['\'', '\t', '\r', '\n'])
        || word.starts_with(['=', '+', '-', '@'])
        || is_figures
        || ["true", "false"].iter().any(|flag| word.eq_ignore_ascii_case(flag));
    if is_misread {
        put_field(&[b"'", text.as_bytes()].concat(), out)
    } else {
        put_field(text.as_bytes(), out)
    }
}

/// Any NaN is `NaN`.
#[inline]
pub(super) fn put_float(value: f64, out: &mut Vec<u8>) {
    if value.is_finite() {
        write_float(value, out)
    } else {
        out.extend_from_slice(non_finite_name(value).as_bytes())
    }
}

/// Appends a value of any type as one field.
#[inline]
pub(super) fn put_value(point: &Point, sample: &Sample, out: &mut Vec<u8>) {
    match &sample.value {
        Value::Float(value) if has_payload(*value) => {
            write!(out, "{:#018x}", value.to_bits()).expect("writing to memory succeeds")
        }
        Value::Float(value) => put_float(*value, out),
        Value::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()),
        Value::Uint(value) => out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()),
        Value::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        Value::Text(text) => put_text(text, out),
        Value::Histogram(_) | Value::Object(_) => put_as_field(out, |out| write_value_of(point, sample, out)),
        Value::Absent | Value::Exemplar(_) => {}
    }
}

pub(super) fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Float => "float",
        Kind::Int => "int",
        Kind::Uint => "uint",
        Kind::Bool => "bool",
        Kind::Text => "text",
        Kind::Histogram => "histogram",
        Kind::Object => "object",
        Kind::Absent | Kind::Exemplar => "",
    }
}

/// Writes RFC 3339 in a zone. It always has decimals, since pandas reads no column in which only some times do.
pub(super) struct Clock {
    zone: Option<TimeZone>,
    printer: TimePrinter,
}

impl Clock {
    const WHOLE_SECOND: usize = "0000-00-00T00:00:00Z".len();
    const NANOS_PER_MINUTE: i64 = 60_000_000_000;

    pub fn new(zone: Option<TimeZone>) -> Self {
        Self { zone, printer: TimePrinter::default() }
    }

    #[inline]
    pub fn write(&mut self, time: Timestamp, out: &mut Vec<u8>) {
        let Some((local, minutes)) = self.zone.as_ref().and_then(|zone| Self::shifted(time, zone)) else {
            return self.write_utc(time, out);
        };
        self.write_utc(local, out);
        out.pop();
        let digit = |number: i64| b'0' + (number % 10) as u8;
        let (sign, hours, minutes) =
            (if minutes < 0 { b'-' } else { b'+' }, minutes.abs() / 60, minutes.abs() % 60);
        out.extend_from_slice(&[
            sign,
            digit(hours / 10),
            digit(hours),
            b':',
            digit(minutes / 10),
            digit(minutes),
        ]);
    }

    #[inline]
    fn write_utc(&mut self, time: Timestamp, out: &mut Vec<u8>) {
        let start = out.len();
        self.printer.write(time, out);
        if out.len() - start == Self::WHOLE_SECOND {
            out.pop();
            out.extend_from_slice(b".000Z");
        }
    }

    /// RFC 3339 cannot spell the seconds that some offsets once had. The instant is right without them too.
    fn shifted(time: Timestamp, zone: &TimeZone) -> Option<(Timestamp, i64)> {
        let second = jiff::Timestamp::from_second(time.0.div_euclid(1_000_000_000)).ok()?;
        let minutes = i64::from(zone.to_offset(second).seconds() / 60);
        Some((Timestamp(time.0.checked_add(minutes * Self::NANOS_PER_MINUTE)?), minutes))
    }
}
