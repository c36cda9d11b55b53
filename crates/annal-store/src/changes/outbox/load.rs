//! Decides what a peer gets next, and makes a parcel of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use annal_model::{Labels, MetricMetadata, Timestamp};

use super::Outbox;
use crate::catalog::Touched;
use crate::changes::event::MAX_ITEMS;
use crate::changes::gather::{Gathered, Gathering, flushed_sequence};
use crate::changes::parcel::{self, Contents, Label, Parcel};
use crate::changes::position::Position;
use crate::changes::tree_shape::TreeShape;
use crate::error::Result;
use crate::ids::{Sequence, Track};
use crate::read::Sources;
use crate::store::Store;

/// A mark costs each side a change to its catalog. A restart of either sends again what came since.
const MARK_INTERVAL: Duration = Duration::from_secs(30);
const MARK_BYTES: u64 = 64 << 20;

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

/// What is left to send after a parcel.
#[derive(Clone, Copy, Default, PartialEq)]
enum Rest {
    #[default]
    Nothing,
    More,
    /// The next samples lie in the head, but no longer among the latest commits.
    InHead,
}

impl Outbox {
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
