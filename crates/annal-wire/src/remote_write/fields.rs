//! Walks a protobuf message in place. Generated code would allocate for every label of every sample.

use annal_codec::Malformed;
use annal_codec::raw::Reader;

/// A field's value, by wire type.
#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

pub(super) const WRONG_TYPE: Malformed = Malformed("a field has the wrong wire type");

#[derive(Clone)]
pub(super) struct Fields<'a>(Reader<'a>);

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(message: &'a [u8]) -> Self {
        Self(Reader::new(message))
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0.rest()
    }

    /// The next field's number and value.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u64, Field<'a>)>, Malformed> {
        match *self.0.rest() {
            [] => Ok(None),
            // Nearly every field is a short one of bytes.
            [key @ 8..0x80, len @ ..0x80, ref rest @ ..]
                if key & 7 == 2 && usize::from(len) <= rest.len() =>
            {
                let (bytes, rest) = rest.split_at(len.into());
                self.0 = Reader::new(rest);
                Ok(Some(((key >> 3).into(), Field::Bytes(bytes))))
            }
            [key @ 8..0x80, low @ 0x80..=0xff, high @ ..0x80, ref rest @ ..] if key & 7 == 2 => {
                self.0 = Reader::new(rest);
                Ok(Some((
                    (key >> 3).into(),
                    Field::Bytes(self.0.take(usize::from(high) << 7 | usize::from(low & 0x7f))?),
                )))
            }
            _ => self.next_of_any_type().map(Some),
        }
    }

    #[inline]
    fn next_of_any_type(&mut self) -> Result<(u64, Field<'a>), Malformed> {
        let key = self.0.varint()?;
        let field = match key & 7 {
            _ if key < 8 => return Err(Malformed("a field has the number 0")),
            0 => Field::Varint(self.0.varint()?),
            1 => Field::Fixed64(u64::from_le_bytes(self.0.array()?)),
            2 => Field::Bytes(self.0.bytes()?),
            5 => self.0.take(4).map(|_| Field::Fixed32)?,
            _ => return Err(Malformed("a field has an unknown wire type")),
        };
        Ok((key >> 3, field))
    }
}

impl<'a> Field<'a> {
    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub fn varint(self) -> Result<u64, Malformed> {
        if let Self::Varint(number) = self { Ok(number) } else { Err(WRONG_TYPE) }
    }

    #[inline]
    pub fn double(self) -> Result<f64, Malformed> {
        if let Self::Fixed64(bits) = self { Ok(f64::from_bits(bits)) } else { Err(WRONG_TYPE) }
    }

    /// Visits the numbers of a repeated field, which may be packed.
    #[inline]
    pub fn each_varint<E: From<Malformed>>(
        self,
        mut visit: impl FnMut(u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self::Bytes(packed) = self else { return visit(self.varint()?) };
        let mut reader = Reader::new(packed);
        while !reader.is_empty() {
            visit(reader.varint()?)?;
        }
        Ok(())
    }
}

/// A sample's value and Unix millisecond.
#[inline(always)]
pub(super) fn sample(message: &[u8]) -> Result<(f64, i64), Malformed> {
    // Senders leave out a zero, and the years 1972 to 2108 take six bytes.
    let (value, time) = match message.split_first_chunk::<9>() {
        Some((&[0x09, ref value @ ..], time)) => (f64::from_le_bytes(*value), time),
        _ => (0.0, message),
    };
    if let &[0x10, a, b, c, d, e, f @ ..0x80] = time
        && a & b & c & d & e >= 0x80
    {
        return Ok((
            value,
            [f, e, d, c, b, a].iter().fold(0, |millis, byte| millis << 7 | i64::from(byte & 0x7f)),
        ));
    }
    value_and_time(message, 1)
}

/// The value and the Unix millisecond in the fields `value_field` and the one after it.
pub(super) fn value_and_time(message: &[u8], value_field: u64) -> Result<(f64, i64), Malformed> {
    let (mut fields, mut value, mut millis) = (Fields::new(message), 0.0, 0);
    while let Some((number, field)) = fields.next()? {
        if number == value_field {
            value = field.double()?;
        } else if number == value_field + 1 {
            millis = field.varint()? as i64;
        }
    }
    Ok((value, millis))
}
