//! Arithmetic on values of mixed types that keeps integers exact.

use std::cmp::Ordering;

use annal_model::{Sum, Value};

/// A finite number. A boolean is 0 or 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    #[inline]
    pub fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Float(float) if float.is_finite() => Some(Self::Float(float)),
            Value::Int(whole) => Some(Self::Whole(whole.into())),
            Value::Uint(whole) => Some(Self::Whole(whole.into())),
            Value::Bool(is_set) => Some(Self::Whole(is_set.into())),
            _ => None,
        }
    }

    pub fn minus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(a), Self::Whole(b)) => Self::Whole(a - b),
            _ => Self::Float(self.float() - other.float()),
        }
    }

    pub fn magnitude(self) -> Self {
        match self {
            Self::Whole(whole) => Self::Whole(whole.abs()),
            Self::Float(float) => Self::Float(float.abs()),
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Float(float) => float,
        }
    }

    /// An integer, if it is one that fits 64 bits.
    pub fn value(self) -> Value {
        let whole = match self {
            Self::Whole(whole) => whole.try_into().map(Value::Int).or(whole.try_into().map(Value::Uint)).ok(),
            Self::Float(_) => None,
        };
        whole.unwrap_or_else(|| Value::Float(self.float()))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (*self, *other) {
            (Self::Whole(a), Self::Whole(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            // Rounding may make them equal, and then the float is a whole number.
            (Self::Whole(a), Self::Float(b)) => Some((a as f64).partial_cmp(&b)?.then(a.cmp(&(b as i128)))),
            (Self::Float(_), Self::Whole(_)) => other.partial_cmp(self).map(Ordering::reverse),
        }
    }
}

/// The float nearest to a number or boolean, and NaN for any other value.
#[inline]
pub(crate) fn float(value: &Value) -> f64 {
    value.scalar_bits().and_then(|bits| value.kind().to_f64(bits)).unwrap_or(f64::NAN)
}

/// Whether two values are equal, as numbers if they are numbers.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    Number::of(a).zip(Number::of(b)).map_or_else(|| a == b, |(a, b)| a == b)
}

/// A sum that is exact for as long as its terms are integers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MixedSum {
    whole: i128,
    floats: Option<Sum>,
}

impl MixedSum {
    #[inline]
    pub fn add(&mut self, term: Number) {
        match term {
            Number::Whole(whole) => self.whole += whole,
            Number::Float(float) => self.floats.get_or_insert_default().add(float),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.whole += other.whole;
        other.floats.into_iter().for_each(|floats| self.floats.get_or_insert_default().merge(floats));
    }

    pub fn total(self) -> Number {
        self.floats
            .map_or(Number::Whole(self.whole), |floats| Number::Float(floats.total() + self.whole as f64))
    }
}
