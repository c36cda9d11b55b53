//! Reads the outside test files: a host's recorded scrapes, and lists of queries.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use annal_model::Labels;
use anyhow::{Context, Result, ensure};
use lzma_rust2::XzReader;
use serde_json::Value;

/// The time between the scrapes of a [`Recording`].
pub const INTERVAL_MS: i64 = 15_000;
/// The `instance` that the dashboards' queries ask for.
pub const DASHBOARD_INSTANCE: &str = "host-00001.example.net:9100";

/// The scrapes of one host.
pub struct Recording {
    /// The labels of each column.
    pub series: Vec<Labels>,
    /// The scrapes, in order.
    pub rows: Vec<Row>,
}

/// One scrape.
pub struct Row {
    /// How late the scrape was.
    pub jitter_ms: i64,
    /// A value for each series.
    pub values: Vec<f64>,
}

impl Recording {
    /// Reads an xz-compressed CSV file with a row for each scrape. Its first column is milliseconds from
    /// the start, and each other is a series, headed by its labels as JSON.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path).with_context(|| format!("cannot read the recording {}", path.display()))
    }

    fn parse(path: &Path) -> Result<Self> {
        let mut table = csv::Reader::from_reader(XzReader::new(BufReader::new(File::open(path)?), true));
        let series = table.headers()?.iter().skip(1).map(|header| {
            let labels: BTreeMap<String, String> = serde_json::from_str(header)?;
            Ok(Labels::new(labels.iter().map(|(name, value)| (name.as_str(), value.as_str())))?)
        });
        let series: Vec<_> = series.collect::<Result<_>>()?;
        let rows = table.records().zip(0..).map(|(record, scrape)| {
            let record = record?;
            let values = record.iter().skip(1).map(str::parse).collect::<Result<_, _>>()?;
            Ok(Row { jitter_ms: record[0].parse::<i64>()? - scrape * INTERVAL_MS, values })
        });
        let rows: Vec<_> = rows.collect::<Result<_>>()?;
        ensure!(!series.is_empty() && !rows.is_empty(), "it has no samples");
        Ok(Self { series, rows })
    }

    /// The number of rows.
    pub fn scrapes(&self) -> u64 {
        self.rows.len() as u64
    }
}

/// The expressions in a JSON file whose `queries` each have an `expr` or a `query`.
pub fn queries(path: &Path) -> Result<Vec<String>> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let file: Value = serde_json::from_slice(&text)?;
    let entries = file["queries"].as_array().context("there is no list of queries")?;
    entries
        .iter()
        .map(|entry| {
            Ok(entry
                .get("expr")
                .unwrap_or(&entry["query"])
                .as_str()
                .context("a query has no text")?
                .to_owned())
        })
        .collect()
}
