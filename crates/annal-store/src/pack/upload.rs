//! Streams the objects of one write into packs.

use std::sync::Arc;

use annal_model::{ObjectBody, TimeRange, Timestamp};
use crc_fast::{CrcAlgorithm::Crc32Iscsi, Digest};
use twox_hash::XxHash3_128;

use super::appender::Buffer;
use super::format::{self, Directory, PIECE_BYTES, STRETCH_BYTES};
use super::pool::{OpenPack, Pool, Shelf, Use};
use super::{Fill, Owned, Pack, Reference};
use crate::error::{Error, Result};
use crate::ids::SeriesId;
use crate::retention::Keep;
use crate::shared::Shared;

/// The size of the largest object.
pub const MAX_OBJECT_BYTES: u64 = 16 << 30;
/// Objects of further shelves share the last pack.
const MAX_RUNS: usize = 8;

/// The pack id in a body that only its upload can find.
const UNPLACED: u64 = 0;

/// The bytes of the objects of one [write](crate::Store::write_with), one object after another, in constant
/// memory. Dropping it leaves nothing behind.
pub struct Upload {
    pool: Arc<Pool>,
    runs: Vec<Run>,
    objects: Vec<Streamed>,
    keep: Keep,
    current: Current,
    failure: Option<Error>,
}

/// What goes into one pack.
struct Run {
    shelf: Shelf,
    buffer: Buffer,
    lease: Option<(OpenPack, Use)>,
    /// Including what is in the buffer.
    bytes: u64,
    object_bytes: u64,
    span: TimeRange,
    owned: Vec<Owned>,
}

struct Streamed {
    run: usize,
    /// From the start of the run.
    offset: u64,
    size_bytes: u64,
    hash: u128,
    is_claimed: bool,
}

#[derive(Default)]
struct Current {
    time: Timestamp,
    keep: Keep,
    is_known_large: bool,
    /// The bytes so far, while they may still fit a slice.
    small: Vec<u8>,
    large: Option<Box<Stream>>,
}

struct Stream {
    run: usize,
    offset: u64,
    size_bytes: u64,
    hasher: XxHash3_128,
    /// Of the pieces of the stretch at hand.
    checksums: Vec<Digest>,
}

impl Stream {
    fn stretch_room(&self) -> usize {
        if self.checksums.is_empty() {
            STRETCH_BYTES as usize
        } else {
            (self.size_bytes.wrapping_neg() % STRETCH_BYTES) as usize
        }
    }

    fn end_stretch(&mut self, run: &mut Run, key: u128) {
        let first = self.size_bytes.div_ceil(PIECE_BYTES) - self.checksums.len() as u64;
        for (digest, number) in self.checksums.drain(..).zip(first..) {
            run.push(&format::piece_checksum(digest.finalize() as u32, number, key));
        }
    }

    /// Goes a piece at a time, so that the copy, the checksum and the hash read it from the nearest cache.
    fn write(&mut self, run: &mut Run, pool: &Pool, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.stretch_room() == 0 {
                let pack = &run.leased(pool, Use::Streaming)?.0.pack;
                let key = format::place_key(pack.file.id.0, pack.fill().bytes + self.offset);
                self.end_stretch(run, key);
                run.drain(pool, Use::Streaming)?;
            } else if run.buffer.room() == 0 {
                run.drain(pool, Use::Streaming)?;
            }
            let in_piece = self.size_bytes % PIECE_BYTES;
            self.checksums.extend((in_piece == 0).then(|| Digest::new(Crc32Iscsi)));
            let len = bytes.len().min((PIECE_BYTES - in_piece) as usize).min(run.buffer.room());
            let part = bytes.split_off(..len).expect("it is no longer than the rest");
            self.checksums.last_mut().expect("each piece has a checksum").update(part);
            self.hasher.write(part);
            run.push(part);
            self.size_bytes += len as u64;
        }
        Ok(())
    }
}

impl Run {
    fn push(&mut self, bytes: &[u8]) {
        self.buffer.push(bytes);
        self.bytes += bytes.len() as u64;
    }

    fn leased(&mut self, pool: &Pool, purpose: Use) -> Result<(&mut OpenPack, &mut Buffer)> {
        let pack_bytes = self.lease.as_ref().map_or(0, |(open, _)| open.appender.size);
        pool.files.room.admit_to_pack(pack_bytes, self.buffer.bytes().len() as u64)?;
        let lease = match &mut self.lease {
            Some(lease) => lease,
            none => none.insert((pool.lease(self.shelf, purpose)?, purpose)),
        };
        Ok((&mut lease.0, &mut self.buffer))
    }

    fn drain(&mut self, pool: &Pool, purpose: Use) -> Result<()> {
        let (open, buffer) = self.leased(pool, purpose)?;
        open.appender.drain(&open.pack.file, buffer)
    }

    /// Ends it with its directory, and syncs it.
    fn finish(&mut self, shared: &Shared) -> Result<Arc<Pack>> {
        let (OpenPack { pack, appender, is_listed, .. }, _) =
            self.lease.as_mut().expect("placing an object takes a pack");
        let (before, buffer) = (pack.fill(), &mut self.buffer);
        let directory = Directory { offset: before.bytes + self.bytes, count: self.owned.len() as u64 };
        self.owned.sort();
        for &owned in &self.owned {
            appender.put(&pack.file, buffer, &format::entry(owned, owned.reference.ordinal))?;
        }
        let end = appender.size + buffer.bytes().len() as u64;
        appender.put(&pack.file, buffer, &format::trailer(before.bytes, directory, end))?;
        appender.drain(&pack.file, buffer)?;
        appender.sync(&pack.file)?;
        if !*is_listed {
            pack.file.sync_name()?;
            shared.commit_manifest(|manifest| manifest.packs.push(pack.clone()), |_| {})?;
            *is_listed = true;
        }
        let object_bytes = before.object_bytes + self.object_bytes;
        pack.grow_to(Fill { bytes: appender.size, object_bytes, span: before.span.hull(self.span) });
        Ok(pack.clone())
    }
}

fn instant(time: Timestamp) -> TimeRange {
    TimeRange { first: time, last: time }
}

impl Upload {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        Self {
            pool,
            runs: Vec::new(),
            objects: Vec::new(),
            keep: Keep::Forever,
            current: Current::default(),
            failure: None,
        }
    }

    /// Says how long the objects that [begin](Self::begin) from now on are kept, so that they share packs with their like.
    pub fn keep(&mut self, keep: Keep) {
        self.keep = keep;
    }

    /// Starts the next object. Knowing its size saves a copy of its start.
    pub fn begin(&mut self, time: Timestamp, size_hint: Option<u64>) {
        self.end();
        let is_known_large = size_hint.is_some_and(|size| size > self.threshold_bytes() as u64);
        self.current = Current { time, keep: self.keep, is_known_large, ..Current::default() };
    }

    /// How many more bytes [`Self::write`] takes without waiting for the disk.
    pub fn room(&self) -> usize {
        let Current { is_known_large, small, large, .. } = &self.current;
        if let Some(stream) = large {
            return stream.stretch_room().min(self.runs[stream.run].buffer.room());
        }
        let in_buffer = self.runs.get(self.run_index()).map_or(usize::MAX, |run| run.buffer.room());
        let in_slice = if *is_known_large { 0 } else { self.threshold_bytes() };
        in_buffer.min(STRETCH_BYTES as usize).max(in_slice) - small.len()
    }

    /// Adds to the object. After a failure, the upload can only be dropped.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let size_bytes = self.current.small.len() + bytes.len();
        let may_stay_small = self.current.large.is_none() && !self.current.is_known_large;
        if bytes.is_empty() || (may_stay_small && size_bytes <= self.threshold_bytes()) {
            self.current.small.extend_from_slice(bytes);
            return Ok(());
        }
        let small = std::mem::take(&mut self.current.small);
        self.stream(&small)
            .and_then(|()| self.stream(bytes))
            .inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Writes out what it has buffered for packs, but for less than a block each, and gives up that memory.
    /// After a failure, the upload can only be dropped.
    pub fn spill(&mut self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        for run in self.runs.iter_mut().filter(|run| run.buffer.is_grown()) {
            run.drain(&self.pool, Use::Streaming).inspect_err(|error| self.failure = Some(error.clone()))?;
            self.pool.keep_buffer(run.buffer.shrink());
        }
        Ok(())
    }

    /// Ends the object, and gives the body for its sample, which is good for one row of a write with this upload.
    pub fn end(&mut self) -> ObjectBody {
        let Current { time, small, large, .. } = std::mem::take(&mut self.current);
        let Some(mut stream) = large else { return ObjectBody::Inline(small.into()) };
        let (run, size_bytes, hash) =
            (&mut self.runs[stream.run], stream.size_bytes, stream.hasher.finish_128());
        stream.end_stretch(run, hash);
        (run.object_bytes, run.span) = (run.object_bytes + size_bytes, run.span.hull(instant(time)));
        self.objects.push(Streamed {
            run: stream.run,
            offset: stream.offset,
            size_bytes,
            hash,
            is_claimed: false,
        });
        ObjectBody::Packed { pack: UNPLACED, ordinal: self.objects.len() as u64 - 1, size_bytes, hash }
    }

    /// Adds a whole object.
    pub(crate) fn add(&mut self, time: Timestamp, bytes: &[u8]) -> Result<ObjectBody> {
        self.begin(time, Some(bytes.len() as u64));
        self.write(bytes).map(|()| self.end())
    }

    pub(crate) fn threshold_bytes(&self) -> usize {
        self.pool.options.object_threshold_bytes
    }

    fn shelf(&self) -> Shelf {
        Shelf::of(self.current.keep, self.current.time)
    }

    fn run_index(&self) -> usize {
        let shelf = self.shelf();
        self.runs.iter().position(|run| run.shelf == shelf).unwrap_or(self.runs.len().min(MAX_RUNS - 1))
    }

    fn stream(&mut self, bytes: &[u8]) -> Result<()> {
        let (run, shelf) = (self.run_index(), self.shelf());
        if run == self.runs.len() {
            let (buffer, span) = (self.pool.buffer(), TimeRange::EMPTY);
            self.runs.push(Run {
                shelf,
                buffer,
                lease: None,
                bytes: 0,
                object_bytes: 0,
                span,
                owned: Vec::new(),
            });
        }
        let offset = self.runs[run].bytes;
        let stream = self.current.large.get_or_insert_with(|| {
            Box::new(Stream { run, offset, size_bytes: 0, hasher: XxHash3_128::new(), checksums: Vec::new() })
        });
        if stream.size_bytes + bytes.len() as u64 > MAX_OBJECT_BYTES {
            return Err(Error::Invalid(format!(
                "an object is over the limit of {} GiB; split it",
                MAX_OBJECT_BYTES >> 30
            )));
        }
        stream.write(&mut self.runs[run], &self.pool, bytes)
    }

    /// Checks that a body is one of this upload's, and in no other row.
    pub(crate) fn claim(&mut self, body: &ObjectBody) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let object = Reference::of(body).filter(|it| it.pack == UNPLACED).and_then(|it| {
            let object = self.objects.get_mut(it.ordinal as usize)?;
            ((object.size_bytes, object.hash, object.is_claimed) == (it.size_bytes, it.hash, false))
                .then_some(object)
        });
        object.map(|object| object.is_claimed = true).ok_or_else(|| {
            Error::Invalid(
                "an object must bring its bytes, or have its own body from this write's upload".to_owned(),
            )
        })
    }

    /// Gives a claimed body its sample and its place in a pack.
    pub(crate) fn place(
        &mut self,
        unplaced: Reference,
        series: SeriesId,
        time: Timestamp,
    ) -> Result<ObjectBody> {
        let object = &self.objects[unplaced.ordinal as usize];
        let run = &mut self.runs[object.run];
        let pack = &run.leased(&self.pool, Use::Committing)?.0.pack;
        let reference =
            Reference { pack: pack.file.id.0, ordinal: pack.fill().bytes + object.offset, ..unplaced };
        run.owned.push(Owned { reference, series, time });
        run.span = run.span.hull(instant(time));
        Ok(reference.body())
    }

    /// Makes the placed objects durable, and gives their packs. Those stay open until this is dropped, which
    /// keeps compaction from them until the samples are committed.
    pub(crate) fn make_durable(&mut self, shared: &Shared) -> Result<Vec<Arc<Pack>>> {
        self.end();
        self.runs.iter_mut().filter(|run| !run.owned.is_empty()).map(|run| run.finish(shared)).collect()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        for run in self.runs.drain(..) {
            self.pool.keep_buffer(run.buffer);
            run.lease.into_iter().for_each(|(open, purpose)| self.pool.give_back(open, purpose));
        }
    }
}
