//! Makes reads come from the disk.

use std::fs::{self, File};
use std::path::Path;

use rustix::fs::{Advice, fadvise};

/// Takes the files under `folder` out of the page cache.
pub fn evict(folder: &Path) {
    rustix::fs::sync();
    let mut paths = vec![folder.to_owned()];
    // A running server may remove a file at any moment.
    while let Some(path) = paths.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            paths.extend(entries.flatten().map(|entry| entry.path()));
        } else if let Ok(file) = File::open(&path) {
            fadvise(file, 0, None, Advice::DontNeed).expect("a file takes advice");
        }
    }
}
