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

/// The varint that starts with these bytes and its length, if it has one byte or two. Which of them
/// cannot be predicted, so this does not branch on it.
#[inline(always)]
fn short_varint(low: u8, high: u8) -> Option<(usize, usize)> {
    let is_long = usize::from(low >> 7);
    (low & high < 0x80)
        .then_some((usize::from(low & 0x7f) | (usize::from(high) << 7 & is_long.wrapping_neg()), 1 + is_long))
}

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
            // Nearly every field is a few bytes.
            [key @ 8..0x80, low, high, ..]
                if key & 7 == 2
                    && let Some((len, len_bytes)) = short_varint(low, high) =>
            {
                let field = self.0.take(1 + len_bytes + len)?;
                Ok(Some(((key >> 3).into(), Field::Bytes(&field[1 + len_bytes..]))))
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
    #[inline(always)]
    pub fn each_varint<E: From<Malformed>>(
        self,
        mut visit: impl FnMut(u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self::Bytes(packed) = self else { return visit(self.varint()?) };
        let mut rest = packed;
        while let [low, after @ ..] = rest {
            let (number, len) = short_varint(*low, after.first().copied().unwrap_or(0x80)).map_or_else(
                || {
                    let mut reader = Reader::new(rest);
                    reader.varint().map(|number| (number, rest.len() - reader.rest().len()))
                },
                |(number, len)| Ok((number as u64, len)),
            )?;
            visit(number)?;
            rest = &rest[len..];
        }
        Ok(())
    }
}

/// If `series` seems to end in a sample in the usual form: that field's length, and the sample's value
/// and Unix millisecond. Senders leave out a zero, and the years 1972 to 2108 take six bytes.
#[inline(always)]
pub(super) fn last_sample(series: &[u8]) -> Option<(usize, f64, i64)> {
    let tail: &[u8; 18] = series.last_chunk()?;
    let word = |at: usize| u64::from_le_bytes(*tail[at..].first_chunk().expect("the tail is long enough"));
    let has_value = word(0) & 0xff_ffff == 0x09_10_12;
    let is_zero = word(9) & 0xffff == 0x07_12;
    let time = word(10) >> 8;
    if !((has_value | is_zero) & (time & 0x80_8080_8080_80ff == 0x00_8080_8080_8010)) {
        return None;
    }
    let millis = (0..6).fold(0, |millis, byte| millis | (time >> (8 + 8 * byte) & 0x7f) << (7 * byte));
    let (len, bits) = std::hint::select_unpredictable(has_value, (18, word(3)), (9, 0));
    Some((len, f64::from_bits(bits), millis as i64))
}

/// The value and the Unix millisecond in the fields `value_field` and the one after it.
#[inline(always)]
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
