//! `POST /api/v1/points`: samples of any type, with their quality and settings, as JSON.

use std::sync::Arc;

use annal_wire::native::{self, Error, ObjectRules};
use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;

use crate::routes::objects::conflict_rule_in;
use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, intake};

/// A request is held whole, as columns and as a log record, until its one commit.
const GROWTH: usize = 4;

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<StatusCode, ApiError> {
    let (head, body) = request.into_parts();
    let asked = conflict_rule_in(head.uri.query().unwrap_or_default())
        .and_then(|rule| Ok((rule, intake::text_encoding(&head.headers)?)));
    let ((on_conflict, encoding), body) = body::unless_refused(asked, body)?;
    let rules = ObjectRules { max_bytes: server.config.max_object.as_u64(), on_conflict };
    intake::write(server, body, encoding, GROWTH, move |server, _, json| {
        let outcome = native::write_points_with(&server.store, json, &server.config.write_limits(), rules)?;
        intake::acknowledge(server, outcome)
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
