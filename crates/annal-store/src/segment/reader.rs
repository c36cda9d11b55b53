//! Finds and decodes a segment's slices.

use annal_codec::{BodyPlace, Decoder, LAYOUT_BYTES, bodies_start};
use annal_model::{Samples, TimeRange, Timestamp};

use super::directory::{Clock, Entry, decode_page};
use super::{Header, Segment, Summary};
use crate::error::Result;
use crate::file::{Access, Extent, ReadBuffer};
use crate::ids::{FileId, Track};

/// Remembers the page, the clock and the bytes that it last read, since the next track usually needs them too.
pub(crate) struct SliceReader {
    access: Access,
    page: Option<(FileId, usize)>,
    entries: Vec<Entry>,
    clock: Option<(FileId, Clock)>,
    times: Vec<Timestamp>,
    directory_buffer: ReadBuffer,
    clock_buffer: ReadBuffer,
    data: DataBuffers,
}

#[derive(Default)]
struct DataBuffers {
    own: ReadBuffer,
    shared: ReadBuffer,
}

/// Reading values no longer than this costs no more than finding out where their bodies start.
const SHORT_VALUES_BYTES: u64 = 8 << 10;

impl DataBuffers {
    /// A slice's values without the bytes of its objects, and where those are.
    #[inline]
    fn columns(&mut self, segment: &Segment, entry: &Entry, access: Access) -> Result<(&[u8], BodyPlace)> {
        let mut entry = *entry;
        if segment.holdings.has_bodies && entry.values.len > SHORT_VALUES_BYTES {
            let layout = Entry { values: Extent { len: LAYOUT_BYTES as u64, ..entry.values }, ..entry };
            let start = bodies_start(self.values(segment, &layout, access)?);
            entry.values.len = entry.values.len.min(start.unwrap_or(u64::MAX));
        }
        let values = self.values(segment, &entry, access)?;
        let offset = entry.values.offset.saturating_add(bodies_start(values).unwrap_or(0));
        Ok((values, BodyPlace { segment: segment.file.id.0, offset }))
    }

    #[inline]
    fn values(&mut self, segment: &Segment, entry: &Entry, access: Access) -> Result<&[u8]> {
        if entry.shares_values && access == Access::Sequential {
            // Going back must not drop what was read ahead.
            return segment.file.read(entry.values, Access::Once, &mut self.shared);
        }
        segment.file.read(entry.values, access, &mut self.own)
    }
}

impl SliceReader {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            page: None,
            entries: Vec::new(),
            clock: None,
            times: Vec::new(),
            directory_buffer: ReadBuffer::default(),
            clock_buffer: ReadBuffer::default(),
            data: DataBuffers::default(),
        }
    }

    /// Visits the track's slices that overlap `range`, in order of time, for as long as `visit` gives true.
    pub fn find(
        &mut self,
        segment: &Segment,
        header: &Header,
        track: Track,
        range: TimeRange,
        mut visit: impl FnMut(&Entry) -> bool,
    ) -> Result<()> {
        let (file, pages, start) = (&segment.file, &header.pages, (track, range.first));
        let holds_start = |&(id, index): &(FileId, usize)| {
            id == file.id
                && pages[index].key <= start
                && pages.get(index + 1).is_none_or(|next| next.key > start)
        };
        let first = match self.page.filter(holds_start) {
            Some((_, index)) => index,
            None => pages.partition_point(|page| page.key <= start).saturating_sub(1),
        };
        for index in (first..pages.len()).take_while(|&index| pages[index].key <= (track, range.last)) {
            self.turn_to(segment, header, index)?;
            let before = self.entries.partition_point(|entry| (entry.track, entry.clock.span.last) < start);
            let inside = |entry: &&Entry| (entry.track, entry.clock.span.first) <= (track, range.last);
            if !self.entries[before..].iter().take_while(inside).all(&mut visit) {
                break;
            }
        }
        Ok(())
    }

    /// The span of the track's last slice that overlaps `range`.
    pub fn last_span(
        &mut self,
        segment: &Segment,
        header: &Header,
        track: Track,
        range: TimeRange,
    ) -> Result<Option<TimeRange>> {
        let end = (track, range.last);
        let Some(index) = header.pages.partition_point(|page| page.key <= end).checked_sub(1) else {
            return Ok(None);
        };
        self.turn_to(segment, header, index)?;
        let after = self.entries.partition_point(|entry| (entry.track, entry.clock.span.first) <= end);
        let last = self.entries[..after].last().filter(|entry| entry.track == track);
        Ok(last.map(|entry| entry.clock.span).filter(|span| span.overlaps(range)))
    }

    #[inline]
    fn turn_to(&mut self, segment: &Segment, header: &Header, page_index: usize) -> Result<()> {
        let file = &segment.file;
        if self.page != Some((file.id, page_index)) {
            self.page = None;
            let extent = header.page(page_index);
            let page = file.read(extent, self.access, &mut self.directory_buffer)?;
            decode_page(page, extent.offset, &mut self.entries)
                .map_err(|cause| file.damage(extent.offset, cause))?;
            self.page = Some((file.id, page_index));
        }
        Ok(())
    }

    fn time_column(&mut self, segment: &Segment, header: &Header, clock: &Clock) -> Result<&[u8]> {
        if clock.shared {
            let column =
                Extent { offset: header.clocks_offset.saturating_add(clock.column.offset), ..clock.column };
            segment.file.read(column, Access::Cached, &mut self.clock_buffer)
        } else {
            segment.file.read(clock.column, self.access, &mut self.data.own)
        }
    }

    /// Appends a slice's samples.
    pub fn decode(
        &mut self,
        segment: &Segment,
        header: &Header,
        entry: &Entry,
        decoder: &mut Decoder,
        out: &mut Samples,
    ) -> Result<()> {
        let (times, columns, place) = self.open(segment, header, entry, decoder)?;
        decoder
            .values_without_bodies(columns, place, times, out)
            .map_err(|cause| segment.file.damage(entry.values.offset, cause))
    }

    /// A slice's times, its values without the bytes of its objects, and where those are.
    #[inline]
    pub fn open(
        &mut self,
        segment: &Segment,
        header: &Header,
        entry: &Entry,
        decoder: &mut Decoder,
    ) -> Result<(&[Timestamp], &[u8], BodyPlace)> {
        let (file, clock) = (&segment.file, entry.clock);
        let damage = |cause| file.damage(entry.values.offset, cause);
        if self.clock != Some((file.id, clock)) {
            self.clock = None;
            let mut times = std::mem::take(&mut self.times);
            times.clear();
            let column = self.time_column(segment, header, &clock)?;
            decoder.times(column, clock.count.into(), clock.span, &mut times).map_err(damage)?;
            (self.clock, self.times) = (Some((file.id, clock)), times);
        }
        self.data
            .columns(segment, entry, self.access)
            .map(|(columns, place)| (&self.times[..], columns, place))
    }

    pub fn summary(&mut self, segment: &Segment, entry: &Entry) -> Result<Option<Summary>> {
        let bytes = segment.file.read(entry.summary, self.access, &mut self.directory_buffer)?;
        let summary =
            (!bytes.is_empty()).then(|| Summary::decode(bytes, entry.clock.count.into(), entry.clock.span));
        summary.transpose().map_err(|cause| segment.file.damage(entry.summary.offset, cause))
    }

    /// Appends a slice's time column, values and summary as they are stored, and returns their lengths.
    pub fn copy(
        &mut self,
        segment: &Segment,
        header: &Header,
        entry: &Entry,
        out: &mut Vec<u8>,
    ) -> Result<[usize; 3]> {
        out.extend_from_slice(self.time_column(segment, header, &entry.clock)?);
        out.extend_from_slice(self.data.values(segment, entry, self.access)?);
        out.extend_from_slice(segment.file.read(entry.summary, self.access, &mut self.directory_buffer)?);
        Ok([entry.clock.column, entry.values, entry.summary].map(|extent| extent.len as usize))
    }
}
