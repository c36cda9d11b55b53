//! `query`, `query_range` and `format_query`.

use annal_promql::{Error, Query, Request, Value};
use annal_wire::json;

use super::parameters::{Parameters, invalid, now_millis};
use super::{Notes, answer};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::TextReply;

pub fn instant(server: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    run(server, parameters, Request::instant(parameters.time_or("time", now_millis())?), reply)
}

pub fn range(server: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    let request =
        Request::range(parameters.time("start")?, parameters.time("end")?, parameters.millis("step")?);
    run(server, parameters, request, reply)
}

pub fn format(_: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    json::put_text(&mut reply.text, &parse(parameters)?.pretty());
    Ok(Notes::default())
}

pub fn parse(parameters: &Parameters) -> Result<Query, ApiError> {
    Query::parse(parameters.text("query")).map_err(|cause| invalid("query", cause))
}

fn run(
    server: &Server,
    parameters: &Parameters,
    when: Request,
    reply: &mut TextReply,
) -> Result<Notes, ApiError> {
    let (limit, timeout) = (parameters.limit()?, parameters.time_left()?);
    let request = Request {
        times: when.times,
        lookback: parameters.optional("lookback_delta", Parameters::duration)?,
        timeout,
        cancelled: Some(reply.out.client_left()),
    };
    let mut result = server.engine.run(&server.store, &parse(parameters)?, &request)?;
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
