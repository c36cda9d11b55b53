//! `GET /api/v1/status/figures`: the server's figures as JSON, which the web page shows.

use std::sync::Arc;

use annal_model::Timestamp;
use axum::Extension;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::asked::NoParameters;
use crate::server::Server;
use crate::server::error::{ApiError, blocking};
use crate::server::figures::{self, Family, Figure};

pub const ROUTE: &str = "/api/v1/status/figures";
const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/json"), ("x-content-type-options", "nosniff")];

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    _: NoParameters,
) -> Result<impl IntoResponse, ApiError> {
    let failures = server.traffic.failures().into_iter().map(|(reason, failures)| {
        json!({
            "reason": reason,
            "count": failures.count,
            "last_time": failures.last_time.to_string(),
            "last_message": failures.last_message,
        })
    });
    let failures: Value = failures.collect();
    let (each_second, age) = server.traffic.written.each_second();
    let end = Timestamp(Timestamp::now().0 - age.as_nanos() as i64);
    let families = blocking(move || figures::gather(&server)).await?;
    let reply = json!({
        "figures": families.into_iter().map(|family| (family.name, members(family))).collect::<Value>(),
        "recent_writes": {"end": end.to_string(), "each_second": each_second},
        "failures": failures,
    });
    Ok((HEADERS, reply.to_string()))
}

fn members(family: Family) -> Value {
    let member = |(labels, figure): (Vec<(&str, String)>, Figure)| {
        let mut member = match figure {
            Figure::Count(value) | Figure::Bytes(value) => json!({"value": value}),
            Figure::Time(time) => json!({"value": time.as_secs_f64()}),
            Figure::Durations(nanos) => {
                let [p50, p90, p99, max] =
                    [50.0, 90.0, 99.0, 100.0].map(|percent| Some(nanos.percentile(percent)? / 1e9));
                json!({"count": nanos.count(), "p50": p50, "p90": p90, "p99": p99, "max": max})
            }
        };
        member["labels"] = labels.into_iter().collect();
        member
    };
    family.members.into_iter().map(member).collect()
}
