//! A pack: the bytes of many objects, with directories that say whose they are. Integers are little-endian.
//!
//! The first 4,096-byte block is the [preamble](crate::file), the seed of the store's identity (8 bytes), the file's id (8), its
//! retention group (4), a CRC-32C of all that, and zeros. Then come *runs*, each a whole number of blocks:
//!
//! | part of a run | content |
//! |---------------|---------|
//! | objects       | back to back, each in *stretches* of 1 MiB. A stretch is followed by a checksum (4 bytes) for each 32 KiB *piece* of it |
//! | directory     | an entry for each object, in order of pack and ordinal; in a rewritten pack, zeros and from the next block on all of them again |
//! | padding       | zeros |
//! | trailer       | the offsets of the run and of its directory, and the count of entries (8 bytes each); a CRC-32C of those |
//!
//! An entry is the pack id, ordinal, offset, size, series id and time (8 bytes each), the XXH3-128 of the
//! bytes, and a CRC-32C of all that. The trailers lead from the end of the file through every directory.
//!
//! Each write adds one run. Its objects have the file's id as their pack id and their offsets as ordinals,
//! so reading one needs no directory. A rewritten pack is one run, whose objects keep both numbers.
//!
//! A piece's checksum is its CRC-32C, XOR that of its number (8 bytes) and a key (16): in the last
//! stretch the object's hash, and in the others its pack id and ordinal. So no other object passes for it.

use std::ops::Range;

use annal_model::{ObjectBody, Timestamp};

use crate::file::{BLOCK_BYTES, Format, PREAMBLE_BYTES, checksum};
use crate::ids::{FileId, SeriesId};

pub(crate) const STRETCH_BYTES: u64 = 1 << 20;
pub(super) const PIECE_BYTES: u64 = 32 << 10;
pub(super) const CHECKSUM_BYTES: u64 = 4;
pub(super) const ENTRY_BYTES: usize = 68;
pub(super) const TRAILER_BYTES: usize = 28;

/// Names an object in a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    pub pack: u64,
    pub ordinal: u64,
    pub size_bytes: u64,
    pub hash: u128,
}

impl Reference {
    pub fn of(body: &ObjectBody) -> Option<Self> {
        let &ObjectBody::Packed { pack, ordinal, size_bytes, hash } = body else { return None };
        Some(Self { pack, ordinal, size_bytes, hash })
    }

    pub fn body(self) -> ObjectBody {
        let Self { pack, ordinal, size_bytes, hash } = self;
        ObjectBody::Packed { pack, ordinal, size_bytes, hash }
    }

    /// The bytes of the object that lie in one stretch with `position`.
    pub fn stretch(self, position: u64) -> Range<u64> {
        let start = position / STRETCH_BYTES * STRETCH_BYTES;
        start..self.size_bytes.min(start + STRETCH_BYTES)
    }

    /// The key of that stretch's checksums.
    pub(super) fn key(self, position: u64) -> u128 {
        if self.stretch(position).end == self.size_bytes {
            self.hash
        } else {
            place_key(self.pack, self.ordinal)
        }
    }
}

pub(super) fn place_key(pack: u64, ordinal: u64) -> u128 {
    u128::from(ordinal) << 64 | u128::from(pack)
}

/// How far the byte at `position` of an object lies from its first.
pub(super) fn stored_position(position: u64) -> u64 {
    position + position / STRETCH_BYTES * (STRETCH_BYTES / PIECE_BYTES * CHECKSUM_BYTES)
}

pub(super) fn piece_checksum(content: u32, number: u64, key: u128) -> [u8; 4] {
    let mut place = [0; 24];
    place[..8].copy_from_slice(&number.to_le_bytes());
    place[8..].copy_from_slice(&key.to_le_bytes());
    (content ^ checksum(&place)).to_le_bytes()
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(checksum(&bytes).to_le_bytes());
    bytes
}

pub(super) fn header(store: u64, file: FileId, retention_group: u32) -> Vec<u8> {
    let ids = [store, file.0].map(u64::to_le_bytes);
    let mut block =
        sealed([&Format::Pack.preamble(), ids.as_flattened(), &retention_group.to_le_bytes()].concat());
    block.resize(BLOCK_BYTES, 0);
    block
}

/// The padding and trailer of a run whose directory ends at `end`.
pub(super) fn trailer(run_offset: u64, directory: Directory, end: u64) -> Vec<u8> {
    let padding = (end as usize + TRAILER_BYTES).wrapping_neg() % BLOCK_BYTES;
    let fields = [run_offset, directory.offset, directory.count].map(u64::to_le_bytes);
    [vec![0; padding], sealed(fields.concat())].concat()
}

#[derive(Clone, Copy)]
pub(super) struct Directory {
    pub offset: u64,
    pub count: u64,
}

impl Directory {
    pub fn bytes(self) -> u64 {
        self.count.saturating_mul(ENTRY_BYTES as u64)
    }

    /// Where a rewritten pack has it again, so that one bad block cannot take both.
    pub fn second(self) -> Self {
        Self { offset: (self.offset + self.bytes()).next_multiple_of(BLOCK_BYTES as u64), ..self }
    }
}

/// An object, and the sample that it belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Owned {
    pub reference: Reference,
    pub series: SeriesId,
    pub time: Timestamp,
}

pub(super) fn entry(Owned { reference, series, time }: Owned, offset: u64) -> Vec<u8> {
    let Reference { pack, ordinal, size_bytes, hash } = reference;
    let fields = [pack, ordinal, offset, size_bytes, series.0, time.0 as u64].map(u64::to_le_bytes);
    sealed([fields.as_flattened(), &hash.to_le_bytes()].concat())
}

/// The words of a sound header, trailer or entry.
fn unsealed<const WORDS: usize>(bytes: &[u8]) -> Option<[u64; WORDS]> {
    let (fields, sum) = bytes.split_last_chunk()?;
    let words = fields.as_chunks().0.first_chunk::<WORDS>()?;
    (checksum(fields).to_le_bytes() == *sum).then(|| words.map(u64::from_le_bytes))
}

/// What a sound entry says, with the object's offset.
pub(super) fn read_entry(entry: &[u8; ENTRY_BYTES]) -> Option<(Owned, u64)> {
    let [pack, ordinal, offset, size_bytes, series, time, low, high] = unsealed(entry)?;
    let reference = Reference { pack, ordinal, size_bytes, hash: u128::from(high) << 64 | u128::from(low) };
    Some((Owned { reference, series: SeriesId(series), time: Timestamp(time as i64) }, offset))
}

/// The offset and the directory of the run that `block` ends, if it has a sound trailer.
pub(super) fn read_trailer(block: &[u8]) -> Option<(u64, Directory)> {
    let [run_offset, offset, count] = unsealed(block.last_chunk::<TRAILER_BYTES>()?)?;
    Some((run_offset, Directory { offset, count }))
}

/// The seed and the retention group, if `block` is the sound header of this file.
pub(super) fn read_header(block: &[u8], file: FileId) -> Option<(u64, u32)> {
    let (seed, rest) = block.get(PREAMBLE_BYTES..)?.split_first_chunk()?;
    let (seed, group) = (u64::from_le_bytes(*seed), u32::from_le_bytes(*rest.get(8..)?.first_chunk()?));
    (block == header(seed, file, group)).then_some((seed, group))
}

/// The first of these pieces that fails its checksum. They are whole, of one stretch, and followed by their checksums.
pub(super) fn bad_piece(object: Reference, range: Range<u64>, bytes: &[u8]) -> Option<u64> {
    let (pieces, checksums) = bytes.split_at((range.end - range.start) as usize);
    let (first, key) = (range.start / PIECE_BYTES, object.key(range.start));
    let mut pieces = pieces.chunks(PIECE_BYTES as usize).zip(checksums.as_chunks().0).zip(0..);
    let bad = pieces
        .find(|((piece, stored), index)| piece_checksum(checksum(piece), first + index, key) != **stored);
    bad.map(|(_, index)| index)
}

/// The length of so many bytes of a stretch with their checksums.
pub(super) fn with_checksums(len: u64) -> u64 {
    len + len.div_ceil(PIECE_BYTES) * CHECKSUM_BYTES
}
