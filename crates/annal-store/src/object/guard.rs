//! Keeps a write from replacing an object by accident.
//!
//! Invariant: from its decision to its commit, a write to a series of objects has a claim on each time that it
//! takes. Another write that needs to know about such a time waits, and then decides afresh.

use std::ops::ControlFlow::Break;

use annal_model::{Object, ObjectBody, Sample, Samples, TimeRange, Timestamp};
use parking_lot::{Condvar, Mutex};

use super::{ObjectSeries, as_object, hash};
use crate::batch::Batch;
use crate::error::{Error, Result};

use crate::ids::Track;
use crate::read::{Timeline, TimelineReader};
use crate::segment::Direction;
use crate::shared::Shared;

/// A look-up covers this much more than it must, for the sake of [`OnConflict::Next`].
const LOOK_AHEAD_NANOS: i64 = 4096;
/// The memory for more is given back after use.
const KEPT_CLAIMS: usize = 1 << 16;

/// What a write does with a row whose time holds an object with other bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// Fails as a whole with [`Error::Conflict`].
    #[default]
    Refuse,
    /// Replaces the object.
    Overwrite,
    /// Moves an object to the first nanosecond that has no sample, unless an equal object lies on the way.
    /// Any other value is refused.
    Next,
}

/// What became of an object in a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed {
    /// The time that it has.
    pub time: Timestamp,
    /// False if the same object was there already.
    pub is_new: bool,
    /// Its [hash](crate::Body::hash).
    pub hash: u128,
}

type Key = (Track, Timestamp);

#[derive(Default)]
pub(crate) struct Claims {
    taken: Mutex<foldhash::HashSet<Key>>,
    released: Condvar,
}

/// Holds claims until it is dropped.
pub(super) struct Held<'a> {
    claims: &'a Claims,
    keys: Vec<Key>,
}

impl Claims {
    /// Waits for the writes that have claimed any of these times, and keeps others out.
    pub(super) fn hold(&self, keys: Vec<Key>) -> Held<'_> {
        let mut taken = self.taken.lock();
        self.released.wait_while(&mut taken, |taken| keys.iter().any(|key| taken.contains(key)));
        taken.extend(&keys);
        Held { claims: self, keys }
    }
}

/// Where the rows of a write go.
pub(super) struct Verdict<'a> {
    _held: Held<'a>,
    /// How many series held objects when it was decided, and which rows were not theirs.
    object_series: u64,
    unguarded: Vec<Track>,
    /// For each row. Only an object has a hash.
    pub rows: Vec<Placed>,
}

impl Verdict<'_> {
    /// Whether the series that it took for plain still are.
    pub fn stands(&self, series: &ObjectSeries) -> bool {
        series.count() == self.object_series || !series.contains_any(&self.unguarded)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut taken = self.claims.taken.lock();
        self.keys.iter().for_each(|key| _ = taken.remove(key));
        if taken.is_empty() {
            taken.shrink_to(KEPT_CLAIMS);
        }
        self.claims.released.notify_all();
    }
}

/// The stored samples around the last time that was asked for.
struct Lookup<'a> {
    reader: TimelineReader<'a>,
    known: (Track, TimeRange),
    samples: Samples,
}

impl Lookup<'_> {
    /// No time after `last` is about to be asked for.
    fn at(&mut self, (track, time): Key, last: Timestamp) -> Result<Option<Sample>> {
        if self.known.0 != track || !self.known.1.contains(time) {
            let mut range =
                TimeRange { first: time, last: Timestamp(last.max(time).0.saturating_add(LOOK_AHEAD_NANOS)) };
            self.samples.clear();
            self.reader.scan(track.series(), range, Direction::Forward, |run| {
                range.last = run.span().last;
                run.append_stored(&mut self.samples).map(Break)
            })?;
            self.known = (track, range);
        }
        Ok(self.samples.times().binary_search(&time).ok().map(|row| self.samples.get(row)))
    }
}

fn hash_of(object: &Object, timeline: &Timeline) -> Result<u128> {
    match &object.body {
        ObjectBody::Inline(bytes) => Ok(hash(bytes)),
        ObjectBody::Packed { hash, .. } => Ok(*hash),
        ObjectBody::Sliced { .. } => timeline.open(object).map(|body| body.hash()),
    }
}

impl Shared {
    /// Decides where each row goes. Its series of objects must be among [`Self::object_series`].
    pub(super) fn guard(&self, batch: &Batch, on_conflict: OnConflict) -> Result<Verdict<'_>> {
        let (samples, mut rows) = (&batch.samples, Vec::with_capacity(batch.len()));
        for (row, &time) in samples.times().iter().enumerate() {
            let hash = match samples.compound(row).and_then(as_object).map(|object| &object.body) {
                Some(ObjectBody::Inline(bytes)) => hash(bytes),
                Some(ObjectBody::Packed { hash, .. }) => *hash,
                _ => 0,
            };
            rows.push(Placed { time, is_new: true, hash });
        }
        let object_series = self.object_series.count();
        let (mut order, unguarded): (Vec<_>, Vec<_>) =
            (0..batch.len()).partition(|&row| self.object_series.contains(batch.tracks[row]));
        let unguarded = unguarded.into_iter().map(|row| batch.tracks[row]).collect();
        order.sort_by_key(|&row| (batch.tracks[row], samples.times()[row]));
        let mut taken = self.claims.taken.lock();
        loop {
            let mut placed = rows.clone();
            if let Some(keys) = self.decide(batch, &order, on_conflict, &taken, &mut placed)? {
                taken.extend(keys.keys());
                let _held = Held { claims: &self.claims, keys: keys.into_keys().collect() };
                return Ok(Verdict { _held, object_series, unguarded, rows: placed });
            }
            self.claims.released.wait(&mut taken);
        }
    }

    /// Gives the times to claim, or nothing if it has met another write's claim.
    fn decide(
        &self,
        batch: &Batch,
        order: &[usize],
        on_conflict: OnConflict,
        taken: &foldhash::HashSet<Key>,
        rows: &mut [Placed],
    ) -> Result<Option<foldhash::HashMap<Key, usize>>> {
        let (timeline, samples) = (self.timeline(|_| {}), &batch.samples);
        let mut lookup = Lookup {
            reader: timeline.reader(),
            known: (Track(0), TimeRange::EMPTY),
            samples: Samples::default(),
        };

        let (mut keys, mut conflicts) = (foldhash::HashMap::<Key, usize>::default(), Vec::new());
        for series_rows in order.chunk_by(|&a, &b| batch.tracks[a] == batch.tracks[b]) {
            let (track, last) =
                (batch.tracks[series_rows[0]], samples.times()[series_rows[series_rows.len() - 1]]);
            for &row in series_rows {
                let new = samples.compound(row).and_then(as_object);
                let moves = on_conflict == OnConflict::Next && new.is_some();
                loop {
                    let key = (track, rows[row].time);
                    if taken.contains(&key) {
                        return Ok(None);
                    }
                    let earlier_row = keys.get(&key).copied();
                    let found = match earlier_row {
                        _ if on_conflict == OnConflict::Overwrite => None,
                        Some(earlier) => Some(samples.get(earlier)),
                        None => lookup.at(key, last)?,
                    };
                    let old =
                        found.as_ref().and_then(|found| Some((as_object(&found.value)?, found.quality)));
                    let mut has_same_bytes = false;
                    if let (Some(new), Some((old, quality))) = (new, old)
                        && new.body.size_bytes() == old.body.size_bytes()
                    {
                        let old_hash =
                            earlier_row.map_or_else(|| hash_of(old, &timeline), |it| Ok(rows[it].hash))?;
                        has_same_bytes = old_hash == rows[row].hash;
                        let is_described_alike =
                            (&new.content_type, &new.attributes, samples.tag(row).quality)
                                == (&old.content_type, &old.attributes, quality);
                        if has_same_bytes && is_described_alike {
                            // Sending an object again mends a copy that may be damaged.
                            rows[row].is_new = earlier_row.is_none() && is_suspect(old, &timeline);
                            break;
                        }
                    }
                    match key.1.0.checked_add(1).filter(|_| moves) {
                        Some(next) if found.is_some() => rows[row].time = Timestamp(next),
                        _ if old.is_some() && !has_same_bytes => {
                            conflicts.push((track.series(), key.1));
                            break;
                        }
                        _ => break,
                    }
                }
                if rows[row].is_new {
                    keys.insert((track, rows[row].time), row);
                }
            }
        }
        let Some(&(series, time)) = conflicts.first() else { return Ok(Some(keys)) };
        Err(Error::Conflict { series: self.catalog.view().name(series)?, time, all: conflicts })
    }
}

fn is_suspect(object: &Object, timeline: &Timeline) -> bool {
    let ObjectBody::Packed { pack, .. } = object.body else { return false };
    timeline.sources.pack(pack).is_none_or(|pack| pack.file.is_damaged() || pack.file.open_pack().is_err())
}
