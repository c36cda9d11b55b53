//! Forwards this server's changes to its replicas, each on a thread of its own.
//!
//! A request's body is the length of a [parcel](annal_store::Parcel) in zstd (4 bytes, little-endian), that, and the
//! bytes of its large objects.

mod link;
pub mod settings;
mod tallies;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use annal_store::{Outbox, Shortfall, Store};
use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use tracing::{info, warn};

use self::link::Link;
use self::settings::Replica;
use self::tallies::{Skipped, Tally};
use crate::server::figures::Figure::{Bytes, Count, Time};
use crate::server::figures::{Family, Figure};

pub const ROUTE: &str = "/api/v1/replicate";
pub const STATUS: &str = "/api/v1/status/replication";

/// How long changes gather while a replica keeps up.
const POLL: Duration = Duration::from_millis(100);
/// How often a replica is asked whether it is still the same, while there is nothing to send.
const HEARTBEAT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const MAX_UNSTORED: u32 = 20;
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a stop waits for the last changes to go out.
const GRACE: Duration = Duration::from_secs(3);

pub struct Replication {
    replicas: Vec<(Arc<Mutex<Status>>, JoinHandle<()>)>,
    is_stopping: Arc<AtomicBool>,
}

#[derive(Clone, Default, Serialize)]
pub struct Status {
    name: String,
    /// Whether the last request succeeded.
    up: bool,
    #[serde(skip)]
    as_of: Timestamp,
    lag_seconds: f64,
    sent_samples: u64,
    sent_bytes: u64,
    /// The requests that failed, and why the replica is not up.
    failures: Tally,
    #[serde(flatten)]
    skipped: Skipped,
    /// Why labelled series have other paths there, if that has been noticed.
    other_paths: Option<String>,
}

impl Replication {
    /// Must come before the first write.
    pub fn start(store: &Store, replicas: &[Replica], forgotten: &[String]) -> Result<Self> {
        let is_left_out =
            |name: &String| !forgotten.contains(name) && replicas.iter().all(|it| it.name() != *name);
        if let Some(name) = store.peer_names().into_iter().find(is_left_out) {
            bail!(
                "this store replicates to {name:?}, which is not configured and would miss deletes and renames. Configure \
                 it again, with name = {name:?} if its URL has changed; or give it up with --forget-replicas={name:?}"
            );
        }
        let links = replicas.iter().map(Link::new).collect::<Result<Vec<_>>>()?;
        let outboxes = store.outboxes(replicas.iter().map(Replica::peer).collect::<Result<_>>()?)?;
        let names = Vec::from_iter(replicas.iter().map(Replica::name));
        let skipped = Skipped::load(store, &names)?;
        let is_stopping = Arc::new(AtomicBool::new(false));
        let start = |((outbox, link), (name, skipped)): ((Outbox, _), _)| {
            let status = Status { name, as_of: outbox.as_of(), skipped, ..Status::default() };
            let (status, is_stopping) = (Arc::new(Mutex::new(status)), is_stopping.clone());
            let forwarder = Forwarder {
                outbox,
                link,
                status: status.clone(),
                is_stopping,
                unstored: 0,
                store: store.clone(),
                is_unsaved: false,
                saved: None,
            };
            Ok((status, thread::Builder::new().name("replicate".into()).spawn(|| forwarder.run())?))
        };
        let replicas = outboxes.into_iter().zip(links).zip(names.into_iter().zip(skipped)).map(start);
        Ok(Self { replicas: replicas.collect::<Result<_>>()?, is_stopping })
    }

    /// Lets the replicas that are up get the last changes, so that the next start has nothing to send again.
    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        let start = Instant::now();
        while start.elapsed() < GRACE && self.replicas.iter().any(|(_, thread)| !thread.is_finished()) {
            thread::sleep(POLL / 5);
        }
    }

    pub fn statuses(&self) -> Vec<Status> {
        let with_lag = |status: Status| {
            let lag =
                Duration::from_millis((Timestamp::now().millis() - status.as_of.millis()).max(0) as u64);
            Status { lag_seconds: lag.as_secs_f64(), ..status }
        };
        self.replicas.iter().map(|(status, _)| with_lag(status.lock().clone())).collect()
    }

    pub fn figures(&self) -> Vec<Family> {
        let statuses = self.statuses();
        let labels = |status: &Status| vec![("replica", status.name.clone())];
        let family = |name, help, figure: fn(&Status) -> Figure| Family {
            name,
            help,
            members: statuses.iter().map(|status| (labels(status), figure(status))).collect(),
        };
        let skipped = statuses.iter().flat_map(|it| {
            it.skipped.0.iter().map(move |(reason, tally)| {
                ([labels(it), vec![("reason", reason.clone())]].concat(), Count(tally.count))
            })
        });
        let mut families = vec![
            family("annal_replication_lag_seconds", "Lag of a replica", |it| {
                Time(Duration::from_secs_f64(it.lag_seconds))
            }),
            family("annal_replication_up", "Whether a replica takes changes", |it| Count(it.up.into())),
            family("annal_replication_samples_total", "Samples replicated", |it| Count(it.sent_samples)),
            family("annal_replication_bytes_total", "Sent to a replica", |it| Bytes(it.sent_bytes)),
            family("annal_replication_failures_total", "Failed requests to a replica", |it| {
                Count(it.failures.count)
            }),
            Family {
                name: "annal_replication_skipped_total",
                help: "Never to reach a replica",
                members: skipped.collect(),
            },
        ];
        families.retain(|family| !family.members.is_empty());
        families
    }
}

struct Forwarder {
    outbox: Outbox,
    link: Link,
    status: Arc<Mutex<Status>>,
    is_stopping: Arc<AtomicBool>,
    /// How many parcels in a row were answered but not stored.
    unstored: u32,
    store: Store,
    /// Whether more has been skipped since that was last saved, and when it was.
    is_unsaved: bool,
    saved: Option<Instant>,
}

impl Forwarder {
    fn run(mut self) {
        let (mut backoff, mut heard) = (Duration::ZERO, Instant::now());
        while !self.is_stopping.load(Relaxed) {
            let sent = self.send(heard.elapsed() >= HEARTBEAT, false);
            heard = if matches!(sent, Ok(Some(_))) { Instant::now() } else { heard };
            let pause = match sent {
                Ok(Some(true)) => Duration::ZERO,
                Ok(_) => POLL,
                Err(error) => {
                    let Status { name, up, failures, .. } = &mut *self.status.lock();
                    if std::mem::take(up) {
                        backoff = Duration::ZERO;
                    }
                    let failure = Shortfall { count: 1, example: format!("{error:#}") };
                    failures.add(name, "cannot replicate, and will go on trying", failure, true);
                    backoff = (2 * backoff).clamp(POLL / 2, LONGEST_PAUSE);
                    backoff
                }
            };
            self.rest(pause);
        }
        if self.status.lock().up {
            while let Ok(Some(_)) = self.send(false, true) {}
        }
        self.rest(Duration::ZERO);
    }

    fn rest(&mut self, pause: Duration) {
        let start = Instant::now();
        self.take_stock();
        let is_due =
            self.is_stopping.load(Relaxed) || self.saved.is_none_or(|it| it.elapsed() >= SAVE_INTERVAL);
        if self.is_unsaved && is_due {
            let Status { name, skipped, .. } = self.status.lock().clone();
            self.is_unsaved = skipped.save(&self.store, &name).is_err();
            self.saved = Some(Instant::now());
        }
        while start.elapsed() < pause && !self.is_stopping.load(Relaxed) {
            thread::sleep(POLL.min(pause));
        }
    }

    /// If there was anything to send, it gives whether more is waiting.
    fn send(&mut self, insists: bool, saves: bool) -> Result<Option<bool>> {
        let Some(mut parcel) = self.outbox.next(insists, saves)? else { return Ok(None) };
        let (receipt, sent_bytes) = match self.link.post(&mut parcel) {
            Ok(answer) => answer,
            Err(error) => {
                self.outbox.failed(parcel);
                return Err(error);
            }
        };
        let is_full = parcel.is_full;
        let delivery = self.outbox.delivered(parcel, &receipt)?;
        self.take_stock();
        let mut status = self.status.lock();
        if !delivery.other_paths.is_empty() && status.other_paths.is_none() {
            warn!(replica = status.name, cause = ?delivery.other_paths, "labelled series have other paths at the replica");
            status.other_paths = Some(delivery.other_paths);
        }
        status.sent_samples += delivery.samples;
        status.sent_bytes += sent_bytes;
        // A replica that answers may still be refusing the parcel that is due.
        if delivery.is_stored && !std::mem::replace(&mut status.up, true) {
            status.failures.last = None;
            info!(replica = status.name, "replicating");
        }
        self.unstored = if delivery.is_stored { 0 } else { self.unstored + 1 };
        ensure!(
            self.unstored < MAX_UNSTORED,
            "it keeps starting over; several annals may be behind its address"
        );
        Ok(Some(is_full || !delivery.is_stored))
    }

    /// Both at once, so that no status shows the lag gone without what was skipped for that.
    fn take_stock(&mut self) {
        let Status { name, as_of, skipped, .. } = &mut *self.status.lock();
        *as_of = self.outbox.as_of();
        for (reason, shortfall) in self.outbox.take_skipped() {
            skipped.add(name, reason, shortfall);
            self.is_unsaved = true;
        }
    }
}
