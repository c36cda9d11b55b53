//! Accepts HTTP connections, and lets their requests finish when the server stops.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::lenient::Lenient;

/// The wait for a request's headers. Prometheus keeps an idle connection for five minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(6 * 60);
/// Each connection may keep this much, which must hold the longest URL and its headers.
const CONNECTION_BUFFER_BYTES: usize = 128 << 10;
const ACCEPT_RETRY: Duration = Duration::from_secs(1);

/// Answers with `starting` until `ready` is set. A reply may go unread for `stall`. After `stop`, requests have
/// `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    starting: Router,
    ready: Arc<OnceLock<Router>>,
    stall: Duration,
    stop: impl Future<Output = ()>,
    grace: Duration,
) {
    let service = |peer: SocketAddr| {
        let (ready, starting) = (ready.clone(), starting.clone());
        service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer);
            TowerToHyperService::new(ready.get().unwrap_or(&starting).clone()).call(request)
        })
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(CONNECTION_BUFFER_BYTES);
    let (connections, mut stop) = (GracefulShutdown::new(), pin!(stop));
    loop {
        let (stream, peer) = tokio::select! {
            () = &mut stop => break,
            accepted = accept(&listener) => accepted,
        };
        // Without this, a client that never reads would keep what its reply holds.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(stall)).ok();
        let connection =
            connections.watch(http.serve_connection(TokioIo::new(Lenient::new(stream)), service(peer)));
        tokio::spawn(async move {
            connection.await.unwrap_or_else(|error| debug!(%peer, %error, "connection failed"));
        });
    }
    drop(listener);
    if timeout(grace, connections.shutdown()).await.is_err() {
        warn!("cutting off the requests that are still running");
    }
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
