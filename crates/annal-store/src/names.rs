//! The cache from the raw bytes that name a series to its id. It holds the active series.
//!
//! A name stays while it is written, and leaves after two rounds of [`Names::age`] without a write.
//!
//! A sender names its series in much the same order each time, so each entry remembers the one that
//! followed it last. A right guess walks memory forward, where the hash table would miss every cache.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use hashbrown::HashTable;
use parking_lot::RwLock;
use xxhash_rust::xxh3;

use crate::ids::{IdSet, SERIES_ID_BITS, SeriesId};

/// Under a small limit, a few busy series must not make all others seem quiet.
const MIN_HITS_A_ROUND: usize = 20_000;

/// A keyed hash of all the bytes that name a series in some protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct NameHash([u64; 2]);

impl NameHash {
    /// The hash of a name in two parts, so that many names can share the work on their first.
    #[inline]
    pub fn then(self, next: Self) -> Self {
        /// Odd, so that no bit of the first part is lost; and not 1, so that the order counts.
        const WEIGHT: u128 = 0x9e37_79b9_7f4a_7c15;
        let [first, next] = [self, next].map(|Self([low, high])| u128::from(high) << 64 | u128::from(low));
        let both = first.wrapping_mul(WEIGHT).wrapping_add(next);
        Self([both as u64, (both >> 64) as u64])
    }
}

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
        // Both give XXH3-128. One library is three times as quick on short names; the other has AVX2 for long ones.
        let hash = if bytes.len() <= 240 {
            xxh3::xxh3_128_with_secret(bytes, &self.secret)
        } else {
            twox_hash::XxHash3_128::oneshot_with_secret(&self.secret, bytes)
                .expect("the secret is long enough")
        };
        NameHash([hash as u64, (hash >> 64) as u64 ^ u64::from(protocol)])
    }
}

struct Entry {
    hash: NameHash,
    /// The series' id, below the round in which it was last written.
    state: AtomicU64,
    /// The index of the entry that was asked for after this one. Only a guess.
    next: AtomicU32,
}

#[derive(Default)]
struct Table {
    /// In order of arrival.
    entries: Vec<Entry>,
    by_hash: HashTable<u32>,
    round: u16,
    /// How often names have been taken away from their series.
    revisions: u64,
    /// How many names were found in this round.
    hits: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Names(RwLock<Table>);

impl Table {
    #[inline]
    fn find(&self, hash: NameHash) -> Option<u32> {
        self.by_hash.find(hash.0[0], |&index| self.entries[index as usize].hash == hash).copied()
    }

    fn state(&self, id: SeriesId) -> u64 {
        u64::from(self.round) << SERIES_ID_BITS | id.0
    }

    fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        let len = self.entries.len();
        self.entries.retain(|entry| keep(entry.state.load(Relaxed)));
        if self.entries.len() < len {
            (1..).zip(&mut self.entries).for_each(|(next, entry)| entry.next = next.into());
            self.entries.shrink_to(2 * self.entries.len());
            self.reindex(self.entries.len());
        }
    }

    /// Indexes every entry anew, which reads them in order where growing the table would not.
    fn reindex(&mut self, capacity: usize) {
        self.by_hash = HashTable::with_capacity(capacity);
        for (index, entry) in (0..).zip(&self.entries) {
            self.by_hash
                .insert_unique(entry.hash.0[0], index, |&other| self.entries[other as usize].hash.0[0]);
        }
    }
}

impl Names {
    pub fn len(&self) -> usize {
        self.0.read().entries.len()
    }

    /// Appends the id of each name, if it is cached.
    pub fn look_up(&self, hashes: &[NameHash], ids: &mut Vec<Option<SeriesId>>) {
        let table = self.0.read();
        let (mut previous, mut hits) = (None::<&Entry>, 0);
        ids.extend(hashes.iter().map(|&hash| {
            let guess = previous.and_then(|previous| table.entries.get(previous.next.load(Relaxed) as usize));
            let entry = guess.filter(|entry| entry.hash == hash).or_else(|| {
                let index = table.find(hash)?;
                previous.inspect(|previous| previous.next.store(index, Relaxed));
                Some(&table.entries[index as usize])
            })?;
            (previous, hits) = (Some(entry), hits + 1);
            let state = entry.state.load(Relaxed);
            let id = SeriesId(state & ((1 << SERIES_ID_BITS) - 1));
            if state != table.state(id) {
                entry.state.store(table.state(id), Relaxed);
            }
            Some(id)
        }));
        table.hits.fetch_add(hits, Relaxed);
    }

    /// Changes whenever what the catalog said earlier may no longer be true.
    pub fn revision(&self) -> u64 {
        self.0.read().revisions
    }

    /// Forgets the names of these series.
    pub fn forget(&self, series: &IdSet) {
        if !series.is_empty() {
            let table = &mut self.0.write();
            table.revisions += 1;
            table.retain(|state| !series.contains(state & ((1 << SERIES_ID_BITS) - 1)));
        }
    }

    /// Caches names that were looked up at `revision`, until there are `limit`.
    pub fn insert(&self, names: &[(NameHash, SeriesId)], revision: u64, limit: usize) {
        let table = &mut *self.0.write();
        if table.revisions != revision {
            return;
        }
        let room = limit.min(u32::MAX as usize).saturating_sub(table.entries.len());
        let names = &names[..names.len().min(room)];
        let len = table.entries.len() + names.len();
        if len > table.by_hash.capacity() {
            table.reindex(2 * len);
        }
        if len > table.entries.capacity() {
            table.entries.reserve_exact(names.len() + len / 2);
        }
        for &(hash, id) in names {
            if table.find(hash).is_none() {
                let index = table.entries.len() as u32;
                table.entries.push(Entry { hash, state: table.state(id).into(), next: (index + 1).into() });
                table
                    .by_hash
                    .insert_unique(hash.0[0], index, |&other| table.entries[other as usize].hash.0[0]);
            }
        }
    }

    /// Ends a round, and forgets the names that were written neither in it nor in the one before.
    pub fn age(&self) {
        Self::end_round(&mut self.0.write());
    }

    /// Near the limit, a round ends as soon as there have been enough writes for every name to have had one.
    /// Series that have churned away then make room before new ones are refused.
    pub fn age_if_crowded(&self, limit: usize) {
        let is_due = |table: &Table| {
            let len = table.entries.len();
            len >= limit / 3 && table.hits.load(Relaxed) >= len.max(MIN_HITS_A_ROUND)
        };
        if is_due(&self.0.read())
            && let table = &mut self.0.write()
            && is_due(table)
        {
            Self::end_round(table);
        }
    }

    fn end_round(table: &mut Table) {
        table.hits = 0.into();
        let round = table.round;
        table.round = round.wrapping_add(1);
        table.retain(|state| round.wrapping_sub((state >> SERIES_ID_BITS) as u16) <= 1);
    }
}
