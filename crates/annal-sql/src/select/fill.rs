//! `FILL`: replaces nulls in the rows that there are, in the order in which they come.

use annal_model::{Kind, Value};
use jiff::tz::TimeZone;

use super::Query;
use super::formula::number;
use super::project::Projection;
use crate::block::{Block, Column};
use crate::context::Context;
use crate::error::Result;
use crate::rows::Source;
use crate::syntax::{Fill, Span};
use crate::types::{DataType, narrow, whole, widen};

pub(super) fn apply(input: Projection, query: &Query<'_>, types: &[DataType]) -> Box<dyn Source> {
    let Some((_, fill)) = &query.select.fill else { return Box::new(input) };
    let column = |&data_type: &DataType| match fill {
        Fill::Previous { max_age } => Filler::Previous { max_age: *max_age, before: None },
        Fill::Linear if data_type.is_number() => {
            Filler::Linear { data_type, before: None, ahead: Ahead::Unknown }
        }
        Fill::Linear => Filler::Constant(Value::Absent),
        Fill::Constant(literal) => Filler::Constant(literal.value(data_type).unwrap_or(Value::Absent)),
    };
    Box::new(Filling { input, fillers: types.iter().map(column).collect(), zone: query.zone.clone() })
}

struct Filling {
    input: Projection,
    fillers: Vec<Filler>,
    zone: TimeZone,
}

/// A value, after its millisecond.
type Known = (i64, Value);

enum Filler {
    Constant(Value),
    Previous { max_age: Option<Span>, before: Option<Known> },
    Linear { data_type: DataType, before: Option<Known>, ahead: Ahead },
}

/// A column's first value after the current block.
enum Ahead {
    Unknown,
    Found(Known),
    Never,
}

impl Source for Filling {
    fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        let Some(mut block) = self.input.next(cx)? else { return Ok(None) };
        if !block.is_empty() {
            self.look_ahead(cx, &block)?;
        }
        for (filler, column) in self.fillers.iter_mut().zip(&mut block.columns) {
            filler.fill(column, &block.times, &self.zone);
        }
        Ok(Some(block))
    }
}

impl Filling {
    /// Finds where the gaps at the block's end close. A copy of the input reads on, so that no gap is held in memory.
    fn look_ahead(&mut self, cx: &mut Context<'_>, block: &Block) -> Result<()> {
        let mut open = Vec::new();
        for (index, (filler, column)) in self.fillers.iter_mut().zip(&block.columns).enumerate() {
            let Filler::Linear { before, ahead, .. } = filler else { continue };
            let has_value = first_value(column).is_some();
            if has_value {
                *ahead = Ahead::Unknown;
            }
            if column.is_null(block.len() - 1)
                && matches!(ahead, Ahead::Unknown)
                && (has_value || before.is_some())
            {
                *ahead = Ahead::Never;
                open.push((index, ahead));
            }
        }
        let mut scout = (!open.is_empty()).then(|| self.input.clone());
        while let Some(input) = scout.as_mut().filter(|_| !open.is_empty())
            && let Some(later) = input.next(cx)?
        {
            cx.call.check()?;
            open.retain_mut(|(index, ahead)| {
                let Some(row) = first_value(&later.columns[*index]) else { return true };
                **ahead = Ahead::Found((later.times[row], later.columns[*index].get(row)));
                false
            });
        }
        Ok(())
    }
}

fn first_value(column: &Column) -> Option<usize> {
    column.kinds().iter().position(|&kind| kind != Kind::Absent)
}

impl Filler {
    fn fill(&mut self, column: &mut Column, times: &[i64], zone: &TimeZone) {
        let mut gap_start = 0;
        for row in 0..=times.len() {
            if row < times.len() && column.is_null(row) {
                continue;
            }
            let after = times.get(row).map(|&time| (time, column.get(row)));
            for (null, &time) in times.iter().enumerate().take(row).skip(gap_start) {
                self.value(time, after.as_ref(), zone).into_iter().for_each(|value| column.set(null, value));
            }
            if let (Self::Previous { before, .. } | Self::Linear { before, .. }, Some(_)) =
                (&mut *self, &after)
            {
                *before = after;
            }
            gap_start = row + 1;
        }
    }

    /// `after` ends the gap, if this block does.
    fn value(&self, time: i64, after: Option<&Known>, zone: &TimeZone) -> Option<Value> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Previous { max_age, before } => {
                let (then, value) = before.as_ref()?;
                let is_recent = max_age.is_none_or(|age| time.max(*then) <= age.after(time.min(*then), zone));
                is_recent.then(|| value.clone())
            }
            Self::Linear { data_type, before, ahead } => {
                let found = if let Ahead::Found(known) = ahead { Some(known) } else { None };
                between(before.as_ref()?, after.or(found)?, time, *data_type)
            }
        }
    }
}

fn between((start, from): &Known, (end, to): &Known, time: i64, data_type: DataType) -> Option<Value> {
    let (passed, length) = (i128::from(time.abs_diff(*start)), i128::from(end.abs_diff(*start).max(1)));
    if data_type.kind() == Kind::Int {
        let (from, to) = (whole(from)?, whole(to)?);
        return from
            .checked_add(to.checked_sub(from)?.checked_mul(passed)? / length)?
            .try_into()
            .ok()
            .map(Value::Int);
    }
    let (from, to) = (number(from)?, number(to)?);
    let float = from + (to - from) * (passed as f64 / length as f64);
    Some(Value::Float(if data_type == DataType::Float { widen(narrow(float)) } else { float }))
}
