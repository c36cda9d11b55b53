//! Sends a load by remote write, shaped as Prometheus shapes it, and checks every stored bit against it.
//!
//! A [`Workload`] is a pure function from a [`Position`] to a sample. Nothing that was sent needs to be
//! remembered: the check computes it again. [`run`] is the `annal bench` command.
//!
//! ```
//! use annal_load::{Protocol, Synthetic, Workload};
//!
//! let workload = Workload::new(Synthetic { series: 5000, ..Synthetic::default() });
//! let shards = (0..workload.shards).map(|shard| workload.requests(shard, Protocol::V1));
//! let first_scrape = shards.flat_map(|requests| requests.take_while(|request| request.last.scrape == 0));
//! assert_eq!(first_scrape.map(|request| request.samples).sum::<usize>(), 5000);
//! ```

mod client;
mod command;
mod encode;
mod requests;
mod synthetic;
mod verify;
mod workload;

pub use client::{Client, WriteStatistics};
pub use command::{Args, run};
pub use encode::Protocol;
pub use requests::{Request, Requests};
pub use synthetic::Synthetic;
pub use verify::{Verified, verify};
pub use workload::{Position, SeriesKey, Source, Target, Workload};

/// Runs `job` for each input on a thread of its own, and returns the results or the first error.
pub fn in_parallel<Input: Send, Output: Send>(
    inputs: impl IntoIterator<Item = Input>,
    job: impl Fn(Input) -> anyhow::Result<Output> + Sync,
) -> anyhow::Result<Vec<Output>> {
    let job = &job;
    std::thread::scope(|scope| {
        let handles: Vec<_> = inputs.into_iter().map(|input| scope.spawn(move || job(input))).collect();
        let results = handles.into_iter().map(|handle| handle.join());
        results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
