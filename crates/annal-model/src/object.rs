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

/// Where an object's bytes are.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectBody {
    /// With the sample.
    Inline(Bytes),
    /// In a pack.
    Packed {
        /// The pack's id.
        pack: u64,
        /// The object's place among those of the pack.
        ordinal: u64,
        /// The object's length.
        size_bytes: u64,
        /// XXH3-128 of the bytes, to compare objects without opening the pack.
        hash: u128,
    },
}
