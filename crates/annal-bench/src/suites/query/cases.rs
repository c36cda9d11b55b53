//! What the query suite asks.

use std::path::Path;

use annal_testkit::corpus::{self, DASHBOARD_INSTANCE};
use annal_testkit::form;
use anyhow::Result;

const STEP: &str = "30s";
const HOST: &str = "host-0000:9100";
const BUSY_BY_HOST: &str = r#"sum by (instance) (rate(node_cpu_seconds_total{mode!="idle"}[5m]))"#;

/// Requests that are timed together, one after another.
pub struct Case {
    pub name: &'static str,
    pub asks: Vec<Ask>,
}

pub enum Ask {
    Range(String),
    Instant(&'static str),
    /// A path, and perhaps a `match[]`.
    LookUp(&'static str, Option<String>),
}

/// Unix seconds.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

impl Ask {
    /// Empty for a look-up.
    pub fn expression(&self) -> &str {
        match self {
            Self::Range(expression) => expression,
            Self::Instant(expression) => expression,
            Self::LookUp(..) => "",
        }
    }

    /// The path and query of its GET.
    pub fn url(&self, window: Window) -> String {
        let [start, end] = [window.start, window.end].map(|seconds| seconds.to_string());
        let range = [("start", start.as_str()), ("end", end.as_str())];
        let (path, fields) = match self {
            Self::Range(query) => ("query_range", [&range[..], &[("step", STEP), ("query", query)]].concat()),
            Self::Instant(query) => ("query", vec![("time", end.as_str()), ("query", query)]),
            Self::LookUp(path, selector) => {
                (*path, range.into_iter().chain(selector.as_deref().map(|it| ("match[]", it))).collect())
            }
        };
        format!("/api/v1/{path}?{}", form(&fields))
    }
}

pub fn all(dashboard: &Path) -> Result<Vec<Case>> {
    let one = |name, ask| Case { name, asks: vec![ask] };
    let range = |name, expression: &str| one(name, Ask::Range(expression.to_owned()));
    let panels =
        corpus::queries(dashboard)?.into_iter().map(|it| Ask::Range(it.replace(DASHBOARD_INSTANCE, HOST)));
    Ok(vec![
        range("cpu-by-mode", "sum by (mode) (rate(node_cpu_seconds_total[5m]))"),
        range("requests-by-handler", "sum by (handler, code) (rate(prometheus_http_requests_total[5m]))"),
        range("topk", &format!("topk(5, {BUSY_BY_HOST})")),
        range(
            "histogram-quantile",
            "histogram_quantile(0.99, sum by (le, region) (rate(prometheus_http_request_duration_seconds_bucket[5m])))",
        ),
        range(
            "quantile-over-time",
            "max by (collector) (quantile_over_time(0.95, node_scrape_collector_duration_seconds[10m]))",
        ),
        range(
            "join",
            "sum by (collector) (node_scrape_collector_duration_seconds * on (instance, collector) node_scrape_collector_success)",
        ),
        range(
            "join-group-left",
            "sum by (version, mode) (rate(node_cpu_seconds_total[5m]) * on (instance) group_left (version) node_exporter_build_info)",
        ),
        range("subquery", &format!("max_over_time({BUSY_BY_HOST}[10m:1m])")),
        range("name-regex", r#"sum by (__name__) ({__name__=~"node_memory_.*_bytes"})"#),
        range("wide-raw", "node_scrape_collector_duration_seconds"),
        one("instant-count", Ask::Instant(r#"count by (region) ({job="node"})"#)),
        Case { name: "dashboard", asks: panels.collect() },
        one("label-names", Ask::LookUp("labels", None)),
        one("metric-names", Ask::LookUp("label/__name__/values", None)),
        one(
            "hosts",
            Ask::LookUp("label/instance/values", Some(r#"node_exporter_build_info{job="node"}"#.into())),
        ),
        one("series-of-host", Ask::LookUp("series", Some(format!(r#"{{instance="{HOST}"}}"#)))),
    ])
}
