//! Where a mount's files come from.

use std::fmt::Debug;
use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{Description, Disk, File, Space};

/// Opens another store's segments, packs and catalog tables.
pub trait Source: Debug + Send + Sync {
    /// `path` is as in a data folder, such as `segments/000/0000000007.seg`.
    /// A failure that may pass must be [`ErrorKind::NotConnected`].
    fn open(&self, path: &str) -> Result<Box<dyn File>>;

    /// Says that these files are gone, so that nothing of them is kept.
    fn forget(&self, paths: &[String]);
}

/// Its one folder is named after the mount.
#[derive(Debug)]
pub(super) struct SourceDisk(pub Arc<dyn Source>);

fn refuse<T>() -> Result<T> {
    Err(ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for SourceDisk {
    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        self.0.open(&path.components().skip(1).collect::<PathBuf>().to_string_lossy())
    }

    fn has_far_files(&self) -> bool {
        true
    }

    fn lock(&self, _: &Path) -> Result<Option<Box<dyn Send + Sync>>> {
        refuse()
    }

    fn create(&self, _: &Path) -> Result<Box<dyn File>> {
        refuse()
    }

    fn shorten(&self, _: &Path, _: u64) -> Result<()> {
        refuse()
    }

    fn rename(&self, _: &Path, _: &Path) -> Result<()> {
        refuse()
    }

    fn link(&self, _: &Path, _: &Path) -> Result<()> {
        refuse()
    }

    fn describe(&self, _: &Path) -> Result<Description> {
        refuse()
    }

    fn remove(&self, _: &Path) -> Result<()> {
        refuse()
    }

    fn remove_folder(&self, _: &Path) -> Result<()> {
        refuse()
    }

    fn create_folder(&self, _: &Path) -> Result<()> {
        refuse()
    }

    fn list(&self, _: &Path) -> Result<Vec<PathBuf>> {
        refuse()
    }

    fn sync_folder(&self, _: &Path) -> Result<()> {
        refuse()
    }

    fn space(&self, _: &Path) -> Result<Space> {
        refuse()
    }

    fn set_aside(&self, _: &Path, _: u64) -> Result<Box<dyn Send + Sync>> {
        refuse()
    }
}
