//! A delete, which hides samples until compaction has removed them.
//!
//! Stored, in the log and in a segment's header, as the first and last time (nanos each) and then
//! the [set](crate::ids) of tracks. The record around it holds its sequence number. A delete of single samples has
//! the times 1 s and 0, and then for each sample in order by how much its track (varint) and time (nanos) differ.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos, put_varint};
use annal_model::{Samples, TimeRange, Timestamp};

use crate::ids::{IdSet, Sequence, Track, put_id_set, stored_ids};

const SINGLE_SAMPLES: TimeRange = TimeRange { first: Timestamp(1_000_000_000), last: Timestamp(0) };

#[derive(Debug)]
pub(crate) struct Tombstone {
    pub sequence: Sequence,
    pub range: TimeRange,
    pub tracks: IdSet,
    /// If it hides only these, in order, and not all in the range.
    pub samples: Option<Vec<(Track, Timestamp)>>,
}

impl Tombstone {
    pub fn of_range(sequence: Sequence, range: TimeRange, tracks: IdSet) -> Self {
        Self { sequence, range, tracks, samples: None }
    }

    pub fn of_samples(sequence: Sequence, mut samples: Vec<(Track, Timestamp)>) -> Self {
        samples.sort_unstable();
        samples.dedup();
        let range = samples
            .iter()
            .fold(TimeRange::EMPTY, |all, &(_, time)| all.hull(TimeRange { first: time, last: time }));
        let tracks = samples.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0.0).collect();
        Self { sequence, range, tracks, samples: Some(samples) }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let Some(samples) = &self.samples else {
            put_range(&mut out, self.range);
            put_id_set(&mut out, self.tracks.clone());
            return out;
        };
        put_range(&mut out, SINGLE_SAMPLES);
        let mut previous = (0, 0);
        for &(Track(track), Timestamp(time)) in samples {
            put_varint(&mut out, track - previous.0);
            put_nanos(&mut out, time.wrapping_sub(previous.1));
            previous = (track, time);
        }
        out
    }

    pub fn decode(sequence: Sequence, bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let range = read_range(&mut reader)?;
        if range != SINGLE_SAMPLES {
            return Ok(Self::of_range(sequence, range, stored_ids(reader.rest())?));
        }
        let (mut samples, mut track, mut time) = (Vec::new(), 0u64, 0i64);
        while !reader.is_empty() {
            (track, time) = (track.wrapping_add(reader.varint()?), time.wrapping_add(reader.nanos()?));
            samples.push((Track(track), Timestamp(time)));
        }
        Ok(Self::of_samples(sequence, samples))
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.tracks.serialized_size() + self.samples.as_deref().map_or(0, size_of_val)
    }

    /// Whether it may hide samples in `span`, from which the deletes up to `clean_through` are gone.
    pub fn reaches(&self, span: TimeRange, clean_through: Sequence) -> bool {
        self.sequence > clean_through && self.range.overlaps(span)
    }

    /// Like [`Self::reaches`], but exact for one of its tracks.
    pub fn reaches_track(&self, track: Track, span: TimeRange, clean_through: Sequence) -> bool {
        self.reaches(span, clean_through)
            && self.samples_in(track, span).is_none_or(|samples| !samples.is_empty())
    }

    /// Whether it hides all that its tracks have in `span`.
    pub fn covers(&self, span: TimeRange) -> bool {
        self.samples.is_none() && self.range.covers(span)
    }

    /// Whether it hides all that one of its tracks has in `span`.
    pub fn covers_track(&self, track: Track, span: TimeRange) -> bool {
        self.covers(span)
            || (span.first == span.last && self.samples_in(track, span).is_some_and(|it| !it.is_empty()))
    }

    /// The single samples that it hides there, unless it hides a range.
    pub fn samples_in(&self, track: Track, span: TimeRange) -> Option<&[(Track, Timestamp)]> {
        let all = self.samples.as_deref()?;
        let rest = &all[all.partition_point(|&sample| sample < (track, span.first))..];
        Some(&rest[..rest.partition_point(|&sample| sample <= (track, span.last))])
    }

    /// Keeps those of `rows`, which ascend, whose times it does not hide in one of its tracks.
    pub fn sift(&self, track: Track, times: &[Timestamp], rows: &mut Vec<usize>) {
        let Some(mut hidden) = self.samples_in(track, TimeRange::spanning(times)) else {
            return rows.retain(|&row| !self.range.contains(times[row]));
        };
        rows.retain(|&row| {
            hidden = &hidden[hidden.iter().take_while(|sample| sample.1 < times[row]).count()..];
            hidden.first().is_none_or(|sample| sample.1 != times[row])
        });
    }

    /// Removes what it hides from samples of one of its tracks, which are in order of time.
    pub fn apply(&self, track: Track, samples: &mut Samples) {
        if self.samples.is_none() {
            return samples.remove(samples.rows_in(self.range));
        }
        let (all, mut rows) = (std::mem::take(samples), Vec::new());
        rows.extend(0..all.len());
        self.sift(track, all.times(), &mut rows);
        rows.chunk_by(|a, b| a + 1 == *b)
            .for_each(|run| samples.extend_from(&all, run[0]..run[0] + run.len()));
    }
}

pub(crate) fn put_range(out: &mut Vec<u8>, range: TimeRange) {
    put_nanos(out, range.first.0);
    put_nanos(out, range.last.0);
}

pub(crate) fn read_range(reader: &mut Reader<'_>) -> Result<TimeRange, Malformed> {
    Ok(TimeRange { first: Timestamp(reader.nanos()?), last: Timestamp(reader.nanos()?) })
}
