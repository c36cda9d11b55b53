//! Chooses which files to merge next.
//!
//! Segments merge inside one [time window](crate::window). A window that is still being written waits
//! for several files of like size; one that has gone cold is merged into one; cold neighbours merge
//! into the window above while they are small. A large file is rewritten only for a fair share of new
//! data, so a late write does not rewrite a year.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_codec::Effort;
use annal_model::TimeRange;

use crate::catalog::Table;
use crate::ids::Sequence;
use crate::retention::file_span_nanos;
use crate::segment::Segment;
use crate::window::{self, BASE_NANOS, TOP_LEVEL};

/// How many files of like size a merge waits for while more are coming.
pub(super) const FAN_IN: usize = 8;
pub(super) const MAX_INPUTS: usize = 32;
/// Merging no more than this costs too little to weigh.
pub(super) const TINY_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Diligence {
    /// Merge what has become worth it.
    Routine,
    /// Leave as few and as small files as is reasonable of what was stored up to this commit and below
    /// this change to the catalog. Later files are left alone, or steady writes would never let it end.
    Thorough { sequence: Sequence, changes: u64 },
}

impl Diligence {
    pub fn is_thorough(self) -> bool {
        matches!(self, Self::Thorough { .. })
    }

    /// Whether it asks for the most that can be done with this segment.
    pub fn insists_on(self, segment: &Segment) -> bool {
        matches!(self, Self::Thorough { sequence, .. } if segment.meta.first_sequence <= sequence)
    }
}

pub(super) struct Plan {
    /// By last sequence number.
    pub inputs: Vec<Arc<Segment>>,
    pub effort: Effort,
}

/// Whether files of these sizes are worth merging, if the largest may be `ratio` times the others together.
pub(super) fn is_balanced(sizes: impl Iterator<Item = u64> + Clone, ratio: u64) -> bool {
    let (total, largest) = (sizes.clone().sum::<u64>(), sizes.max().unwrap_or(0));
    total <= TINY_BYTES || largest <= ratio * (total - largest)
}

/// The consecutive tables to merge next. Every selection searches each, so a quiet catalog does not wait for more.
pub(super) fn tables(all: &[Arc<Table>], diligence: Diligence, is_quiet: bool) -> Option<&[Arc<Table>]> {
    let (all, least, ratio) = match diligence {
        Diligence::Routine if is_quiet => (all, 2, 8),
        Diligence::Routine => (all, FAN_IN, 1),
        Diligence::Thorough { changes, .. } => {
            (&all[..all.partition_point(|table| table.meta.changes.start < changes)], 2, 32)
        }
    };
    let runs = all.split(|table| table.file.is_damaged());
    let mut candidates =
        runs.flat_map(|run| (0..run.len()).map(|start| &run[start..run.len().min(start + MAX_INPUTS)]));
    candidates
        .find(|run| run.len() >= least && is_balanced(run.iter().map(|table| table.weight_bytes()), ratio))
}

/// `all` is by last sequence number. No merge is heavier than `limit_bytes`, objects included.
pub(super) fn segments(
    all: &[Arc<Segment>],
    diligence: Diligence,
    merged_bytes: u64,
    limit_bytes: u64,
) -> Option<Plan> {
    let thorough = diligence.is_thorough();
    let mut flushes = all.chunk_by(|a, b| a.meta.last_sequence == b.meta.last_sequence);
    let second_newest = flushes.nth_back(1).map(|flush| flush[0].meta.last_sequence);
    let is_cold = |segment: &Segment| thorough || Some(segment.meta.last_sequence) < second_newest;
    let usable = || {
        all.iter().filter(|segment| {
            segment.meta.samples > 0
                && !segment.file.is_damaged()
                && (!thorough || diligence.insists_on(segment))
        })
    };
    for step in 0..=TOP_LEVEL {
        // Going down spares the merges that a larger one would repeat.
        let level = if thorough { TOP_LEVEL - step } else { step };
        let mut windows = BTreeMap::<_, Vec<&Arc<Segment>>>::new();
        for segment in usable() {
            if let Some(window) = window::containing(segment.meta.span, level) {
                windows.entry((segment.meta.retention_group, window)).or_default().push(segment);
            }
        }
        for members in windows.values().filter(|members| members.len() > 1) {
            let cold = members.iter().all(|member| is_cold(member));
            let (least, ratio) = match (thorough, cold) {
                (true, _) => (2, 32),
                (false, true) => (2, 4),
                (false, false) => (FAN_IN, 1),
            };
            let Some(most_bytes) = merge_limit_bytes(members, level, cold, merged_bytes) else { continue };
            let mut runs = (0..members.len()).flat_map(|start| {
                (start + least..=members.len().min(start + MAX_INPUTS))
                    .rev()
                    .map(move |end| &members[start..end])
            });
            let found = runs.find(|run| {
                let sizes = run.iter().map(|segment| segment.bytes);
                let total: u64 = sizes.clone().sum();
                total <= most_bytes
                    && is_balanced(sizes, ratio)
                    && can_go_whole(run, limit_bytes)
                    && (total <= TINY_BYTES || is_dense(run))
                    && keeps_order(run, all)
            });
            if let Some(run) = found {
                let effort = if cold { Effort::Small } else { Effort::Fast };
                return Some(Plan { inputs: run.iter().copied().cloned().collect(), effort });
            }
        }
    }
    let hasty = usable().find(|segment| {
        segment.meta.effort == Effort::Fast && {
            thorough || usable().all(|other| is_cold(other) || !shares_base_window(other, segment))
        }
    });
    hasty.map(|segment| Plan { inputs: vec![segment.clone()], effort: Effort::Small })
}

fn shares_base_window(a: &Segment, b: &Segment) -> bool {
    a.meta.span.overlaps(b.meta.span) || window::containing(a.meta.span.hull(b.meta.span), 0).is_some()
}

/// How large a merge in this window may be, if there may be one.
fn merge_limit_bytes(members: &[&Arc<Segment>], level: u32, cold: bool, merged_bytes: u64) -> Option<u64> {
    let Some(below) = level.checked_sub(1) else { return Some(u64::MAX) };
    let largest = members.iter().max_by_key(|member| member.bytes)?;
    let fits = members.iter().map(|member| member.bytes).sum::<u64>() <= merged_bytes;
    // Late writes may still join a file that already spans this window.
    let already_merged = window::containing(largest.meta.span, below).is_none();
    (fits || already_merged).then_some(if cold { 2 * merged_bytes } else { merged_bytes / 8 })
}

/// Whether the merged file would be short and light enough for retention and the quota to remove it in one piece.
fn can_go_whole(run: &[&Arc<Segment>], limit_bytes: u64) -> bool {
    let group = run[0].meta.retention_group;
    let span = || run.iter().fold(TimeRange::EMPTY, |all, segment| all.hull(segment.meta.span));
    (group == 0 || span().length_nanos() <= file_span_nanos(group) as u64)
        && (limit_bytes == u64::MAX
            || run.iter().map(|segment| segment.weight_bytes()).sum::<u64>() <= limit_bytes)
}

/// Whether the merged file would have samples over a fair part of its span.
fn is_dense(run: &[&Arc<Segment>]) -> bool {
    let length = |span: TimeRange| u128::from(span.length_nanos()).max(BASE_NANOS as u128);
    let spans = run.iter().map(|segment| segment.meta.span);
    length(spans.clone().fold(TimeRange::EMPTY, TimeRange::hull)) <= 8 * spans.map(length).sum::<u128>()
}

/// The merged file takes the rank of its newest input. That must not lift an older input
/// above another segment that overlaps it.
fn keeps_order(run: &[&Arc<Segment>], all: &[Arc<Segment>]) -> bool {
    let (oldest, newest) = (run[0].meta.last_sequence, run[run.len() - 1].meta.last_sequence);
    let between = all.partition_point(|it| it.meta.last_sequence <= oldest)
        ..all.partition_point(|it| it.meta.last_sequence <= newest);
    let mut others = all[between].iter().filter(|other| !run.iter().any(|input| Arc::ptr_eq(input, other)));
    !others.any(|other| {
        run.iter().any(|input| {
            input.meta.last_sequence < other.meta.last_sequence
                && input.meta.span.overlaps(other.meta.span)
                && may_share_tracks(input, other)
        })
    })
}

/// Segments of different groups share tracks only after a change of the rules.
fn may_share_tracks(a: &Segment, b: &Segment) -> bool {
    let are_apart = || Some(a.header().ok()?.tracks.is_disjoint(&b.header().ok()?.tracks));
    a.meta.retention_group == b.meta.retention_group || are_apart() != Some(true)
}
