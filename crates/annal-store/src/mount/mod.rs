//! Lets one store read others, which it *mounts*: their files where they lie, and their heads from their logs.
//!
//! The mounting store has no samples. Its catalog is the union of theirs, so every call that finds series works as
//! ever, and an [`IdMap`] for each leads from its ids to theirs. Order, deletes and retention stay each writer's own.

mod id_map;
mod replaced;
mod source;
mod tail;
mod union;

use std::path::Path;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::Reader;
use parking_lot::{Mutex, RecursiveRwLock, RwLock};

pub(crate) use self::id_map::IdMap;
pub use self::source::Source;
use self::source::SourceDisk;
use self::tail::Tail;
pub use self::tail::{Lease, Place};
use crate::catalog::TableMeta;
use crate::commit::Scratch;
use crate::contents::Member;
use crate::error::{Error, Result};
use crate::file::{Files, Format, MANIFEST, PACKS};
use crate::follow::Feed;
use crate::ids::{IdSet, Sequence, SeriesId, Track};
use crate::log::{self, Record, RecordKind};
use crate::manifest::Manifest;
use crate::read::Timeline;
use crate::shared::Shared;
use crate::shipping::shipped_name;
use crate::store::Store;

/// Above these bits, the id of a pack or a segment in an object's body names its mount.
pub(crate) const FILE_ID_BITS: u32 = 48;

#[derive(Default)]
pub(crate) struct Mounts {
    /// In order of name.
    all: RwLock<Arc<[Mounted]>>,
    /// Held through a change of the union. It counts the mounts that there have been.
    changing: Mutex<u16>,
    /// Written to while a writer's series change their names or ids in the union. See [`Store::steady_names`].
    names: RecursiveRwLock<()>,
}

/// A writer, as reads see it.
#[derive(Clone)]
pub(crate) struct Mounted {
    name: Arc<str>,
    pub mark: u64,
    pub shared: Arc<Shared>,
    pub ids: Arc<RwLock<IdMap>>,
}

impl Mounts {
    pub fn all(&self) -> Arc<[Mounted]> {
        self.all.read().clone()
    }

    /// It takes the place of any with its name.
    fn show(&self, mounted: Mounted) {
        let has_other_ids = |it: &Mounted| it.name == mounted.name && !Arc::ptr_eq(&it.ids, &mounted.ids);
        let _names = self.all().iter().any(has_other_ids).then(|| self.names.write());
        let mut all = self.all.write();
        let mut next: Vec<_> = all.iter().filter(|it| it.name != mounted.name).cloned().collect();
        next.insert(next.partition_point(|it| it.name < mounted.name), mounted);
        *all = next.into();
    }

    fn hide(&self, mark: u64) {
        let mut all = self.all.write();
        *all = all.iter().filter(|it| it.mark != mark).cloned().collect();
    }
}

/// Follows one writer. Dropping it takes that writer's series away again.
pub struct Mount {
    union: Arc<Shared>,
    name: Arc<str>,
    mark: u64,
    source: Arc<dyn Source>,
    files: Arc<Files>,
    ids: Arc<RwLock<IdMap>>,
    /// Reads see it only once it has caught up with the log.
    shared: Option<Arc<Shared>>,
    place: Place,
    /// The log file that its head starts with.
    first_log: u64,
    /// The log's changes to the catalog that no table has yet.
    changes: Vec<Vec<u8>>,
    /// Where the union's copy of its catalog ends.
    copied: TableMeta,
    /// The union's series that may have lost their last mount, or have other settings.
    unsettled: IdSet,
    has_unplaced_series: bool,
    /// Files that have left the manifest, which reads may still hold.
    replaced: Vec<Member>,
    /// The last commit that followers know of, and the rows of later ones, unless some have been missed.
    told: Sequence,
    untold: Option<Vec<(Track, annal_model::Timestamp)>>,
    scratch: Scratch,
}

impl Store {
    /// Until this is dropped, no mounted store's rename shows. A read holds it while it finds its series and takes its
    /// [`Timeline`], since a rename between the two could leave it with an id that no longer has the samples.
    #[must_use]
    pub fn steady_names(&self) -> impl Sized {
        self.shared.mounts.names.read()
    }

    /// A newer timeline, for the ids that were found together with `earlier`.
    pub fn timeline_after(&self, earlier: &Timeline) -> Timeline {
        let mut timeline = self.timeline();
        for mount in &mut timeline.sources.mounts {
            if let Some(same) = earlier.sources.mounts.iter().find(|it| it.sources.mark == mount.sources.mark)
            {
                mount.ids = same.ids.clone();
            }
        }
        timeline
    }

    /// Starts to read another store through this one, which must not be written to. Once it is shown, it takes the
    /// place of any mount with this name. Where two have a sample of one series and time, the greater name counts.
    pub fn mount(&self, name: &str, source: Arc<dyn Source>, cache_bytes: usize) -> Mount {
        let mut count = self.shared.mounts.changing.lock();
        *count = count.checked_add(1).unwrap_or(1);
        self.share_label_positions(Arc::new(union::NoArbiter));
        let root = Path::new(name);
        Mount {
            union: self.shared.clone(),
            name: name.into(),
            mark: u64::from(*count) << FILE_ID_BITS,
            files: Files::new(Arc::new(SourceDisk(source.clone())), root, root.join(PACKS), cache_bytes),
            source,
            ids: Arc::default(),
            shared: None,
            place: Place::default(),
            first_log: 0,
            changes: Vec::new(),
            copied: TableMeta { series: 0..SeriesId::FIRST.0, changes: 0..0 },
            unsettled: IdSet::new(),
            has_unplaced_series: false,
            replaced: Vec::new(),
            told: Sequence(0),
            untold: Some(Vec::new()),
            scratch: Scratch::default(),
        }
    }
}

impl Mount {
    /// Whether reads see it.
    pub fn is_shown(&self) -> bool {
        self.union.mounts.all().iter().any(|it| it.mark == self.mark)
    }

    /// Lets go of the files that have left the manifest, unless a read still holds them.
    pub fn release_files(&mut self) {
        let gone = Vec::from_iter(self.replaced.extract_if(.., |file| !file.is_held_elsewhere()));
        self.forget(&gone);
    }

    /// What to ask the writer's [`Store::tail`] for next.
    pub fn place(&mut self) -> Place {
        self.release_files();
        Place { held: self.replaced.iter().map(|it| it.file().id.0).collect(), ..self.place.clone() }
    }

    fn forget(&self, files: &[Member]) {
        if !files.is_empty() {
            self.source
                .forget(&Vec::from_iter(files.iter().filter_map(|it| shipped_name(&it.file().path()))));
        }
    }

    /// Takes in what [`Store::tail`] gave. Returns whether there is more, until which reads may not see it.
    pub fn follow(&mut self, tail: &[u8]) -> Result<bool> {
        // Starting over is right whatever was left half done.
        self.follow_tail(tail).inspect_err(|_| self.place = Place::default())
    }

    /// Takes in a manifest file from the bucket, for when the writer does not answer.
    /// What it has had from the log stays, unless that has been shipped since.
    pub fn follow_shipped(&mut self, manifest: &[u8]) -> Result<()> {
        let path = self.files.root.join(MANIFEST);
        let (manifest, _) =
            Format::Manifest.read_twice(manifest, &path, |it| Manifest::decode(it, &self.files))?;
        self.place = Place::default();
        let keeps_head = manifest.first_log <= self.first_log;
        self.switch_to(manifest, keeps_head)?;
        self.publish()
    }

    fn malformed(&self, Malformed(cause): Malformed) -> Error {
        Error::Invalid(format!("what {} sent of its log is unreadable: {cause}", self.name))
    }

    fn follow_tail(&mut self, tail: &[u8]) -> Result<bool> {
        let tail = Tail::decode(tail).map_err(|cause| self.malformed(cause))?;
        if !tail.manifest.is_empty() {
            let manifest = Manifest::decode(&mut Reader::new(tail.manifest), &self.files);
            self.switch_to(manifest.map_err(|cause| self.malformed(cause))?, !tail.starts_over)?;
        }
        let shared =
            self.shared.clone().ok_or_else(|| self.malformed(Malformed("the manifest is missing")))?;
        for record in log::records_from(tail.bytes, tail.log, tail.offset) {
            self.apply(&shared, record).map_err(|cause| self.malformed(cause))?;
        }
        self.place = tail.next;
        if !tail.has_more {
            self.publish()?;
        }
        Ok(tail.has_more)
    }

    fn apply(&mut self, shared: &Shared, record: Record<'_>) -> Result<(), Malformed> {
        if record.kind == RecordKind::Catalog {
            let is_new = shared.catalog.replay(record.payload)?;
            self.changes.extend(is_new.then(|| record.payload.to_vec()));
            return Ok(());
        }
        let (view, union) = (shared.view(), &self.union);
        let mut head = view.active_head().write();
        // A delete stands in the log twice.
        if record.kind == RecordKind::Delete && record.sequence == head.last_sequence {
            return Ok(());
        }
        let is_news = record.sequence > self.told && Feed::is_followed(&union.feed);
        self.told = self.told.max(record.sequence);
        self.untold.take_if(|rows| rows.len() > union.options.feed_rows());
        let record = Record { sequence: record.sequence.max(head.last_sequence.next()), ..record };
        self.scratch.apply(record, &mut head, &view.packs, |batch| {
            if let Some(rows) = self.untold.as_mut().filter(|_| is_news) {
                rows.extend(batch.tracks.iter().copied().zip(batch.samples.times().iter().copied()));
            }
        })
    }

    fn switch_to(&mut self, mut manifest: Manifest, keeps_head: bool) -> Result<()> {
        let [theirs, own] = [manifest.identity, self.union.catalog.identity].map(|it| it.storage_groups);
        if theirs != own {
            return Err(Error::Invalid(format!(
                "it has {theirs} storage groups, and this reader started with {own}; restart the reader"
            )));
        }
        let earlier = self.shared.as_ref().map(|before| before.manifest());
        earlier.iter().for_each(|earlier| manifest.share_files_of(earlier));
        let left = earlier.map(|earlier| earlier.files_left_by(&manifest));
        let (first_log, flushed) = (manifest.first_log, manifest.flushed_sequence);
        let shared = Shared::new(self.files.clone(), manifest, 0, self.union.options.clone())?;
        self.replaced.extend(left.into_iter().flatten());
        if flushed > self.told {
            (self.told, self.untold) = (flushed, None);
        }
        match self.shared.as_ref().filter(|_| keeps_head) {
            Some(before) => Arc::make_mut(&mut shared.view.write()).heads.clone_from(&before.view().heads),
            None => (self.first_log, self.changes) = (first_log, Vec::new()),
        }
        self.changes.retain(|record| matches!(shared.catalog.replay(record), Ok(true)));
        self.shared.iter().for_each(|before| shared.retention.inherit(&before.retention));
        self.shared = Some(Arc::new(shared));
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        let (shared, union) =
            (self.shared.clone().expect("a manifest has been taken in"), self.union.clone());
        let is_current = || union.mounts.all().iter().any(|it| Arc::ptr_eq(&it.shared, &shared));
        if shared.catalog.view().next_change() > self.copied.changes.end || !is_current() {
            let _changing = union.mounts.changing.lock();
            self.copy_catalog(&shared)?;
        }
        match self.untold.replace(Vec::new()) {
            None => union.feed.lock().skip(),
            Some(rows) if rows.is_empty() => {}
            Some(rows) => {
                let ids = self.ids.read();
                let rows =
                    rows.into_iter().filter_map(|(track, time)| Some((Track(ids.to_union(track.0)?), time)));
                union.feed.lock().add(rows.collect(), union.options.feed_rows());
            }
        }
        Ok(())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.union.check_open().is_err() {
            return;
        }
        let _changing = self.union.mounts.changing.lock();
        self.union.mounts.hide(self.mark);
        self.union
            .settle_union(&(self.ids.read().union_ids() | &self.unsettled))
            .unwrap_or_else(|error| tracing::error!("cannot unmount {}: {error}", self.name));
        self.forget(&self.replaced);
        self.shared.iter().for_each(|shared| self.forget(&shared.manifest().members()));
    }
}
