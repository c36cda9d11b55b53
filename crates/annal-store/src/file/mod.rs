//! The store's folder, and the life of the immutable files in it.
//!
//! Invariants:
//! - No folder has more than [`FOLDER_ENTRIES`] entries.
//! - A file is removed only when no durable manifest names it and no reader holds it.

mod blocks;
mod format;

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use annal_codec::Malformed;
use parking_lot::Mutex;
use quick_cache::sync::Cache;

pub(crate) use blocks::{Access, BLOCK_BYTES, BlockWriter, Extent, ReadBuffer};
pub(crate) use format::{Format, PREAMBLE_BYTES, checksum};

use crate::disk::Disk;
use crate::error::{Error, IoContext, Result};
use crate::ids::FileId;

const FOLDER_ENTRIES: usize = 1000;
const CACHE_SHARDS: usize = 16;
const MAX_OPEN_FILES: usize = 256;

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const LOG: &str = "log";
pub(crate) const CATALOG: &str = "catalog";
pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const DAMAGED: &str = "damaged";

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
    pub damage_found: AtomicU64,
    next_id: AtomicU64,
    /// How many files each folder under `segments` has.
    folder_sizes: Mutex<Vec<usize>>,
    /// Files that have left the manifest and are still being read.
    lingering: AtomicU64,
    open: Cache<FileId, Arc<blocks::OpenFile>>,
    decoded: Cache<(FileId, Part), Cached, ByWeight>,
}

/// Where a file is: among the catalog's tables, or in a numbered folder of segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Catalog,
    Segments(u32),
}

/// A piece of a file that is worth keeping in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Header,
    SteadyTracks,
    Block(u64),
    Node(u64),
}

#[derive(Clone)]
struct Cached {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByWeight;

impl quick_cache::Weighter<(FileId, Part), Cached> for ByWeight {
    fn weight(&self, _: &(FileId, Part), cached: &Cached) -> u64 {
        cached.bytes as u64 + 128
    }
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, root: &Path, cache_bytes: usize) -> Arc<Self> {
        // A shard keeps nothing larger than itself, so their number must not grow with the cores.
        let options = quick_cache::OptionsBuilder::new()
            .shards(CACHE_SHARDS)
            .weight_capacity(cache_bytes as u64)
            .estimated_items_capacity(cache_bytes / (4 * BLOCK_BYTES))
            .build();
        Arc::new(Self {
            disk,
            root: root.to_owned(),
            damage_found: AtomicU64::new(0),
            next_id: AtomicU64::new(1),
            folder_sizes: Mutex::default(),
            lingering: AtomicU64::new(0),
            open: Cache::new(MAX_OPEN_FILES),
            decoded: Cache::with_options(
                options.expect("the options are valid"),
                ByWeight,
                Default::default(),
                Default::default(),
            ),
        })
    }

    pub fn next_id(&self) -> FileId {
        FileId(self.next_id.load(Relaxed))
    }

    pub fn set_next_id(&self, id: FileId) {
        self.next_id.store(id.0, Relaxed);
    }

    pub fn cache_bytes(&self) -> u64 {
        self.decoded.weight()
    }

    pub fn any_lingering(&self) -> bool {
        self.lingering.load(Relaxed) > 0
    }

    /// Takes up a file that the manifest names.
    pub fn adopt(self: &Arc<Self>, id: FileId, place: Place) -> StoredFile {
        if let Place::Segments(folder) = place {
            let mut sizes = self.folder_sizes.lock();
            let folders = sizes.len().max(folder as usize + 1);
            sizes.resize(folders, 0);
            sizes[folder as usize] += 1;
        }
        StoredFile { files: self.clone(), id, place, fate: Mutex::new(Fate::Kept), damaged: false.into() }
    }

    pub fn new_table(self: &Arc<Self>) -> StoredFile {
        self.draft(Place::Catalog)
    }

    /// Names a segment in the first folder that has room.
    pub fn new_segment(self: &Arc<Self>) -> Result<StoredFile> {
        let mut sizes = self.folder_sizes.lock();
        let folder = sizes.iter().position(|&size| size < FOLDER_ENTRIES).unwrap_or(sizes.len());
        if folder == sizes.len() {
            sizes.push(0);
        }
        let place = Place::Segments(folder as u32);
        if sizes[folder] == 0 {
            self.create_folder(&self.folder(place))?;
        }
        sizes[folder] += 1;
        Ok(self.draft(place))
    }

    fn draft(self: &Arc<Self>, place: Place) -> StoredFile {
        let id = FileId(self.next_id.fetch_add(1, Relaxed));
        StoredFile { files: self.clone(), id, place, fate: Mutex::new(Fate::Draft), damaged: false.into() }
    }

    fn folder(&self, place: Place) -> PathBuf {
        match place {
            Place::Catalog => self.root.join(CATALOG),
            Place::Segments(folder) => self.root.join(SEGMENTS).join(format!("{folder:03}")),
        }
    }

    /// Makes a folder whose name survives a power cut.
    pub fn create_folder(&self, folder: &Path) -> Result<()> {
        self.disk.create_folder(folder).doing("create", folder)?;
        folder.parent().map_or(Ok(()), |parent| self.sync_folder(parent))
    }

    pub fn sync_folder(&self, folder: &Path) -> Result<()> {
        self.disk.sync_folder(folder).doing("sync", folder)
    }

    /// Makes the removal of segments durable.
    pub fn sync_segment_folders(&self) -> Result<()> {
        self.segment_folders()?.iter().try_for_each(|folder| self.sync_folder(folder))
    }

    pub fn segment_folders(&self) -> Result<Vec<PathBuf>> {
        let parent = self.root.join(SEGMENTS);
        let mut folders = self.disk.list(&parent).doing("list", &parent)?;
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
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", path.display());
            }
            _ => {}
        }
    }

    pub fn report_damage(&self, what: std::fmt::Arguments<'_>) {
        self.damage_found.fetch_add(1, Relaxed);
        tracing::error!("{what}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Draft,
    Kept,
    Replaced,
}

/// A segment or a catalog table. Unless it is kept, dropping this removes the file.
pub(crate) struct StoredFile {
    pub files: Arc<Files>,
    pub id: FileId,
    pub place: Place,
    fate: Mutex<Fate>,
    damaged: AtomicBool,
}

impl StoredFile {
    pub fn path(&self) -> PathBuf {
        self.files.folder(self.place).join(format!("{:010}.{}", self.id.0, self.format().extension()))
    }

    fn format(&self) -> Format {
        match self.place {
            Place::Catalog => Format::Table,
            Place::Segments(_) => Format::Segment,
        }
    }

    /// Called before a manifest that names the file is written.
    pub fn keep(&self) {
        *self.fate.lock() = Fate::Kept;
    }

    pub fn is_kept(&self) -> bool {
        *self.fate.lock() == Fate::Kept
    }

    /// Called once a manifest that does not name the file is durable.
    pub fn retire(&self) {
        if std::mem::replace(&mut *self.fate.lock(), Fate::Replaced) != Fate::Replaced {
            self.files.lingering.fetch_add(1, Relaxed);
        }
    }

    /// Whether a read has failed, so that merging the file would fail too.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Relaxed)
    }

    /// Lets merges try the file again, since it may have been restored or its bad part deleted.
    pub fn forgive(&self) {
        self.damaged.store(false, Relaxed);
    }

    pub fn damage(&self, offset: u64, Malformed(cause): Malformed) -> Error {
        let error = Error::Damaged { path: self.path(), offset, cause };
        if !self.damaged.swap(true, Relaxed) {
            self.files.report_damage(format_args!("{error}"));
        }
        error
    }

    /// Gives a part from the cache, or loads it with its size in bytes.
    pub fn cached<T: Any + Send + Sync>(
        &self,
        part: Part,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let key = (self.id, part);
        if let Some(cached) = self.files.decoded.get(&key) {
            return Ok(cached.value.downcast().expect("each part has one type"));
        }
        let (value, bytes) = load()?;
        let value = Arc::new(value);
        self.files.decoded.insert(key, Cached { value: value.clone(), bytes });
        Ok(value)
    }
}

impl Drop for StoredFile {
    fn drop(&mut self) {
        let fate = *self.fate.get_mut();
        if fate == Fate::Kept {
            return;
        }
        self.files.open.remove(&self.id);
        self.files.decoded.retain(|key, _| key.0 != self.id);
        self.files.discard(&self.path());
        if let Place::Segments(folder) = self.place {
            self.files.folder_sizes.lock()[folder as usize] -= 1;
        }
        if fate == Fate::Replaced {
            self.files.lingering.fetch_sub(1, Relaxed);
        }
    }
}
