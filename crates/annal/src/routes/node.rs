//! What a writer gives its readers: its log, and the files that are not shipped yet.

use std::sync::Arc;

use annal_remote::{FILE_ROUTE, NodeName, SIZE_HEADER, TAIL_ROUTE, Writer};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};

use super::asked::Asked;
use super::prometheus::parameters::Parameters;
use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};

pub fn routes() -> Router {
    Router::new().route(TAIL_ROUTE, post(tail)).route(FILE_ROUTE, post(file))
}

/// The writer, if it is the one that is meant, and the reader's lease.
fn lease(server: &Server, asked: &mut Asked<'_>) -> Result<(Arc<Writer>, u64), ApiError> {
    let (name, epoch): (NodeName, u64) = (asked.required("node")?, asked.required("epoch")?);
    let writer = server.writer.clone().filter(|it| (it.name(), it.epoch()) == (&name, epoch));
    let other =
        || ApiError::new(Reason::Conflict, format!("this server is not the writer {name} that is meant"));
    Ok((writer.ok_or_else(other)?, asked.required("lease")?))
}

async fn tail(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let mut asked = Asked::new(&parameters);
    let ((writer, lease), place) = (lease(&server, &mut asked)?, asked.required("place")?);
    asked.finish()?;
    if writer.leases().is_quiet(lease, &place)? {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(blocking(move || writer.leases().tail(lease, &place)).await??.into_response())
}

async fn file(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let mut asked = Asked::new(&parameters);
    let ((writer, lease), path) = (lease(&server, &mut asked)?, asked.required::<String>("path")?);
    let (offset, length) = (asked.optional("offset")?, asked.required("length")?);
    asked.finish()?;
    let (bytes, size) = blocking(move || writer.leases().part(lease, &path, offset, length)).await??;
    Ok(([(SIZE_HEADER, size)], bytes).into_response())
}
