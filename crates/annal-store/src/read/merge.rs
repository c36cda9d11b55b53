//! Joins a track's slices and chunks into one timeline. Last-write-wins, deletes and expiry happen here,
//! and only here: queries, flushes and compactions all read through it.

use std::sync::Arc;

use annal_codec::Decoder;
use annal_model::{Samples, TimeRange, Timestamp};
use parking_lot::RwLock;

use super::mounted::{MountSources, Mounts};
use super::run::{Inner, Run};
use crate::error::{Error, Result};
use crate::file::{Access, Extent};
use crate::head::{ClosedChunk, Head};
use crate::ids::{Sequence, Track};
use crate::pack::Packs;
use crate::retention::{Expiry, Floors};
use crate::segment::{Direction, Entry, Header, Segment, Segments, SliceReader};
use crate::tombstone::Tombstone;

/// Segments share this many readers, so that memory does not grow with their number.
const MAX_SLICE_READERS: usize = 32;

/// Among far files, a forward scan looks ahead by at least this many slices.
const MIN_FAR_SLICES: usize = 64;
/// Less comes with the first read anyway. More takes longer than a request, and summaries may make it needless.
const PREFETCHED_BYTES: std::ops::Range<u64> = 8 << 10..1 << 20;

/// Everything that a read draws on. Segments and heads are oldest first, so a later one wins.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub segments: Arc<Segments>,
    pub packs: Arc<Packs>,
    pub heads: Vec<Arc<RwLock<Head>>>,
    pub tombstones: Vec<Arc<Tombstone>>,
    /// Without it, nothing has expired.
    pub expiry: Option<Arc<Expiry>>,
    /// In order of name. A store that has any has nothing of its own.
    pub mounts: Vec<MountSources>,
    /// If these are a mount's: what names it in an object's body.
    pub mark: u64,
}

struct Piece {
    span: TimeRange,
    /// A piece of higher rank was written later.
    rank: usize,
    clean_through: Sequence,
    content: Content,
}

enum Content {
    Slice {
        segment: usize,
        entry: Entry,
    },
    Chunk {
        head: usize,
        chunk: ClosedChunk,
    },
    /// Already decoded, since it may grow as soon as the head's lock is released.
    OpenChunk {
        head: usize,
    },
}

/// A decoded piece whose rows from `next_row` on are still to be given out.
struct Opened {
    rank: usize,
    samples: Samples,
    next_row: usize,
}

/// The index and the header of the segment that a reader last served.
type HeldHeader = (usize, Arc<Header>);

pub(super) struct Loader<'a> {
    pub sources: &'a Sources,
    slice_readers: Vec<(SliceReader, Option<HeldHeader>)>,
    decoder: Decoder,
}

pub(crate) struct Merger<'a> {
    loader: Loader<'a>,
    /// Whether a slice that nothing overlaps is given out undecoded even if some rows must be left out.
    pub(super) gives_whole_slices: bool,
    /// Where samples that it knows nothing of may follow those of a scan.
    pub(super) others_start: Option<Timestamp>,
    floors: Option<Floors<'a>>,
    mounts: Option<Box<Mounts<'a>>>,
    track: Track,
    pieces: Vec<Piece>,
    tombstones: Vec<&'a Tombstone>,
    open_chunks: Vec<Samples>,
    opened: Vec<Opened>,
    spare: Vec<Samples>,
    merged: Samples,
}

impl<'a> Loader<'a> {
    #[inline]
    pub fn reader(&mut self, index: usize) -> Result<(&mut SliceReader, &'a Segment, &Header, &mut Decoder)> {
        let (segment, (reader, held)) =
            (&self.sources.segments[index], &mut self.slice_readers[index % MAX_SLICE_READERS]);
        if held.as_ref().is_none_or(|held| held.0 != index) {
            *held = Some((index, segment.header()?));
        }
        let (_, header) = held.as_ref().expect("it was just read");
        Ok((reader, segment, header, &mut self.decoder))
    }

    pub fn decode(&mut self, segment: usize, entry: &Entry, out: &mut Samples) -> Result<()> {
        let (reader, segment, header, decoder) = self.reader(segment)?;
        reader.decode(segment, header, entry, decoder, out)
    }
}

/// Whether fetching its slices in bulk may save requests. The bytes of objects among them are seldom all wanted.
fn is_far(segment: &Segment) -> bool {
    !segment.holdings.has_bodies && segment.file.files.disk.has_far_files()
}

/// One track's slices follow one another, so one request fetches them all.
fn prefetch(segment: &Segment, pieces: &[Piece]) -> Result<()> {
    let mut own = pieces.iter().filter_map(|piece| match &piece.content {
        Content::Slice { entry, .. } if !entry.shares_values => Some(entry),
        _ => None,
    });
    let Some((first, last)) = own.next().zip(own.next_back()) else { return Ok(()) };
    let offset = if first.clock.shared { first.values.offset } else { first.clock.column.offset };
    let len = last.values.end().saturating_sub(offset);
    if PREFETCHED_BYTES.contains(&len) { segment.file.prefetch(Extent { offset, len }) } else { Ok(()) }
}

impl<'a> Merger<'a> {
    pub fn new(sources: &'a Sources, access: Access) -> Self {
        let readers = sources.segments.len().min(MAX_SLICE_READERS);
        let slice_readers = (0..readers).map(|_| (SliceReader::new(access), None)).collect();
        Self {
            loader: Loader { sources, slice_readers, decoder: Decoder::default() },
            gives_whole_slices: false,
            others_start: None,
            floors: sources.expiry.as_deref().map(Floors::new),
            mounts: Mounts::new(sources, access),
            track: Track(0),
            pieces: Vec::new(),
            tombstones: Vec::new(),
            open_chunks: vec![Samples::default(); sources.heads.len()],
            opened: Vec::new(),
            spare: Vec::new(),
            merged: Samples::default(),
        }
    }

    #[inline]
    fn unexpired(&mut self, track: Track, range: TimeRange) -> Result<TimeRange> {
        self.floors.as_mut().map_or(Ok(range), |floors| floors.clamp(track, range))
    }

    fn collect(&mut self, track: Track, range: TimeRange) -> Result<()> {
        let (sources, pieces) = (self.loader.sources, &mut self.pieces);
        pieces.clear();
        self.track = track;
        self.spare.extend(self.opened.drain(..).map(|opened| opened.samples));
        for index in sources.segments.overlapping(range, Direction::Forward) {
            let (reader, segment, header, _) = self.loader.reader(index)?;
            if header.tracks.contains(track.0) {
                let first = pieces.len();
                reader.find(segment, header, track, range, |&entry| {
                    let (span, clean_through) = (entry.clock.span, segment.meta.clean_through);
                    pieces.push(Piece {
                        span,
                        rank: index,
                        clean_through,
                        content: Content::Slice { segment: index, entry },
                    });
                    true
                })?;
                if pieces.len() > first + 1 && is_far(segment) {
                    prefetch(segment, &pieces[first..])?;
                }
            }
        }
        let mut add = |span, clean_through, content| {
            pieces.push(Piece { span, rank: sources.segments.len() + pieces.len(), clean_through, content })
        };
        for (index, (head, open_chunk)) in sources.heads.iter().zip(&mut self.open_chunks).enumerate() {
            let head = head.read();
            for chunk in head.closed_chunks(track).iter().filter(|chunk| chunk.span.overlaps(range)) {
                add(chunk.span, chunk.clean_through, Content::Chunk { head: index, chunk: *chunk });
            }
            head.read_open_chunk(track, range, open_chunk);
            if let (Some(&first), Some(&last)) = (open_chunk.times().first(), open_chunk.times().last()) {
                add(TimeRange { first, last }, head.last_sequence, Content::OpenChunk { head: index });
            }
        }
        self.tombstones.clear();
        self.tombstones
            .extend(sources.tombstones.iter().map(|it| &**it).filter(|it| it.tracks.contains(track.0)));
        // A piece that is deleted whole is not read, so that deleting is a way past a damaged one.
        pieces.retain(|piece| {
            let wanted = piece.span.intersection(range);
            let hides =
                |it: &&Tombstone| it.reaches(wanted, piece.clean_through) && it.covers_track(track, wanted);
            !wanted.is_empty() && !self.tombstones.iter().any(hides)
        });
        pieces.sort_by_key(|piece| piece.span.first);
        Ok(())
    }

    /// Visits the track's samples in `range`, in order of time.
    pub fn scan<E: From<Error>>(
        &mut self,
        track: Track,
        range: TimeRange,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_keeping(track, range, range, visit)
    }

    /// Visits the pieces that overlap `range`, cut to `kept`.
    pub fn scan_keeping<E: From<Error>>(
        &mut self,
        track: Track,
        range: TimeRange,
        kept: TimeRange,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_any(track, range, Some(kept), visit)
    }

    /// Like [`Self::scan`], with all of the samples in one run.
    pub fn scan_as_one<E: From<Error>>(
        &mut self,
        track: Track,
        range: TimeRange,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan_any(track, range, None, visit)
    }

    #[inline]
    fn scan_any<E: From<Error>>(
        &mut self,
        track: Track,
        range: TimeRange,
        kept: Option<TimeRange>,
        visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        match &mut self.mounts {
            Some(mounts) => mounts.scan(track, range, kept, self.gives_whole_slices, visit),
            None => self.scan_own(track, range, kept, visit),
        }
    }

    /// Leaves the mounts out. Without `kept`, all of the samples come in one run.
    pub(super) fn scan_own<E: From<Error>>(
        &mut self,
        track: Track,
        asked: TimeRange,
        kept: Option<TimeRange>,
        mut visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let range = self.unexpired(track, asked)?;
        self.collect(track, range)?;
        if kept.is_some() || self.pieces.len() <= 1 {
            return self.give_out(kept.filter(|_| range == asked).unwrap_or(range), visit);
        }
        (0..self.pieces.len()).try_for_each(|index| self.open(index, range))?;
        self.give_out_before(None, &mut visit)
    }

    /// The start of `range`, as seen in this direction, up to where no source has more than `slices` pieces of the
    /// track, and one at most going backward. Gives nothing if none has any.
    pub fn next_stretch(
        &mut self,
        track: Track,
        range: TimeRange,
        direction: Direction,
        slices: usize,
    ) -> Result<Option<TimeRange>> {
        if let Some(mounts) = &mut self.mounts {
            return mounts.next_stretch(track, range, direction, slices);
        }
        let (sources, mut stretch) = (self.loader.sources, None::<TimeRange>);
        // Going backward, the floor is not worth finding until it may have been reached.
        let is_clear =
            |expiry: &Expiry| direction == Direction::Backward && range.last >= expiry.latest_cutoff;
        let range = if sources.expiry.as_deref().is_none_or(is_clear) {
            range
        } else {
            self.unexpired(track, range)?
        };
        if range.is_empty() {
            return Ok(None);
        }
        let up_to = |stretch: Option<TimeRange>, piece: TimeRange| {
            let rest = TimeRange { first: Timestamp::MIN, last: direction.orient(piece).last };
            Some(stretch.unwrap_or(range).intersection(direction.orient(rest)))
        };
        for head in
            sources.heads.iter().map(|head| head.read()).filter(|head| head.census.span.overlaps(range))
        {
            let open = head.open_chunk_spans(track).into_iter().flatten();
            for span in head.closed_chunks(track).iter().map(|chunk| chunk.span).chain(open) {
                if span.overlaps(stretch.unwrap_or(range)) {
                    // Going forward, chunks are opened only as they are reached, so they need not end a stretch.
                    stretch =
                        if direction == Direction::Forward { Some(range) } else { up_to(stretch, span) };
                }
            }
        }
        let mut is_first = true;
        for index in sources.segments.overlapping(range, direction) {
            let within = stretch.unwrap_or(range);
            if !sources.segments[index].meta.span.overlaps(within) {
                break;
            }
            let (reader, segment, header, _) = self.loader.reader(index)?;
            let (mut count, mut span) = (0, None);
            let slices = if is_far(segment) { slices.max(MIN_FAR_SLICES) } else { slices };
            if !header.tracks.contains(track.0) {
                continue;
            } else if direction == Direction::Backward {
                (count, span) = (slices, reader.last_span(segment, header, track, within)?);
            } else {
                reader.find(segment, header, track, within, |entry| {
                    (count, span) = (count + 1, Some(entry.clock.span));
                    count < slices
                })?;
            }
            if let Some(span) = span.filter(|_| std::mem::take(&mut is_first) || count == slices) {
                stretch = up_to(stretch, span);
            }
        }
        Ok(stretch)
    }

    fn give_out<E: From<Error>>(
        &mut self,
        kept: TimeRange,
        mut visit: impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        for index in 0..self.pieces.len() {
            let piece = &self.pieces[index];
            let next_start = self.pieces.get(index + 1).map(|next| next.span.first);
            let alone = self.opened.is_empty() && next_start.is_none_or(|start| start > piece.span.last);
            let is_in_piece = |it: &&Tombstone| it.reaches_track(self.track, piece.span, piece.clean_through);
            if let Content::Slice { segment, entry } = &piece.content
                && alone
                && (self.gives_whole_slices
                    || (kept.covers(piece.span) && !self.tombstones.iter().any(is_in_piece)))
            {
                let (loader, tombstones) = (&mut self.loader, &self.tombstones[..]);
                let next_start = next_start.or(self.others_start);
                visit(Run(Inner::Slice { loader, segment: *segment, entry, next_start, kept, tombstones }))?;
                continue;
            }
            self.open(index, kept)?;
            self.give_out_before(next_start, &mut visit)?;
        }
        Ok(())
    }

    fn open(&mut self, index: usize, range: TimeRange) -> Result<()> {
        let (piece, mut samples) = (&self.pieces[index], self.spare.pop().unwrap_or_default());
        samples.clear();
        match &piece.content {
            Content::Slice { segment, entry } => self.loader.decode(*segment, entry, &mut samples)?,
            Content::Chunk { head, chunk } => {
                self.loader.sources.heads[*head].read().read_closed_chunk(chunk, &mut samples)
            }
            Content::OpenChunk { head } => std::mem::swap(&mut samples, &mut self.open_chunks[*head]),
        }
        for tombstone in
            self.tombstones.iter().filter(|it| it.reaches_track(self.track, piece.span, piece.clean_through))
        {
            tombstone.apply(self.track, &mut samples);
        }
        let rows = if range.covers(piece.span) { 0..samples.len() } else { samples.rows_in(range) };
        samples.truncate(rows.end);
        let place = self.opened.partition_point(|other| other.rank < piece.rank);
        self.opened.insert(place, Opened { rank: piece.rank, samples, next_row: rows.start });
        Ok(())
    }

    /// Gives out the rows before `end`, which no unopened piece can overlap.
    fn give_out_before<E>(
        &mut self,
        end: Option<Timestamp>,
        visit: &mut impl FnMut(Run<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let take_rows = |opened: &mut Opened| {
            let times = opened.samples.times();
            let end_row =
                end.map_or(times.len(), |end| times.partition_point(|&time| time < end)).max(opened.next_row);
            std::mem::replace(&mut opened.next_row, end_row)..end_row
        };
        let (samples, rows) = if let [only] = &mut self.opened[..] {
            let rows = take_rows(only);
            (&only.samples, rows)
        } else {
            self.merged.clear();
            for opened in &mut self.opened {
                let rows = take_rows(opened);
                self.merged.extend_from(&opened.samples, rows);
            }
            self.merged.sort_keeping_last();
            (&self.merged, 0..self.merged.len())
        };
        if !rows.is_empty() {
            visit(Run(Inner::Decoded(samples, rows, self.loader.sources)))?;
        }
        let finished = self.opened.extract_if(.., |opened| opened.next_row == opened.samples.len());
        self.spare.extend(finished.map(|opened| opened.samples));
        Ok(())
    }
}
