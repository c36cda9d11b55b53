//! A durable, exact store of time series in one folder.
//!
//! There is one write call, [`Store::write`], which returns once the batch is on disk, and one read
//! call, [`Store::select`]. Samples may come in any order; for one series and time the last write wins.
//!
//! ```
//! use annal_model::{Labels, Quality, Samples, Selector, TimeRange, Timestamp, Value};
//! use annal_store::{Batch, Options, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), Options::default())?;
//! let boiler = store.series(&Labels::from([("__name__", "temp"), ("unit", "boiler")]))?;
//!
//! let mut batch = Batch::default();
//! batch.push(boiler, Timestamp(20), Value::Float(81.5), Quality::GOOD);
//! batch.push(boiler, Timestamp(10), Value::Absent, Quality::BAD);
//! store.write(&batch)?;
//!
//! let selection = store.select(&[Selector::equal("unit", "boiler")], TimeRange::ALL)?;
//! let mut samples = Samples::default();
//! selection.reader().samples(selection.ids()[0], &mut samples)?;
//! assert_eq!(samples.times(), [Timestamp(10), Timestamp(20)]);
//! assert_eq!(samples.get(1).value, Value::Float(81.5));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backup;
mod batch;
mod catalog;
mod changes;
mod check;
mod commit;
mod confine;
mod contents;
pub mod disk;
mod error;
mod file;
mod folder;
mod follow;
mod head;
mod ids;
mod inspect;
mod ledger;
mod log;
mod maintenance;
mod manifest;
mod mount;
mod names;
mod object;
mod options;
mod pack;
mod read;
mod recovery;
mod resolve;
mod retention;
mod room;
mod scrub;
mod search;
mod segment;
mod shared;
mod shipping;
mod snapshot;
mod stats;
mod store;
mod threads;
mod tombstone;
mod tree;
mod window;

pub use backup::{BackedUp, Backup, BackupFolder, BackupOptions, Backups, Destination};
pub use batch::Batch;
pub use catalog::{Arbiter, LabelTables};
pub use changes::{Delivery, Gate, Outbox, Parcel, Peer, Shortfall, Skip};
pub use check::{Damage, LostSamples, Report};
pub use confine::Confinement;
pub use error::{Error, Remedy, Result};
pub use folder::{Folder, Progress};
pub use follow::{Follower, Update};
pub use ids::SeriesId;
pub use inspect::inspect;
pub use maintenance::Erased;
pub use mount::{Lease, Mount, Place, Source};
pub use names::{NameHash, NameHasher};
pub use object::{Body, DeletedObjects, OnConflict, Placed};
pub use options::{Options, Tuning};
pub use pack::{MAX_OBJECT_BYTES, Upload};
pub use read::{Listing, Objects, Reader, Run, Selection, Timeline, TimelineReader, Totals};
pub use resolve::{Name, Naming, Unnamed};
pub use retention::{
    Admission, Clock, Expired, Keep, Loss, Preview, Quota, Retention, Rule, SystemClock, Target,
};
pub use scrub::{Finding, ScrubSettings, ScrubStatus, Scrubber};
pub use search::Matches;
pub use segment::{Direction, Summary};
pub use shipping::{HeldFile, Shipment, Unshipping, shipped_id, shipped_name};
pub use snapshot::Snapshot;
pub use stats::Stats;
pub use store::Store;
pub use threads::{Priority, cores, lower_thread_priority, on_threads};
pub use tree::{Child, Point, Scope};
