//! One atomic change to the catalog, and its form in the log.
//!
//! A log record holds one or more changes, each of these varints and bytes:
//!
//! | field   | encoding                                                                       |
//! |---------|--------------------------------------------------------------------------------|
//! | number  | one more than that of the change before                                        |
//! | series  | count and first id; then each one's encoded labels, after their length         |
//! | renames | count; then each id, and its new labels after their length: none if it is dropped |
//! | entries | count; then each [key and value](super::keys), each after its length           |

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_model::Labels;

use super::keys;
use crate::ids::{SERIES_ID_BITS, SeriesId};
use crate::recovery::MAX_COUNT;

/// A key and its value.
pub(crate) type Entry = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub(super) struct Change<'a> {
    pub number: u64,
    pub first_id: u64,
    /// New series, with consecutive ids.
    pub series: Vec<&'a str>,
    /// A series whose new labels are empty is dropped.
    pub renames: Vec<(SeriesId, &'a str)>,
    /// Each replaces any other with its key.
    pub entries: Vec<Entry>,
}

impl<'a> Change<'a> {
    pub fn is_empty(&self) -> bool {
        self.series.is_empty() && self.renames.is_empty() && self.entries.is_empty()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for field in [self.number, self.series.len() as u64, self.first_id] {
            put_varint(out, field);
        }
        self.series.iter().for_each(|labels| put_bytes(out, labels.as_bytes()));
        put_varint(out, self.renames.len() as u64);
        for (id, labels) in &self.renames {
            put_varint(out, id.0);
            put_bytes(out, labels.as_bytes());
        }
        put_varint(out, self.entries.len() as u64);
        for (key, value) in &self.entries {
            put_bytes(out, key);
            put_bytes(out, value);
        }
    }

    pub fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (number, series, first_id) = (reader.varint()?, reader.count()?, reader.varint()?);
        let series = (0..series).map(|_| reader.text()).collect::<Result<_, _>>()?;
        let renames = (0..reader.count()?).map(|_| Ok((SeriesId(reader.varint()?), reader.text()?)));
        let renames = renames.collect::<Result<_, _>>()?;
        let entries = (0..reader.count()?).map(|_| Ok((reader.bytes()?.to_vec(), reader.bytes()?.to_vec())));
        let change = Self { number, first_id, series, renames, entries: entries.collect::<Result<_, _>>()? };
        if change.is_possible() { Ok(change) } else { Err(Malformed("no writer makes this change")) }
    }

    fn is_possible(&self) -> bool {
        let last_id = self.first_id.saturating_add(self.series.len() as u64);
        let mut all_labels = self.series.iter().chain(self.renames.iter().map(|(_, labels)| labels));
        self.number < MAX_COUNT
            && self.renames.iter().map(|(id, _)| id.0).chain([last_id]).all(|id| id < 1 << SERIES_ID_BITS)
            && all_labels.all(|labels| Labels::decode(labels).is_sorted_by(|a, b| a.0 < b.0))
            // The other keys are derived from labels.
            && self.entries.iter().all(|(key, _)| !keys::holds_ids(key) && key.first().is_some_and(|&it| it != keys::LABELS))
    }
}
