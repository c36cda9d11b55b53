//! A delete, which hides samples until compaction has removed them.
//!
//! Stored, in the log and in a segment's header, as the first and last time (nanos each) and then
//! the [set](crate::ids) of tracks. The record around it holds its sequence number.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos};
use annal_model::{TimeRange, Timestamp};

use crate::ids::{IdSet, Sequence, put_id_set, stored_ids};

#[derive(Debug)]
pub(crate) struct Tombstone {
    pub sequence: Sequence,
    pub range: TimeRange,
    pub tracks: IdSet,
}

impl Tombstone {
    pub fn encode(range: TimeRange, tracks: IdSet) -> Vec<u8> {
        let mut out = Vec::new();
        put_range(&mut out, range);
        put_id_set(&mut out, tracks);
        out
    }

    pub fn decode(sequence: Sequence, bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        Ok(Self { sequence, range: read_range(&mut reader)?, tracks: stored_ids(reader.rest())? })
    }

    /// Whether it may hide samples in `span`, from which the deletes up to `clean_through` are gone.
    pub fn reaches(&self, span: TimeRange, clean_through: Sequence) -> bool {
        self.sequence > clean_through && self.range.overlaps(span)
    }
}

pub(crate) fn put_range(out: &mut Vec<u8>, range: TimeRange) {
    put_nanos(out, range.first.0);
    put_nanos(out, range.last.0);
}

pub(crate) fn read_range(reader: &mut Reader<'_>) -> Result<TimeRange, Malformed> {
    Ok(TimeRange { first: Timestamp(reader.nanos()?), last: Timestamp(reader.nanos()?) })
}
