//! One value by itself, as the log and the head keep it. See [`put_value`] for the layout.

use std::sync::Arc;

use annal_model::{
    Attribute, Buckets, Counts, Exemplar, Kind, Labels, NativeHistogram, Object, ObjectBody, ResetHint, Span,
    Value,
};
use bytes::Bytes;

use crate::Malformed;
use crate::bodies::NOT_LOADED;
use crate::raw::{Reader, put_bytes, put_signed, put_varint};

const FLOAT_COUNTS: u8 = 1;
const INLINE: u8 = 0;
const PACKED: u8 = 1;

/// Appends one value: a byte with the number of its [`Kind`], and then as follows.
/// A *list* is a varint count and as many items; a *float* is 8 bytes.
///
/// | kind      | bytes |
/// |-----------|-------|
/// | float     | float |
/// | int       | signed |
/// | uint      | varint |
/// | bool      | 0 or 1 |
/// | absent    | none |
/// | text      | text |
/// | histogram | *layout*; reset hint byte; float sum; total, zero count, and lists of positive and negative counts, as varints or floats |
/// | *layout*  | byte 0, or 1 for float counts; signed schema; float zero threshold; lists of positive and negative spans (signed offset, varint length); list of float bounds |
/// | object    | text content type; list of attributes (text name, value); byte 0 and the body as bytes, or byte 1, varint pack, ordinal and size, and the 16-byte hash |
/// | exemplar  | encoded labels as text; float |
#[inline]
pub fn put_value(out: &mut Vec<u8>, value: &Value) {
    out.push(value.kind() as u8);
    match value {
        Value::Float(value) => put_float(out, *value),
        Value::Int(value) => put_signed(out, *value),
        Value::Uint(value) => put_varint(out, *value),
        Value::Bool(value) => out.push(u8::from(*value)),
        Value::Absent => {}
        Value::Text(text) => put_bytes(out, text.as_bytes()),
        Value::Histogram(histogram) => put_histogram(out, histogram),
        Value::Object(object) => put_object(out, object),
        Value::Exemplar(exemplar) => {
            put_bytes(out, exemplar.labels.encoded().as_bytes());
            put_float(out, exemplar.value);
        }
    }
}

#[inline]
fn put_float(out: &mut Vec<u8>, value: f64) {
    out.extend_from_slice(&value.to_le_bytes());
}

fn put_list<T: Copy>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, T)) {
    put_varint(out, items.len() as u64);
    items.iter().for_each(|&item| put(out, item));
}

/// Appends the parts of a histogram that seldom change.
pub(crate) fn put_layout(out: &mut Vec<u8>, histogram: &NativeHistogram) {
    out.push(if matches!(histogram.counts, Counts::Float(_)) { FLOAT_COUNTS } else { 0 });
    put_signed(out, histogram.schema.into());
    put_float(out, histogram.zero_threshold);
    for spans in [&histogram.positive_spans, &histogram.negative_spans] {
        put_list(out, spans, |out, span| {
            put_signed(out, span.offset.into());
            put_varint(out, span.length.into());
        });
    }
    put_list(out, &histogram.custom_bounds, put_float);
}

fn put_histogram(out: &mut Vec<u8>, histogram: &NativeHistogram) {
    fn put_counts<T: Copy>(out: &mut Vec<u8>, counts: &Buckets<T>, put: impl Fn(&mut Vec<u8>, T)) {
        put(out, counts.total);
        put(out, counts.zero);
        put_list(out, &counts.positive, &put);
        put_list(out, &counts.negative, &put);
    }
    put_layout(out, histogram);
    out.push(histogram.reset_hint as u8);
    put_float(out, histogram.sum);
    match &histogram.counts {
        Counts::Int(counts) => put_counts(out, counts, put_varint),
        Counts::Float(counts) => put_counts(out, counts, put_float),
    }
}

fn put_object(out: &mut Vec<u8>, object: &Object) {
    put_bytes(out, object.content_type.as_bytes());
    put_varint(out, object.attributes.len() as u64);
    for (name, attribute) in &object.attributes {
        put_bytes(out, name.as_bytes());
        match attribute {
            Attribute::Int(value) => put_value(out, &Value::Int(*value)),
            Attribute::Float(value) => put_value(out, &Value::Float(*value)),
            Attribute::Bool(value) => put_value(out, &Value::Bool(*value)),
            Attribute::Text(text) => {
                out.push(Kind::Text as u8);
                put_bytes(out, text.as_bytes());
            }
        }
    }
    match &object.body {
        ObjectBody::Inline(body) => {
            out.push(INLINE);
            put_bytes(out, body);
        }
        ObjectBody::Sliced { .. } => panic!("{NOT_LOADED}"),
        &ObjectBody::Packed { pack, ordinal, size_bytes, hash } => {
            out.push(PACKED);
            [pack, ordinal, size_bytes].into_iter().for_each(|field| put_varint(out, field));
            out.extend_from_slice(&hash.to_le_bytes());
        }
    }
}

pub(crate) fn kind_numbered(number: u64) -> Result<Kind, Malformed> {
    Kind::ALL.into_iter().find(|&kind| kind as u64 == number).ok_or(Malformed("unknown kind of value"))
}

pub(crate) fn reset_hint_numbered(number: u64) -> Result<ResetHint, Malformed> {
    ResetHint::ALL.into_iter().find(|&hint| hint as u64 == number).ok_or(Malformed("unknown reset hint"))
}

impl Reader<'_> {
    /// Takes what [`put_value`] wrote.
    #[inline]
    pub fn value(&mut self) -> Result<Value, Malformed> {
        Ok(match self.kind()? {
            Kind::Float => Value::Float(self.float()?),
            Kind::Int => Value::Int(self.signed()?),
            Kind::Uint => Value::Uint(self.varint()?),
            Kind::Bool => Value::Bool(self.byte()? != 0),
            Kind::Absent => Value::Absent,
            Kind::Text => Value::Text(self.text()?.into()),
            Kind::Histogram => Value::Histogram(Arc::new(self.histogram()?)),
            Kind::Object => Value::Object(Arc::new(self.object()?)),
            Kind::Exemplar => {
                let labels = Labels::from_encoded(self.text()?);
                Value::Exemplar(Arc::new(Exemplar { labels, value: self.float()? }))
            }
        })
    }

    #[inline]
    pub(crate) fn kind(&mut self) -> Result<Kind, Malformed> {
        kind_numbered(self.byte()?.into())
    }

    fn signed_32(&mut self) -> Result<i32, Malformed> {
        self.signed()?.try_into().map_err(|_| Malformed("a number exceeds 32 bits"))
    }

    /// Takes what [`put_layout`] wrote, as a histogram with no counts.
    pub(crate) fn layout(&mut self) -> Result<NativeHistogram, Malformed> {
        let span = |reader: &mut Self| Ok(Span { offset: reader.signed_32()?, length: reader.narrow()? });
        Ok(NativeHistogram {
            counts: match self.byte()? {
                0 => Counts::Int(Buckets::default()),
                FLOAT_COUNTS => Counts::Float(Buckets::default()),
                _ => return Err(Malformed("unknown type of histogram counts")),
            },
            schema: self.signed_32()?,
            zero_threshold: self.float()?,
            positive_spans: self.list(span)?,
            negative_spans: self.list(span)?,
            custom_bounds: self.list(Self::float)?,
            sum: 0.0,
            reset_hint: ResetHint::Unknown,
        })
    }

    fn histogram(&mut self) -> Result<NativeHistogram, Malformed> {
        let mut histogram = self.layout()?;
        histogram.reset_hint = reset_hint_numbered(self.byte()?.into())?;
        histogram.sum = self.float()?;
        match &mut histogram.counts {
            Counts::Int(counts) => *counts = self.buckets(Self::varint)?,
            Counts::Float(counts) => *counts = self.buckets(Self::float)?,
        }
        Ok(histogram)
    }

    fn buckets<T>(
        &mut self,
        count: impl Fn(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Buckets<T>, Malformed> {
        let (total, zero) = (count(self)?, count(self)?);
        Ok(Buckets { total, zero, positive: self.list(&count)?, negative: self.list(&count)? })
    }

    fn object(&mut self) -> Result<Object, Malformed> {
        Ok(Object {
            content_type: self.text()?.to_owned(),
            attributes: self.list(|reader| Ok((reader.text()?.to_owned(), reader.attribute()?)))?,
            body: match self.byte()? {
                INLINE => ObjectBody::Inline(Bytes::copy_from_slice(self.bytes()?)),
                PACKED => ObjectBody::Packed {
                    pack: self.varint()?,
                    ordinal: self.varint()?,
                    size_bytes: self.varint()?,
                    hash: u128::from_le_bytes(self.array()?),
                },
                _ => return Err(Malformed("unknown place of an object's bytes")),
            },
        })
    }

    fn attribute(&mut self) -> Result<Attribute, Malformed> {
        match self.kind()? {
            Kind::Int => self.signed().map(Attribute::Int),
            Kind::Float => self.float().map(Attribute::Float),
            Kind::Bool => Ok(Attribute::Bool(self.byte()? != 0)),
            Kind::Text => Ok(Attribute::Text(self.text()?.to_owned())),
            _ => Err(Malformed("unknown kind of attribute")),
        }
    }
}
