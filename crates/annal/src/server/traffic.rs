//! Counts and times requests, and what they stored or were refused.
//!
//! Every key is a route or a reason of annal's own, so no client can make the tables grow.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use annal_histogram::{Histogram, Snapshot};
use annal_model::Timestamp;
use annal_wire::refusals::abridged;
use parking_lot::Mutex;
use tracing::warn;

use super::error::ApiError;

/// A sender that keeps failing in one way fills no log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const RECENT_SECONDS: u64 = 15 * 60;

#[derive(Default)]
pub struct Traffic {
    routes: Mutex<BTreeMap<String, Route>>,
    failures: Mutex<BTreeMap<&'static str, Failures>>,
    pub written: Written,
    pub refused: Tally,
    /// What the other servers of Prometheus pairs sent, by kind.
    pub discarded: Tally,
    /// By method.
    pub iotdb_calls: Tally,
    pub iotdb_nanos: Histogram,
}

#[derive(Default)]
struct Route {
    nanos: Histogram,
    by_status: BTreeMap<u16, u64>,
}

#[derive(Clone, Default)]
pub struct Failures {
    pub count: u64,
    pub last_time: Timestamp,
    pub last_message: String,
    logged: Option<Instant>,
}

/// Counts by name.
#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<&'static str, u64>>);

impl Tally {
    pub fn add(&self, counts: impl IntoIterator<Item = (&'static str, u64)>) {
        let mut totals = self.0.lock();
        counts.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
    }

    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().clone()
    }
}

/// Counts by kind, and all kinds together for each recent second.
pub struct Written {
    by_kind: Tally,
    started: Instant,
    /// The seconds since the start that had a write, in order, with their counts.
    recent: Mutex<Vec<(u64, u64)>>,
}

impl Default for Written {
    fn default() -> Self {
        Self { by_kind: Tally::default(), started: Instant::now(), recent: Mutex::default() }
    }
}

impl Written {
    pub fn add(&self, counts: impl IntoIterator<Item = (&'static str, u64)>) {
        let mut total = 0;
        self.by_kind.add(counts.into_iter().inspect(|(_, count)| total += count));
        let mut recent = self.recent.lock();
        let now = self.started.elapsed().as_secs();
        match recent.last_mut() {
            Some((second, count)) if *second == now => *count += total,
            _ => {
                recent.retain(|(second, _)| second + RECENT_SECONDS >= now);
                recent.push((now, total));
            }
        }
    }

    pub fn counts(&self) -> BTreeMap<&'static str, u64> {
        self.by_kind.counts()
    }

    /// The count of each recent second that is over, and how long ago the last one ended.
    pub fn each_second(&self) -> (Vec<u64>, Duration) {
        let elapsed = self.started.elapsed();
        let (counts, now): (BTreeMap<_, _>, _) =
            (self.recent.lock().iter().copied().collect(), elapsed.as_secs());
        let seconds = now.saturating_sub(RECENT_SECONDS)..now;
        (
            seconds.map(|second| counts.get(&second).copied().unwrap_or(0)).collect(),
            elapsed - Duration::from_secs(now),
        )
    }
}

impl Traffic {
    pub fn count_request(&self, route: &str, status: u16, took: Duration) {
        let mut routes = self.routes.lock();
        let route = match routes.get_mut(route) {
            Some(known) => known,
            None => routes.entry(route.to_owned()).or_default(),
        };
        route.nanos.add(took.as_nanos() as u64);
        *route.by_status.entry(status).or_default() += 1;
    }

    pub fn count_failure(&self, error: &ApiError) {
        let mut by_reason = self.failures.lock();
        let failures = by_reason.entry(error.reason.name()).or_default();
        failures.count += 1;
        (failures.last_time, failures.last_message) = (Timestamp::now(), abridged(error));
        if failures.logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            failures.logged = Some(Instant::now());
            let so_far = failures.count;
            drop(by_reason);
            warn!(reason = error.reason.name(), so_far, error = ?error.message, "a request failed");
        }
    }

    /// Each route, with its durations in nanoseconds and its counts by status.
    pub fn requests(&self) -> Vec<(String, Snapshot, BTreeMap<u16, u64>)> {
        let routes = self.routes.lock();
        routes
            .iter()
            .map(|(name, route)| (name.clone(), route.nanos.snapshot(), route.by_status.clone()))
            .collect()
    }

    pub fn failures(&self) -> BTreeMap<&'static str, Failures> {
        self.failures.lock().clone()
    }
}
