//! Choosing series by their labels, as Prometheus does.

use std::fmt::{self, Display};

use crate::pattern::Pattern;
use crate::{InvalidRegex, Labels};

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

/// A condition on one label. A missing label counts as the empty string.
#[derive(Clone, Debug)]
pub struct Matcher {
    name: String,
    op: MatchOp,
    value: String,
    pattern: Pattern,
}

impl Matcher {
    /// A regular expression has RE2's syntax and must match the whole value. Its dot matches a newline.
    pub fn new(name: &str, op: MatchOp, value: &str) -> Result<Self, InvalidRegex> {
        let pattern = match op {
            MatchOp::Equal | MatchOp::NotEqual => Pattern::OneOf(vec![value.to_owned()]),
            MatchOp::Regex | MatchOp::NotRegex => Pattern::compile(value)?,
        };
        Ok(Self { name: name.to_owned(), op, value: value.to_owned(), pattern })
    }

    /// Passes the series whose label `name` is `value`.
    pub fn equal(name: &str, value: &str) -> Self {
        Self::new(name, MatchOp::Equal, value).expect("only a regular expression can be invalid")
    }

    /// Passes the series that have the label `name`.
    pub fn present(name: &str) -> Self {
        Self { name: name.to_owned(), op: MatchOp::Regex, value: ".+".to_owned(), pattern: Pattern::NotEmpty }
    }

    /// The label that it tests.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it compares.
    pub fn op(&self) -> MatchOp {
        self.op
    }

    /// The value or regular expression that it compares with.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether a label with this value passes.
    pub fn matches(&self, value: &str) -> bool {
        matches!(self.op, MatchOp::NotEqual | MatchOp::NotRegex) != self.pattern.matches(value)
    }

    /// If they are known, all the values whose result differs from that of a missing label.
    /// An index can look these up instead of testing every value.
    pub fn exceptions(&self) -> Option<&[String]> {
        match &self.pattern {
            Pattern::OneOf(values) if values.iter().all(|value| !value.is_empty()) => Some(values),
            Pattern::StartsWith(start) if start.is_empty() => Some(&[]),
            _ => None,
        }
    }

    /// What every value starts with whose result differs from that of a missing label.
    /// An index need test only those.
    pub fn exception_prefix(&self) -> &str {
        match &self.pattern {
            Pattern::StartsWith(prefix) | Pattern::Regex { prefix, .. } => prefix,
            _ => "",
        }
    }

    /// About how much memory it takes.
    pub fn memory_bytes(&self) -> usize {
        self.value.len()
            + match &self.pattern {
                Pattern::OneOf(values) => values.iter().map(|value| size_of::<String>() + value.len()).sum(),
                Pattern::NotEmpty => 0,
                Pattern::StartsWith(text) | Pattern::EndsWith(text) => text.len(),
                Pattern::Contains(finder) => size_of_val(&**finder) + finder.needle().len(),
                Pattern::Regex { regex, .. } => regex.memory_bytes(),
            }
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.op, &self.value) == (&other.name, other.op, &other.value)
    }
}

impl Display for MatchOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Regex => "=~",
            Self::NotRegex => "!~",
        })
    }
}

/// Matchers that must all pass. With none, every series passes.
#[derive(Clone, Debug, Default)]
pub struct Selector(pub Vec<Matcher>);

impl Selector {
    /// The series whose label `name` is `value`.
    pub fn equal(name: &str, value: &str) -> Self {
        Self(vec![Matcher::equal(name, value)])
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

/// For people. It is valid PromQL unless a value has unusual control characters.
impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |Matcher { name, op, value, .. }: &Matcher| {
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
                && !name.starts_with(char::is_numeric);
            if is_plain { format!("{name}{op}{value:?}") } else { format!("{name:?}{op}{value:?}") }
        };
        write!(f, "{{{}}}", self.0.iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}
