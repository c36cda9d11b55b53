//! Choosing series by their labels, as Prometheus does.

use regex::{Regex, RegexBuilder};

use crate::Labels;

/// How a matcher compares a label's value with its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchOp {
    /// `=`
    Equal,
    /// `!=`
    NotEqual,
    /// `=~`
    Regex,
    /// `!~`
    NotRegex,
}

/// A pattern that is no regular expression, or too large a one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid regular expression {pattern:?}: {cause}")]
pub struct InvalidRegex {
    pattern: String,
    cause: String,
}

/// A condition on one label. A missing label counts as the empty string.
#[derive(Clone, Debug)]
pub struct Matcher {
    name: String,
    negated: bool,
    pattern: Pattern,
}

#[derive(Clone, Debug)]
enum Pattern {
    OneOf(Vec<String>),
    Regex(Regex),
}

impl Matcher {
    /// A regular expression must match the whole value, and its dot matches a newline.
    pub fn new(name: &str, op: MatchOp, value: &str) -> Result<Self, InvalidRegex> {
        let pattern = match op {
            MatchOp::Equal | MatchOp::NotEqual => Pattern::OneOf(vec![value.to_owned()]),
            MatchOp::Regex | MatchOp::NotRegex => {
                Pattern::compile(value).map_err(|cause| InvalidRegex { pattern: value.to_owned(), cause })?
            }
        };
        Ok(Self {
            name: name.to_owned(),
            negated: matches!(op, MatchOp::NotEqual | MatchOp::NotRegex),
            pattern,
        })
    }

    /// The label that it tests.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a label with this value passes.
    pub fn matches(&self, value: &str) -> bool {
        self.negated
            != match &self.pattern {
                Pattern::OneOf(values) => values.binary_search_by(|other| other.as_str().cmp(value)).is_ok(),
                Pattern::Regex(regex) => regex.is_match(value),
            }
    }

    /// If they are known, all the values whose result differs from that of a missing label.
    /// An index can look these up instead of testing every value.
    pub fn exceptions(&self) -> Option<&[String]> {
        match &self.pattern {
            Pattern::OneOf(values) if values.iter().all(|value| !value.is_empty()) => Some(values),
            _ => None,
        }
    }
}

impl Pattern {
    fn compile(pattern: &str) -> Result<Self, String> {
        // Parsed alone first, so that `a)|(b` cannot escape the anchors.
        regex_syntax::parse(pattern).map_err(|error| error.to_string())?;
        let anchored = RegexBuilder::new(&format!("^(?s:{pattern})$")).build();
        anchored.map(Self::Regex).map_err(|error| error.to_string())
    }
}

/// Matchers that must all pass. With none, every series passes.
#[derive(Clone, Debug, Default)]
pub struct Selector(pub Vec<Matcher>);

impl Selector {
    /// The series whose label `name` is `value`.
    pub fn equal(name: &str, value: &str) -> Self {
        let pattern = Pattern::OneOf(vec![value.to_owned()]);
        Self(vec![Matcher { name: name.to_owned(), negated: false, pattern }])
    }

    /// Whether the series with these labels passes.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_encoded(labels.encoded())
    }

    /// Like [`Self::matches`], for what [`Labels::encoded`] gave.
    pub fn matches_encoded(&self, labels: &str) -> bool {
        self.0.iter().all(|matcher| {
            matcher.matches(
                Labels::decode(labels).find(|label| label.0 == matcher.name).map_or("", |label| label.1),
            )
        })
    }
}
