//! `admin/tsdb/delete_series`, which answers once the delete is on disk.

use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;

use super::parameters::{MATCH, Parameters, invalid};
use crate::server::Server;
use crate::server::error::{ApiError, blocking};

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<StatusCode, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    // To ignore a misspelt, empty or second bound would delete more than was meant.
    if let Some(unknown) = parameters.names().find(|name| ![MATCH, "start", "end"].contains(name)) {
        return Err(invalid(unknown, "a delete takes only match[], start and end"));
    }
    for bound in ["start", "end"] {
        match parameters.names().filter(|name| *name == bound).count() {
            0 => {}
            1 => parameters.time(bound).map(drop)?,
            _ => return Err(invalid(bound, "it is given twice")),
        }
    }
    if parameters.time_or("start", i64::MIN)? > parameters.time_or("end", i64::MAX)? {
        return Err(invalid("end", "end timestamp must not be before start time"));
    }
    let delete = move || {
        let selection = server.store.select(&parameters.required_selectors()?, parameters.time_range()?)?;
        server.store.delete(selection.ids(), selection.range())?;
        Ok(StatusCode::NO_CONTENT)
    };
    blocking(delete).await?
}
