//! Exact encodings for the columns of a slice: its times, and its values with their qualities.
//!
//! ```
//! use annal_codec::{Decoder, Effort, Encoder};
//! use annal_model::{Samples, Timestamp};
//!
//! let mut written = Samples::default();
//! (0..1000).for_each(|second| written.push_float(Timestamp(second), (2150 + second % 4) as f64 / 100.0));
//! let mut bytes = Vec::new();
//! Encoder::new(Effort::Small).values(&written, 0..1000, &mut bytes);
//!
//! let mut read = Samples::default();
//! Decoder::default().values(&bytes, written.times(), &mut read)?;
//! assert_eq!(read.bits(), written.bits());
//! assert!(bytes.len() < 300);
//! # Ok::<(), annal_codec::Malformed>(())
//! ```
//!
//! Each format's layout heads its module. `slice` divides rows by kind. `floats` turns floats into integers,
//! and `integers` differences those and picks a code. The other kinds are built from these two and `strings`.
//! Nothing here has a checksum: a decoder survives any bytes, but only the store can tell that they are right.

mod bins;
mod bits;
mod bodies;
mod compounds;

mod estimate;
mod floats;
mod form_choice;
mod forms;
mod golomb;
mod histograms;
mod huffman;
mod integers;
mod object_columns;
mod objects;
mod packed;
pub mod raw;
mod scratch;
mod slice;
mod stride;
mod strings;
mod times;
mod value;

use std::ops::Range;

use annal_model::{Quality, Samples, TimeRange, Timestamp};

pub use crate::bodies::{BodyPlace, LAYOUT_BYTES, bodies_start};
pub use crate::object_columns::ObjectColumns;
use crate::scratch::Scratch;

/// The most samples that a slice can hold.
pub const MAX_SLICE_SAMPLES: usize = 4096;

/// The most memory that the buckets or attributes of a column may take once decoded. It bounds what a few
/// damaged bytes can ask for. Larger columns are stored row by row, where size follows the bytes.
const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// Bytes that no encoder wrote, and what is wrong with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

impl Malformed {
    const NOT_IN_DICTIONARY: Self = Self("a row names no entry of its dictionary");
    const EXPANDS_TOO_FAR: Self = Self("a column claims more than it can hold");
}

/// How hard an [`Encoder`] searches. One [`Decoder`] reads both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For data that will be written again soon.
    Fast,
    /// For data that stays.
    Small,
}

/// Encodes slices, and keeps its working memory between them. Equal input and effort give equal bytes.
pub struct Encoder {
    effort: Effort,
    scratch: Scratch,
}

impl Encoder {
    /// Makes an encoder.
    pub fn new(effort: Effort) -> Self {
        Self { effort, scratch: Scratch::default() }
    }

    /// Appends up to [`MAX_SLICE_SAMPLES`] strictly ascending times, without their count, first and last.
    /// Evenly spaced times take no bytes.
    pub fn times(&mut self, times: &[Timestamp], out: &mut Vec<u8>) {
        assert!(times.len() <= MAX_SLICE_SAMPLES, "a slice cannot hold {} times", times.len());
        debug_assert!(times.is_sorted_by(|a, b| a < b), "slice times are out of order");
        times::encode(&mut self.scratch, self.effort, times, out);
    }

    /// Appends the kinds, qualities and values of 1 to [`MAX_SLICE_SAMPLES`] rows, without their count.
    pub fn values(&mut self, samples: &Samples, rows: Range<usize>, out: &mut Vec<u8>) {
        assert!(check_count(rows.len()).is_ok(), "a slice cannot hold {} samples", rows.len());
        let start = out.len();
        slice::encode(&mut self.scratch, self.effort, samples, rows, out);
        self.scratch.bodies.append_to_slice(start, out);
    }
}

/// Decodes slices, and keeps its working memory between them. A call that fails appends nothing.
#[derive(Default)]
pub struct Decoder {
    scratch: Scratch,
}

impl Decoder {
    /// Appends the `count` times of a slice that starts and ends as `span` does.
    pub fn times(
        &mut self,
        bytes: &[u8],
        count: usize,
        span: TimeRange,
        out: &mut Vec<Timestamp>,
    ) -> Result<(), Malformed> {
        check_count(count)?;
        let start = out.len();
        times::decode(&mut self.scratch, bytes, count, span, out).inspect_err(|_| out.truncate(start))
    }

    /// Appends one sample for each of `times`, which are all those of the slice.
    pub fn values(&mut self, bytes: &[u8], times: &[Timestamp], out: &mut Samples) -> Result<(), Malformed> {
        check_count(times.len())?;
        let (columns, start) = (self.scratch.bodies.take_from(bytes)?, out.len());
        slice::decode(&mut self.scratch, columns, times, out)?;
        if !self.scratch.bodies.are_all_taken() {
            out.truncate(start);
            return Err(Malformed("bytes are left over"));
        }
        Ok(())
    }

    /// Like [`Self::values`], given only the bytes before [`bodies_start`]. Objects then say where theirs are.
    pub fn values_without_bodies(
        &mut self,
        bytes: &[u8],
        place: BodyPlace,
        times: &[Timestamp],
        out: &mut Samples,
    ) -> Result<(), Malformed> {
        check_count(times.len())?;
        let columns = self.scratch.bodies.leave_at(bytes, place)?;
        slice::decode(&mut self.scratch, columns, times, out)
    }

    /// Opens the same bytes as [`Self::values_without_bodies`] to be read a column at a time, if the slice
    /// has columns of objects and nothing else, all of one quality.
    pub fn objects<'a>(
        &'a mut self,
        bytes: &'a [u8],
        place: BodyPlace,
        count: usize,
    ) -> Result<Option<(ObjectColumns<'a>, Quality)>, Malformed> {
        check_count(count)?;
        let mut reader = raw::Reader::new(self.scratch.bodies.leave_at(bytes, place)?);
        match slice::objects_quality(&mut reader)? {
            Some(quality) if reader.byte()? == compounds::COLUMNS => {
                Ok(Some((ObjectColumns::open(&mut self.scratch, reader, count)?, quality)))
            }
            _ => Ok(None),
        }
    }
}

fn check_count(count: usize) -> Result<(), Malformed> {
    if (1..=MAX_SLICE_SAMPLES).contains(&count) {
        Ok(())
    } else {
        Err(Malformed("a slice has no samples, or too many"))
    }
}
