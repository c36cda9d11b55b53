//! Takes samples that were replaced or deleted off the disk, also where no merge would be worth it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_codec::Effort;
use annal_model::{Samples, TimeRange, Timestamp, Value};

use super::expire::Urgency;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::file::{Access, LOG};
use crate::ids::{IdSet, Sequence, Track};
use crate::read::{Merger, Sources};
use crate::segment::{Segment, Segments};
use crate::shared::Shared;
use crate::tombstone::Tombstone;

const POLL: Duration = Duration::from_millis(20);

/// What [`Store::erase`](crate::Store::erase) had to leave.
#[derive(Debug)]
pub struct Erased {
    /// What is under `damaged/`, which may hold what was erased. Only an operator removes it.
    pub set_aside: Vec<PathBuf>,
}

impl Shared {
    pub fn erase(&self, tracks: &IdSet, range: TimeRange) -> Result<Erased> {
        self.note_erase(tracks, range)?;
        let (first_new_file, mut deadline) = (self.files.next_id(), None);
        let mut wait = || {
            std::thread::sleep(POLL);
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + self.options.tuning.stall);
            if Instant::now() < deadline { self.check_open() } else { Err(Error::InUse) }
        };
        // An upload keeps its pack open, and then the head holds it, so it may take several rounds.
        loop {
            self.pool.close_all();
            self.flush()?;
            // What has expired cannot be asked for, and may be what is to be erased.
            self.expire_segments(Urgency::Thorough, true)?;
            self.drop_hidden_samples(tracks, range, true)?;
            let compacting = self.maintenance.compactor.lock();
            let (mut usage, view) = self.pack_usage();
            usage.retain(|it| it.dead_bytes > 0 && it.pack.fill().span.overlaps(range));
            for settled in usage.iter().filter(|it| it.is_settled) {
                self.replace_packs(&[settled], &view)?;
            }
            if usage.iter().all(|it| it.is_settled || it.pack.file.id >= first_new_file) {
                break;
            }
            drop((usage, view, compacting));
            wait()?;
        }
        while self.files.any_lingering() {
            wait()?;
        }
        self.files.sync_folder(&self.files.root.join(LOG))?;
        self.files.sync_removals()?;
        self.tidy_snapshots()?;
        Ok(Erased { set_aside: self.files.set_aside()? })
    }

    /// Rewrites the segments in which these tracks have replaced samples: if `is_erasing` all of them, and
    /// those with deleted samples too, and otherwise where that frees a fair share.
    pub fn drop_hidden_samples(&self, tracks: &IdSet, range: TimeRange, is_erasing: bool) -> Result<()> {
        let _compacting = self.maintenance.compactor.lock();
        let (manifest, tombstones) = (self.manifest(), self.view().tombstones.clone());
        for (index, segment) in manifest.segments.iter().enumerate() {
            let range = range.intersection(segment.meta.span);
            if range.is_empty() || tracks.is_empty() || (segment.file.is_damaged() && !is_erasing) {
                continue;
            }
            let tracks = tracks & &*segment.header()?.tracks;
            if tracks.is_empty() {
                continue;
            }
            let (replaced, bytes) =
                replaced_samples(segment, &manifest.segments[index + 1..], &tracks, range)?;
            let deletes = |it: &Arc<Tombstone>| {
                it.reaches(range, segment.meta.clean_through) && !it.tracks.is_disjoint(&tracks)
            };
            let is_due = if is_erasing {
                !replaced.is_empty() || tombstones.iter().any(deletes)
            } else {
                bytes * 32 >= segment.bytes
            };
            if is_due {
                let hidden =
                    (!replaced.is_empty()).then(|| Tombstone::of_samples(Sequence(u64::MAX), replaced));
                self.merge_segments(
                    &Plan { inputs: vec![segment.clone()], effort: Effort::Small },
                    &manifest,
                    hidden,
                )?;
            }
        }
        Ok(())
    }
}

/// The samples of a segment that newer ones replace, and the size of the objects among them.
fn replaced_samples(
    segment: &Arc<Segment>,
    newer: &[Arc<Segment>],
    tracks: &IdSet,
    range: TimeRange,
) -> Result<(Vec<(Track, Timestamp)>, u64)> {
    let newer = newer.iter().filter(|it| it.meta.span.overlaps(range)).cloned().collect();
    let sources = [vec![segment.clone()], newer]
        .map(|it| Sources { segments: Segments::new(it), ..Sources::default() });
    let [mut own, mut newer] = sources.each_ref().map(|sources| Merger::new(sources, Access::Once));
    let (mut replaced, mut bytes, [mut later, mut earlier]) = (Vec::new(), 0, <[Samples; 2]>::default());
    for track in tracks.iter().map(Track) {
        newer.scan(track, range, |run| {
            let span = run.span();
            later.clear();
            run.append_stored(&mut later)?;
            own.scan(track, span, |run| {
                earlier.clear();
                run.append_stored(&mut earlier)?;
                for sample in earlier.iter().filter(|it| later.times().binary_search(&it.time).is_ok()) {
                    replaced.push((track, sample.time));
                    bytes +=
                        if let Value::Object(object) = &sample.value { object.body.size_bytes() } else { 0 };
                }
                Result::<()>::Ok(())
            })
        })?;
    }
    Ok((replaced, bytes))
}
