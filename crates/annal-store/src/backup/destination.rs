//! Where backups are kept.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::Disk;
use crate::file::{Prefix, if_there, write_from};

/// A place for files that are written whole and never changed. Their keys have parts, separated by `/`.
pub trait Destination: Send + Sync {
    /// How messages name a key.
    fn locate(&self, key: &str) -> PathBuf;
    /// Keeps other writers out until the result is dropped, or gives `None` if there is one.
    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>>;
    /// The keys under a first part, each with its size. Among them may be what is left of a [`Self::put`] that failed.
    fn list(&self, first_part: &str) -> io::Result<Vec<(String, u64)>>;
    /// Durably stores all of these bytes or none, in place of any with this key.
    fn put(&self, key: &str, bytes: &mut dyn Read) -> io::Result<()>;
    /// Reads what is stored, and not a cached copy.
    fn get(&self, key: &str) -> io::Result<Box<dyn Read>>;
    /// Durably removes a key.
    fn remove(&self, key: &str) -> io::Result<()>;
}

/// A [`Destination`] that is a folder.
pub struct BackupFolder {
    /// Its path, which must be absolute.
    pub path: PathBuf,
    /// Where files are.
    pub disk: Arc<dyn Disk>,
}

impl BackupFolder {
    /// Makes the names from a file up to the destination's own durable.
    fn sync_names(&self, file: &Path) -> io::Result<()> {
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.path));
        folders.try_for_each(|folder| self.disk.sync_folder(folder))
    }
}

impl Destination for BackupFolder {
    fn locate(&self, key: &str) -> PathBuf {
        if key.is_empty() { self.path.clone() } else { self.path.join(key) }
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        if if_there(self.disk.describe(&self.path))?.is_none() {
            // Making its parents too would fill the wrong disk if a volume is not mounted.
            let parent = self.path.parent().unwrap_or(&self.path);
            self.disk.describe(parent)?;
            self.disk.create_folder(&self.path)?;
            self.disk.sync_folder(parent)?;
        }
        self.disk.lock(&self.path)
    }

    fn list(&self, first_part: &str) -> io::Result<Vec<(String, u64)>> {
        let mut keys = Vec::new();
        for path in if_there(self.disk.list(&self.locate(first_part)))?.unwrap_or_default() {
            let key = format!("{first_part}/{}", crate::file::name_of(&path));
            match if_there(self.disk.describe(&path))?.filter(|_| !key.ends_with('/')) {
                Some(entry) if entry.is_folder => keys.extend(self.list(&key)?),
                entry => keys.extend(entry.map(|file| (key, file.bytes))),
            }
        }
        Ok(keys)
    }

    fn put(&self, key: &str, bytes: &mut dyn Read) -> io::Result<()> {
        let path = self.locate(key);
        let draft = path.with_added_extension("part");
        self.disk.create_folder(path.parent().expect("a key has parts"))?;
        write_from(&*self.disk, &draft, bytes).inspect_err(|_| drop(self.disk.remove(&draft)))?;
        self.disk.rename(&draft, &path)?;
        self.sync_names(&path)
    }

    fn get(&self, key: &str) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(Prefix::of(self.disk.open_uncached(&self.locate(key))?, u64::MAX)?))
    }

    fn remove(&self, key: &str) -> io::Result<()> {
        let path = self.locate(key);
        self.disk.remove(&path)?;
        self.disk.sync_folder(path.parent().expect("a key has parts"))
    }
}
