//! Group commit. The first writer to arrive leads: it logs and syncs everything that is waiting,
//! applies it to the head, and hands the lead to the first writer that came meanwhile.
//!
//! Invariants:
//! - A writer hears of success only after its record is both synced and readable.
//! - The leader takes the head before it lets go of the log, so commits reach the head in order
//!   while the next group is already being synced.
//! - A writer that gives up on a slow disk has left the queue, so nothing of its write is stored.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, ThreadId};
use std::time::Instant;

use annal_codec::Malformed;
use annal_codec::raw::Reader;
use annal_model::{TimeRange, Timestamp};
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::follow::Feed;
use crate::head::Head;
use crate::ids::{IdSet, Sequence};
use crate::log::{LogWriter, Record, RecordKind};
use crate::pack::{Fill, Packs};
use crate::shared::Shared;
use crate::stats::nanos_since;
use crate::tombstone::Tombstone;

const MAX_RECORD_BYTES: usize = 1 << 30;
/// A larger scratch batch is given back after use.
const KEPT_SCRATCH_ROWS: usize = 1 << 16;

pub(crate) struct Committer {
    pub log: Mutex<LogWriter>,
    /// The log file, and the offset in it, up to which every record is synced.
    pub durable_end: Mutex<(u64, u64)>,
    queue: Mutex<Queue>,
    scratch: Mutex<Scratch>,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Job>,
    has_leader: bool,
}

struct Job {
    /// `None` only waits for the catalog's changes.
    record: Option<(RecordKind, Vec<u8>)>,
    reply: SyncSender<Reply>,
    writer: ThreadId,
}

enum Reply {
    Lead,
    Done(Result<()>),
}

/// Where a record is decoded on its way to the head.
#[derive(Default)]
pub(crate) struct Scratch {
    batch: Batch,
    times: Vec<Timestamp>,
    /// A pack that a record named and the manifest does not.
    pub unknown_pack: Option<u64>,
}

/// The id of each pack that a write has added to, and how full that then was.
type Fills = Vec<(u64, Fill)>;

/// Parts the payload of a write into those and the encoded batch.
pub(crate) fn split_write(payload: &[u8], has_packs: bool) -> Result<(Fills, &[u8]), Malformed> {
    let mut reader = Reader::new(payload);
    let count = if has_packs { reader.count()? } else { 0 };
    let fills =
        (0..count).map(|_| Ok((reader.varint()?, Fill::decode(&mut reader)?))).collect::<Result<_, _>>()?;
    Ok((fills, reader.rest()))
}

impl Scratch {
    /// Applies a batch or a delete. `sift` may take rows out of a batch first.
    pub fn apply(
        &mut self,
        record: Record<'_>,
        head: &mut Head,
        packs: &Packs,
        sift: impl FnOnce(&mut Batch),
    ) -> Result<(), Malformed> {
        if record.kind == RecordKind::Delete {
            head.delete(Tombstone::decode(record.sequence, record.payload)?);
            return Ok(());
        }
        let (fills, rows) = split_write(record.payload, record.kind == RecordKind::Objects)?;
        for (id, fill) in fills {
            match packs.get(id) {
                Some(pack) => pack.grow_to(fill),
                None => self.unknown_pack = Some(id),
            }
        }
        self.batch.decode(rows, &mut self.times)?;
        sift(&mut self.batch);
        head.append(record.sequence, &self.batch);
        if record.kind == RecordKind::Objects {
            head.note_objects(&self.batch, packs);
        }
        if self.batch.len() > KEPT_SCRATCH_ROWS {
            (self.batch, self.times) = Default::default();
        }
        Ok(())
    }
}

impl Committer {
    pub fn new(log: LogWriter) -> Self {
        Self {
            durable_end: Mutex::new(log.end()),
            log: Mutex::new(log),
            queue: Mutex::default(),
            scratch: Mutex::default(),
        }
    }

    fn pass_the_lead(&self) {
        let mut queue = self.queue.lock();
        queue.has_leader = queue.waiting.first().is_some_and(|next| next.reply.send(Reply::Lead).is_ok());
    }
}

impl Shared {
    /// Returns once the record, and every change to the catalog before it, is durable and readable.
    pub fn commit(&self, record: Option<(RecordKind, Vec<u8>)>) -> Result<()> {
        self.commit_if(record, || true).map(drop)
    }

    pub fn commit_delete(&self, tombstone: &Tombstone) -> Result<()> {
        self.commit(Some((RecordKind::Delete, tombstone.encode())))
    }

    pub fn delete_range(&self, tracks: IdSet, range: TimeRange) -> Result<()> {
        self.commit_delete(&Tombstone::of_range(Sequence(0), range, tracks))
    }

    /// Like [`Self::commit`], if `is_wanted` holds at the moment when the record takes its place among the others.
    pub fn commit_if(
        &self,
        record: Option<(RecordKind, Vec<u8>)>,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<bool> {
        if let Some((_, payload)) = record.as_ref().filter(|record| record.1.len() > MAX_RECORD_BYTES) {
            let bytes = payload.len();
            return Err(Error::Invalid(format!(
                "one write of {bytes} bytes is over the limit of 1 GiB; split it"
            )));
        }
        let _call = self.begin_call()?;
        let _loan = match &record {
            Some((RecordKind::Batch | RecordKind::Objects, payload)) => {
                self.files.room.data.admit(payload.len() as u64).map(|()| None)?
            }
            _ => Some(self.borrow_room()),
        };
        let ((reply, replies), writer) = (sync_channel(1), thread::current().id());
        let mut queue = self.committer.queue.lock();
        if !is_wanted() {
            return Ok(false);
        }
        queue.waiting.push(Job { record, reply, writer });
        let mut leads = !std::mem::replace(&mut queue.has_leader, true);
        drop(queue);
        loop {
            if leads {
                self.lead();
            }
            let reply = match replies.recv_timeout(2 * self.options.tuning.stall) {
                Err(RecvTimeoutError::Timeout) => {
                    // The lead is passed under this lock.
                    let mut queue = self.committer.queue.lock();
                    let reply = replies.try_recv().ok();
                    if reply.is_none() && queue.waiting.extract_if(.., |job| job.writer == writer).count() > 0
                    {
                        return Err(Error::Overloaded);
                    }
                    reply
                }
                reply => Some(reply.map_err(|_| Error::Closed)?),
            };
            leads = match reply {
                Some(Reply::Done(result)) => return result.map(|()| true),
                reply => reply.is_some(),
            };
        }
    }

    fn lead(&self) {
        let mut log = self.committer.log.lock();
        let jobs = std::mem::take(&mut self.committer.queue.lock().waiting);
        let mut records = Vec::with_capacity(jobs.len());
        for (kind, payload) in jobs.iter().filter_map(|job| job.record.as_ref()) {
            log.last_sequence = Sequence::next(log.last_sequence);
            records.push(Record { kind: *kind, sequence: log.last_sequence, payload });
        }
        let logged = self.log_group(&mut log, &records);
        *self.committer.durable_end.lock() = log.end();
        let view = self.view();
        let mut head = view.active_head().write();
        drop(log);
        self.committer.pass_the_lead();
        if let Ok(log_bytes) = logged {
            let (mut scratch, bytes_before) = (self.committer.scratch.lock(), head.bytes());
            for &record in &records {
                scratch
                    .apply(record, &mut head, &view.packs, |batch| {
                        Feed::note(&self.feed, batch, self.options.feed_rows())
                    })
                    .expect("a record that was just encoded decodes");
            }
            self.journal.remember(&records);
            head.log_bytes += log_bytes;
            self.files.room.data.unflushed_bytes.fetch_add((head.bytes() - bytes_before) as u64, Relaxed);
            self.maintenance.retired.watch(&head);
            self.note_head_size(&head);
        }
        drop(head);
        for job in &jobs {
            // Nobody listens only if that thread has panicked.
            job.reply.send(Reply::Done(logged.clone().map(drop))).ok();
        }
    }

    fn log_group(&self, log: &mut LogWriter, records: &[Record<'_>]) -> Result<u64> {
        self.check_open()?;
        let mut catalog = std::mem::take(&mut *self.catalog.unlogged.lock());
        if catalog.is_empty() && records.is_empty() {
            return Ok(0);
        }
        let started = Instant::now();
        let logged = log.commit(&catalog, records.iter().copied());
        self.meters.fsync.add(nanos_since(started));
        if logged.is_err() {
            let mut unlogged = self.catalog.unlogged.lock();
            catalog.append(&mut unlogged);
            *unlogged = catalog;
        } else {
            self.journal.remember_catalog(&catalog);
        }
        logged
    }
}
