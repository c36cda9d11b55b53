//! How quickly a replica catches up with a backlog, and what one that keeps up costs its site.

use std::fmt::Write;
use std::fs;
use std::time::Instant;

use annal_load::{Protocol, Workload};
use anyhow::{Result, ensure};
use clap::Parser;
use tempfile::NamedTempFile;

use crate::Options;
use crate::cameras::Cameras;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::measure;
use crate::plant::{Plant, Shape};
use crate::prepared::Prepared;
use crate::server::{Product, Server, start_annal};
use crate::table::median;

const HOSTS: usize = 100;

#[derive(Parser)]
pub struct Args {
    /// How many scrapes of 100 hosts are sent
    #[arg(long, default_value = "200")]
    scrapes: u64,
    /// How long the generated plant runs; it has 14,800 values a second
    #[arg(long, default_value = "300")]
    seconds: u32,
    /// How many frames of 1 MB each of four cameras sends
    #[arg(long, default_value = "200")]
    frames: u64,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["replication"])
    }
}

struct Case<'a> {
    name: &'static str,
    samples: u64,
    send: &'a dyn Fn(&Server) -> Result<()>,
    /// Compares a replica with what was sent to its site.
    verify: &'a dyn Fn(&Server) -> Result<()>,
}

/// Times are in seconds.
struct Trial {
    ingest: f64,
    ingest_cpu: f64,
    backlog: f64,
    backlog_bytes: f64,
    live: f64,
    live_cpu: f64,
    live_bytes: f64,
    /// From the last acknowledgement until the replica has it.
    live_lag: f64,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let (recording, start_ms) = (Recording::read(&options.recording)?, recent_start_ms(args.scrapes));
    let workload = Workload::new(Fleet { recording, hosts: HOSTS, start_ms });
    let metrics = Prepared::new(&workload, args.scrapes, Protocol::V1)?;
    let plant = Plant::generate(args.seconds);
    let lines = plant.requests(Shape::Wide)?;
    let cameras = Cameras::new(args.frames);
    let cases = [
        Case {
            name: "metrics",
            samples: metrics.samples(),
            send: &|site| metrics.send(site).map(drop),
            verify: &|replica| replica.verify(&metrics, options),
        },
        Case {
            name: "plant points",
            samples: plant.value_count() as u64,
            send: &|site| {
                lines.send(site);
                Ok(())
            },
            verify: &|replica| plant.verify(replica, Shape::Wide),
        },
        Case {
            name: "frames of 1 MB",
            samples: cameras.frames(),
            send: &|site| cameras.send(site),
            verify: &|replica| cameras.verify(replica),
        },
    ];
    let mut backlog = String::from(
        "| A backlog | Ingested a second | Caught up a second | Times faster | Target | Bytes a sample |\n|---|---|---|---|---|---|\n",
    );
    let mut live = String::from(
        "| Keeping up | More CPU at the site, % | More time to ingest, % | Lag at the end, s | Bytes a sample |\n|---|---|---|---|---|\n",
    );
    for case in &cases {
        let (name, samples) = (case.name, case.samples as f64);
        eprintln!("{samples} samples: {name}");
        let trials = (0..options.repeats.get()).map(|_| trial(case, options)).collect::<Result<Vec<_>>>()?;
        let of = |figure: fn(&Trial) -> f64| {
            median(trials.iter().map(figure).collect()).expect("there was a trial")
        };
        writeln!(
            backlog,
            "| {name} | {:.0} | {:.0} | {:.2} | 1 | {:.2} |",
            samples / of(|it| it.ingest),
            samples / of(|it| it.backlog),
            of(|it| it.ingest / it.backlog),
            of(|it| it.backlog_bytes) / samples
        )?;
        writeln!(
            live,
            "| {name} | {:.0} | {:.0} | {:.2} | {:.2} |",
            of(|it| it.live_cpu / it.ingest_cpu) * 100.0 - 100.0,
            of(|it| it.live / it.ingest) * 100.0 - 100.0,
            of(|it| it.live_lag),
            of(|it| it.live_bytes) / samples
        )?;
    }
    Ok(format!("{backlog}\n{live}"))
}

fn trial(case: &Case<'_>, options: &Options) -> Result<Trial> {
    let file = NamedTempFile::new()?;
    let start_site = || {
        Ok::<_, anyhow::Error>(Server::Annal(Box::new(start_annal(
            options,
            &[&format!("--config={}", file.path().display())],
        )?)))
    };
    let start_replica = || {
        let replica = Server::start(Product::Annal, options)?;
        fs::write(&file, format!("replicate_to = '{}'", replica.url()))?;
        Ok::<_, anyhow::Error>(replica)
    };
    let sent_bytes = |site: &Server, replica: &Server| {
        ensure!(site.metric("annal_replication_skipped_total") == 0.0, "something was skipped");
        if !options.no_verify {
            replica.flush();
            (case.verify)(replica)?;
        }
        Ok(site.metric("annal_replication_bytes_total"))
    };
    // The CPU includes the flush, and whatever is left to replicate.
    let ingest = |site: &Server, has_replica: bool| {
        let (usage, times) = measure(site, options, || {
            let start = Instant::now();
            (case.send)(site)?;
            let times = (start.elapsed().as_secs_f64(), if has_replica { catch_up(site) } else { 0.0 });
            site.flush();
            Ok(times)
        })?;
        Ok::<_, anyhow::Error>((usage.cpu.as_secs_f64(), times))
    };

    let mut site = start_site()?;
    let (ingest_cpu, (alone, _)) = ingest(&site, false)?;
    let (replica, Server::Annal(annal)) = (start_replica()?, &mut site) else { unreachable!("it is annal") };
    annal.stop();
    rustix::fs::sync();
    let start = Instant::now();
    annal.restart();
    catch_up(&site);
    let (backlog, backlog_bytes) = (start.elapsed().as_secs_f64(), sent_bytes(&site, &replica)?);
    drop((site, replica));

    let (replica, site) = (start_replica()?, start_site()?);
    let (live_cpu, (live, live_lag)) = ingest(&site, true)?;
    let live_bytes = sent_bytes(&site, &replica)?;
    Ok(Trial { ingest: alone, ingest_cpu, backlog, backlog_bytes, live, live_cpu, live_bytes, live_lag })
}

/// Gives the seconds until the replica has all that the site had at the call.
fn catch_up(site: &Server) -> f64 {
    let start = Instant::now();
    site.wait_for_replicas();
    start.elapsed().as_secs_f64()
}
