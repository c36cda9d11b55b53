//! Removes dead packs, rewrites those that are mostly dead, and merges small ones.
//!
//! An object is dead once no head and no segment refers to it, not even with a sample that is hidden.
//! So dropping it needs no look-up that a write could race with.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_model::{Samples, TimeRange, Value};

use super::plan::{Diligence, FAN_IN, MAX_INPUTS, is_balanced};
use crate::error::Result;
use crate::file::Access;
use crate::ids::{IdSet, Track};
use crate::pack::{self, Owned, Pack, Reference};
use crate::read::{Merger, Sources};
use crate::retention::{Keep, file_span_nanos};
use crate::room::Loan;
use crate::segment::Segments;
use crate::shared::{Shared, View};
use crate::window;

/// Small packs are merged within windows of 8 days.
const MERGE_LEVEL: u32 = 2;

/// How much of a pack is in use.
pub(crate) struct Usage {
    pub pack: Arc<Pack>,
    pub live_bytes: u64,
    pub dead_bytes: u64,
    /// Whether only segments can refer to it, now and later.
    pub is_settled: bool,
}

impl Shared {
    /// The usage of each pack, and the view that it was counted in.
    pub fn pack_usage(&self) -> (Vec<Usage>, Arc<View>) {
        // A pack that is closed before the view is taken has all its references in that view.
        let closed: IdSet =
            self.view().packs.all.iter().filter(|it| !it.is_open()).map(|it| it.file.id.0).collect();
        let view = self.view();
        let usage = view.packs.all.iter().map(|pack| Usage {
            pack: pack.clone(),
            live_bytes: 0,
            dead_bytes: pack.fill().object_bytes,
            is_settled: closed.contains(pack.file.id.0),
        });
        let mut usage: Vec<_> = usage.collect();
        let mut count = |id: u64, bytes: u64, is_in_head: bool| {
            if let Some(usage) = view.packs.index_of(id).map(|index| &mut usage[index]) {
                (usage.live_bytes, usage.dead_bytes) =
                    (usage.live_bytes + bytes, usage.dead_bytes.saturating_sub(bytes));
                usage.is_settled &= !is_in_head;
            }
        };
        view.segments
            .iter()
            .flat_map(|it| &it.holdings.packs)
            .for_each(|(&id, &bytes)| count(id, bytes, false));
        for head in &view.heads {
            head.read().packs.iter().for_each(|(&id, &(_, bytes))| count(id, bytes, true));
        }
        (usage, view)
    }

    /// Does one step, and returns whether there was one to do. The caller keeps other compactions out.
    pub(super) fn compact_packs_once(&self, diligence: Diligence, loan: &Loan<'_>) -> Result<bool> {
        let (mut usage, view) = self.pack_usage();
        usage.retain(|it| it.is_settled);
        let mut inputs: Vec<&Usage> = usage.iter().filter(|it| it.live_bytes == 0).collect();
        if inputs.is_empty() {
            let usable =
                usage.iter().filter(|it| !it.pack.file.is_damaged() && loan.fits_pack(it.live_bytes));
            let is_thorough = diligence.is_thorough();
            // On a full disk, only the packs with dead objects are worth the room.
            let is_full = self.is_short_of_room();
            let usable = usable.filter(|it| !is_full || it.dead_bytes > 0);
            let usable = usable.filter(|it| is_thorough || is_full || !self.is_about_to_expire(&it.pack));
            inputs = plan(usable, is_thorough || is_full, self.pool.small_pack_bytes());
            while inputs.len() > 1 && !loan.fits_pack(inputs.iter().map(|it| it.live_bytes).sum()) {
                inputs.pop();
            }
            if matches!(inputs[..], [only] if only.dead_bytes == 0) {
                inputs.clear();
            }
        }
        if inputs.is_empty() { Ok(false) } else { self.replace_packs(&inputs, &view).map(|()| true) }
    }

    /// A pack that will soon go whole is not worth a rewrite.
    fn is_about_to_expire(&self, pack: &Pack) -> bool {
        let policy = self.retention.policy();
        let length = policy.lengths.iter().find(|&&length| Keep::For(length).group() == pack.retention_group);
        length.is_some_and(|&length| {
            pack.fill().span.last < self.retention.clock.read(None).cutoff(length / 4 * 3)
        })
    }

    /// Puts the live objects of settled packs into one, or none.
    pub(super) fn replace_packs(&self, inputs: &[&Usage], view: &View) -> Result<()> {
        let mut live = Vec::new();
        for usage in inputs.iter().filter(|it| it.live_bytes > 0) {
            let found = self.live_objects(&usage.pack, view)?;
            if found.iter().map(|it| it.reference.size_bytes).sum::<u64>() != usage.live_bytes {
                return Err(usage
                    .pack
                    .file
                    .damage(0, Malformed("the segments and the manifest disagree about its objects")));
            }
            live.extend(found.into_iter().map(|owned| (owned, &*usage.pack)));
        }
        live.sort_by_key(|(owned, _)| *owned);
        let output =
            (!live.is_empty()).then(|| pack::rewrite(&self.pool, &live, &self.closing)).transpose()?;
        let replaced: IdSet = inputs.iter().map(|it| it.pack.file.id.0).collect();
        self.commit_manifest(
            |manifest| {
                manifest.packs.retain(|pack| !replaced.contains(pack.file.id.0));
                manifest.packs.extend(output.map(Arc::new));
            },
            |_| {},
        )
    }

    fn live_objects(&self, pack: &Pack, view: &View) -> Result<Vec<Owned>> {
        let (mut live, mut samples, series) = (Vec::new(), Samples::default(), self.object_series.all());
        for segment in
            view.segments.iter().filter(|it| it.holdings.packs.keys().any(|&id| pack.ids.contains(id)))
        {
            let alone = Sources { segments: Segments::new(vec![segment.clone()]), ..Sources::default() };
            let mut merger = Merger::new(&alone, Access::Once);
            for track in (&*segment.header()?.tracks & &series).iter().map(Track) {
                merger.scan(track, pack.fill().span, |run| {
                    samples.clear();
                    run.append_stored(&mut samples)?;
                    live.extend(samples.iter().filter_map(|sample| {
                        let Value::Object(object) = &sample.value else { return None };
                        let reference =
                            Reference::of(&object.body).filter(|it| pack.ids.contains(it.pack))?;
                        Some(Owned { reference, series: track.series(), time: sample.time })
                    }));
                    Result::<()>::Ok(())
                })?;
            }
        }
        Ok(live)
    }
}

fn plan<'a>(
    usage: impl Iterator<Item = &'a Usage> + Clone,
    is_thorough: bool,
    small_bytes: u64,
) -> Vec<&'a Usage> {
    let is_small = |usage: &&Usage| usage.live_bytes < small_bytes;
    let mut windows = BTreeMap::<_, Vec<&Usage>>::new();
    for usage in usage.clone().filter(is_small) {
        let (first, group) = (usage.pack.fill().span.first, usage.pack.retention_group);
        let window = window::containing(TimeRange { first, last: first }, MERGE_LEVEL);
        let part = if group == 0 { 0 } else { first.0.div_euclid(file_span_nanos(group)) };
        windows.entry((group, window, part)).or_default().push(usage);
    }
    let newest = windows.keys().map(|key| key.1).max();
    for ((_, window, _), mut members) in windows {
        let (least, ratio) = match is_thorough {
            true => (2, 32),
            false if Some(window) == newest => (FAN_IN, 1),
            false => (2, 4),
        };
        members.sort_by_key(|it| it.live_bytes);
        let mut smallest = (least..=members.len().min(MAX_INPUTS)).rev().map(|count| &members[..count]);
        if let Some(run) = smallest.find(|run| is_balanced(run.iter().map(|it| it.live_bytes), ratio)) {
            return run.to_vec();
        }
    }
    let is_wasteful = |usage: &&Usage| match is_thorough {
        true => usage.dead_bytes > 0 && (is_small(usage) || usage.dead_bytes * 32 >= usage.live_bytes),
        false => usage.dead_bytes > usage.live_bytes,
    };
    usage.filter(is_wasteful).take(1).collect()
}
