//! What every part of a running query shares.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use annal_store::Store;

use crate::error::{Error, Result};
use crate::grid::Grid;
use crate::memory::Account;
use crate::notes::Notebook;
use crate::syntax::ast::{At, Shift};
use crate::workers::Workers;

/// About a millisecond of work on floats.
const POINTS_BETWEEN_CHECKS: usize = 200_000;

pub struct Context<'q> {
    pub store: &'q Store,
    pub workers: &'q Workers,
    pub account: Arc<Account>,
    pub notebook: Notebook,
    /// What `@ start()` and `@ end()` mean.
    pub span: [i64; 2],
    pub lookback: i64,
    pub subquery_step: i64,
    pub deadline: Option<Instant>,
    pub cancelled: Option<&'q AtomicBool>,
}

impl Context<'_> {
    /// Fails once the query should stop.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.is_some_and(|flag| flag.load(Relaxed)) {
            Err(Error::Cancelled)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::Timeout)
        } else {
            Ok(())
        }
    }

    /// The times that the steps of `grid` read at.
    pub fn shifted(&self, grid: Grid, shift: Shift) -> Grid {
        let pinned = |start| Grid { start, step: 0, ..grid };
        let grid = match shift.at {
            None => grid,
            Some(At::Start) => pinned(self.span[0]),
            Some(At::End) => pinned(self.span[1]),
            Some(At::Time(time)) => pinned(time),
        };
        Grid { start: grid.start - shift.offset, ..grid }
    }
}

/// Spaces the calls of [`Context::check`] in a loop whose turns may be short or long.
#[derive(Default)]
pub struct Pacer {
    points: usize,
}

impl Pacer {
    #[inline]
    pub fn worked(&mut self, points: usize, context: &Context) -> Result<()> {
        self.points += points;
        if self.points < POINTS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.points = 0;
        context.check()
    }
}
