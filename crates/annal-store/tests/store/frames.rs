//! What the tests of objects share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use annal_model::{Attribute, Object, ObjectBody, Quality, Sample, Timestamp, Value};
use annal_store::disk::{Disk, SimulatedDisk};
use annal_store::{Batch, OnConflict, Placed, Result, Store, Upload};

use crate::support::*;

pub const CAMERA: &str = "camera";
pub const MB: usize = 1_000_000;

/// Bytes that no other seed's resemble.
pub fn noise(seed: i64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

pub fn plate(seed: i64) -> String {
    format!("plate-{seed:05}-of-a-car")
}

pub fn object(seed: i64, body: ObjectBody) -> Value {
    let attributes = vec![("plate".to_owned(), Attribute::Text(plate(seed)))];
    Value::Object(Arc::new(Object { content_type: "image/jpeg".to_owned(), attributes, body }))
}

/// A frame whose bytes and plate follow from `seed`.
pub fn frame(time: i64, seed: i64, len: usize) -> Sample {
    let value = object(seed, ObjectBody::Inline(noise(seed, len).into()));
    Sample { time: Timestamp(time), value, quality: Quality::GOOD }
}

/// Streams bytes of unknown length in uneven parts.
pub fn stream(upload: &mut Upload, time: i64, bytes: &[u8]) -> Result<()> {
    upload.begin(Timestamp(time), None);
    bytes.chunks(70_001).try_for_each(|part| upload.write(part))
}

/// Uploads the same as [`frame`] gives.
pub fn put(store: &Store, time: i64, seed: i64, len: usize, on_conflict: OnConflict) -> Result<Placed> {
    let (mut upload, mut batch) = (store.upload(), Batch::default());
    stream(&mut upload, time, &noise(seed, len))?;
    batch.push(store.series(&named(CAMERA))?, Timestamp(time), object(seed, upload.end()), Quality::GOOD);
    Ok(store.write_with(&batch, upload, on_conflict)?[0])
}

/// Uploads frames whose seeds are their times, and gives them.
pub fn put_all(store: &Store, times: std::ops::Range<i64>, len: usize) -> Vec<Sample> {
    times
        .map(|time| put(store, time, time, len, OnConflict::Refuse).map(|_| frame(time, time, len)).unwrap())
        .collect()
}

pub fn delete(store: &Store, times: impl IntoIterator<Item = i64>) {
    let id = store.series(&named(CAMERA)).unwrap();
    store.delete_samples(&Vec::from_iter(times.into_iter().map(|time| (id, Timestamp(time))))).unwrap();
}

#[track_caller]
pub fn assert_frames(store: &Store, expected: &[Sample]) {
    assert!(read_metric(store, CAMERA).unwrap() == expected, "the frames differ");
}

pub fn packs(disk: &SimulatedDisk) -> BTreeMap<PathBuf, usize> {
    disk.files().into_iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "pack")).collect()
}

pub fn pack_bytes(disk: &SimulatedDisk) -> usize {
    packs(disk).values().sum()
}

/// Whether any file has the frame's plate or the start of its bytes.
pub fn has_traces(disk: &SimulatedDisk, seed: i64) -> bool {
    let traces = [plate(seed).into_bytes(), noise(seed, 16)];
    disk.files().keys().map(|path| disk.open(path).unwrap().read_all().unwrap()).any(|file| {
        (0..file.len())
            .any(|at| traces.iter().any(|trace| file[at] == trace[0] && file[at..].starts_with(trace)))
    })
}
