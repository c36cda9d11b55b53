//! The state that writers, readers and the background threads share.
//!
//! Locks are taken in this order: the journal's turn, a maintenance task's own or the claims, the log, the manifest, a head, the view.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use crate::catalog::Catalog;
use crate::changes::Journal;
use crate::commit::Committer;
use crate::error::{Error, Result};
use crate::file::Files;
use crate::follow::Feed;
use crate::head::Head;
use crate::ids::FileId;
use crate::maintenance::Maintenance;
use crate::manifest::Manifest;
use crate::names::{NameHasher, Names};
use crate::object::{Claims, ObjectSeries};
use crate::options::Options;
use crate::pack::{Packs, Pool};
use crate::retention::Keeper;
use crate::segment::Segments;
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
    pub maintenance: Maintenance,
    pub retention: Keeper,
    pub meters: Meters,
    pub feed: Arc<Mutex<Feed>>,
    pub journal: Journal,
    pub closing: AtomicBool,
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
    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closing.load(Relaxed) { Err(Error::Closed) } else { Ok(()) }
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
        show(shown);
        drop((view, manifests));
        drop((replaced, earlier));
        Ok(())
    }
}
