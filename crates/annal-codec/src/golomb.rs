//! A code that needs no table, for numbers that thin out with their distance from the base.
//!
//! One byte holds the *width*, up to 63, in bits 0-5. If its bit 6 is set, distances are zigzag numbers, and
//! lie on both sides of the base. Lanes follow. A distance that is `z` bits longer than the width is written
//! as `z` zeros, a one, and its bits below the highest. Any shorter one is a one and `width` bits.

use crate::Malformed;
use crate::bits::{BitReader, Code, WINDOW, bit_length, mask, put_lanes, take_lanes};
use crate::raw::{Reader, unzigzag, zigzag};

const TWO_SIDED: u8 = 0x40;

/// The best width for some numbers.
pub(crate) struct Plan {
    pub base: u64,
    two_sided: bool,
    width: u32,
    /// The length of all codes.
    pub bits: usize,
}

#[inline(always)]
fn distance(value: u64, base: u64, two_sided: bool) -> u64 {
    let difference = value.wrapping_sub(base);
    if two_sided { zigzag(difference as i64) } else { difference }
}

impl Plan {
    #[inline(always)]
    pub fn new(values: &[u64], base: u64, two_sided: bool) -> Self {
        let (mut with_length, mut any_bits) = ([0u16; 65], 0);
        for &value in values {
            let distance = distance(value, base, two_sided);
            with_length[bit_length(distance) as usize] += 1;
            any_bits |= distance;
        }
        // Widening costs the shorter distances a bit and saves the much longer ones a bit.
        let mut width = bit_length(any_bits).min(63) as usize;
        let mut longer = usize::from(with_length[width + 1]);
        let mut excess_bits = longer;
        while width > 0 && values.len() > 2 * longer + usize::from(with_length[width]) {
            longer += usize::from(with_length[width]);
            excess_bits += longer;
            width -= 1;
        }
        let bits = values.len() * (width + 1) + 2 * excess_bits - longer;
        Self { base, two_sided, width: width as u32, bits }
    }

    #[inline(always)]
    pub fn encode(&self, values: &[u64], out: &mut Vec<u8>) {
        let &Self { base, two_sided, width, bits } = self;
        out.push(width as u8 | if two_sided { TWO_SIDED } else { 0 });
        put_lanes(
            out,
            values,
            bits,
            #[inline(always)]
            |writer, value| {
                let distance = distance(value, base, two_sided);
                let zeros = bit_length(distance >> width);
                let kept = bit_length(distance >> 1 | mask(width));
                let low = distance & !(1 << kept);
                if zeros + 1 + kept <= WINDOW {
                    writer.put((low << 1 | 1) << zeros, zeros + 1 + kept);
                } else {
                    writer.put_wide(0, zeros);
                    writer.put(1, 1);
                    writer.put_wide(low, kept);
                }
            },
        );
    }
}

struct Golomb<const TWO_SIDED: bool> {
    base: u64,
    width: u32,
}

impl<const TWO_SIDED: bool> Code for Golomb<TWO_SIDED> {
    #[inline(always)]
    fn take(&self, bits: &mut BitReader) -> u64 {
        let window = bits.peek();
        // Spelt as arithmetic, since a branch on `is_long` could not be predicted.
        let (zeros, is_long) = (window.trailing_zeros(), !window & 1);
        let kept = self.width + zeros - is_long as u32;
        let distance = if zeros + 1 + kept <= WINDOW {
            bits.skip(zeros + 1 + kept);
            window >> (zeros + 1) & ((1 << kept) - 1) | is_long << kept
        } else {
            std::hint::cold_path();
            let mut ahead = *bits;
            let zeros = ahead.take_wide(64).trailing_zeros();
            let kept = (self.width + zeros.saturating_sub(1)).min(63);
            bits.skip(zeros + 1);
            bits.take_wide(kept) | u64::from(zeros > 0) << kept
        };
        self.base.wrapping_add(if TWO_SIDED { unzigzag(distance) as u64 } else { distance })
    }
}

#[inline(always)]
pub(crate) fn decode(reader: &mut Reader, base: u64, out: &mut [u64]) -> Result<(), Malformed> {
    let header = reader.byte()?;
    let width = u32::from(header % TWO_SIDED);
    match header / TWO_SIDED {
        0 => take_lanes(reader, out, &Golomb::<false> { base, width }),
        1 => take_lanes(reader, out, &Golomb::<true> { base, width }),
        _ => Err(Malformed("unknown Golomb code")),
    }
}
