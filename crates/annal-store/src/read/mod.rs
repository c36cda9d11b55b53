//! The one read call: selectors and a time range in, and each series' labels and samples out.

mod listing;
mod merge;
mod mounted;
mod objects;
mod presence;
mod run;
mod timeline;

use std::sync::{Arc, OnceLock};

use annal_model::{Labels, Sample, Samples, Selector, TimeRange, Timestamp};

pub use self::listing::{Listing, Totals};
pub(crate) use self::merge::{Merger, Sources};
pub(crate) use self::mounted::marked;
pub use self::objects::Objects;
use self::presence::Presence;
pub use self::run::Run;
pub use self::timeline::{Timeline, TimelineReader};
use crate::catalog::{CatalogView, LabelReader};
use crate::error::{Error, Result};
use crate::file::{Access, CATALOG, Files};
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::segment::{Direction, SegmentMeta, Segments};
use crate::shared::Shared;

/// The series that [`Store::select`](crate::Store::select) found, and a hold on the files that they are in.
///
/// It shows every write and delete that was acknowledged before the call, and perhaps later writes.
pub struct Selection {
    /// What the catalog found.
    matching: IdSet,
    /// Of each of the sources.
    presences: Vec<Presence>,
    series: OnceLock<IdSet>,
    ids: OnceLock<Vec<SeriesId>>,
    range: TimeRange,
    sources: Sources,
    /// What each of the mounts among the sources found, under its own ids.
    parts: Vec<Selection>,
    /// The series that hold, and where their earlier samples are.
    held: Option<(IdSet, Timeline)>,
    catalog: Arc<CatalogView>,
    files: Arc<Files>,
}

impl Shared {
    pub fn select(
        &self,
        catalog: Arc<CatalogView>,
        selectors: &[Selector],
        range: TimeRange,
        with_holding: bool,
    ) -> Result<Selection> {
        let matching = catalog.select(selectors)?;
        let holding = if with_holding { catalog.holding(&matching)? } else { IdSet::new() };
        let mut selection = self.select_own(catalog, matching, range)?;
        for mount in self.mounts.all().iter() {
            let matching = mount.ids.read().all_to_writer(&selection.matching);
            let part = mount.shared.select_own(mount.shared.catalog.view(), matching, range)?;
            let span =
                part.presences.iter().fold(TimeRange::EMPTY, |span, presence| span.hull(presence.span));
            if !span.is_empty() {
                let tracks = Arc::new(mount.ids.read().all_to_union(part.series()));
                selection.presences.push(Presence {
                    tracks,
                    span,
                    clean_through: Sequence(0),
                    is_head: false,
                });
                selection.sources.mounts.push(mount.offer(part.sources.clone()));
                selection.parts.push(part);
            }
        }
        selection.held = (!holding.is_empty()).then(|| (holding, self.timeline(|_| {})));
        Ok(selection)
    }

    fn select_own(&self, catalog: Arc<CatalogView>, matching: IdSet, range: TimeRange) -> Result<Selection> {
        let mut in_heads = Vec::new();
        let timeline = self.own_timeline(|head| {
            let (tracks, span) = (head.tracks.clone(), head.census.span);
            in_heads.push(Presence { tracks, span, clean_through: head.last_sequence, is_head: true });
        });
        let (all, mut sources, mut presences) = (&timeline.sources, Sources::default(), Vec::new());
        (sources.packs, sources.expiry) = (all.packs.clone(), all.expiry.clone());
        let relevant =
            all.tombstones.iter().filter(|it| it.range.overlaps(range) && !it.tracks.is_disjoint(&matching));
        sources.tombstones.extend(relevant.cloned());
        let mut add = |presence: Presence| {
            let has_any =
                presence.span.overlaps(range) && presence.has_any(&matching, range, &sources.tombstones);
            presences.extend(has_any.then_some(presence));
            has_any
        };
        let mut near: Vec<_> =
            all.segments.overlapping(range, Direction::Forward).filter(|_| !matching.is_empty()).collect();
        near.sort_unstable();
        let mut segments = Vec::new();
        for segment in near.into_iter().map(|index| &all.segments[index]) {
            let SegmentMeta { span, clean_through, .. } = segment.meta;
            if add(Presence { tracks: segment.header()?.tracks.clone(), span, clean_through, is_head: false })
            {
                segments.push(segment.clone());
            }
        }
        sources.segments = Segments::new(segments);
        sources.heads.extend(
            all.heads.iter().zip(in_heads).filter_map(|(head, presence)| add(presence).then(|| head.clone())),
        );
        Ok(Selection {
            matching,
            presences,
            series: OnceLock::new(),
            ids: OnceLock::new(),
            range,
            sources,
            parts: Vec::new(),
            held: None,
            catalog,
            files: self.files.clone(),
        })
    }
}

impl Selection {
    /// The matching series that are in a file or in the head near the time range, in order of id.
    /// Some may have no sample inside it.
    pub fn ids(&self) -> &[SeriesId] {
        self.ids.get_or_init(|| self.series().iter().map(SeriesId).collect())
    }

    /// Worked out on demand, since most listings of labels get by without.
    fn series(&self) -> &IdSet {
        self.series.get_or_init(|| {
            let mut series = self.held.as_ref().map(|(holding, _)| holding.clone()).unwrap_or_default();
            for presence in &self.presences {
                if series.len() < self.matching.len() {
                    series |= presence.of(&self.matching, self.range, &self.sources.tombstones);
                }
            }
            series
        })
    }

    /// The time range that was asked for.
    pub fn range(&self) -> TimeRange {
        self.range
    }

    /// Makes a reader. Each thread needs its own.
    pub fn reader(&self) -> Reader<'_> {
        Reader {
            selection: self,
            labels: self.catalog.label_reader(Access::Cached),
            merger: Merger::new(&self.sources, Access::Cached),
            earlier: self.held.as_ref().map(|(_, timeline)| timeline.reader()),
        }
    }
}

/// Reads the series of a [`Selection`], in any order but quickest in order of id.
pub struct Reader<'a> {
    selection: &'a Selection,
    labels: LabelReader<'a>,
    merger: Merger<'a>,
    earlier: Option<TimelineReader<'a>>,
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

    /// Whether the series holds, if the selection is from [`Store::select_in_force`](crate::Store::select_in_force).
    pub fn holds(&self, series: SeriesId) -> bool {
        self.selection.held.as_ref().is_some_and(|(holding, _)| holding.contains(series.0))
    }

    /// Of a series that [holds](Self::holds): the last sample before the selection's range that passes.
    pub fn held(&mut self, series: SeriesId, passes: impl FnMut(&Sample) -> bool) -> Result<Option<Sample>> {
        let (holds, before) =
            (self.holds(series), TimeRange::half_open(Timestamp::MIN, self.selection.range.first));
        let reader = self.earlier.as_mut().filter(|_| holds);
        reader.map_or(Ok(None), |reader| reader.find(series, before, Direction::Backward, passes))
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
