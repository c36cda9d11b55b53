//! Takes the objects of one request into the store as their bytes arrive, and commits them together.
//!
//! Invariants:
//! - It holds no thread while it waits for the client, and memory only for bytes that have come.
//! - Dropped before its commit, it leaves no bytes and no series.

use std::sync::Arc;

use annal_model::{Quality, Timestamp, TreePath, Value};
use annal_store::{Batch, OnConflict, Placed, Upload};
use annal_wire::intake::EXPIRED;
use annal_wire::objects::Description;
use bytes::Bytes;

use crate::config::bytes;
use crate::server::Server;
use crate::server::budget::Share;
use crate::server::error::{ApiError, Reason, blocking};
use crate::server::pace::Lanes;

/// What the store buffers of the bytes that go to packs.
const BUFFER_BYTES: u64 = 1 << 20;
/// What it keeps when it has been told to write them out.
const SPILLED_BYTES: u64 = 8 << 10;

pub struct Intake {
    server: Arc<Server>,
    /// Missing while it is on another thread.
    upload: Option<Upload>,
    rows: Vec<Row>,
    /// Of the object that is arriving.
    object_bytes: u64,
    /// Of all objects, since the last spill.
    buffered_bytes: u64,
    has_spilled: bool,
    /// Descriptions, and objects too small for a pack.
    kept_bytes: u64,
    memory: Share,
}

struct Row {
    series: TreePath,
    time: Timestamp,
    value: Value,
    quality: Quality,
    size_bytes: u64,
}

/// What an upload holds while it waits for its client.
#[derive(Clone, Copy, Default)]
pub struct Held {
    bytes: usize,
    has_pack: bool,
}

impl Held {
    pub fn enter(self, lanes: &Lanes) -> Result<[Share; 2], ApiError> {
        Ok([lanes.uploads.take(self.bytes)?, lanes.packs.take(self.has_pack.into())?])
    }
}

pub struct Stored {
    pub series: TreePath,
    pub size_bytes: u64,
    pub placed: Placed,
}

impl Intake {
    pub fn new(server: Arc<Server>) -> Result<Self, ApiError> {
        let (upload, memory) = (Some(server.store.upload()), server.uploading.take(0)?);
        Ok(Self {
            server,
            upload,
            rows: Vec::new(),
            object_bytes: 0,
            buffered_bytes: 0,
            has_spilled: false,
            kept_bytes: 0,
            memory,
        })
    }

    pub fn held(&self) -> Held {
        Held {
            bytes: self.memory.num_permits(),
            has_pack: self.has_spilled || self.buffered_bytes >= BUFFER_BYTES,
        }
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn begin(
        &mut self,
        series: &TreePath,
        time: Timestamp,
        announced_bytes: Option<u64>,
    ) -> Result<(), ApiError> {
        self.check_size(announced_bytes.unwrap_or(0))?;
        if self.server.store.confinement().is_some() && !series.is_labelled() {
            // The commit would refuse it too, but only after all its bytes have come.
            self.server.store.labels_at(series)?;
        }
        let keep = self.server.store.retention_at(series);
        self.upload().keep(keep);
        self.upload().begin(time, announced_bytes);
        Ok(())
    }

    pub async fn write(&mut self, chunk: Bytes) -> Result<(), ApiError> {
        self.object_bytes += chunk.len() as u64;
        self.buffered_bytes += chunk.len() as u64;
        self.check_size(self.object_bytes)?;
        // Long writes are quicker, but a buffer for each of many slow clients would keep further ones out.
        let config = &self.server.config;
        let spills = self.object_bytes > config.object_threshold.as_u64()
            && self.server.uploading.in_use() > config.uploading_bytes() as u64 / 2;
        if spills {
            (self.buffered_bytes, self.has_spilled) = (SPILLED_BYTES, true);
        } else {
            self.reserve_memory()?;
            if chunk.len() <= self.upload().room() {
                return Ok(self.upload().write(&chunk)?);
            }
        }
        let mut upload = self.upload.take().expect("the upload is back");
        let write = move || {
            upload.write(&chunk)?;
            if spills { upload.spill() } else { Ok(()) }.map(|()| upload)
        };
        self.upload = Some(blocking(write).await??);
        self.reserve_memory()
    }

    pub fn end(
        &mut self,
        series: TreePath,
        time: Timestamp,
        quality: Quality,
        description: Description,
    ) -> Result<(), ApiError> {
        let (config, size_bytes) = (&self.server.config, std::mem::take(&mut self.object_bytes));
        self.kept_bytes += (size_of::<Row>() + series.as_str().len() + description.memory_bytes()) as u64;
        self.kept_bytes += if size_bytes <= config.object_threshold.as_u64() { size_bytes } else { 0 };
        if !self.rows.is_empty() && self.kept_bytes > config.max_body.as_u64() {
            let message = format!(
                "the small objects and attributes of this request are over the limit of {} bytes together",
                bytes(config.max_body)
            );
            return Err(ApiError::new(Reason::TooLarge, message));
        }
        let value = Value::Object(Arc::new(description.with_body(self.upload().end())));
        self.rows.push(Row { series, time, value, quality, size_bytes });
        self.reserve_memory()
    }

    /// A client that leaves cancels this future but not the commit, so the memory and the counting go along.
    pub async fn commit(mut self, on_conflict: OnConflict) -> Result<Vec<Stored>, ApiError> {
        let commit = move || {
            let (upload, rows) =
                (self.upload.take().expect("the upload is back"), std::mem::take(&mut self.rows));
            let (store, mut batch) = (&self.server.store, Batch::default());
            let by_series = || rows.chunk_by(|a, b| a.series == b.series);
            // No series is created if another cannot be.
            by_series().skip(1).try_for_each(|rows| store.labels_at(&rows[0].series).map(drop))?;
            for rows in by_series() {
                let id = store.series_at(&rows[0].series)?;
                rows.iter().for_each(|row| batch.push(id, row.time, row.value.clone(), row.quality));
            }
            let placed = store.write_with(&batch, upload, on_conflict).inspect_err(|error| {
                if let annal_store::Error::Expired(expired) = error {
                    self.server.traffic.written.add([("object", rows.len() as u64 - expired.rows)]);
                    self.server.traffic.refused.add([(EXPIRED, expired.rows)]);
                }
            })?;
            self.server.traffic.written.add([("object", rows.len() as u64)]);
            let stored = |(Row { series, size_bytes, .. }, placed)| Stored { series, size_bytes, placed };
            Ok(rows.into_iter().zip(placed).map(stored).collect())
        };
        blocking(commit).await?
    }

    fn upload(&mut self) -> &mut Upload {
        self.upload.as_mut().expect("the upload is back")
    }

    fn check_size(&self, size_bytes: u64) -> Result<(), ApiError> {
        let limit_bytes = self.server.config.max_object.as_u64();
        if size_bytes > limit_bytes {
            let message =
                format!("the object is over the limit of {limit_bytes} bytes, which max_object sets");
            return Err(ApiError::new(Reason::TooLarge, message));
        }
        Ok(())
    }

    fn reserve_memory(&mut self) -> Result<(), ApiError> {
        let is_small = self.object_bytes <= self.server.config.object_threshold.as_u64();
        let arriving_bytes = if is_small { self.object_bytes } else { 0 };
        let needed_bytes =
            (self.kept_bytes + arriving_bytes + self.buffered_bytes.min(BUFFER_BYTES)) as usize;
        match needed_bytes.checked_sub(self.memory.num_permits()) {
            Some(more_bytes) => self.memory.merge(self.server.uploading.take(more_bytes)?),
            None => drop(self.memory.split(self.memory.num_permits() - needed_bytes)),
        }
        Ok(())
    }
}

impl Drop for Intake {
    /// Undoing an upload waits for the disk.
    fn drop(&mut self) {
        if let Some(upload) = self.upload.take() {
            tokio::task::spawn_blocking(move || drop(upload));
        }
    }
}
