//! The store's folder, and the life of the immutable files in it.
//!
//! Invariants:
//! - No folder has more than [`FOLDER_ENTRIES`] entries.
//! - A file is removed only when no durable manifest names it and no reader holds it.

mod blocks;
mod folders;
mod format;
mod twice;
mod verify;

use std::any::Any;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use annal_codec::Malformed;
use parking_lot::Mutex;
use quick_cache::sync::Cache;

pub(crate) use blocks::{Access, BLOCK_BYTES, BlockWriter, Extent, ReadBuffer};
pub(crate) use folders::{Prefix, if_there, in_pieces, name_of, write_from};
pub(crate) use format::{Format, PREAMBLE_BYTES, checksum};
pub(crate) use verify::{Flaw, Pace, SCAN_BYTES, read_or_zeros};

use crate::disk::{Disk, File};
use crate::error::{Error, IoContext, Result};
use crate::ids::{FileId, IdSet};
use crate::room::Room;

const FOLDER_ENTRIES: usize = 1000;
const CACHE_SHARDS: usize = 16;
const MAX_OPEN_FILES: usize = 256;
const MAX_OPEN_PACKS: usize = 128;

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const LOG: &str = "log";
pub(crate) const CATALOG: &str = "catalog";
pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const PACKS: &str = "packs";
pub(crate) const DAMAGED: &str = "damaged";
pub(crate) const SNAPSHOTS: &str = "snapshots";

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub root: PathBuf,
    pub packs_root: PathBuf,
    pub room: Room,
    pub damage_found: AtomicU64,
    pub pack_bytes_written: AtomicU64,
    /// When a write without objects last came, whose sync should not have to wait for theirs.
    pub last_plain_write: Mutex<Option<Instant>>,
    next_id: AtomicU64,
    /// The files that are being written, and that no manifest names yet.
    pub drafts: Mutex<IdSet>,
    /// The count of ids and the first log in the [ledger](crate::ledger), if this process has written it.
    pub in_ledger: Mutex<Option<(u64, u64)>>,
    /// How many files each folder has.
    folder_sizes: Mutex<foldhash::HashMap<Place, usize>>,
    /// Files that have left the manifest and are still being read.
    lingering: AtomicU64,
    open: Cache<FileId, Arc<blocks::OpenFile>>,
    open_packs: Cache<FileId, Arc<dyn File>>,
    decoded: Cache<(FileId, Part), Cached, ByWeight>,
}

/// Where a file is: among the catalog's tables, or in a numbered folder of segments or packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Catalog,
    Segments(u32),
    Packs(u32),
}

/// A piece of a file that is worth keeping in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Header,
    SteadyTracks,
    /// Of the label whose name has this hash.
    FirstHolders(u128),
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
    pub fn new(disk: Arc<dyn Disk>, root: &Path, packs_root: PathBuf, cache_bytes: usize) -> Arc<Self> {
        // A shard keeps nothing larger than itself, so their number must not grow with the cores.
        let options = quick_cache::OptionsBuilder::new()
            .shards(CACHE_SHARDS)
            .weight_capacity(cache_bytes as u64)
            .estimated_items_capacity(cache_bytes / (4 * BLOCK_BYTES))
            .build();
        Arc::new(Self {
            room: Room::new(&disk, root, &packs_root),
            disk,
            root: root.to_owned(),
            packs_root,
            damage_found: AtomicU64::new(0),
            pack_bytes_written: AtomicU64::new(0),
            last_plain_write: Mutex::default(),
            next_id: AtomicU64::new(1),
            drafts: Mutex::default(),
            in_ledger: Mutex::default(),
            folder_sizes: Mutex::default(),
            lingering: AtomicU64::new(0),
            open: Cache::new(MAX_OPEN_FILES),
            open_packs: Cache::new(MAX_OPEN_PACKS),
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
        *self.folder_sizes.lock().entry(place).or_default() += 1;
        StoredFile::new(self, id, place, Fate::Kept)
    }

    /// Takes up a file that lies elsewhere than its id and place say.
    pub fn adopt_at(self: &Arc<Self>, id: FileId, place: Place, path: &Path) -> StoredFile {
        let mut file = StoredFile::new(self, id, place, Fate::Kept);
        file.elsewhere = Some(path.into());
        file
    }

    pub fn new_table(self: &Arc<Self>) -> StoredFile {
        *self.folder_sizes.lock().entry(Place::Catalog).or_default() += 1;
        self.draft(Place::Catalog)
    }

    pub fn new_segment(self: &Arc<Self>) -> Result<StoredFile> {
        self.draft_in(Place::Segments)
    }

    pub fn new_pack(self: &Arc<Self>) -> Result<StoredFile> {
        self.draft_in(Place::Packs)
    }

    /// Names a file in the first folder that has room.
    fn draft_in(self: &Arc<Self>, place: fn(u32) -> Place) -> Result<StoredFile> {
        let mut sizes = self.folder_sizes.lock();
        let place = (0..).map(place).find(|place| sizes.get(place).is_none_or(|&size| size < FOLDER_ENTRIES));
        let place = place.expect("some folder has room");
        let size = sizes.entry(place).or_default();
        if *size == 0 {
            self.create_folder(&self.folder(place))?;
        }
        *size += 1;
        Ok(self.draft(place))
    }

    fn draft(self: &Arc<Self>, place: Place) -> StoredFile {
        let mut drafts = self.drafts.lock();
        let id = FileId(self.next_id.fetch_add(1, Relaxed));
        drafts.insert(id.0);
        StoredFile::new(self, id, place, Fate::Draft)
    }

    fn folder(&self, place: Place) -> PathBuf {
        match place {
            Place::Catalog => self.root.join(CATALOG),
            Place::Packs(folder) => self.packs_root.join(format!("{folder:03}")),
            Place::Segments(folder) => self.root.join(SEGMENTS).join(format!("{folder:03}")),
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

/// A segment, a pack or a catalog table. Unless it is kept, dropping this removes the file.
pub(crate) struct StoredFile {
    pub files: Arc<Files>,
    pub id: FileId,
    pub place: Place,
    elsewhere: Option<Box<Path>>,
    fate: Mutex<Fate>,
    damaged: AtomicBool,
}

impl StoredFile {
    fn new(files: &Arc<Files>, id: FileId, place: Place, fate: Fate) -> Self {
        Self {
            files: files.clone(),
            id,
            place,
            elsewhere: None,
            fate: Mutex::new(fate),
            damaged: false.into(),
        }
    }

    pub fn path(&self) -> PathBuf {
        if let Some(path) = &self.elsewhere {
            return path.to_path_buf();
        }
        self.files.folder(self.place).join(format!("{:010}.{}", self.id.0, self.format().extension()))
    }

    pub fn format(&self) -> Format {
        match self.place {
            Place::Catalog => Format::Table,
            Place::Segments(_) => Format::Segment,
            Place::Packs(_) => Format::Pack,
        }
    }

    pub fn sync_name(&self) -> Result<()> {
        self.files.sync_folder(&self.files.folder(self.place))
    }

    /// The caller bounds how many are open.
    fn open_uncounted(&self) -> Result<Box<dyn File>> {
        let path = self.path();
        match self.files.disk.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(self.damage(0, Malformed("the file is missing")))
            }
            opened => opened.doing("open", &path),
        }
    }

    pub fn open_pack(&self) -> Result<Arc<dyn File>> {
        self.files.open_packs.get_or_insert_with(&self.id, || self.open_uncounted().map(Arc::from))
    }

    /// Called before a manifest that names the file is written.
    pub fn keep(&self) {
        if std::mem::replace(&mut *self.fate.lock(), Fate::Kept) == Fate::Draft {
            self.files.drafts.lock().remove(self.id.0);
        }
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
        if self.damaged.swap(false, Relaxed) {
            self.files.open.remove(&self.id);
        }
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
        if let Place::Packs(_) = self.place {
            self.files.open_packs.remove(&self.id);
        } else {
            self.files.open.remove(&self.id);
            self.files.decoded.retain(|key, _| key.0 != self.id);
        }
        self.files.discard(&self.path());
        self.files.drafts.lock().remove(self.id.0);
        self.files.folder_sizes.lock().entry(self.place).and_modify(|size| *size -= 1);
        if fate == Fate::Replaced {
            self.files.lingering.fetch_sub(1, Relaxed);
        }
    }
}
