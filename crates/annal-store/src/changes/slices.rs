//! Scalar samples of a parcel in the [encoding of segments](annal_codec), so that a backlog travels as small as it
//! is stored. Each slice is:
//!
//! | field  | encoding |
//! |--------|----------|
//! | series | signed: the sender's id, less that of the slice before |
//! | clock  | 0 for the times of the slice before; or a count (varint), the first and last time (nanos), and the time column after its length |
//! | values | the value column after its length |
//!
//! No two slices have a sample of the same series and time, so they may be stored in any order.

use annal_codec::raw::{Reader, put_bytes, put_signed, put_varint};
use annal_codec::{Decoder, Effort, Encoder, MAX_SLICE_SAMPLES, Malformed};
use annal_model::{Samples, TimeRange, Timestamp};

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::file::SEGMENTS;
use crate::ids::{SeriesId, Track};
use crate::read::Run;
use crate::tombstone::{put_range, read_range};

/// A constant slice takes a few bytes, so length alone would not bound the work that a parcel makes.
pub(super) const MAX_SAMPLES: usize = 1 << 25;
pub(super) const MAX_SLICES: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
struct Clock<'a> {
    count: usize,
    span: TimeRange,
    column: &'a [u8],
}

pub(super) struct Slice<'a> {
    pub series: SeriesId,
    clock: Clock<'a>,
    values: &'a [u8],
}

#[derive(Default)]
pub(super) struct SliceWriter {
    pub bytes: Vec<u8>,
    pub slices: usize,
    pub samples: usize,
    last_series: u64,
    /// As it is encoded.
    last_clock: Vec<u8>,
    decoder: Decoder,
    encoder: Option<Encoder>,
    columns: Vec<u8>,
    times: Vec<Timestamp>,
}

impl SliceWriter {
    /// Adds a run if it has only scalars. If not, its samples are left in `others`.
    pub fn add(&mut self, series: SeriesId, run: Run<'_, '_>, others: &mut Samples) -> Result<()> {
        let (count, span, mut columns) = (run.count(), run.span(), std::mem::take(&mut self.columns));
        columns.clear();
        others.clear();
        if run.stored().is_some() {
            let [times_bytes, values_bytes, _] = run.copy_stored(&mut columns)?;
            let (clock, values) = (
                Clock { count, span, column: &columns[..times_bytes] },
                &columns[times_bytes..][..values_bytes],
            );
            self.times.clear();
            let decoded = self.decoder.times(clock.column, count, span, &mut self.times);
            decoded
                .and_then(|()| self.decoder.values(values, &self.times, others))
                .map_err(|Malformed(cause)| Error::Damaged { path: SEGMENTS.into(), offset: 0, cause })?;
            if others.compounds().is_empty() {
                self.put(series, clock, values);
            }
        } else {
            run.append_stored(others)?;
            for start in (0..count).step_by(MAX_SLICE_SAMPLES).take_while(|_| others.compounds().is_empty()) {
                let rows = start..count.min(start + MAX_SLICE_SAMPLES);
                let times = &others.times()[rows.clone()];
                let encoder = self.encoder.get_or_insert_with(|| Encoder::new(Effort::Fast));
                columns.clear();
                encoder.times(times, &mut columns);
                let length = columns.len();
                encoder.values(others, rows, &mut columns);
                let clock = Clock {
                    count: times.len(),
                    span: TimeRange::spanning(times),
                    column: &columns[..length],
                };
                self.put(series, clock, &columns[length..]);
            }
        }
        if others.compounds().is_empty() {
            others.clear();
        }
        self.columns = columns;
        Ok(())
    }

    fn put(&mut self, SeriesId(id): SeriesId, clock: Clock<'_>, values: &[u8]) {
        let out = &mut self.bytes;
        put_signed(out, id.wrapping_sub(std::mem::replace(&mut self.last_series, id)) as i64);
        let start = out.len();
        put_varint(out, clock.count as u64);
        put_range(out, clock.span);
        put_bytes(out, clock.column);
        if out[start..] == self.last_clock {
            out.truncate(start);
            out.push(0);
        } else {
            out[start..].clone_into(&mut self.last_clock);
        }
        put_bytes(out, values);
        (self.slices, self.samples) = (self.slices + 1, self.samples + clock.count);
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<Vec<Slice<'_>>, Malformed> {
    let (mut reader, mut slices, mut samples) = (Reader::new(bytes), Vec::<Slice<'_>>::new(), 0usize);
    while !reader.is_empty() {
        let before = slices.last();
        let series = SeriesId(before.map_or(0, |it| it.series.0).wrapping_add_signed(reader.signed()?));
        let clock = match reader.varint()? as usize {
            0 => before.ok_or(Malformed("the first slice has no times"))?.clock,
            count => Clock { count, span: read_range(&mut reader)?, column: reader.bytes()? },
        };
        slices.push(Slice { series, clock, values: reader.bytes()? });
        samples = samples.saturating_add(clock.count);
        if slices.len() > MAX_SLICES || samples > MAX_SAMPLES {
            return Err(Malformed("it has too many slices or samples"));
        }
    }
    Ok(slices)
}

impl Slice<'_> {
    pub fn count(&self) -> usize {
        self.clock.count
    }
}

/// Replaces `batch` with the samples of slices, each for a series of this store.
pub(super) fn decode(
    slices: &[(Slice<'_>, SeriesId)],
    decoder: &mut Decoder,
    batch: &mut Batch,
) -> Result<(), Malformed> {
    let (mut times, mut decoded) = (Vec::new(), None);
    batch.clear();
    for &(Slice { clock, values, .. }, series) in slices {
        if decoded.replace(clock) != Some(clock) {
            times.clear();
            decoder.times(clock.column, clock.count, clock.span, &mut times)?;
        }
        decoder.values(values, &times, &mut batch.samples)?;
        batch.tracks.resize(batch.samples.len(), Track::samples(series));
        if !batch.samples.compounds().is_empty() {
            return Err(Malformed("a slice has a value that is no scalar"));
        }
    }
    Ok(())
}
