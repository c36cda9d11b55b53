//! `annal put`, `get` and `erase`, and what they share: listing objects, and working on many at once.

mod archive;
pub mod erase;
mod folder;
pub mod get;
pub mod put;

use std::fs::File;
use std::io::{self, BufReader, Read, Take};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use annal_model::{Attribute, Condition, Timestamp};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use serde_json::Value;
use ureq::SendBody;
use ureq::http::StatusCode;
use xxhash_rust::xxh3::Xxh3Default;

use crate::client::{Refused, Session};
use crate::table::printable;
use crate::when;

/// The attribute that holds a file's name.
const FILE: &str = "file";
const BUFFER_BYTES: usize = 256 << 10;
/// How often a busy server is asked, a second apart.
const ATTEMPTS: usize = 30;

/// Which objects of a series are meant.
#[derive(clap::Args, Default)]
struct Choice {
    /// Only objects from this time: a date in UTC, RFC 3339, Unix seconds, now, or a time ago such as -1h
    #[arg(long, value_name = "TIME", value_parser = when::in_utc, allow_hyphen_values = true)]
    start: Option<Timestamp>,
    /// Only objects before this time
    #[arg(long, value_name = "TIME", value_parser = when::in_utc, allow_hyphen_values = true)]
    end: Option<Timestamp>,
    /// Only objects whose attributes pass, such as 'speed>80 and colour=red'
    #[arg(long = "where", id = "where", value_name = "CONDITION", value_parser = condition)]
    condition: Option<String>,
}

struct Listed {
    time: Timestamp,
    size_bytes: u64,
    content_type: String,
    file: Option<String>,
    attributes: Value,
}

#[derive(Deserialize)]
struct ListedSeries {
    path: String,
    /// A sample that is no object is `None`.
    samples: Vec<ListedSample>,
}

#[derive(Deserialize)]
#[serde(from = "Value")]
struct ListedSample(Option<Listed>);

/// What became of one file.
enum Outcome {
    Copied,
    Unchanged,
}

struct Counted<'a>(Take<File>, &'a mut dyn FnMut(usize));

/// One file to copy.
trait Job: Sync {
    fn name(&self) -> &str;
    fn size_bytes(&self) -> u64;
}

fn condition(text: &str) -> Result<String, String> {
    text.parse::<Condition>().map(|_| text.into()).map_err(|invalid| invalid.to_string())
}

impl Choice {
    fn filters(&self) -> impl Iterator<Item = (&'static str, String)> {
        let bounds = [("start", self.start), ("end", self.end)];
        let bounds = bounds.into_iter().filter_map(|(name, time)| Some((name, time?.to_string())));
        bounds.chain(self.condition.clone().map(|it| ("where", it)))
    }

    fn fields(&self, path: &str) -> Vec<(&'static str, String)> {
        self.filters().chain([("path", path.into())]).collect()
    }

    /// The chosen objects of each series, oldest first.
    fn list(&self, session: &Session, path: &str) -> Result<Vec<(String, Vec<Listed>)>> {
        #[derive(Deserialize)]
        struct History {
            series: Vec<ListedSeries>,
        }
        let reply = session.post_form("/api/v1/history", &self.fields(path))?.into_body().into_reader();
        let history: History =
            serde_json::from_reader(BufReader::new(reply)).context("cannot list the objects")?;
        let objects = |samples: Vec<ListedSample>| samples.into_iter().filter_map(|it| it.0).collect();
        Ok(history.series.into_iter().map(|series| (series.path, objects(series.samples))).collect())
    }
}

impl From<Value> for ListedSample {
    fn from(sample: Value) -> Self {
        let object = &sample["v"];
        let listed = || {
            let file = annal_wire::objects::attribute_from_json(&object["attrs"][FILE]).ok();
            Some(Listed {
                time: sample["t"].as_str()?.parse().ok()?,
                size_bytes: object["size"].as_u64()?,
                content_type: object["content_type"].as_str()?.into(),
                file: file.as_ref().map(Attribute::to_string),
                attributes: object["attrs"].clone(),
            })
        };
        Self(listed())
    }
}

/// Hands `input` to `output` piece by piece, and returns the ETag that those bytes have.
fn pass_on(mut input: impl Read, mut output: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Xxh3Default::new(), vec![0; BUFFER_BYTES]);
    loop {
        let length = input.read(&mut buffer)?;
        if length == 0 {
            return Ok(annal_wire::objects::etag(hasher.digest128()));
        }
        hasher.update(&buffer[..length]);
        output(&buffer[..length])?;
    }
}

/// Whether the object at `url` has the bytes of `file`. None of them cross the network.
fn is_same(session: &Session, url: &str, file: &File) -> Result<bool> {
    let reply = session.run(session.request("HEAD", url), ())?;
    let etag = pass_on(file, |_| Ok(()))?;
    Ok(reply.headers().get("etag").is_some_and(|stored| *stored == etag))
}

/// Stores `bytes` as the object at `url`.
fn upload(
    session: &Session,
    url: &str,
    content_type: &str,
    bytes: Take<File>,
    advance: &mut dyn FnMut(usize),
) -> Result<Outcome> {
    let mut request = session
        .request("PUT", url)
        .header("Content-Type", content_type)
        .header("Content-Length", bytes.limit());
    // A refusal is then heard before the bytes are sent, which would outlast the server's patience.
    if bytes.limit() > 8 << 20 {
        request = request.header("Expect", "100-continue");
    }
    let (head, body) =
        session.run(request, SendBody::from_reader(&mut Counted(bytes, advance)))?.into_parts();
    // Only a reply that was read to its end leaves the connection open.
    io::copy(&mut body.into_reader(), &mut io::sink())?;
    Ok(if head.status == StatusCode::CREATED { Outcome::Copied } else { Outcome::Unchanged })
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| (self.1)(length))
    }
}

/// Does the jobs on `threads` threads, with a progress bar on a terminal. One that fails does not stop the
/// others, unless the server is out of reach or refuses this client.
fn copy_all<J: Job>(
    jobs: &[J],
    threads: NonZeroUsize,
    done: &str,
    copy: impl Fn(&J, &mut dyn FnMut(usize)) -> Result<Outcome> + Sync,
) -> Result<()> {
    let style =
        ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")?;
    let bar = ProgressBar::new(jobs.iter().map(J::size_bytes).sum()).with_style(style);
    let [next, copied, copied_bytes, unchanged] = [(); 4].map(|()| AtomicUsize::new(0));
    let work = || {
        while let Some(job) = jobs.get(next.fetch_add(1, Relaxed)) {
            let mut left_bytes = job.size_bytes();
            let mut advance = |bytes: usize| {
                let bytes = left_bytes.min(bytes as u64);
                left_bytes -= bytes;
                bar.inc(bytes);
            };
            match patiently(|| copy(job, &mut advance)) {
                Ok(Outcome::Copied) => {
                    copied.fetch_add(1, Relaxed);
                    copied_bytes.fetch_add(job.size_bytes() as usize, Relaxed);
                }
                Ok(Outcome::Unchanged) => _ = unchanged.fetch_add(1, Relaxed),
                Err(error) => {
                    bar.suspend(|| eprintln!("annal: {}", printable(&format!("{}: {error:#}", job.name()))));
                    if matches!(status(&error), Some(401 | 403 | 503)) || error.is::<ureq::Error>() {
                        next.fetch_max(jobs.len(), Relaxed);
                    }
                }
            }
            advance(usize::MAX);
        }
    };
    thread::scope(|scope| (0..threads.get().min(jobs.len())).for_each(|_| _ = scope.spawn(work)));
    bar.finish_and_clear();
    let [copied, copied_bytes, unchanged] = [copied, copied_bytes, unchanged].map(AtomicUsize::into_inner);
    eprintln!("{copied} {done} ({}), {unchanged} unchanged", ByteSize(copied_bytes as u64));
    let left = jobs.len() - copied - unchanged;
    ensure!(
        left == 0,
        "{left} of {} were not {done}; the same command will try only those again",
        jobs.len()
    );
    Ok(())
}

fn status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refused>().map(|refused| refused.status.as_u16())
}

fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(error) if status(&error) == Some(503) => thread::sleep(Duration::from_secs(1)),
            result => return result,
        }
    }
    attempt()
}
