//! Made-up series with random values, named so that they cannot be taken for anyone's own.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use annal_model::{Labels, METRIC_NAME};

use crate::workload::scramble;
use crate::{Position, SeriesKey, Source, Target};

const SERIES_A_TARGET: usize = 100;
const SERIES_A_METRIC: usize = 10;
const RUN_LABEL: &str = "annal_bench_run";

/// Targets of 100 series each, whose values are random floats from 0 to 1 with all 53 bits in use.
#[derive(Clone, Debug)]
pub struct Synthetic {
    /// Tells this load's series from those of any other, and seeds its values.
    pub run: u64,
    /// How many series there are at any time.
    pub series: usize,
    /// How many labels a series has besides the four that identify it. Every other one has a value for
    /// each target, like a pod's name; the rest differ within a target, like a request's path.
    pub labels: usize,
    /// The length of those labels' values.
    pub label_length: usize,
    /// The time of the first scrape, in Unix milliseconds.
    pub start_ms: i64,
    /// The time between scrapes, at least a millisecond.
    pub interval: Duration,
}

/// A new run that starts now.
impl Default for Synthetic {
    fn default() -> Self {
        Self {
            run: fastrand::u64(..),
            series: 100_000,
            labels: 10,
            label_length: 32,
            start_ms: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64,
            interval: Duration::from_secs(15),
        }
    }
}

impl Synthetic {
    /// A selector for all series of this run.
    pub fn selector(&self) -> String {
        Labels::from([(RUN_LABEL, self.run_name().as_str())]).to_string()
    }

    fn run_name(&self) -> String {
        format!("{:016x}", self.run)
    }

    fn filler_label(&self, number: usize, SeriesKey { target, index }: SeriesKey) -> (String, String) {
        let seed = match number % 2 {
            0 => scramble([number as u64, target.place as u64, target.generation]),
            _ => scramble([number as u64, index as u64]),
        };
        let mut random = fastrand::Rng::with_seed(seed);
        (format!("bench_label_{number:02}"), (0..self.label_length).map(|_| random.alphanumeric()).collect())
    }
}

impl Source for Synthetic {
    fn places(&self) -> usize {
        self.series.div_ceil(SERIES_A_TARGET)
    }

    fn interval(&self) -> Duration {
        self.interval
    }

    fn series_count(&self, place: usize) -> usize {
        (self.series - place * SERIES_A_TARGET).min(SERIES_A_TARGET)
    }

    fn identity(&self, Target { place, generation }: Target) -> Labels {
        let instance = format!("bench-{place}-{generation}");
        Labels::from([(RUN_LABEL, self.run_name().as_str()), ("instance", &instance)])
    }

    fn labels(&self, series: SeriesKey) -> Labels {
        let mut own: Vec<_> = (0..self.labels).map(|number| self.filler_label(number, series)).collect();
        own.push((METRIC_NAME.into(), format!("annal_bench_metric_{}", series.index / SERIES_A_METRIC)));
        own.push(("series".into(), (series.index % SERIES_A_METRIC).to_string()));
        let own = own.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Labels::new(own.chain(self.identity(series.target).iter())).expect("the names differ")
    }

    fn time_ms(&self, _: usize, scrape: u64) -> i64 {
        let elapsed_ms = self.interval.as_nanos() * u128::from(scrape) / 1_000_000;
        self.start_ms.saturating_add(elapsed_ms.try_into().unwrap_or(i64::MAX))
    }

    fn value(&self, Position { scrape, series }: Position) -> f64 {
        let bits = scramble([self.run, scrape, series.target.place as u64, series.index as u64]);
        (bits >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64 / (1_u64 << f64::MANTISSA_DIGITS) as f64
    }
}
