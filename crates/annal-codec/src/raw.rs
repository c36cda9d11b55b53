//! The byte-level pieces from which the stored formats are built. Fixed-width fields are little-endian.
//!
//! | piece  | bytes |
//! |--------|-------|
//! | varint | seven bits a byte, lowest first, with `0x80` on every byte but the last |
//! | signed | the varint of the zigzag number: 0, -1, 1, -2 ... become 0, 1, 2, 3 ... |
//! | bytes  | a varint length, then as many bytes; in *text* they are UTF-8 |
//! | nanos  | one byte: bits 0-1 name the unit (s, ms, µs, ns), bits 2-6 are the lowest of the zigzag number of units, and bit 7 says that a varint of its other bits follows |
//! | value  | see [`put_value`] |

use crate::Malformed;
pub use crate::value::put_value;

const CONTINUES: u8 = 0x80;
const UNIT_NANOS: [i64; 4] = [1_000_000_000, 1_000_000, 1_000, 1];
const ENDS_EARLY: Malformed = Malformed("the bytes end early");

#[inline]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed("a text is not UTF-8"))
}

/// Appends a number in 1 to 10 bytes.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= u64::from(CONTINUES) {
        out.push(value as u8 | CONTINUES);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends a number that is short when near zero.
#[inline]
pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, zigzag(value));
}

/// Appends bytes after their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends nanoseconds, in fewer bytes if they are whole seconds, milliseconds or microseconds.
#[inline]
pub fn put_nanos(out: &mut Vec<u8>, nanos: i64) {
    let unit = UNIT_NANOS.iter().take(3).take_while(|&&unit| nanos % unit != 0).count();
    // Spelt out, so that each division is by a constant.
    let units = zigzag(match unit {
        0 => nanos / UNIT_NANOS[0],
        1 => nanos / UNIT_NANOS[1],
        2 => nanos / UNIT_NANOS[2],
        _ => nanos,
    });
    let first = unit as u8 | (units as u8 & 0x1f) << 2;
    if units >> 5 == 0 {
        out.push(first);
    } else {
        out.push(first | CONTINUES);
        put_varint(out, units >> 5);
    }
}

/// Takes pieces from the front of some bytes.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Whether every byte has been taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes not yet taken.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Takes one byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(ENDS_EARLY)
    }

    /// Takes `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(ENDS_EARLY)
    }

    /// Takes `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.0 = rest;
        Ok(*array)
    }

    /// Takes what [`put_varint`] wrote.
    #[inline]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & !CONTINUES) << shift;
            if byte < CONTINUES {
                return Ok(value);
            }
        }
        match self.byte()? {
            top @ 0..=1 => Ok(value | u64::from(top) << 63),
            _ => Err(Malformed("a varint exceeds 64 bits")),
        }
    }

    /// Takes what [`put_signed`] wrote.
    #[inline]
    pub fn signed(&mut self) -> Result<i64, Malformed> {
        self.varint().map(unzigzag)
    }

    /// Takes what [`put_nanos`] wrote.
    #[inline]
    pub fn nanos(&mut self) -> Result<i64, Malformed> {
        let first = self.byte()?;
        let high = if first < CONTINUES { 0 } else { self.varint()? };
        high.checked_mul(1 << 5)
            .map(|high| unzigzag(high | u64::from(first >> 2 & 0x1f)))
            .and_then(|units| units.checked_mul(UNIT_NANOS[usize::from(first & 3)]))
            .ok_or(Malformed("nanoseconds exceed 64 bits"))
    }

    /// Takes a varint that counts things of a byte or more, so it is safe to allocate for them.
    #[inline]
    pub fn count(&mut self) -> Result<usize, Malformed> {
        let count = self.varint()?;
        if count > self.0.len() as u64 { Err(ENDS_EARLY) } else { Ok(count as usize) }
    }

    /// Takes what [`put_bytes`] wrote.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.count()?;
        self.take(len)
    }

    /// Takes what [`put_bytes`] wrote, if it is UTF-8.
    #[inline]
    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        utf8(self.bytes()?)
    }

    /// Takes a varint that must not exceed `limit`.
    #[inline]
    pub(crate) fn at_most(&mut self, limit: usize) -> Result<usize, Malformed> {
        Some(self.narrow()?).filter(|&number| number <= limit).ok_or(Malformed("a count is too large"))
    }

    /// Takes a varint that must fit a narrower type.
    #[inline]
    pub(crate) fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        self.varint()?.try_into().map_err(|_| Malformed("a number is too large for its field"))
    }

    #[inline]
    pub(crate) fn float(&mut self) -> Result<f64, Malformed> {
        self.array().map(f64::from_le_bytes)
    }

    /// Takes a count, then as many items.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// Refuses bytes that are left over.
    #[inline]
    pub(crate) fn finish(&self) -> Result<(), Malformed> {
        if self.is_empty() { Ok(()) } else { Err(Malformed("bytes are left over")) }
    }
}
