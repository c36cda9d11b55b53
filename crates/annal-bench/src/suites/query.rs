//! How long PromQL and label look-ups take over HTTP, against VictoriaMetrics and Prometheus.
//!
//! Each repeat asks for another window. The servers take turns, and annal's answers must be Prometheus's.

pub mod cases;
mod folders;
mod report;

use std::fs;
use std::io::Read;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use annal_testkit::Process;
use annal_testkit::answers::{difference, has_data};
use annal_testkit::corpus::INTERVAL_MS;
use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use flate2::read::GzDecoder;
use twox_hash::XxHash3_64;

use self::cases::{Case, Window};
use self::folders::{Folders, State};
use self::report::Timings;
use crate::Options;
use crate::meter::Profiler;
use crate::server::Product;

pub const DASHBOARD: &str = "../shared/data/promql/node-exporter-full.json";
/// The windows' ends are spread over this long.
const SHIFT_SECONDS: i64 = 300;
/// The data starts this long before the earliest window, for its first step to look back on.
const LOOK_BACK_SECONDS: i64 = 600;

/// A look-up takes about as long as waking a thread, so a few turns would measure only noise.
const LOOK_UP_WINDOWS: i64 = 50;
const IDLE_CHECK: Duration = Duration::from_secs(2);
const MAX_IDLE_CHECKS: usize = 60;

#[derive(Parser)]
pub struct Args {
    /// The queries to run, as the table names them [default: all]
    queries: Vec<String>,
    /// How many hosts of 1,099 series there are; 600 is the run at ten times the series
    #[arg(long, default_value = "60")]
    hosts: NonZero<usize>,
    /// The length of a query's window
    #[arg(long, default_value = "3", value_parser = 1..=24)]
    hours: i64,
    /// Where the samples lie [default: each in turn]
    #[arg(long)]
    state: Option<State>,
    /// How many windows are timed, after one that is not; each figure is their median
    #[arg(long, default_value = "5", value_parser = 1..SHIFT_SECONDS)]
    windows: i64,
    /// Ask for gzip, as Grafana does. Inflating is not timed
    #[arg(long)]
    gzip: bool,
    /// Keep the loaded servers' folders and Prometheus's answers here, and use those of earlier runs
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Stop once the folders are loaded
    #[arg(long, requires = "keep")]
    load_only: bool,
    /// The dashboard's queries
    #[arg(long, value_name = "PATH", default_value = DASHBOARD)]
    dashboard: PathBuf,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["query"])
    }
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut cases = cases::all(&args.dashboard)?;
    let names: Vec<_> = cases.iter().map(|case| case.name).collect();
    if let Some(unknown) = args.queries.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no query {unknown}; there are {}", names.join(", "));
    }
    cases.retain(|case| args.queries.is_empty() || args.queries.iter().any(|name| name == case.name));

    let temporary = tempfile::tempdir()?;
    let scrapes = (LOOK_BACK_SECONDS + args.hours * 3600 + SHIFT_SECONDS) * 1000 / INTERVAL_MS;
    let parent = args.keep.as_deref().unwrap_or(temporary.path());
    let folders = Folders::open(parent, args.hosts.get(), scrapes as u64, options)?;
    // Prometheus goes first, since the others are checked against it.
    let mut products = vec![Product::Prometheus, Product::VictoriaMetrics, Product::Annal];
    products.retain(|&product| options.only.is_none_or(|only| only == product));
    products.iter().try_for_each(|&product| folders.load(product))?;
    if args.load_only {
        return Ok(format!("loaded {}", folders.root.display()));
    }

    let states = State::value_variants().iter().filter(|&&state| args.state.is_none_or(|only| only == state));
    let suite = Suite { args, options, folders: &folders, cases: &cases };
    let tables = states.map(|&state| {
        let (title, rows) = match state {
            State::Head | State::Segments => suite.in_turns(&products, state)?,
            State::Cold | State::Busy => (format!("{state:?}"), suite.one_by_one(&products, state)?),
        };
        let rows = Vec::from_iter(cases.iter().map(|case| case.name).zip(rows));
        Ok(report::table(&format!("{title}, {} hosts", args.hosts), &rows))
    });
    Ok(tables.collect::<Result<Vec<_>>>()?.join("\n"))
}

struct Contender<'a> {
    product: Product,
    process: &'a Process,
    /// The latest replies, whose memory is used again so that the client's page faults are not timed.
    replies: Vec<Vec<u8>>,
    are_gzip: Vec<bool>,
}

impl<'a> Contender<'a> {
    fn new(product: Product, process: &'a Process) -> Self {
        Self { product, process, replies: Vec::new(), are_gzip: Vec::new() }
    }

    fn ask(&mut self, urls: &[String], gzip: bool) -> Result<Duration> {
        let headers = [("Accept-Encoding", if gzip { "gzip" } else { "identity" })];
        self.replies.resize(urls.len(), Vec::new());
        self.are_gzip.clear();
        let start = Instant::now();
        for (url, buffer) in urls.iter().zip(&mut self.replies) {
            let reply = self.process.try_send_reusing("GET", url, &headers, &[], std::mem::take(buffer))?;
            ensure!(reply.status == 200, "{} answered {url} with {}", self.product.name(), reply.text());
            self.are_gzip.push(reply.header("Content-Encoding") == Some("gzip"));
            *buffer = reply.body;
        }
        Ok(start.elapsed())
    }

    fn reply(&self, index: usize) -> Result<String> {
        let (mut bytes, mut text) = (&self.replies[index][..], String::new());
        match self.are_gzip[index] {
            true => GzDecoder::new(bytes).read_to_string(&mut text)?,
            false => bytes.read_to_string(&mut text)?,
        };
        Ok(text)
    }
}

struct Suite<'a> {
    args: &'a Args,
    options: &'a Options,
    folders: &'a Folders<'a>,
    cases: &'a [Case],
}

/// What a server merges after its start would slow the others' turns as much as its own.
fn wait_until_idle(servers: &[Process]) {
    let spent = || servers.iter().map(Process::cpu_time).sum::<Duration>();
    for _ in 0..MAX_IDLE_CHECKS {
        let before = spent();
        std::thread::sleep(IDLE_CHECK);
        if spent() - before < IDLE_CHECK / 10 {
            return;
        }
    }
}

impl Suite<'_> {
    /// All servers run at once. Gives a title, and each case's timings.
    fn in_turns(&self, products: &[Product], state: State) -> Result<(String, Vec<Vec<Timings>>)> {
        let processes = products.iter().map(|&product| self.folders.start(product, state));
        let processes = processes.collect::<Result<Vec<_>>>()?;
        wait_until_idle(&processes);
        let mut servers =
            Vec::from_iter(products.iter().zip(&processes).map(|it| Contender::new(*it.0, it.1)));
        let annal = servers.iter().find(|server| server.product == Product::Annal).map(|it| it.process);
        let in_head = annal.map(|annal| self.folders.percent_in_head(annal)).transpose()?;
        let in_head = in_head.map_or(String::new(), |percent| format!(" (annal's head: {percent:.0}%)"));
        let attach = self.options.attach.as_deref().zip(annal);
        let _profiler = attach.map(|(command, annal)| Profiler::start(command, annal.id())).transpose()?;
        let rows = self.cases.iter().map(|case| self.time(&mut servers, case, state).context(case.name));
        Ok((format!("{state:?}{in_head}"), rows.collect::<Result<_>>()?))
    }

    /// Each server runs alone, so that none pays for another's reads or merges.
    fn one_by_one(&self, products: &[Product], state: State) -> Result<Vec<Vec<Timings>>> {
        let mut rows = Vec::from_iter(self.cases.iter().map(|_| Vec::new()));
        for &product in products {
            let mut time_all = |process: Option<&Process>| {
                self.cases.iter().zip(&mut rows).try_for_each(|(case, row)| {
                    let fresh = process.is_none().then(|| self.folders.start(product, state)).transpose()?;
                    let server =
                        Contender::new(product, process.or(fresh.as_ref()).expect("one has started"));
                    self.time(&mut [server], case, state).context(case.name).map(|it| row.extend(it))
                })
            };
            if state == State::Busy {
                let process = self.folders.start(product, state)?;
                self.folders.keep_busy(product, &process, || time_all(Some(&process)))?;
            } else {
                time_all(None)?;
            }
        }
        Ok(rows)
    }

    fn time(&self, servers: &mut [Contender], case: &Case, state: State) -> Result<Vec<Timings>> {
        let mut all: Vec<_> = servers.iter().map(|server| Timings::new(server.product)).collect();
        let is_look_up = case.asks[0].expression().is_empty();
        let windows = if is_look_up { self.args.windows.max(LOOK_UP_WINDOWS) } else { self.args.windows };
        let (turns, repeats) =
            if state == State::Cold { (1..=1, 1) } else { (0..=windows, self.options.repeats.get()) };
        for turn in turns {
            let shift = SHIFT_SECONDS * turn / (windows + 1) + turn % 2;
            let start = self.folders.start_ms / 1000 + LOOK_BACK_SECONDS + shift;
            let window = Window { start, end: start + self.args.hours * 3600 };
            let urls: Vec<_> = case.asks.iter().map(|ask| ask.url(window)).collect();
            for (server, timings) in servers.iter_mut().zip(&mut all) {
                for repeat in 0..repeats {
                    let took = server.ask(&urls, self.args.gzip)?;
                    timings.millis.extend((turn > 0 || repeat > 0).then_some(took.as_secs_f64() * 1e3));
                }
            }
            if !self.options.no_verify {
                self.check(servers, case, &urls, &mut all)?;
            }
        }
        Ok(all)
    }

    fn check(&self, servers: &[Contender], case: &Case, urls: &[String], all: &mut [Timings]) -> Result<()> {
        let mut any_has_data = false;
        for (index, (ask, url)) in case.asks.iter().zip(urls).enumerate() {
            let kept =
                self.folders.root.join(format!("answers/{:016x}.json", XxHash3_64::oneshot(url.as_bytes())));
            let mut expected = fs::read_to_string(&kept).ok();
            for (server, timings) in servers.iter().zip(&mut *all) {
                let found = server.reply(index)?;
                any_has_data = any_has_data || has_data(&found);
                if server.product == Product::Prometheus {
                    if expected.is_none() {
                        fs::write(&kept, &found)?;
                    }
                    expected = Some(found);
                } else if let Some(expected) = &expected {
                    match difference(ask.expression(), expected, &found) {
                        Some(difference) if server.product == Product::Annal => {
                            bail!("annal and Prometheus differ on {url}: {difference}")
                        }
                        difference => timings.agreements.push(difference.is_none()),
                    }
                }
            }
        }
        ensure!(any_has_data, "every answer is empty");
        Ok(())
    }
}
