//! One thread's counters.
//!
//! Invariants:
//! - One thread writes at a time, so a plain load and store stand in for a locked instruction.
//! - The sums are read only between two equal, even readings of `version`, and so never torn.
//! - `min` and `max` cover every value that a reader has seen in a bucket.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use ethnum::U256;

use crate::moments::Moments;
use crate::schema::OCTAVE_BOUNDS;
use crate::{Histogram, Snapshot};

const OCTAVE_BITS: u32 = Histogram::SCHEMA.number() as u32;
/// Enough for 1 to 2^64.
const BUCKETS: usize = 1 + (64 << OCTAVE_BITS);

// Aligned so that no two threads write to one cache line, or to a pair that is fetched together.
#[repr(C, align(128))]
pub struct Recorder {
    /// Twice the count, plus one while the sums change.
    version: AtomicU64,
    min: AtomicU64,
    max: AtomicU64,
    /// Least significant word first.
    sum: [AtomicU64; 2],
    sum_of_squares: [AtomicU64; 3],
    zero_count: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

impl Default for Recorder {
    fn default() -> Self {
        Self {
            version: AtomicU64::new(0),
            min: AtomicU64::new(u64::MAX),
            max: AtomicU64::new(0),
            sum: Default::default(),
            sum_of_squares: Default::default(),
            zero_count: AtomicU64::new(0),
            buckets: [const { AtomicU64::new(0) }; BUCKETS],
        }
    }
}

impl Recorder {
    #[inline]
    pub fn add(&self, value: u64) {
        if value < self.min.load(Relaxed) || value > self.max.load(Relaxed) {
            self.widen_range(value);
        }
        // The signed conversion is one instruction. What it gets wrong lands past the buckets, as zero does.
        match self.buckets.get(bucket_index(value as i64 as f64)) {
            Some(bucket) => increment(bucket),
            None => self.count_zero_or_huge(value),
        }

        let version = self.version.load(Relaxed);
        self.version.store(version + 1, Relaxed);
        fence(Release);
        let (sum, carry) = self.sum[0].load(Relaxed).overflowing_add(value);
        self.sum[0].store(sum, Relaxed);
        if carry {
            carry_into(&self.sum[1]);
        }
        let [low, middle, high] = &self.sum_of_squares;
        let (squares, carry) = join(low, middle).overflowing_add(u128::from(value).pow(2));
        low.store(squares as u64, Relaxed);
        middle.store((squares >> 64) as u64, Relaxed);
        if carry {
            carry_into(high);
        }
        self.version.store(version + 2, Release);
    }

    #[cold]
    #[inline(never)]
    fn widen_range(&self, value: u64) {
        self.min.store(self.min.load(Relaxed).min(value), Relaxed);
        self.max.store(self.max.load(Relaxed).max(value), Relaxed);
    }

    #[cold]
    #[inline(never)]
    fn count_zero_or_huge(&self, value: u64) {
        increment(if value == 0 { &self.zero_count } else { &self.buckets[bucket_index(value as f64)] });
    }

    pub fn snapshot(&self) -> Snapshot {
        let counts = (0..).zip(self.buckets.iter().map(|bucket| bucket.load(Acquire)));
        Snapshot {
            schema: Histogram::SCHEMA,
            zero_count: self.zero_count.load(Acquire),
            counts: counts.filter(|&(_, count)| count > 0).collect(),
            moments: self.moments(),
            min: self.min.load(Relaxed),
            max: self.max.load(Relaxed),
        }
    }

    fn moments(&self) -> Moments {
        let [low, middle, high] = &self.sum_of_squares;
        loop {
            let version = self.version.load(Acquire);
            let sum = join(&self.sum[0], &self.sum[1]);
            let sum_of_squares = U256::from_words(high.load(Relaxed).into(), join(low, middle));
            fence(Acquire);
            if version.is_multiple_of(2) && version == self.version.load(Relaxed) {
                return Moments { count: version / 2, sum, sum_of_squares };
            }
            std::thread::yield_now();
        }
    }
}

#[inline]
fn increment(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Release);
}

#[cold]
#[inline(never)]
fn carry_into(word: &AtomicU64) {
    increment(word);
}

#[inline]
fn join(low: &AtomicU64, high: &AtomicU64) -> u128 {
    u128::from(low.load(Relaxed)) | u128::from(high.load(Relaxed)) << 64
}

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BUCKET_SHIFT: u32 = MANTISSA_BITS - OCTAVE_BITS;
const CELL_SHIFT: u32 = BUCKET_SHIFT - 1;
const CELLS: usize = 2 << OCTAVE_BITS;

/// What to add to a float's bits so that they carry into the next index just past a bucket's bound.
///
/// The leading bits of the mantissa pick a cell, which is too narrow to hold two bounds.
static CELL_OFFSETS: [i64; CELLS] = {
    const ONE: i64 = 1_f64.to_bits() as i64;
    const fn bound_bits(index: usize) -> i64 {
        let step = index * (OCTAVE_BOUNDS.len() >> OCTAVE_BITS);
        (if step < OCTAVE_BOUNDS.len() { OCTAVE_BOUNDS[step] } else { 2.0 }).to_bits() as i64
    }
    let mut offsets = [0; CELLS];
    let (mut cell, mut index) = (0, 0);
    while cell < CELLS {
        let start = ONE + ((cell as i64) << CELL_SHIFT);
        let end = start + (1 << CELL_SHIFT);
        if bound_bits(index) < start {
            index += 1;
        }
        let last_in_bucket = if bound_bits(index) < end { bound_bits(index) } else { end };
        offsets[cell] = ((index as i64 + 1) << BUCKET_SHIFT) - 1 - last_in_bucket;
        cell += 1;
    }
    offsets
};

/// [`Schema::index`](crate::Schema::index) without a search. It is far too large for zero and below.
#[inline]
fn bucket_index(value: f64) -> usize {
    let offset = CELL_OFFSETS[(value.to_bits() >> CELL_SHIFT) as usize % CELLS];
    (value.to_bits().wrapping_add_signed(offset) >> BUCKET_SHIFT) as usize
}
