//! Chores on folders and small files, with errors that name them.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Files, SCAN_BYTES, SEGMENTS, read_or_zeros};
use crate::disk::{Description, Disk, File};
use crate::error::{Error, IoContext, Result};

/// Takes a file or folder that is not there for an answer.
pub(crate) fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The last part of a path that annal has made.
pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Reads the start of a file, with zeros for the blocks that the disk cannot give.
pub(crate) struct Prefix {
    file: Box<dyn File>,
    rest: std::ops::Range<u64>,
}

impl Prefix {
    pub fn of(file: Box<dyn File>, most_bytes: u64) -> io::Result<Self> {
        Ok(Self { rest: 0..file.size()?.min(most_bytes), file })
    }
}

impl Read for Prefix {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.rest.end - self.rest.start).min(buffer.len() as u64) as usize;
        read_or_zeros(&*self.file, self.rest.start, &mut buffer[..len]);
        self.rest.start += len as u64;
        Ok(len)
    }
}

/// Visits all that `source` gives, in large pieces.
pub(crate) fn in_pieces(
    source: &mut dyn Read,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; SCAN_BYTES as usize];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(()),
            len => visit(&buffer[..len])?,
        }
    }
}

pub(crate) fn write_from(disk: &dyn Disk, path: &Path, source: &mut dyn Read) -> io::Result<()> {
    let mut file = disk.create_uncached(path)?;
    in_pieces(source, |piece| file.append(piece))?;
    file.sync()
}

impl Files {
    /// Makes a folder whose name survives a power cut.
    pub fn create_folder(&self, folder: &Path) -> Result<()> {
        self.disk.create_folder(folder).doing("create", folder)?;
        folder.parent().map_or(Ok(()), |parent| self.sync_folder(parent))
    }

    pub fn sync_folder(&self, folder: &Path) -> Result<()> {
        self.disk.sync_folder(folder).doing("sync", folder)
    }

    /// A new folder may lie in others that are new. One that cannot be opened is not ours.
    pub fn sync_folders_above(&self, folder: &Path) -> Result<()> {
        for folder in folder.ancestors().skip(1) {
            match self.disk.sync_folder(folder) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => break,
                synced => synced.doing("sync", folder)?,
            }
        }
        Ok(())
    }

    /// Makes the removal of segments and packs durable.
    pub fn sync_removals(&self) -> Result<()> {
        let folders =
            [self.numbered_folders(&self.root.join(SEGMENTS))?, self.numbered_folders(&self.packs_root)?];
        folders.iter().flatten().try_for_each(|folder| self.sync_folder(folder))
    }

    pub fn numbered_folders(&self, parent: &Path) -> Result<Vec<PathBuf>> {
        let mut folders = self.list(parent)?;
        folders.retain(|folder| {
            folder.file_name().and_then(|name| name.to_str()?.parse::<u32>().ok()).is_some()
        });
        Ok(folders)
    }

    /// Writes a small file and syncs its bytes, but not its name.
    pub fn write_whole(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = self.disk.create(path).doing("create", path)?;
        file.append(bytes).and_then(|()| file.sync()).doing("write", path)
    }

    /// Removes a file that nothing needs. If that fails, the next start removes it.
    pub fn discard(&self, path: &Path) {
        match self.disk.remove(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", path.display());
            }
            _ => {}
        }
    }

    /// A folder's entries in order, or none if it is not there.
    pub fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut entries = if_there(self.disk.list(folder)).doing("list", folder)?.unwrap_or_default();
        entries.sort();
        Ok(entries)
    }

    /// The files in a folder and in those below it.
    pub fn walk(&self, folder: &Path) -> Result<Vec<(PathBuf, Description)>> {
        let mut found = Vec::new();
        for path in self.list(folder)? {
            match self.describe(&path)? {
                Some(entry) if entry.is_folder => found.extend(self.walk(&path)?),
                entry => found.extend(entry.map(|entry| (path, entry))),
            }
        }
        Ok(found)
    }

    pub fn describe(&self, path: &Path) -> Result<Option<Description>> {
        if_there(self.disk.describe(path)).doing("find", path)
    }

    pub fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.describe(path)?.is_some())
    }

    pub fn read_whole(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        if_there(self.disk.open(path).and_then(|file| file.read_all())).doing("read", path)
    }

    /// Durably gives a small file new bytes, in one step.
    pub fn replace_whole(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let draft = path.with_added_extension("new");
        self.write_whole(&draft, bytes).inspect_err(|_| self.discard(&draft))?;
        self.move_into_place(&draft, path)
    }

    pub fn move_into_place(&self, draft: &Path, path: &Path) -> Result<()> {
        self.disk.rename(draft, path).doing("replace", path)?;
        path.parent().map_or(Ok(()), |folder| self.sync_folder(folder))
    }

    /// Durably removes a file, or a folder with all that is in it, if it is there.
    pub fn remove_all(&self, path: &Path) -> Result<()> {
        let Some(entry) = self.describe(path)? else { return Ok(()) };
        if entry.is_folder { self.disk.remove_folder(path) } else { self.disk.remove(path) }
            .doing("remove", path)?;
        path.parent().map_or(Ok(()), |folder| self.sync_folder(folder))
    }

    /// Gives a file a second name, or where that cannot be done, makes a durable copy of its first `bytes`.
    /// Returns whether the file was there. The new name is not synced.
    pub fn link_or_copy(&self, from: &Path, to: &Path, bytes: u64) -> Result<bool> {
        use ErrorKind::{CrossesDevices, PermissionDenied, TooManyLinks, Unsupported};
        match self.disk.link(from, to) {
            Err(error)
                if matches!(error.kind(), CrossesDevices | PermissionDenied | TooManyLinks | Unsupported) =>
            {
                let Some(file) = if_there(self.disk.open(from)).doing("open", from)? else {
                    return Ok(false);
                };
                self.write_from(to, &mut Prefix::of(file, bytes).doing("read", from)?).map(|()| true)
            }
            linked => Ok(if_there(linked).doing("link", from)?.is_some()),
        }
    }

    /// Like [`Self::write_whole`], for a file of any size.
    pub fn write_from(&self, path: &Path, source: &mut dyn Read) -> Result<()> {
        write_from(&*self.disk, path, source).doing("write", path)
    }

    pub fn lock(&self, folder: &Path) -> Result<Box<dyn Send + Sync>> {
        self.disk.lock(folder).doing("lock", folder)?.ok_or_else(|| Error::Locked { path: folder.to_owned() })
    }
}
