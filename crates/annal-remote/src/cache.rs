//! Reads immutable files in the bucket through a bounded cache on the local disk.
//!
//! The cache is one file without a name, of equal slots, so it ends with the process and a crash leaves nothing.

use std::io::{ErrorKind, Result};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use annal_store::disk::File;
use bytes::Bytes;
use object_store::GetRange;
use parking_lot::{Mutex, RwLock};

use crate::Bucket;

const CHUNK_BYTES: u64 = 64 << 10;
/// A segment's header and directories are at its end, so asking for its size fetches this much.
const END_BYTES: u64 = 4 * CHUNK_BYTES;
/// Each miss that continues the one before fetches twice as far ahead, up to this many chunks.
const MAX_CHUNKS_AHEAD: u64 = 128;

/// The hash of a file's key and epoch, and a chunk's number in it.
type Chunk = (u128, u64);

fn file_id(key: &str, epoch: u64) -> u128 {
    xxhash_rust::xxh3::xxh3_128_with_seed(key.as_bytes(), epoch)
}

/// Where the bytes of files are fetched from.
pub trait Origin: Send + Sync {
    /// Part of a file, which is shorter where that ends.
    fn fetch(&self, key: &str, range: GetRange) -> Result<Fetched>;
}

/// Part of a file.
pub struct Fetched {
    /// The part.
    pub bytes: Bytes,
    /// The size of the whole.
    pub size: u64,
    /// False if the file may still change.
    pub is_final: bool,
}

impl Origin for Bucket {
    fn fetch(&self, key: &str, range: GetRange) -> Result<Fetched> {
        self.get_part(key, range).map(|(bytes, size)| Fetched { bytes, size, is_final: true })
    }
}

/// Keeps the parts of files that were read lately.
pub struct Cache {
    file: std::fs::File,
    capacity: usize,
    index: Mutex<Index>,
    /// A slot is read under its stripe's shared lock, and filled under the exclusive one.
    stripes: [RwLock<()>; 64],
}

#[derive(Default)]
struct Index {
    places: foldhash::HashMap<Chunk, usize>,
    slots: Vec<Slot>,
    /// Where the search for a slot to reuse goes on.
    hand: usize,
    /// Counts the clearings, which void the slots that were being filled.
    clearings: u64,
}

#[derive(Default)]
struct Slot {
    /// Missing while the slot is being filled.
    holds: Option<Chunk>,
    is_filling: bool,
    was_read: bool,
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a cache of {} chunks", self.capacity)
    }
}

impl Cache {
    /// It takes up to `bytes` on the volume of `folder`.
    pub fn new(folder: &Path, bytes: u64) -> Result<Arc<Self>> {
        let (file, capacity) = (tempfile::tempfile_in(folder)?, (bytes / CHUNK_BYTES) as usize);
        Ok(Arc::new(Self {
            file,
            capacity,
            index: Mutex::default(),
            stripes: [const { RwLock::new(()) }; 64],
        }))
    }

    /// What it takes now.
    pub fn bytes(&self) -> u64 {
        self.index.lock().places.len() as u64 * CHUNK_BYTES
    }

    /// The most that it takes.
    pub fn capacity_bytes(&self) -> u64 {
        self.capacity as u64 * CHUNK_BYTES
    }

    /// Takes all that it has kept off the disk.
    pub fn clear(&self) -> Result<()> {
        let mut index = self.index.lock();
        let _exclusive = self.stripes.each_ref().map(RwLock::write);
        index.places.clear();
        index.slots.iter_mut().for_each(|slot| slot.holds = None);
        index.clearings += 1;
        self.file.set_len(0)
    }

    /// Takes what it has kept of some files off the disk.
    pub fn forget(&self, keys: impl Iterator<Item = String>, epoch: u64) {
        use rustix::fs::{FallocateFlags, fallocate};
        let ids: foldhash::HashSet<_> = keys.map(|key| file_id(&key, epoch)).collect();
        let gone = {
            let Index { places, slots, .. } = &mut *self.index.lock();
            let gone = Vec::from_iter(places.extract_if(|chunk, _| ids.contains(&chunk.0)).map(|it| it.1));
            gone.iter().for_each(|&slot| slots[slot] = Slot { is_filling: true, ..Slot::default() });
            gone
        };
        for slot in gone {
            let (start, emptying) =
                (slot as u64 * CHUNK_BYTES, self.stripes[slot % self.stripes.len()].write());
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if fallocate(&self.file, hole, start, CHUNK_BYTES).is_err() {
                self.file.write_all_at(&vec![0; CHUNK_BYTES as usize], start).ok();
            }
            drop(emptying);
            self.index.lock().slots[slot] = Slot::default();
        }
    }

    /// What is fetched ahead must not push itself out before it is read.
    fn most_chunks_ahead(&self) -> u64 {
        MAX_CHUNKS_AHEAD.min(self.capacity as u64 / 8)
    }

    /// Sends no request, so a missing file shows at the first read. One key and epoch must always have the same bytes.
    pub fn open(self: &Arc<Self>, origin: Arc<dyn Origin>, key: String, epoch: u64) -> Box<dyn File> {
        let id = file_id(&key, epoch);
        Box::new(Cached {
            cache: self.clone(),
            origin,
            key,
            id,
            size: OnceLock::new(),
            ahead: Mutex::default(),
        })
    }

    fn has(&self, chunk: Chunk) -> bool {
        self.index.lock().places.contains_key(&chunk)
    }

    /// Returns whether the chunk was there.
    fn read(&self, chunk: Chunk, offset: u64, buffer: &mut [u8]) -> bool {
        let mut index = self.index.lock();
        let Some(&slot) = index.places.get(&chunk) else { return false };
        index.slots[slot].was_read = true;
        let _reading = self.stripes[slot % self.stripes.len()].read();
        drop(index);
        self.file.read_exact_at(buffer, slot as u64 * CHUNK_BYTES + offset).is_ok()
    }

    /// Keeps the whole chunks among bytes that were fetched from `offset` on. A full disk only costs the keeping.
    fn keep(&self, id: u128, offset: u64, bytes: &[u8]) {
        let skipped = (offset.wrapping_neg() % CHUNK_BYTES) as usize;
        let chunks = bytes.get(skipped..).unwrap_or_default().chunks(CHUNK_BYTES as usize);
        for (part, number) in chunks.zip(offset.div_ceil(CHUNK_BYTES)..) {
            let mut index = self.index.lock();
            let Some(slot) = index.take_slot((id, number), self.capacity) else { continue };
            let clearings = index.clearings;
            drop(index);
            let filling = self.stripes[slot % self.stripes.len()].write();
            let is_written = self.file.write_all_at(part, slot as u64 * CHUNK_BYTES).is_ok();
            drop(filling);
            let index = &mut *self.index.lock();
            let is_kept = is_written
                && index.clearings == clearings
                && *index.places.entry((id, number)).or_insert(slot) == slot;
            index.slots[slot] = Slot { holds: is_kept.then_some((id, number)), ..Slot::default() };
        }
    }
}

impl Index {
    fn take_slot(&mut self, chunk: Chunk, capacity: usize) -> Option<usize> {
        if self.places.contains_key(&chunk) {
            return None;
        }
        if self.slots.len() < capacity {
            self.hand = self.slots.len();
            self.slots.push(Slot::default());
        } else {
            let mut round = (1..=2 * capacity).map(|step| (self.hand + step) % capacity);
            self.hand = round
                .find(|&at| !self.slots[at].is_filling && !std::mem::take(&mut self.slots[at].was_read))?;
        }
        let replaced =
            std::mem::replace(&mut self.slots[self.hand], Slot { is_filling: true, ..Slot::default() });
        replaced.holds.inspect(|chunk| _ = self.places.remove(chunk));
        Some(self.hand)
    }
}

struct Cached {
    cache: Arc<Cache>,
    origin: Arc<dyn Origin>,
    key: String,
    id: u128,
    size: OnceLock<u64>,
    /// The chunk after the last miss, and how far that one fetched ahead.
    ahead: Mutex<(u64, u64)>,
}

impl Cached {
    /// The bytes are fewer where the file ends.
    fn fetch(&self, chunks: Range<u64>) -> Result<Bytes> {
        let range = chunks.start * CHUNK_BYTES..chunks.end * CHUNK_BYTES;
        let Fetched { bytes, is_final, .. } = self.origin.fetch(&self.key, range.clone().into())?;
        if is_final {
            self.cache.keep(self.id, range.start, &bytes);
        }
        Ok(bytes)
    }
}

impl File for Cached {
    fn size(&self) -> Result<u64> {
        if let Some(&size) = self.size.get() {
            return Ok(size);
        }
        // The size has a slot of its own, so that opening the file again costs no request.
        let (mut stored, place) = ([0; 8], (!self.id, 0));
        if !self.cache.read(place, 0, &mut stored) {
            let Fetched { bytes: end, size, is_final } =
                self.origin.fetch(&self.key, GetRange::Suffix(END_BYTES))?;
            if !is_final {
                return Ok(size);
            }
            stored = size.to_le_bytes();
            self.cache.keep(self.id, size.saturating_sub(end.len() as u64), &end);
            self.cache.keep(place.0, 0, &stored);
        }
        Ok(*self.size.get_or_init(|| u64::from_le_bytes(stored)))
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        let end_chunk = (offset + buffer.len() as u64).div_ceil(CHUNK_BYTES);
        while !buffer.is_empty() {
            let (chunk, within) = (offset / CHUNK_BYTES, offset % CHUNK_BYTES);
            let len = buffer.len().min((CHUNK_BYTES - within) as usize);
            if !self.cache.read((self.id, chunk), within, &mut buffer[..len]) {
                let mut ahead = self.ahead.lock();
                let further = if ahead.0 == chunk && chunk > 0 {
                    (2 * ahead.1).max(2).min(self.cache.most_chunks_ahead())
                } else {
                    0
                };
                *ahead = (end_chunk + further, further);
                drop(ahead);
                let bytes = self.fetch(chunk..end_chunk + further)?;
                let wanted = bytes.get(within as usize..within as usize + buffer.len());
                buffer.copy_from_slice(wanted.ok_or(ErrorKind::UnexpectedEof)?);
                return Ok(());
            }
            (offset, buffer) = (offset + len as u64, &mut buffer[len..]);
        }
        Ok(())
    }

    fn is_far(&self) -> bool {
        true
    }

    /// One request for all of it is quicker than one for each read.
    fn prefetch(&self, offset: u64, len: u64) {
        let first = offset / CHUNK_BYTES;
        let chunks = first..(offset + len).div_ceil(CHUNK_BYTES).min(first + self.cache.most_chunks_ahead());
        let mut missing = chunks.filter(|&chunk| !self.cache.has((self.id, chunk)));
        if let Some(first) = missing.next() {
            // The read that follows will report a failure.
            self.fetch(first..missing.next_back().unwrap_or(first) + 1).ok();
        }
    }

    fn forget_cached(&self) {
        let index = &mut *self.cache.index.lock();
        index
            .places
            .extract_if(|chunk, _| chunk.0 == self.id)
            .for_each(|(_, slot)| index.slots[slot].holds = None);
    }

    fn append(&mut self, _: &[u8]) -> Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn write_at(&mut self, _: u64, _: &[u8]) -> Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn truncate(&mut self, _: u64) -> Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}
