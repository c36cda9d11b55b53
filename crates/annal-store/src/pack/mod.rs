//! Packs hold the bytes of values that are too large for slices.
//!
//! Invariants:
//! - An object's bytes are synced, and its pack is in the manifest, before any sample refers to it.
//! - Committed bytes never change. An open pack grows, through one upload at a time.
//! - Only the store that made a pack changes a file that it shares with a snapshot or a clone.
//! - An object leaves its pack only once the pack is closed and no head or segment refers to the object.

mod appender;
mod format;
mod holdings;
mod pool;
mod reader;
mod rewrite;
mod survey;
mod upload;
pub(crate) mod volume;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_model::TimeRange;
use parking_lot::Mutex;

use self::format::Directory;
pub(crate) use self::format::{Owned, Reference};
pub(crate) use self::holdings::Holdings;
pub(crate) use self::pool::Pool;
pub(crate) use self::rewrite::rewrite;
pub(crate) use self::survey::fingerprint;
pub use self::upload::{MAX_OBJECT_BYTES, Upload};
use crate::file::{Files, Place, StoredFile};
use crate::ids::{FileId, IdSet, put_id_set, stored_ids};
use crate::tombstone::{put_range, read_range};

/// In the manifest: its file's id and folder, its retention group, its [`Fill`], and a byte. That is 0 if the
/// file may go on past the fill, 1 if not, and 2 for a rewritten pack, which adds the offset of its directory,
/// the count of entries, and the length and [set](crate::ids) of the pack ids in it.
pub(crate) struct Pack {
    pub file: StoredFile,
    pub retention_group: u32,
    /// The ids that lead to this file.
    pub ids: IdSet,
    /// Only a rewritten pack needs one.
    directory: Option<Directory>,
    fill: Mutex<Fill>,
    is_open: AtomicBool,
    /// Whether the file is known to end where the fill does.
    is_trimmed: AtomicBool,
}

/// The durable part of a pack. Stored as two varints and two nanos.
#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub bytes: u64,
    /// The sizes of its objects, dead or alive.
    pub object_bytes: u64,
    pub span: TimeRange,
}

impl Fill {
    pub fn encode(self, out: &mut Vec<u8>) {
        put_varint(out, self.bytes);
        put_varint(out, self.object_bytes);
        put_range(out, self.span);
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { bytes: reader.varint()?, object_bytes: reader.varint()?, span: read_range(reader)? })
    }
}

impl Pack {
    fn new(file: StoredFile, retention_group: u32, fill: Fill) -> Self {
        Self {
            ids: IdSet::from([file.id.0]),
            file,
            retention_group,
            directory: None,
            fill: Mutex::new(fill),
            is_open: false.into(),
            is_trimmed: false.into(),
        }
    }

    pub fn fill(&self) -> Fill {
        *self.fill.lock()
    }

    pub fn grow_to(&self, fill: Fill) {
        let mut known = self.fill.lock();
        if fill.bytes > known.bytes {
            *known = fill;
        }
    }

    /// Whether uploads may still add to it.
    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Cuts off what no commit has claimed: a broken upload, and preallocated space. No upload may have it.
    pub fn trim(&self) {
        if self.is_trimmed.load(SeqCst) {
            return;
        }
        let (path, disk) = (self.file.path(), &self.file.files.disk);
        // Another store may rely on more of it. Only the process that filled it knows that none does.
        if !self.is_open() && disk.describe(&path).is_ok_and(|file| file.names > 1) {
            return;
        }
        match disk.shorten(&path, self.fill().bytes) {
            Ok(()) => self.is_trimmed.store(true, SeqCst),
            Err(error) => tracing::warn!("cannot trim {}: {error}", path.display()),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let Place::Packs(folder) = self.file.place else { panic!("a pack lies among other files") };
        for field in [self.file.id.0, folder.into(), self.retention_group.into()] {
            put_varint(out, field);
        }
        // Read first, since only then is the fill final.
        let is_trimmed = self.is_trimmed.load(SeqCst);
        self.fill().encode(out);
        let Some(Directory { offset, count }) = self.directory else { return out.push(is_trimmed.into()) };
        out.push(2);
        put_varint(out, offset);
        put_varint(out, count);
        let mut ids = Vec::new();
        put_id_set(&mut ids, self.ids.clone());
        put_bytes(out, &ids);
    }

    pub fn decode(reader: &mut Reader<'_>, files: &Arc<Files>) -> Result<Self, Malformed> {
        let file = files.adopt(FileId(reader.varint()?), Place::Packs(reader.varint()? as u32));
        let mut pack = Self::new(file, reader.varint()? as u32, Fill::decode(reader)?);
        let form = reader.byte()?;
        pack.is_trimmed = (form > 0).into();
        if form == 2 {
            pack.directory = Some(Directory { offset: reader.varint()?, count: reader.varint()? });
            pack.ids = stored_ids(reader.bytes()?)?;
        }
        Ok(pack)
    }
}

/// The packs of one moment.
#[derive(Default)]
pub(crate) struct Packs {
    pub all: Vec<Arc<Pack>>,
    by_id: foldhash::HashMap<u64, usize>,
}

impl Packs {
    pub fn new(all: Vec<Arc<Pack>>) -> Arc<Self> {
        let ids = all.iter().enumerate().flat_map(|(index, pack)| pack.ids.iter().map(move |id| (id, index)));
        Arc::new(Self { by_id: ids.collect(), all })
    }

    pub fn index_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    pub fn get(&self, id: u64) -> Option<&Arc<Pack>> {
        self.index_of(id).map(|index| &self.all[index])
    }
}
