//! Lists the series and labels of a selection from the indexes, reading samples only where those cannot tell.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use std::sync::Arc;

use annal_model::{Labels, TimeRange};

use super::{Reader, Selection};
use crate::catalog::Holders;
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, Track};
use crate::segment::{Header, Segment, SliceReader};

/// Up to this many series, reading their labels is quicker than walking the index.
const FEW_SERIES: u64 = 2048;

/// The series of a [`Selection`] that have samples in its range, and their labels.
///
/// One that [holds](Reader::holds) counts from its first sample on. Deletes count exactly. A series also counts if the range lies in a pause inside one slice whose samples
/// are, on average, closer together than the range is long.
pub struct Listing<'a> {
    reader: Reader<'a>,
    segments: Vec<(&'a Segment, Arc<Header>)>,
    directory: SliceReader,
    /// Known to count.
    certain: IdSet,
    /// Not yet known not to count. Includes the certain.
    possible: IdSet,
    /// Series that a delete reaches, whose samples must be read.
    deleted_from: IdSet,
    /// Whether the certain include those that run all through a segment.
    has_steady_series: bool,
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
        let (mut certain, mut deleted_from) = (IdSet::new(), IdSet::new());
        self.visit_sources(&segments, |span, tracks| {
            if self.range.covers(span) {
                certain |= tracks & &self.series;
            }
        });
        self.sources.tombstones.iter().for_each(|tombstone| deleted_from |= &tombstone.tracks);
        Ok(Listing {
            reader: self.reader(),
            segments,
            directory: SliceReader::new(Access::Cached),
            certain: certain - &deleted_from,
            possible: self.series.clone(),
            deleted_from,
            has_steady_series: false,
        })
    }

    fn visit_sources(&self, segments: &[(&Segment, Arc<Header>)], mut visit: impl FnMut(TimeRange, &IdSet)) {
        segments.iter().for_each(|(segment, header)| visit(segment.meta.span, &header.tracks));
        self.sources
            .heads
            .iter()
            .map(|head| head.read())
            .for_each(|head| visit(head.census.span, &head.tracks));
    }
}

impl Listing<'_> {
    /// Whether the series counts.
    pub fn contains(&mut self, series: SeriesId) -> Result<bool> {
        if self.certain.contains(series.0) {
            return Ok(true);
        }
        if !self.possible.contains(series.0) {
            return Ok(false);
        }
        if !self.has_steady_series {
            return self.add_steady_series().and_then(|()| self.contains(series));
        }
        let counts = (!self.deleted_from.contains(series.0) && self.is_shown_by_directories(series)?)
            || self.has_a_sample(series)?
            || self.reader.held(series, |_| true)?.is_some();
        if counts {
            self.certain.insert(series.0);
        } else {
            self.possible.remove(series.0);
        }
        Ok(counts)
    }

    /// The names of their labels, sorted.
    pub fn label_names(&mut self) -> Result<Vec<String>> {
        let mut names = BTreeSet::<String>::new();
        if self.possible.len() <= FEW_SERIES {
            for series in self.possible.clone().into_iter().map(SeriesId) {
                let new_names = self.reader.with_labels(series, |labels| {
                    let new = Labels::decode(labels).filter(|label| !names.contains(label.0));
                    new.map(|label| label.0.to_owned()).collect::<Vec<_>>()
                })?;
                if !new_names.is_empty() && self.contains(series)? {
                    names.extend(new_names);
                }
            }
        } else {
            let selection = self.reader.selection;
            selection.catalog.visit_labels(None, |name, _, series| {
                if !names.contains(name) && !self.contains_any(series)? {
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
        if self.possible.len() <= FEW_SERIES {
            for series in self.possible.clone().into_iter().map(SeriesId) {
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
        self.settle()?;
        let mut counts = Vec::new();
        self.reader.selection.catalog.visit_labels(Some(name), |_, value, series| {
            let count = self.certain.intersection_len(&series.all()?);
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
        self.settle()?;
        let (selection, mut span, mut in_head) = (self.reader.selection, TimeRange::EMPTY, IdSet::new());
        selection.visit_sources(&self.segments, |source_span, _| span = span.hull(source_span));
        selection.sources.heads.iter().for_each(|head| in_head |= &head.read().tracks & &self.certain);
        Ok(Totals { series: self.certain.len(), series_in_head: in_head.len(), span })
    }

    /// Settles most of many series at once.
    fn add_steady_series(&mut self) -> Result<()> {
        self.has_steady_series = true;
        let selection = self.reader.selection;
        for (segment, header) in self.segments.iter().filter(|it| !selection.range.covers(it.0.meta.span)) {
            if let Some(steady) = segment.steady_tracks(header, selection.range)? {
                self.certain |= (&*steady & &self.possible) - &self.deleted_from;
            }
        }
        Ok(())
    }

    /// Makes the certain and the possible series the same.
    fn settle(&mut self) -> Result<()> {
        (&self.possible - &self.certain).iter().try_for_each(|id| self.contains(SeriesId(id)).map(drop))
    }

    /// A value's first series usually settles it. Those are tested in order of id, as the directories lie.
    fn values_from_index(&mut self, name: &str) -> Result<Vec<String>> {
        self.add_steady_series()?;
        let catalog = &self.reader.selection.catalog;
        let all_count = self.certain.len() == catalog.series_count() && catalog.voided()?.is_empty();
        let (mut values, mut untested) = (Vec::new(), Vec::new());
        catalog.visit_labels(Some(name), |_, value, holders| {
            if all_count {
                values.push(value.to_owned());
                return Ok(Continue(()));
            }
            let Some(first) = holders.first()? else { return Ok(Continue(())) };
            if !self.certain.contains(first.0) {
                if self.possible.contains(first.0) {
                    untested.push((first, values.len()));
                } else if !self.contains_any(holders)? {
                    return Ok(Continue(()));
                }
            }
            values.push(value.to_owned());
            Ok(Continue(()))
        })?;
        untested.sort_unstable();
        let mut doubtful = foldhash::HashSet::default();
        for (first, index) in untested {
            if !self.contains(first)? {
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
        let series = holders.all()?;
        if !self.certain.is_disjoint(&series) {
            return Ok(true);
        }
        for id in series & &self.possible {
            if self.contains(SeriesId(id))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_shown_by_directories(&mut self, series: SeriesId) -> Result<bool> {
        let (selection, track) = (self.reader.selection, Track::samples(series));
        let (range, mut shown) = (selection.range, false);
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
