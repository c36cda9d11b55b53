//! Takes a write's body through the limits and budgets to a thread that may block.
//!
//! This is the tuned path. Its buffers come from a pool, and a request changes threads once.

use std::sync::Arc;

use annal_wire::compression::{Compressed, Decompressor, Encoding};
use annal_wire::intake::{Outcome, Receiver};
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use parking_lot::Mutex;

use super::error::{ApiError, Reason, blocking};
use super::{Server, body};
use crate::config::bytes;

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

/// The encoding of a body of text, which is gzip or none.
pub fn text_encoding(headers: &HeaderMap) -> Result<Encoding, ApiError> {
    let Some(encoding) = headers.get(header::CONTENT_ENCODING) else { return Ok(Encoding::Identity) };
    match &*encoding.as_bytes().to_ascii_lowercase() {
        b"" | b"identity" => Ok(Encoding::Identity),
        b"gzip" | b"x-gzip" => Ok(Encoding::Gzip),
        _ => {
            Err(ApiError::new(Reason::UnsupportedMedia, format!("Content-Encoding {encoding:?} is not gzip")))
        }
    }
}

/// Receives `body` and has `write` store it, decompressed. That may take `growth` times its length in memory,
/// the message included.
pub async fn write<T: Send + 'static>(
    server: Arc<Server>,
    body: Body,
    encoding: Encoding,
    growth: usize,
    write: impl FnOnce(&Server, &mut Receiver, &[u8]) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let (config, mut received) = (&server.config, Vec::new());
    let receiving = body::receive(&server, body, bytes(config.max_body), &mut received).await?;
    let limit_bytes = bytes(config.max_decompressed);
    let message_bytes = Compressed::encoded(encoding, &received, limit_bytes)?.max_bytes();
    let decoding = server.decoding.wait_for(BASE_COST_BYTES + growth * message_bytes, config.stall()).await?;
    // A client that leaves cancels this future but not the write, so the shares go along.
    let work = move || {
        let _held = (receiving, decoding);
        let compressed = Compressed::encoded(encoding, &received, limit_bytes)?;
        let mut scratch = POOL.lock().pop().unwrap_or_default();
        let message = scratch.decompressor.decompress(compressed).map_err(ApiError::from);
        let result = message.and_then(|message| write(&server, &mut scratch.receiver, message));
        scratch.recycle(&server);
        result
    };
    blocking(work).await?
}

/// Counts a write. It is called where the write is done, which outlasts a client that leaves.
pub fn count(server: &Server, outcome: &Outcome) {
    let written =
        [("sample", outcome.samples), ("histogram", outcome.histograms), ("exemplar", outcome.exemplars)];
    server.traffic.written.add(written);
    server.traffic.refused.add(outcome.refusals.counts());
}

/// [Counts](count) a write, and gives its reply.
pub fn acknowledge(server: &Server, outcome: Outcome) -> Result<StatusCode, ApiError> {
    count(server, &outcome);
    if outcome.refusals.is_empty() {
        Ok(StatusCode::NO_CONTENT)
    } else {
        Err(ApiError::new(Reason::PartlyRefused, outcome.refusals))
    }
}
