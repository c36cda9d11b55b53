//! Says which samples a load consists of, and which shard sends each.

use std::ops::Range;
use std::time::Duration;

use annal_model::Labels;

/// Something that is scraped, such as a host or a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// Its place in the order of a scrape.
    pub place: usize,
    /// How many targets had that place before it.
    pub generation: u64,
}

/// Names one series of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesKey {
    /// What exposes it.
    pub target: Target,
    /// Its number within the target.
    pub index: usize,
}

/// Names one sample of a load. A shard sends its samples in this type's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The round of scraping every target, from 0.
    pub scrape: u64,
    /// The series.
    pub series: SeriesKey,
}

/// What the targets expose. Each method must always give the same answer.
pub trait Source: Sync {
    /// How many targets there are at any time.
    fn places(&self) -> usize;
    /// The usual time between two samples of a series.
    fn interval(&self) -> Duration;
    /// How many series the target in `place` has.
    fn series_count(&self, place: usize) -> usize;
    /// Labels that all series of `target` have, and no others.
    fn identity(&self, target: Target) -> Labels;
    /// All labels of a series.
    fn labels(&self, series: SeriesKey) -> Labels;
    /// When a scrape happens, in Unix milliseconds. It grows with `scrape`.
    fn time_ms(&self, place: usize, scrape: u64) -> i64;
    /// The value of a sample.
    fn value(&self, position: Position) -> f64;
}

/// A source, and how a sender would replace its targets and cut its samples into requests.
pub struct Workload {
    /// The series and samples.
    pub source: Box<dyn Source>,
    /// The percentage of targets replaced in a minute of sample time, at most all in every scrape. The
    /// series of a target that goes end with a stale marker.
    pub churn_percent: f64,
    /// How many connections share the series, by hash.
    pub shards: usize,
    /// The most series in one request, which has one sample of each.
    pub batch_size: usize,
}

impl Workload {
    /// A workload without churn, on 4 shards, with Prometheus's 2,000 series a request.
    pub fn new(source: impl Source + 'static) -> Self {
        Self { source: Box::new(source), churn_percent: 0.0, shards: 4, batch_size: 2000 }
    }

    /// The scrapes in which a target has values. Its stale markers are in the one after.
    pub(crate) fn life(&self, target: Target) -> Range<u64> {
        let share_a_scrape = self.churn_percent / 100.0 * self.source.interval().as_secs_f64() / 60.0;
        // Each place is at another stage of its target's life, so that churn is steady.
        let age_at_start = (target.place as f64 + 0.5) / self.source.places() as f64;
        let birth = |generation| ((generation as f64 - age_at_start) / share_a_scrape.min(1.0)).ceil() as u64;
        birth(target.generation)..birth(target.generation + 1)
    }

    pub(crate) fn series_of(&self, target: Target) -> impl Iterator<Item = SeriesKey> + use<> {
        (0..self.source.series_count(target.place)).map(move |index| SeriesKey { target, index })
    }

    pub(crate) fn shard_of(&self, series: SeriesKey) -> usize {
        let hash = scramble([series.target.place as u64, series.target.generation, series.index as u64]);
        (hash % self.shards as u64) as usize
    }
}

/// Random bits that depend on `words` alone.
pub(crate) fn scramble<const N: usize>(words: [u64; N]) -> u64 {
    words.into_iter().fold(0, |state, word| fastrand::Rng::with_seed(state ^ word).u64(..))
}
