//! Cuts a series into the chunks of Prometheus's own storage.
//!
//! Every chunk starts with its sample count, a big-endian `u16`. In a chunk of floats, the first time
//! follows as a zigzag varint, the second as a varint difference, and the others as the change in that
//! difference. Each time is followed by its value.

mod bits;
mod codes;
pub mod decode;
mod histogram;

use annal_model::prometheus_view::Point;

use self::bits::{BitWriter, DeltaColumn, XorColumn};
use self::histogram::HistogramChunk;
use crate::prompb::{Chunk, ChunkEncoding};

/// A reader seeks a chunk, then decodes it from its start.
const MAX_SAMPLES: u16 = 480;
const MAX_BYTES: usize = 1 << 20;
const TIME_WIDTHS: [u32; 4] = [14, 17, 20, 64];

/// Takes the points of a series in order of time.
#[derive(Default)]
pub struct Chunker {
    bits: BitWriter,
    open: Option<Values>,
    count: u16,
    first_millis: i64,
    times: DeltaColumn,
}

enum Values {
    Floats(XorColumn),
    Histograms(HistogramChunk),
}

impl Chunker {
    /// Adds a point. If that starts a chunk, the one before is returned.
    #[inline]
    pub fn push(&mut self, millis: i64, point: Point) -> Option<Chunk> {
        let has_room = self.count < MAX_SAMPLES && self.bits.len_bytes() < MAX_BYTES;
        match (&mut self.open, point) {
            (Some(Values::Floats(values)), Point::Float(value)) if has_room => {
                match self.times.advance(millis) {
                    delta if self.count == 1 => self.bits.push_varint(delta as u64),
                    change => self.bits.push_signed(change, &TIME_WIDTHS),
                }
                values.push(value, &mut self.bits);
            }
            (Some(Values::Histograms(chunk)), Point::Histogram(next)) if has_room && chunk.accepts(&next) => {
                chunk.push(self.times.advance(millis), next, &mut self.bits);
            }
            (_, point) => return self.start_chunk(millis, point),
        }
        self.count += 1;
        None
    }

    fn start_chunk(&mut self, millis: i64, point: Point) -> Option<Chunk> {
        let finished = self.finish();
        (self.count, self.first_millis, self.times) = (1, millis, DeltaColumn::after(millis));
        self.bits.push(0, u16::BITS);
        self.open = Some(match point {
            Point::Float(value) => {
                self.bits.push_varint(((millis << 1) ^ (millis >> 63)) as u64);
                Values::Floats(XorColumn::start(value, &mut self.bits))
            }
            Point::Histogram(first) => {
                Values::Histograms(HistogramChunk::start(millis, first, &mut self.bits))
            }
        });
        finished
    }

    /// Returns the open chunk.
    pub fn finish(&mut self) -> Option<Chunk> {
        let encoding = match self.open.take()? {
            Values::Floats(_) => ChunkEncoding::Xor,
            Values::Histograms(chunk) => chunk.encoding(),
        };
        let mut data = self.bits.take();
        data[..2].copy_from_slice(&self.count.to_be_bytes());
        let (min_time_ms, max_time_ms) = (self.first_millis, self.times.last());
        Some(Chunk { min_time_ms, max_time_ms, encoding: encoding.into(), data })
    }
}
