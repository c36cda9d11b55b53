//! Turns bytes into pieces of text that end where a row does.

use std::io::Read;
use std::ops::Range;

use encoding_rs::{DecoderResult, Encoding};
use memchr::{memchr_iter, memrchr2};

use super::Emit;
use crate::error::{Result, unreadable};

const MAX_ROW_BYTES: usize = 16 << 20;

pub fn read(
    bytes: &mut dyn Read,
    encoding: &'static Encoding,
    piece_bytes: usize,
    cut: impl Fn(&str) -> usize,
    emit: Emit<(String, Range<u64>)>,
) -> Result<()> {
    let (mut decoder, mut line) = (encoding.new_decoder(), 1);
    let (mut raw, mut text) = (Vec::with_capacity(piece_bytes), String::new());
    loop {
        raw.clear();
        let is_last = bytes
            .take(piece_bytes as u64)
            .read_to_end(&mut raw)
            .map_err(|cause| unreadable!("it breaks off after line {line}: {cause}"))?
            < piece_bytes;
        text.reserve(
            decoder.max_utf8_buffer_length_without_replacement(raw.len()).expect("a piece is small"),
        );
        if decoder.decode_to_string_without_replacement(&raw, &mut text, is_last).0
            != DecoderResult::InputEmpty
        {
            let (line, name) = (line + count_lines(&text), decoder.encoding().name());
            return Err(unreadable!(
                "line {line} is not {name}; give the file's encoding, as in --encoding windows-1252"
            ));
        }
        let rest = text.split_off(if is_last { text.len() } else { cut(&text) });
        let (piece, first_line) = (std::mem::replace(&mut text, rest), line);
        line += count_lines(&piece);
        if text.len() > MAX_ROW_BYTES {
            return Err(unreadable!(
                "line {line} is over the limit of 16 MiB, or opens a quote that is not closed"
            ));
        }
        if !piece.is_empty() && emit((piece, first_line..line)).is_break() || is_last {
            return Ok(());
        }
    }
}

/// The length of the lines that have ended. A last CR does not count, since an LF may follow it.
pub fn whole_lines(text: &str) -> usize {
    memrchr2(b'\n', b'\r', text.strip_suffix('\r').unwrap_or(text).as_bytes()).map_or(0, |end| end + 1)
}

/// The number of line ends: LF, CR, or both.
pub fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n')).count();
    (memchr_iter(b'\n', bytes).count() + lone_returns) as u64
}
