//! `annal put`: stores files as objects, each under its name and at the time when it was last changed.
//!
//! A file is sent unless the newest object of its name has its bytes and the description asked for, and always becomes the newest.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{Read, Seek};
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use annal_model::{Attribute, Timestamp, TreePath};
use annal_wire::objects::{attribute_from_json, url};
use anyhow::{Context, Result, bail, ensure};

use super::{Choice, FILE, Job, Listed, Outcome, archive, copy_all, is_same};
use crate::client::{Connection, Session};
use crate::when;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("exact"))]
pub struct Args {
    /// The series, such as root.road.cam1.frame
    #[arg(required_unless_present = "tar")]
    series: Option<TreePath>,
    /// Files, and folders whose files are all stored
    #[arg(required_unless_present = "tar", value_name = "FILE")]
    sources: Vec<PathBuf>,
    /// Store the objects of `annal get --tar` as they were, each in its own series
    #[arg(long, value_name = "FILE", group = "exact", conflicts_with_all = ["series", "attributes", "content_type"])]
    tar: Option<PathBuf>,
    /// The time of a single file: a date in UTC, RFC 3339, Unix seconds or now [default: when it was last changed]
    #[arg(long, value_parser = when::in_utc, allow_hyphen_values = true, group = "exact")]
    time: Option<Timestamp>,
    /// Replace another object at --time, or at a time in --tar
    #[arg(long, requires = "exact")]
    overwrite: bool,
    /// An attribute for every file; may be repeated
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// The content type [default: by each file's extension]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// How many files to send at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
}

struct Upload {
    source: PathBuf,
    /// From the folder that was given, with `/` between its parts.
    name: String,
    size_bytes: u64,
    time: Timestamp,
    /// The time of the newest object of this name, if that has this size.
    alike: Option<Timestamp>,
}

fn attribute(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((FILE, _)) => Err(format!("the attribute {FILE} is taken by the file's name")),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Err("= is missing".into()),
    }
}

pub fn run(args: Args, connection: &Connection) -> Result<()> {
    let (session, mut uploads) = (connection.open()?, Vec::new());
    if let Some(tar) = &args.tar {
        return archive::put(tar, args.overwrite, args.jobs, &session);
    }
    let series = args.series.as_ref().expect("it is required without a tar");
    for source in &args.sources {
        let metadata = fs::metadata(source).with_context(|| format!("cannot read {source:?}"))?;
        let base = source.parent().filter(|_| !metadata.is_dir()).unwrap_or(source);
        gather(source, &metadata, base, &mut uploads)?;
    }
    uploads.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some([a, b]) = uploads.array_windows().find(|[a, b]| a.name == b.name) {
        bail!(
            "{:?} and {:?} would both be named {:?}; give the folder above them",
            a.source,
            b.source,
            a.name
        );
    }
    match (args.time, &mut uploads[..]) {
        (Some(time), [only]) => only.time = time,
        (Some(_), all) => bail!("--time is for one file, but there are {}", all.len()),
        (None, all) => {
            let named = Choice { condition: Some(format!("{FILE}=~.+")), ..Choice::default() };
            let stored = named.list(&session, series.as_str())?.pop().unwrap_or_default().1;
            assign_times(all, &stored, &args);
        }
    }
    copy_all(&uploads, args.jobs, "stored", |upload, advance| send(&args, series, &session, upload, advance))
}

fn gather(source: &Path, metadata: &Metadata, base: &Path, uploads: &mut Vec<Upload>) -> Result<()> {
    if metadata.is_dir() {
        for entry in fs::read_dir(source).with_context(|| format!("cannot read {source:?}"))? {
            let entry = entry?;
            gather(&entry.path(), &entry.metadata()?, base, uploads)?;
        }
    } else if metadata.is_file() {
        let name = source.strip_prefix(base)?.to_str();
        let name = name.with_context(|| format!("the name of {source:?} is not UTF-8"))?.to_owned();
        let nanos = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        let (source, size_bytes) = (source.into(), metadata.len());
        uploads.push(Upload { source, name, size_bytes, time: Timestamp(nanos), alike: None });
    } else {
        eprintln!("annal: leaving out {source:?}, which is a link or a special file");
    }
    Ok(())
}

/// Gives each file a time of its own, after that of any object with its name.
fn assign_times(uploads: &mut [Upload], stored: &[Listed], args: &Args) {
    let after = |time: Timestamp| Timestamp(time.0.saturating_add(1));
    let newest: HashMap<_, _> = stored.iter().map(|object| (object.file.as_deref(), object)).collect();
    for upload in &mut *uploads {
        if let Some(object) = newest.get(&Some(upload.name.as_str())) {
            upload.time = upload.time.max(after(object.time));
            let has = |(name, value): &(String, String)| {
                attribute_from_json(&object.attributes[name]) == Ok(Attribute::from_text(value))
            };
            let is_described_alike = args.attributes.iter().all(has)
                && args.content_type.as_ref().is_none_or(|asked| *asked == object.content_type);
            upload.alike =
                (is_described_alike && object.size_bytes == upload.size_bytes).then_some(object.time);
        }
    }
    uploads.sort_by_key(|upload| upload.time);
    let taken: HashSet<_> = stored.iter().map(|object| object.time).collect();
    let mut free = Timestamp::MIN;
    for upload in uploads {
        upload.time = upload.time.max(free);
        while taken.contains(&upload.time) && upload.time < Timestamp::MAX {
            upload.time = after(upload.time);
        }
        free = after(upload.time);
    }
}

fn send(
    args: &Args,
    series: &TreePath,
    session: &Session,
    upload: &Upload,
    advance: &mut dyn FnMut(usize),
) -> Result<Outcome> {
    let mut file = File::open(&upload.source)?;
    if let Some(time) = upload.alike {
        if is_same(session, &url(series, time), &file)? {
            return Ok(Outcome::Unchanged);
        }
        file.rewind()?;
    }
    ensure!(file.metadata()?.len() == upload.size_bytes, "it is being changed");
    let mut query = form_urlencoded::Serializer::new(String::new());
    query
        .extend_pairs(args.attributes.iter().map(|(name, value)| (format!("attr.{name}"), value)))
        .append_pair(&format!("attr.{FILE}"), &upload.name);
    query.extend_pairs(args.overwrite.then_some(("overwrite", "true")));
    query.extend_pairs(args.time.is_none().then_some(("on_conflict", "next")));
    let guessed = mime_guess::from_path(&upload.name).first_or_octet_stream();
    let url = format!("{}&{}", url(series, upload.time), query.finish());
    let content_type = args.content_type.as_deref().unwrap_or(guessed.as_ref());
    super::upload(session, &url, content_type, file.take(upload.size_bytes), advance)
}

impl Job for Upload {
    fn name(&self) -> &str {
        &self.name
    }

    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }
}
