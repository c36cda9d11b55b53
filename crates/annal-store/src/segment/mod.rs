//! A segment: an immutable file of slices, each up to 4,096 samples of one track in order of time.
//!
//! In the [block container](crate::file) lie, in this order:
//!
//! | part            | under parity | content                                                      |
//! |-----------------|--------------|--------------------------------------------------------------|
//! | data area       | no           | the slices, as `annal-codec` encodes them, and [waymarks](waymarks) |
//! | shared clocks   | yes          | the time columns that more than one slice uses               |
//! | data directory  | yes          | [pages](directory) of one entry a slice                      |
//! | header          | yes          | below. Numbers are varints                                   |
//!
//! | header field    | encoding                                                                    |
//! |-----------------|-----------------------------------------------------------------------------|
//! | meta            | [`SegmentMeta`], which the manifest repeats                                 |
//! | replaces        | count, and the id of each segment that this one was merged from             |
//! | deletes         | count; for each its sequence number, length and [bytes](crate::tombstone)   |
//! | tracks          | length, and the [set](crate::ids) of tracks that have a slice               |
//! | offsets         | of the shared clocks and of the data directory                              |
//! | point directory | count of pages; for each its first track and first time (nanos), both less those of the page before, and its length |
//!
//! Of two samples with one track and time, the one whose segment has the greater last sequence number
//! counts. The [deletes](deletes) of a flush get segments of their own.

mod deletes;
mod directory;
mod list;
mod reader;
mod steady;
mod summary;
mod survey;
mod waymarks;
mod writer;

use std::sync::Arc;

use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_codec::{Effort, Malformed};
use annal_model::{TimeRange, Timestamp};

pub(crate) use self::deletes::Deletes;
pub(crate) use self::directory::Entry;
pub use self::list::Direction;
pub(crate) use self::list::Segments;
pub(crate) use self::reader::SliceReader;
pub use self::summary::Summary;
pub(crate) use self::writer::{EncodedSlice, SegmentWriter};
use crate::error::Result;
use crate::file::{Extent, Part, StoredFile};
use crate::ids::{FileId, IdSet, Sequence, Track, put_id_set, stored_ids};
use crate::pack::Holdings;
use crate::tombstone::{Tombstone, put_range, read_range};

/// Stored as varints in the order of the fields, with the span as two nanos and the effort as 0 (fast) or 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SegmentMeta {
    /// Segments of different groups expire by different rules, and are never merged.
    pub retention_group: u32,
    pub first_sequence: Sequence,
    pub last_sequence: Sequence,
    /// The deletes up to this one have been applied to its samples.
    pub clean_through: Sequence,
    pub samples: u64,
    pub deletes: u64,
    pub span: TimeRange,
    pub effort: Effort,
}

impl SegmentMeta {
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.retention_group.into());
        for field in
            [self.first_sequence.0, self.last_sequence.0, self.clean_through.0, self.samples, self.deletes]
        {
            put_varint(out, field);
        }
        put_range(out, self.span);
        out.push((self.effort == Effort::Small).into());
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self {
            retention_group: reader.varint()? as u32,
            first_sequence: Sequence(reader.varint()?),
            last_sequence: Sequence(reader.varint()?),
            clean_through: Sequence(reader.varint()?),
            samples: reader.varint()?,
            deletes: reader.varint()?,
            span: read_range(reader)?,
            effort: if reader.byte()? == 0 { Effort::Fast } else { Effort::Small },
        })
    }
}

pub(crate) struct Segment {
    pub file: StoredFile,
    pub bytes: u64,
    pub meta: SegmentMeta,
    pub holdings: Holdings,
}

#[derive(Default)]
pub(crate) struct Header {
    pub replaces: Vec<FileId>,
    pub deletes: Vec<Arc<Tombstone>>,
    pub tracks: Arc<IdSet>,
    clocks_offset: u64,
    directory_offset: u64,
    pages: Vec<PageStart>,
    /// If it stands in for one that is lost: what the waymarks start with.
    token: Option<waymarks::Token>,
}

struct PageStart {
    key: (Track, Timestamp),
    /// From the start of the data directory.
    end_offset: u64,
}

impl Segment {
    pub fn header(&self) -> Result<Arc<Header>> {
        self.file.cached(Part::Header, || {
            let (bytes, offset) = self.file.read_header()?;
            let header = Header::decode(&bytes).map_err(|cause| self.file.damage(offset, cause))?;
            let sequences = self.meta.first_sequence..=self.meta.last_sequence;
            if !header.deletes.iter().all(|delete| sequences.contains(&delete.sequence)) {
                return Err(self.file.damage(offset, Malformed("a delete is not of this segment's commits")));
            }
            let size = bytes.len() + header.pages.len() * size_of::<PageStart>();
            Ok((header, size))
        })
    }

    /// Whether the delete may hide some of its samples.
    pub fn is_reached_by(&self, tombstone: &Tombstone) -> bool {
        tombstone.reaches(self.meta.span, self.meta.clean_through)
    }
}

impl Header {
    pub fn is_stand_in(&self) -> bool {
        self.token.is_some()
    }

    fn page(&self, index: usize) -> Extent {
        let start = index.checked_sub(1).map_or(0, |previous| self.pages[previous].end_offset);
        Extent {
            offset: self.directory_offset.saturating_add(start),
            len: self.pages[index].end_offset - start,
        }
    }

    fn encode(self, meta: &SegmentMeta) -> Vec<u8> {
        let mut out = Vec::new();
        meta.encode(&mut out);
        put_varint(&mut out, self.replaces.len() as u64);
        self.replaces.iter().for_each(|id| put_varint(&mut out, id.0));
        put_varint(&mut out, self.deletes.len() as u64);
        for delete in &self.deletes {
            put_varint(&mut out, delete.sequence.0);
            put_bytes(&mut out, &delete.encode());
        }
        let mut tracks = Vec::new();
        put_id_set(&mut tracks, Arc::unwrap_or_clone(self.tracks));
        put_bytes(&mut out, &tracks);
        for field in [self.clocks_offset, self.directory_offset, self.pages.len() as u64] {
            put_varint(&mut out, field);
        }
        let mut previous = &PageStart { key: Default::default(), end_offset: 0 };
        for page in &self.pages {
            put_varint(&mut out, page.key.0.0 - previous.key.0.0);
            put_nanos(&mut out, page.key.1.0.wrapping_sub(previous.key.1.0));
            put_varint(&mut out, page.end_offset - previous.end_offset);
            previous = page;
        }
        out
    }

    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(bytes);
        SegmentMeta::decode(reader)?;
        let replaces = (0..reader.count()?).map(|_| reader.varint().map(FileId)).collect::<Result<_, _>>()?;
        let deletes = (0..reader.count()?)
            .map(|_| Tombstone::decode(Sequence(reader.varint()?), reader.bytes()?).map(Arc::new))
            .collect::<Result<_, _>>()?;
        let (tracks, clocks_offset, directory_offset) =
            (stored_ids(reader.bytes()?)?.into(), reader.varint()?, reader.varint()?);
        let (mut track, mut time, mut end_offset) = (0u64, 0i64, 0u64);
        let pages = (0..reader.count()?).map(|_| {
            track = track.wrapping_add(reader.varint()?);
            time = time.wrapping_add(reader.nanos()?);
            end_offset = end_offset.saturating_add(reader.varint()?);
            Ok(PageStart { key: (Track(track), Timestamp(time)), end_offset })
        });
        let pages = pages.collect::<Result<_, _>>()?;
        Ok(Self { replaces, deletes, tracks, clocks_offset, directory_offset, pages, token: None })
    }
}
