//! The encodings of TsFile that the Java client gives a tablet's columns by default.
//!
//! Numbers are big-endian, bits are packed from the highest, and a column ends with a whole byte. A word is a plain
//! value, of 32 or 64 bits.

use annal_sql::{Code, DataType, Result};
use annal_wire::bit_reader::BitReader;

use super::named;
use crate::bytes::{Bytes, width};

/// By their numbers.
const ENCODINGS: &str = "PLAIN DICTIONARY RLE DIFF TS_2DIFF BITMAP GORILLA_V1 REGULAR GORILLA ZIGZAG FREQ CHIMP SPRINTZ RLBE CAMEL";

/// Takes a column from the start of `input`, and appends its plain form to `out`.
pub fn decode(
    encoding: i64,
    data_type: DataType,
    rows: usize,
    input: &mut Bytes,
    out: &mut Vec<u8>,
) -> Result<()> {
    use DataType::*;
    let name = named(ENCODINGS, encoding).map_or_else(|| encoding.to_string(), str::to_owned);
    let (word_bytes, mut bits) = (width(data_type).unwrap_or_default(), BitReader::new(input.0));
    let (word_bits, give) =
        (8 * word_bytes as u32, |word: u64| out.extend_from_slice(&word.to_be_bytes()[8 - word_bytes..]));
    let decoded = match (&*name, data_type) {
        ("PLAIN", _) => return input.column(data_type, rows).map(|column| out.extend_from_slice(column)),
        ("TS_2DIFF", Int32 | Int64 | Timestamp | Date) => differences(&mut bits, word_bits, rows, give),
        ("GORILLA", Int32 | Int64 | Timestamp | Date | Float | Double) => {
            xors(&mut bits, word_bits, rows, give)
        }
        ("RLE", Boolean) => runs(&mut bits, rows, give),
        _ => {
            return Err(Code::Unsupported.because(format!(
                "the encoding {name} is not supported for {data_type}; leave the client's encodings as they are by default"
            )));
        }
    };
    decoded.ok_or_else(|| {
        Code::Malformed
            .because(format!("a column of {data_type} is not {rows} values in the encoding {name}"))
    })?;
    input.take(input.0.len() - bits.left() / 8).map(drop)
}

/// Blocks, each of a 32-bit count and width, the least step and the first value as words, and then that many further
/// steps, less the least, in that width.
fn differences(
    bits: &mut BitReader,
    word_bits: u32,
    mut rows: usize,
    mut give: impl FnMut(u64),
) -> Option<()> {
    while rows > 0 {
        let (steps, step_bits) =
            (bits.take(32)? as usize, bits.take(32).filter(|&it| it <= word_bits.into())?);
        let (least, mut value) = (bits.take(word_bits)?, bits.take(word_bits)?);
        rows = (rows - 1).checked_sub(steps)?;
        give(value);
        for _ in 0..steps {
            value = value.wrapping_add(least).wrapping_add(bits.take(step_bits as u32)?);
            give(value);
        }
        bits.take(bits.left() as u32 % 8)?;
    }
    Some(())
}

/// The first word, and then each one's XOR with the one before: `0` for none, `10` and its bits within the last window,
/// or `11`, a new window and those. A window is its leading zeros and its length less one, each in 5 or 6 bits.
///
/// One more word marks the end, and at least one bit of padding follows. Since that word may also be a value, as NaN
/// is, only the count tells where the end is.
fn xors(bits: &mut BitReader, word_bits: u32, rows: usize, mut give: impl FnMut(u64)) -> Option<()> {
    let (mut value, mut window) = (bits.take(word_bits)?, None);
    for _ in 0..rows {
        give(value);
        if bits.take(1)? == 0 {
            continue;
        }
        if bits.take(1)? == 1 {
            let (leading, length) =
                (bits.take(word_bits.ilog2())? as u32, bits.take(word_bits.ilog2())? as u32 + 1);
            window = Some((length, word_bits.checked_sub(leading + length)?));
        }
        let (length, trailing) = window?;
        value ^= bits.take(length)? << trailing;
    }
    bits.take(1).map(drop)
}

/// A varint of its length in bytes, a byte for the width of a value, and runs. An even varint is twice the repeats of the byte
/// after it. An odd one is twice a number of bytes of eight values, plus one, and a byte before those says how many of the last count.
fn runs(bits: &mut BitReader, mut rows: usize, mut give: impl FnMut(u64)) -> Option<()> {
    let length_bits = usize::try_from(bits.varint()?).ok()?.checked_mul(8)?;
    let left_at_end = bits.left().checked_sub(length_bits)?;
    if length_bits > 0 && bits.take(8)? != 1 {
        return None;
    }
    while bits.left() > left_at_end {
        let (header, byte) = (usize::try_from(bits.varint()?).ok()?, bits.take(8)?);
        if header % 2 == 0 {
            rows = rows.checked_sub(header / 2)?;
            (0..header / 2).for_each(|_| give(byte));
        } else {
            let padding = 8u32.checked_sub(byte as u32)?;
            let count = (header / 2).checked_mul(8)?.checked_sub(padding as usize)?;
            rows = rows.checked_sub(count)?;
            (0..count).try_for_each(|_| bits.take(1).map(&mut give))?;
            bits.take(padding)?;
        }
    }
    (rows == 0 && bits.left() == left_at_end).then_some(())
}
