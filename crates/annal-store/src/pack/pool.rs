//! The open packs. An upload has one to itself from its first written byte to its commit, so undoing it
//! is one truncation, and a stalled upload holds up no other.

use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::time::{Duration, Instant};

use annal_model::{TimeRange, Timestamp};
use parking_lot::{Condvar, Mutex};

use super::appender::{Appender, Buffer};
use super::{Fill, Pack, format};
use crate::error::{Error, Result};
use crate::file::Files;
use crate::options::Options;
use crate::retention::{Keep, file_span_nanos};

const MAX_IDLE_PACKS: usize = 32;
/// With packs open for this many days, an object of yet another day may join the nearest.
const MAX_WINDOWS: usize = 8;
const KEPT_BUFFERS: usize = 8;
const DAY_NANOS: i64 = 86_400_000_000_000;

/// The objects that belong in one pack: those of one retention group and one UTC day, or less if they are not kept long.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shelf {
    group: u32,
    window: i64,
}

impl Shelf {
    pub fn of(keep: Keep, time: Timestamp) -> Self {
        Self { group: keep.group(), window: time.0.div_euclid(file_span_nanos(keep.group()).min(DAY_NANOS)) }
    }
}

/// Why a pack is taken. Each reason has its own limit, so that slow clients cannot keep out quick ones.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Streaming,
    Committing,
}

const MAX_COMMITTING: usize = 16;

pub(crate) struct Pool {
    pub(super) files: Arc<Files>,
    pub(super) store_id: u64,
    pub(super) options: Options,
    /// A pack takes no more writes at this size.
    pack_bytes: AtomicU64,
    state: Mutex<State>,
    returned: Condvar,
    buffers: Mutex<Vec<Buffer>>,
}

#[derive(Default)]
struct State {
    /// The longest unused first.
    idle: Vec<OpenPack>,
    leases: [usize; 2],
    /// Packs of earlier generations are closed when they come back.
    generation: u64,
}

pub(super) struct OpenPack {
    pub pack: Arc<Pack>,
    pub appender: Appender,
    /// Whether a durable manifest names it.
    pub is_listed: bool,
    shelf: Shelf,
    generation: u64,
    used: Instant,
}

impl OpenPack {
    fn close(self) {
        drop(self.appender);
        self.pack.trim();
        self.pack.is_open.store(false, SeqCst);
    }
}

impl Pool {
    pub fn new(files: Arc<Files>, store_id: u64, options: Options) -> Arc<Self> {
        let (state, returned, buffers) = Default::default();
        let pack_bytes = options.tuning.pack_bytes.into();
        Arc::new(Self { files, store_id, options, pack_bytes, state, returned, buffers })
    }

    pub fn limit_pack_bytes(&self, limit_bytes: u64) {
        self.pack_bytes.store(self.options.tuning.pack_bytes.min(limit_bytes), Relaxed);
    }

    /// Smaller packs are worth merging.
    pub fn small_pack_bytes(&self) -> u64 {
        self.pack_bytes.load(Relaxed) / 64
    }

    pub(super) fn buffer(&self) -> Buffer {
        self.buffers.lock().pop().unwrap_or_default()
    }

    pub(super) fn keep_buffer(&self, mut buffer: Buffer) {
        buffer.clear();
        let mut buffers = self.buffers.lock();
        if buffers.len() < KEPT_BUFFERS {
            buffers.push(buffer);
        }
    }

    /// Gives a pack for objects of this shelf, which must be [given back](Self::give_back).
    pub(super) fn lease(&self, shelf: Shelf, purpose: Use) -> Result<OpenPack> {
        let (mut state, purpose) = (self.state.lock(), purpose as usize);
        let most = [self.options.tuning.streaming_uploads, MAX_COMMITTING][purpose];
        let is_busy = |state: &mut State| state.leases[purpose] == most;
        if self.returned.wait_while_for(&mut state, is_busy, self.options.tuning.stall).timed_out() {
            return Err(Error::Overloaded);
        }
        state.leases[purpose] += 1;
        let (idle, generation) = (&state.idle, state.generation);
        let alike = || (0..idle.len()).filter(|&it| idle[it].shelf.group == shelf.group);
        // The fullest, so that a burst leaves few packs that are worth merging.
        let nearest =
            alike().min_by_key(|&it| (idle[it].shelf.window.abs_diff(shelf.window), !idle[it].appender.size));
        let mut finished = None;
        if let Some(nearest) = nearest {
            let is_crowded =
                || alike().map(|it| idle[it].shelf).collect::<foldhash::HashSet<_>>().len() >= MAX_WINDOWS;
            if idle[nearest].shelf == shelf {
                return Ok(state.idle.remove(nearest));
            } else if is_crowded() {
                // Objects scattered over years would otherwise start a pack each.
                match alike().find(|&it| idle[it].appender.size >= self.small_pack_bytes()) {
                    Some(large) => finished = Some(state.idle.remove(large)),
                    None => return Ok(state.idle.remove(nearest)),
                }
            }
        }
        drop(state);
        finished.into_iter().for_each(OpenPack::close);
        self.create(shelf, generation).inspect_err(|_| {
            self.state.lock().leases[purpose] -= 1;
            self.returned.notify_all();
        })
    }

    fn create(&self, shelf: Shelf, generation: u64) -> Result<OpenPack> {
        let (file, retention_group) = (self.files.new_pack()?, shelf.group);
        let appender = Appender::create(&file, &format::header(self.store_id, file.id, retention_group))?;
        let pack = Pack::new(
            file,
            retention_group,
            Fill { bytes: appender.size, object_bytes: 0, span: TimeRange::EMPTY },
        );
        pack.is_open.store(true, SeqCst);
        Ok(OpenPack {
            pack: Arc::new(pack),
            appender,
            is_listed: false,
            shelf,
            generation,
            used: Instant::now(),
        })
    }

    /// Undoes whatever was written and not committed.
    pub(super) fn give_back(&self, mut open: OpenPack, purpose: Use) {
        let committed = open.pack.fill().bytes;
        let is_usable = open.is_listed
            && !open.appender.has_failed
            && committed < self.pack_bytes.load(Relaxed)
            && (open.appender.size == committed
                || open.appender.cut_back(&open.pack.file, committed).is_ok());
        let mut state = self.state.lock();
        state.leases[purpose as usize] -= 1;
        let finished = if is_usable && open.generation == state.generation {
            state.idle.push(OpenPack { used: Instant::now(), ..open });
            (state.idle.len() > MAX_IDLE_PACKS).then(|| state.idle.remove(0))
        } else {
            // Dropping a pack that no manifest names removes it.
            open.is_listed.then_some(open)
        };
        drop(state);
        self.returned.notify_all();
        finished.into_iter().for_each(OpenPack::close);
    }

    /// Closes the idle packs now, and the others when their uploads end.
    pub fn close_all(&self) {
        self.state.lock().generation += 1;
        self.close_idle(Duration::ZERO);
    }

    pub fn close_idle(&self, unused_for: Duration) {
        let finished: Vec<_> =
            self.state.lock().idle.extract_if(.., |it| it.used.elapsed() >= unused_for).collect();
        finished.into_iter().for_each(OpenPack::close);
    }
}
