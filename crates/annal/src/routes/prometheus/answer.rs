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
/// A longer series is written this many floats at a time.
const STRETCH_POINTS: usize = 1 << 15;

/// Sends the text on, and empties it, if there is a piece's worth.
type Spill<'a> = &'a mut dyn FnMut(&mut Vec<u8>) -> io::Result<()>;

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
    put_points: fn(&mut SeriesWriter, &mut Vec<u8>, &Series, Spill) -> io::Result<()>,
) -> io::Result<()> {
    open(result_type, reply);
    let put = |writer: &mut SeriesWriter, out: &mut Vec<u8>, series: &Series, spill: Spill| {
        out.extend((!std::ptr::eq(series, &all[0])).then_some(b','));
        out.extend_from_slice(br#"{"metric":"#);
        json::put_labels(out, series.labels().encoded());
        put_points(writer, out, series, spill)?;
        out.push(b'}');
        spill(out)
    };
    let parts = cut(all);
    let encoding = reply.encoding;
    // Deflating takes several times as long as formatting, so threads pay sooner.
    if parts.len() <= if encoding == Encoding::Gzip { 1 } else { 4 } {
        let (mut writer, mut text) = (SeriesWriter::default(), std::mem::take(&mut reply.text));
        text.reserve(all.iter().map(|series| 24 * weight(series)).sum::<usize>().min(2 * PIECE_BYTES));
        let mut spill = |text: &mut _| spill_if_full(text, encoding, &mut |piece| reply.send_piece(piece));
        all.iter().try_for_each(|series| put(&mut writer, &mut text, series, &mut spill))?;
        reply.text = text;
        return Ok(());
    }
    let new_producer = || {
        let (mut writer, mut text) = (SeriesWriter::default(), Vec::with_capacity(PIECE_BYTES));
        move |part: &&[Series], emit: Emit<Piece>| {
            let mut spill = |text: &mut _| spill_if_full(text, encoding, emit);
            part.iter().try_for_each(|series| put(&mut writer, &mut text, series, &mut spill))?;
            if text.is_empty() { Ok(()) } else { emit(encoding.piece(&mut text)) }
        }
    };
    // Nothing can fail any more, so the client need not wait for a whole megabyte.
    reply.out.begin();
    in_order::pieces(&parts, machine::cores(), new_producer, |piece| reply.send_piece(piece))
}

fn spill_if_full(text: &mut Vec<u8>, encoding: Encoding, emit: Emit<Piece>) -> io::Result<()> {
    if text.len() >= PIECE_BYTES { emit(encoding.piece(text)) } else { Ok(()) }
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
    /// The times of which `points` has spelled a stretch, and where that starts.
    times: Option<(Arc<[i64]>, usize)>,
}

impl SeriesWriter {
    fn put_sample(&mut self, out: &mut Vec<u8>, series: &Series, _: Spill) -> io::Result<()> {
        if let Some((index, value)) = series.floats().next() {
            out.extend_from_slice(br#","value":"#);
            json::put_point(out, series.times()[index], value);
        } else if let Some((index, histogram)) = series.histograms().next() {
            out.extend_from_slice(br#","histogram":"#);
            put_histogram(out, series.times()[index], histogram);
        }
        Ok(())
    }

    fn put_samples(&mut self, out: &mut Vec<u8>, series: &Series, spill: Spill) -> io::Result<()> {
        self.put_floats(out, series, spill)?;
        for (nth, (index, histogram)) in series.histograms().enumerate() {
            spill(out)?;
            out.extend_from_slice(if nth == 0 { br#","histograms":["# } else { b"," });
            put_histogram(out, series.times()[index], histogram);
        }
        out.extend(series.histograms().next().map(|_| b']'));
        Ok(())
    }

    fn put_floats(&mut self, out: &mut Vec<u8>, series: &Series, spill: Spill) -> io::Result<()> {
        let (times, mut is_open) = (series.times(), false);
        for start in (0..times.len()).step_by(STRETCH_POINTS) {
            let stretch = start..times.len().min(start + STRETCH_POINTS);
            if series.floats_in(stretch.clone()).next().is_none() {
                continue;
            }
            let is_spelled = |(known, from): &(Arc<[i64]>, usize)| {
                *from == start && (Arc::ptr_eq(known, times) || known == times)
            };
            if !self.times.as_ref().is_some_and(is_spelled) {
                self.points.set_times(&times[stretch.clone()]);
                self.times = Some((times.clone(), start));
            }
            if is_open {
                spill(out)?;
            } else {
                out.extend_from_slice(br#","values":"#);
            }
            // Each stretch comes as a list of its own, whose brackets are undone to make one of all.
            let bracket = out.len();
            self.points.put_points(out, series.floats_in(stretch));
            out[bracket] = if is_open { b',' } else { b'[' };
            out.pop();
            is_open = true;
        }
        out.extend(is_open.then_some(b']'));
        Ok(())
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
