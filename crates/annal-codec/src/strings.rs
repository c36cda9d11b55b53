//! A column of 1 to 4,096 byte strings, each distinct one stored once. The reader knows their count.
//!
//! | field   | content |
//! |---------|---------|
//! | entries | a varint count of distinct strings |
//! | lengths | an integer column, one for each entry |
//! | bytes   | the entries, in order of first use |
//! | places  | an integer column: which entry each row has |

use std::hash::Hash;

use foldhash::HashMap;

use crate::raw::{Reader, put_varint};
use crate::scratch::Scratch;
use crate::{Effort, Malformed, integers};

/// Distinct entries, and the place among them of each row.
pub(crate) struct Dictionary<T> {
    pub entries: Vec<T>,
    /// Each is below the number of entries.
    pub places: Vec<u64>,
}

impl<T: Copy + Eq + Hash> FromIterator<T> for Dictionary<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let (mut entries, mut known, mut previous) = (Vec::new(), HashMap::default(), 0);
        let places = rows.into_iter().map(|row| {
            if entries.get(previous) != Some(&row) {
                previous = *known.entry(row).or_insert_with(|| {
                    entries.push(row);
                    entries.len() - 1
                });
            }
            previous as u64
        });
        Self { places: places.collect(), entries }
    }
}

impl<T> Dictionary<T> {
    /// Joins entries with the column of `count` places that `reader` is at.
    pub fn with_places(
        entries: Vec<T>,
        scratch: &mut Scratch,
        reader: &mut Reader,
        count: usize,
    ) -> Result<Self, Malformed> {
        let mut places = vec![0; count];
        integers::decode(scratch, reader, &mut places)?;
        if places.iter().any(|&place| place >= entries.len() as u64) {
            return Err(Malformed::NOT_IN_DICTIONARY);
        }
        Ok(Self { entries, places })
    }

    pub fn rows(&self) -> impl Iterator<Item = &T> + Clone {
        self.places.iter().map(|&place| &self.entries[place as usize])
    }

    /// How many rows have each entry.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.entries.len()];
        self.places.iter().for_each(|&place| uses[place as usize] += 1);
        uses
    }
}

pub(crate) fn encode(scratch: &mut Scratch, effort: Effort, strings: &Dictionary<&[u8]>, out: &mut Vec<u8>) {
    put_varint(out, strings.entries.len() as u64);
    scratch.with(|scratch, lengths| {
        lengths.extend(strings.entries.iter().map(|entry| entry.len() as u64));
        integers::encode(scratch, effort, lengths, out);
    });
    strings.entries.iter().for_each(|entry| out.extend_from_slice(entry));
    integers::encode(scratch, effort, &strings.places, out);
}

/// Gives each entry to `parse` once.
pub(crate) fn decode<'a, T>(
    scratch: &mut Scratch,
    reader: &mut Reader<'a>,
    count: usize,
    mut parse: impl FnMut(&'a [u8]) -> Result<T, Malformed>,
) -> Result<Dictionary<T>, Malformed> {
    let entries = scratch.with_len(reader.at_most(count)?, |scratch, lengths| {
        integers::decode(scratch, reader, lengths)?;
        lengths.iter().map(|&length| parse(reader.take(length as usize)?)).collect::<Result<_, _>>()
    })?;
    Dictionary::with_places(entries, scratch, reader, count)
}

/// What `put` writes for each row.
pub(crate) fn written<T>(rows: &[T], put: impl Fn(&mut Vec<u8>, &T)) -> Written {
    let mut bytes = Vec::new();
    let ends = rows.iter().map(|row| {
        put(&mut bytes, row);
        bytes.len()
    });
    Written { ends: ends.collect(), bytes }
}

/// Byte strings in one buffer.
pub(crate) struct Written {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Written {
    pub fn dictionary(&self) -> Dictionary<&[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end]).collect()
    }
}
