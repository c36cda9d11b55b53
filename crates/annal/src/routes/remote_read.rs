//! `POST /api/v1/read`: Prometheus's remote read.

use std::sync::Arc;

use annal_wire::compression::{Compressed, Decompressor};
use annal_wire::remote_read::{Error, Limits, Request};
use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::USER_AGENT;
use axum::response::Response;

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, streaming};

/// Before and after decompression. Grafana's longest regular expressions take tens of kilobytes.
const MAX_REQUEST_BYTES: usize = 1 << 20;

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    // Prometheus takes each frame for a series of its own, so a sum would count twice just after a cut.
    let is_prometheus =
        headers.get(USER_AGENT).is_some_and(|name| name.as_bytes().starts_with(b"Prometheus/"));
    let limits = Limits { rejoins_frames: !is_prometheus, ..server.config.read_limits() };
    let mut compressed = Vec::new();
    let share = body::receive(&server, body, MAX_REQUEST_BYTES, &mut compressed).await?;
    let reply = streaming::reply(server, move |server, out| {
        let message = Compressed::inspect(&compressed, MAX_REQUEST_BYTES)?;
        let request = Request::decode(Decompressor::default().decompress(message)?)?;
        drop((compressed, share));
        request.reply_headers().iter().for_each(|(name, value)| out.set_header(name, value));
        Ok(request.answer(&server.store, &limits, out)?)
    });
    reply.await
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Malformed(_) | Error::Regex(_) => Self::new(Reason::Malformed, error),
            Error::RequestTooLarge => Self::new(Reason::TooLarge, error),
            Error::ReplyTooLarge { .. } | Error::SeriesTooLarge { .. } => {
                Self::new(Reason::ReplyTooLarge, error)
            }
            Error::Store(error) => error.into(),
            Error::Output(error) => error.into(),
        }
    }
}
