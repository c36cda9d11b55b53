//! `GET /api/v1/live`: samples as they are written, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use annal_store::{Direction, Follower, Update};
use annal_wire::history::{Format, SampleWriter};
use annal_wire::json::put_text;
use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};

use super::asked::Asked;
use super::prometheus::parameters::Parameters;
use crate::server::Server;
use crate::server::budget::Share;
use crate::server::error::ApiError;

/// Writes that come within this long of each other share an event.
const PAUSE: Duration = Duration::from_millis(50);
/// Proxies close a connection that is silent for long.
const MAX_SILENCE: Duration = Duration::from_secs(15);
/// Tells a client that it misses no write from here on, and later that the server is still there.
const COMMENT: &[u8] = b": following\n\n";
const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    ("x-accel-buffering", "no"),
    ("x-content-type-options", "nosniff"),
];

struct Subscription {
    server: Arc<Server>,
    follower: Follower,
    has_more: bool,
    /// Those that the client was last told of.
    warnings: Vec<String>,
    _place: Share,
}

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let mut asked = Asked::new(&parameters);
    let (scope, with_last_values) = (asked.scope()?, asked.optional("last")?.unwrap_or(true));
    asked.finish()?;
    let _place = server.following.take(1)?;
    let follower = read(&server, move |server| Ok(server.store.follow(scope, with_last_values)?)).await?;
    let events = stream::unfold(
        Some(Subscription { server, follower, has_more: true, warnings: Vec::new(), _place }),
        async |state| {
            let subscription = state?;
            let server = subscription.server.clone();
            let next = subscription.next().await.transpose()?;
            Some(
                next.map_or_else(|error| (failure(&server, &error), None), |(text, next)| (text, Some(next))),
            )
        },
    );
    let body = stream::iter([COMMENT.to_vec()]).chain(events).map(Ok::<_, Infallible>);
    Ok((HEADERS, Body::from_stream(body)).into_response())
}

impl Subscription {
    /// Waits for something to send. Gives nothing once the server stops.
    async fn next(mut self) -> Result<Option<(Vec<u8>, Self)>, ApiError> {
        let (server, start) = (self.server.clone(), Instant::now());
        while !server.is_stopping.load(Relaxed) {
            server.caller.grant.check_in_force()?;
            if start.elapsed() > MAX_SILENCE {
                return Ok(Some((COMMENT.to_vec(), self)));
            }
            if !std::mem::take(&mut self.has_more) {
                tokio::time::sleep(PAUSE).await;
            }
            let warnings = &server.clone().caught_up().await.warnings;
            if *warnings != self.warnings {
                self.warnings.clone_from(warnings);
                let event =
                    format!("event: warnings\ndata: {}\n\n", serde_json::json!({"warnings": warnings}));
                return Ok(Some((event.into(), self)));
            }
            if self.follower.is_behind() {
                let update = move |server: &Server| {
                    let update = self.follower.update(&server.store)?;
                    Ok((events(&update), Self { has_more: update.has_more, ..self }))
                };
                let text;
                (text, self) = read(&server, update).await?;
                if !text.is_empty() {
                    server.caller.grant.check_in_force()?;
                    return Ok(Some((text, self)));
                }
            }
        }
        Ok(None)
    }
}

async fn read<T: Send + 'static>(
    server: &Arc<Server>,
    work: impl FnOnce(&Server) -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let (turn, shared) = (server.reading.wait_for(1, server.config.stall()).await?, server.clone());
    let work = move || {
        let _turn = turn;
        work(&shared)
    };
    server.readers.spawn_blocking(work).await.map_err(|_| ApiError::panicked())?
}

fn events(update: &Update) -> Vec<u8> {
    let mut text = Vec::from(if update.has_gap { "event: gap\ndata: {}\n\n" } else { "" });
    if update.series.is_empty() {
        return text;
    }
    let (format, mut writer) = (Format::Json, SampleWriter::new(Format::Json, Direction::Forward, false));
    text.extend_from_slice(b"data: ");
    for (index, (point, samples)) in update.series.iter().enumerate() {
        text.extend_from_slice(if index == 0 { format.opening() } else { format.separator() }.as_bytes());
        format.open_entry(point, &mut text);
        writer.write(point, samples, &mut text);
        format.close_entry(None, &mut text);
    }
    text.extend_from_slice(format.closing().as_bytes());
    text.extend_from_slice(b"\n\n");
    text
}

fn failure(server: &Server, error: &ApiError) -> Vec<u8> {
    server.traffic.count_failure(error);
    let mut text = Vec::from("event: failure\ndata: {\"error\":");
    put_text(&mut text, &error.message);
    text.extend_from_slice(b"}\n\n");
    text
}
