//! The head holds the commits since the last flush, by track, in memory.
//!
//! Invariants:
//! - Commits are applied in order of sequence number, and only once they are durable.
//! - No sample is ever removed, so a read that began before a delete sees none of it. Instead a delete
//!   closes the open chunks that it names: a chunk lies wholly before or wholly after each delete.

mod arena;
mod chunk;
mod slots;

use std::sync::Arc;

use annal_model::{Samples, Tag, TimeRange, Timestamp, Value};

use self::chunk::{Change, Chunk, Tokens};
use self::slots::Slots;
use crate::batch::Batch;
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::object::long_text;
use crate::pack::{Pack, Packs, Reference};
use crate::tombstone::Tombstone;
use crate::window::Census;

/// So few chunks stay in the nearest cache between the two passes over them.
const ROWS_AT_ONCE: usize = 256;
/// What an object takes once decoded. Charging it keeps those few that a filter must read row by row.
const DECODED_OBJECT_BYTES: usize = 512;

pub(crate) struct Head {
    slots: Slots,
    tokens: Tokens,
    closed: foldhash::HashMap<Track, Vec<ClosedChunk>>,
    /// The tracks that may have samples.
    pub tracks: Arc<IdSet>,
    /// The tracks whose samples may have come out of order.
    disordered: IdSet,
    pub tombstones: Vec<Arc<Tombstone>>,
    /// By id: the packs that its log refers to, and the sizes of its objects in each.
    pub packs: foldhash::HashMap<u64, (Arc<Pack>, u64)>,
    /// The series that got an object or long text.
    pub object_series: IdSet,
    pub census: Census,
    pub first_sequence: Sequence,
    pub last_sequence: Sequence,
    /// The size of the log that a restart would replay into this head.
    pub log_bytes: u64,
    /// How many tracks belong to series that are older than this head.
    pub returning_tracks: usize,
    first_new_series: SeriesId,
    heap_bytes: usize,
    /// Scratch: the slot of each row of a batch.
    row_slots: Vec<u32>,
    /// Scratch: the slots that need a token.
    changes: Vec<(u32, Change)>,
}

#[derive(Clone, Copy)]
pub(crate) struct ClosedChunk {
    chunk: Chunk,
    pub span: TimeRange,
    /// The deletes up to this one came before its samples.
    pub clean_through: Sequence,
}

impl Head {
    pub fn new(after: Sequence, first_new_series: SeriesId) -> Self {
        Self {
            slots: Slots::default(),
            tokens: Tokens::default(),
            closed: Default::default(),
            tracks: Arc::default(),
            disordered: IdSet::new(),
            tombstones: Vec::new(),
            packs: Default::default(),
            object_series: IdSet::new(),
            census: Census::default(),
            first_sequence: after.next(),
            last_sequence: after,
            log_bytes: 0,
            returning_tracks: 0,
            first_new_series,
            heap_bytes: 0,
            row_slots: Vec::new(),
            changes: vec![Default::default(); ROWS_AT_ONCE],
        }
    }

    pub fn bytes(&self) -> usize {
        self.heap_bytes + self.tokens.arena.bytes() + self.slots.bytes() + self.census.bytes()
    }

    pub fn append(&mut self, sequence: Sequence, batch: &Batch) {
        self.last_sequence = sequence;
        let samples = &batch.samples;
        self.census.add(samples.times());
        let mut row_slots = std::mem::take(&mut self.row_slots);
        self.slots.find_or_add_all(&batch.tracks, &mut row_slots);
        let mut row = 0;
        while row < batch.len() {
            row += self.continue_chunks(samples, row, &row_slots[row..batch.len().min(row + ROWS_AT_ONCE)]);
            let Some((&slot, &track)) = row_slots.get(row).zip(batch.tracks.get(row)) else { break };
            let chunk = self.slots.chunk_mut(slot);
            if chunk.is_empty()
                && Arc::make_mut(&mut self.tracks).insert(track.0)
                && track.series() < self.first_new_series
            {
                self.returning_tracks += 1;
            }
            let (time, bits) = (samples.times()[row], samples.bits()[row]);
            if !chunk.stays_in_order_with(time) {
                self.disordered.insert(track.0);
            }
            chunk.push(&mut self.tokens, time, samples.tag(row), bits, samples.compound(row));
            // A reader loads all the long text of a chunk at once.
            if chunk.is_full() || samples.compound(row).and_then(long_text).is_some() {
                self.close(track, slot);
            }
            row += 1;
        }
        self.row_slots = row_slots;
    }

    /// Appends rows from `first_row` on for as long as each continues its chunk, and returns how many did.
    #[inline]
    fn continue_chunks(&mut self, samples: &Samples, first_row: usize, slots: &[u32]) -> usize {
        let rows = slots.iter().zip(&samples.times()[first_row..]).zip(&samples.bits()[first_row..]);
        let rows = rows.map(|((&slot, &time), &bits)| (slot, time, bits));
        match samples.common_tag() {
            Some(tag) => self.continue_with(rows.map(|row| (row, tag))),
            None => self.continue_with(rows.zip(samples.tags()[first_row..].iter().copied())),
        }
    }

    #[inline(always)]
    fn continue_with(&mut self, tagged_rows: impl Iterator<Item = ((u32, Timestamp, u64), Tag)>) -> usize {
        let (mut rows, mut changes) = (0, 0);
        for ((slot, time, bits), tag) in tagged_rows {
            let chunk = self.slots.chunk_mut(slot);
            if !tag.kind.is_scalar() || !chunk.is_continued_by(time, tag) {
                break;
            }
            let (change, needs_token) = chunk.continue_with(time, bits);
            self.changes[changes] = (slot, change);
            (rows, changes) = (rows + 1, changes + usize::from(needs_token));
        }
        for &(slot, change) in &self.changes[..changes] {
            self.slots.chunk_mut(slot).push_change(&mut self.tokens, change);
        }
        rows
    }

    /// Follows [`Self::append`] for a batch that may have objects.
    pub fn note_objects(&mut self, batch: &Batch, packs: &Packs) {
        for (row, track) in batch.tracks.iter().enumerate() {
            let Some(Value::Object(object)) = batch.samples.compound(row) else { continue };
            self.object_series.insert(track.0);
            self.heap_bytes += DECODED_OBJECT_BYTES;
            if let Some((object, pack)) =
                Reference::of(&object.body).and_then(|it| Some((it, packs.get(it.pack)?)))
            {
                self.packs.entry(object.pack).or_insert_with(|| (pack.clone(), 0)).1 += object.size_bytes;
            }
        }
    }

    /// Keeps the packs of a commit that failed until a flush has replaced the log that it may be in.
    pub fn hold_in_doubt(&mut self, packs: Vec<Arc<Pack>>) {
        self.log_bytes += 1;
        packs.into_iter().for_each(|pack| _ = self.packs.entry(pack.file.id.0).or_insert((pack, 0)));
    }

    pub fn delete(&mut self, tombstone: Tombstone) {
        for track in (&*self.tracks & &tombstone.tracks).iter().map(Track) {
            self.close(track, self.slots.find(track).expect("every listed track has a slot"));
            if self.closed[&track].iter().all(|chunk| tombstone.covers(chunk.span)) {
                Arc::make_mut(&mut self.tracks).remove(track.0);
            }
        }
        self.last_sequence = tombstone.sequence;
        self.heap_bytes += tombstone.bytes();
        self.tombstones.push(Arc::new(tombstone));
    }

    #[cold]
    fn close(&mut self, track: Track, slot: u32) {
        let chunk = std::mem::take(self.slots.chunk_mut(slot));
        if chunk.is_empty() {
            return;
        }

        let mut samples = Samples::default();
        chunk.decode(&self.tokens.arena, &mut samples);
        let span = TimeRange::spanning(samples.times());
        self.heap_bytes += 4 * size_of::<ClosedChunk>();
        self.closed.entry(track).or_default().push(ClosedChunk {
            chunk,
            span,
            clean_through: self.last_sequence,
        });
    }

    /// A track's closed chunks, oldest first.
    pub fn closed_chunks(&self, track: Track) -> &[ClosedChunk] {
        self.closed.get(&track).map_or(&[], Vec::as_slice)
    }

    /// Replaces `out` with the samples of one of its chunks, in order of time.
    pub fn read_closed_chunk(&self, closed: &ClosedChunk, out: &mut Samples) {
        closed.chunk.decode(&self.tokens.arena, out);
        out.sort_keeping_last();
    }

    /// Of the samples after the closed chunks: the times of those that came first and last, and how many came.
    pub fn open_chunk_ends(&self, track: Track) -> Option<([Timestamp; 2], u16)> {
        self.slots.chunk(self.slots.find(track)?).ends(&self.tokens.arena)
    }

    /// Spans that cover the samples after the closed chunks. The last sample gets its own if it can be read alone.
    pub fn open_chunk_spans(&self, track: Track) -> [Option<TimeRange>; 2] {
        match self.open_chunk_ends(track) {
            Some(_) if self.disordered.contains(track.0) => [Some(self.census.span), None],
            Some(([first, last], _)) => [first, last].map(|first| Some(TimeRange { first, last })),
            None => [None, None],
        }
    }

    /// Replaces `out` with the samples that came after the closed chunks, in order of time.
    /// Those outside `range` may be left out.
    pub fn read_open_chunk(&self, track: Track, range: TimeRange, out: &mut Samples) {
        out.clear();
        let Some(slot) = self.slots.find(track).filter(|_| self.census.span.overlaps(range)) else { return };
        let chunk = self.slots.chunk(slot);
        match chunk.last_scalar() {
            Some(last) if last.time <= range.first && !self.disordered.contains(track.0) => {
                out.push(last.time, last.value, last.quality);
            }
            _ => {
                chunk.decode(&self.tokens.arena, out);
                out.sort_keeping_last();
            }
        }
    }
}
