//! Streams of bits. Each byte fills from its lowest bit, a field's lowest bit comes first, and a stream is
//! padded with zeros to a whole byte.
//!
//! Codes of varying length lie in *lanes*, which a processor decodes side by side. Fewer than 64 codes are
//! one stream. More are a little-endian `u16` with the first stream's length in bytes, a stream of the first
//! half (rounded down), and a stream of the rest.

use crate::Malformed;
use crate::raw::Reader;

/// The most bits that one step can write or see.
pub(crate) const WINDOW: u32 = 56;
const TWO_LANES_FROM: usize = 64;

/// The number of bits up to the highest one that is set.
#[inline(always)]
pub(crate) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// A number with its lowest `width` bits set, for a width up to 64.
#[inline(always)]
pub(crate) fn mask(width: u32) -> u64 {
    1u64.unbounded_shl(width).wrapping_sub(1)
}

pub(crate) struct BitWriter<'a> {
    room: &'a mut [u8],
    filled_bytes: usize,
    pending: u64,
    pending_bits: u32,
}

impl BitWriter<'_> {
    /// Writes a value that fits `width` bits, at most [`WINDOW`].
    #[inline(always)]
    pub fn put(&mut self, value: u64, width: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += width;
        self.room[self.filled_bytes..self.filled_bytes + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.filled_bytes += self.pending_bits as usize / 8;
        self.pending >>= self.pending_bits & !7;
        self.pending_bits &= 7;
    }

    /// Writes a value that fits `width` bits, at most 112.
    #[inline(always)]
    pub fn put_wide(&mut self, value: u64, width: u32) {
        let low = width.min(WINDOW);
        self.put(value & mask(low), low);
        self.put(value >> low, width - low);
    }
}

/// Appends the stream that `write` makes, of at most `most_bits`.
#[inline(always)]
pub(crate) fn put_stream(out: &mut Vec<u8>, most_bits: usize, write: impl FnOnce(&mut BitWriter)) {
    let start = out.len();
    out.resize(start + most_bits / 8 + 8, 0);
    let mut writer = BitWriter { room: &mut out[start..], filled_bytes: 0, pending: 0, pending_bits: 0 };
    write(&mut writer);
    let len = writer.filled_bytes + usize::from(writer.pending_bits > 0);
    out.truncate(start + len);
}

/// Appends lanes with a code for each value, of at most `most_bits` in all.
#[inline(always)]
pub(crate) fn put_lanes(
    out: &mut Vec<u8>,
    values: &[u64],
    most_bits: usize,
    code: impl Fn(&mut BitWriter, u64),
) {
    let (first, second) = values.split_at(if values.len() < TWO_LANES_FROM { 0 } else { values.len() / 2 });
    for (lane, has_length) in [(first, true), (second, false)].into_iter().skip(first.is_empty().into()) {
        let start = out.len();
        if has_length {
            out.extend([0, 0]);
        }
        put_stream(
            out,
            most_bits,
            #[inline(always)]
            |writer| {
                for &value in lane {
                    code(writer, value);
                }
            },
        );
        if has_length {
            let len = u16::try_from(out.len() - start - 2).expect("half a column fits 64 KiB");
            out[start..start + 2].copy_from_slice(&len.to_le_bytes());
        }
    }
}

/// Reads zeros past the end, which [`BitReader::finish`] then reports.
#[derive(Clone, Copy)]
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub fn new(reader: &Reader<'a>) -> Self {
        Self { bytes: reader.rest(), position: 0 }
    }

    /// At least the next [`WINDOW`] bits.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        let start = self.position / 8;
        let word = match self.bytes.get(start..start + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().expect("eight bytes")),
            None => last_word(self.bytes, start),
        };
        word >> (self.position % 8)
    }

    #[inline(always)]
    pub fn skip(&mut self, width: u32) {
        self.position += width as usize;
    }

    /// Takes up to [`WINDOW`] bits.
    #[inline(always)]
    pub fn take(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.skip(width);
        value
    }

    /// Takes up to 64 bits.
    #[inline(always)]
    pub fn take_wide(&mut self, width: u32) -> u64 {
        self.take(width / 2) | self.take(width - width / 2) << (width / 2)
    }

    /// Moves the reader that this began at past the stream.
    #[inline(always)]
    pub fn finish(self, reader: &mut Reader) -> Result<(), Malformed> {
        reader.take(self.position.div_ceil(8)).map(drop)
    }
}

#[inline(always)]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    std::hint::cold_path();
    match bytes.last_chunk() {
        Some(&word) => u64::from_le_bytes(word).unbounded_shr(8 * (start + 8 - bytes.len()) as u32),
        None => bytes.iter().skip(start).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// A code of varying length.
pub(crate) trait Code {
    fn take(&self, bits: &mut BitReader) -> u64;
}

/// Fills `out` from what [`put_lanes`] wrote.
#[inline(always)]
pub(crate) fn take_lanes(reader: &mut Reader, out: &mut [u64], code: &impl Code) -> Result<(), Malformed> {
    let half = if out.len() < TWO_LANES_FROM { 0 } else { out.len() / 2 };
    let first_bytes = if half == 0 { 0 } else { usize::from(u16::from_le_bytes(reader.array()?)) };
    let mut first = BitReader::new(reader);
    let mut second = BitReader { position: first_bytes * 8, ..first };
    let (first_out, second_out) = out.split_at_mut(half);
    for (a, b) in first_out.iter_mut().zip(&mut *second_out) {
        (*a, *b) = (code.take(&mut first), code.take(&mut second));
    }
    for value in &mut second_out[half..] {
        *value = code.take(&mut second);
    }
    if first.position.div_ceil(8) != first_bytes {
        return Err(Malformed("a lane has the wrong length"));
    }
    second.finish(reader)
}
