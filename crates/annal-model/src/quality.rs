//! How far a sample can be trusted.

mod names;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use names::NAMES;

const FLAG_BITS: u32 = 0xFFFF;
/// The flags below it have a meaning only where this bit is set.
const DATA_VALUE: u32 = 0x0400;
const ORIGIN: u32 = DATA_VALUE | 0x0003;
const LIMIT: u32 = DATA_VALUE | 0x0300;

/// Each flag's name, the bits that decide on it, and what they are when it is set.
const FLAGS: [(&str, u32, u32); 11] = [
    ("Calculated", ORIGIN, Quality::CALCULATED),
    ("Interpolated", ORIGIN, Quality::INTERPOLATED),
    ("Partial", Quality::PARTIAL, Quality::PARTIAL),
    ("ExtraData", DATA_VALUE | 0x0008, DATA_VALUE | 0x0008),
    ("MultipleValues", Quality::MULTIPLE_VALUES, Quality::MULTIPLE_VALUES),
    ("Overflow", DATA_VALUE | 0x0080, DATA_VALUE | 0x0080),
    ("Low", LIMIT, DATA_VALUE | 0x0100),
    ("High", LIMIT, DATA_VALUE | 0x0200),
    ("Constant", LIMIT, LIMIT),
    ("SemanticsChanged", 0x4000, 0x4000),
    ("StructureChanged", 0x8000, 0x8000),
];

/// An OPC UA status code, kept whole. Its top two bits give the severity, and its lower 16 are flags.
///
/// As text it is its name, then `+` and each flag, then `+` and any other bits in hexadecimal:
///
/// ```
/// use annal_model::Quality;
///
/// assert_eq!("bad_sensor_failure".parse(), Ok(Quality(0x808C_0000)));
/// assert_eq!(Quality(0x808C_0000).to_string(), "BadSensorFailure");
/// assert_eq!(Quality::GOOD.with(Quality::CALCULATED).to_string(), "Good+Calculated");
/// assert_eq!(Quality(0x80FF_00C0).to_string(), "Bad+0x00FF00C0");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quality(pub u32);

/// Text that is no quality.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no OPC UA status; give a name such as Good or BadSensorFailure, or a 32-bit number")]
pub struct InvalidQuality(String);

impl Quality {
    /// Good, with no further detail.
    pub const GOOD: Self = Self(0);
    /// Uncertain, with no further detail.
    pub const UNCERTAIN: Self = Self(0x4000_0000);
    /// Bad, with no further detail.
    pub const BAD: Self = Self(0x8000_0000);

    /// The flag of a value that was calculated from others.
    pub const CALCULATED: u32 = DATA_VALUE | 0x0001;
    /// The flag of a value that was estimated between others.
    pub const INTERPOLATED: u32 = DATA_VALUE | 0x0002;
    /// The flag of a result that covers only a part of its interval.
    pub const PARTIAL: u32 = DATA_VALUE | 0x0004;
    /// The flag of a result that several samples have a claim to.
    pub const MULTIPLE_VALUES: u32 = DATA_VALUE | 0x0010;

    /// Whether the severity is Good, whatever the other bits say.
    #[inline]
    pub fn is_good(self) -> bool {
        self.0 < Self::UNCERTAIN.0
    }

    /// Whether the severity is Bad, or the reserved one above it.
    #[inline]
    pub fn is_bad(self) -> bool {
        self.0 >= Self::BAD.0
    }

    /// This code with `flags` set too.
    #[inline]
    pub const fn with(self, flags: u32) -> Self {
        Self(self.0 | flags)
    }

    /// This code with no flag set.
    #[inline]
    pub const fn without_flags(self) -> Self {
        Self(self.0 & !FLAG_BITS)
    }

    /// Its standard name, whatever its flags. A code that has none goes by its severity.
    pub fn name(self) -> &'static str {
        self.nearest_standard().1
    }

    /// The names of the flags that are set.
    pub fn flags(self) -> impl Iterator<Item = &'static str> {
        self.set_flags().map(|(name, _)| name)
    }

    /// The code that OPC UA gives an OPC DA quality, with its limit. The vendor's upper byte is dropped.
    pub fn from_opc_da(quality: u16) -> Self {
        let condition = match quality & 0xFC {
            4 => 0x8089,
            8 => 0x808A,
            12 => 0x808B,
            16 => 0x808C,
            20 | 28 => 0x808D,
            24 => 0x8031,
            32 => 0x8032,
            68 => 0x4090,
            80 => 0x4093,
            84 => 0x4094,
            88 => 0x4095,
            216 => 0x0096,
            192.. => 0x0000,
            64..128 => 0x4000,
            _ => 0x8000,
        };
        let limit = u32::from(quality & 3) << 8;
        Self(condition << 16).with(if limit == 0 { 0 } else { DATA_VALUE | limit })
    }

    fn nearest_standard(self) -> (u16, &'static str) {
        match NAMES.binary_search_by_key(&((self.0 >> 16) as u16), |&(code, _)| code) {
            Ok(index) => NAMES[index],
            Err(_) if self.is_good() => Self::GOOD.nearest_standard(),
            Err(_) if self.is_bad() => Self::BAD.nearest_standard(),
            Err(_) => Self::UNCERTAIN.nearest_standard(),
        }
    }

    fn set_flags(self) -> impl Iterator<Item = (&'static str, u32)> {
        FLAGS
            .iter()
            .filter(move |(_, mask, bits)| self.0 & mask == *bits)
            .map(|&(name, _, bits)| (name, bits))
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (code, name) = self.nearest_standard();
        out.write_str(name)?;
        let mut unnamed = self.0 & !(u32::from(code) << 16);
        for (name, bits) in self.set_flags() {
            write!(out, "+{name}")?;
            unnamed &= !bits;
        }
        if unnamed == 0 { Ok(()) } else { write!(out, "+0x{unnamed:08X}") }
    }
}

impl FromStr for Quality {
    type Err = InvalidQuality;

    /// Reads what `Display` writes, in any case and with any underscores, or a decimal or `0x` number.
    fn from_str(text: &str) -> Result<Self, InvalidQuality> {
        let mut parts = text.split('+');
        let code = parts.next().and_then(|part| named_code(part).or_else(|| number(part)));
        let flag = |part| FLAGS.iter().find(|flag| letters(flag.0).eq(letters(part))).map(|flag| flag.2);
        code.and_then(|code| parts.try_fold(code, |code, part| Some(code | flag(part).or(number(part))?)))
            .map(Self)
            .ok_or_else(|| InvalidQuality(text.chars().take(80).collect()))
    }
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
}

fn named_code(name: &str) -> Option<u32> {
    static BY_NAME: LazyLock<Vec<(u16, &str)>> = LazyLock::new(|| {
        let mut names = NAMES.to_vec();
        names.sort_by(|a, b| letters(a.1).cmp(letters(b.1)));
        names
    });
    // Nearly every sample has this quality.
    if name == "Good" {
        return Some(Quality::GOOD.0);
    }
    let index = BY_NAME.binary_search_by(|entry| letters(entry.1).cmp(letters(name))).ok()?;
    Some(u32::from(BY_NAME[index].0) << 16)
}

fn number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
