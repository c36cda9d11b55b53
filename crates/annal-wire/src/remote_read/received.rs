//! Reads another server's reply to a remote read, in either of its forms.

use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::Arc;

use annal_model::{NativeHistogram, Quality, Samples, TimeRange, Timestamp, Value};
use crc_fast::CrcAlgorithm;
use prost::Message;

use super::chunk::decode::decode;
use crate::prompb::{ChunkEncoding, ChunkedReadResponse, ChunkedSeries, Label, ReadResponse, TimeSeries};

/// Prometheus itself takes 50 MB.
const MAX_FRAME_BYTES: usize = 64 << 20;
const MAX_VARINT_BYTES: usize = 10;

/// Labels, in the order sent, and some of that series' samples.
pub type Fetched = (Vec<(String, String)>, Samples);

fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

fn pairs(labels: &[Label]) -> Vec<(String, String)> {
    labels.iter().map(|label| (label.name.clone(), label.value.clone())).collect()
}

/// Chunks may reach beyond what was asked for.
#[inline]
fn push_inside(range: TimeRange, millis: i64, value: Value, out: &mut Samples) {
    if let Some(time) = Timestamp::from_millis(millis).filter(|&time| range.contains(time)) {
        out.push(time, value, Quality::GOOD);
    }
}

/// The samples inside `range` of a sampled reply, once that is decompressed.
pub fn sampled(
    message: &[u8],
    range: TimeRange,
) -> io::Result<impl Iterator<Item = io::Result<Fetched>> + use<>> {
    let results = ReadResponse::decode(message).map_err(malformed)?.results;
    Ok(results.into_iter().flat_map(|result| result.timeseries).map(move |series: TimeSeries| {
        let mut samples = Samples::default();
        for sample in series.samples {
            push_inside(range, sample.timestamp, Value::Float(sample.value), &mut samples);
        }
        for message in series.histograms {
            let (millis, histogram) =
                (message.timestamp, NativeHistogram::try_from(message).map_err(malformed)?);
            push_inside(range, millis, Value::Histogram(Arc::new(histogram)), &mut samples);
        }
        Ok((pairs(&series.labels), samples))
    }))
}

/// The samples inside a range of a streamed reply. A long series comes in several pieces.
pub struct Streamed<R> {
    reply: R,
    range: TimeRange,
    /// What is left of a frame, with the series and their chunks in reverse.
    series: Vec<ChunkedSeries>,
}

impl<R: BufRead> Streamed<R> {
    /// A frame of a megabyte can hold millions of samples.
    const SAMPLES_A_PIECE: usize = 4096;

    /// Begins to read.
    pub fn new(reply: R, range: TimeRange) -> Self {
        Self { reply, range, series: Vec::new() }
    }

    fn read_frame(&mut self) -> io::Result<()> {
        let mut length = Vec::new();
        while length.last().is_none_or(|byte| *byte >= 0x80) && length.len() < MAX_VARINT_BYTES {
            length.push(self.reply.by_ref().bytes().next().ok_or(ErrorKind::UnexpectedEof)??);
        }
        let length =
            prost::decode_length_delimiter(&length[..]).ok().filter(|&length| length <= MAX_FRAME_BYTES);
        let mut frame = vec![0; 4 + length.ok_or_else(|| malformed("a frame is too long"))?];
        self.reply.read_exact(&mut frame)?;
        let (checksum, payload) = frame.split_at(4);
        if checksum != (crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, payload) as u32).to_be_bytes() {
            // Prometheus tells of a failure by writing text where a frame should be.
            let text = String::from_utf8_lossy(&frame[..frame.len().min(200)]);
            return Err(io::Error::other(format!("a frame fails its checksum: {text:?}")));
        }
        self.series = ChunkedReadResponse::decode(payload).map_err(malformed)?.chunked_series;
        self.series.reverse();
        self.series.iter_mut().for_each(|series| series.chunks.reverse());
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<Fetched>> {
        while self.series.is_empty() {
            if self.reply.fill_buf()?.is_empty() {
                return Ok(None);
            }
            self.read_frame()?;
        }
        let (series, mut samples) = (self.series.last_mut().expect("a frame was read"), Samples::default());
        let labels = pairs(&series.labels);
        while let Some(chunk) = series.chunks.pop_if(|_| samples.len() < Self::SAMPLES_A_PIECE) {
            let encoding = ChunkEncoding::try_from(chunk.encoding).unwrap_or(ChunkEncoding::Unknown);
            decode(&chunk, encoding, |millis, value| push_inside(self.range, millis, value, &mut samples))
                .ok_or_else(|| {
                    malformed(format!("a chunk of {labels:?} in encoding {} is unreadable", chunk.encoding))
                })?;
        }
        self.series.pop_if(|series| series.chunks.is_empty());
        Ok(Some((labels, samples)))
    }
}

impl<R: BufRead> Iterator for Streamed<R> {
    type Item = io::Result<Fetched>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
