//! Ties the folder of packs, which may be on another volume, to its store.
//!
//! The folder has an empty file named `store-` and the store's id in 16 hexadecimal digits. Without it, an
//! unmounted volume would pass for one that has lost every pack.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::file::{Files, PACKS, name_of};
use crate::manifest::Manifest;
use crate::snapshot;

const MARK: &str = "store-";

pub(crate) fn is_elsewhere(files: &Files) -> bool {
    files.packs_root != files.root.join(PACKS)
}

pub(crate) fn mark_path(files: &Files, store_id: u64) -> PathBuf {
    files.packs_root.join(format!("{MARK}{store_id:016x}"))
}

/// The ids of the stores whose marks the folder has.
pub(crate) fn owners(files: &Files) -> Result<Vec<u64>> {
    let id = |path: &PathBuf| u64::from_str_radix(name_of(path).strip_prefix(MARK)?, 16).ok();
    Ok(files.list(&files.packs_root)?.iter().filter_map(id).collect())
}

/// Fails if the folder is another store's.
pub(crate) fn is_marked(files: &Files, store_id: u64) -> Result<bool> {
    match owners(files)?[..] {
        [] => Ok(false),
        [owner] if owner == store_id => Ok(true),
        _ => Err(Error::ForeignObjects { path: files.packs_root.clone() }),
    }
}

pub(crate) fn mark(files: &Files, store_id: u64) -> Result<()> {
    files.create_folder(&files.packs_root)?;
    files.sync_folders_above(&files.packs_root)?;
    files.write_whole(&mark_path(files, store_id), &[])?;
    files.sync_folder(&files.packs_root)
}

/// Locks the folder, if it is outside the store's own.
pub(crate) fn lock(files: &Files) -> Result<Option<Box<dyn Send + Sync>>> {
    let folder = &files.packs_root;
    let is_apart = is_elsewhere(files) && *folder != files.root && files.exists(folder)?;
    is_apart.then(|| files.lock(folder)).transpose()
}

/// Checks the folder, or marks a new one. If it is outside the store's own, gives the lock on it.
pub(crate) fn attach(files: &Files, manifest: &mut Manifest) -> Result<Option<Box<dyn Send + Sync>>> {
    snapshot::refuse_to_open(files)?;
    let is_elsewhere = is_elsewhere(files);
    if !is_marked(files, manifest.store_id)? {
        if !manifest.packs.is_empty() || (is_elsewhere && manifest.has_packs_elsewhere) {
            return Err(Error::ObjectsMissing { mark: mark_path(files, manifest.store_id) });
        }
        mark(files, manifest.store_id)?;
    }
    let lock = lock(files)?;
    files.sync_folder(&files.packs_root)?;
    if std::mem::replace(&mut manifest.has_packs_elsewhere, is_elsewhere) != is_elsewhere {
        manifest.write(files)?;
    }
    Ok(lock)
}
