//! Forwards this server's changes to its replicas, each on a thread of its own.
//!
//! A request's body is the length of a [parcel](annal_store::Parcel) in zstd (4 bytes, little-endian), that, and the
//! bytes of its large objects.

mod link;
pub mod settings;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use annal_model::Timestamp;
use annal_store::{Outbox, Shortfall, Store};
use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use self::link::Link;
use self::settings::Replica;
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
/// What was skipped is a property of the store, under this and the replica's name.
const SKIPPED: &str = "replica/";
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_secs(60);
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
    refused: Tally,
    unreadable: Tally,
    expired: Tally,
    missed: Tally,
    /// Why labelled series have other paths there, if that has been noticed.
    other_paths: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    count: u64,
    last: Option<String>,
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
        let mut skipped = HashMap::new();
        // A damaged catalog must not keep a server that has no replica from starting.
        for (key, text) in store.properties(SKIPPED).unwrap_or_default() {
            match key.strip_prefix(SKIPPED).filter(|&name| replicas.iter().any(|it| it.name() == name)) {
                Some(name) => {
                    _ = skipped.insert(
                        name.to_owned(),
                        serde_json::from_str::<[Tally; 4]>(&text).unwrap_or_default(),
                    )
                }
                None => store.stage_property(&key, None)?,
            }
        }
        let is_stopping = Arc::new(AtomicBool::new(false));
        let start = |((outbox, link), replica): ((Outbox, _), &Replica)| {
            let [refused, unreadable, expired, missed] = skipped.remove(&replica.name()).unwrap_or_default();
            let status = Status {
                name: replica.name(),
                as_of: outbox.as_of(),
                refused,
                unreadable,
                expired,
                missed,
                ..Status::default()
            };
            let (status, is_stopping) = (Arc::new(Mutex::new(status)), is_stopping.clone());
            let forwarder = Forwarder {
                outbox,
                link,
                status: status.clone(),
                is_stopping,
                logged: [None; TROUBLES],
                unstored: 0,
                store: store.clone(),
                is_unsaved: false,
                saved: None,
            };
            Ok((status, thread::Builder::new().name("replicate".into()).spawn(|| forwarder.run())?))
        };
        let replicas = outboxes.into_iter().zip(links).zip(replicas).map(start).collect::<Result<_>>()?;
        Ok(Self { replicas, is_stopping })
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
            [
                ("refused", &it.refused),
                ("unreadable", &it.unreadable),
                ("expired", &it.expired),
                ("missed", &it.missed),
            ]
            .map(|(reason, tally)| {
                ([labels(it), vec![("reason", reason.into())]].concat(), Count(tally.count))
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
    /// When each kind of [`Trouble`] was last logged.
    logged: [Option<Instant>; TROUBLES],
    /// How many parcels in a row were answered but not stored.
    unstored: u32,
    store: Store,
    /// Whether more has been skipped since that was last saved, and when it was.
    is_unsaved: bool,
    saved: Option<Instant>,
}

const TROUBLES: usize = Trouble::Missed as usize + 1;

#[derive(Clone, Copy)]
enum Trouble {
    Failure,
    Refused,
    Unreadable,
    Expired,
    Missed,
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
                    if self.status.lock().up {
                        backoff = Duration::ZERO;
                    }
                    self.report(Trouble::Failure, Shortfall { count: 1, example: format!("{error:#}") });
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
        self.status.lock().as_of = self.outbox.as_of();
        if let count @ 1.. = self.outbox.take_expired() {
            self.report(
                Trouble::Expired,
                Shortfall { count, example: "room was short, or an erase ran".into() },
            );
        }
        let missed = self.outbox.take_missed();
        self.report(Trouble::Missed, missed);
        let is_due =
            self.is_stopping.load(Relaxed) || self.saved.is_none_or(|it| it.elapsed() >= SAVE_INTERVAL);
        if self.is_unsaved && is_due {
            let Status { name, refused, unreadable, expired, missed, .. } = self.status.lock().clone();
            let text = serde_json::json!([refused, unreadable, expired, missed]).to_string();
            self.is_unsaved = self.store.set_property(&format!("{SKIPPED}{name}"), Some(&text)).is_err();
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
                let unreadable = self.outbox.failed(parcel);
                self.report(Trouble::Unreadable, unreadable);
                return Err(error);
            }
        };
        let is_full = parcel.is_full;
        let delivery = self.outbox.delivered(parcel, &receipt)?;
        self.report(Trouble::Refused, delivery.refused);
        self.report(Trouble::Unreadable, delivery.unreadable);
        self.report(Trouble::Missed, delivery.missed);
        let mut status = self.status.lock();
        status.as_of = self.outbox.as_of();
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

    fn report(&mut self, trouble: Trouble, Shortfall { count, example }: Shortfall) {
        if example.is_empty() {
            return;
        }
        let status = &mut *self.status.lock();
        let (Tally { count: total, last }, message) = match trouble {
            Trouble::Failure => (&mut status.failures, "cannot replicate, and will go on trying"),
            Trouble::Refused => (&mut status.refused, "the replica refused some changes for good"),
            Trouble::Unreadable => (&mut status.unreadable, "damaged data was not replicated"),
            Trouble::Expired => {
                (&mut status.expired, "retention removed samples before they were replicated")
            }
            Trouble::Missed => (&mut status.missed, "the replica may have missed changes"),
        };
        *total += count;
        self.is_unsaved |= !matches!(trouble, Trouble::Failure);
        let logged = &mut self.logged[trouble as usize];
        let is_new = last
            .as_ref()
            .is_none_or(|last| matches!(trouble, Trouble::Failure | Trouble::Missed) && *last != example);
        if is_new || logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            *logged = Some(Instant::now());
            warn!(replica = status.name, so_far = *total, cause = ?example, "{message}");
        }
        *last = Some(example);
        status.up &= !matches!(trouble, Trouble::Failure);
    }
}
