//! Goes through every slice of a segment, also past damage.

use std::sync::Arc;

use annal_codec::raw::Reader;
use annal_model::{TimeRange, Timestamp};

use super::directory::{Entry, decode_page};
use super::waymarks::Token;
use super::{Header, Segment, SegmentMeta};
use crate::error::{Result, unless_damaged};
use crate::file::{Access, ReadBuffer, StoredFile};
use crate::ids::Track;

/// A place in the order of slices.
type Key = (Track, Timestamp);

const END: Key = (Track(u64::MAX), Timestamp::MAX);

impl Segment {
    /// Takes its meta from its own header. Its holdings are left empty.
    pub fn describe(file: StoredFile, bytes: u64) -> Result<Self> {
        let (header, offset) = file.read_header()?;
        let meta =
            SegmentMeta::decode(&mut Reader::new(&header)).map_err(|cause| file.damage(offset, cause))?;
        Ok(Self { file, bytes, meta, holdings: Default::default() })
    }

    /// Its header, or if that is lost, one that is good only for [`Self::each_slice`] and for reading those slices.
    pub fn surviving_header(&self) -> Result<Option<Arc<Header>>> {
        match unless_damaged(self.header())? {
            None => Ok(unless_damaged(self.opening())?.map(Arc::new)),
            header => Ok(header),
        }
    }

    /// Visits each slice in order. Gives the tracks and times of those that can no longer be found.
    pub fn each_slice(
        &self,
        header: &Header,
        mut visit: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<Vec<(Track, TimeRange)>> {
        if let Some(token) = header.token {
            return self.each_marked_slice(header, token, visit);
        }
        let (mut buffer, mut entries, mut lost) = (ReadBuffer::default(), Vec::new(), Vec::new());
        for (index, page) in header.pages.iter().enumerate() {
            let extent = header.page(index);
            let bytes = self.file.read(extent, Access::Sequential, &mut buffer);
            if bytes.is_ok_and(|bytes| decode_page(bytes, extent.offset, &mut entries).is_ok()) {
                entries.iter().try_for_each(&mut visit)?;
            } else {
                lost.extend(self.between(
                    header,
                    page.key,
                    header.pages.get(index + 1).map_or(END, |it| it.key),
                ));
            }
        }
        Ok(lost)
    }

    fn each_marked_slice(
        &self,
        header: &Header,
        token: Token,
        mut visit: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<Vec<(Track, TimeRange)>> {
        let (mut lost, mut next_ordinal, mut samples, mut last) = (Vec::new(), 0, 0, None);
        let after = |last: Option<Key>| {
            let (track, time) = last.unwrap_or_default();
            (track, Timestamp(time.0.saturating_add(1)))
        };
        self.each_waymark(token, |ordinal, entries| {
            for entry in entries {
                let key = (entry.track, entry.clock.span.first);
                if Some(key) <= last {
                    continue;
                }
                let follows = [ordinal, ordinal.wrapping_add(1)].contains(&next_ordinal);
                if !follows {
                    lost.extend(self.between(header, after(last), key));
                }
                (next_ordinal, last) = (ordinal.wrapping_add(1), Some((entry.track, entry.clock.span.last)));
                samples += u64::from(entry.clock.count);
                visit(entry)?;
            }
            Ok(())
        })?;
        if samples < self.meta.samples {
            lost.extend(self.between(header, after(last), END));
        }
        Ok(lost)
    }

    /// The tracks and times that may have had slices from `start` to before `end`.
    fn between(&self, header: &Header, start: Key, end: Key) -> Vec<(Track, TimeRange)> {
        let mut tracks = header.tracks.iter();
        tracks.advance_to(start.0.0);
        let spans = tracks.map(Track).take_while(|&track| track <= end.0).map(|track| {
            let first = if track == start.0 { start.1 } else { Timestamp::MIN };
            let end = if track == end.0 { end.1 } else { Timestamp::MAX };
            (track, TimeRange::half_open(first, end).intersection(self.meta.span))
        });
        spans.filter(|(_, span)| !span.is_empty()).collect()
    }
}
