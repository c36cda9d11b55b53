//! Writes a segment from slices that are already encoded.

use std::sync::Arc;

use annal_codec::Effort;
use annal_model::{TimeRange, Timestamp};
use xxhash_rust::xxh3;

use super::directory::{Clock, PAGE_ENTRIES, PageBuilder};
use super::waymarks::WaymarkWriter;
use super::{Header, PageStart, Segment, SegmentMeta};
use crate::error::Result;
use crate::file::{BlockWriter, Extent, Files};
use crate::ids::{FileId, IdSet, Track};
use crate::pack::Holdings;
use crate::tombstone::Tombstone;

/// Bounds the memory for finding time columns that recur.
const REMEMBERED_CLOCKS: usize = 1 << 16;
const REMEMBERED_VALUES: usize = 512;
const MIN_SHARED_VALUES_BYTES: usize = 32;
/// Keeps down how many series one bad block can cost.
const MAX_SHARERS: u8 = 4;

pub(crate) struct EncodedSlice<'a> {
    pub track: Track,
    pub span: TimeRange,
    pub count: u16,
    pub times: &'a [u8],
    pub values: &'a [u8],
    pub summary: &'a [u8],
}

pub(crate) struct SegmentWriter {
    blocks: BlockWriter,
    meta: SegmentMeta,
    pub holdings: Holdings,
    header: Header,
    tracks: IdSet,
    page: PageBuilder,
    directory: Vec<u8>,
    waymarks: WaymarkWriter,
    shared_clocks: Vec<u8>,
    /// The time columns seen, by keyed hash: the offset of each one's first use, and then that among the shared clocks.
    clocks: foldhash::HashMap<u128, (u64, Option<u64>)>,
    /// The value columns written lately, by keyed hash, with how many slices use each.
    values: foldhash::HashMap<u128, (Extent, u8)>,
    seed: u64,
    last: Option<(Track, Timestamp)>,
}

impl SegmentWriter {
    /// The counts and the span of `meta` are replaced with the true ones. Slices may be of any of `tracks`.
    pub fn create(
        files: &Arc<Files>,
        meta: SegmentMeta,
        replaces: &[FileId],
        tracks: &IdSet,
        seed: u64,
    ) -> Result<Self> {
        let file = files.new_segment()?;
        let token = xxh3::xxh3_64_with_seed(&file.id.0.to_le_bytes(), seed).to_le_bytes();
        let mut blocks = BlockWriter::create(file)?;
        Ok(Self {
            waymarks: WaymarkWriter::open(&mut blocks, token, tracks)?,
            blocks,
            meta: SegmentMeta { samples: 0, deletes: 0, span: TimeRange::EMPTY, ..meta },
            header: Header { replaces: replaces.to_vec(), ..Header::default() },
            tracks: IdSet::new(),
            holdings: Holdings::default(),
            page: PageBuilder::default(),
            directory: Vec::new(),
            shared_clocks: Vec::new(),
            clocks: Default::default(),
            values: Default::default(),
            seed,
            last: None,
        })
    }

    pub fn add_deletes(&mut self, deletes: &[Arc<Tombstone>]) {
        self.header.deletes.extend_from_slice(deletes);
        self.meta.deletes += deletes.len() as u64;
    }

    /// Slices come in order of track and time.
    pub fn add(&mut self, slice: &EncodedSlice<'_>) -> Result<()> {
        let key = (slice.track, slice.span.first);
        assert!(self.last < Some(key), "slices are out of order");
        if self.last.replace((slice.track, slice.span.last)).is_none_or(|last| last.0 != slice.track) {
            self.tracks.insert(slice.track.0);
        }
        if self.page.len() == PAGE_ENTRIES {
            self.end_page();
        }
        if self.page.len() == 0 {
            self.header.pages.push(PageStart { key, end_offset: 0 });
        }
        let (shared, [column, first_use]) = match self.share_clock(slice.times) {
            Some(columns) => (true, columns),
            None => (false, [self.blocks.write(slice.times)?; 2]),
        };
        let clock = Clock { span: slice.span, count: slice.count, shared, column };
        let place = self.blocks.offset();
        let values = self.write_values(slice.values)?;
        self.page.add(slice.track, clock, values, place, slice.summary);
        self.meta.span = self.meta.span.hull(slice.span);
        self.meta.samples += u64::from(slice.count);
        self.waymarks.add(&mut self.blocks, slice.track, Clock { column: first_use, ..clock }, values, place)
    }

    /// Exporters give many figures under two names, so a column that a neighbour has is not written again.
    fn write_values(&mut self, values: &[u8]) -> Result<Extent> {
        if self.meta.effort == Effort::Fast || values.len() < MIN_SHARED_VALUES_BYTES {
            return self.blocks.write(values);
        }
        if self.values.len() == REMEMBERED_VALUES {
            self.values.clear();
        }
        let hash = xxh3::xxh3_128_with_seed(values, self.seed);
        if let Some((extent, sharers)) =
            self.values.get_mut(&hash).filter(|(_, sharers)| *sharers < MAX_SHARERS)
        {
            *sharers += 1;
            return Ok(*extent);
        }
        let extent = self.blocks.write(values)?;
        self.values.insert(hash, (extent, 1));
        Ok(extent)
    }

    /// A column's first user keeps it in the data area. From the second on it is under parity, and this gives
    /// both of its places, the new one first.
    fn share_clock(&mut self, times: &[u8]) -> Option<[Extent; 2]> {
        if times.is_empty() {
            return Some(Default::default());
        }
        if self.clocks.len() == REMEMBERED_CLOCKS {
            self.clocks.clear();
        }
        let share = |(_, shared): &mut (u64, Option<u64>)| {
            shared.get_or_insert_with(|| {
                let offset = self.shared_clocks.len() as u64;
                self.shared_clocks.extend_from_slice(times);
                offset
            });
        };
        let known = self.clocks.entry(xxh3::xxh3_128_with_seed(times, self.seed)).and_modify(share);
        let (first_use, shared) = *known.or_insert((self.blocks.offset(), None));
        Some([shared?, first_use].map(|offset| Extent { offset, len: times.len() as u64 }))
    }

    fn end_page(&mut self) {
        self.directory.extend_from_slice(&self.page.bytes);
        self.page.clear();
        if let Some(page) = self.header.pages.last_mut() {
            page.end_offset = self.directory.len() as u64;
        }
    }

    pub fn finish(mut self) -> Result<Segment> {
        self.end_page();
        self.waymarks.write(&mut self.blocks)?;
        self.header.tracks = self.tracks.into();
        self.blocks.protect();
        self.header.clocks_offset = self.blocks.write(&self.shared_clocks)?.offset;
        self.header.directory_offset = self.blocks.write(&self.directory)?.offset;
        let (file, bytes) = self.blocks.finish(&self.header.encode(&self.meta))?;
        Ok(Segment { file, bytes, meta: self.meta, holdings: self.holdings })
    }
}
