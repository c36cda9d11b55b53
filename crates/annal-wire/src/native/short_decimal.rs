//! Spells the floats that instruments send, several times faster than a general method can.

const SCALE: u64 = 10_000;
/// The whole part has at most eight digits.
const LIMIT: f64 = 1e8;
const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

/// Appends `value` if it has at most four decimals and is not large, and returns whether it did.
///
/// No other decimal of up to 15 digits reads back as the same float, so this is the shortest spelling.
#[inline]
pub(super) fn write(value: f64, out: &mut Vec<u8>) -> bool {
    let magnitude = value.abs();
    let scaled = (magnitude * SCALE as f64 + 0.5) as i64;
    if magnitude >= LIMIT || scaled as f64 / SCALE as f64 != magnitude {
        return false;
    }
    let (whole, fraction) = (digits(scaled as u64 / SCALE), digits(scaled as u64 % SCALE) >> 32);
    let leading_zeros = (whole.trailing_zeros() / 8).min(7);
    let trailing_zeros = ((fraction as u32).leading_zeros() / 8).min(3);
    out.extend(value.is_sign_negative().then_some(b'-'));
    // Copies of a fixed length need no call.
    out.extend_from_slice(&((whole | ZEROS) >> (8 * leading_zeros)).to_le_bytes());
    out.truncate(out.len() - leading_zeros as usize);
    out.extend_from_slice(&((fraction | ZEROS) << 8 | u64::from(b'.')).to_le_bytes());
    out.truncate(out.len() - 3 - trailing_zeros as usize);
    true
}

/// The eight digits of `number`, a byte each, with the first in the lowest.
#[inline]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let twos = hundreds | ((fours - hundreds * 100) << 16);
    let tens = ((twos * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | ((twos - tens * 10) << 8)
}
