//! `DELETE /api/v1/history`, which answers once the delete is on disk.

use std::sync::Arc;

use annal_historian::{Raw, Reader, Series};
use axum::Extension;
use axum::extract::Request;
use axum::response::Response;

use crate::routes::asked::{Asked, missing};
use crate::routes::objects::delete_where;
use crate::routes::prometheus::parameters::Parameters;
use crate::server::error::ApiError;
use crate::server::{Server, streaming};

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let parameters = Parameters::receive(&server, request).await?;
    let reply = streaming::reply(server, move |server, out| {
        let mut asked = Asked::new(&parameters);
        let (scope, [start, end]) = (asked.scope()?, asked.bounds_to_delete()?);
        // To take a forgotten bound as open would delete more than was meant.
        asked.text("start")?.ok_or_else(|| missing("start"))?;
        asked.text("end")?.ok_or_else(|| missing("end"))?;
        let (range, is_dry_run) =
            (Raw::between(start, end).range(), asked.optional("dry_run")?.unwrap_or(false));
        let condition = asked.optional("where")?;
        asked.finish()?;

        let ids = server.store.ids(&scope)?;
        let (count, series) = if let Some(condition) = condition {
            delete_where(&server.store, &ids, range, &condition, is_dry_run)?
        } else {
            let (timeline, client_left) = (server.store.timeline(), out.shared_client_left());
            let mut reader = Reader::new(&timeline).cancelled_by(&client_left);
            let (mut count, mut series) = (0, 0);
            for &id in &ids {
                let samples = reader.count(Series::new(id), range)?;
                (count, series) = (count + samples, series + u64::from(samples > 0));
            }
            if !is_dry_run {
                server.store.delete(&ids, range)?;
            }
            (count, series)
        };
        out.set_header("content-type", "application/json");
        let body = serde_json::json!({"count": count, "series": series, "dry_run": is_dry_run});
        Ok(out.write_owned(body.to_string().into())?)
    });
    reply.await
}
