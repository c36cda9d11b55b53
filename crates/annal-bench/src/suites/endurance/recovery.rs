//! From `kill -9` to serving again, with the same samples in both servers.

use std::num::NonZero;
use std::time::{Duration, Instant};

use annal_load::{Client, Protocol, Request, Workload, WriteStatistics, in_parallel};
use annal_testkit::Process;
use anyhow::{Result, ensure};

use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::server::Product;
use crate::table::{Better, Figure, Table};
use crate::{Options, kept};

const READY: Figure = Figure { name: "Ready, s", decimals: 2, better: Better::Lower, target: 2.0 };
const WRITTEN: Figure = Figure { name: "And every series written again, s", ..READY };

#[derive(clap::Args)]
pub struct Args {
    /// How many series, at least
    #[arg(long, default_value = "1000000")]
    series: NonZero<usize>,
    /// How many scrapes come before the kill
    #[arg(long, default_value = "20")]
    scrapes: NonZero<u64>,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let (recording, scrapes) = (Recording::read(&options.recording)?, args.scrapes.get());
    let hosts = args.series.get().div_ceil(recording.series.len());
    let (series, rounds) = (hosts * recording.series.len(), options.repeats.get() as u64);
    let workload = Workload::new(Fleet { recording, hosts, start_ms: recent_start_ms(scrapes + rounds) });
    let shards = in_parallel(0..workload.shards, |shard| {
        let requests = workload.requests(shard, Protocol::V1);
        Ok(requests.take_while(|request| request.first.scrape < scrapes + rounds).collect::<Vec<_>>())
    })?;
    let mut trials = [Vec::new(), Vec::new()];
    for (product, trials) in [Product::Annal, Product::Prometheus].into_iter().zip(&mut trials) {
        if options.only.is_some_and(|only| only != product) {
            continue;
        }
        let folder = tempfile::tempdir()?;
        let mut server = kept::start(product, folder.path(), options)?;
        let mut sent = send(&server, &shards, |scrape| scrape < scrapes)?;
        for round in scrapes..scrapes + rounds {
            server.kill();
            rustix::fs::sync();
            let start = Instant::now();
            server = kept::start(product, folder.path(), options)?;
            let ready = start.elapsed();
            sent += send(&server, &shards, |scrape| scrape == round)?;
            trials.push([ready, start.elapsed()]);
            eprintln!("  {} was ready in {ready:.2?}", product.name());
        }
        if product == Product::Annal && !options.no_verify {
            let ends: Vec<_> = shards.iter().map(|requests| requests.last().map(|it| it.last)).collect();
            let stored = annal_load::verify(&workload, &ends, || connect(&server))?.samples;
            ensure!(stored == sent, "{sent} samples were sent, but {stored} are stored");
        }
    }
    let (mut table, case) =
        (Table::new("Recovery", "Prometheus"), format!("{series} series, {scrapes} scrapes"));
    table.add(&case, &READY, &trials, |times| times[0].as_secs_f64());
    table.add(&case, &WRITTEN, &trials, |times| times[1].as_secs_f64());
    Ok(table.to_string())
}

fn connect(server: &Process) -> Client {
    Client::new(server.url(), None, Duration::from_secs(120))
}

/// Sends the requests that begin in the scrapes that pass, and returns the number of samples.
fn send(server: &Process, shards: &[Vec<Request>], passes: impl Fn(u64) -> bool + Sync) -> Result<u64> {
    let statistics = WriteStatistics::default();
    in_parallel(shards, |requests| {
        let (client, mut chosen) = (connect(server), requests.iter().filter(|it| passes(it.first.scrape)));
        chosen.try_for_each(|request| client.write(request, &statistics))
    })?;
    Ok(statistics.samples.into_inner())
}
