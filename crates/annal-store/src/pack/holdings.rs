//! What the manifest knows of a segment's text and objects, so that planning reads no file.
//!
//! Varints: the largest inline size, 1 if slices have objects' bytes or else 0, a count of packs, each one's
//! id and bytes, and if there is any, the smallest packed size.

use std::collections::BTreeMap;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};
use annal_model::{ObjectBody, Value};

#[derive(Default)]
pub(crate) struct Holdings {
    /// By pack id: the sizes of the objects there that it refers to.
    pub packs: BTreeMap<u64, u64>,
    /// No text or object in its slices is larger.
    pub largest_inline_bytes: u64,
    pub has_bodies: bool,
    smallest_packed_bytes: Option<u64>,
}

impl Holdings {
    pub fn inline_up_to(largest_inline_bytes: u64) -> Self {
        Self { largest_inline_bytes, ..Self::default() }
    }

    pub fn add(&mut self, value: &Value) {
        let inline_bytes = match value {
            Value::Text(text) => text.len() as u64,
            Value::Object(object) => match object.body {
                ObjectBody::Packed { pack, size_bytes, .. } => {
                    *self.packs.entry(pack).or_default() += size_bytes;
                    return self.note_packed(Some(size_bytes));
                }
                ref body => {
                    self.has_bodies = true;
                    body.size_bytes()
                }
            },
            _ => return,
        };
        self.largest_inline_bytes = self.largest_inline_bytes.max(inline_bytes);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.packs.iter().for_each(|(&pack, bytes)| *self.packs.entry(pack).or_default() += bytes);
        self.largest_inline_bytes = self.largest_inline_bytes.max(other.largest_inline_bytes);
        self.has_bodies |= other.has_bodies;
        self.note_packed(other.smallest_packed_bytes);
    }

    fn note_packed(&mut self, size_bytes: Option<u64>) {
        self.smallest_packed_bytes = self.smallest_packed_bytes.into_iter().chain(size_bytes).min();
    }

    /// Whether every value is where this threshold wants it.
    pub fn suits(&self, threshold_bytes: u64) -> bool {
        self.largest_inline_bytes <= threshold_bytes
            && self.smallest_packed_bytes.is_none_or(|size| size > threshold_bytes)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = [self.largest_inline_bytes, self.has_bodies.into(), self.packs.len() as u64];
        let packs = self.packs.iter().flat_map(|(&pack, &bytes)| [pack, bytes]);
        start
            .into_iter()
            .chain(packs)
            .chain(self.smallest_packed_bytes)
            .for_each(|field| put_varint(out, field));
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (largest_inline_bytes, has_bodies) = (reader.varint()?, reader.varint()? == 1);
        let packs = (0..reader.count()?).map(|_| Ok((reader.varint()?, reader.varint()?)));
        let packs: BTreeMap<_, _> = packs.collect::<Result<_, _>>()?;
        let smallest_packed_bytes = (!packs.is_empty()).then(|| reader.varint()).transpose()?;
        Ok(Self { packs, largest_inline_bytes, has_bodies, smallest_packed_bytes })
    }
}
