//! `annal query`: asks a server a PromQL query, and prints the answer as a table.

use std::collections::BTreeSet;
use std::io;

use annal_model::{METRIC_NAME, Timestamp};
use anyhow::{Context, Result};

use serde_json::{Value, json};

use crate::client::Connection;
use crate::routes::prometheus::{QUERY, QUERY_RANGE, now_millis};
use crate::{table, when};

/// How many steps a range has unless `--step` is given.
const DEFAULT_STEPS: i64 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The PromQL expression
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// When to evaluate it: a date in UTC, RFC 3339, Unix seconds, now, or a time ago such as -1h [default: now]
    #[arg(long, value_parser = millis, allow_hyphen_values = true, conflicts_with = "start")]
    time: Option<i64>,
    /// Evaluate it over a range from this time
    #[arg(long, value_name = "TIME", value_parser = millis, allow_hyphen_values = true)]
    start: Option<i64>,
    /// The end of the range [default: now]
    #[arg(long, value_name = "TIME", value_parser = millis, allow_hyphen_values = true, requires = "start")]
    end: Option<i64>,
    /// The distance between the range's times, such as 30s [default: a twentieth of the range]
    #[arg(long, value_name = "DURATION", requires = "start")]
    step: Option<String>,
}

fn millis(text: &str) -> Result<i64> {
    when::in_utc(text).map(Timestamp::millis)
}

pub fn run(args: Args, connection: &Connection) -> Result<()> {
    let seconds = |millis: i64| (millis as f64 / 1000.0).to_string();
    let mut form = vec![("query", args.expression)];
    form.extend(args.time.map(|time| ("time", seconds(time))));
    if let Some(start) = args.start {
        let end = args.end.unwrap_or_else(now_millis);
        let step = args.step.unwrap_or_else(|| seconds((end.saturating_sub(start) / DEFAULT_STEPS).max(1)));
        form.extend([("start", seconds(start)), ("end", seconds(end)), ("step", step)]);
    }
    let body = connection.post_form(if args.start.is_some() { QUERY_RANGE } else { QUERY }, &form)?;
    let reply: Value = serde_json::from_str(&body).context("the reply is not JSON")?;
    items(&reply["warnings"]).iter().for_each(|note| crate::client::warn(&text(note)));
    items(&reply["infos"]).iter().for_each(|note| eprintln!("annal: {}", text(note)));
    let single = [json!({"value": reply["data"]["result"]})];
    let series = match reply["data"]["resultType"].as_str() {
        Some("scalar" | "string") => &single,
        _ => items(&reply["data"]["result"]),
    };
    if series.is_empty() {
        eprintln!("annal: the result is empty");
        return Ok(());
    }
    Ok(print(series)?)
}

/// A column for each label, and a row for each point.
fn print(all: &[Value]) -> io::Result<()> {
    let names = all.iter().filter_map(|series| series["metric"].as_object()).flat_map(|labels| labels.keys());
    let names: BTreeSet<_> = names.map(|name| (name != METRIC_NAME, name.as_str())).collect();
    let headings: Vec<_> =
        names.iter().map(|&(_, name)| (name, false)).chain([("time", false), ("value", true)]).collect();
    let mut rows = Vec::new();
    for series in all {
        let lone = [&series["value"], &series["histogram"]].into_iter().filter(|point| !point.is_null());
        let points = lone.chain(items(&series["values"])).chain(items(&series["histograms"]));
        let mut points: Vec<_> =
            points.map(|point| (point[0].as_f64().unwrap_or_default(), &point[1])).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (seconds, value) in points {
            let time = table::time((seconds * 1000.0).round() as i64).unwrap_or(seconds.to_string());
            let value = match value {
                Value::Object(_) => format!("count {}, sum {}", text(&value["count"]), text(&value["sum"])),
                _ => text(value),
            };
            rows.push(
                names.iter().map(|(_, name)| text(&series["metric"][name])).chain([time, value]).collect(),
            );
        }
    }
    table::print(&headings, rows)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    table::printable(value.as_str().unwrap_or_default())
}
