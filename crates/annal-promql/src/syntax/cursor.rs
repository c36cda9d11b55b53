//! Reads a query's words, literals and lists of labels.

use annal_model::{METRIC_NAME, Matcher};

use super::ast::{MATCH_OPS, Number};
use super::literal::{TOO_LONG, parse_number, quote, unbounded_duration, unquote};
use crate::error::{Error, Result};

/// Never rests on a space or a comment.
pub struct Cursor<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, offset: 0 };
        cursor.take(0);
        cursor
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    pub fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, mut rest) = self.rest().split_at(bytes);
        loop {
            rest = rest.trim_ascii_start();
            if !rest.starts_with('#') {
                self.offset = self.text.len() - rest.len();
                return taken;
            }
            rest = rest.trim_start_matches(|c| c != '\n' && c != '\r');
        }
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        if found {
            self.take(symbol.len());
        }
        found
    }

    pub fn expect(&mut self, symbol: &str, place: &str) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.unexpected(&format!(" in {place}, expected {symbol:?}")))
        }
    }

    pub fn unexpected(&self, detail: &str) -> Error {
        let found = match (self.rest().chars().next(), self.word()) {
            (None, _) => "end of input".into(),
            (_, Some(word)) => format!("identifier {word:?}"),
            _ if self.at_number() => "number".into(),
            _ if self.at_string() => "string".into(),
            (Some(symbol), _) => quote(symbol.to_string()),
        };
        Error::syntax(self.text, self.offset, format!("unexpected {found}{detail}"))
    }

    /// The identifier or keyword that comes next, which is not taken.
    pub fn word(&self) -> Option<&'a str> {
        let length = self.rest().bytes().take_while(|&it| it.is_ascii_alphanumeric() || b"_:".contains(&it));
        Some(&self.rest()[..length.count()]).filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
    }

    pub fn at_string(&self) -> bool {
        self.rest().starts_with(['"', '\'', '`'])
    }

    pub fn at_number(&self) -> bool {
        matches!(self.rest().as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        let (bytes, length) =
            unquote(self.rest()).map_err(|why| Error::syntax(self.text, self.offset, why))?;
        self.take(length);
        Ok(bytes)
    }

    /// Takes a number or a duration, if one comes next.
    pub fn number(&mut self) -> Result<Option<Number>> {
        let named = [("inf", f64::INFINITY), ("nan", f64::NAN)];
        if let Some(word) = self.word()
            && let Some(&(_, value)) = named.iter().find(|named| word.eq_ignore_ascii_case(named.0))
        {
            self.take(word.len());
            return Ok(Some(Number { value, is_duration: false }));
        }
        if !self.at_number() {
            return Ok(None);
        }
        let (start, bytes) = (self.offset, self.rest().as_bytes());
        let is_hex = matches!(bytes, [b'0', b'x' | b'X', ..]);
        let belongs = |&at: &usize| match bytes[at] {
            b'+' | b'-' => !is_hex && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
            byte => byte.is_ascii_alphanumeric() || b"._".contains(&byte),
        };
        let written = self.take((0..bytes.len()).take_while(belongs).count());
        let invalid = || match unbounded_duration(written) {
            Some(_) => Error::syntax(self.text, start, TOO_LONG),
            None => Error::syntax(self.text, start, format!("bad number or duration syntax: {written:?}")),
        };
        parse_number(written).map(Some).ok_or_else(invalid)
    }

    fn utf8_string(&mut self) -> Result<String> {
        let start = self.offset;
        String::from_utf8(self.string()?)
            .map_err(|_| Error::syntax(self.text, start, "invalid UTF-8 in string"))
    }

    pub fn label_name(&mut self, place: &str) -> Result<String> {
        match self.word() {
            Some(word) if !word.contains(':') => Ok(self.take(word.len()).to_owned()),
            _ if self.at_string() => self.utf8_string(),
            _ => Err(self.unexpected(&format!(" in {place}, expected label"))),
        }
    }

    /// Reads items between commas, up to and including `close`.
    pub fn list(
        &mut self,
        close: &str,
        place: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close, place);
            }
        }
        Ok(())
    }

    /// Reads one item of a selector's braces.
    pub fn matcher(&mut self) -> Result<Matcher> {
        let (start, quoted) = (self.offset, self.at_string());
        let name = self.label_name("label matching")?;
        match MATCH_OPS.iter().find(|(symbol, _)| self.eat(symbol)) {
            Some(&(_, op)) if self.at_string() => Matcher::new(&name, op, &self.utf8_string()?)
                .map_err(|why| Error::syntax(self.text, start, why)),
            Some(_) => Err(self.unexpected(" in label matching, expected string")),
            None if quoted => Ok(Matcher::equal(METRIC_NAME, &name)),
            None => Err(self.unexpected(" in label matching, expected label matching operator")),
        }
    }
}
