//! `POST /api/v1/points`: samples of any type, with their quality and settings, as JSON.

use std::sync::Arc;

use annal_wire::native::{self, Error};
use axum::extract::{Request, State};
use axum::http::StatusCode;

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, intake};

/// A request is held whole, as columns and as a log record, until its one commit.
const GROWTH: usize = 4;

pub async fn handle(State(server): State<Arc<Server>>, request: Request) -> Result<StatusCode, ApiError> {
    let (head, body) = request.into_parts();
    let encoding = match head.uri.query().filter(|query| !query.is_empty()) {
        Some(_) => Err(ApiError::new(Reason::Malformed, "this route takes no parameters")),
        None => intake::text_encoding(&head.headers),
    };
    let (encoding, body) = body::unless_refused(encoding, body)?;
    intake::write(server, body, encoding, GROWTH, |server, _, json| {
        intake::count(server, &native::write_points(&server.store, json, &server.config.write_limits())?);
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            invalid => Self::new(Reason::Malformed, invalid),
        }
    }
}
