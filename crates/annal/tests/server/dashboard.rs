//! Each query of the Grafana dashboard gets data from an annal that holds its own metrics.

use annal_testkit::{Minio, peers, wait_for};
use serde_json::Value;

use crate::{BINARY, WRITE, series, start, write_noise};

const DASHBOARD: &str = include_str!("../../../../packaging/grafana-dashboard.json");

#[test]
fn every_panel_has_data() {
    let minio = Minio::start();
    let replica = start(&[]);
    let annal = minio.annal(BINARY, "plant", &["--node", "north", "--replicate-to", replica.url()]);
    let config = format!(
        "scrape_configs: [{{job_name: annal, scrape_interval: 500ms, static_configs: [{{targets: ['{}']}}]}}]",
        annal.address()
    );
    let _scraper =
        peers::vmagent(&config, &format!("{}{WRITE}", annal.url()), &["-remoteWrite.flushInterval=100ms"]);

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let instances = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (selector, label) = instances.strip_prefix("label_values(").unwrap().split_once(", ").unwrap();
    assert_eq!(label, "instance)");
    let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
    let mut queries = Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap().to_owned()));
    assert!(queries.len() > 20);
    queries.push(selector.into());

    wait_for("data for every query", || {
        // Rates and percentiles need events between two scrapes.
        for _ in 0..2 {
            write_noise(&annal, 2, 10);
            annal.flush();
        }
        annal.compact();
        assert_eq!(annal.write(&series("late", [(i64::MAX, 1.0)])).status, 400);
        queries.retain(|query| {
            let query = query.replace("$instance", annal.address()).replace("$__rate_interval", "5m");
            let reply = annal.post_form("/api/v1/query", &[("query", &query)]).expect_success().json();
            let is_finite = |row: &Value| row["value"][1].as_str().unwrap().parse().is_ok_and(f64::is_finite);
            !list(&reply["data"]["result"]).iter().any(is_finite)
        });
        println!("{} without data, first {:?}", queries.len(), queries.first());
        queries.is_empty().then_some(())
    });
}
