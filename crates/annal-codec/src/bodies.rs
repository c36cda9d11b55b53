//! The bytes of a slice's inline objects. They come last, so that a reader can do without them.
//!
//! | field   | content |
//! |---------|---------|
//! | mode    | `0xf0` |
//! | columns | a varint length, and a [slice](crate::slice) of any other mode |
//! | bodies  | the bytes of each inline object, as they came |

use std::cell::Cell;

use annal_model::ObjectBody;
use bytes::Bytes;

use crate::Malformed;
use crate::raw::{Reader, put_varint};

const WITH_BODIES: u8 = 0xf0;
pub(crate) const NOT_LOADED: &str = "an object's bytes must be loaded before it is stored again";

/// So many bytes from the start of a slice's values are enough for [`bodies_start`].
pub const LAYOUT_BYTES: usize = 11;

/// Where objects' bytes start in the values of a slice, if it has any.
pub fn bodies_start(values: &[u8]) -> Option<u64> {
    let mut reader = Reader::new(values.strip_prefix(&[WITH_BODIES])?);
    reader.varint().ok()?.checked_add((values.len() - reader.rest().len()) as u64)
}

/// Where the bodies of a slice are stored.
#[derive(Clone, Copy, Debug)]
pub struct BodyPlace {
    /// The id of the segment.
    pub segment: u64,
    /// Where they start in it.
    pub offset: u64,
}

/// The bodies of the slice at hand.
#[derive(Default)]
pub(crate) struct Bodies {
    to_write: Vec<Bytes>,
    loaded: Bytes,
    /// How many of those no object has taken yet.
    untaken_bytes: Cell<usize>,
    left_at: Option<BodyPlace>,
}

/// A slice's columns and its bodies.
#[inline]
fn split(values: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    let Some(mut reader) = values.strip_prefix(&[WITH_BODIES]).map(Reader::new) else {
        return Ok((values, &[]));
    };
    Ok((reader.bytes()?, reader.rest()))
}

impl Bodies {
    pub fn push(&mut self, body: &Bytes) {
        self.to_write.extend((!body.is_empty()).then(|| body.clone()));
    }

    /// Adds what was pushed to the slice that fills `out` from `start` on.
    #[inline]
    pub fn append_to_slice(&mut self, start: usize, out: &mut Vec<u8>) {
        if self.to_write.is_empty() {
            return;
        }
        let mut layout = vec![WITH_BODIES];
        put_varint(&mut layout, (out.len() - start) as u64);
        out.splice(start..start, layout);
        self.to_write.drain(..).for_each(|body| out.extend_from_slice(&body));
    }

    /// Keeps the bodies of a whole slice for [`Self::get`], and gives its columns.
    #[inline]
    pub fn take_from<'a>(&mut self, values: &'a [u8]) -> Result<&'a [u8], Malformed> {
        let (columns, bodies) = split(values)?;
        if !(bodies.is_empty() && self.loaded.is_empty()) {
            self.loaded = Bytes::copy_from_slice(bodies);
        }
        (self.left_at, self.untaken_bytes) = (None, bodies.len().into());
        Ok(columns)
    }

    /// Makes [`Self::get`] refer to `place`, and gives the slice's columns.
    #[inline]
    pub fn leave_at<'a>(&mut self, values: &'a [u8], place: BodyPlace) -> Result<&'a [u8], Malformed> {
        self.left_at = Some(place);
        split(values).map(|(columns, _)| columns)
    }

    #[inline]
    pub fn are_all_taken(&self) -> bool {
        self.untaken_bytes.get() == 0
    }

    pub fn get(&self, start: u64, size_bytes: u64) -> Result<ObjectBody, Malformed> {
        match self.left_at {
            _ if size_bytes == 0 => Ok(ObjectBody::Inline(Bytes::new())),
            Some(BodyPlace { segment, offset }) => {
                Ok(ObjectBody::Sliced { segment, offset: offset.saturating_add(start), size_bytes })
            }
            None => {
                let end = start.checked_add(size_bytes).filter(|&end| end <= self.loaded.len() as u64);
                let end = end.ok_or(Malformed("an object's bytes end early"))?;
                self.untaken_bytes.update(|bytes| bytes.saturating_sub(size_bytes as usize));
                Ok(ObjectBody::Inline(self.loaded.slice(start as usize..end as usize)))
            }
        }
    }
}
