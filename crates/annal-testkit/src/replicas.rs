//! Waiting for replication.

use std::time::Instant;

use crate::{Client, wait_for};

impl Client {
    /// What an annal says of each of its replicas.
    pub fn replicas(&self) -> Vec<serde_json::Value> {
        let status = self.get("/api/v1/status/replication").expect_success().json();
        status["replicas"].as_array().expect("a list of replicas").clone()
    }

    /// Returns once their lag says that they have all that was written before the call.
    pub fn wait_for_replicas(&self) {
        /// The lag is cut to milliseconds.
        const ROUNDING_SECONDS: f64 = 0.002;
        let start = Instant::now();
        wait_for("the replicas to catch up", || {
            let waited = start.elapsed().as_secs_f64() - ROUNDING_SECONDS;
            let has_all =
                |it: &serde_json::Value| it["up"] == true && it["lag_seconds"].as_f64() < Some(waited);
            self.replicas().iter().all(has_all).then_some(())
        });
    }
}
