//! Makes a store in a folder from the files of another: a snapshot, a clone, or one that is restored.
//!
//! Until it is whole, the folder has a file named `unfinished`, with its id in hexadecimal, and nothing opens it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_codec::raw::Reader;

use crate::error::{Error, Result};
use crate::file::{CATALOG, Files, LOG, MANIFEST, SEGMENTS, name_of};
use crate::folder::{Folder, Progress, on_all_cores};
use crate::ledger::LEDGER;
use crate::log;
use crate::manifest::Manifest;
use crate::pack::volume;
use crate::recovery::Setback;
use crate::scrub::SCRUB;

pub(crate) const UNFINISHED: &str = "unfinished";

pub(crate) struct Assembly {
    pub files: Arc<Files>,
    store_id: u64,
    folders: BTreeSet<PathBuf>,
    _locks: Box<dyn Send + Sync>,
}

/// The id of the store that was being made in this folder.
pub(super) fn unfinished_id(files: &Files) -> Result<Option<u64>> {
    let text = files.read_whole(&files.root.join(UNFINISHED))?;
    Ok(text
        .filter(|text| text.len() == 16)
        .and_then(|text| u64::from_str_radix(str::from_utf8(&text).ok()?, 16).ok()))
}

impl Assembly {
    /// Starts a store with an id of its own, in folders that are new, empty, or left unfinished.
    pub fn begin(target: &Folder) -> Result<Self> {
        let files = target.files()?;
        let unfinished = unfinished_id(&files)?;
        let (is_resumed, store_id) = (unfinished.is_some(), unfinished.unwrap_or_else(|| fastrand::u64(..)));
        let is_ours = [is_resumed, volume::owners(&files)? == [store_id]];
        for (folder, _) in [&files.root, &files.packs_root].into_iter().zip(is_ours).filter(|it| !it.1) {
            let is_in_the_way = |path: &PathBuf| {
                ![&files.root, &files.packs_root].contains(&path)
                    && ![UNFINISHED, "lost+found"].contains(&name_of(path))
            };
            if files.list(folder)?.iter().any(is_in_the_way) && !(is_resumed && *folder == files.root) {
                return Err(Error::Invalid(format!(
                    "{} is not empty; choose a new folder, or move that one away",
                    folder.display()
                )));
            }
        }
        files.create_folder(&files.root)?;
        files.sync_folders_above(&files.root)?;
        let locks = (files.lock(&files.root)?, volume::lock(&files)?);
        Self::in_place(files, store_id, Box::new(locks))
    }

    /// Removes the files of the store that is there.
    pub(super) fn in_place(files: Arc<Files>, store_id: u64, locks: Box<dyn Send + Sync>) -> Result<Self> {
        if unfinished_id(&files)? != Some(store_id) {
            files.write_whole(&files.root.join(UNFINISHED), format!("{store_id:016x}").as_bytes())?;
        }
        files.sync_folder(&files.root)?;
        volume::mark(&files, store_id)?;
        let own = [MANIFEST, LEDGER, SCRUB, LOG, CATALOG, SEGMENTS]
            .into_iter()
            .chain(Setback::ALL.map(Setback::name));
        own.map(|name| files.root.join(name))
            .chain(files.numbered_folders(&files.packs_root)?)
            .try_for_each(|path| files.remove_all(&path))?;
        let mut assembly = Self { files, store_id, folders: BTreeSet::new(), _locks: locks };
        [LOG, CATALOG, SEGMENTS]
            .into_iter()
            .try_for_each(|name| assembly.make_folder(&assembly.files.root.join(name)))?;
        Ok(assembly)
    }

    fn make_folder(&mut self, folder: &Path) -> Result<()> {
        if self.folders.insert(folder.to_owned()) { self.files.create_folder(folder) } else { Ok(()) }
    }

    /// Takes a manifest for its own, and makes the folders for the files that it names.
    pub fn adopt(&mut self, encoded: &[u8]) -> Result<Manifest> {
        let next_id = self.files.next_id();
        let manifest = Manifest::decode(&mut Reader::new(encoded), &self.files)
            .map_err(|cause| Error::Invalid(format!("a manifest is invalid: {}", cause.0)))?;
        // Files of the same name in the folder's other snapshots must be the same files.
        self.files.set_next_id(self.files.next_id().max(next_id));
        for file in manifest.files() {
            self.make_folder(file.path().parent().expect("a file lies in a folder"))?;
        }
        Ok(manifest)
    }

    pub fn note(&self, setbacks: &BTreeSet<Setback>) -> Result<()> {
        setbacks.iter().try_for_each(|setback| setback.note(&self.files))
    }

    /// Returns whether the log was there.
    pub fn link_log(&self, source: &Files, number: u64) -> Result<bool> {
        self.files.link_or_copy(&log::path(source, number), &log::path(&self.files, number), u64::MAX)
    }

    /// Links or copies the files that a manifest names, and finishes. Gives those that were missing.
    pub fn link_and_finish(
        mut self,
        source: &Files,
        manifest: &Manifest,
        progress: &Progress,
    ) -> Result<Vec<PathBuf>> {
        let own = self.adopt(&manifest.encode(source.next_id()))?;
        // The fill of an open pack may have grown since it was encoded.
        let pairs = Vec::from_iter(manifest.files().zip(own.members()));
        progress.expect(pairs.iter().map(|(_, member)| member.bytes()).sum());
        let missing = on_all_cores(&pairs, |(from, to)| {
            let is_there = source.link_or_copy(&from.path(), &to.file().path(), to.bytes())?;
            progress.advance(to.bytes()).map(|()| (!is_there).then(|| from.path()))
        })?;
        self.finish(own).map(|()| missing.into_iter().flatten().collect())
    }

    pub fn finish(self, manifest: Manifest) -> Result<()> {
        let files = &self.files;
        self.folders.iter().try_for_each(|folder| files.sync_folder(folder))?;
        log::Ends::found(files)?.write(files)?;
        Manifest { store_id: self.store_id, has_packs_elsewhere: volume::is_elsewhere(files), ..manifest }
            .write(files)?;
        files.remove_all(&files.root.join(UNFINISHED))
    }
}
