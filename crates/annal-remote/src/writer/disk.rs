//! A writer's disk, on which evicted files open from the bucket.

use std::io::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use annal_store::disk::{Description, Disk, File, OsDisk, Space, evicted_bytes, mark_evicted};
use annal_store::{Folder, shipped_name};
use object_store::GetRange;

use super::holder::read_node;
use super::record::Record;
use super::shipper::MANIFEST;
use crate::{Bucket, Cache, Credentials, Fetched, NodeName, Origin};

/// Enough for a tool's threads to read ahead.
const TOOL_CACHE_BYTES: u64 = 256 << 20;

pub(super) struct TieredDisk {
    /// The store, on the plain disk.
    pub home: Folder,
    pub name: NodeName,
    pub far: Far,
}

pub(super) enum Far {
    Server(Arc<Bucket>, Arc<Cache>),
    /// It connects only if it meets an evicted file.
    Tool {
        record: Record,
        give_up: fn(Error) -> !,
        connection: OnceLock<(Arc<Insistent>, Arc<Cache>)>,
    },
}

/// A check or a backup takes a read that fails for damage. They are safe to interrupt, so this does that instead.
pub(super) struct Insistent {
    bucket: Arc<Bucket>,
    give_up: fn(Error) -> !,
}

impl Origin for Insistent {
    fn fetch(&self, key: &str, range: GetRange) -> Result<Fetched> {
        match self.bucket.fetch(key, range) {
            Err(error) if error.kind() == ErrorKind::NotConnected => (self.give_up)(error),
            fetched => fetched,
        }
    }
}

/// Lets a tool read the evicted files of a writer's folder, or of one of its snapshots.
/// `give_up` must end the process, and is called if the bucket cannot be read.
pub fn with_evicted_files(folder: Folder, give_up: fn(Error) -> !) -> Result<Folder> {
    let data = std::path::absolute(&folder.data)?;
    let store = data.parent().filter(|it| it.ends_with("snapshots")).and_then(Path::parent);
    for data in [&*data].into_iter().chain(store) {
        if let Some(record) = Record::read(data)? {
            let (home, name) = (Folder { data: data.to_owned(), ..folder.clone() }, record.name.clone());
            let disk =
                TieredDisk { home, name, far: Far::Tool { record, give_up, connection: OnceLock::new() } };
            return Ok(Folder { disk: Arc::new(disk), ..folder });
        }
    }
    Ok(folder)
}

fn connect(record: &Record, give_up: fn(Error) -> !) -> Result<(Arc<Insistent>, Arc<Cache>)> {
    let credentials =
        if record.has_instance_credentials { Credentials::Instance } else { Credentials::Environment };
    let bucket = Bucket::connect(&record.url, credentials)?;
    // Otherwise every evicted file would seem lost.
    read_node(&bucket, &record.name)?
        .ok_or_else(|| Error::other(format!("{} has no writer {}", record.url, record.name)))?;
    Ok((Arc::new(Insistent { bucket, give_up }), Cache::new(&std::env::temp_dir(), TOOL_CACHE_BYTES)?))
}

impl TieredDisk {
    fn or_far(&self, path: &Path, opened: Result<Box<dyn File>>) -> Result<Box<dyn File>> {
        let is_evicted = opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotConnected);
        let Some(name) = is_evicted.then(|| shipped_name(path)).flatten() else { return opened };
        let (origin, cache): (Arc<dyn Origin>, _) = match &self.far {
            Far::Server(bucket, cache) => (bucket.clone(), cache),
            Far::Tool { record, give_up, connection } => {
                let (origin, cache) =
                    connection.get_or_init(|| connect(record, *give_up).unwrap_or_else(|it| give_up(it)));
                (origin.clone(), cache)
            }
        };
        // The cache ends with the process, and so within one epoch.
        Ok(cache.open(origin, self.name.key(&name), 0))
    }
}

impl std::fmt::Debug for TieredDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the disk of the writer {}", self.name)
    }
}

impl Disk for TieredDisk {
    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        self.or_far(path, OsDisk.open(path))
    }

    /// The server's scrub leaves evicted files to the bucket's own checks.
    fn open_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        match self.far {
            Far::Server(..) => OsDisk.open_uncached(path),
            Far::Tool { .. } => self.or_far(path, OsDisk.open_uncached(path)),
        }
    }

    /// The bucket keeps a key only for the store and its snapshots, so a clone must copy it.
    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        match evicted_bytes(from) {
            Some(bytes) if self.home.is_home_of(to).map_err(Error::other)? => mark_evicted(to, bytes),
            Some(_) => Err(ErrorKind::CrossesDevices.into()),
            None => OsDisk.link(from, to),
        }
    }

    /// A tool that replaces the manifest may take the store back in time, which starts a new epoch.
    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        if let (Far::Tool { record, .. }, true) = (&self.far, to == self.home.data.join(MANIFEST)) {
            let unused_since = Default::default();
            Record { epoch: fastrand::u64(..), unused_since, ..record.clone() }.write(&self.home.data)?;
        }
        OsDisk.rename(from, to)
    }

    fn has_far_files(&self) -> bool {
        true
    }

    fn lock(&self, folder: &Path) -> Result<Option<Box<dyn Send + Sync>>> {
        OsDisk.lock(folder)
    }

    fn create(&self, path: &Path) -> Result<Box<dyn File>> {
        OsDisk.create(path)
    }

    fn create_uncached(&self, path: &Path) -> Result<Box<dyn File>> {
        OsDisk.create_uncached(path)
    }

    fn describe(&self, path: &Path) -> Result<Description> {
        OsDisk.describe(path)
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        OsDisk.remove_folder(folder)
    }

    fn shorten(&self, path: &Path, size: u64) -> Result<()> {
        OsDisk.shorten(path, size)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        OsDisk.remove(path)
    }

    fn create_folder(&self, folder: &Path) -> Result<()> {
        OsDisk.create_folder(folder)
    }

    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        OsDisk.list(folder)
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        OsDisk.sync_folder(folder)
    }

    fn space(&self, folder: &Path) -> Result<Space> {
        OsDisk.space(folder)
    }

    fn set_aside(&self, folder: &Path, bytes: u64) -> Result<Box<dyn Send + Sync>> {
        OsDisk.set_aside(folder, bytes)
    }
}
