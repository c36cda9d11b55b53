//! Entries as JSON.

use std::io::Write;

use annal_model::{Sample, Samples, Settings, Tag, Timestamp, Value};
use annal_store::Point;

use super::{SampleWriter, quality_names};
use crate::json::{put_labels, put_list, put_text};
use crate::native::{write_float, write_quality, write_value};

const USUAL_SAMPLE_BYTES: usize = 64;

pub(super) fn open_entry(point: &Point, out: &mut Vec<u8>) {
    out.push(b'{');
    put_point(point, out);
    out.extend_from_slice(br#","samples":["#);
}

/// Appends an entry without samples.
pub(super) fn put_entry(point: &Point, out: &mut Vec<u8>) {
    out.push(b'{');
    put_point(point, out);
    out.push(b'}');
}

/// Appends the members of a JSON object that give a series' names and settings.
pub fn put_point(point: &Point, out: &mut Vec<u8>) {
    out.extend_from_slice(br#""path":"#);
    put_text(out, point.path.as_str());
    out.extend_from_slice(br#","labels":"#);
    put_labels(out, point.labels.encoded());
    put_settings(&point.settings, out);
}

/// Appends a member, after a comma, for each setting that was given.
pub fn put_settings(settings: &Settings, out: &mut Vec<u8>) {
    for (key, text) in [(r#","unit":"#, &settings.unit), (r#","description":"#, &settings.description)] {
        if let Some(text) = text {
            out.extend_from_slice(key.as_bytes());
            put_text(out, text);
        }
    }
    for (key, flag) in [(r#","stepped":"#, settings.stepped), (r#","hold":"#, settings.hold)] {
        if let Some(flag) = flag {
            out.extend_from_slice(key.as_bytes());
            write_value(&Value::Bool(flag), out);
        }
    }
}

pub(super) fn close_entry(cut_after: Option<Timestamp>, out: &mut Vec<u8>) {
    match cut_after {
        Some(time) => write!(out, r#"],"next":"{time}"}}"#).expect("writing to memory succeeds"),
        None => out.extend_from_slice(b"]}"),
    }
}

/// Appends what follows `"v":`.
#[inline]
pub(super) fn write_value_of(point: &Point, sample: &Sample, out: &mut Vec<u8>) {
    match &sample.value {
        Value::Object(object) => crate::objects::put_json(out, object, &point.path, sample.time),
        value => write_value(value, out),
    }
}

fn spell_ending(tag: Tag, flags_apart: bool, out: &mut Vec<u8>) {
    let (quality, flags) = quality_names(tag.quality, flags_apart);
    out.extend_from_slice(br#","q":"#);
    write_quality(quality, out);
    if !flags.is_empty() {
        out.extend_from_slice(br#","flags":"#);
        put_list(out, *b"[]", flags, put_text);
    }
    out.extend_from_slice(b"},");
}

impl SampleWriter {
    pub(super) fn write_json(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        let good_floats = samples.floats();
        out.reserve(samples.len() * USUAL_SAMPLE_BYTES);
        for row in self.rows(samples) {
            out.extend_from_slice(br#"{"t":""#);
            self.times.write(samples.times()[row], out);
            out.extend_from_slice(br#"","v":"#);
            if let Some(floats) = good_floats {
                write_float(floats[row], out);
                out.extend_from_slice(br#","q":"Good"},"#);
                continue;
            }
            let sample = samples.get(row);
            write_value_of(point, &sample, out);
            out.extend_from_slice(self.tag_text(samples.tag(row), spell_ending));
        }
        out.pop();
    }
}
