//! The store's public calls.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use annal_model::{Labels, Selector, TimeRange, Timestamp};
use parking_lot::Mutex;

use crate::batch::Batch;
use crate::changes::Deed;
use crate::confine::Confined;
use crate::error::{Error, Result};
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::maintenance::{Diligence, Erased, Urgency};
use crate::names::{NameHash, NameHasher};
use crate::object::{OnConflict, Placed};
use crate::options::Options;
use crate::pack::Upload;
use crate::read::{Selection, Timeline};
use crate::recovery;
use crate::resolve::{Name, Naming, Unnamed};
use crate::shared::Shared;
use crate::stats::Stats;
use crate::tombstone::Tombstone;

/// The protocol number of names that are encoded [`Labels`].
const LABELS_PROTOCOL: u8 = 0;
const MAX_DELETED_SAMPLES: usize = 10_000_000;

/// A folder of series. All calls block, and any number of threads may make them.
///
/// A clone is another handle on the same store. Dropping the last one loses nothing, but leaves the log for the
/// next start to replay; see [`Store::close`].
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    pub(crate) confined: Option<Arc<Confined>>,
    life: Arc<Life>,
}

/// What ends with the last handle.
struct Life {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    folder_lock: Mutex<Option<Box<dyn Send + Sync>>>,
}

impl Store {
    /// Opens the store in `folder`, or creates one. Only one process can have it open.
    pub fn open(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (shared, lock) = recovery::open(folder.as_ref(), options)?;
        let shared = Arc::new(shared);
        let life =
            Life { shared: shared.clone(), threads: Mutex::default(), folder_lock: Mutex::new(Some(lock)) };
        let store = Self { shared, confined: None, life: Arc::new(life) };
        store.shared.take_up_setbacks()?;
        store.shared.load_journal()?;
        store.shared.start_retention()?;
        if store.shared.options.background {
            store.shared.start_background(&mut store.life.threads.lock())?;
        }
        Ok(store)
    }

    /// The id of the series with these labels, which is created if it is new.
    /// For many series at once, [`Self::resolve`] is quicker.
    pub fn series(&self, labels: &Labels) -> Result<SeriesId> {
        struct One<'a> {
            labels: &'a Labels,
            hash: NameHash,
            refusal: Option<Unnamed>,
        }
        impl Naming for One<'_> {
            fn labels(&mut self, _: usize, name: &mut Name) -> Option<NameHash> {
                name.extend(self.labels.iter());
                Some(self.hash)
            }

            fn refused(&mut self, _: usize, why: Unnamed) {
                self.refusal = Some(why);
            }
        }
        let hash = self.hasher().hash(LABELS_PROTOCOL, labels.encoded().as_bytes());
        let (mut one, mut ids) = (One { labels, hash, refusal: None }, Vec::new());
        self.resolve(&[hash], &mut one, &mut ids)?;
        ids[0].ok_or_else(|| {
            Error::Invalid(format!("{labels}: {}", one.refusal.expect("a name without an id was refused")))
        })
    }

    /// Hashes names for [`Self::resolve`]. Protocol number 0 is the store's own.
    pub fn hasher(&self) -> &NameHasher {
        self.confined.as_ref().map_or(&self.shared.hasher, |confined| &confined.hasher)
    }

    /// Replaces `ids` with the id of each name, and creates the series that are new.
    /// They become durable with the next [`Self::write`].
    pub fn resolve(
        &self,
        names: &[NameHash],
        naming: &mut impl Naming,
        ids: &mut Vec<Option<SeriesId>>,
    ) -> Result<()> {
        self.shared.resolve(names, self.confined.as_deref(), naming, ids)
    }

    /// Returns once the whole batch is durable and readable. After an error, a restart may show
    /// all of the batch or none of it. It [refuses](OnConflict::Refuse) to replace an object.
    /// After [`Error::Expired`], all rows but those too old for their retention are stored.
    pub fn write(&self, batch: &Batch) -> Result<()> {
        self.write_with(batch, self.upload(), OnConflict::Refuse).map(drop)
    }

    /// Starts streaming the bytes of objects for [`Self::write_with`].
    pub fn upload(&self) -> Upload {
        Upload::new(self.shared.pool.clone())
    }

    /// Like [`Self::write`], for a batch whose objects may have their bodies from `upload`.
    /// Says what became of each object, in the order of the rows.
    pub fn write_with(&self, batch: &Batch, upload: Upload, on_conflict: OnConflict) -> Result<Vec<Placed>> {
        let _call = self.shared.begin_call()?;
        self.shared.write(batch, upload, on_conflict)
    }

    /// Durably removes the samples and exemplars that these series have in `range`. Later writes there stay.
    pub fn delete(&self, series: &[SeriesId], range: TimeRange) -> Result<()> {
        if series.is_empty() || range.is_empty() {
            return Ok(());
        }
        let tracks = Track::all_of(&series.iter().map(|id| id.0).collect());
        self.shared.delete_before_spared(&tracks, range)?;
        self.shared.noted(Deed::Delete(range), series, || self.shared.delete_range(tracks, range))
    }

    /// Durably removes single samples, given in any order, in one commit.
    pub fn delete_samples(&self, samples: &[(SeriesId, Timestamp)]) -> Result<()> {
        if samples.len() > MAX_DELETED_SAMPLES {
            return Err(Error::Invalid(format!(
                "one delete cannot name over {MAX_DELETED_SAMPLES} single samples; narrow it"
            )));
        }
        if samples.is_empty() {
            return Ok(());
        }
        let by_track = samples.iter().map(|&(series, time)| (Track::samples(series), time)).collect();
        let tombstone = Tombstone::of_samples(Sequence(0), by_track);
        self.shared.noted_samples(samples, || self.shared.commit_delete(&tombstone))
    }

    /// Removes from every file whatever these or any dropped series had in `range` that has been deleted or replaced,
    /// however much must be rewritten for it. The caller must hold no [`Timeline`], [`Selection`] or body.
    pub fn erase(&self, series: &[SeriesId], range: TimeRange) -> Result<Erased> {
        let _call = self.shared.begin_call()?;
        let _loan = self.shared.borrow_room();
        // A dropped series has no name left to be asked for by.
        let deleted =
            self.timeline().sources.tombstones.iter().fold(IdSet::new(), |all, it| all | &it.tracks);
        let dropped = &deleted - self.shared.catalog.view().roster(&deleted)?.defined;
        self.shared.erase(&(Track::all_of(&series.iter().map(|id| id.0).collect()) | dropped), range)
    }

    /// Finds the series that pass any of the selectors, to read their samples in `range`.
    pub fn select(&self, selectors: &[Selector], range: TimeRange) -> Result<Selection> {
        let _names = self.steady_names();
        self.shared.select(self.catalog()?, selectors, range, false)
    }

    /// Like [`Self::select`], but also finds the series that hold, which may have been quiet since long before `range`.
    pub fn select_in_force(&self, selectors: &[Selector], range: TimeRange) -> Result<Selection> {
        let _names = self.steady_names();
        self.shared.select(self.catalog()?, selectors, range, true)
    }

    /// For reading series whose ids are known, at times that are not known in advance.
    pub fn timeline(&self) -> Timeline {
        self.shared.timeline(|_| {})
    }

    /// The names of a metric's labels in order of first appearance, which gives its series their paths.
    pub fn label_positions(&self, metric: &str) -> Result<Vec<String>> {
        Ok(self.shared.catalog.view().entry_reader().label_positions(metric)?.unwrap_or_default())
    }

    /// Durably sets or removes a small note that a protocol keeps, such as a declared database.
    pub fn set_property(&self, name: &str, value: Option<&str>) -> Result<()> {
        self.stage_property(name, value)?;
        self.shared.commit(None)
    }

    /// Like [`Self::set_property`], but it becomes durable with the next [`Self::write`].
    pub fn stage_property(&self, name: &str, value: Option<&str>) -> Result<()> {
        self.shared.wait_for_room_in_catalog()?;
        self.shared.catalog.writer().set_property(name, value);
        Ok(())
    }

    /// The properties whose names begin with `prefix`, in order.
    pub fn properties(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.shared.catalog.view().properties(prefix)
    }

    /// How many `root.sgN` branches the tree has.
    pub fn storage_groups(&self) -> u32 {
        self.shared.catalog.identity.storage_groups
    }

    /// Moves the head into segments and closes the open packs, which gives back the log's space and what they had reserved.
    pub fn flush(&self) -> Result<()> {
        let _call = self.shared.begin_call()?;
        self.shared.pool.close_all();
        self.shared.flush()
    }

    /// Flushes, carries out deletes and retention, and merges files until they are as few and as small as is reasonable.
    /// Replaced files are removed, unless a [`Selection`] still holds them.
    pub fn compact(&self) -> Result<()> {
        let _call = self.shared.begin_call()?;
        self.flush()?;
        let manifest = self.shared.manifest();
        let changes = manifest.tables.last().map_or(0, |table| table.meta.changes.end);
        let sequence = manifest.flushed_sequence;
        manifest.files().for_each(|file| file.forgive());
        // It would hold the files that are about to be replaced.
        drop(manifest);
        self.shared.expire(Urgency::Thorough)?;
        let thorough = Diligence::Thorough { sequence, changes };
        self.shared.compact(thorough)?;
        self.shared.drop_hidden_samples(&self.shared.object_series.all(), TimeRange::ALL, false)?;
        self.shared.compact(thorough)
    }

    /// Does the merges and the retention that the background threads would.
    pub fn maintain(&self) -> Result<()> {
        let _call = self.shared.begin_call()?;
        self.shared.retain()?;
        self.shared.compact(Diligence::Routine)
    }

    /// The store's figures.
    pub fn stats(&self) -> Stats {
        self.shared.stats()
    }

    /// Refuses further writes, waits for those under way, stops merges, flushes so that the next start has nothing
    /// to replay, and lets go of the folder.
    pub fn close(&self) -> Result<()> {
        let mut folder_lock = self.life.folder_lock.lock();
        self.life.stop_background();
        drop(self.shared.calls.write());
        self.shared.wait_for_merges();
        self.shared.pool.close_all();
        folder_lock.take().map_or(Ok(()), |_held| {
            self.shared.note_clock(true);
            self.shared.flush().inspect_err(|_| self.shared.note_log_ends())?;
            // A flush with nothing in the log leaves the catalog's changes.
            self.shared.seal_catalog()
        })
    }
}

impl Life {
    fn stop_background(&self) {
        self.shared.closing.store(true, Relaxed);
        self.shared.maintenance.work.notify();
        for thread in self.threads.lock().drain(..) {
            if thread.join().is_err() {
                tracing::error!("a background thread had panicked");
            }
        }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.stop_background();
        if self.folder_lock.get_mut().is_some() {
            self.shared.note_log_ends();
        }
    }
}
