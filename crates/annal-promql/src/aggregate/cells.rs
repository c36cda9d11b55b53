//! Groups that keep one [`Fold`] a step.

use crate::column::{ABSENT, Strip, is_present, vectorised};
use crate::error::Result;
use crate::groups::Group;
use crate::notes::Notes;
use crate::statistics::Fold;
use crate::stream::Row;

pub struct Cells<F>(pub Strip<F>);

impl<F> Default for Cells<F> {
    fn default() -> Self {
        Self(Strip::default())
    }
}

impl<F: Fold> Group for Cells<F> {
    type Plan = ();

    fn add(&mut self, (): &(), row: &mut Row, _: usize, _: &mut Notes) -> Result<()> {
        let floats = &row.column.floats;
        let cells = self.0.cover(floats.steps(), F::EMPTY).iter_mut().zip(&floats.cells);
        vectorised(
            #[inline(always)]
            || {
                cells.for_each(|(cell, &value)| {
                    *cell = if is_present(value) { cell.add(value) } else { *cell }
                });
            },
        );
        Ok(())
    }

    fn merge(&mut self, (): &(), later: Self, _: &mut Notes) -> Result<()> {
        for (cell, &later) in self.0.cover(later.0.steps(), F::EMPTY).iter_mut().zip(&later.0.cells) {
            *cell = cell.merge(later);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

#[derive(Clone, Copy)]
pub struct Count(pub f64);

impl Fold for Count {
    const EMPTY: Self = Self(0.0);

    #[inline(always)]
    fn add(self, _: f64) -> Self {
        Self(self.0 + 1.0)
    }

    fn merge(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    fn value(self) -> f64 {
        if self.0 > 0.0 { self.0 } else { ABSENT }
    }
}

/// The value if there is exactly one, and otherwise NaN.
#[derive(Clone, Copy)]
pub struct Only(Option<f64>);

impl Fold for Only {
    const EMPTY: Self = Self(None);

    fn add(self, value: f64) -> Self {
        Self(Some(if self.0.is_some() { f64::NAN } else { value }))
    }

    fn merge(self, other: Self) -> Self {
        other.0.map_or(self, |value| self.add(value))
    }

    fn value(self) -> f64 {
        self.0.unwrap_or(f64::NAN)
    }
}
