//! Takes the series that retention has left empty out of the catalog.
//!
//! Invariant: no write to a retired series is acknowledged. A writer that still had its id is told to try again,
//! and then starts a new series.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use annal_model::TimeRange;
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::head::Head;
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::shared::{Shared, View};

/// One change to the catalog drops at most this many.
const SERIES_AT_ONCE: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Retired {
    state: Mutex<State>,
    /// Whether a write has ever reached a retired series. Until then, writers need not check their rows.
    has_strays: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Those of this process.
    tracks: IdSet,
    /// Changes whenever the head gains a track.
    watched: (Sequence, u64, usize),
}

impl Retired {
    /// Called after each group of commits, before its writers are answered.
    pub fn watch(&self, head: &Head) {
        let (mut state, watched) =
            (self.state.lock(), (head.first_sequence, head.tracks.len(), head.tombstones.len()));
        if std::mem::replace(&mut state.watched, watched) != watched
            && !state.tracks.is_disjoint(&head.tracks)
        {
            self.has_strays.store(true, SeqCst);
        }
    }
}

/// Leaves out the series that have anything in a head, or in a segment with commits after `since`.
fn keep_empty(series: &mut IdSet, view: &View, since: Sequence) -> Result<()> {
    view.heads.iter().for_each(|head| *series -= Track::series_of(&head.read().tracks));
    for segment in view.segments.iter().rev().take_while(|segment| segment.meta.last_sequence > since) {
        if series.is_empty() {
            break;
        }
        *series -= Track::series_of(&segment.header()?.tracks);
    }
    Ok(())
}

impl Shared {
    pub(super) fn retire_empty_series(&self, mut candidates: IdSet) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let (since, view) = (self.manifest().flushed_sequence, self.view());
        keep_empty(&mut candidates, &view, Sequence(0))?;
        drop(view);
        let (mut candidates, _loan) = (candidates.iter().peekable(), self.borrow_room());
        while candidates.peek().is_some() {
            self.wait_for_room_in_catalog()?;
            let mut writer = self.catalog.writer();
            let mut empty = writer.view.roster(&candidates.by_ref().take(SERIES_AT_ONCE).collect())?.defined;
            // No commit comes between the last look and the mark.
            let log = self.committer.log.lock();
            keep_empty(&mut empty, &self.view(), since)?;
            let mut retired = self.maintenance.retired.state.lock();
            retired.tracks |= Track::all_of(&empty);
            retired.tracks.optimize();
            drop((retired, log));
            writer.rename(empty.iter().map(|id| (SeriesId(id), "")).collect())?;
            self.names.forget(&empty);
            drop(writer);
            self.commit(None)?;
        }
        Ok(())
    }

    /// Follows the commit of `batch`.
    pub fn refuse_strays(&self, batch: &Batch) -> Result<()> {
        let retired = &self.maintenance.retired;
        if !retired.has_strays.load(SeqCst) {
            return Ok(());
        }
        let state = retired.state.lock();
        let strays: IdSet =
            batch.tracks.iter().map(|track| track.0).filter(|&id| state.tracks.contains(id)).collect();
        drop(state);
        if strays.is_empty() {
            Ok(())
        } else {
            self.delete_range(strays, TimeRange::ALL).and(Err(Error::Retired))
        }
    }
}
