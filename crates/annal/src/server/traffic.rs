//! Counts and times requests, and what they stored or were refused.
//!
//! Every key is a route or a reason of annal's own, so no client can make the tables grow.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use annal_histogram::{Histogram, Snapshot};
use parking_lot::Mutex;
use tracing::warn;

use super::error::ApiError;

/// A sender that keeps failing in one way fills no log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Traffic {
    routes: Mutex<BTreeMap<String, Route>>,
    failures: Mutex<BTreeMap<&'static str, Failures>>,
    pub written: Tally,
    pub refused: Tally,
    /// By method.
    pub iotdb_calls: Tally,
    pub iotdb_nanos: Histogram,
}

#[derive(Default)]
struct Route {
    nanos: Histogram,
    by_status: BTreeMap<u16, u64>,
}

#[derive(Default)]
struct Failures {
    count: u64,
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

    pub fn failures(&self) -> BTreeMap<&'static str, u64> {
        self.failures.lock().iter().map(|(&reason, failures)| (reason, failures.count)).collect()
    }
}
