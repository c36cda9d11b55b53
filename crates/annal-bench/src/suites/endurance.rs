//! What a server that nobody watches must bear. Each trial fails if a sample is lost.

pub mod decades;
mod explosion;
mod footprint;
mod limits;
mod recovery;
mod soak;

use anyhow::Result;
use comfy_table::presets;

use crate::Options;

const MIB: f64 = (1 << 20) as f64;

#[derive(clap::Subcommand)]
pub enum Trial {
    /// Memory, disk and open files under churn, objects and queries, with a short retention
    Soak(soak::Args),
    /// Resident memory for 10,000 points at 1 Hz, within --memory 128MiB
    Footprint(footprint::Args),
    /// The time to start on 30 years in over 10,000 files
    Decades,
    /// The time to recover from `kill -9` at a million series, against Prometheus
    Recovery(recovery::Args),
    /// Memory under millions of new series, within --memory 128MiB
    Explosion(explosion::Args),
    /// Time and memory at each stated limit, and past it
    Limits(limits::Args),
}

pub fn run(trial: &Trial, options: &Options) -> Result<String> {
    match trial {
        Trial::Soak(args) => soak::run(args, options),
        Trial::Footprint(args) => footprint::run(args, options),
        Trial::Explosion(args) => explosion::run(args, options),
        Trial::Limits(args) => limits::run(args, options),
        Trial::Decades => decades::run(options),
        Trial::Recovery(args) => recovery::run(args, options),
    }
}

pub fn markdown<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(header).add_rows(rows);
    table.to_string()
}
