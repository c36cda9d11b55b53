//! Keeps slow clients from starving quick ones.
//!
//! Whoever waits for a slow client must also have room in a *lane* for all that it holds meanwhile. Each lane is
//! smaller than the budget that it belongs to, so the difference is always free for quick clients, or soon will be.
//! One who finds its lane full is refused, and those already in it go on.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::budget::Budget;
use super::descriptors::Descriptors;
use super::error::ApiError;
use crate::config::{Config, bytes};

/// A client is slow once it has fallen this far behind this rate.
const MOST_CREDIT: Duration = Duration::from_secs(1);
const QUICK_BYTES_A_SECOND: f64 = (1 << 20) as f64;
/// A read that waits for its client keeps a thread, and whatever it has found.
const MEMORY_A_SLOW_READ: usize = 32 << 20;
const MOST_SLOW_READS: usize = 256;

pub struct Lanes {
    pub connections: Budget,
    /// In bytes.
    pub bodies: Budget,
    pub uploads: Budget,
    pub replies: Budget,
    pub answers: Budget,
    /// In uploads.
    pub packs: Budget,
    /// These take the place of turns to read.
    pub reads: Budget,
}

impl Lanes {
    pub fn new(config: &Config, descriptors: Descriptors) -> Self {
        let reads = (bytes(config.memory) / MEMORY_A_SLOW_READ).min(MOST_SLOW_READS);
        Self {
            connections: Budget::new(
                descriptors.http_connections / 4 * 3,
                "waiting for too many slow clients",
            ),
            bodies: Budget::new(config.receiving_bytes(), "receiving too many slow bodies"),
            uploads: Budget::new(config.uploading_bytes(), "receiving too many slow objects"),
            replies: Budget::new(config.downloading_bytes(), "sending to too many slow clients"),
            answers: Budget::new(
                config.query_options().memory_bytes / 4 * 3,
                "holding too many answers for slow clients",
            ),
            packs: Budget::new(descriptors.uploads / 4 * 3, "receiving too many slow objects"),
            reads: Budget::new(
                reads.max(config.max_concurrent_reads.get()),
                "reading for too many slow clients",
            ),
        }
    }
}

/// The budget of memory whose lane has this size.
pub fn beyond(lane_bytes: usize) -> usize {
    lane_bytes.saturating_add((lane_bytes / 4).max(2 << 20))
}

/// How much longer one client may keep the server waiting before it counts as slow.
#[derive(Clone, Copy)]
pub struct Pace {
    pub credit: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { credit: MOST_CREDIT }
    }
}

impl Pace {
    pub fn moved(&mut self, bytes: usize) {
        self.credit =
            MOST_CREDIT.min(self.credit + Duration::from_secs_f64(bytes as f64 / QUICK_BYTES_A_SECOND));
    }

    pub fn waited(&mut self, time: Duration) {
        self.credit = self.credit.saturating_sub(time);
    }

    /// Waits for the `client`. If that turns out slow, it holds what `enter_lanes` gives for the rest of the wait.
    pub async fn wait<T, Held>(
        &mut self,
        client: impl Future<Output = T>,
        enter_lanes: impl FnOnce() -> Result<Held, ApiError>,
    ) -> Result<T, ApiError> {
        let (start, mut client) = (Instant::now(), pin!(client));
        let outcome = match timeout(self.credit, &mut client).await {
            Ok(outcome) => outcome,
            Err(_) => {
                let _held = enter_lanes()?;
                client.await
            }
        };
        self.waited(start.elapsed());
        Ok(outcome)
    }
}
