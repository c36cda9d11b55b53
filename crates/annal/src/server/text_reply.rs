//! The body of a text reply, in gzip if the client accepts that.
//!
//! Each piece is deflated on its own and ends on a byte boundary. Any thread can so make a piece, and the
//! pieces still form one gzip member, which is all that some clients read.

use std::cell::RefCell;
use std::io;
use std::mem::replace;

use axum::http::{HeaderMap, header};
use flate2::{Compress, Compression, Crc, FlushCompress};

use super::streaming::ReplyWriter;

pub const PIECE_BYTES: usize = 256 << 10;
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Identity,
    Gzip,
}

pub struct Piece {
    bytes: Vec<u8>,
    /// Of the text.
    checksum: Crc,
}

impl Encoding {
    pub fn accepted(headers: &HeaderMap) -> Self {
        let lists = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
        let is_gzip = |coding: &str| {
            let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
            let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse().ok());
            name.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
        };
        if lists.flat_map(|list| list.split(',')).any(is_gzip) { Self::Gzip } else { Self::Identity }
    }

    /// Empties `text` into a piece.
    pub fn piece(self, text: &mut Vec<u8>) -> Piece {
        thread_local! {
            static DEFLATE: RefCell<Compress> = RefCell::new(Compress::new(Compression::fast(), false));
        }
        let mut checksum = Crc::new();
        if self == Self::Identity {
            // With less room, the next piece would be copied as it grew.
            let next = Vec::with_capacity(text.capacity().min(2 * PIECE_BYTES));
            return Piece { bytes: replace(text, next), checksum };
        }
        checksum.update(text);
        // The fastest level spends at most nine bits on a byte.
        let mut bytes = Vec::with_capacity(text.len() + text.len() / 7 + 64);
        DEFLATE.with_borrow_mut(|deflate| {
            deflate.reset();
            deflate
                .compress_vec(text, &mut bytes, FlushCompress::Sync)
                .expect("deflating in memory succeeds");
        });
        assert!(bytes.len() < bytes.capacity(), "a deflated piece outgrew its bound");
        text.clear();
        Piece { bytes, checksum }
    }
}

pub struct TextReply<'a> {
    /// What has yet to go out. Append to it, and call [`Self::send_if_full`] now and then.
    pub text: Vec<u8>,
    pub encoding: Encoding,
    pub out: &'a mut ReplyWriter,
    checksum: Crc,
}

impl<'a> TextReply<'a> {
    pub fn new(out: &'a mut ReplyWriter, content_type: &'static str, encoding: Encoding) -> io::Result<Self> {
        if content_type != "application/json" {
            out.warnings.clear();
        }
        out.set_header("content-type", content_type);
        out.set_header("x-content-type-options", "nosniff");
        out.set_header("vary", "Accept-Encoding");
        if encoding == Encoding::Gzip {
            out.set_header("content-encoding", "gzip");
            out.write_owned(GZIP_HEADER.into())?;
        }
        Ok(Self { text: Vec::with_capacity(4096), encoding, out, checksum: Crc::new() })
    }

    pub fn put(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    pub fn send_if_full(&mut self) -> io::Result<()> {
        if self.text.len() >= PIECE_BYTES { self.send_text() } else { Ok(()) }
    }

    /// Appends a piece that was made elsewhere.
    pub fn send_piece(&mut self, piece: Piece) -> io::Result<()> {
        self.send_text()?;
        self.send(piece)
    }

    /// The request's warnings become the last field of JSON, unless they have been taken.
    pub fn finish(mut self) -> io::Result<()> {
        if !self.out.warnings.is_empty() && self.text.pop_if(|byte| *byte == b'}').is_some() {
            self.put(&format!(r#","warnings":{}}}"#, serde_json::json!(self.out.warnings)));
        }
        self.send_text()?;
        if self.encoding == Encoding::Gzip {
            let [sum, length] = [self.checksum.sum(), self.checksum.amount()].map(u32::to_le_bytes);
            self.out.write_owned([&EMPTY_LAST_BLOCK[..], &sum, &length].concat())?;
        }
        Ok(())
    }

    fn send_text(&mut self) -> io::Result<()> {
        if self.text.is_empty() {
            return Ok(());
        }
        let piece = self.encoding.piece(&mut self.text);
        self.send(piece)
    }

    fn send(&mut self, piece: Piece) -> io::Result<()> {
        if self.encoding == Encoding::Gzip {
            self.checksum.combine(&piece.checksum);
        }
        self.out.write_owned(piece.bytes)
    }
}
