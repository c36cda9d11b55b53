//! Replays the recording of one host as many.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use annal_load::{Position, SeriesKey, Source, Target};
use annal_model::Labels;
use anyhow::{Context, Result, ensure};
use lzma_rust2::XzReader;

const INTERVAL_MS: i64 = 15_000;
const DAY_MS: i64 = 86_400_000;
const REGIONS: [&str; 4] = ["eu-north", "eu-west", "us-east", "ap-south"];

/// The scrapes of one host.
pub struct Recording {
    series: Vec<Labels>,
    rows: Vec<Row>,
}

struct Row {
    /// How late the scrape was.
    jitter_ms: i64,
    values: Vec<f64>,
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

    pub fn scrapes(&self) -> u64 {
        self.rows.len() as u64
    }
}

/// When to start so that `scrapes` are recent. If they fit, they lie in one day of UTC, since midnight
/// makes a store that indexes by day do its work twice, and results would depend on the hour.
pub fn recent_start_ms(scrapes: u64) -> i64 {
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let span_ms = (scrapes as i64 + 1) * INTERVAL_MS;
    let today_ms = now_ms % DAY_MS;
    now_ms - span_ms - if today_ms < span_ms { today_ms } else { 0 }
}

/// Hosts that each have an `instance`, a `region`, a clock phase and a starting row of their own.
/// After the last row a host goes on with the first, as if it had restarted.
pub struct Fleet {
    pub recording: Recording,
    pub hosts: usize,
    pub start_ms: i64,
}

impl Fleet {
    fn row(&self, host: usize, scrape: u64) -> &Row {
        // A prime stride puts neighbouring hosts far apart in the recording.
        let rows = &self.recording.rows;
        &rows[(host * 389 + scrape as usize) % rows.len()]
    }
}

impl Source for Fleet {
    fn places(&self) -> usize {
        self.hosts
    }

    fn interval(&self) -> Duration {
        Duration::from_millis(INTERVAL_MS as u64)
    }

    fn series_count(&self, _: usize) -> usize {
        self.recording.series.len()
    }

    fn identity(&self, Target { place, generation }: Target) -> Labels {
        let number = generation as usize * self.hosts + place;
        Labels::from([("instance", format!("host-{number:04}:9100").as_str())])
    }

    fn labels(&self, SeriesKey { target, index }: SeriesKey) -> Labels {
        let (identity, region) = (self.identity(target), ("region", REGIONS[target.place % REGIONS.len()]));
        let pairs = self.recording.series[index].iter().chain(identity.iter()).chain([region]);
        Labels::new(pairs).expect("the recording has no instance or region label")
    }

    fn time_ms(&self, host: usize, scrape: u64) -> i64 {
        let phase_ms = host as i64 * INTERVAL_MS / self.hosts as i64;
        self.start_ms + phase_ms + scrape as i64 * INTERVAL_MS + self.row(host, scrape).jitter_ms
    }

    fn value(&self, Position { scrape, series }: Position) -> f64 {
        self.row(series.target.place, scrape).values[series.index]
    }
}
