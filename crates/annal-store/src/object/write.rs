//! The one write call: large values go to packs, objects pass the guard, and the rows are committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use annal_codec::raw::put_varint;
use annal_model::{Object, ObjectBody, Sample, Timestamp, Value};

use super::{LONG_TEXT, OnConflict, Placed, as_object, long_text, with_body};
use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::ids::IdSet;
use crate::log::RecordKind;
use crate::pack::{Reference, Upload};
use crate::retention::Keep;
use crate::shared::Shared;

/// Sends the bytes of text or an inline object to the upload if they are over the threshold, and gives the value to store.
pub(crate) fn pack_if_large(upload: &mut Upload, time: Timestamp, value: Value) -> Result<Value> {
    Ok(match &value {
        Value::Text(text) if text.len() > upload.threshold_bytes() => {
            let body = upload.add(time, text.as_bytes())?;
            Value::Object(Arc::new(Object {
                content_type: LONG_TEXT.to_owned(),
                attributes: Vec::new(),
                body,
            }))
        }
        Value::Object(object) => match &object.body {
            ObjectBody::Inline(bytes) if bytes.len() > upload.threshold_bytes() => {
                with_body(object, upload.add(time, bytes)?)
            }
            _ => value,
        },
        _ => value,
    })
}

/// About how much of the disk the batch will take.
fn stored_bytes(batch: &Batch) -> u64 {
    let bytes = batch.samples.compounds().iter().map(|value| match value {
        Value::Text(text) => text.len() as u64,
        Value::Object(object) => object.body.size_bytes(),
        _ => 0,
    });
    bytes.sum::<u64>() + 16 * batch.len() as u64
}

impl Shared {
    pub fn write(&self, batch: &Batch, upload: Upload, on_conflict: OnConflict) -> Result<Vec<Placed>> {
        let sifted = self.without_expired(batch)?;
        let batch = sifted.as_ref().map_or(batch, |(rest, _)| rest);
        let placed = self.write_unexpired(batch, upload, on_conflict)?;
        self.refuse_strays(batch)?;
        sifted.map_or(Ok(placed), |(_, expired)| Err(expired))
    }

    fn write_unexpired(&self, batch: &Batch, upload: Upload, on_conflict: OnConflict) -> Result<Vec<Placed>> {
        self.wait_for_room_in_head()?;
        let is_special = |value: &Value| match value {
            Value::Text(text) => text.len() > self.options.object_threshold_bytes,
            value => matches!(value, Value::Object(_)),
        };
        let (series, known) = (&self.object_series, self.object_series.count());
        if !batch.samples.compounds().iter().any(is_special) && !series.contains_any(&batch.tracks) {
            *self.files.last_plain_write.lock() = Some(Instant::now());
            let record = (!batch.is_empty()).then(|| (RecordKind::Batch, batch.encode(Vec::new())));
            record.iter().try_for_each(|(_, payload)| self.charge_quota(payload.len() as u64))?;
            // One of the series may get its first object before this commit takes its place in line.
            let is_still_plain = || series.count() == known || !series.contains_any(&batch.tracks);
            if self.commit_if(record, is_still_plain)? {
                self.meters.samples_written.fetch_add(batch.len() as u64, Relaxed);
                return Ok(Vec::new());
            }
        }
        self.write_guarded(batch, upload, on_conflict)
    }

    fn write_guarded(
        &self,
        batch: &Batch,
        mut upload: Upload,
        on_conflict: OnConflict,
    ) -> Result<Vec<Placed>> {
        self.check_open()?;
        self.charge_quota(stored_bytes(batch))?;
        let (mut sent, mut with_objects) = (Batch::default(), IdSet::new());
        let groups = self.retention.policy().groups(&self.catalog.view());
        for (track, Sample { time, value, quality }) in batch.tracks.iter().zip(batch.samples.iter()) {
            if long_text(&value).is_some() {
                return Err(Error::Invalid("an object's content type cannot be a zero byte".to_owned()));
            }
            upload.keep(groups.as_ref().map_or(Keep::Forever, |groups| groups.keep(track.series())));
            let value = pack_if_large(&mut upload, time, value)?;
            if let Value::Object(object) = &value {
                with_objects.insert(track.0);
                if !matches!(object.body, ObjectBody::Inline(_)) {
                    upload.claim(&object.body)?;
                }
            }
            sent.push(track.series(), time, value, quality);
        }
        self.object_series.add(&with_objects);
        let (verdict, mut stored, mut placed) =
            (self.guard(&sent, on_conflict)?, Batch::default(), Vec::new());
        for ((track, mut sample), &row) in sent.tracks.iter().zip(sent.samples.iter()).zip(&verdict.rows) {
            placed.extend(as_object(&sample.value).map(|_| row));
            if !row.is_new {
                continue;
            }
            if let Value::Object(object) = &sample.value
                && let Some(unplaced) = Reference::of(&object.body)
            {
                sample.value = with_body(object, upload.place(unplaced, track.series(), row.time)?);
            }
            stored.push(track.series(), row.time, sample.value, sample.quality);
        }
        let (packs, mut fills) = (upload.make_durable(self)?, Vec::new());
        put_varint(&mut fills, packs.len() as u64);
        for pack in &packs {
            put_varint(&mut fills, pack.file.id.0);
            pack.fill().encode(&mut fills);
        }
        let record = (!stored.is_empty()).then(|| (RecordKind::Objects, stored.encode(fills)));
        // In the rare case that a plain row's series got its first object meanwhile, the client tries again.
        match self.commit_if(record, || verdict.stands(&self.object_series)) {
            Ok(true) => {}
            outcome => {
                // The record may be in the log all the same, so its bytes must last as long as that does.
                self.view().active_head().write().hold_in_doubt(packs);
                return outcome.and(Err(Error::Overloaded));
            }
        }
        self.meters.samples_written.fetch_add(stored.len() as u64, Relaxed);
        self.meters.objects_written.fetch_add(placed.iter().filter(|it| it.is_new).count() as u64, Relaxed);
        Ok(placed)
    }
}
