//! The `annal bench` command: its options, pacing and report.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use annal_histogram::Snapshot;
use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use ureq::tls::TlsConfig;

use crate::{
    Client, Position, Protocol, Requests, Synthetic, Workload, WriteStatistics, in_parallel, verify,
};

/// Remote write's times are whole milliseconds.
const LEAST_INTERVAL: Duration = Duration::from_millis(1);
const MOST_REQUEST_BYTES: usize = 1 << 30;
/// More than the identifying labels and a sample take, and more than a filler label's name and framing.
const OVERHEAD_BYTES: usize = 200;

/// Sends a made-up load to a server, then reads it back and compares every bit.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// How many series are written at any time
    #[arg(long, default_value_t = 10_000, value_parser = count(1, 100_000_000))]
    series: usize,
    /// How many labels a series has, besides the four that identify it
    #[arg(long, default_value_t = 5, value_parser = count(0, 100))]
    labels: usize,
    /// The length of those labels' values
    #[arg(long, default_value_t = 16, value_parser = count(1, 4096))]
    label_length: usize,
    /// Samples a second, over all series [default: as many as the server takes]
    #[arg(long, value_parser = count(1, 1_000_000_000))]
    rate: Option<usize>,
    /// The percentage of series replaced by new ones each minute
    #[arg(long, value_name = "PERCENT", requires = "rate", value_parser = percentage)]
    churn: Option<f64>,
    /// How many connections send at once, each with its own share of the series
    #[arg(long, default_value_t = 4, value_parser = count(1, 1000))]
    connections: usize,
    /// The most series in one request
    #[arg(long, default_value_t = 2000, value_parser = count(1, 1_000_000))]
    batch_size: usize,
    /// How long to send, such as 30s or 12h
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    duration: Duration,
    /// The version of remote write
    #[arg(long, value_enum, default_value_t = Protocol::V1)]
    protocol: Protocol,
    /// How long to retry a request after a 5xx or a network error
    #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
    retry_for: Duration,
    /// The time between progress lines
    #[arg(long, default_value = "2s", value_parser = positive_duration)]
    progress: Duration,
    /// Do not read back, as for a server without remote read
    #[arg(long)]
    no_verify: bool,
}

fn count(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn percentage(text: &str) -> Result<f64> {
    let percent: f64 = text.trim_end_matches('%').parse()?;
    ensure!(percent.is_finite() && percent.is_sign_positive(), "it must be zero or more");
    Ok(percent)
}

fn positive_duration(text: &str) -> Result<Duration> {
    Some(humantime::parse_duration(text)?)
        .filter(|duration| !duration.is_zero())
        .context("it must not be zero")
}

impl Args {
    fn source(&self) -> Result<Synthetic> {
        let Self { series, labels, label_length, .. } = *self;
        let interval =
            self.rate.map_or(LEAST_INTERVAL, |rate| Duration::from_secs(series as u64) / rate as u32);
        ensure!(interval >= LEAST_INTERVAL, "a series takes 1,000 samples a second at most; raise --series");
        let most_churn = 100.0 * 60.0 / interval.as_secs_f64();
        ensure!(
            self.churn.is_none_or(|percent| percent <= most_churn),
            "at this --rate, a --churn of {most_churn} already replaces every series after one sample"
        );
        let series_bytes = OVERHEAD_BYTES + labels * (OVERHEAD_BYTES + label_length);
        ensure!(
            self.batch_size.min(series).saturating_mul(series_bytes) <= MOST_REQUEST_BYTES,
            "a request could pass 1 GB; lower --batch-size, --labels or --label-length"
        );
        Ok(Synthetic { series, labels, label_length, interval, ..Synthetic::default() })
    }
}

/// Runs the command against the server at `url`, with `authorization` as that header. Progress goes to
/// standard error and the report to standard output.
///
/// # Errors
///
/// If the server refuses a request, stays away, or returns anything but what was sent.
pub fn run(args: &Args, url: &str, authorization: Option<&str>, tls: &TlsConfig) -> Result<()> {
    let source = args.source()?;
    let connect = || Client::with_tls(url, authorization, args.retry_for, tls.clone());
    connect().check_reachable()?;
    println!("Writing {} series as {} to {url}", source.series, source.selector());
    let workload = Workload {
        source: Box::new(source),
        churn_percent: args.churn.unwrap_or(0.0),
        shards: args.connections,
        batch_size: args.batch_size,
    };
    let shards =
        in_parallel(0..workload.shards, |shard| Ok((connect(), workload.requests(shard, args.protocol))))?;
    let sending = Sending {
        args,
        workload: &workload,
        statistics: WriteStatistics::default(),
        start: Instant::now(),
        has_failed: AtomicBool::new(false),
    };
    let last_sent = sending.send(shards)?;
    let sent = sending.statistics.samples.load(Relaxed);
    ensure!(sent > 0, "the --duration was over before the first request");
    sending.report();
    if !args.no_verify {
        eprintln!("Reading it all back");
        let verified = verify(&workload, &last_sent, connect).context("verification failed")?;
        ensure!(verified.samples == sent, "sent {sent} samples, but compared {}", verified.samples);
        println!("Verified {} samples in {} series: every bit is as sent", verified.samples, verified.series);
    }
    Ok(())
}

struct Sending<'a> {
    args: &'a Args,
    workload: &'a Workload,
    statistics: WriteStatistics,
    start: Instant,
    has_failed: AtomicBool,
}

impl Sending<'_> {
    /// Returns each shard's last acknowledged sample.
    fn send(&self, shards: Vec<(Client, Requests)>) -> Result<Vec<Option<Position>>> {
        thread::scope(|scope| {
            let (_until_sent, sent) = channel();
            scope.spawn(move || self.show_progress(&sent));
            let last_sent = in_parallel(shards, |(client, requests)| {
                self.send_shard(&client, requests).inspect_err(|_| self.has_failed.store(true, Relaxed))
            })?;
            // The last request may be due well before the end, and the rate is over the whole duration.
            self.wait_until(self.args.duration);
            Ok(last_sent)
        })
    }

    fn send_shard(&self, client: &Client, requests: Requests) -> Result<Option<Position>> {
        let source = &self.workload.source;
        let mut last_sent = None;
        for request in requests {
            let Position { scrape, series } = request.first;
            let scrapes_before = scrape as f64 + series.target.place as f64 / source.places() as f64;
            let due = Duration::try_from_secs_f64(source.interval().as_secs_f64() * scrapes_before);
            let due = due.unwrap_or(Duration::MAX);
            if due.max(self.start.elapsed()) >= self.args.duration || !self.wait_until(due) {
                break;
            }
            client.write(&request, &self.statistics)?;
            last_sent = Some(request.last);
        }
        Ok(last_sent)
    }

    /// Returns false, and soon, if another shard has failed.
    fn wait_until(&self, due: Duration) -> bool {
        while !self.has_failed.load(Relaxed) {
            let Some(left) = due.checked_sub(self.start.elapsed()) else { return true };
            thread::sleep(left.min(Duration::from_millis(100)));
        }
        false
    }

    fn show_progress(&self, sent: &Receiver<()>) {
        let mut earlier = (Duration::ZERO, 0, Snapshot::default());
        while sent.recv_timeout(self.args.progress) == Err(RecvTimeoutError::Timeout) {
            let WriteStatistics { latency, samples, retries, .. } = &self.statistics;
            let (elapsed, samples, latency) =
                (self.start.elapsed(), samples.load(Relaxed), latency.snapshot());
            let (earlier_elapsed, earlier_samples, earlier_latency) = earlier;
            let rate = (samples - earlier_samples) as f64 / (elapsed - earlier_elapsed).as_secs_f64();
            let p99 = latency.since(&earlier_latency).percentile(99.0);
            eprintln!(
                "{:>7.0}s {samples:>13} samples {rate:>10.0} a second  p99 {:>9}  {} retries",
                elapsed.as_secs_f64(),
                p99.map_or("-".into(), |p99| format!("{:.2?}", Duration::from_nanos(p99 as u64))),
                retries.load(Relaxed),
            );
            earlier = (elapsed, samples, latency);
        }
    }

    fn report(&self) {
        let WriteStatistics { latency, samples, bytes, retries } = &self.statistics;
        let (seconds, latency) = (self.start.elapsed().as_secs_f64(), latency.snapshot());
        let [samples, bytes, retries] = [samples, bytes, retries].map(|counter| counter.load(Relaxed));
        let (requests, rate) = (latency.count(), samples as f64 / seconds);
        println!("Sent {samples} samples in {requests} requests and {seconds:.1} s, with {retries} retries");
        println!(
            "{rate:.0} samples, {:.1} requests and {:.2} MB a second",
            requests as f64 / seconds,
            bytes as f64 / 1e6 / seconds
        );
        if let Some(wanted) = self.args.rate.filter(|&wanted| rate < 0.95 * wanted as f64) {
            println!("That is short of the {wanted} samples a second asked for");
        }
        println!("\nRequest latency, retries included:\n{}", latency.duration_report());
    }
}
