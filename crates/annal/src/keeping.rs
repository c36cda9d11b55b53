//! The commands that look after a data folder: snapshots, backups, checks and repairs.

pub mod backup;
pub mod check;
pub mod snapshot;

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{fs, thread};

use annal_remote::Credentials;
use annal_store::{Folder, Options, Progress};
use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;

use crate::table::printable;

const REDRAW: Duration = Duration::from_millis(100);
/// Without a terminal, a line of progress comes after this long, and then ever more seldom.
const FIRST_LINE: Duration = Duration::from_secs(1);
const MAX_LINE_PAUSE: Duration = Duration::from_secs(60);

/// Where a store is, said as it is to `annal serve`.
#[derive(clap::Args, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The data folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder of packs, if it is not in the data folder
    #[arg(long, value_name = "DIR")]
    objects_dir: Option<PathBuf>,
    /// For backups in S3, ask the cloud's metadata address for credentials if no AWS_* variable gives any
    #[arg(long)]
    s3_instance_credentials: bool,
    /// The server's TOML file, to take those from
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
}

impl Place {
    fn is_given(&self) -> bool {
        self.data.is_some() || self.objects_dir.is_some() || self.config.is_some()
    }

    /// With what the file adds to the flags.
    fn settled(&self) -> Result<Self> {
        // The parser's own report quotes the line, which may hold a token.
        let read = |path| {
            toml::from_str::<Self>(&fs::read_to_string(path)?).map_err(|it| anyhow!("{}", it.message()))
        };
        let file = self.config.as_ref().map(|path| read(path).with_context(|| path.display().to_string()));
        let file = file.transpose()?.unwrap_or_default();
        Ok(Self {
            data: self.data.clone().or(file.data),
            objects_dir: self.objects_dir.clone().or(file.objects_dir),
            s3_instance_credentials: self.s3_instance_credentials || file.s3_instance_credentials,
            config: None,
        })
    }

    fn credentials(&self) -> Credentials {
        Credentials::asking_instance(self.s3_instance_credentials)
    }

    fn folder(&self) -> Result<Folder> {
        let Self { data, objects_dir, .. } = self.settled()?;
        folder(data.unwrap_or_else(|| crate::config::Config::default().data), objects_dir)
    }
}

fn folder(data: PathBuf, objects_folder: Option<PathBuf>) -> Result<Folder> {
    fn give_up(cause: std::io::Error) -> ! {
        eprintln!("annal: cannot read the store's evicted files: {cause}");
        std::process::exit(1)
    }
    Ok(annal_remote::with_evicted_files(
        Folder::new(data, &Options { objects_folder, ..Options::default() }),
        give_up,
    )?)
}

fn with_progress<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let (progress, (working, is_done)) = (&Progress::default(), channel::<()>());
    let show = move || {
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        let (started, mut next_line) = (Instant::now(), FIRST_LINE);
        while is_done.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
            let (done, total) = progress.bytes();
            bar.set_length(total);
            bar.set_position(done);
            if bar.is_hidden() && total > 0 && started.elapsed() > next_line {
                eprintln!("{}%: {} of {}", done * 100 / total, ByteSize(done), ByteSize(total));
                next_line = started.elapsed() + next_line.min(MAX_LINE_PAUSE);
            }
        }
        bar.finish_and_clear();
    };
    thread::scope(|scope| {
        scope.spawn(show);
        let _working = working;
        work(progress)
    })
}

/// Prints a line that may have stored text in it. A reader that has gone must not cut a repair short.
fn say(line: impl ToString) {
    use std::io::Write;
    writeln!(std::io::stdout(), "{}", printable(&line.to_string())).ok();
}
