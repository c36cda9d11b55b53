//! What the tests share.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{
    Labels, Object, ObjectBody, Quality, Sample, Samples, Selector, TimeRange, Timestamp, Value,
};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Options, Result, Store};

pub const ROOT: &str = "/data";
pub const SECOND: i64 = 1_000_000_000;
pub const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;
pub const YEAR: i64 = 365 * DAY;

/// No threads, so that a seed fixes every step.
pub fn options(disk: &SimulatedDisk) -> Options {
    Options { background: false, disk: Arc::new(disk.clone()), seed: 7, ..Options::default() }
}

pub fn open(disk: &SimulatedDisk) -> Store {
    Store::open(ROOT, options(disk)).unwrap()
}

pub fn named(metric: &str) -> Labels {
    Labels::from([("__name__", metric)])
}

pub fn float(time: i64, value: f64) -> Sample {
    Sample { time: Timestamp(time), value: Value::Float(value), quality: Quality::GOOD }
}

pub fn write(store: &Store, labels: &Labels, samples: impl IntoIterator<Item = Sample>) -> Result<()> {
    let (id, mut batch) = (store.series(labels)?, Batch::default());
    samples.into_iter().for_each(|sample| batch.push(id, sample.time, sample.value, sample.quality));
    store.write(&batch)
}

/// Loads the bytes of an object that was just read.
pub fn with_bytes(store: &Store, sample: Sample) -> Result<Sample> {
    let Value::Object(object) = &sample.value else { return Ok(sample) };
    let body = ObjectBody::Inline(store.timeline().open(object)?.read_all()?);
    Ok(Sample { value: Value::Object(Arc::new(Object { body, ..Object::clone(object) })), ..sample })
}

/// The series that have samples in `range`.
pub fn read(store: &Store, selector: &Selector, range: TimeRange) -> Result<BTreeMap<Labels, Vec<Sample>>> {
    let selection = store.select(std::slice::from_ref(selector), range)?;
    let (mut reader, mut samples, mut all) = (selection.reader(), Samples::default(), BTreeMap::new());
    for &id in selection.ids() {
        reader.samples(id, &mut samples)?;
        if !samples.is_empty() {
            assert_eq!(
                all.insert(
                    reader.labels(id)?,
                    samples.iter().map(|sample| with_bytes(store, sample)).collect::<Result<_>>()?
                ),
                None,
                "one series has two ids"
            );
        }
    }
    Ok(all)
}

pub fn read_metric(store: &Store, metric: &str) -> Result<Vec<Sample>> {
    Ok(read(store, &Selector::equal("__name__", metric), TimeRange::ALL)?.into_values().flatten().collect())
}

pub fn files_in(disk: &SimulatedDisk, folder: &str) -> Vec<std::path::PathBuf> {
    disk.files().into_keys().filter(|path| path.starts_with(format!("{ROOT}/{folder}"))).collect()
}
