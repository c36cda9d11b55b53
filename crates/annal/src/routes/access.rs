//! `GET /api/v1/whoami`, and `POST /-/reload`.

use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::json;

use crate::access::entries::Right;
use crate::access::reload::reload;
use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};

pub const WHOAMI: &str = "/api/v1/whoami";

pub fn routes() -> Router {
    Router::new().route(WHOAMI, get(whoami)).route("/-/reload", post(read_again).put(read_again))
}

async fn whoami(Extension(server): Extension<Arc<Server>>) -> impl IntoResponse {
    let entry = &server.caller.grant.entry;
    let rights = [Right::Read, Right::Write, Right::Admin].into_iter().filter(|&right| entry.has(right));
    let body = json!({
        "name": entry.name,
        "has_token": entry.token.is_some(),
        "rights": Vec::from_iter(rights.map(|right| right.to_string())),
        "confined_to": entry.confined_to().map(|(paths, selectors)| json!({"paths": paths, "selectors": selectors})),
    });
    ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], body.to_string())
}

async fn read_again(Extension(server): Extension<Arc<Server>>) -> Result<String, ApiError> {
    let kept = |cause| ApiError::new(Reason::Malformed, format!("the old settings stay: {cause:#}"));
    Ok(blocking(move || reload(&server)).await?.map_err(kept)? + "\n")
}
