//! What a server spends on remote write, from the first request to the end of a final flush.

use std::num::NonZero;
use std::time::Duration;

use annal_load::{Protocol, Synthetic, Workload};
use anyhow::Result;
use clap::ValueEnum;

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::{Usage, measure};
use crate::prepared::Prepared;
use crate::server::{Product, Server};
use crate::table::{Better, Figure, Table};

const CPU: Figure = Figure { name: "CPU a sample, ns", decimals: 0, better: Better::Lower, target: 6.0 };
const RATE: Figure = Figure { name: "M samples a second", decimals: 2, better: Better::Higher, target: 3.0 };
const MEMORY: Figure = Figure { name: "Peak memory, MB", decimals: 0, better: Better::Lower, target: 2.0 };

#[derive(Default, clap::Args)]
pub struct Args {
    /// The workloads to run [default: all]
    workloads: Vec<Kind>,
    /// How many scrapes each workload sends [default: 10 to 22 million samples' worth]
    #[arg(long)]
    scrapes: Option<NonZero<u32>>,
    /// Send annal remote write 2.0. VictoriaMetrics does not speak it, and gets the same samples in 1.0
    #[arg(long)]
    v2: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The recording as 100 hosts
    #[value(name = "node-100")]
    Node100,
    /// The recording as 1,000 hosts
    #[value(name = "node-1000")]
    Node1000,
    /// 100,000 series with ten labels of 32 characters, and random values
    LongLabels,
    /// The recording as 100 hosts, of which 10% are replaced each minute
    Churn,
}

impl Kind {
    fn default_scrapes(self) -> u32 {
        match self {
            Self::Node100 => 200,
            Self::Node1000 => 20,
            Self::LongLabels => 100,
            Self::Churn => 120,
        }
    }

    fn workload(self, start_ms: i64, options: &Options) -> Result<Workload> {
        let fleet = |hosts| {
            Recording::read(&options.recording)
                .map(|recording| Workload::new(Fleet { recording, hosts, start_ms }))
        };
        Ok(match self {
            Self::Node100 => fleet(100)?,
            Self::Node1000 => fleet(1000)?,
            Self::LongLabels => Workload::new(Synthetic {
                run: 1,
                series: 100_000,
                labels: 10,
                label_length: 32,
                start_ms,
                interval: Duration::from_secs(15),
            }),
            Self::Churn => Workload { churn_percent: 10.0, ..fleet(100)? },
        })
    }
}

pub fn run(args: &Args, options: &Options) -> Result<Table> {
    let mut table = Table::new("Ingest", Product::VictoriaMetrics.name());
    for kind in if args.workloads.is_empty() { Kind::value_variants() } else { &args.workloads } {
        let name = kind.to_possible_value().expect("no workload is hidden");
        let name = name.get_name();
        let scrapes = args.scrapes.map_or(kind.default_scrapes(), NonZero::get).into();
        eprintln!("{name}, {scrapes} scrapes");
        let workload = kind.workload(recent_start_ms(scrapes), options)?;
        let in_v1 = Prepared::new(&workload, scrapes, Protocol::V1)?;
        let in_v2 = args.v2.then(|| Prepared::new(&workload, scrapes, Protocol::V2)).transpose()?;
        let trials = Product::compare(options, |product| {
            trial(product, in_v2.as_ref().filter(|_| product == Product::Annal).unwrap_or(&in_v1), options)
        })?;
        let samples = in_v1.samples() as f64;
        table.add(name, &CPU, &trials, |usage| usage.cpu.as_nanos() as f64 / samples);
        table.add(name, &RATE, &trials, |usage| samples / usage.elapsed.as_secs_f64() / 1e6);
        table.add(name, &MEMORY, &trials, |usage| usage.peak_memory_bytes as f64 / 1e6);
    }
    Ok(table)
}

fn trial(product: Product, requests: &Prepared, options: &Options) -> Result<Usage> {
    let server = Server::start(product, options)?;
    let (usage, (statistics, flush_time)) = measure(&server, options, || {
        let statistics = requests.send(&server)?;
        let flush_start = std::time::Instant::now();
        server.flush();
        Ok((statistics, flush_start.elapsed()))
    })?;
    let latency = statistics.latency.snapshot();
    let [p50, p99] = [50.0, 99.0].map(|percent| latency.percentile(percent).unwrap_or_default() / 1e6);
    eprintln!(
        "    {:.2?}, of which {flush_time:.2?} to flush; {:.2?} of CPU; requests: p50 {p50:.1}ms, p99 {p99:.1}ms, \
         {} retries",
        usage.elapsed,
        usage.cpu,
        statistics.retries.into_inner(),
    );
    server.verify(requests, options)?;
    Ok(usage)
}
