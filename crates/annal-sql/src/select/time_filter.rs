//! The range of time that a `WHERE` allows, which is all that has to be read.

use annal_model::TimeRange;

use crate::error::{Code, Result};
use crate::syntax::{Comparison, Expr, Op, Operator};

/// Whole milliseconds, both included.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TimeFilter {
    pub first: i64,
    pub last: i64,
}

impl TimeFilter {
    pub const ALL: Self = Self { first: i64::MIN, last: i64::MAX };

    pub fn range(self) -> TimeRange {
        TimeRange::from_millis(self.first, self.last)
    }

    pub fn and(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    /// Narrows it by `filter`, and gives the conditions that rows in it must still pass.
    pub fn split(self, filter: Option<&Expr>) -> (Self, Vec<&Expr>) {
        let (mut time, mut rest, mut waiting) = (self, Vec::new(), Vec::from_iter(filter));
        while let Some(condition) = waiting.pop() {
            if let Op::Apply(Operator::And) = condition.op {
                waiting.extend(condition.args.iter().rev());
                continue;
            }
            time = time.and(Self::around(condition));
            rest.extend(Self::exactly(condition).is_none().then_some(condition));
        }
        (time, rest)
    }

    /// For a statement whose `WHERE` can be nothing but one range.
    pub fn only(filter: Option<&Expr>, statement: &str) -> Result<Self> {
        let (time, rest) = Self::ALL.split(filter);
        let cause = format!("{statement} is supported only with one range of time in its WHERE");
        rest.first().map_or(Ok(time), |other| Err(Code::Unsupported.at(other.at, cause)))
    }

    /// A range outside which `condition` is never true.
    fn around(condition: &Expr) -> Self {
        let each = condition.args.iter().map(Self::around);
        let hull = |a: Self, b: Self| Self { first: a.first.min(b.first), last: a.last.max(b.last) };
        match condition.op {
            Op::Apply(Operator::And) => each.reduce(Self::and),
            Op::Apply(Operator::Or) => each.reduce(hull),
            _ => Self::exactly(condition),
        }
        .unwrap_or(Self::ALL)
    }

    fn exactly(condition: &Expr) -> Option<Self> {
        let is_time = |expr: &Expr| matches!(expr.op, Op::Apply(Operator::Time));
        let millis = |expr: &Expr| if let Op::Literal(literal) = &expr.op { literal.integer() } else { None };
        match (&condition.op, &condition.args[..]) {
            (Op::Apply(Operator::Between), [time, first, last]) if is_time(time) => {
                Some(Self { first: millis(first)?, last: millis(last)? })
            }
            (&Op::Apply(Operator::Compare(passing)), [time, limit]) if is_time(time) => {
                Self::compared(passing, millis(limit)?)
            }
            (&Op::Apply(Operator::Compare(passing)), [limit, time]) if is_time(time) => {
                let turned = Comparison { less: passing.greater, greater: passing.less, ..passing };
                Self::compared(turned, millis(limit)?)
            }
            _ => None,
        }
    }

    fn compared(Comparison { less, equal, greater }: Comparison, limit: i64) -> Option<Self> {
        (!(less && greater)).then(|| Self {
            first: if less { i64::MIN } else { limit.saturating_add((!equal).into()) },
            last: if greater { i64::MAX } else { limit.saturating_sub((!equal).into()) },
        })
    }
}
