//! Reaches one writer's log and files: in the bucket if they are there, and else at the writer.

use std::fmt;
use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

use annal_store::disk::File;
use annal_store::{Place, Source};
use object_store::GetRange;
use parking_lot::Mutex;
use ureq::Body;
use ureq::http::Response;

use super::ReaderOptions;
use crate::{FILE_ROUTE, Fetched, Node, NodeName, Origin, SIZE_HEADER, TAIL_ROUTE, explain_failure};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Longer parameters go in a body.
const MAX_QUERY_BYTES: usize = 2000;
/// After the bucket has failed to give a file, the writer is asked first for so long.
const DETOUR: Duration = Duration::from_secs(10);

pub(super) struct Link {
    name: NodeName,
    epoch: u64,
    /// Names this mount to the writer, which keeps files for it, and to the cache.
    lease: u64,
    url: Mutex<String>,
    options: Arc<ReaderOptions>,
    /// Until when the bucket is taken to be down.
    detour_end: Mutex<Instant>,
}

impl Link {
    pub fn new(name: NodeName, node: &Node, options: Arc<ReaderOptions>) -> Arc<Self> {
        let (url, detour_end) = (Mutex::new(node.url.clone()), Mutex::new(Instant::now()));
        Arc::new(Self { name, epoch: node.epoch, lease: fastrand::u64(..), url, options, detour_end })
    }

    pub fn move_to(&self, url: &str) {
        url.clone_into(&mut self.url.lock());
    }

    /// A server that is starting or overloaded gives [`ErrorKind::ResourceBusy`].
    fn ask(&self, route: &str, fields: &[(&str, String)]) -> Result<Response<Body>> {
        let url = self.url.lock().clone();
        let request = self.options.agent.post(format!("{url}{route}")).config();
        let request =
            request.timeout_connect(Some(ANSWER_TIMEOUT)).timeout_recv_response(Some(ANSWER_TIMEOUT));
        let request = request.timeout_recv_body(Some(BODY_TIMEOUT)).build();
        let request = self
            .options
            .authorization
            .iter()
            .fold(request, |request, value| request.header("Authorization", value));
        let own = [
            ("node", self.name.to_string()),
            ("epoch", self.epoch.to_string()),
            ("lease", self.lease.to_string()),
        ];
        let query = own.iter().chain(fields).map(|(name, value)| (*name, value.as_str()));
        // Without a body, a request is one packet.
        let is_short = fields.iter().all(|field| field.1.len() <= MAX_QUERY_BYTES);
        let reply = if is_short { request.query_pairs(query).send_empty() } else { request.send_form(query) };
        let reply = reply.map_err(|cause| Error::new(ErrorKind::NotConnected, format!("{url}: {cause}")))?;
        let (kind, remedy) = match reply.status().as_u16() {
            200..300 => return Ok(reply),
            401 | 403 => (ErrorKind::NotConnected, "; see --writer-token-file"),
            503 => (ErrorKind::ResourceBusy, ""),
            _ => (ErrorKind::NotConnected, ""),
        };
        Err(Error::new(kind, format!("{url}: {}{remedy}", explain_failure(reply))))
    }

    /// Gives nothing if nothing is new.
    pub fn tail(&self, place: &Place) -> Result<Option<Vec<u8>>> {
        let tail = bytes_of(self.ask(TAIL_ROUTE, &[("place", place.to_string())])?)?;
        Ok((!tail.is_empty()).then_some(tail))
    }

    fn fetch_from_writer(&self, path: &str, range: &GetRange) -> Result<Fetched> {
        let mut fields = vec![("path", path.to_owned())];
        match range {
            GetRange::Bounded(range) => {
                fields.extend([
                    ("offset", range.start.to_string()),
                    ("length", (range.end - range.start).to_string()),
                ]);
            }
            GetRange::Suffix(length) => fields.push(("length", length.to_string())),
            GetRange::Offset(_) => unreachable!("the cache asks for no open range"),
        }
        let reply = self.ask(FILE_ROUTE, &fields)?;
        let size = reply.headers().get(SIZE_HEADER).and_then(|size| size.to_str().ok()?.parse().ok());
        let size = size.ok_or_else(|| Error::new(ErrorKind::NotConnected, "the writer gave no size"))?;
        Ok(Fetched { bytes: bytes_of(reply)?.into(), size, is_final: !path.starts_with("packs/") })
    }
}

fn bytes_of(reply: Response<Body>) -> Result<Vec<u8>> {
    let bytes = reply.into_body().with_config().limit(u64::MAX).read_to_vec();
    bytes.map_err(|cause| Error::new(ErrorKind::NotConnected, cause))
}

pub(super) struct Files(pub Arc<Link>);

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the files of {}", self.0.name)
    }
}

impl Source for Files {
    fn open(&self, path: &str) -> Result<Box<dyn File>> {
        let Self(link) = self;
        let origin =
            OneFile { link: link.clone(), path: path.to_owned(), detour_end: Mutex::new(Instant::now()) };
        Ok(link.options.cache.open(Arc::new(origin), link.name.key(path), link.lease))
    }

    fn forget(&self, paths: &[String]) {
        let Self(link) = self;
        link.options.cache.forget(paths.iter().map(|path| link.name.key(path)), link.lease);
    }
}

struct OneFile {
    link: Arc<Link>,
    path: String,
    /// Until when it is taken to be unshipped.
    detour_end: Mutex<Instant>,
}

impl Origin for OneFile {
    fn fetch(&self, key: &str, range: GetRange) -> Result<Fetched> {
        let (link, now) = (&self.link, Instant::now());
        let from_writer = || link.fetch_from_writer(&self.path, &range);
        let from_bucket = || {
            link.options.bucket.fetch(key, range.clone()).inspect_err(|error| {
                let detour_end =
                    if error.kind() == ErrorKind::NotFound { &self.detour_end } else { &link.detour_end };
                *detour_end.lock() = Instant::now() + DETOUR;
            })
        };
        let mut ways: [&dyn Fn() -> Result<Fetched>; 2] = [&from_bucket, &from_writer];
        if [&self.detour_end, &link.detour_end].iter().any(|end| now < *end.lock()) {
            ways.reverse();
        }
        ways[0]().or_else(|first| {
            ways[1]().map_err(|second| {
                tracing::warn!("cannot read {key}: {first}; {second}");
                Error::new(ErrorKind::NotConnected, "neither the bucket nor its writer gives it at present")
            })
        })
    }
}
