//! Reads a load back and compares every label, time and value bit with what was sent.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use annal_model::{Labels, STALE_MARKER_BITS};
use annal_wire::prompb::{LabelMatcher, MatcherType, Query, Sample};
use anyhow::{Result, bail};

use crate::{Client, Position, SeriesKey, Target, Workload, in_parallel};

const MOST_SAMPLES_A_READ: usize = 250_000;
/// The last millisecond that fits in 64 bits of nanoseconds.
const END_OF_TIME_MS: i64 = i64::MAX / 1_000_000;

/// How much was read back and found equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    /// Series, including those that ended.
    pub series: u64,
    /// Samples, including stale markers.
    pub samples: u64,
}

/// Checks that the server has exactly the samples of `workload` up to the last that each shard sent,
/// on one connection a shard. The error names the first difference.
pub fn verify(
    workload: &Workload,
    last_sent: &[Option<Position>],
    connect: impl Fn() -> Client + Sync,
) -> Result<Verified> {
    let scrapes = last_sent.iter().flatten().map(|position| position.scrape + 1).max().unwrap_or(0);
    let parts = in_parallel(0..workload.shards, |thread| {
        let mut check =
            Check { workload, last_sent, scrapes, client: connect(), verified: Verified::default() };
        for place in (thread..workload.source.places()).step_by(workload.shards) {
            let mut targets = (0..)
                .map(|generation| Target { place, generation })
                .take_while(|&target| workload.life(target).start < scrapes);
            targets.try_for_each(|target| check.target(target))?;
        }
        Ok(check.verified)
    })?;
    Ok(Verified {
        series: parts.iter().map(|part| part.series).sum(),
        samples: parts.iter().map(|part| part.samples).sum(),
    })
}

struct Check<'a> {
    workload: &'a Workload,
    last_sent: &'a [Option<Position>],
    scrapes: u64,
    client: Client,
    verified: Verified,
}

impl Check<'_> {
    /// Reads in windows that together cover all time, so that a stray sample is found too.
    fn target(&mut self, target: Target) -> Result<()> {
        let source = &self.workload.source;
        let life = self.workload.life(target);
        let end = life.end.saturating_add(1).min(self.scrapes);
        let window_len = MOST_SAMPLES_A_READ.div_ceil(source.series_count(target.place));
        for start in (life.start..end).step_by(window_len) {
            let window = start..end.min(start + window_len as u64);
            let time_ms = |scrape| source.time_ms(target.place, scrape);
            let first_ms = if start == life.start { 0 } else { time_ms(start) };
            let last_ms = if window.end == end { END_OF_TIME_MS } else { time_ms(window.end) - 1 };
            let mut stored = self.read(target, first_ms..=last_ms)?;
            for series in self.workload.series_of(target) {
                let (labels, sent) = (source.labels(series), self.sent(series, window.clone()));
                compare(&labels, &sent, &stored.remove(&labels).unwrap_or_default())?;
                self.verified.samples += sent.len() as u64;
                self.verified.series += u64::from(start == life.start && !sent.is_empty());
            }
            if let Some(labels) = stored.keys().next() {
                bail!("{labels} is stored, but was never sent");
            }
        }
        Ok(())
    }

    fn sent(&self, series: SeriesKey, scrapes: Range<u64>) -> Vec<Sample> {
        let (source, last_sent) = (&self.workload.source, self.last_sent[self.workload.shard_of(series)]);
        let stale_scrape = self.workload.life(series.target).end;
        (scrapes.map(|scrape| Position { scrape, series }))
            .take_while(|&position| Some(position) <= last_sent)
            .map(|position| Sample {
                timestamp: source.time_ms(series.target.place, position.scrape),
                value: if position.scrape == stale_scrape {
                    f64::from_bits(STALE_MARKER_BITS)
                } else {
                    source.value(position)
                },
            })
            .collect()
    }

    fn read(&self, target: Target, times_ms: RangeInclusive<i64>) -> Result<HashMap<Labels, Vec<Sample>>> {
        let equal = |(name, value): (&str, &str)| LabelMatcher {
            matcher_type: MatcherType::Equal.into(),
            name: name.into(),
            value: value.into(),
        };
        let matchers = self.workload.source.identity(target).iter().map(equal).collect();
        let query =
            Query { start_timestamp_ms: *times_ms.start(), end_timestamp_ms: *times_ms.end(), matchers };
        let mut stored: HashMap<_, Vec<_>> = HashMap::new();
        for series in self.client.read(query)? {
            let pairs = series.labels.iter().map(|label| (label.name.as_str(), label.value.as_str()));
            stored.entry(Labels::new(pairs)?).or_default().extend(series.samples);
        }
        Ok(stored)
    }
}

fn compare(labels: &Labels, sent: &[Sample], stored: &[Sample]) -> Result<()> {
    let bits = |sample: &Sample| (sample.timestamp, sample.value.to_bits());
    let differs = |&index: &usize| sent.get(index).map(bits) != stored.get(index).map(bits);
    let Some(index) = (0..sent.len().max(stored.len())).find(differs) else { return Ok(()) };
    let [sent, stored] = [sent, stored].map(|samples| match samples.get(index) {
        Some(Sample { value, timestamp }) => format!("{value} ({:#018x}) at {timestamp} ms", value.to_bits()),
        None => "nothing".into(),
    });
    bail!("{labels}: sent {sent}, but read back {stored}")
}
