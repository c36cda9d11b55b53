//! Objects beside ReductStore, MinIO and the bare disk. Every byte that is read is compared with what was sent.

mod disk;
mod frames;
mod keeping;
mod neighbours;
mod rates;
mod scale;
mod search;
mod stores;

use anyhow::Result;
use clap::ValueEnum;

use self::stores::Kind;
use crate::Options;
use crate::server::Product;

#[derive(clap::Args)]
pub struct Args {
    /// The cases to run [default: all]
    cases: Vec<Case>,
    /// The sizes of objects in `rates`, in KB
    #[arg(long, value_delimiter = ',', default_values_t = Self::default().sizes)]
    sizes: Vec<usize>,
    /// How much each store gets at each size, in MB
    #[arg(long, default_value_t = Self::default().megabytes)]
    megabytes: usize,
    /// How many objects `search` looks through
    #[arg(long, default_value_t = Self::default().plates)]
    plates: u64,
}

impl Default for Args {
    fn default() -> Self {
        Self { cases: Vec::new(), sizes: vec![120, 1000, 10_000], megabytes: 1000, plates: 1_000_000 }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Writes, random reads and bytes written to disk, at each size
    Rates,
    /// Random reads from 10 packs and from 10,000
    Packs,
    /// Peak memory with small objects and with large ones
    Memory,
    /// The latency of sample writes while objects arrive
    Neighbours,
    /// One plate among many objects
    Search,
    /// Snapshots, checks, backups and restores
    Keeping,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let cases = if args.cases.is_empty() { Case::value_variants() } else { &args.cases };
    let reports = cases.iter().map(|case| match case {
        Case::Rates => rates::run(args, options),
        Case::Packs => scale::packs(options),
        Case::Memory => scale::memory(options),
        Case::Neighbours => neighbours::run(args, options),
        Case::Keeping => keeping::run(args, options),
        Case::Search => search::run(args, options),
    });
    Ok(reports.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn is_measured(kind: Kind, options: &Options) -> bool {
    kind == Kind::Annal || options.only != Some(Product::Annal)
}
