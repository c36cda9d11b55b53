//! `PUT` of one object, and `POST` of many as `multipart/form-data`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use annal_model::{Timestamp, TreePath};
use annal_store::OnConflict;
use annal_wire::objects::{Description, etag, url};
use axum::Extension;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use multer::{Field, Multipart};
use parking_lot::Mutex;
use serde_json::json;

use super::intake::{Held, Intake, Stored};
use super::placement::Placement;
use super::{malformed, path_in};
use crate::server::Server;
use crate::server::body::Paced;
use crate::server::error::{ApiError, Reason};

const MAX_PARTS: usize = 10_000;
/// How much the parser of parts may hold while it looks for a boundary or for the end of headers.
const MAX_UNPARSED_BYTES: usize = 2 << 20;
const JSON: (header::HeaderName, &str) = (header::CONTENT_TYPE, "application/json");

pub async fn one(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let announced_bytes = body.size_hint().exact();
    let mut body = Paced::new(&server, body);
    let series = path_in(&head.uri)?.expect("the route has a path");
    let placement = Placement::read(head.uri.query().unwrap_or_default(), &head.headers)?;
    if placement.on_conflict == Some(OnConflict::Overwrite)
        && head.headers.contains_key(header::IF_NONE_MATCH)
    {
        return Err(malformed("If-None-Match contradicts overwrite=true"));
    }
    let description = describe(&head.headers, placement.attributes)?;
    let (time, mut intake) = (placement.time.unwrap_or_else(Timestamp::now), Intake::new(server)?);
    intake.begin(&series, time, announced_bytes)?;
    while let held = intake.held()
        && let Some(chunk) = body.next(|lanes| held.enter(lanes)).await?
    {
        intake.write(chunk).await?;
    }
    intake.end(series, time, placement.quality.unwrap_or_default(), description)?;
    let usual = if placement.time.is_some() { OnConflict::Refuse } else { OnConflict::Next };
    let stored = intake.commit(placement.on_conflict.unwrap_or(usual)).await?;
    let Stored { series, placed, .. } = &stored[0];
    let headers = [(header::LOCATION, url(series, placed.time)), (header::ETAG, etag(placed.hash))];
    Ok((status(&stored), [JSON], headers, receipt(&stored[0]).to_string()).into_response())
}

pub async fn many(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let body = Paced::new(&server, body);
    let boundary =
        multer::parse_boundary(content_type(&head.headers)?.unwrap_or_default()).map_err(|_| {
            let message = "POST takes multipart/form-data with a boundary; for one object's bytes, use PUT";
            ApiError::new(Reason::UnsupportedMedia, message)
        })?;
    check_whole_and_plain(&head.headers)?;
    let common_series = path_in(&head.uri)?;
    let common = Placement::read(head.uri.query().unwrap_or_default(), &head.headers)?;
    let (unparsed_bytes, held) = (AtomicUsize::new(0), Mutex::new(Held::default()));
    let chunks = stream::try_unfold(body, async |mut body| {
        // The parser reads for as long as bytes are ready, so it is made to pause after each chunk.
        tokio::task::yield_now().await;
        let Some(chunk) = body.next(|lanes| held.lock().enter(lanes)).await? else { return Ok(None) };
        if unparsed_bytes.fetch_add(chunk.len(), Relaxed) > MAX_UNPARSED_BYTES {
            return Err(malformed(format!("no part begins within {MAX_UNPARSED_BYTES} bytes")));
        }
        Ok(Some((chunk, body)))
    });
    let (mut parts, mut intake) = (Multipart::new(chunks, boundary), Intake::new(server)?);
    let mut last_arrival = Timestamp::MIN;
    while let Some(mut part) = parts.next_field().await? {
        unparsed_bytes.store(0, Relaxed);
        let number = intake.count() + 1;
        if number > MAX_PARTS {
            return Err(ApiError::new(Reason::TooLarge, format!("there are over {MAX_PARTS} parts")));
        }
        let take = async {
            let (series, placement) = place(&part, common_series.as_ref(), &common)?;
            let description = describe(part.headers(), placement.attributes)?;
            last_arrival = Timestamp::now().max(Timestamp(last_arrival.0 + 1));
            let time = placement.time.unwrap_or(last_arrival);
            intake.begin(&series, time, None)?;
            while let Some(chunk) = part.chunk().await? {
                unparsed_bytes.store(0, Relaxed);
                intake.write(chunk).await?;
                *held.lock() = intake.held();
            }
            intake.end(series, time, placement.quality.unwrap_or_default(), description)
        };
        take.await
            .map_err(|error| ApiError::new(error.reason, format!("part {number}: {}", error.message)))?;
    }
    let stored = intake.commit(common.on_conflict.unwrap_or(OnConflict::Refuse)).await?;
    let receipts = json!({"objects": stored.iter().map(receipt).collect::<Vec<_>>()});
    Ok((status(&stored), [JSON], receipts.to_string()).into_response())
}

/// A part's name is like the end of a PUT's URL. A plain word, such as `file`, takes the request's.
fn place(
    part: &Field,
    common_series: Option<&TreePath>,
    common: &Placement,
) -> Result<(TreePath, Placement), ApiError> {
    let name = part.name().unwrap_or_default();
    // A backquoted node may hold a question mark.
    let mut is_quoted = false;
    let split = name.split_once(|character| {
        is_quoted ^= character == '`';
        character == '?' && !is_quoted
    });
    let (path, query) = split.unwrap_or((name, ""));
    let series = match common_series {
        // A form's plain field, or a slip in a path, would be stored as a frame of the request's series.
        Some(_)
            if name == path
                && !path.contains('.')
                && part.file_name().is_none()
                && part.content_type().is_none() =>
        {
            return Err(malformed(format!(
                "{name:?} has no file name or content type; an attribute is attr.NAME in the URL"
            )));
        }
        Some(series) if !path.contains(['.', '=', '&']) => series.clone(),
        _ => path.parse().map_err(|cause| malformed(format!("its name must start with a path: {cause}")))?,
    };
    let own = Placement::read(query, part.headers())?;
    if own.on_conflict.is_some() {
        return Err(malformed("overwrite and on_conflict are for the whole request, in its URL"));
    }
    Ok((series, own.or(common)))
}

fn describe(
    headers: &HeaderMap,
    attributes: Vec<(String, annal_model::Attribute)>,
) -> Result<Description, ApiError> {
    check_whole_and_plain(headers)?;
    Description::new(content_type(headers)?, attributes).map_err(malformed)
}

fn content_type(headers: &HeaderMap) -> Result<Option<&str>, ApiError> {
    let content_type = headers.get(header::CONTENT_TYPE).filter(|value| !value.is_empty());
    content_type
        .map(|value| value.to_str().map_err(|_| malformed("the content type is not ASCII")))
        .transpose()
}

/// To ignore any of these headers would store something else than the client means.
fn check_whole_and_plain(headers: &HeaderMap) -> Result<(), ApiError> {
    for name in ["content-encoding", "content-transfer-encoding"] {
        let is_plain = |value: &[u8]| {
            ["identity", "binary", "8bit", "7bit"]
                .iter()
                .any(|plain| value.eq_ignore_ascii_case(plain.as_bytes()))
        };
        if let Some(value) = headers.get(name).filter(|value| !is_plain(value.as_bytes())) {
            let message = format!("{name} is {value:?}, but an object is stored as it is sent");
            return Err(ApiError::new(Reason::UnsupportedMedia, message));
        }
    }
    match ["content-range", "content-md5", "if-match"].into_iter().find(|&name| headers.contains_key(name)) {
        Some(name) => Err(malformed(format!("an upload does not take {name}"))),
        None => Ok(()),
    }
}

fn status(stored: &[Stored]) -> StatusCode {
    if stored.iter().any(|it| it.placed.is_new) { StatusCode::CREATED } else { StatusCode::OK }
}

fn receipt(Stored { series, size_bytes, placed }: &Stored) -> serde_json::Value {
    let (time, url) = (placed.time.to_string(), url(series, placed.time));
    json!({"path": series.as_str(), "t": time, "size": size_bytes, "url": url, "etag": etag(placed.hash)})
}

impl From<multer::Error> for ApiError {
    fn from(error: multer::Error) -> Self {
        match &error {
            multer::Error::StreamReadFailed(cause) if let Some(own) = cause.downcast_ref::<Self>() => {
                own.clone()
            }
            _ => malformed(format!("broken multipart body: {error}")),
        }
    }
}
