//! The series that have ever held an object or long text. Only writes to these need the guard.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

use parking_lot::RwLock;

use crate::ids::{IdSet, Track};

const FILTER_WORDS: usize = 4096;

pub(crate) struct ObjectSeries {
    ids: RwLock<IdSet>,
    /// Has the bit of each id's lowest bits, so that other series cost one load.
    filter: Box<[AtomicU64; FILTER_WORDS]>,
    count: AtomicU64,
}

fn filter_bit(id: u64) -> (usize, u64) {
    ((id / 64) as usize % FILTER_WORDS, 1 << (id % 64))
}

impl ObjectSeries {
    pub fn new(ids: &IdSet) -> Self {
        let filter = Box::new([const { AtomicU64::new(0) }; FILTER_WORDS]);
        let series = Self { ids: RwLock::default(), filter, count: 0.into() };
        series.add(ids);
        series
    }

    /// It only grows, so an equal count means the same series.
    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    pub fn all(&self) -> IdSet {
        self.ids.read().clone()
    }

    #[inline]
    pub fn contains(&self, Track(id): Track) -> bool {
        let (word, bit) = filter_bit(id);
        self.filter[word].load(Relaxed) & bit != 0 && self.ids.read().contains(id)
    }

    pub fn contains_any(&self, tracks: &[Track]) -> bool {
        self.count() > 0 && tracks.iter().any(|&track| self.contains(track))
    }

    pub fn add(&self, ids: &IdSet) {
        if ids.is_subset(&self.ids.read()) {
            return;
        }
        let mut all = self.ids.write();
        ids.iter().map(filter_bit).for_each(|(word, bit)| _ = self.filter[word].fetch_or(bit, Relaxed));
        *all |= ids;
        self.count.store(all.len(), SeqCst);
    }
}
