//! Merges segments and catalog tables, and carries out deletes.
//!
//! Invariant: the segments of deletes stay until no file on the disk has samples that they hide,
//! so that deleted data stays deleted even if the manifest must be rebuilt.

use std::sync::Arc;
use std::time::Instant;

use annal_codec::Effort;
use annal_model::TimeRange;
use parking_lot::Mutex;

use super::plan::{self, Diligence, Plan};
use super::rewrite::Rewrite;
use crate::catalog::merge_tables;
use crate::error::Result;
use crate::ids::{IdSet, Track};
use crate::manifest::Manifest;
use crate::pack::Upload;
use crate::read::Sources;
use crate::retention::{Expiry, Grouped, Keep};
use crate::segment::{Deletes, Segment, SegmentMeta, Segments};
use crate::shared::Shared;
use crate::stats::nanos_since;
use crate::tombstone::Tombstone;

/// Deletes are held in memory, so beyond this many flushes with some, the oldest are carried out.
const MAX_DELETE_SEGMENTS: usize = 8;

/// What a rewrite does beside carrying out deletes.
#[derive(Default)]
pub(super) struct Changes {
    /// Samples to leave out.
    pub hidden: Option<Tombstone>,
    /// With an upload, values move to their side of the threshold.
    pub upload: Option<Upload>,
    /// What has expired, and by retention group the tracks that have anything else.
    pub expired: Option<(Arc<Expiry>, Grouped)>,
}

impl Shared {
    /// Does one merge of catalog tables, and returns whether there was one to do.
    pub fn merge_tables_once(&self, diligence: Diligence, is_quiet: bool) -> Result<bool> {
        let _merging = self.maintenance.table_merger.lock();
        self.check_open()?;
        let view = self.catalog.view();
        let Some(inputs) = plan::tables(&view.tables, diligence, is_quiet) else { return Ok(false) };
        let loan = self.borrow_room();
        if !loan.fits_segment(inputs.iter().map(|table| table.bytes).sum()) {
            return Ok(false);
        }
        let merged = Arc::new(merge_tables(inputs, self.catalog.identity, &self.closing)?);
        let replace = |manifest: &mut Manifest| {
            let first = manifest.tables.iter().position(|table| Arc::ptr_eq(table, &inputs[0]));
            let first = first.expect("only a merge removes tables");
            manifest.tables.splice(first..first + inputs.len(), [merged]);
        };
        self.commit_manifest(replace, |_| {}).map(|()| true)
    }

    /// Does one step of compaction, and returns whether there was one to do.
    pub fn compact_once(&self, diligence: Diligence) -> Result<bool> {
        let _compacting = self.maintenance.compactor.lock();
        self.check_open()?;
        let (loan, is_full) = (self.borrow_room(), self.is_short_of_room());
        let manifest = self.manifest();
        let (merged_bytes, limit_bytes) =
            (self.options.tuning.merged_segment_bytes, self.retention.policy().file_limit_bytes());
        // What has no room waits, so that it does not hold up the steps that make some.
        if let Some(plan) = plan::segments(&manifest.segments, diligence, merged_bytes, limit_bytes)
            && loan.fits_segment(plan.inputs.iter().map(|input| input.bytes).sum())
        {
            return self.merge_segments(&plan, &manifest, None).map(|()| true);
        }
        let threshold_bytes = self.options.object_threshold_bytes as u64;
        let is_misplaced = |it: &&Arc<Segment>| {
            diligence.insists_on(it)
                && !is_full
                && !it.file.is_damaged()
                && !it.holdings.suits(threshold_bytes)
                && !it
                    .holdings
                    .packs
                    .keys()
                    .any(|&id| self.view().packs.get(id).is_none_or(|pack| pack.file.is_damaged()))
        };
        let with_deletes = Deletes::among(&manifest.segments);
        for (index, deletes) in with_deletes.iter().enumerate() {
            let overdue = is_full
                || diligence.insists_on(deletes.copies[0])
                || index + MAX_DELETE_SEGMENTS < with_deletes.len();
            let reached = reached_by(deletes, &manifest)?;
            if reached.is_empty() && !self.files.any_lingering() {
                return self.drop_deletes(deletes).map(|()| true);
            }
            let is_due = |(segment, share): &&(&Arc<Segment>, f64)| {
                !segment.file.is_damaged()
                    && (overdue || *share >= 0.25)
                    && loan.fits_segment((segment.bytes as f64 * (1.0 - share)) as u64)
            };
            if let Some(&(segment, _)) = reached.iter().find(is_due) {
                let plan = Plan { inputs: vec![segment.clone()], effort: Effort::Small };
                return self.merge_segments(&plan, &manifest, None).map(|()| true);
            }
        }
        if let Some(segment) = manifest.segments.iter().find(is_misplaced) {
            let plan = Plan { inputs: vec![segment.clone()], effort: Effort::Small };
            self.rewrite_segments(
                &plan,
                &manifest,
                Changes { upload: Some(Upload::new(self.pool.clone())), ..Changes::default() },
            )?;
            self.pool.close_all();
            return Ok(true);
        }
        self.compact_packs_once(diligence, &loan)
    }

    /// Leaves out what `hidden` hides, as well as what is deleted.
    pub(super) fn merge_segments(
        &self,
        plan: &Plan,
        manifest: &Manifest,
        hidden: Option<Tombstone>,
    ) -> Result<()> {
        self.rewrite_segments(plan, manifest, Changes { hidden, ..Changes::default() }).map(drop)
    }

    /// Gives the segments that take the inputs' place.
    pub(super) fn rewrite_segments(
        &self,
        Plan { inputs, effort }: &Plan,
        manifest: &Manifest,
        Changes { hidden, mut upload, expired }: Changes,
    ) -> Result<Vec<Arc<Segment>>> {
        let started = Instant::now();
        let (mut sources, mut tracks) =
            (Sources { segments: Segments::new(inputs.clone()), ..Sources::default() }, IdSet::new());
        let mut meta =
            SegmentMeta { clean_through: manifest.flushed_sequence, effort: *effort, ..inputs[0].meta };
        for input in inputs {
            tracks |= &*input.header()?.tracks;
            meta.first_sequence = meta.first_sequence.min(input.meta.first_sequence);
            meta.last_sequence = meta.last_sequence.max(input.meta.last_sequence);
        }
        sources.tombstones = self.view().tombstones.clone();
        sources.tombstones.retain(|tombstone| inputs.iter().any(|input| input.is_reached_by(tombstone)));
        sources.tombstones.extend(hidden.map(Arc::new));
        sources.packs = self.view().packs.clone();
        let (expiry, groups) = expired.unzip();
        sources.expiry = expiry;
        upload.iter_mut().for_each(|upload| upload.keep(Keep::of_group(meta.retention_group)));
        let rewrite = Rewrite {
            files: &self.files,
            sources,
            groups: groups.unwrap_or_else(|| vec![(meta.retention_group, tracks)]),
            cuts: Vec::new(),
            meta,
            replaces: inputs.iter().map(|input| input.file.id).collect(),
            object_series: &self.object_series,
            upload: upload.map(Mutex::new),
            seed: self.options.seed,
            cancelled: &self.closing,
        };
        let outputs = rewrite.run()?;
        if let Some(upload) = &rewrite.upload {
            upload.lock().make_durable(self)?;
        }
        let bytes: u64 = outputs.iter().map(|output| output.bytes).sum();
        let replace = |manifest: &mut Manifest| {
            manifest.segments.retain(|segment| !rewrite.replaces.contains(&segment.file.id));
            manifest.segments.extend_from_slice(&outputs);
        };
        self.commit_manifest(replace, |_| {})?;
        self.meters.compaction.add(nanos_since(started));
        tracing::debug!(inputs = inputs.len(), bytes, elapsed = ?started.elapsed(), "compacted");
        Ok(outputs)
    }

    fn drop_deletes(&self, deletes: &Deletes<'_>) -> Result<()> {
        self.files.sync_removals()?;
        let sequences = deletes.copies[0].meta.first_sequence..=deletes.copies[0].meta.last_sequence;
        self.commit_manifest(
            |manifest| {
                manifest.segments.retain(|segment| !deletes.copies.iter().any(|it| Arc::ptr_eq(segment, it)))
            },
            |view| view.tombstones.retain(|tombstone| !sequences.contains(&tombstone.sequence)),
        )
    }
}

/// The segments in which these deletes may hide samples, each with an estimate of the share that is hidden.
fn reached_by<'a>(deletes: &Deletes<'_>, manifest: &'a Manifest) -> Result<Vec<(&'a Arc<Segment>, f64)>> {
    let length = |span: TimeRange| span.length_nanos() as f64 + 1.0;
    let (header, mut reached) = (deletes.header()?, Vec::new());
    for segment in &manifest.segments {
        let mut share = 0.0;
        for tombstone in header.deletes.iter().filter(|tombstone| segment.is_reached_by(tombstone)) {
            let tracks = &segment.header()?.tracks;
            if tombstone.samples.is_some() {
                let hidden =
                    |track| tombstone.samples_in(Track(track), segment.meta.span).map_or(0, <[_]>::len);
                share += (&**tracks & &tombstone.tracks).iter().map(hidden).sum::<usize>() as f64
                    / segment.meta.samples as f64;
                continue;
            }
            let time_share =
                length(tombstone.range.intersection(segment.meta.span)) / length(segment.meta.span);
            share += time_share * tracks.intersection_len(&tombstone.tracks) as f64 / tracks.len() as f64;
        }
        reached.extend((share > 0.0).then_some((segment, share)));
    }
    Ok(reached)
}
