//! Prepares the text and objects of a slice that is being written: loads the bytes that were left in
//! a segment, and on request moves values to the side of the threshold that they belong on.

use std::ops::Range;

use annal_model::{ObjectBody, Samples, Timestamp, Value};
use parking_lot::Mutex;

use crate::error::Result;
use crate::file::{Access, ReadBuffer};
use crate::ids::SeriesId;
use crate::object::{long_text, pack_if_large, with_body};
use crate::pack::{Holdings, Reference, Upload};
use crate::read::Sources;

pub(super) struct Placer<'a> {
    pub sources: &'a Sources,
    /// If values are to move: where those over the threshold go.
    pub upload: Option<&'a Mutex<Upload>>,
    pub buffer: ReadBuffer,
}

impl Placer<'_> {
    /// The rows as they are to be stored, and what they hold.
    pub fn place(
        &mut self,
        series: SeriesId,
        samples: &Samples,
        rows: Range<usize>,
    ) -> Result<(Samples, Holdings)> {
        let (mut placed, mut holdings) = (Samples::default(), Holdings::default());
        for sample in rows.map(|row| samples.get(row)) {
            let value = self.load(sample.value)?;
            let value = self.unload(series, sample.time, value)?;
            holdings.add(&value);
            placed.push(sample.time, value, sample.quality);
        }
        Ok((placed, holdings))
    }

    fn load(&mut self, value: Value) -> Result<Value> {
        let Value::Object(object) = &value else { return Ok(value) };
        let belongs_in_slice = match object.body {
            ObjectBody::Inline(_) => return Ok(value),
            ObjectBody::Sliced { .. } => true,
            ObjectBody::Packed { size_bytes, .. } => {
                self.upload.is_some_and(|upload| size_bytes <= upload.lock().threshold_bytes() as u64)
            }
        };
        if !belongs_in_slice {
            Ok(value)
        } else if let Some(text) = long_text(&value) {
            self.sources.read_text(text)
        } else {
            let bytes = self.sources.open(&object.body, Access::Sequential, &mut self.buffer)?.read_all()?;
            Ok(with_body(object, ObjectBody::Inline(bytes)))
        }
    }

    fn unload(&self, series: SeriesId, time: Timestamp, value: Value) -> Result<Value> {
        let packed = |value: &Value| {
            if let Value::Object(object) = value { Reference::of(&object.body) } else { None }
        };
        let Some(mut upload) = self.upload.filter(|_| packed(&value).is_none()).map(Mutex::lock) else {
            return Ok(value);
        };
        let value = pack_if_large(&mut upload, time, value)?;
        match (&value, packed(&value)) {
            (Value::Object(object), Some(unplaced)) => {
                Ok(with_body(object, upload.place(unplaced, series, time)?))
            }
            _ => Ok(value),
        }
    }
}
