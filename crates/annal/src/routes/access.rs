//! `GET /api/v1/whoami`, and `POST /-/reload`.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::json;

use super::asked::{Asked, NoParameters};
use super::prometheus::Parameters;
use crate::access::entries::Right;
use crate::access::reload::reload;
use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};

pub const RELOAD: &str = "/-/reload";
pub const WHOAMI: &str = "/api/v1/whoami";

pub fn routes() -> Router {
    Router::new().route(WHOAMI, get(whoami)).route(RELOAD, post(read_again).put(read_again))
}

async fn whoami(Extension(server): Extension<Arc<Server>>, _: NoParameters) -> impl IntoResponse {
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

async fn read_again(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<String, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let mut asked = Asked::new(&parameters);
    let is_dry_run = asked.optional("dry_run")?.unwrap_or(false);
    asked.finish()?;
    let kept = |cause| ApiError::new(Reason::Malformed, format!("the old settings stay: {cause:#}"));
    let changes = blocking(move || reload(&server, is_dry_run)).await?.map_err(kept)?;
    Ok(format!("{}{changes}\n", if is_dry_run { "a dry run, so nothing has changed; " } else { "" }))
}
