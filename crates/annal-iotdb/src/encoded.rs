//! Turns a tablet that the Java client has encoded back into a plain one.
//!
//! Its times are one column, and its values one column after another and then the plain marks of nulls. The request
//! names an [encoding](columns) for each column, times first. Both parts may also be compressed, and then end in
//! their length before that, in four bytes.

mod columns;

use std::borrow::Cow;

use annal_sql::{Code, DataType, Error, Insert, Result};
use annal_wire::compression::{self, Compressed, Decompressor};

use crate::bytes::Bytes;
use crate::inserts::data_type;
use crate::thrift::{Value, same_length};

/// The Java client's own limit on a frame.
const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;
/// Decoded, in its column, in the batch and in the log's record.
const BYTES_A_VALUE: usize = 56;
/// Decompressed, copied to the plain tablet, as a text and in the log's record.
const BYTES_A_BYTE: usize = 4;
/// By their numbers.
const COMPRESSORS: &str = "UNCOMPRESSED SNAPPY GZIP LZO SDT PAA PLA LZ4 ZSTD LZMA2";

pub(crate) struct EncodedTablet<'a> {
    rows: usize,
    types: &'a [Value],
    encodings: &'a [Value],
    compressor: &'static str,
    /// The values and the times, each with its length once it is decompressed.
    parts: [(&'a [u8], usize); 2],
}

impl<'a> EncodedTablet<'a> {
    /// Checks the sizes that a request announces, and decodes nothing yet.
    pub fn of(request: &'a Value) -> Result<Self> {
        let (rows, types, encodings) = (request.integer(7)? as usize, request.list(6)?, request.list(12)?);
        same_length([types.len() + 1, encodings.len()])?;
        Insert::default().expect(rows.saturating_mul(types.len().max(1)))?;
        let number = request.optional(13).map_or(Ok(0), Value::as_integer)?;
        let compressor = named(COMPRESSORS, number).ok_or_else(|| unsupported_compressor(number))?;
        let part = |id| {
            let bytes = request.field(id)?.as_bytes()?;
            if compressor == "UNCOMPRESSED" {
                return Ok((bytes, bytes.len()));
            }
            let (body, length) =
                bytes.split_last_chunk().ok_or_else(|| damaged(compressor, "it is cut off"))?;
            match u32::from_be_bytes(*length) as usize {
                length @ ..=MAX_DECOMPRESSED_BYTES => Ok((body, length)),
                length => Err(Code::OverLimit.because(format!(
                    "the tablet decompresses to {length} bytes, over the limit of {MAX_DECOMPRESSED_BYTES}; split it"
                ))),
            }
        };
        Ok(Self { rows, types, encodings, compressor, parts: [part(4)?, part(5)?] })
    }

    /// What storing it takes, which the size of its frame does not tell.
    pub fn memory_bytes(&self) -> usize {
        self.rows * self.encodings.len() * BYTES_A_VALUE + (self.parts[0].1 + self.parts[1].1) * BYTES_A_BYTE
    }

    /// Its values and its times, as a plain tablet has them.
    pub fn decode(&self) -> Result<[Vec<u8>; 2]> {
        let [values, times] = [self.decompress(self.parts[0])?, self.decompress(self.parts[1])?];
        let ([mut values, mut times], [mut plain_values, mut plain_times]) =
            ([Bytes(&values), Bytes(&times)], [Vec::new(), Vec::new()]);
        let encoding = self.encodings[0].as_integer()?;
        columns::decode(encoding, DataType::Int64, self.rows, &mut times, &mut plain_times)?;
        times.end()?;
        for (number, encoding) in self.types.iter().zip(&self.encodings[1..]) {
            let data_type = data_type(number.as_integer()?)?;
            columns::decode(encoding.as_integer()?, data_type, self.rows, &mut values, &mut plain_values)?;
        }
        plain_values.extend_from_slice(values.0);
        Ok([plain_values, plain_times])
    }

    fn decompress(&self, (body, length): (&'a [u8], usize)) -> Result<Cow<'a, [u8]>> {
        let as_a_body = |encoding| {
            let compressed = Compressed::encoded(encoding, body, length)?;
            Decompressor::default().decompress(compressed).map(<[u8]>::to_vec)
        };
        let bytes = match self.compressor {
            "UNCOMPRESSED" => return Ok(body.into()),
            "SNAPPY" | "ZSTD" => as_a_body(compression::Encoding::SnappyOrZstd).map_err(|it| it.to_string()),
            "GZIP" => as_a_body(compression::Encoding::Gzip).map_err(|it| it.to_string()),
            "LZ4" => lz4_flex::block::decompress(body, length).map_err(|it| it.to_string()),
            other => return Err(unsupported_compressor(other)),
        };
        match bytes.map_err(|cause| damaged(self.compressor, &cause))? {
            bytes if bytes.len() == length => Ok(bytes.into()),
            _ => Err(damaged(self.compressor, "it holds less than its last bytes say")),
        }
    }
}

fn named(names: &'static str, number: i64) -> Option<&'static str> {
    names.split(' ').nth(number.try_into().ok()?)
}

fn unsupported_compressor(name: impl std::fmt::Display) -> Error {
    Code::Unsupported
        .because(format!("the compression {name} is not supported; use LZ4, SNAPPY, ZSTD or GZIP"))
}

fn damaged(compressor: &str, cause: &str) -> Error {
    Code::Malformed.because(format!("the tablet's {compressor} is damaged: {cause}"))
}
