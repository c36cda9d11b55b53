//! Values as they are written, which get their type from the series that they meet.

use std::borrow::Cow;
use std::fmt;

use annal_model::Value;

use crate::types::{DataType, blob, widen};

/// A value in SQL, in JSON or in a string record.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal<'a> {
    /// No value.
    Null,
    /// Without quotes: a number or a boolean, if it reads as one.
    Bare(Cow<'a, str>),
    /// What stood between quotes.
    Text(Cow<'a, str>),
    /// The bytes of `X'cafe'`.
    Bytes(Vec<u8>),
}

impl<'a> Literal<'a> {
    /// A value of a string record, whose text needs no quotes but may have them.
    pub fn of_string_record(text: &'a str) -> Self {
        let unquoted = |text: &'a str| {
            ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        };
        let bytes = text.strip_prefix(['X', 'x']).and_then(|rest| hex::decode(unquoted(rest)?).ok());
        match (unquoted(text), bytes) {
            _ if matches!(text, "null" | "NULL") => Self::Null,
            (Some(inside), _) => Self::Text(inside.into()),
            (_, Some(bytes)) => Self::Bytes(bytes),
            _ => Self::Bare(text.into()),
        }
    }

    /// Its value in a series of this type. A decimal is rounded to a FLOAT or DOUBLE, but a whole number that
    /// a DOUBLE would round is none.
    pub fn value(&self, data_type: DataType) -> Option<Value> {
        use DataType::*;
        match (self, data_type) {
            (Self::Null, _) => Some(Value::Absent),
            (Self::Bytes(bytes), Blob) => Some(blob(bytes.clone())),
            (Self::Text(text), Blob) => Some(blob(text.as_bytes().to_vec())),
            (Self::Bare(text) | Self::Text(text), Text | String) => Some(Value::Text(text.as_ref().into())),
            (Self::Bare(text) | Self::Text(text), Date) if text.contains('-') => {
                let date: jiff::civil::Date = text.parse().ok()?;
                let [year, month, day] = [date.year(), date.month().into(), date.day().into()].map(i64::from);
                Date.exactly(&Value::Int(year * 10_000 + month * 100 + day))
            }
            (Self::Bare(text), Boolean) => match text.to_ascii_lowercase().as_str() {
                "true" | "1" => Some(Value::Bool(true)),
                "false" | "0" => Some(Value::Bool(false)),
                _ => None,
            },
            (Self::Bare(text), Int32 | Int64 | Timestamp | Date) => {
                // From 2^53 on, a decimal may have been rounded to a whole number.
                let decimal =
                    || text.parse().ok().filter(|float: &f64| float.abs() < 2f64.powi(53)).map(Value::Float);
                data_type.exactly(&text.parse().ok().map(Value::Int).or_else(decimal)?)
            }
            (Self::Bare(text), Float) => float(text, widen(text.parse().ok()?)),
            (Self::Bare(text), Double) => match text.parse::<i128>() {
                Ok(whole) if whole as f64 as i128 != whole => None,
                _ => float(text, text.parse().ok()?),
            },
            _ => None,
        }
    }

    /// The type of a new series that starts with it. As in IoTDB, `1` is a DOUBLE.
    pub(crate) fn inferred_type(&self) -> DataType {
        let reads = |data_type: &DataType| self.value(*data_type).is_some();
        match self {
            Self::Bytes(_) => DataType::Blob,
            Self::Text(_) => DataType::Text,
            _ => [DataType::Double, DataType::Int64, DataType::Boolean]
                .into_iter()
                .find(reads)
                .unwrap_or(DataType::Text),
        }
    }

    /// As if it had no quotes, since IoTDB compares a number with `'200'`.
    pub fn unquoted(&self) -> Literal<'_> {
        match self {
            Self::Text(text) => Literal::Bare(text.as_ref().into()),
            other => other.clone(),
        }
    }

    /// Its number, if it is a whole one.
    pub(crate) fn integer(&self) -> Option<i64> {
        let Self::Bare(text) = self else { return None };
        text.parse().ok()
    }

    pub(crate) fn into_owned(self) -> Literal<'static> {
        match self {
            Self::Null => Literal::Null,
            Self::Bare(text) => Literal::Bare(text.into_owned().into()),
            Self::Text(text) => Literal::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Literal::Bytes(bytes),
        }
    }
}

/// Refuses digits that overflowed, and the spellings of NaN and infinity that are ordinary words.
fn float(text: &str, parsed: f64) -> Option<Value> {
    let is_meant = parsed.is_finite() || matches!(text, "NaN" | "Infinity" | "-Infinity");
    is_meant.then_some(Value::Float(parsed))
}

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bare(text) => f.write_str(text),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Bytes(bytes) => write!(f, "X'{}'", hex::encode(bytes)),
        }
    }
}
