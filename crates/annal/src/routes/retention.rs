//! Lists, tries, sets and removes retention rules.

use annal_store::{Keep, Preview, Rule, Store, Target};
use axum::Router;
use axum::routing::MethodFilter;
use serde_json::{Value, json};

use super::asked::Asked;
use super::tree::json;
use crate::retention::settings::{self, Length};
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::TextReply;

pub const RULES: &str = "/api/v1/admin/retention";
pub const TRUST_CLOCK: &str = "/api/v1/admin/retention/trust_clock";
const LISTED_SERIES: usize = 20;

pub fn routes() -> Router {
    let rules = json(MethodFilter::GET, list).merge(json(MethodFilter::POST, set));
    Router::new()
        .route(
            RULES,
            rules.merge(json(MethodFilter::DELETE, |store, asked, reply| change(store, asked, None, reply))),
        )
        .route(TRUST_CLOCK, json(MethodFilter::POST, trust_clock))
}

fn list(store: &Store, asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    asked.finish()?;
    let (retention, stored, stats) = (store.retention(), store.retention_rules(), store.stats());
    let describe = |Rule { target, keep }: &Rule, source: &str| {
        let kind = if let Target::Path(_) = target { "path" } else { "match" };
        json!({kind: target.to_string(), "keep": keep.to_string(), "source": source})
    };
    let rules = retention.rules.iter().map(|rule| describe(rule, "configuration"));
    let quota = retention.quota.map(|quota| {
json!({"bytes": quota.bytes, "when_full": if quota.drops_oldest { "drop-oldest" } else { "refuse" }})
});
    let all = json!({
        "default": retention.default.to_string(),
        "rules": Vec::from_iter(rules.chain(stored.iter().map(|rule| describe(rule, "stored")))),
        "quota": quota,
        "stored_bytes": stats.stored_bytes(),
        "clock_doubt_seconds": stats.clock_doubt.as_secs(),
    });
    reply.put(&all.to_string());
    Ok(())
}

fn set(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let Length(keep) = asked.required("keep")?;
    change(store, asked, Some(keep), reply)
}

fn change(
    store: &Store,
    mut asked: Asked<'_>,
    keep: Option<Keep>,
    reply: &mut TextReply,
) -> Result<(), ApiError> {
    let target = settings::target(asked.text("path")?, asked.text("match")?)
        .map_err(|cause| ApiError::new(Reason::Malformed, cause))?;
    let is_dry_run = asked.optional("dry_run")?.unwrap_or(false);
    asked.finish()?;
    let preview = store.preview_retention_rule(&target, keep, LISTED_SERIES)?;
    let expired = describe(store, &preview)?;
    if keep.is_none() && store.retention_rules().iter().all(|rule| rule.target != target) {
        return Err(ApiError::new(Reason::NotFound, format!("there is no rule for {target}")));
    }
    if !is_dry_run {
        store.set_retention_rule(&target, keep)?;
    }
    reply.put(&json!({"dry_run": is_dry_run, "matched": preview.matched, "expired": expired}).to_string());
    Ok(())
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

fn trust_clock(store: &Store, asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    asked.finish()?;
    let doubt = store.stats().clock_doubt;
    store.trust_clock()?;
    reply.put(&json!({"advanced_seconds": doubt.as_secs()}).to_string());
    Ok(())
}
