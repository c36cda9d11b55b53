//! The `load` command.

use std::collections::BTreeMap;

use annal_model::{Labels, METRIC_NAME, NativeHistogram, Quality, Timestamp, Value};
use annal_store::{Batch, Store};

use crate::notation::{Point, Written};

pub type Loaded = (Labels, Vec<Option<Point>>);

pub fn write(store: &Store, step: i64, series: &[Loaded]) {
    let mut batch = Batch::default();
    for (labels, points) in series {
        let id = store.series(labels).unwrap();
        for (index, point) in (0..).zip(points) {
            let value = match point {
                None => continue,
                Some(Point::Float(value)) => Value::Float(*value),
                Some(Point::Histogram(written)) => Value::Histogram(written.to_stored().into()),
            };
            batch.push(id, Timestamp::from_millis(index * step).unwrap(), value, Quality::GOOD);
        }
    }
    store.write(&batch).unwrap();
}

#[derive(Clone, Default)]
struct Classic {
    buckets: Vec<(f64, f64)>,
    count: Option<f64>,
    sum: f64,
}

/// A histogram with custom buckets for each classic one among `series`.
pub fn with_custom_buckets(series: &[Loaded]) -> Vec<Loaded> {
    let mut families = BTreeMap::<Labels, Vec<Option<Classic>>>::new();
    for (labels, points) in series {
        let Some((base, suffix)) = labels.metric().and_then(|metric| metric.rsplit_once('_')) else {
            continue;
        };
        let bound =
            labels.get("le").and_then(|bound| bound.parse::<f64>().ok()).filter(|bound| !bound.is_nan());
        if !matches!((suffix, bound), ("bucket", Some(_)) | ("sum" | "count", _)) {
            continue;
        }
        let others = labels.iter().filter(|label| label.0 != "le" && label.0 != METRIC_NAME);
        let family = families.entry(Labels::new(others.chain([(METRIC_NAME, base)])).unwrap()).or_default();
        family.resize(family.len().max(points.len()), None);
        for (classic, point) in family.iter_mut().zip(points) {
            let Some(Point::Float(value)) = *point else { continue };
            let classic = classic.get_or_insert_default();
            match suffix {
                "sum" => classic.sum = value,
                "count" => classic.count = Some(value),
                _ => classic.buckets.push((bound.unwrap(), value)),
            }
        }
    }
    let convert =
        |steps: Vec<Option<Classic>>| steps.into_iter().map(|it| it.map(Classic::into_native)).collect();
    families.into_iter().map(|(labels, steps)| (labels, convert(steps))).collect()
}

impl Classic {
    fn into_native(mut self) -> Point {
        self.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.buckets.dedup_by_key(|bucket| bucket.0);
        let count = self.count.or(self.buckets.last().map(|last| last.1)).unwrap_or(0.0);
        self.buckets.retain(|bucket| bucket.0 != f64::INFINITY);
        let (cumulative, mut below) = (self.buckets.iter().map(|bucket| bucket.1).chain([count]), 0.0);
        Point::Histogram(Written {
            schema: NativeHistogram::CUSTOM_SCHEMA,
            count,
            sum: self.sum,
            bounds: self.buckets.iter().map(|bucket| bucket.0).collect(),
            positive: (0..).zip(cumulative.map(|upto| upto - std::mem::replace(&mut below, upto))).collect(),
            ..Written::default()
        })
    }
}
