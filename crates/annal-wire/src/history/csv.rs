//! Samples as CSV, a row each.
//!
//! The simple layout has every value in one column. The long one keeps that column numeric, since pandas and
//! DuckDB settle a column's type from some of its rows, and has all that an import needs to restore a series.

use std::io::Write;

use annal_model::{Sample, Samples, Tag, Timestamp, Value};
use annal_store::Point;

use super::cell::{put_as_field, put_field, put_float, put_text, put_value, type_name};
use super::json::put_entry;
use super::{SampleWriter, quality_names};
use crate::native::has_payload;

pub(super) const SIMPLE_HEADER: &str = "path,time,value,quality,flags,type\n";
pub(super) const LONG_HEADER: &str = "path,time,value,text,quality,flags,type,unit,series\n";

const USUAL_ROW_BYTES: usize = 56;

fn beginning(point: &Point, samples: &Samples, out: &mut Vec<u8>) -> Vec<u8> {
    let mut path = Vec::new();
    put_field(point.path.as_str().as_bytes(), &mut path);
    path.push(b',');
    out.reserve(samples.len() * (path.len() + USUAL_ROW_BYTES));
    path
}

fn spell_tag(Tag { kind, quality }: Tag, flags_apart: bool, out: &mut Vec<u8>) {
    let (status, flags) = quality_names(quality, flags_apart);
    write!(out, ",{status},{},{}", flags.join("+"), type_name(kind)).expect("writing to memory succeeds");
}

/// Appends the cells `value` and `text`. A whole number has a point, or DuckDB would round the floats below it.
#[inline]
fn put_number_and_text(point: &Point, sample: &Sample, out: &mut Vec<u8>) {
    match sample.value {
        Value::Float(value) => {
            put_float(value, out);
            out.push(b',');
            if has_payload(value) {
                out.extend_from_slice(b"bits:");
                put_value(point, sample, out);
            }
        }
        Value::Int(_) | Value::Uint(_) => {
            put_value(point, sample, out);
            out.extend_from_slice(b".0,");
        }
        Value::Bool(value) => out.extend_from_slice(if value { b"1.0," } else { b"0.0," }),
        _ => {
            out.push(b',');
            put_value(point, sample, out);
        }
    }
}

/// True of one time in about a thousand. pandas warns of a column that is empty all through one block of rows.
#[inline]
fn is_described_again(time: Timestamp) -> bool {
    (time.0 as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 54 == 512
}

impl SampleWriter {
    pub(super) fn write_simple(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        let path = beginning(point, samples, out);
        for row in self.rows(samples) {
            out.extend_from_slice(&path);
            self.times.write(samples.times()[row], out);
            out.push(b',');
            put_value(point, &samples.get(row), out);
            out.extend_from_slice(self.tag_text(samples.tag(row), spell_tag));
            out.push(b'\n');
        }
    }

    pub(super) fn write_long(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        let path = beginning(point, samples, out);
        let mut is_new = self.described.replace(point.path.clone()).as_ref() != Some(&point.path);
        // The text that is kept holds the unit, which may be another series'.
        self.tag = None;
        let spell_ending = |tag, flags_apart, out: &mut Vec<u8>| {
            spell_tag(tag, flags_apart, out);
            out.push(b',');
            put_text(point.settings.unit.as_deref().unwrap_or_default(), out);
            out.extend_from_slice(b",\n");
        };
        // Most metrics repeat their value, so a row's end is copied from the row before where it can be.
        let (mut last_scalar, mut last_end) = (None, 0..0);
        for row in self.rows(samples) {
            let (time, bits, tag) = (samples.times()[row], samples.bits()[row], samples.tag(row));
            out.extend_from_slice(&path);
            self.clock.write(time, out);
            if last_scalar == Some((bits, tag)) {
                out.extend_from_within(last_end.clone());
            } else {
                last_end.start = out.len();
                out.push(b',');
                put_number_and_text(point, &samples.get(row), out);
                out.extend_from_slice(self.tag_text(tag, spell_ending));
                (last_scalar, last_end.end) = (tag.kind.is_scalar().then_some((bits, tag)), out.len());
            }
            if std::mem::take(&mut is_new) || is_described_again(time) {
                last_scalar = None;
                out.pop();
                put_as_field(out, |out| put_entry(point, out));
                out.push(b'\n');
            }
        }
    }
}
