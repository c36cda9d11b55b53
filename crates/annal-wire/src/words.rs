//! Searches short text eight bytes at a time, where a call to a vector routine would cost more than it saves.
//!
//! A test sets the high bit of each byte that passes it. Only the first such byte can be trusted.

pub(crate) const ONES: u64 = u64::MAX / 255;
pub(crate) const HIGH_BITS: u64 = ONES * 0x80;

/// The first eight bytes, with zeros for those that are missing.
#[inline(always)]
pub(crate) fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => last_word(bytes),
    }
}

#[cold]
fn last_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[inline(always)]
pub(crate) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word
}

#[inline(always)]
pub(crate) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The length up to the first byte that passes `test`, which a zero must.
#[inline(always)]
pub(crate) fn length_until(bytes: &[u8], test: impl Fn(u64) -> u64) -> usize {
    let mut length = 0;
    loop {
        let passed = test(word(&bytes[length..])) & HIGH_BITS;
        if passed != 0 {
            return length + passed.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
}
