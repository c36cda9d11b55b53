//! Tells a segment's sound samples from its lost ones, and can copy the sound ones to a new segment.

use std::collections::BTreeSet;

use annal_codec::{Decoder, Encoder};
use annal_model::{ObjectBody, Sample, Samples, TimeRange, Timestamp, Value};
use bytes::Bytes;

use super::Examination;
use crate::error::{Result, unless_damaged};
use crate::file::{Access, Extent, ReadBuffer};
use crate::ids::Track;
use crate::object::with_body;
use crate::pack::{Holdings, Owned, Reference};
use crate::segment::{EncodedSlice, Entry, Header, Segment, SegmentWriter, SliceReader, Summary};

/// Samples whose later values are lost. They must not show in their place.
pub(super) type Replaced = BTreeSet<(Track, Timestamp)>;

pub(super) struct Lost {
    pub track: Track,
    pub span: TimeRange,
    pub count: Option<u64>,
    /// Those of the samples, if they are known and an older segment may have them too.
    pub times: Vec<Timestamp>,
}

#[derive(Default)]
pub(super) struct Sifted {
    pub is_unreadable: bool,
    /// Whether its slices had to be found by their waymarks.
    pub has_lost_header: bool,
    pub lost: Vec<Lost>,
    pub references: u64,
    /// Whether an object is missing from a pack that is sound, or that is not listed.
    pub has_dangling_references: bool,
    /// Its sound objects in packs that must be rewritten.
    pub to_move: Vec<Owned>,
    pub has_replaced_samples: bool,
}

pub(super) struct Sifter<'a> {
    examination: &'a Examination,
    segment: &'a Segment,
    replaced: &'a Replaced,
    writer: Option<&'a mut SegmentWriter>,
    /// Whether it must read every byte, and not only follow references.
    reads_all: bool,
    has_older: bool,
    reader: SliceReader,
    decoder: Decoder,
    bodies: ReadBuffer,
    sifted: Sifted,
}

impl<'a> Sifter<'a> {
    pub fn sift(
        examination: &'a Examination,
        segment: &'a Segment,
        replaced: &'a Replaced,
        writer: Option<&'a mut SegmentWriter>,
    ) -> Result<Sifted> {
        let reads_all = writer.is_some() || examination.is_beyond_mending(&segment.file);
        if !reads_all && segment.holdings.packs.is_empty() {
            return Ok(Sifted::default());
        }
        let Some(header) = segment.surviving_header()? else {
            return Ok(Sifted { is_unreadable: true, ..Sifted::default() });
        };
        let mut sifter = Self {
            examination,
            segment,
            replaced,
            writer,
            reads_all,
            has_older: reads_all && examination.older_than(segment).next().is_some(),
            reader: SliceReader::new(Access::Sequential),
            decoder: Decoder::default(),
            bodies: ReadBuffer::default(),
            sifted: Sifted { has_lost_header: header.is_stand_in(), ..Sifted::default() },
        };
        let pages = segment.each_slice(&header, |entry| sifter.slice(&header, entry))?;
        let unlisted =
            pages.into_iter().map(|(track, span)| Lost { track, span, count: None, times: Vec::new() });
        sifter.sifted.lost.extend(unlisted);
        Ok(sifter.sifted)
    }

    fn slice(&mut self, header: &Header, entry: &Entry) -> Result<()> {
        let (track, span) = (entry.track, entry.clock.span);
        // A waymark has no summaries, so they are made anew.
        let needs_rows = header.is_stand_in()
            || self.examination.contents.manifest.object_series.contains(track.0)
            || self.replaced.range((track, span.first)..=(track, span.last)).next().is_some();
        let read = match (needs_rows, self.reads_all) {
            (true, _) => self.by_row(header, entry),
            (false, true) => self.as_it_is(header, entry),
            (false, false) => Ok(()),
        };
        if unless_damaged(read)?.is_none() {
            let clock = Entry { values: Extent::default(), ..*entry };
            let opened =
                self.has_older.then(|| self.reader.open(self.segment, header, &clock, &mut self.decoder));
            let times = opened.and_then(Result::ok).map_or(Vec::new(), |opened| opened.0.to_vec());
            self.sifted.lost.push(Lost { track, span, count: Some(entry.clock.count.into()), times });
        }
        Ok(())
    }

    fn as_it_is(&mut self, header: &Header, entry: &Entry) -> Result<()> {
        let mut bytes = Vec::new();
        let [times, values, _] = self.reader.copy(self.segment, header, entry, &mut bytes)?;
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let (times, rest) = bytes.split_at(times);
        let (values, summary) = rest.split_at(values);
        writer.holdings.add_all(&Holdings::inline_up_to(self.segment.holdings.largest_inline_bytes));
        let (track, span, count) = (entry.track, entry.clock.span, entry.clock.count);
        writer.add(&EncodedSlice { track, span, count, times, values, summary })
    }

    fn by_row(&mut self, header: &Header, entry: &Entry) -> Result<()> {
        let (track, [mut all, mut kept]) = (entry.track, <[Samples; 2]>::default());
        self.reader.decode(self.segment, header, entry, &mut self.decoder, &mut all)?;
        for Sample { time, value, quality } in all.iter() {
            if self.replaced.contains(&(track, time)) {
                self.sifted.has_replaced_samples = true;
            } else if let Some(value) = self.if_whole(track, time, value)? {
                kept.push(time, value, quality);
            } else {
                let span = TimeRange { first: time, last: time };
                self.sifted.lost.push(Lost { track, span, count: Some(1), times: vec![time] });
            }
        }
        let Some(writer) = self.writer.as_mut().filter(|_| !kept.is_empty()) else { return Ok(()) };
        let (mut encoder, [mut times, mut values, mut summary]) =
            (Encoder::new(self.segment.meta.effort), <[Vec<u8>; 3]>::default());
        encoder.times(kept.times(), &mut times);
        encoder.values(&kept, 0..kept.len(), &mut values);
        if entry.summary.len > 0 || (header.is_stand_in() && Summary::is_worth_it(kept.len(), values.len())) {
            Summary::encode(&kept, 0..kept.len(), &mut summary);
        }
        kept.iter().for_each(|sample| writer.holdings.add(&sample.value));
        let (span, count) = (TimeRange::spanning(kept.times()), kept.len() as u16);
        writer.add(&EncodedSlice { track, span, count, times: &times, values: &values, summary: &summary })
    }

    /// The value as it is to be stored, unless it is an object whose bytes are lost.
    fn if_whole(&mut self, track: Track, time: Timestamp, value: Value) -> Result<Option<Value>> {
        let Value::Object(object) = &value else { return Ok(Some(value)) };
        if let Some(reference) = Reference::of(&object.body) {
            let owned = Owned { reference, series: track.series(), time };
            return Ok(self.examination.follow(owned, &mut self.sifted).then_some(value));
        }
        match object.body {
            ObjectBody::Sliced { offset, size_bytes: len, .. } if self.reads_all => {
                let read =
                    self.segment.file.read(Extent { offset, len }, Access::Sequential, &mut self.bodies);
                let inline = |bytes| with_body(object, ObjectBody::Inline(Bytes::copy_from_slice(bytes)));
                Ok(unless_damaged(read)?.map(inline))
            }
            _ => Ok(Some(value)),
        }
    }
}
