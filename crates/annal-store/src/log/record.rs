//! A log record. A log file is the [preamble](crate::file), then records with any number of zeros
//! between them, then any [filler](super::filler). Integers are little-endian.
//!
//! | offset | bytes | field                                                                    |
//! |--------|-------|--------------------------------------------------------------------------|
//! | 0      | 1     | marker, `0xA7`. Another format version must take another one             |
//! | 1      | 1     | kind: 1 [catalog changes](crate::catalog), 2 [a batch](crate::batch), 3 [a delete](crate::tombstone), 4 a count of packs, the id and [fill](crate::pack::Fill) of each, and a batch; plus 128 for the first record of a group that was synced together |
//! | 2      | 4     | payload length, n                                                        |
//! | 6      | 8     | sequence number; 0 for catalog changes, which carry their own numbers    |
//! | 14     | 4     | CRC-32C of the payload                                                   |
//! | 18     | 4     | CRC-32C of bytes 0 to 17, the file's number and the record's offset (8 bytes each) |
//! | 22     | n     | payload                                                                  |
//!
//! Catalog changes and deletes are written twice, in different blocks.
//!
//! A header is valid only where it was written, so a scan can search for the next one after damage
//! without mistaking a stored value for it.

mod twins;

pub(crate) use twins::Twins;

use super::filler;
use crate::file::{Format, PREAMBLE_BYTES, checksum};
use crate::ids::Sequence;

const MARKER: u8 = 0xA7;
const STARTS_GROUP: u8 = 0x80;
const CHECKED_BYTES: usize = 18;
const HEADER_BYTES: usize = CHECKED_BYTES + 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RecordKind {
    Catalog = 1,
    Batch = 2,
    Delete = 3,
    Objects = 4,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record<'a> {
    pub kind: RecordKind,
    pub sequence: Sequence,
    pub payload: &'a [u8],
}

fn header_checksum(checked: &[u8], file_number: u64, offset: u64) -> [u8; 4] {
    checksum(&[checked, &file_number.to_le_bytes(), &offset.to_le_bytes()].concat()).to_le_bytes()
}

impl<'a> Record<'a> {
    pub fn stored_bytes(&self) -> usize {
        HEADER_BYTES + self.payload.len()
    }

    /// Appends to `out`, which holds one group and will lie at `out_offset` of the file.
    pub fn encode(&self, file_number: u64, out_offset: u64, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([MARKER, self.kind as u8 | if start == 0 { STARTS_GROUP } else { 0 }]);
        out.extend(u32::try_from(self.payload.len()).expect("commits are limited in size").to_le_bytes());
        out.extend(self.sequence.0.to_le_bytes());
        out.extend(checksum(self.payload).to_le_bytes());
        out.extend(header_checksum(&out[start..], file_number, out_offset + start as u64));
        out.extend_from_slice(self.payload);
    }

    /// Whether a damaged batch starts with packs, and the bytes from its payload on: good only for a guess at what was lost.
    pub fn unverified(file: &'a [u8], offset: usize) -> Option<(bool, &'a [u8])> {
        let (header, rest) = file.get(offset..)?.split_first_chunk::<HEADER_BYTES>()?;
        let kind = header[1] & !STARTS_GROUP;
        let has_packs = kind == RecordKind::Objects as u8;
        (has_packs || kind == RecordKind::Batch as u8).then_some((has_packs, rest))
    }

    /// The header and the payload, if the header is intact. `bytes` are those of the file from `offset` on.
    fn split(bytes: &'a [u8], file_number: u64, offset: usize) -> Option<(&'a [u8; HEADER_BYTES], &'a [u8])> {
        let (header, rest) =
            bytes.split_first_chunk::<HEADER_BYTES>().filter(|split| split.0[0] == MARKER)?;
        if header[CHECKED_BYTES..] != header_checksum(&header[..CHECKED_BYTES], file_number, offset as u64) {
            return None;
        }
        Some((header, rest.get(..u32::from_le_bytes(*header[2..].first_chunk()?) as usize)?))
    }

    fn decode(bytes: &'a [u8], file_number: u64, offset: usize) -> Option<Self> {
        let (header, payload) = Self::split(bytes, file_number, offset)?;
        let kinds = [RecordKind::Catalog, RecordKind::Batch, RecordKind::Delete, RecordKind::Objects];
        (header[14..18] == checksum(payload).to_le_bytes()).then_some(Self {
            kind: kinds.into_iter().find(|&kind| kind as u8 == header[1] & !STARTS_GROUP)?,
            sequence: Sequence(u64::from_le_bytes(*header[6..].first_chunk()?)),
            payload,
        })
    }
}

/// The intact records in the bytes of a file from `offset` on.
pub(crate) fn records_from(bytes: &[u8], file_number: u64, offset: u64) -> impl Iterator<Item = Record<'_>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, record) = (next..bytes.len()).filter(|&at| bytes[at] == MARKER).find_map(|at| {
            Some((at, Record::decode(&bytes[at..], file_number, (offset as usize).wrapping_add(at))?))
        })?;
        next = at + HEADER_BYTES + record.payload.len();
        Some(record)
    })
}

/// What a log file holds.
#[derive(Default)]
pub(crate) struct Scanned<'a> {
    /// The intact records, each with its offset.
    pub records: Vec<(usize, Record<'a>)>,
    /// Where each stretch that is neither a record nor padding starts.
    pub damage: Vec<usize>,
    /// Where the last group that has its first record starts. Everything before it had been synced.
    pub last_group: usize,
    /// Its size without the filler.
    pub end: usize,
}

/// Damage from here on may be a write that a crash has cut off, in a file that is known to have had `least_bytes`.
/// Zeros count from the end of the record before them, and so the last synced block is left in doubt but for its start.
pub(crate) fn unsynced_from(least_bytes: u64) -> u64 {
    least_bytes.saturating_sub(crate::file::BLOCK_BYTES as u64 - 1)
}

pub(crate) fn scan(file: &[u8], file_number: u64) -> Scanned<'_> {
    let mut scanned = Scanned::default();
    let mut in_damage = !file.starts_with(&Format::Log.preamble());
    scanned.damage.extend(in_damage.then_some(0));
    let (mut offset, mut padding_start) = (PREAMBLE_BYTES, PREAMBLE_BYTES);
    let written = filler::strip(file);
    while let Some(&byte) = written.get(offset) {
        if let Some(record) = Record::decode(&file[offset..], file_number, offset) {
            scanned.records.push((offset, record));
            if file[offset + 1] & STARTS_GROUP != 0 {
                scanned.last_group = offset;
            }
            offset += record.stored_bytes();
            (in_damage, padding_start) = (false, offset);
            continue;
        }
        // Padding never fills a block, so that many zeros stand where a record was.
        if !in_damage && (byte != 0 || offset + 1 - padding_start >= crate::file::BLOCK_BYTES) {
            scanned.damage.push(if byte == 0 { padding_start } else { offset });
            in_damage = true;
        }
        offset += 1;
    }
    Scanned { end: offset.min(file.len()), ..scanned }
}
