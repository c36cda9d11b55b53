//! What the store can say about itself.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use annal_histogram::{Histogram, Snapshot};

use crate::shared::Shared;

/// The store's figures at one moment. Counts of events and timings are since it was opened.
#[derive(Clone, Debug)]
pub struct Stats {
    /// Series in the catalog.
    pub series: u64,
    /// Series written lately.
    pub active_series: u64,
    /// How many series may be active before new ones are refused.
    pub max_active_series: u64,
    /// Samples and exemplars written.
    pub samples_written: u64,
    /// Samples and exemplars in the head, including replaced and deleted ones.
    pub head_samples: u64,
    /// Memory that the head takes.
    pub head_bytes: u64,
    /// Memory that cached parts of files take.
    pub cache_bytes: u64,
    /// The size of the log.
    pub log_bytes: u64,
    /// The number of segments.
    pub segments: u64,
    /// Their size.
    pub segment_bytes: u64,
    /// Samples and exemplars in them, including those that compaction has yet to remove.
    pub segment_samples: u64,
    /// The number of catalog tables.
    pub catalog_tables: u64,
    /// Their size.
    pub catalog_bytes: u64,
    /// The number of packs.
    pub packs: u64,
    /// Their size.
    pub pack_bytes: u64,
    /// The size of the objects in them that nothing refers to any more.
    pub dead_pack_bytes: u64,
    /// Bytes written to packs, by uploads and by compaction.
    pub pack_bytes_written: u64,
    /// Objects written, not counting retries.
    pub objects_written: u64,
    /// What writes may still take of the data folder's volume.
    pub disk_spare_bytes: u64,
    /// Whether writes are refused for lack of room, there or on the volume of the packs.
    pub is_disk_full: bool,
    /// Deletes that compaction has yet to carry out.
    pub pending_deletes: u64,
    /// The quota, if there is one.
    pub quota_bytes: Option<u64>,
    /// By how much the system's clock is ahead of the one that retention goes by. See [`Clock`](crate::Clock).
    pub clock_doubt: Duration,
    /// Samples that retention has taken off the disk.
    pub samples_expired: u64,
    /// Samples that were taken off it to stay under the quota.
    pub samples_evicted: u64,
    /// Damaged or missing files found. Each is named in the process's log.
    pub damage_found: u64,
    /// Flushes and merges that failed in the background, to be tried again.
    pub background_failures: u64,
    /// Nanoseconds to write and sync each group of commits.
    pub fsync: Snapshot,
    /// Nanoseconds for each flush.
    pub flush: Snapshot,
    /// Nanoseconds for each merge of segments.
    pub compaction: Snapshot,
}

impl Stats {
    /// The size of its files, as the quota counts it.
    pub fn stored_bytes(&self) -> u64 {
        self.log_bytes + self.catalog_bytes + self.segment_bytes + self.pack_bytes
    }
}

#[derive(Default)]
pub(crate) struct Meters {
    pub samples_written: AtomicU64,
    pub objects_written: AtomicU64,
    pub samples_expired: AtomicU64,
    pub samples_evicted: AtomicU64,
    pub background_failures: AtomicU64,
    pub fsync: Histogram,
    pub flush: Histogram,
    pub compaction: Histogram,
}

pub(crate) fn nanos_since(start: Instant) -> u64 {
    start.elapsed().as_nanos() as u64
}

impl Shared {
    pub fn stats(&self) -> Stats {
        let ((packs, view), catalog) = (self.pack_usage(), self.catalog.view());
        let of_heads =
            |figure: fn(&crate::head::Head) -> u64| view.heads.iter().map(|head| figure(&head.read())).sum();
        Stats {
            series: catalog.live_series_count().unwrap_or(catalog.series_count()),
            active_series: self.names.len() as u64,
            max_active_series: self.options.active_series_limit() as u64,
            samples_written: self.meters.samples_written.load(Relaxed),
            head_samples: of_heads(|head| head.census.samples),
            head_bytes: of_heads(|head| head.bytes() as u64),
            cache_bytes: self.files.cache_bytes(),
            log_bytes: of_heads(|head| head.log_bytes),
            segments: view.segments.len() as u64,
            segment_bytes: view.segments.iter().map(|segment| segment.bytes).sum(),
            segment_samples: view.segments.iter().map(|segment| segment.meta.samples).sum(),
            catalog_tables: catalog.tables.len() as u64,
            catalog_bytes: catalog.tables.iter().map(|table| table.bytes).sum(),
            packs: packs.len() as u64,
            pack_bytes: packs.iter().map(|it| it.pack.fill().bytes).sum(),
            dead_pack_bytes: packs.iter().map(|it| it.dead_bytes).sum(),
            pack_bytes_written: self.files.pack_bytes_written.load(Relaxed),
            objects_written: self.meters.objects_written.load(Relaxed),
            disk_spare_bytes: self.files.room.data.spare_bytes(),
            is_disk_full: self.files.room.is_full(),
            pending_deletes: view.tombstones.len() as u64 + of_heads(|head| head.tombstones.len() as u64),
            quota_bytes: self.retention.policy().given.quota.map(|quota| quota.bytes),
            clock_doubt: self.retention.clock.doubt(),
            samples_expired: self.meters.samples_expired.load(Relaxed),
            samples_evicted: self.meters.samples_evicted.load(Relaxed),
            damage_found: self.files.damage_found.load(Relaxed),
            background_failures: self.meters.background_failures.load(Relaxed),
            fsync: self.meters.fsync.snapshot(),
            flush: self.meters.flush.snapshot(),
            compaction: self.meters.compaction.snapshot(),
        }
    }
}
