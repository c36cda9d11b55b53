//! The routes of objects.

mod archive;
mod erase;
mod fetch;
mod intake;
mod pieces;
mod placement;
mod upload;

use std::str::FromStr;

use annal_wire::objects::ROUTE;
use axum::Router;
use axum::http::Uri;
use axum::routing::{get, post};
use percent_encoding::percent_decode_str;

pub use self::erase::delete_where;
pub use self::placement::conflict_rule_in;
use crate::server::error::{ApiError, Reason};

pub const ERASE: &str = "/api/v1/admin/erase";

pub fn routes() -> Router {
    Router::new()
        .route(ROUTE, post(upload::many))
        .route(&format!("{ROUTE}/{{*path}}"), get(fetch::handle).put(upload::one).post(upload::many))
        .route(ERASE, post(erase::handle))
}

fn malformed(message: impl std::fmt::Display) -> ApiError {
    ApiError::new(Reason::Malformed, message)
}

/// The path or pattern that follows the route, if there is one.
fn path_in<T: FromStr<Err: std::fmt::Display>>(uri: &Uri) -> Result<Option<T>, ApiError> {
    let encoded = uri.path().strip_prefix(ROUTE).and_then(|rest| rest.strip_prefix('/'));
    let parse = |encoded| {
        let text =
            percent_decode_str(encoded).decode_utf8().map_err(|_| malformed("the path is not UTF-8"))?;
        text.parse().map_err(malformed)
    };
    encoded.map(parse).transpose()
}
