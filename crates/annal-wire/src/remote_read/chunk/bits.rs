//! The bit-level codes that Prometheus's chunks share. Bits go most significant first.

/// Widths of the integers in histogram chunks.
pub const VARBIT_WIDTHS: [u32; 8] = [3, 6, 9, 12, 18, 25, 56, 64];

#[derive(Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    /// The bits not yet in `bytes`, at its top.
    word: u64,
    /// Less than 64.
    word_bits: u32,
}

impl BitWriter {
    #[inline]
    pub fn len_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Appends the low `width` bits of `value`: from 1 to 64.
    #[inline]
    pub fn push(&mut self, value: u64, width: u32) {
        let top = value << (64 - width);
        self.word |= top >> self.word_bits;
        let total = self.word_bits + width;
        if total >= 64 {
            self.bytes.extend_from_slice(&self.word.to_be_bytes());
            self.word = top.unbounded_shl(64 - self.word_bits);
        }
        self.word_bits = total % 64;
    }

    /// Appends a protobuf varint, wherever in a byte it falls.
    pub fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value | 0x80, 8);
            value >>= 7;
        }
        self.push(value, 8);
    }

    /// Appends `value` in the first of `widths` that holds it. Width n holds `-2^(n-1) < value <= 2^(n-1)`.
    #[inline]
    pub fn push_signed(&mut self, value: i64, widths: &[u32]) {
        self.push_sized(value as u64, widths, |width| {
            -(1 << (width - 1)) < value && value <= 1 << (width - 1)
        });
    }

    pub fn push_unsigned(&mut self, value: u64) {
        self.push_sized(value, &VARBIT_WIDTHS, |width| value < 1 << width);
    }

    /// Zero is one 0. Otherwise a run of 1s picks the width, and a 0 ends the run unless it is the longest.
    #[inline]
    fn push_sized(&mut self, value: u64, widths: &[u32], fits: impl Fn(u32) -> bool) {
        if value == 0 {
            return self.push(0, 1);
        }
        match widths[..widths.len() - 1].iter().position(|&width| fits(width)) {
            Some(index) => {
                self.push(!1, index as u32 + 2);
                self.push(value, widths[index]);
            }
            None => {
                self.push(!0, widths.len() as u32);
                self.push(value, 64);
            }
        }
    }

    /// Returns the bits, padded with zeros to whole bytes, and starts afresh.
    pub fn take(&mut self) -> Vec<u8> {
        let bytes = [&self.bytes, &self.word.to_be_bytes()[..self.word_bits.div_ceil(8) as usize]].concat();
        self.bytes.clear();
        (self.word, self.word_bits) = (0, 0);
        bytes
    }
}

/// A sequence of floats, each written as its XOR with the one before.
#[derive(Clone, Copy)]
pub struct XorColumn {
    previous: u64,
    /// The zeros on either side of the window of bits that the last XORs fitted.
    leading: u32,
    trailing: u32,
}

impl XorColumn {
    /// Writes the first value whole.
    pub fn start(value: f64, out: &mut BitWriter) -> Self {
        out.push(value.to_bits(), 64);
        Self { previous: value.to_bits(), leading: u32::MAX, trailing: 0 }
    }

    #[inline]
    pub fn push(&mut self, value: f64, out: &mut BitWriter) {
        let xor = value.to_bits() ^ std::mem::replace(&mut self.previous, value.to_bits());
        if xor == 0 {
            return out.push(0, 1);
        }
        let (leading, trailing) = (xor.leading_zeros().min(31), xor.trailing_zeros());
        if leading >= self.leading && trailing >= self.trailing {
            out.push(0b10, 2);
        } else {
            (self.leading, self.trailing) = (leading, trailing);
            out.push(u64::from(0b11 << 11 | leading << 6 | ((64 - leading - trailing) % 64)), 13);
        }
        out.push(xor >> self.trailing, 64 - self.leading - self.trailing);
    }
}

/// A sequence of integers, each written as the change in its difference from the one before.
#[derive(Clone, Copy, Default)]
pub struct DeltaColumn {
    previous: i64,
    delta: i64,
}

impl DeltaColumn {
    pub fn after(first: i64) -> Self {
        Self { previous: first, delta: 0 }
    }

    pub fn last(&self) -> i64 {
        self.previous
    }

    /// Moves on to `value`, and returns what to write for it.
    #[inline]
    pub fn advance(&mut self, value: i64) -> i64 {
        let delta = value.wrapping_sub(std::mem::replace(&mut self.previous, value));
        delta.wrapping_sub(std::mem::replace(&mut self.delta, delta))
    }
}
