//! A store's folder as the tools see it that work without opening the store.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::disk::Disk;
use crate::error::{Error, IoContext, Result};
use crate::file::{Files, LOG, MANIFEST, PACKS, SEGMENTS};
use crate::options::Options;
use crate::pack::volume;
use crate::store::Store;
use crate::threads::{cores, on_threads};

const CACHE_BYTES: usize = 64 << 20;

/// Where a store, or a snapshot of one, is or is to be.
#[derive(Clone, Debug)]
pub struct Folder {
    /// The data folder.
    pub data: PathBuf,
    /// Where packs are, if not in that.
    pub objects: Option<PathBuf>,
    /// Where files are.
    pub disk: Arc<dyn Disk>,
}

impl Folder {
    /// The folder that [`Store::open`] would use.
    pub fn new(data: impl Into<PathBuf>, options: &Options) -> Self {
        Self { data: data.into(), objects: options.objects_folder.clone(), disk: options.disk.clone() }
    }

    pub(crate) fn files(&self) -> Result<Arc<Files>> {
        let root = std::path::absolute(&self.data).doing("find", &self.data)?;
        let packs_root = self.objects.clone().unwrap_or_else(|| root.join(PACKS));
        let packs_root = std::path::absolute(&packs_root).doing("find", &packs_root)?;
        Ok(Files::new(self.disk.clone(), &root, packs_root, CACHE_BYTES))
    }

    /// Fails unless it holds a store, or what is left of one.
    pub(crate) fn files_of_store(&self) -> Result<Arc<Files>> {
        let files = self.files()?;
        for name in [MANIFEST, LOG, SEGMENTS, crate::snapshot::UNFINISHED] {
            if files.exists(&files.root.join(name))? {
                return Ok(files);
            }
        }
        Err(Error::Invalid(format!("there is no store in {}", files.root.display())))
    }

    /// Keeps every other user out until the lock is dropped.
    pub(crate) fn lock(&self) -> Result<(Arc<Files>, impl Send + Sync + use<>)> {
        let files = self.files_of_store()?;
        let locks = (files.lock(&files.root)?, volume::lock(&files)?);
        Ok((files, locks))
    }
}

impl Store {
    /// Where it is.
    pub fn folder(&self) -> Folder {
        let files = &self.shared.files;
        let objects = volume::is_elsewhere(files).then(|| files.packs_root.clone());
        Folder { data: files.root.clone(), objects, disk: files.disk.clone() }
    }
}

/// How far a long job has come, for another thread to show.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
}

impl Progress {
    /// The bytes that are done, and those that there are to do in all.
    pub fn bytes(&self) -> (u64, u64) {
        let total = self.total.load(Relaxed);
        (self.done.load(Relaxed).min(total), total)
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.done.fetch_add(bytes, Relaxed);
        Ok(())
    }
}

/// Does each job, with threads to spare for while some wait for the disk. The first failure ends them.
pub(crate) fn on_all_cores<J: Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    on_threads(2 * cores(), jobs, work)
}
