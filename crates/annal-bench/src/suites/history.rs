//! How long a historian's reads take over HTTP, against the nearest queries of VictoriaMetrics and InfluxDB.
//!
//! The servers take turns, and every answer is checked against the generator.

mod cases;
pub mod data;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use annal_testkit::Process;
use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use comfy_table::{CellAlignment, Table, presets};

use self::cases::{Case, FLOW};
use self::data::{ARCHIVE_PERIOD, Data, SENSORS, value};
use crate::Options;
use crate::meter::Profiler;
use crate::server::Product;
use crate::table::median;

const PRODUCTS: [Product; 3] = [Product::Annal, Product::VictoriaMetrics, Product::InfluxDb];
const TURNS: usize = 15;
/// A server whose best turn at a case took this long takes no more, once it has been timed.
const ENOUGH: Duration = Duration::from_secs(3);
const LOOK_UPS: usize = 1000;
const LOOK_UP_TARGET: f64 = 2.0;

#[derive(Parser)]
pub struct Args {
    /// The reads to time [default: all]
    cases: Vec<Case>,
    /// Keep the loaded servers' folders here, and use those of earlier runs
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Stop once the folders are loaded
    #[arg(long, requires = "keep")]
    load_only: bool,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["history"])
    }
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let temporary = tempfile::tempdir()?;
    let root = args.keep.as_deref().unwrap_or(temporary.path()).join("history");
    std::fs::create_dir_all(&root)?;
    let cases = if args.cases.is_empty() { Case::value_variants() } else { &args.cases };
    let is_chosen = |product: &Product| options.only.is_none_or(|only| only == *product);
    let (shared, mut report) = (cases.iter().filter(|&&case| case != Case::AtTime), String::new());
    if shared.clone().count() > 0 {
        let serve = |product| Ok((product, Data::Plant.serve(product, &root, options)?));
        let servers = PRODUCTS.into_iter().filter(is_chosen).map(serve).collect::<Result<Vec<_>>>()?;
        if !args.load_only {
            report += &compare(shared.copied(), &servers, options)?;
        }
    }
    if cases.contains(&Case::AtTime) && is_chosen(&Product::Annal) {
        report += &look_up(&root, args, options)?;
    }
    Ok(report)
}

/// Replaces `reply` in its own memory, so that the client's page faults are not timed.
pub fn ask(server: &Process, url: &str, reply: &mut Vec<u8>) -> Result<Duration> {
    let (buffer, start) = (std::mem::take(reply), Instant::now());
    let answer = server.try_send_reusing("GET", url, &[("Accept-Encoding", "identity")], &[], buffer)?;
    let took = start.elapsed();
    ensure!(answer.status == 200, "{url} was answered with {}", answer.text());
    *reply = answer.body;
    Ok(took)
}

fn median_millis(times: &[Duration]) -> Option<f64> {
    median(times.iter().map(|time| time.as_secs_f64() * 1e3).collect())
}

fn compare(
    cases: impl Iterator<Item = Case>,
    servers: &[(Product, Process)],
    options: &Options,
) -> Result<String> {
    let annal = servers.iter().find(|(product, _)| *product == Product::Annal);
    let attach = options.attach.as_deref().zip(annal);
    let _profiler = attach.map(|(command, (_, annal))| Profiler::start(command, annal.id())).transpose()?;
    let (mut table, mut reply) = (Table::new(), Vec::new());
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header([
        "Read",
        "annal, ms",
        "VictoriaMetrics, ms",
        "InfluxDB, ms",
        "Times faster",
        "Target",
        "Met",
    ]);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for case in cases {
        let (mut times, mut expected) = (vec![Vec::new(); servers.len()], Vec::new());
        for turn in 0..=(TURNS * options.repeats.get()) as i64 {
            if !options.no_verify && (turn == 0 || case == Case::RawDay) {
                expected = case.expected(turn);
            }
            for ((product, server), times) in servers.iter().zip(&mut times) {
                if times.len() < 2 || times.iter().any(|&time| time < ENOUGH) {
                    times.push(ask(server, &case.url(*product, turn), &mut reply)?);
                    let checked =
                        if options.no_verify { Ok(()) } else { case.check(*product, &reply, &expected) };
                    checked.with_context(|| format!("{case:?} of {}", product.name()))?;
                }
            }
        }
        // The first turn warms the server up.
        let [annal, victoria, influx] = PRODUCTS
            .map(|product| median_millis(&times[servers.iter().position(|(own, _)| *own == product)?][1..]));
        let ratio = annal.zip(victoria.zip(influx)).map(|(annal, (one, other))| one.min(other) / annal);
        let figures =
            [annal, victoria, influx, ratio].map(|it| it.map_or("-".into(), |it| format!("{it:.2}")));
        let verdict = ratio.map_or("-", |ratio| if ratio >= case.target() { "yes" } else { "NO" });
        table.add_row(
            [format!("{case:?}")]
                .into_iter()
                .chain(figures)
                .chain([case.target().to_string(), verdict.into()]),
        );
    }
    Ok(format!("{table}\n"))
}

/// Asks for the value halfway between two samples, at random times anywhere in what is stored.
fn look_up(root: &Path, args: &Args, options: &Options) -> Result<String> {
    let stores = [Data::OneDay, Data::ThirtyYears];
    let servers =
        stores.iter().map(|data| data.serve(Product::Annal, root, options)).collect::<Result<Vec<_>>>()?;
    if args.load_only {
        return Ok(String::new());
    }
    let (mut random, mut times, mut reply) =
        (fastrand::Rng::with_seed(1), [Vec::new(), Vec::new()], Vec::new());
    for _ in 0..LOOK_UPS * options.repeats.get() {
        for ((data, server), times) in stores.iter().zip(&servers).zip(&mut times) {
            let seconds = data.seconds();
            let before =
                random.i64(seconds.start..seconds.end - ARCHIVE_PERIOD) / ARCHIVE_PERIOD * ARCHIVE_PERIOD;
            let url = format!(
                "/api/v1/history?path={FLOW}&mode=interpolated&times={}",
                before + ARCHIVE_PERIOD / 2
            );
            times.push(ask(server, &url, &mut reply)?);
            let expected = value(SENSORS, before).midpoint(value(SENSORS, before + ARCHIVE_PERIOD));
            Case::AtTime.check(Product::Annal, &reply, &[expected]).context(url)?;
        }
    }
    let [day, decades] = times.map(|times| median_millis(&times).expect("there were look-ups"));
    let verdict = if decades <= LOOK_UP_TARGET * day { "met" } else { "NOT met" };
    Ok(format!(
        "\nThe value at one time: {day:.3} ms with one day stored, {decades:.3} ms with 30 years, or {:.2} times. \
         The target of {LOOK_UP_TARGET} is {verdict}.\n",
        decades / day
    ))
}
