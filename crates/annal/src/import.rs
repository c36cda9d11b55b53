//! `annal import`: files into a server.

mod sink;
mod summary;
mod units;

use std::io::{self, Write};
use std::path::PathBuf;

use annal_import::{
    DateOrder, DryRun, Import, Mark, Options, Report, Sink, TimeUnit, encoding_named, zone_named,
};
use annal_model::TreePath;
use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;

use self::sink::ServerSink;
use crate::client::Connection;

const PROGRESS_STEPS: f64 = 1000.0;

#[derive(clap::Args)]
#[group(id = "import")]
pub struct Args {
    /// CSV, TSV, xlsx, Parquet or line protocol, also gzipped; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The branch that takes the points, such as root.plant
    #[arg(long, value_name = "PATH", value_parser = branch)]
    prefix: Option<TreePath>,
    /// The zone of times that name none: Europe/Berlin, UTC or +01:00
    #[arg(long, value_name = "ZONE", value_parser = zone_named, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// Show how each file is understood, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The encoding of text that has no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// A number or word that stands for a failed reading, such as -9999; may be repeated
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    bad_value: Vec<String>,
    /// dmy, mdy or ymd, for dates that do not show it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// point or comma, for numbers that do not show it
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// The character between cells, or tab or space [default: found in the file]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// The column of times, by name or by number from 1
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// What times that are numbers count: s, ms, us or ns since 1970, a spreadsheet's days, or digits
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,
    /// A column that says which point a row belongs to; may be repeated
    #[arg(long, value_name = "COLUMN")]
    name_column: Vec<String>,
    /// A cell of a quality column that means Good; may be repeated
    #[arg(long, value_name = "CODE", allow_hyphen_values = true)]
    good_quality: Vec<String>,
    /// A sheet to read; may be repeated [default: all that hold samples]
    #[arg(long, value_name = "NAME")]
    sheet: Vec<String>,
    /// Where a point has another unit already, keep that and do not stop
    #[arg(long)]
    keep_units: bool,
    /// The database or bucket of InfluxDB's files, which becomes the label influx_db [default: the one that they name]
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
}

fn branch(text: &str) -> Result<TreePath> {
    match text.parse::<TreePath>()? {
        path if path.is_computed() => bail!("no point can be under it"),
        path if path.depth() == 0 => bail!("name a branch under root, such as root.plant"),
        path => Ok(path),
    }
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("it is one ASCII character other than a quote, or tab or space"),
    }
}

impl Args {
    fn options(&self) -> Result<Options> {
        let encoding = self.encoding.as_deref().map(encoding_named).transpose();
        Ok(Options {
            prefix: self.prefix.clone(),
            timezone: self.timezone.clone(),
            encoding: encoding.map_err(anyhow::Error::msg).context("--encoding")?,
            date_order: self.date_order,
            decimal: self.decimal,
            separator: self.separator,
            time_column: self.time_column.clone(),
            time_unit: self.time_unit,
            name_columns: self.name_column.clone(),
            bad_values: self.bad_value.clone(),
            good_qualities: self.good_quality.clone(),
            sheets: self.sheet.clone(),
            database: self.database.clone(),
        })
    }
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    if args.files.is_empty() {
        bail!("name the files to import, or - for standard input");
    }
    let options = args.options()?;
    let server = (!args.dry_run).then(|| ServerSink::open(connection)).transpose()?;
    let names: Vec<_> = args.files.iter().map(|file| file.display().to_string()).collect();

    let planned = args.files.iter().zip(&names).map(|(file, name)| {
        with_progress("checking", name, |progress| Import::plan(file, &options, progress))
    });
    let (mut imports, mut failures) = (Vec::new(), Vec::new());
    planned.for_each(|import| {
        import.map_or_else(|error| failures.push(format!("{error:#}")), |it| imports.push(it))
    });
    if !failures.is_empty() {
        bail!("nothing was written:{}{}", if failures.len() > 1 { "\n" } else { " " }, failures.join("\n"));
    }

    units::reconcile(&mut imports, &names, server.as_ref().map(|server| &server.session), args.keep_units)?;

    let (sink, verb): (&dyn Sink, _) =
        server.as_ref().map_or((&DryRun, "reading"), |server| (server, "writing"));
    let mut reports: Vec<(String, Report)> = Vec::new();
    for (import, name) in imports.iter().zip(&names) {
        let tables = with_progress(verb, name, |progress| import.run(sink, progress));
        for report in tables.context("stopped part way; running it again does no harm")? {
            print(&summary::of_table(name, &report, args.dry_run))?;
            reports.push((name.clone(), report));
        }
    }
    let finished = server.map(ServerSink::finish);
    print(&summary::of_all(&reports, finished.as_ref().map(Result::is_ok)))?;
    finished.unwrap_or(Ok(()))
}

fn with_progress<T>(
    verb: &str,
    file: &str,
    work: impl FnOnce(&dyn Fn(f64)) -> Result<T, annal_import::Error>,
) -> Result<T> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar =
        ProgressBar::new(PROGRESS_STEPS as u64).with_style(style).with_message(format!("{verb} {file}"));
    let done = work(&|share| bar.set_position((share * PROGRESS_STEPS) as u64));
    bar.finish_and_clear();
    done.context(file.to_owned())
}

/// A reader that has left does not stop the import.
fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}
