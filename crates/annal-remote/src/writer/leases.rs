//! A writer's side of its readers: gives each the log and the files that it asks for, and keeps those it may read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_store::{Error, Lease, Place, Result, Store};
use bytes::Bytes;
use parking_lot::Mutex;

/// Takes `node`, `epoch`, `lease` and `place`, and gives what [`Store::tail`] does, or nothing if nothing is new.
pub const TAIL_ROUTE: &str = "/api/v1/node/tail";
/// Takes `node`, `epoch`, `lease`, `path` and `length`, and gives bytes from `offset` or else from the file's end.
pub const FILE_ROUTE: &str = "/api/v1/node/file";
/// The size of the whole file.
pub const SIZE_HEADER: &str = "x-annal-size";

/// A reader that has been silent for so long is taken to be gone.
const LIFETIME: Duration = Duration::from_secs(60);
const MAX_LEASES: usize = 1000;
const MAX_PART_BYTES: u64 = 64 << 20;

/// One for each reader that has asked lately.
pub struct Leases {
    store: Store,
    all: Mutex<foldhash::HashMap<u64, Held>>,
}

struct Held {
    renewed: Instant,
    lease: Arc<Mutex<Lease>>,
}

impl Leases {
    pub(super) fn new(store: Store) -> Self {
        Self { store, all: Mutex::default() }
    }

    fn renew(&self, id: u64) -> Result<Arc<Mutex<Lease>>> {
        let mut all = self.all.lock();
        if all.len() >= MAX_LEASES && !all.contains_key(&id) {
            return Err(Error::Invalid(format!("a writer serves at most {MAX_LEASES} readers")));
        }
        let held = all.entry(id).or_insert_with(|| Held { renewed: Instant::now(), lease: Arc::default() });
        held.renewed = Instant::now();
        Ok(held.lease.clone())
    }

    /// Lets go of the files of readers that are gone.
    pub(super) fn expire(&self, now: Instant) {
        let gone = Vec::from_iter(self.all.lock().extract_if(|_, held| now - held.renewed > LIFETIME));
        // Only now, since removing their files must not hold up the others.
        drop(gone);
    }

    /// How many readers have asked lately.
    pub fn count(&self) -> usize {
        self.all.lock().len()
    }

    /// Whether [`Self::tail`] can be left out. It does not block.
    pub fn is_quiet(&self, lease: u64, place: &Place) -> Result<bool> {
        Ok(self.renew(lease)?.try_lock().is_some_and(|lease| self.store.is_quiet(place, &lease)))
    }

    /// Answers [`TAIL_ROUTE`].
    pub fn tail(&self, lease: u64, place: &Place) -> Result<Bytes> {
        self.store.tail(place, &mut self.renew(lease)?.lock())
    }

    /// Answers [`FILE_ROUTE`], with the file's size.
    pub fn part(&self, lease: u64, path: &str, offset: Option<u64>, length: u64) -> Result<(Vec<u8>, u64)> {
        if length > MAX_PART_BYTES {
            return Err(Error::Invalid(format!("a part is at most {MAX_PART_BYTES} bytes")));
        }
        let file = self.renew(lease)?.lock().open(path)?;
        let file = file.ok_or_else(|| Error::Invalid(format!("this reader was not told of {path}")))?;
        let read = file.size().and_then(|size| {
            let offset = offset.unwrap_or(size.saturating_sub(length));
            let mut bytes = vec![0; length.min(size.saturating_sub(offset)) as usize];
            file.read_at(offset, &mut bytes).map(|()| (bytes, size))
        });
        read.map_err(|cause| Error::Io { action: "read", path: path.into(), cause: cause.into() })
    }
}

#[cfg(test)]
mod tests {
    use annal_model::{Labels, TimeRange, Timestamp};
    use annal_store::{Batch, Options};

    use super::*;

    #[test]
    fn a_silent_reader_loses_its_hold_after_a_minute() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder, Options { background: false, ..Options::default() }).unwrap();
        let (series, mut batch) = (store.series(&Labels::from([("a", "b")])).unwrap(), Batch::default());
        batch.push_float(series, Timestamp(1), 1.0);
        store.write(&batch).and_then(|()| store.flush()).unwrap();
        let (segment, leases) = (store.files().pop().unwrap().name(), Leases::new(store.clone()));
        let (before, is_there) = (Instant::now(), || folder.path().join(&segment).exists());
        leases.tail(7, &Place::default()).unwrap();
        store.delete(&[series], TimeRange::ALL).and_then(|()| store.compact()).unwrap();

        leases.expire(before + LIFETIME);
        assert!(is_there() && leases.part(7, &segment, Some(0), 8).unwrap().0 == b"annalSEG");
        leases.expire(Instant::now() + LIFETIME + Duration::from_nanos(1));
        assert!(!is_there() && leases.count() == 0);
        assert!(leases.part(7, &segment, Some(0), 8).unwrap_err().to_string().contains("was not told"));
    }
}
