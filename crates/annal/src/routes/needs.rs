//! What each route asks of a token. One that is not listed needs an unconfined admin, and is audited.

use annal_wire::objects;

use super::{access, influx, iotdb, prometheus};
use crate::access::Need;

/// `route` is as the router spells it.
pub fn of(method: &str, route: &str) -> Need {
    let is_object = route.strip_prefix(objects::ROUTE).is_some_and(|rest| ["", "/{*path}"].contains(&rest));
    match (if method == "HEAD" { "GET" } else { method }, route) {
        (_, super::HEALTHY | super::READY | influx::PING | influx::HEALTH | influx::READY) => Need::Nothing,
        ("GET", "/" | "/web/{file}" | super::openapi::ROUTE) => Need::Nothing,
        // Each of IoTDB's statements is checked once it has been read.
        (_, super::UNKNOWN | access::WHOAMI | influx::QUERY | iotdb::NON_QUERY) => Need::AnyToken,

        ("GET", _) if is_object => Need::Read,
        ("GET", "/api/v1/tree" | "/api/v1/search" | "/api/v1/settings" | "/api/v1/live") => Need::Read,
        (
            "GET" | "POST",
            "/api/v1/read"
            | prometheus::QUERY
            | prometheus::QUERY_RANGE
            | "/api/v1/format_query"
            | "/api/v1/query_exemplars"
            | "/api/v1/series"
            | "/api/v1/labels"
            | "/api/v1/label/{name}/values"
            | "/api/v1/metadata"
            | "/api/v1/status/tsdb"
            | "/api/v1/status/buildinfo"
            | "/api/v1/rules"
            | "/api/v1/alerts"
            | "/api/v1/targets"
            | "/federate"
            | "/api/v1/history"
            | iotdb::QUERY,
        ) => Need::Read,

        ("PUT" | "POST", _) if is_object => Need::Write,
        (
            "POST",
            "/api/v1/write"
            | "/api/v1/points"
            | "/api/v1/columns"
            | crate::replication::ROUTE
            | influx::WRITE_V1
            | influx::WRITE_V2
            | influx::WRITE_V3
            | iotdb::INSERT_TABLET
            | iotdb::INSERT_RECORDS,
        ) => Need::Write,

        // A series that no longer holds loses the value that retention had spared.
        ("POST" | "DELETE", "/api/v1/settings") => Need::Delete,
        ("DELETE", "/api/v1/history" | "/api/v1/tree") => Need::Delete,
        (_, "/api/v1/rename" | "/api/v1/admin/tsdb/delete_series" | super::objects::ERASE) => Need::Delete,

        (
            "GET",
            "/metrics"
            | super::STATS
            | "/api/v1/status/figures"
            | "/api/v1/status/scrub"
            | crate::replication::STATUS,
        ) => Need::Observe,
        ("POST", annal_remote::TAIL_ROUTE | annal_remote::FILE_ROUTE) => Need::Observe,
        (_, "/api/v1/admin/flush" | "/api/v1/admin/compact" | "/api/v1/admin/tsdb/clean_tombstones") => {
            Need::Upkeep
        }
        _ => Need::Administer,
    }
}
