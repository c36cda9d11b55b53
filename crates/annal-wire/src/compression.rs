//! Decompresses request bodies without letting the sender choose how much memory that takes.
//!
//! In remote write and read, the bytes tell which codec made them, because vmagent can mislabel the blocks that it has queued.
//! That is never ambiguous: read as snappy, zstd's magic number is a copy from before the start.

mod snappy;

use std::io::Read;

use flate2::bufread::MultiGzDecoder;
use zstd::zstd_safe::{self, DCtx};

/// Snappy's best element turns 3 bytes into 64.
const MAX_SNAPPY_RATIO: usize = 22;
/// Zstd's best block turns 4 bytes into 128 KiB.
const MAX_ZSTD_RATIO: usize = 32 << 10;
/// Deflate's best match turns 2 bits into 258 bytes.
const MAX_GZIP_RATIO: usize = 1032;
const GZIP_START: &[u8] = b"\x1f\x8b\x08";
/// What `ZSTD_getErrorName` calls `ZSTD_error_dstSize_tooSmall`, whose number the bindings do not export.
const ZSTD_OUTPUT_FULL: &str = "Destination buffer is too small";

/// Why a body cannot be decompressed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("the body decompresses to more than the limit of {limit_bytes} bytes")]
    TooLarge { limit_bytes: usize },
    #[error("the body is not a snappy block: {0}")]
    Snappy(String),
    #[error("the body is damaged zstd: {0}")]
    Zstd(&'static str),
    #[error("the body is not whole gzip: {0}")]
    Gzip(String),
}

/// What a request says of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// It is not compressed.
    Identity,
    /// It is one or more gzip members, or empty.
    Gzip,
    /// Its bytes tell which.
    SnappyOrZstd,
}

/// A body, with a bound on what it holds.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    body: &'a [u8],
    codec: Codec,
    max_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Codec {
    Snappy,
    SizedZstd,
    UnsizedZstd,
    Identity,
    SizedGzip,
    UnsizedGzip,
}

impl<'a> Compressed<'a> {
    /// Refuses `body` if it announces more than `limit_bytes`.
    pub fn encoded(encoding: Encoding, body: &'a [u8], limit_bytes: usize) -> Result<Self, Error> {
        let (codec, max_bytes) = match encoding {
            Encoding::SnappyOrZstd => return Self::inspect(body, limit_bytes),
            // InfluxDB's 1.x Python client labels even no body as gzip.
            Encoding::Gzip if !body.is_empty() => gzip_bound(body, limit_bytes)?,
            _ => (Codec::Identity, body.len()),
        };
        if max_bytes > limit_bytes {
            return Err(Error::TooLarge { limit_bytes });
        }
        Ok(Self { body, codec, max_bytes })
    }

    /// Like [`Self::encoded`], for a snappy block or zstd frames.
    pub fn inspect(body: &'a [u8], limit_bytes: usize) -> Result<Self, Error> {
        let (codec, max_bytes) = if body.starts_with(&zstd_safe::MAGICNUMBER.to_le_bytes()) {
            let one_frame = zstd_safe::find_frame_compressed_size(body).map_err(zstd_error)? == body.len();
            match zstd_safe::get_frame_content_size(body) {
                Ok(Some(size)) if one_frame => (Codec::SizedZstd, size.try_into().unwrap_or(usize::MAX)),
                _ => (Codec::UnsizedZstd, limit_bytes.min(body.len().saturating_mul(MAX_ZSTD_RATIO))),
            }
        } else {
            let size = snap::raw::decompress_len(body).map_err(snappy_error)?;
            if size / MAX_SNAPPY_RATIO > body.len() {
                return Err(Error::Snappy(format!("{} bytes cannot hold {size}", body.len())));
            }
            (Codec::Snappy, size)
        };
        if max_bytes > limit_bytes {
            return Err(Error::TooLarge { limit_bytes });
        }
        Ok(Self { body, codec, max_bytes })
    }

    /// The most memory that the decompressed body can take.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }
}

/// A gzip member ends in its length, which is the body's unless another member seems to start inside it.
fn gzip_bound(body: &[u8], limit_bytes: usize) -> Result<(Codec, usize), Error> {
    const RESERVED_FLAGS: u8 = 0xe0;
    let (Some(rest), Some(&length)) = (body.strip_prefix(GZIP_START), body.last_chunk()) else {
        return Err(Error::Gzip("it does not start as gzip does".to_owned()));
    };
    let (announced, possible) =
        (u32::from_le_bytes(length) as usize, body.len().saturating_mul(MAX_GZIP_RATIO));
    let has_flags =
        |at: usize| rest.get(at + GZIP_START.len()).is_some_and(|flags| flags & RESERVED_FLAGS == 0);
    if announced > possible || memchr::memmem::find_iter(rest, GZIP_START).any(has_flags) {
        Ok((Codec::UnsizedGzip, possible.min(limit_bytes)))
    } else {
        Ok((Codec::SizedGzip, announced))
    }
}

/// An output buffer and codec state, kept from one body to the next.
#[derive(Default)]
pub struct Decompressor {
    output: Vec<u8>,
    zstd: Option<DCtx<'static>>,
}

impl Decompressor {
    /// Returns what `compressed` holds.
    pub fn decompress<'a>(&'a mut self, compressed: Compressed<'a>) -> Result<&'a [u8], Error> {
        let Compressed { body, codec, max_bytes } = compressed;
        if codec == Codec::Identity {
            return Ok(body);
        }
        let padded_bytes = max_bytes + snappy::SPARE_BYTES;
        if self.output.capacity() < padded_bytes {
            // Growing would copy the previous body. The slack spares a new buffer for a slightly larger one.
            self.output = Vec::with_capacity(padded_bytes + max_bytes / 8);
        }
        if codec == Codec::Snappy {
            if self.output.len() < padded_bytes {
                self.output.resize(padded_bytes, 0);
            }
            snappy::decode(body, &mut self.output[..padded_bytes])
                .map_err(|cause| Error::Snappy(cause.to_owned()))?;
            return Ok(&self.output[..max_bytes]);
        }
        if matches!(codec, Codec::SizedGzip | Codec::UnsizedGzip) {
            self.output.clear();
            return match MultiGzDecoder::new(body).take(max_bytes as u64 + 1).read_to_end(&mut self.output) {
                Ok(len) if len <= max_bytes => Ok(&self.output),
                Ok(_) if codec == Codec::UnsizedGzip => Err(Error::TooLarge { limit_bytes: max_bytes }),
                Ok(_) => Err(Error::Gzip("it holds more than its last bytes say".to_owned())),
                Err(cause) => Err(Error::Gzip(cause.to_string())),
            };
        }
        // This writes into the spare capacity, so pages that the body does not need stay untouched.
        let result = self.zstd.get_or_insert_with(DCtx::create).decompress(&mut self.output, body);
        match result.map_err(zstd_error) {
            Ok(len) if len <= max_bytes => Ok(&self.output[..len]),
            Ok(_) => Err(Error::TooLarge { limit_bytes: max_bytes }),
            Err(Error::Zstd(ZSTD_OUTPUT_FULL)) if codec == Codec::UnsizedZstd => {
                Err(Error::TooLarge { limit_bytes: max_bytes })
            }
            Err(error) => Err(error),
        }
    }

    /// The size of the buffer that it keeps.
    pub fn capacity_bytes(&self) -> usize {
        self.output.capacity()
    }
}

fn snappy_error(error: snap::Error) -> Error {
    Error::Snappy(error.to_string())
}

fn zstd_error(code: zstd_safe::ErrorCode) -> Error {
    Error::Zstd(zstd_safe::get_error_name(code))
}
