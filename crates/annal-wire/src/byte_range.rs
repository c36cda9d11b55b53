//! HTTP's `Range` header.

use std::ops::Range;

/// The one range that is asked for, which is empty if it lies outside. Several, or a malformed one, are ignored.
pub fn asked(header: &[u8], size_bytes: u64) -> Option<Range<u64>> {
    let ranges = http_range_header::parse_range_header(str::from_utf8(header).ok()?).ok()?;
    match ranges.validate(size_bytes).as_deref() {
        _ if ranges.len() > 1 => None,
        Ok([range]) => Some(*range.start()..range.end() + 1),
        Ok(_) => None,
        Err(_) => Some(0..0),
    }
}
