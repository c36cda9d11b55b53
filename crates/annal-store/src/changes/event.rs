//! A change that cannot be read off the samples afterwards. In the journal and in a parcel it is:
//!
//! | field    | encoding |
//! |----------|----------|
//! | stamp    | varint: greater than that of any event before, even after a restore, since it follows the clock |
//! | deed     | byte: 0 rename, 1 drop, 2 delete of single samples, 3 delete, 4 erase; the last two with a range |
//! | subjects | count; for each its id, its labels then, its new labels, and a count of times (nanos, each less the one before) |
//!
//! Labels are [encoded](Labels::encoded), after their length.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_model::{Labels, TimeRange, Timestamp, TreePath};

use crate::ids::SeriesId;
use crate::tombstone::{put_range, read_range};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deed {
    Rename,
    Drop,
    DeleteSamples,
    Delete(TimeRange),
    Erase(TimeRange),
}

/// No list in a parcel is longer, which bounds the memory that decoding takes.
pub(super) const MAX_ITEMS: usize = 1 << 17;

pub(super) struct Event {
    pub stamp: u64,
    pub deed: Deed,
    /// Renames are in an order in which each finds its new name free.
    pub subjects: Vec<Subject>,
}

pub(super) struct Subject {
    pub id: SeriesId,
    pub labels: Labels,
    pub renamed: Labels,
    pub times: Vec<Timestamp>,
}

pub(super) fn put_list<T>(out: &mut Vec<u8>, items: &[T], mut put: impl FnMut(&mut Vec<u8>, &T)) {
    put_varint(out, items.len() as u64);
    items.iter().for_each(|item| put(out, item));
}

pub(super) fn read_list<'a, T>(
    reader: &mut Reader<'a>,
    mut read: impl FnMut(&mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    match reader.count()? {
        count @ ..=MAX_ITEMS => (0..count).map(|_| read(reader)).collect(),
        _ => Err(Malformed("a list is too long")),
    }
}

/// A point goes by its path.
pub(super) fn name(labels: &Labels) -> String {
    TreePath::of_point(labels.encoded()).map_or_else(|| labels.to_string(), |path| path.to_string())
}

impl Event {
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.stamp);
        let (number, range) = match self.deed {
            Deed::Rename => (0, None),
            Deed::Drop => (1, None),
            Deed::DeleteSamples => (2, None),
            Deed::Delete(range) => (3, Some(range)),
            Deed::Erase(range) => (4, Some(range)),
        };
        out.push(number);
        range.into_iter().for_each(|range| put_range(out, range));
        put_list(out, &self.subjects, |out, subject| {
            put_varint(out, subject.id.0);
            for labels in [&subject.labels, &subject.renamed] {
                put_bytes(out, labels.encoded().as_bytes());
            }
            let mut before = 0;
            put_list(out, &subject.times, |out, time| {
                put_nanos(out, time.0.wrapping_sub(std::mem::replace(&mut before, time.0)))
            });
        });
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        let stamp = reader.varint()?;
        let deed = match reader.byte()? {
            0 => Deed::Rename,
            1 => Deed::Drop,
            2 => Deed::DeleteSamples,
            3 => Deed::Delete(read_range(reader)?),
            4 => Deed::Erase(read_range(reader)?),
            _ => return Err(Malformed("an event is of no known kind")),
        };
        let labels = |reader: &mut Reader| {
            Labels::new(Labels::decode(reader.text()?)).map_err(|_| Malformed("a label is repeated"))
        };
        let subjects = read_list(reader, |reader| {
            let (id, labels, renamed, mut time) =
                (SeriesId(reader.varint()?), labels(reader)?, labels(reader)?, 0i64);
            let times = read_list(reader, |reader| {
                time = time.wrapping_add(reader.nanos()?);
                Ok(Timestamp(time))
            })?;
            Ok(Subject { id, labels, renamed, times })
        })?;
        Ok(Self { stamp, deed, subjects })
    }

    /// For messages and the audit log.
    pub fn describe(&self) -> String {
        let series = match &self.subjects[..] {
            [] => "dropped series".to_owned(),
            [only] => name(&only.labels),
            [first, rest @ ..] => format!("{} and {} more", name(&first.labels), rest.len()),
        };
        match self.deed {
            Deed::Rename => format!("rename {series}"),
            Deed::Drop => format!("drop {series}"),
            Deed::Delete(TimeRange::ALL) => format!("delete all of {series}"),
            Deed::Erase(TimeRange::ALL) => format!("erase {series}"),
            Deed::DeleteSamples => format!("delete single samples of {series}"),
            Deed::Delete(TimeRange { first, last }) => format!("delete {series} from {first} through {last}"),
            Deed::Erase(TimeRange { first, last }) => format!("erase {series} from {first} through {last}"),
        }
    }
}
