//! One attribute compared with one value.
//!
//! Equality goes by spelling unless both sides are numbers, so `plate=123` and `plate="123"` both find a
//! plate however it was typed, and `plate=0123` finds no other. Order is among numbers, which
//! include `12.50`, or among texts.

use std::cmp::Ordering;

use crate::{Attribute, AttributeRef, InvalidRegex, MatchOp, Matcher};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Match(MatchOp),
    Order(fn(Ordering) -> bool),
}

/// A part of a [`Condition`](super::Condition), such as `speed>80`.
#[derive(Clone, Debug)]
pub struct Comparison {
    name: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Match { spelling: Matcher, number: Option<Attribute>, is_negated: bool },
    Order { passes: fn(Ordering) -> bool, number: Option<Attribute>, text: Option<String> },
}

impl Comparison {
    pub(super) fn new(
        name: String,
        operator: Operator,
        value: String,
        is_quoted: bool,
    ) -> Result<Self, InvalidRegex> {
        let number = Attribute::number(&value).filter(|_| !is_quoted);
        let is_text = number.as_ref().is_none_or(|number| number.to_string() != value);
        let test = match operator {
            Operator::Match(op) => Test::Match {
                spelling: Matcher::new(&name, op, &value)?,
                number: number.filter(|_| !is_text && matches!(op, MatchOp::Equal | MatchOp::NotEqual)),
                is_negated: op == MatchOp::NotEqual,
            },
            Operator::Order(passes) => {
                let is_decimal = number.is_some() && AttributeRef::Text(&value).padded_decimal().is_some();
                Test::Order { passes, number, text: (is_text && !is_decimal).then_some(value) }
            }
        };
        Ok(Self { name, test })
    }

    /// The attribute that it tests.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether an attribute with this value passes.
    #[inline]
    pub fn accepts(&self, attribute: AttributeRef) -> bool {
        match attribute {
            AttributeRef::Text(text) => self.accepts_text(text),
            other => self.accepts_other(&other.into()),
        }
    }

    fn accepts_other(&self, attribute: &Attribute) -> bool {
        match &self.test {
            Test::Match { number: Some(number), is_negated, .. } => {
                *is_negated != (order(attribute, number) == Some(Ordering::Equal))
            }
            Test::Match { spelling, .. } => spelling.matches(&attribute.to_string()),
            Test::Order { passes, number, .. } => {
                number.as_ref().and_then(|number| order(attribute, number)).is_some_and(passes)
            }
        }
    }

    #[inline]
    fn accepts_text(&self, attribute: &str) -> bool {
        match &self.test {
            Test::Match { spelling, .. } => spelling.matches(attribute),
            Test::Order { number: Some(_), .. }
                if let Some(decimal) = AttributeRef::Text(attribute).padded_decimal() =>
            {
                self.accepts_other(&Attribute::Float(decimal))
            }
            Test::Order { passes, text, .. } => {
                text.as_deref().is_some_and(|text| passes(attribute.cmp(text)))
            }
        }
    }

    pub(super) fn memory_bytes(&self) -> usize {
        match &self.test {
            Test::Match { spelling, .. } => spelling.memory_bytes(),
            Test::Order { text, .. } => text.as_ref().map_or(0, String::len),
        }
    }
}

/// The exact order of two numbers, also where a float would round the whole one.
fn order(left: &Attribute, right: &Attribute) -> Option<Ordering> {
    match (left, right) {
        (Attribute::Int(left), Attribute::Int(right)) => Some(left.cmp(right)),
        (Attribute::Float(left), Attribute::Float(right)) => left.partial_cmp(right),
        (&Attribute::Int(whole), &Attribute::Float(float)) => {
            Some((whole as f64).partial_cmp(&float)?.then(i128::from(whole).cmp(&(float as i128))))
        }
        (Attribute::Float(_), Attribute::Int(_)) => order(right, left).map(Ordering::reverse),
        _ => None,
    }
}
