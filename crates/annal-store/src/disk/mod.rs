//! The one seam through which the store reaches files.

mod evicted;
mod os;
mod simulated;
#[cfg(target_os = "linux")]
mod uncached;

use std::fmt::Debug;
use std::io::Result;
use std::path::{Path, PathBuf};

pub use evicted::{evicted_bytes, mark_evicted};
pub use os::OsDisk;
pub use simulated::SimulatedDisk;

/// What a file system knows of one of its entries.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// If not, it is a file.
    pub is_folder: bool,
    /// A file's length.
    pub bytes: u64,
    /// How many names the file has.
    pub names: u64,
    /// When its bytes last changed.
    pub changed: annal_model::Timestamp,
}

/// A file system. A change to a folder survives a power cut only once that folder is synced.
pub trait Disk: Debug + Send + Sync {
    /// Takes the one lock on `folder` until the result is dropped, or gives `None` if another holds it.
    fn lock(&self, folder: &Path) -> Result<Option<Box<dyn Send + Sync>>>;
    /// Makes an empty file, in place of any that has this name. That one's other names keep its bytes.
    fn create(&self, path: &Path) -> Result<Box<dyn File>>;
    /// Like [`Self::create`], for a file that will not be read soon.
    fn create_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        self.create(path)
    }
    /// Opens a file to read or sync it.
    fn open(&self, path: &Path) -> Result<Box<dyn File>>;
    /// Like [`Self::open`], to read what the disk itself has, and leave the cache as it is.
    fn open_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        self.open(path)
    }
    /// Gives a file another name, on the same volume.
    fn link(&self, from: &Path, to: &Path) -> Result<()>;
    /// Describes a file or a folder.
    fn describe(&self, path: &Path) -> Result<Description>;
    /// Removes a folder with all that is in it.
    fn remove_folder(&self, folder: &Path) -> Result<()>;
    /// Durably cuts off what a file has, or has reserved, beyond `size`.
    fn shorten(&self, path: &Path, size: u64) -> Result<()>;
    /// Moves a file in one step, in place of any that has the new name.
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> Result<()>;
    /// Makes a folder and its parents, unless they exist.
    fn create_folder(&self, folder: &Path) -> Result<()>;
    /// The paths of a folder's entries.
    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>>;
    /// Makes a folder's entries durable.
    fn sync_folder(&self, folder: &Path) -> Result<()>;
    /// Whether any of its files may be [far](File::is_far).
    fn has_far_files(&self) -> bool {
        false
    }
    /// Measures the volume that `folder` is on.
    fn space(&self, folder: &Path) -> Result<Space>;
    /// Keeps space on that volume from everyone until the result is dropped, or the process ends.
    fn set_aside(&self, folder: &Path, bytes: u64) -> Result<Box<dyn Send + Sync>>;
}

/// The size of a volume.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// What any user may still write.
    pub free_bytes: u64,
    /// What it holds when it is full.
    pub total_bytes: u64,
}

impl Space {
    const UNLIMITED: Self = Self { free_bytes: 1 << 62, total_bytes: 1 << 62 };
}

/// An open file.
pub trait File: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> Result<u64>;
    /// Fills `buffer` from `offset`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
    /// Whether a read may cost a round trip over a network, so that few large ones beat many small ones.
    fn is_far(&self) -> bool {
        false
    }
    /// Starts fetching, if it can, bytes that are about to be read.
    fn prefetch(&self, _offset: u64, _len: u64) {}
    /// Adds to its end. A failure may leave a part written.
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    /// Writes over what it has from `offset` on, and beyond its end if need be. A failure may leave a part written.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Sets space aside, if it can, for the file to grow to `size`. Its length stays as it is.
    fn reserve(&mut self, _size: u64) {}
    /// Shortens it.
    fn truncate(&mut self, size: u64) -> Result<()>;
    /// Makes its bytes durable. After a failure they may be lost, even if a later sync succeeds.
    fn sync(&self) -> Result<()>;

    /// Makes later reads of what has been synced come from the disk, if it can.
    fn forget_cached(&self) {}

    /// All of its bytes.
    fn read_all(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size()? as usize];
        self.read_at(0, &mut bytes).map(|()| bytes)
    }
}
