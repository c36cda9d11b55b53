//! The write-ahead log: numbered files that hold every commit since the last flush.
//!
//! Invariants:
//! - A group of records ends on a block boundary, so writing the next never touches a synced record.
//! - After a failed sync, nothing more goes into that file. A failed write is cut off again.

mod ends;
mod filler;
mod record;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use ends::{Ends, LOG_ENDS, last_found};
pub(crate) use record::{Record, RecordKind, Twins, records_from, scan, unsynced_from};

use crate::disk::File;
use crate::error::{IoContext, Result};
use crate::file::{BLOCK_BYTES, Files, Format, LOG, PREAMBLE_BYTES};
use crate::ids::Sequence;
use crate::shared::Shared;

/// A larger buffer is given back after use.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub(crate) fn path(files: &Files, number: u64) -> PathBuf {
    files.root.join(LOG).join(format!("{number:010}.{}", Format::Log.extension()))
}

pub(crate) struct LogWriter {
    files: Arc<Files>,
    file_limit_bytes: u64,
    current: Option<Current>,
    /// The number of the next file to be made.
    pub next_number: u64,
    pub last_sequence: Sequence,
    /// Of the files that a start would replay.
    pub ends: Ends,
    /// The [reach](Ends::reach) of the ends that were last written. Whoever writes them holds this lock.
    noted: Arc<Mutex<(u64, u64)>>,
    buffer: Vec<u8>,
}

struct Current {
    file: Box<dyn File>,
    number: u64,
    /// Where its records end, and where its filler does.
    size: u64,
    filled: u64,
    is_noted: bool,
}

impl LogWriter {
    pub fn new(files: Arc<Files>, file_limit_bytes: u64, next_number: u64) -> Self {
        Self {
            files,
            file_limit_bytes,
            current: None,
            next_number,
            last_sequence: Sequence(0),
            ends: Ends::default(),
            noted: Arc::default(),
            buffer: Vec::new(),
        }
    }

    /// Takes these ends for those on the disk.
    pub fn assume_noted(&mut self, ends: &Ends) {
        *self.noted.lock() = ends.reach().min(self.ends.reach());
    }

    /// The file and the offset that the next record will not lie before.
    pub fn end(&self) -> (u64, u64) {
        self.current.as_ref().map_or((self.next_number, 0), |current| (current.number, current.size))
    }

    /// Starts a new file, and returns its number.
    pub fn rotate(&mut self) -> Result<u64> {
        self.current = None;
        let (number, path) = (self.next_number, path(&self.files, self.next_number));
        let mut file = self.files.disk.create_uncached(&path).doing("create", &path)?;
        let written = file.append(&Format::Log.preamble()).and_then(|()| file.sync()).doing("write", &path);
        written
            .and_then(|()| self.files.sync_folder(&self.files.root.join(LOG)))
            .inspect_err(|_| self.files.discard(&path))?;
        self.current =
            Some(Current { file, number, size: PREAMBLE_BYTES as u64, filled: 0, is_noted: false });
        self.ends.0.insert(number, PREAMBLE_BYTES as u64);
        self.next_number += 1;
        Ok(number)
    }

    /// Makes the catalog's changes and then the records durable. Returns the bytes added.
    pub fn commit<'a>(
        &mut self,
        catalog: &'a [u8],
        records: impl Iterator<Item = Record<'a>>,
    ) -> Result<u64> {
        if self.current.as_ref().is_none_or(|current| current.size >= self.file_limit_bytes) {
            self.rotate()?;
        }
        let Current { file, number, size, filled, is_noted } =
            self.current.as_mut().expect("a file was just started");
        if !*is_noted {
            note(&self.files, &self.ends, &self.noted)?;
            *is_noted = true;
        }
        let buffer = &mut self.buffer;
        let pad = |buffer: &mut Vec<u8>| {
            buffer.resize((*size as usize + buffer.len()).next_multiple_of(BLOCK_BYTES) - *size as usize, 0);
        };
        buffer.clear();
        let changes = Record { kind: RecordKind::Catalog, sequence: Sequence(0), payload: catalog };
        for record in (!catalog.is_empty()).then_some(changes).into_iter().chain(records) {
            // Losing one of these would cost more than its own write, so it stands in two blocks.
            if matches!(record.kind, RecordKind::Catalog | RecordKind::Delete) {
                record.encode(*number, *size, buffer);
                pad(buffer);
            }
            record.encode(*number, *size, buffer);
        }
        pad(buffer);
        let (appended, added) = (file.write_at(*size, buffer), buffer.len() as u64);
        buffer.clear();
        buffer.shrink_to(KEPT_BUFFER_BYTES);
        let (refused, end) = (appended.is_err(), *size + added);
        let wanted = filler::wanted_bytes(added, end, self.file_limit_bytes);
        if !refused && end >= *filled && wanted > 0 {
            *filled = filler::add(&mut **file, end, wanted.min(self.files.room.data.spare_bytes() / 2));
        }
        let Err(error) = appended.and_then(|()| file.sync()) else {
            *size = end;
            self.ends.0.insert(*number, *size);
            return Ok(added);
        };
        let path = path(&self.files, *number);
        // If the records cannot be cut off, a restart may store them, which a client must expect.
        let cut_off = file.truncate(*size).and_then(|()| file.sync()).is_ok();
        *filled = 0;
        if !(refused && cut_off) {
            self.current = None;
        }
        Err(error).doing("write", &path)
    }
}

fn note(files: &Files, ends: &Ends, noted: &Mutex<(u64, u64)>) -> Result<()> {
    let mut noted = noted.lock();
    if ends.reach() > *noted {
        ends.write(files)?;
        *noted = ends.reach();
    }
    Ok(())
}

impl Shared {
    /// Records how far the log has come, without holding up commits. An older record says less, but nothing false.
    pub fn note_log_ends(&self) {
        let log = self.committer.log.lock();
        let (ends, noted) = (log.ends.clone(), log.noted.clone());
        drop(log);
        if ends.reach() > *noted.lock() {
            let _loan = self.borrow_room();
            note(&self.files, &ends, &noted).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
}
