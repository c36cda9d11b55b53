//! Cuts a request into lines and fields, and reads their values and times.
//!
//! A key is only delimited here. It is parsed and checked when the store does not know its hash.

use annal_model::{Kind, Timestamp, Value};

use super::fault::{Fault, MAX_FIELDS, MAX_KEY_BYTES};
use super::{Precision, key};
use crate::decimal::Decimal;
use crate::intake::MAX_ITEM_BYTES;
use crate::words::{ONES, below, equal, length_until};

/// A space, the 19 digits of nanoseconds since 2001, and a newline.
const ENDING_BYTES: usize = 21;

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    /// With its backslashes.
    pub name: &'a [u8],
    pub value: Literal<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Literal<'a> {
    Scalar(Kind, u64),
    /// With its backslashes.
    Text(&'a str),
}

impl Literal<'_> {
    #[inline(always)]
    pub fn to_value(self) -> Value {
        match self {
            Self::Scalar(kind, bits) => Value::from_scalar_bits(kind, bits).expect("it is a scalar"),
            Self::Text(raw) => Value::Text(key::unescape(raw, b"\"\\").into()),
        }
    }
}

pub(super) struct Scanner<'a> {
    rest: &'a [u8],
    request_bytes: usize,
    precision: Precision,
    now: Timestamp,
    /// The end of the last line that had a time, from the space before that on. Lines often share their time.
    last_ending: Option<([u8; ENDING_BYTES], Timestamp)>,
}

impl<'a> Scanner<'a> {
    pub fn new(request: &'a [u8], precision: Precision, now: Timestamp) -> Self {
        let rest = request.strip_prefix("\u{feff}".as_bytes()).unwrap_or(request);
        Self {
            rest,
            request_bytes: request.len(),
            precision,
            now: precision.truncate(now),
            last_ending: None,
        }
    }

    /// Passes blank lines and comments, and gives the offset of the next line.
    #[inline(always)]
    pub fn next_start(&mut self) -> Option<usize> {
        loop {
            match self.rest.first()? {
                b' ' | b'\r' | b'\n' => self.rest = &self.rest[1..],
                b'#' => self.rest = &self.rest[memchr::memchr(b'\n', self.rest)?..],
                _ => return Some(self.request_bytes - self.rest.len()),
            }
        }
    }

    /// Takes a line: appends its fields, and gives its key and time. A bad line is passed too.
    #[inline(always)]
    pub fn line(&mut self, fields: &mut Vec<Field<'a>>) -> Result<(&'a [u8], Timestamp), Fault> {
        let first = fields.len();
        let line = self.key().and_then(|key| {
            self.fields(fields)?;
            Ok((key, self.time()?))
        });
        if line.is_err() {
            fields.truncate(first);
            self.pass_line();
        }
        line
    }

    #[inline(always)]
    fn key(&mut self) -> Result<&'a [u8], Fault> {
        let (line, mut end) = (self.rest, 0);
        loop {
            end += memchr::memchr2(b' ', b'\n', &line[end..]).unwrap_or(line.len() - end);
            self.rest = &line[end..];
            if !self.rest.starts_with(b" ") {
                return Err(Fault::NoFields);
            } else if line[end - 1] != b'\\' {
                self.pass_spaces();
                return if end > MAX_KEY_BYTES { Err(Fault::LongKey) } else { Ok(&line[..end]) };
            }
            end += 1;
        }
    }

    #[inline(always)]
    fn fields(&mut self, fields: &mut Vec<Field<'a>>) -> Result<(), Fault> {
        let mut ahead = self.rest;
        for _ in 0..MAX_FIELDS {
            let length = plain_name_length(ahead);
            let length = if length > 0 && ahead.get(length) == Some(&b'=') {
                length
            } else {
                unusual_name_length(ahead)?
            };
            let (name, literal) = (&ahead[..length], &ahead[length + 1..]);
            let (value, rest) = match usual_value(literal) {
                Some(found) => found,
                None => other_value(literal)?,
            };
            fields.push(Field { name, value });
            let [b',', next @ ..] = rest else {
                self.rest = rest;
                return Ok(());
            };
            ahead = next;
        }
        Err(Fault::TooManyFields)
    }

    #[inline(always)]
    fn time(&mut self) -> Result<Timestamp, Fault> {
        let Some((ending @ [.., b'\n'], rest)) = self.rest.split_first_chunk::<ENDING_BYTES>() else {
            return self.new_time();
        };
        if let Some((last, time)) = &self.last_ending
            && last == ending
        {
            self.rest = rest;
            return Ok(*time);
        }
        let time = self.new_time()?;
        if self.rest.len() == rest.len() + 1 {
            self.last_ending = Some((*ending, time));
        }
        Ok(time)
    }

    #[inline(always)]
    fn new_time(&mut self) -> Result<Timestamp, Fault> {
        self.pass_spaces();
        if ends_line(self.rest) {
            return Ok(self.now);
        }
        let usual = Decimal::take(self.rest).and_then(|(number, rest)| Some((number.to_int()?, rest)));
        let (units, rest) = match usual {
            Some(found) => found,
            None => unusual_time(self.rest)?,
        };
        self.rest = rest;
        self.pass_spaces();
        if !ends_line(self.rest) {
            return Err(Fault::Time);
        }
        self.precision.time(units).ok_or(Fault::TimeRange)
    }

    #[inline(always)]
    fn pass_spaces(&mut self) {
        while let [b' ', rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    /// The lines inside a well-formed text are not lines of the request, but an open quote swallows none.
    #[cold]
    fn pass_line(&mut self) {
        loop {
            self.rest = match self.rest {
                [] | [b'\n', ..] => return,
                [b'=', b'"', text @ ..] => quoted(text).map_or(text, |(_, rest)| rest),
                [_, rest @ ..] => rest,
            };
        }
    }
}

#[inline(always)]
fn ends_line(rest: &[u8]) -> bool {
    matches!(rest, [] | [b'\n', ..] | [b'\r'] | [b'\r', b'\n', ..])
}

#[inline(always)]
fn ends_value(rest: &[u8]) -> bool {
    matches!(rest, [] | [b',' | b' ' | b'\n' | b'\r', ..])
}

/// The length up to the first byte that is `=`, a backslash, below `-`, or past `~`.
#[inline(always)]
fn plain_name_length(bytes: &[u8]) -> usize {
    length_until(bytes, |word| {
        equal(word, b'=') | equal(word, b'\\') | below(word, b'-') | word.wrapping_add(ONES) | word
    })
}

fn unusual_name_length(bytes: &[u8]) -> Result<usize, Fault> {
    let is_escaped = |at: usize| at > 0 && bytes[at - 1] == b'\\';
    let end =
        (0..bytes.len()).find(|&at| bytes[at] == b'\n' || b",= ".contains(&bytes[at]) && !is_escaped(at));
    match end {
        Some(end @ 1..) if bytes[end] == b'=' => key::name(&bytes[..end]).map(str::len),
        _ => Err(Fault::Field),
    }
}

#[inline(always)]
fn usual_value(bytes: &[u8]) -> Option<(Literal<'_>, &[u8])> {
    let Some((number, rest)) = Decimal::take(bytes) else {
        let (bits, rest) = bytes
            .strip_prefix(b"true")
            .map(|rest| (1, rest))
            .or(bytes.strip_prefix(b"false").map(|rest| (0, rest)))?;
        return ends_value(rest).then_some((Literal::Scalar(Kind::Bool, bits), rest));
    };
    let (value, rest) = match rest {
        [b'i', rest @ ..] => (Literal::Scalar(Kind::Int, number.to_int()? as u64), rest),
        _ => (Literal::Scalar(Kind::Float, number.to_float()?.to_bits()), rest),
    };
    ends_value(rest).then_some((value, rest))
}

fn other_value(bytes: &[u8]) -> Result<(Literal<'_>, &[u8]), Fault> {
    if let [b'"', text @ ..] = bytes {
        let (text, rest) = quoted(text).ok_or(Fault::OpenQuote)?;
        if text.len() > MAX_ITEM_BYTES {
            return Err(Fault::LongText);
        }
        return Ok((Literal::Text(str::from_utf8(text).map_err(|_| Fault::NotUtf8)?), rest));
    }
    let (token, rest) = token(bytes);
    let digits = || str::from_utf8(&token[..token.len() - 1]).ok();
    let value = match token {
        b"t" | b"T" | b"True" | b"TRUE" => Some((Kind::Bool, 1)),
        b"f" | b"F" | b"False" | b"FALSE" => Some((Kind::Bool, 0)),
        [b'-' | b'0'..=b'9', .., b'i'] => {
            digits().and_then(|text| Some((Kind::Int, text.parse::<i64>().ok()? as u64)))
        }
        [b'0'..=b'9', .., b'u'] => digits().and_then(|text| Some((Kind::Uint, text.parse().ok()?))),
        [b'-' | b'.' | b'0'..=b'9', ..] => {
            let float = str::from_utf8(token).ok().and_then(|text| text.parse::<f64>().ok());
            float.filter(|float| float.is_finite()).map(|float| (Kind::Float, float.to_bits()))
        }
        _ => None,
    };
    value.map(|(kind, bits)| (Literal::Scalar(kind, bits), rest)).ok_or(Fault::Value)
}

fn token(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at((0..bytes.len()).find(|&at| ends_value(&bytes[at..])).unwrap_or(bytes.len()))
}

/// What lies before the closing quote and after it, if that ends a field.
fn quoted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut end = 0;
    loop {
        end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?;
        if bytes[end] == b'"' {
            return Some((&bytes[..end], &bytes[end + 1..])).filter(|(_, rest)| ends_value(rest));
        }
        end += 2;
    }
}

#[cold]
fn unusual_time(bytes: &[u8]) -> Result<(i64, &[u8]), Fault> {
    let (token, rest) = token(bytes);
    let digits = token.strip_prefix(b"-").unwrap_or(token);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(Fault::Time);
    }
    String::from_utf8_lossy(token).parse().map(|units| (units, rest)).map_err(|_| Fault::TimeRange)
}
