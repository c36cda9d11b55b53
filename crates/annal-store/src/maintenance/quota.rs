//! Holds the store's files under their quota: by refusing writes, or by dropping the oldest data.

use std::sync::atomic::Ordering::Relaxed;

use annal_model::{TimeRange, Timestamp};

use super::expire::Urgency;
use crate::error::{Error, Result};
use crate::retention::Quota;
use crate::segment::Segment;
use crate::shared::Shared;

/// Dropping starts at the first and ends at the second, in hundredths of the quota, so that writes need not wait.
const DROP_FROM: u64 = 90;
const DROP_TO: u64 = 85;
/// The most that padding adds to a write.
const PADDING_BYTES: u64 = 8 << 10;

impl Shared {
    /// Counts the bytes of the files in use. Between counts, writers add theirs.
    pub fn measure_usage(&self) -> u64 {
        let (added, view) = (self.maintenance.added_bytes.load(Relaxed), self.view());
        let tables: u64 = self.catalog.view().tables.iter().map(|table| table.bytes).sum();
        let segments = view.segments.iter().map(|segment| segment.bytes);
        let packs = view.packs.all.iter().map(|pack| pack.fill().bytes);
        let used = tables + segments.chain(packs).sum::<u64>() + self.log_bytes();
        self.maintenance.base_bytes.store(used.wrapping_sub(added), Relaxed);
        used
    }

    fn log_bytes(&self) -> u64 {
        self.view().heads.iter().map(|head| head.read().log_bytes).sum()
    }

    fn used_bytes(&self) -> u64 {
        self.maintenance.base_bytes.load(Relaxed).wrapping_add(self.maintenance.added_bytes.load(Relaxed))
    }

    /// Whether the disk is full, or writes are refused at the quota or soon will be.
    pub fn is_short_of_room(&self) -> bool {
        let is_near = |quota: Quota| !quota.drops_oldest && self.used_bytes() > quota.bytes / 100 * DROP_FROM;
        self.files.room.is_full() || self.retention.policy().given.quota.is_some_and(is_near)
    }

    /// Lets a write of `bytes` in, or refuses it.
    pub fn charge_quota(&self, bytes: u64) -> Result<()> {
        let Some(quota) = self.retention.policy().given.quota else { return Ok(()) };
        if bytes > quota.bytes / 2 {
            return Err(Error::Invalid(format!("one write of {bytes} bytes is over half of the quota")));
        }
        let bytes = bytes + PADDING_BYTES;
        let is_full =
            || self.used_bytes() + bytes > quota.bytes && self.measure_usage() + bytes > quota.bytes;
        if self.used_bytes() + bytes > quota.bytes / 100 * DROP_FROM {
            self.maintenance.wanted_bytes.fetch_max(bytes, Relaxed);
            if !self.options.background {
                self.make_room()?;
            } else if quota.drops_oldest || self.log_bytes() > quota.bytes / 64 {
                self.maintenance.work.notify();
                self.wait_while(is_full).ok();
            }
        }
        if is_full() {
            return Err(Error::QuotaFull { used_bytes: self.used_bytes(), quota_bytes: quota.bytes });
        }
        self.maintenance.added_bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Frees what the quota asks for.
    pub fn make_room(&self) -> Result<()> {
        let Some(quota) = self.retention.policy().given.quota else { return Ok(()) };
        let made = self.make_room_under(quota);
        self.maintenance.room.notify();
        made
    }

    fn make_room_under(&self, Quota { bytes: quota_bytes, drops_oldest }: Quota) -> Result<()> {
        let wanted_bytes = self.maintenance.wanted_bytes.swap(0, Relaxed);
        let excess =
            |hundredths| (self.measure_usage() + wanted_bytes).saturating_sub(quota_bytes / 100 * hundredths);
        // A sample in the log takes many times the room that it does in a segment.
        let log_limit_bytes = quota_bytes / if excess(DROP_FROM) > 0 { 64 } else { 16 };
        let has_deletes = || self.view().heads.iter().any(|head| !head.read().tombstones.is_empty());
        if self.is_short_of_room() && has_deletes() {
            self.pool.close_all();
            self.flush()?;
        } else if self.log_bytes() > log_limit_bytes {
            self.flush()?;
        }
        if excess(DROP_FROM) == 0 || !drops_oldest {
            return Ok(());
        }
        self.pool.close_all();
        self.flush()?;
        let mut horizon = Timestamp::MIN;
        while let excess_bytes @ 1.. = excess(DROP_TO) {
            if self.free_dead_objects(excess_bytes)? {
                self.maintenance.room.notify();
                continue;
            }
            let (packs, view) = self.pack_usage();
            let files = view.segments.iter().map(|segment| (segment.meta.span, segment.bytes));
            let files: Vec<_> =
                files.chain(packs.iter().map(|it| (it.pack.fill().span, it.live_bytes))).collect();
            drop((packs, view));
            let Some(next) = next_horizon(&files, horizon, excess_bytes, quota_bytes / 32) else { break };
            horizon = next;
            self.expire(Urgency::Room(horizon))?;
        }
        if horizon > Timestamp::MIN {
            tracing::warn!("the quota has dropped what lay before {horizon}");
        }
        Ok(())
    }

    /// Removes dead packs, or else rewrites one if the dead objects are enough. Returns whether it did.
    fn free_dead_objects(&self, excess_bytes: u64) -> Result<bool> {
        let (_compacting, _loan) = (self.maintenance.compactor.lock(), self.borrow_room());
        let (mut usage, view) = self.pack_usage();
        usage.retain(|it| it.is_settled && (it.live_bytes == 0 || !it.pack.file.is_damaged()));
        let mut inputs: Vec<_> = usage.iter().filter(|it| it.live_bytes == 0).collect();
        let spare_bytes = self.retention.policy().file_limit_bytes() / 2;
        if inputs.is_empty()
            && usage.iter().map(|it| it.dead_bytes).sum::<u64>() >= excess_bytes.max(spare_bytes)
        {
            inputs.extend(usage.iter().max_by_key(|it| it.dead_bytes));
        }
        if inputs.is_empty() { Ok(false) } else { self.replace_packs(&inputs, &view).map(|()| true) }
    }
}

impl Segment {
    /// Its size with that of its objects in packs.
    pub fn weight_bytes(&self) -> u64 {
        self.bytes + self.holdings.packs.values().sum::<u64>()
    }
}

/// A time such that about `wanted_bytes` lie between `after` and it. To end with a file, it takes `spare_bytes` more.
fn next_horizon(
    files: &[(TimeRange, u64)],
    after: Timestamp,
    wanted_bytes: u64,
    spare_bytes: u64,
) -> Option<Timestamp> {
    let freed_bytes = |last: Timestamp| {
        let share = |&(span, bytes): &(TimeRange, u64)| {
            let part = span.intersection(TimeRange { first: after, last });
            let length = |span: TimeRange| span.length_nanos() as f64 + 1.0;
            if part.is_empty() { 0.0 } else { bytes as f64 * length(part) / length(span) }
        };
        files.iter().map(share).sum::<f64>() as u64
    };
    let ends = || files.iter().filter(|(span, _)| !span.is_empty()).map(|(span, _)| span.last);
    let (mut low, mut high) = (after, ends().max().filter(|&end| end >= after)?);
    while low < high {
        let middle = Timestamp(low.0.saturating_add_unsigned(high.0.abs_diff(low.0) / 2));
        if freed_bytes(middle) >= wanted_bytes { high = middle } else { low = Timestamp(middle.0 + 1) }
    }
    let end =
        ends().filter(|&end| end >= low).min().filter(|&end| freed_bytes(end) <= wanted_bytes + spare_bytes);
    end.unwrap_or(low).0.checked_add(1).map(Timestamp)
}
