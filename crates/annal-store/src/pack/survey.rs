//! Goes through a whole pack by its own directories, from its end to its start.

use std::hash::BuildHasher;
use std::ops::Range;

use annal_model::TimeRange;

use super::format::{self, Directory, ENTRY_BYTES, PIECE_BYTES, STRETCH_BYTES, TRAILER_BYTES};
use super::reader::{BAD_ENTRY, BAD_PIECE};
use super::{Fill, Owned, Pack, Reference};
use crate::disk::File;
use crate::error::{IoContext, Result};
use crate::file::{BLOCK_BYTES, Flaw, Format, Pace, SCAN_BYTES, StoredFile, read_or_zeros};
use crate::ids::IdSet;

const BLOCK: u64 = BLOCK_BYTES as u64;

/// Stands for a reference in 8 bytes, so that those of a whole store fit in memory.
pub(crate) fn fingerprint(Reference { pack, ordinal, size_bytes, hash }: Reference) -> u64 {
    foldhash::quality::FixedState::default().hash_one((pack, ordinal, size_bytes, hash))
}

/// Reads a file in large pieces, for a caller that moves towards its start.
struct Backward<'a> {
    file: &'a dyn File,
    pace: Pace<'a>,
    least_bytes: u64,
    start: u64,
    bytes: Vec<u8>,
    spare: Vec<u8>,
    flaws: Vec<Flaw>,
}

struct Run {
    directory: Directory,
    is_rewritten: bool,
    /// Each with its offset.
    objects: Vec<(Owned, u64)>,
}

impl<'a> Backward<'a> {
    fn new(file: &'a dyn File, least_bytes: u64, pace: Pace<'a>) -> Self {
        Self { file, pace, least_bytes, start: 0, bytes: Vec::new(), spare: Vec::new(), flaws: Vec::new() }
    }

    fn read(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let held = self.start..self.start + self.bytes.len() as u64;
        if range.start < held.start || range.end > held.end {
            let end = if held.contains(&range.end) { held.start } else { range.end };
            let start = range.start.min(end.saturating_sub(self.least_bytes)) / BLOCK * BLOCK;
            self.spare.resize((end - start) as usize, 0);
            read_or_zeros(self.file, start, &mut self.spare);
            self.spare.extend_from_slice(&self.bytes[..(range.end - end) as usize]);
            std::mem::swap(&mut self.bytes, &mut self.spare);
            self.start = start;
            (self.pace)(end - start)?;
        }
        Ok(&self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }

    /// Only an object's own bytes have no second source.
    fn note(&mut self, offset: u64, cause: &'static str) {
        self.flaws.push(Flaw { offset, cause, is_mendable: cause != BAD_PIECE });
    }

    fn expect_zeros(&mut self, range: Range<u64>) -> Result<()> {
        if let Some(at) = self.read(range.clone())?.iter().position(|&byte| byte != 0) {
            self.note(range.start + at as u64, "the padding is not zero");
        }
        Ok(())
    }

    fn entries(&mut self, directory: Directory) -> Result<Vec<Option<(Owned, u64)>>> {
        let bytes = self.read(directory.offset..directory.offset + directory.bytes())?;
        let entries = Vec::from_iter(bytes.as_chunks().0.iter().map(format::read_entry));
        if let Some(bad) = entries.iter().position(Option::is_none) {
            self.note(directory.offset + (bad * ENTRY_BYTES) as u64, BAD_ENTRY);
        }
        Ok(entries)
    }

    /// The run that ends at `end` and its offset, if a sound trailer is there.
    fn run(&mut self, end: u64) -> Result<Option<(Run, u64)>> {
        let Some((offset, directory)) =
            format::read_trailer(self.read(end - BLOCK..end)?).filter(|(offset, it)| {
                (BLOCK..=it.offset).contains(offset) && it.offset.saturating_add(it.bytes()) < end
            })
        else {
            return Ok(None);
        };
        // An object may itself be a pack, whose trailers do not fit their places in this one.
        let end_of = |it: Directory| it.offset + it.bytes();
        let fits = |it| (end_of(it) + TRAILER_BYTES as u64).next_multiple_of(BLOCK) == end;
        let second = directory.second();
        // Where either would fit, only a second directory fills the last block.
        let has_second = fits(second)
            && (!fits(directory)
                || self.read(second.offset..end_of(second))?.iter().filter(|&&it| it != 0).count() > 8);
        let last = if has_second { second } else { directory };
        if !fits(last) {
            return Ok(None);
        }
        self.expect_zeros(end_of(last)..end - TRAILER_BYTES as u64)?;
        let mut entries = self.entries(last)?;
        if has_second {
            self.expect_zeros(end_of(directory)..last.offset)?;
            entries
                .iter_mut()
                .zip(self.entries(directory)?)
                .for_each(|(entry, twin)| *entry = entry.or(twin));
        }
        let lies_inside =
            |(it, at): &(Owned, u64)| at.saturating_add(it.reference.size_bytes) < directory.offset;
        let objects = Vec::from_iter(entries.into_iter().flatten().filter(lies_inside));
        Ok(Some((Run { directory, is_rewritten: has_second, objects }, offset)))
    }

    /// Visits each run that can be found before `end`, the last first.
    fn runs(&mut self, mut end: u64, mut visit: impl FnMut(&mut Self, Run) -> Result<()>) -> Result<()> {
        let mut is_searching = false;
        while end > BLOCK {
            let found = self.run(end)?;
            if !std::mem::replace(&mut is_searching, found.is_none()) && is_searching {
                self.note(end - TRAILER_BYTES as u64, "a trailer fails its checksum");
            }
            end = match found {
                Some((run, offset)) => visit(self, run).map(|()| offset)?,
                None => end - BLOCK,
            };
        }
        Ok(())
    }

    fn is_sound(&mut self, object: Reference, offset: u64) -> Result<bool> {
        let flaws = self.flaws.len();
        for index in (0..object.size_bytes.div_ceil(STRETCH_BYTES)).rev() {
            let stretch = object.stretch(index * STRETCH_BYTES);
            let start = offset + format::stored_position(stretch.start);
            let bytes = self.read(start..start + format::with_checksums(stretch.end - stretch.start))?;
            if let Some(piece) = format::bad_piece(object, stretch, bytes) {
                self.note(start + piece * PIECE_BYTES, BAD_PIECE);
            }
        }
        Ok(self.flaws.len() == flaws)
    }
}

/// What a pack says of itself.
pub(crate) struct Described {
    pub pack: Pack,
    /// That of the store's identity, unless the header is damaged.
    pub seed: Option<u64>,
}

impl Pack {
    /// Verifies the first `bytes`. Gives the flaws, and the sorted [fingerprints](fingerprint) of the sound objects.
    pub fn verify(&self, file: &dyn File, bytes: u64, pace: Pace<'_>) -> Result<(Vec<Flaw>, Vec<u64>)> {
        let (mut reader, mut sound) = (Backward::new(file, SCAN_BYTES, pace), Vec::new());
        let size = file.size().doing("read", &self.file.path())?;
        if size < bytes {
            reader.flaws.push(Flaw { offset: size, cause: "the file has lost its end", is_mendable: false });
        }
        reader.runs(bytes.min(size) / BLOCK * BLOCK, |reader, run| {
            for (Owned { reference, .. }, offset) in run.objects.into_iter().rev() {
                sound.extend(reader.is_sound(reference, offset)?.then(|| fingerprint(reference)));
            }
            Ok(())
        })?;
        let header = reader.read(0..BLOCK)?;
        if format::read_header(header, self.file.id).is_none() {
            if sound.is_empty() {
                Format::Pack.refuse_unknown_version(header, &self.file.path())?;
            }
            reader.note(0, "the header fails its checksum");
        }
        reader.flaws.sort_by_key(|flaw| flaw.offset);
        sound.sort_unstable();
        Ok((reader.flaws, sound))
    }

    /// Works out its manifest entry from its directories, and visits each object in them with its offset.
    pub fn describe(stored: StoredFile, mut visit: impl FnMut(Owned, u64)) -> Result<Described> {
        let path = stored.path();
        let file = stored.files.disk.open(&path).doing("open", &path)?;
        let bytes = file.size().doing("read", &path)?.next_multiple_of(BLOCK);
        let (mut fill, mut ids, mut directory) =
            (Fill { bytes, object_bytes: 0, span: TimeRange::EMPTY }, IdSet::new(), None);
        let mut reader = Backward::new(&*file, BLOCK, &|_| Ok(()));
        reader.runs(bytes, |_, run| {
            directory = run.is_rewritten.then_some(run.directory);
            for (owned @ Owned { reference, time, .. }, offset) in run.objects.into_iter().rev() {
                fill.object_bytes += reference.size_bytes;
                fill.span = fill.span.hull(TimeRange { first: time, last: time });
                ids.insert(reference.pack);
                visit(owned, offset);
            }
            Ok(())
        })?;
        let header = format::read_header(reader.read(0..BLOCK)?, stored.id);
        let mut pack = Self::new(stored, header.map_or(0, |header| header.1), fill);
        if directory.is_some() {
            (pack.directory, pack.ids) = (directory, ids);
        }
        pack.is_trimmed = true.into();
        Ok(Described { pack, seed: header.map(|header| header.0) })
    }

    /// Whether all of an object can be read.
    pub fn has(&self, object: Reference) -> bool {
        self.offset_of(object).is_ok_and(|offset| {
            let mut positions = (0..object.size_bytes).step_by(STRETCH_BYTES as usize);
            positions.all(|position| self.read_pieces(object, offset, object.stretch(position)).is_ok())
        })
    }
}
