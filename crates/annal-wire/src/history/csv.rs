//! Samples as rows of CSV.
//!
//! Text that a spreadsheet would run as a formula gets a `'` in front, and so does text that starts with one.
//! Taking one leading `'` off a value of type `text` so always gives the text back.

use std::io::Write;

use annal_model::{Quality, Sample, Samples, Value};
use annal_store::Point;

use super::SampleWriter;
use super::json::write_value_of;
use crate::native::{has_payload, non_finite_name, write_float};

fn put_field(csv: &csv_core::Writer, field: &[u8], out: &mut Vec<u8>) {
    if !csv.should_quote(field) {
        return out.extend_from_slice(field);
    }
    out.push(b'"');
    let start = out.len();
    out.resize(start + 2 * field.len(), 0);
    let (_, _, written) = csv_core::quote(field, &mut out[start..], b'"', b'"', true);
    out.truncate(start + written);
    out.push(b'"');
}

fn spell_quality(quality: Quality, flags: &[&str], out: &mut Vec<u8>) {
    write!(out, ",{quality},{},", flags.join("+")).expect("writing to memory succeeds");
}

/// Appends the value, unquoted, and returns the name of its type.
fn spell_value(point: &Point, sample: &Sample, out: &mut Vec<u8>) -> &'static str {
    let mut put = |text: &str, type_name| {
        out.extend_from_slice(text.as_bytes());
        type_name
    };
    match &sample.value {
        Value::Float(value) if has_payload(*value) => put(&format!("{:#018x}", value.to_bits()), "float"),
        Value::Float(value) if !value.is_finite() => put(non_finite_name(*value), "float"),
        Value::Float(value) => {
            write_float(*value, out);
            "float"
        }
        Value::Int(value) => put(itoa::Buffer::new().format(*value), "int"),
        Value::Uint(value) => put(itoa::Buffer::new().format(*value), "uint"),
        Value::Bool(value) => put(if *value { "true" } else { "false" }, "bool"),
        Value::Text(text) => {
            if text.starts_with(['\'', '\t', '\r', '\n'])
                || text.trim_start().starts_with(['=', '+', '-', '@'])
            {
                put("'", "");
            }
            put(text, "text")
        }
        Value::Histogram(_) => {
            write_value_of(point, sample, out);
            "histogram"
        }
        Value::Object(_) => {
            write_value_of(point, sample, out);
            "object"
        }
        Value::Absent | Value::Exemplar(_) => "",
    }
}

impl SampleWriter {
    pub(super) fn write_csv(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        let (csv, mut path) = (csv_core::Writer::new(), Vec::new());
        put_field(&csv, point.path.as_str().as_bytes(), &mut path);
        path.push(b',');
        for sample in self.rows(samples).map(|row| samples.get(row)) {
            out.extend_from_slice(&path);
            self.times.write(sample.time, out);
            out.push(b',');
            let start = out.len();
            let type_name = spell_value(point, &sample, out);
            if !sample.value.kind().is_scalar() {
                put_field(&csv, &out.split_off(start), out);
            }
            out.extend_from_slice(self.quality_text(sample.quality, spell_quality));
            out.extend_from_slice(type_name.as_bytes());
            out.push(b'\n');
        }
    }
}
