//! Attributes as text. One is a number or a boolean only if it prints back as it was sent.

use std::fmt;

use crate::{Attribute, Object};

impl Attribute {
    /// The attribute that prints as `text`.
    ///
    /// ```
    /// use annal_model::Attribute;
    ///
    /// assert_eq!(Attribute::from_text("87"), Attribute::Int(87));
    /// assert_eq!(Attribute::from_text("87.0"), Attribute::Float(87.0));
    /// assert_eq!(Attribute::from_text("12E3"), Attribute::Text("12E3".into()));
    /// ```
    pub fn from_text(text: &str) -> Self {
        let typed = Self::number(text).or_else(|| text.parse().ok().map(Self::Bool));
        typed.filter(|typed| typed.to_string() == text).unwrap_or_else(|| Self::Text(text.into()))
    }

    /// The finite number that `text` spells in any way.
    pub(crate) fn number(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float);
        text.parse().ok().map(Self::Int).or_else(float)
    }
}

/// A float always has a point and never an exponent, so that no serial number looks like one.
impl fmt::Display for Attribute {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(out, "{value}"),
            Self::Float(value) if value.fract() == 0.0 => write!(out, "{value}.0"),
            Self::Float(value) => write!(out, "{value}"),
            Self::Bool(value) => write!(out, "{value}"),
            Self::Text(text) => out.write_str(text),
        }
    }
}

impl Object {
    /// The attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, attribute)| attribute)
    }
}
