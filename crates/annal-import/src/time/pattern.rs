//! Reads a time quickly if only its clock differs from that of the one before.

use super::{NANOS_A_SECOND, Written};

const CLOCK: u64 = u64::from_le_bytes(*b"00:00:00");
const COLONS: u64 = u64::from_le_bytes([0, 0, 0xff, 0, 0, 0xff, 0, 0]);
const MAX_BYTES: usize = 16;

/// A few bytes, which compare without a call.
#[derive(Clone, Copy)]
struct Short([u8; MAX_BYTES], usize);

impl Short {
    fn new(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; MAX_BYTES];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        Some(Self(bytes, text.len()))
    }

    #[inline(always)]
    fn is(&self, other: &[u8]) -> bool {
        let own = &self.0[..self.1];
        own.len() == other.len()
            && match own.len() {
                8.. => {
                    own.first_chunk::<8>() == other.first_chunk()
                        && own.last_chunk::<8>() == other.last_chunk()
                }
                _ => own.iter().zip(other).all(|(a, b)| a == b),
            }
    }
}

/// A date, `hh:mm:ss` with any decimals, and an offset or nothing.
pub struct Pattern {
    date: Short,
    zone: Short,
    pub example: Written,
}

impl Pattern {
    /// That of `text`, which was read as `example`.
    pub fn of(text: &str, example: Written) -> Option<Self> {
        let (date, rest) = text.as_bytes().split_at(text.find(':')?.checked_sub(2)?);
        let (clock, zone) = take_clock(rest)?;
        let is_plain = date.is_ascii()
            && matches!(date, [.., b' ' | b'T'])
            && matches!(zone, [] | [b'Z' | b'+' | b'-', ..]);
        (is_plain && clock == example.clock).then_some(Self {
            date: Short::new(date)?,
            zone: Short::new(zone)?,
            example,
        })
    }

    #[inline(always)]
    pub fn clock_of(&self, text: &str) -> Option<i64> {
        let (date, rest) = text.as_bytes().split_at_checked(self.date.1)?;
        take_clock(rest).filter(|(_, zone)| self.date.is(date) && self.zone.is(zone)).map(|(clock, _)| clock)
    }
}

#[inline(always)]
fn take_clock(text: &[u8]) -> Option<(i64, &[u8])> {
    let (word, mut rest) = text.split_first_chunk()?;
    let digits = u64::from_le_bytes(*word) ^ CLOCK;
    let are_digits =
        (digits.wrapping_add(u64::from_ne_bytes([0x76; 8])) | digits) & u64::from_ne_bytes([0x80; 8]) == 0;
    let [hour, _, _, minute, _, _, second, _] =
        digits.wrapping_mul(10).wrapping_add(digits >> 8).to_le_bytes().map(i64::from);
    if !are_digits || digits & COLONS != 0 || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let mut nanos = (hour * 3600 + minute * 60 + second) * NANOS_A_SECOND;
    if let [b'.', decimals @ ..] = rest {
        let count = decimals.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        let fraction = decimals[..count].iter().fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0'));
        nanos += fraction * 10i64.pow(9 - count as u32);
        rest = (count > 0).then(|| &decimals[count..])?;
    }
    Some((nanos, rest))
}
