//! Serves IoTDB's Thrift sessions. A connection holds a thread only while one of its requests runs.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use annal_iotdb::{Reply, Request, Session, Work};
use annal_sql::Code;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::warn;

use super::{Lender, count_written, room_to_decode};
use crate::access::{Caller, Grant};
use crate::config::bytes;
use crate::server::budget::Share;
use crate::server::descriptors::SPARE_IOTDB_CONNECTIONS;
use crate::server::error::{ApiError, Reason};
use crate::server::pace::Pace;
use crate::server::{Server, body, connections};
use crate::tls::Stream;

/// The limit on a frame until the password has been shown.
const SMALL_FRAME_BYTES: usize = 64 << 10;
const PIECE_BYTES: usize = 1 << 20;

/// Once `stopping` changes, idle connections close, and requests have `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    server: Arc<Server>,
    mut stopping: watch::Receiver<()>,
    grace: Duration,
) {
    let (mut tasks, unchanged) = (JoinSet::new(), stopping.clone());
    // The connections that have yet to send a whole frame, oldest first.
    let mut newcomers = VecDeque::<(Weak<()>, AbortHandle)>::new();
    loop {
        let (socket, peer) = tokio::select! {
            _ = stopping.changed() => break,
            accepted = connections::accept(&listener) => accepted,
        };
        while tasks.try_join_next().is_some() {}
        newcomers.retain(|(mark, _)| mark.strong_count() > 0);
        if tasks.len() >= server.front.descriptors.iotdb_connections + SPARE_IOTDB_CONNECTIONS {
            server
                .traffic
                .count_failure(&ApiError::new(Reason::Overloaded, "too many IoTDB connections are opening"));
            let Some((_, oldest)) = newcomers.pop_front() else { continue };
            oldest.abort();
            tasks.join_next().await;
        }
        let server = server.as_seen_by(Caller { grant: server.tokens.stranger.clone(), address: Some(peer) });
        let mark = Arc::new(());
        newcomers
            .push_back((Arc::downgrade(&mark), tasks.spawn(attend(server, socket, unchanged.clone(), mark))));
    }
    drop(listener);
    if timeout(grace, tasks.join_all()).await.is_err() {
        warn!("cutting off the IoTDB calls that are still running");
    }
}

async fn attend(server: Arc<Server>, socket: TcpStream, mut stopping: watch::Receiver<()>, mark: Arc<()>) {
    let opened = tokio::select! {
        _ = stopping.changed() => return,
        opened = timeout(server.config.stall(), server.front.tls.open(socket)) => opened,
    };
    let outcome = match opened.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(stream) => {
            let mut connection =
                Connection { server: server.clone(), stream: BufReader::new(stream), stopping };
            connection.converse(Some(mark)).await
        }
        Err(cause) => {
            Err(ApiError::new(Reason::Malformed, format!("an IoTDB client's TLS handshake failed: {cause}")))
        }
    };
    outcome.unwrap_or_else(|error| server.traffic.count_failure(&error));
}

struct Connection {
    /// As the token that opened the session sees it.
    server: Arc<Server>,
    stream: BufReader<Box<dyn Stream>>,
    stopping: watch::Receiver<()>,
}

/// A reply, with the grant of the password if the request opened a session.
type Answer = (Reply, Option<Arc<Grant>>);

fn run(session: &mut Session, request: &Request, lender: Lender) -> Answer {
    let reply = session.answer(request, &lender);
    let admitted = lender.finish(reply.error.as_ref());
    (reply, admitted)
}

impl Connection {
    /// It takes a place among the connections only with its first frame, so that silent ones keep nobody out.
    async fn converse(&mut self, mut newcomer: Option<Arc<()>>) -> Result<(), ApiError> {
        let (server, mut session, mut place) = (self.server.clone(), Session::default(), None);
        while self.wait_for_frame(&mut session).await {
            let start = Instant::now();
            let (request, share) = self.receive(session.is_open()).await?;
            drop(newcomer.take());
            let (name, place) =
                (request.name(), place.get_or_insert_with(|| server.iotdb_connections.take(1)));
            let (reply, admitted) = match place.as_ref().map_err(Clone::clone).and(share) {
                Ok(share) => self.answer(&mut session, request, share).await?,
                Err(error) => (request.refuse(error.into()), None),
            };
            if let Some(grant) = admitted {
                self.server = server.as_seen_by(Caller { grant, ..server.caller });
            }
            server.traffic.iotdb_calls.add([(name, 1)]);
            server.traffic.iotdb_nanos.add(start.elapsed().as_nanos() as u64);
            reply.error.into_iter().for_each(|error| server.traffic.count_failure(&error.into()));
            self.send(&reply.frame).await?;
            if !session.is_open() {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether one has begun to arrive. Only an open session may idle.
    async fn wait_for_frame(&mut self, session: &mut Session) -> bool {
        let (slow_at, mut in_lane) = (Instant::now() + Pace::default().credit, None);
        loop {
            let patience = (!session.is_open()).then(|| Instant::now() + self.server.config.stall());
            let expiry = session.expire_queries().map(Instant::from_std);
            let wake = patience.or(expiry.map(|expiry| if in_lane.is_none() { slow_at } else { expiry }));

            tokio::select! {
                biased;
                _ = self.stopping.changed() => return false,
                () = self.server.caller.grant.revoked() => return false,
                peeked = self.stream.fill_buf() => return peeked.is_ok_and(|bytes| !bytes.is_empty()),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            if !session.is_open() {
                return false;
            }
            drop(in_lane.take());
            in_lane = self
                .server
                .front
                .lanes
                .answers
                .take(session.memory_bytes())
                .inspect_err(|_| session.close_queries())
                .ok();
        }
    }

    /// Gives the request with its share of the memory for bodies. One that is refused a share has been read to its
    /// end and thrown away, apart from its start, so the connection can go on.
    async fn receive(&mut self, is_trusted: bool) -> Result<(Request, Result<Share, ApiError>), ApiError> {
        let (server, start) = (&self.server, Instant::now());
        let cut = |bytes| {
            ApiError::new(Reason::Stalled, format!("a Thrift frame stalled or ended after {bytes} bytes"))
        };
        let length = timeout(server.config.stall(), self.stream.read_u32()).await;
        let length = length.ok().and_then(Result::ok).ok_or_else(|| cut(0))? as usize;
        let limit = if is_trusted { bytes(server.config.max_body) } else { SMALL_FRAME_BYTES };
        let too_large = || {
            ApiError::new(
                Reason::TooLarge,
                format!("a Thrift frame of {length} bytes is over the limit of {limit}"),
            )
        };
        let mut share = match length <= limit {
            true => server.receiving.take(0),
            false if is_trusted => Err(too_large()),
            false => return Err(too_large()),
        };
        let (mut message, mut received, mut pace) = (Vec::new(), 0, Pace::default());
        while received < length {
            let wanted = (length - received).min(PIECE_BYTES);
            message.reserve(wanted);
            let mut piece = (&mut self.stream).take(wanted as u64);
            let read = timeout_at(body::deadline(server, start, received), piece.read_buf(&mut message));
            let held_bytes = share.as_ref().map_or(0, Share::num_permits);
            let read = pace.wait(read, || server.front.lanes.bodies.take(held_bytes)).await?;
            let count =
                read.ok().and_then(Result::ok).filter(|&count| count > 0).ok_or_else(|| cut(received))?;
            received += count;
            pace.moved(count);
            share = share.and_then(|mut share| {
                server.receiving.take(count).map(|more| share.merge(more)).map(|()| share)
            });
            if share.is_err() {
                message.truncate(SMALL_FRAME_BYTES);
            }
        }
        Ok((Request::new(message)?, share))
    }

    /// Fails only if the request met a bug, which takes the session with it.
    async fn answer(
        &mut self,
        session: &mut Session,
        request: Request,
        received: Share,
    ) -> Result<Answer, ApiError> {
        let (server, cancelled) = (self.server.clone(), Arc::new(AtomicBool::new(false)));
        let threads = match request.work() {
            Work::Light if received.num_permits() <= SMALL_FRAME_BYTES => {
                return Ok(run(session, &request, Lender::new(&server, &cancelled)));
            }
            _ if !session.is_open() => {
                return Ok((request.refuse(Code::NoSession.because("open a session first")), None));
            }
            Work::Read => server.readers.clone(),
            Work::Light | Work::Write => Handle::current(),
        };
        let server = server.caught_up().await;
        let admission = async {
            let turn =
                server.reading.wait_for((request.work() == Work::Read).into(), server.config.stall()).await?;
            Ok::<_, ApiError>((turn, room_to_decode(&server, received.num_permits()).await?))
        };
        let shares = match admission.await {
            Ok(shares) => (received, shares),
            Err(error) => return Ok((request.refuse(error.into()), None)),
        };
        let (mut lent, flag) = (std::mem::take(session), cancelled.clone());
        let mut work = threads.spawn_blocking(move || {
            let answer = run(&mut lent, &request, Lender::new(&server, &flag));
            count_written(&server, &answer.0.written);
            drop(shares);
            (lent, answer)
        });
        let done = tokio::select! {
            biased;
            done = &mut work => done,
            () = self.client_leaves() => {
                cancelled.store(true, Relaxed);
                work.await
            }
        };
        let answer;
        (*session, answer) = done.map_err(|_| ApiError::panicked())?;
        Ok(answer)
    }

    async fn client_leaves(&mut self) {
        if self.stream.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
            pending().await
        }
    }

    async fn send(&mut self, frame: &[u8]) -> Result<(), ApiError> {
        for piece in frame.chunks(PIECE_BYTES) {
            let stream = &mut self.stream;
            let sent = timeout(self.server.config.stall(), async {
                stream.write_all(piece).await?;
                stream.flush().await
            })
            .await;
            sent.map_err(|_| io::Error::other("an IoTDB client stopped reading its reply"))??;
        }
        Ok(())
    }
}
