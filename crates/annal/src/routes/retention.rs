//! Lists, tries, sets and removes retention rules.

use std::sync::Arc;

use annal_store::{Keep, Preview, Rule, Store, Target};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::{Value, json};

use super::asked::Asked;
use super::prometheus::parameters::Parameters;
use crate::retention::settings::{self, Length};
use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};

pub const RULES: &str = "/api/v1/admin/retention";
pub const TRUST_CLOCK: &str = "/api/v1/admin/retention/trust_clock";
const LISTED_SERIES: usize = 20;

pub fn routes() -> Router {
    Router::new().route(RULES, get(list).post(set).delete(unset)).route(TRUST_CLOCK, post(trust_clock))
}

fn reply(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

async fn list(
    Extension(server): Extension<Arc<Server>>,
    parameters: Parameters,
) -> Result<Response, ApiError> {
    Asked::new(&parameters).finish()?;
    blocking(move || {
        let (retention, stored, stats) = (server.store.retention(), server.store.retention_rules(), server.store.stats());
        let describe = |Rule { target, keep }: &Rule, source: &str| {
            let kind = if let Target::Path(_) = target { "path" } else { "match" };
            json!({kind: target.to_string(), "keep": keep.to_string(), "source": source})
        };
        let rules = retention.rules.iter().map(|rule| describe(rule, "configuration"));
        let quota = retention.quota.map(|quota| {
            json!({"bytes": quota.bytes, "when_full": if quota.drops_oldest { "drop-oldest" } else { "refuse" }})
        });
        reply(&json!({
            "default": retention.default.to_string(),
            "rules": Vec::from_iter(rules.chain(stored.iter().map(|rule| describe(rule, "stored")))),
            "quota": quota,
            "stored_bytes": stats.stored_bytes(),
            "clock_doubt_seconds": stats.clock_doubt.as_secs(),
        }))
    })
    .await
}

async fn set(
    Extension(server): Extension<Arc<Server>>,
    parameters: Parameters,
) -> Result<Response, ApiError> {
    let mut asked = Asked::new(&parameters);
    let Length(keep) = asked.required("keep")?;
    change(server, asked, Some(keep)).await
}

async fn unset(
    Extension(server): Extension<Arc<Server>>,
    parameters: Parameters,
) -> Result<Response, ApiError> {
    change(server, Asked::new(&parameters), None).await
}

async fn change(server: Arc<Server>, mut asked: Asked<'_>, keep: Option<Keep>) -> Result<Response, ApiError> {
    let target = settings::target(asked.text("path")?, asked.text("match")?)
        .map_err(|cause| ApiError::new(Reason::Malformed, cause))?;
    let is_dry_run = asked.optional("dry_run")?.unwrap_or(false);
    asked.finish()?;
    blocking(move || {
        let store = &server.store;
        let preview = store.preview_retention_rule(&target, keep, LISTED_SERIES)?;
        if keep.is_none() && store.retention_rules().iter().all(|rule| rule.target != target) {
            return Err(ApiError::new(Reason::NotFound, format!("there is no rule for {target}")));
        }
        let expired = describe(store, &preview)?;
        if !is_dry_run {
            store.set_retention_rule(&target, keep)?;
        }
        Ok(reply(&json!({"dry_run": is_dry_run, "expired": expired})))
    })
    .await?
}

fn describe(store: &Store, preview: &Preview) -> Result<Value, ApiError> {
    let points = store.points_by_id(&Vec::from_iter(preview.largest.iter().map(|loss| loss.series)))?;
    let largest = preview.largest.iter().filter_map(|loss| {
        Some(json!({
            "path": points.iter().find(|point| point.id == loss.series)?.path.as_str(),
            "keep": loss.keep.to_string(),
            "samples": loss.samples,
            "first": loss.span.first.to_string(),
            "last": loss.span.last.to_string(),
        }))
    });
    Ok(json!({
        "series": preview.series,
        "samples": preview.samples,
        "objects": preview.objects,
        "object_bytes": preview.object_bytes,
        "largest": Vec::from_iter(largest),
    }))
}

async fn trust_clock(Extension(server): Extension<Arc<Server>>) -> Result<StatusCode, ApiError> {
    blocking(move || server.store.trust_clock()).await??;
    Ok(StatusCode::NO_CONTENT)
}
