//! Cuts one shard's samples into write requests.

use annal_model::{Labels, STALE_MARKER_BITS};
use annal_wire::prompb::Sample;

use crate::encode::Encoder;
use crate::{Position, Protocol, SeriesKey, Target, Workload};

/// A write request, ready to send.
pub struct Request {
    /// The compressed message.
    pub body: Vec<u8>,
    /// Which message that is.
    pub protocol: Protocol,
    /// How many samples it has.
    pub samples: usize,
    /// How many of those are NaNs other than the stale marker, which some servers drop.
    pub ordinary_nans: usize,
    /// Its first sample.
    pub first: Position,
    /// Its last sample, which is of the same scrape.
    pub last: Position,
}

/// One shard's requests in time order. It ends only if the shard can never have a series.
pub struct Requests<'a> {
    workload: &'a Workload,
    shard: usize,
    encoder: Encoder,
    scrape: u64,
    /// For each place, its target in this scrape.
    targets: Vec<Target>,
    /// What this scrape sends, in order.
    series: Vec<ShardSeries>,
    sent_of_scrape: usize,
}

struct ShardSeries {
    key: SeriesKey,
    labels: Labels,
    is_stale: bool,
}

impl Workload {
    /// The requests of one shard.
    pub fn requests(&self, shard: usize, protocol: Protocol) -> Requests<'_> {
        let targets: Vec<_> =
            (0..self.source.places()).map(|place| Target { place, generation: 0 }).collect();
        let series = targets.iter().flat_map(|&target| self.shard_series(shard, target)).collect();
        let encoder = Encoder::new(protocol);
        Requests { workload: self, shard, encoder, scrape: 0, targets, series, sent_of_scrape: 0 }
    }

    fn shard_series(&self, shard: usize, target: Target) -> impl Iterator<Item = ShardSeries> {
        (self.series_of(target).filter(move |&key| self.shard_of(key) == shard)).map(|key| ShardSeries {
            key,
            labels: self.source.labels(key),
            is_stale: false,
        })
    }
}

impl Requests<'_> {
    fn start_next_scrape(&mut self) {
        self.scrape += 1;
        self.sent_of_scrape = 0;
        self.series.retain(|series| !series.is_stale);
        let mut arrivals = Vec::new();
        for target in &mut self.targets {
            if self.workload.life(*target).end <= self.scrape {
                let start = self.series.partition_point(|series| series.key.target < *target);
                let ended = self.series[start..].iter_mut().take_while(|series| series.key.target == *target);
                ended.for_each(|series| series.is_stale = true);
                target.generation += 1;
                arrivals.extend(self.workload.shard_series(self.shard, *target));
            }
        }
        if !arrivals.is_empty() {
            self.series.append(&mut arrivals);
            self.series.sort_by_key(|series| series.key);
        }
    }
}

impl Iterator for Requests<'_> {
    type Item = Request;

    fn next(&mut self) -> Option<Request> {
        while self.sent_of_scrape == self.series.len() {
            if self.series.is_empty() {
                // Only a new target can bring this shard a series.
                let next_change = self.targets.iter().map(|&target| self.workload.life(target).end).min();
                self.scrape = next_change.filter(|&scrape| scrape < u64::MAX)? - 1;
            }
            self.start_next_scrape();
        }
        let unsent = &self.series[self.sent_of_scrape..];
        let batch = &unsent[..unsent.len().min(self.workload.batch_size)];
        self.sent_of_scrape += batch.len();

        let (source, scrape) = (&self.workload.source, self.scrape);
        let position = |series: &ShardSeries| Position { scrape, series: series.key };
        let mut ordinary_nans = 0;
        let samples = batch.iter().map(|series| {
            let value = if series.is_stale {
                f64::from_bits(STALE_MARKER_BITS)
            } else {
                source.value(position(series))
            };
            ordinary_nans += usize::from(value.is_nan() && !series.is_stale);
            (&series.labels, Sample { value, timestamp: source.time_ms(series.key.target.place, scrape) })
        });
        Some(Request {
            body: self.encoder.encode(samples),
            protocol: self.encoder.protocol,
            samples: batch.len(),
            ordinary_nans,
            first: position(batch.first()?),
            last: position(batch.last()?),
        })
    }
}
