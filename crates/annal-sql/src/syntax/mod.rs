//! From the text of a statement to its tree.

mod ast;
mod grammar;
mod state;
mod time;

use annal_wire::refusals::abridged;
use jiff::tz::TimeZone;

pub(crate) use self::ast::*;
use self::state::State;
pub(crate) use self::time::Span;
use crate::error::{Code, Result};
use crate::literal::Literal;

/// An INSERT is bounded by its number of values instead.
const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Dates without an offset are in `zone`.
pub(crate) fn parse<'a>(text: &'a str, zone: &TimeZone) -> Result<Statement<'a>> {
    let state = State::new(zone);
    if text.len() > MAX_STATEMENT_BYTES && grammar::sql::is_insert(text, &state).is_err() {
        return Err(Code::OverLimit.because("the statement is over the limit of 1 MiB"));
    }
    let parsed = grammar::sql::statement(text, &state);
    if let Some(refusal) = state.refusal() {
        return Err(refusal);
    }
    parsed.map_err(|error| {
        let at = error.location.offset;
        let found = text[at..].split_whitespace().next().map(|word| format!("{:?}", abridged(word)));
        let found = found.as_deref().unwrap_or("the end of the statement");
        let shown = |token: &str| if token.len() == 1 { format!("{token:?}") } else { token.to_owned() };
        let expected = Vec::from_iter(error.expected.tokens().map(shown)).join(" or ");
        Code::Syntax.at(at, format!("found {found}, but expected {expected}"))
    })
}

impl<'a> Values<'a> {
    /// Reads up to so many more of its rows.
    pub fn take_rows(&mut self, most: usize, zone: &TimeZone) -> Vec<Vec<Literal<'a>>> {
        let mut state = State::new(zone);
        state.now_millis = self.now_millis;
        let (rows, end) = grammar::sql::first_rows(self.rows, &state, most).expect("no rows are valid too");
        assert!(end > 0 || self.rows.is_empty(), "rows that were read once can be read again");
        self.rows = &self.rows[end..];
        rows
    }
}
