//! What clients ask before they write: `/ping`, `/health`, `/ready`, and `CREATE DATABASE` on `/query`.

use std::sync::{Arc, LazyLock};

use annal_model::Regex;
use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::VERSION;
use crate::routes::prometheus::Parameters;
use crate::server::Server;
use crate::server::error::{ApiError, Reason};

fn reply(body: Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// Clients of InfluxDB 1.x insist on 204, and IoTDB's on 200 and its body. InfluxDB 3 answers 200 too.
pub async fn ping(method: Method, headers: HeaderMap) -> Response {
    let mentions = |name, word| {
        headers
            .get(name)
            .is_some_and(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase().contains(word))
    };
    let is_influx_client = mentions(header::USER_AGENT, "influx")
        || mentions(header::USER_AGENT, "telegraf")
        // The 1.x Python client has no name of its own.
        || mentions(header::ACCEPT, "msgpack")
        || method == Method::HEAD;
    if is_influx_client {
        StatusCode::NO_CONTENT.into_response()
    } else {
        reply(json!({"code": 200, "message": "SUCCESS_STATUS"}))
    }
}

pub async fn health() -> Response {
    reply(
        json!({"name": "influxdb", "message": "annal is ready", "status": "pass", "checks": [], "version": VERSION}),
    )
}

pub async fn ready() -> Response {
    reply(json!({"status": "ready"}))
}

/// A database is only a label, so there is nothing to create. A retention clause would be a broken promise.
pub async fn query(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    static CREATE_DATABASE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)\s*create\s+database\s+("([^"\\]|\\.)+"|[^\s";]+)\s*;?\s*"#).expect("it is valid")
    });
    if CREATE_DATABASE.is_match(Parameters::receive(&server, request).await?.text("q")) {
        return Ok(reply(json!({"results": [{"statement_id": 0}]})));
    }
    let message = "of InfluxQL, annal takes only CREATE DATABASE name; read with /api/v1/history or PromQL";
    Err(ApiError::new(Reason::Malformed, message))
}
