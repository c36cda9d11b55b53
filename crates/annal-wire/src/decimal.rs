//! Reads the commonest decimal numbers eight digits at a time. Callers leave any other to the standard library.

use crate::words::{HIGH_BITS, ONES, word};

const POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut index) = ([1; 20], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};
/// So many digits always fit in 64 bits.
const MAX_DIGITS: usize = 19;

/// The number that the leading digits spell, which wraps if they are over 19, and what follows them.
#[inline(always)]
fn digits(mut bytes: &[u8]) -> (u64, &[u8]) {
    let mut number = 0u64;
    loop {
        let values = word(bytes) ^ (ONES * u64::from(b'0'));
        let others = (values.wrapping_add(ONES * 0x76) | values) & HIGH_BITS;
        let count = others.trailing_zeros() / 8;
        let values = values.unbounded_shl(64 - 8 * count);
        let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        let eight = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
        number = number.wrapping_mul(POWERS_OF_TEN[count as usize]).wrapping_add(eight);
        bytes = &bytes[count as usize..];
        if count < 8 {
            return (number, bytes);
        }
    }
}

/// A number of at most 19 digits, with no exponent.
#[derive(Clone, Copy)]
pub struct Decimal {
    is_negative: bool,
    /// All its digits, as a whole number.
    digits: u64,
    /// How many of them follow the point.
    places: usize,
}

impl Decimal {
    /// Takes `-?digits(.digits)?` from the front of `bytes`, and gives the rest too.
    #[inline(always)]
    pub fn take(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let is_negative = bytes.first() == Some(&b'-');
        let unsigned = &bytes[usize::from(is_negative)..];
        let (whole, rest) = digits(unsigned);
        let whole_digits = unsigned.len() - rest.len();
        if !(1..=MAX_DIGITS).contains(&whole_digits) {
            return None;
        }
        let [b'.', after_point @ ..] = rest else {
            return Some((Self { is_negative, digits: whole, places: 0 }, rest));
        };
        let (fraction, rest) = digits(after_point);
        let places = after_point.len() - rest.len();
        (places > 0 && whole_digits + places <= MAX_DIGITS)
            .then(|| (Self { is_negative, digits: whole * POWERS_OF_TEN[places] + fraction, places }, rest))
    }

    /// Like [`Self::take`], if nothing follows the number.
    #[inline(always)]
    pub fn whole_text(text: &str) -> Option<Self> {
        Self::take(text.as_bytes()).filter(|(_, rest)| rest.is_empty()).map(|(number, _)| number)
    }

    /// The nearest float, unless this is a whole number that a float might round.
    #[inline(always)]
    pub fn to_float(self) -> Option<f64> {
        let divisor = POWERS_OF_TEN[self.places];
        let size = match self.digits {
            // Both operands are exact, so the division rounds only once.
            digits if digits <= 1 << 53 => digits as i64 as f64 / divisor as i64 as f64,
            digits if self.places > 0 => long_quotient(digits, divisor),
            _ => return None,
        };
        Some(f64::from_bits(size.to_bits() | u64::from(self.is_negative) << 63))
    }

    /// Its value, if it has no point and fits.
    #[inline(always)]
    pub fn to_int(self) -> Option<i64> {
        self.scaled(0)
    }

    /// Its value in units of ten to the power of minus `places`, if that is whole and fits.
    #[inline(always)]
    pub fn scaled(self, places: usize) -> Option<i64> {
        let size = self.digits.checked_mul(POWERS_OF_TEN[places.checked_sub(self.places)?])?;
        i64::try_from(size).ok().map(|size| if self.is_negative { -size } else { size })
    }
}

/// Divides to over 60 bits, and sets the lowest if there is a remainder, so that the result rounds as the true one does.
#[inline]
fn long_quotient(dividend: u64, divisor: u64) -> f64 {
    let shift = 62 + dividend.leading_zeros() - divisor.leading_zeros();
    let scaled = u128::from(dividend) << shift;
    let quotient = (scaled / u128::from(divisor)) as u64;
    let has_remainder = (scaled as u64) != quotient.wrapping_mul(divisor);
    (quotient | u64::from(has_remainder)) as i64 as f64 * f64::from_bits(u64::from(1023 - shift) << 52)
}
