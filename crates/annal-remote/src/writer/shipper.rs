//! Moves files between the disk and the bucket.
//!
//! Invariants:
//! - A manifest is put only when all of its files are there.
//! - A file is evicted only while the bucket's manifest names it, and its key has just been seen.
//! - A key is deleted only once, for all of the grace, neither that manifest, the store nor a snapshot has needed it.

use std::io::{Error, ErrorKind, Result};
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use annal_store::disk::{Disk, OsDisk, evicted_bytes};
use annal_store::{Folder, HeldFile, Shipment, on_threads};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::Writer;
use crate::node::NOTHING_SHIPPED;
use crate::{Bucket, NodeName};

pub(crate) const MANIFEST: &str = "manifest";
const REQUESTS_AT_ONCE: usize = 3;
/// So many bytes of finished files are shipped without waiting for the interval. It is a share of the cache.
const PRESSING_BYTES: (u64, u64) = (16 << 20, 1 << 30);
/// Files are evicted, whatever the size of the cache, while less than a fifth of their volume, and less than this, is free.
const WANTED_FREE_BYTES: u64 = 8 << 30;
/// Every file is looked for on the disk this often, and otherwise only those that were there.
const CENSUS_INTERVAL: Duration = Duration::from_secs(600);

/// The manifest in the bucket.
#[derive(Default)]
struct Shipped {
    bytes: Bytes,
    tag: Option<String>,
    ids: HashSet<u64>,
    names: HashSet<String>,
}

impl Shipped {
    fn read(bucket: &Bucket, name: &NodeName, folder: &Folder) -> Result<Self> {
        bucket
            .get(&name.key(MANIFEST))?
            .map_or(Ok(Self::default()), |(bytes, tag)| Self::new(bytes, tag, folder))
    }

    fn new(bytes: Bytes, tag: String, folder: &Folder) -> Result<Self> {
        let files = (bytes != NOTHING_SHIPPED).then(|| folder.files_named_by(&bytes));
        let (ids, names) = files.transpose().map_err(Error::other)?.into_iter().flatten().unzip();
        Ok(Self { bytes, tag: Some(tag), ids, names })
    }
}

#[derive(Default)]
pub(super) struct Shipper {
    /// Missing while it is not known.
    shipped: Option<Shipped>,
    /// The files in the bucket, by name, once they have been listed.
    keys: Option<HashMap<String, Key>>,
    /// The ids of evicted files, and when they were counted.
    evicted: HashSet<u64>,
    counted: Option<Instant>,
    swept: Option<Instant>,
}

struct Key {
    bytes: u64,
    /// Whether this process put it.
    is_own: bool,
    unused_since: Option<Timestamp>,
}

fn list(writer: &Writer) -> Result<HashMap<String, Key>> {
    let (home, unused) = (writer.name().key(""), writer.holder.unused_since());
    let files = writer.bucket.list(&home)?.into_iter().filter_map(|listed| {
        let name = listed.key.strip_prefix(&home)?;
        let key = Key {
            bytes: listed.bytes,
            is_own: false,
            unused_since: unused.get(name).copied().map(Timestamp),
        };
        annal_store::shipped_name(name.as_ref()).filter(|it| it == name).map(|name| (name, key))
    });
    Ok(files.collect())
}

/// Of the files that the bucket's manifest names, or if that is lost, of all that are there.
pub(super) fn newest_shipped_id(writer: &Writer) -> Result<Option<u64>> {
    let shipped = Shipped::read(&writer.bucket, writer.name(), &writer.store.folder())?;
    if shipped.tag.is_some() {
        return Ok(shipped.ids.into_iter().max());
    }
    let keys = writer.bucket.list(&writer.name().key(""))?;
    Ok(keys.iter().filter_map(|it| annal_store::shipped_id(it.key.as_ref())).max())
}

fn size_in_bucket(writer: &Writer, name: &str) -> Result<Option<u64>> {
    match writer.bucket.size(&writer.name().key(name)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        size => size.map(Some),
    }
}

fn upload(writer: &Writer, file: &HeldFile) -> Result<()> {
    writer.bucket.put_from(&writer.name().key(&file.name()), &mut file.read().map_err(Error::other)?)
}

/// The disk's copy may be the last, if something else has deleted the key.
fn evict(writer: &Writer, file: &HeldFile) -> Result<()> {
    if size_in_bucket(writer, &file.name())? != Some(file.bytes()) {
        writer.holder.confirm(writer)?;
        tracing::warn!("the bucket has lost {}, which is therefore shipped again", file.name());
        upload(writer, file)?;
    }
    file.evict().map_err(Error::other)
}

impl Shipper {
    /// Ships what has been flushed. The caller has just confirmed that it holds the name.
    pub fn ship(&mut self, writer: &Writer) -> Result<()> {
        let (bucket, name, folder) = (&writer.bucket, writer.name(), writer.store.folder());
        let keys = match &mut self.keys {
            Some(keys) => keys,
            unknown => unknown.insert(list(writer)?),
        };
        let Shipment { manifest, mut files } =
            writer.store.shipment(|| writer.may_wait()).map_err(Error::other)?;
        files.retain(|file| {
            let is_same = |key: &Key| {
                key.bytes == file.bytes() && (key.is_own || file.id() < writer.holder.first_own_id)
            };
            !keys.get(&file.name()).is_some_and(is_same) && evicted_bytes(&file.path()).is_none()
        });
        let keys = Mutex::new(keys);
        on_threads(REQUESTS_AT_ONCE, &files, |file| {
            let note =
                |bytes| _ = keys.lock().insert(file.name(), Key { bytes, is_own: true, unused_since: None });
            // A put that fails may land all the same, and must then be swept.
            note(0);
            upload(writer, file).map(|()| note(file.bytes()))
        })?;
        if self.shipped.is_some() && size_in_bucket(writer, MANIFEST)?.is_none() {
            tracing::warn!("the bucket has lost the manifest, which is therefore shipped again");
            self.shipped = None;
        }
        while self.shipped.as_ref().is_none_or(|shipped| shipped.bytes != manifest) {
            // Whoever takes the name after this check also changes the manifest, or has the same files.
            let before = self.shipped.take().map_or_else(|| Shipped::read(bucket, name, &folder), Ok)?;
            writer.holder.confirm(writer)?;
            let bytes = Bytes::from(manifest.clone());
            let tag = bucket.put_if(&name.key(MANIFEST), bytes.clone(), before.tag.as_deref())?;
            self.shipped = tag.map(|tag| Shipped::new(bytes, tag, &folder)).transpose()?;
        }
        // The next tick tells of a failure.
        self.review(writer).ok();
        Ok(())
    }

    /// Evicts the oldest files that the cache has no room for. Returns whether it is worth shipping now.
    pub fn review(&mut self, writer: &Writer) -> Result<bool> {
        let mut files = writer.store.files();
        files.sort_by_key(HeldFile::id);
        let is_shipped =
            |file: &&HeldFile| self.shipped.as_ref().is_some_and(|it| it.ids.contains(&file.id()));
        if self.counted.is_none_or(|time| time.elapsed() > CENSUS_INTERVAL) {
            // A file that is lost from the disk is as good as evicted.
            let is_lost = |file: &&HeldFile| file.path().symlink_metadata().is_err();
            files
                .iter()
                .filter(is_shipped)
                .filter(is_lost)
                .try_for_each(HeldFile::evict)
                .map_err(Error::other)?;
            let evicted = files.iter().filter(|file| evicted_bytes(&file.path()).is_some());
            self.evicted = evicted.map(HeldFile::id).collect();
            self.counted = self.shipped.as_ref().map(|_| Instant::now());
        }
        let (mut evicted, local): (Vec<_>, Vec<_>) =
            files.iter().partition(|it| self.evicted.contains(&it.id()));
        let sum = |files: &mut dyn Iterator<Item = &HeldFile>| files.map(HeldFile::bytes).sum::<u64>();
        let limit_bytes = writer.options.cache_bytes - writer.cache.capacity_bytes();
        let mut local_bytes = sum(&mut local.iter().copied());
        let homes = writer.store.folder();
        let is_short = || [&homes.data].into_iter().chain(&homes.objects).any(|home| is_short_of_room(home));
        let mut eviction = Ok(());
        for file in local.iter().copied().filter(is_shipped).filter(|file| !file.must_stay()) {
            if local_bytes <= limit_bytes && !is_short() {
                break;
            }
            eviction = evict(writer, file);
            if eviction.is_err() {
                break;
            }
            local_bytes -= file.bytes();
            self.evicted.insert(file.id());
            evicted.push(file);
        }
        let unshipped = || local.iter().copied().filter(|file| !is_shipped(file));
        let finished_bytes = sum(&mut unshipped().filter(|file| !file.is_open()));
        let mut status = writer.status.lock();
        (status.local_bytes, status.unshipped_bytes) = (local_bytes, sum(&mut unshipped()));
        status.evicted_bytes = sum(&mut evicted.into_iter());
        drop(status);
        let pressing_bytes = if is_short() { 0 } else { limit_bytes / 4 };
        eviction.map(|()| finished_bytes > pressing_bytes.clamp(PRESSING_BYTES.0, PRESSING_BYTES.1))
    }

    /// Deletes the keys that have been unused for `grace`.
    pub fn sweep(&mut self, writer: &Writer, grace: Duration) -> Result<()> {
        let (Some(keys), Some(shipped)) = (&mut self.keys, &self.shipped) else { return Ok(()) };
        if self.swept.is_some_and(|time| time.elapsed() < grace / 16) {
            return Ok(());
        }
        let (folder, mut due, now) = (writer.store.folder(), Vec::new(), Timestamp::now());
        for (name, key) in keys.iter_mut() {
            if shipped.names.contains(name) || folder.needs_shipped(name).map_err(Error::other)? {
                key.unused_since = None;
            } else if now.0.saturating_sub(key.unused_since.get_or_insert(now).0).max(0) as u128
                >= grace.as_nanos()
            {
                due.push(name.clone());
            }
        }
        let unused = keys.iter().filter_map(|(name, key)| Some((name.clone(), key.unused_since?.0)));
        writer.holder.note_unused(unused.collect());
        if !due.is_empty() {
            writer.holder.confirm(writer)?;
        }
        let keys = Mutex::new(keys);
        on_threads(REQUESTS_AT_ONCE, &due, |name| {
            writer.bucket.delete(&writer.name().key(name)).map(|()| _ = keys.lock().remove(name))
        })?;
        self.swept = Some(Instant::now());
        Ok(())
    }
}

fn is_short_of_room(folder: &std::path::Path) -> bool {
    OsDisk.space(folder).is_ok_and(|space| space.free_bytes < WANTED_FREE_BYTES.min(space.total_bytes / 5))
}
