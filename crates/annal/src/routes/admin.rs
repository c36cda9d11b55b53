//! Flush and compaction on demand. Each answers when it is done, and on a writer shipped.

use std::sync::Arc;

use axum::Extension;
use axum::http::StatusCode;

use super::asked::NoParameters;
use crate::server::Server;
use crate::server::error::{ApiError, blocking};

pub async fn flush(
    Extension(server): Extension<Arc<Server>>,
    _: NoParameters,
) -> Result<StatusCode, ApiError> {
    blocking(move || server.store.flush().map(|()| server.ship())).await???;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn compact(
    Extension(server): Extension<Arc<Server>>,
    _: NoParameters,
) -> Result<StatusCode, ApiError> {
    blocking(move || server.store.compact().map(|()| server.ship())).await???;
    Ok(StatusCode::NO_CONTENT)
}
