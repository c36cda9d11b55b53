//! Objects: bytes with a content type and small typed attributes.

use bytes::Bytes;

/// A camera frame, scan or waveform.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its media type, such as `image/jpeg`.
    pub content_type: String,
    /// What is known about it, by name.
    pub attributes: Vec<(String, Attribute)>,
    /// Its bytes, or where they are.
    pub body: ObjectBody,
}

/// The value of an attribute. Equality compares bits.
#[derive(Clone, Debug)]
pub enum Attribute {
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A boolean.
    Bool(bool),
    /// Text.
    Text(String),
}

impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }
}

impl Attribute {
    /// The same value, without owning its text.
    pub fn borrowed(&self) -> AttributeRef<'_> {
        match self {
            Self::Int(value) => AttributeRef::Int(*value),
            Self::Float(value) => AttributeRef::Float(*value),
            Self::Bool(value) => AttributeRef::Bool(*value),
            Self::Text(text) => AttributeRef::Text(text),
        }
    }
}

/// An [`Attribute`] whose text lies elsewhere.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each names the variant of `Attribute` that documents it")]
pub enum AttributeRef<'a> {
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
}

impl AttributeRef<'_> {
    /// The value of text such as `12.50`, which is no number only because it would print back without its zero.
    pub fn padded_decimal(self) -> Option<f64> {
        let Self::Text(text) = self else { return None };
        let (whole, fraction) = text.strip_prefix('-').unwrap_or(text).split_once('.')?;
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        (is_digits(whole) && is_digits(fraction)).then(|| text.parse().ok())?
    }
}

impl From<AttributeRef<'_>> for Attribute {
    fn from(attribute: AttributeRef<'_>) -> Self {
        match attribute {
            AttributeRef::Int(value) => Self::Int(value),
            AttributeRef::Float(value) => Self::Float(value),
            AttributeRef::Bool(value) => Self::Bool(value),
            AttributeRef::Text(text) => Self::Text(text.to_owned()),
        }
    }
}

/// Where an object's bytes are.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectBody {
    /// With the sample.
    Inline(Bytes),
    /// At the end of the slice that the sample was read from. Only reads give this form.
    Sliced {
        /// The id of the slice's segment.
        segment: u64,
        /// Where the bytes start in it.
        offset: u64,
        /// The object's length.
        size_bytes: u64,
    },
    /// In a pack.
    Packed {
        /// The pack's id.
        pack: u64,
        /// Where the object started when that pack was written.
        ordinal: u64,
        /// The object's length.
        size_bytes: u64,
        /// XXH3-128 of the bytes, to compare objects without opening the pack.
        hash: u128,
    },
}

impl ObjectBody {
    /// The object's length.
    pub fn size_bytes(&self) -> u64 {
        match self {
            Self::Inline(bytes) => bytes.len() as u64,
            Self::Sliced { size_bytes, .. } | Self::Packed { size_bytes, .. } => *size_bytes,
        }
    }
}
