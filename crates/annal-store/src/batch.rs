//! The samples of one write, and their form in the log.
//!
//! | field   | encoding                                                                  |
//! |---------|---------------------------------------------------------------------------|
//! | count   | varint                                                                    |
//! | keys    | runs: a number of rows (varint), and by how much track (zigzag) and time (nanos) change at each |
//! | kind    | one byte: the scalar kind of every row, 254 for various scalars, or 255   |
//! | values  | a quality (varint) and 8 bytes a row; after 254, a kind (one byte) a row, runs of a number of rows and a quality (varints), and 8 bytes a row; after 255, a quality and a value a row |

use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_nanos, put_signed, put_value, put_varint};
use annal_model::{Exemplar, Kind, Quality, Samples, Tag, Timestamp, Value};

use crate::ids::{SeriesId, Track};

const SCALARS: u8 = 254;
const MIXED: u8 = 255;

/// Samples of any series, in any order, that are stored all or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) tracks: Vec<Track>,
    pub(crate) samples: Samples,
}

impl Batch {
    /// Takes samples, none an exemplar, that lie in runs: each a series, with the row after its last.
    pub fn from_runs(runs: impl Iterator<Item = (SeriesId, usize)>, samples: Samples) -> Self {
        let mut tracks = Vec::with_capacity(samples.len());
        runs.for_each(|(series, end)| tracks.resize(end, Track::samples(series)));
        assert_eq!(tracks.len(), samples.len(), "the runs cover the samples");
        Self { tracks, samples }
    }

    /// Adds a sample.
    #[inline]
    pub fn push(&mut self, series: SeriesId, time: Timestamp, value: Value, quality: Quality) {
        let exemplar = value.kind() == Kind::Exemplar;
        self.tracks.push(if exemplar { Track::exemplars(series) } else { Track::samples(series) });
        self.samples.push(time, value, quality);
    }

    /// Adds a Good float.
    #[inline]
    pub fn push_float(&mut self, series: SeriesId, time: Timestamp, value: f64) {
        self.tracks.push(Track::samples(series));
        self.samples.push_float(time, value);
    }

    /// Adds a scalar, given its [`Value::scalar_bits`].
    #[inline(always)]
    pub fn push_scalar(&mut self, series: SeriesId, time: Timestamp, bits: u64, tag: Tag) {
        self.tracks.push(Track::samples(series));
        self.samples.push_scalar(time, bits, tag);
    }

    /// Adds samples of one series, none of which is an exemplar.
    pub fn extend(&mut self, series: SeriesId, samples: &Samples) {
        self.tracks.resize(self.tracks.len() + samples.len(), Track::samples(series));
        self.samples.extend_from(samples, 0..samples.len());
    }

    /// Adds an exemplar. It replaces only another exemplar at its time, never a sample.
    pub fn push_exemplar(&mut self, series: SeriesId, time: Timestamp, exemplar: Exemplar) {
        self.push(series, time, Value::Exemplar(Arc::new(exemplar)), Quality::GOOD);
    }

    /// The number of samples and exemplars.
    pub fn len(&self) -> usize {
        self.tracks.len()
    }

    /// How many of its rows are histograms, and how many are exemplars.
    pub fn histograms_and_exemplars(&self) -> [u64; 2] {
        let count =
            |kind| self.samples.compounds().iter().filter(|value| value.kind() == kind).count() as u64;
        [Kind::Histogram, Kind::Exemplar].map(count)
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.tracks.is_empty()
    }

    /// Empties it and keeps the memory.
    pub fn clear(&mut self) {
        self.tracks.clear();
        self.samples.clear();
    }

    /// Appends it to `out`.
    pub(crate) fn encode(&self, mut out: Vec<u8>) -> Vec<u8> {
        out.reserve(self.len() * 12 + 32);
        put_varint(&mut out, self.len() as u64);
        let (mut previous, mut step, mut run) = ((0, 0), (0, 0), 0);
        let mut end_run = |(track_step, time_step): (u64, i64), run: u64| {
            if run > 0 {
                put_varint(&mut out, run);
                put_signed(&mut out, track_step as i64);
                put_nanos(&mut out, time_step);
            }
        };
        for (&Track(track), &Timestamp(time)) in self.tracks.iter().zip(self.samples.times()) {
            let next_step = (track.wrapping_sub(previous.0), time.wrapping_sub(previous.1));
            if next_step != step {
                end_run(step, run);
                (step, run) = (next_step, 0);
            }
            (previous, run) = ((track, time), run + 1);
        }
        end_run(step, run);
        match self.samples.common_tag().filter(|tag| tag.kind.is_scalar()) {
            Some(tag) => {
                out.push(tag.kind as u8);
                put_varint(&mut out, tag.quality.0.into());
                put_words(&mut out, self.samples.bits());
            }
            None if self.samples.compounds().is_empty() => {
                out.push(SCALARS);
                out.extend(self.samples.tags().iter().map(|tag| tag.kind as u8));
                for run in self.samples.tags().chunk_by(|a, b| a.quality == b.quality) {
                    put_varint(&mut out, run.len() as u64);
                    put_varint(&mut out, run[0].quality.0.into());
                }
                put_words(&mut out, self.samples.bits());
            }
            None => {
                out.push(MIXED);
                for sample in self.samples.iter() {
                    put_varint(&mut out, sample.quality.0.into());
                    put_value(&mut out, &sample.value);
                }
            }
        }
        out
    }

    /// Replaces the content with what [`Self::encode`] gave. `times` is scratch space.
    pub(crate) fn decode(&mut self, bytes: &[u8], times: &mut Vec<Timestamp>) -> Result<(), Malformed> {
        self.clear();
        times.clear();
        let mut reader = Reader::new(bytes);
        let count = reader.count()?;
        let (mut track, mut time) = (0u64, 0i64);
        while times.len() < count {
            let (run, track_step, time_step) = (reader.varint()?, reader.signed()?, reader.nanos()?);
            if run > (count - times.len()) as u64 {
                return Err(Malformed("a batch has more keys than rows"));
            }
            self.tracks.extend((0..run).map(|_| {
                track = track.wrapping_add_signed(track_step);
                Track(track)
            }));
            times.extend((0..run).map(|_| {
                time = time.wrapping_add(time_step);
                Timestamp(time)
            }));
        }
        let kind = reader.byte()?;
        if kind == MIXED {
            for &time in times.iter() {
                let quality = Quality(reader.varint()? as u32);
                self.samples.push(time, reader.value()?, quality);
            }
            return Ok(());
        }
        let fill = |reader: &mut Reader, all_times: &mut Vec<Timestamp>, bits: &mut Vec<u64>| {
            all_times.extend_from_slice(times);
            bits.extend(reader.take(count * 8)?.as_chunks().0.iter().copied().map(u64::from_le_bytes));
            Ok(())
        };
        if kind != SCALARS {
            let tag = Tag { kind: scalar_kind(kind)?, quality: Quality(reader.varint()? as u32) };
            return self.samples.extend_scalars(tag, |times, bits| fill(&mut reader, times, bits));
        }
        let (mut kinds, mut tags) = (reader.take(count)?, Vec::with_capacity(count));
        kinds.iter().max().map(|&kind| scalar_kind(kind)).transpose()?;
        while !kinds.is_empty() {
            let run = kinds
                .split_off(..reader.count()?)
                .ok_or(Malformed("a batch has more qualities than rows"))?;
            let quality = Quality(reader.varint()? as u32);
            tags.extend(run.iter().map(|&kind| Tag { kind: Kind::ALL[usize::from(kind)], quality }));
        }
        self.samples.extend_scalars(Tag::default(), |times, bits| fill(&mut reader, times, bits))?;
        self.samples.retag_scalars(tags);
        Ok(())
    }

    /// Keeps the rows whose series and time pass. It asks once about each.
    pub fn retain(&mut self, mut keep: impl FnMut(SeriesId, Timestamp) -> bool) {
        let mut keys = self.tracks.iter().zip(self.samples.times());
        let Some(first_out) = keys.position(|(track, &time)| !keep(track.series(), time)) else { return };
        let all = std::mem::take(self);
        for (row, (track, sample)) in all.tracks.iter().zip(all.samples.iter()).enumerate() {
            if row < first_out || row > first_out && keep(track.series(), sample.time) {
                self.push(track.series(), sample.time, sample.value, sample.quality);
            }
        }
    }
}

fn put_words(out: &mut Vec<u8>, words: &[u64]) {
    let start = out.len();
    out.resize(start + 8 * words.len(), 0);
    out[start..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(words)
        .for_each(|(bytes, word)| *bytes = word.to_le_bytes());
}

fn scalar_kind(number: u8) -> Result<Kind, Malformed> {
    let kind = Kind::ALL.get(usize::from(number)).filter(|kind| kind.is_scalar());
    kind.copied().ok_or(Malformed("a batch has an unknown kind"))
}
