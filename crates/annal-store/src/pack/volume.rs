//! Ties the folder of packs, which may be on another volume, to its store.
//!
//! The folder has an empty file named `store-` and the store's id in 16 hexadecimal digits. Without it, an
//! unmounted volume would pass for one that has lost every pack.

use std::io::ErrorKind;

use crate::error::{Error, IoContext, Result};
use crate::file::{Files, PACKS};
use crate::manifest::Manifest;

const MARK: &str = "store-";

/// Checks the folder, or marks a new one. If it is outside the store's own, gives the lock on it.
pub(crate) fn attach(files: &Files, manifest: &mut Manifest) -> Result<Option<Box<dyn Send + Sync>>> {
    let (folder, is_elsewhere) = (&files.packs_root, files.packs_root != files.root.join(PACKS));
    let own_mark = folder.join(format!("{MARK}{:016x}", manifest.identity.seed));
    let mut marks = match files.disk.list(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.doing("list", folder)?,
    };
    marks.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(MARK)));
    if marks.iter().any(|mark| *mark != own_mark) {
        return Err(Error::ForeignObjects { path: folder.clone() });
    }
    if marks.is_empty() {
        if !manifest.packs.is_empty() || (is_elsewhere && manifest.has_packs_elsewhere) {
            return Err(Error::ObjectsMissing { mark: own_mark });
        }
        files.create_folder(folder)?;
        files.sync_folders_above(folder)?;
        files.write_whole(&own_mark, &[])?;
    }
    let locked = || {
        files.disk.lock(folder).doing("lock", folder)?.ok_or_else(|| Error::Locked { path: folder.clone() })
    };
    let lock = (is_elsewhere && *folder != files.root).then(locked).transpose()?;
    files.sync_folder(folder)?;
    if std::mem::replace(&mut manifest.has_packs_elsewhere, is_elsewhere) != is_elsewhere {
        manifest.write(files)?;
    }
    Ok(lock)
}
