//! The ways in which an integer `i` stands for a float. Each step is one IEEE 754 operation that rounds to
//! the nearest, so every machine computes the same bits. The exponent `e` is from 0 to 22.
//!
//! | number | parameter bytes | float |
//! |--------|-----------------|-------|
//! | 0      | `e`             | `i / 10^e`, where `i` lies within ±2^51 |
//! | 1      | `e`             | `i * (1 / 10^e)` |
//! | 2      | `e`             | `i / 10^e`, rounded to 32 bits |
//! | 3      |                 | the float whose sign is that of `i`, and whose other bits are `abs(i)` |
//! | 4      |                 | the same for a 32-bit float |
//! | 5      | `e`, `d`        | the `i`th from zero of the decimals with at most `d` digits (1 to 12), `e` of them after the point |
//! | 6, 7   | `e`, `d`        | as 4, then rounded to such a decimal. Ties go to even (6), or away from zero (7) |

use crate::Malformed;
use crate::raw::Reader;

pub(crate) const MAX_EXPONENT: u8 = 22;
pub(crate) const MAX_DIGITS: u8 = 12;
pub(crate) const POWERS: [f64; MAX_EXPONENT as usize + 1] = {
    let (mut powers, mut exponent) = ([1.0; MAX_EXPONENT as usize + 1], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// Floats near this are one apart, so adding it rounds, and converts with vector instructions.
const ROUNDER: f64 = (3u64 << 51) as f64;
pub(crate) const INTEGER_LIMIT: f64 = (1u64 << 51) as f64;

#[inline(always)]
pub(crate) fn round(value: f64) -> f64 {
    value + ROUNDER - ROUNDER
}

/// The nearest integer, or zero if that is out of range.
#[inline(always)]
fn to_integer(value: f64) -> u64 {
    let value = if value.abs() < INTEGER_LIMIT { value } else { 0.0 };
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
}

#[inline(always)]
fn to_float(integer: u64) -> f64 {
    f64::from_bits(integer.wrapping_add(ROUNDER.to_bits())) - ROUNDER
}

/// Turns sign and magnitude into two's complement. Negative zero becomes zero.
#[inline(always)]
fn signed(magnitude: u64, negative: bool) -> u64 {
    if negative { magnitude.wrapping_neg() } else { magnitude }
}

#[inline(always)]
fn single_to_integer(value: f64) -> u64 {
    // Converting a NaN gives bits that differ between machines.
    let value = if value.is_nan() { 0.0 } else { value as f32 };
    signed(value.abs().to_bits().into(), value < 0.0)
}

#[inline(always)]
fn integer_to_single(integer: u64) -> f64 {
    let integer = integer as i32;
    f32::from_bits(integer.unsigned_abs() | (integer & i32::MIN) as u32).into()
}

/// Decimals with a limit on their digits, as instruments and spreadsheets print them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Precision {
    pub exponent: u8,
    pub digits: u8,
}

impl Precision {
    /// How many decimal places a value of this size loses to the limit on digits.
    #[inline(always)]
    fn lost_places(self, size: f64) -> usize {
        let scaled = size * POWERS[usize::from(self.exponent)];
        let binary_digits = ((scaled.to_bits() >> 52) as usize & 0x7ff).saturating_sub(1022);
        let fewest = ((binary_digits * 1233) >> 12).min(MAX_EXPONENT.into());
        let digits = fewest + usize::from(scaled >= POWERS[fewest]);
        digits.saturating_sub(self.digits.into()).min(self.exponent.into())
    }

    #[inline(always)]
    fn power(self, lost_places: usize) -> f64 {
        POWERS[usize::from(self.exponent).saturating_sub(lost_places)]
    }

    #[inline(always)]
    fn per_decade(self) -> f64 {
        9.0 * POWERS[usize::from(self.digits) - 1]
    }

    #[inline(always)]
    fn rank(self, value: f64) -> u64 {
        let lost = self.lost_places(value.abs());
        to_integer((value.abs() * self.power(lost) + lost as f64 * self.per_decade()).copysign(value))
    }

    #[inline(always)]
    fn at_rank(self, rank: u64) -> f64 {
        let (rank, per_decade) = (to_float(rank), self.per_decade());
        let decades = (rank.abs() - POWERS[usize::from(self.digits) - 1]) / per_decade;
        let lost = (decades as u8).min(self.exponent);
        ((rank.abs() - f64::from(lost) * per_decade) / self.power(lost.into())).copysign(rank)
    }

    #[inline(always)]
    fn print(self, value: f64, ties_away: bool) -> f64 {
        let power = self.power(self.lost_places(value.abs()));
        round(value * power * if ties_away { 1.0 + f64::EPSILON } else { 1.0 }) / power
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Decimal(u8),
    Product(u8),
    SingleDecimal(u8),
    Bits,
    SingleBits,
    Significant(Precision),
    Printed { precision: Precision, ties_away: bool },
}

impl Form {
    /// The integer that comes nearest to a float.
    #[inline(always)]
    pub fn integer(self, bits: u64) -> u64 {
        let value = f64::from_bits(bits);
        match self {
            Self::Decimal(exponent) | Self::Product(exponent) | Self::SingleDecimal(exponent) => {
                to_integer(value * POWERS[usize::from(exponent)])
            }
            Self::Bits => signed(value.abs().to_bits(), value.is_sign_negative()),
            Self::SingleBits | Self::Printed { .. } => single_to_integer(value),
            Self::Significant(precision) => precision.rank(value),
        }
    }

    /// The bits of the float that an integer stands for.
    #[inline(always)]
    pub fn float(self, integer: u64) -> u64 {
        let power = |exponent: u8| POWERS[usize::from(exponent)];
        f64::to_bits(match self {
            Self::Decimal(0) => to_float(integer),
            Self::Decimal(exponent) => to_float(integer) / power(exponent),
            Self::Product(exponent) => to_float(integer) * (1.0 / power(exponent)),
            Self::SingleDecimal(exponent) => f64::from((to_float(integer) / power(exponent)) as f32),
            Self::Bits => f64::from_bits((integer as i64).unsigned_abs() | integer & 1 << 63),
            Self::SingleBits => integer_to_single(integer),
            Self::Significant(precision) => precision.at_rank(integer),
            Self::Printed { precision, ties_away } => precision.print(integer_to_single(integer), ties_away),
        })
    }

    /// Runs `work` in a copy for each form, so that its loops hold no choice among them.
    #[inline(always)]
    pub fn specialised<T>(self, work: impl FnOnce(Self) -> T) -> T {
        match self {
            Self::Decimal(0) => work(Self::Decimal(0)),
            Self::Decimal(exponent) => work(Self::Decimal(exponent)),
            Self::Product(exponent) => work(Self::Product(exponent)),
            Self::SingleDecimal(exponent) => work(Self::SingleDecimal(exponent)),
            Self::Bits => work(Self::Bits),
            Self::SingleBits => work(Self::SingleBits),
            Self::Significant(precision) => work(Self::Significant(precision)),
            Self::Printed { precision, ties_away } => work(Self::Printed { precision, ties_away }),
        }
    }

    /// Appends the form's number plus `first_mode`, and its parameters.
    pub fn put(self, first_mode: u8, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(exponent) => out.extend([first_mode, exponent]),
            Self::Product(exponent) => out.extend([first_mode + 1, exponent]),
            Self::SingleDecimal(exponent) => out.extend([first_mode + 2, exponent]),
            Self::Bits => out.push(first_mode + 3),
            Self::SingleBits => out.push(first_mode + 4),
            Self::Significant(Precision { exponent, digits }) => {
                out.extend([first_mode + 5, exponent, digits])
            }
            Self::Printed { precision: Precision { exponent, digits }, ties_away } => {
                out.extend([first_mode + 6 + u8::from(ties_away), exponent, digits]);
            }
        }
    }

    pub fn take(number: u8, reader: &mut Reader) -> Result<Self, Malformed> {
        let mut within = |least, most| match reader.byte()? {
            byte if (least..=most).contains(&byte) => Ok(byte),
            _ => Err(Malformed("a float form's parameter is out of range")),
        };
        Ok(match number {
            0 => Self::Decimal(within(0, MAX_EXPONENT)?),
            1 => Self::Product(within(0, MAX_EXPONENT)?),
            2 => Self::SingleDecimal(within(0, MAX_EXPONENT)?),
            3 => Self::Bits,
            4 => Self::SingleBits,
            5..=7 => {
                let precision =
                    Precision { exponent: within(0, MAX_EXPONENT)?, digits: within(1, MAX_DIGITS)? };
                match number {
                    5 => Self::Significant(precision),
                    _ => Self::Printed { precision, ties_away: number == 7 },
                }
            }
            _ => return Err(Malformed("unknown float form")),
        })
    }
}
