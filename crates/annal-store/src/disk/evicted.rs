//! What stands in for a file whose bytes are only in a bucket: a symbolic link to `evicted-to-s3/SIZE`.
//!
//! It takes the file's place in one step, needs no block of the disk, and can never be taken for the file's bytes.

use std::fs;
use std::io::{Error, ErrorKind, Result};
use std::path::Path;

const TARGET: &str = "evicted-to-s3/";

/// The size of the file, if it has been evicted.
pub fn evicted_bytes(path: &Path) -> Option<u64> {
    fs::read_link(path).ok()?.to_str()?.strip_prefix(TARGET)?.parse().ok()
}

/// Makes the stand-in for a file of this size, at a name that is free.
pub fn mark_evicted(path: &Path, bytes: u64) -> Result<()> {
    std::os::unix::fs::symlink(format!("{TARGET}{bytes}"), path)
}

/// An evicted file must not pass for a lost one.
pub(super) fn unless_evicted<T>(path: &Path, opened: Result<T>) -> Result<T> {
    opened.map_err(|error| match evicted_bytes(path) {
        Some(_) => Error::new(ErrorKind::NotConnected, "it has been evicted, and only the S3 bucket has it"),
        None => error,
    })
}
