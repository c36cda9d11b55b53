//! Makes a writable store of a snapshot: in a new folder, or in place of the store that it was taken of.

use annal_model::Timestamp;

use super::assembly::unfinished_id;
use super::{Assembly, UNFINISHED, compact};
use crate::contents::Contents;
use crate::error::{Error, Result};
use crate::file::Flaw;
use crate::folder::{Folder, Progress};
use crate::pack::volume;

impl Contents {
    fn require_every_file(&self) -> Result<()> {
        for path in
            self.manifest.files().map(|file| file.path()).chain(self.logs.iter().map(|log| log.path.clone()))
        {
            if !self.files.exists(&path)? {
                return Err(Error::Damaged { path, offset: 0, cause: Flaw::MISSING.cause });
            }
        }
        Ok(())
    }
}

impl Folder {
    /// Makes an independent store in `target` of this snapshot, or of this store while it is not open.
    /// Files are linked on the same volume, and otherwise copied. If it is interrupted, it can be repeated.
    pub fn clone_to(&self, target: &Self, progress: &Progress) -> Result<()> {
        let (files, _locks) = self.lock()?;
        let contents = Contents::read(files)?;
        contents.require_every_file()?;
        contents.link_into(Assembly::begin(target)?, progress).map(drop)
    }

    /// Takes a store that is not open back to one of its snapshots. What it held is first kept as another
    /// snapshot, whose name is returned. If it is interrupted, it must be repeated, and then returns no name.
    pub fn restore_snapshot(&self, name: &str) -> Result<Option<String>> {
        let (files, locks) = self.lock()?;
        let (source, _snapshot_locks) = self.snapshot(name)?.lock()?;
        let snapshot = Contents::read(source)?;
        snapshot.require_every_file()?;
        let (store_id, kept) = match unfinished_id(&files)? {
            Some(store_id) => (store_id, None),
            None => {
                // A mark that was cut off was made before anything else had changed.
                files.remove_all(&files.root.join(UNFINISHED))?;
                let current = Contents::read_or_rebuild(files.clone())?;
                let name = format!("before-restore-{}-{:04x}", compact(Timestamp::now()), fastrand::u16(..));
                (current.manifest.store_id, Some(self.snapshot_of(&current, Some(&name))?.name))
            }
        };
        volume::is_marked(&files, store_id)?;
        for other in self.snapshot_names()? {
            // Reading its manifest finds the ids that it has used.
            let other = self.snapshot(&other)?.files()?;
            crate::manifest::Manifest::read_as_it_is(&other).ok();
            files.set_next_id(files.next_id().max(other.next_id()));
        }
        let assembly = Assembly::in_place(files, store_id, Box::new(locks))?;
        snapshot.link_into(assembly, &Progress::default()).map(|_| kept)
    }
}
