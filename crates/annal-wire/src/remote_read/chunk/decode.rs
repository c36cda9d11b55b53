//! Reads the chunks that a Prometheus sends.

use std::sync::Arc;

use annal_model::{NativeHistogram, ResetHint, STALE_MARKER_BITS, Value};

use super::TIME_WIDTHS;
use super::bits::VARBIT_WIDTHS;
use super::codes::{DeltaReader, XorReader};
use crate::bit_reader::BitReader;
use crate::prompb::{BucketSpan, Chunk, ChunkEncoding, Count, Histogram, ZeroCount};

const GAUGE_FLAGS: u64 = 0b11;

/// Gives `take` each sample with its Unix millisecond. It is `None` if the chunk is malformed.
pub fn decode(chunk: &Chunk, encoding: ChunkEncoding, mut take: impl FnMut(i64, Value)) -> Option<()> {
    let mut bits = BitReader::new(&chunk.data);
    let count = bits.take(u16::BITS)?;
    match encoding {
        _ if count == 0 => Some(()),
        ChunkEncoding::Xor => floats(&mut bits, count, take),
        ChunkEncoding::Histogram | ChunkEncoding::FloatHistogram => {
            let mut reader = HistogramReader::new(&mut bits, encoding == ChunkEncoding::Histogram)?;
            (0..count).try_for_each(|index| {
                let message = reader.next(&mut bits, index == 0)?;
                take(message.timestamp, Value::Histogram(Arc::new(message.try_into().ok()?)));
                Some(())
            })
        }
        ChunkEncoding::Unknown => None,
    }
}

fn floats(bits: &mut BitReader, count: u64, mut take: impl FnMut(i64, Value)) -> Option<()> {
    let (mut times, mut values, zigzag) = (DeltaReader::default(), XorReader::default(), bits.varint()?);
    take(times.start((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)), Value::Float(values.next(bits, true)?));
    for index in 1..count {
        let change = if index == 1 { bits.varint()? as i64 } else { bits.signed(&TIME_WIDTHS)? };
        take(times.advance(change), Value::Float(values.next(bits, false)?));
    }
    Some(())
}

struct HistogramReader {
    layout: Histogram,
    is_whole: bool,
    positive_buckets: usize,
    times: DeltaReader,
    sum: XorReader,
    /// The count, the zero count and the buckets. Only one of each pair is used.
    counts: Vec<(DeltaReader, XorReader)>,
}

impl HistogramReader {
    fn new(bits: &mut BitReader, is_whole: bool) -> Option<Self> {
        let hint = if bits.take(8)? >> 6 == GAUGE_FLAGS { ResetHint::Gauge } else { ResetHint::Unknown };
        let mut layout = Histogram { reset_hint: hint as i32, ..Histogram::default() };
        layout.zero_threshold = match bits.take(8)? {
            0 => 0.0,
            255 => f64::from_bits(bits.take(64)?),
            exponent => f64::from_bits((exponent + 1023 - 244) << 52),
        };
        layout.schema = bits.signed(&VARBIT_WIDTHS)?.try_into().ok()?;
        (layout.positive_spans, layout.negative_spans) = (spans(bits)?, spans(bits)?);
        if layout.schema == NativeHistogram::CUSTOM_SCHEMA {
            for _ in 0..bits.unsigned()? {
                layout.custom_values.push(match bits.unsigned()? {
                    0 => f64::from_bits(bits.take(64)?),
                    thousandths => (thousandths - 1) as f64 / 1000.0,
                });
            }
        }
        let buckets = |spans: &[BucketSpan]| spans.iter().map(|span| span.length as usize).sum::<usize>();
        let positive_buckets = buckets(&layout.positive_spans);
        // Each bucket takes a bit at least.
        let all =
            Some(positive_buckets + buckets(&layout.negative_spans)).filter(|&all| all <= bits.left())?;
        let (times, sum, counts) =
            (Default::default(), Default::default(), vec![Default::default(); 2 + all]);
        Some(Self { layout, is_whole, positive_buckets, times, sum, counts })
    }

    fn next(&mut self, bits: &mut BitReader, is_first: bool) -> Option<Histogram> {
        let time = bits.signed(&VARBIT_WIDTHS)?;
        let timestamp = if is_first { self.times.start(time) } else { self.times.advance(time) };
        let (mut whole, mut floats) = (Vec::new(), Vec::new());
        let mut read = |bits: &mut BitReader, columns: &mut [(DeltaReader, XorReader)], is_unsigned: bool| {
            for (deltas, xors) in columns {
                match (self.is_whole, is_first) {
                    (false, _) => floats.push(xors.next(bits, is_first)?),
                    (_, true) if is_unsigned => whole.push(deltas.start(bits.unsigned()? as i64)),
                    (_, true) => whole.push(deltas.start(bits.signed(&VARBIT_WIDTHS)?)),
                    (_, false) => whole.push(deltas.advance(bits.signed(&VARBIT_WIDTHS)?)),
                }
            }
            Some(())
        };
        read(bits, &mut self.counts[..2], true)?;
        let sum = self.sum.next(bits, is_first)?;
        if sum.to_bits() == STALE_MARKER_BITS {
            return Some(Histogram { sum, timestamp, ..Histogram::default() });
        }
        read(bits, &mut self.counts[2..], false)?;

        let (mut message, negative) =
            (Histogram { sum, timestamp, ..self.layout.clone() }, 2 + self.positive_buckets);
        if self.is_whole {
            (message.count, message.zero_count) =
                (Some(Count::Int(whole[0] as u64)), Some(ZeroCount::Int(whole[1] as u64)));
            (message.positive_deltas, message.negative_deltas) =
                (whole[2..negative].into(), whole[negative..].into());
        } else {
            (message.count, message.zero_count) =
                (Some(Count::Float(floats[0])), Some(ZeroCount::Float(floats[1])));
            (message.positive_counts, message.negative_counts) =
                (floats[2..negative].into(), floats[negative..].into());
        }
        // A reset would have begun a new chunk.
        if !is_first && message.reset_hint != ResetHint::Gauge as i32 {
            message.reset_hint = ResetHint::No as i32;
        }
        Some(message)
    }
}

fn spans(bits: &mut BitReader) -> Option<Vec<BucketSpan>> {
    let count = bits.unsigned()?;
    let span = |_| {
        let length = bits.unsigned()?.try_into().ok()?;
        Some(BucketSpan { length, offset: bits.signed(&VARBIT_WIDTHS)?.try_into().ok()? })
    };
    (0..count).map(span).collect()
}
