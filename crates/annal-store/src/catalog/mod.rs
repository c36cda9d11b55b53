//! The catalog gives each label set an id, and keeps the label index, label positions, series settings
//! and metric descriptions. All but the latest changes are on disk, so a quiet series costs no memory.
//!
//! Invariants:
//! - A change is readable before it is queued for the log, and is logged no later than any sample
//!   that depends on it.
//! - Tables hold consecutive ranges of new ids and of change numbers. A replay skips the changes in them.
//! - A series keeps its id through a rename; see [`roster`].

mod change;
mod filter;
mod keys;
mod labelled;
mod labels;
mod lookup;
mod merge;
mod news;
mod node;
mod notes;
mod placing;
mod points;
mod positions;
mod recent;
mod roster;
mod salvage;
mod table;
mod view;
mod writer;

use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use parking_lot::{Mutex, RwLock};
use xxhash_rust::xxh3;

use self::change::Change;
pub(crate) use self::keys::{encode_settings, explain_entry, read_settings};
pub(crate) use self::labels::Holders;
pub(crate) use self::lookup::LabelReader;
pub(crate) use self::merge::merge_tables;
pub(crate) use self::notes::{Note, Touched};
pub use self::placing::{Arbiter, LabelTables};
pub(crate) use self::points::{Found, Role};
pub(crate) use self::positions::MAX_NAMES_A_METRIC;
use self::recent::Recent;
pub(crate) use self::salvage::{LoggedChanges, Remains, made_up_name};
pub(crate) use self::table::{Table, TableMeta};
pub(crate) use self::view::CatalogView;
pub(crate) use self::writer::{Candidate, Writer};
use crate::batch::Batch;
use crate::error::Result;
use crate::file::Files;
use crate::ids::SeriesId;

/// No log defines more, so an id further on is damage.
const MAX_REPLAYED_SERIES: u64 = 1 << 32;

/// What is fixed when a store is created. Stored as two varints.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub storage_groups: u32,
    pub seed: u64,
}

impl Identity {
    fn hash(self, labels: &str) -> u64 {
        xxh3::xxh3_64_with_seed(labels.as_bytes(), self.seed)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        put_varint(out, self.storage_groups.into());
        put_varint(out, self.seed);
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { storage_groups: reader.varint()? as u32, seed: reader.varint()? })
    }
}

/// A small table can afford the time to be smaller still.
fn compression_level(plain_bytes: u64) -> i32 {
    if plain_bytes < 1 << 19 { 9 } else { 1 }
}

pub(crate) struct Catalog {
    pub identity: Identity,
    /// For the filters of the newest tables.
    filter_bytes: u64,
    view: RwLock<Arc<CatalogView>>,
    writer: Mutex<writer::Memory>,
    /// Encoded changes that the next commit must log.
    pub unlogged: Mutex<Vec<u8>>,
}

impl Catalog {
    pub fn new(identity: Identity, tables: Vec<Arc<Table>>, filter_bytes: u64) -> Self {
        let nothing = TableMeta { series: 0..SeriesId::FIRST.0, changes: 0..0 };
        let recent = Recent::after(tables.last().map_or(&nothing, |table| &table.meta));
        let view = CatalogView::new(tables, vec![Arc::new(RwLock::new(recent))]);
        Self {
            identity,
            filter_bytes,
            view: RwLock::new(Arc::new(view)),
            writer: Mutex::default(),
            unlogged: Mutex::default(),
        }
    }

    pub fn view(&self) -> Arc<CatalogView> {
        self.view.read().clone()
    }

    pub fn next_id(&self) -> SeriesId {
        SeriesId(self.view().growing().read().meta.series.end)
    }

    /// The size in bytes of the changes that no table is being written for, and how many series they define.
    pub fn growing_size(&self) -> (usize, usize) {
        let view = self.view();
        let recent = view.growing().read();
        (recent.bytes(), recent.series_count())
    }

    /// Applies the changes in a log record that are not known yet, and returns whether there were any.
    pub fn replay(&self, record: &[u8]) -> Result<bool, Malformed> {
        let (view, mut reader) = (self.view(), Reader::new(record));
        let mut recent = view.growing().write();
        let known = recent.meta.changes.end;
        while !reader.is_empty() {
            let change = Change::decode(&mut reader)?;
            if change.number < recent.meta.changes.end {
                continue;
            }
            let possible = recent.first_unused_id()..recent.meta.series.start + MAX_REPLAYED_SERIES;
            if !change.series.is_empty() && !possible.contains(&change.first_id) {
                return Err(Malformed("a change defines a series out of turn"));
            }
            recent.apply(change, self.identity);
        }
        Ok(recent.meta.changes.end > known)
    }

    /// Takes out the replayed samples of series whose definition was lost or dropped.
    /// Their ids are never given out, since the log still names them.
    pub fn sift_replayed(&self, batch: &mut Batch) {
        let view = self.view();
        let mut recent = view.growing().write();
        batch.retain(|id, _| {
            let defined = id.0 < recent.meta.series.start || recent.roster.defined.contains(id.0);
            if id.0 < recent.meta.series.start + MAX_REPLAYED_SERIES {
                recent.meta.series.end = recent.meta.series.end.max(id.0 + 1);
            }
            defined
        });
    }

    pub fn recent_parts(&self) -> usize {
        self.view().recent.len()
    }

    /// Sets the recent changes apart for [`Self::write_sealed`], unless some are waiting for it already.
    pub fn seal_recent(&self) {
        let (_exclusive, mut view) = (self.writer.lock(), self.view.write());
        let growing = view.growing().clone();
        let growing = growing.read();
        if view.recent.len() == 1 && !growing.is_empty() {
            Arc::make_mut(&mut view).recent.push(Arc::new(RwLock::new(Recent::after(&growing.meta))));
        }
    }

    /// Writes the sealed changes to a table. They stay in memory until [`Self::set_tables`] is given it.
    pub fn write_sealed(&self, files: &Arc<Files>) -> Result<Option<Table>> {
        let view = self.view();
        let [sealed, _] = &view.recent[..] else { return Ok(None) };
        sealed.read().write_table(files, self.identity).map(Some)
    }

    /// Replaces the tables, and drops the recent changes that they hold.
    pub fn set_tables(&self, tables: Vec<Arc<Table>>) {
        let mut view = self.view.write();
        let mut recent = view.recent.clone();
        if let (Some(table), [oldest, _]) = (tables.last(), &recent[..]) {
            let meta = oldest.read().meta.clone();
            if table.meta.series.end == meta.series.end && table.meta.changes.end == meta.changes.end {
                recent.remove(0);
            }
        }
        let replaced = std::mem::replace(&mut *view, Arc::new(CatalogView::new(tables, recent)));
        drop(view);
        drop(replaced);
    }
}
