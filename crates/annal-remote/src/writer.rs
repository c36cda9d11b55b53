//! A writer: a store that ships its files to the bucket, and keeps the local disk as a cache of them.

mod disk;
mod holder;
pub(crate) mod leases;
pub(crate) mod positions;
mod record;
mod shipper;
mod start;

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use annal_store::Store;
use parking_lot::{Condvar, Mutex};

pub use self::disk::with_evicted_files;
use self::holder::Holder;
use self::leases::Leases;
use self::positions::Positions;
pub use self::record::refuse_if_shipped;
pub(crate) use self::shipper::MANIFEST;
use self::shipper::Shipper;
use crate::{Bucket, Cache, Credentials, NodeName};

const TICK: Duration = Duration::from_secs(1);
/// How long a stop waits for an upload that is adding to a pack.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// A failure that goes on is logged this seldom.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// The settings of [`Writer::open`].
pub struct WriterOptions {
    /// `s3://BUCKET/PREFIX`.
    pub url: String,
    /// Where those for the bucket come from.
    pub credentials: Credentials,
    /// Its name.
    pub name: NodeName,
    /// Where readers reach it.
    pub advertised_url: String,
    /// The most of the disk that shipped files take.
    pub cache_bytes: u64,
    /// From the start of one shipment to that of the next.
    pub interval: Duration,
    /// How long the bucket keeps a file that has been replaced.
    pub grace: Duration,
    /// Called once, if another process has taken the name. Nothing is shipped from then on.
    pub on_fenced: Box<dyn Fn() + Send + Sync>,
}

/// How far shipping has come.
#[derive(Clone, Debug, Default)]
pub struct WriterStatus {
    /// All that was acknowledged before this time is in the bucket.
    pub shipped_until: Option<Timestamp>,
    /// The size of the files that are not.
    pub unshipped_bytes: u64,
    /// The size of the store's files that are on the disk.
    pub local_bytes: u64,
    /// The size of those that are only in the bucket.
    pub evicted_bytes: u64,
    /// What is kept on the disk of evicted files that were read.
    pub fetched_bytes: u64,
    /// Attempts that failed.
    pub failures: u64,
}

/// Ships a store until it is [stopped](Self::stop). All calls block.
pub struct Writer {
    options: WriterOptions,
    bucket: Arc<Bucket>,
    cache: Arc<Cache>,
    store: Store,
    holder: Holder,
    leases: Leases,
    positions: Arc<Positions>,
    /// Held through a shipment.
    shipper: Mutex<Shipper>,
    status: Mutex<WriterStatus>,
    failures: AtomicU64,
    stopping_since: Mutex<Option<Instant>>,
    stopping: Condvar,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// For what must not be tried again.
fn refusal(message: String) -> Error {
    Error::new(ErrorKind::AlreadyExists, message)
}

impl Writer {
    /// Its name.
    pub fn name(&self) -> &NodeName {
        &self.options.name
    }

    /// See [`Node::epoch`](crate::Node::epoch).
    pub fn epoch(&self) -> u64 {
        self.holder.epoch
    }

    /// Where it ships to.
    pub fn bucket(&self) -> &Arc<Bucket> {
        &self.bucket
    }

    /// What it gives its readers.
    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// Its figures.
    pub fn status(&self) -> WriterStatus {
        let (fetched_bytes, failures) = (self.cache.bytes(), self.failures.load(Relaxed));
        WriterStatus { fetched_bytes, failures, ..self.status.lock().clone() }
    }

    /// Returns once all that was acknowledged before the call is in the bucket.
    pub fn ship(&self) -> Result<()> {
        self.ship_all(&mut self.shipper.lock(), || self.store.flush())
    }

    /// Runs `erase` on the store, and then deletes from the bucket and the cache all that the store has removed.
    pub fn erase<T>(&self, erase: impl FnOnce() -> annal_store::Result<T>) -> annal_store::Result<Result<T>> {
        // A shipment holds files, which the erase would wait for in vain.
        let shipper = &mut self.shipper.lock();
        let erased = erase()?;
        let swept =
            self.ship_all(shipper, || self.store.flush()).and_then(|()| shipper.sweep(self, Duration::ZERO));
        Ok(self.cache.clear().and(swept).map(|()| erased))
    }

    /// Ships the rest of a store that has been closed, and if `is_flushed`, tells readers that there is no more.
    pub fn stop(&self, is_flushed: bool) -> Result<()> {
        *self.stopping_since.lock() = Some(Instant::now());
        self.stopping.notify_all();
        for thread in self.threads.lock().drain(..) {
            thread.join().unwrap_or_else(|_| tracing::error!("a thread of the writer had panicked"));
        }
        self.ship_all(&mut self.shipper.lock(), || Ok(()))?;
        if is_flushed { self.holder.retire(self) } else { Ok(()) }
    }

    fn may_wait(&self) -> bool {
        self.stopping_since.lock().is_none_or(|since| since.elapsed() < STOP_PATIENCE)
    }

    fn ship_all(&self, shipper: &mut Shipper, flush: impl FnOnce() -> annal_store::Result<()>) -> Result<()> {
        // First, so that an outage does not cut the head into a segment for each attempt.
        self.holder.confirm(self)?;
        let (started, flushed) = (Timestamp::now(), flush());
        // Shipping may be what makes room for the flush.
        shipper.ship(self)?;
        flushed.map_err(Error::other)?;
        self.status.lock().shipped_until = Some(started);
        Ok(())
    }

    /// Each task has a thread, so that a long upload never keeps the writer from answering a rival.
    fn start_threads(self: &Arc<Self>) -> Result<()> {
        self.repeat("keep in touch with the bucket", |writer| {
            writer.leases.expire(Instant::now());
            writer.holder.confirm(writer)?;
            writer.positions.catch_up(&writer.store)
        })?;
        let mut shipped = None::<Instant>;
        self.repeat("ship", move |writer| {
            let (shipper, now) = (&mut writer.shipper.lock(), Instant::now());
            let is_pressed = shipper.review(writer);
            if shipped.is_none_or(|last| now - last + TICK > writer.options.interval) {
                writer.ship_all(shipper, || writer.store.flush())?;
                shipped = Some(now);
            } else if matches!(is_pressed, Ok(true)) {
                writer.holder.confirm(writer).and_then(|()| shipper.ship(writer))?;
            }
            shipper.sweep(writer, writer.options.grace).and(is_pressed).map(drop)
        })
    }

    fn repeat(
        self: &Arc<Self>,
        task: &'static str,
        mut step: impl FnMut(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (writer, mut complained) = (self.clone(), None::<Instant>);
        let run = move || loop {
            let (next, outcome) = (Instant::now() + TICK, step(&writer));
            let mut stopping = writer.stopping_since.lock();
            match outcome {
                _ if stopping.is_some() || writer.holder.is_fenced() => return,
                Ok(()) => _ = complained.take().inspect(|_| tracing::info!("can {task} again")),
                Err(error) => {
                    writer.failures.fetch_add(1, Relaxed);
                    if complained.is_none_or(|last| last.elapsed() > COMPLAINT_INTERVAL) {
                        tracing::error!("cannot {task}, and will go on trying: {error}");
                        complained = Some(Instant::now());
                    }
                }
            }
            if !writer.stopping.wait_while_until(&mut stopping, |it| it.is_none(), next).timed_out() {
                return;
            }
        };
        self.threads.lock().push(thread::Builder::new().name("annal-ship".to_owned()).spawn(run)?);
        Ok(())
    }
}
