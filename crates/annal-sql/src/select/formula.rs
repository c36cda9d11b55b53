//! Computes a value from a row. An operand that is null, or of an unfit type, gives null.

use std::cmp::Ordering;

use annal_model::{Kind, Value};

use crate::block::{Block, Column};
use crate::literal::Literal;
use crate::syntax::{Arithmetic, Operator};
use crate::types::{DataType, narrow, small_bytes, whole, widen};

#[derive(Clone)]
pub(super) enum Formula {
    /// A column of the block.
    Input(usize),
    Constant(Value),
    Apply(Operator, Vec<Formula>),
    /// Among values that are in order.
    In(Box<Formula>, Vec<Value>),
    /// From one type to another.
    Cast(Box<Formula>, DataType, DataType),
}

impl Formula {
    pub const NULL: Self = Self::Constant(Value::Absent);

    pub fn column(&self, block: &Block) -> Column {
        match self {
            Self::Input(index) => block.columns[*index].clone(),
            _ => (0..block.len()).map(|row| self.value(block, row)).collect(),
        }
    }

    #[inline]
    pub fn value(&self, block: &Block, row: usize) -> Value {
        match self {
            Self::Input(index) => block.columns[*index].get(row),
            Self::Constant(value) => value.clone(),
            _ => self.computed(block, row).unwrap_or(Value::Absent),
        }
    }

    #[inline]
    pub fn truth(&self, block: &Block, row: usize) -> Option<bool> {
        if let Value::Bool(truth) = self.value(block, row) { Some(truth) } else { None }
    }

    fn computed(&self, block: &Block, row: usize) -> Option<Value> {
        let (operator, args) = match self {
            Self::Apply(operator, args) => (operator, args),
            Self::In(subject, values) => {
                let subject = subject.value(block, row);
                compare(&subject, values.first()?)?;
                let found =
                    values.binary_search_by(|value| compare(value, &subject).unwrap_or(Ordering::Less));
                return Some(Value::Bool(found.is_ok()));
            }
            Self::Cast(subject, from, to) => return cast(&subject.value(block, row), *from, *to),
            Self::Input(_) | Self::Constant(_) => return Some(self.value(block, row)),
        };
        let arg = |index: usize| args[index].value(block, row);
        let truth = match operator {
            Operator::Time => return Some(Value::Int(block.times[row])),
            Operator::Negate => {
                return match arg(0) {
                    Value::Float(float) => Some(Value::Float(-float)),
                    other => (-whole(&other)?).try_into().ok().map(Value::Int),
                };
            }
            Operator::Arithmetic(arithmetic) => {
                let (a, b) = (number(&arg(0))?, number(&arg(1))?);
                return Some(Value::Float(match arithmetic {
                    Arithmetic::Add => a + b,
                    Arithmetic::Subtract => a - b,
                    Arithmetic::Multiply => a * b,
                    Arithmetic::Divide => a / b,
                    Arithmetic::Remainder => a % b,
                }));
            }
            Operator::Not => !args[0].truth(block, row)?,
            Operator::And | Operator::Or => {
                let (deciding, mut result) = (matches!(operator, Operator::Or), Some(()));
                for arg in args {
                    match arg.truth(block, row) {
                        Some(truth) if truth == deciding => return Some(Value::Bool(deciding)),
                        Some(_) => {}
                        None => result = None,
                    }
                }
                result.map(|()| !deciding)?
            }
            Operator::Compare(comparison) => comparison.passes(compare(&arg(0), &arg(1))?),
            Operator::IsNull => matches!(arg(0), Value::Absent),
            Operator::Between => {
                let subject = arg(0);
                compare(&subject, &arg(1))?.is_ge() && compare(&subject, &arg(2))?.is_le()
            }
            Operator::Matches(pattern) => match arg(0) {
                Value::Text(text) => pattern.0.is_match(&text),
                _ => return None,
            },
            Operator::In | Operator::Cast(_) => unreachable!("these have formulas of their own"),
        };
        Some(Value::Bool(truth))
    }
}

#[inline]
pub(super) fn number(value: &Value) -> Option<f64> {
    value.kind().to_f64(value.scalar_bits()?).filter(|_| value.kind() != Kind::Bool)
}

/// Exact also between integers and floats. A NaN has no order.
#[inline]
pub(super) fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Object(a), Value::Object(b)) => Some(small_bytes(a)?.cmp(small_bytes(b)?)),
        // Numbers that round alike are whole, unless they are equal.
        _ => Some(number(a)?.partial_cmp(&number(b)?)?.then_with(|| whole(a).cmp(&whole(b)))),
    }
}

fn cast(value: &Value, from: DataType, to: DataType) -> Option<Value> {
    let approximate = || value.kind().to_f64(value.scalar_bits()?);
    match (value, to) {
        (Value::Absent, _) => None,
        (_, DataType::Text | DataType::String) => Some(Value::Text(from.spell(value))),
        (Value::Text(text), DataType::Blob) => Literal::Text((**text).into()).value(to),
        (Value::Text(text), _) => Literal::Bare(text.trim().into()).value(to),
        (_, DataType::Boolean) => Some(Value::Bool(approximate()? != 0.0)),
        (_, DataType::Double) => approximate().map(Value::Float),
        (_, DataType::Float) => Some(Value::Float(widen(narrow(approximate()?)))),
        (Value::Float(_) | Value::Bool(_), _) => to.exactly(&Value::Float(approximate()?.round())),
        _ => to.exactly(value),
    }
}
