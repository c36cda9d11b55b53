//! The part of a histogram chunk after its sample count.
//!
//! | field          | encoding                                                             |
//! |----------------|----------------------------------------------------------------------|
//! | reset flags    | one byte, of which the top two bits count                            |
//! | zero threshold | a zero byte, or 255 and a float                                      |
//! | schema         | signed varbit                                                        |
//! | spans          | positive, then negative: their number, then each length and offset   |
//! | custom bounds  | only in that schema: their number, then a 0 bit and a float for each |
//! | samples        | time, count, zero count, sum, positive buckets, negative buckets     |
//!
//! A whole bucket count is first turned into its difference from the bucket before.
//! A reader takes it that no counter is reset inside a chunk.

use std::sync::Arc;

use annal_model::{Buckets, Counts, NativeHistogram, ResetHint};

use super::bits::{BitWriter, DeltaColumn, VARBIT_WIDTHS, XorColumn};
use crate::prompb::{self, ChunkEncoding};

pub struct HistogramChunk {
    previous: Arc<NativeHistogram>,
    /// The count, the zero count and the buckets, if they are whole.
    whole: Vec<DeltaColumn>,
    /// The sum alone if counts are whole, and otherwise every field but the time.
    floats: Vec<XorColumn>,
}

impl HistogramChunk {
    pub fn start(millis: i64, first: Arc<NativeHistogram>, out: &mut BitWriter) -> Self {
        push_layout(&first, out);
        out.push_signed(millis, &VARBIT_WIDTHS);
        let (whole, floats) = match &first.counts {
            Counts::Int(counts) => {
                out.push_unsigned(counts.total);
                out.push_unsigned(counts.zero);
                let sum = XorColumn::start(first.sum, out);
                whole_fields(counts).skip(2).for_each(|delta| out.push_signed(delta, &VARBIT_WIDTHS));
                (whole_fields(counts).map(DeltaColumn::after).collect(), vec![sum])
            }
            Counts::Float(counts) => {
                (vec![], float_fields(counts, first.sum).map(|value| XorColumn::start(value, out)).collect())
            }
        };
        Self { previous: first, whole, floats }
    }

    pub fn encoding(&self) -> ChunkEncoding {
        match self.previous.counts {
            Counts::Int(_) => ChunkEncoding::Histogram,
            Counts::Float(_) => ChunkEncoding::FloatHistogram,
        }
    }

    /// Whether `next` has this chunk's layout and type, and can follow without a counter reset.
    pub fn accepts(&self, next: &NativeHistogram) -> bool {
        fn never_fall<Count: Copy + PartialOrd>(earlier: &Buckets<Count>, later: &Buckets<Count>) -> bool {
            earlier.iter().zip(later.iter()).all(|(earlier, later)| earlier <= later)
        }
        let previous = &*self.previous;
        let is_gauge = next.reset_hint == ResetHint::Gauge;
        !(previous.is_stale() || next.is_stale() || next.reset_hint == ResetHint::Yes)
            && is_gauge == (previous.reset_hint == ResetHint::Gauge)
            && (previous.schema, previous.zero_threshold) == (next.schema, next.zero_threshold)
            && previous.positive_spans == next.positive_spans
            && previous.negative_spans == next.negative_spans
            && previous.custom_bounds == next.custom_bounds
            && match (&previous.counts, &next.counts) {
                (Counts::Int(earlier), Counts::Int(later)) => is_gauge || never_fall(earlier, later),
                (Counts::Float(earlier), Counts::Float(later)) => is_gauge || never_fall(earlier, later),
                _ => false,
            }
    }

    /// Appends a histogram that it [accepts](Self::accepts).
    pub fn push(&mut self, time_change: i64, next: Arc<NativeHistogram>, out: &mut BitWriter) {
        out.push_signed(time_change, &VARBIT_WIDTHS);
        match &next.counts {
            Counts::Int(counts) => {
                for (index, (column, value)) in self.whole.iter_mut().zip(whole_fields(counts)).enumerate() {
                    out.push_signed(column.advance(value), &VARBIT_WIDTHS);
                    if index == 1 {
                        self.floats[0].push(next.sum, out);
                    }
                }
            }
            Counts::Float(counts) => {
                let fields = self.floats.iter_mut().zip(float_fields(counts, next.sum));
                fields.for_each(|(column, value)| column.push(value, out));
            }
        }
        self.previous = next;
    }
}

fn whole_fields(counts: &Buckets<u64>) -> impl Iterator<Item = i64> {
    let buckets = prompb::differences(&counts.positive).chain(prompb::differences(&counts.negative));
    [counts.total as i64, counts.zero as i64].into_iter().chain(buckets)
}

fn float_fields(counts: &Buckets<f64>, sum: f64) -> impl Iterator<Item = f64> {
    [counts.total, counts.zero, sum].into_iter().chain(counts.iter().skip(2))
}

fn push_layout(histogram: &NativeHistogram, out: &mut BitWriter) {
    let flags = match histogram.reset_hint {
        ResetHint::Unknown => 0b00,
        ResetHint::No => 0b01,
        ResetHint::Yes => 0b10,
        ResetHint::Gauge => 0b11,
    };
    out.push(flags << 6, 8);
    match histogram.zero_threshold.to_bits() {
        0 => out.push(0, 8),
        threshold => {
            out.push(255, 8);
            out.push(threshold, 64);
        }
    }
    out.push_signed(histogram.schema.into(), &VARBIT_WIDTHS);
    for spans in [&histogram.positive_spans, &histogram.negative_spans] {
        out.push_unsigned(spans.len() as u64);
        for span in spans {
            out.push_unsigned(span.length.into());
            out.push_signed(span.offset.into(), &VARBIT_WIDTHS);
        }
    }
    if histogram.schema == NativeHistogram::CUSTOM_SCHEMA {
        out.push_unsigned(histogram.custom_bounds.len() as u64);
        for bound in &histogram.custom_bounds {
            out.push(0, 1);
            out.push(bound.to_bits(), 64);
        }
    }
}
