//! A log file may end in bytes of `0x55`, which later records will replace. Syncing bytes that replace others
//! changes nothing else in the file system, so it takes half the time and CPU of syncing a file that has grown.
//!
//! They are not zeros, since a block of zeros where a record was must still show as damage.

use std::io;

use crate::disk::File;
use crate::file::BLOCK_BYTES;

const FILLER: u8 = 0x55;
const MAX_BYTES: u64 = 1 << 20;
/// Writing a larger group twice costs more than it saves.
const MAX_GROUP_BYTES: u64 = 128 << 10;
/// A file gets none until it has this share of its limit.
const FIRST_SHARE: u64 = 512;

/// How many bytes should follow a group that has ended a file's filler, at `size`.
pub(super) fn wanted_bytes(group_bytes: u64, size: u64, limit_bytes: u64) -> u64 {
    let pays = group_bytes <= MAX_GROUP_BYTES && size > limit_bytes / FIRST_SHARE;
    if pays { size.min(MAX_BYTES).min(limit_bytes.saturating_sub(size)) } else { 0 }
}

/// Adds whole blocks, of up to so many bytes, and gives the size that the file has reached.
pub(super) fn add(file: &mut dyn File, size: u64, bytes: u64) -> u64 {
    let memory = vec![FILLER; bytes as usize + BLOCK_BYTES];
    // Direct I/O takes aligned memory as it is.
    let start = memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
    let filler = &memory[start..][..bytes as usize / BLOCK_BYTES * BLOCK_BYTES];
    // Without it, commits are only slower.
    let is_added = !filler.is_empty() && file.write_at(size, filler).is_ok();
    if is_added { size + filler.len() as u64 } else { size }
}

/// A record can end in the same bytes, and may then lose them too.
pub(super) fn strip(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != FILLER).map_or(0, |last| last + 1)]
}

/// The size of what [`strip`] would leave of a file.
pub(super) fn size_without(file: &dyn File) -> io::Result<u64> {
    let (mut size, mut buffer) = (file.size()?, vec![0; 16 * BLOCK_BYTES]);
    loop {
        let start = size.saturating_sub(buffer.len() as u64);
        let last = &mut buffer[..(size - start) as usize];
        file.read_at(start, last)?;
        size = start + strip(last).len() as u64;
        if size > start || start == 0 {
            return Ok(size);
        }
    }
}
