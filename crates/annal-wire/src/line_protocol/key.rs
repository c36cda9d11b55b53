//! A line's key, which is its measurement and tags, and the backslashes in names.
//!
//! A backslash escapes only a character that would otherwise end the name, so `\\,` is a backslash and a comma.

use std::borrow::Cow;

use super::fault::Fault;

/// The characters that need a backslash in a measurement.
pub const ENDS_MEASUREMENT: &[u8] = b", ";
/// Those that need one in a tag, or in the name of a field.
pub const ENDS_NAME: &[u8] = b",= ";

#[derive(Clone)]
pub(super) struct Key<'a> {
    pub measurement: Cow<'a, str>,
    /// In the order sent.
    pub tags: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Key<'a> {
    pub fn parse(raw: &'a [u8]) -> Result<Self, Fault> {
        let mut parts = split(raw, b',');
        let measurement = parts.next().filter(|part| !part.is_empty()).ok_or(Fault::NoMeasurement)?;
        let tags = parts.map(|tag| {
            let mut sides = split(tag, b'=');
            match (sides.next(), sides.next(), sides.next()) {
                (Some(name @ [_, ..]), Some(value @ [_, ..]), None) => {
                    Ok((unescape_name(name)?, unescape(text(value)?, ENDS_NAME)))
                }
                _ => Err(Fault::Tag),
            }
        });
        Ok(Self {
            measurement: unescape(name(measurement)?, ENDS_MEASUREMENT),
            tags: tags.collect::<Result<_, _>>()?,
        })
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().find(|tag| tag.0 == name).map(|tag| &*tag.1)
    }

    /// Spells it as in a line, with its tags sorted and without those that are `ignored`.
    pub fn canonical(&self, ignored: &[String]) -> String {
        let mut tags: Vec<_> =
            self.tags.iter().filter(|tag| ignored.iter().all(|name| *name != tag.0)).collect();
        tags.sort_unstable();
        let mut out = escape(&self.measurement, ENDS_MEASUREMENT);
        for (name, value) in tags {
            out.extend([",", &escape_name(name), "=", &escape_name(value)]);
        }
        out
    }
}

/// Splits at each `separator` that follows no backslash.
pub(super) fn split(raw: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut previous = 0;
    raw.split(move |&byte| std::mem::replace(&mut previous, byte) != b'\\' && byte == separator)
}

fn text(raw: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(raw).map_err(|_| Fault::NotUtf8)
}

/// Checks a measurement, or the name of a tag or field.
pub(super) fn name(raw: &[u8]) -> Result<&str, Fault> {
    if raw.iter().any(u8::is_ascii_control) { Err(Fault::ControlCharacter) } else { text(raw) }
}

/// The name of a tag or field.
pub(super) fn unescape_name(raw: &[u8]) -> Result<Cow<'_, str>, Fault> {
    Ok(unescape(name(raw)?, ENDS_NAME))
}

pub(super) fn escape_name(name: &str) -> String {
    escape(name, ENDS_NAME)
}

/// Drops the backslash before each of the `special` characters.
pub fn unescape<'a>(text: &'a str, special: &[u8]) -> Cow<'a, str> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let is_escape = after.as_bytes().first().is_some_and(|next| special.contains(next));
        out.extend([before, if is_escape { &after[..1] } else { "\\" }]);
        rest = &after[usize::from(is_escape)..];
    }
    if out.is_empty() { text.into() } else { (out + rest).into() }
}

/// Puts a backslash before each of the `special` characters.
pub fn escape(text: &str, special: &[u8]) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        out.extend((character.is_ascii() && special.contains(&(character as u8))).then_some('\\'));
        out.push(character);
    }
    out
}
