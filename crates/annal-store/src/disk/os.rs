//! The operating system's files.

use std::fs::{self, TryLockError};
use std::io::{Result, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::evicted::{evicted_bytes, unless_evicted};
use super::{Description, Disk, File, Space};

/// The real file system.
#[derive(Clone, Copy, Debug)]
pub struct OsDisk;

/// Emptying a file that is there would also empty it in every snapshot.
pub(super) fn create_anew(path: &Path) -> Result<fs::File> {
    match fs::File::create_new(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| fs::File::create_new(path))
        }
        created => created,
    }
}

impl Disk for OsDisk {
    fn lock(&self, folder: &Path) -> Result<Option<Box<dyn Send + Sync>>> {
        let handle = fs::File::open(folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Some(Box::new(handle))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn create(&self, path: &Path) -> Result<Box<dyn File>> {
        Ok(Box::new(create_anew(path)?))
    }

    #[cfg(target_os = "linux")]
    fn create_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        Ok(Box::new(super::uncached::UncachedFile::create(path)?))
    }

    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        Ok(Box::new(unless_evicted(path, fs::File::open(path))?))
    }

    #[cfg(target_os = "linux")]
    fn open_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        Ok(Box::new(unless_evicted(path, super::uncached::UncachedFile::open(path))?))
    }

    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        fs::hard_link(from, to)
    }

    fn describe(&self, path: &Path) -> Result<Description> {
        let it = match fs::metadata(path) {
            Ok(it) => it,
            Err(error) => {
                let (bytes, changed) = (evicted_bytes(path).ok_or(error)?, Default::default());
                // Its other name is in the bucket.
                return Ok(Description { is_folder: false, bytes, names: 2, changed });
            }
        };
        let nanos = it.mtime().saturating_mul(1_000_000_000).saturating_add(it.mtime_nsec());
        let changed = annal_model::Timestamp(nanos);
        Ok(Description { is_folder: it.is_dir(), bytes: it.len(), names: it.nlink(), changed })
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        fs::remove_dir_all(folder)
    }

    fn shorten(&self, path: &Path, size: u64) -> Result<()> {
        let file = fs::File::options().write(true).open(path)?;
        file.set_len(size.min(file.size()?))?;
        file.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, folder: &Path) -> Result<()> {
        // Other users of the machine have no business with the data.
        fs::DirBuilder::new().recursive(true).mode(0o750).create(folder)
    }

    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        fs::File::open(folder)?.sync_all()
    }

    fn space(&self, folder: &Path) -> Result<Space> {
        let volume = rustix::fs::statvfs(folder)?;
        let [free_bytes, total_bytes] = [volume.f_bavail, volume.f_blocks].map(|it| it * volume.f_frsize);
        // A file system without a size of its own reports none.
        Ok(if total_bytes == 0 { Space::UNLIMITED } else { Space { free_bytes, total_bytes } })
    }

    #[cfg(target_os = "linux")]
    fn set_aside(&self, folder: &Path, bytes: u64) -> Result<Box<dyn Send + Sync>> {
        use rustix::fs::{FallocateFlags, Mode, OFlags};
        let file =
            rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes)?;
        // ZFS agrees, and keeps nothing.
        let is_kept = rustix::fs::fstat(&file)?.st_blocks as u64 * 512 >= bytes;
        if is_kept { Ok(Box::new(file)) } else { Err(std::io::ErrorKind::Unsupported.into()) }
    }

    #[cfg(not(target_os = "linux"))]
    fn set_aside(&self, _: &Path, _: u64) -> Result<Box<dyn Send + Sync>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

impl File for fs::File {
    fn size(&self) -> Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn prefetch(&self, offset: u64, len: u64) {
        // Without it, reads are only slower.
        rustix::fs::fadvise(self, offset, std::num::NonZero::new(len), rustix::fs::Advice::WillNeed).ok();
    }

    #[cfg(target_os = "linux")]
    fn forget_cached(&self) {
        rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed).ok();
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&mut self, size: u64) -> Result<()> {
        self.set_len(size)?;
        self.seek(SeekFrom::Start(size)).map(drop)
    }

    fn sync(&self) -> Result<()> {
        self.sync_data()
    }
}
