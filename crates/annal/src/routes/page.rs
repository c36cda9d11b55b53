//! The web page, as it is built from `web/` into this crate's `page/`. It holds no data, so it needs no token.

use std::io::Read;
use std::sync::OnceLock;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::read::GzEncoder;
use headers::{ETag, HeaderMapExt, IfNoneMatch};
use xxhash_rust::xxh3::xxh3_128;

use crate::server::error::{ApiError, Reason, blocking};
use crate::server::text_reply::Encoding;

/// Only the page's own files run or style it, it talks only to its own server, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' blob:; media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-cache"),
    ("vary", "accept-encoding"),
];
const SCRIPT: &str = "text/javascript; charset=utf-8";

static FILES: [File; 6] = [
    file("/", "text/html; charset=utf-8", include_bytes!("../../page/index.html")),
    file("/web/app.js", SCRIPT, include_bytes!("../../page/app.js")),
    file("/web/editor.js", SCRIPT, include_bytes!("../../page/editor.js")),
    file("/web/app.css", "text/css; charset=utf-8", include_bytes!("../../page/app.css")),
    file("/web/icon.svg", "image/svg+xml", include_bytes!("../../page/icon.svg")),
    file("/web/licences.txt", "text/plain; charset=utf-8", include_bytes!("../../page/licences.txt")),
];

struct File {
    path: &'static str,
    content_type: &'static str,
    bytes: &'static [u8],
    gzip: OnceLock<Vec<u8>>,
}

const fn file(path: &'static str, content_type: &'static str, bytes: &'static [u8]) -> File {
    File { path, content_type, bytes, gzip: OnceLock::new() }
}

pub fn routes() -> Router {
    Router::new().route("/", get(handle)).route("/web/{file}", get(handle))
}

async fn handle(request: Request) -> Result<Response, ApiError> {
    let file = FILES.iter().find(|file| file.path == request.uri().path());
    let file = file.ok_or_else(|| ApiError::new(Reason::NotFound, "the page has no such file"))?;
    // It is weak because it stands for both encodings.
    let tag: ETag = format!("W/\"{:x}\"", xxh3_128(file.bytes)).parse().expect("it is an entity tag");
    let mut own = HeaderMap::new();
    own.typed_insert(tag.clone());
    if request.headers().typed_get::<IfNoneMatch>().is_some_and(|tags| !tags.precondition_passes(&tag)) {
        return Ok((StatusCode::NOT_MODIFIED, HEADERS, own).into_response());
    }
    let mut body = file.bytes;
    if Encoding::accepted(request.headers()) == Encoding::Gzip {
        own.insert(header::CONTENT_ENCODING, header::HeaderValue::from_static("gzip"));
        body = blocking(|| file.gzip.get_or_init(|| gzip(file.bytes))).await?;
    }
    Ok((HEADERS, own, [(header::CONTENT_TYPE, file.content_type)], body).into_response())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed).expect("it is all in memory");
    packed
}
