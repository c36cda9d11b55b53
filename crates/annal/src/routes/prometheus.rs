//! Prometheus's HTTP API: its routes, and the envelope that their replies share.

mod answer;
mod delete;
mod exemplars;
mod federate;
mod listing;
pub mod parameters;
mod query;
mod status;

use std::io;
use std::sync::Arc;

use annal_wire::json;
use axum::Extension;
use axum::Router;
use axum::extract::Request;
use axum::routing::{MethodFilter, MethodRouter, get, on, post};

pub use self::parameters::{Parameters, now_millis};
use super::admin;
use crate::server::error::ApiError;
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, streaming};

pub const QUERY: &str = "/api/v1/query";
pub const QUERY_RANGE: &str = "/api/v1/query_range";
const SUCCESS: &str = r#"{"status":"success","data":"#;
const TRUNCATED: &str = "results truncated due to limit";

pub fn routes() -> Router {
    Router::new()
        .route(QUERY, route(Kind::Query(query::instant)))
        .route(QUERY_RANGE, route(Kind::Query(query::range)))
        .route("/api/v1/format_query", api(query::format))
        .route("/api/v1/query_exemplars", api(exemplars::query))
        .route("/api/v1/series", api(listing::series))
        .route("/api/v1/labels", look_up(listing::label_names))
        .route("/api/v1/label/{name}/values", look_up(listing::label_values))
        .route("/api/v1/metadata", api(status::metadata))
        .route("/api/v1/status/tsdb", api(status::cardinality))
        .route("/api/v1/status/buildinfo", get(async || status::build_info()))
        .route("/api/v1/rules", get(async || status::empty_lists(&["groups"])))
        .route("/api/v1/alerts", get(async || status::empty_lists(&["alerts"])))
        .route("/api/v1/targets", get(async || status::empty_lists(&["activeTargets", "droppedTargets"])))
        .route("/api/v1/admin/tsdb/delete_series", post(delete::handle).put(delete::handle))
        .route("/api/v1/admin/tsdb/clean_tombstones", post(admin::compact).put(admin::compact))
        .route("/federate", get(federate::handle).post(federate::handle))
}

/// What a successful reply says beside its data.
#[derive(Default)]
struct Notes {
    warnings: Vec<String>,
    infos: Vec<String>,
}

impl Notes {
    fn truncated_if(is_truncated: bool) -> Self {
        Self { warnings: is_truncated.then(|| TRUNCATED.to_owned()).into_iter().collect(), infos: Vec::new() }
    }
}

/// Writes the `data` of a reply. It may block.
type WriteData = fn(&Server, &Parameters, &mut TextReply) -> Result<Notes, ApiError>;

#[derive(Clone, Copy)]
enum Kind {
    Query(query::ReadTimes),
    /// Too quick to be worth a thread.
    LookUp(WriteData),
    Other(WriteData),
}

fn api(write_data: WriteData) -> MethodRouter {
    route(Kind::Other(write_data))
}

fn look_up(write_data: WriteData) -> MethodRouter {
    route(Kind::LookUp(write_data))
}

fn route(kind: Kind) -> MethodRouter {
    let handle = move |Extension(server): Extension<Arc<Server>>, request: Request| async move {
        let encoding = Encoding::accepted(request.headers());
        let parameters = Parameters::receive(&server, request).await?;
        match kind {
            Kind::Query(read_times) => query::reply(server, parameters, read_times, encoding).await,
            Kind::LookUp(write_data) => {
                let turn = server.reading.wait_for(1, server.config.stall()).await?;
                streaming::reply_at_once(&server, turn, |server, out| {
                    succeed(out, encoding, |reply| write_data(server, &parameters, reply))
                })
            }
            Kind::Other(write_data) => {
                streaming::reply(server, move |server, out| {
                    succeed(out, encoding, |reply| write_data(server, &parameters, reply))
                })
                .await
            }
        }
    };
    on(MethodFilter::GET.or(MethodFilter::POST), handle)
}

fn succeed(
    out: &mut streaming::ReplyWriter,
    encoding: Encoding,
    write_data: impl FnOnce(&mut TextReply) -> Result<Notes, ApiError>,
) -> Result<(), ApiError> {
    let mut reply = TextReply::new(out, "application/json", encoding)?;
    reply.put(SUCCESS);
    let Notes { mut warnings, infos } = write_data(&mut reply)?;
    warnings.append(&mut reply.out.warnings);
    for (key, notes) in [(r#","warnings":"#, warnings), (r#","infos":"#, infos)] {
        if !notes.is_empty() {
            reply.put(key);
            put_texts(&mut reply, &notes)?;
        }
    }
    reply.put("}");
    Ok(reply.finish()?)
}

fn put_texts(reply: &mut TextReply, texts: &[String]) -> io::Result<()> {
    reply.put("[");
    for (index, text) in texts.iter().enumerate() {
        reply.put(if index > 0 { "," } else { "" });
        json::put_text(&mut reply.text, text);
        reply.send_if_full()?;
    }
    reply.put("]");
    Ok(())
}
