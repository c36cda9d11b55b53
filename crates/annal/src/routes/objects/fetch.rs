//! `GET` and `HEAD` of one object, with ranges and validators as RFC 9110 orders them.

use std::ops::ControlFlow;
use std::sync::Arc;

use annal_model::{Condition, Object, Sample, TimeRange, Timestamp, TreePath, Value};
use annal_store::{Direction, Store, Timeline};
use annal_wire::objects::{etag, file_name, is_inert, put_attributes, url};
use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use headers::{ETag, HeaderMapExt, IfMatch, IfNoneMatch, IfRange};

use super::pieces::{self, Unsent};
use super::{archive, path_in};
use crate::routes::asked::Asked;
use crate::routes::prometheus::parameters::{Parameters, invalid};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};

/// Proxies refuse replies with much more than this in their headers.
const MAX_ATTRIBUTES_HEADER_BYTES: usize = 2048;

/// Whatever an object is, a browser neither guesses another type nor gives it annal's origin.
const FIXED_HEADERS: [(&str, &str); 5] = [
    ("x-content-type-options", "nosniff"),
    ("content-security-policy", "sandbox; default-src 'none'"),
    ("cross-origin-resource-policy", "same-site"),
    ("cache-control", "private, no-cache"),
    ("accept-ranges", "bytes"),
];

struct Wanted {
    series: TreePath,
    /// The newest object in here is meant.
    range: TimeRange,
    condition: Option<Condition>,
}

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (is_head, asked) = (request.method() == Method::HEAD, request.headers().clone());
    let parameters = Parameters::receive(&server, request).await?;
    if parameters.names().any(|name| ["start", "end", "format"].contains(&name)) {
        return archive::reply(server, parameters, is_head).await;
    }
    let mut query = Asked::new(&parameters);
    let range = match (query.optional("time")?, query.optional("asof")?) {
        (Some(_), Some(_)) => return Err(invalid("asof", "give it or time, not both")),
        (Some(time), None) => TimeRange { first: time, last: time },
        (None, asof) => TimeRange { first: Timestamp::MIN, last: asof.unwrap_or_else(Timestamp::now) },
    };
    let series = path_in(&parameters.uri)?.expect("the route has a path");
    let wanted = Wanted { series, range, condition: query.optional("where")? };
    query.finish()?;
    let (head, body) = pieces::begin(server, move |store| {
        let (head, unsent) = open(store, &wanted, &asked, is_head)?;
        Ok((head, unsent.filter(|_| !is_head)))
    })
    .await?;
    Ok(match head {
        Ok((status, headers)) => (status, FIXED_HEADERS, headers, body).into_response(),
        Err(refusal) => *refusal,
    })
}

/// The status and headers of a success, or a whole refusal that needs headers of its own.
type Head = Result<(StatusCode, HeaderMap), Box<Response>>;

fn open(
    store: &Store,
    wanted: &Wanted,
    asked: &HeaderMap,
    is_head: bool,
) -> Result<(Head, Option<Unsent>), ApiError> {
    let timeline = store.timeline();
    let Some(ref sample @ Sample { value: Value::Object(ref object), .. }) = wanted.find(store, &timeline)?
    else {
        return Err(wanted.not_found());
    };
    let body = timeline.open(object)?;
    let (size_bytes, tag) = (body.size_bytes(), etag(body.hash()));
    let validator: ETag = tag.parse().expect("it is an entity tag");
    if asked.typed_get::<IfMatch>().is_some_and(|tags| !tags.precondition_passes(&validator)) {
        return Err(ApiError::new(
            Reason::Changed,
            format!("the object's ETag is {tag}, which If-Match lacks"),
        ));
    }
    let mut headers = describe(&wanted.series, sample, object);
    headers.typed_insert(validator.clone());
    if asked.typed_get::<IfNoneMatch>().is_some_and(|tags| !tags.precondition_passes(&validator)) {
        return Ok((Ok((StatusCode::NOT_MODIFIED, headers)), None));
    }
    let is_current = !asked.contains_key(header::IF_RANGE)
        || asked.typed_get::<IfRange>().is_some_and(|it| !it.is_modified(Some(&validator), None));
    let range =
        asked.get(header::RANGE).and_then(|it| annal_wire::byte_range::asked(it.as_bytes(), size_bytes));
    let (status, range) = match range.filter(|_| is_current && !is_head) {
        None => (StatusCode::OK, 0..size_bytes),
        Some(range) if range.is_empty() => {
            let error = ApiError::new(Reason::OutOfRange, format!("the object has {size_bytes} bytes"));
            let refusal = ([(header::CONTENT_RANGE, format!("bytes */{size_bytes}"))], error);
            return Ok((Err(refusal.into_response().into()), None));
        }
        Some(range) => {
            let sent = format!("bytes {}-{}/{size_bytes}", range.start, range.end - 1);
            headers.insert(header::CONTENT_RANGE, printable(sent));
            (StatusCode::PARTIAL_CONTENT, range)
        }
    };
    headers.insert(header::CONTENT_LENGTH, (range.end - range.start).into());
    Ok((Ok((status, headers)), Some(Unsent { body, range })))
}

fn describe(series: &TreePath, sample: &Sample, object: &Object) -> HeaderMap {
    let disposition = if is_inert(&object.content_type) { "inline" } else { "attachment" };
    let file_name = file_name(sample.time, &object.content_type);
    let mut headers = HeaderMap::with_capacity(16);
    // Only a user of the store as a library can have given it a type that no header holds.
    let content_type = HeaderValue::from_str(&object.content_type);
    headers.extend(content_type.map(|content_type| (header::CONTENT_TYPE, content_type)));
    headers
        .insert(header::CONTENT_DISPOSITION, printable(format!("{disposition}; filename=\"{file_name}\"")));
    headers.insert(header::CONTENT_LOCATION, printable(url(series, sample.time)));
    headers.insert("x-annal-time", printable(sample.time.to_string()));
    headers.insert("x-annal-quality", printable(sample.quality.to_string()));
    let attributes = ascii_json(object);
    if attributes.len() <= MAX_ATTRIBUTES_HEADER_BYTES {
        headers.insert("x-annal-attrs", printable(attributes));
    }
    headers
}

fn ascii_json(object: &Object) -> String {
    let (mut json, mut ascii) = (Vec::new(), String::new());
    put_attributes(&mut json, &object.attributes);
    for unit in String::from_utf8_lossy(&json).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

fn printable(text: String) -> HeaderValue {
    text.try_into().expect("it is printable")
}

impl Wanted {
    fn find(&self, store: &Store, timeline: &Timeline) -> Result<Option<Sample>, ApiError> {
        let Some(series) = store.find_series(&self.series)? else { return Ok(None) };
        let Some(condition) = &self.condition else {
            return Ok(timeline.reader().newest_object(series, self.range)?);
        };
        let mut found = None;
        timeline.reader().scan_objects(series, self.range, Direction::Backward, |objects| {
            let rows = condition.rows(objects.len(), |name| objects.attribute(name))?;
            found = rows.last().map(|&row| objects.sample(row)).transpose()?;
            Ok::<_, ApiError>(if found.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        Ok(found)
    }

    fn not_found(&self) -> ApiError {
        let Self { series, range, condition } = self;
        let such = if condition.is_some() { "such " } else { "" };
        let when = if range.first == range.last { "at" } else { "at or before" };
        ApiError::new(Reason::NotFound, format!("{series} has no {such}object {when} {}", range.last))
    }
}
