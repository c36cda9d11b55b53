//! What is kept for one peer while it is being sent to.

mod load;
mod receipt;
mod start;

use std::time::Instant;

use annal_model::Timestamp;

pub use self::receipt::Delivery;
use self::start::Beginning;
use super::gather::Known;
use super::journal::Account;
use super::position::Position;
use super::selection::Peer;
use super::skipped::{Shortfall, Skip, Skipped};
use crate::catalog::Touched;
use crate::store::Store;

/// A parcel's weight doubles with each that arrives, and falls with each that does not, so that a poor line gets some through.
const LEAST_WEIGHT: u64 = 32 << 10;
const MOST_WEIGHT: u64 = 2 << 20;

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
    skipped: Skipped,
}

impl Outbox {
    /// The last moment of which the peer is known to have everything.
    pub fn as_of(&self) -> Timestamp {
        self.position.as_of
    }

    /// What has been skipped since the last call.
    pub fn take_skipped(&mut self) -> Vec<(Skip, Shortfall)> {
        if let count @ 1.. = self.with_account(|account| std::mem::take(&mut account.expired)) {
            self.skipped.add(Skip::Expired, count, || "room was short, or an erase ran".into());
        }
        self.skipped.take()
    }

    fn with_account<T>(&self, work: impl FnOnce(&mut Account) -> T) -> T {
        work(self.store.shared.journal.kept.lock().peers.get_mut(&self.peer.name).expect("it has an account"))
    }

    fn move_to(&mut self, position: Position) {
        self.with_account(|account| account.sent = position.sequence);
        self.position = position;
    }
}
