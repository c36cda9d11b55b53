//! `/api/v1/history`: the historian's reads, and the delete of a time range.

mod delete;
mod parquet;
mod plan;
mod positions;
mod query;
mod reply;
mod wide;

use std::sync::Arc;

use annal_historian::Error;
use annal_wire::history::Format;
use axum::Extension;
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::get;

use self::plan::Read;
use self::query::{Query, Shape};
use super::prometheus::parameters::Parameters;
use crate::server::error::{ApiError, Reason};
use crate::server::streaming::ReplyWriter;
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, streaming};

/// Marks a reply that has no sample, which a client could not tell of Parquet without parsing it.
pub const EMPTY_HEADER: &str = "x-annal-empty";

pub fn routes() -> Router {
    Router::new().route("/api/v1/history", get(read).post(read).delete(delete::handle))
}

async fn read(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let encoding = Encoding::accepted(request.headers());
    let parameters = Parameters::receive(&server, request).await?;
    let reply = streaming::reply(server, move |server, out| {
        let query = Query::parse(&parameters)?;
        drop(parameters);
        if positions::is_asked(&query) {
            return positions::write(&server.store, &query, out, encoding);
        }
        let read = Read::new(&server.store, &query, out.shared_client_left())?;
        match query.shape {
            Shape::Text(format) => {
                reply::write(&read, format, TextReply::new(out, format.content_type(), encoding)?)
            }
            Shape::Wide => wide::write(&read, TextReply::new(out, Format::LongCsv.content_type(), encoding)?),
            Shape::Parquet => parquet::write(&read, out),
        }
    });
    reply.await
}

fn say_empty(out: &mut ReplyWriter) {
    out.set_header(EMPTY_HEADER, "true");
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
