//! An HTTP connection's stream, watched for clients that stall, read slowly, or close only their own half.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::budget::Share;
use super::pace::{Lanes, Pace};
use crate::tls::Stream;

/// A client that has closed its half may be waiting for the reply, or may have left: nothing tells until a write
/// fails. It is taken to have left once the reply has stood still for this long.
const LINGER: Duration = Duration::from_secs(2);
/// About what a reply holds while the client is awaited.
const REPLY_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Between requests.
    Quiet,
    /// A handshake, or the head of a request, has begun to come.
    Opening,
    /// A route has the request.
    Working,
    /// The reply has begun, and its end has yet to be handed over.
    Replying,
    /// Only the end of the reply has yet to be sent.
    Ending,
}

impl Phase {
    /// Whether no request is in progress.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Quiet | Self::Opening)
    }
}

/// What a connection is doing, and since when.
pub struct Activity {
    phase: Mutex<(Phase, Instant)>,
    /// Asks it to close.
    pub dismissal: Notify,
    /// Set by a request in HTTP/1.0, such as nginx sends by default, whose reply may end only with the connection.
    pub is_unframed: AtomicBool,
}

impl Activity {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            phase: Mutex::new((Phase::Quiet, Instant::now())),
            dismissal: Notify::new(),
            is_unframed: false.into(),
        })
    }

    pub fn phase(&self) -> (Phase, Instant) {
        *self.phase.lock()
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.lock() = (phase, Instant::now());
    }
}

type Timer = Pin<Box<Sleep>>;

pub struct Watched {
    stream: Box<dyn Stream>,
    activity: Arc<Activity>,
    lanes: Arc<Lanes>,
    stall: Duration,
    /// Runs out when a head has taken too long.
    head_timer: Option<Timer>,
    /// Set once the client has closed its half.
    linger: Option<Timer>,
    pace: Pace,
    blocked: Option<Blocked>,
}

/// A write that the client does not take.
struct Blocked {
    since: Instant,
    until_slow: Timer,
    in_lanes: Option<[Share; 2]>,
}

impl Watched {
    pub fn new(stream: Box<dyn Stream>, activity: Arc<Activity>, lanes: Arc<Lanes>, stall: Duration) -> Self {
        let (head_timer, linger, pace, blocked) = Default::default();
        Self { stream, activity, lanes, stall, head_timer, linger, pace, blocked }
    }

    /// Holds the end of the stream back from hyper, which would drop the request at once.
    fn poll_end(&mut self, task: &mut Context) -> Poll<io::Result<()>> {
        let linger = self.linger.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let is_busy = !self.activity.phase().0.is_waiting();
        if self.blocked.is_some() || (is_busy && linger.as_mut().poll(task).is_pending()) {
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    /// Has any close but a shutdown reset the connection, so that a broken reply does not pass for a whole one.
    fn reset_at_close(&self, resets: bool) {
        // This fails only on a connection that is gone already.
        SockRef::from(self.stream.socket()).set_linger(resets.then_some(Duration::ZERO)).ok();
    }

    fn paced(&mut self, task: &mut Context, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if self.activity.is_unframed.load(Relaxed) {
            self.reset_at_close(true);
        }
        let Poll::Ready(written) = written else {
            let blocked = self.blocked.get_or_insert_with(|| Blocked {
                since: Instant::now(),
                until_slow: Box::pin(sleep(self.pace.credit)),
                in_lanes: None,
            });
            if blocked.in_lanes.is_none() && blocked.until_slow.as_mut().poll(task).is_ready() {
                let entered = self
                    .lanes
                    .connections
                    .take(1)
                    .and_then(|it| Ok([it, self.lanes.replies.take(REPLY_BYTES)?]));
                blocked.in_lanes = Some(entered.map_err(io::Error::other)?);
            }
            return Poll::Pending;
        };
        let (bytes, blocked) = (written?, self.blocked.take());
        blocked.iter().for_each(|blocked| self.pace.waited(blocked.since.elapsed()));
        self.pace.moved(bytes);
        if let Some(linger) = self.linger.as_mut().filter(|_| bytes > 0 || blocked.is_some()) {
            linger.as_mut().reset(Instant::now() + LINGER);
            // The read that was held back may be due now.
            task.waker().wake_by_ref();
        }
        Poll::Ready(Ok(bytes))
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (before, (phase, since)) = (out.filled().len(), self.activity.phase());
        match Pin::new(&mut self.stream).poll_read(task, out) {
            Poll::Ready(Ok(())) if out.filled().len() > before => {
                if phase == Phase::Quiet {
                    self.activity.enter(Phase::Opening);
                    self.head_timer = None;
                }
                Poll::Ready(Ok(()))
            }
            // Many clients end without TLS's farewell. HTTP's own lengths tell whether a request is whole.
            Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Poll::Ready(Err(error))
            }
            Poll::Ready(_) => self.poll_end(task),
            Poll::Pending if phase == Phase::Opening => {
                let deadline = since + self.stall;
                ready!(
                    self.head_timer
                        .get_or_insert_with(|| Box::pin(sleep_until(deadline)))
                        .as_mut()
                        .poll(task)
                );
                Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the head of a request stalled")))
            }
            Poll::Pending => Poll::Pending,
        }
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(task, bytes);
        self.paced(task, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(task, parts);
        self.paced(task, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(task).map_ok(|()| 0);
        ready!(self.paced(task, flushed))?;
        if self.activity.phase().0 == Phase::Ending {
            self.activity.enter(Phase::Quiet);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        if self.activity.is_unframed.swap(false, Relaxed) {
            self.reset_at_close(false);
        }
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
