//! As much of line protocol as it takes to part lines and to report on them. The server reads them for storing.

use annal_model::Value;
use annal_wire::line_protocol::{ENDS_MEASUREMENT, ENDS_NAME, unescape};
use memchr::{memchr2, memchr3};

/// A server refuses a longer text, so a quote that is open for longer is a stray one.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub struct Line<'a> {
    /// The measurement and tags, as they are written.
    pub key: &'a str,
    pub fields: Vec<(&'a str, Value)>,
    pub time: Option<i64>,
}

/// The length of the first line with its end. Text in quotes may hold line ends, so it is unknown while one is open,
/// as it is at a last CR, which an LF may follow.
fn line_length(text: &str) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    loop {
        at += memchr3(b'\n', b'\r', b'"', &bytes[at..])? + 1;
        if bytes[at - 1] == b'\r' {
            return Some(at + usize::from(*bytes.get(at)? == b'\n'));
        } else if bytes[at - 1] == b'\n' {
            return Some(at);
        } else if bytes[..at].ends_with(b"=\"") && !text.starts_with('#') {
            let rest = &text[at..text.floor_char_boundary(at + MAX_TEXT_BYTES)];
            match until(rest, b"\"").1.as_bytes() {
                [] if at + rest.len() == text.len() => return None,
                after @ [_, b',' | b' ' | b'\r' | b'\n', ..] => at += rest.len() - after.len() + 1,
                _ => {}
            }
        }
    }
}

pub fn whole_lines(text: &str) -> usize {
    let mut whole = 0;
    while let Some(length) = line_length(&text[whole..]) {
        whole += length;
    }
    whole
}

/// Each line with its end.
pub fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first_end = || {
            let at = memchr2(b'\n', b'\r', text.as_bytes())?;
            Some(at + if text[at..].starts_with("\r\n") { 2 } else { 1 })
        };
        let length = line_length(text).or_else(first_end).unwrap_or(text.len());
        let line;
        (line, text) = text.split_at(length);
        (length > 0).then_some(line)
    })
}

/// Whether it is no comment, and no statement such as `influx_inspect export` starts with.
pub fn is_data(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#') && !line.starts_with("CREATE DATABASE ")
}

/// A line's key and the name of its first field.
pub fn first_series(line: &str) -> &str {
    &line[..line.len() - until(until(line, b" ").1, b"=").1.len()]
}

/// The name of a line's first field, unless it has several.
pub fn lone_field(line: &str) -> Option<&str> {
    let (name, rest) = until(until(line, b" ").1.trim_start(), b"=");
    let has_several = rest.contains(',') && Line::parse(line).is_some_and(|line| line.fields.len() > 1);
    (!has_several).then_some(name)
}

pub fn time_of(line: &str) -> Option<i64> {
    line.rsplit_once(' ')?.1.parse().ok()
}

/// Parts `text` before the first of `stops` that is not escaped.
fn until<'a>(text: &'a str, stops: &[u8]) -> (&'a str, &'a str) {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let is_stop = !is_escaped && stops.contains(&byte);
        is_escaped = !is_escaped && byte == b'\\';
        is_stop
    });
    text.split_at(end.unwrap_or(text.len()))
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (key, rest) = until(text.trim(), b" ");
        let (mut rest, mut fields) = (rest.trim_start(), Vec::new());
        loop {
            let (name, after_name) = until(rest, b"=, ");
            let value = after_name.strip_prefix('=')?;
            let (value, after) = match value.strip_prefix('"').map(|quoted| until(quoted, b"\"")) {
                Some((text, after)) => {
                    (Value::Text(unescape(text, b"\"\\").into()), after.strip_prefix('"')?)
                }
                None => {
                    let (value, after) = until(value, b", ");
                    (scalar(value)?, after)
                }
            };
            fields.push((name, value));
            match after.strip_prefix(',') {
                Some(more) => rest = more,
                None if after.is_empty() => return Some(Self { key, fields, time: None }),
                None => return Some(Self { key, fields, time: Some(after.trim_start().parse().ok()?) }),
            }
        }
    }

    pub fn measurement_and_tags(&self) -> (String, Vec<(String, String)>) {
        let ((measurement, mut rest), mut tags) = (until(self.key, b","), Vec::new());
        while let Some(after_comma) = rest.strip_prefix(',') {
            let tag;
            (tag, rest) = until(after_comma, b",");
            let (name, value) = until(tag, b"=");
            tags.push(
                [name, value.get(1..).unwrap_or_default()].map(|it| unescape(it, ENDS_NAME).into()).into(),
            );
        }
        (unescape(measurement, ENDS_MEASUREMENT).into(), tags)
    }
}

fn scalar(text: &str) -> Option<Value> {
    match text.as_bytes() {
        [b't' | b'T' | b'f' | b'F', ..] => Some(Value::Bool(text.starts_with(['t', 'T']))),
        [.., b'i'] => text[..text.len() - 1].parse().ok().map(Value::Int),
        [.., b'u'] => text[..text.len() - 1].parse().ok().map(Value::Uint),
        _ => text.parse().ok().map(Value::Float),
    }
}
