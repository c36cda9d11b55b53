//! A reply that blocking code writes while the client reads it.
//!
//! Invariants:
//! - A failure within the first megabyte becomes a status. A later one, or a panic, breaks the connection
//!   before the body's end, so that no client takes a part for the whole.
//! - The writer runs only a bounded way ahead of the client, and fails if that has left or stalled.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::Server;
use super::error::{ApiError, Reason};

const HELD_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 256 << 10;
const PARTS_AHEAD: usize = 4;

enum Part {
    More(Bytes),
    Last(Bytes),
    Failed(ApiError),
}

pub struct ReplyWriter {
    buffer: Vec<u8>,
    has_begun: bool,
    parts: mpsc::Sender<Part>,
    stall: Duration,
}

/// Waits for a turn to read, runs `produce` on a blocking thread, and returns the body that it writes.
pub async fn reply(
    server: Arc<Server>,
    produce: impl FnOnce(&Server, &mut ReplyWriter) -> Result<(), ApiError> + Send + 'static,
) -> Result<Body, ApiError> {
    let stall = server.config.stall();
    let turn = server.reading.wait_for(1, stall).await?;
    let (parts, mut receiver) = mpsc::channel(PARTS_AHEAD);
    tokio::task::spawn_blocking(move || {
        let mut writer = ReplyWriter { buffer: Vec::new(), has_begun: false, parts, stall };
        let end = match produce(&server, &mut writer) {
            Ok(()) => Part::Last(std::mem::take(&mut writer.buffer).into()),
            Err(error) if writer.has_begun => return server.traffic.count_failure(&error),
            Err(error) => Part::Failed(error),
        };
        drop(turn);
        writer.send(end).unwrap_or_else(|error| server.traffic.count_failure(&error.into()));
    });
    let first = match receiver.recv().await {
        Some(Part::More(first)) => first,
        Some(Part::Last(whole)) => return Ok(whole.into()),
        Some(Part::Failed(error)) => return Err(error),
        None => return Err(ApiError::panicked()),
    };
    let rest = stream::unfold(Some(receiver), async |receiver| {
        let mut receiver = receiver?;
        Some(match receiver.recv().await {
            Some(Part::More(bytes)) => (Ok(bytes), Some(receiver)),
            Some(Part::Last(bytes)) => (Ok(bytes), None),
            Some(Part::Failed(_)) | None => (Err(io::Error::other("the reply failed midway")), None),
        })
    });
    Ok(Body::from_stream(stream::StreamExt::chain(stream::iter([Ok(first)]), rest)))
}

impl ReplyWriter {
    fn send(&self, part: Part) -> io::Result<()> {
        let sent = Handle::current().block_on(self.parts.send_timeout(part, self.stall));
        sent.map_err(|_| io::Error::new(io::ErrorKind::BrokenPipe, "the client stopped reading the reply"))
    }
}

impl Write for ReplyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full_bytes = if self.has_begun { PART_BYTES } else { HELD_BYTES };
        let taken = bytes.len().min(full_bytes - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        if self.buffer.len() == full_bytes {
            self.has_begun = true;
            let part = std::mem::replace(&mut self.buffer, Vec::with_capacity(PART_BYTES));
            self.send(Part::More(part.into()))?;
        }
        Ok(taken)
    }

    /// Does nothing: a reply that began early could no longer fail with a status.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For the errors of a [`ReplyWriter`].
impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        Self::new(Reason::Stalled, error)
    }
}
