//! Lists the series and labels of a selection from the indexes, reading samples only where those cannot tell.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use std::sync::Arc;

use annal_model::{Labels, METRIC_NAME, TimeRange, Timestamp};
use parking_lot::RwLock;

use super::{Reader, Selection};
use crate::catalog::Holders;
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, Track};
use crate::mount::IdMap;
use crate::segment::{Header, Segment, SliceReader};

/// Up to this many series, reading their labels is quicker than walking the index.
const FEW_SERIES: u64 = 2048;
/// After so many values of other series' labels, it pays to find out which names the selection's metrics have at all.
const MANY_MISSES: usize = 512;

/// The series of a [`Selection`] that have samples in its range, and their labels.
///
/// One that [holds](Reader::holds) counts from its first sample on. Deletes count exactly. A series also counts if the range lies in a pause inside one slice whose samples
/// are, on average, closer together than the range is long.
pub struct Listing<'a> {
    selection: &'a Selection,
    reader: Reader<'a>,
    segments: Vec<(&'a Segment, Arc<Header>)>,
    directory: SliceReader,
    /// Sets of tracks that had samples in the range, until any were deleted.
    sure: Vec<Arc<IdSet>>,
    /// Whether those include the tracks that run all through a segment.
    has_steady_tracks: bool,
    /// Series that a delete reaches, whose samples must be read.
    deleted_from: IdSet,
    /// What was found out about other series, one by one.
    counted: IdSet,
    rejected: IdSet,
    /// Those of its mounts, which it asks in place of directories.
    parts: Vec<(Listing<'a>, &'a RwLock<IdMap>)>,
}

/// What a [`Listing`] holds, in numbers.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// Its series.
    pub series: u64,
    /// Those of them with samples in the head.
    pub series_in_head: u64,
    /// The time span of the files and the head that they are in.
    pub span: TimeRange,
}

impl Selection {
    /// Starts listing its series and labels.
    pub fn listing(&self) -> Result<Listing<'_>> {
        let segments = self.sources.segments.iter().map(|segment| Ok((&**segment, segment.header()?)));
        let segments: Vec<_> = segments.collect::<Result<_>>()?;
        let mut deleted_from = IdSet::new();
        self.sources.tombstones.iter().for_each(|tombstone| deleted_from |= &tombstone.tracks);
        let inside = self.presences.iter().filter(|it| self.parts.is_empty() && self.range.covers(it.span));
        let sure = inside.map(|presence| self.alive_at(presence.tracks.clone(), presence.span.first));
        let parts = self.parts.iter().zip(&self.sources.mounts);
        let parts = parts.map(|(part, mount)| Ok((part.listing()?, &*mount.ids)));
        Ok(Listing {
            selection: self,
            reader: self.reader(),
            segments,
            directory: SliceReader::new(Access::Cached),
            sure: sure.collect::<Result<_>>()?,
            parts: parts.collect::<Result<_>>()?,
            has_steady_tracks: false,
            deleted_from,
            counted: IdSet::new(),
            rejected: IdSet::new(),
        })
    }

    /// Those of `tracks` whose samples at `time` have not expired.
    fn alive_at(&self, tracks: Arc<IdSet>, time: Timestamp) -> Result<Arc<IdSet>> {
        match &self.sources.expiry {
            Some(expiry) => expiry.alive_at(tracks, time),
            None => Ok(tracks),
        }
    }
}

impl Listing<'_> {
    /// Whether the series counts.
    pub fn contains(&mut self, series: SeriesId) -> Result<bool> {
        if let Some(counts) = self.at_a_glance(series)? {
            return Ok(counts);
        }
        let counts = (!self.deleted_from.contains(series.0) && self.is_shown_by_directories(series)?)
            || self.has_a_sample(series)?
            || self.reader.held(series, |_| true)?.is_some();
        if counts { &mut self.counted } else { &mut self.rejected }.insert(series.0);
        Ok(counts)
    }

    /// Whether the series counts, if the sets at hand can tell.
    fn at_a_glance(&mut self, series: SeriesId) -> Result<Option<bool>> {
        let (selection, id) = (self.selection, series.0);
        if !selection.matching.contains(id) || self.rejected.contains(id) {
            return Ok(Some(false));
        }
        if self.counted.contains(id)
            || (self.sure.iter().any(|it| it.contains(id)) && !self.deleted_from.contains(id))
        {
            return Ok(Some(true));
        }
        if !self.reader.holds(series)
            && !selection.presences.iter().any(|presence| presence.tracks.contains(id))
        {
            return Ok(Some(false));
        }
        if self.has_steady_tracks {
            Ok(None)
        } else {
            self.add_steady_tracks().and_then(|()| self.at_a_glance(series))
        }
    }

    /// The series to read the labels of, if they are few.
    fn few(&self) -> Option<IdSet> {
        let selection = self.selection;
        let near: u64 = selection.presences.iter().map(|presence| presence.tracks.len()).max().unwrap_or(0);
        let may_be_few = selection.matching.len().min(near) <= FEW_SERIES;
        may_be_few.then(|| selection.series()).filter(|series| series.len() <= FEW_SERIES).cloned()
    }

    /// The names of their labels, sorted.
    pub fn label_names(&mut self) -> Result<Vec<String>> {
        let mut names = BTreeSet::<String>::new();
        if let Some(few) = self.few() {
            for series in few.into_iter().map(SeriesId) {
                let new_names = self.reader.with_labels(series, |labels| {
                    let new = Labels::decode(labels).filter(|label| !names.contains(label.0));
                    new.map(|label| label.0.to_owned()).collect::<Vec<_>>()
                })?;
                if !new_names.is_empty() && self.contains(series)? {
                    names.extend(new_names);
                }
            }
        } else {
            let (selection, mut misses, mut possible) = (self.selection, 0, None::<BTreeSet<_>>);
            selection.catalog.visit_labels(None, |name, _, series| {
                if possible.as_ref().is_some_and(|possible| !possible.contains(name)) {
                    return Ok(Break(()));
                }
                if !names.contains(name) && !self.contains_any(series)? {
                    misses += usize::from(name != METRIC_NAME);
                    if misses > MANY_MISSES && possible.is_none() {
                        let metrics = self.label_values(METRIC_NAME)?;
                        possible =
                            Some(selection.catalog.possible_label_names(selection.series(), &metrics)?);
                    }
                    return Ok(Continue(()));
                }
                names.insert(name.to_owned());
                Ok(Break(()))
            })?;
        }
        Ok(names.into_iter().collect())
    }

    /// The values of their label `name`, sorted.
    pub fn label_values(&mut self, name: &str) -> Result<Vec<String>> {
        let mut values = Vec::<String>::new();
        if let Some(few) = self.few() {
            for series in few.into_iter().map(SeriesId) {
                let value = self.reader.with_labels(series, |labels| {
                    let (_, value) = Labels::decode(labels).find(|label| label.0 == name)?;
                    values.last().is_none_or(|last| last != value).then(|| value.to_owned())
                })?;
                if value.is_some() && self.contains(series)? {
                    values.extend(value);
                }
            }
        } else {
            values = self.values_from_index(name)?;
        }
        // Each table of the catalog gave a sorted run, which this sort merges.
        values.sort();
        values.dedup();
        Ok(values)
    }

    /// The values of their label `name`, sorted, each with the number of series that have it.
    pub fn label_counts(&mut self, name: &str) -> Result<Vec<(String, u64)>> {
        let counting = self.all()?;
        let mut counts = Vec::new();
        self.selection.catalog.visit_labels(Some(name), |_, value, series| {
            let count = counting.intersection_len(&series.all()?);
            counts.extend((count > 0).then(|| (value.to_owned(), count)));
            Ok(Continue(()))
        })?;
        counts.sort();
        counts.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            kept.1 += if is_same { later.1 } else { 0 };
            is_same
        });
        Ok(counts)
    }

    /// Counts them.
    pub fn totals(&mut self) -> Result<Totals> {
        let counting = self.all()?;
        let (mut span, mut in_head) = (TimeRange::EMPTY, IdSet::new());
        for presence in &self.selection.presences {
            span = span.hull(presence.span);
            if presence.is_head {
                in_head |= &counting & &*presence.tracks;
            }
        }
        for (part, ids) in &self.parts {
            for presence in part.selection.presences.iter().filter(|it| it.is_head) {
                in_head |= &counting & ids.read().all_to_union(&presence.tracks);
            }
        }
        Ok(Totals { series: counting.len(), series_in_head: in_head.len(), span })
    }

    /// Settles most of many series at once.
    fn add_steady_tracks(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_steady_tracks, true) {
            for (part, ids) in &mut self.parts {
                let sure = part.sure_among(part.selection.series())?;
                self.sure.push(Arc::new(ids.read().all_to_union(&sure)));
            }
            let range = self.selection.range;
            for (segment, header) in self.segments.iter().filter(|it| !range.covers(it.0.meta.span)) {
                if let Some(steady) = segment.steady_tracks(header, range)? {
                    self.sure
                        .push(self.selection.alive_at(steady, range.first.max(segment.meta.span.first))?);
                }
            }
        }
        Ok(())
    }

    /// Those of `series` that count at a glance.
    fn sure_among(&mut self, series: &IdSet) -> Result<IdSet> {
        self.add_steady_tracks()?;
        let sure = self.sure.iter().fold(IdSet::new(), |sure, tracks| sure | (series & &**tracks));
        Ok(sure - &self.deleted_from)
    }

    /// All that count.
    fn all(&mut self) -> Result<IdSet> {
        let series = self.selection.series();
        let sure = self.sure_among(series)?;
        (series - &sure).iter().try_for_each(|id| self.contains(SeriesId(id)).map(drop))?;
        Ok(sure | &self.counted)
    }

    /// A value's first series usually settles it. Those are tested in order of id, as the directories lie.
    fn values_from_index(&mut self, name: &str) -> Result<Vec<String>> {
        let catalog = &self.selection.catalog;
        let (mut values, mut untested) = (Vec::new(), Vec::new());
        for (value, witness) in catalog.label_witnesses(name)? {
            if witness.map_or(Ok(None), |series| self.at_a_glance(series))? != Some(true) {
                untested.push((witness, values.len()));
            }
            values.push(value);
        }
        untested.sort_unstable();
        let mut doubtful = foldhash::HashSet::default();
        for (witness, index) in untested {
            if !witness.map_or(Ok(false), |series| self.contains(series))? {
                doubtful.insert(std::mem::take(&mut values[index]));
            }
        }
        if !doubtful.is_empty() {
            values.retain(|value| !value.is_empty());
            catalog.visit_labels(Some(name), |_, value, holders| {
                if doubtful.contains(value) && self.contains_any(holders)? {
                    values.extend(doubtful.take(value));
                }
                Ok(Continue(()))
            })?;
        }
        Ok(values)
    }

    fn contains_any(&mut self, holders: &Holders) -> Result<bool> {
        if let Some(first) = holders.first()?
            && self.contains(first)?
        {
            return Ok(true);
        }
        let series = holders.all()? & self.selection.series();
        if !self.sure_among(&series)?.is_empty() {
            return Ok(true);
        }
        for id in series {
            if self.contains(SeriesId(id))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_shown_by_directories(&mut self, series: SeriesId) -> Result<bool> {
        let (selection, track) = (self.selection, Track::samples(series));
        for (part, ids) in &mut self.parts {
            let own = ids.read().to_writer(track);
            if own.map_or(Ok(false), |own| part.contains(own.series()))? {
                return Ok(true);
            }
        }
        let unexpired =
            selection.sources.expiry.as_ref().map(|expiry| expiry.unexpired(series, selection.range));
        let (range, mut shown) = (unexpired.unwrap_or(Ok(selection.range))?, false);
        if range.is_empty() {
            return Ok(false);
        }
        for head in &selection.sources.heads {
            if let Some(([first, last], count)) = head.read().open_chunk_ends(track) {
                shown |= reaches_into(TimeRange { first, last }, count.into(), range);
            }
        }
        for (segment, header) in self.segments.iter().rev() {
            if !shown && header.tracks.contains(track.0) {
                self.directory.find(segment, header, track, range, |entry| {
                    shown = reaches_into(entry.clock.span, entry.clock.count.into(), range);
                    !shown
                })?;
            }
        }
        Ok(shown)
    }

    fn has_a_sample(&mut self, series: SeriesId) -> Result<bool> {
        // The scan is stopped at its first run by an error without a cause.
        match self.reader.scan(series, |_| Err(None::<Error>)) {
            Ok(()) => Ok(false),
            Err(None) => Ok(true),
            Err(Some(error)) => Err(error),
        }
    }
}

/// Whether `count` samples, of which two are at the ends of `span`, are taken to have one in `range`.
fn reaches_into(span: TimeRange, count: u64, range: TimeRange) -> bool {
    range.contains(span.first)
        || range.contains(span.last)
        || (span.covers(range)
            && span.length_nanos() / count.saturating_sub(1).max(1) <= range.length_nanos())
}
