//! Walks JSON in place, leaving each number as its digits, since neither a time nor a 64-bit integer
//! survives a float. Text with escapes, and values that nest, go to `serde_json`.

use std::borrow::Cow;

use serde::Deserialize;

use crate::words::{ONES, below, equal, length_until};

/// What is wrong with a request, and how many of its bytes follow the place.
#[derive(Debug)]
pub(super) struct Invalid(pub Box<(String, usize)>);

pub(super) type Parsed<T> = Result<T, Invalid>;

/// A value that is not yet interpreted.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    /// A number, `true`, `false`, `null`, or a mistake.
    Bare(&'a str),
    /// Text without escapes, and without its quotes.
    Plain(&'a str),
    /// Other text, an object or a list, as JSON.
    Json(&'a str),
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { rest: json.strip_prefix('\u{feff}').unwrap_or(json) }
    }

    #[cold]
    pub fn invalid(&self, cause: impl ToString) -> Invalid {
        Invalid(Box::new((cause.to_string(), self.rest.len())))
    }

    /// What was taken since it stood at `start`.
    pub fn since(&self, start: Self) -> &'a str {
        &start.rest[..start.rest.len() - self.rest.len()]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.as_bytes().first()? {
                b' ' | b'\n' | b'\r' | b'\t' => self.rest = &self.rest[1..],
                byte => return Some(byte),
            }
        }
    }

    /// Takes `text` if it comes next.
    #[inline(always)]
    pub fn take(&mut self, text: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, text: &'static str) -> Parsed<()> {
        if self.take(text) { Ok(()) } else { Err(self.invalid(format_args!("expected {text}"))) }
    }

    /// Calls `item` at each item of a list.
    #[inline(always)]
    pub fn list(&mut self, item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.between("[", "]", item)
    }

    /// Calls `member` at each value of an object, with its name.
    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Parsed<()>) -> Parsed<()> {
        self.between(
            "{",
            "}",
            #[inline(always)]
            |cursor| {
                let escaped;
                let name = match cursor.plain_text() {
                    Some(name) => name,
                    None => {
                        escaped = cursor.text()?;
                        &escaped
                    }
                };
                cursor.expect(":")?;
                member(cursor, name)
            },
        )
    }

    #[inline(always)]
    fn between(
        &mut self,
        open: &'static str,
        close: &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        self.expect(open)?;
        if self.take(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.take(",") {
                return self.expect(close);
            }
        }
    }

    #[inline(always)]
    fn plain_text(&mut self) -> Option<&'a str> {
        self.peek();
        let inside = self.rest.strip_prefix('"')?;
        let length = length_until(inside.as_bytes(), |word| {
            equal(word, b'"') | equal(word, b'\\') | below(word, b' ')
        });
        let (text, rest) = inside.split_at(length);
        self.rest = rest.strip_prefix('"')?;
        Some(text)
    }

    #[inline(always)]
    pub fn text(&mut self) -> Parsed<Cow<'a, str>> {
        match self.plain_text() {
            Some(text) => Ok(text.into()),
            None => self.deserialize::<String>().map(Cow::Owned),
        }
    }

    #[inline(always)]
    pub fn token(&mut self) -> Parsed<Token<'a>> {
        if let Some(text) = self.plain_text() {
            return Ok(Token::Plain(text));
        }
        let start = *self;
        if let Some(b'"' | b'{' | b'[') = self.peek() {
            self.deserialize::<serde::de::IgnoredAny>()?;
            return Ok(Token::Json(self.since(start)));
        }
        // The second test finds both } and ].
        let ends = |word| equal(word, b',') | equal(word | (ONES * 0x20), b'}') | below(word, b'!');
        let length = length_until(self.rest.as_bytes(), ends);
        let (bare, rest) = self.rest.split_at(length);
        self.rest = rest;
        Ok(Token::Bare(bare))
    }

    pub fn deserialize<T: Deserialize<'a>>(&mut self) -> Parsed<T> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next().ok_or_else(|| self.invalid("the body ends early"))?;
        let value = value.map_err(|error| self.invalid(without_place(&error)))?;
        self.rest = &self.rest[values.byte_offset()..];
        Ok(value)
    }
}

/// The message of an error whose line and column count from the start of a fragment.
pub(super) fn without_place(error: &serde_json::Error) -> String {
    let message = error.to_string();
    crate::refusals::abridged(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}
