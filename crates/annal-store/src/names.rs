//! The cache from the raw bytes that name a series to its id. It holds the active series.
//!
//! A name stays while it is written, and leaves after two rounds of [`Names::age`] without a write.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use twox_hash::XxHash3_128;

use crate::ids::{SERIES_ID_BITS, SeriesId};

const MIN_ENTRIES: usize = 1024;
/// How many look-ups have their cache misses overlap.
const LOOK_AHEAD: usize = 32;

/// A keyed hash of all the bytes that name a series in some protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct NameHash([u64; 2]);

/// Makes [`NameHash`]es for one store.
pub struct NameHasher {
    secret: [u8; 192],
}

impl NameHasher {
    pub(crate) fn new(seed: u64) -> Self {
        let mut secret = [0; 192];
        fastrand::Rng::with_seed(seed).fill(&mut secret);
        Self { secret }
    }

    /// Hashes `bytes`. Equal bytes in different protocols get different hashes.
    #[inline]
    pub fn hash(&self, protocol: u8, bytes: &[u8]) -> NameHash {
        let hash = XxHash3_128::oneshot_with_secret(&self.secret, bytes).expect("the secret is long enough");
        NameHash([hash as u64, (hash >> 64) as u64 ^ u64::from(protocol)])
    }
}

#[derive(Default)]
struct Entry {
    hash: NameHash,
    /// The series' id, below the round in which it was last written. Zero if the entry is free.
    state: AtomicU64,
}

impl Entry {
    fn is_free(&self) -> bool {
        self.state.load(Relaxed) == 0
    }
}

/// Open addressing with linear probing, so that a look-up costs one cache miss.
struct Table {
    entries: Vec<Entry>,
    len: usize,
    round: u16,
}

pub(crate) struct Names(RwLock<Table>);

impl Default for Names {
    fn default() -> Self {
        Self(RwLock::new(Table { entries: free_entries(MIN_ENTRIES), len: 0, round: 0 }))
    }
}

fn free_entries(count: usize) -> Vec<Entry> {
    std::iter::repeat_with(Entry::default).take(count).collect()
}

impl Table {
    #[inline]
    fn home(&self, hash: NameHash) -> usize {
        ((u128::from(hash.0[0]) * self.entries.len() as u128) >> 64) as usize
    }

    /// The entry with this hash, or the free one where it belongs.
    #[inline]
    fn probe(&self, hash: NameHash) -> usize {
        let mut index = self.home(hash);
        while self.entries[index].hash != hash && !self.entries[index].is_free() {
            index = if index + 1 == self.entries.len() { 0 } else { index + 1 };
        }
        index
    }

    /// Starts the cache misses of coming probes. Nothing depends on these loads, so they overlap.
    #[inline]
    fn warm(&self, hashes: impl Iterator<Item = NameHash>) {
        for hash in hashes {
            let home = self.home(hash);
            let next = self.entries.get(home + 2).map_or(0, |entry| entry.hash.0[0]);
            std::hint::black_box(self.entries[home].hash.0[0] ^ next);
        }
    }

    fn state(&self, id: SeriesId) -> u64 {
        u64::from(self.round) << SERIES_ID_BITS | id.0
    }

    fn place(&mut self, entry: Entry) {
        let index = self.probe(entry.hash);
        self.len += usize::from(self.entries[index].is_free());
        self.entries[index] = entry;
    }

    fn resize_for(&mut self, len: usize) {
        let old = std::mem::replace(&mut self.entries, free_entries((len * 5 / 2).max(MIN_ENTRIES)));
        self.len = 0;
        old.into_iter().filter(|entry| !entry.is_free()).for_each(|entry| self.place(entry));
    }
}

impl Names {
    pub fn len(&self) -> usize {
        self.0.read().len
    }

    /// Appends the id of each name, if it is cached.
    pub fn look_up(&self, hashes: &[NameHash], ids: &mut Vec<Option<SeriesId>>) {
        let table = self.0.read();
        for hashes in hashes.chunks(LOOK_AHEAD) {
            table.warm(hashes.iter().copied());
            ids.extend(hashes.iter().map(|&hash| {
                let entry = &table.entries[table.probe(hash)];
                let state = entry.state.load(Relaxed);
                let id = (state != 0).then_some(SeriesId(state & ((1 << SERIES_ID_BITS) - 1)))?;
                if state != table.state(id) {
                    entry.state.store(table.state(id), Relaxed);
                }
                Some(id)
            }));
        }
    }

    /// Caches names until there are `limit`.
    pub fn insert(&self, names: &[(NameHash, SeriesId)], limit: usize) {
        let mut table = self.0.write();
        let names = &names[..names.len().min(limit.saturating_sub(table.len))];
        let len = table.len + names.len();
        if len > table.entries.len() / 10 * 7 {
            table.resize_for(len);
        }
        for names in names.chunks(LOOK_AHEAD) {
            table.warm(names.iter().map(|&(hash, _)| hash));
            for &(hash, id) in names {
                let state = table.state(id).into();
                table.place(Entry { hash, state });
            }
        }
    }

    /// Ends a round, and forgets the names that were written neither in it nor in the one before.
    pub fn age(&self) {
        let table = &mut *self.0.write();
        let round = table.round;
        table.round = round.wrapping_add(1);
        let is_quiet =
            |entry: &Entry| round.wrapping_sub((entry.state.load(Relaxed) >> SERIES_ID_BITS) as u16) > 1;
        // Going on from a free entry, each name that follows a removed one can move up into the gap.
        let start = table.entries.iter().position(Entry::is_free).expect("the table is never full");
        let mut after_gap = false;
        for index in (start..table.entries.len()).chain(0..start) {
            if table.entries[index].is_free() {
                after_gap = false;
            } else if after_gap || is_quiet(&table.entries[index]) {
                after_gap = true;
                let entry = std::mem::take(&mut table.entries[index]);
                table.len -= 1;
                if !is_quiet(&entry) {
                    table.place(entry);
                }
            }
        }
        if table.len < table.entries.len() / 8 {
            table.resize_for(table.len);
        }
    }
}
