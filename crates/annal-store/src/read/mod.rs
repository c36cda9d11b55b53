//! The one read call: selectors and a time range in, and each series' labels and samples out.

mod listing;
mod merge;

use std::sync::{Arc, OnceLock};

use annal_model::{Labels, Samples, Selector, TimeRange};

pub use self::listing::{Listing, Totals};
pub use self::merge::Run;
pub(crate) use self::merge::{Merger, Sources};
use crate::catalog::{CatalogView, LabelReader};
use crate::error::{Error, Result};
use crate::file::{Access, CATALOG, Files};
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::shared::Shared;

/// The series that [`Store::select`](crate::Store::select) found, and a hold on the files that they are in.
///
/// It shows every write and delete that was acknowledged before the call, and perhaps later writes.
pub struct Selection {
    series: IdSet,
    ids: OnceLock<Vec<SeriesId>>,
    range: TimeRange,
    sources: Sources,
    catalog: Arc<CatalogView>,
    files: Arc<Files>,
}

impl Shared {
    pub fn select(&self, selectors: &[Selector], range: TimeRange) -> Result<Selection> {
        let catalog = self.catalog.view();
        let matching = catalog.select(selectors)?;
        let view = self.view();
        let mut sources = Sources { tombstones: view.tombstones.clone(), ..Sources::default() };
        // The deletes come first, because each hides tracks in the sources before it.
        let mut in_heads = Vec::new();
        for shared_head in &view.heads {
            let head = shared_head.read();
            sources.tombstones.extend_from_slice(&head.tombstones);
            if head.census.span.overlaps(range) {
                in_heads.push((
                    shared_head,
                    matching_tracks(&matching, &head.tracks),
                    head.census.span,
                    head.last_sequence,
                ));
            }
        }
        sources.tombstones.retain(|it| it.range.overlaps(range) && !it.tracks.is_disjoint(&matching));
        let mut present = IdSet::new();
        let mut add = |mut series: IdSet, span: TimeRange, clean_through: Sequence| {
            let wanted = span.intersection(range);
            for tombstone in &sources.tombstones {
                if tombstone.reaches(wanted, clean_through) && tombstone.range.covers(wanted) {
                    series -= &tombstone.tracks;
                }
            }
            present |= &series;
            !series.is_empty()
        };
        for segment in view.segments.iter().filter(|it| !matching.is_empty() && it.meta.span.overlaps(range))
        {
            let header = segment.header()?;
            if add(matching_tracks(&matching, &header.tracks), segment.meta.span, segment.meta.clean_through)
            {
                sources.segments.push((segment.clone(), header));
            }
        }
        for (head, series, span, clean_through) in in_heads {
            if add(series, span, clean_through) {
                sources.heads.push(head.clone());
            }
        }
        Ok(Selection {
            series: present,
            ids: OnceLock::new(),
            range,
            sources,
            catalog,
            files: self.files.clone(),
        })
    }
}

/// Those of `series` that have samples or exemplars among `tracks`.
fn matching_tracks(series: &IdSet, tracks: &IdSet) -> IdSet {
    let first_exemplars = (Track::exemplars(SeriesId(0)).0 >> 32) as u32;
    let exemplars =
        tracks.bitmaps().filter_map(|(high, low)| Some((high.checked_sub(first_exemplars)?, low.clone())));
    (series & tracks) | (series & IdSet::from_bitmaps(exemplars))
}

impl Selection {
    /// The matching series that are in a file or in the head near the time range, in order of id.
    /// Some may have no sample inside it.
    pub fn ids(&self) -> &[SeriesId] {
        self.ids.get_or_init(|| self.series.iter().map(SeriesId).collect())
    }

    /// The time range that was asked for.
    pub fn range(&self) -> TimeRange {
        self.range
    }

    /// Makes a reader. Each thread needs its own.
    pub fn reader(&self) -> Reader<'_> {
        Reader {
            selection: self,
            labels: self.catalog.label_reader(),
            merger: Merger::new(&self.sources, Access::Cached),
        }
    }
}

/// Reads the series of a [`Selection`], in any order but quickest in order of id.
pub struct Reader<'a> {
    selection: &'a Selection,
    labels: LabelReader<'a>,
    merger: Merger<'a>,
}

impl<'a> Reader<'a> {
    /// A series' labels.
    pub fn labels(&mut self, series: SeriesId) -> Result<Labels> {
        self.with_labels(series, Labels::from_encoded)
    }

    /// Lends a series' labels, as [`Labels::encoded`] gives them, without copying.
    pub fn with_labels<T>(&mut self, series: SeriesId, read: impl FnOnce(&str) -> T) -> Result<T> {
        let lost = || Error::LabelsLost { path: self.selection.files.root.join(CATALOG), id: series.0 };
        self.labels.read(series, read)?.ok_or_else(lost)
    }

    /// Visits a series' samples in the selection's range, a run at a time, in order of time.
    /// Memory does not grow with their number.
    pub fn scan<E: From<Error>>(
        &mut self,
        series: SeriesId,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.merger.scan(Track::samples(series), self.selection.range, visit)
    }

    /// Like [`Self::scan`], but saves the copying that cuts runs at the ends of the range.
    /// What they hold outside it must be ignored: it may have been replaced or deleted.
    pub fn scan_untrimmed<E: From<Error>>(
        &mut self,
        series: SeriesId,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.merger.scan_keeping(Track::samples(series), self.selection.range, TimeRange::ALL, visit)
    }

    /// Replaces `out` with a series' samples in the selection's range, in order of time.
    pub fn samples(&mut self, series: SeriesId, out: &mut Samples) -> Result<()> {
        self.read(Track::samples(series), out)
    }

    /// Replaces `out` with a series' exemplars in the selection's range, in order of time.
    pub fn exemplars(&mut self, series: SeriesId, out: &mut Samples) -> Result<()> {
        self.read(Track::exemplars(series), out)
    }

    fn read(&mut self, track: Track, out: &mut Samples) -> Result<()> {
        out.clear();
        self.merger.scan(track, self.selection.range, |run| run.append_to(out))
    }
}
