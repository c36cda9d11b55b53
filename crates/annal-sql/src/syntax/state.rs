//! What the grammar remembers as it reads: the first refusal, and how much of each limit is used.

use std::cell::{Cell, OnceCell};
use std::fmt::Display;
use std::sync::Arc;

use annal_model::Timestamp;
use annal_wire::refusals::abridged;
use jiff::tz::TimeZone;
use regex::RegexBuilder;

use super::ast::{Expr, Op, Operator};
use crate::error::{Code, Error};
use crate::insert::{MAX_VALUES, too_many_values};

/// Of brackets, calls and signs.
const MAX_NESTING: usize = 64;
/// Of operators, whose chains nest without brackets.
const MAX_DEPTH: usize = 500;
const MAX_REGEXES: usize = 100;
const MAX_REGEX_BYTES: usize = 1 << 20;

/// The error of a rule is only what was expected; a refusal says more.
pub(super) type Parsed<T> = Result<T, &'static str>;

pub(super) struct State<'a> {
    pub zone: &'a TimeZone,
    /// Every `now()` of a statement is the same.
    pub now_millis: i64,
    refusal: OnceCell<Error>,
    nesting: Cell<usize>,
    regexes: Cell<usize>,
    values: Cell<usize>,
}

impl<'a> State<'a> {
    pub fn new(zone: &'a TimeZone) -> Self {
        let [nesting, regexes, values] = Default::default();
        Self {
            zone,
            now_millis: Timestamp::now().millis(),
            refusal: OnceCell::new(),
            nesting,
            regexes,
            values,
        }
    }

    pub fn refusal(self) -> Option<Error> {
        self.refusal.into_inner()
    }

    pub fn refuse<T>(&self, code: Code, at: usize, message: impl Display) -> Parsed<T> {
        self.refusal.get_or_init(|| code.at(at, message));
        Err("")
    }

    pub fn unsupported<T>(&self, at: usize, what: impl Display) -> Parsed<T> {
        self.refuse(Code::Unsupported, at, format_args!("{} is not supported", abridged(what)))
    }

    pub fn check<T>(&self, code: Code, at: usize, result: Result<T, impl Display>) -> Parsed<T> {
        result.or_else(|error| self.refuse(code, at, error))
    }

    pub fn enter(&self, at: usize) -> Parsed<()> {
        if self.nesting.get() == MAX_NESTING {
            return self.refuse(Code::OverLimit, at, format!("nesting is over the limit of {MAX_NESTING}"));
        }
        self.nesting.update(|nesting| nesting + 1);
        Ok(())
    }

    pub fn leave(&self) {
        self.nesting.update(|nesting| nesting - 1);
    }

    pub fn count_value(&self, at: usize) -> Parsed<()> {
        self.values.update(|values| values + 1);
        match self.values.get() {
            ..=MAX_VALUES => Ok(()),
            _ => self.refuse(Code::OverLimit, at, too_many_values()),
        }
    }

    pub fn node(&self, at: usize, op: Op, args: Vec<Expr>) -> Parsed<Expr> {
        match 1 + args.iter().map(|arg| arg.depth).max().unwrap_or_default() {
            depth @ ..=MAX_DEPTH => Ok(Expr { at, depth, op, args }),
            _ => self.refuse(Code::OverLimit, at, format!("operators chain past the limit of {MAX_DEPTH}")),
        }
    }

    pub fn apply(&self, at: usize, operator: Operator, args: Vec<Expr>) -> Parsed<Expr> {
        self.node(at, Op::Apply(operator), args)
    }

    /// `AND` or `OR` of one term or more.
    pub fn join(&self, operator: Operator, mut terms: Vec<Expr>) -> Parsed<Expr> {
        if terms.len() == 1 { Ok(terms.remove(0)) } else { self.apply(terms[0].at, operator, terms) }
    }

    pub fn chain(&self, first: Expr, rest: Vec<(usize, Operator, Expr)>) -> Parsed<Expr> {
        rest.into_iter()
            .try_fold(first, |left, (at, operator, right)| self.apply(at, operator, vec![left, right]))
    }

    pub fn like(&self, at: usize, pattern: &str) -> Parsed<Operator> {
        let (mut regex, mut chars) = (String::from("(?s)^"), pattern.chars());
        while let Some(char) = chars.next() {
            match char {
                '%' => regex.push_str(".*"),
                '_' => regex.push('.'),
                '\\' => regex.push_str(&regex::escape(&chars.next().unwrap_or(char).to_string())),
                _ => regex.push_str(&regex::escape(&char.to_string())),
            }
        }
        self.matches(at, &(regex + "$"), format!("LIKE '{pattern}'"))
    }

    pub fn matches(&self, at: usize, regex: &str, spelling: String) -> Parsed<Operator> {
        self.regexes.update(|regexes| regexes + 1);
        if self.regexes.get() > MAX_REGEXES {
            return self.refuse(Code::OverLimit, at, format!("patterns are over the limit of {MAX_REGEXES}"));
        }
        // The lines before the last one repeat the pattern.
        let cause =
            |error: regex::Error| format!("regex {}", error.to_string().lines().last().unwrap_or_default());
        let compiled = RegexBuilder::new(regex).size_limit(MAX_REGEX_BYTES).build().map_err(cause);
        Ok(Operator::Matches(Arc::new((self.check(Code::Semantic, at, compiled)?, spelling))))
    }
}
