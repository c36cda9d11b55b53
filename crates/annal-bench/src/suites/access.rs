//! What tokens, confinement and Prometheus pairs cost annal, beside annal without them.

use std::fmt::Write;
use std::time::{Duration, Instant};

use annal_load::{
    Client, Position, Protocol, Request, SeriesKey, Source, Target, Workload, WriteStatistics, in_parallel,
};
use annal_model::Labels;
use annal_testkit::form;
use anyhow::{Result, ensure};

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::measure;
use crate::server::{Product, Server};
use crate::table::median;

const HOSTS: usize = 100;
const SCRAPES: u64 = 50;
const QUERIES: usize = 200;
const QUERY: &str = "sum(count_over_time(node_load1[1d]))";
const AUTHORIZATION: &str = "Bearer secret";
const TOKEN: &str = "[[tokens]]\nname = 'bench'\ntoken = 'secret'\nrights = ['read', 'write']\n";
const CONFINED: &str = "selectors = ['{cluster=\"north\"}']";
const PAIR: &str = "ha_replica_label = 'replica'\nha_failover_seconds = 1000";

/// A fleet, as one server of a pair sends it.
struct Replica(Fleet, &'static str);

impl Source for Replica {
    fn places(&self) -> usize {
        self.0.places()
    }

    fn interval(&self) -> Duration {
        self.0.interval()
    }

    fn series_count(&self, place: usize) -> usize {
        self.0.series_count(place)
    }

    fn identity(&self, target: Target) -> Labels {
        self.0.identity(target)
    }

    fn labels(&self, series: SeriesKey) -> Labels {
        let own = self.0.labels(series);
        Labels::new(own.iter().chain([("cluster", "north"), ("replica", self.1)])).expect("the names differ")
    }

    fn time_ms(&self, place: usize, scrape: u64) -> i64 {
        self.0.time_ms(place, scrape)
    }

    fn value(&self, position: Position) -> f64 {
        self.0.value(position)
    }
}

type Shards = Vec<Vec<Request>>;

pub fn run(options: &Options) -> Result<String> {
    let start_ms = recent_start_ms(SCRAPES);
    let requests = |replica, protocol| -> Result<Shards> {
        let fleet = Fleet { recording: Recording::read(&options.recording)?, hosts: HOSTS, start_ms };
        let workload = Workload::new(Replica(fleet, replica));
        in_parallel(0..workload.shards, |shard| {
            Ok(workload.requests(shard, protocol).take_while(|it| it.first.scrape < SCRAPES).collect())
        })
    };
    let (v1, v2, other) =
        (requests("a", Protocol::V1)?, requests("a", Protocol::V2)?, requests("b", Protocol::V1)?);
    let cases = [
        ("no token", String::new(), &v1, None),
        ("token", TOKEN.to_owned(), &v1, None),
        ("confined token", format!("{TOKEN}{CONFINED}"), &v1, None),
        ("pair", PAIR.to_owned(), &v1, Some(&other)),
        ("no token, 2.0", String::new(), &v2, None),
        ("pair, 2.0", PAIR.to_owned(), &v2, None),
    ];
    let mut trials = vec![Vec::new(); cases.len()];
    for _ in 0..options.repeats.get() {
        for ((_, config, stored, discarded), trials) in cases.iter().zip(&mut trials) {
            trials.push(trial(config, stored, *discarded, start_ms, options)?);
        }
    }
    let mut table = String::from(
        "| Access | CPU a sample, ns | A discarded one | A small query, µs |\n|---|---|---|---|\n",
    );
    for ((name, ..), trials) in cases.iter().zip(trials) {
        let [stored, discarded, query] = [0, 1, 2].map(|column| {
            median(trials.iter().filter_map(|it| it[column]).collect())
                .map_or(String::new(), |it| format!("{it:.0}"))
        });
        writeln!(table, "| {name} | {stored} | {discarded} | {query} |")?;
    }
    Ok(table)
}

fn trial(
    config: &str,
    stored: &Shards,
    discarded: Option<&Shards>,
    start_ms: i64,
    options: &Options,
) -> Result<[Option<f64>; 3]> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, config)?;
    let server = Server::start_with(Product::Annal, options, &["--config", &file.path().to_string_lossy()])?;
    let nanos_a_sample = |shards: &Shards| {
        let statistics = WriteStatistics::default();
        let (usage, _) = measure(&server, options, || {
            in_parallel(shards, |requests| {
                let client = Client::new(server.url(), Some(AUTHORIZATION), Duration::from_secs(60));
                requests.iter().try_for_each(|request| client.write(request, &statistics))
            })
        })?;
        Ok::<_, anyhow::Error>(usage.cpu.as_nanos() as f64 / statistics.samples.into_inner() as f64)
    };
    let (stored_nanos, discarded_nanos) =
        (nanos_a_sample(stored)?, discarded.map(nanos_a_sample).transpose()?);
    let ask = |query: &str| {
        let time = (start_ms / 1000 + 3600).to_string();
        let url = format!("/api/v1/query?{}", form(&[("query", query), ("time", &time)]));
        let reply = server.try_send("GET", &url, &[("Authorization", AUTHORIZATION)], &[])?.expect_success();
        Ok::<_, anyhow::Error>(reply.json()["data"]["result"][0]["value"][1].take())
    };
    let count = ask(QUERY)?;
    ensure!(
        count.as_str().and_then(|count| count.parse().ok()) == Some(HOSTS as u64 * SCRAPES),
        "{count} samples of node_load1 are stored"
    );
    let micros = (0..QUERIES).map(|_| {
        let start = Instant::now();
        ask(QUERY).map(|_| start.elapsed().as_secs_f64() * 1e6)
    });
    Ok([Some(stored_nanos), discarded_nanos, median(micros.collect::<Result<_>>()?)])
}
