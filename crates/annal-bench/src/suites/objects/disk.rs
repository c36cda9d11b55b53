//! What the disk can do with no server in the way.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Mutex;

use anyhow::Result;
use rustix::fs::{FallocateFlags, OFlags, fallocate};
use tempfile::TempDir;

use super::frames::{CLIENTS, Frames};

const BLOCK_BYTES: usize = 4096;

/// Frames a second, if each client syncs each frame into a preallocated file of its own by direct I/O.
pub fn write_rate(frames: &Frames) -> Result<f64> {
    let (folder, length) = (TempDir::new()?, frames.size_bytes.next_multiple_of(BLOCK_BYTES));
    let memory = [frames.bytes(0), &[0; 2 * BLOCK_BYTES]].concat();
    let start = memory.as_ptr().align_offset(BLOCK_BYTES);
    let aligned = &memory[start..][..length];
    let create = |client: usize| {
        let mut options = File::options();
        options.write(true).create_new(true).custom_flags(OFlags::DIRECT.bits() as i32);
        let file = options.open(folder.path().join(client.to_string()))?;
        // Clients are not equally quick, so each has room for more than its share.
        fallocate(&file, FallocateFlags::empty(), 0, (frames.count * length / 2) as u64)?;
        Ok(file)
    };
    let files = Mutex::new((0..CLIENTS).map(create).collect::<Result<Vec<_>>>()?);
    frames.rate(|| {
        let (file, mut offset) = (files.lock().unwrap().pop().expect("each client has a file"), 0);
        move |_| {
            file.write_all_at(aligned, offset)?;
            offset += length as u64;
            Ok(file.sync_data()?)
        }
    })
}
