//! A reply that blocking code writes while the client reads it.
//!
//! Invariants:
//! - A failure within the first megabyte becomes a status. A later one, or a panic, breaks the connection
//!   before the body's end, so that no client takes a part for the whole.
//! - The writer runs only a bounded way ahead of the client, and fails if that has left or stalled.

use std::io::{self, Write};
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::Server;
use super::budget::Share;
use super::error::{ApiError, Reason};
use super::pace::{Lanes, Pace};

const HELD_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 256 << 10;
const PARTS_AHEAD: usize = 4;
/// A read that has waited this long for its client in all gives its turn to another.
const TURN_PATIENCE: Duration = Duration::from_millis(250);

enum Part {
    /// Only the first part has headers.
    Bytes {
        headers: HeaderMap,
        bytes: Bytes,
        is_last: bool,
    },
    Failed(ApiError),
}

pub struct ReplyWriter {
    /// For a body that has a place for them.
    pub warnings: Vec<String>,
    headers: HeaderMap,
    buffer: Vec<u8>,
    /// How much is gathered before it is sent.
    full_bytes: usize,
    has_begun: bool,
    parts: mpsc::Sender<Part>,
    stall: Duration,
    network: Handle,
    /// A turn, or places in the slow lanes. Empty once the work is done.
    turn: Vec<Share>,
    answer_bytes: usize,
    /// How much longer it may wait for the client on a turn. `None` once it has stepped aside.
    patience: Option<Duration>,
    pace: Pace,
    lanes: Arc<Lanes>,
    client_left: Arc<AtomicBool>,
}

/// The connection's end of a reply, which is dropped when the client leaves.
struct Receiver {
    parts: mpsc::Receiver<Part>,
    client_left: Arc<AtomicBool>,
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.client_left.store(true, Relaxed);
    }
}

/// Waits for a turn to read, runs `produce` on a blocking thread, and returns the 200 that it writes.
pub async fn reply(
    server: Arc<Server>,
    produce: impl FnOnce(&Server, &mut ReplyWriter) -> Result<(), ApiError> + Send + 'static,
) -> Result<Response, ApiError> {
    let turn = server.reading.wait_for(1, server.config.stall()).await?;
    let (mut writer, mut receiver) = ReplyWriter::new(&server, turn, HELD_BYTES);
    server.readers.clone().spawn_blocking(move || {
        let end = match produce(&server, &mut writer) {
            Ok(()) => writer.take_part(true),
            Err(error) if writer.has_begun || writer.parts.is_closed() => {
                return server.traffic.count_failure(&error);
            }
            Err(error) => Part::Failed(error),
        };
        writer.turn.clear();
        writer.send(end).unwrap_or_else(|error| server.traffic.count_failure(&error.into()));
    });
    let (headers, first) = match receiver.parts.recv().await {
        Some(Part::Bytes { headers, bytes, is_last: false }) => (headers, bytes),
        Some(Part::Bytes { headers, bytes, .. }) => return Ok((headers, bytes).into_response()),
        Some(Part::Failed(error)) => return Err(error),
        None => return Err(ApiError::panicked()),
    };
    let rest = stream::unfold(Some(receiver), async |receiver| {
        let mut receiver = receiver?;
        Some(match receiver.parts.recv().await {
            Some(Part::Bytes { bytes, is_last, .. }) => (Ok(bytes), (!is_last).then_some(receiver)),
            Some(Part::Failed(_)) | None => (Err(io::Error::other("the reply failed midway")), None),
        })
    });
    Ok((headers, Body::from_stream(stream::iter([Ok(first)]).chain(rest))).into_response())
}

/// Like [`reply`], for one that is quick, cannot be cancelled, and holds all that it writes in memory anyway.
/// It runs on this thread, since waking another takes as long as the work.
pub fn reply_at_once(
    server: &Server,
    turn: Share,
    produce: impl FnOnce(&Server, &mut ReplyWriter) -> Result<(), ApiError>,
) -> Result<Response, ApiError> {
    let (mut writer, _receiver) = ReplyWriter::new(server, turn, usize::MAX);
    block_in_place(|| produce(server, &mut writer))?;
    Ok((writer.headers, writer.buffer).into_response())
}

impl ReplyWriter {
    fn new(server: &Server, turn: Share, held_bytes: usize) -> (Self, Receiver) {
        let (sender, parts) = mpsc::channel(PARTS_AHEAD);
        let receiver = Receiver { parts, client_left: Arc::default() };
        let writer = Self {
            warnings: server.warnings.clone(),
            headers: HeaderMap::new(),
            buffer: Vec::new(),
            full_bytes: held_bytes,
            has_begun: false,
            parts: sender,
            stall: server.config.stall(),
            network: Handle::current(),
            turn: vec![turn],
            answer_bytes: 0,
            patience: Some(TURN_PATIENCE),
            pace: Pace::default(),
            lanes: server.front.lanes.clone(),
            client_left: receiver.client_left.clone(),
        };
        (writer, receiver)
    }

    /// Sets a header, whose name must be in lower case, before the body is written.
    pub fn set_header(&mut self, name: &'static str, value: &'static str) {
        assert!(!self.has_begun, "the headers have been sent");
        self.headers.insert(name, HeaderValue::from_static(value));
    }

    /// Says how much of the memory for queries stays taken until the reply is written.
    pub fn holds(&mut self, answer_bytes: usize) {
        self.answer_bytes = answer_bytes;
    }

    /// Set once nobody waits for the reply.
    pub fn client_left(&self) -> &AtomicBool {
        &self.client_left
    }

    /// Like [`Self::client_left`], for one who also writes meanwhile.
    pub fn shared_client_left(&self) -> Arc<AtomicBool> {
        self.client_left.clone()
    }

    /// Stops holding the reply back. A failure after this may not become a status.
    pub fn begin(&mut self) {
        self.full_bytes = PART_BYTES / 8;
    }

    /// Writes `bytes`, without a copy if they are many or nothing is waiting to be sent.
    pub fn write_owned(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        if self.has_begun && !self.buffer.is_empty() && bytes.len() >= self.full_bytes {
            let part = self.take_part(false);
            self.send(part)?;
        }
        if self.buffer.is_empty() {
            self.buffer = bytes;
        } else {
            self.buffer.extend_from_slice(&bytes);
        }
        self.send_if_full()
    }

    fn send_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < self.full_bytes {
            return Ok(());
        }
        (self.has_begun, self.full_bytes) = (true, self.full_bytes.min(PART_BYTES / 2));
        let part = self.take_part(false);
        self.send(part)
    }

    fn take_part(&mut self, is_last: bool) -> Part {
        Part::Bytes { headers: take(&mut self.headers), bytes: take(&mut self.buffer).into(), is_last }
    }

    fn send(&mut self, part: Part) -> io::Result<()> {
        let Self { parts, stall, turn, answer_bytes, patience, pace, lanes, .. } = self;
        if let Part::Bytes { bytes, .. } = &part {
            pace.moved(bytes.len());
        }
        let sent = self.network.block_on(async {
            let (start, mut sending) = (Instant::now(), pin!(parts.send_timeout(part, *stall)));
            let Some(left) = patience.filter(|_| !turn.is_empty()) else { return Ok(sending.await) };
            let early = timeout(left, &mut sending).await;
            *patience = Some(left.saturating_sub(start.elapsed()));
            let mut step_aside = || {
                (*turn, *patience) = (vec![lanes.reads.take(1)?, lanes.answers.take(*answer_bytes)?], None);
                Ok(())
            };
            match early {
                Ok(sent) => Ok(sent),
                Err(_) if step_aside().is_ok() => Ok(sending.await),
                Err(_) => pace.wait(sending, step_aside).await,
            }
        });
        let sent = sent.map_err(io::Error::other)?;
        sent.map_err(|_| io::Error::new(io::ErrorKind::BrokenPipe, "the client stopped reading the reply"))
    }
}

impl Write for ReplyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PART_BYTES);
        self.buffer.extend_from_slice(&bytes[..taken]);
        self.send_if_full().map(|()| taken)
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
