//! `POST /api/v1/write`: remote write 1.0 and 2.0, and vmagent's variant.
//!
//! This is the tuned path. Its buffers come from a pool, and a request changes threads once.

use std::sync::Arc;

use annal_wire::compression::{Compressed, Decompressor};
use annal_wire::remote_write::{Error, Outcome, Receiver, Version};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mime::Mime;
use parking_lot::Mutex;

use crate::config::bytes;
use crate::server::error::{ApiError, Reason, blocking};
use crate::server::{Server, body};

const WRITTEN_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("x-prometheus-remote-write-samples-written"),
    HeaderName::from_static("x-prometheus-remote-write-histograms-written"),
    HeaderName::from_static("x-prometheus-remote-write-exemplars-written"),
];
/// What a request costs whatever its size: mostly the stack of its thread.
const BASE_COST_BYTES: usize = 128 << 10;
/// Buffers that would take the pool past this go back to the allocator.
const MAX_POOL_BYTES: usize = 32 << 20;

static POOL: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Scratch {
    decompressor: Decompressor,
    receiver: Receiver,
}

impl Scratch {
    fn write(&mut self, server: &Server, version: Version, body: &[u8]) -> Result<Outcome, ApiError> {
        let compressed = Compressed::inspect(body, bytes(server.config.max_decompressed))?;
        let message = self.decompressor.decompress(compressed)?;
        Ok(self.receiver.write(&server.store, version, message, &server.config.write_limits())?)
    }

    fn bytes(&self) -> usize {
        BASE_COST_BYTES + self.decompressor.capacity_bytes()
    }

    fn recycle(self, server: &Server) {
        let mut pool = POOL.lock();
        let pooled_bytes: usize = pool.iter().chain([&self]).map(Self::bytes).sum();
        if pooled_bytes <= MAX_POOL_BYTES.min(server.config.decoding_bytes()) {
            pool.push(self);
        }
    }
}

pub async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // An older vmagent asks whether it may send zstd.
    if head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "get_vm_proto_version=1")) {
        return "1".into_response();
    }
    let (written, mut response) = match write(server, &head.headers, body).await {
        Ok(outcome) if outcome.refusals.is_empty() => {
            (written(&outcome), StatusCode::NO_CONTENT.into_response())
        }
        Ok(outcome) => {
            (written(&outcome), ApiError::new(Reason::PartlyRefused, outcome.refusals).into_response())
        }
        Err(error) => ([0; 3], error.into_response()),
    };
    response.headers_mut().extend(WRITTEN_HEADERS.into_iter().zip(written.map(Into::into)));
    response
}

fn written(outcome: &Outcome) -> [u64; 3] {
    [outcome.samples, outcome.histograms, outcome.exemplars]
}

async fn write(server: Arc<Server>, headers: &HeaderMap, body: Body) -> Result<Outcome, ApiError> {
    let version = match negotiate(headers) {
        Ok(version) => version,
        Err(error) => {
            body::discard(body);
            return Err(error);
        }
    };
    let config = &server.config;
    let mut received = Vec::new();
    let receiving = body::receive(&server, body, bytes(config.max_body), &mut received).await?;
    let message_bytes = Compressed::inspect(&received, bytes(config.max_decompressed))?.max_bytes();
    // The decoded columns and their log record take about as much again as the message.
    let decoding = server.decoding.wait_for(BASE_COST_BYTES + 2 * message_bytes, config.stall()).await?;
    // A client that leaves cancels this future but not the write, so the shares and the counting go along.
    let work = move || {
        let _held = (receiving, decoding);
        let mut scratch = POOL.lock().pop().unwrap_or_default();
        let result = scratch.write(&server, version, &received);
        scratch.recycle(&server);
        result.inspect(|outcome| {
            server.traffic.written.add(["sample", "histogram", "exemplar"].into_iter().zip(written(outcome)));
            server.traffic.refused.add(outcome.refusals.counts());
        })
    };
    blocking(work).await?
}

/// `Content-Type` alone tells the version. Missing headers mean 1.0 and snappy.
fn negotiate(headers: &HeaderMap) -> Result<Version, ApiError> {
    let unsupported = |message| ApiError::new(Reason::UnsupportedMedia, message);
    if let Some(encoding) = headers.get(header::CONTENT_ENCODING)
        && !["snappy", "zstd"].iter().any(|known| encoding.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
    {
        return Err(unsupported(format!("Content-Encoding {encoding:?} is neither snappy nor zstd")));
    }
    let Some(content_type) = headers.get(header::CONTENT_TYPE) else { return Ok(Version::V1) };
    let media = content_type.to_str().ok().and_then(|text| text.parse::<Mime>().ok());
    let protobuf = media.as_ref().filter(|media| media.essence_str() == "application/x-protobuf");
    match protobuf.map(|media| media.get_param("proto").map(|message| message.as_str())) {
        Some(None | Some("prometheus.WriteRequest")) => Ok(Version::V1),
        Some(Some("io.prometheus.write.v2.Request")) => Ok(Version::V2),
        _ => Err(unsupported(format!(
            "Content-Type {content_type:?} is not application/x-protobuf with \
             proto=prometheus.WriteRequest or proto=io.prometheus.write.v2.Request"
        ))),
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            malformed => Self::new(Reason::Malformed, malformed),
        }
    }
}
