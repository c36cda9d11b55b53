//! Takes what has expired off the disk. A segment with nothing left is removed unread; any other is rewritten.
//!
//! Invariant: samples leave a segment only after they have left the older ones that it overlaps. Otherwise a
//! longer retention would bring back values that had been replaced.

use std::cell::LazyCell;
use std::ops::ControlFlow::Break;
use std::sync::Arc;

use annal_codec::Effort;
use annal_model::{TimeRange, Timestamp};

use super::compaction::Changes;
use super::plan::{Plan, TINY_BYTES};
use crate::error::{Error, Result, unless_damaged};
use crate::ids::{FileId, IdSet, Sequence, Track};
use crate::read::{Sources, TimelineReader};
use crate::retention::{Expiry, Floors, GRACE, Grouped, Keep, Policy, SPARED_GROUP};
use crate::segment::{Direction, Segment, Segments};
use crate::shared::Shared;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// A segment is rewritten once its start is overdue by a quarter of the retention, and not in the [`GRACE`].
    Routine,
    /// Everything that has expired goes.
    Thorough,
    /// Room is short, so a rewrite is worth much less. What lies before this time goes too.
    Room(Timestamp),
}

/// What is known of segments under one policy.
#[derive(Default)]
pub(crate) struct Expirer {
    policy: Arc<Policy>,
    has_warned: bool,
    /// For each group that a segment has tracks of: the cutoff before which only spared values are left.
    cleared: foldhash::HashMap<FileId, Vec<(Keep, Timestamp)>>,
}

/// What is to become of a segment.
enum Fate {
    Stays,
    Goes,
    /// By retention group, the tracks that have anything left.
    Shrinks(Grouped),
}

impl Expirer {
    fn cleared(&mut self, segment: &Segment, expiry: &Expiry) -> Result<&mut Vec<(Keep, Timestamp)>> {
        use std::collections::hash_map::Entry;
        Ok(match self.cleared.entry(segment.file.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let groups = expiry.groups()?.split(&segment.header()?.tracks);
                new.insert(groups.map(|(keep, _)| (keep, segment.meta.span.first)).collect())
            }
        })
    }

    fn is_due(&mut self, segment: &Segment, expiry: &Expiry, urgency: Urgency) -> Result<bool> {
        let span = segment.meta.span;
        if span.first >= expiry.latest_cutoff {
            return Ok(false);
        }
        if urgency == Urgency::Routine && self.is_in_grace(segment, expiry)? {
            return Ok(false);
        }
        Ok(self.cleared(segment, expiry)?.iter().any(|&(keep, cleared)| {
            let (cutoff, length_nanos) =
                (expiry.cutoff(keep), keep.length().map_or(0, |length| length.as_nanos()));
            let slack_nanos = match urgency {
                Urgency::Routine => length_nanos / 4,
                Urgency::Room(horizon) if horizon < cutoff => length_nanos / 256,
                // Neighbouring segments overlap a little, which is not worth rewriting a large one for.
                Urgency::Room(_) if segment.bytes > TINY_BYTES && segment.holdings.packs.is_empty() => {
                    u128::from(span.length_nanos() / 32)
                }
                Urgency::Room(_) | Urgency::Thorough => 0,
            };
            let has_just_ended = cleared <= span.last && span.last < cutoff;
            has_just_ended || (cutoff > cleared && u128::from(cutoff.0.abs_diff(cleared.0)) > slack_nanos)
        }))
    }

    fn is_in_grace(&mut self, segment: &Segment, expiry: &Expiry) -> Result<bool> {
        let first = segment.meta.span.first;
        let is_in_grace =
            self.cleared(segment, expiry)?.iter().any(|&(keep, _)| expiry.is_in_grace(keep, first));
        if is_in_grace && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "retention hides data as old as {first}, and removes it {} minutes after its change; until then, a longer one brings it back",
                GRACE.as_secs() / 60
            );
        }
        Ok(is_in_grace)
    }

    fn note_cleared(&mut self, segment: &Segment, expiry: &Expiry) -> Result<()> {
        self.cleared(segment, expiry)?.iter_mut().for_each(|(keep, cleared)| *cleared = expiry.cutoff(*keep));
        Ok(())
    }

    /// The segment to take in hand so that `due` can be, if there is any yet.
    fn first_in_line<'s>(
        &mut self,
        mut due: &'s Arc<Segment>,
        older: &[&'s Arc<Segment>],
        expiry: &Expiry,
        urgency: Urgency,
    ) -> Result<Option<&'s Arc<Segment>>> {
        let expired = TimeRange::half_open(Timestamp::MIN, expiry.latest_cutoff);
        let affordable_bytes =
            if urgency == Urgency::Routine { 4 * due.bytes + TINY_BYTES } else { u64::MAX };
        for &other in older.iter().rev() {
            if other.meta.span.intersection(expired).overlaps(due.meta.span)
                && (other.file.is_damaged()
                    || (self.is_due(other, expiry, Urgency::Thorough)?
                        && !other.header()?.tracks.is_disjoint(&due.header()?.tracks)))
            {
                if other.file.is_damaged()
                    || other.bytes > affordable_bytes
                    || (urgency == Urgency::Routine && self.is_in_grace(other, expiry)?)
                {
                    return Ok(None);
                }
                due = other;
            }
        }
        Ok(Some(due))
    }
}

impl Shared {
    /// A segment that a replica has yet to get stays, unless room is short.
    pub fn expire(&self, urgency: Urgency) -> Result<()> {
        self.expire_segments(urgency, matches!(urgency, Urgency::Room(_)))
    }

    pub(super) fn expire_segments(&self, urgency: Urgency, even_unsent: bool) -> Result<()> {
        let horizon = if let Urgency::Room(horizon) = urgency { horizon } else { Timestamp::MIN };
        let (mut expirer, policy) = (self.maintenance.expirer.lock(), self.retention.policy());
        if policy.lengths.is_empty() && horizon == Timestamp::MIN {
            return Ok(());
        }
        if !Arc::ptr_eq(&expirer.policy, &policy) || urgency == Urgency::Thorough {
            *expirer = Expirer { policy: policy.clone(), ..Expirer::default() };
        }
        let (reading, mut emptied) = (self.retention.clock.read(None), IdSet::new());
        // A rule that has been taken back must not remove more.
        while Arc::ptr_eq(&policy, &self.retention.policy()) {
            let _compacting = self.maintenance.compactor.lock();
            self.check_open()?;
            let expiry = Arc::new(self.expiry(policy.clone(), reading, horizon));
            let through = if even_unsent { Sequence(u64::MAX) } else { self.journal.sent_to_all() };
            match self.expire_once(&mut expirer, &expiry, urgency, through, &mut emptied) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return self.retire_empty_series(emptied).and(Err(error)),
            }
        }
        let live: foldhash::HashSet<_> = self.view().segments.iter().map(|segment| segment.file.id).collect();
        expirer.cleared.retain(|id, _| live.contains(id));
        self.retire_empty_series(emptied)
    }

    /// Removes the segments that can go unread, or else rewrites one. Returns whether it did either.
    fn expire_once(
        &self,
        expirer: &mut Expirer,
        expiry: &Arc<Expiry>,
        urgency: Urgency,
        through: Sequence,
        emptied: &mut IdSet,
    ) -> Result<bool> {
        let (manifest, mut floors) = (self.manifest(), Floors::new(expiry));
        let (mut staying, mut gone) = (Vec::new(), Vec::<&Arc<Segment>>::new());
        let (mut shrinking, loan) = (None, LazyCell::new(|| self.borrow_room()));
        for segment in
            manifest.segments.iter().filter(|it| it.meta.samples > 0 && it.meta.last_sequence <= through)
        {
            staying.push(segment);
            let mut settle = || {
                while expirer.is_due(segment, expiry, urgency)? {
                    let older = &staying[..staying.len() - 1];
                    let Some(next) = expirer.first_in_line(segment, older, expiry, urgency)? else { break };
                    match fate(next, &mut floors)? {
                        Fate::Shrinks(_) if next.file.is_damaged() || !loan.fits_segment(next.bytes) => break,
                        Fate::Shrinks(parts) => return Ok(Some((next, parts))),
                        Fate::Stays => {}
                        Fate::Goes => {
                            staying.retain(|other| !Arc::ptr_eq(other, next));
                            gone.push(next);
                        }
                    }
                    expirer.note_cleared(next, expiry)?;
                }
                Ok(None)
            };
            match settle() {
                // It has been reported, and must not hold up the others.
                Ok(None) | Err(Error::Damaged { .. }) => {}
                found => {
                    shrinking = found?;
                    break;
                }
            }
        }
        let before = |segments: &[&Arc<Segment>]| segments.iter().map(|it| it.meta.samples).sum::<u64>();
        let (inputs, outputs) = if !gone.is_empty() {
            LazyCell::force(&loan);
            let ids: foldhash::HashSet<_> = gone.iter().map(|segment| segment.file.id).collect();
            expirer.cleared.retain(|id, _| !ids.contains(id));
            self.commit_manifest(
                |manifest| manifest.segments.retain(|it| !ids.contains(&it.file.id)),
                |_| {},
            )?;
            (gone, Vec::new())
        } else if let Some((segment, groups)) = shrinking {
            let plan = Plan { inputs: vec![segment.clone()], effort: Effort::Small };
            let changes = Changes { expired: Some((expiry.clone(), groups)), ..Changes::default() };
            (vec![segment], self.rewrite_segments(&plan, &manifest, changes)?)
        } else {
            return Ok(false);
        };
        outputs.iter().try_for_each(|output| expirer.note_cleared(output, expiry))?;
        let removed = before(&inputs) - before(&Vec::from_iter(&outputs));
        self.journal.note_expired(&inputs, removed);
        let meter = if matches!(urgency, Urgency::Room(horizon) if horizon > Timestamp::MIN) {
            &self.meters.samples_evicted
        } else {
            &self.meters.samples_expired
        };
        meter.fetch_add(removed, std::sync::atomic::Ordering::Relaxed);
        for input in inputs {
            *emptied |= Track::series_of(&input.header()?.tracks);
        }
        Ok(true)
    }

    /// Precedes a delete: taking a spared value away must not put an expired one in force.
    pub fn delete_before_spared(&self, tracks: &IdSet, range: TimeRange) -> Result<()> {
        let before = TimeRange::half_open(Timestamp::MIN, range.first);
        let (sources, mut spared) = (self.timeline(|_| {}).sources, IdSet::new());
        let Some(expiry) = sources.expiry.filter(|it| !before.is_empty() && range.first <= it.latest_cutoff)
        else {
            return Ok(());
        };
        let mut floors = Floors::new(&expiry);
        for track in tracks & expiry.holding()? {
            // Deleting is a way past damage.
            let Some(floor) = unless_damaged(floors.of(Track(track)))? else { continue };
            spared.extend((floor > Timestamp::MIN && range.contains(floor)).then_some(track));
        }
        if spared.is_empty() { Ok(()) } else { self.delete_range(spared, before) }
    }
}

fn fate(segment: &Arc<Segment>, floors: &mut Floors<'_>) -> Result<Fate> {
    let (expiry, span) = (floors.expiry, segment.meta.span);
    let alone = Sources { segments: Segments::new(vec![segment.clone()]), ..Sources::default() };
    let (mut parts, mut shrinks) = (Vec::new(), false);
    for (keep, all) in expiry.groups()?.split(&segment.header()?.tracks) {
        let (cutoff, mut group, mut left) = (expiry.cutoff(keep), keep.group(), all.clone());
        if cutoff > span.last {
            (group, left) = (SPARED_GROUP, IdSet::new());
            for track in &all & expiry.holding()? {
                left.extend((floors.of(Track(track))? <= span.last).then_some(track));
            }
            shrinks |= left.len() < all.len();
        }
        let mut reader = TimelineReader::new(&alone);
        for track in left.iter().map(Track).take_while(|_| cutoff > span.first) {
            if shrinks {
                break;
            }
            let below = TimeRange::half_open(Timestamp::MIN, floors.of(track)?);
            reader.scan_track(track, below, Direction::Forward, |_| {
                shrinks = true;
                Ok::<_, Error>(Break(()))
            })?;
        }
        parts.extend((!left.is_empty()).then_some((group, left)));
    }
    Ok(match (shrinks, parts.is_empty()) {
        (_, true) => Fate::Goes,
        (true, false) => Fate::Shrinks(parts),
        (false, false) => Fate::Stays,
    })
}
