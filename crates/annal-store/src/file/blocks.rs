//! The container of segments and catalog tables: a stream of bytes cut into checksummed blocks.
//!
//! A file is a whole number of 4,096-byte blocks. Integers are little-endian.
//!
//! | offset | bytes | field of a block                                                         |
//! |--------|-------|--------------------------------------------------------------------------|
//! | 0      | 4088  | the next bytes of the stream, or parity                                  |
//! | 4088   | 4     | number of the file's first protected block; all ones before that block   |
//! | 4092   | 4     | CRC-32C of the rest, XOR the CRC-32C of the file's id and this block's number (8 bytes each) |
//!
//! From the first protected block on, every 32 blocks are followed by a parity block, the XOR of their
//! stream bytes, from which any one of them can be rebuilt. The file's last block is the parity of the
//! last, shorter stripe.
//!
//! The stream starts with the [preamble](super::format). It ends with zeros and a footer, which fill
//! its last block: the offset (8 bytes) and length (8) of the file's header, and the preamble again.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};

use super::{PREAMBLE_BYTES, Part, StoredFile, checksum};
use crate::disk::File;
use crate::error::{IoContext, Result, unless_damaged};
use crate::ids::FileId;

pub(crate) const BLOCK_BYTES: usize = 4096;
pub(super) const PAYLOAD_BYTES: usize = BLOCK_BYTES - 8;
pub(super) const STRIPE_BLOCKS: u64 = 32;
const FOOTER_BYTES: usize = 16 + PREAMBLE_BYTES;
pub(super) const UNPROTECTED: u64 = u32::MAX as u64;
const WRITE_BYTES: usize = 32 * BLOCK_BYTES;
const LOST_END: Malformed = Malformed("the file has lost its end");
const READ_AHEAD_BLOCKS: u64 = 16;
/// A longer read would push more out of the cache than it saves.
const MAX_CACHED_READ_BLOCKS: u64 = 4;

/// A range of a file's stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.len)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        put_varint(out, self.offset);
        put_varint(out, self.len);
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { offset: reader.varint()?, len: reader.varint()? })
    }

    fn blocks(self) -> Range<u64> {
        self.offset / PAYLOAD_BYTES as u64..self.end().div_ceil(PAYLOAD_BYTES as u64)
    }
}

pub(super) fn block_checksum(file: FileId, number: u64, block: &[u8]) -> [u8; 4] {
    let position = checksum([file.0.to_le_bytes(), number.to_le_bytes()].as_flattened());
    (checksum(&block[..BLOCK_BYTES - 4]) ^ position).to_le_bytes()
}

pub(super) fn xor_into(parity: &mut [u8], payload: &[u8]) {
    parity.iter_mut().zip(payload).for_each(|(parity, byte)| *parity ^= byte);
}

pub(crate) struct BlockWriter {
    stored: StoredFile,
    file: Box<dyn File>,
    /// Sealed blocks that are not written yet, then the start of the next one.
    pending: Vec<u8>,
    offset: u64,
    sealed_blocks: u64,
    first_protected: u64,
    parity: Vec<u8>,
    stripe_blocks: u64,
}

impl BlockWriter {
    pub fn create(stored: StoredFile) -> Result<Self> {
        let path = stored.path();
        Ok(Self {
            file: stored.files.disk.create(&path).doing("create", &path)?,
            pending: stored.format().preamble(),
            stored,
            offset: PREAMBLE_BYTES as u64,
            sealed_blocks: 0,
            first_protected: UNPROTECTED,
            parity: vec![0; PAYLOAD_BYTES],
            stripe_blocks: 0,
        })
    }

    /// Where the next byte will lie.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Puts everything written from now on under parity.
    pub fn protect(&mut self) {
        self.first_protected = self.first_protected.min(self.sealed_blocks);
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<Extent> {
        let extent = Extent { offset: self.offset, len: bytes.len() as u64 };
        self.offset = extent.end();
        while let Some((filling, rest)) =
            bytes.split_at_checked(PAYLOAD_BYTES - self.pending.len() % BLOCK_BYTES)
        {
            self.pending.extend_from_slice(filling);
            self.end_payload()?;
            bytes = rest;
        }
        self.pending.extend_from_slice(bytes);
        Ok(extent)
    }

    fn end_payload(&mut self) -> Result<()> {
        if self.first_protected != UNPROTECTED {
            xor_into(&mut self.parity, &self.pending[self.pending.len() - PAYLOAD_BYTES..]);
            self.stripe_blocks += 1;
        }
        self.seal_block();
        if self.stripe_blocks == STRIPE_BLOCKS {
            self.end_stripe();
        }
        if self.pending.len() >= WRITE_BYTES {
            self.file.append(&self.pending).doing("write", &self.stored.path())?;
            self.pending.clear();
        }
        Ok(())
    }

    fn end_stripe(&mut self) {
        self.pending.extend_from_slice(&self.parity);
        self.seal_block();
        self.parity.fill(0);
        self.stripe_blocks = 0;
    }

    fn seal_block(&mut self) {
        self.pending.extend_from_slice(&(self.first_protected as u32).to_le_bytes());
        let block = &self.pending[self.pending.len() - (BLOCK_BYTES - 4)..];
        let checksum = block_checksum(self.stored.id, self.sealed_blocks, block);
        self.pending.extend_from_slice(&checksum);
        self.sealed_blocks += 1;
    }

    /// Makes the file and its name durable, and gives its size in bytes.
    pub fn finish(mut self, header: &[u8]) -> Result<(StoredFile, u64)> {
        self.protect();
        let header = self.write(header)?;
        let unpadded = self.offset as usize + FOOTER_BYTES;
        let mut footer = vec![0; unpadded.next_multiple_of(PAYLOAD_BYTES) - unpadded];
        footer.extend([header.offset.to_le_bytes(), header.len.to_le_bytes()].as_flattened());
        footer.extend(self.stored.format().preamble());
        self.write(&footer)?;
        if self.stripe_blocks > 0 {
            self.end_stripe();
        }
        let written = self.file.append(&self.pending).and_then(|()| self.file.sync());
        written.doing("write", &self.stored.path())?;
        self.stored.sync_name()?;
        Ok((self.stored, self.sealed_blocks * BLOCK_BYTES as u64))
    }
}

/// What else will be read of a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// The same bytes again, perhaps.
    Cached,
    /// The bytes that follow.
    Sequential,
    /// Nothing near.
    Once,
}

/// The bytes last read from some file.
#[derive(Default)]
pub(crate) struct ReadBuffer {
    file: FileId,
    offset: u64,
    bytes: Vec<u8>,
}

pub(super) struct OpenFile {
    file: Box<dyn File>,
    blocks: u64,
    /// Equal to `blocks` if the file has lost its end, and with it its parity.
    first_protected: u64,
    repaired: AtomicBool,
}

impl OpenFile {
    /// The place in the file of a block of the stream.
    fn number(&self, stream_block: u64) -> u64 {
        stream_block + stream_block.saturating_sub(self.first_protected) / STRIPE_BLOCKS
    }

    fn stream_blocks(&self) -> u64 {
        self.blocks - (self.blocks - self.first_protected).div_ceil(STRIPE_BLOCKS + 1)
    }
}

impl StoredFile {
    /// The file's header, with its offset.
    pub fn read_header(&self) -> Result<(Vec<u8>, u64)> {
        let open = self.open()?;
        if open.first_protected == open.blocks {
            return Err(self.damage(open.blocks * BLOCK_BYTES as u64, LOST_END));
        }
        let end = open.stream_blocks() * PAYLOAD_BYTES as u64;
        let extent = Extent { offset: end - FOOTER_BYTES as u64, len: FOOTER_BYTES as u64 };
        let mut buffer = ReadBuffer::default();
        let (place, preamble) = self.read(extent, Access::Once, &mut buffer)?.split_at(16);
        self.format().refuse_unknown_version(preamble, &self.path())?;
        if preamble != self.format().preamble() {
            return Err(self.damage(extent.offset, LOST_END));
        }
        let [offset, len] = [0, 1].map(|field| u64::from_le_bytes(place.as_chunks().0[field]));
        Ok((self.read(Extent { offset, len }, Access::Once, &mut buffer)?.to_vec(), offset))
    }

    /// Where these bytes are in the sound blocks of the stream.
    pub fn find(&self, wanted: &[u8]) -> Result<Vec<u64>> {
        let (mut buffer, mut window, mut found) = (ReadBuffer::default(), Vec::new(), Vec::new());
        for block in 0..self.open()?.stream_blocks() {
            let extent = Extent { offset: block * PAYLOAD_BYTES as u64, len: PAYLOAD_BYTES as u64 };
            let Some(payload) = unless_damaged(self.read(extent, Access::Sequential, &mut buffer))? else {
                window.clear();
                continue;
            };
            window.drain(..window.len().saturating_sub(wanted.len() - 1));
            let places = extent.offset - window.len() as u64..;
            window.extend_from_slice(payload);
            found.extend(window.windows(wanted.len()).zip(places).filter(|it| it.0 == wanted).map(|it| it.1));
        }
        Ok(found)
    }

    #[inline]
    pub fn read<'a>(&self, extent: Extent, access: Access, buffer: &'a mut ReadBuffer) -> Result<&'a [u8]> {
        if extent.len == 0 {
            return Ok(&[]);
        }
        let buffered = Extent { offset: buffer.offset, len: buffer.bytes.len() as u64 };
        if buffer.file != self.id || extent.offset < buffered.offset || extent.end() > buffered.end() {
            self.fill(extent, access, buffer)?;
        }
        Ok(&buffer.bytes[(extent.offset - buffer.offset) as usize..][..extent.len as usize])
    }

    /// If the file is far, fetches a part of the stream that is about to be read.
    pub fn prefetch(&self, extent: Extent) -> Result<()> {
        let (open, blocks) = (self.open()?, extent.blocks());
        if open.file.is_far() {
            let [start, end] =
                [blocks.start, blocks.end].map(|block| open.number(block).saturating_mul(BLOCK_BYTES as u64));
            open.file.prefetch(start, end.saturating_sub(start));
        }
        Ok(())
    }

    fn fill(&self, extent: Extent, access: Access, buffer: &mut ReadBuffer) -> Result<()> {
        let blocks = extent.blocks();
        (buffer.file, buffer.offset) = (self.id, blocks.start * PAYLOAD_BYTES as u64);
        buffer.bytes.clear();
        let filled = if access == Access::Cached && blocks.end - blocks.start <= MAX_CACHED_READ_BLOCKS {
            blocks.into_iter().try_for_each(|block| {
                let payload = self.cached(Part::Block(block), || {
                    let mut payload = Vec::new();
                    self.read_blocks(block..block + 1, 0, &mut payload).map(|()| (payload, BLOCK_BYTES))
                })?;
                buffer.bytes.extend_from_slice(&payload);
                Ok(())
            })
        } else {
            let ahead = if access == Access::Sequential { READ_AHEAD_BLOCKS } else { 0 };
            self.read_blocks(blocks, ahead, &mut buffer.bytes)
        };
        filled.inspect_err(|_| buffer.bytes.clear())
    }

    /// Fills `out` with the stream's blocks `needed`, and up to `ahead` more as long as they are sound.
    fn read_blocks(&self, needed: Range<u64>, ahead: u64, out: &mut Vec<u8>) -> Result<()> {
        let open = self.open()?;
        if needed.is_empty() || needed.end > open.stream_blocks() {
            let cause = Malformed("a reference points outside the file");
            return Err(self.damage(needed.start.saturating_mul(BLOCK_BYTES as u64), cause));
        }
        let end = (needed.end + ahead).min(open.stream_blocks());
        let first = open.number(needed.start);
        out.resize((open.number(end - 1) + 1 - first) as usize * BLOCK_BYTES, 0);
        // An unreadable sector fails the whole read; each block is then tried alone.
        let readable = self.try_read(&*open.file, first * BLOCK_BYTES as u64, out)?.is_ok();
        let mut filled = 0;
        for block in needed.start..end {
            let number = open.number(block);
            let at = (number - first) as usize * BLOCK_BYTES;
            if readable && self.is_sound(number, &out[at..at + BLOCK_BYTES]) {
                out.copy_within(at..at + PAYLOAD_BYTES, filled);
            } else if block < needed.end {
                out[filled..filled + PAYLOAD_BYTES]
                    .copy_from_slice(&self.rescue(&open, number)?[..PAYLOAD_BYTES]);
            } else {
                break;
            }
            filled += PAYLOAD_BYTES;
        }
        out.truncate(filled);
        Ok(())
    }

    pub(super) fn is_sound(&self, number: u64, block: &[u8]) -> bool {
        block[BLOCK_BYTES - 4..] == block_checksum(self.id, number, block)
    }

    /// The inner failure is damage. The outer is a bucket out of reach, which says nothing of the file.
    pub fn try_read(&self, file: &dyn File, offset: u64, buffer: &mut [u8]) -> Result<std::io::Result<()>> {
        match file.read_at(offset, buffer) {
            Err(error) if error.kind() == std::io::ErrorKind::NotConnected => {
                Err(error).doing("read", &self.path())
            }
            read => Ok(read),
        }
    }

    fn read_one(&self, file: &dyn File, number: u64) -> Result<Result<Vec<u8>, Malformed>> {
        let mut block = vec![0; BLOCK_BYTES];
        Ok(match self.try_read(file, number * BLOCK_BYTES as u64, &mut block)? {
            Err(_) => Err(Malformed("a block cannot be read")),
            Ok(()) if self.is_sound(number, &block) => Ok(block),
            Ok(()) => Err(Malformed("a block fails its checksum")),
        })
    }

    /// Reads a block alone or, failing that, rebuilds it from the rest of its stripe.
    #[cold]
    fn rescue(&self, open: &OpenFile, number: u64) -> Result<Vec<u8>> {
        let offset = number * BLOCK_BYTES as u64;
        self.read_one(&*open.file, number)?.or_else(|cause| {
            let protected =
                number.checked_sub(open.first_protected).ok_or_else(|| self.damage(offset, cause))?;
            let first = number - protected % (STRIPE_BLOCKS + 1);
            let mut payload = vec![0; PAYLOAD_BYTES];
            for other in (first..open.blocks.min(first + STRIPE_BLOCKS + 1)).filter(|&other| other != number)
            {
                let block = self.read_one(&*open.file, other)?.map_err(|cause| self.damage(offset, cause))?;
                xor_into(&mut payload, &block);
            }
            if !open.repaired.swap(true, Relaxed) {
                self.files.report_damage(format_args!(
                    "{} is damaged at byte {offset}; parity makes up for it, but check the disk",
                    self.path().display()
                ));
            }
            Ok(payload)
        })
    }

    fn open(&self) -> Result<Arc<OpenFile>> {
        self.files.open.get_or_insert_with(&self.id, || {
            let path = self.path();
            let file = self.open_uncounted()?;
            let size = file.size().doing("open", &path)?;
            let blocks = size / BLOCK_BYTES as u64;
            let tail = (0..blocks)
                .rev()
                .take(2)
                .find_map(|number| self.read_one(&*file, number).map(Result::ok).transpose())
                .transpose()?;
            let field = tail.and_then(|block| block[PAYLOAD_BYTES..].first_chunk().copied());
            let first_protected = match field.map(|field| u64::from(u32::from_le_bytes(field))) {
                Some(first_protected) if first_protected + 2 <= blocks => first_protected,
                _ => {
                    let mut preamble = [0; PREAMBLE_BYTES];
                    if file.read_at(0, &mut preamble).is_ok() {
                        self.format().refuse_unknown_version(&preamble, &path)?;
                    }
                    blocks
                }
            };
            Ok(Arc::new(OpenFile { file, blocks, first_protected, repaired: false.into() }))
        })
    }
}
