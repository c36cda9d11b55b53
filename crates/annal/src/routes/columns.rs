//! `POST /api/v1/columns`: the bulk write.

use std::sync::Arc;

use annal_wire::columns::write_columns;
use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, intake};

/// A value's eight bytes become a row of a batch, of its log record, and of the batch that is read back from that.
const GROWTH: usize = 10;

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<StatusCode, ApiError> {
    let (head, body) = request.into_parts();
    let encoding = match head.uri.query().unwrap_or_default() {
        "" => intake::text_encoding(&head.headers),
        _ => Err(ApiError::new(Reason::Malformed, "this route takes no parameter")),
    };
    let (encoding, body) = body::unless_refused(encoding, body)?;
    intake::write(server, body, encoding, GROWTH, move |server, _, columns| {
        let outcome = write_columns(&server.store, columns, &server.config.write_limits())?;
        intake::acknowledge(server, outcome)
    })
    .await
}
