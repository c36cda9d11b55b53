//! From a query's text to its expression, and back.

pub mod ast;
mod cursor;
pub mod literal;
mod lower;
mod outline;
mod print;

use annal_model::Selector;

use self::ast::{Expr, Kind, Shift};
pub use self::print::format_selector;
use crate::error::{Error, Result};

/// A parsed query, which can be run any number of times.
#[derive(Debug)]
pub struct Query {
    pub(crate) text: String,
    pub(crate) expr: Expr,
}

impl Query {
    /// Parses PromQL and checks its types.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { expr: lower::parse(text)?, text: text.to_owned() })
    }

    /// The query's selectors, from left to right.
    pub fn selectors(&self) -> Vec<Selector> {
        let (mut selectors, mut unvisited) = (Vec::new(), vec![&self.expr]);
        while let Some(expr) = unvisited.pop() {
            if let Kind::Instant(select) | Kind::Range(select, _) = &expr.kind {
                selectors.push(select.selector.clone());
            }
            unvisited.extend(expr.children().into_iter().rev());
        }
        selectors
    }

    /// The query in Prometheus's layout, without comments.
    pub fn pretty(&self) -> String {
        print::pretty(&self.expr)
    }
}

/// Parses a lone selector, as in the API's `match[]`.
pub fn parse_selector(text: &str) -> Result<Selector> {
    match lower::parse(text)?.kind {
        Kind::Instant(select) if select.shift == Shift::default() => Ok(select.selector),
        _ => Err(Error::syntax(text, 0, "expected a series selector, such as up{job=\"node\"}")),
    }
}
