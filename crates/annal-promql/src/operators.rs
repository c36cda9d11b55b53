//! Arithmetic and comparisons, on columns of floats and on single histograms.

use crate::column::{ABSENT, Column, Point, is_present, vectorised};
use crate::context::Context;
use crate::error::Result;
use crate::histogram::Held;
use crate::notes::{Note, Notes};
use crate::syntax::ast::{Binary, Operator};

/// An operator as one of its sides sees it: the side that is replaced by the result.
#[derive(Clone, Copy)]
pub struct Operation {
    op: Operator,
    returns_bool: bool,
    own_is_right: bool,
    /// Whether a comparison that holds gives the other side's value.
    keeps_other: bool,
}

impl Operation {
    pub fn new(binary: &Binary, own_is_right: bool) -> Self {
        let keeps_other = own_is_right && !binary.left.is_scalar;
        Self { op: binary.op, returns_bool: binary.returns_bool, own_is_right, keeps_other }
    }

    pub fn is_filter(self) -> bool {
        !self.op.is_arithmetic() && !self.returns_bool
    }

    pub fn floats(self, own: &mut [f64], other: &[f64]) {
        match self.op {
            Operator::Add => self.compute(own, other, |a, b| a + b),
            Operator::Subtract => self.compute(own, other, |a, b| a - b),
            Operator::Multiply => self.compute(own, other, |a, b| a * b),
            Operator::Divide => self.compute(own, other, |a, b| a / b),
            Operator::Modulo => self.compute(own, other, |a, b| a % b),
            Operator::Power => self.compute(own, other, f64::powf),
            Operator::Atan2 => self.compute(own, other, f64::atan2),
            Operator::Equal => self.compare(own, other, |a, b| a == b),
            Operator::NotEqual => self.compare(own, other, |a, b| a != b),
            Operator::Less => self.compare(own, other, |a, b| a < b),
            Operator::Greater => self.compare(own, other, |a, b| a > b),
            Operator::AtMost => self.compare(own, other, |a, b| a <= b),
            Operator::AtLeast => self.compare(own, other, |a, b| a >= b),
            Operator::TrimUpper | Operator::TrimLower => own.fill(ABSENT),
            Operator::And | Operator::Or | Operator::Unless => unreachable!("sets do not compute"),
        }
    }

    /// Trimming is for histograms.
    pub fn note_floats(self, own: &Column, notes: &mut Notes) {
        if self.op.is_trim() && own.present_floats().next().is_some() {
            notes.raise(Note::IncompatibleTypes(["float", self.op.symbol(), "float"]));
        }
    }

    #[inline(always)]
    fn compute(self, own: &mut [f64], other: &[f64], compute: impl Fn(f64, f64) -> f64) {
        let both = |a, b| if is_present(a) & is_present(b) { compute(a, b) } else { ABSENT };
        vectorised(
            #[inline(always)]
            || {
                if self.own_is_right {
                    own.iter_mut().zip(other).for_each(|(own, &other)| *own = both(other, *own));
                } else {
                    own.iter_mut().zip(other).for_each(|(own, &other)| *own = both(*own, other));
                }
            },
        );
    }

    #[inline(always)]
    fn compare(self, own: &mut [f64], other: &[f64], holds: impl Fn(f64, f64) -> bool) {
        if self.returns_bool {
            self.compute(own, other, |a, b| if holds(a, b) { 1.0 } else { 0.0 });
        } else if self.own_is_right && !self.keeps_other {
            self.compute(own, other, |a, b| if holds(a, b) { b } else { ABSENT });
        } else {
            self.compute(own, other, |a, b| if holds(a, b) { a } else { ABSENT });
        }
    }

    /// For two points of which at least one is a histogram.
    pub fn mixed(
        self,
        own: Point,
        other: Point,
        context: &Context,
        notes: &mut Notes,
    ) -> Result<Option<Point>> {
        use Point::{Float, Histogram};
        let (left, right) = if self.own_is_right { (other, own) } else { (own, other) };
        let result = match (&left, self.op, &right) {
            (Histogram(it), Operator::Multiply, Float(factor))
            | (Float(factor), Operator::Multiply, Histogram(it)) => it.multiplied(*factor),
            (Histogram(it), Operator::Divide, Float(divisor)) => it.divided(*divisor),
            (Histogram(it), Operator::TrimUpper | Operator::TrimLower, Float(cut)) => {
                it.trimmed(*cut, self.op == Operator::TrimUpper)
            }
            (Histogram(a), Operator::Add | Operator::Subtract, Histogram(b)) => {
                let result = if self.op == Operator::Add { a.plus(b, notes) } else { a.minus(b, notes) };
                if result.is_none() {
                    notes.raise(Note::IncompatibleLayouts(self.op.symbol()));
                } else if a.resets_conflict(b) {
                    notes.raise(Note::ConflictingResets(if self.op == Operator::Add {
                        "addition"
                    } else {
                        "subtraction"
                    }));
                }
                let Some(result) = result else { return Ok(None) };
                result
            }
            (Histogram(a), Operator::Equal | Operator::NotEqual, Histogram(b)) => {
                context.check()?;
                let holds = a.same_as(b) == (self.op == Operator::Equal);
                return Ok(if self.returns_bool {
                    Some(Float(f64::from(holds)))
                } else {
                    holds.then_some(left)
                });
            }
            _ => {
                let kind = |point: &Point| if matches!(point, Float(_)) { "float" } else { "histogram" };
                notes.raise(Note::IncompatibleTypes([kind(&left), self.op.symbol(), kind(&right)]));
                return Ok(None);
            }
        };
        Ok(Some(Histogram(Held::new(result, context)?)))
    }

    /// Replaces `own` with the result at the steps that both sides have.
    pub fn columns(
        self,
        own: &mut Column,
        other: &Column,
        context: &Context,
        notes: &mut Notes,
    ) -> Result<()> {
        let mut steps: Vec<_> = own.histograms.iter().chain(&other.histograms).map(|entry| entry.0).collect();
        steps.sort();
        steps.dedup();
        let mut mixed = Vec::new();
        for step in steps {
            if let (Some(own), Some(other)) = (own.get(step), other.get(step)) {
                mixed.push((step, self.mixed(own, other, context, notes)?));
            }
        }
        own.histograms.clear();
        own.floats.keep(other.floats.steps());
        self.note_floats(own, notes);
        let others = other.floats.slice(own.floats.steps());
        self.floats(&mut own.floats.cells, others);
        mixed.into_iter().for_each(|(step, point)| own.set(step, point));
        Ok(())
    }
}
