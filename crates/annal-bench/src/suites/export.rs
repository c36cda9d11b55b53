//! How fast a whole store leaves as CSV and as Parquet, against both of VictoriaMetrics's exports as text.

use std::time::Duration;

use annal_load::{Position, Protocol, SeriesKey, Source, Target, Workload};
use annal_model::{Labels, Timestamp};
use annal_testkit::form;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use comfy_table::{Table, presets};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, RowAccessor};
use parquet::schema::types::Type;

use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::meter::Profiler;
use crate::prepared::Prepared;
use crate::server::{Product, Server};
use crate::table::median;

const TURNS: usize = 3;
const TARGET: f64 = 2.0;
const POINTS: usize = 1000;
const PLANT_SECONDS: u64 = 10_000;
const HOSTS: usize = 20;
const NODE_SCRAPES: u64 = 480;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Export {
    LongCsv,
    Parquet,
    VictoriaCsv,
    VictoriaJson,
}

/// Points at 1 Hz, with two decimals.
struct Plant {
    start_ms: i64,
}

impl Source for Plant {
    fn places(&self) -> usize {
        1
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn series_count(&self, _: usize) -> usize {
        POINTS
    }

    fn identity(&self, _: Target) -> Labels {
        Labels::from([("__name__", "temp")])
    }

    fn labels(&self, series: SeriesKey) -> Labels {
        Labels::from([("__name__", "temp"), ("path", &format!("root.plant.unit{}", series.index))])
    }

    fn time_ms(&self, _: usize, scrape: u64) -> i64 {
        self.start_ms + 1000 * scrape as i64
    }

    fn value(&self, Position { scrape, series }: Position) -> f64 {
        super::history::data::value(series.index as u64, scrape as i64)
    }
}

/// Stands for some samples, in any order. All NaNs are alike to it.
#[derive(Debug, Default, PartialEq)]
struct Digest {
    samples: u64,
    sum: u64,
}

impl Digest {
    fn add(&mut self, millis: i64, value: f64) {
        let bits = if value.is_nan() { 1 } else { value.to_bits() };
        self.samples += 1;
        self.sum = self.sum.wrapping_add(fastrand::Rng::with_seed(bits ^ millis as u64).u64(..));
    }

    fn of(source: &dyn Source, scrapes: u64) -> Self {
        let mut digest = Self::default();
        for (place, scrape) in (0..source.places()).flat_map(|place| (0..scrapes).map(move |it| (place, it)))
        {
            for index in 0..source.series_count(place) {
                let series = SeriesKey { target: Target { place, generation: 0 }, index };
                digest.add(source.time_ms(place, scrape), source.value(Position { scrape, series }));
            }
        }
        digest
    }
}

impl Export {
    fn product(self) -> Product {
        if matches!(self, Self::LongCsv | Self::Parquet) { Product::Annal } else { Product::VictoriaMetrics }
    }

    /// VictoriaMetrics's CSV gets its cheapest columns: two labels, and the time as a number.
    fn url(self, label: &str) -> String {
        let everything = ("match[]", r#"{__name__!=""}"#);
        let columns = format!("__name__,{label},__timestamp__:unix_ms,__value__");
        match self {
            Self::LongCsv => "/api/v1/history?path=root.**&format=csv&layout=long".into(),
            Self::Parquet => "/api/v1/history?path=root.**&format=parquet".into(),
            Self::VictoriaCsv => format!("/api/v1/export/csv?{}", form(&[everything, ("format", &columns)])),
            Self::VictoriaJson => format!("/api/v1/export?{}", form(&[everything])),
        }
    }

    /// Checks every time and value of annal's, and the number of VictoriaMetrics's, which rounds them.
    fn check(self, reply: &[u8], sent: &Prepared, expected: &Digest) -> Result<()> {
        let mut found = Digest::default();
        match self {
            Self::LongCsv => {
                for row in csv::Reader::from_reader(reply).into_records() {
                    let row = row?;
                    found.add(row[1].parse::<Timestamp>()?.millis(), row[2].parse()?);
                }
            }
            Self::Parquet => {
                let file = SerializedFileReader::new(Bytes::copy_from_slice(reply))?;
                let schema = file.metadata().file_metadata().schema();
                let columns =
                    Type::group_type_builder(schema.name()).with_fields(schema.get_fields()[1..3].into());
                for row in file.get_row_iter(Some(columns.build()?))? {
                    let row = row?;
                    let Some((_, &Field::Long(nanos))) = row.get_column_iter().next() else { continue };
                    found.add(Timestamp(nanos).millis(), row.get_double(1)?);
                }
            }
            Self::VictoriaCsv => {
                found.samples = csv::Reader::from_reader(reply).into_byte_records().count() as u64
            }
            Self::VictoriaJson => {
                for line in serde_json::Deserializer::from_slice(reply).into_iter::<serde_json::Value>() {
                    found.samples += line?["values"].as_array().context("a line has no values")?.len() as u64;
                }
            }
        }
        let is_right = match self.product() {
            Product::Annal => found == *expected,
            _ => found.samples == sent.samples() - sent.ordinary_nans(),
        };
        ensure!(is_right, "{self:?} holds {found:?}, of {expected:?}");
        Ok(())
    }
}

pub fn run(options: &Options) -> Result<String> {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header([
        "Data",
        "Export",
        "M samples a second",
        "CPU a sample, ns",
        "Bytes a sample",
        "Times VictoriaMetrics's CSV",
        "Times its JSON",
    ]);
    let start_ms = recent_start_ms(PLANT_SECONDS / 15) / 1000 * 1000;
    let fleet = Fleet { recording: Recording::read(&options.recording)?, hosts: HOSTS, start_ms };
    let plant = Workload { shards: 1, ..Workload::new(Plant { start_ms }) };
    compare(
        "plant",
        "path",
        &Prepared::new(&plant, PLANT_SECONDS, Protocol::V1)?,
        PLANT_SECONDS,
        options,
        &mut table,
    )?;
    compare(
        "node",
        "instance",
        &Prepared::new(&Workload::new(fleet), NODE_SCRAPES, Protocol::V1)?,
        NODE_SCRAPES,
        options,
        &mut table,
    )?;
    Ok(format!("{table}\nThe target is {TARGET} times for CSV, and more for Parquet.\n"))
}

fn compare(
    name: &str,
    label: &str,
    sent: &Prepared,
    scrapes: u64,
    options: &Options,
    table: &mut Table,
) -> Result<()> {
    let [annal, victoria] = Product::compare(options, |product| {
        let server = Server::start(product, options)?;
        sent.send(&server)?;
        server.flush();
        if product == Product::VictoriaMetrics {
            server.verify(sent, options)?;
        }
        server.compact();
        Ok(server)
    })?;
    let attach = options.attach.as_deref().zip(annal.first());
    let _profiler = attach.map(|(command, annal)| Profiler::start(command, annal.id())).transpose()?;
    let (expected, mut reply, mut rows) =
        (Digest::of(&*sent.workload.source, scrapes), Vec::new(), Vec::new());
    for export in [Export::LongCsv, Export::Parquet, Export::VictoriaCsv, Export::VictoriaJson] {
        let Some(server) = (if export.product() == Product::Annal { &annal } else { &victoria }).first()
        else {
            continue;
        };
        let (url, mut seconds) = (export.url(label), Vec::new());
        // The first turn warms the server up, and has the client's buffer paged in.
        super::history::ask(server, &url, &mut reply)?;
        let cpu_before = server.cpu_time();
        for _ in 0..TURNS {
            seconds.push(super::history::ask(server, &url, &mut reply)?.as_secs_f64());
        }
        let (cpu, samples) = ((server.cpu_time() - cpu_before) / TURNS as u32, sent.samples() as f64);
        if !options.no_verify {
            export.check(&reply, sent, &expected)?;
        }
        let rate = samples / median(seconds).expect("there were turns") / 1e6;
        eprintln!("    {name}, {export:?}: {rate:.1}M samples a second, {cpu:.2?} of CPU");
        rows.push((export, [rate, cpu.as_nanos() as f64 / samples, reply.len() as f64 / samples]));
    }
    for (export, figures) in &rows {
        let ratios = [Export::VictoriaCsv, Export::VictoriaJson].map(|peer| {
            let peer = rows.iter().find(|row| row.0 == peer && export.product() == Product::Annal);
            peer.map_or("-".into(), |(_, peer)| format!("{:.2}", figures[0] / peer[0]))
        });
        let figures = figures.map(|figure| format!("{figure:.1}"));
        table.add_row([name.into(), format!("{export:?}")].into_iter().chain(figures).chain(ratios));
    }
    Ok(())
}
