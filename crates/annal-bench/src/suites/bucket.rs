//! What shipping to MinIO costs a writer, beside annal on its own, and how a reader does.

mod reads;

use std::fmt::Write;

use annal_load::{Protocol, Workload};
use annal_testkit::{Annal, Minio};
use anyhow::Result;

use crate::Options;
use crate::cameras::Cameras;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::{Usage, measure};
use crate::prepared::Prepared;
use crate::server::{Product, Server};
use crate::table::median;

#[derive(clap::Args)]
pub struct Args {
    /// Only this part
    part: Option<Part>,
    /// How many hosts are replayed
    #[arg(long, default_value_t = Self::default().hosts)]
    hosts: usize,
    /// How many scrapes of them are sent
    #[arg(long, default_value_t = Self::default().scrapes)]
    scrapes: u64,
    /// How many frames of 1 MB each of four cameras sends
    #[arg(long, default_value_t = Self::default().frames)]
    frames: u64,
    /// How many points have three days of samples at 1 Hz, for the reads
    #[arg(long, default_value_t = Self::default().points)]
    points: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// What shipping adds to taking samples and frames
    Shipping,
    /// A reader's cold and warm reads
    Reads,
}

impl Default for Args {
    fn default() -> Self {
        Self { part: None, hosts: 100, scrapes: 200, frames: 250, points: 50 }
    }
}

fn node(minio: &Minio, options: &Options, role: &str) -> Annal {
    let flags = Vec::from_iter([role].into_iter().chain(options.annal_flag.iter().map(String::as_str)));
    minio.annal(&options.annal, "bench", &flags)
}

fn writer(minio: &Minio, options: &Options) -> Server {
    Server::Annal(Box::new(node(minio, options, "--node=a")))
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut tables = String::new();
    if args.part != Some(Part::Reads) {
        tables += &cost(args, options)?;
    }
    if args.part != Some(Part::Shipping) {
        tables += &reads::run(args, options)?;
    }
    Ok(tables)
}

fn cost(args: &Args, options: &Options) -> Result<String> {
    let (recording, start_ms) = (Recording::read(&options.recording)?, recent_start_ms(args.scrapes));
    let workload = Workload::new(Fleet { recording, hosts: args.hosts, start_ms });
    let samples = Prepared::new(&workload, args.scrapes, Protocol::V1)?;
    let cameras = Cameras::new(args.frames);
    let send_frames = |server: &Server| cameras.send(server);
    let verify_frames = |server: &Server| if options.no_verify { Ok(()) } else { cameras.verify(server) };
    let mut table = String::from(
        "| Shipping | Seconds | Alone | Shipping | More, % | Target |\n|---|---|---|---|---|---|\n",
    );
    table +=
        &compare("samples", options, |it| samples.send(it).map(drop), |it| it.verify(&samples, options))?;
    Ok(table + &compare("frames", options, send_frames, verify_frames)? + "\n")
}

/// What a writer has taken is verified on a reader that has only the bucket.
fn compare(
    case: &str,
    options: &Options,
    send: impl Fn(&Server) -> Result<()>,
    verify: impl Fn(&Server) -> Result<()>,
) -> Result<String> {
    let trial = |server: &Server| {
        let (ingest, ()) = measure(server, options, || send(server))?;
        let (Usage { cpu, elapsed, .. }, ()) = measure(server, options, || {
            server.flush();
            Ok(())
        })?;
        Ok::<_, anyhow::Error>(
            [ingest.cpu + cpu, ingest.elapsed, ingest.elapsed + elapsed].map(|it| it.as_secs_f64()),
        )
    };
    let mut trials = Vec::new();
    for _ in 0..options.repeats.get() {
        let (alone, minio) = (trial(&Server::start(Product::Annal, options)?)?, Minio::start());
        let writer = writer(&minio, options);
        trials.push([alone, trial(&writer)?]);
        writer.stop_and_measure_files();
        verify(&Server::Annal(Box::new(node(&minio, options, "--reader"))))?;
    }
    let mut rows = String::new();
    for (column, figure) in ["annal's CPU", "until acknowledged", "until flushed"].iter().enumerate() {
        let [alone, shipping] = [0, 1].map(|side| {
            median(trials.iter().map(|it| it[side][column]).collect()).expect("there was a trial")
        });
        writeln!(
            rows,
            "| {case} | {figure} | {alone:.2} | {shipping:.2} | {:.0} | 15 |",
            (shipping / alone - 1.0) * 100.0
        )?;
    }
    Ok(rows)
}
