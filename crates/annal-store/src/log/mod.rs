//! The write-ahead log: numbered files that hold every commit since the last flush.
//!
//! Invariants:
//! - A group of records ends on a block boundary, so writing the next never touches a synced block.
//! - After a failed sync, nothing more goes into that file. A failed write is cut off again.

mod record;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use record::{Record, RecordKind, scan};

use crate::disk::File;
use crate::error::{IoContext, Result};
use crate::file::{BLOCK_BYTES, Files, Format, LOG, PREAMBLE_BYTES};
use crate::ids::Sequence;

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
    buffer: Vec<u8>,
}

struct Current {
    file: Box<dyn File>,
    number: u64,
    size: u64,
}

impl LogWriter {
    pub fn new(files: Arc<Files>, file_limit_bytes: u64, next_number: u64) -> Self {
        Self {
            files,
            file_limit_bytes,
            current: None,
            next_number,
            last_sequence: Sequence(0),
            buffer: Vec::new(),
        }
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
        self.current = Some(Current { file, number, size: PREAMBLE_BYTES as u64 });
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
        let Current { file, number, size } = self.current.as_mut().expect("a file was just started");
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
        let (appended, added) = (file.append(buffer), buffer.len() as u64);
        buffer.clear();
        buffer.shrink_to(KEPT_BUFFER_BYTES);
        let refused = appended.is_err();
        let Err(error) = appended.and_then(|()| file.sync()) else {
            *size += added;
            return Ok(added);
        };
        let path = path(&self.files, *number);
        // If the records cannot be cut off, a restart may store them, which a client must expect.
        let cut_off = file.truncate(*size).and_then(|()| file.sync()).is_ok();
        if !(refused && cut_off) {
            self.current = None;
        }
        Err(error).doing("write", &path)
    }
}
