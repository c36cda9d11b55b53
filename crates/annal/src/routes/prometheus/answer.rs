//! Writes a query's result as JSON, on all cores if it is large.

use std::io;
use std::sync::Arc;

use annal_promql::{Histogram, Series, Value};
use annal_wire::in_order::{self, Emit};
use annal_wire::json::{self, PointWriter};

use crate::machine;
use crate::server::text_reply::{Encoding, PIECE_BYTES, Piece, TextReply};

/// A part that one thread writes has about this many points, a piece's worth.
const PART_POINTS: usize = 8_000;
/// A series' labels take as long to write as this many points.
const LABELS_POINTS: usize = 12;

pub fn write(value: &Value, reply: &mut TextReply) -> io::Result<()> {
    match value {
        Value::Scalar(millis, number) => write_single("scalar", *millis, reply, |out| {
            out.push(b'"');
            json::put_plain_float(out, *number);
            out.push(b'"');
        }),
        Value::String(millis, text) => {
            write_single("string", *millis, reply, |out| json::put_text(out, text))
        }
        Value::Vector(series) => write_series("vector", series, reply, SeriesWriter::put_sample)?,
        Value::Matrix(series) => write_series("matrix", series, reply, SeriesWriter::put_samples)?,
    }
    reply.put("]}");
    Ok(())
}

fn open(result_type: &str, reply: &mut TextReply) {
    [r#"{"resultType":""#, result_type, r#"","result":["#].into_iter().for_each(|text| reply.put(text));
}

fn write_single(result_type: &str, millis: i64, reply: &mut TextReply, put_value: impl FnOnce(&mut Vec<u8>)) {
    open(result_type, reply);
    // Here alone, Prometheus leaves off the zeros at the end of a time.
    json::put_plain_float(&mut reply.text, millis as f64 / 1000.0);
    reply.put(",");
    put_value(&mut reply.text);
}

fn write_series(
    result_type: &str,
    all: &[Series],
    reply: &mut TextReply,
    put_points: fn(&mut SeriesWriter, &mut Vec<u8>, &Series),
) -> io::Result<()> {
    open(result_type, reply);
    let put = |writer: &mut SeriesWriter, out: &mut Vec<u8>, series: &Series| {
        out.extend((!std::ptr::eq(series, &all[0])).then_some(b','));
        out.extend_from_slice(br#"{"metric":"#);
        json::put_labels(out, series.labels().encoded());
        put_points(writer, out, series);
        out.push(b'}');
    };
    let parts = cut(all);
    // Deflating takes several times as long as formatting, so threads pay sooner.
    if parts.len() <= if reply.encoding == Encoding::Gzip { 1 } else { 4 } {
        let mut writer = SeriesWriter::default();
        reply.text.reserve(all.iter().map(|series| 24 * weight(series)).sum::<usize>().min(2 * PIECE_BYTES));
        return all.iter().try_for_each(|series| {
            put(&mut writer, &mut reply.text, series);
            reply.send_if_full()
        });
    }
    let encoding = reply.encoding;
    let new_producer = || {
        let (mut writer, mut text) = (SeriesWriter::default(), Vec::with_capacity(PIECE_BYTES));
        move |part: &&[Series], emit: Emit<Piece>| {
            part.iter().for_each(|series| put(&mut writer, &mut text, series));
            emit(encoding.piece(&mut text))
        }
    };
    // Nothing can fail any more, so the client need not wait for a whole megabyte.
    reply.out.begin();
    in_order::pieces(&parts, machine::cores(), new_producer, |piece| reply.send_piece(piece))
}

fn weight(series: &Series) -> usize {
    let buckets: usize = series.histograms().map(|(_, it)| 3 * (it.positive.len() + it.negative.len())).sum();
    LABELS_POINTS + series.labels().encoded().len() / 32 + series.times().len() + buckets
}

fn cut(all: &[Series]) -> Vec<&[Series]> {
    let mut points = 0;
    let ends_part = |series: &Series| {
        points += weight(series);
        let is_full = points >= PART_POINTS;
        points = if is_full { 0 } else { points };
        is_full
    };
    all.split_inclusive(ends_part).collect()
}

#[derive(Default)]
struct SeriesWriter {
    points: PointWriter,
    /// The times that `points` has spelled.
    times: Option<Arc<[i64]>>,
}

impl SeriesWriter {
    fn put_sample(&mut self, out: &mut Vec<u8>, series: &Series) {
        if let Some((index, value)) = series.floats().next() {
            out.extend_from_slice(br#","value":"#);
            json::put_point(out, series.times()[index], value);
        } else if let Some((index, histogram)) = series.histograms().next() {
            out.extend_from_slice(br#","histogram":"#);
            put_histogram(out, series.times()[index], histogram);
        }
    }

    fn put_samples(&mut self, out: &mut Vec<u8>, series: &Series) {
        let times = series.times();
        if series.floats().next().is_some() {
            if !self.times.as_ref().is_some_and(|known| Arc::ptr_eq(known, times) || known == times) {
                self.points.set_times(times);
                self.times = Some(times.clone());
            }
            out.extend_from_slice(br#","values":"#);
            self.points.put_points(out, series.floats());
        }
        if series.histograms().next().is_some() {
            out.extend_from_slice(br#","histograms":"#);
            json::put_list(out, *b"[]", series.histograms(), |out, (index, histogram)| {
                put_histogram(out, times[index], histogram);
            });
        }
    }
}

fn put_histogram(out: &mut Vec<u8>, millis: i64, histogram: &Histogram) {
    let put_quoted = |out: &mut Vec<u8>, before: &str, value| {
        out.extend_from_slice(before.as_bytes());
        out.push(b'"');
        json::put_float(out, value);
        out.push(b'"');
    };
    out.push(b'[');
    json::put_time(out, millis);
    put_quoted(out, r#",{"count":"#, histogram.count);
    put_quoted(out, r#","sum":"#, histogram.sum);
    if histogram.buckets().next().is_some() {
        out.extend_from_slice(br#","buckets":"#);
        json::put_list(out, *b"[]", histogram.buckets(), |out, bucket| {
            let ends = match (bucket.lower_inclusive, bucket.upper_inclusive) {
                (false, true) => "[0,",
                (true, false) => "[1,",
                (false, false) => "[2,",
                (true, true) => "[3,",
            };
            put_quoted(out, ends, bucket.lower);
            put_quoted(out, ",", bucket.upper);
            put_quoted(out, ",", bucket.count);
            out.push(b']');
        });
    }
    out.extend_from_slice(b"}]");
}
