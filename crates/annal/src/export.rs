//! `annal export`: saves a reply of `history` as a file.

mod output;

use std::io::{BufRead, BufReader, ErrorKind, IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use annal_historian::time_zone;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use self::output::Output;
use crate::client::{Connection, Refused, Session, fail_if_warned};
use crate::routes::history::EMPTY_HEADER;
use crate::when;

const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The series, as a pattern such as 'root.plant.**'; may be repeated [default: all]
    #[arg(long, value_name = "PATTERN")]
    path: Vec<String>,
    /// The series, as a PromQL selector; may be repeated
    #[arg(long = "match", value_name = "SELECTOR", conflicts_with = "path")]
    selectors: Vec<String>,
    /// From this time: 2026-03-01, '2026-03-01 08:00', RFC 3339, Unix seconds, now or -7d [default: the first sample]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    start: Option<String>,
    /// Before this time [default: past the last sample; on a grid, now]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    end: Option<String>,
    /// The file: .csv, .csv.gz, .parquet or .json [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The format [default: as the file's name says, or csv]
    #[arg(long, value_parser = FORMATS)]
    format: Option<String>,
    /// Of CSV: long has a row a sample; wide has a column a series, and needs --step [default: long]
    #[arg(long, value_parser = ["long", "wide", "simple"])]
    layout: Option<String>,
    /// The zone of --start, --end, a grid's days and CSV's times: Europe/Berlin or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", alias = "tz", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Values on a grid from --start, such as each 10s, 8h or 1d, in place of the stored samples
    #[arg(long, requires = "start")]
    step: Option<String>,
    /// An aggregate of each step, such as TimeAverage2 or Maximum [default: the value at its start]
    #[arg(
        long = "fn",
        value_name = "NAME",
        requires = "start",
        ignore_case = true,
        hide_possible_values = true
    )]
    #[arg(value_parser = Vec::from_iter(annal_historian::Function::ALL.iter().map(|function| function.name())))]
    function: Option<String>,
    /// A mode of /api/v1/history [default: as --step and --fn imply, or raw]
    #[arg(long, value_parser = ["raw", "last", "interpolated", "plot", "aggregate"])]
    mode: Option<String>,
    /// Any other parameter of /api/v1/history, such as per=1h or bounds=true; may be repeated
    #[arg(long = "with", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
}

const FORMATS: [&str; 3] = ["csv", "parquet", "json"];

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("there is no = in it")
}

impl Args {
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// The format, and whether the file is in gzip.
    fn format(&self) -> Result<(&str, bool)> {
        let name = self.file().and_then(Path::file_name).unwrap_or_default().to_string_lossy().to_lowercase();
        let (plain, is_gzip) = name.strip_suffix(".gz").map_or((&*name, false), |plain| (plain, true));
        let ending = plain.rsplit_once('.').map_or("csv", |(_, ending)| ending);
        let Some(format) = self.format.as_deref().or(FORMATS.into_iter().find(|format| *format == ending))
        else {
            bail!("an export cannot be .{ending}; end the name in .csv, .parquet or .json, or give --format");
        };
        ensure!(!(is_gzip && format == "parquet"), "Parquet is compressed already; leave .gz off");
        Ok((format, is_gzip))
    }

    fn form(&self, format: &str) -> Result<String> {
        let everything = (self.path.is_empty() && self.selectors.is_empty()).then_some("root.**");
        let implied =
            self.function.as_ref().map(|_| "aggregate").or(self.step.as_ref().map(|_| "interpolated"));
        let zone = time_zone(self.timezone.as_deref().unwrap_or("UTC")).context("--timezone")?;
        let instant = |option, text: &Option<String>| {
            text.as_ref()
                .map(|text| when::parse(option, text, &zone).map(|time| time.to_string()))
                .transpose()
        };
        let (start, end) = (instant("--start", &self.start)?, instant("--end", &self.end)?);
        let layout = self.layout.as_deref().or((format == "csv").then_some("long"));
        let mode = self.mode.as_deref().or(implied);
        ensure!(
            layout != Some("wide") || mode.is_some(),
            "--layout wide needs a time grid: give --start and --step"
        );
        let has_zone = implied.is_some() || (format == "csv" && layout != Some("simple"));
        let optional = [
            ("path", everything),
            ("start", start.as_deref()),
            ("end", end.as_deref()),
            ("format", Some(format)),
            ("layout", layout),
            ("tz", self.timezone.as_deref().filter(|_| has_zone)),
            ("step", self.step.as_deref()),
            ("fn", self.function.as_deref()),
            ("mode", mode),
        ];
        Ok(form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.path.iter().map(|pattern| ("path", pattern)))
            .extend_pairs(self.selectors.iter().map(|selector| ("match", selector)))
            .extend_pairs(optional.into_iter().filter_map(|(name, value)| Some((name, value?))))
            .extend_pairs(&self.parameters)
            .finish())
    }
}

/// Has the server's refusal name the option instead of the parameter.
fn in_options(error: Error) -> Error {
    let said = error.downcast_ref::<Refused>().map(ToString::to_string).unwrap_or_default();
    let parts = said.split_once("invalid parameter \"").and_then(|(_, rest)| rest.split_once('"'));
    match parts {
        Some(("tz", cause)) => anyhow!("--timezone{cause}"),
        Some((name @ ("path" | "match" | "start" | "end" | "layout" | "step" | "fn" | "mode"), cause)) => {
            anyhow!("--{name}{cause}")
        }
        Some((name, cause)) => anyhow!("--with {name}{cause}"),
        None => error,
    }
}

fn has_series_under(path: &str, session: &Session) -> bool {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("path", path), ("limit", "1")])
        .finish();
    let reply = session.run(session.request("GET", &format!("/api/v1/tree?{query}")), ()).ok();
    let tree = reply.and_then(|reply| serde_json::from_reader(reply.into_body().into_reader()).ok());
    tree.is_some_and(|tree: serde_json::Value| tree["nodes"][0].is_object())
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    let (format, is_gzip) = args.format()?;
    let is_on_screen = args.file().is_none() && stdout().is_terminal();
    ensure!(!(is_on_screen && format == "parquet"), "Parquet is not for a terminal; give --output FILE");
    let (mut output, session) = (Output::open(args.file())?, connection.open()?);
    let request = session
        .request("POST", "/api/v1/history")
        .header("Content-Type", "application/x-www-form-urlencoded")
        .header("Accept-Encoding", if is_gzip { "gzip" } else { "identity" });
    let (head, body) = session.run(request, args.form(format)?).map_err(in_options)?.into_parts();
    let is_empty = head.headers.contains_key(EMPTY_HEADER);
    if let Some(branch) = args.path.iter().find(|path| is_empty && has_series_under(path, &session)) {
        bail!("{branch} has no samples there itself; for the series under it, give --path '{branch}.**'");
    }

    let progress = if args.file().is_some() { ProgressBar::no_length() } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{bytes} written, {bytes_per_sec}")?);
    let mut body = BufReader::with_capacity(BUFFER_BYTES, body.into_reader());
    while let bytes @ [_, ..] =
        body.fill_buf().context("the export broke off; the server's log has the cause")?
    {
        let length = bytes.len();
        match output.file().write_all(bytes) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written.context("cannot write the export")?,
        }
        body.consume(length);
        progress.inc(length as u64);
    }
    output.finish().context("cannot write the export")?;
    progress.finish_and_clear();
    if is_empty {
        eprintln!("annal: the export is empty, since no series matches or none has a sample to give");
    } else if let Some(path) = args.file() {
        eprintln!("{} written to {}", ByteSize(progress.position()), path.display());
    }
    fail_if_warned()
}
