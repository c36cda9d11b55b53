//! Reads single series from any time on, in either direction, at a cost that follows what is visited.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use annal_model::{Sample, Samples, TimeRange, Timestamp};

use super::merge::{Merger, Sources};
use super::run::Run;
use crate::error::{Error, Result};
use crate::file::Access;
use crate::head::Head;
use crate::ids::{SeriesId, Track};
use crate::mount::Mounted;
use crate::retention::{Expiry, Policy, Reading};
use crate::segment::Direction;
use crate::shared::Shared;

/// A forward scan looks ahead by this many slices at most, and by fewer until it has gone on for a while.
const MAX_SLICES_AHEAD: usize = 4096;

/// A hold on all files of one moment. It shows every write and delete that was acknowledged before
/// [`Store::timeline`](crate::Store::timeline), and perhaps later writes.
pub struct Timeline {
    pub(crate) sources: Sources,
}

/// Reads a [`Timeline`], quickest in order of id.
pub struct TimelineReader<'a> {
    pub(super) merger: Merger<'a>,
    samples: Samples,
}

/// Why a scan ends early.
enum Stop<E> {
    Wanted,
    Failed(E),
}

impl<E: From<Error>> From<Error> for Stop<E> {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl Shared {
    /// `visit` sees each head at the very moment at which its deletes are taken.
    pub fn timeline(&self, visit: impl FnMut(&Head)) -> Timeline {
        let mut timeline = self.own_timeline(visit);
        let offer = |mount: &Mounted| mount.offer(mount.shared.own_timeline(|_| {}).sources);
        timeline.sources.mounts = self.mounts.all().iter().map(offer).collect();
        timeline
    }

    pub(super) fn own_timeline(&self, visit: impl FnMut(&Head)) -> Timeline {
        let mut sources = self.sources(visit);
        let policy = self.retention.policy();
        if !policy.lengths.is_empty() {
            let (reading, catalog) = (self.retention.clock.read(None), self.catalog.view());
            sources.expiry =
                Some(Arc::new(Expiry::new(policy, reading, Timestamp::MIN, catalog, sources.clone())));
        }
        Timeline { sources }
    }

    pub fn expiry(&self, policy: Arc<Policy>, reading: Reading, horizon: Timestamp) -> Expiry {
        Expiry::new(policy, reading, horizon, self.catalog.view(), self.sources(|_| {}))
    }

    fn sources(&self, mut visit: impl FnMut(&Head)) -> Sources {
        let view = self.view();
        let mut tombstones = view.tombstones.clone();
        for head in view.heads.iter().map(|head| head.read()) {
            tombstones.extend_from_slice(&head.tombstones);
            visit(&head);
        }
        Sources {
            segments: view.segments.clone(),
            packs: view.packs.clone(),
            heads: view.heads.clone(),
            tombstones,
            ..Sources::default()
        }
    }
}

impl Timeline {
    /// Makes a reader. Each thread needs its own.
    pub fn reader(&self) -> TimelineReader<'_> {
        TimelineReader::new(&self.sources)
    }
}

impl<'a> TimelineReader<'a> {
    pub(crate) fn new(sources: &'a Sources) -> Self {
        Self { merger: Merger::new(sources, Access::Cached), samples: Samples::default() }
    }

    /// Visits a series' samples in `range` a run at a time, until `visit` breaks. The runs come in the
    /// given direction; the samples inside a run always ascend.
    pub fn scan<E: From<Error>>(
        &mut self,
        series: SeriesId,
        range: TimeRange,
        direction: Direction,
        visit: impl FnMut(Run<'_, 'a>) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.scan_track(Track::samples(series), range, direction, visit)
    }

    pub(crate) fn scan_track<E: From<Error>>(
        &mut self,
        track: Track,
        range: TimeRange,
        direction: Direction,
        mut visit: impl FnMut(Run<'_, 'a>) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let (mut rest, mut slices) = (direction.orient(range), 1);
        let mut visit = |run: Run<'_, 'a>| match visit(run) {
            Ok(Continue(())) => Ok(()),
            Ok(Break(())) => Err(Stop::Wanted),
            Err(error) => Err(Stop::Failed(error)),
        };
        while !rest.is_empty()
            && let Some(stretch) =
                self.merger.next_stretch(track, direction.orient(rest), direction, slices)?
        {
            let scanned = match direction {
                Direction::Forward => {
                    slices = MAX_SLICES_AHEAD.min(slices * 8);
                    self.merger.scan(track, stretch, &mut visit)
                }
                Direction::Backward => self.merger.scan_as_one(track, stretch, &mut visit),
            };
            match (scanned, direction.orient(stretch).last.0.checked_add(1)) {
                (Ok(()), Some(next)) => rest.first = Timestamp(next),
                (Err(Stop::Failed(error)), _) => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    /// The first sample in `range` that passes, going in the given direction.
    pub fn find(
        &mut self,
        series: SeriesId,
        range: TimeRange,
        direction: Direction,
        mut passes: impl FnMut(&Sample) -> bool,
    ) -> Result<Option<Sample>> {
        let (mut samples, mut found) = (std::mem::take(&mut self.samples), None);
        self.scan(series, range, direction, |mut run| {
            let is_forward = direction == Direction::Forward;
            let nearest = run.summary()?.map(|summary| if is_forward { summary.first } else { summary.last });
            found = nearest.filter(&mut passes);
            if found.is_none() {
                samples.clear();
                run.append_to(&mut samples)?;
                found = direction.find(&samples, &mut passes);
            }
            Ok::<_, Error>(if found.is_some() { Break(()) } else { Continue(()) })
        })?;
        self.samples = samples;
        Ok(found)
    }
}
