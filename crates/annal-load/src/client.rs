//! Remote write and read over HTTP, with Prometheus's rules for retrying.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use annal_histogram::Histogram;
use annal_wire::compression::{Compressed, Decompressor};
use annal_wire::prompb::{Query, ReadRequest, ReadResponse, TimeSeries};
use anyhow::{Context, Result, anyhow, ensure};
use prost::Message;
use ureq::http::Response;
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use crate::{Protocol, Request};

const TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_BACKOFF: Duration = Duration::from_millis(30);
const MOST_BACKOFF: Duration = Duration::from_secs(5);
const MOST_REPLY_BYTES: usize = 256 << 20;
const MOST_ERROR_BYTES: u64 = 1000;

/// One connection to a server.
pub struct Client {
    agent: Agent,
    url: String,
    authorization: Option<String>,
    patience: Duration,
}

/// What any number of clients have written.
#[derive(Debug, Default)]
pub struct WriteStatistics {
    /// Nanoseconds from the first attempt at each request to its acknowledgement.
    pub latency: Histogram,
    /// Acknowledged samples.
    pub samples: AtomicU64,
    /// The compressed size of acknowledged requests.
    pub bytes: AtomicU64,
    /// Attempts after a request's first.
    pub retries: AtomicU64,
}

impl Client {
    /// A client of the server at `url`, which sends `authorization` as that header and retries a request
    /// for as long as `patience`.
    pub fn new(url: &str, authorization: Option<&str>, patience: Duration) -> Self {
        Self::with_tls(url, authorization, patience, TlsConfig::default())
    }

    /// Like [`Self::new`], for a `url` that may be https.
    pub fn with_tls(url: &str, authorization: Option<&str>, patience: Duration, tls: TlsConfig) -> Self {
        // A proxy or a redirect would put another server into the measurement.
        let config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        // Each phase has its own limit, since one on the whole would cost a thread a request to resolve the host.
        let limit = Some(TIMEOUT);
        let config = config.timeout_connect(limit).timeout_send_request(limit).timeout_send_body(limit);
        Self {
            agent: config
                .timeout_recv_response(limit)
                .timeout_recv_body(limit)
                .tls_config(tls)
                .build()
                .into(),
            url: url.trim_end_matches('/').to_owned(),
            authorization: authorization.map(str::to_owned),
            patience,
        }
    }

    /// Fails at once if nothing answers at the address, which retrying would hide for a while.
    pub fn check_reachable(&self) -> Result<()> {
        let reply = self.agent.get(format!("{}/-/ready", self.url)).call();
        reply.map(drop).with_context(|| format!("cannot reach {}", self.url))
    }

    /// Returns once the server has acknowledged the whole request.
    pub fn write(&self, request: &Request, statistics: &WriteStatistics) -> Result<()> {
        let (content_type, version) = match request.protocol {
            Protocol::V1 => ("application/x-protobuf", "0.1.0"),
            Protocol::V2 => ("application/x-protobuf;proto=io.prometheus.write.v2.Request", "2.0.0"),
        };
        let headers = [("Content-Type", content_type), ("X-Prometheus-Remote-Write-Version", version)];
        let start = Instant::now();
        let mut reply = self.post("/api/v1/write", headers, &request.body, &statistics.retries)?;
        // Only a connection that was read to the end is used again.
        reply.body_mut().read_to_vec()?;
        if request.protocol == Protocol::V2 {
            let written = number_in_header(&reply, "X-Prometheus-Remote-Write-Samples-Written").unwrap_or(0);
            ensure!(
                written == request.samples as u64,
                "the server confirmed {written} of {} samples; does it speak remote write 2.0?",
                request.samples
            );
        }
        statistics.latency.add(start.elapsed().as_nanos() as u64);
        statistics.samples.fetch_add(request.samples as u64, Relaxed);
        statistics.bytes.fetch_add(request.body.len() as u64, Relaxed);
        Ok(())
    }

    /// The series that match `query`, with their samples.
    pub fn read(&self, query: Query) -> Result<Vec<TimeSeries>> {
        let request = ReadRequest { queries: vec![query], accepted_response_types: vec![] };
        let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec())?;
        let headers =
            [("Content-Type", "application/x-protobuf"), ("X-Prometheus-Remote-Read-Version", "0.1.0")];
        let reply = self.post("/api/v1/read", headers, &body, &AtomicU64::default())?;
        let body = reply.into_body().into_with_config().limit(MOST_REPLY_BYTES as u64).read_to_vec()?;
        let compressed = Compressed::inspect(&body, MOST_REPLY_BYTES)?;
        let response = ReadResponse::decode(Decompressor::default().decompress(compressed)?)?;
        Ok(response.results.into_iter().flat_map(|result| result.timeseries).collect())
    }

    /// Retries after a 5xx or a network error, and returns only a 2xx.
    fn post(
        &self,
        path: &str,
        headers: [(&str, &str); 2],
        body: &[u8],
        retries: &AtomicU64,
    ) -> Result<Response<Body>> {
        let url = format!("{}{path}", self.url);
        let (start, mut backoff) = (Instant::now(), LEAST_BACKOFF);
        loop {
            let authorization = self.authorization.as_deref().map(|value| ("Authorization", value));
            let request = (headers.into_iter().chain([("Content-Encoding", "snappy")]).chain(authorization))
                .fold(self.agent.post(&url), |request, (name, value)| request.header(name, value));
            let (error, retry_after) = match request.send(body) {
                Ok(reply) if reply.status().is_success() => return Ok(reply),
                Ok(reply) if reply.status().is_server_error() => {
                    let retry_after = number_in_header(&reply, "Retry-After").map(Duration::from_secs);
                    (refusal(&url, reply), retry_after)
                }
                Ok(reply) => return Err(refusal(&url, reply)),
                Err(error @ ureq::Error::Http(_)) => {
                    return Err(error).context("the token is not valid in HTTP");
                }
                Err(error) => (anyhow!("{url}: {error}"), None),
            };
            let pause = retry_after.filter(|pause| !pause.is_zero()).unwrap_or(backoff);
            if start.elapsed().saturating_add(pause) > self.patience {
                return Err(error.context(format!("gave up retrying after {:.1?}", start.elapsed())));
            }
            std::thread::sleep(pause);
            backoff = (backoff * 2).min(MOST_BACKOFF);
            retries.fetch_add(1, Relaxed);
        }
    }
}

fn number_in_header(reply: &Response<Body>, name: &str) -> Option<u64> {
    reply.headers().get(name)?.to_str().ok()?.parse().ok()
}

fn refusal(url: &str, reply: Response<Body>) -> anyhow::Error {
    let (status, mut text) = (reply.status(), Vec::new());
    // The status alone still tells the cause if the body breaks off.
    let _ = reply.into_body().into_reader().take(MOST_ERROR_BYTES).read_to_end(&mut text);
    anyhow!(
        "{url} answered {status}: {}",
        String::from_utf8_lossy(&text).replace(char::is_control, " ").trim()
    )
}
