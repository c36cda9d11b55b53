//! Finds objects in a pack, and reads their bytes under their checksums.

use std::cmp::Ordering;
use std::io::ErrorKind;
use std::ops::Range;

use annal_codec::Malformed;
use bytes::Bytes;

use super::format::{self, CHECKSUM_BYTES, Directory, ENTRY_BYTES, PIECE_BYTES};
use super::{Pack, Reference};
use crate::error::{Error, Result};
use crate::file::{Format, PREAMBLE_BYTES};

pub(super) const BAD_PIECE: &str = "a piece of an object fails its checksum";
pub(super) const BAD_ENTRY: &str = "a directory entry fails its checksum";

impl Pack {
    /// Where an object starts in the file.
    pub fn offset_of(&self, object: Reference) -> Result<u64> {
        let Some(directory) = self.directory else { return Ok(object.ordinal) };
        let place = |directory: Directory, index: u64| {
            let (mut entry, offset) = ([0; ENTRY_BYTES], directory.offset + index * ENTRY_BYTES as u64);
            self.read_at(offset, &mut entry)?;
            format::read_entry(&entry).ok_or_else(|| self.damage(offset, BAD_ENTRY))
        };
        let mut among = 0..directory.count;
        while !among.is_empty() {
            let middle = among.start.midpoint(among.end);
            let (found, offset) = place(directory, middle).or_else(|_| place(directory.second(), middle))?;
            match (found.reference.pack, found.reference.ordinal).cmp(&(object.pack, object.ordinal)) {
                Ordering::Less => among.start = middle + 1,
                Ordering::Equal => return Ok(offset),
                Ordering::Greater => among.end = middle,
            }
        }
        Err(self.damage(directory.offset, "an object is missing from the directory"))
    }

    /// As much of `range` as lies in one stretch, of the object that starts at `offset`.
    pub fn read(&self, object: Reference, offset: u64, range: Range<u64>) -> Result<Bytes> {
        let end = range.end.min(object.stretch(range.start).end);
        let start = range.start / PIECE_BYTES * PIECE_BYTES;
        // The disk then works on the next stretch while this one is checked and sent.
        if end < range.end {
            self.prefetch(offset, start..range.end.min(object.stretch(end).end));
        }
        let pieces = self.read_pieces(
            object,
            offset,
            start..end.next_multiple_of(PIECE_BYTES).min(object.size_bytes),
        )?;
        Ok(Bytes::from(pieces).slice((range.start - start) as usize..(end - start) as usize))
    }

    /// Has the disk start on a part of the object at `offset`.
    pub fn prefetch(&self, offset: u64, range: Range<u64>) {
        if let Ok(file) = self.file.open_pack() {
            let [start, len] = [range.start, range.end - range.start].map(format::stored_position);
            file.prefetch(offset + start, len);
        }
    }

    /// Whole pieces of one stretch, and then their checksums.
    pub(super) fn read_pieces(&self, object: Reference, offset: u64, range: Range<u64>) -> Result<Vec<u8>> {
        let (stretch, len) = (object.stretch(range.start), range.end - range.start);
        let start = offset + format::stored_position(range.start);
        let mut bytes = vec![0; format::with_checksums(len) as usize];
        if range == stretch {
            self.read_at(start, &mut bytes)?;
        } else {
            let (pieces, checksums) = bytes.split_at_mut(len as usize);
            let skipped = (range.start - stretch.start) / PIECE_BYTES * CHECKSUM_BYTES;
            self.read_at(start, pieces)?;
            self.read_at(start + (stretch.end - range.start) + skipped, checksums)?;
        }
        match format::bad_piece(object, range, &bytes) {
            Some(index) => Err(self.damage(start + index * PIECE_BYTES, BAD_PIECE)),
            None => Ok(bytes),
        }
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.file.try_read(&*self.file.open_pack()?, offset, bytes)?.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.damage(offset, "the file has lost its end"),
            _ => self.damage(offset, "a block cannot be read"),
        })
    }

    /// The header is read only now, so that a sound read of a pack that is not open costs no second seek.
    #[cold]
    fn damage(&self, offset: u64, cause: &'static str) -> Error {
        let mut preamble = [0; PREAMBLE_BYTES];
        let has_preamble = self.file.open_pack().is_ok_and(|file| file.read_at(0, &mut preamble).is_ok());
        match Format::Pack.refuse_unknown_version(&preamble, &self.file.path()) {
            Err(unknown) if has_preamble => unknown,
            _ => self.file.damage(offset, Malformed(cause)),
        }
    }
}
