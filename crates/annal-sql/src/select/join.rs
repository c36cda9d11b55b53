//! Joins series on time, with nulls in the gaps.
//!
//! Each series has a buffer of its next samples, and between refills keeps only the range that is left. So memory
//! does not grow with the rows, and a copy of a join is cheap and goes on by itself.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::sync::Arc;

use annal_model::{Kind, STALE_MARKER_BITS, Samples, TimeRange, Timestamp, Value};
use annal_store::Direction;

use super::Sizes;
use crate::block::{Block, Column, weight};
use crate::context::{Context, is_shown};
use crate::error::Result;
use crate::series::Series;
use crate::types::SMALL_OBJECT_BYTES;

const BUFFERED_SAMPLE_BYTES: usize = 17;
const CELL_BYTES: usize = 9;

#[derive(Clone)]
pub(super) struct Join {
    cursors: Vec<Cursor>,
    is_descending: bool,
    buffer_rows: usize,
    block_rows: usize,
    pub memory_bytes: usize,
}

#[derive(Clone)]
struct Cursor {
    series: Arc<Series>,
    /// What is not yet in the buffer.
    unread: TimeRange,
    buffer: Arc<Buffer>,
    next_row: usize,
}

#[derive(Default)]
struct Buffer {
    /// Nanoseconds, with their bits inverted if the join descends, so that they always ascend.
    keys: Vec<i64>,
    values: Column,
    compound_bytes: usize,
}

impl Join {
    pub fn new(series: Vec<Arc<Series>>, range: TimeRange, is_descending: bool, sizes: Sizes) -> Self {
        let buffered_bytes = series.len() * BUFFERED_SAMPLE_BYTES;
        let row_bytes = (1 + series.len() + sizes.outputs) * CELL_BYTES;
        let buffer_rows = sizes.rows(buffered_bytes, 64 << 20, [32, 32 << 10]).min(sizes.wanted_rows);
        let block_rows = sizes.rows(row_bytes, 4 << 20, [4, 8 << 10]).min(sizes.wanted_rows);
        let empty = Arc::new(Buffer::default());
        let cursor = |series| Cursor { series, unread: range, buffer: empty.clone(), next_row: 0 };
        Self {
            cursors: series.into_iter().map(cursor).collect(),
            is_descending,
            buffer_rows,
            block_rows,
            memory_bytes: buffer_rows * buffered_bytes + block_rows * row_bytes,
        }
    }

    /// The same join of another range.
    pub fn during(&self, range: TimeRange) -> Self {
        let mut join = self.clone();
        join.cursors.iter_mut().for_each(|cursor| cursor.unread = range);
        join
    }

    pub fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        // Past this key, some series has samples that are not yet buffered.
        let mut horizon = i64::MAX;
        for cursor in &mut self.cursors {
            if cursor.keys().is_empty() && !cursor.unread.is_empty() {
                cursor.refill(cx, self.is_descending, self.buffer_rows)?;
            }
            if let Some(&last) = cursor.keys().last().filter(|_| !cursor.unread.is_empty()) {
                horizon = horizon.min(last);
            }
        }
        let (mut keys, mut merged) = (Vec::new(), Vec::new());
        for cursor in &self.cursors {
            let own =
                &cursor.keys()[..cursor.keys().partition_point(|&key| key <= horizon).min(self.block_rows)];
            if !keys.starts_with(own) {
                unite(&keys, own, self.block_rows, &mut merged);
                std::mem::swap(&mut keys, &mut merged);
            }
        }
        if keys.is_empty() {
            return Ok(None);
        }
        let columns = self.cursors.iter_mut().map(|cursor| cursor.take(&keys)).collect();
        let flip = -i64::from(self.is_descending);
        keys.iter_mut().for_each(|key| *key = Timestamp(*key ^ flip).millis());
        Ok(Some(Block { times: keys, columns }))
    }
}

/// Replaces `out` with the least `most` keys of both.
fn unite(mut a: &[i64], mut b: &[i64], most: usize, out: &mut Vec<i64>) {
    out.clear();
    while let ([x, ..], [y, ..], true) = (a, b, out.len() < most) {
        out.push(*x.min(y));
        (a, b) = (&a[usize::from(x <= y)..], &b[usize::from(y <= x)..]);
    }
    let rest = if a.is_empty() { b } else { a };
    out.extend_from_slice(&rest[..rest.len().min(most - out.len())]);
}

impl Cursor {
    fn keys(&self) -> &[i64] {
        &self.buffer.keys[self.next_row..]
    }

    /// Its values at `keys`, among which are all its own up to their last.
    fn take(&mut self, keys: &[i64]) -> Column {
        let mut column = Column::default();
        if self.keys().starts_with(keys) {
            column.extend_from(&self.buffer.values, self.next_row..self.next_row + keys.len());
            self.next_row += keys.len();
            return column;
        }
        for key in keys {
            let is_own = self.keys().first() == Some(key);
            column.push(if is_own { self.buffer.values.get(self.next_row) } else { Value::Absent });
            self.next_row += usize::from(is_own);
        }
        column
    }

    /// Leaves the buffer empty only at the end of the series.
    fn refill(&mut self, cx: &mut Context<'_>, is_descending: bool, most: usize) -> Result<()> {
        let direction = if is_descending { Direction::Backward } else { Direction::Forward };
        let (mut buffer, mut reached) = (Buffer::default(), None);
        cx.scan(&self.series, self.unread, direction, |samples| {
            let room = most - buffer.keys.len();
            let (all, room) = (samples.len(), room.min(samples.len()));
            let taken = buffer.append(
                samples,
                if is_descending { all - room..all } else { 0..room },
                is_descending,
                most,
            );
            let is_full = taken < all || buffer.is_full(most) || 2 * buffer.keys.len() > most;
            if taken == 0 || !is_full {
                return Continue(());
            }
            reached = Some(samples.times()[if is_descending { all - taken } else { taken - 1 }]);
            Break(())
        })?;
        cx.fetch_objects(&mut buffer.values, SMALL_OBJECT_BYTES)?;
        self.unread = match reached {
            Some(time) if is_descending => TimeRange::half_open(self.unread.first, time),
            Some(time) if time < self.unread.last => {
                TimeRange { first: Timestamp(time.0 + 1), ..self.unread }
            }
            _ => TimeRange::EMPTY,
        };
        (self.buffer, self.next_row) = (Arc::new(buffer), 0);
        Ok(())
    }
}

impl Buffer {
    fn is_full(&self, most: usize) -> bool {
        self.keys.len() >= most || self.compound_bytes >= most * BUFFERED_SAMPLE_BYTES
    }

    /// Appends samples from one end until it is full, and returns how many it passed. `fitting` would fill it.
    fn append(
        &mut self,
        samples: &Samples,
        fitting: Range<usize>,
        is_descending: bool,
        most: usize,
    ) -> usize {
        let (start, flip) = (self.keys.len(), -i64::from(is_descending));
        let bits = &samples.bits()[fitting.clone()];
        let has_stale = || bits.iter().fold(false, |found, &bits| found | (bits == STALE_MARKER_BITS));
        let is_plain =
            |tag: &annal_model::Tag| tag.kind < Kind::Absent && !tag.quality.is_bad() && !has_stale();
        if let Some(tag) = samples.common_tag().filter(is_plain) {
            self.keys.extend(samples.times()[fitting].iter().map(|time| time.0 ^ flip));
            self.values.extend_scalars(tag.kind, bits);
            if is_descending {
                self.keys[start..].reverse();
                self.values.reverse_from(start);
            }
            return bits.len();
        }
        for passed in 0..samples.len() {
            if self.is_full(most) {
                return passed;
            }
            let sample = samples.get(if is_descending { samples.len() - 1 - passed } else { passed });
            if is_shown(&sample) {
                self.keys.push(sample.time.0 ^ flip);
                self.compound_bytes += weight(&sample.value);
                self.values.push(sample.value);
            }
        }
        samples.len()
    }
}
