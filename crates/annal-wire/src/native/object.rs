//! An object as it is posted: `{"data": BASE64, "content_type": ..., "attrs": {...}}`.

use annal_model::{Attribute, Object, ObjectBody};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::cursor::{Cursor, Invalid, Parsed};
use super::sample::{once, unknown};
use crate::objects::{Description, attribute_from_json};

/// Whether a JSON object starts with a member that no histogram has.
pub(super) fn is_described(json: &str) -> bool {
    let mut members = json.trim_start_matches('{').trim_start().split('"');
    members.nth(1).is_some_and(|name| ["data", "content_type", "attrs", "size", "url"].contains(&name))
}

pub(super) fn read_object(json: &str) -> Result<Object, String> {
    let (mut data, mut content_type, mut attributes) = (None, None, Vec::new());
    let read = Cursor::new(json).object(|cursor, name| match name {
        "data" => cursor.text().and_then(|read| once(cursor, name, &mut data, read)),
        "content_type" => cursor.text().and_then(|read| once(cursor, name, &mut content_type, read)),
        "attrs" => cursor.object(|cursor, name| {
            attributes.push((name.to_owned(), read_attribute(cursor)?));
            Description::check_count(attributes.len()).map_err(|cause| cursor.invalid(cause))
        }),
        _ => unknown(cursor, name, "an object has data, content_type and attrs"),
    });
    read.map_err(|Invalid(cause)| cause.0)?;
    let data = data.ok_or("an object needs its bytes, as data in base64")?;
    let bytes = BASE64_STANDARD.decode(&*data).map_err(|cause| format!("data is not base64: {cause}"))?;
    Ok(Description::new(content_type.as_deref(), attributes)?.with_body(ObjectBody::Inline(bytes.into())))
}

fn read_attribute(cursor: &mut Cursor) -> Parsed<Attribute> {
    // A list or an object is refused before any memory goes into it.
    let is_nested = matches!(cursor.peek(), Some(b'[' | b'{'));
    let start = *cursor;
    let value = if is_nested { serde_json::Value::Null } else { cursor.deserialize()? };
    match cursor.since(start) {
        // A float would round a long serial number, so it is text, as in a PUT.
        digits
            if value.is_number() && !digits.contains(['.', 'e', 'E']) && digits.parse::<i64>().is_err() =>
        {
            Ok(Attribute::Text(digits.to_owned()))
        }
        _ => attribute_from_json(&value).map_err(|cause| cursor.invalid(cause)),
    }
}
