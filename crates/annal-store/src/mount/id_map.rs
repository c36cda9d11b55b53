//! Pairs a writer's series with the union's. Both give ids out in turn, so most pairs lie in long runs.

use std::collections::BTreeMap;

use crate::ids::{IdSet, SeriesId, Track};

#[derive(Clone, Default)]
pub(crate) struct IdMap {
    to_union: Runs,
    to_writer: Runs,
}

/// By its first id: the length of each run, and the id that the first is paired with.
#[derive(Clone, Default)]
struct Runs(BTreeMap<u64, (u64, u64)>);

impl Runs {
    fn holding(&self, id: u64) -> Option<(u64, u64, u64)> {
        let (&first, &(len, target)) = self.0.range(..=id).next_back()?;
        (id - first < len).then_some((first, len, target))
    }

    fn get(&self, id: u64) -> Option<u64> {
        self.holding(id).map(|(first, _, target)| target + (id - first))
    }

    fn insert(&mut self, id: u64, target: u64) {
        match self.0.range_mut(..id).next_back() {
            Some((first, (len, start))) if first + *len == id && *start + *len == target => *len += 1,
            _ => _ = self.0.insert(id, (1, target)),
        }
    }

    fn remove(&mut self, id: u64) -> Option<u64> {
        let (first, len, target) = self.holding(id)?;
        let before = id - first;
        self.0.remove(&first);
        let rest = [(first, (before, target)), (id + 1, (len - before - 1, target + before + 1))];
        self.0.extend(rest.into_iter().filter(|(_, (len, _))| *len > 0));
        Some(target + before)
    }

    fn get_all(&self, ids: &IdSet) -> IdSet {
        let mut targets = IdSet::new();
        for (high, low) in ids.bitmaps() {
            let (base, mut low) = (u64::from(high) << 32, low.iter());
            while let Some(range) = low.next_range() {
                let (start, end) = (base + u64::from(*range.start()), base + u64::from(*range.end()) + 1);
                for (&first, &(len, target)) in
                    self.0.range(self.holding(start).map_or(start, |run| run.0)..end)
                {
                    targets.insert_range(
                        target + (start.max(first) - first)..target + (end.min(first + len) - first),
                    );
                }
            }
        }
        targets
    }
}

impl IdMap {
    /// Neither may have a partner yet.
    pub fn insert(&mut self, writers: u64, unions: u64) {
        self.to_union.insert(writers, unions);
        self.to_writer.insert(unions, writers);
    }

    pub fn remove(&mut self, writers: u64) {
        self.to_union.remove(writers).and_then(|unions| self.to_writer.remove(unions));
    }

    pub fn to_union(&self, writers: u64) -> Option<u64> {
        self.to_union.get(writers)
    }

    /// The writer's track for one of the union's.
    pub fn to_writer(&self, track: Track) -> Option<Track> {
        let series = track.series();
        let own = SeriesId(self.to_writer.get(series.0)?);
        Some(if track == Track::samples(series) { Track::samples(own) } else { Track::exemplars(own) })
    }

    pub fn all_to_union(&self, writers: &IdSet) -> IdSet {
        self.to_union.get_all(writers)
    }

    pub fn all_to_writer(&self, unions: &IdSet) -> IdSet {
        self.to_writer.get_all(unions)
    }

    /// Those of the writer's that have a partner.
    pub fn paired(&self, writers: &IdSet) -> IdSet {
        self.all_to_writer(&self.all_to_union(writers))
    }

    pub fn union_ids(&self) -> IdSet {
        let mut all = IdSet::new();
        self.to_writer.0.iter().for_each(|(&first, &(len, _))| _ = all.insert_range(first..first + len));
        all
    }
}
