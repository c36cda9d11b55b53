//! Plant data: the CPU that a value costs on its way in, and the bytes that it takes on disk.

use std::path::{Path, PathBuf};

use annal_testkit::{Process, folder_bytes};
use anyhow::{Result, ensure};
use clap::Parser;
use tempfile::TempDir;

use crate::plant::{Plant, RECORDED_SETS, Shape};
use crate::server::{Product, Server, victoria_metrics_rows};
use crate::table::{Better, Figure, Table};
use crate::{Options, kept, meter};

const CPU: Figure = Figure { name: "CPU a value, ns", decimals: 0, better: Better::Lower, target: 4.0 };
const JSON_CPU: Figure = Figure { target: 0.33, ..CPU };
const BYTES: Figure = Figure { name: "Bytes a value", decimals: 3, better: Better::Lower, target: 1.0 };
const MEAN_BYTES: Figure = Figure { target: 1.3, ..BYTES };

#[derive(Parser)]
pub struct Args {
    /// Measure only this
    #[arg(long)]
    part: Option<Part>,
    /// Time only this shape of request
    #[arg(long)]
    shape: Option<Shape>,
    /// How long the generated plant runs; it has 14,800 values a second
    #[arg(long, default_value = "600")]
    seconds: u32,
    /// The folder of the recorded plants
    #[arg(long, value_name = "DIR", default_value = "../shared/data/industrial")]
    recordings: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Writes,
    Sizes,
}

impl Default for Args {
    fn default() -> Self {
        Self::parse_from(["plant"])
    }
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut tables = Vec::new();
    if args.part != Some(Part::Sizes) {
        tables.extend(writes(args, options)?);
    }
    if args.part != Some(Part::Writes) {
        tables.push(sizes(&args.recordings, options)?);
    }
    Ok(tables.iter().map(Table::to_string).collect::<Vec<_>>().join("\n"))
}

fn writes(args: &Args, options: &Options) -> Result<[Table; 2]> {
    let plant = Plant::generate(args.seconds);
    let values = plant.value_count();
    let mut lines = Table::new("Line protocol", Product::VictoriaMetrics.name());
    let mut json = Table::new("JSON", "annal, line protocol");
    let mut line_trials = Vec::new();
    for (shape, name) in
        [(Shape::Narrow, "one field a line"), (Shape::Wide, "20 fields a line"), (Shape::Json, "JSON")]
    {
        if args.shape.is_some_and(|only| only != shape) {
            continue;
        }
        eprintln!("{values} values, {name}");
        let requests = plant.requests(shape)?;
        let [annal, peer] = Product::compare(options, |product| {
            if shape == Shape::Json && product != Product::Annal {
                return Ok(None);
            }
            let server = Server::start(product, options)?;
            let (usage, ()) = meter::measure(&server, options, || {
                requests.send(&server);
                server.flush();
                Ok(())
            })?;
            verify(product, &server, &plant, shape, options)?;
            Ok(Some(usage.cpu.as_nanos() as f64 / values as f64))
        })?
        .map(|trials| trials.into_iter().flatten().collect::<Vec<_>>());
        if shape == Shape::Json {
            for (name, line_trials) in line_trials.drain(..) {
                json.add(&format!("against {name}"), &JSON_CPU, &[annal.clone(), line_trials], |&nanos| {
                    nanos
                });
            }
            eprintln!("    {annal:.0?} ns a value");
        } else {
            lines.add(name, &CPU, &[annal.clone(), peer], |&nanos| nanos);
            line_trials.push((name, annal));
        }
    }
    Ok([lines, json])
}

fn sizes(recordings: &Path, options: &Options) -> Result<Table> {
    let mut table = Table::new("Size", "The smaller peer");
    let mut all = [Vec::new(), Vec::new()];
    for set in &RECORDED_SETS {
        let plant = set.read(recordings)?;
        eprintln!("{}, {} values", set.name, plant.value_count());
        let mut sizes = [Vec::new(), Vec::new()];
        for product in [Product::Annal, Product::VictoriaMetrics, Product::InfluxDb] {
            if options.only.is_none_or(|only| only == product) {
                let size = stored_bytes(product, &plant, options)? as f64 / plant.value_count() as f64;
                eprintln!("  {}: {size:.3} bytes a value", product.name());
                sizes[usize::from(product != Product::Annal)].push(size);
            }
        }
        let smallest = sizes.map(|sizes| Vec::from_iter(sizes.into_iter().min_by(f64::total_cmp)));
        table.add(set.name, &BYTES, &smallest, |&size| size);
        all.iter_mut().zip(smallest).for_each(|(all, smallest)| all.extend(smallest));
    }
    let mean = |sizes: Vec<f64>| {
        (!sizes.is_empty()).then(|| sizes.iter().product::<f64>().powf(1.0 / sizes.len() as f64))
    };
    table.add("geometric mean", &MEAN_BYTES, &all.map(|sizes| Vec::from_iter(mean(sizes))), |&size| size);
    Ok(table)
}

/// After a full merge and a clean stop. All of annal's files count, but not the peers' caches and logs.
fn stored_bytes(product: Product, plant: &Plant, options: &Options) -> Result<u64> {
    let folder = TempDir::new()?;
    let (data, server) = (folder.path(), kept::start(product, folder.path(), options)?);
    if product == Product::InfluxDb {
        // Its default of a shard a week would cut slow points into short blocks.
        let create = format!("CREATE DATABASE {} WITH SHARD DURATION 1000w", plant.name);
        server.post_form("/query", &[("q", &create)]).expect_success();
    }
    plant.requests(Shape::Wide)?.send(&server);
    if product != Product::Annal {
        verify(product, &server, plant, Shape::Wide, options)?;
    }
    kept::settle(product, server, data);
    let bytes = match product {
        Product::VictoriaMetrics => folder_bytes(data) - folder_bytes(&data.join("cache")),
        // It reserves megabytes for its list of series, which it can rebuild.
        Product::InfluxDb => folder_bytes(&data.join("data").join(plant.name).join("autogen")),
        _ => folder_bytes(data),
    };
    if product == Product::Annal {
        verify(product, &kept::start(product, data, options)?, plant, Shape::Wide, options)?;
    }
    Ok(bytes)
}

/// Every bit in annal, and the number of values in a peer.
fn verify(product: Product, server: &Process, plant: &Plant, shape: Shape, options: &Options) -> Result<()> {
    let sent = plant.value_count() as u64;
    let stored = match product {
        _ if options.no_verify => return Ok(()),
        Product::Annal => return plant.verify(server, shape),
        Product::InfluxDb => {
            let count = format!("SELECT count(*) FROM {}", plant.name);
            let reply =
                server.post_form("/query", &[("db", plant.name), ("q", &count)]).expect_success().json();
            let counts = reply["results"][0]["series"][0]["values"][0].as_array().into_iter().flatten();
            counts.filter_map(serde_json::Value::as_u64).sum()
        }
        _ => {
            server.get("/internal/force_flush").expect_success();
            victoria_metrics_rows(server, sent)
        }
    };
    ensure!(stored == sent, "{} has {stored} of {sent} values", product.name());
    Ok(())
}
