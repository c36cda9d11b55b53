//! Of several Prometheus servers that send the same series, follows one and discards what the others send.
//!
//! Invariants:
//! - A cluster's replica changes only once it has been silent for the timeout.
//! - The choice is as durable as the samples, so a restart follows the same replica, with a fresh timeout.
//! - Differently confined tokens have clusters of their own, so that none can displace another's replica.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use annal_store::Store;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::dialect::{Dialect, SAMPLES};
use super::fields::Fields;
use crate::refusals::abridged;

pub(super) const MAX_CLUSTERS: usize = 10_000;

/// The replica that each cluster follows.
pub struct Pairs {
    pub(super) replica_label: String,
    cluster_label: String,
    timeout: Duration,
    started: Instant,
    /// By a hash of the confinement and the cluster.
    followed: Mutex<HashMap<u128, Followed>>,
    failovers: AtomicU64,
}

struct Followed {
    /// A hash of its name.
    replica: u128,
    heard: Instant,
}

/// What following replicas did to one request.
#[derive(Default)]
pub struct Sifted {
    /// Samples, histograms and exemplars of other replicas.
    pub discarded: [u64; 3],
    /// Each replica that is followed from now on, after its cluster.
    pub elected: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Store,
    Discard,
    TooManyClusters,
}

/// The values of the cluster label and the replica label.
type Sender<'a> = [&'a [u8]; 2];

/// Sifts the series of one request.
pub(super) struct Sieve<'a, 'p> {
    pub pairs: &'p Pairs,
    store: &'p Store,
    /// Nearly every request has one sender.
    latest: (Sender<'a>, Verdict),
    verdicts: HashMap<Sender<'a>, Verdict>,
    pub sifted: Sifted,
}

impl Pairs {
    /// A series without the replica label is stored as ever. Those without the cluster label are one cluster.
    pub fn new(replica_label: &str, cluster_label: &str, timeout: Duration) -> Self {
        Self {
            replica_label: replica_label.to_owned(),
            cluster_label: cluster_label.to_owned(),
            timeout,
            started: Instant::now(),
            followed: Mutex::default(),
            failovers: AtomicU64::new(0),
        }
    }

    /// How often a silent replica has been replaced.
    pub fn failovers(&self) -> u64 {
        self.failovers.load(Relaxed)
    }

    /// How many clusters have been heard from within the timeout.
    pub fn clusters(&self) -> u64 {
        let followed = self.followed.lock().expect("no panic under this lock");
        followed.values().filter(|it| it.heard.elapsed() < self.timeout).count() as u64
    }

    fn hear(
        &self,
        store: &Store,
        [cluster, name]: Sender,
        sifted: &mut Sifted,
    ) -> annal_store::Result<Verdict> {
        let mut key = Xxh3::new();
        key.update(store.confinement().map(ToString::to_string).unwrap_or_default().as_bytes());
        key.update(&[0xff]);
        key.update(cluster);
        let (key, replica, now) = (key.digest128(), xxh3_128(name), Instant::now());
        let property = || format!("pairs/{key:032x}");
        let mut all = self.followed.lock().expect("no panic under this lock");
        if !all.contains_key(&key) {
            if all.len() >= MAX_CLUSTERS {
                all.retain(|_, it| it.heard.elapsed() < self.timeout);
            }
            if all.len() >= MAX_CLUSTERS {
                return Ok(Verdict::TooManyClusters);
            }
            let stored = store.properties(&property())?.pop();
            let replica = stored.and_then(|(_, replica)| u128::from_str_radix(&replica, 16).ok());
            all.extend(replica.map(|replica| (key, Followed { replica, heard: self.started })));
        }
        match all.get(&key) {
            Some(followed) if followed.replica == replica => {}
            Some(followed) if followed.heard.elapsed() < self.timeout => return Ok(Verdict::Discard),
            earlier => {
                store.stage_property(&property(), Some(&format!("{replica:032x}")))?;
                self.failovers.fetch_add(earlier.is_some().into(), Relaxed);
                sifted.elected.push([cluster, name].map(|it| abridged(String::from_utf8_lossy(it))).into());
            }
        }
        all.insert(key, Followed { replica, heard: now });
        Ok(Verdict::Store)
    }
}

impl<'a, 'p> Sieve<'a, 'p> {
    pub fn new(pairs: &'p Pairs, store: &'p Store) -> Self {
        let latest = (Sender::default(), Verdict::Store);
        Self { pairs, store, latest, verdicts: HashMap::new(), sifted: Sifted::default() }
    }

    /// A malformed series passes, to be refused where all others are.
    #[inline(never)]
    pub fn judge<D: Dialect<'a>>(&mut self, dialect: &D, series: &'a [u8]) -> annal_store::Result<Verdict> {
        let names = [&self.pairs.cluster_label, &self.pairs.replica_label].map(|name| name.as_bytes());
        let Some(sender) = dialect.values_of(series, names).filter(|[_, replica]| !replica.is_empty()) else {
            return Ok(Verdict::Store);
        };
        if sender != self.latest.0 {
            let verdict = match self.verdicts.get(&sender) {
                Some(&verdict) => verdict,
                None => self.pairs.hear(self.store, sender, &mut self.sifted)?,
            };
            if self.verdicts.len() < MAX_CLUSTERS {
                self.verdicts.insert(sender, verdict);
            }
            self.latest = (sender, verdict);
        }
        if self.latest.1 == Verdict::Discard {
            let mut fields = Fields::new(series);
            while let Ok(Some((number, _))) = fields.next() {
                for (count, kind) in
                    self.sifted.discarded.iter_mut().zip([SAMPLES, D::HISTOGRAMS, D::EXEMPLARS])
                {
                    *count += u64::from(number == kind);
                }
            }
        }
        Ok(self.latest.1)
    }
}
