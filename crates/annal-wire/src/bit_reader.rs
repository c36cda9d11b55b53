//! Reads bytes as a stream of bits, highest first.

/// Whatever would reach past the end is `None`.
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// How many bits are not yet taken.
    pub fn left(&self) -> usize {
        8 * self.bytes.len() - self.position
    }

    /// The next 64 bits, with zeros past the end.
    #[inline]
    pub(crate) fn peek(&self) -> u64 {
        let rest = &self.bytes[self.position / 8..];
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut word = [0; 16];
            word[..rest.len()].copy_from_slice(rest);
            word
        });
        (u128::from_be_bytes(word) << (self.position % 8) >> 64) as u64
    }

    /// Takes up to 64 bits.
    #[inline]
    pub fn take(&mut self, width: u32) -> Option<u64> {
        let value = (width as usize <= self.left()).then(|| self.peek().unbounded_shr(64 - width))?;
        self.position += width as usize;
        Some(value)
    }

    /// Takes a number in groups of seven bits, lowest first.
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(8)?;
            value |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}
