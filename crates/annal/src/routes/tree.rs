//! Managing series: browsing and searching the tree, renaming, dropping, and settings.

use std::io::Write;
use std::num::NonZero;
use std::sync::Arc;

use annal_model::{PathPattern, Settings, TreePath};
use annal_store::{Batch, Point, Scope, Store};
use annal_wire::history::{put_point, put_settings};
use annal_wire::json::put_text;
use axum::Extension;
use axum::Router;
use axum::extract::Request;
use axum::routing::{MethodFilter, MethodRouter, on};

use super::asked::Asked;
use super::prometheus::parameters::{Parameters, invalid};
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, streaming};

const SEARCH_RESULTS: usize = 100;
const NODES_AT_ONCE: usize = 4096;

pub fn routes() -> Router {
    use MethodFilter as Method;
    Router::new()
        .route("/api/v1/tree", json(Method::GET, browse).merge(json(Method::DELETE, drop_series)))
        .route("/api/v1/search", json(Method::GET, search))
        .route("/api/v1/rename", json(Method::POST, rename))
        .route(
            "/api/v1/settings",
            json(Method::GET, rules)
                .merge(json(Method::POST, give_settings))
                .merge(json(Method::DELETE, end_rule)),
        )
}

type Answer = fn(&Store, Asked<'_>, &mut TextReply) -> Result<(), ApiError>;

pub(super) fn json(method: MethodFilter, answer: Answer) -> MethodRouter {
    on(method, move |Extension(server): Extension<Arc<Server>>, request: Request| async move {
        let encoding = Encoding::accepted(request.headers());
        let parameters = Parameters::receive(&server, request).await?;
        let reply = streaming::reply(server, move |server, out| {
            let mut reply = TextReply::new(out, "application/json", encoding)?;
            answer(&server.store, Asked::new(&parameters), &mut reply)?;
            Ok(reply.finish()?)
        });
        reply.await
    })
}

fn browse(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let branch = asked.optional("path")?.unwrap_or_else(TreePath::root);
    let (after, limit) = (asked.optional::<TreePath>("after")?, asked.optional::<NonZero<usize>>("limit")?);
    asked.finish()?;
    let all = store.children(&branch)?;
    let rest = &all[after.map_or(0, |after| all.partition_point(|child| child.path <= after))..];
    let shown = &rest[..limit.map_or(rest.len(), |limit| rest.len().min(limit.get()))];
    reply.put(r#"{"nodes":["#);
    let mut separator = "";
    for children in shown.chunks(NODES_AT_ONCE) {
        let series = children.iter().filter(|child| child.is_series).map(|child| (&child.path).into());
        let mut points = store.points(&Scope::Paths(series.collect()))?.into_iter().peekable();
        for child in children {
            reply.put(std::mem::replace(&mut separator, ","));
            reply.put(r#"{"name":"#);
            put_text(&mut reply.text, child.path.leaf().expect("a child is not the root").name());
            let point = points.next_if(|point| point.path == child.path);
            write!(reply.text, r#","has_children":{},"is_series":{},"#, child.has_children, point.is_some())?;
            if let Some(point) = point {
                put_described(&point, &mut reply.text);
            } else {
                reply.put(r#""path":"#);
                put_text(&mut reply.text, child.path.as_str());
            }
            reply.put("}");
            reply.send_if_full()?;
        }
    }
    reply.put("]");
    if let Some(last) = shown.last().filter(|_| shown.len() < rest.len()) {
        reply.put(r#","next":"#);
        put_text(&mut reply.text, last.path.as_str());
    }
    reply.put("}");
    Ok(())
}

fn put_described(point: &Point, out: &mut Vec<u8>) {
    put_point(point, out);
    if let Some(source) = &point.settings.source {
        out.extend_from_slice(br#","source":"#);
        put_text(out, source);
    }
}

fn search(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let scope = asked.scope_or_all()?;
    let (text, limit) =
        (asked.text("q")?.unwrap_or_default(), asked.optional("limit")?.unwrap_or(SEARCH_RESULTS));
    asked.finish()?;
    let matches = store.search(text, &scope, limit)?;
    write!(reply.text, r#"{{"total":{},"series":["#, matches.total)?;
    for (index, point) in matches.best.iter().enumerate() {
        reply.put(if index > 0 { ",{" } else { "{" });
        put_described(point, &mut reply.text);
        reply.put("}");
        reply.send_if_full()?;
    }
    reply.put("]}");
    Ok(())
}

fn rename(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let (from, to) = (asked.required::<TreePath>("from")?, asked.required("to")?);
    let is_dry_run = asked.optional("dry_run")?.unwrap_or(false);
    asked.finish()?;
    match store.rename(&from, &to, is_dry_run)? {
        0 => Err(ApiError::new(Reason::NotFound, format!("there is no series at or under {from}"))),
        count => put_count(count, is_dry_run, reply),
    }
}

fn drop_series(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let (scope, is_dry_run) = (asked.scope()?, asked.optional("dry_run")?.unwrap_or(false));
    asked.finish()?;
    let series = store.ids(&scope)?;
    if let Scope::Paths(patterns) = &scope
        && series.is_empty()
        && let Some(branch) = patterns[0].as_path()
        && !store.children(&branch)?.is_empty()
    {
        return Err(invalid("path", format!("it is a branch; {branch}.** matches the series under it")));
    }
    if !is_dry_run {
        store.drop_series(&series)?;
    }
    put_count(series.len() as u64, is_dry_run, reply)
}

fn give_settings(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let settings = Settings {
        unit: asked.optional("unit")?,
        description: asked.optional("description")?,
        stepped: asked.optional("stepped")?,
        hold: asked.optional("hold")?,
        source: asked.optional("source")?,
        ..Settings::default()
    };
    let scope = asked.scope()?;
    asked.finish()?;
    if settings == Settings::default() {
        return Err(ApiError::new(Reason::Malformed, "give unit, description, stepped, hold or source"));
    }
    let count = match scope {
        Scope::Paths(patterns) if patterns.iter().any(|pattern| pattern.as_path().is_none()) => {
            for pattern in &patterns {
                store.set_settings_rule(pattern, Some(&settings))?;
            }
            store.count(&Scope::Paths(patterns))?
        }
        scope => {
            let changes: Vec<_> = store.ids(&scope)?.into_iter().map(|id| (id, settings.clone())).collect();
            if changes.is_empty() {
                let hint =
                    "no series matches; only a path with a wildcard also reaches series that come later";
                return Err(ApiError::new(Reason::NotFound, hint));
            }
            store.update_settings(&changes)?;
            store.write(&Batch::default())?;
            changes.len() as u64
        }
    };
    put_count(count, false, reply)
}

fn rules(store: &Store, asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    asked.finish()?;
    reply.put(r#"{"rules":["#);
    for (index, (pattern, settings)) in store.settings_rules()?.iter().enumerate() {
        reply.put(if index > 0 { r#",{"path":"# } else { r#"{"path":"# });
        put_text(&mut reply.text, &pattern.to_string());
        put_settings(settings, &mut reply.text);
        reply.put("}");
    }
    reply.put("]}");
    Ok(())
}

fn end_rule(store: &Store, mut asked: Asked<'_>, reply: &mut TextReply) -> Result<(), ApiError> {
    let pattern: PathPattern = asked.required("path")?;
    asked.finish()?;
    if store.settings_rules()?.iter().all(|rule| rule.0 != pattern) {
        return Err(ApiError::new(Reason::NotFound, format!("there is no rule for {pattern}")));
    }
    put_count(store.set_settings_rule(&pattern, None)?, false, reply)
}

fn put_count(series: u64, is_dry_run: bool, reply: &mut TextReply) -> Result<(), ApiError> {
    Ok(write!(reply.text, r#"{{"series":{series},"dry_run":{is_dry_run}}}"#)?)
}
