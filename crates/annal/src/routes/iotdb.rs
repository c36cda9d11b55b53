//! IoTDB's REST v2. As there, a statement that fails is a 200 whose body has the code; trouble with the request as a
//! whole, or with the server, has a status of its own.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use annal_iotdb::{Host, rest};
use annal_sql::{Code, Error, Written};
use axum::Extension;
use axum::Router;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use crate::config::bytes;
use crate::iotdb::{Lender, count_written, room_to_decode};
use crate::server::error::{ApiError, Reason, blocking};
use crate::server::{Server, body, streaming};

const PREFIX: &str = "/rest/v2/";
pub const QUERY: &str = "/rest/v2/query";
pub const NON_QUERY: &str = "/rest/v2/nonQuery";
pub const INSERT_TABLET: &str = "/rest/v2/insertTablet";
pub const INSERT_RECORDS: &str = "/rest/v2/insertRecords";
const MAX_QUERY_BYTES: usize = 4 << 20;
const NO_CREDENTIALS: i32 = 800;
const JSON_HEADERS: [(&str, &str); 2] =
    [("content-type", "application/json"), ("x-content-type-options", "nosniff")];

pub fn routes() -> Router {
    let change_by = |work: Change| post(move |Extension(server), body| change(server, body, work));
    Router::new()
        .route(QUERY, post(query))
        .route(NON_QUERY, change_by(rest::non_query))
        .route(INSERT_TABLET, change_by(rest::insert_tablet))
        .route(INSERT_RECORDS, change_by(rest::insert_records))
}

/// Gives the body of a failed request IoTDB's shape.
pub fn adapt(route: &str, has_credentials: bool, response: &mut Response) {
    let error = response.extensions().get::<ApiError>().filter(|_| route.starts_with(PREFIX));
    let Some(error) = error.cloned() else { return };
    let is_anonymous = error.reason == Reason::Unauthorized && !has_credentials;
    let error = Error::from(error);
    let code = if is_anonymous { NO_CREDENTIALS } else { error.code.number() };
    response.headers_mut().remove(header::CONTENT_LENGTH);
    *response.body_mut() = rest::failure(code, &error.message).into();
}

/// The body of the 200, if the fault is the statement's.
fn failure(server: &Server, error: Error) -> Result<String, ApiError> {
    if matches!(error.code, Code::Damaged | Code::Overloaded | Code::Unavailable | Code::Forbidden) {
        return Err(error.into());
    }
    let body = rest::failure(error.code.number(), &error.message);
    server.traffic.count_failure(&error.into());
    Ok(body)
}

async fn query(Extension(server): Extension<Arc<Server>>, body: Body) -> Result<Response, ApiError> {
    let mut received = Vec::new();
    let share =
        body::receive(&server, body, MAX_QUERY_BYTES.min(bytes(server.config.max_body)), &mut received)
            .await?;
    streaming::reply(server, move |server, out| {
        JSON_HEADERS.into_iter().for_each(|(name, value)| out.set_header(name, value));
        let answer = rest::query(&Lender::new(server, out.client_left()), &received);
        drop((share, received));
        match answer {
            Ok(answer) => {
                out.holds(answer.memory_bytes);
                Ok(answer.write(out)?)
            }
            Err(error) => Ok(out.write_all(failure(server, error)?.as_bytes())?),
        }
    })
    .await
}

type Change = fn(&dyn Host, &[u8]) -> annal_sql::Result<Written>;

async fn change(server: Arc<Server>, body: Body, work: Change) -> Result<Response, ApiError> {
    let mut received = Vec::new();
    let receiving = body::receive(&server, body, bytes(server.config.max_body), &mut received).await?;
    let decoding = room_to_decode(&server, received.len()).await?;
    let run = move || {
        let _held = (receiving, decoding);
        let never = AtomicBool::new(false);
        let lender = Lender::new(&server, &never);
        let written = work(&lender, &received);
        lender.finish(written.as_ref().err());
        match written.inspect(|written| count_written(&server, written)).and_then(|written| written.check()) {
            Ok(()) => Ok(rest::SUCCESS.to_owned()),
            Err(error) => failure(&server, error),
        }
    };
    Ok((JSON_HEADERS, blocking(run).await??).into_response())
}
