//! Moves what is in memory, and so far durable only through the log, into files.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use annal_codec::Effort;
use annal_model::TimeRange;
use parking_lot::RwLock;

use super::rewrite::Rewrite;
use crate::error::Result;
use crate::head::Head;
use crate::log;
use crate::read::Sources;
use crate::segment::{Deletes, Segment, SegmentMeta};
use crate::shared::Shared;
use crate::stats::nanos_since;

/// A head with more samples is encoded quickly, and left to compaction to make small.
const SMALL_HEAD_SAMPLES: u64 = 2 << 20;

/// What a flush leaves for the next attempt if it fails.
#[derive(Default)]
pub(crate) struct Flusher {
    /// While there are two heads: the first log file of the second.
    next_log: u64,
}

impl Shared {
    /// Returns once everything committed before the call is in segments and tables.
    pub fn flush(&self) -> Result<()> {
        self.flush_with(|| {
            let mut log = self.committer.log.lock();
            let log_files = log.next_number - self.manifests.lock().current.first_log;
            if log_files == 1 && self.view().active_head().read().log_bytes == 0 {
                return Ok(None);
            }
            let next_log = log.rotate()?;
            self.freeze_head();
            Ok(Some(next_log))
        })
    }

    /// `freeze` starts a new head unless the active one is empty, and gives the new one's first log file.
    pub fn flush_with(&self, freeze: impl FnOnce() -> Result<Option<u64>>) -> Result<()> {
        let mut flusher = self.maintenance.flusher.lock();
        let _loan = self.borrow_room();
        if self.view().heads.len() > 1 {
            self.flush_frozen_head(flusher.next_log)?;
        }
        let Some(next_log) = freeze()? else { return Ok(()) };
        flusher.next_log = next_log;
        self.flush_frozen_head(next_log)
    }

    /// The caller keeps commits out.
    pub fn freeze_head(&self) {
        // Taking the lock waits for the last leader to finish applying.
        let last_sequence = self.view().active_head().read().last_sequence;
        let head = Head::new(last_sequence, self.catalog.next_id());
        self.note_head_size(&head);
        Arc::make_mut(&mut self.view.write()).heads.push(Arc::new(RwLock::new(head)));
        self.maintenance.room.notify();
    }

    fn flush_frozen_head(&self, next_log: u64) -> Result<()> {
        let started = Instant::now();
        // The log files that are about to go also hold changes to the catalog.
        self.seal_catalog()?;
        let frozen = self.view().heads[0].clone();
        let segments = self.write_head(&frozen)?;
        let (tombstones, last_sequence, samples) = {
            let head = frozen.read();
            (head.tombstones.clone(), head.last_sequence, head.census.samples)
        };
        let (files, mut first_log) = (segments.len(), 0);
        self.commit_manifest(
            |manifest| {
                manifest.segments.extend(segments);
                manifest.flushed_sequence = last_sequence;
                first_log = std::mem::replace(&mut manifest.first_log, next_log);
            },
            |view| {
                view.heads.remove(0);
                view.tombstones.extend(tombstones);
            },
        )?;
        drop(frozen);
        self.committer.log.lock().ends.0.retain(|&number, _| number >= next_log);
        (first_log..next_log).for_each(|number| self.files.discard(&log::path(&self.files, number)));
        self.meters.flush.add(nanos_since(started));
        tracing::debug!(samples, files, elapsed = ?started.elapsed(), "flushed");
        self.maintenance.work.notify();
        Ok(())
    }

    fn write_head(&self, frozen: &Arc<RwLock<Head>>) -> Result<Vec<Arc<Segment>>> {
        let head = frozen.read();
        let meta = SegmentMeta {
            retention_group: 0,
            first_sequence: head.first_sequence,
            last_sequence: head.last_sequence,
            clean_through: head.last_sequence,
            samples: 0,
            deletes: 0,
            span: TimeRange::EMPTY,
            effort: if head.census.samples <= SMALL_HEAD_SAMPLES { Effort::Small } else { Effort::Fast },
        };
        let rewrite = Rewrite {
            files: &self.files,
            sources: Sources {
                heads: vec![frozen.clone()],
                tombstones: head.tombstones.clone(),
                ..Sources::default()
            },
            groups: self.retention_groups(&head.tracks),
            cuts: head.census.cuts(self.options.tuning.sparse_samples),
            meta,
            replaces: Vec::new(),
            object_series: &self.object_series,
            upload: None,
            seed: self.options.seed,
            // Closing waits for a flush, since it must flush anyway.
            cancelled: &AtomicBool::new(false),
        };
        drop(head);
        let mut segments = rewrite.run()?;
        if !rewrite.sources.tombstones.is_empty() {
            segments.extend(Deletes::write(&self.files, meta, &rewrite.sources.tombstones, &[])?);
        }
        Ok(segments)
    }

    /// Returns once every change to the catalog before the call is in a table.
    pub fn seal_catalog(&self) -> Result<()> {
        let _sealing = self.maintenance.sealer.lock();
        // A failed attempt may have left a part that is sealed but not written.
        for _ in 0..self.catalog.recent_parts() {
            self.catalog.seal_recent();
            self.maintenance.room.notify();
            if let Some(table) = self.catalog.write_sealed(&self.files)? {
                self.commit_manifest(|manifest| manifest.tables.push(Arc::new(table)), |_| {})?;
                self.maintenance.work.notify();
            }
        }
        Ok(())
    }
}
