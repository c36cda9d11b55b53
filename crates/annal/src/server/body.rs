//! Receives a request's body within limits of size, memory and time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::Server;
use super::budget::Share;
use super::error::{ApiError, Reason};
use super::pace::{Lanes, Pace};

/// A body that trickles in more slowly than this has stalled too.
const MIN_BYTES_PER_SECOND: u64 = 1024;
const MAX_RESERVED_BYTES: u64 = 1 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// A body that must keep coming. Dropping it discards the rest.
pub struct Paced {
    body: Body,
    lanes: Arc<Lanes>,
    pace: Pace,
    stall: Duration,
    start: Instant,
    received_bytes: u64,
}

impl Paced {
    pub fn new(server: &Server, body: Body) -> Self {
        Self {
            body,
            lanes: server.front.lanes.clone(),
            pace: Pace::default(),
            stall: server.config.stall(),
            start: Instant::now(),
            received_bytes: 0,
        }
    }

    /// The next bytes, or `None` at the end. If they are slow to come, it enters lanes for what the caller holds.
    pub async fn next<Held>(
        &mut self,
        enter_lanes: impl FnOnce(&Lanes) -> Result<Held, ApiError>,
    ) -> Result<Option<Bytes>, ApiError> {
        let received_bytes = self.received_bytes;
        let stalled =
            |_| ApiError::new(Reason::Stalled, format!("the body stalled after {received_bytes} bytes"));

        let frame = timeout_at(deadline_given(self.stall, self.start, received_bytes), self.body.frame());
        let enter_lanes = || Ok((self.lanes.connections.take(1)?, enter_lanes(&self.lanes)?));
        let Some(frame) = self.pace.wait(frame, enter_lanes).await?.map_err(stalled)? else {
            return Ok(None);
        };
        let frame =
            frame.map_err(|error| ApiError::new(Reason::Malformed, format!("broken body: {error}")))?;
        let bytes = frame.into_data().unwrap_or_default();
        self.received_bytes += bytes.len() as u64;
        self.pace.moved(bytes.len());
        Ok(Some(bytes))
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        discard(std::mem::take(&mut self.body));
    }
}

/// Puts `body` in `buffer`, and returns its share of the memory for bodies.
/// That is taken as bytes arrive, so announcing a large body holds nothing.
pub async fn receive(
    server: &Server,
    body: Body,
    limit_bytes: usize,
    buffer: &mut Vec<u8>,
) -> Result<Share, ApiError> {
    let too_large =
        || ApiError::new(Reason::TooLarge, format!("the body is over the limit of {limit_bytes} bytes"));
    let announced_bytes = body.size_hint().lower();
    let mut body = Paced::new(server, body);
    if announced_bytes > limit_bytes as u64 {
        return Err(too_large());
    }
    buffer.clear();
    // Room that is not written to takes no memory.
    buffer.reserve_exact(announced_bytes.min(MAX_RESERVED_BYTES) as usize);
    let mut share = server.receiving.take(0)?;
    while let Some(bytes) = body.next(|lanes| lanes.bodies.take(buffer.len())).await? {
        if buffer.len() + bytes.len() > limit_bytes {
            return Err(too_large());
        }
        share.merge(server.receiving.take(bytes.len())?);
        buffer.extend_from_slice(&bytes);
    }
    Ok(share)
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
    deadline_given(server.config.stall(), start, received_bytes as u64)
}

fn deadline_given(stall: Duration, start: Instant, received_bytes: u64) -> Instant {
    let on_pace = start + Duration::from_secs(received_bytes / MIN_BYTES_PER_SECOND);
    on_pace.min(Instant::now()) + stall
}

/// Reads on for a while. A client that is still sending would otherwise see a reset, not its refusal.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}
