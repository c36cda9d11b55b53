//! Gathers the series and samples of one parcel: from the latest commits, or from segments.

use std::collections::HashSet;
use std::sync::Arc;

use annal_codec::raw::put_value;
use annal_model::{Labels, Object, ObjectBody, Sample, Samples, Settings, TimeRange, Timestamp, Value};
use bytes::Bytes;

use super::parcel::Introduction;
use super::position::{FIRST_PLACE, Place, Position};
use super::recent::Commit;
use super::selection::Placer;
use super::skipped::Shortfall;
use super::slices::{self, SliceWriter};
use crate::batch::Batch;
use crate::catalog::encode_settings;
use crate::commit::split_write;
use crate::error::{Error, Remedy, Result};
use crate::file::{Access, ReadBuffer};
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::log::RecordKind;
use crate::object::{Body, LONG_TEXT, with_body};
use crate::read::{Merger, Sources};
use crate::segment::Segments;
use crate::store::Store;
use crate::tombstone::Tombstone;
use crate::tree::Scope;

/// A larger object or text is streamed after the parcel, as is any that lies in a pack.
const MAX_INLINE_BYTES: u64 = 256 << 10;
/// Streamed bytes weigh this many times less, since they take no memory.
const STREAMED_DISCOUNT: u64 = 32;
/// What looking a series up weighs, even if it is not selected. It keeps the lists of a parcel short.
const SERIES_WEIGHT: u64 = 32;
const SERIES_AT_ONCE: usize = 1024;
/// Segments are read together, so that a series costs less, up to this many.
const SEGMENTS_AT_ONCE: usize = 16;
const SOUND: &str = "a commit that was applied decodes";

/// What an outbox knows of series, and so need not look up again.
#[derive(Default)]
pub(super) struct Known {
    /// The peer knows their ids.
    pub introduced: IdSet,
    /// They are outside the selection, or dropped.
    pub excluded: IdSet,
    /// Objects whose bytes are damaged.
    pub unreadable: HashSet<Place>,
}

#[derive(Default)]
pub(super) struct Gathered {
    pub series: Vec<Introduction>,
    pub introduced: IdSet,
    pub slices: SliceWriter,
    pub rows: Batch,
    pub bodies: Vec<(Place, Body)>,
    pub unreadable: Shortfall,
}

pub(super) struct Gathering<'a> {
    store: &'a Store,
    known: &'a mut Known,
    placer: Placer<'a>,
    pub out: Gathered,
    /// About the length before compression, of all but the slices.
    weight: u64,
    full_weight: u64,
    buffer: ReadBuffer,
    scratch: Vec<u8>,
}

/// Why a scan ends early.
enum Stop {
    FullAt(Timestamp),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The last commit that is in the segments.
pub(super) fn flushed_sequence(sources: &Sources) -> Sequence {
    Sequence(sources.heads[0].read().first_sequence.0 - 1)
}

impl<'a> Gathering<'a> {
    pub fn new(store: &'a Store, scope: Option<&'a Scope>, known: &'a mut Known, full_weight: u64) -> Self {
        let (placer, (out, buffer, scratch)) = (Placer::new(store, scope), Default::default());
        Self { store, known, placer, out, weight: 0, full_weight, buffer, scratch }
    }

    pub fn is_full(&self) -> bool {
        let SliceWriter { bytes, slices, samples, .. } = &self.out.slices;
        self.weight + bytes.len() as u64 >= self.full_weight
            || *slices >= slices::MAX_SLICES / 2
            || *samples >= slices::MAX_SAMPLES / 4
    }

    /// Introduces those of these series that are selected.
    fn introduce(&mut self, ids: IdSet, resettled: &IdSet) -> Result<()> {
        let ids = ids - &self.known.excluded;
        if ids.is_empty() {
            return Ok(());
        }
        self.weight += SERIES_WEIGHT * ids.len();
        let view = self.store.shared.catalog.view();
        let (mut names, mut entries) = (view.label_reader(Access::Cached), view.entry_reader());
        for id in view.roster(&ids)?.defined.into_iter().map(SeriesId) {
            let Some(labels) = names.read(id, Labels::from_encoded)? else { continue };
            if self.placer.selects(&labels)? {
                let (labels, settings) =
                    (self.placer.in_order(&labels)?, Settings { source: None, ..entries.settings(id)? });
                self.weight += (labels.len() + encode_settings(&settings).len()) as u64;
                // Empty settings clear those that the peer has.
                let settings =
                    (resettled.contains(id.0) || settings != Settings::default()).then_some(settings);
                self.out.introduced.insert(id.0);
                self.out.series.push(Introduction { id, labels, settings });
            }
        }
        self.known.excluded |= ids - &self.out.introduced;
        Ok(())
    }

    fn strangers(&self, series: IdSet) -> IdSet {
        series - &self.known.introduced - &self.out.introduced - &self.known.excluded
    }

    /// Adds the new series, in the order that gave their labels positions, and those whose settings have changed.
    pub fn add_series(&mut self, at: &mut Position) -> Result<()> {
        let next_id = self.store.shared.catalog.next_id();
        while !self.is_full() && (at.series < next_id || !at.resettled.is_empty()) {
            let some: IdSet = if at.series < next_id {
                let first = at.series.0;
                at.series = SeriesId(next_id.0.min(first + SERIES_AT_ONCE as u64));
                (first..at.series.0).collect()
            } else {
                at.resettled.iter().take(SERIES_AT_ONCE).collect()
            };
            let resettled = &some & &at.resettled;
            at.resettled -= &resettled;
            self.introduce(some, &resettled)?;
        }
        Ok(())
    }

    /// Damage must not hold up all that comes after it.
    fn unless_damaged<T>(&mut self, samples: u64, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(error) if error.remedy() == Remedy::Repair => {
                self.out.unreadable.add(samples, || error.to_string());
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn push(
        &mut self,
        track: Track,
        Sample { time, mut value, quality }: Sample,
        sources: &Sources,
    ) -> Result<()> {
        if let Value::Text(text) = &value
            && text.len() as u64 > MAX_INLINE_BYTES
        {
            let body = ObjectBody::Inline(Bytes::copy_from_slice(text.as_bytes()));
            value = Value::Object(Arc::new(Object {
                content_type: LONG_TEXT.into(),
                attributes: Vec::new(),
                body,
            }));
        }
        if let Value::Object(object) = &value {
            if self.known.unreadable.contains(&(track, time)) {
                return Ok(());
            }
            let opened = sources.open(&object.body, Access::Sequential, &mut self.buffer);
            let Some(body) = self.unless_damaged(1, opened)? else { return Ok(()) };
            let (size_bytes, is_packed) =
                (body.size_bytes(), matches!(object.body, ObjectBody::Packed { .. }));
            value = if is_packed || size_bytes > MAX_INLINE_BYTES {
                self.weight += if is_packed { size_bytes / STREAMED_DISCOUNT } else { size_bytes };
                let streamed = ObjectBody::Packed { pack: 0, ordinal: 0, size_bytes, hash: body.hash() };
                self.out.bodies.push(((track, time), body));
                with_body(object, streamed)
            } else {
                with_body(object, ObjectBody::Inline(body.read_all()?))
            };
        }
        self.scratch.clear();
        put_value(&mut self.scratch, &value);
        self.weight += 8 + self.scratch.len() as u64;
        self.out.rows.push(track.series(), time, value, quality);
        Ok(())
    }

    /// Adds whole commits, less what later ones delete, and gives the last that it added.
    pub fn add_commits(
        &mut self,
        [commits, later]: [Vec<Arc<Commit>>; 2],
        sources: &Sources,
    ) -> Result<Option<Sequence>> {
        let deletes = commits.iter().chain(&later).filter(|commit| commit.kind == RecordKind::Delete);
        let deletes: Vec<_> =
            deletes.map(|it| Tombstone::decode(it.sequence, &it.payload).expect(SOUND)).collect();
        let flushed = flushed_sequence(sources);
        let (mut batch, mut times, mut last) = (Batch::default(), Vec::new(), None);
        for commit in &commits {
            if self.is_full() {
                break;
            }
            if commit.kind != RecordKind::Delete {
                let (_, rows) =
                    split_write(&commit.payload, commit.kind == RecordKind::Objects).expect(SOUND);
                batch.decode(rows, &mut times).expect(SOUND);
                let later = &deletes[deletes.partition_point(|it| it.sequence < commit.sequence)..];
                if !self.add_batch(&batch, commit.sequence <= flushed, later, sources)? {
                    break;
                }
            }
            last = Some(commit.sequence);
        }
        Ok(last)
    }

    /// Gives false if the series that it must introduce first do not fit.
    fn add_batch(
        &mut self,
        batch: &Batch,
        is_flushed: bool,
        later: &[Tombstone],
        sources: &Sources,
    ) -> Result<bool> {
        let mut tracks = IdSet::new();
        for run in batch.tracks.chunk_by(|a, b| b.0.wrapping_sub(a.0) <= 1) {
            tracks.insert_range(run[0].0..=run[run.len() - 1].0);
        }
        let series = Track::series_of(&tracks);
        for some in Vec::from_iter(self.strangers(series.clone())).chunks(SERIES_AT_ONCE) {
            if self.is_full() {
                return Ok(false);
            }
            self.introduce(some.iter().collect(), &IdSet::new())?;
        }
        let later = Vec::from_iter(later.iter().filter(|delete| !delete.tracks.is_disjoint(&tracks)));
        let excluded = series & &self.known.excluded;
        if later.is_empty() && excluded.is_empty() && batch.samples.compounds().is_empty() {
            self.weight += 8 * batch.len() as u64;
            self.out.rows.tracks.extend_from_slice(&batch.tracks);
            self.out.rows.samples.extend_from(&batch.samples, 0..batch.len());
            return Ok(true);
        }
        for (row, &track) in
            batch.tracks.iter().enumerate().filter(|(_, it)| !excluded.contains(it.series().0))
        {
            let sample = batch.samples.get(row);
            let instant = TimeRange { first: sample.time, last: sample.time };
            if later
                .iter()
                .any(|delete| delete.tracks.contains(track.0) && delete.covers_track(track, instant))
            {
                continue;
            }
            match &sample.value {
                // If it was replaced or has expired, its bytes may be gone. What stands in its place is sent.
                Value::Object(it) if is_flushed && matches!(it.body, ObjectBody::Packed { .. }) => {
                    let mut current = Samples::default();
                    let read = Merger::new(sources, Access::Once)
                        .scan(track, instant, |run| run.append_stored(&mut current));
                    self.unless_damaged(1, read)?;
                    current.iter().try_for_each(|sample| self.push(track, sample, sources))?;
                }
                _ => self.push(track, sample, sources)?,
            }
        }
        Ok(true)
    }

    /// Adds what these tracks have from a place on. If that fills the parcel, it gives the place to go on from.
    pub fn add_tracks(&mut self, sources: &Sources, mut tracks: IdSet, from: Place) -> Result<Option<Place>> {
        tracks.remove_range(..from.0.0);
        let (mut merger, mut others, mut tracks) =
            (Merger::new(sources, Access::Sequential), Samples::default(), tracks.into_iter());
        let start = |track| if track == from.0 { from.1 } else { Timestamp::MIN };
        while let some @ [first, ..] = &Vec::from_iter(tracks.by_ref().take(SERIES_AT_ONCE).map(Track))[..] {
            if self.is_full() {
                return Ok(Some((*first, start(*first))));
            }
            let before = self.weight;
            self.introduce(
                self.strangers(some.iter().map(|track| track.series().0).collect()),
                &IdSet::new(),
            )?;
            // Some samples must follow however heavy their names are, or a peer that forgets names would get none.
            if self.is_full() && self.out.rows.is_empty() && self.out.slices.bytes.is_empty() {
                self.full_weight += self.weight - before;
            }
            for &track in some {
                if self.known.excluded.contains(track.series().0) {
                    continue;
                }
                let scanned =
                    merger.scan(track, TimeRange { first: start(track), ..TimeRange::ALL }, |run| {
                        let count = run.count() as u64;
                        if self.is_full() {
                            return Err(Stop::FullAt(run.span().first));
                        }
                        let added = match self.store.shared.object_series.contains(track) {
                            true => run.append_stored(&mut others),
                            false => self.out.slices.add(track.series(), run, &mut others),
                        };
                        self.unless_damaged(count, added)?;
                        for sample in std::mem::take(&mut others).iter() {
                            if self.is_full() {
                                return Err(Stop::FullAt(sample.time));
                            }
                            self.push(track, sample, sources)?;
                        }
                        Ok(())
                    });
                match scanned {
                    Ok(()) => {}
                    Err(Stop::FullAt(time)) => return Ok(Some((track, time))),
                    Err(Stop::Failed(error)) => _ = self.unless_damaged::<()>(1, Err(error))?,
                }
            }
        }
        Ok(None)
    }

    /// Adds from the segments that come after a position, and moves that on. They hold the commits up to `flushed`.
    pub fn add_segments(&mut self, all: &Sources, flushed: Sequence, at: &mut Position) -> Result<()> {
        let newer = &all.segments[all.segments.partition_point(|it| it.meta.last_sequence <= at.sequence)..];
        if at.goal <= at.sequence {
            at.goal = newer.get(SEGMENTS_AT_ONCE).map_or(flushed, |segment| segment.meta.last_sequence);
            at.place = FIRST_PLACE;
        }
        let (mut segments, mut tracks) = (Vec::new(), IdSet::new());
        for segment in newer.iter().take_while(|segment| segment.meta.last_sequence <= at.goal) {
            let unsent = if at.place == FIRST_PLACE { segment.meta.samples } else { 0 };
            if let Some(header) = self.unless_damaged(unsent, segment.header())? {
                tracks |= &*header.tracks;
                segments.push(segment.clone());
            }
        }
        let sources = Sources { segments: Segments::new(segments), heads: Vec::new(), ..all.clone() };
        match self.add_tracks(&sources, tracks, at.place)? {
            Some(place) => at.place = place,
            // A merge may have taken some of these samples into a newer segment, if there is one.
            None => (at.sequence, at.is_exact) = (at.goal, at.goal == flushed),
        }
        Ok(())
    }
}
