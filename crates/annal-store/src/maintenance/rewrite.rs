//! Turns heads or segments into new segments. Workers merge and encode runs of tracks on all cores,
//! and the caller writes what they make in order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};

use annal_codec::{Effort, Encoder, MAX_SLICE_SAMPLES};
use annal_model::{Attribute, Counts, Kind, ObjectBody, Samples, TimeRange, Timestamp, Value};
use parking_lot::Mutex;

use super::placement::Placer;
use crate::error::{Error, Result};
use crate::file::{Access, Files};
use crate::ids::{FileId, IdSet, Track};
use crate::object::{ObjectSeries, long_text};
use crate::pack::{Holdings, Upload};
use crate::read::{Merger, Run, Sources};
use crate::retention::Grouped;
use crate::segment::{EncodedSlice, Segment, SegmentMeta, SegmentWriter, Summary};

/// A slice of text, histograms or objects ends once they take about this much.
const MAX_SLICE_BYTES: usize = 256 << 10;
const MAX_SLICE_OBJECTS: usize = 512;
const PARCEL_BYTES: usize = 256 << 10;
const MAX_TRACKS_A_TURN: usize = 4096;
const MAX_WORKERS: usize = 8;

pub(super) struct Rewrite<'a> {
    pub files: &'a Arc<Files>,
    pub sources: Sources,
    /// The tracks of each retention group, which gets outputs of its own.
    pub groups: Grouped,
    /// Where each output after the first starts.
    pub cuts: Vec<Timestamp>,
    pub meta: SegmentMeta,
    pub replaces: Vec<FileId>,
    pub object_series: &'a ObjectSeries,
    /// If values are to move to their side of the threshold: where the large ones go.
    pub upload: Option<Mutex<Upload>>,
    pub seed: u64,
    pub cancelled: &'a AtomicBool,
}

/// Encoded slices on their way to the writer.
#[derive(Default)]
struct Parcel {
    slices: Vec<Packed>,
    bytes: Vec<u8>,
    ends_turn: bool,
}

struct Packed {
    track: Track,
    span: TimeRange,
    count: u16,
    /// Of the time column, the values and the summary, which follow one another in the parcel.
    lengths: [u32; 3],
    /// If it has text or objects.
    holdings: Option<Box<Holdings>>,
}

impl Rewrite<'_> {
    pub fn run(&self) -> Result<Vec<Arc<Segment>>> {
        let mut outputs = Vec::new();
        for (group, tracks) in &self.groups {
            outputs.extend(self.run_group(SegmentMeta { retention_group: *group, ..self.meta }, tracks)?);
        }
        Ok(outputs)
    }

    fn run_group(&self, meta: SegmentMeta, tracks: &IdSet) -> Result<Vec<Arc<Segment>>> {
        let create = || SegmentWriter::create(self.files, meta, &self.replaces, tracks, self.seed);
        let tracks: Vec<u64> = tracks.iter().collect();
        let cores = crate::cores().min(if self.upload.is_some() { 1 } else { MAX_WORKERS });
        let turns: Vec<&[u64]> =
            tracks.chunks((tracks.len() / (cores * 16)).clamp(1, MAX_TRACKS_A_TURN)).collect();
        let workers = cores.min(turns.len());
        let mut writers: Vec<Option<SegmentWriter>> = (0..=self.cuts.len()).map(|_| None).collect();
        std::thread::scope(|scope| {
            let start_worker = |worker| {
                let (sender, receiver) = sync_channel(4);
                let turns = turns[worker..].iter().copied().step_by(workers);
                scope.spawn(move || {
                    // Writes may be waiting for a flush, but never for a merge.
                    if !self.replaces.is_empty() {
                        crate::lower_thread_priority(crate::Priority::Merge);
                    }
                    self.encode(turns, &sender).or_else(|error| sender.send(Err(error)))
                });
                receiver
            };
            let receivers: Vec<_> = (0..workers).map(start_worker).collect();
            for receiver in receivers.iter().cycle().take(turns.len()) {
                loop {
                    let parcel = receiver.recv().expect("a worker ends each turn or sends an error")?;
                    self.write(&parcel, create, &mut writers)?;
                    if parcel.ends_turn {
                        break;
                    }
                }
            }
            Ok(())
        })?;
        writers.into_iter().flatten().map(|writer| writer.finish().map(Arc::new)).collect()
    }

    fn write(
        &self,
        parcel: &Parcel,
        create: impl Fn() -> Result<SegmentWriter>,
        writers: &mut [Option<SegmentWriter>],
    ) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::Closed);
        }
        let mut bytes = &parcel.bytes[..];
        for &Packed { track, span, count, lengths, ref holdings } in &parcel.slices {
            let [times, values, summary] = lengths
                .map(|length| bytes.split_off(..length as usize).expect("the parcel holds its slices"));
            let writer = match &mut writers[self.cuts.partition_point(|&cut| cut <= span.first)] {
                Some(writer) => writer,
                none => none.insert(create()?),
            };
            holdings.iter().for_each(|holdings| writer.holdings.add_all(holdings));
            writer.add(&EncodedSlice { track, span, count, times, values, summary })?;
        }
        Ok(())
    }

    fn encode<'t>(
        &self,
        turns: impl Iterator<Item = &'t [u64]>,
        sender: &SyncSender<Result<Parcel>>,
    ) -> Result<()> {
        let mut merger = Merger::new(&self.sources, Access::Sequential);
        let mut slicer = Slicer {
            cuts: &self.cuts,
            placer: Placer {
                sources: &self.sources,
                upload: self.upload.as_ref(),
                buffer: Default::default(),
            },
            object_series: self.object_series,
            largest_inline_bytes: self
                .sources
                .segments
                .iter()
                .map(|it| it.holdings.largest_inline_bytes)
                .max()
                .unwrap_or(0),
            effort: self.meta.effort,
            encoder: Encoder::new(self.meta.effort),
            sender,
            parcel: Parcel::default(),
            pending: Samples::default(),
            spare: Samples::default(),
            last_times: Vec::new(),
            last_time_column: Vec::new(),
        };
        for turn in turns {
            for track in turn.iter().copied().map(Track) {
                merger.scan(track, TimeRange::ALL, |run| slicer.add(track, run))?;
                slicer.cut(track, true)?;
            }
            slicer.send(true)?;
        }
        Ok(())
    }
}

/// Cuts one track after another into slices.
struct Slicer<'a> {
    cuts: &'a [Timestamp],
    placer: Placer<'a>,
    object_series: &'a ObjectSeries,
    /// Bounds the text in slices that are copied unread.
    largest_inline_bytes: u64,
    effort: Effort,
    encoder: Encoder,
    sender: &'a SyncSender<Result<Parcel>>,
    parcel: Parcel,
    pending: Samples,
    spare: Samples,
    /// Neighbouring tracks usually have the same times, which are then encoded once.
    last_times: Vec<Timestamp>,
    last_time_column: Vec<u8>,
}

impl Slicer<'_> {
    fn add(&mut self, track: Track, run: Run<'_, '_>) -> Result<()> {
        let (span, count) = (run.span(), run.count());
        let stays_as_it_is = run.stored().is_some_and(|(effort, bytes)| {
            let full = count >= MAX_SLICE_SAMPLES / 4 * 3 || bytes as usize >= MAX_SLICE_BYTES / 2;
            full && (effort == Effort::Small || self.effort == Effort::Fast) && self.cuts.is_empty()
        });
        if stays_as_it_is && self.placer.upload.is_none() && !self.object_series.contains(track) {
            self.cut(track, true)?;
            let lengths = run.copy_stored(&mut self.parcel.bytes)?;
            let holdings =
                (self.largest_inline_bytes > 0).then(|| Holdings::inline_up_to(self.largest_inline_bytes));
            return self.pack(track, span, count, lengths, holdings);
        }
        run.append_stored(&mut self.pending)?;
        self.cut(track, false)
    }

    /// Encodes the pending samples. Unless `all`, it keeps a last slice that more could join.
    fn cut(&mut self, track: Track, all: bool) -> Result<()> {
        let mut start = 0;
        while start < self.pending.len() {
            let end = self.slice_end(start);
            if end == self.pending.len() && !all {
                break;
            }
            self.encode(track, start..end)?;
            start = end;
        }
        if start > 0 {
            self.spare.clear();
            self.spare.extend_from(&self.pending, start..self.pending.len());
            std::mem::swap(&mut self.pending, &mut self.spare);
        }
        Ok(())
    }

    fn slice_end(&self, start: usize) -> usize {
        let times = &self.pending.times()[start..self.pending.len().min(start + MAX_SLICE_SAMPLES)];
        let next_cut = self.cuts.get(self.cuts.partition_point(|&cut| cut <= times[0]));
        let end = start + next_cut.map_or(times.len(), |&cut| times.partition_point(|&time| time < cut));
        if self.pending.compounds().is_empty() {
            return end;
        }
        let inline_limit_bytes =
            self.placer.upload.map_or(0, |upload| upload.lock().threshold_bytes() as u64);
        let mut bytes = 0;
        let last = (start..end).find(|&row| {
            bytes +=
                self.pending.compound(row).map_or(0, |value| approximate_bytes(value, inline_limit_bytes));
            bytes >= MAX_SLICE_BYTES
        });
        last.map_or(end, |row| row + 1)
    }

    fn encode(&mut self, track: Track, rows: Range<usize>) -> Result<()> {
        let has_bytes = |row| matches!(self.pending.tag(row).kind, Kind::Text | Kind::Object);
        let needs_placing = !self.pending.compounds().is_empty() && rows.clone().any(has_bytes);
        let (placed, holdings) = needs_placing
            .then(|| self.placer.place(track.series(), &self.pending, rows.clone()))
            .transpose()?
            .unzip();
        if self.placer.upload.is_some() && holdings.as_ref().is_some_and(|it| !it.packs.is_empty()) {
            self.object_series.add(&IdSet::from([track.0]));
        }
        let (samples, rows) =
            placed.as_ref().map_or((&self.pending, rows), |placed| (placed, 0..placed.len()));
        let (times, out) = (&samples.times()[rows.clone()], &mut self.parcel.bytes);
        if bytemuck::cast_slice::<_, i64>(times) != bytemuck::cast_slice::<_, i64>(&self.last_times) {
            times.clone_into(&mut self.last_times);
            self.last_time_column.clear();
            self.encoder.times(times, &mut self.last_time_column);
        }
        out.extend_from_slice(&self.last_time_column);
        let values_start = out.len();
        self.encoder.values(samples, rows.clone(), out);
        let values_end = out.len();
        if Summary::is_worth_it(times.len(), values_end - values_start) {
            Summary::encode(samples, rows, out);
        }
        let lengths = [self.last_time_column.len(), values_end - values_start, out.len() - values_end];
        self.pack(
            track,
            TimeRange { first: times[0], last: times[times.len() - 1] },
            times.len(),
            lengths,
            holdings,
        )
    }

    fn pack(
        &mut self,
        track: Track,
        span: TimeRange,
        count: usize,
        lengths: [usize; 3],
        holdings: Option<Holdings>,
    ) -> Result<()> {
        self.parcel.slices.push(Packed {
            track,
            span,
            count: count as u16,
            lengths: lengths.map(|length| length as u32),
            holdings: holdings.map(Box::new),
        });
        let bytes = self.parcel.bytes.len() + self.parcel.slices.len() * size_of::<Packed>();
        if bytes >= PARCEL_BYTES { self.send(false) } else { Ok(()) }
    }

    fn send(&mut self, ends_turn: bool) -> Result<()> {
        self.sender
            .send(Ok(Parcel { ends_turn, ..std::mem::take(&mut self.parcel) }))
            .map_err(|_| Error::Closed)
    }
}

/// Objects in packs up to `inline_limit_bytes` are about to join the slice.
fn approximate_bytes(value: &Value, inline_limit_bytes: u64) -> usize {
    if let Some(text) = long_text(value) {
        return text.size_bytes() as usize;
    }
    match value {
        Value::Text(text) => text.len(),
        Value::Exemplar(exemplar) => exemplar.labels.encoded().len(),
        Value::Histogram(histogram) => match &histogram.counts {
            Counts::Int(counts) => 2 * (counts.positive.len() + counts.negative.len()),
            Counts::Float(counts) => 4 * (counts.positive.len() + counts.negative.len()),
        },
        Value::Object(object) => {
            let is_apart = matches!(object.body, ObjectBody::Packed { size_bytes, .. } if size_bytes > inline_limit_bytes);
            let text_bytes = |attribute: &(String, Attribute)| {
                if let Attribute::Text(text) = &attribute.1 { text.len() } else { 8 }
            };
            // Fetching one object decodes the columns of its whole slice, but reads no other's bytes.
            object.attributes.iter().map(text_bytes).sum::<usize>().max(MAX_SLICE_BYTES / MAX_SLICE_OBJECTS)
                + if is_apart { 0 } else { object.body.size_bytes() as usize / 16 }
        }
        _ => 0,
    }
}
