//! Exact encodings for the columns of a slice: its times, and its values with their qualities.

pub mod raw;
mod value;

use std::ops::Range;

use annal_model::{Quality, Samples, TimeRange, Timestamp};

use crate::raw::Reader;

/// The most samples that a slice can hold.
pub const MAX_SLICE_SAMPLES: usize = 4096;

/// Bytes that no encoder wrote, and what is wrong with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// How hard an [`Encoder`] searches. One [`Decoder`] reads both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For data that will be written again soon.
    Fast,
    /// For data that stays.
    Small,
}

/// Encodes slices, and keeps its working memory between them.
pub struct Encoder(());

impl Encoder {
    /// Makes an encoder.
    pub fn new(_effort: Effort) -> Self {
        Self(())
    }

    /// Appends strictly ascending times, without their count, first and last.
    pub fn times(&mut self, times: &[Timestamp], out: &mut Vec<u8>) {
        let steps = || times.windows(2).map(|pair| pair[1].0.wrapping_sub(pair[0].0));
        if steps().min() != steps().max() {
            steps().for_each(|step| raw::put_nanos(out, step));
        }
    }

    /// Appends the kinds, qualities and values of 1 to [`MAX_SLICE_SAMPLES`] rows.
    pub fn values(&mut self, samples: &Samples, rows: Range<usize>, out: &mut Vec<u8>) {
        for sample in rows.map(|row| samples.get(row)) {
            raw::put_varint(out, sample.quality.0.into());
            raw::put_value(out, &sample.value);
        }
    }
}

/// Decodes slices, and keeps its working memory between them.
#[derive(Default)]
pub struct Decoder(());

impl Decoder {
    /// Appends the `count` times of a slice that starts and ends as `span` does.
    pub fn times(
        &mut self,
        bytes: &[u8],
        count: usize,
        span: TimeRange,
        out: &mut Vec<Timestamp>,
    ) -> Result<(), Malformed> {
        let even_step = span.last.0.abs_diff(span.first.0) / (count.max(2) - 1) as u64;
        let (mut reader, mut time) = (Reader::new(bytes), span.first);
        out.push(time);
        for _ in 1..count.min(MAX_SLICE_SAMPLES) {
            time.0 = time.0.wrapping_add(if bytes.is_empty() { even_step as i64 } else { reader.nanos()? });
            out.push(time);
        }
        reader.finish()
    }

    /// Appends one sample for each of `times`.
    pub fn values(&mut self, bytes: &[u8], times: &[Timestamp], out: &mut Samples) -> Result<(), Malformed> {
        let mut reader = Reader::new(bytes);
        for &time in times {
            let quality = Quality(reader.narrow()?);
            out.push(time, reader.value()?, quality);
        }
        reader.finish()
    }
}
