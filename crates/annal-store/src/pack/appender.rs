//! Appends to a pack in whole blocks, from memory that direct I/O can use as it is.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::format::STRETCH_BYTES;
use crate::disk::File;
use crate::error::{IoContext, Result};
use crate::file::{BLOCK_BYTES, StoredFile};

const BUFFER_BYTES: usize = STRETCH_BYTES as usize + 2 * BLOCK_BYTES;
/// Space is reserved in steps that double up to this.
const MAX_RESERVATION_BYTES: u64 = 64 << 20;

/// The log's writes queue at the disk behind a pack's. So for this long after one of samples, those are this short.
const SHARING_TIME: Duration = Duration::from_millis(100);
const SHARING_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Buffer {
    memory: Vec<u8>,
    /// The first aligned byte.
    start: usize,
}

impl Buffer {
    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }

    /// How much more it should take. Up to a block beyond that fits, for checksums.
    pub fn room(&self) -> usize {
        BUFFER_BYTES.saturating_sub(self.bytes().len())
    }

    pub fn is_grown(&self) -> bool {
        self.memory.capacity() >= BUFFER_BYTES
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if !self.is_grown() {
            let held =
                std::mem::replace(&mut self.memory, Vec::with_capacity(BUFFER_BYTES + 2 * BLOCK_BYTES));
            self.start = self.memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
            self.clear();
            self.memory.extend(held);
        }
        self.memory.extend_from_slice(bytes);
    }

    /// Swaps its memory for just enough to hold its bytes until the next push, and gives the old.
    pub fn shrink(&mut self) -> Self {
        std::mem::replace(self, Self { memory: self.bytes().to_vec(), start: 0 })
    }

    pub fn clear(&mut self) {
        self.memory.resize(self.start, 0);
    }
}

pub(super) struct Appender {
    file: Box<dyn File>,
    pub size: u64,
    reserved: u64,
    /// After a failed write or sync, nothing more goes into the file.
    pub has_failed: bool,
}

impl Appender {
    pub fn create(stored: &StoredFile, header: &[u8]) -> Result<Self> {
        let file = stored.files.disk.create_uncached(&stored.path()).doing("create", &stored.path())?;
        let mut appender = Self { file, size: 0, reserved: 0, has_failed: false };
        appender.append(stored, header).map(|()| appender)
    }

    fn append(&mut self, stored: &StoredFile, bytes: &[u8]) -> Result<()> {
        let end = self.size + bytes.len() as u64;
        if end > self.reserved && self.size > STRETCH_BYTES {
            // Many packs may be open, and must not make a small disk seem full.
            self.reserved =
                end + end.min(MAX_RESERVATION_BYTES).min(stored.files.room.packs().spare_bytes() / 128);
            self.file.reserve(self.reserved);
        }
        self.size = end;
        stored.files.pack_bytes_written.fetch_add(bytes.len() as u64, Relaxed);
        let is_shared =
            stored.files.last_plain_write.lock().is_some_and(|time| time.elapsed() < SHARING_TIME);
        let mut parts = bytes.chunks(if is_shared { SHARING_BYTES } else { usize::MAX });
        self.checked(stored, |file| parts.try_for_each(|part| file.append(part)))
    }

    /// Writes the buffer's whole blocks, and leaves it the rest.
    pub fn drain(&mut self, stored: &StoredFile, buffer: &mut Buffer) -> Result<()> {
        let whole = buffer.bytes().len() / BLOCK_BYTES * BLOCK_BYTES;
        self.append(stored, &buffer.bytes()[..whole])?;
        buffer.memory.drain(buffer.start..buffer.start + whole);
        Ok(())
    }

    /// Appends through the buffer, and gives the offset at which the bytes start.
    pub fn put(&mut self, stored: &StoredFile, buffer: &mut Buffer, mut bytes: &[u8]) -> Result<u64> {
        let offset = self.size + buffer.bytes().len() as u64;
        while let Some(fitting) = bytes.split_off(..buffer.room()) {
            buffer.push(fitting);
            self.drain(stored, buffer)?;
        }
        buffer.push(bytes);
        Ok(offset)
    }

    pub fn sync(&mut self, stored: &StoredFile) -> Result<()> {
        self.checked(stored, |file| file.sync())
    }

    pub fn cut_back(&mut self, stored: &StoredFile, size: u64) -> Result<()> {
        (self.size, self.reserved) = (size, size);
        self.checked(stored, |file| file.truncate(size))
    }

    fn checked(
        &mut self,
        stored: &StoredFile,
        work: impl FnOnce(&mut dyn File) -> std::io::Result<()>,
    ) -> Result<()> {
        work(&mut *self.file).or_else(|error| {
            self.has_failed = true;
            Err(error).doing("write", &stored.path())
        })
    }
}
