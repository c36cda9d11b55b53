//! Reads and appends whole blocks past the page cache. The log and packs are seldom read back soon, so
//! caching them would only cost the time to fill pages and push out those that queries need.

use std::fs;
use std::io::{ErrorKind, Result};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, StatxFlags, statx};

use super::File;
use crate::file::BLOCK_BYTES;

const MAX_COPIED_BYTES: usize = 1 << 20;

fn is_aligned(bytes: &[u8]) -> bool {
    bytes.as_ptr().addr().is_multiple_of(BLOCK_BYTES)
}

pub(super) struct UncachedFile {
    file: fs::File,
    /// The same file for direct I/O, while its file system takes that.
    direct: Option<fs::File>,
    size: u64,
    /// Holds a stretch of memory that is aligned as direct I/O demands.
    buffer: Vec<u8>,
}

impl UncachedFile {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self::new(super::os::create_anew(path)?, path, fs::File::options().write(true)))
    }

    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(fs::File::open(path)?, path, fs::File::options().read(true)))
    }

    fn new(file: fs::File, path: &Path, access: &mut fs::OpenOptions) -> Self {
        let direct = access.custom_flags(rustix::fs::OFlags::DIRECT.bits() as i32).open(path);
        Self { file, direct: direct.ok(), size: 0, buffer: Vec::new() }
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let whole_blocks =
            offset.is_multiple_of(BLOCK_BYTES as u64) && bytes.len().is_multiple_of(BLOCK_BYTES);
        if let Some(direct) = self.direct.as_ref().filter(|_| whole_blocks) {
            let mut aligned = bytes;
            if !is_aligned(bytes) {
                self.buffer.clear();
                self.buffer.reserve(BLOCK_BYTES + bytes.len());
                let start = self.buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
                self.buffer.resize(start, 0);
                self.buffer.extend_from_slice(bytes);
                aligned = &self.buffer[start..];
            }
            match direct.write_all_at(aligned, offset) {
                Err(error) if error.kind() == ErrorKind::InvalidInput => self.direct = None,
                written => return written,
            }
        }
        self.file.write_all_at(bytes, offset)
    }
}

impl File for UncachedFile {
    fn size(&self) -> Result<u64> {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let Some(direct) = &self.direct else { return File::read_at(&self.file, offset, buffer) };
        let skipped = offset as usize % BLOCK_BYTES;
        let (needed, first) = (skipped + buffer.len(), offset - skipped as u64);
        let mut memory = vec![0; needed.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        let blocks = &mut memory[start..][..needed.next_multiple_of(BLOCK_BYTES)];
        match FileExt::read_at(direct, blocks, first) {
            Ok(read) if read >= needed => buffer.copy_from_slice(&blocks[skipped..needed]),
            Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(error),
            _ => File::read_at(&self.file, offset, buffer)?,
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_at(self.size, bytes)
    }

    fn write_at(&mut self, mut offset: u64, bytes: &[u8]) -> Result<()> {
        let to_boundary = (offset.wrapping_neg() as usize % BLOCK_BYTES).min(bytes.len());
        let (first, rest) = bytes.split_at(to_boundary);
        let part_bytes = if is_aligned(rest) { usize::MAX } else { MAX_COPIED_BYTES };
        for part in [first].into_iter().chain(rest.chunks(part_bytes)).filter(|part| !part.is_empty()) {
            self.write(offset, part)?;
            offset += part.len() as u64;
            self.size = self.size.max(offset);
        }
        Ok(())
    }

    fn reserve(&mut self, size: u64) {
        // Without it, writes are only slower.
        rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::KEEP_SIZE, self.size, size - self.size)
            .ok();
    }

    fn truncate(&mut self, size: u64) -> Result<()> {
        self.size = size;
        self.file.set_len(size)
    }

    fn sync(&self) -> Result<()> {
        self.file.sync()?;
        // A file that someone has removed still takes writes, and loses them all. Asking for its times as well
        // would make the next write change them, and the next sync store that.
        let names = statx(&self.file, "", AtFlags::EMPTY_PATH, StatxFlags::NLINK).map(|it| it.stx_nlink);
        if names == Ok(0) { Err(ErrorKind::NotFound.into()) } else { Ok(()) }
    }
}
