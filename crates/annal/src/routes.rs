//! Every route, and the one gate that all requests pass.

mod admin;
mod asked;
mod history;
mod influx;
pub mod iotdb;
mod live;
mod metrics;
pub mod objects;
mod points;
pub mod prometheus;
mod remote_read;
mod remote_write;
mod stats;
mod tree;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, access, body};

pub const STATS: &str = "/api/v1/status/stats";
const HEALTHY: &str = "/-/healthy";
const READY: &str = "/-/ready";

pub fn ready(server: &Arc<Server>) -> Router {
    Router::new()
        .route("/api/v1/write", post(remote_write::handle))
        .route("/api/v1/read", post(remote_read::handle))
        .route("/api/v1/admin/flush", post(admin::flush))
        .route("/api/v1/admin/compact", post(admin::compact))
        .merge(objects::routes())
        .route("/api/v1/points", post(points::handle))
        .merge(influx::routes())
        .merge(prometheus::routes())
        .merge(history::routes())
        .merge(tree::routes())
        .route("/api/v1/live", get(live::handle))
        .merge(iotdb::routes())
        .route(STATS, get(stats::handle))
        .route("/metrics", get(metrics::handle))
        .route(HEALTHY, get(healthy))
        .route(READY, get(async || "annal is ready.\n"))
        .method_not_allowed_fallback(async |request: Request| {
            let message = format!("this route does not take {}", request.method());
            refuse(request, ApiError::new(Reason::WrongMethod, message))
        })
        .fallback(async |request: Request| refuse(request, ApiError::new(Reason::NotFound, "no such route")))
        .layer(from_fn_with_state(server.clone(), gate))
        .with_state(server.clone())
}

/// What is served until the store is open.
pub fn starting() -> Router {
    let not_yet = async |request| refuse(request, ApiError::new(Reason::Unavailable, "annal is starting"));
    Router::new().route(HEALTHY, get(healthy)).fallback(not_yet)
}

async fn healthy() -> &'static str {
    "annal is healthy.\n"
}

fn refuse(request: Request, error: ApiError) -> Response {
    body::discard(request.into_body());
    error.into_response()
}

/// Checks access, and counts the request. A streamed reply is timed until it begins.
async fn gate(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let start = Instant::now();
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("other", MatchedPath::as_str);
    let admitted = access::check_site(&server.config, request.headers()).and_then(|()| match route {
        HEALTHY | READY | influx::PING | influx::HEALTH | influx::READY => Ok(()),
        influx::WRITE_V1 | influx::QUERY => access::check_token_or_password(&server.config, &request),
        _ => access::check_token(&server.config, request.headers()),
    });
    let has_credentials = request.headers().contains_key(AUTHORIZATION);
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(error) => refuse(request, error),
    };
    influx::adapt(route, &mut response);
    iotdb::adapt(route, has_credentials, &mut response);
    if let Some(error) = response.extensions().get::<ApiError>() {
        server.traffic.count_failure(error);
    }
    server.traffic.count_request(route, response.status().as_u16(), start.elapsed());
    response
}
