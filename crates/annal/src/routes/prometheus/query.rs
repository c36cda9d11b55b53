//! `query`, `query_range` and `format_query`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use annal_promql::{Answer, Error, Query, Request, Value};
use annal_wire::json;
use axum::response::Response;

use super::parameters::{Parameters, invalid, now_millis};
use super::{Notes, answer, succeed};
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, quick_queries, streaming};

pub type ReadTimes = fn(&Parameters) -> Result<Request<'static>, ApiError>;

pub fn instant(parameters: &Parameters) -> Result<Request<'static>, ApiError> {
    Ok(Request::instant(parameters.time_or("time", now_millis())?))
}

pub fn range(parameters: &Parameters) -> Result<Request<'static>, ApiError> {
    Ok(Request::range(parameters.time("start")?, parameters.time("end")?, parameters.millis("step")?))
}

pub fn format(_: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    json::put_text(&mut reply.text, &parse(parameters)?.pretty());
    Ok(Notes::default())
}

pub fn parse(parameters: &Parameters) -> Result<Query, ApiError> {
    Query::parse(parameters.text("query")).map_err(|cause| invalid("query", cause))
}

/// The query's `timeout` also bounds its wait for a turn.
pub async fn reply(
    server: Arc<Server>,
    parameters: Parameters,
    read_times: ReadTimes,
    encoding: Encoding,
) -> Result<Response, ApiError> {
    let (when, limit, patience) = (read_times(&parameters)?, parameters.limit()?, parameters.time_left()?);
    let request = Request { lookback: parameters.optional("lookback_delta", Parameters::duration)?, ..when };
    let text = parameters.text("query");
    if let Some(query) = server.quick_queries.get(text)
        && let Ok(turn) = server.reading.take(1)
    {
        let timeout = patience.into_iter().chain([quick_queries::PATIENCE]).min();
        let reply = streaming::reply_at_once(&server, turn, |server, out| {
            let result = server.engine.run(&server.store, &query, &Request { timeout, ..request })?;
            let result = Some(result).filter(quick_queries::is_small).ok_or(Error::Timeout)?;
            succeed(out, encoding, |reply| write(result, limit, reply))
        });
        if reply.is_ok() {
            return reply;
        }
        server.quick_queries.forget(text);
    }
    let has_turn = Arc::new(AtomicBool::new(false));
    let mark = has_turn.clone();
    let mut reply = pin!(streaming::reply(server, move |server, out| {
        mark.store(true, Relaxed);
        let (query, started) = (parse(&parameters)?, Instant::now());
        let request =
            Request { timeout: parameters.time_left()?, cancelled: Some(out.client_left()), ..request };
        let result = server.engine.run(&server.store, &query, &request)?;
        server.quick_queries.offer(parameters.text("query"), query.into(), &result, started.elapsed());
        succeed(out, encoding, |reply| write(result, limit, reply))
    }));
    let Some(patience) = patience else { return reply.await };
    match tokio::time::timeout(patience, &mut reply).await {
        Ok(reply) => reply,
        // From there on, the engine keeps the time.
        Err(_) if has_turn.load(Relaxed) => reply.await,
        Err(_) => Err(ApiError::new(Reason::TimedOut, "query timed out in query queue")),
    }
}

fn write(mut result: Answer, limit: usize, reply: &mut TextReply) -> Result<Notes, ApiError> {
    let mut notes = Notes::default();
    if let Value::Vector(series) | Value::Matrix(series) = &mut result.value {
        notes = Notes::truncated_if(series.len() > limit);
        series.truncate(limit);
    }
    reply.out.holds(result.memory_bytes());
    answer::write(&result.value, reply)?;
    notes.warnings.append(&mut result.warnings);
    notes.infos.append(&mut result.infos);
    Ok(notes)
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::Syntax { .. } | Error::Experimental { .. } | Error::Request(_) => Reason::Malformed,
            Error::Execution(_) | Error::SameLabels { .. } => Reason::QueryFailed,
            Error::Memory { .. } => Reason::ReplyTooLarge,
            Error::Timeout => Reason::TimedOut,
            Error::Cancelled => Reason::Cancelled,
            Error::Store(error) => return error.into(),
        };
        Self::new(reason, error.explained())
    }
}
