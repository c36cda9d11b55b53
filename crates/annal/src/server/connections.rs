//! Accepts HTTP connections, makes room for new ones when all places are taken, and lets their requests finish
//! when the server stops.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, Response, Version, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::budget::{Budget, Share};
use super::descriptors::Descriptors;
use super::lenient::Lenient;
use super::pace::Lanes;
use super::watched::{Activity, Phase, Watched};
use crate::config::Config;
use crate::tls::{Stream, Tls};

/// The wait for a request. Prometheus keeps an idle connection for five minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(6 * 60);
/// The same, while another client waits for the place.
const CROWDED_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const CROWDED_RETRY: Duration = Duration::from_millis(20);
/// Each connection may keep this much, which must hold the longest URL and its headers.
const CONNECTION_BUFFER_BYTES: usize = 128 << 10;
const ACCEPT_RETRY: Duration = Duration::from_secs(1);
const BACKLOG: u32 = 4096;
const USE_HTTPS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 36\r\n\r\n\
    This server speaks TLS: use https.\r\n";

/// What the listeners need, from before the store is open.
pub struct Front {
    pub tls: Tls,
    pub descriptors: Descriptors,
    pub lanes: Arc<Lanes>,
    pub places: Budget,
    stall: Duration,
    /// Whether a connection is waiting for a place.
    is_crowded: AtomicBool,
    starting: Router,
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // A pool's sessions may idle for days, so only probes can tell that a client's machine is gone.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The next connection. It waits out failures, such as a lack of descriptors.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                // This fails only on a connection that is gone already.
                stream.set_nodelay(true).ok();
                return (stream, peer);
            }
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Answers as the server does while it starts, until `ready` is set. After `stop`, requests have `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    front: Arc<Front>,
    ready: Arc<OnceLock<Router>>,
    stop: impl Future<Output = ()>,
    grace: Duration,
) {
    let (mut open, mut stop) = (Vec::<Weak<Activity>>::new(), pin!(stop));
    loop {
        let ((socket, peer), place) = tokio::select! {
            () = &mut stop => break,
            admitted = async { (accept(&listener).await, front.make_room(&mut open).await) } => admitted,
        };
        let activity = Activity::new();
        if open.len() == open.capacity() {
            open.retain(|activity| activity.strong_count() > 0);
            open.reserve(open.len());
        }
        open.push(Arc::downgrade(&activity));
        let connection = Connection { front: front.clone(), ready: ready.clone(), activity, peer };
        tokio::spawn(async move {
            connection.run(socket).await.unwrap_or_else(|error| debug!(%peer, %error, "connection failed"));
            drop(place);
        });
    }
    drop(listener);
    open.iter().filter_map(Weak::upgrade).for_each(|activity| activity.dismissal.notify_one());
    if front.places.wait_for(usize::MAX, grace).await.is_err() {
        warn!("cutting off the requests that are still running");
    }
}

impl Front {
    pub fn new(config: &Config, starting: Router) -> Arc<Self> {
        let descriptors = Descriptors::divide(config);
        Arc::new(Self {
            tls: Tls::new(config.tls_identity.clone()),
            descriptors,
            lanes: Arc::new(Lanes::new(config, descriptors)),
            places: Budget::new(descriptors.http_connections, "at its limit of connections"),
            stall: config.stall(),
            is_crowded: AtomicBool::new(false),
            starting,
        })
    }

    /// Until there is a place, replies end their connections, and those that have idled longest are dismissed.
    async fn make_room(&self, open: &mut Vec<Weak<Activity>>) -> Share {
        let mut place = self.places.take(1);
        loop {
            self.is_crowded.store(place.is_err(), Relaxed);
            if let Ok(place) = place {
                return place;
            }
            let idle = open.iter().enumerate().filter_map(|(index, activity)| {
                let (phase, since) = activity.upgrade()?.phase();
                phase.is_waiting().then_some((since, index))
            });
            if let Some((_, index)) = idle.min().filter(|(since, _)| since.elapsed() >= CROWDED_IDLE_TIMEOUT)
            {
                open.swap_remove(index).upgrade().inspect(|activity| activity.dismissal.notify_one());
            }
            place = self.places.wait_for(1, CROWDED_RETRY).await;
        }
    }
}

struct Connection {
    front: Arc<Front>,
    ready: Arc<OnceLock<Router>>,
    activity: Arc<Activity>,
    peer: SocketAddr,
}

/// Ends a reply's phase when hyper has the last of its body.
struct Replying(Arc<Activity>);

impl Drop for Replying {
    fn drop(&mut self) {
        self.0.enter(Phase::Ending);
    }
}

impl Connection {
    async fn run(&self, socket: TcpStream) -> io::Result<()> {
        let (front, activity) = (&self.front, &self.activity);
        // Without this, a client that never reads would keep what its reply holds.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(front.stall)).ok();
        let stream = tokio::select! {
            biased;
            opened = timeout(front.stall, self.open(socket)) => opened??,
            () = activity.dismissal.notified() => return Ok(()),
        };
        let stream = Lenient::new(Watched::new(stream, activity.clone(), front.lanes.clone(), front.stall));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(CONNECTION_BUFFER_BYTES);
        let service = service_fn(|request| {
            // Not in the future, since hyper reads on before it polls that.
            activity.enter(Phase::Working);
            self.answer(request)
        });
        let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            ended = &mut serving => return ended.map_err(io::Error::other),
            () = activity.dismissal.notified() => serving.as_mut().graceful_shutdown(),
        }
        if activity.phase().0 == Phase::Opening { Ok(()) } else { serving.await.map_err(io::Error::other) }
    }

    async fn open(&self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        let is_text = self.front.tls.is_on() && {
            let mut first = [0];
            socket.peek(&mut first).await?;
            first[0].is_ascii_uppercase()
        };
        if !is_text {
            return self.front.tls.open(socket).await;
        }
        // A TLS alert would reach the user as a few stray bytes.
        let mut socket = socket;
        socket.write_all(USE_HTTPS).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        Err(io::Error::other("the client speaks plain HTTP"))
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<Response<impl Body<Data = Bytes, Error = axum::Error> + use<>>, Infallible> {
        request.extensions_mut().insert(self.peer);
        self.activity.is_unframed.fetch_or(request.version() == Version::HTTP_10, Relaxed);
        let router = self.ready.get().unwrap_or(&self.front.starting).clone();
        let mut response = TowerToHyperService::new(router).call(request).await?;
        if self.front.is_crowded.load(Relaxed) {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        self.activity.enter(Phase::Replying);
        let replying = Replying(self.activity.clone());
        Ok(response.map(|body| body.map_err(move |error| (&replying, error).1)))
    }
}
