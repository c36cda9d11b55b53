//! The catalog gives each label set an id, and keeps the label index, label positions, series settings
//! and metric descriptions. All but the latest changes are on disk, so a quiet series costs no memory.
//!
//! Invariants:
//! - A change is readable before it is queued for the log, and is logged no later than any sample
//!   that depends on it.
//! - Tables hold consecutive ranges of ids and of change numbers. A replay skips the changes in them.

mod filter;
mod keys;
mod labels;
mod merge;
mod positions;
mod recent;
mod table;
mod view;

use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use annal_model::{MetricMetadata, Settings};
use foldhash::HashSet;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use xxhash_rust::xxh3;

pub(crate) use self::labels::Holders;
pub(crate) use self::merge::merge_tables;
pub(crate) use self::positions::MAX_NAMES_A_METRIC;
use self::positions::Positions;
use self::recent::{Change, Recent};
pub(crate) use self::table::{Table, TableMeta};
pub(crate) use self::view::{CatalogView, LabelReader};
use crate::batch::Batch;
use crate::error::Result;
use crate::file::Files;
use crate::ids::SeriesId;
use crate::resolve::Unnamed;

/// How many descriptions the writer remembers, to spare itself look-ups.
const REMEMBERED_DESCRIPTIONS: usize = 1 << 17;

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

/// A series to be found or created.
pub(crate) struct Candidate<'a> {
    /// As [`annal_model::Labels::encoded`] gives them.
    pub labels: &'a str,
    pub metric: &'a str,
    /// Its other labels' names, in the order in which they were sent.
    pub names: &'a [&'a str],
}

pub(crate) struct Catalog {
    pub identity: Identity,
    /// For the filters of the newest tables.
    filter_bytes: u64,
    view: RwLock<Arc<CatalogView>>,
    writer: Mutex<Writer>,
    /// Encoded changes that the next commit must log.
    pub unlogged: Mutex<Vec<u8>>,
}

#[derive(Default)]
struct Writer {
    positions: Positions,
    described: HashSet<u128>,
}

impl Catalog {
    pub fn new(identity: Identity, tables: Vec<Arc<Table>>, filter_bytes: u64) -> Self {
        let nothing = TableMeta { series: 0..SeriesId::FIRST.0, changes: 0..0 };
        let recent = Recent::after(tables.last().map_or(&nothing, |table| &table.meta));
        let view = CatalogView { tables, recent: vec![Arc::new(RwLock::new(recent))] };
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

    /// Gives each candidate's id. `room` more series may be created before `limit` are active.
    pub fn find_or_create(
        &self,
        candidates: &[Candidate<'_>],
        room: usize,
        limit: usize,
    ) -> Result<Vec<Result<SeriesId, Unnamed>>> {
        let sets: Vec<_> = candidates.iter().map(|it| (self.identity.hash(it.labels), it.labels)).collect();
        let mut ids = vec![None; sets.len()];
        // The tables are searched outside the lock, so that writers do this on all cores.
        let mut view = self.view();
        view.find_in_tables(&sets, &mut ids, self.filter_bytes)?;
        if ids.iter().all(Option::is_some) {
            return Ok(ids.into_iter().flatten().map(Ok).collect());
        }
        let mut writer = self.writer.lock();
        if !Arc::ptr_eq(view.growing(), self.view().growing()) {
            view = self.view();
            view.find_in_tables(&sets, &mut ids, self.filter_bytes)?;
        }
        for recent in &view.recent {
            let recent = recent.read();
            for (id, &(hash, labels)) in ids.iter_mut().zip(&sets) {
                *id = id.or_else(|| recent.find(hash, labels));
            }
        }
        let mut change = Change { first_id: view.growing().read().meta.series.end, ..Change::default() };
        let mut created = HashTable::<(usize, SeriesId)>::with_capacity(candidates.len().min(room));
        let mut outcomes = Vec::with_capacity(ids.len());
        for (index, candidate) in candidates.iter().enumerate() {
            let hash = sets[index].0;
            let twin = || created.find(hash, |&(other, _)| sets[other] == sets[index]).map(|it| it.1);
            if let Some(id) = ids[index].or_else(twin) {
                outcomes.push(Ok(id));
            } else if change.series.len() == room {
                outcomes.push(Err(Unnamed::ActiveSeries(limit)));
            } else {
                // A failure drops the change, so the positions that it gave must go too.
                let admitted = writer.positions.admit(&view, candidate);
                if !admitted.inspect_err(|_| writer.positions = Positions::default())? {
                    outcomes.push(Err(Unnamed::LabelNames));
                    continue;
                }
                let id = SeriesId(change.first_id + change.series.len() as u64);
                created.insert_unique(hash, (index, id), |&(other, _)| sets[other].0);
                change.series.push(candidate.labels);
                outcomes.push(Ok(id));
            }
        }
        change.entries = writer.positions.take_changes();
        self.publish(&writer, change);
        Ok(outcomes)
    }

    pub fn set_settings(&self, settings: &[(SeriesId, Settings)]) {
        let entry =
            |(series, settings): &(_, _)| (keys::settings(*series).to_vec(), keys::encode_settings(settings));
        self.publish(
            &self.writer.lock(),
            Change { entries: settings.iter().map(entry).collect(), ..Change::default() },
        );
    }

    pub fn describe(&self, descriptions: &[MetricMetadata<&str>]) -> Result<()> {
        let mut writer = self.writer.lock();
        let (view, mut key) = (self.view(), Vec::new());
        let (mut change, mut seen) = (Change::default(), HashSet::default());
        for description in descriptions {
            key.clear();
            keys::put_metadata(&mut key, description);
            let hash = xxh3::xxh3_128_with_seed(&key, self.identity.seed);
            if !writer.described.contains(&hash) && seen.insert(hash) && view.get(&key, |_| Ok(()))?.is_none()
            {
                change.entries.push((key.clone(), Vec::new()));
            }
        }
        if writer.described.len() > REMEMBERED_DESCRIPTIONS {
            writer.described.clear();
        }
        writer.described.extend(seen);
        self.publish(&writer, change);
        Ok(())
    }

    fn publish(&self, _exclusive: &Writer, mut change: Change<'_>) {
        if change.series.is_empty() && change.entries.is_empty() {
            return;
        }
        let view = self.view();
        let mut recent = view.growing().write();
        change.number = recent.meta.changes.end;
        change.encode(&mut self.unlogged.lock());
        recent.apply(change, self.identity);
    }

    /// Applies the changes in a log record that are not known yet.
    pub fn replay(&self, record: &[u8]) -> Result<(), Malformed> {
        let (view, mut reader) = (self.view(), Reader::new(record));
        let mut recent = view.growing().write();
        while !reader.is_empty() {
            let change = Change::decode(&mut reader)?;
            if change.number >= recent.meta.changes.end {
                recent.apply(change, self.identity);
            }
        }
        Ok(())
    }

    /// Takes out the replayed samples of series whose definition was lost.
    /// Their ids are never given out, since the log still names them.
    pub fn sift_replayed(&self, batch: &mut Batch) {
        let view = self.view();
        let mut recent = view.growing().write();
        batch.retain(|id| {
            let series = &recent.meta.series;
            let gapless = series.end - series.start == recent.series_count() as u64;
            let defined =
                id.0 < series.start || (gapless && id.0 < series.end) || recent.labels(id).is_some();
            recent.meta.series.end = recent.meta.series.end.max(id.0 + 1);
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
        let replaced = std::mem::replace(&mut *view, Arc::new(CatalogView { tables, recent }));
        drop(view);
        drop(replaced);
    }
}
