//! Opens the outboxes at a start, from the positions that were saved.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use tracing::{info, warn};

use super::{MOST_WEIGHT, Outbox};
use crate::catalog::{Note, Touched};
use crate::changes::gather::Known;
use crate::changes::journal::{Abandoned, Account, BEGINNING, LOSS, LOST_EVENTS, OUTBOX, random};
use crate::changes::position::Position;
use crate::changes::recent::Recent;
use crate::changes::selection::Peer;
use crate::changes::skipped::{Skip, Skipped};
use crate::error::{Error, Result};
use crate::ids::Sequence;
use crate::store::Store;

/// The share of the store's memory that the latest commits get.
const RECENT_SHARE: usize = 32;
const MAX_RECENT_BYTES: usize = 256 << 20;

/// What the store had at its first start since the peer last answered. A peer that has more got it from another copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Beginning {
    pub sequence: Sequence,
    pub event: u64,
}

impl Beginning {
    /// Damage also leaves a store behind its peer. This lasts until the peer has a new mark.
    pub const AFTER_DAMAGE: Self = Self { sequence: Sequence(u64::MAX), event: u64::MAX };

    pub fn note(peer: &str, beginning: Option<Self>) -> Note {
        let mut bytes = Vec::new();
        beginning.iter().flat_map(|it| [it.sequence.0, it.event]).for_each(|it| put_varint(&mut bytes, it));
        ([&[BEGINNING], peer.as_bytes()].concat(), bytes)
    }

    fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { sequence: Sequence(reader.varint()?), event: reader.varint()? })
    }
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
            let mut skipped = Skipped::default();
            if has_lost_events {
                // How many is not known.
                skipped.add(Skip::Missed, 1, || format!("this store has had damage, and {LOST_EVENTS}"));
            }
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
                skipped,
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
