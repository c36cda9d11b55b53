//! Goes through every slice of a segment, also past damage.

use annal_codec::raw::Reader;
use annal_model::{TimeRange, Timestamp};

use super::directory::{Entry, decode_page};
use super::{Header, Segment, SegmentMeta};
use crate::error::Result;
use crate::file::{Access, ReadBuffer, StoredFile};
use crate::ids::Track;

impl Segment {
    /// Takes its meta from its own header. Its holdings are left empty.
    pub fn describe(file: StoredFile, bytes: u64) -> Result<Self> {
        let (header, offset) = file.read_header()?;
        let meta =
            SegmentMeta::decode(&mut Reader::new(&header)).map_err(|cause| file.damage(offset, cause))?;
        Ok(Self { file, bytes, meta, holdings: Default::default() })
    }

    /// Visits each slice in order. Gives the tracks and times that the unreadable pages of the directory stand for.
    pub fn each_slice(
        &self,
        header: &Header,
        mut visit: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<Vec<(Track, TimeRange)>> {
        let (mut buffer, mut entries, mut lost) = (ReadBuffer::default(), Vec::new(), Vec::new());
        for (index, page) in header.pages.iter().enumerate() {
            let extent = header.page(index);
            let bytes = self.file.read(extent, Access::Sequential, &mut buffer);
            if bytes.is_ok_and(|bytes| decode_page(bytes, extent.offset, &mut entries).is_ok()) {
                entries.iter().try_for_each(&mut visit)?;
                continue;
            }
            let next = header.pages.get(index + 1).map_or((Track(u64::MAX), Timestamp::MAX), |next| next.key);
            let mut tracks = header.tracks.iter();
            tracks.advance_to(page.key.0.0);
            for track in tracks.map(Track).take_while(|&track| track <= next.0) {
                let first = if track == page.key.0 { page.key.1 } else { Timestamp::MIN };
                let end = if track == next.0 { next.1 } else { Timestamp::MAX };
                let span = TimeRange::half_open(first, end).intersection(self.meta.span);
                lost.extend((!span.is_empty()).then_some((track, span)));
            }
        }
        Ok(lost)
    }
}
