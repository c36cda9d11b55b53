//! Measures annal against its peers on the same input, checks what each stored, and prints the ratios.
//!
//! ```text
//! cargo build --release && target/release/annal-bench [SUITE]
//! ```

mod cameras;
mod fleet;
mod kept;
mod meter;
mod page_cache;
mod plant;
mod prepared;
mod server;
mod suites;
mod table;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use suites::{access, endurance, histogram, history, ingest, iotdb, objects, page, query, size};

/// Measures annal against its peers. Without a command, it runs every suite but `endurance`.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    suite: Option<Suite>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// CPU, rate and memory under remote write
    Ingest(ingest::Args),
    /// PromQL and label look-ups, also against Prometheus
    Query(query::Args),
    /// A historian's reads of plant data, also against InfluxDB
    History(history::Args),
    /// CPU a value under line protocol and JSON, and the size of real plants' data
    Plant(suites::plant::Args),
    /// Tablets, tree SQL and browsing, through IoTDB's protocols
    Iotdb(iotdb::Args),
    /// A large CSV file into a running server
    Import(suites::import::Args),
    /// A whole store as CSV and as Parquet
    Export,
    /// Bytes on disk for one host's recording
    Size,
    /// Objects, against ReductStore, MinIO and the bare disk
    Objects(objects::Args),
    /// The web page's zoom, first screen and search, in Chromium
    Page(page::Args),
    /// What tokens, confinement and Prometheus pairs cost
    Access,
    /// What shipping to S3 costs a writer, and a reader's cold and warm reads
    Bucket(suites::bucket::Args),
    /// Every kind of write, route and command, at two sizes
    Sweep(suites::sweep::Args),
    /// How quickly a replica catches up, and what it costs its site
    Replication(suites::replication::Args),
    /// The rate of the histogram's `add`
    Histogram,
    /// Long runs, little memory, decades of files, and recovery against Prometheus
    #[command(subcommand)]
    Endurance(endurance::Trial),
}

/// What all suites share.
#[derive(clap::Args)]
struct Options {
    /// The annal to measure
    #[arg(long, global = true, value_name = "PATH", default_value = "target/release/annal")]
    annal: PathBuf,
    /// A flag for `annal serve`, such as --annal-flag=--memory=1GB; may be repeated
    #[arg(long, global = true, value_name = "FLAG")]
    annal_flag: Vec<String>,
    /// Measure only this server
    #[arg(long, global = true, value_name = "SERVER")]
    only: Option<server::Product>,
    /// How often to measure; each figure is the median
    #[arg(long, global = true, default_value = "1")]
    repeats: NonZero<usize>,
    /// A shell command to run while annal is timed, such as 'perf record -g -p $ANNAL_PID'
    #[arg(long, global = true, value_name = "COMMAND")]
    attach: Option<String>,
    /// Skip the check of what was stored, for quicker tuning
    #[arg(long, global = true)]
    no_verify: bool,
    /// The recording of one host, which is replayed as a fleet
    #[arg(long, global = true, value_name = "PATH", default_value = "../shared/data/metrics/node.csv.xz")]
    recording: PathBuf,
}

fn main() -> Result<()> {
    let Cli { suite, options } = Cli::parse();
    let every_suite = || {
        vec![
            Suite::Ingest(ingest::Args::default()),
            Suite::Query(query::Args::default()),
            Suite::History(history::Args::default()),
            Suite::Plant(Default::default()),
            Suite::Iotdb(iotdb::Args::default()),
            Suite::Import(Default::default()),
            Suite::Export,
            Suite::Size,
            Suite::Objects(objects::Args::default()),
            Suite::Page(page::Args::default()),
            Suite::Access,
            Suite::Bucket(Default::default()),
            Suite::Sweep(Default::default()),
            Suite::Replication(Default::default()),
            Suite::Histogram,
        ]
    };
    for suite in suite.map_or_else(every_suite, |suite| vec![suite]) {
        let table = match suite {
            Suite::Ingest(args) => ingest::run(&args, &options)?.to_string(),
            Suite::Query(args) => query::run(&args, &options)?,
            Suite::Plant(args) => suites::plant::run(&args, &options)?,
            Suite::History(args) => history::run(&args, &options)?,
            Suite::Iotdb(args) => iotdb::run(&args, &options)?,
            Suite::Endurance(trial) => endurance::run(&trial, &options)?,
            Suite::Import(args) => suites::import::run(&args, &options)?,
            Suite::Export => suites::export::run(&options)?,
            Suite::Size => size::run(&options)?.to_string(),
            Suite::Objects(args) => objects::run(&args, &options)?,
            Suite::Page(args) => page::run(&args, &options)?,
            Suite::Access => access::run(&options)?,
            Suite::Bucket(args) => suites::bucket::run(&args, &options)?,
            Suite::Sweep(args) => suites::sweep::run(&args, &options)?,
            Suite::Replication(args) => suites::replication::run(&args, &options)?,
            Suite::Histogram => histogram::run(&options)?.to_string(),
        };
        println!("{table}");
    }
    Ok(())
}
