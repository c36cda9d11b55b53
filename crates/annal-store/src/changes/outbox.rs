//! Decides what a peer gets next, and keeps track of what it has.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use annal_model::{Labels, MetricMetadata, Timestamp};
use tracing::{info, warn};

use super::event::MAX_ITEMS;
use super::gather::{Gathered, Gathering, Known, flushed_sequence};
use super::journal::{Abandoned, Account, BEGINNING, LOSS, LOST_EVENTS, OUTBOX, random};
use super::parcel::{self, Contents, Label, Outcome, Parcel, Receipt, Shortfall};
use super::position::Position;
use super::recent::Recent;
use super::selection::Peer;
use super::tree_shape::TreeShape;
use crate::catalog::{Note, Touched};
use crate::error::{Error, Remedy, Result};
use crate::ids::{IdSet, Sequence, Track};
use crate::read::Sources;
use crate::store::Store;

/// A mark costs each side a change to its catalog. A restart of either sends again what came since.
const MARK_INTERVAL: Duration = Duration::from_secs(30);
const MARK_BYTES: u64 = 64 << 20;
/// A parcel's weight doubles with each that arrives, and falls with each that does not, so that a poor line gets some through.
const LEAST_WEIGHT: u64 = 32 << 10;
const MOST_WEIGHT: u64 = 2 << 20;
/// The share of the store's memory that the latest commits get.
const RECENT_SHARE: usize = 32;
const MAX_RECENT_BYTES: usize = 256 << 20;

/// What became of a parcel.
#[derive(Debug, Default)]
pub struct Delivery {
    /// If not, the peer has only said where to go on.
    pub is_stored: bool,
    /// How many samples the peer stored.
    pub samples: u64,
    /// What it would not store.
    pub refused: Shortfall,
    /// What was left out, since it is damaged here.
    pub unreadable: Shortfall,
    /// The events that it has lost by going back to an earlier state, and that are no longer kept.
    pub missed: Shortfall,
    /// Why labelled series have other paths there, or nothing.
    pub other_paths: String,
}

/// The changes that one peer has yet to get.
pub struct Outbox {
    store: Store,
    peer: Peer,
    stream: u64,
    serial: u64,
    peer_run: u64,
    /// Whether the next parcel only asks who is there.
    greets: bool,
    /// Whether the last parcel was not stored.
    is_unconfirmed: bool,
    weight: u64,
    position: Position,
    saved: Position,
    saved_at: Instant,
    unsaved_bytes: u64,
    known: Known,
    /// Descriptions of metrics that wait for a parcel, with the change that follows them.
    described: Touched,
    beginning: Option<Beginning>,
    has_lost_events: bool,
}

/// What the store had at its first start since the peer last answered. A peer that has more got it from another copy.
#[derive(Clone, Copy, PartialEq)]
struct Beginning {
    sequence: Sequence,
    event: u64,
}

impl Beginning {
    /// Damage also leaves a store behind its peer. This lasts until the peer has a new mark.
    const AFTER_DAMAGE: Self = Self { sequence: Sequence(u64::MAX), event: u64::MAX };

    fn note(peer: &str, beginning: Option<Self>) -> Note {
        let mut bytes = Vec::new();
        beginning.iter().flat_map(|it| [it.sequence.0, it.event]).for_each(|it| put_varint(&mut bytes, it));
        ([&[BEGINNING], peer.as_bytes()].concat(), bytes)
    }

    fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { sequence: Sequence(reader.varint()?), event: reader.varint()? })
    }
}

/// What the next parcel has.
#[derive(Default)]
struct Load {
    events: Vec<Vec<u8>>,
    /// The labels that they rename series to.
    renamed: Vec<Labels>,
    descriptions: usize,
    gathered: Gathered,
    rest: Rest,
}

impl Store {
    /// The names of the peers for which it keeps deletes, renames and expired samples.
    pub fn peer_names(&self) -> Vec<String> {
        self.shared.journal.kept.lock().peers.keys().cloned().collect()
    }

    /// Starts to keep what these peers need, and forgets any others. Call it once, before the first write.
    pub fn outboxes(&self, peers: Vec<Peer>) -> Result<Vec<Outbox>> {
        let (shared, view) = (&self.shared, self.shared.view());
        if let Some(Abandoned { name, .. }) = (shared.journal.kept.lock().abandoned.values())
            .find(|old| old.has_sent_back && peers.iter().any(|peer| peer.name == old.name))
        {
            return Err(Error::Invalid(format!(
                "this store has refused the changes of {name:?}, and would overwrite them by replicating to it. Set \
                 this folder aside, and fail back to an empty one; or to overwrite them, give that replica a new name"
            )));
        }
        let flushed = shared.manifest().flushed_sequence;
        let last = {
            let (head, limit_bytes) =
                (view.active_head().write(), shared.options.memory_bytes / RECENT_SHARE);
            *shared.journal.recent.lock() =
                Recent::new(head.last_sequence, limit_bytes.min(MAX_RECENT_BYTES));
            shared.journal.has_peers.store(!peers.is_empty(), Relaxed);
            head.last_sequence
        };
        let (writer, mut kept, mut notes) = (shared.catalog.writer(), shared.journal.kept.lock(), Vec::new());
        shared.journal.note_copy(last);
        // A damaged catalog must not keep the store from starting.
        let has_lost_events = writer.view.note(LOSS, |reader| reader.byte()).is_ok_and(|it| it.is_some());
        notes.extend(has_lost_events.then(|| (LOSS.to_vec(), Vec::new())));
        let is_gone = |name: &String, _: &mut _| peers.iter().all(|peer| peer.name != *name);
        for (replica, Account { stream, saved, .. }) in Vec::from_iter(kept.peers.extract_if(.., is_gone)) {
            let deletes_and_renames = kept.events.end.saturating_sub(saved.event);
            notes.push(([&[OUTBOX], replica.as_bytes()].concat(), Vec::new()));
            notes.push(Beginning::note(&replica, None));
            if deletes_and_renames > 0 || saved.sequence < last {
                warn!(%replica, since = %saved.as_of, deletes_and_renames, "this replica is forgotten, and may lack changes");
                let peer = Abandoned { name: replica, has_sent_back: false, is_logged: false };
                notes.push(peer.note(stream));
                kept.abandoned.insert(stream, peer);
            } else {
                info!(%replica, "this replica is forgotten, and had everything");
            }
        }
        let (next_event, mut outboxes) = (kept.events.end, Vec::new());
        for peer in peers {
            let start = Position::start(peer.selection(), next_event);
            let new = || Account { stream: random(), sent: start.sequence, saved: start.clone(), expired: 0 };
            let account = kept.peers.entry(peer.name.clone()).or_insert_with(new);
            let saved = &mut account.saved;
            if saved.selection != start.selection {
                *saved = Position { marks: saved.marks, event: saved.event, ..start };
            }
            let beginning = if has_lost_events || saved.sequence > last {
                Beginning::AFTER_DAMAGE
            } else {
                let earlier = writer.view.note(&Beginning::note(&peer.name, None).0, Beginning::decode);
                earlier.ok().flatten().unwrap_or(Beginning { sequence: last, event: next_event })
            };
            notes.push(Beginning::note(&peer.name, Some(beginning)));
            saved.event = saved.event.min(next_event);
            // The catalog has outlived the log, and the numbers of the lost commits will be given again.
            if saved.sequence > last {
                (saved.sequence, saved.is_exact) = (flushed, true);
            }
            if saved.goal > flushed {
                saved.goal = Sequence(0);
            }
            account.sent = saved.sequence;
            notes.push(account.note(&peer.name));
            outboxes.push(Outbox {
                store: self.clone(),
                peer,
                stream: account.stream,
                serial: 0,
                peer_run: 0,
                greets: true,
                is_unconfirmed: false,
                weight: MOST_WEIGHT,
                position: account.saved.clone(),
                saved: account.saved.clone(),
                saved_at: Instant::now(),
                unsaved_bytes: 0,
                known: Known::default(),
                described: Touched::default(),
                beginning: Some(beginning),
                has_lost_events,
            });
        }
        notes.extend(kept.prune());
        let has_notes = !notes.is_empty();
        writer.put_notes(notes);
        drop((kept, writer));
        if has_notes {
            // On a full disk they wait for the next commit.
            shared.commit(None).unwrap_or_else(|error| warn!(%error, "cannot save the list of replicas yet"));
        }
        Ok(outboxes)
    }
}

impl Outbox {
    /// The last moment of which the peer is known to have everything.
    pub fn as_of(&self) -> Timestamp {
        self.position.as_of
    }

    /// At most how many samples retention has removed before the peer got them, since the last call.
    pub fn take_expired(&self) -> u64 {
        self.with_account(|account| std::mem::take(&mut account.expired))
    }

    /// Tells once of a loss here that may have taken events. How many is not known.
    pub fn take_missed(&mut self) -> Shortfall {
        match std::mem::take(&mut self.has_lost_events) {
            true => Shortfall { count: 1, example: format!("this store has had damage, and {LOST_EVENTS}") },
            false => Shortfall::default(),
        }
    }

    fn with_account<T>(&self, work: impl FnOnce(&mut Account) -> T) -> T {
        work(self.store.shared.journal.kept.lock().peers.get_mut(&self.peer.name).expect("it has an account"))
    }

    fn move_to(&mut self, position: Position) {
        self.with_account(|account| account.sent = position.sequence);
        self.position = position;
    }

    /// What to send next, if anything. If `insists`, there is a parcel even with no news. If `saves`, it has a mark if
    /// that has moved. The parcel must come back to [`Self::delivered`] or [`Self::failed`].
    pub fn next(&mut self, insists: bool, saves: bool) -> Result<Option<Parcel>> {
        let mut may_flush = true;
        loop {
            let mut at = self.position.clone();
            let load = if self.greets { Load::default() } else { self.load(&mut at)? };
            let Gathered { series, slices, rows, unreadable, .. } = &load.gathered;
            let has_news = load.events.len() + load.descriptions + series.len() + slices.slices + rows.len()
                > 0
                || unreadable.count > 0;
            let has_moved = has_news
                || self.saved.marks == 0
                || self.unsaved_bytes > 0
                || (at.sequence, at.event) != (self.saved.sequence, self.saved.event);
            let copied = Sequence(self.store.shared.journal.copied.load(Relaxed));
            let may_pass_a_copy = self.saved.reach() <= copied
                && (at.reach() > self.saved.reach() || at.event > self.saved.event);
            let is_due = saves
                || may_pass_a_copy
                || at.marks == 0
                || self.unsaved_bytes >= MARK_BYTES
                || self.saved_at.elapsed() >= MARK_INTERVAL;
            let has_mark = !self.greets && (has_moved && is_due || self.beginning.is_some());
            let flushes = load.rest == Rest::InHead && std::mem::take(&mut may_flush);
            if flushes {
                let _call = self.store.shared.begin_call()?;
                self.store.shared.flush()?;
            }
            if has_news || has_mark || insists || self.greets || self.is_unconfirmed {
                return self.wrap(load, at, has_news, has_mark).map(Some);
            }
            self.move_to(at);
            if !flushes && load.rest != Rest::More {
                return Ok(None);
            }
        }
    }

    /// Gathers what follows a position, and moves that on.
    fn load(&mut self, at: &mut Position) -> Result<Load> {
        let (store, now, mut load) = (&self.store, Timestamp::now(), Load::default());
        let journal = &store.shared.journal;
        let _no_event_between = journal.order.read();
        let (end, mut event_bytes) = (journal.kept.lock().events.end, 0);
        if at.event < end {
            // An event must not reach the peer and then be lost here.
            store.shared.commit(None)?;
        }
        while at.event < end && event_bytes < self.weight {
            let mut bytes = Vec::new();
            if let Some(event) = self.peer.next_event(store, &mut self.known, at)? {
                event.encode(&mut bytes);
                load.renamed
                    .extend(event.subjects.into_iter().map(|it| it.renamed).filter(|it| !it.is_empty()));
            }
            event_bytes += 32 + bytes.len() as u64;
            load.events.extend((!bytes.is_empty()).then_some(bytes));
        }
        if at.event < end {
            return Ok(Load { rest: Rest::More, ..load });
        }

        if self.described.metadata.is_empty() {
            self.described = touched(store, at.change)?;
            self.described.metadata.retain(|_| self.peer.scope.is_none());
        }
        at.resettled |= &self.described.settings;
        let lengths = self
            .described
            .metadata
            .iter()
            .rev()
            .map(|it| (it.metric.len() + it.help.len() + it.unit.len()) as u64);
        let fits =
            |sum: &mut u64, length| (std::mem::replace(sum, *sum + length + 32) < self.weight).then_some(());
        load.descriptions = lengths.scan(0, fits).take(MAX_ITEMS).count();
        if load.descriptions < self.described.metadata.len() {
            return Ok(Load { rest: Rest::More, ..load });
        }
        at.change = self.described.next_change;

        let mut gathering = Gathering::new(store, self.peer.scope.as_ref(), &mut self.known, self.weight);
        gathering.add_series(at)?;
        let rest = if gathering.is_full() {
            Rest::More
        } else {
            add_samples(store, &mut gathering, at, self.weight)?
        };
        if !gathering.out.series.is_empty() {
            store.shared.commit(None)?;
        }
        if rest == Rest::Nothing {
            at.as_of = now;
        }
        Ok(Load { gathered: gathering.out, rest, ..load })
    }

    fn wrap(&mut self, load: Load, mut at: Position, has_news: bool, has_mark: bool) -> Result<Parcel> {
        let named =
            load.gathered.series.iter().map(|it| &*it.labels).chain(load.renamed.iter().map(Labels::encoded));
        // The tables would tell of labels outside a selection.
        let shape = TreeShape::of(&self.store, named.filter(|_| self.peer.scope.is_none()))?;
        let (journal, mut mark) = (&self.store.shared.journal, Vec::new());
        if has_mark {
            at.marks = self.saved.marks + 1;
            at.encode(&mut mark);
        }
        self.serial += 1;
        let (peer, upstream) =
            (if self.greets { 0 } else { self.peer_run }, journal.senders.lock().upstream());
        let label =
            Label { stream: self.stream, run: journal.run, serial: self.serial, peer, upstream, mark };
        let Gathered { series, introduced, slices, rows, mut bodies, unreadable } = load.gathered;
        let metadata =
            self.described.metadata.iter().rev().take(load.descriptions).map(|it| MetricMetadata {
                metric: &*it.metric,
                metric_type: it.metric_type,
                help: &*it.help,
                unit: &*it.unit,
            });
        let events = load.events.iter().map(Vec::as_slice).collect();
        let contents =
            Contents { shape, events, metadata: metadata.collect(), series, slices: &slices.bytes, rows };
        bodies.reverse();
        Ok(Parcel {
            bytes: parcel::encode(&label, &contents),
            streamed_bytes: bodies.iter().map(|(_, body)| body.size_bytes()).sum(),
            is_full: load.rest != Rest::Nothing,
            after: at,
            descriptions: load.descriptions,
            has_news,
            has_mark,
            introduced,
            unreadable,
            bodies,
            offset: 0,
            unread: Default::default(),
            failure: None,
        })
    }

    /// Takes the peer's answer to a parcel.
    pub fn delivered(&mut self, parcel: Parcel, receipt: &[u8]) -> Result<Delivery> {
        let invalid = |Malformed(cause)| Error::Invalid(format!("the answer is no receipt: {cause}"));
        let was_greeting = self.greets;
        (self.greets, self.is_unconfirmed) = (true, true);
        let Receipt { run, outcome, mark, unnamed, samples, refused, other_paths } =
            Receipt::decode(&mut Reader::new(receipt)).map_err(invalid)?;
        let mut delivery = Delivery { samples, refused, other_paths, ..Delivery::default() };
        match outcome {
            Outcome::Circle => return Err(Error::Invalid(CIRCLE.into())),
            Outcome::Unproven => return Err(Error::Invalid(UNPROVEN.into())),
            Outcome::Diverged => return Err(Error::Invalid(DIVERGED.into())),
            Outcome::Greeted if run != self.peer_run => {
                let mark = (!mark.is_empty()).then(|| Position::decode(&mut Reader::new(&mark)));
                let mark = mark.transpose().map_err(invalid)?;
                self.refuse_if_behind(mark.as_ref())?;
                delivery.missed = self.resume(mark);
                self.peer_run = run;
            }
            Outcome::Greeted if was_greeting => {}
            Outcome::Greeted => return Err(Error::Invalid(DISPLACED.into())),
            Outcome::Unnamed => self.known.introduced.clear(),
            Outcome::Stored => {
                (delivery.is_stored, delivery.unreadable, self.is_unconfirmed) =
                    (true, parcel.unreadable, false);
                self.known.introduced |= parcel.introduced;
                self.known.introduced -= IdSet::from_iter(unnamed);
                self.described.metadata.truncate(self.described.metadata.len() - parcel.descriptions);
                if parcel.has_news {
                    self.unsaved_bytes += parcel.bytes.len() as u64 + parcel.streamed_bytes;
                    self.weight = MOST_WEIGHT.min(2 * self.weight);
                }
                self.move_to(parcel.after);
                if parcel.has_mark {
                    self.save()?;
                }
            }
        }
        self.greets = outcome == Outcome::Greeted && !was_greeting;
        Ok(delivery)
    }

    /// Takes a parcel that did not get through. If one of its objects is damaged, the next does without that.
    pub fn failed(&mut self, parcel: Parcel) -> Shortfall {
        let (mut unreadable, damage) =
            (Shortfall::default(), parcel.failure.filter(|it| it.remedy() == Remedy::Repair));
        if let Some((error, &(place, _))) = damage.zip(parcel.bodies.last()) {
            self.known.unreadable.insert(place);
            unreadable.add(1, || error.to_string());
        }
        if parcel.has_news {
            self.weight = LEAST_WEIGHT.max(self.weight / 4);
        }
        self.greets = true;
        unreadable
    }

    /// Segments do not tell old samples from new, so a store that has gone back can send nothing safely.
    fn refuse_if_behind(&mut self, mark: Option<&Position>) -> Result<()> {
        let Some(beginning) = self.beginning.filter(|&it| it != Beginning::AFTER_DAMAGE) else {
            return Ok(());
        };
        if mark.is_some_and(|mark| mark.reach() > beginning.sequence || mark.event > beginning.event) {
            return Err(Error::Invalid(BEHIND.into()));
        }
        self.store.shared.catalog.writer().put_notes(vec![Beginning::note(&self.peer.name, None)]);
        self.store.shared.commit(None).map(|()| self.beginning = None)
    }

    /// Goes back to where a peer that has just started certainly is.
    fn resume(&mut self, mark: Option<Position>) -> Shortfall {
        let (first_event, mut missed) =
            (self.store.shared.journal.kept.lock().events.start, Shortfall::default());
        let mut at = match mark {
            Some(mark) if mark.marks == 0 => {
                let count = first_event.saturating_sub(mark.event);
                missed.add(count, || format!(
                    "the replica has lost data to damage, so it gets all the history again; {count} deletes, drops or renames that it lacks are no longer kept"
                ));
                let start = Position::start(self.peer.selection(), mark.event.min(self.saved.event));
                Position { left: mark.left, ..start }
            }
            Some(mark) if mark.marks >= self.saved.marks => self.saved.clone(),
            Some(mark) => {
                let count = first_event.saturating_sub(mark.event);
                missed.add(count, || format!(
                    "the replica has gone back to its state of {}; it gets the samples since then again, but {count} deletes, drops or renames are no longer kept; the audit log has them",
                    mark.as_of
                ));
                mark
            }
            None => {
                if self.saved.marks > 0 {
                    missed.add(0, || {
                        "the replica has nothing of this store any more, so it gets all the history again"
                            .into()
                    });
                }
                Position::start(self.peer.selection(), self.saved.event)
            }
        };
        if at.selection != self.peer.selection() {
            at = Position::start(self.peer.selection(), at.event);
        }
        (self.known, self.described) = Default::default();
        self.move_to(Position {
            event: at.event.max(first_event),
            as_of: at.as_of.min(self.position.as_of),
            ..at
        });
        missed
    }

    fn save(&mut self) -> Result<()> {
        let shared = &self.store.shared;
        shared.wait_for_room_in_catalog()?;
        let writer = shared.catalog.writer();
        (self.saved, self.saved_at, self.unsaved_bytes) = (self.position.clone(), Instant::now(), 0);
        let note = self.with_account(|account| {
            account.saved = self.saved.clone();
            account.note(&self.peer.name)
        });
        let begun = Vec::from_iter(self.beginning.take().map(|_| Beginning::note(&self.peer.name, None)));
        writer.put_notes([shared.journal.kept.lock().prune(), vec![note], begun].concat());
        drop(writer);
        shared.commit(None)
    }
}

const CIRCLE: &str =
    "it is this annal, or has sent to it, directly or not; replication cannot go in a circle";
const UNPROVEN: &str = "it takes nothing until each of its own replicas has once taken something from it; \
    if it is a standby that has taken over, stop this annal and fail back";
const DIVERGED: &str = "it once sent to this annal, and has changes that it never delivered, which these would \
    replace or undo; set its folder aside, and start it on an empty one";
const BEHIND: &str = "it has later changes of this store, which must be a restored one or a copy; nothing is sent, \
    since that would bring back deleted samples and old values. To send only new changes, start on an empty folder; \
    to send the old state anyway, give the replica a new name and forget the old";
const DISPLACED: &str = "a copy of this store sends to it under the same name; give each a name of its own";

/// What is left to send after a parcel.
#[derive(Clone, Copy, Default, PartialEq)]
enum Rest {
    #[default]
    Nothing,
    More,
    /// The next samples lie in the head, but no longer among the latest commits.
    InHead,
}

fn touched(store: &Store, change: u64) -> Result<Touched> {
    let (view, mut touched) = (store.shared.catalog.view(), Touched::nothing_before(change));
    if change < view.next_change() {
        let records = store.shared.journal.recent.lock().catalog_from(change);
        let Some(records) = records else { return view.touched_since(change) };
        records
            .iter()
            .try_for_each(|record| touched.add_logged(record))
            .expect("a change that was logged decodes");
    }
    Ok(touched)
}

fn add_samples(store: &Store, gathering: &mut Gathering, at: &mut Position, weight: u64) -> Result<Rest> {
    let (commits, last) = {
        let recent = store.shared.journal.recent.lock();
        (recent.after(at.sequence, weight as usize).filter(|_| at.is_exact), recent.last_sequence())
    };
    if at.entered.is_empty() && at.is_exact && at.sequence >= last {
        return Ok(Rest::Nothing);
    }
    // What has expired here, but is still on the disk, is sent too: the peer has a retention of its own.
    let sources = Sources { expiry: None, ..store.timeline().sources };
    let flushed = flushed_sequence(&sources);
    if !at.entered.is_empty() {
        match gathering.add_tracks(&sources, Track::all_of(&at.entered), at.entered_place)? {
            Some(place) => at.entered_place = place,
            None => at.entered.clear(),
        }
    } else if let Some(commits) = commits {
        let is_empty = gathering.out.series.is_empty();
        match gathering.add_commits(commits, &sources)? {
            Some(sequence) => (at.sequence, at.goal) = (sequence, Sequence(0)),
            // Its names alone do not fit, and the peer may not keep them in mind from one parcel to the next.
            None if is_empty => at.is_exact = false,
            None => {}
        }
    } else if flushed > at.sequence {
        gathering.add_segments(&sources, flushed, at)?;
    } else {
        return Ok(Rest::InHead);
    }
    Ok(if at.entered.is_empty() && at.is_exact && at.sequence >= last { Rest::Nothing } else { Rest::More })
}
