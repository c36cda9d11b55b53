//! IoTDB's data types, and how stored values fit them.

use std::fmt;
use std::sync::Arc;

use annal_model::{DeclaredType, Kind, Object, ObjectBody, Value};

pub(crate) const SMALL_OBJECT_BYTES: u64 = 4 << 10;
const BLOB_CONTENT_TYPE: &str = "application/octet-stream";
/// By how many bits a double's fraction is longer than a float's.
const WIDER_FRACTION_BITS: u32 = 29;
const FLOAT_FRACTION: u32 = (1 << 23) - 1;

/// The type of a column. The numbers are those of IoTDB's protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "the names are IoTDB's")]
pub enum DataType {
    Boolean = 0,
    Int32 = 1,
    Int64 = 2,
    Float = 3,
    /// Also that of a column with no value to tell by.
    #[default]
    Double = 4,
    Text = 5,
    Timestamp = 8,
    /// The integer yyyymmdd.
    Date = 9,
    Blob = 10,
    String = 11,
}

const TYPES: [(DataType, &str, DeclaredType, Kind); 10] = [
    (DataType::Boolean, "BOOLEAN", DeclaredType::Bool, Kind::Bool),
    (DataType::Int32, "INT32", DeclaredType::Int32, Kind::Int),
    (DataType::Int64, "INT64", DeclaredType::Int64, Kind::Int),
    (DataType::Float, "FLOAT", DeclaredType::Float32, Kind::Float),
    (DataType::Double, "DOUBLE", DeclaredType::Float64, Kind::Float),
    (DataType::Text, "TEXT", DeclaredType::Text, Kind::Text),
    (DataType::Timestamp, "TIMESTAMP", DeclaredType::Timestamp, Kind::Int),
    (DataType::Date, "DATE", DeclaredType::Date, Kind::Int),
    (DataType::Blob, "BLOB", DeclaredType::Blob, Kind::Object),
    (DataType::String, "STRING", DeclaredType::String, Kind::Text),
];

impl DataType {
    /// The type with this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        TYPES.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }

    /// The type with this number.
    pub fn numbered(number: i64) -> Option<Self> {
        TYPES.iter().map(|row| row.0).find(|&data_type| data_type as i64 == number)
    }

    fn row(self) -> &'static (Self, &'static str, DeclaredType, Kind) {
        TYPES.iter().find(|row| row.0 == self).expect("every type is listed")
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.row().1
    }

    /// The kind of value that it is stored as.
    pub fn kind(self) -> Kind {
        self.row().3
    }

    pub(crate) fn declared(self) -> DeclaredType {
        self.row().2
    }

    /// Nothing for a type that IoTDB lacks, whose values then decide.
    pub(crate) fn of_declared(declared: DeclaredType) -> Option<Self> {
        TYPES.iter().find(|row| row.2 == declared).map(|row| row.0)
    }

    /// The type that shows `value` whole.
    pub(crate) fn of_value(value: &Value) -> Self {
        match value {
            Value::Float(_) | Value::Absent => Self::Double,
            Value::Int(_) => Self::Int64,
            Value::Uint(number) if i64::try_from(*number).is_ok() => Self::Int64,
            Value::Bool(_) => Self::Boolean,
            Value::Object(_) => Self::Blob,
            _ => Self::Text,
        }
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float | Self::Double | Self::Timestamp)
    }

    /// The type of a column that holds both.
    pub(crate) fn joined(self, other: Self) -> Self {
        match (self.kind(), other.kind()) {
            _ if self == other => self,
            _ if !(self.is_number() && other.is_number()) => Self::Text,
            (Kind::Int, Kind::Int) => Self::Int64,
            _ => Self::Double,
        }
    }

    /// `value` in this type, if that changes nothing of it.
    pub(crate) fn exactly(self, value: &Value) -> Option<Value> {
        match self {
            Self::Int64 | Self::Timestamp => whole(value)?.try_into().ok().map(Value::Int),
            Self::Int32 => i32::try_from(whole(value)?).ok().map(|number| Value::Int(number.into())),
            Self::Date => {
                let number = i32::try_from(whole(value)?).ok()?;
                let (year, month, day) = (number / 10_000, number / 100 % 100, number % 100);
                jiff::civil::Date::new(year.try_into().ok()?, month as i8, day as i8).ok()?;
                Some(Value::Int(number.into()))
            }
            Self::Float | Self::Double => {
                let float = match *value {
                    Value::Float(float) => float,
                    _ => whole(value).filter(|&number| number as f64 as i128 == number)? as f64,
                };
                let fits = self == Self::Double || widen(narrow(float)).to_bits() == float.to_bits();
                fits.then_some(Value::Float(float))
            }
            _ => (value.kind() == self.kind()).then(|| value.clone()),
        }
    }

    /// A value of this type, as `LAST` spells it.
    pub fn spell(self, value: &Value) -> Arc<str> {
        match (self, value) {
            (_, Value::Text(text)) => return text.clone(),
            (_, Value::Float(float)) if float.is_infinite() => float.to_string().replace("inf", "Infinity"),
            (Self::Float, Value::Float(float)) => format!("{:?}", narrow(*float)),
            (_, Value::Float(float)) => format!("{float:?}"),
            (Self::Date, &Value::Int(date)) => {
                format!("{:04}-{:02}-{:02}", date / 10_000, date / 100 % 100, date % 100)
            }
            (_, Value::Int(number)) => number.to_string(),
            (_, Value::Uint(number)) => number.to_string(),
            (_, Value::Bool(truth)) => truth.to_string(),
            (_, Value::Object(object)) => match small_bytes(object) {
                Some(bytes) => format!("0x{}", hex::encode(bytes)),
                None => format!("{}, {} bytes", object.content_type, object.body.size_bytes()),
            },
            _ => {
                let mut json = Vec::new();
                annal_wire::native::write_value(value, &mut json);
                String::from_utf8(json).expect("JSON is UTF-8")
            }
        }
        .into()
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The whole number that `value` is, if it is one.
pub(crate) fn whole(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) => Some(number.into()),
        Value::Uint(number) => Some(number.into()),
        Value::Float(float) if (float as i128 as f64) == float => Some(float as i128),
        _ => None,
    }
}

/// The double that stores a FLOAT. Unlike a cast, it leaves a signalling NaN as it is.
///
/// ```
/// let signalling = f32::from_bits(0xff80_0001);
/// assert_eq!(annal_sql::narrow(annal_sql::widen(signalling)).to_bits(), signalling.to_bits());
/// ```
#[inline]
pub fn widen(float: f32) -> f64 {
    if !float.is_nan() {
        return float.into();
    }
    let fraction = u64::from(float.to_bits() & FLOAT_FRACTION) << WIDER_FRACTION_BITS;
    f64::from_bits(u64::from(float.is_sign_negative()) << 63 | f64::INFINITY.to_bits() | fraction)
}

/// The nearest FLOAT, and the inverse of [`widen`].
#[inline]
pub fn narrow(double: f64) -> f32 {
    let fraction = (double.to_bits() >> WIDER_FRACTION_BITS) as u32 & FLOAT_FRACTION;
    if !double.is_nan() || fraction == 0 {
        return double as f32;
    }
    f32::from_bits(u32::from(double.is_sign_negative()) << 31 | f32::INFINITY.to_bits() | fraction)
}

/// The object that stores a BLOB.
pub fn blob(bytes: Vec<u8>) -> Value {
    let (content_type, body) = (BLOB_CONTENT_TYPE.to_owned(), ObjectBody::Inline(bytes.into()));
    Value::Object(Arc::new(Object { content_type, attributes: Vec::new(), body }))
}

/// The bytes of an object that is small enough for expressions to see them.
pub(crate) fn small_bytes(object: &Object) -> Option<&[u8]> {
    let ObjectBody::Inline(bytes) = &object.body else { return None };
    (bytes.len() as u64 <= SMALL_OBJECT_BYTES).then_some(bytes)
}
