//! Finds the tracks that have samples all through a segment, as nearly all scraped ones do.
//! Listing the series of a time range then need not look each of them up in the directory.

use std::sync::Arc;

use annal_model::TimeRange;

use super::directory::{Entry, decode_page};
use super::{Header, Segment};
use crate::error::Result;
use crate::file::{Access, Part, ReadBuffer};
use crate::ids::IdSet;

/// A steady track pauses for no more than this part of the segment's span.
const PAUSES_A_SPAN: u64 = 16;

impl Segment {
    /// Tracks that have samples in `range`, judging a slice by its average step. Others may have some too.
    pub fn steady_tracks(&self, header: &Header, range: TimeRange) -> Result<Option<Arc<IdSet>>> {
        let (span, inside) = (self.meta.span, range.intersection(self.meta.span));
        let longest_pause = span.length_nanos() / PAUSES_A_SPAN;
        if inside.is_empty() || inside.length_nanos() < longest_pause {
            return Ok(None);
        }
        let find = || {
            let (mut steady, mut entries, mut buffer) =
                (IdSet::clone(&header.tracks), Vec::new(), ReadBuffer::default());
            let mut previous: Option<Entry> = None;
            let mut check =
                |entry: &Entry, pause: u64| _ = pause > longest_pause && steady.remove(entry.track.0);
            let until_end = |entry: &Entry| span.last.0.abs_diff(entry.clock.span.last.0);
            for extent in (0..header.pages.len()).map(|index| header.page(index)) {
                let page = self.file.read(extent, Access::Sequential, &mut buffer)?;
                decode_page(page, extent.offset, &mut entries)
                    .map_err(|cause| self.file.damage(extent.offset, cause))?;
                for entry in &entries {
                    let since = match previous.replace(*entry) {
                        Some(before) if before.track == entry.track => before.clock.span.last,
                        ended => {
                            ended.inspect(|ended| check(ended, until_end(ended)));
                            span.first
                        }
                    };
                    let step = entry.clock.span.length_nanos() / u64::from(entry.clock.count - 1).max(1);
                    check(entry, entry.clock.span.first.0.abs_diff(since.0).max(step));
                }
            }
            previous.inspect(|ended| check(ended, until_end(ended)));
            let bytes = steady.serialized_size();
            Ok((steady, bytes))
        };
        self.file.cached(Part::SteadyTracks, find).map(Some)
    }
}
