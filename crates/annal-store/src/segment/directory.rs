//! A page of a segment's data directory: up to 64 slices, in order of track and time.
//!
//! A page starts with the offset of its first slice in the data area (varint). Slices lie there back to
//! back, each as its own time column, if it has one, and then its values. Each entry is:
//!
//! | field   | encoding                                                                           |
//! |---------|------------------------------------------------------------------------------------|
//! | flags   | 1 byte. Bits 0-1: how far the track is past the previous entry's, 3 if further. Bits 2-3: its clock is 0 the previous entry's, 1 an earlier entry's, 2 new and shared, 3 new and its own. Bit 4: it has a summary. Bit 5: its values are those of an earlier slice. Bit 6: a [waymark](super::waymarks) lies before it |
//! | waymark | if any: its length (varint)                                                        |
//! | track   | if further: by how much (varint)                                                   |
//! | clock   | if an earlier entry's: that entry's index (1 byte). If new: the first time less the previous entry's, and the last less the first (nanos each), the count and the time column's length (varints), and for a shared column that is not empty its offset among the shared clocks (varint) |
//! | values  | their length; for an earlier slice's, then how far before this slice's place they start (varints) |
//! | summary | if any: its length (varint) and [bytes](super::summary)                            |
//!
//! Evenly spaced times have an empty time column.

use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_codec::{MAX_SLICE_SAMPLES, Malformed};
use annal_model::{TimeRange, Timestamp};

use crate::file::Extent;
use crate::ids::Track;

pub(super) const PAGE_ENTRIES: usize = 64;

const FAR_TRACK: u8 = 3;
const PREVIOUS_CLOCK: u8 = 0;
const EARLIER_CLOCK: u8 = 1 << 2;
const SHARED_CLOCK: u8 = 2 << 2;
const OWN_CLOCK: u8 = 3 << 2;
const CLOCK_BITS: u8 = 3 << 2;
const HAS_SUMMARY: u8 = 1 << 4;
const EARLIER_VALUES: u8 = 1 << 5;
const AFTER_WAYMARK: u8 = 1 << 6;

/// The times of a slice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Clock {
    pub span: TimeRange,
    pub count: u16,
    /// Whether the column lies among the shared clocks, from whose start its offset then counts.
    pub shared: bool,
    pub column: Extent,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub track: Track,
    pub clock: Clock,
    pub values: Extent,
    /// Whether the values lie with an earlier slice.
    pub shares_values: bool,
    /// Empty if the slice has no summary.
    pub summary: Extent,
}

#[derive(Default)]
pub(super) struct PageBuilder {
    pub bytes: Vec<u8>,
    clocks: Vec<Clock>,
    track: Track,
    /// Where the last slice ends.
    end_offset: u64,
}

impl PageBuilder {
    pub fn len(&self) -> usize {
        self.clocks.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.clocks.clear();
        self.track = Track(0);
    }

    /// `place` is where the slice's own values lie, or would lie.
    pub fn add(&mut self, track: Track, clock: Clock, values: Extent, place: u64, summary: &[u8]) {
        let out = &mut self.bytes;
        let start = if clock.shared { place } else { clock.column.offset };
        if self.clocks.is_empty() {
            put_varint(out, start);
            self.end_offset = start;
        }
        let waymark_bytes = start - std::mem::replace(&mut self.end_offset, place.max(values.end()));
        let track_step = track.0 - std::mem::replace(&mut self.track, track).0;
        let earlier = self.clocks.iter().rposition(|other| *other == clock);
        let clock_form = match earlier {
            Some(index) if index + 1 == self.clocks.len() => PREVIOUS_CLOCK,
            Some(_) => EARLIER_CLOCK,
            None if clock.shared => SHARED_CLOCK,
            None => OWN_CLOCK,
        };
        out.push(
            track_step.min(FAR_TRACK.into()) as u8
                | clock_form
                | if summary.is_empty() { 0 } else { HAS_SUMMARY }
                | if values.offset == place { 0 } else { EARLIER_VALUES }
                | if waymark_bytes == 0 { 0 } else { AFTER_WAYMARK },
        );
        if waymark_bytes > 0 {
            put_varint(out, waymark_bytes);
        }
        if track_step >= FAR_TRACK.into() {
            put_varint(out, track_step);
        }
        match earlier {
            Some(index) => out.extend((clock_form == EARLIER_CLOCK).then_some(index as u8)),
            None => {
                put_nanos(
                    out,
                    clock.span.first.0.wrapping_sub(self.clocks.last().map_or(0, |last| last.span.first.0)),
                );
                put_nanos(out, clock.span.last.0.wrapping_sub(clock.span.first.0));
                put_varint(out, clock.count.into());
                put_varint(out, clock.column.len);
                if clock.shared && clock.column.len > 0 {
                    put_varint(out, clock.column.offset);
                }
            }
        }
        put_varint(out, values.len);
        if values.offset != place {
            put_varint(out, place - values.offset);
        }
        if !summary.is_empty() {
            put_bytes(out, summary);
        }
        self.clocks.push(clock);
    }
}

/// Replaces `entries` with those of the page that lies at `page_offset`.
pub(super) fn decode_page(page: &[u8], page_offset: u64, entries: &mut Vec<Entry>) -> Result<(), Malformed> {
    entries.clear();
    let mut reader = Reader::new(page);
    let (mut data_offset, mut track) = (reader.varint()?, 0u64);
    let mut next_data = |len| {
        let extent = Extent { offset: data_offset, len };
        data_offset = extent.end();
        extent
    };
    let invalid = || Malformed("a directory entry has an invalid clock");
    while !reader.is_empty() {
        let flags = reader.byte()?;
        if flags & AFTER_WAYMARK != 0 {
            next_data(reader.varint()?);
        }
        track = track.wrapping_add(match flags & FAR_TRACK {
            FAR_TRACK => reader.varint()?,
            step => step.into(),
        });
        let clock = match flags & CLOCK_BITS {
            PREVIOUS_CLOCK => entries.last().ok_or_else(invalid)?.clock,
            EARLIER_CLOCK => entries.get(usize::from(reader.byte()?)).ok_or_else(invalid)?.clock,
            form => {
                let first =
                    entries.last().map_or(0, |last| last.clock.span.first.0).wrapping_add(reader.nanos()?);
                let span = TimeRange {
                    first: Timestamp(first),
                    last: Timestamp(first.wrapping_add(reader.nanos()?)),
                };
                let (count, len, shared) = (reader.varint()?, reader.varint()?, form == SHARED_CLOCK);
                if span.is_empty() || !(1..=MAX_SLICE_SAMPLES as u64).contains(&count) {
                    return Err(invalid());
                }
                let column = match (shared, len) {
                    (true, 0) => Extent::default(),
                    (true, _) => Extent { offset: reader.varint()?, len },
                    (false, _) => next_data(len),
                };
                Clock { span, count: count as u16, shared, column }
            }
        };
        let (len, shares_values) = (reader.varint()?, flags & EARLIER_VALUES != 0);
        let values = if shares_values {
            Extent { offset: next_data(0).offset.wrapping_sub(reader.varint()?), len }
        } else {
            next_data(len)
        };
        let len = if flags & HAS_SUMMARY == 0 { 0 } else { reader.bytes()?.len() as u64 };
        let summary = Extent { offset: page_offset + (page.len() - reader.rest().len()) as u64 - len, len };
        entries.push(Entry { track: Track(track), clock, values, shares_values, summary });
    }
    Ok(())
}
