//! Real Prometheus and annal get the same samples, and give the same answers to real dashboards' and alerts'
//! queries and to those of the PromQL compliance suite.

use std::path::Path;
use std::thread;

use annal_model::Labels;
use annal_testkit::answers::{difference, has_data};
use annal_testkit::corpus::{self, DASHBOARD_INSTANCE, INTERVAL_MS, Recording};
use annal_testkit::{Client, Data, floats, shared_data};

use super::{invented, reference};
use crate::start;

const START_MS: i64 = 1_700_000_000_000;
/// The series invented for each query have a stretch of time to themselves.
const SLOT_MS: i64 = 1_800_000;
const RECORDED_SCRAPES: usize = 280;
const QUERIES_A_WRITE: usize = 100;

/// Sends the same requests to both servers.
struct Pair<'a>([&'a Client; 2]);

#[derive(Default)]
struct Outcome {
    queries: usize,
    not_empty: usize,
    differences: Vec<String>,
}

impl Pair<'_> {
    fn write(&self, data: &Data) {
        thread::scope(|scope| {
            self.0.map(|server| drop(scope.spawn(move || server.write(data).expect_success())))
        });
    }

    /// Asks over the range, and at an instant near its end.
    fn compare(&self, query: &str, [start_ms, end_ms]: [i64; 2], outcome: &mut Outcome) {
        let [start, end, time] = [start_ms, end_ms, end_ms - 100_250].map(|ms| (ms as f64 / 1e3).to_string());
        let requests = [
            ("/api/v1/query", vec![("query", query), ("time", &time)]),
            ("/api/v1/query_range", vec![("query", query), ("start", &start), ("end", &end), ("step", "41")]),
        ];
        let mut any_has_data = false;
        for (path, fields) in requests {
            let [expected, found] = self.0.map(|server| server.post_form(path, &fields).text());
            any_has_data |= has_data(&expected);
            outcome
                .differences
                .extend(difference(query, &expected, &found).map(|it| format!("{path} {query}\n    {it}")));
        }
        outcome.queries += 1;
        outcome.not_empty += usize::from(any_has_data);
    }
}

impl Outcome {
    fn check(self, subject: &str, least_not_empty_percent: usize) {
        let Self { queries, not_empty, differences } = self;
        println!("{subject}: {queries} queries, {not_empty} not empty, {} differences", differences.len());
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        assert!(
            not_empty * 100 >= queries * least_not_empty_percent && queries > 0,
            "too many answers are empty"
        );
    }
}

fn compare_on_invented_series(test_name: &str, file: &str, least_not_empty_percent: usize) {
    let Some(folder) = shared_data(test_name) else { return };
    let (annal, prometheus, mut outcome) = (start(&[]), reference(), Outcome::default());
    let (pair, queries) = (Pair([&prometheus, &annal]), corpus::queries(&folder.join(file)).unwrap());
    let slots: Vec<_> = queries.iter().zip((0..).map(|slot| START_MS + slot * SLOT_MS)).collect();
    for (index, batch) in slots.chunks(QUERIES_A_WRITE).enumerate() {
        let mut data = Data::new();
        for (labels, samples) in
            batch.iter().flat_map(|&(query, start_ms)| invented::series_for(query, start_ms))
        {
            data.entry(labels).or_default().extend(samples);
        }
        pair.write(&data);
        // Half of the batches are read from segments.
        if index % 2 == 1 {
            annal.flush();
        }
        for &(query, start_ms) in batch {
            pair.compare(query, [start_ms - 30_000, start_ms + invented::SPAN_MS + 60_000], &mut outcome);
        }
    }
    outcome.check(file, least_not_empty_percent);
}

#[test]
fn alert_rules() {
    compare_on_invented_series("alert_rules", "promql/alert-rules.json", 85);
}

#[test]
fn kubernetes_dashboards() {
    compare_on_invented_series("kubernetes_dashboards", "promql/kubernetes-dashboards.json", 90);
}

#[test]
fn node_dashboard() {
    compare_on_invented_series("node_dashboard", "promql/node-exporter-full.json", 95);
}

#[test]
fn compliance_queries() {
    compare_on_invented_series("compliance_queries", "conformance/promql/compliance-queries.json", 85);
}

fn recorded_host(folder: &Path) -> Data {
    let recording = Recording::read(&folder.join("metrics/node.csv.xz")).unwrap();
    let series = recording.series.iter().enumerate().map(|(column, labels)| {
        let rows = recording.rows[..RECORDED_SCRAPES].iter().zip(0..);
        let samples =
            rows.map(|(row, scrape)| (START_MS + scrape * INTERVAL_MS + row.jitter_ms, row.values[column]));
        (Labels::new(labels.iter().chain([("instance", DASHBOARD_INSTANCE)])).unwrap(), floats(samples))
    });
    series.collect()
}

#[test]
fn a_recorded_host() {
    let Some(folder) = shared_data("a_recorded_host") else { return };
    let (annal, prometheus) = (start(&[]), reference());
    let pair = Pair([&prometheus, &annal]);
    pair.write(&recorded_host(&folder));
    for (file, least_not_empty_percent) in
        [("promql/node-exporter-full.json", 60), ("promql/alert-rules.json", 0)]
    {
        let mut outcome = Outcome::default();
        for query in corpus::queries(&folder.join(file)).unwrap() {
            pair.compare(&query, [START_MS, START_MS + RECORDED_SCRAPES as i64 * INTERVAL_MS], &mut outcome);
        }
        outcome.check(&format!("{file} on the recording"), least_not_empty_percent);
    }
}
