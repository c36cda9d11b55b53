//! Learns from a peer's answers what it has, and where to go on.

use std::time::Instant;

use annal_codec::Malformed;
use annal_codec::raw::Reader;

use super::start::Beginning;
use super::{LEAST_WEIGHT, MOST_WEIGHT, Outbox};
use crate::changes::parcel::{Outcome, Parcel, Receipt};
use crate::changes::position::Position;
use crate::changes::skipped::Skip;
use crate::error::{Error, Remedy, Result};
use crate::ids::IdSet;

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

/// What became of a parcel.
#[derive(Debug)]
pub struct Delivery {
    /// If not, the peer has only said where to go on.
    pub is_stored: bool,
    /// How many samples the peer stored.
    pub samples: u64,
    /// Why labelled series have other paths there, or nothing.
    pub other_paths: String,
}

impl Outbox {
    /// Takes the peer's answer to a parcel.
    pub fn delivered(&mut self, parcel: Parcel, receipt: &[u8]) -> Result<Delivery> {
        let invalid = |Malformed(cause)| Error::Invalid(format!("the answer is no receipt: {cause}"));
        let was_greeting = self.greets;
        (self.greets, self.is_unconfirmed) = (true, true);
        let Receipt { run, outcome, mark, unnamed, samples, refused, other_paths } =
            Receipt::decode(&mut Reader::new(receipt)).map_err(invalid)?;
        self.skipped.absorb(Skip::Refused, refused);
        match outcome {
            Outcome::Circle => return Err(Error::Invalid(CIRCLE.into())),
            Outcome::Unproven => return Err(Error::Invalid(UNPROVEN.into())),
            Outcome::Diverged => return Err(Error::Invalid(DIVERGED.into())),
            Outcome::Greeted if run != self.peer_run => {
                let mark = (!mark.is_empty()).then(|| Position::decode(&mut Reader::new(&mark)));
                let mark = mark.transpose().map_err(invalid)?;
                self.refuse_if_behind(mark.as_ref())?;
                self.resume(mark);
                self.peer_run = run;
            }
            Outcome::Greeted if was_greeting => {}
            Outcome::Greeted => return Err(Error::Invalid(DISPLACED.into())),
            Outcome::Unnamed => self.known.introduced.clear(),
            Outcome::Stored => {
                self.is_unconfirmed = false;
                self.skipped.absorb(Skip::Unreadable, parcel.unreadable);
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
        Ok(Delivery { is_stored: outcome == Outcome::Stored, samples, other_paths })
    }

    /// Takes a parcel that did not get through. If one of its objects is damaged, the next does without that.
    pub fn failed(&mut self, parcel: Parcel) {
        let damage = parcel.failure.filter(|it| it.remedy() == Remedy::Repair);
        if let Some((error, &(place, _))) = damage.zip(parcel.bodies.last()) {
            self.known.unreadable.insert(place);
            self.skipped.add(Skip::Unreadable, 1, || error.to_string());
        }
        if parcel.has_news {
            self.weight = LEAST_WEIGHT.max(self.weight / 4);
        }
        self.greets = true;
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
    fn resume(&mut self, mark: Option<Position>) {
        let first_event = self.store.shared.journal.kept.lock().events.start;
        let mut at = match mark {
            Some(mark) if mark.marks == 0 => {
                let count = first_event.saturating_sub(mark.event);
                self.skipped.add(Skip::Missed, count, || format!(
                    "the replica has lost data to damage, so it gets all the history again; {count} deletes, drops or renames that it lacks are no longer kept"
                ));
                let start = Position::start(self.peer.selection(), mark.event.min(self.saved.event));
                Position { left: mark.left, ..start }
            }
            Some(mark) if mark.marks >= self.saved.marks => self.saved.clone(),
            Some(mark) => {
                let count = first_event.saturating_sub(mark.event);
                self.skipped.add(Skip::Missed, count, || format!(
                    "the replica has gone back to its state of {}; it gets the samples since then again, but {count} deletes, drops or renames are no longer kept; the audit log has them",
                    mark.as_of
                ));
                mark
            }
            None => {
                if self.saved.marks > 0 {
                    self.skipped.add(Skip::Missed, 0, || {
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
