//! Serves IoTDB's Thrift sessions. A connection holds a thread only while one of its requests runs.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use annal_iotdb::{Reply, Request, Session, Work};
use annal_sql::Code;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::warn;

use super::{Lender, count_written, room_to_decode};
use crate::access::{Caller, Grant};
use crate::config::bytes;
use crate::server::budget::Share;
use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, connections};

const BACKLOG: u32 = 1024;
/// The limit on a frame until the password has been shown.
const SMALL_FRAME_BYTES: usize = 64 << 10;
/// This many connections past the limit are told why they are refused. Any more are only closed.
const SPARE_CONNECTIONS: usize = 64;
const PIECE_BYTES: usize = 1 << 20;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // A pool's sessions may idle for days, so only probes can tell that a client's machine is gone.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Once `stopping` changes, idle connections close, and requests have `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    server: Arc<Server>,
    mut stopping: watch::Receiver<()>,
    grace: Duration,
) {
    let (mut tasks, unchanged) = (JoinSet::new(), stopping.clone());
    loop {
        let (stream, peer) = tokio::select! {
            _ = stopping.changed() => break,
            accepted = connections::accept(&listener) => accepted,
        };
        while tasks.try_join_next().is_some() {}
        let place = server.iotdb_connections.take(1);
        if let Err(error) = &place
            && tasks.len() >= server.config.max_iotdb_connections.get().saturating_add(SPARE_CONNECTIONS)
        {
            server.traffic.count_failure(error);
            continue;
        }
        let server = server.as_seen_by(Caller { grant: server.tokens.stranger.clone(), address: Some(peer) });
        let connection = Connection { server, stream, stopping: unchanged.clone(), place };
        tasks.spawn(connection.run());
    }
    drop(listener);
    if timeout(grace, tasks.join_all()).await.is_err() {
        warn!("cutting off the IoTDB calls that are still running");
    }
}

struct Connection {
    /// As the token that opened the session sees it.
    server: Arc<Server>,
    stream: TcpStream,
    stopping: watch::Receiver<()>,
    /// Among the connections that are allowed.
    place: Result<Share, ApiError>,
}

/// A reply, with the grant of the password if the request opened a session.
type Answer = (Reply, Option<Arc<Grant>>);

fn run(session: &mut Session, request: &Request, lender: Lender) -> Answer {
    let reply = session.answer(request, &lender);
    let admitted = lender.finish(reply.error.as_ref());
    (reply, admitted)
}

impl Connection {
    async fn run(mut self) {
        if let Err(error) = self.converse().await {
            self.server.traffic.count_failure(&error);
        }
    }

    async fn converse(&mut self) -> Result<(), ApiError> {
        let (server, mut session) = (self.server.clone(), Session::default());
        while self.wait_for_frame(&mut session).await {
            let start = Instant::now();
            let (request, share) = self.receive(session.is_open()).await?;
            let name = request.name();
            let (reply, admitted) = match self.place.as_ref().map_err(Clone::clone).and(share) {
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
        loop {
            let patience = (!session.is_open()).then(|| Instant::now() + self.server.config.stall());
            let wake = patience.or(session.expire_queries().map(Instant::from_std));
            let mut first = [0];
            tokio::select! {
                           biased;
                           _ = self.stopping.changed() => return false,
            () = self.server.caller.grant.revoked() => return false,
                           peeked = self.stream.peek(&mut first) => return peeked.is_ok_and(|bytes| bytes > 0),
                           () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
                       }
            if !session.is_open() {
                return false;
            }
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
        let (mut message, mut received) = (Vec::new(), 0);
        while received < length {
            let wanted = (length - received).min(PIECE_BYTES);
            message.reserve(wanted);
            let mut piece = (&mut self.stream).take(wanted as u64);
            let read =
                timeout_at(body::deadline(server, start, received), piece.read_buf(&mut message)).await;
            let count =
                read.ok().and_then(Result::ok).filter(|&count| count > 0).ok_or_else(|| cut(received))?;
            received += count;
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
        &self,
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

    async fn client_leaves(&self) {
        if self.stream.peek(&mut [0]).await.is_ok_and(|bytes| bytes > 0) {
            pending().await
        }
    }

    async fn send(&mut self, frame: &[u8]) -> Result<(), ApiError> {
        for piece in frame.chunks(PIECE_BYTES) {
            let sent = timeout(self.server.config.stall(), self.stream.write_all(piece)).await;
            sent.map_err(|_| io::Error::other("an IoTDB client stopped reading its reply"))??;
        }
        Ok(())
    }
}
