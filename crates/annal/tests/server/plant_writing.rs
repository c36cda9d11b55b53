//! Line protocol and native points, read back through `/api/v1/history`.

mod cases;
mod lines;
mod points;
mod telegraf;

use std::io::Write;

use annal_testkit::{Client, Reply, form};
use serde_json::Value;

fn post_lines(annal: &Client, lines: &str) -> Reply {
    annal.post("/write?precision=s", &[], lines.as_bytes())
}

fn post_points(annal: &Client, json: impl ToString) -> Reply {
    annal.post("/api/v1/points", &[("Content-Type", "application/json")], json.to_string().as_bytes())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The raw history of a path pattern or a selector.
fn history(annal: &Client, series: &str) -> Reply {
    let parameter = if series.starts_with("root") { "path" } else { "match" };
    let query =
        form(&[(parameter, series), ("start", "1900-01-01T00:00:00Z"), ("end", "2200-01-01T00:00:00Z")]);
    annal.get(&format!("/api/v1/history?{query}")).expect_success()
}

/// The samples of all matching series, as `value@seconds`, each with `/quality` unless that is Good.
fn samples(annal: &Client, series: &str) -> String {
    let shown = |sample: &Value| {
        let time: annal_model::Timestamp = sample["t"].as_str().unwrap().parse().unwrap();
        let quality =
            sample["q"].as_str().filter(|&quality| quality != "Good").map(|quality| format!("/{quality}"));
        format!("{}@{}{}", sample["v"], time.0 as f64 / 1e9, quality.unwrap_or_default())
    };
    let reply = history(annal, series).json();
    let all =
        reply["series"].as_array().unwrap().iter().flat_map(|series| series["samples"].as_array().unwrap());
    all.map(shown).collect::<Vec<_>>().join(" ")
}

/// Checks the reply of `/write` to a request with bad lines.
#[track_caller]
fn assert_partial(reply: &Reply, mentions: &[&str]) {
    let error = reply.json()["error"].as_str().unwrap().to_owned();
    assert!(reply.status == 400 && error.starts_with("partial write"), "{} {error}", reply.status);
    assert!(mentions.iter().all(|mention| error.contains(mention)), "{error} lacks one of {mentions:?}");
}
