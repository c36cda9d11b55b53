//! Numbers, durations and strings, read and written as Prometheus does.

use std::fmt::Write;

use super::ast::Number;

/// What Go's durations can hold: 292 years.
pub const MAX_DURATION_MILLIS: i64 = i64::MAX / 1_000_000;
pub const TOO_LONG: &str = "duration out of range: the limit is 292 years";

const DAY: i64 = 86_400_000;
const UNITS: [(&str, i64); 7] =
    [("y", 365 * DAY), ("w", 7 * DAY), ("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const ESCAPES: [(u8, u8); 8] = [
    (b'a', 7),
    (b'b', 8),
    (b'f', 12),
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
    (b'v', 11),
    (b'\\', b'\\'),
];

/// The milliseconds of a duration such as `1h30m`, whose units must come longest first.
///
/// ```
/// assert_eq!(annal_promql::parse_duration("1m500ms"), Some(60_500));
/// assert_eq!(annal_promql::parse_duration("1s1m"), None);
/// ```
pub fn parse_duration(text: &str) -> Option<i64> {
    unbounded_duration(text).filter(|&millis| millis <= MAX_DURATION_MILLIS)
}

/// Like [`parse_duration`], but it may be too long.
pub fn unbounded_duration(text: &str) -> Option<i64> {
    let (mut rest, mut total, mut units) = (text, 0i64, UNITS.iter());
    loop {
        let (count, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let unit;
        (unit, rest) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (_, millis) = units.find(|known| known.0 == unit)?;
        total = total.saturating_add(count.parse::<i64>().ok()?.saturating_mul(*millis));
        if rest.is_empty() {
            return Some(total);
        }
    }
}

pub fn format_duration(millis: i64) -> String {
    let (mut out, mut rest) = (String::from(if millis < 0 { "-" } else { "" }), millis.abs());
    for (unit, size) in UNITS {
        // 90d reads better than 12w6d.
        if rest >= size && (size <= DAY || rest % size == 0) {
            write!(out, "{}{unit}", rest / size).expect("a string takes any text");
            rest %= size;
        }
    }
    if millis == 0 { "0s".into() } else { out }
}

pub fn parse_number(text: &str) -> Option<Number> {
    if let Some(millis) = parse_duration(text) {
        return Some(Number { value: millis as f64 / 1000.0, is_duration: true });
    }
    let digits = text.replace('_', "").to_ascii_lowercase();
    let is_digit = |c: char| c.is_ascii_digit() || (digits.starts_with("0x") && c.is_ascii_hexdigit());
    let between_digits =
        |(at, _)| text[..at].ends_with(|c| is_digit(c) || c == 'x') && text[at + 1..].starts_with(is_digit);
    if !text.match_indices('_').all(between_digits) {
        return None;
    }
    let whole = |prefix, radix| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
    let value = whole("0x", 16).or_else(|| whole("0", 8)).map(|whole| whole as f64);
    let value = value.or_else(|| digits.parse().ok().filter(|value: &f64| value.is_finite()))?;
    Some(Number { value, is_duration: false })
}

/// The shortest decimal that reads back as `value`, with no exponent.
pub fn format_float(value: f64) -> String {
    match value {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ => value.to_string(),
    }
}

/// Like [`format_float`], but with an exponent where Go's `%g` has one.
pub fn format_general(value: f64) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => format_float(value),
    }
}

/// Reads the quoted string that `text` starts with. Returns its bytes, and its length as written.
pub fn unquote(text: &str) -> Result<(Vec<u8>, usize), &'static str> {
    let (quote, mut rest) = (text.as_bytes()[0], &text.as_bytes()[1..]);
    let mut out = Vec::new();
    loop {
        match rest.split_off_first().copied() {
            None if quote == b'`' => return Err("unterminated raw string"),
            Some(byte) if byte == quote => return Ok((out, text.len() - rest.len())),
            Some(byte) if quote == b'`' => out.push(byte),
            None | Some(b'\n') => return Err("unterminated quoted string"),
            Some(b'\\') => unescape(&mut rest, quote, &mut out).ok_or("invalid escape sequence in string")?,
            Some(byte) => out.push(byte),
        }
    }
}

fn unescape(rest: &mut &[u8], quote: u8, out: &mut Vec<u8>) -> Option<()> {
    let letter = *rest.first()?;
    let mut code = |skipped: usize, digits: usize, radix| {
        let digits = &rest.split_off(..skipped + digits)?[skipped..];
        digits.iter().try_fold(0, |code, &digit| Some(code * radix + char::from(digit).to_digit(radix)?))
    };
    match letter {
        b'0'..=b'7' => out.push(code(0, 3, 8)?.try_into().ok()?),
        b'x' => out.push(code(1, 2, 16)? as u8),
        b'u' | b'U' => {
            let character = char::from_u32(code(1, if letter == b'u' { 4 } else { 8 }, 16)?)?;
            out.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
        _ => {
            out.push(ESCAPES.iter().chain(&[(quote, quote)]).find(|escape| escape.0 == letter)?.1);
            *rest = &rest[1..];
        }
    }
    Some(())
}

pub fn quote(text: impl AsRef<[u8]>) -> String {
    let mut out = String::from('"');
    for chunk in text.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match ESCAPES.iter().chain(&[(b'"', b'"')]).find(|escape| char::from(escape.1) == character) {
                Some(escape) => out.extend(['\\', escape.0.into()]),
                None if character.is_ascii_control() => out += &format!(r"\x{:02x}", u32::from(character)),
                None if character.is_control() => out += &format!(r"\u{:04x}", u32::from(character)),
                None => out.push(character),
            }
        }
        out.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02x}")));
    }
    out + "\""
}

/// A label's name, quoted if it must be.
pub fn format_name(name: &str) -> String {
    let bare = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if bare { name.to_owned() } else { quote(name) }
}
