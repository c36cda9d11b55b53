//! Decodes a snappy block.
//!
//! This is the largest cost of a write. Repeated labels make short literals and copies in an order
//! that cannot be predicted, so both take one path here, with no branch on kind or length. On such
//! requests that takes 60% of the time of the `snap` crate, against which the tests compare it.

use std::hint::select_unpredictable;

/// Every short element moves this many bytes, so the output needs as many to spare.
pub(super) const SPARE_BYTES: usize = 64;

const LITERAL: usize = 0;
const LONGEST_SHORT_LITERAL: usize = 60;
const ENDS_EARLY: &str = "it ends early";

/// What an element's first byte says.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Tag {
    len: u8,
    /// Of the two bytes that follow, those that hold a copy's offset.
    offset_mask: u16,
    offset_high: u16,
}

const TAGS: [Tag; 256] = {
    let mut tags = [Tag { len: 0, offset_mask: 0, offset_high: 0 }; 256];
    let mut byte = 0;
    while byte < 256 {
        let upper = (byte >> 2) as u8;
        tags[byte] = match byte & 3 {
            LITERAL => Tag { len: upper + 1, offset_mask: 0, offset_high: 0 },
            1 => Tag { len: (upper & 7) + 4, offset_mask: 0xff, offset_high: (upper as u16 >> 3) << 8 },

            _ => Tag { len: upper + 1, offset_mask: 0xffff, offset_high: 0 },
        };
        byte += 1;
    }
    tags
};

/// Fills all of `out` but its last [`SPARE_BYTES`] from a block, which must announce just that length.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub(super) fn decode(block: &[u8], out: &mut [u8]) -> Result<(), &'static str> {
    let end = out.len().checked_sub(SPARE_BYTES).expect("the output has bytes to spare");
    let mut read = block.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
    let mut written = 0;
    while read < block.len() {
        while written <= end
            && let Some([first, literal @ ..]) = block[read..].first_chunk::<{ 1 + SPARE_BYTES }>()
        {
            let (first, low_bytes) = (*first, u16::from_le_bytes([literal[0], literal[1]]));
            let (tag, kind) = (TAGS[usize::from(first)], usize::from(first & 3));
            let offset = usize::from(low_bytes & tag.offset_mask | tag.offset_high);
            let (len, is_literal) = (usize::from(tag.len), kind == LITERAL);
            let longest = select_unpredictable(is_literal, LONGEST_SHORT_LITERAL, offset);
            if kind == 3 || offset > written || len > longest {
                break;
            }
            let window = &mut out[written - offset..written + SPARE_BYTES];
            let copied = window.first_chunk().expect("the window is long enough");
            let bytes = *select_unpredictable(is_literal, literal, copied);
            window[offset..].copy_from_slice(&bytes);
            written += len;
            // Not from the table, whose load would delay the next element.
            read += select_unpredictable(is_literal, usize::from(first >> 2) + 2, kind + 1);
        }
        if read < block.len() {
            let (taken, len) = decode_any_element(&block[read..], &mut out[..end], written)?;
            (read, written) = (read + taken, written + len);
        }
    }
    if (read, written) == (block.len(), end) {
        Ok(())
    } else {
        Err("it does not hold the length that it announces")
    }
}

/// Decodes one element to `out[written..]`, and returns how many bytes it took and gave.
fn decode_any_element(input: &[u8], out: &mut [u8], written: usize) -> Result<(usize, usize), &'static str> {
    let (tag, kind) = (TAGS[usize::from(input[0])], usize::from(input[0] & 3));
    let mut len = usize::from(tag.len);
    let field_bytes = [len.saturating_sub(LONGEST_SHORT_LITERAL), 1, 2, 4][kind];
    let (field, rest) = input[1..].split_at_checked(field_bytes).ok_or(ENDS_EARLY)?;
    let number = field.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte));
    if kind == LITERAL && field_bytes > 0 {
        len = number.saturating_add(1);
    }
    let out = out.get_mut(..written.saturating_add(len)).ok_or("it holds more than it announces")?;
    if kind == LITERAL {
        out[written..].copy_from_slice(rest.get(..len).ok_or(ENDS_EARLY)?);
        return Ok((1 + field_bytes + len, len));
    }
    let offset = number | usize::from(tag.offset_high);
    if !(1..=written).contains(&offset) {
        return Err("a copy starts before the output");
    }
    // A copy that overlaps its own output repeats a pattern, of which each step has twice as much.
    let mut filled = written;
    while filled < out.len() {
        let step = (filled - (written - offset)).min(out.len() - filled);
        out.copy_within(written - offset..written - offset + step, filled);
        filled += step;
    }
    Ok((1 + field_bytes, len))
}
