//! Prometheus's query API.

mod cases;
mod clients;
mod differential;
mod invented;
mod limits;
mod shapes;

use std::time::{SystemTime, UNIX_EPOCH};

use annal_model::Labels;
use annal_testkit::peers::{self, Peer};
use annal_testkit::{Client, Reply, form};
use serde_json::Value;

/// A Prometheus that takes old samples by remote write, and keeps them all in its head.
fn reference() -> Peer {
    let flags = [
        "--web.enable-remote-write-receiver",
        "--enable-feature=native-histograms,exemplar-storage",
        "--storage.tsdb.min-block-duration=200d",
        "--storage.tsdb.max-block-duration=200d",
    ];
    peers::prometheus("", &flags)
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

fn labelled(name: &str, labels: &[(&str, &str)]) -> Labels {
    Labels::new(labels.iter().copied().chain([("__name__", name)])).unwrap()
}

fn get(server: &Client, path: &str, fields: &[(&str, &str)]) -> Reply {
    server.get(&format!("/api/v1/{path}?{}", form(fields)))
}

#[track_caller]
fn data(server: &Client, path: &str, fields: &[(&str, &str)]) -> Value {
    get(server, path, fields).expect_success().json()["data"].take()
}

/// The values of an instant query, sorted.
#[track_caller]
fn values(server: &Client, query: &str, time: &str) -> Vec<String> {
    let data = data(server, "query", &[("query", query), ("time", time)]);
    let series = data["result"].as_array().unwrap().iter();
    let mut values: Vec<_> = series.map(|series| series["value"][1].as_str().unwrap().to_owned()).collect();
    values.sort();
    values
}
