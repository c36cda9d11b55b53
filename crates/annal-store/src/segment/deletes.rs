//! The deletes of a flush lie in two equal segments without slices, so that losing a file brings no data back.

use std::sync::Arc;

use super::{Header, Segment, SegmentMeta, SegmentWriter};
use crate::error::{Error, Result};
use crate::file::Files;
use crate::ids::{FileId, IdSet};
use crate::tombstone::Tombstone;

const COPIES: usize = 2;

/// The segments that hold the deletes of one flush.
pub(crate) struct Deletes<'a> {
    pub copies: Vec<&'a Arc<Segment>>,
}

impl<'a> Deletes<'a> {
    /// Oldest first. `segments` are by last sequence number.
    pub fn among(segments: &'a [Arc<Segment>]) -> Vec<Self> {
        let all = Vec::from_iter(segments.iter().filter(|segment| segment.meta.deletes > 0));
        let flushes = all.chunk_by(|a, b| a.meta.last_sequence == b.meta.last_sequence);
        flushes.map(|copies| Self { copies: copies.to_vec() }).collect()
    }

    pub fn write(
        files: &Arc<Files>,
        meta: SegmentMeta,
        deletes: &[Arc<Tombstone>],
        replaces: &[FileId],
    ) -> Result<Vec<Arc<Segment>>> {
        let write_copy = |_| {
            let mut writer = SegmentWriter::create(files, meta, replaces, &IdSet::new(), 0)?;
            writer.add_deletes(deletes);
            writer.finish().map(Arc::new)
        };
        (0..COPIES).map(write_copy).collect()
    }

    pub fn is_short_of_copies(&self) -> bool {
        self.copies.len() < COPIES
    }

    /// That of the first copy that can be read.
    pub fn header(&self) -> Result<Arc<Header>> {
        self.copies[1..].iter().fold(self.copies[0].header(), |read, copy| match read {
            Err(Error::Damaged { .. }) => copy.header(),
            read => read,
        })
    }
}
