//! A series as the frames of a streamed reply.
//!
//! | bytes  | field                                       |
//! |--------|---------------------------------------------|
//! | varint | payload length, n                           |
//! | 4      | CRC-32C of the payload, big-endian          |
//! | n      | a `ChunkedReadResponse` with a single series |

use std::io::Write;

use annal_model::Labels;
use annal_model::prometheus_view::Point;
use crc_fast::CrcAlgorithm;
use prost::Message;

use super::chunk::Chunker;
use super::{Error, Limits, SeriesEncoder};
use crate::prompb::{Chunk, ChunkedReadResponse, ChunkedSeries, Label};

pub struct FrameEncoder {
    query_index: usize,
    frame_bytes: usize,
    may_cut: bool,
    chunker: Chunker,
    chunks: Vec<Chunk>,
    chunk_bytes: usize,
}

impl FrameEncoder {
    pub fn new(query_index: usize, limits: &Limits) -> Self {
        let may_cut = limits.rejoins_frames;
        let frame_bytes = limits.frame_bytes.max(if may_cut { 0 } else { limits.max_sampled_bytes });
        Self {
            query_index,
            frame_bytes,
            may_cut,
            chunker: Chunker::default(),
            chunks: Vec::new(),
            chunk_bytes: 0,
        }
    }

    fn write_frame(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error> {
        let series = ChunkedSeries { labels: Label::list(labels), chunks: std::mem::take(&mut self.chunks) };
        self.chunk_bytes = 0;
        let query_index = self.query_index as i64;
        let payload = ChunkedReadResponse { chunked_series: vec![series], query_index }.encode_to_vec();
        let mut header = Vec::with_capacity(16);
        prost::encoding::encode_varint(payload.len() as u64, &mut header);
        header.extend((crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &payload) as u32).to_be_bytes());
        out.write_all(&header)?;
        Ok(out.write_all(&payload)?)
    }
}

impl SeriesEncoder for FrameEncoder {
    #[inline]
    fn push(&mut self, millis: i64, point: Point) {
        if let Some(chunk) = self.chunker.push(millis, point) {
            self.chunk_bytes += chunk.encoded_len();
            self.chunks.push(chunk);
        }
    }

    fn end_run(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error> {
        match (self.chunk_bytes >= self.frame_bytes, self.may_cut) {
            (false, _) => Ok(()),
            (true, true) => self.write_frame(labels, out),
            (true, false) => Err(Error::SeriesTooLarge { limit_bytes: self.frame_bytes }),
        }
    }

    fn end_series(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error> {
        self.chunks.extend(self.chunker.finish());
        if self.chunks.is_empty() { Ok(()) } else { self.write_frame(labels, out) }
    }
}
