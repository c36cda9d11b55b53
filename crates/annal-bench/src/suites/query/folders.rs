//! Loads each server's data folders once, and starts servers on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use annal_load::{Client, Protocol, Workload, WriteStatistics, in_parallel};
use annal_testkit::corpus::INTERVAL_MS;
use annal_testkit::{Process, wait_for};
use anyhow::{Context, Result, bail, ensure};

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::server::{Product, merge_victoria_metrics};
use crate::{kept, page_cache};

const RETRY_FOR: Duration = Duration::from_secs(120);
/// The loaded samples end early enough for these to follow, since Prometheus refuses the future.
const LATER_SCRAPES: u64 = 1200;
const LATER_INTERVAL: Duration = Duration::from_millis(500);
const MERGE_PAUSE: Duration = Duration::from_secs(1);

/// Where the samples lie.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum State {
    /// As they arrived: in annal's head and what it has flushed, Prometheus's head, and VictoriaMetrics' unmerged parts
    Head,
    /// In annal's compacted segments, one block of Prometheus, and VictoriaMetrics' merged parts
    Segments,
    /// The same, asked once of a server that has just started, with none of its files in the page cache
    Cold,
    /// As they arrived, while two more scrapes come each second, and annal and VictoriaMetrics merge again and again
    Busy,
}

pub struct Folders<'a> {
    pub root: PathBuf,
    pub start_ms: i64,
    hosts: usize,
    scrapes: u64,
    options: &'a Options,
}

impl<'a> Folders<'a> {
    pub fn open(parent: &Path, hosts: usize, scrapes: u64, options: &'a Options) -> Result<Self> {
        let root = parent.join(format!("{hosts}-hosts-{scrapes}-scrapes"));
        fs::create_dir_all(root.join("answers"))?;
        let start = root.join("start-ms");
        if !start.exists() {
            fs::write(&start, recent_start_ms(scrapes + LATER_SCRAPES).to_string())?;
        }
        Ok(Self { start_ms: fs::read_to_string(start)?.parse()?, root, hosts, scrapes, options })
    }

    fn folder(&self, product: Product, state: State) -> PathBuf {
        self.root.join(format!("{}-{state:?}", product.name()).to_lowercase())
    }

    /// Says that the product is loaded, and with how many samples.
    fn marker(&self, product: Product) -> PathBuf {
        self.root.join(format!("{}-loaded", product.name().to_lowercase()))
    }

    /// The percentage of annal's samples that are in its head, which it flushes whenever it sees fit.
    pub fn percent_in_head(&self, annal: &Process) -> Result<f64> {
        let [head, segments] = ["annal_head_samples", "annal_segment_samples"].map(|name| annal.metric(name));
        let marker = self.marker(Product::Annal);
        let is_whole = fs::read_to_string(&marker)?.parse().is_ok_and(|loaded| head + segments >= loaded);
        ensure!(is_whole, "annal lacks samples; if its format has changed, remove {}", marker.display());
        Ok(100.0 * head / (head + segments))
    }

    /// Makes the product's folders, unless an earlier run has.
    pub fn load(&self, product: Product) -> Result<()> {
        let [head, segments] = [State::Head, State::Segments].map(|state| self.folder(product, state));
        let done = self.marker(product);
        if done.exists() && head.exists() && segments.exists() {
            return Ok(());
        }
        eprintln!("loading {}", product.name());
        done.exists().then(|| fs::remove_file(&done)).transpose()?;
        [&head, &segments].into_iter().filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?;
        let (began, mut server) = (Instant::now(), self.start(product, State::Head)?);
        let samples = self.send(&server, self.start_ms, |scrape| scrape < self.scrapes)?;
        let post = |server: &Process, path| server.post(path, &[], &[]).expect_success();
        match product {
            Product::Annal => {
                // A clean stop would flush the head.
                server.kill();
                copy(&head, &segments)?;
                let mut server = self.start(product, State::Segments)?;
                post(&server, "/api/v1/admin/compact");
                server.stop();
            }
            Product::VictoriaMetrics => {
                server.stop();
                copy(&head, &segments)?;
                let mut server = self.start(product, State::Segments)?;
                merge_victoria_metrics(&server);
                server.stop();
            }
            Product::Prometheus => {
                let snapshot = post(&server, "/api/v1/admin/tsdb/snapshot").json();
                server.stop();
                let name = snapshot["data"]["name"].as_str().context("the snapshot has no name")?;
                fs::rename(head.join("snapshots").join(name), segments)?;
            }
            Product::InfluxDb => bail!("InfluxDB has no PromQL"),
        }
        eprintln!("  {samples} samples in {:.1?}", began.elapsed());
        Ok(fs::write(done, samples.to_string())?)
    }

    /// Sends scrapes for as long as `goes_on` says, which may also wait.
    fn send(&self, server: &Process, start_ms: i64, goes_on: impl Fn(u64) -> bool + Sync) -> Result<u64> {
        let recording = Recording::read(&self.options.recording)?;
        let workload = Workload::new(Fleet { recording, hosts: self.hosts, start_ms });
        let statistics = WriteStatistics::default();
        in_parallel(0..workload.shards, |shard| {
            let (client, requests) =
                (Client::new(server.url(), None, RETRY_FOR), workload.requests(shard, Protocol::V1));
            requests
                .take_while(|it| goes_on(it.first.scrape))
                .try_for_each(|it| client.write(&it, &statistics))
        })?;
        Ok(statistics.samples.into_inner())
    }

    pub fn start(&self, product: Product, state: State) -> Result<Process> {
        let folder = self.folder(product, if state == State::Cold { State::Segments } else { state });
        if state == State::Cold {
            page_cache::evict(&folder);
        } else if state == State::Busy {
            folder.exists().then(|| fs::remove_dir_all(&folder)).transpose()?;
            copy(&self.folder(product, State::Head), &folder)?;
        }
        kept::start(product, &folder, self.options)
    }

    /// Runs `work` while the server takes later scrapes and merges its files.
    pub fn keep_busy<T>(
        &self,
        product: Product,
        server: &Process,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (is_done, start_ms) = (AtomicBool::new(false), self.start_ms + self.scrapes as i64 * INTERVAL_MS);
        let began = OnceLock::new();
        let goes_on = |scrape: u64| {
            sleep((*began.get_or_init(Instant::now) + LATER_INTERVAL * scrape as u32) - Instant::now());
            scrape < LATER_SCRAPES && !is_done.load(Relaxed)
        };
        thread::scope(|scope| {
            let sender = scope.spawn(|| self.send(server, start_ms, goes_on));
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    match product {
                        Product::Annal => {
                            drop(server.post("/api/v1/admin/compact", &[], &[]).expect_success())
                        }
                        Product::VictoriaMetrics => merge_victoria_metrics(server),
                        _ => {}
                    }
                    sleep(MERGE_PAUSE);
                }
            });
            wait_for("the first later scrape", || began.get());
            let result = work().map(|result| (result, sender.is_finished()));
            is_done.store(true, Relaxed);
            sender.join().expect("sending does not panic")?;
            let (result, ended_early) = result?;
            ensure!(!ended_early, "the later scrapes ran out; ask for fewer windows");
            Ok(result)
        })
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    ensure!(
        Command::new("cp").arg("-R").args([from, to]).status()?.success(),
        "cannot copy {}",
        from.display()
    );
    Ok(())
}
