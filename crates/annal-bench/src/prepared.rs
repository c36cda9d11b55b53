//! Requests built and compressed ahead of time, so that sending takes little of the machine.

use annal_load::{Position, Protocol, Request, Workload, WriteStatistics, in_parallel};
use anyhow::Result;

use crate::server::Server;

/// The first scrapes of a workload, as each shard's requests.
pub struct Prepared<'a> {
    pub workload: &'a Workload,
    shards: Vec<Vec<Request>>,
}

impl<'a> Prepared<'a> {
    pub fn new(workload: &'a Workload, scrapes: u64, protocol: Protocol) -> Result<Self> {
        let shards = in_parallel(0..workload.shards, |shard| {
            Ok(workload
                .requests(shard, protocol)
                .take_while(|request| request.first.scrape < scrapes)
                .collect())
        })?;
        Ok(Self { workload, shards })
    }

    pub fn samples(&self) -> u64 {
        self.shards.iter().flatten().map(|request| request.samples as u64).sum()
    }

    pub fn ordinary_nans(&self) -> u64 {
        self.shards.iter().flatten().map(|request| request.ordinary_nans as u64).sum()
    }

    /// Each shard's last sample.
    pub fn ends(&self) -> Vec<Option<Position>> {
        self.shards.iter().map(|requests| requests.last().map(|request| request.last)).collect()
    }

    /// Sends each shard on its own connection, as fast as the server acknowledges.
    pub fn send(&self, server: &Server) -> Result<WriteStatistics> {
        let statistics = WriteStatistics::default();
        in_parallel(&self.shards, |requests| {
            let client = server.connect();
            requests.iter().try_for_each(|request| client.write(request, &statistics))
        })?;
        Ok(statistics)
    }
}
