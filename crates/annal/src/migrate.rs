//! `annal import --from-prometheus` and `--from-victoriametrics`: copies a server's history, oldest first.
//!
//! Invariants:
//! - The bookmark passes a time only once every sample before it is on annal's disk.
//! - To copy a sample twice does no harm, so anything that fails is simply done again.

mod bookmark;
mod prometheus;
mod selection;
mod source;
mod walk;
mod window;

use std::path::PathBuf;

use annal_model::Timestamp;
use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;

use self::bookmark::Bookmark;
use self::selection::Selection;
use self::source::{Credentials, Kind, Source};
use crate::client::Connection;
use crate::when;

#[derive(clap::Args)]
#[group(id = "migration")]
#[command(next_help_heading = "Copying from a server", group = clap::ArgGroup::new("source").conflicts_with("import"))]
pub struct Args {
    /// Copy from Prometheus, or any other server with remote read, such as http://localhost:9090
    #[arg(long, value_name = "URL", group = "source")]
    from_prometheus: Option<String>,
    /// Copy from VictoriaMetrics, such as http://localhost:8428
    #[arg(long, value_name = "URL", group = "source")]
    from_victoriametrics: Option<String>,
    /// Only the series of this PromQL selector; may be repeated
    #[arg(long = "match", value_name = "SELECTOR", requires = "source")]
    selectors: Vec<String>,
    /// Only from this time: a date in UTC, RFC 3339, Unix seconds, now, or a time ago such as -30d
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "source")]
    start: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "source")]
    end: Option<String>,
    /// Read and count the samples, and write nothing: a server's --dry-run
    #[arg(long, requires = "source")]
    count_only: bool,
    /// Where to note how far the copy has come [default: annal-import-*.json, in this folder]
    #[arg(long, value_name = "FILE", requires = "source")]
    state: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
}

impl Args {
    /// Whether a server is named.
    pub fn is_asked(&self) -> bool {
        self.source().is_some()
    }

    fn source(&self) -> Option<(Kind, &str)> {
        let prometheus = self.from_prometheus.as_deref().map(|url| (Kind::Prometheus, url));
        prometheus.or(self.from_victoriametrics.as_deref().map(|url| (Kind::VictoriaMetrics, url)))
    }
}

/// The first Unix millisecond that begins at the time given or after it.
fn millis(flag: &str, text: Option<&str>, default: Timestamp) -> Result<i64> {
    let time = text.map_or(Ok(default), |text| when::parse(flag, text, &TimeZone::UTC))?;
    Ok(time.millis() + i64::from(Timestamp::from_millis(time.millis()) != Some(time)))
}

pub fn run(args: &Args, connection: &Connection) -> Result<()> {
    let (kind, url) = args.source().context("no server to copy from is named")?;
    let (source, session) = (Source::new(kind, url, &args.credentials)?, connection.open()?);
    let selections = Selection::parse_all(&args.selectors)?;
    let start = millis("--start", args.start.as_deref(), Timestamp::MIN)?;
    let end = millis("--end", args.end.as_deref(), Timestamp::MAX)?;
    ensure!(start < end, "--end must be after --start");

    // Times count as they were typed, so that a command with -30d can be resumed too.
    let job = serde_json::json!([source.url(), connection.url, args.selectors, args.start, args.end]);
    let (range, annal) = (start.max(kind.first_millis())..end, (!args.count_only).then_some(&session));
    let mut bookmark = match annal {
        Some(annal) => Bookmark::open(args.state.as_deref(), &job.to_string(), range.clone(), annal)?,
        None => Bookmark::for_counting(range.clone()),
    };
    match walk::copy(&source, selections, annal, &mut bookmark) {
        Ok(()) => bookmark.finish()?,
        Err(error) => return Err(bookmark.give_up(error)),
    }
    // Those that a --match finds have been sent, and refused by name.
    match args.selectors.is_empty().then(|| source.nameless_series(&range)).flatten() {
        Some(example) => bail!("left out the series that have no metric name, such as {example}"),
        None => Ok(()),
    }
}
