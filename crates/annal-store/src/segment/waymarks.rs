//! Waymarks lie between the slices of a segment, and list those before them. Only a repair reads them, to save what
//! is left of a file whose end, and with it its directories, is lost.
//!
//! A data area that has slices starts with an *opening*. Numbers are varints.
//!
//! | field  | encoding                                                                   |
//! |--------|----------------------------------------------------------------------------|
//! | token  | 8 bytes that no sender can foresee, so that no value passes for a waymark |
//! | tracks | length, and a [set](crate::ids) of all that have a slice, and perhaps more |
//!
//! A waymark follows the last slice, and any that ends a 16th of the file so far (at least 4 KiB, at most 1 MiB)
//! past the waymark before.
//!
//! | field   | encoding                                                                  |
//! |---------|---------------------------------------------------------------------------|
//! | token   | the opening's                                                             |
//! | ordinal | how many waymarks lie before it                                           |
//! | slices  | length, and a zstd frame of [pages](super::directory), each after its length |
//!
//! These pages have no summaries, and the offset of a shared clock is that of its first use in the data area.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};

use super::directory::{Clock, Entry, PAGE_ENTRIES, PageBuilder, decode_page};
use super::{Header, Segment};
use crate::error::{Result, unless_damaged};
use crate::file::{Access, BlockWriter, Extent, PREAMBLE_BYTES, ReadBuffer};
use crate::ids::{IdSet, Track, put_id_set, stored_ids};

pub(super) type Token = [u8; 8];

const SPACING_BYTES: std::ops::Range<u64> = 4 << 10..1 << 20;
/// Tiny slices get a waymark sooner, so that the pages of any fit twice this.
const PAGES_BYTES: usize = 64 << 10;
/// The most that a token and two varints take.
const LEAD_BYTES: u64 = 28;

pub(super) struct WaymarkWriter {
    token: Token,
    ordinal: u64,
    page: PageBuilder,
    pages: Vec<u8>,
    due_offset: u64,
}

impl WaymarkWriter {
    pub fn open(blocks: &mut BlockWriter, token: Token, tracks: &IdSet) -> Result<Self> {
        if !tracks.is_empty() {
            let (mut opening, mut set) = (token.to_vec(), Vec::new());
            put_id_set(&mut set, tracks.clone());
            put_bytes(&mut opening, &set);
            blocks.write(&opening)?;
        }
        let due_offset = blocks.offset() + SPACING_BYTES.start;
        Ok(Self { token, ordinal: 0, page: PageBuilder::default(), pages: Vec::new(), due_offset })
    }

    /// Lists a slice that has just been written.
    pub fn add(
        &mut self,
        blocks: &mut BlockWriter,
        track: Track,
        clock: Clock,
        values: Extent,
        place: u64,
    ) -> Result<()> {
        self.page.add(track, clock, values, place, &[]);
        if self.page.len() == PAGE_ENTRIES {
            self.end_page();
        }
        let is_due = blocks.offset() >= self.due_offset || self.pages.len() >= PAGES_BYTES;
        if is_due { self.write(blocks) } else { Ok(()) }
    }

    fn end_page(&mut self) {
        if self.page.len() > 0 {
            put_bytes(&mut self.pages, &self.page.bytes);
            self.page.clear();
        }
    }

    /// Writes a waymark, if any slice is in none.
    pub fn write(&mut self, blocks: &mut BlockWriter) -> Result<()> {
        self.end_page();
        if self.pages.is_empty() {
            return Ok(());
        }
        let mut waymark = self.token.to_vec();
        put_varint(&mut waymark, self.ordinal);
        put_bytes(
            &mut waymark,
            &zstd::bulk::compress(&self.pages, 1).expect("compressing in memory succeeds"),
        );
        let end = blocks.write(&waymark)?.end();
        self.due_offset = end + (end / 16).clamp(SPACING_BYTES.start, SPACING_BYTES.end);
        self.ordinal += 1;
        self.pages.clear();
        Ok(())
    }
}

impl Segment {
    /// Stands in for a header that is lost.
    pub(super) fn opening(&self) -> Result<Header> {
        let (offset, mut buffer) = (PREAMBLE_BYTES as u64, ReadBuffer::default());
        let damage = |cause| self.file.damage(offset, cause);
        if self.meta.samples == 0 {
            return Err(damage(Malformed("it has no slices")));
        }
        let mut lead =
            Reader::new(self.file.read(Extent { offset, len: LEAD_BYTES }, Access::Once, &mut buffer)?);
        let (token, len) = (lead.array().map_err(damage)?, lead.varint().map_err(damage)?);
        let set = Extent { offset: offset + LEAD_BYTES - lead.rest().len() as u64, len };
        let tracks = stored_ids(self.file.read(set, Access::Once, &mut buffer)?).map_err(damage)?.into();
        Ok(Header { tracks, token: Some(token), ..Header::default() })
    }

    /// Visits the ordinal and the slices of each waymark that is sound.
    pub(super) fn each_waymark(
        &self,
        token: Token,
        mut visit: impl FnMut(u64, &[Entry]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = ReadBuffer::default();
        for offset in self.file.find(&token)?.into_iter().filter(|&offset| offset > PREAMBLE_BYTES as u64) {
            if let Some((ordinal, entries)) = unless_damaged(self.waymark(offset, &mut buffer))? {
                visit(ordinal, &entries)?;
            }
        }
        Ok(())
    }

    fn waymark(&self, offset: u64, buffer: &mut ReadBuffer) -> Result<(u64, Vec<Entry>)> {
        let damage = |cause| self.file.damage(offset, cause);
        let lead = self.file.read(Extent { offset, len: LEAD_BYTES }, Access::Once, buffer)?;
        let mut lead = Reader::new(&lead[size_of::<Token>()..]);
        let (ordinal, len) = (lead.varint().map_err(damage)?, lead.varint().map_err(damage)?);
        let frame = Extent { offset: offset + LEAD_BYTES - lead.rest().len() as u64, len };
        Ok((ordinal, decode_slices(self.file.read(frame, Access::Once, buffer)?).map_err(damage)?))
    }
}

fn decode_slices(frame: &[u8]) -> Result<Vec<Entry>, Malformed> {
    let pages =
        zstd::bulk::decompress(frame, 2 * PAGES_BYTES).map_err(|_| Malformed("a waymark is invalid"))?;
    let (mut reader, mut page, mut all) = (Reader::new(&pages), Vec::new(), Vec::new());
    while !reader.is_empty() {
        decode_page(reader.bytes()?, 0, &mut page)?;
        all.append(&mut page);
    }
    Ok(all)
}
