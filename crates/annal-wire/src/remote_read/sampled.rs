//! The sampled reply: one `ReadResponse` in one snappy block, which must therefore fit in memory.

use std::io::Write;

use annal_model::Labels;
use annal_model::prometheus_view::Point;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, message};

use super::{Error, SeriesEncoder};
use crate::prompb::{Histogram, Label, Sample, TimeSeries};

/// The field that holds a response's results, a result's series, and a series' labels.
const FIRST_FIELD: u32 = 1;
const SAMPLES_FIELD: u32 = 2;
const HISTOGRAMS_FIELD: u32 = 4;

/// Writes each series as a field of a `QueryResult`.
pub struct SampleEncoder {
    limit_bytes: usize,
    points: Vec<u8>,
}

impl SampleEncoder {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, points: Vec::new() }
    }
}

impl SeriesEncoder for SampleEncoder {
    #[inline]
    fn push(&mut self, timestamp: i64, point: Point) {
        match point {
            Point::Float(value) => {
                message::encode(SAMPLES_FIELD, &Sample { value, timestamp }, &mut self.points)
            }
            Point::Histogram(histogram) => {
                message::encode(
                    HISTOGRAMS_FIELD,
                    &Histogram::from((&*histogram, timestamp)),
                    &mut self.points,
                );
            }
        }
    }

    fn end_run(&mut self, _: &Labels, _: &mut dyn Write) -> Result<(), Error> {
        check_size(self.points.len(), self.limit_bytes)
    }

    fn end_series(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error> {
        if self.points.is_empty() {
            return Ok(());
        }
        let labels = TimeSeries { labels: Label::list(labels), ..Default::default() };
        let mut front = field_header(labels.encoded_len() + self.points.len());
        labels.encode_raw(&mut front);
        out.write_all(&front)?;
        out.write_all(&self.points)?;
        self.points.clear();
        Ok(())
    }
}

/// Collects the results of the queries, up to a limit.
pub struct Response {
    limit_bytes: usize,
    message: Vec<u8>,
    result_start: usize,
}

impl Response {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, message: Vec::new(), result_start: 0 }
    }

    /// Adds what a [`SampleEncoder`] wrote to the current result.
    pub fn append(&mut self, series: &[u8]) -> Result<(), Error> {
        check_size(self.message.len() + series.len(), self.limit_bytes)?;
        self.message.extend_from_slice(series);
        Ok(())
    }

    pub fn end_result(&mut self) {
        let start = self.result_start;
        self.message.splice(start..start, field_header(self.message.len() - start));
        self.result_start = self.message.len();
    }

    pub fn compress(self) -> Result<Vec<u8>, Error> {
        // Snappy's only complaint is input beyond its 32-bit lengths.
        let too_large = Error::ReplyTooLarge { limit_bytes: u32::MAX as usize };
        snap::raw::Encoder::new().compress_vec(&self.message).or(Err(too_large))
    }
}

fn field_header(len: usize) -> Vec<u8> {
    let mut header = Vec::new();
    encode_key(FIRST_FIELD, WireType::LengthDelimited, &mut header);
    encode_varint(len as u64, &mut header);
    header
}

fn check_size(len: usize, limit_bytes: usize) -> Result<(), Error> {
    if len > limit_bytes { Err(Error::ReplyTooLarge { limit_bytes }) } else { Ok(()) }
}
