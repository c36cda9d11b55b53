//! Decides when to flush, seal, compact and expire, and makes writers wait while that falls behind.

mod compaction;
mod erase;
mod expire;
mod flush;
mod packs;
mod placement;
mod plan;
mod quota;
mod retire;
mod rewrite;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use parking_lot::{Condvar, Mutex};

pub use self::erase::Erased;
use self::expire::Expirer;
pub(crate) use self::expire::Urgency;
use self::flush::Flusher;
pub(crate) use self::plan::Diligence;
use self::retire::Retired;
use crate::error::{Error, IoContext, Result};
use crate::head::Head;
use crate::shared::Shared;

/// Fullness is in hundredths of the size at which a flush starts. Writers wait from here on.
const OVERFULL: usize = 125;
const FULL: usize = 100;
/// Bounds the time that a start spends on replay.
const LOG_FILES_A_HEAD: u64 = 64;
/// Bounds the entries of the log's folder, whose files may be short after restarts and failures.
const MAX_LOG_FILES: u64 = 800;
/// After a crash, the loss of the commits of so long from the log's end cannot be noticed.
const LOG_ENDS_PAUSE: Duration = Duration::from_secs(10);
const MAX_HEAD_AGE: Duration = Duration::from_secs(2 * 3600);
/// Under a short retention, heads and packs are closed sooner, but no sooner than this.
const MIN_FILE_AGE: Duration = Duration::from_secs(5);
/// A series is active until it has gone unwritten for two of these.
const ACTIVITY_ROUND: Duration = Duration::from_secs(20 * 60);
/// Selections scan the series that are in no table. More than so many are indexed after so long.
const INDEX_DELAYS: [(usize, Duration); 2] = [(256, Duration::from_secs(1)), (16, Duration::from_secs(10))];
/// A catalog is quiet once it has gone this long without a new table.
const QUIET_CATALOG: Duration = Duration::from_secs(15);
/// A pack that no upload has used for so long is closed.
const MAX_PACK_PAUSE: Duration = Duration::from_secs(3 * 3600);
const TICK: Duration = Duration::from_secs(1);
/// A merge that failed is tried ever more seldom, since no writer waits for it and it may fill the disk again.
const MAX_MERGE_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Maintenance {
    flusher: Mutex<Flusher>,
    sealer: Mutex<()>,
    table_merger: Mutex<()>,
    compactor: Mutex<()>,
    /// Taken before the compactor.
    expirer: Mutex<Expirer>,
    pub retired: Retired,
    head_fullness: AtomicUsize,
    /// The first two add up to the size of the store's files, as the quota counts it.
    base_bytes: AtomicU64,
    added_bytes: AtomicU64,
    /// The largest write that waits for room under the quota.
    wanted_bytes: AtomicU64,
    /// Raised when the head or the catalog's recent part has started anew.
    room: Signal,
    /// Raised when a background task may have something to do.
    pub work: Signal,
}

/// Lets threads sleep until something has happened since they last looked.
#[derive(Default)]
pub(crate) struct Signal {
    count: Mutex<u64>,
    changed: Condvar,
}

impl Signal {
    pub fn notify(&self) {
        *self.count.lock() += 1;
        self.changed.notify_all();
    }

    fn count(&self) -> u64 {
        *self.count.lock()
    }

    /// Returns whether it was raised in time.
    fn wait(&self, seen: u64, deadline: Instant) -> bool {
        !self.changed.wait_while_until(&mut self.count.lock(), |count| *count == seen, deadline).timed_out()
    }
}

impl Shared {
    pub fn note_head_size(&self, head: &Head) {
        let limit_bytes = self.options.head_limit_bytes(head.returning_tracks).max(1);
        // A larger head needs a longer log, but its files must still fit one folder.
        let log_files = LOG_FILES_A_HEAD * (limit_bytes as u64 >> 28).clamp(1, 2);
        let log_fullness = head.log_bytes * FULL as u64 / (log_files * self.options.tuning.log_file_bytes);
        let fullness = (head.bytes() * FULL / limit_bytes).max(log_fullness as usize);
        if self.maintenance.head_fullness.swap(fullness, Relaxed) < FULL && fullness >= FULL {
            self.maintenance.work.notify();
        }
    }

    pub fn head_is_full(&self) -> bool {
        self.maintenance.head_fullness.load(Relaxed) >= FULL
    }

    pub fn catalog_is_full(&self) -> bool {
        self.catalog.growing_size().0 >= self.options.recent_catalog_limit_bytes()
    }

    pub fn wait_for_room_in_head(&self) -> Result<()> {
        if !self.options.background && self.head_is_full() {
            return self.flush_full_head();
        }
        self.wait_while(|| self.maintenance.head_fullness.load(Relaxed) >= OVERFULL)
    }

    pub fn wait_for_room_in_catalog(&self) -> Result<()> {
        if !self.catalog_is_full() {
            return Ok(());
        }
        if !self.options.background {
            return self.seal_catalog();
        }
        self.maintenance.work.notify();
        self.wait_while(|| {
            self.catalog.growing_size().0 * FULL >= self.options.recent_catalog_limit_bytes() * OVERFULL
        })
    }

    fn wait_while(&self, is_overfull: impl Fn() -> bool) -> Result<()> {
        if !is_overfull() {
            return Ok(());
        }
        let deadline = Instant::now() + self.options.tuning.stall;
        loop {
            let seen = self.maintenance.room.count();
            if !is_overfull() {
                return Ok(());
            }
            if !self.maintenance.room.wait(seen, deadline) {
                return Err(Error::Overloaded);
            }
        }
    }

    fn flush_full_head(&self) -> Result<()> {
        self.flush()?;
        // Counting rounds by work as well as by time bounds the names however fast series churn.
        self.names.age();
        Ok(())
    }

    fn file_age_limit(&self, usual: Duration) -> Duration {
        self.retention.policy().shortest_file_span().clamp(MIN_FILE_AGE, usual)
    }

    /// Carries out retention and the quota.
    pub fn retain(&self) -> Result<()> {
        // Neither may hold up the other, since either may be what frees a full disk.
        let urgency = if self.is_short_of_room() { Urgency::Room(Timestamp::MIN) } else { Urgency::Routine };
        if urgency != Urgency::Routine {
            // An open pack keeps its dead objects.
            self.pool.close_idle(MIN_FILE_AGE);
        }
        let (expired, made_room) = (self.expire(urgency), self.make_room());
        if self.note_clock(false) {
            self.commit(None)?;
        }
        expired.and(made_room)
    }

    fn log_is_crowded(&self) -> bool {
        let next_number = self.committer.log.lock().next_number;
        next_number - self.manifests.lock().current.first_log > MAX_LOG_FILES
    }

    /// Returns once no merge that began earlier is running.
    pub fn wait_for_merges(&self) {
        drop((self.maintenance.table_merger.lock(), self.maintenance.compactor.lock()));
    }

    /// Does merges until none is left. A damaged file fails the call, but only after the merges that do without it.
    pub fn compact(&self, diligence: Diligence) -> Result<()> {
        let (mut outcome, mut damaged) = (Ok(()), HashSet::new());
        loop {
            match self
                .merge_tables_once(diligence, false)
                .and_then(|merged| Ok(merged | self.compact_once(diligence)?))
            {
                Ok(true) => {}
                Ok(false) => return outcome,
                Err(ref error @ Error::Damaged { ref path, .. }) if damaged.insert(path.clone()) => {
                    outcome = Err(error.clone())
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Each task has a thread, so that a long merge never holds up a flush.
    pub fn start_background(self: &Arc<Self>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
        let [mut flushed, mut aged, mut noted] = [Instant::now(); 3];
        threads.push(self.spawn("flush", TICK, move |shared| {
            if noted.elapsed() > LOG_ENDS_PAUSE {
                shared.note_log_ends();
                noted = Instant::now();
            }
            if shared.head_is_full() {
                shared.flush_full_head()?;
                (flushed, aged) = (Instant::now(), Instant::now());
            } else if shared.view().heads.len() > 1
                || flushed.elapsed() > shared.file_age_limit(MAX_HEAD_AGE)
                || shared.log_is_crowded()
            {
                shared.flush()?;
                flushed = Instant::now();
            } else if shared.review_room() {
                shared.pool.close_all();
                shared.flush()?;
            } else if aged.elapsed() > ACTIVITY_ROUND {
                shared.names.age();
                aged = Instant::now();
            }
            Ok(shared.head_is_full())
        })?);
        let mut indexed = Instant::now();
        threads.push(self.spawn("index", TICK, move |shared| {
            let unindexed = shared.catalog.growing_size().1;
            let delay = INDEX_DELAYS.iter().find(|(series, _)| unindexed > *series).map(|&(_, delay)| delay);
            let due = shared.catalog_is_full()
                || shared.catalog.recent_parts() > 1
                || delay.is_some_and(|delay| indexed.elapsed() > delay);
            if due {
                shared.seal_catalog()?;
            }
            if due || delay.is_none() {
                indexed = Instant::now();
            }
            Ok(due)
        })?);
        let mut last_table = (None, Instant::now());
        threads.push(self.spawn("merge-index", MAX_MERGE_PAUSE, move |shared| {
            let changes = shared.catalog.view().tables.last().map(|table| table.meta.changes.end);
            if changes != last_table.0 {
                last_table = (changes, Instant::now());
            }
            shared.merge_tables_once(Diligence::Routine, last_table.1.elapsed() > QUIET_CATALOG)
        })?);
        threads.push(self.spawn("retention", MAX_MERGE_PAUSE, |shared| shared.retain().map(|()| false))?);
        // Planning looks at every segment, so it waits for them to change.
        let mut planned = std::sync::Weak::new();
        threads.push(self.spawn("compact", MAX_MERGE_PAUSE, move |shared| {
            shared.pool.close_idle(shared.file_age_limit(MAX_PACK_PAUSE));
            let view = Arc::downgrade(&shared.view());
            let worked = !view.ptr_eq(&planned) && shared.compact_once(Diligence::Routine)?;
            planned = view;
            Ok(worked)
        })?);
        Ok(())
    }

    /// Repeats `step` at once while it returns true, and otherwise at each signal and tick.
    fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        max_pause: Duration,
        mut step: impl FnMut(&Self) -> Result<bool> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let shared = self.clone();
        let run = move || {
            let mut pause = TICK;
            let mut resume = Instant::now();
            loop {
                let seen = shared.maintenance.work.count();
                if shared.closing.load(Relaxed) {
                    return;
                }
                match if Instant::now() < resume {
                    Ok(false)
                } else {
                    step(&shared).inspect(|_| pause = TICK)
                } {
                    Ok(true) | Err(Error::Closed) => continue,
                    Ok(false) => {}
                    Err(error) => {
                        tracing::error!("background {name} failed, and will be tried again: {error}");
                        shared.meters.background_failures.fetch_add(1, Relaxed);
                        resume = Instant::now() + pause;
                        pause = (pause * 2).min(max_pause);
                    }
                }
                shared.maintenance.work.wait(seen, Instant::now() + TICK);
            }
        };
        std::thread::Builder::new()
            .name(format!("annal-{name}"))
            .spawn(run)
            .doing("start a thread for", &self.files.root)
    }
}
