//! Numbers as people and programs write them.

use std::str::FromStr;

use annal_wire::decimal::Decimal;

use crate::rows::Cell;
use crate::vocabulary::{is_unit, narrow};

const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];
/// A float holds every whole number up to this one.
pub const EXACT_IN_A_FLOAT: u128 = 1 << 53;

/// What parts the whole of a number from its decimals. The other of the two may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// As in 1,234.5.
    Point,
    /// As in 1.234,5.
    Comma,
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "." | "point" | "dot" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("it is point or comma"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Float(f64),
    /// A whole number that a float may round. One beyond 128 bits is given as the greatest.
    Large(i128),
}

/// One of the commonest numbers: digits, perhaps with a sign and a decimal point, that a float holds well.
#[derive(Clone, Copy)]
pub struct Plain {
    /// With its sign, and before it is divided by `scale`. The first pass seldom needs that slow step.
    pub digits: f64,
    scale: f64,
    pub has_point: bool,
}

impl Plain {
    /// Both operands are exact, so the division rounds only once.
    #[inline(always)]
    pub fn value(self) -> f64 {
        self.digits / self.scale
    }
}

#[inline(always)]
pub fn plain(text: &str) -> Option<Plain> {
    static SCALES: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let unsigned = text.as_bytes().strip_prefix(b"-");
    let Some((digits, places)) = short(unsigned.unwrap_or(text.as_bytes())) else {
        return long(text).map(|digits| Plain { digits, scale: 1.0, has_point: text.contains('.') });
    };
    let digits = f64::from_bits(f64::from(digits).to_bits() | u64::from(unsigned.is_some()) << 63);
    Some(Plain { digits, scale: SCALES[places % 8], has_point: places > 0 })
}

#[inline(never)]
fn long(text: &str) -> Option<f64> {
    let may_be_large = text.len() > 15 && (text.ends_with('0') || !text.contains('.'));
    Decimal::whole_text(text).filter(|_| !may_be_large)?.to_float()
}

/// The digits of a number that fits one word, and how many of them follow its point. Nothing here branches on that.
#[inline(always)]
fn short(bytes: &[u8]) -> Option<(u32, usize)> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let shift = |index: usize| 8 * (8 - bytes.len() + index);
    // The last character is in the highest byte. Reads that overlap agree where they do.
    let word = match (bytes.first_chunk().zip(bytes.last_chunk()), bytes.len()) {
        (_, 0 | 9..) => return None,
        (Some((first, last)), _) => {
            u64::from(u32::from_le_bytes(*first)) << shift(0) | u64::from(u32::from_le_bytes(*last)) << 32
        }
        (None, len) => {
            [0, len / 2, len - 1].iter().fold(0, |word, &at| word | u64::from(bytes[at]) << shift(at))
        }
    };
    let values = word ^ (ONES * u64::from(b'0')) << shift(0);
    let others = (values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80);
    let point = others >> 7;
    let is_inside = point & (1 << shift(0) | 1 << 56) == 0;
    if (others & others.wrapping_sub(1) != 0)
        | (word & (point * 0xff) != point * u64::from(b'.'))
        | !is_inside
    {
        return None;
    }
    let before = point.saturating_sub(1);
    let values = (values & before) << 8 | values & !(before | (point * 0xff));
    let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32, others.leading_zeros() as usize / 8 % 8))
}

/// Reads trimmed text.
pub fn read(text: &str, mark: Mark) -> Option<Number> {
    let spelled = respell(text, mark)?;
    let (whole, decimals) = spelled.split_once('.').unwrap_or((&spelled, ""));
    let value: f64 = spelled.parse().ok()?;
    let is_whole = !whole.contains('e') && decimals.bytes().all(|byte| byte == b'0');
    Some(match whole.parse::<i128>() {
        Ok(whole) if is_whole && whole.unsigned_abs() > EXACT_IN_A_FLOAT => Number::Large(whole),
        Err(_) if is_whole && whole.len() > 38 && decimals.is_empty() => Number::Large(i128::MAX),
        _ => Number::Float(value),
    })
}

/// The number as Rust writes it: with no groups, and with its sign in front.
pub fn respell(text: &str, mark: Mark) -> Option<String> {
    let negative = (text.strip_prefix(['-', '−', '–', '－']))
        .or_else(|| text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let unsigned = negative.unwrap_or(text.strip_prefix('+').unwrap_or(text));
    let (point, group) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let mut out = String::with_capacity(text.len() + 1);
    out.extend(negative.map(|_| '-'));
    // The digits since the last group mark, which mark that is, and whether the whole part goes on.
    let (mut run, mut grouped_by, mut is_whole) = (0, None, true);
    for char in unsigned.chars().map(narrow) {
        match char {
            '0'..='9' => {
                run += usize::from(is_whole);
                out.push(char);
            }
            _ if is_whole && (char == group || GROUP_MARKS.contains(&char)) => {
                // India groups in twos above the first thousand.
                let fits = grouped_by
                    .map_or(run >= 1 && !unsigned.starts_with('0'), |mark| mark == char && run >= 2);
                (run, grouped_by) = (fits && run <= 3).then_some((0, Some(char)))?;
            }
            _ if is_whole && char == point => {
                is_whole = false;
                out.push('.');
            }
            'e' | 'E' => {
                is_whole = false;
                out.push('e');
            }
            '+' | '-' if out.ends_with('e') => out.push(char),
            _ => return None,
        }
    }
    (grouped_by.is_none() || run == 3).then_some(out)
}

/// The number and the unit of a cell such as `21.5 °C`, `40%` or `$12`.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    if let Some(number) = text.strip_prefix(CURRENCIES) {
        return Some((number.trim_start(), &text[..text.len() - number.len()]));
    }
    let is_exponent =
        |rest: &str| rest.starts_with(['e', 'E']) && rest.ends_with(|it: char| it.is_ascii_digit());
    let start = text.char_indices().find(|&(at, char)| {
        (char.is_alphabetic() || "%°‰℃℉".contains(char) || CURRENCIES.contains(&char))
            && !is_exponent(text[at..].split(' ').next().unwrap_or_default())
    });
    let (number, unit) = text.split_at(start?.0);
    // A lone letter against a number, as in 12A, is more often a name.
    let is_name = unit.len() == 1 && unit != "%" && number.bytes().all(|byte| byte.is_ascii_digit());
    (!number.is_empty() && !is_name && is_unit(unit)).then(|| (number.trim_end(), unit))
}

/// A cell's number under either decimal mark, which is enough to tell what a column is for.
pub fn approximate(cell: Cell<&str>) -> Option<f64> {
    match cell {
        Cell::Float(value) => Some(value),
        Cell::Int(value) => Some(value as f64),
        Cell::Uint(value) => Some(value as f64),
        Cell::Bool(_) | Cell::Time(..) => None,
        Cell::Text(_) => {
            let text = cell.text();
            let text = split_unit(&text).map_or(&*text, |(number, _)| number);
            [Mark::Point, Mark::Comma].into_iter().find_map(|mark| respell(text, mark)?.parse().ok())
        }
    }
}
