//! Stores the server's own figures, as a scraper would, with its durations as native histograms.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_histogram::{Schema, Snapshot};
use annal_model::{Buckets, Counts, Labels, NativeHistogram, Quality, ResetHint, Span, Timestamp, Value};
use annal_store::{Batch, Result};

use super::{NANOS_PER_SECOND, recorder};
use crate::server::Server;
use crate::server::figures::{self, Figure};

const SCHEMA: Schema = Schema::new(2).unwrap();

pub fn record(server: &Server, time: Timestamp) -> Result<()> {
    let mut batch = Batch::default();
    for family in figures::gather(server) {
        for (labels, figure) in &family.members {
            let own = labels.iter().map(|(name, value)| (*name, value.as_str()));
            let labels = Labels::new([("__name__", family.name), ("job", "annal")].into_iter().chain(own));
            let value = match figure {
                Figure::Count(value) | Figure::Bytes(value) => Value::Float(*value as f64),
                Figure::Time(time) => Value::Float(time.as_secs_f64()),
                Figure::Durations(nanos) => Value::Histogram(Arc::new(in_seconds(nanos))),
            };
            let series = server.store.series(&labels.expect("a figure's labels differ"))?;
            batch.push(series, time, value, Quality::GOOD);
        }
    }
    recorder::write(server, "sample", &mut batch)
}

fn in_seconds(nanos: &Snapshot) -> NativeHistogram {
    let mut counts = BTreeMap::<i32, u64>::new();
    for bucket in nanos.buckets() {
        *counts.entry(SCHEMA.index(bucket.upper_bound / NANOS_PER_SECOND as f64)).or_default() +=
            bucket.count;
    }
    let indexes =
        counts.keys().next().zip(counts.keys().next_back()).map_or(0..0, |(&first, &last)| first..last + 1);
    let span = (!indexes.is_empty()).then(|| Span { offset: indexes.start, length: indexes.len() as u32 });
    NativeHistogram {
        schema: SCHEMA.number(),
        zero_threshold: 0.0,
        sum: nanos.sum() as f64 / NANOS_PER_SECOND as f64,
        reset_hint: ResetHint::Unknown,
        positive_spans: span.into_iter().collect(),
        negative_spans: Vec::new(),
        custom_bounds: Vec::new(),
        counts: Counts::Int(Buckets {
            total: nanos.count(),
            zero: nanos.zero_count(),
            positive: indexes.map(|index| counts.get(&index).copied().unwrap_or(0)).collect(),
            negative: Vec::new(),
        }),
    }
}
