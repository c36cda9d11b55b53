//! Puts the log's records back into the head and the catalog, and sets damaged files aside.

use std::ops::Range;
use std::path::{Path, PathBuf};

use annal_codec::Malformed;

use super::holes::Holes;
use super::{MAX_COUNT, Setback};
use crate::commit::Scratch;
use crate::error::{Error, IoContext, Result};
use crate::file::{DAMAGED, Files, Format, MANIFEST, if_there};
use crate::log::{self, Ends, Record, RecordKind};
use crate::shared::Shared;

pub(super) fn replay(shared: &Shared, logs: Range<u64>, ends: &Ends) -> Result<()> {
    let (mut scratch, mut holes) = (Scratch::default(), Holes::default());
    for number in logs {
        // With less memory than before, the log may hold more than one head. If the disk is too full
        // to flush, the store must still open.
        let relief = if shared.head_is_full() {
            shared.flush_with(|| {
                shared.freeze_head();
                Ok(Some(number))
            })
        } else if shared.catalog_is_full() {
            shared.seal_catalog()
        } else {
            Ok(())
        };
        relief.unwrap_or_else(|error| tracing::warn!("cannot flush while replaying the log: {error}"));
        let bytes = replay_file(shared, number, ends.of(number), &mut scratch, &mut holes)?;
        // A check still finds a cut, for as long as the file is in use.
        shared.committer.log.lock().ends.0.insert(number, bytes.max(ends.of(number)));
    }
    shared.committer.log.lock().last_sequence = shared.view().active_head().read().last_sequence;
    Ok(())
}

/// Gives the file's size without its filler, and without a last group that may be torn.
fn replay_file(
    shared: &Shared,
    number: u64,
    least_bytes: u64,
    scratch: &mut Scratch,
    holes: &mut Holes,
) -> Result<u64> {
    let (files, path) = (&shared.files, &log::path(&shared.files, number));
    // What a killed process left unsynced is about to become readable, so it must be durable. After a failed
    // sync, the cache may hold what the disk never will.
    let read = files
        .disk
        .open(path)
        .and_then(|file| file.sync().inspect(|()| file.forget_cached()).and_then(|()| file.read_all()));
    let read = if_there(read).doing("read", path)?;
    let (is_missing, mut bytes) = (read.is_none(), read.unwrap_or_default());
    let mut scanned = log::scan(&bytes, number);
    let size = scanned.end as u64;
    let is_cut = size < least_bytes;
    // A record of this version shows that a different number in the preamble is damage.
    if scanned.records.is_empty() {
        Format::Log.refuse_unknown_version(&bytes, path)?;
    }
    let view = shared.view();
    let mut head = view.active_head().write();
    let (mut unnamed, mut recovered, mut torn) = (0, 0, Vec::new());
    let mut damage = scanned.damage.clone().into_iter().peekable();
    for &(offset, record) in &scanned.records {
        while let Some(at) = damage.next_if(|&at| at < offset) {
            holes.note_damage((number, at));
        }
        if record.kind != RecordKind::Catalog {
            holes.note_commit(record.sequence <= head.last_sequence.next());
        }
        let applied = if record.kind == RecordKind::Catalog {
            shared.catalog.replay(record.payload).map(drop)
        } else if record.kind == RecordKind::Delete && record.sequence == head.last_sequence {
            Ok(())
        } else if record.sequence.0 >= MAX_COUNT {
            Err(Malformed("a commit has an impossible number"))
        } else {
            // Deletes and compactions rely on numbers that rise.
            let record = Record { sequence: record.sequence.max(head.last_sequence.next()), ..record };
            scratch.apply(record, &mut head, &view.packs, |batch| {
                let before = batch.len();
                shared.catalog.sift_replayed(batch);
                // A crash may have torn the last group, which was then never acknowledged.
                // A batch of it must not show in part.
                if batch.len() < before && offset >= scanned.last_group {
                    batch.clear();
                    torn.push(offset..offset + record.stored_bytes());
                }
                unnamed += before - batch.len();
            })
        };
        if applied.is_ok() { recovered += 1 } else { scanned.damage.push(offset) }
    }
    damage.for_each(|at| holes.note_damage((number, at)));
    if let Some(id) = scratch.unknown_pack {
        return Err(Error::ManifestLost {
            path: files.root.join(MANIFEST),
            unlisted: format!("pack {id}").into(),
        });
    }
    shared.object_series.add(&head.object_series);
    if is_cut || bytes != Format::Log.preamble() {
        head.log_bytes += size.max(1);
    }
    shared.note_head_size(&head);
    if unnamed > 0 {
        files.report_damage(format_args!(
            "{} has {unnamed} samples of series whose labels are lost",
            path.display()
        ));
    }
    let has_lost_records = is_missing || is_cut || scanned.twins(&bytes, number).may_be_lost(least_bytes);
    let unsynced = scanned.last_group.max(log::unsynced_from(least_bytes) as usize);
    let has_lost_data = unsynced > 0 && holes.has_one_before((number, unsynced));
    let setbacks = [(Setback::Records, has_lost_records), (Setback::Data, has_lost_records || has_lost_data)];
    for (setback, _) in setbacks.into_iter().filter(|it| it.1) {
        setback.note(files).unwrap_or_else(|error| tracing::error!("cannot note the loss: {error}"));
    }
    if is_missing {
        files.report_damage(format_args!(
            "{} is missing, and any writes and deletes in it are lost",
            path.display()
        ));
    } else if is_cut {
        files.report_damage(format_args!(
            "{} has only {size} of its {least_bytes} bytes, and the writes and deletes in the rest are lost",
            path.display(),
        ));
    } else if let Some(offset) = scanned.damage.iter().min() {
        let at_end = *offset >= unsynced;
        files.report_damage(format_args!(
            "{} is damaged at byte {offset}{}; every intact record ({recovered}) was recovered",
            path.display(),
            if at_end {
                ", at its end, as it is when a crash cuts off a write that was never acknowledged"
            } else {
                ""
            },
        ));
    }
    let is_torn = !torn.is_empty() || scanned.damage.iter().any(|&offset| offset >= unsynced);
    let sure_size = if is_torn { scanned.last_group as u64 } else { size };
    if !is_missing && (unnamed > 0 || is_cut || !scanned.damage.is_empty()) {
        let kept = keep_aside(files, path, &bytes).and_then(|copy| {
            tracing::warn!("a copy of {} is kept as {}", path.display(), copy.display());
            strike_out(files, path, &mut bytes, &torn)
        });
        kept.unwrap_or_else(|error| {
            tracing::error!("cannot set the damage in {} aside: {error}", path.display())
        });
    }
    Ok(sure_size)
}

/// Once a table has skipped the ids in a torn batch, a later start could not tell it from a whole one.
fn strike_out(files: &Files, path: &Path, bytes: &mut [u8], records: &[Range<usize>]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    records.iter().for_each(|record| bytes[record.clone()].fill(0));
    // A snapshot may share the old file.
    files.replace_whole(path, bytes)
}

fn keep_aside(files: &Files, path: &Path, bytes: &[u8]) -> Result<PathBuf> {
    let folder = files.root.join(DAMAGED);
    let copy = folder.join(path.file_name().expect("a log file has a name"));
    files.create_folder(&folder)?;
    files.write_whole(&copy, bytes)?;
    files.sync_folder(&folder).map(|()| copy)
}
