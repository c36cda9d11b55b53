//! Every route. What each asks of a token is in [`needs`].

mod access;
mod admin;
mod asked;
mod columns;
mod figures;
mod gate;
pub mod history;
mod influx;
pub mod iotdb;
pub mod keeping;
mod live;
mod metrics;
mod needs;
mod node;
pub mod objects;
mod openapi;
mod page;
mod points;
pub mod prometheus;
mod remote_read;
mod remote_write;
mod replicate;
pub mod retention;
mod stats;
mod tree;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body};

pub const STATS: &str = "/api/v1/status/stats";
const HEALTHY: &str = "/-/healthy";
const READY: &str = "/-/ready";
/// Stands for every path that is no route.
const UNKNOWN: &str = "other";

pub fn ready(server: &Arc<Server>) -> Router {
    all().layer(from_fn_with_state(server.clone(), gate::pass))
}

fn all() -> Router {
    Router::new()
        .route("/api/v1/write", post(remote_write::handle))
        .route("/api/v1/read", post(remote_read::handle))
        .route("/api/v1/admin/flush", post(admin::flush))
        .route("/api/v1/admin/compact", post(admin::compact))
        .merge(objects::routes())
        .route("/api/v1/points", post(points::handle))
        .route(annal_wire::columns::ROUTE, post(columns::handle))
        .merge(influx::routes())
        .merge(prometheus::routes())
        .merge(history::routes())
        .merge(tree::routes())
        .merge(keeping::routes())
        .merge(retention::routes())
        .merge(replicate::routes())
        .route("/api/v1/live", get(live::handle))
        .merge(iotdb::routes())
        .merge(access::routes())
        .merge(node::routes())
        .route(STATS, get(stats::handle))
        .route(figures::ROUTE, get(figures::handle))
        .merge(page::routes())
        .route(openapi::ROUTE, get(openapi::handle))
        .route("/metrics", get(metrics::handle))
        .route(HEALTHY, get(healthy))
        .route(READY, get(async || "annal is ready.\n"))
        .method_not_allowed_fallback(async |request: Request| {
            let message = format!("this route does not take {}", request.method());
            refuse(request, ApiError::new(Reason::WrongMethod, message))
        })
        .fallback(async |request: Request| refuse(request, ApiError::new(Reason::NotFound, "no such route")))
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
