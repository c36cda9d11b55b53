//! Reads one sample: `t`, `v`, and perhaps `q`, `flags`, `type` and `bits`.

use std::borrow::Cow;
use std::sync::Arc;

use annal_model::{Kind, Quality, Sample, Timestamp, Value};

use super::cursor::{Cursor, Parsed, Token, without_place};
use super::float_from_text;
use super::histogram::read_histogram;
use super::object::{is_described, read_object};
use crate::decimal::Decimal;
use crate::intake::MAX_ITEM_BYTES;
use crate::refusals::abridged;

const TYPES: [(&str, Kind); 7] = [
    ("float", Kind::Float),
    ("int", Kind::Int),
    ("uint", Kind::Uint),
    ("bool", Kind::Bool),
    ("text", Kind::Text),
    ("histogram", Kind::Histogram),
    ("object", Kind::Object),
];
const NANOSECOND_PLACES: usize = 9;

pub(super) fn read_type(cursor: &mut Cursor) -> Parsed<Kind> {
    let name = cursor.text()?;
    let known = TYPES.iter().find(|known| known.0 == name).map(|known| known.1);
    known.ok_or_else(|| {
        cursor.invalid(format_args!("a type is one of {}", TYPES.map(|known| known.0).join(", ")))
    })
}

/// Stores a member's value, unless the member came before.
#[inline(always)]
pub(super) fn once<T>(cursor: &Cursor, name: &str, slot: &mut Option<T>, value: T) -> Parsed<()> {
    slot.replace(value).map_or(Ok(()), |_| Err(cursor.invalid(format_args!("{name:?} is given twice"))))
}

#[cold]
pub(super) fn unknown(cursor: &Cursor, name: &str, known: &str) -> Parsed<()> {
    Err(cursor.invalid(format_args!("{:?} is unknown; {known}", abridged(name))))
}

/// Remembers the last time, which the samples of a scan share.
#[derive(Default)]
pub(super) struct SampleReader<'a> {
    last_time: Option<(&'a str, Timestamp)>,
}

impl<'a> SampleReader<'a> {
    /// `series_type` applies unless the sample has its own.
    #[inline(always)]
    pub fn read(&mut self, cursor: &mut Cursor<'a>, series_type: Option<Kind>) -> Parsed<Sample> {
        let mut flags = None;
        let (mut time, mut token, mut quality, mut own_type, mut bits) = (None, None, None, None, None);
        cursor.object(
            #[inline(always)]
            |cursor, name| match name {
                "t" => self.time(cursor).and_then(|read| once(cursor, name, &mut time, read)),
                "v" => cursor.token().and_then(|read| once(cursor, name, &mut token, read)),
                "q" => read_quality(cursor).and_then(|read| once(cursor, name, &mut quality, read)),
                "type" => read_type(cursor).and_then(|read| once(cursor, name, &mut own_type, read)),
                "flags" => read_flags(cursor).and_then(|read| once(cursor, name, &mut flags, read)),
                "bits" => cursor.text().and_then(|read| once(cursor, name, &mut bits, read)),
                _ => unknown(cursor, name, "a sample has t, v, q, flags, type and bits"),
            },
        )?;
        let time = time.ok_or_else(|| cursor.invalid("a sample needs its time, t"))?;
        let quality = flags.map_or(quality, |flags| Some(quality.unwrap_or_default().with(flags)));
        let (token, declared) = (token.unwrap_or(Token::Bare("null")), own_type.or(series_type));
        if let (Some(value), None) = (usual_number(token, declared), &bits) {
            return Ok(Sample { time, value, quality: quality.unwrap_or_default() });
        }
        let value = match (read_value(token, declared).map_err(|cause| cursor.invalid(cause))?, bits) {
            // JavaScript and pandas write a NaN as null, which must not pass for a Good sample.
            (Value::Absent, _) if quality.is_none() => Err("a sample without a value needs its quality, q"),
            (value, None) => Ok(value),
            (Value::Float(float), Some(bits)) if float.is_nan() && bits.starts_with("0x") => {
                float_from_text(&bits).map(Value::Float).ok_or("bits are not those of a NaN")
            }
            _ => Err(r#"bits go only with the float "NaN", and start with 0x"#),
        };
        Ok(Sample {
            time,
            value: value.map_err(|cause| cursor.invalid(cause))?,
            quality: quality.unwrap_or_default(),
        })
    }

    #[inline(always)]
    fn time(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Timestamp> {
        let token = cursor.token()?;
        let (Token::Bare(text) | Token::Plain(text) | Token::Json(text)) = token;
        if let Some((_, time)) = self.last_time.filter(|last| last.0 == text) {
            return Ok(time);
        }
        let time = match Decimal::whole_text(text).and_then(|seconds| seconds.scaled(NANOSECOND_PLACES)) {
            Some(nanos) => Timestamp(nanos),
            None => (unquoted(token).parse())
                .map_err(|cause| cursor.invalid(format_args!("t is {}, but {cause}", abridged(text))))?,
        };
        self.last_time = Some((text, time));
        Ok(time)
    }
}

/// The text that a token holds, or else the token itself.
#[inline(always)]
fn unquoted(token: Token<'_>) -> Cow<'_, str> {
    match token {
        Token::Bare(text) | Token::Plain(text) => text.into(),
        Token::Json(json) => serde_json::from_str(json).map_or(json.into(), Cow::Owned),
    }
}

#[inline(always)]
fn read_quality(cursor: &mut Cursor) -> Parsed<Quality> {
    if cursor.take(r#""Good""#) {
        return Ok(Quality::GOOD);
    }
    unquoted(cursor.token()?).parse().map_err(|cause| cursor.invalid(cause))
}

/// The flags that a computed sample has beside its quality.
fn read_flags(cursor: &mut Cursor) -> Parsed<u32> {
    let mut flags = 0;
    cursor.list(|cursor| {
        let name = cursor.text()?;
        let flagged = format!("{}+{name}", Quality::GOOD).parse::<Quality>();
        flags |= flagged.map_err(|_| cursor.invalid(format_args!("{:?} is no flag", abridged(name))))?.0;
        Ok(())
    })?;
    Ok(flags)
}

#[inline(always)]
fn usual_number(token: Token, declared: Option<Kind>) -> Option<Value> {
    let Token::Bare(text) = token else { return None };
    match declared {
        None | Some(Kind::Float) => Decimal::whole_text(text)?.to_float().map(Value::Float),
        Some(Kind::Int) => Decimal::whole_text(text)?.to_int().map(Value::Int),
        _ => None,
    }
}

/// The value that a `v` stands for. A number may be in quotes if its type is declared.
fn read_value(token: Token, declared: Option<Kind>) -> Result<Value, String> {
    let (Token::Bare(text) | Token::Plain(text) | Token::Json(text)) = token;
    let is_object = matches!(token, Token::Json(json) if json.starts_with('{'));
    if is_object && declared.map_or(is_described(text), |kind| kind == Kind::Object) {
        return read_object(text).map(Arc::new).map(Value::Object);
    }
    if text.len() > MAX_ITEM_BYTES {
        return Err(format!("v is over the limit of {MAX_ITEM_BYTES} bytes"));
    }
    let mismatch = |expected: &str| format!("v is {}, which is not {expected}", abridged(text));
    let kind = match (declared, token) {
        (_, Token::Bare("null")) => Kind::Absent,
        (Some(kind), _) => kind,
        (None, Token::Bare("true" | "false")) => Kind::Bool,
        (None, Token::Bare(_)) => Kind::Float,
        (None, _) if is_object => Kind::Histogram,
        (None, _) => Kind::Text,
    };
    match (kind, token) {
        (Kind::Absent, _) => Ok(Value::Absent),
        (Kind::Int, _) => {
            unquoted(token).parse().map(Value::Int).map_err(|_| mismatch("a signed 64-bit integer"))
        }
        (Kind::Uint, _) => {
            unquoted(token).parse().map(Value::Uint).map_err(|_| mismatch("an unsigned 64-bit integer"))
        }
        (Kind::Bool, Token::Bare("true" | "false")) => Ok(Value::Bool(text == "true")),
        (Kind::Bool, _) => Err(mismatch("true or false")),
        (Kind::Float, _) => {
            let text = unquoted(token);
            let float = float_from_text(&text).ok_or_else(|| mismatch("a number that a float can hold"))?;
            let digits = text.strip_prefix('-').unwrap_or(&text);
            if digits.bytes().all(|byte| byte.is_ascii_digit())
                && format!("{:.0}", float.abs()).trim_start_matches('0') != digits.trim_start_matches('0')
            {
                return Err(format!(
                    r#"a float would round {}; give the series "type": "int" or "uint""#,
                    abridged(text)
                ));
            }
            Ok(Value::Float(float))
        }
        (Kind::Text, Token::Plain(text)) => Ok(Value::Text(text.into())),
        (Kind::Text, Token::Json(json)) => serde_json::from_str::<String>(json)
            .map(|text| Value::Text(text.into()))
            .map_err(|error| without_place(&error)),
        (Kind::Text, _) => Err(mismatch("text")),
        (Kind::Histogram, _) if is_object => read_histogram(text).map(Arc::new).map(Value::Histogram),
        (Kind::Object, _) => Err(mismatch("an object")),
        _ => Err(mismatch("a histogram")),
    }
}
