//! Backups in a bucket.
//!
//! A bucket has no locks, so whoever changes the backups holds a lease: the key `lock`, which it keeps rewriting by
//! conditional put. Another takes the lease only if the key is empty, or has not changed for [`SILENCE`].

use std::io::{Error, Read, Result};
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use annal_store::Destination;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::Bucket;

const LOCK: &str = "lock";
const BEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);

/// A [`Destination`] that is a prefix in a bucket.
pub struct BackupBucket {
    bucket: Arc<Bucket>,
    lease: Mutex<Weak<Lease>>,
}

struct Lease {
    bucket: Arc<Bucket>,
    holder: u64,
    /// How often the key has been rewritten, and its ETag.
    last: Mutex<(u64, String)>,
}

impl Lease {
    fn take(bucket: &Arc<Bucket>) -> Result<Option<Self>> {
        let (found, asked) = (bucket.get(LOCK)?, Instant::now());
        while found.as_ref().is_some_and(|it| !it.0.is_empty()) && asked.elapsed() < SILENCE {
            thread::sleep(BEAT);
            if bucket.get(LOCK)? != found {
                return Ok(None);
            }
        }
        let holder = fastrand::u64(..);
        let tag = bucket.put_if(LOCK, Self::text(holder, 0), found.as_ref().map(|it| &*it.1))?;
        Ok(tag.map(|tag| Self { bucket: bucket.clone(), holder, last: Mutex::new((0, tag)) }))
    }

    fn text(holder: u64, beats: u64) -> Bytes {
        format!("{holder:016x} {beats}\n").into()
    }

    /// A renewal that fails may have landed. The next one has the same text, and so knows it for its own.
    fn renew(&self) -> Result<()> {
        let mut last = self.last.lock();
        let tag = self.bucket.put_if(LOCK, Self::text(self.holder, last.0 + 1), Some(&last.1))?;
        *last = (last.0 + 1, tag.ok_or_else(|| Error::other("another backup has taken over"))?);
        Ok(())
    }
}

impl Drop for Lease {
    /// If it fails, the next backup waits for the silence.
    fn drop(&mut self) {
        self.bucket.put_if(LOCK, Bytes::new(), Some(&self.last.get_mut().1)).ok();
    }
}

/// Renews a lease until it is dropped.
struct Heartbeat(Option<(Sender<()>, JoinHandle<()>)>);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some((beating, thread)) = self.0.take() {
            drop(beating);
            thread.join().ok();
        }
    }
}

impl BackupBucket {
    /// The backups under the bucket's prefix.
    pub fn new(bucket: Arc<Bucket>) -> Self {
        Self { bucket, lease: Mutex::default() }
    }

    /// Whoever took the lease may have removed files that this process has copied, or may need those that it would remove.
    fn confirm_lease(&self) -> Result<()> {
        let lease = self.lease.lock().upgrade();
        lease.expect("backups are changed under the lock").renew()
    }
}

impl Destination for BackupBucket {
    fn locate(&self, key: &str) -> PathBuf {
        format!("{}/{key}", self.bucket.url()).trim_end_matches('/').into()
    }

    fn lock(&self) -> Result<Option<Box<dyn Send + Sync>>> {
        self.bucket.probe()?;
        let Some(lease) = Lease::take(&self.bucket)?.map(Arc::new) else { return Ok(None) };
        *self.lease.lock() = Arc::downgrade(&lease);
        let (beating, is_done) = channel();
        let thread = thread::spawn(move || {
            while is_done.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                // A failure that matters shows at the next change.
                lease.renew().ok();
            }
        });
        Ok(Some(Box::new(Heartbeat(Some((beating, thread))))))
    }

    fn list(&self, first_part: &str) -> Result<Vec<(String, u64)>> {
        Ok(self.bucket.list(first_part)?.into_iter().map(|it| (it.key, it.bytes)).collect())
    }

    fn put(&self, key: &str, bytes: &mut dyn Read) -> Result<()> {
        self.confirm_lease()?;
        self.bucket.put_from(key, bytes)
    }

    fn get(&self, key: &str) -> Result<Box<dyn Read>> {
        Ok(Box::new(Download::begin(self.bucket.clone(), key)?))
    }

    fn remove(&self, key: &str) -> Result<()> {
        self.confirm_lease()?;
        self.bucket.delete(key)
    }
}

/// Reads an object in parts, since a request's time is limited.
struct Download {
    bucket: Arc<Bucket>,
    key: String,
    left: std::ops::Range<u64>,
    part: Bytes,
}

impl Download {
    const PART_BYTES: u64 = 8 << 20;

    fn begin(bucket: Arc<Bucket>, key: &str) -> Result<Self> {
        Ok(Self { left: 0..bucket.size(key)?, bucket, key: key.to_owned(), part: Bytes::new() })
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if self.part.is_empty() && !self.left.is_empty() {
            let range = self.left.start..self.left.end.min(self.left.start + Self::PART_BYTES);
            self.part = self.bucket.get_part(&self.key, range.into())?.0;
            self.left.start += self.part.len() as u64;
        }
        let len = buffer.len().min(self.part.len());
        buffer[..len].copy_from_slice(&self.part.split_to(len));
        Ok(len)
    }
}
