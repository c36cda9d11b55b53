//! `/api/v1/history`: the historian's reads, and the delete of a time range.

mod delete;
mod plan;
mod positions;
mod query;
mod reply;

use std::sync::Arc;

use annal_historian::Error;
use axum::Extension;
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::get;

use self::query::Query;
use super::prometheus::parameters::Parameters;
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, streaming};

pub fn routes() -> Router {
    Router::new().route("/api/v1/history", get(read).post(read).delete(delete::handle))
}

async fn read(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let encoding = Encoding::accepted(request.headers());
    let parameters = Parameters::receive(&server, request).await?;
    let reply = streaming::reply(server, move |server, out| {
        let query = Query::parse(&parameters)?;
        drop(parameters);
        let write = if positions::is_asked(&query) { positions::write } else { reply::write };
        write(&server.store, &query, TextReply::new(out, query.format.content_type(), encoding)?)
    });
    reply.await
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::new(Reason::Malformed, error),
            Error::Cancelled => Self::new(Reason::Cancelled, error),
            Error::Store(error) => error.into(),
        }
    }
}
