//! Snapshots, and the background scrub.

use std::path::PathBuf;
use std::sync::Arc;

use annal_store::{Finding, ScrubStatus, Snapshot};
use axum::extract::{Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::asked::{Asked, NoParameters};
use super::prometheus::parameters::{Parameters, invalid};
use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};

pub const SNAPSHOTS: &str = "/api/v1/admin/snapshots";

type Shared = Extension<Arc<Server>>;

#[derive(Deserialize, Serialize)]
pub struct Listing {
    pub snapshots: Vec<Listed>,
}

#[derive(Deserialize, Serialize)]
pub struct Listed {
    pub name: String,
    pub created: Option<String>,
    pub bytes: u64,
    pub own_bytes: u64,
    pub path: PathBuf,
    /// If its packs are on another volume.
    pub objects_path: Option<PathBuf>,
}

impl From<Snapshot> for Listed {
    fn from(Snapshot { name, created, bytes, own_bytes, folder }: Snapshot) -> Self {
        let created = created.map(|time| time.to_string());
        Self { name, created, bytes, own_bytes, path: folder.data, objects_path: folder.objects }
    }
}

pub fn routes() -> Router {
    Router::new()
        .route(SNAPSHOTS, get(list).post(create))
        .route(&format!("{SNAPSHOTS}/{{name}}"), delete(remove))
        .route("/api/v1/admin/tsdb/snapshot", post(create_as_prometheus).put(create_as_prometheus))
        .route("/api/v1/admin/scrub", post(start_scrub))
        .route("/api/v1/status/scrub", get(scrub_status))
}

fn reply(body: impl Serialize) -> Result<Response, ApiError> {
    let text = serde_json::to_string(&body).map_err(|cause| ApiError::new(Reason::Internal, cause))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], text).into_response())
}

fn has_snapshot(server: &Server, name: &str) -> Result<bool, ApiError> {
    Ok(server.store.folder().snapshot_names()?.iter().any(|known| known == name))
}

async fn list(Extension(server): Shared, _: NoParameters) -> Result<Response, ApiError> {
    let snapshots = blocking(move || server.store.folder().snapshots()).await??;
    reply(Listing { snapshots: snapshots.into_iter().map(Listed::from).collect() })
}

async fn create(Extension(server): Shared, request: Request) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let take = move || {
        let mut asked = Asked::new(&parameters);
        let name = asked.text("name")?;
        asked.finish()?;
        match name {
            Some(name) if has_snapshot(&server, name)? => {
                Err(ApiError::new(Reason::Conflict, format!("there is already a snapshot named {name}")))
            }
            _ => reply(Listed::from(server.store.snapshot(name)?)),
        }
    };
    blocking(take).await?
}

/// The head costs a snapshot nothing, so `skip_head` leaves it in.
async fn create_as_prometheus(Extension(server): Shared, request: Request) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let words = ["", "0", "1", "f", "t", "false", "true"];
    if !words.contains(&&*parameters.text("skip_head").to_ascii_lowercase()) {
        return Err(invalid("skip_head", "it is neither true nor false"));
    }
    let name = blocking(move || server.store.snapshot(None)).await??.name;
    reply(json!({"status": "success", "data": {"name": name}}))
}

async fn remove(
    Extension(server): Shared,
    Path(name): Path<String>,
    _: NoParameters,
) -> Result<StatusCode, ApiError> {
    let remove = move || {
        if !has_snapshot(&server, &name)? {
            return Err(ApiError::new(Reason::NotFound, format!("there is no snapshot named {name:?}")));
        }
        server.store.folder().delete_snapshot(&name)?;
        Ok(StatusCode::NO_CONTENT)
    };
    blocking(remove).await?
}

async fn start_scrub(Extension(server): Shared, _: NoParameters) -> Result<StatusCode, ApiError> {
    if server.config.scrub().bytes_per_second == 0 {
        return Err(ApiError::new(Reason::Conflict, "the scrub is off, since scrub_rate is 0"));
    }
    server.scrubber.start_pass();
    Ok(StatusCode::ACCEPTED)
}

async fn scrub_status(Extension(server): Shared, _: NoParameters) -> Result<Response, ApiError> {
    let enabled = server.config.scrub().bytes_per_second > 0;
    let ScrubStatus { is_running, checked_bytes, total_bytes, last_finished, findings, .. } =
        blocking(move || server.scrubber.status()).await?;
    let damage = findings.into_iter().map(|Finding { path, offset, cause, found, is_mended, .. }| {
        let (file, found) = (path.to_string_lossy(), found.map(|time| time.to_string()));
        json!({"file": file, "offset": offset, "cause": cause, "found": found, "mended": is_mended})
    });
    reply(json!({
        "enabled": enabled,
        "running": is_running,
        "checked_bytes": checked_bytes,
        "total_bytes": total_bytes,
        "last_finished": last_finished.map(|time| time.to_string()),
        "damage": Vec::from_iter(damage),
    }))
}
