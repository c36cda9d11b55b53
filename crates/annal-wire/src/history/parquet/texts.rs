//! A column of text, held and encoded as runs. The library's writer would look every row up in its dictionary.
//!
//! It becomes a dictionary page and one data page, whose nulls and indexes use only the repeating form of
//! Parquet's RLE: twice the count as a varint, and then the value in whole bytes.

use std::collections::HashMap;

use annal_codec::raw::put_varint;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::Chunk;

/// Longer bounds would swell the footer.
const MAX_BOUND_BYTES: usize = 256;

#[derive(Default)]
pub struct Texts {
    indexes: HashMap<Box<[u8]>, u32>,
    /// Each text after its length, in the order of the indexes.
    dictionary: Vec<u8>,
    /// An index, or null, and how many rows have it.
    runs: Vec<(Option<u32>, usize)>,
    rows: usize,
}

impl Texts {
    /// Gives `text` to `count` rows from `first`. Those that were skipped are null.
    pub fn repeat(&mut self, first: usize, count: usize, text: &[u8]) {
        let index = self.indexes.get(text).copied().unwrap_or_else(|| {
            let index = self.indexes.len() as u32;
            self.indexes.insert(text.into(), index);
            self.dictionary.extend((text.len() as u32).to_le_bytes());
            self.dictionary.extend_from_slice(text);
            index
        });
        self.push(None, first - self.rows);
        self.push(Some(index), count);
    }

    fn push(&mut self, index: Option<u32>, count: usize) {
        self.rows += count;
        match self.runs.last_mut() {
            Some((last, total)) if *last == index => *total += count,
            _ => self.runs.extend((count > 0).then_some((index, count))),
        }
    }

    pub fn bytes(&self) -> usize {
        self.dictionary.len()
    }

    /// Encodes and empties it.
    pub fn take(&mut self, column: &ColumnDescPtr, rows: usize) -> Result<Chunk> {
        let mut texts = std::mem::take(self);
        texts.push(None, rows - texts.rows);
        let (mut out, has_text) = (TrackedWrite::new(Vec::new()), !texts.indexes.is_empty());
        let mut plain_bytes = 0;
        let mut write = |plain: &[u8], page: &dyn Fn(bytes::Bytes) -> Page| -> Result<i64> {
            let packed = snap::raw::Encoder::new().compress_vec(plain).map_err(std::io::Error::from)?;
            let page = CompressedPage::new(page(packed.into()), plain.len());
            let written = SerializedPageWriter::new(&mut out).write_page(page)?;
            plain_bytes += written.uncompressed_size as i64;
            Ok(written.offset as i64)
        };
        let dictionary_offset = has_text.then(|| {
            let num_values = texts.indexes.len() as u32;
            write(&texts.dictionary, &|buf| Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })
        });
        let encoding = if has_text { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
        let data_offset = write(&texts.data(column.max_def_level() > 0), &|buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        let bytes = out.into_inner()?;
        let mut metadata = ColumnChunkMetaData::builder(column.clone())
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_bytes)
            .set_dictionary_page_offset(dictionary_offset.transpose()?)
            .set_data_page_offset(data_offset);
        if let Some(statistics) = texts.statistics() {
            metadata = metadata.set_statistics(statistics);
        }
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes.into(), closed))
    }

    fn data(&self, is_nullable: bool) -> Vec<u8> {
        let mut data = Vec::new();
        if is_nullable {
            let mut levels = Vec::new();
            for runs in self.runs.chunk_by(|a, b| a.0.is_some() == b.0.is_some()) {
                put_varint(&mut levels, runs.iter().map(|&(_, count)| 2 * count as u64).sum());
                levels.push(runs[0].0.is_some().into());
            }
            data = [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat();
        }
        if let Some(bits) = self.indexes.len().checked_ilog2().map(|highest| highest + 1) {
            data.push(bits as u8);
            for (index, count) in self.runs.iter().filter_map(|&(index, count)| Some((index?, count))) {
                put_varint(&mut data, 2 * count as u64);
                data.extend_from_slice(&index.to_le_bytes()[..bits.div_ceil(8) as usize]);
            }
        }
        data
    }

    /// With these, a query for one path skips the other groups.
    fn statistics(&self) -> Option<Statistics> {
        let bounds = [self.indexes.keys().min()?, self.indexes.keys().max()?];
        let [min, max] = bounds.map(|text| (text.len() <= MAX_BOUND_BYTES).then(|| text.to_vec().into()));
        let nulls = self.runs.iter().filter(|run| run.0.is_none()).map(|run| run.1 as u64).sum();
        Some(Statistics::byte_array(Some(min?), Some(max?), None, Some(nulls), false))
    }
}
