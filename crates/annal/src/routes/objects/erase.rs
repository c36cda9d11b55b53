//! Deletes objects by their attributes, and `POST /api/v1/admin/erase`, which also takes them off the disk.

use std::sync::Arc;

use annal_historian::Raw;
use annal_model::{Condition, TimeRange};
use annal_store::{SeriesId, Store};
use axum::Extension;
use axum::extract::Request;
use axum::response::Response;
use serde_json::json;

use crate::routes::asked::Asked;
use crate::routes::prometheus::parameters::Parameters;
use crate::server::error::ApiError;
use crate::server::{Server, streaming};

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let reply = streaming::reply(server, move |server @ Server { store, .. }, out| {
        let mut asked = Asked::new(&parameters);
        let (condition, [start, end]) = (asked.required("where")?, asked.bounds_to_delete()?);
        let scope = asked.scope_or_all()?;
        let (range, is_dry_run) =
            (Raw::between(start, end).range(), asked.optional("dry_run")?.unwrap_or(false));
        asked.finish()?;

        let ids = store.ids(&scope)?;
        let (count, series) = delete_where(store, &ids, range, &condition, is_dry_run)?;
        // This runs even if nothing matched, since an earlier delete may only have hidden the objects.
        let kept = if is_dry_run { Vec::new() } else { server.erase(|| store.erase(&ids, range))?.set_aside };
        let kept: Vec<_> = kept.iter().map(|path| path.to_string_lossy()).collect();
        let snapshots = store.folder().snapshot_names()?;
        out.set_header("content-type", "application/json");
        let body = json!({"count": count, "series": series, "dry_run": is_dry_run, "kept_files": kept, "snapshots": snapshots});
        Ok(out.write_owned(body.to_string().into())?)
    });
    reply.await
}

/// Returns how many objects pass, and in how many series.
pub fn delete_where(
    store: &Store,
    ids: &[SeriesId],
    range: TimeRange,
    condition: &Condition,
    is_dry_run: bool,
) -> Result<(u64, u64), ApiError> {
    let deleted = store.delete_objects(ids, range, is_dry_run, |objects| {
        condition.rows(objects.len(), |name| objects.attribute(name))
    })?;
    Ok((deleted.objects, deleted.series))
}
