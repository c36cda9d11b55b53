//! Reads the codes that [`super::bits`] writes. Whatever would reach past the end is `None`.

use super::bits::VARBIT_WIDTHS;
use crate::bit_reader::BitReader;

impl BitReader<'_> {
    #[inline]
    pub(super) fn signed(&mut self, widths: &[u32]) -> Option<i64> {
        let (value, width) = self.sized(widths)?;
        Some(if width < 64 && value > 1 << (width - 1) { value as i64 - (1 << width) } else { value as i64 })
    }

    pub(super) fn unsigned(&mut self) -> Option<u64> {
        Some(self.sized(&VARBIT_WIDTHS)?.0)
    }

    /// A value and its width.
    #[inline]
    fn sized(&mut self, widths: &[u32]) -> Option<(u64, u32)> {
        let ones = (self.peek().leading_ones() as usize).min(widths.len());
        self.take((ones + 1).min(widths.len()) as u32)?;
        ones.checked_sub(1).map_or(Some((0, 1)), |index| Some((self.take(widths[index])?, widths[index])))
    }
}

#[derive(Clone, Copy, Default)]
pub struct XorReader {
    previous: u64,
    leading: u32,
    trailing: u32,
}

impl XorReader {
    #[inline]
    pub fn next(&mut self, bits: &mut BitReader, is_first: bool) -> Option<f64> {
        if is_first {
            self.previous = bits.take(64)?;
        } else if bits.take(1)? == 1 {
            if bits.take(1)? == 1 {
                self.leading = bits.take(5)? as u32;
                let width = (bits.take(6)? as u32 + 63) % 64 + 1;
                self.trailing = 64u32.checked_sub(self.leading + width)?;
            }
            self.previous ^= bits.take(64 - self.leading - self.trailing)? << self.trailing;
        }
        Some(f64::from_bits(self.previous))
    }
}

#[derive(Clone, Copy, Default)]
pub struct DeltaReader {
    previous: i64,
    delta: i64,
}

impl DeltaReader {
    pub fn start(&mut self, first: i64) -> i64 {
        self.previous = first;
        first
    }

    #[inline]
    pub fn advance(&mut self, change: i64) -> i64 {
        self.delta = self.delta.wrapping_add(change);
        self.start(self.previous.wrapping_add(self.delta))
    }
}
