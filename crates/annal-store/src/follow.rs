//! Follows writes as they are committed.
//!
//! A commit only notes which series and times it wrote. Each follower reads those back at its own pace, so
//! a slow one costs the writers nothing: it falls behind the notes, is told so, and starts over from the last values.

use std::collections::VecDeque;
use std::ops::ControlFlow::Break;
use std::sync::Arc;

use annal_model::{Samples, TimeRange, Timestamp};
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::ids::{IdSet, SeriesId, Track};
use crate::read::TimelineReader;
use crate::segment::Direction;
use crate::store::Store;
use crate::tree::{Point, Scope};

const SAMPLES_AN_UPDATE: usize = 8192;

type Rows = Arc<[(Track, Timestamp)]>;

/// What was written lately, while anybody follows.
#[derive(Default)]
pub(crate) struct Feed {
    commits: VecDeque<Rows>,
    /// How many commits came before those.
    forgotten: u64,
    rows: usize,
}

impl Feed {
    /// Each follower has a reference.
    pub fn is_followed(feed: &Arc<Mutex<Self>>) -> bool {
        Arc::strong_count(feed) > 1
    }

    pub fn note(feed: &Arc<Mutex<Self>>, batch: &Batch, max_rows: usize) {
        if Self::is_followed(feed) {
            let rows: Rows =
                batch.tracks.iter().copied().zip(batch.samples.times().iter().copied()).collect();
            feed.lock().add(rows, max_rows);
        }
    }

    pub fn add(&mut self, rows: Rows, max_rows: usize) {
        while self.rows > max_rows
            && let Some(oldest) = self.commits.pop_front()
        {
            (self.rows, self.forgotten) = (self.rows - Self::weight(&oldest), self.forgotten + 1);
        }
        self.rows += Self::weight(&rows);
        self.commits.push_back(rows);
    }

    /// Makes every follower start over, since some commit cannot be noted.
    pub fn skip(&mut self) {
        *self = Self { forgotten: self.end() + 1, ..Self::default() };
    }

    /// A commit takes about as much memory as four rows besides its own.
    fn weight(rows: &Rows) -> usize {
        rows.len() + 4
    }

    fn end(&self) -> u64 {
        self.forgotten + self.commits.len() as u64
    }
}

/// Gives the samples that are written to the series of a scope, new and renamed ones included.
pub struct Follower {
    feed: Arc<Mutex<Feed>>,
    /// The commit, and the row in it, to go on with.
    next: (u64, usize),
    scope: Scope,
    members: IdSet,
    /// The revision of the names, and the first id, that `members` does not know of.
    known: (u64, SeriesId),
    /// The series whose last value is still to be given.
    unshown: IdSet,
}

/// What a [`Follower`] has to tell.
#[derive(Debug, Default)]
pub struct Update {
    /// Whether it fell so far behind that it skipped samples. The last value of every series follows.
    pub has_gap: bool,
    /// Whether it stopped short of what was written before the call.
    pub has_more: bool,
    /// Samples in order of time, as they are stored now.
    pub series: Vec<(Point, Samples)>,
}

impl Store {
    /// Starts following the writes that are acknowledged from now on, if wanted after each series' last value.
    pub fn follow(&self, scope: Scope, with_last_values: bool) -> Result<Follower> {
        let feed = self.shared.feed.clone();
        let next = (feed.lock().end(), 0);
        let mut follower = Follower {
            feed,
            next,
            scope,
            members: IdSet::new(),
            known: (0, SeriesId::FIRST),
            unshown: IdSet::new(),
        };
        follower.find_members(self)?;
        if with_last_values {
            follower.unshown.clone_from(&follower.members);
        }
        Ok(follower)
    }
}

impl Follower {
    /// Whether [`Self::update`] has anything to look at. It does not block.
    pub fn is_behind(&self) -> bool {
        !self.unshown.is_empty() || self.next.0 < self.feed.lock().end()
    }

    /// The next few thousand samples at most, which may be none.
    pub fn update(&mut self, store: &Store) -> Result<Update> {
        let (has_gap, commits): (_, Vec<_>) = {
            let feed = self.feed.lock();
            let has_gap = self.next.0 < feed.forgotten;
            if has_gap {
                self.next = (feed.end(), 0);
            }
            (has_gap, Vec::from_iter(feed.commits.range((self.next.0 - feed.forgotten) as usize..).cloned()))
        };
        let end = self.next.0 + commits.len() as u64;
        self.update_members(store)?;
        if has_gap {
            self.unshown.clone_from(&self.members);
        }
        let series =
            if self.unshown.is_empty() { self.written(store, &commits)? } else { self.last_values(store)? };
        Ok(Update { has_gap, has_more: !self.unshown.is_empty() || self.next.0 < end, series })
    }

    fn find_members(&mut self, store: &Store) -> Result<()> {
        self.known = (store.shared.names.revision(), store.shared.catalog.next_id());
        self.members = store.ids_in(&self.scope)?;
        Ok(())
    }

    fn update_members(&mut self, store: &Store) -> Result<()> {
        if store.shared.names.revision() != self.known.0 {
            return self.find_members(store);
        }
        let next_id = store.shared.catalog.next_id();
        let new: Vec<_> =
            (std::mem::replace(&mut self.known.1, next_id).0..next_id.0).map(SeriesId).collect();
        for some in new.chunks(SAMPLES_AN_UPDATE) {
            let points = store.points_by_id(some)?;
            self.members
                .extend(points.iter().filter(|point| self.scope.contains(point)).map(|point| point.id.0));
        }
        Ok(())
    }

    fn last_values(&mut self, store: &Store) -> Result<Vec<(Point, Samples)>> {
        let ids: Vec<_> = self.unshown.iter().take(SAMPLES_AN_UPDATE).map(SeriesId).collect();
        self.unshown.remove_range(..=ids.last().map_or(0, |id| id.0));
        let until_now = TimeRange { first: Timestamp::MIN, last: Timestamp::now() };
        read_each(store, &ids, |reader, series, out| {
            if let Some(last) = reader.find(series, until_now, Direction::Backward, |_| true)? {
                out.push(last.time, last.value, last.quality);
            }
            Ok(())
        })
    }

    fn written(&mut self, store: &Store, commits: &[Rows]) -> Result<Vec<(Point, Samples)>> {
        let mut wanted = Vec::new();
        for rows in commits {
            while let Some(&(track, time)) =
                rows.get(self.next.1).filter(|_| wanted.len() < SAMPLES_AN_UPDATE)
            {
                wanted.extend(self.members.contains(track.0).then_some((track.series(), time)));
                self.next.1 += 1;
            }
            if self.next.1 < rows.len() {
                break;
            }
            self.next = (self.next.0 + 1, 0);
        }
        wanted.sort_unstable();
        wanted.dedup();
        let ids: Vec<_> = wanted.chunk_by(|a, b| a.0 == b.0).map(|rows| rows[0].0).collect();
        let mut run_samples = Samples::default();
        read_each(store, &ids, |reader, series, out| {
            let mut rows = &wanted
                [wanted.partition_point(|row| row.0 < series)..wanted.partition_point(|row| row.0 <= series)];
            // A run at a time, since years of other samples may lie between two of them.
            while let (Some(&(_, first)), Some(&(_, last))) = (rows.first(), rows.last()) {
                run_samples.clear();
                reader.scan(series, TimeRange { first, last }, Direction::Forward, |run| {
                    run.append_to(&mut run_samples).map(Break)
                })?;
                let end = run_samples.times().last().map_or(last, |&time| time);
                let passed;
                (passed, rows) = rows.split_at(rows.partition_point(|row| row.1 <= end));
                for row in passed.iter().filter_map(|row| run_samples.times().binary_search(&row.1).ok()) {
                    out.extend_from(&run_samples, row..row + 1);
                }
            }
            Ok(())
        })
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if Arc::strong_count(&self.feed) == 2 {
            let mut feed = self.feed.lock();
            *feed = Feed { forgotten: feed.end(), ..Feed::default() };
        }
    }
}

fn read_each(
    store: &Store,
    series: &[SeriesId],
    mut read: impl FnMut(&mut TimelineReader<'_>, SeriesId, &mut Samples) -> Result<(), Error>,
) -> Result<Vec<(Point, Samples)>> {
    let (timeline, mut all) = (store.timeline(), Vec::new());
    let mut reader = timeline.reader();
    for point in store.points_by_id(series)? {
        let mut samples = Samples::default();
        read(&mut reader, point.id, &mut samples)?;
        all.extend((!samples.is_empty()).then_some((point, samples)));
    }
    Ok(all)
}
