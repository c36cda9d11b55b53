//! How objects are described and named outside the store, and the limits of a description.

use std::io::Write;

use annal_model::{Attribute, Object, ObjectBody, Timestamp, TreePath};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use crate::json::{put_list, put_text};

/// The route under which each series has its objects.
pub const ROUTE: &str = "/api/v1/objects";
/// In a tar, an object's description has the name of its bytes, with this in place of their extension.
pub const DESCRIPTION_SUFFIX: &str = ".meta.json";

const MAX_ATTRIBUTES: usize = 128;
const MAX_NAME_BYTES: usize = 256;
/// Of the names and texts of one object together.
const MAX_ATTRIBUTE_BYTES: usize = 16 << 10;
const MAX_CONTENT_TYPE_BYTES: usize = 255;
const NOT_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
const NOT_IN_FILE_NAMES: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%');

/// Content types with their extensions. A browser shows these without running anything in them.
const INERT_TYPES: [(&str, &str); 16] = [
    ("image/jpeg", "jpg"),
    ("image/png", "png"),
    ("image/gif", "gif"),
    ("image/webp", "webp"),
    ("image/avif", "avif"),
    ("image/bmp", "bmp"),
    ("image/tiff", "tif"),
    ("audio/mpeg", "mp3"),
    ("audio/wav", "wav"),
    ("audio/flac", "flac"),
    ("audio/ogg", "ogg"),
    ("video/mp4", "mp4"),
    ("video/webm", "webm"),
    ("text/plain", "txt"),
    ("text/csv", "csv"),
    ("application/json", "json"),
];
const OTHER_TYPES: [(&str, &str); 5] = [
    ("application/pdf", "pdf"),
    ("application/xml", "xml"),
    ("application/zip", "zip"),
    ("image/svg+xml", "svg"),
    ("text/html", "html"),
];

/// A content type and attributes that are within the limits.
pub struct Description {
    content_type: String,
    /// Sorted, so that the order in which they were sent makes no difference.
    attributes: Vec<(String, Attribute)>,
}

impl Description {
    /// Checks them. Without a content type, the object is `application/octet-stream`.
    pub fn new(content_type: Option<&str>, mut attributes: Vec<(String, Attribute)>) -> Result<Self, String> {
        let content_type = content_type.unwrap_or("application/octet-stream");
        let is_printable = content_type.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if content_type.len() > MAX_CONTENT_TYPE_BYTES {
            return Err(format!("the content type is over the limit of {MAX_CONTENT_TYPE_BYTES} bytes"));
        } else if !is_printable || content_type.parse::<mime::Mime>().is_err() {
            return Err(format!("the content type {content_type:?} is not like image/jpeg"));
        }

        let bytes: usize = attributes.iter().map(|(name, value)| name.len() + text_bytes(value)).sum();
        Self::check_count(attributes.len())?;
        if bytes > MAX_ATTRIBUTE_BYTES {
            return Err(format!("an object's attributes are over the limit of {MAX_ATTRIBUTE_BYTES} bytes"));
        } else if attributes.iter().any(|(name, _)| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
            return Err(format!("an attribute's name must have 1 to {MAX_NAME_BYTES} bytes"));
        }
        attributes.sort_by(|a, b| a.0.cmp(&b.0));
        match attributes.array_windows().find(|[a, b]| a.0 == b.0) {
            Some([(name, _), _]) => Err(format!("the attribute {name:?} is given twice")),
            None => Ok(Self { content_type: content_type.into(), attributes }),
        }
    }

    pub(crate) fn check_count(attributes: usize) -> Result<(), String> {
        let over = || format!("an object has over the limit of {MAX_ATTRIBUTES} attributes");
        (attributes <= MAX_ATTRIBUTES).then_some(()).ok_or_else(over)
    }

    /// About how much memory it takes.
    pub fn memory_bytes(&self) -> usize {
        let each = self.attributes.iter().map(|pair| size_of_val(pair) + pair.0.len() + text_bytes(&pair.1));
        size_of::<Object>() + self.content_type.len() + each.sum::<usize>()
    }

    /// The object that it describes.
    pub fn with_body(self, body: ObjectBody) -> Object {
        Object { content_type: self.content_type, attributes: self.attributes, body }
    }
}

fn text_bytes(attribute: &Attribute) -> usize {
    if let Attribute::Text(text) = attribute { text.len() } else { 0 }
}

/// An attribute keeps the type that it has in JSON.
pub fn attribute_from_json(value: &Json) -> Result<Attribute, String> {
    let number = || value.as_i64().map(Attribute::Int);
    let float = || value.as_f64().filter(|_| value.is_f64()).map(Attribute::Float);
    match value {
        Json::String(text) => Ok(Attribute::Text(text.clone())),
        Json::Bool(flag) => Ok(Attribute::Bool(*flag)),
        _ => number()
            .or_else(float)
            .ok_or("an attribute is text, a boolean, a float or a signed integer".into()),
    }
}

/// Appends attributes as a JSON object.
pub fn put_attributes(out: &mut Vec<u8>, attributes: &[(String, Attribute)]) {
    put_list(out, *b"{}", attributes, |out, (name, attribute)| {
        put_text(out, name);
        out.push(b':');
        match attribute {
            Attribute::Text(text) => put_text(out, text),
            Attribute::Float(value) if !value.is_finite() => put_text(out, &value.to_string()),
            _ => write!(out, "{attribute}").expect("writing to memory succeeds"),
        }
    });
}

/// Appends `{"size", "content_type", "attrs", "url"}`.
pub fn put_json(out: &mut Vec<u8>, object: &Object, series: &TreePath, time: Timestamp) {
    write!(out, r#"{{"size":{},"content_type":"#, object.body.size_bytes())
        .expect("writing to memory succeeds");
    put_text(out, &object.content_type);
    out.extend_from_slice(br#","attrs":"#);
    put_attributes(out, &object.attributes);
    write!(out, r#","url":"{}"}}"#, url(series, time)).expect("writing to memory succeeds");
}

/// Where the objects of a series or a pattern are, from the server's root.
pub fn series_url(series: impl ToString) -> String {
    format!("{ROUTE}/{}", utf8_percent_encode(&series.to_string(), NOT_IN_URLS))
}

/// Where one object is, from the server's root.
pub fn url(series: &TreePath, time: Timestamp) -> String {
    format!("{}?time={time}", series_url(series))
}

/// The ETag of bytes with this XXH3-128.
pub fn etag(hash: u128) -> String {
    format!("\"{hash:032x}\"")
}

fn extension_among(types: &[(&str, &'static str)], content_type: &str) -> Option<&'static str> {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    types.iter().find(|(known, _)| known.eq_ignore_ascii_case(essence)).map(|&(_, extension)| extension)
}

/// Whether a browser may show it in place. After a comma, one would read a second type.
pub fn is_inert(content_type: &str) -> bool {
    !content_type.contains(',') && extension_among(&INERT_TYPES, content_type).is_some()
}

/// A time as the stem of a file's name, such as `20260301T080000_250000000Z`. These sort by time.
pub fn file_stem(time: Timestamp) -> String {
    chrono::DateTime::from_timestamp_nanos(time.0).format("%Y%m%dT%H%M%S_%fZ").to_string()
}

/// The name of an object as a file: its time, and the extension of its content type.
pub fn file_name(time: Timestamp, content_type: &str) -> String {
    let known = extension_among(&INERT_TYPES, content_type).or(extension_among(&OTHER_TYPES, content_type));
    format!("{}.{}", file_stem(time), known.unwrap_or("bin"))
}

/// The name of a series as one folder.
pub fn folder_name(series: &TreePath) -> String {
    let escape = |character: char| match character.is_ascii() {
        true => utf8_percent_encode(&character.to_string(), NOT_IN_FILE_NAMES).to_string(),
        false => character.into(),
    };
    series.as_str().chars().map(escape).collect()
}
