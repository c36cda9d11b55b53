//! The values that a sample can hold.

use std::sync::Arc;

use crate::{Labels, NativeHistogram, Object};

/// The NaN with which Prometheus marks the end of a series.
pub const STALE_MARKER_BITS: u64 = 0x7ff0_0000_0000_0002;

/// The type of a [`Value`]. The numbers are stored on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[allow(missing_docs, reason = "each names the variant of `Value` that documents it")]
pub enum Kind {
    #[default]
    Float = 0,
    Int = 1,
    Uint = 2,
    Bool = 3,
    Absent = 4,
    Text = 5,
    Histogram = 6,
    Object = 7,
    Exemplar = 8,
}

impl Kind {
    /// Every kind, indexed by its number.
    pub const ALL: [Self; 9] = [
        Self::Float,
        Self::Int,
        Self::Uint,
        Self::Bool,
        Self::Absent,
        Self::Text,
        Self::Histogram,
        Self::Object,
        Self::Exemplar,
    ];

    /// Whether 64 bits hold a value of this kind.
    #[inline]
    pub fn is_scalar(self) -> bool {
        self <= Self::Absent
    }

    /// The float nearest to the scalar with these bits, if this kind is a number or a boolean.
    #[inline]
    pub fn to_f64(self, bits: u64) -> Option<f64> {
        match self {
            Self::Float => Some(f64::from_bits(bits)),
            Self::Int => Some(bits as i64 as f64),
            Self::Uint | Self::Bool => Some(bits as f64),
            _ => None,
        }
    }
}

/// What a sample holds. Cloning is cheap, and equality compares bits, so a NaN equals itself.
#[derive(Clone, Debug)]
pub enum Value {
    /// A 64-bit float.
    Float(f64),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// A boolean.
    Bool(bool),
    /// No value, as in a Bad sample.
    Absent,
    /// Text.
    Text(Arc<str>),
    /// A Prometheus native histogram.
    Histogram(Arc<NativeHistogram>),
    /// Bytes with a content type and attributes.
    Object(Arc<Object>),
    /// An exemplar. These lie beside a series' samples, never among them.
    Exemplar(Arc<Exemplar>),
}

impl Value {
    /// The type of this value.
    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Float(_) => Kind::Float,
            Self::Int(_) => Kind::Int,
            Self::Uint(_) => Kind::Uint,
            Self::Bool(_) => Kind::Bool,
            Self::Absent => Kind::Absent,
            Self::Text(_) => Kind::Text,
            Self::Histogram(_) => Kind::Histogram,
            Self::Object(_) => Kind::Object,
            Self::Exemplar(_) => Kind::Exemplar,
        }
    }

    /// The 64 bits of a scalar.
    #[inline]
    pub fn scalar_bits(&self) -> Option<u64> {
        match *self {
            Self::Float(value) => Some(value.to_bits()),
            Self::Int(value) => Some(value as u64),
            Self::Uint(value) => Some(value),
            Self::Bool(value) => Some(value.into()),
            Self::Absent => Some(0),
            _ => None,
        }
    }

    /// The inverse of [`Self::scalar_bits`].
    #[inline]
    pub fn from_scalar_bits(kind: Kind, bits: u64) -> Option<Self> {
        match kind {
            Kind::Float => Some(Self::Float(f64::from_bits(bits))),
            Kind::Int => Some(Self::Int(bits as i64)),
            Kind::Uint => Some(Self::Uint(bits)),
            Kind::Bool => Some(Self::Bool(bits != 0)),
            Kind::Absent => Some(Self::Absent),
            _ => None,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Histogram(a), Self::Histogram(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Exemplar(a), Self::Exemplar(b)) => a == b,
            _ => self.kind() == other.kind() && self.scalar_bits() == other.scalar_bits(),
        }
    }
}

/// One observation behind a metric, usually with the id of its trace.
#[derive(Clone, Debug)]
pub struct Exemplar {
    /// The observation's own labels, such as `trace_id`.
    pub labels: Labels,
    /// The observed value.
    pub value: f64,
}

impl PartialEq for Exemplar {
    fn eq(&self, other: &Self) -> bool {
        self.labels == other.labels && self.value.to_bits() == other.value.to_bits()
    }
}
