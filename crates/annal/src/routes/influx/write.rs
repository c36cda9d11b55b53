//! Line protocol, on the routes of InfluxDB 1, 2 and 3.

use std::fmt::Write;
use std::sync::Arc;

use annal_model::Timestamp;
use annal_wire::intake::{CONFLICT, Outcome};
use annal_wire::line_protocol::{self, BadLine, Precision};
use annal_wire::refusals::abridged;
use axum::Extension;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{ErrorData, WRITE_V3};
use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, intake};

/// A value's few bytes of text become a row of a batch and of its log record.
const GROWTH: usize = 3;
/// The lines after these are given only by number, because senders log the whole message.
const EXPLAINED_LINES: usize = 10;

/// The parameters that matter. InfluxDB's others, such as `org`, `consistency` and `no_sync`, change nothing.
struct Parameters {
    database: String,
    retention_policy: String,
    precision: Precision,
    accepts_partial: bool,
}

impl Parameters {
    fn read(uri: &Uri) -> Result<Self, ApiError> {
        let precision = if uri.path() == WRITE_V3 { Precision::ByMagnitude } else { Precision::Nanos(1) };
        let mut read = Self {
            database: String::new(),
            retention_policy: String::new(),
            precision,
            accepts_partial: true,
        };
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            let invalid = |known| {
                ApiError::new(Reason::Malformed, format!("{name} is {:?}, not {known}", abridged(&value)))
            };
            match (&*name, &*value) {
                (_, "") | ("rp", "autogen" | "default") => {}
                ("db" | "bucket", _) => read.database = value.to_string(),
                ("rp", _) => read.retention_policy = value.to_string(),
                ("precision", _) => {
                    read.precision =
                        Precision::named(&value).ok_or_else(|| invalid("ns, us, ms, s, m, h or auto"))?;
                }
                ("accept_partial", _) => {
                    read.accepts_partial =
                        value.to_lowercase().parse().map_err(|_| invalid("true or false"))?;
                }
                _ => {}
            }
        }
        Ok(read)
    }
}

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let asked =
        Parameters::read(&head.uri).and_then(|asked| Ok((asked, intake::text_encoding(&head.headers)?)));
    let ((asked, encoding), body) = body::unless_refused(asked, body)?;
    intake::write(server, body, encoding, GROWTH, move |server, receiver, lines| {
        let request = line_protocol::Request {
            lines,
            database: &asked.database,
            retention_policy: &asked.retention_policy,
            precision: asked.precision,
            now: Timestamp::now(),
            accepts_partial: asked.accepts_partial,
        };
        let (outcome, bad_lines) = receiver.write_lines(&server.store, &request, &server.config.lines)?;
        intake::count(server, &outcome);
        Ok(match outcome.refusals.is_empty() {
            true => StatusCode::NO_CONTENT.into_response(),
            false => refusal(&outcome, &bad_lines, asked.accepts_partial),
        })
    })
    .await
}

/// Telegraf knows by the words "partial write" and "unable to parse" that a retry is futile.
fn refusal(outcome: &Outcome, bad_lines: &[BadLine], accepts_partial: bool) -> Response {
    let conflict = outcome.refusals.first(CONFLICT);
    let refused: u64 = outcome.refusals.counts().filter(|it| it.0 != CONFLICT).map(|(_, count)| count).sum();
    let lines = if refused == 1 { "line" } else { "lines" };
    let (reason, mut message) = if let Some((fields, example)) = conflict {
        let what = format!("{refused} {lines} and {fields} of the other fields");
        (Reason::PartlyRefused, format!("partial write: {what} refused, and the rest stored. {example}"))
    } else if accepts_partial {
        (Reason::PartlyRefused, format!("partial write: {refused} {lines} refused, and the rest stored"))
    } else {
        (Reason::Malformed, format!("unable to parse or store {refused} {lines}, so none is stored"))
    };
    for (index, BadLine { number, text, cause }) in bad_lines.iter().enumerate() {
        let written = match index {
            ..EXPLAINED_LINES => write!(message, ". line {number}: {cause}: {text}"),
            EXPLAINED_LINES => write!(message, ". Also line {number}"),
            _ => write!(message, ", {number}"),
        };
        written.expect("writing to memory succeeds");
    }
    let mut data = (bad_lines.iter()).map(
        |line| json!({"original_line": line.text, "line_number": line.number, "error_message": line.cause}),
    );
    let data = if accepts_partial { data.collect() } else { data.next().unwrap_or(Value::Null) };
    (Extension(ErrorData(data)), ApiError::new(reason, message)).into_response()
}
