//! How quickly the web page answers, in Chromium. This loads the stores, and `web/bench/measure.js` times
//! the page and checks what it shows.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use annal_load::in_parallel;
use annal_model::{Samples, Settings, Timestamp};
use annal_testkit::Process;
use annal_wire::columns::{ROUTE, Series, SeriesName, Writer};
use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use comfy_table::{CellAlignment, Table, presets};

use super::history::data::{DAY, YEAR, value};
use crate::server::Product;
use crate::table::median;
use crate::{Options, kept};

const POINTS: u64 = 10;
const TURNS: usize = 15;

#[derive(Parser, Default)]
pub struct Args {
    /// The stores to browse [default: both]
    stores: Vec<Store>,
    /// Keep the loaded folders here, and use those of earlier runs
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Stop once the folders are loaded
    #[arg(long, requires = "keep")]
    load_only: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Store {
    /// A year of ten points at 1 Hz
    Year,
    /// A million series, half named by path and half by labels
    Million,
}

#[derive(serde::Deserialize)]
struct Timing {
    action: String,
    millis: Vec<f64>,
    target: Option<f64>,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let temporary = tempfile::tempdir()?;
    let root = args.keep.as_deref().unwrap_or(temporary.path()).join("page");
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["In the page", "Median, ms", "Slowest, ms", "Target", "Met"]);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    for &store in if args.stores.is_empty() { Store::value_variants() } else { &args.stores } {
        let server = store.serve(&root, options)?;
        let timings = if args.load_only { Vec::new() } else { store.measure(&server, options)? };
        for Timing { action, millis, target } in timings {
            let slowest = millis.iter().copied().fold(0.0, f64::max);
            let usual = median(millis).context("nothing was timed")?;
            let verdict = target.map_or("-", |target| if usual <= target { "yes" } else { "NO" });
            let target = target.map_or("-".into(), |target| target.to_string());
            table.add_row([action, format!("{usual:.0}"), format!("{slowest:.0}"), target, verdict.into()]);
        }
    }
    Ok(table.to_string())
}

impl Store {
    fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    fn serve(self, root: &Path, options: &Options) -> Result<Process> {
        kept::serve_loaded(Product::Annal, root, &self.name(), options, |server| {
            in_parallel(0..2, |half| self.send(half, server)).map(drop)
        })
    }

    fn send(self, half: u64, server: &Process) -> Result<()> {
        let mut writer = Writer::new(|body: &[u8]| {
            let reply = server.post(ROUTE, &[], body);
            ensure!(reply.status == 204, "a write was refused: {}", reply.text());
            Ok(())
        });
        let mut add = |name, unit: &str, point, seconds: std::ops::Range<i64>| {
            let mut samples = Samples::default();
            seconds.for_each(|at| samples.push_float(Timestamp(at * 1_000_000_000), value(point, at)));
            let settings = Settings { unit: Some(unit.into()), ..Settings::default() };
            writer.add(&Series { name, settings }, &samples)
        };
        match self {
            Self::Year => {
                for day in YEAR.step_by(DAY as usize) {
                    for point in (half..POINTS).step_by(2) {
                        let name = SeriesName::Path(format!("root.plant.main.p{point}").parse()?);
                        add(name, ["°C", "bar", "m³/h"][point as usize % 3], point, day..day + DAY)?;
                    }
                }
            }
            Self::Million => {
                for index in 0..500_000 {
                    let (site, device, sensor) = (index / 10_000, index / 100 % 100, index % 100);
                    let name = if half == 0 {
                        SeriesName::Path(format!("root.plant.site{site}.pump{device}.temp{sensor}").parse()?)
                    } else {
                        let (metric, host) = (format!("load{sensor}"), format!("host{site}-{device}:9100"));
                        SeriesName::Labels(vec![("__name__".into(), metric), ("instance".into(), host)])
                    };
                    add(name, "%", index, YEAR.end - 1..YEAR.end)?;
                }
            }
        }
        writer.flush()
    }

    fn measure(self, server: &Process, options: &Options) -> Result<Vec<Timing>> {
        let turns = (TURNS * options.repeats.get()).to_string();
        let mut node = Command::new("node");
        node.args(["web/bench/measure.js", &self.name(), server.url(), &turns]).stderr(Stdio::inherit());
        let output = node.output().context("cannot run node")?;
        ensure!(
            output.status.success(),
            "the page was not measured; scripts/get-browser sets up what it needs"
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
