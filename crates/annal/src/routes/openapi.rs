//! `GET /api/v1/openapi.yaml`: the description of every route. It holds no data, so it needs no token.

use axum::http::header;
use axum::response::IntoResponse;

use super::asked::NoParameters;

pub const ROUTE: &str = "/api/v1/openapi.yaml";
const DESCRIPTION: &str = include_str!("../../openapi.yaml");

pub async fn handle(_: NoParameters) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/yaml")], DESCRIPTION)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use regex::Regex;

    /// No client can ask a server for its paths, so the tests of the binary check only methods and parameters.
    #[test]
    fn it_has_exactly_the_routers_paths() {
        let paths = |pattern, text: &str| -> BTreeSet<_> {
            Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].replace('*', "")).collect()
        };
        // A router shows its paths in no other way.
        let mut routed = paths(r#"RouteId\(\d+\): "(/[^"]*)""#, &format!("{:?}", crate::routes::all()));
        routed.retain(|path| !path.contains("__private__axum"));
        let described = paths(r"(?m)^  (/\S*):$", super::DESCRIPTION);
        assert!(routed.contains(super::ROUTE), "{routed:?}");
        let differing = Vec::from_iter(routed.symmetric_difference(&described));
        assert!(differing.is_empty(), "only in openapi.yaml, or only in the router: {differing:?}");
    }
}
