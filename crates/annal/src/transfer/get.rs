//! `annal get`: writes one object to a file, or many into a folder or a tar.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use annal_model::{PathPattern, Timestamp, TreePath};
use annal_wire::objects::{file_name, folder_name, series_url, url};
use anyhow::{Context, Result, ensure};

use super::folder::{Folder, stays_inside};
use super::{BUFFER_BYTES, Choice, Job, Outcome, archive, copy_all, is_same, pass_on};
use crate::client::{Connection, Session, fail_if_warned};
use crate::table::printable;
use crate::when;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("one").conflicts_with_all(["start", "end", "by_time", "tar"]))]
pub struct Args {
    /// The series, or a pattern such as 'root.road.*.frame', which gives each a folder
    series: PathPattern,
    /// The folder to fill; with --time, --asof or --tar, a file, or - for standard output
    target: PathBuf,
    /// Only the object at this time
    #[arg(long, value_parser = when::in_utc, allow_hyphen_values = true, group = "one")]
    time: Option<Timestamp>,
    /// Only the newest object at or before this time, which may be now
    #[arg(long, value_name = "TIME", value_parser = when::in_utc, allow_hyphen_values = true, group = "one")]
    asof: Option<Timestamp>,
    #[command(flatten)]
    choice: Choice,
    /// Name every file by its time, and so get older versions too
    #[arg(long)]
    by_time: bool,
    /// Write one tar, which keeps every object with its quality and attributes, for `annal put --tar`
    #[arg(long, conflicts_with = "by_time")]
    tar: bool,
    /// Replace files that have other bytes
    #[arg(long)]
    overwrite: bool,
    /// How many objects to fetch at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
}

struct Download {
    name: String,
    url: String,
    time: Timestamp,
    size_bytes: u64,
}

pub fn run(args: Args, connection: &Connection) -> Result<()> {
    let session = connection.open()?;
    if args.tar {
        return fetch_tar(&args, &session).and_then(|()| fail_if_warned());
    }
    let (folder, downloads) = match args.time.map(|it| ("time", it)).or(args.asof.map(|it| ("asof", it))) {
        None => (&*args.target, list(&args, &session)?),
        Some(when) => {
            let download = find(&args, &session, when)?;
            if args.target == Path::new("-") {
                return fetch(&session, &download, &mut io::stdout().lock(), &mut |_| {})
                    .and_then(|()| fail_if_warned());
            }
            if args.target.is_dir() {
                (&*args.target, vec![download])
            } else {
                let (folder, name) = folder_and_name(&args.target)?;
                (folder, vec![Download { name: name.into(), ..download }])
            }
        }
    };
    let folder = Folder::create(folder)?;
    copy_all(&downloads, args.jobs, "fetched", |download, advance| {
        let place = folder.place(&download.name)?;
        if let Some(file) = place.existing()? {
            if file.metadata()?.len() == download.size_bytes && is_same(&session, &download.url, &file)? {
                return Ok(Outcome::Unchanged);
            }
            ensure!(args.overwrite, "a file with other bytes is there; --overwrite replaces it");
        }
        place.write(|file| {
            fetch(&session, download, file, advance)?;
            let age = Duration::from_nanos(download.time.0.unsigned_abs());
            Ok(file.set_modified(if download.time.0 < 0 { UNIX_EPOCH - age } else { UNIX_EPOCH + age })?)
        })?;
        Ok(Outcome::Copied)
    })?;
    fail_if_warned()
}

fn folder_and_name(file: &Path) -> Result<(&Path, &str)> {
    let name =
        file.file_name().and_then(|name| name.to_str()).context("the target is no file name in UTF-8")?;
    Ok((file.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")), name))
}

fn fetch_tar(args: &Args, session: &Session) -> Result<()> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("format", "tar").extend_pairs(args.choice.filters());
    let url = format!("{}?{}", series_url(&args.series), query.finish());
    let copy = |out: &mut dyn Write| {
        let mut tar = session.run(session.request("GET", &url), ())?.into_body().into_reader();
        let mut start = Vec::new();
        tar.by_ref().take(archive::END_BYTES + 1).read_to_end(&mut start)?;
        ensure!(start.len() as u64 > archive::END_BYTES, "{} has no such objects", args.series);
        io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, start.chain(tar)), out)?;
        Ok(out.flush()?)
    };
    if args.target == Path::new("-") {
        return copy(&mut io::stdout().lock());
    }
    let (folder, name) = folder_and_name(&args.target)?;
    let place = Folder::create(folder)?.place(name)?;
    ensure!(
        args.overwrite || place.existing()?.is_none(),
        "{name:?} is there already; --overwrite replaces it"
    );
    place.write(|file| copy(file))
}

fn find(args: &Args, session: &Session, (parameter, time): (&str, Timestamp)) -> Result<Download> {
    let series = args.series.as_path().context("--time and --asof are for one series, not a pattern")?;
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair(parameter, &time.to_string());
    query.extend_pairs(args.choice.condition.as_ref().map(|condition| ("where", condition)));
    let asked = format!("{}?{}", series_url(&series), query.finish());
    // A refusal of HEAD would have no body to explain it.
    let reply = session.run(session.request("GET", &asked).header("If-None-Match", "*"), ())?;
    let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    let time = header("x-annal-time").context("the reply has no time")?.parse()?;
    let url = url(&series, time);
    let reply = session.run(session.request("HEAD", &url), ())?;
    let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let name = file_name(time, header("content-type"));
    Ok(Download { name, url, time, size_bytes: header("content-length").parse()? })
}

/// The newest object of each name.
fn list(args: &Args, session: &Session) -> Result<Vec<Download>> {
    let (mut by_name, mut older) = (BTreeMap::new(), 0);
    for (series, objects) in args.choice.list(session, &args.series.to_string())? {
        let series: TreePath = series.parse()?;
        let folder = args.series.as_path().map_or_else(|| folder_name(&series) + "/", |_| String::new());
        for object in objects {
            let timed = file_name(object.time, &object.content_type);
            let own = object.file.filter(|_| !args.by_time);
            if let Some(own) = own.as_ref().filter(|own| !stays_inside(own)) {
                eprintln!("annal: {} would leave the folder, so it becomes {timed}", printable(own));
            }
            let name = format!("{folder}{}", own.filter(|own| stays_inside(own)).unwrap_or(timed));
            let (time, size_bytes) = (object.time, object.size_bytes);
            let download = Download { name: name.clone(), url: url(&series, time), time, size_bytes };
            older += usize::from(by_name.insert(name, download).is_some());
        }
    }
    ensure!(!by_name.is_empty(), "{} has no such objects", args.series);
    if older > 0 {
        eprintln!("annal: leaving out {older} older versions; --by-time gets them all");
    }
    Ok(by_name.into_values().collect())
}

fn fetch(
    session: &Session,
    download: &Download,
    out: &mut impl Write,
    advance: &mut dyn FnMut(usize),
) -> Result<()> {
    let (head, body) = session.run(session.request("GET", &download.url), ())?.into_parts();
    let etag = pass_on(body.into_reader(), |bytes| out.write_all(bytes).map(|()| advance(bytes.len())))?;
    ensure!(head.headers.get("etag").is_some_and(|sent| *sent == etag), "its bytes changed on the way");
    Ok(out.flush()?)
}

impl Job for Download {
    fn name(&self) -> &str {
        &self.name
    }

    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }
}
