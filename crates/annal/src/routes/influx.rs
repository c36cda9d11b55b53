//! The routes that InfluxDB's clients write through, and the shapes in which they expect errors.

mod handshake;
mod write;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::server::error::ApiError;

pub const PING: &str = "/ping";
pub const HEALTH: &str = "/health";
pub const WRITE_V1: &str = "/write";
pub const QUERY: &str = "/query";
pub const READY: &str = "/ready";
pub const WRITE_V2: &str = "/api/v2/write";
pub const WRITE_V3: &str = "/api/v3/write_lp";

/// 1.8 is the release that has both the 1.x and the 2.x write route.
const VERSION: &str = concat!("1.8.0+annal.", env!("CARGO_PKG_VERSION"));
const VERSION_HEADER: HeaderName = HeaderName::from_static("x-influxdb-version");

pub fn routes() -> Router {
    Router::new()
        .route(WRITE_V1, post(write::handle))
        .route(WRITE_V2, post(write::handle))
        .route(WRITE_V3, post(write::handle))
        .route(QUERY, get(handshake::query).post(handshake::query))
        .route(PING, get(handshake::ping))
        .route(HEALTH, get(handshake::health))
        .route(READY, get(handshake::ready))
}

/// The `data` of an error on the 3.x route, as an extension of its response.
#[derive(Clone)]
struct ErrorData(Value);

/// If `route` is one of these, gives any reply to it InfluxDB's version header, and an error that route's shape.
pub fn adapt(route: &str, response: &mut Response) {
    if ![WRITE_V1, WRITE_V2, WRITE_V3, QUERY, PING, HEALTH].contains(&route) {
        return;
    }
    response.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
    let Some(ApiError { message, .. }) = response.extensions().get() else { return };
    let body = match route {
        WRITE_V2 => json!({"code": v2_code(response.status()), "message": message}),
        WRITE_V3 => {
            json!({"error": message, "data": response.extensions().get().map(|ErrorData(data)| data)})
        }
        _ => json!({"error": message}),
    };
    *response.body_mut() = Body::from(body.to_string());
}

fn v2_code(status: StatusCode) -> &'static str {
    match status {
        StatusCode::BAD_REQUEST => "invalid",
        StatusCode::UNAUTHORIZED => "unauthorized",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::METHOD_NOT_ALLOWED => "method not allowed",
        StatusCode::PAYLOAD_TOO_LARGE => "request too large",
        StatusCode::UNSUPPORTED_MEDIA_TYPE => "unsupported media type",
        StatusCode::SERVICE_UNAVAILABLE => "unavailable",
        _ => "internal error",
    }
}
