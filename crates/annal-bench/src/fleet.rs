//! Replays the recording of one host as many.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use annal_load::{Position, SeriesKey, Source, Target};
use annal_model::Labels;
pub use annal_testkit::corpus::Recording;
use annal_testkit::corpus::{INTERVAL_MS, Row};

const DAY_MS: i64 = 86_400_000;
const REGIONS: [&str; 4] = ["eu-north", "eu-west", "us-east", "ap-south"];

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
