//! The state that writers, readers and the background threads share.
//!
//! Locks are taken in this order: the calls, the journal's turn, a maintenance task's own or the claims, the log, the manifest, a head, the view.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RecursiveRwLock, RecursiveRwLockReadGuard, RwLock};

use crate::catalog::Catalog;
use crate::changes::Journal;
use crate::commit::Committer;
use crate::error::{Error, Result};
use crate::file::Files;
use crate::follow::Feed;
use crate::head::Head;
use crate::ids::FileId;
use crate::log::LogWriter;
use crate::maintenance::Maintenance;
use crate::manifest::Manifest;
use crate::mount::Mounts;
use crate::names::{NameHasher, Names};
use crate::object::{Claims, ObjectSeries};
use crate::options::Options;
use crate::pack::{Packs, Pool};
use crate::retention::Keeper;
use crate::segment::{Deletes, Segments};
use crate::stats::Meters;
use crate::tombstone::Tombstone;

pub(crate) struct Shared {
    pub options: Options,
    pub files: Arc<Files>,
    pub hasher: NameHasher,
    pub names: Names,
    pub catalog: Catalog,
    pub committer: Committer,
    pub pool: Arc<Pool>,
    pub object_series: ObjectSeries,
    pub claims: Claims,
    pub mounts: Mounts,
    pub maintenance: Maintenance,
    pub retention: Keeper,
    pub meters: Meters,
    pub feed: Arc<Mutex<Feed>>,
    pub journal: Journal,
    pub closing: AtomicBool,
    /// Read by each call that writes files. Closing waits for them.
    pub calls: RecursiveRwLock<()>,
    pub view: RwLock<Arc<View>>,
    pub manifests: Mutex<Manifests>,
}

/// Where the samples are at one moment.
#[derive(Clone)]
pub(crate) struct View {
    pub segments: Arc<Segments>,
    pub packs: Arc<Packs>,
    /// Those of the segments.
    pub tombstones: Vec<Arc<Tombstone>>,
    /// The head that is being flushed, if any, and then the one that takes commits.
    pub heads: Vec<Arc<RwLock<Head>>>,
    /// Counts the manifests since the store was opened.
    pub manifest_number: u64,
    pub first_log: u64,
}

impl View {
    pub fn active_head(&self) -> &Arc<RwLock<Head>> {
        self.heads.last().expect("one head is always active")
    }
}

pub(crate) struct Manifests {
    pub current: Manifest,
    /// Those whose writing failed. Any may be the durable one, so their files stay until a commit succeeds.
    pub in_doubt: Vec<Manifest>,
}

impl Shared {
    /// What the manifest names, with an empty head. Nothing is written.
    pub fn new(files: Arc<Files>, manifest: Manifest, next_log: u64, options: Options) -> Result<Self> {
        let mut tombstones = Vec::new();
        for deletes in Deletes::among(&manifest.segments) {
            tombstones.extend_from_slice(&deletes.header()?.deletes);
        }
        let catalog = Catalog::new(manifest.identity, manifest.tables.clone(), options.filter_bytes());
        let head = Head::new(manifest.flushed_sequence, catalog.next_id());
        let view = View {
            segments: Segments::new(manifest.segments.clone()),
            packs: Packs::new(manifest.packs.clone()),
            tombstones,
            manifest_number: 1,
            first_log: manifest.first_log,
            heads: vec![Arc::new(RwLock::new(head))],
        };
        Ok(Self {
            feed: Arc::default(),
            hasher: NameHasher::new(options.seed),
            names: Default::default(),
            catalog,
            committer: Committer::new(LogWriter::new(files.clone(), options.tuning.log_file_bytes, next_log)),
            pool: Pool::new(files.clone(), manifest.identity.seed, options.clone()),
            object_series: ObjectSeries::new(&manifest.object_series),
            claims: Default::default(),
            mounts: Mounts::default(),
            maintenance: Default::default(),
            retention: Keeper::new(&options, manifest.identity.storage_groups),
            meters: Default::default(),
            journal: Default::default(),
            closing: false.into(),
            calls: RecursiveRwLock::default(),
            view: RwLock::new(Arc::new(view)),
            manifests: Mutex::new(Manifests { current: manifest, in_doubt: Vec::new() }),
            files,
            options,
        })
    }

    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closing.load(Relaxed) { Err(Error::Closed) } else { Ok(()) }
    }

    /// Keeps the store from closing until it is dropped, or fails if that has begun.
    pub fn begin_call(&self) -> Result<RecursiveRwLockReadGuard<'_, ()>> {
        // First too, so that a stream of refused calls cannot hold the close up.
        self.check_open()?;
        let call = self.calls.read();
        self.check_open().map(|()| call)
    }

    pub fn manifest(&self) -> Manifest {
        self.manifests.lock().current.clone()
    }

    /// Makes a change to the manifest durable, and then shows it to readers together with `show`'s.
    pub fn commit_manifest(
        &self,
        change: impl FnOnce(&mut Manifest),
        show: impl FnOnce(&mut View),
    ) -> Result<()> {
        let mut manifests = self.manifests.lock();
        let mut next = manifests.current.clone();
        change(&mut next);
        next.object_series = self.object_series.all();
        next.segments.sort_by_key(|segment| segment.meta.last_sequence);
        if let Err(error) = next.write(&self.files) {
            if next.files().all(|file| file.is_kept()) {
                manifests.in_doubt.push(next);
            }
            return Err(error);
        }
        let live: HashSet<FileId> = next.files().map(|file| file.id).collect();
        let mut earlier = std::mem::take(&mut manifests.in_doubt);
        earlier.push(std::mem::replace(&mut manifests.current, next));
        earlier
            .iter()
            .flat_map(Manifest::files)
            .filter(|file| !live.contains(&file.id))
            .for_each(|file| file.retire());
        self.catalog.set_tables(manifests.current.tables.clone());
        let mut view = self.view.write();
        // Held so that files and heads are freed after the locks are.
        let replaced = view.clone();
        let shown = Arc::make_mut(&mut view);
        shown.segments = Segments::new(manifests.current.segments.clone());
        shown.packs = Packs::new(manifests.current.packs.clone());
        (shown.manifest_number, shown.first_log) = (shown.manifest_number + 1, manifests.current.first_log);
        show(shown);
        drop((view, manifests));
        drop((replaced, earlier));
        Ok(())
    }
}
