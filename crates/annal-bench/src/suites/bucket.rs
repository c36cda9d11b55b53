//! What shipping to MinIO costs a writer, beside annal on its own, and how many requests a cold read takes.

use std::fmt::Write;
use std::time::Duration;

use annal_load::{Protocol, Synthetic, Workload, in_parallel};
use annal_testkit::{Client, Minio, form};
use anyhow::{Context, Result, ensure};

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::{Usage, measure};
use crate::prepared::Prepared;
use crate::server::{Product, Server};
use crate::table::median;

const HOSTS: usize = 100;
const CAMERAS: u64 = 4;
const FRAME_BYTES: usize = 1_000_000;
const DAY_SECONDS: u64 = 86_400;
/// Midnight, UTC.
const FIRST_SECOND: u64 = 20_000 * DAY_SECONDS;
const DAYS: u64 = 3;
const COLD_READS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// How many scrapes of 100 hosts are sent
    #[arg(long, default_value_t = Self::default().scrapes)]
    scrapes: u64,
    /// How many frames of 1 MB each of four cameras sends
    #[arg(long, default_value_t = Self::default().frames)]
    frames: u64,
    /// How many points have three days of samples, for the cold read
    #[arg(long, default_value_t = Self::default().points)]
    points: usize,
    /// The time between those samples
    #[arg(long, default_value_t = Self::default().seconds)]
    seconds: u64,
    /// Leave out all that is timed
    #[arg(long)]
    only_cold_read: bool,
}

impl Default for Args {
    fn default() -> Self {
        Self { scrapes: 200, frames: 250, points: 100, seconds: 1, only_cold_read: false }
    }
}

fn writer(minio: &Minio, options: &Options) -> Server {
    let flags = Vec::from_iter(["--node=a"].into_iter().chain(options.annal_flag.iter().map(String::as_str)));
    Server::Annal(Box::new(minio.annal(&options.annal, "bench", &flags)))
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let cost = if args.only_cold_read { String::new() } else { cost(args, options)? };
    Ok(cost + &cold_reads(args, options)?)
}

fn cost(args: &Args, options: &Options) -> Result<String> {
    let (recording, start_ms) = (Recording::read(&options.recording)?, recent_start_ms(args.scrapes));
    let workload = Workload::new(Fleet { recording, hosts: HOSTS, start_ms });
    let samples = Prepared::new(&workload, args.scrapes, Protocol::V1)?;
    let mut frame = vec![0; FRAME_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut frame);
    let urls = |camera| (0..args.frames).map(move |it| format!("/api/v1/objects/root.cam{camera}?time={it}"));
    let send_frames = |server: &Server| {
        in_parallel(0..CAMERAS, |camera| {
            let client = Client::new(server.url());
            urls(camera).try_for_each(|url| {
                client.try_send("PUT", &url, &[], &frame)?.expect_success();
                Ok(())
            })
        })?;
        Ok(())
    };
    let verify_frames = |server: &Server| {
        let are_whole =
            options.no_verify || (0..CAMERAS).flat_map(urls).all(|url| server.get(&url).body == frame);
        are_whole.then_some(()).context("a frame differs")
    };
    let mut table = String::from(
        "| Shipping | Seconds | Alone | Shipping | More, % | Target |\n|---|---|---|---|---|---|\n",
    );
    table +=
        &compare("samples", options, |it| samples.send(it).map(drop), |it| it.verify(&samples, options))?;
    Ok(table + &compare("frames", options, send_frames, verify_frames)? + "\n")
}

/// What a writer has taken is verified on a node that is restored from the bucket.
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
        trials.push([alone, trial(&writer(&minio, options))?]);
        verify(&writer(&minio, options))?;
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

fn cold_reads(args: &Args, options: &Options) -> Result<String> {
    let (minio, samples) = (Minio::start(), DAY_SECONDS / args.seconds);
    let workload = Workload::new(Synthetic {
        run: 1,
        series: args.points,
        labels: 1,
        label_length: 8,
        start_ms: FIRST_SECOND as i64 * 1000,
        interval: Duration::from_secs(args.seconds),
    });
    let first = writer(&minio, options);
    Prepared::new(&workload, DAYS * samples, Protocol::V1)?.send(&first)?;
    first.compact();
    let found = first.get(&format!("/api/v1/search?limit={}", args.points)).expect_success().json();
    first.stop_and_measure_files();

    let mut table = String::from(
        "| Cold read of a day | Requests | Target | KB fetched | KB stored |\n|---|---|---|---|---|\n",
    );
    for point in (0..COLD_READS).map(|read| read * args.points / COLD_READS) {
        let [start, end] = [1, 2].map(|day| (FIRST_SECOND + day * DAY_SECONDS).to_string());
        let path = found["series"][point]["path"].as_str().context("a point is missing")?;
        let (cold, query) =
            (writer(&minio, options), form(&[("path", path), ("start", &start), ("end", &end)]));
        let before = ["annal_s3_read_requests_total", "annal_s3_cache_bytes"].map(|it| cold.metric(it));
        let reply = cold.get(&format!("/api/v1/history?{query}")).expect_success().json();
        ensure!(
            reply["series"][0]["samples"].as_array().map(Vec::len) == Some(samples as usize),
            "{path} lacks samples"
        );
        let [requests, fetched, stored] =
            ["annal_s3_read_requests_total", "annal_s3_cache_bytes", "annal_segment_bytes"]
                .map(|it| cold.metric(it));
        writeln!(
            table,
            "| point {point} | {} | 4 | {:.0} | {:.0} |",
            requests - before[0],
            (fetched - before[1]) / 1e3,
            stored / 1e3
        )?;
        cold.stop_and_measure_files();
    }
    Ok(table)
}
