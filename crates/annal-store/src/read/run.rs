//! What a scan gives out.

use annal_codec::Effort;
use annal_model::{Samples, TimeRange, Timestamp};

use super::merge::{Loader, Sources};
use super::objects::{Objects, Source};
use crate::error::Result;
use crate::object::{LONG_TEXT, as_object, long_text};
use crate::segment::{Entry, Summary};
use crate::tombstone::Tombstone;

/// Consecutive samples of one series. If they are a stored slice, they are decoded only on request.
pub struct Run<'run, 'a>(pub(super) Inner<'run, 'a>);

pub(super) enum Inner<'run, 'a> {
    Slice {
        loader: &'run mut Loader<'a>,
        segment: usize,
        entry: &'run Entry,
        next_start: Option<Timestamp>,
        /// Only a scan of objects gets slices with rows that these leave out.
        kept: TimeRange,
        tombstones: &'run [&'a Tombstone],
    },
    Decoded(&'run Samples, std::ops::Range<usize>, &'a Sources),
}

impl<'a> Run<'_, 'a> {
    fn sources(&self) -> &'a Sources {
        match &self.0 {
            Inner::Slice { loader, .. } => loader.sources,
            Inner::Decoded(.., sources) => sources,
        }
    }

    /// The times of its first and last sample.
    pub fn span(&self) -> TimeRange {
        match &self.0 {
            Inner::Slice { entry, .. } => entry.clock.span,
            Inner::Decoded(samples, rows, _) => {
                TimeRange { first: samples.times()[rows.start], last: samples.times()[rows.end - 1] }
            }
        }
    }

    /// How many samples it has: at least one.
    pub fn count(&self) -> usize {
        match &self.0 {
            Inner::Slice { entry, .. } => entry.clock.count.into(),
            Inner::Decoded(_, rows, _) => rows.len(),
        }
    }

    /// Its summary, if it is a whole slice that has one, and that no later write or delete overlaps.
    pub fn summary(&mut self) -> Result<Option<Summary>> {
        let Inner::Slice { loader, segment, entry, .. } = &mut self.0 else { return Ok(None) };
        let (reader, segment, ..) = loader.reader(*segment)?;
        reader.summary(segment, entry)
    }

    /// In a scan of a [`Selection`](crate::Selection): whether it is known that no sample in the range follows it before `time`.
    pub fn is_alone_until(&self, time: Timestamp) -> bool {
        matches!(self.0, Inner::Slice { next_start, .. } if next_start.is_none_or(|start| start >= time))
    }

    /// Appends its samples.
    #[inline]
    pub fn append_to(self, out: &mut Samples) -> Result<()> {
        let sources = self.sources();
        let (rows, compounds) = (out.len(), out.compounds().len());
        self.append_stored(out)?;
        if out.compounds()[compounds..]
            .iter()
            .any(|value| long_text(value).is_some() || (sources.mark != 0 && as_object(value).is_some()))
        {
            sources.load_texts(out, rows)?;
        }
        Ok(())
    }

    /// Lends its objects, if it has any.
    pub fn with_objects<T>(self, visit: impl FnOnce(Option<Objects<'_>>) -> T) -> Result<T> {
        let mark = self.sources().mark;
        let visit = |objects: Option<Objects<'_>>| visit(objects.map(|objects| objects.of_mount(mark)));
        let (loader, segment, entry, kept, tombstones) = match self.0 {
            Inner::Decoded(samples, rows, _) => {
                return Ok(visit(Objects::among(Source::Samples(samples), samples.times(), rows.collect())));
            }
            Inner::Slice { loader, segment, entry, kept, tombstones, .. } => {
                (loader, segment, entry, kept, tombstones)
            }
        };
        let (reader, segment, header, decoder) = loader.reader(segment)?;
        let (times, values, place) = reader.open(segment, header, entry, decoder)?;
        let mut rows = (times.partition_point(|&time| time < kept.first)
            ..times.partition_point(|&time| time <= kept.last))
            .collect();
        for tombstone in tombstones
            .iter()
            .filter(|it| it.reaches_track(entry.track, entry.clock.span, segment.meta.clean_through))
        {
            tombstone.sift(entry.track, times, &mut rows);
        }
        let offset = entry.values.offset;
        let damage = |cause| segment.file.damage(offset, cause);
        if let Some((columns, quality)) = &decoder.objects(values, place, times.len()).map_err(damage)?
            && !columns.has_content_type(LONG_TEXT)
        {
            return Ok(visit(Objects::among(
                Source::Columns { columns, quality: *quality, segment, offset },
                times,
                rows,
            )));
        }
        let mut samples = Samples::default();
        decoder.values_without_bodies(values, place, times, &mut samples).map_err(damage)?;
        Ok(visit(Objects::among(Source::Samples(&samples), times, rows)))
    }

    /// Like [`Self::append_to`], but leaves long text in its pack.
    pub(crate) fn append_stored(self, out: &mut Samples) -> Result<()> {
        match self.0 {
            Inner::Slice { loader, segment, entry, .. } => loader.decode(segment, entry, out),
            Inner::Decoded(samples, rows, _) => {
                out.extend_from(samples, rows);
                Ok(())
            }
        }
    }

    /// If it is a stored slice: the effort that it was encoded with, and the length of its values.
    pub(crate) fn stored(&self) -> Option<(Effort, u64)> {
        let Inner::Slice { loader, segment, entry, .. } = &self.0 else { return None };
        Some((loader.sources.segments[*segment].meta.effort, entry.values.len))
    }

    /// See [`SliceReader::copy`].
    pub(crate) fn copy_stored(self, out: &mut Vec<u8>) -> Result<[usize; 3]> {
        let Inner::Slice { loader, segment, entry, .. } = self.0 else {
            panic!("only a stored slice can be copied")
        };
        let (reader, segment, header, _) = loader.reader(segment)?;
        reader.copy(segment, header, entry, out)
    }
}
