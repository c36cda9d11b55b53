//! The servers under test, behind one set of operations.

use std::ops::Deref;
use std::time::{Duration, Instant};

use annal_load::{Client, verify};
use annal_testkit::peers::{Peer, victoria_metrics};
use annal_testkit::{Annal, Process, folder_bytes, wait_for};
use anyhow::{Result, bail, ensure};

use crate::Options;
use crate::prepared::Prepared;

const RETRY_FOR: Duration = Duration::from_secs(60);

const SETTLING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Product {
    Annal,
    VictoriaMetrics,
    /// In the query suite only
    Prometheus,
    /// For plant data only
    InfluxDb,
}

impl Product {
    pub fn name(self) -> &'static str {
        match self {
            Self::Annal => "annal",
            Self::VictoriaMetrics => "VictoriaMetrics",
            Self::Prometheus => "Prometheus",
            Self::InfluxDb => "InfluxDB",
        }
    }

    /// The results of `trial`, once for each repeat, for annal and for its peer. The two take turns, so
    /// that a slow spell of the machine falls on both.
    pub fn compare<T>(options: &Options, mut trial: impl FnMut(Self) -> Result<T>) -> Result<[Vec<T>; 2]> {
        let mut results = [Vec::new(), Vec::new()];
        for _ in 0..options.repeats.get() {
            for (product, results) in [Self::Annal, Self::VictoriaMetrics].into_iter().zip(&mut results) {
                if options.only.is_none_or(|only| only == product) {
                    results.push(trial(product)?);
                }
            }
        }
        Ok(results)
    }
}

/// A running server with its default settings, on a new folder under `TMPDIR`.
pub enum Server {
    Annal(Box<Annal>),
    VictoriaMetrics(Peer),
}

impl Server {
    pub fn start(product: Product, options: &Options) -> Result<Self> {
        Self::start_with(product, options, &[])
    }

    /// With more flags for annal.
    pub fn start_with(product: Product, options: &Options, flags: &[&str]) -> Result<Self> {
        let server = match product {
            Product::Annal => Self::Annal(Box::new(start_annal(options, flags)?)),
            Product::VictoriaMetrics => Self::VictoriaMetrics(victoria_metrics(&["-retentionPeriod=10y"])),
            Product::Prometheus | Product::InfluxDb => {
                bail!("this suite does not measure {}", product.name())
            }
        };
        eprintln!("  {} is process {}, at {}", product.name(), server.id(), server.url());
        Ok(server)
    }

    pub fn connect(&self) -> Client {
        Client::new(self.url(), None, RETRY_FOR)
    }

    /// Has annal write its segments. VictoriaMetrics only encodes what it has buffered, and may keep the
    /// result in memory.
    pub fn flush(&self) {
        match self {
            Self::Annal(annal) => annal.flush(),
            Self::VictoriaMetrics(peer) => drop(peer.get("/internal/force_flush").expect_success()),
        }
    }

    /// Merges all files, and returns when that is done.
    pub fn compact(&self) {
        match self {
            Self::Annal(annal) => annal.compact(),
            Self::VictoriaMetrics(peer) => merge_victoria_metrics(peer),
        }
    }

    /// Stops the server cleanly, and returns the length of its files. The caches that VictoriaMetrics
    /// saves as it stops are not counted, since it can do without them.
    pub fn stop_and_measure_files(self) -> u64 {
        match self {
            Self::Annal(mut annal) => {
                annal.stop();
                folder_bytes(annal.data())
            }
            Self::VictoriaMetrics(mut peer) => {
                peer.stop();
                let data = peer.folder().join("data");
                folder_bytes(&data) - folder_bytes(&data.join("cache"))
            }
        }
    }

    /// Checks a flushed server: every bit in annal, and the number of samples in VictoriaMetrics, which
    /// rounds values and drops NaNs.
    pub fn verify(&self, sent: &Prepared, options: &Options) -> Result<()> {
        if options.no_verify {
            return Ok(());
        }
        let start = Instant::now();
        let (stored, expected, method) = match self {
            Self::Annal(_) => {
                let verified = verify(sent.workload, &sent.ends(), || self.connect())?;
                (verified.samples, sent.samples(), "bit for bit")
            }
            Self::VictoriaMetrics(peer) => {
                let expected = sent.samples() - sent.ordinary_nans();
                (victoria_metrics_rows(peer, expected), expected, "by count")
            }
        };
        ensure!(stored == expected, "{expected} samples should be stored, but {stored} are");
        eprintln!("    verified {stored} of {} samples {method} in {:.1?}", sent.samples(), start.elapsed());
        Ok(())
    }
}

/// Its flush can return while rows are still on their way. That work is not counted against it.
pub fn victoria_metrics_rows(peer: &Process, expected: u64) -> u64 {
    let rows = |kind| peer.metric(&format!(r#"vm_rows{{type="storage/{kind}"}}"#)) as u64;
    let (stored, start) = (|| ["inmemory", "small", "big"].map(rows).iter().sum(), Instant::now());
    while stored() < expected && start.elapsed() < SETTLING {
        std::thread::sleep(SETTLING / 100);
    }
    stored()
}

pub fn start_annal(options: &Options, flags: &[&str]) -> Result<Annal> {
    let binary = &options.annal;
    ensure!(binary.is_file(), "{} is missing; build it, or give --annal", binary.display());
    let flags: Vec<_> = options.annal_flag.iter().map(String::as_str).chain(flags.iter().copied()).collect();
    Ok(Annal::start(binary, &flags))
}

pub fn merge_victoria_metrics(peer: &Process) {
    let finished = || peer.log().matches("has been successfully finished").count();
    let before = finished();
    peer.get("/internal/force_merge").expect_success();
    // It replies before it starts, and only its log tells an ended merge from one not begun.
    let is_done = || (finished() > before).then_some(());
    wait_for("the merge of VictoriaMetrics", is_done);
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        match self {
            Self::Annal(annal) => annal,
            Self::VictoriaMetrics(peer) => peer,
        }
    }
}
