//! What the API says about the server and its metrics: `metadata`, `status/*` and the empty lists.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use annal_model::{METRIC_NAME, MetricType};
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Map, Value, json};

use super::parameters::{Parameters, invalid};
use super::{Notes, SUCCESS, listing};
use crate::server::Server;
use crate::server::error::ApiError;
use crate::server::text_reply::TextReply;

/// Clients choose their requests by this, so it is the version of Prometheus whose API is served.
const API_VERSION: &str = "3.5.0";
const MAX_RANKED: i64 = 10_000;

fn success(data: Value) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], format!("{SUCCESS}{data}}}"))
}

/// There is no `features`, from which Grafana would conclude that this is Mimir.
pub fn build_info() -> impl IntoResponse {
    let revision = concat!("annal ", env!("CARGO_PKG_VERSION"));
    success(json!({
        "version": API_VERSION, "revision": revision, "branch": "", "buildUser": "", "buildDate": "", "goVersion": "",
    }))
}

/// annal evaluates no rules and scrapes no targets.
pub fn empty_lists(keys: &[&str]) -> impl IntoResponse + use<> {
    success(keys.iter().map(|&key| (key, json!([]))).collect())
}

pub fn metadata(server: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    let count = |name| {
        Ok::<_, ApiError>(parameters.optional(name, Parameters::integer)?.and_then(|it| it.try_into().ok()))
    };
    let most_metrics: usize = count("limit")?.unwrap_or(usize::MAX);
    let most_each = count("limit_per_metric")?.filter(|&most| most > 0).unwrap_or(usize::MAX);
    let all = server.store.metadata(Some(parameters.text("metric")).filter(|metric| !metric.is_empty()))?;
    let metrics = all.chunk_by(|a, b| a.metric == b.metric).take(most_metrics).map(|descriptions| {
        let listed = descriptions.iter().take(most_each);
        let listed =
            listed.map(|it| json!({"type": type_name(it.metric_type), "help": it.help, "unit": it.unit}));
        (descriptions[0].metric.clone(), listed.collect())
    });
    reply.put(&Value::Object(metrics.collect::<Map<_, _>>()).to_string());
    Ok(Notes::default())
}

fn type_name(metric_type: MetricType) -> &'static str {
    match metric_type {
        MetricType::Unknown => "unknown",
        MetricType::Counter => "counter",
        MetricType::Gauge => "gauge",
        MetricType::Histogram => "histogram",
        MetricType::GaugeHistogram => "gaugehistogram",
        MetricType::Summary => "summary",
        MetricType::Info => "info",
        MetricType::StateSet => "stateset",
    }
}

/// Keeps the names with the greatest values. Of equal ones, the first offered stay.
struct Ranking {
    kept: BinaryHeap<(Reverse<u64>, String)>,
    most: usize,
}

impl Ranking {
    fn offer(&mut self, value: u64, name: impl FnOnce() -> String) {
        if self.kept.len() == self.most && self.kept.peek().is_some_and(|(least, _)| value > least.0) {
            self.kept.pop();
        }
        if self.kept.len() < self.most {
            self.kept.push((Reverse(value), name()));
        }
    }

    fn into_json(self) -> Value {
        let entries = self.kept.into_sorted_vec().into_iter();
        entries.map(|(Reverse(value), name)| json!({"name": name, "value": value})).collect()
    }
}

pub fn cardinality(
    server: &Server,
    parameters: &Parameters,
    reply: &mut TextReply,
) -> Result<Notes, ApiError> {
    let most = parameters.optional("limit", Parameters::integer)?.unwrap_or(10);
    if !(1..=MAX_RANKED).contains(&most) {
        return Err(invalid("limit", format!("limit must be from 1 to {MAX_RANKED}")));
    }
    let [mut metrics, mut names, mut sizes, mut pairs] =
        std::array::from_fn(|_| Ranking { kept: BinaryHeap::new(), most: most as usize });
    let selection = listing::select(server, parameters)?;
    let (mut listing, mut pair_count) = (selection.listing()?, 0);
    for name in listing.label_names()? {
        let (counts, mut bytes) = (listing.label_counts(&name)?, 0);
        for (value, series) in &counts {
            bytes += (name.len() + value.len()) as u64 * series;
            pairs.offer(*series, || format!("{name}={value}"));
            if name == METRIC_NAME {
                metrics.offer(*series, || value.clone());
            }
        }
        pair_count += counts.len();
        names.offer(counts.len() as u64, || name.clone());
        sizes.offer(bytes, || name);
    }
    let totals = listing.totals()?;
    let data = json!({
        "headStats": {
            "numSeries": totals.series,
            "numLabelPairs": pair_count,
            "chunkCount": totals.series_in_head,
            "minTime": totals.span.first.millis(),
            "maxTime": totals.span.last.millis(),
        },
        "seriesCountByMetricName": metrics.into_json(),
        "labelValueCountByLabelName": names.into_json(),
        "memoryInBytesByLabelName": sizes.into_json(),
        "seriesCountByLabelValuePair": pairs.into_json(),
    });
    reply.put(&data.to_string());
    Ok(Notes::default())
}
