//! How a store is opened.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::{Disk, OsDisk};
use crate::retention::{Clock, Retention, SystemClock};

const MIB: usize = 1 << 20;
/// Well inside what the head can address.
const MAX_HEAD_BYTES: usize = 32 << 30;

/// The settings of [`Store::open`](crate::Store::open).
#[derive(Clone, Debug)]
pub struct Options {
    /// The most memory that the head and the caches may take together. They take less unless they need it.
    pub memory_bytes: usize,
    /// How many series may be written at a time before new ones are refused.
    /// By default, one for every 512 bytes of memory.
    pub max_active_series: Option<usize>,
    /// How many `root.sgN` branches the tree has. Fixed when the store is created, by default at 5.
    pub storage_groups: Option<u32>,
    /// Objects and text that are longer go to packs, and the others into slices. At most 16 MiB.
    /// After a change, [`Store::compact`](crate::Store::compact) moves what is stored.
    pub object_threshold_bytes: usize,
    /// Where packs are, if not in the store's own folder.
    pub objects_folder: Option<PathBuf>,
    /// Whether threads flush and compact by themselves. If not, a write that finds the head full
    /// flushes it, and the caller calls [`Store::maintain`](crate::Store::maintain).
    pub background: bool,
    /// What is kept. [`Store::set_retention`](crate::Store::set_retention) changes it.
    pub retention: Retention,
    /// Tells retention the time.
    pub clock: Arc<dyn Clock>,
    /// Where files are.
    pub disk: Arc<dyn Disk>,
    /// Keys the hashes of series names.
    pub seed: u64,
    /// Sizes that only tests need to change.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory_bytes: 1024 * MIB,
            max_active_series: None,
            storage_groups: None,
            object_threshold_bytes: 100_000,
            objects_folder: None,
            background: true,
            retention: Retention::default(),
            clock: Arc::new(SystemClock),
            disk: Arc::new(OsDisk),
            seed: std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()),
            tuning: Tuning::default(),
        }
    }
}

/// The sizes at which the store starts new files and merges old ones.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The head is flushed at this size, plus an allowance for each series that keeps being written.
    pub head_bytes: usize,
    /// New series are written to a catalog table at this size.
    pub recent_catalog_bytes: usize,
    /// A log file takes no more commits at this size.
    pub log_file_bytes: u64,
    /// A flush puts up to this many samples in one segment, even if they span several time windows.
    pub sparse_samples: u64,
    /// The segments of adjacent time windows are merged while they are no larger than this together.
    pub merged_segment_bytes: u64,
    /// A pack takes no more writes at this size. Those under a 64th of it are merged.
    pub pack_bytes: u64,
    /// How long a write waits for room before it fails as overloaded.
    pub stall: Duration,
    /// How many uploads of over a mebibyte may be in progress. Each keeps a file open.
    pub streaming_uploads: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            head_bytes: 32 * MIB,
            recent_catalog_bytes: 8 * MIB,
            log_file_bytes: 16 * MIB as u64,
            sparse_samples: 4 << 20,
            merged_segment_bytes: 512 * MIB as u64,
            pack_bytes: 1024 * MIB as u64,
            stall: Duration::from_secs(5),
            streaming_uploads: 64,
        }
    }
}

impl Options {
    pub(crate) fn active_series_limit(&self) -> usize {
        self.max_active_series.unwrap_or(self.memory_bytes / 512)
    }

    /// How many series one call may list by path.
    pub(crate) fn listed_series_limit(&self) -> usize {
        self.memory_bytes / 512
    }

    /// How many samples a follower may fall behind. Each takes 16 bytes.
    pub(crate) fn feed_rows(&self) -> usize {
        (self.memory_bytes / 512).min(2 << 20)
    }

    pub(crate) fn cache_bytes(&self) -> usize {
        self.memory_bytes / 8
    }

    pub(crate) fn filter_bytes(&self) -> u64 {
        (self.memory_bytes / 64).min(32 * MIB) as u64
    }

    pub(crate) fn recent_catalog_limit_bytes(&self) -> usize {
        self.tuning.recent_catalog_bytes.min(self.memory_bytes / 64)
    }

    /// The allowance lets each steady series gather enough samples for a slice that is worth its entry.
    /// Series that come and go earn none, so churn cannot grow the head.
    pub(crate) fn head_limit_bytes(&self, returning_tracks: usize) -> usize {
        (self.tuning.head_bytes + returning_tracks * 112).min(self.memory_bytes / 5).min(MAX_HEAD_BYTES)
    }
}
