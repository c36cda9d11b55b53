//! Reads a condition.
//!
//! ```text
//! any  = all {"or" all}        all = term {"and" term}
//! term = "not" term | "(" any ")" | word operator word
//! ```
//!
//! A word is bare, or in single or double quotes. There a backslash escapes only the quote and itself, so
//! that a regular expression can be written as it is.

use std::cmp::Ordering;

use super::comparison::{Comparison, Operator};
use super::{Condition, InvalidCondition, Logic};
use crate::MatchOp;

const MAX_NESTING: usize = 32;
const MAX_COMPARISONS: usize = 1024;
const MAX_MEMORY_BYTES: usize = 16 << 20;
/// What ends a bare word. A slip such as `a=1&b=2` is so an error, and not one long value.
const NAME_ENDS: &str = "()\"'=<>&!~";
const VALUE_ENDS: &str = "()\"'=<>&";

/// The longer of two that start alike comes first.
const OPERATORS: [(&str, Operator); 10] = [
    ("=~", Operator::Match(MatchOp::Regex)),
    ("!~", Operator::Match(MatchOp::NotRegex)),
    ("==", Operator::Match(MatchOp::Equal)),
    ("=", Operator::Match(MatchOp::Equal)),
    ("!=", Operator::Match(MatchOp::NotEqual)),
    ("<>", Operator::Match(MatchOp::NotEqual)),
    ("<=", Operator::Order(Ordering::is_le)),
    (">=", Operator::Order(Ordering::is_ge)),
    ("<", Operator::Order(Ordering::is_lt)),
    (">", Operator::Order(Ordering::is_gt)),
];

type Parsed<T> = Result<T, InvalidCondition>;

struct Parser<'a> {
    text: &'a str,
    /// Never starts with white space.
    rest: &'a str,
    comparisons: Vec<Comparison>,
    memory_bytes: usize,
}

pub fn parse(text: &str) -> Parsed<Condition> {
    let mut parser = Parser { text, rest: text.trim_start(), comparisons: Vec::new(), memory_bytes: 0 };
    let logic = parser.any(0)?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("and, or, or the end (a value with spaces or signs needs quotes)"));
    }
    Ok(Condition { comparisons: parser.comparisons, logic })
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Parsed<Logic> {
        self.joined("or", Logic::Any, |parser| parser.joined("and", Logic::All, |parser| parser.term(depth)))
    }

    fn joined(
        &mut self,
        keyword: &str,
        join: fn(Vec<Logic>) -> Logic,
        part: impl Fn(&mut Self) -> Parsed<Logic>,
    ) -> Parsed<Logic> {
        let mut parts = vec![part(self)?];
        while self.take_keyword(keyword) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Parsed<Logic> {
        if depth > MAX_NESTING {
            return Err(self.error_at(self.rest, format!("it is nested over {MAX_NESTING} deep")));
        }
        if self.take_keyword("not") {
            return Ok(Logic::Not(Box::new(self.term(depth + 1)?)));
        }
        if !self.take("(") {
            return self.comparison();
        }
        let inner = self.any(depth + 1)?;
        if self.take(")") { Ok(inner) } else { Err(self.expected("and, or, or a closing parenthesis")) }
    }

    fn comparison(&mut self) -> Parsed<Logic> {
        if self.comparisons.len() == MAX_COMPARISONS {
            return Err(self.error_at(self.rest, format!("it has over {MAX_COMPARISONS} comparisons")));
        }
        let (name, _) = self.word(NAME_ENDS, "an attribute's name")?;
        let operator = OPERATORS.into_iter().find(|(sign, _)| self.take(sign));
        let (_, operator) = operator.ok_or_else(|| self.expected("=, !=, <, <=, >, >=, =~ or !~"))?;
        let at_value = self.rest;
        let (value, is_quoted) = self.word(VALUE_ENDS, "a value")?;
        let comparison = Comparison::new(name, operator, value, is_quoted)
            .map_err(|invalid| self.error_at(at_value, invalid.to_string()))?;
        self.memory_bytes += comparison.memory_bytes();
        if self.memory_bytes > MAX_MEMORY_BYTES {
            return Err(self.error_at(at_value, "the regular expressions are too large together".into()));
        }
        self.comparisons.push(comparison);
        Ok(Logic::Comparison(self.comparisons.len() - 1))
    }

    /// The next word, and whether it was in quotes.
    fn word(&mut self, ends: &str, role: &str) -> Parsed<(String, bool)> {
        let mut characters = self.rest.chars();
        let Some(quote @ ('"' | '\'')) = characters.next() else {
            let word = Some(self.bare(ends)).filter(|word| !word.is_empty());
            let word = word.ok_or_else(|| self.expected(role))?;
            self.take(word);
            return Ok((word.into(), false));
        };
        let mut word = String::new();
        while let Some(character) = characters.next() {
            if character == quote {
                self.rest = characters.as_str().trim_start();
                return Ok((word, true));
            }
            let is_escape = character == '\\' && characters.as_str().starts_with([quote, '\\']);
            word.extend(if is_escape { characters.next() } else { Some(character) });
        }
        Err(self.error_at(self.rest, "this quote is never closed".into()))
    }

    fn bare(&self, ends: &str) -> &'a str {
        self.rest.split(|it: char| it.is_whitespace() || ends.contains(it)).next().unwrap_or_default()
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        let word = self.bare(NAME_ENDS);
        word.eq_ignore_ascii_case(keyword) && self.take(word)
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &str) -> InvalidCondition {
        let found = match self.rest {
            "" => "the end".into(),
            rest => format!("{:?}", rest.chars().take(20).collect::<String>()),
        };
        self.error_at(self.rest, format!("expected {what}, but found {found}"))
    }

    fn error_at(&self, rest: &str, cause: String) -> InvalidCondition {
        InvalidCondition { position: 1 + self.text[..self.text.len() - rest.len()].chars().count(), cause }
    }
}
