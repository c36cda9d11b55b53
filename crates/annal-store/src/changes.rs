//! Replication: an [`Outbox`] turns one store's changes into parcels, and another store
//! [receives](crate::Store::receive) them. How the bytes travel is the caller's business.
//!
//! Samples are queued nowhere. A peer that keeps up gets the latest commits from memory, and one that has fallen
//! behind gets the segments that are newer than its position. Deletes, drops, renames and erases are *events*,
//! which the journal keeps until every peer has them.
//!
//! Invariants:
//! - A parcel has samples only once it or earlier ones have every event, and none that an event removed.
//!   So samples may be sent any number of times, and an event takes effect once.
//! - A position is saved only after the peer has stored it as its *mark*. Of the two, the older counts, so the
//!   peer may be restored from a backup.
//! - A store sends nothing to a peer whose mark is beyond all that it had when it started, since it is then an old
//!   copy. So the first parcel with anything newer than a start or a snapshot has a mark.

mod enact;
mod event;
mod gather;
mod journal;
mod naming;
mod outbox;
mod parcel;
mod position;
mod receive;
mod recent;
mod selection;
mod skipped;
mod slices;
mod tree_shape;

pub(crate) use self::event::Deed;
pub(crate) use self::journal::{Journal, LOST_EVENTS};
pub use self::outbox::{Delivery, Outbox};
pub use self::parcel::Parcel;
pub use self::receive::Gate;
pub use self::selection::Peer;
pub use self::skipped::{Shortfall, Skip};
