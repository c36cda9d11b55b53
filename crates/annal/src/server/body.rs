//! Receives a request's body within limits of size, memory and time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::Server;
use super::budget::Share;
use super::error::{ApiError, Reason};

/// A body that trickles in more slowly than this has stalled too.
const MIN_BYTES_PER_SECOND: u64 = 1024;
const MAX_RESERVED_BYTES: u64 = 1 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// Puts `body` in `buffer`, and returns its share of the memory for bodies.
/// That is taken as bytes arrive, so announcing a large body holds nothing.
pub async fn receive(
    server: &Server,
    mut body: Body,
    limit_bytes: usize,
    buffer: &mut Vec<u8>,
) -> Result<Share, ApiError> {
    let received = fill(server, &mut body, limit_bytes, buffer).await;
    received.inspect_err(|_| discard(body))
}

async fn fill(
    server: &Server,
    body: &mut Body,
    limit_bytes: usize,
    buffer: &mut Vec<u8>,
) -> Result<Share, ApiError> {
    let too_large =
        || ApiError::new(Reason::TooLarge, format!("the body is over the limit of {limit_bytes} bytes"));
    if body.size_hint().lower() > limit_bytes as u64 {
        return Err(too_large());
    }
    buffer.clear();
    // Room that is not written to takes no memory.
    buffer.reserve_exact(body.size_hint().lower().min(MAX_RESERVED_BYTES) as usize);
    let (start, mut share) = (Instant::now(), server.receiving.take(0)?);
    loop {
        let frame = timeout_at(deadline(server, start, buffer.len()), body.frame()).await;
        let stalled =
            |_| ApiError::new(Reason::Stalled, format!("the body stalled after {} bytes", buffer.len()));
        let Some(frame) = frame.map_err(stalled)? else { return Ok(share) };
        let frame =
            frame.map_err(|error| ApiError::new(Reason::Malformed, format!("broken body: {error}")))?;
        let Some(bytes) = frame.data_ref() else { continue };
        if buffer.len() + bytes.len() > limit_bytes {
            return Err(too_large());
        }
        share.merge(server.receiving.take(bytes.len())?);
        buffer.extend_from_slice(bytes);
    }
}

/// Gives back what a request's head says, with its body. If the head is refused, the body is discarded.
pub fn unless_refused<T>(head: Result<T, ApiError>, body: Body) -> Result<(T, Body), ApiError> {
    match head {
        Ok(head) => Ok((head, body)),
        Err(error) => {
            discard(body);
            Err(error)
        }
    }
}

/// When a body that began at `start` has stalled, unless more of it comes.
pub fn deadline(server: &Server, start: Instant, received_bytes: usize) -> Instant {
    let on_pace = start + Duration::from_secs(received_bytes as u64 / MIN_BYTES_PER_SECOND);
    on_pace.min(Instant::now()) + server.config.stall()
}

/// Reads on for a while. A client that is still sending would otherwise see a reset, not its refusal.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
