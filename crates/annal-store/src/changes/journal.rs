//! Keeps [events](super::event) until every peer has them.
//!
//! All that replication stores are notes in the catalog. Numbers in their names are 8 bytes, big-endian, and a peer's
//! name is UTF-8. A 0 or 1 is one byte, and an empty note is one that was removed.
//!
//! | name       | content |
//! |------------|---------|
//! | `h`        | the numbers of the first event that is kept and of the next, and the last stamp, as varints |
//! | `e` number | an event |
//! | `d` number | 1, until that event has taken effect here. If it never does, its series are sent again after it |
//! | `o` peer   | the random number of the stream to that peer (varint), and its saved [position](super::position) |
//! | `b` peer   | the last commit and the next event (varints) at the first start since that peer last answered |
//! | `f` stream | for a stream that was given up before it had carried everything: 1 if its peer has since sent back, or 0; and the peer's name |
//! | `l`        | 1, from a loss that may have taken events until the outboxes are told |
//! | `m` stream | at a peer: the mark, which is the sender's position |
//! | `s` stream | at a peer: the stamp of the last event that took effect (varint) |
//! | `u` stream | at a peer: 1, for each stream that has led to it, directly or not |

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use annal_codec::raw::put_varint;
use annal_model::{Labels, TimeRange, Timestamp};
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use tracing::error;

use super::event::{Deed, Event, Subject};
use super::position::Position;
use super::receive::Senders;
use super::recent::Recent;
use crate::catalog::{CatalogView, Note, Writer};
use crate::error::{Remedy, Result};
use crate::file::Access;
use crate::ids::{IdSet, Sequence, SeriesId};
use crate::log::Record;
use crate::segment::Segment;
use crate::shared::Shared;

pub(super) const EVENT: u8 = b'e';
pub(super) const DOUBT: u8 = b'd';
pub(super) const OUTBOX: u8 = b'o';
pub(super) const BEGINNING: u8 = b'b';
const ABANDONED: u8 = b'f';
pub(super) const MARK: u8 = b'm';
pub(super) const STAMP: u8 = b's';
pub(super) const UPSTREAM: u8 = b'u';
pub(super) const LOSS: &[u8] = b"l";
const HEAD: &[u8] = b"h";
const EVENT_BYTES: usize = 256 << 10;
const TIMES_A_SUBJECT: usize = 16 << 10;

pub(crate) const LOST_EVENTS: &str = "any deletes, renames and erases that waited for a replica may be lost; repeat \
    the recent ones there, as audit/changes.log lists them";

pub(crate) struct Journal {
    /// Tells this process from any other, and from the next on this store.
    pub(super) run: u64,
    pub(super) has_peers: AtomicBool,
    /// The last commit of the newest copy that there may be of this store.
    pub(super) copied: AtomicU64,
    /// Written to from before an event is noted until it has taken effect. Read while a parcel is gathered.
    pub(super) order: RwLock<()>,
    pub(super) kept: Mutex<Kept>,
    pub(super) recent: Mutex<Recent>,
    pub(super) senders: Mutex<Senders>,
}

#[derive(Default)]
pub(super) struct Kept {
    pub events: Range<u64>,
    last_stamp: u64,
    pub peers: BTreeMap<String, Account>,
    pub abandoned: BTreeMap<u64, Abandoned>,
}

/// A peer that was forgotten while it lacked changes.
pub(super) struct Abandoned {
    pub name: String,
    /// Whether it has since tried to send here, and so has changes of its own.
    pub has_sent_back: bool,
    pub is_logged: bool,
}

impl Abandoned {
    pub fn note(&self, stream: u64) -> Note {
        (numbered(ABANDONED, stream), [&[self.has_sent_back.into()], self.name.as_bytes()].concat())
    }
}

/// What is kept for one peer.
pub(super) struct Account {
    pub stream: u64,
    pub saved: Position,
    /// It has the segments up to this commit.
    pub sent: Sequence,
    /// How many samples of later segments retention has removed since this was last asked.
    pub expired: u64,
}

/// Keeps parcels from being gathered while an event is under way.
pub(crate) type Turn<'a> = Option<RwLockWriteGuard<'a, ()>>;

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(Timestamp::now()).max(1)
}

pub(super) fn numbered(kind: u8, number: u64) -> Vec<u8> {
    [&[kind][..], &number.to_be_bytes()].concat()
}

/// The streams that have a note of this kind.
pub(super) fn streams(view: &CatalogView, kind: u8) -> Result<BTreeSet<u64>> {
    let stream = |name: Vec<u8>| name.last_chunk().copied().map(u64::from_be_bytes);
    Ok(view.note_names(&[kind])?.into_iter().filter_map(stream).collect())
}

impl Default for Journal {
    fn default() -> Self {
        let (has_peers, copied, order, kept, recent, senders) = Default::default();
        Self { run: random(), has_peers, copied, order, kept, recent, senders }
    }
}

impl Journal {
    /// Must be taken before the catalog's writer.
    pub fn turn(&self) -> Turn<'_> {
        self.has_peers.load(Relaxed).then(|| self.order.write())
    }

    /// Is given each group of commits, in order, once it is durable.
    #[inline]
    pub fn remember(&self, records: &[Record<'_>]) {
        if self.has_peers.load(Relaxed) {
            self.recent.lock().add(records);
        }
    }

    /// Like [`Self::remember`], for the catalog's changes.
    #[inline]
    pub fn remember_catalog(&self, record: &[u8]) {
        if !record.is_empty() && self.has_peers.load(Relaxed) {
            self.recent.lock().add_catalog(record);
        }
    }

    pub fn note_copy(&self, last: Sequence) {
        self.copied.store(last.0, Relaxed);
    }

    /// The last commit whose segments every peer has.
    pub fn sent_to_all(&self) -> Sequence {
        self.kept.lock().peers.values().map(|peer| peer.sent).min().unwrap_or(Sequence(u64::MAX))
    }

    /// Learns that retention has taken this many samples out of these segments.
    pub fn note_expired(&self, segments: &[&Arc<Segment>], samples: u64) {
        for account in self.kept.lock().peers.values_mut() {
            let unsent = segments.iter().filter(|segment| segment.meta.last_sequence > account.sent);
            account.expired += samples.min(unsent.map(|segment| segment.meta.samples).sum());
        }
    }
}

impl Account {
    pub fn note(&self, peer: &str) -> Note {
        let mut bytes = Vec::new();
        put_varint(&mut bytes, self.stream);
        self.saved.encode(&mut bytes);
        ([&[OUTBOX], peer.as_bytes()].concat(), bytes)
    }
}

impl Kept {
    fn load(view: &CatalogView) -> Result<Self> {
        let head = view.note(HEAD, |reader| Ok((reader.varint()?..reader.varint()?, reader.varint()?)))?;
        let ((events, last_stamp), mut peers) = (head.unwrap_or_default(), BTreeMap::new());
        for name in view.note_names(&[OUTBOX])? {
            if let Some((stream, saved)) =
                view.note(&name, |reader| Ok((reader.varint()?, Position::decode(reader)?)))?
            {
                let account = Account { stream, sent: saved.sequence, saved, expired: 0 };
                peers.insert(String::from_utf8_lossy(&name[1..]).into_owned(), account);
            }
        }
        let mut abandoned = BTreeMap::new();
        for stream in streams(view, ABANDONED)? {
            let peer = view.note(&numbered(ABANDONED, stream), |reader| {
                let (has_sent_back, name) =
                    (reader.byte()? != 0, String::from_utf8_lossy(reader.rest()).into());
                Ok(Abandoned { name, has_sent_back, is_logged: false })
            })?;
            abandoned.extend(peer.map(|peer| (stream, peer)));
        }
        Ok(Self { events, last_stamp, peers, abandoned })
    }

    fn head(&self) -> Note {
        let mut bytes = Vec::new();
        [self.events.start, self.events.end, self.last_stamp]
            .into_iter()
            .for_each(|it| put_varint(&mut bytes, it));
        (HEAD.to_vec(), bytes)
    }

    /// The notes that add events, of which none is too large for a parcel.
    fn add(&mut self, deed: Deed, subjects: Vec<Subject>) -> Vec<Note> {
        let (mut subjects, mut notes) = (subjects.into_iter(), Vec::new());
        while notes.is_empty() || subjects.len() > 0 {
            self.last_stamp = (self.last_stamp + 1).max(Timestamp::now().0 as u64);
            let (mut event, mut weight) = (Event { stamp: self.last_stamp, deed, subjects: Vec::new() }, 0);
            while let Some(subject) = (weight < EVENT_BYTES).then(|| subjects.next()).flatten() {
                weight += 8
                    + subject.labels.encoded().len()
                    + subject.renamed.encoded().len()
                    + 8 * subject.times.len();
                event.subjects.push(subject);
            }
            let mut bytes = Vec::new();
            event.encode(&mut bytes);
            notes.push((numbered(EVENT, self.events.end), bytes));
            self.events.end += 1;
        }
        notes.push(self.head());
        notes
    }

    /// The notes that remove the events which no peer needs.
    pub fn prune(&mut self) -> Vec<Note> {
        let first = self
            .peers
            .values()
            .map(|peer| peer.saved.event)
            .min()
            .unwrap_or(self.events.end)
            .max(self.events.start);
        let unneeded = std::mem::replace(&mut self.events.start, first)..first;
        let head = (!unneeded.is_empty()).then(|| self.head());
        unneeded
            .flat_map(|number| [EVENT, DOUBT].map(|kind| (numbered(kind, number), Vec::new())))
            .chain(head)
            .collect()
    }
}

fn subjects(view: &CatalogView, ids: impl Iterator<Item = SeriesId>) -> Result<Vec<Subject>> {
    let (mut reader, mut subjects) = (view.label_reader(Access::Once), Vec::new());
    for id in ids {
        let labels = reader.read(id, Labels::from_encoded)?;
        subjects.extend(labels.map(|labels| Subject {
            id,
            labels,
            renamed: Labels::default(),
            times: Vec::new(),
        }));
    }
    Ok(subjects)
}

impl Shared {
    /// Must come before anything expires.
    pub fn load_journal(&self) -> Result<()> {
        let view = self.catalog.view();
        match Kept::load(&view).and_then(|kept| Ok((kept, Senders::load(&view)?))) {
            Ok(loaded) => (*self.journal.kept.lock(), *self.journal.senders.lock()) = loaded,
            Err(error) if error.remedy() == Remedy::Repair => {
                error!("any replication starts afresh, since its notes cannot be read: {error}");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Makes every sender send its history again.
    pub fn void_marks(&self) -> Result<()> {
        let (view, mut notes) = (self.catalog.view(), Vec::new());
        for name in view.note_names(&[MARK])? {
            let (mark, mut voided) =
                (view.note(&name, |reader| Ok(Position::decode(reader).ok()))?, Vec::new());
            mark.flatten().into_iter().for_each(|mark| Position { marks: 0, ..mark }.encode(&mut voided));
            notes.push((name, voided));
        }
        self.catalog.writer().put_notes(notes);
        Ok(())
    }

    /// Notes that events may be lost.
    pub fn doubt_events(&self) {
        self.catalog.writer().put_notes(vec![(LOSS.to_vec(), vec![1])]);
    }

    /// Runs `delete`, which does this to these series, and tells the peers.
    pub fn noted(&self, deed: Deed, series: &[SeriesId], delete: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with_event(deed, |view| subjects(view, series.iter().copied()), delete)
    }

    /// Like [`Self::noted`], for the delete of single samples.
    pub fn noted_samples(
        &self,
        samples: &[(SeriesId, Timestamp)],
        delete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let subjects = |view: &CatalogView| {
            let (mut sorted, mut all) = (samples.to_vec(), Vec::new());
            sorted.sort_unstable();
            for some in sorted.chunk_by(|a, b| a.0 == b.0).flat_map(|rows| rows.chunks(TIMES_A_SUBJECT)) {
                let times = some.iter().map(|sample| sample.1).collect();
                all.extend(
                    subjects(view, [some[0].0].into_iter())?
                        .pop()
                        .map(|subject| Subject { times, ..subject }),
                );
            }
            Ok(all)
        };
        self.with_event(Deed::DeleteSamples, subjects, delete)
    }

    /// Tells the peers to erase, and forgets the commits that may hold what is erased.
    pub fn note_erase(&self, tracks: &IdSet, range: TimeRange) -> Result<()> {
        let Some(_turn) = self.journal.turn() else { return Ok(()) };
        let subjects =
            subjects(&self.catalog.view(), (tracks & self.object_series.all()).iter().map(SeriesId))?;
        self.catalog.writer().put_notes(self.journal.kept.lock().add(Deed::Erase(range), subjects));
        self.journal.recent.lock().keep_at_most(0);
        self.commit(None)
    }

    /// The event is logged first, and a failure or a power cut may leave it without its delete.
    fn with_event(
        &self,
        deed: Deed,
        subjects: impl FnOnce(&CatalogView) -> Result<Vec<Subject>>,
        delete: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(_turn) = self.journal.turn() else { return delete() };
        let subjects = subjects(&self.catalog.view())?;
        let (writer, mut kept) = (self.catalog.writer(), self.journal.kept.lock());
        let (first, notes, end) = (kept.events.end, kept.add(deed, subjects), kept.events.end);
        let doubts =
            |bytes: &[u8]| Vec::from_iter((first..end).map(|it| (numbered(DOUBT, it), bytes.to_vec())));
        writer.put_notes([notes, doubts(&[1])].concat());
        drop((kept, writer));
        self.commit(None)?;
        delete()?;
        self.catalog.writer().put_notes(doubts(&[]));
        self.commit(None)
    }

    /// Renames series or, if their new labels are empty, drops them. The event and `notes` are logged with that, or
    /// not at all. The caller has a [turn](Journal::turn).
    pub fn rename_noted(
        &self,
        writer: &mut Writer,
        renames: Vec<(SeriesId, &str)>,
        mut notes: Vec<Note>,
    ) -> Result<()> {
        let mut moving = Vec::new();
        if self.journal.has_peers.load(Relaxed) {
            let new_labels: foldhash::HashMap<_, _> = renames.iter().copied().collect();
            moving = subjects(&writer.view, renames.iter().map(|rename| rename.0))?;
            moving
                .iter_mut()
                .for_each(|subject| subject.renamed = Labels::from_encoded(new_labels[&subject.id]));
            moving.retain(|subject| subject.renamed != subject.labels);
            // A branch may move into or out of itself. Those whose names others take must go first.
            moving.sort_by_key(|Subject { labels, renamed, .. }| {
                let [old, new] = [labels, renamed].map(|labels| labels.encoded().len() as i64);
                if new > old { -old } else { old }
            });
        }
        let _no_commit_between = (!moving.is_empty() || !notes.is_empty()).then(|| self.committer.log.lock());
        writer.rename(renames)?;
        if let Some(first) = moving.first() {
            let deed = if first.renamed.is_empty() { Deed::Drop } else { Deed::Rename };
            notes.extend(self.journal.kept.lock().add(deed, moving));
        }
        writer.put_notes(notes);
        Ok(())
    }
}
