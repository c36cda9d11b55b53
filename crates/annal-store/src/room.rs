//! Keeps back enough of each volume to delete, flush and compact once it is full.
//!
//! Writes are refused before they would take that *reserve*. Since other programs can fill a volume too, part of
//! it is held by a file without a name, which is given up for as long as such work needs it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::disk::{Disk, Space};
use crate::error::{Error, IoContext, Result};
use crate::options::Tuning;
use crate::shared::Shared;
use crate::store::Store;

/// For the log of deletes and any record of them, the manifest and the catalog.
const BASE_BYTES: u64 = 8 << 20;
const MAX_HELD_BYTES: u64 = 64 << 20;
/// What a new file takes beside its content, with the manifest that names it.
const FILE_OVERHEAD_BYTES: u64 = 32 << 10;

pub(crate) struct Room {
    pub data: Volume,
    /// If they are outside the store's folder.
    packs: Option<Volume>,
}

pub(crate) struct Volume {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    /// What a flush would write, at most.
    pub unflushed_bytes: AtomicU64,
    largest_file_bytes: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    held: Option<Box<dyn Send + Sync>>,
    held_bytes: u64,
    /// What was last asked for, so that a file system that cannot hold space is not asked at every write.
    asked_bytes: u64,
    loans: usize,
    is_full: bool,
}

/// While this lives, the reserve is free for use wherever it is needed.
pub(crate) struct Loan<'a> {
    shared: &'a Shared,
    /// What may be written to the data folder, and to that of the packs.
    free_bytes: [u64; 2],
}

impl Room {
    pub fn new(disk: &Arc<dyn Disk>, root: &Path, packs_root: &Path) -> Self {
        let volume = |folder: &Path| Volume {
            disk: disk.clone(),
            folder: folder.to_owned(),
            unflushed_bytes: 0.into(),
            largest_file_bytes: 0.into(),
            state: Mutex::default(),
        };
        Self {
            data: volume(root),
            packs: (packs_root != root.join(crate::file::PACKS)).then(|| volume(packs_root)),
        }
    }

    pub fn packs(&self) -> &Volume {
        self.packs.as_ref().unwrap_or(&self.data)
    }

    fn volumes(&self) -> impl Iterator<Item = &Volume> {
        [&self.data].into_iter().chain(&self.packs)
    }

    /// Fails unless these bytes may be added to a pack, and their samples to the log.
    pub fn admit_to_pack(&self, pack_bytes: u64, bytes: u64) -> Result<()> {
        self.packs().largest_file_bytes.fetch_max(pack_bytes + bytes, Relaxed);
        self.packs.iter().try_for_each(|_| self.data.admit(0))?;
        self.packs().admit(bytes)
    }

    /// Keeps files small enough to be rewritten in the reserve.
    pub fn fit(&self, tuning: &mut Tuning) {
        let most =
            |volume: &Volume| volume.space(&State::default()).map_or(u64::MAX, |it| it.total_bytes / 16);
        tuning.merged_segment_bytes = tuning.merged_segment_bytes.min(most(&self.data));
        tuning.pack_bytes = tuning.pack_bytes.min(most(self.packs()));
    }

    /// Whether writes to either volume were refused at the last look.
    pub fn is_full(&self) -> bool {
        self.volumes().any(|volume| volume.state.lock().is_full)
    }
}

impl Volume {
    /// Fails unless these bytes may be written.
    pub fn admit(&self, bytes: u64) -> Result<()> {
        let mut state = self.state.lock();
        let space = self.space(&state)?;
        let reserve_bytes = self.reserve_bytes(space);
        // Without a margin, every small gain would let writes resume for a moment.
        let margin_bytes = if state.is_full { base_bytes(space) } else { FILE_OVERHEAD_BYTES };
        let is_full = space.free_bytes < reserve_bytes + margin_bytes.max(bytes);
        match (std::mem::replace(&mut state.is_full, is_full), is_full) {
            (false, true) => tracing::error!("{} is full, so writes are refused", self.folder.display()),
            (true, false) => tracing::info!("{} has room again", self.folder.display()),
            _ => {}
        }
        self.hold(&mut state, space);
        if is_full {
            return Err(Error::DiskFull { path: self.folder.clone() });
        }
        Ok(())
    }

    /// What writes may still take.
    pub fn spare_bytes(&self) -> u64 {
        let space = self.space(&self.state.lock());
        space.map_or(0, |space| space.free_bytes.saturating_sub(self.reserve_bytes(space)))
    }

    /// Counts what is held as free.
    fn space(&self, state: &State) -> Result<Space> {
        let space = self.disk.space(&self.folder).doing("measure", &self.folder)?;
        Ok(Space { free_bytes: space.free_bytes.saturating_add(state.held_bytes), ..space })
    }

    fn reserve_bytes(&self, space: Space) -> u64 {
        let largest_file_bytes = self.largest_file_bytes.load(Relaxed).min(space.total_bytes / 8);
        base_bytes(space) + self.unflushed_bytes.load(Relaxed) + largest_file_bytes
    }

    fn hold(&self, state: &mut State, space: Space) {
        // A power of two seldom changes.
        let wanted_bytes = 1 << self.reserve_bytes(space).min(MAX_HELD_BYTES).ilog2();
        let bytes = space.free_bytes.min(wanted_bytes);
        if state.loans == 0 && std::mem::replace(&mut state.asked_bytes, bytes) != bytes {
            state.held = None;
            state.held = self.disk.set_aside(&self.folder, bytes).ok();
            state.held_bytes = if state.held.is_some() { bytes } else { 0 };
        }
    }

    /// Gives what is free then.
    fn lend(&self) -> u64 {
        let mut state = self.state.lock();
        state.loans += 1;
        // If it cannot be measured, the work itself will say what is wrong.
        let Ok(space) = self.space(&state) else { return u64::MAX };
        if space.free_bytes < state.held_bytes + self.reserve_bytes(space) {
            (state.held, state.held_bytes, state.asked_bytes) = (None, 0, 0);
            return space.free_bytes;
        }
        space.free_bytes - state.held_bytes
    }
}

fn base_bytes(space: Space) -> u64 {
    (space.total_bytes / 32).clamp(4 * FILE_OVERHEAD_BYTES, BASE_BYTES)
}

impl Loan<'_> {
    /// Whether there is room for a segment of this size.
    pub fn fits_segment(&self, bytes: u64) -> bool {
        bytes.saturating_add(FILE_OVERHEAD_BYTES) <= self.free_bytes[0]
    }

    /// Whether there is room for a pack of this size.
    pub fn fits_pack(&self, bytes: u64) -> bool {
        bytes.saturating_add(FILE_OVERHEAD_BYTES) <= self.free_bytes[1]
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.shared.files.room.volumes().for_each(|volume| volume.state.lock().loans -= 1);
        self.shared.review_room();
    }
}

impl Store {
    /// Lets `work` write a little into the room that is kept for deletes, even if another program has filled the disk.
    pub fn in_reserved_room<T>(&self, work: impl FnOnce() -> T) -> T {
        let _loan = self.shared.borrow_room();
        work()
    }
}

impl Shared {
    /// For work that must go on when the disk is full.
    pub fn borrow_room(&self) -> Loan<'_> {
        let room = &self.files.room;
        let data = room.data.lend();
        Loan { shared: self, free_bytes: [data, room.packs.as_ref().map_or(data, Volume::lend)] }
    }

    /// Fits the reserve to what is stored now, and returns whether a flush would help to make room.
    pub fn review_room(&self) -> bool {
        let (room, view, catalog) = (&self.files.room, self.view(), self.catalog.view());
        let (mut unflushed_bytes, mut has_log, mut has_deletes) = (0, false, false);
        for head in view.heads.iter().map(|head| head.read()) {
            unflushed_bytes += head.bytes() as u64;
            (has_log, has_deletes) =
                (has_log || head.log_bytes > 0, has_deletes || !head.tombstones.is_empty());
        }
        let sizes = view.segments.iter().map(|it| it.bytes).chain(catalog.tables.iter().map(|it| it.bytes));
        let pack_bytes = view.packs.all.iter().map(|pack| pack.fill().bytes).max().unwrap_or(0);
        let data_bytes = sizes.chain(room.packs.is_none().then_some(pack_bytes)).max().unwrap_or(0);
        room.data.unflushed_bytes.store(unflushed_bytes, Relaxed);
        room.data.largest_file_bytes.store(data_bytes, Relaxed);
        room.packs.iter().for_each(|volume| volume.largest_file_bytes.store(pack_bytes, Relaxed));
        let is_full = |volume: &Volume| matches!(volume.admit(0), Err(Error::DiskFull { .. }));
        (is_full(&room.data) & has_log) | (room.packs.as_ref().is_some_and(is_full) & has_deletes)
    }
}
