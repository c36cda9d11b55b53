//! `POST /api/v1/write`: remote write 1.0 and 2.0, and vmagent's variant.

use std::sync::Arc;

use annal_wire::compression::Encoding;
use annal_wire::intake::Outcome;
use annal_wire::remote_write::{Error, Version};
use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use mime::Mime;
use tracing::info;

use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body, intake};

const WRITTEN_HEADERS: [HeaderName; 3] = [
    HeaderName::from_static("x-prometheus-remote-write-samples-written"),
    HeaderName::from_static("x-prometheus-remote-write-histograms-written"),
    HeaderName::from_static("x-prometheus-remote-write-exemplars-written"),
];
/// The decoded columns and their log record take about as much again as the message.
const GROWTH: usize = 2;

pub async fn handle(Extension(server): Extension<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // An older vmagent asks whether it may send zstd.
    if head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "get_vm_proto_version=1")) {
        return "1".into_response();
    }
    let (written, mut response) = match write(server, &head.headers, body).await {
        Ok((outcome, discarded)) => {
            // A sender of 2.0 reports as lost whatever is not confirmed.
            let stored = [outcome.samples, outcome.histograms, outcome.exemplars];
            let confirmed = std::array::from_fn(|kind| stored[kind] + discarded[kind]);
            let status = if discarded == [0; 3] { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED };
            match outcome.refusals.is_empty() {
                true => (confirmed, status.into_response()),
                false => (confirmed, ApiError::new(Reason::PartlyRefused, outcome.refusals).into_response()),
            }
        }
        Err(error) => ([0; 3], error.into_response()),
    };
    response.headers_mut().extend(WRITTEN_HEADERS.into_iter().zip(written.map(Into::into)));
    response
}

/// Also gives what was discarded of a pair's other replica.
async fn write(
    server: Arc<Server>,
    headers: &HeaderMap,
    body: Body,
) -> Result<(Outcome, [u64; 3]), ApiError> {
    let (version, body) = body::unless_refused(negotiate(headers), body)?;
    intake::write(server, body, Encoding::SnappyOrZstd, GROWTH, move |server, receiver, message| {
        let (limits, pairs) = (server.config.write_limits(), server.pairs.as_ref());
        let (outcome, sifted) = receiver.write_sifting(&server.store, version, message, &limits, pairs)?;
        intake::count(server, &outcome);
        if pairs.is_some() {
            server
                .traffic
                .discarded
                .add(["sample", "histogram", "exemplar"].into_iter().zip(sifted.discarded));
            sifted
                .elected
                .iter()
                .for_each(|(cluster, replica)| info!(?cluster, ?replica, "following a replica"));
        }
        Ok((outcome, sifted.discarded))
    })
    .await
}

/// `Content-Type` alone tells the version. Missing headers mean 1.0 and snappy.
fn negotiate(headers: &HeaderMap) -> Result<Version, ApiError> {
    let unsupported = |message| ApiError::new(Reason::UnsupportedMedia, message);
    if let Some(encoding) = headers.get(header::CONTENT_ENCODING)
        && !["snappy", "zstd"].iter().any(|known| encoding.as_bytes().eq_ignore_ascii_case(known.as_bytes()))
    {
        return Err(unsupported(format!("Content-Encoding {encoding:?} is neither snappy nor zstd")));
    }
    let Some(content_type) = headers.get(header::CONTENT_TYPE) else { return Ok(Version::V1) };
    let media = content_type.to_str().ok().and_then(|text| text.parse::<Mime>().ok());
    let protobuf = media.as_ref().filter(|media| media.essence_str() == "application/x-protobuf");
    match protobuf.map(|media| media.get_param("proto").map(|message| message.as_str())) {
        Some(None | Some("prometheus.WriteRequest")) => Ok(Version::V1),
        Some(Some("io.prometheus.write.v2.Request")) => Ok(Version::V2),
        _ => Err(unsupported(format!(
            "Content-Type {content_type:?} is not application/x-protobuf with \
             proto=prometheus.WriteRequest or proto=io.prometheus.write.v2.Request"
        ))),
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            malformed => Self::new(Reason::Malformed, malformed),
        }
    }
}
