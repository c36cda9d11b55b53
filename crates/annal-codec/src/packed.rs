//! Numbers of one width: a byte with the width in bits, up to 64, then a stream of each number less the base.

use crate::Malformed;
use crate::bits::{BitReader, WINDOW, put_stream};
use crate::raw::Reader;

#[inline(always)]
pub(crate) fn encode(values: &[u64], base: u64, width: u32, out: &mut Vec<u8>) {
    out.push(width as u8);
    let offsets = values.iter().map(|value| value.wrapping_sub(base));
    put_stream(out, values.len() * width as usize, |writer| match width {
        ..=WINDOW => offsets.for_each(|offset| writer.put(offset, width)),
        _ => offsets.for_each(|offset| writer.put_wide(offset, width)),
    });
}

#[inline(always)]
pub(crate) fn decode(reader: &mut Reader, base: u64, out: &mut [u64]) -> Result<(), Malformed> {
    let width = u32::from(reader.byte()?);
    let mut bits = BitReader::new(reader);
    match width {
        ..=WINDOW => out.iter_mut().for_each(|value| *value = base.wrapping_add(bits.take(width))),
        _ if width <= u64::BITS => {
            out.iter_mut().for_each(|value| *value = base.wrapping_add(bits.take_wide(width)))
        }
        _ => return Err(Malformed("numbers are wider than 64 bits")),
    }
    bits.finish(reader)
}
