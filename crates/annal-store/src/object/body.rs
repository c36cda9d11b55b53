//! Reads the bytes of an object or of long text, wherever they are.

use std::ops::Range;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_model::{Object, ObjectBody, Samples, Value};
use bytes::Bytes;

use super::long_text;
use crate::error::{Error, Result};
use crate::file::{Access, Extent, ReadBuffer};
use crate::pack::{Pack, Reference};
use crate::read::{Sources, Timeline, marked};

/// The bytes of one object, with a hold on their file.
pub struct Body(Source);

enum Source {
    Loaded(Bytes),
    Packed { pack: Arc<Pack>, object: Reference, offset: u64 },
}

pub(crate) fn hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}

impl Body {
    /// The object's length.
    pub fn size_bytes(&self) -> u64 {
        match &self.0 {
            Source::Loaded(bytes) => bytes.len() as u64,
            Source::Packed { object, .. } => object.size_bytes,
        }
    }

    /// The XXH3-128 of its bytes.
    pub fn hash(&self) -> u128 {
        match &self.0 {
            Source::Loaded(bytes) => hash(bytes),
            Source::Packed { object, .. } => object.hash,
        }
    }

    /// Reads and verifies the start of `range`: from a pack up to 1 MiB, and never nothing unless the range is empty.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match &self.0 {
            _ if range.end > self.size_bytes() => Err(Error::Invalid(format!(
                "an object of {} bytes has no bytes {range:?}",
                self.size_bytes()
            ))),
            _ if range.is_empty() => Ok(Bytes::new()),
            Source::Loaded(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Source::Packed { pack, object, offset } => pack.read(*object, *offset, range),
        }
    }

    /// Has the disk start on its first stretch.
    pub(crate) fn prefetch(&self) {
        if let Source::Packed { pack, object, offset } = &self.0 {
            pack.prefetch(*offset, object.stretch(0));
        }
    }

    /// Reads all of it into memory.
    pub fn read_all(&self) -> Result<Bytes> {
        let (first, size_bytes) = (self.read(0..self.size_bytes())?, self.size_bytes());
        if first.len() as u64 == size_bytes {
            return Ok(first);
        }
        let mut bytes = Vec::with_capacity(size_bytes as usize);
        bytes.extend_from_slice(&first);
        while (bytes.len() as u64) < size_bytes {
            bytes.extend_from_slice(&self.read(bytes.len() as u64..size_bytes)?);
        }
        Ok(bytes.into())
    }
}

impl Timeline {
    /// Opens the bytes of an object that was read from this timeline.
    pub fn open(&self, object: &Object) -> Result<Body> {
        self.sources.open(&object.body, Access::Once, &mut ReadBuffer::default())
    }
}

impl Sources {
    /// A head holds the packs of the commits that came after the list of packs was taken.
    pub fn pack(&self, id: u64) -> Option<Arc<Pack>> {
        let in_heads = || self.heads.iter().find_map(|head| Some(head.read().packs.get(&id)?.0.clone()));
        self.packs.get(id).cloned().or_else(in_heads)
    }

    pub fn open(&self, body: &ObjectBody, access: Access, buffer: &mut ReadBuffer) -> Result<Body> {
        if let Some((sources, body)) = self.mount_of(body) {
            return sources.open(&body, access, buffer);
        }
        Ok(Body(match *body {
            ObjectBody::Inline(ref bytes) => Source::Loaded(bytes.clone()),
            ObjectBody::Sliced { segment, offset, size_bytes } => {
                let segment = self.segments.iter().find(|it| it.file.id.0 == segment);
                let segment = segment
                    .ok_or_else(|| Error::Invalid("the object is from another timeline".to_owned()))?;
                let bytes = segment.file.read(Extent { offset, len: size_bytes }, access, buffer)?;
                Source::Loaded(Bytes::copy_from_slice(bytes))
            }
            ObjectBody::Packed { pack: id, ordinal, size_bytes, hash } => {
                let (pack, object) = (
                    self.pack(id).ok_or(Error::PackLost { id })?,
                    Reference { pack: id, ordinal, size_bytes, hash },
                );
                Source::Packed { offset: pack.offset_of(object)?, pack, object }
            }
        }))
    }

    pub fn read_text(&self, body: &ObjectBody) -> Result<Value> {
        let body = self.open(body, Access::Once, &mut ReadBuffer::default())?;
        str::from_utf8(&body.read_all()?).map(|text| Value::Text(text.into())).map_err(|_| match &body.0 {
            Source::Packed { pack, offset, .. } => {
                pack.file.damage(*offset, Malformed("a text is not UTF-8"))
            }
            Source::Loaded(_) => unreachable!("long text lies in a pack"),
        })
    }

    /// Puts the text itself in place of each reference to long text, from `first_row` on, and marks a mount's objects.
    #[cold]
    pub fn load_texts(&self, samples: &mut Samples, first_row: usize) -> Result<()> {
        let rows: Vec<_> = (first_row..samples.len()).map(|row| samples.get(row)).collect();
        samples.truncate(first_row);
        for row in rows {
            let text = long_text(&row.value).map(|body| self.read_text(body)).transpose()?;
            samples.push(row.time, text.unwrap_or_else(|| marked(row.value, self.mark)), row.quality);
        }
        Ok(())
    }
}
