//! The catalog's changes since its last table, and their form in the log.
//!
//! They have no label index: a selection scans them, and the store seals them into a table before
//! that gets slow. A log record holds one or more changes, each of these varints and bytes:
//!
//! | field   | encoding                                                                |
//! |---------|-------------------------------------------------------------------------|
//! | number  | one more than that of the change before                                 |
//! | series  | count and first id; then each one's encoded labels, after their length  |
//! | entries | count; then each [key and value](super::keys), each after its length    |

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_model::Labels;
use hashbrown::HashTable;

use super::table::{Table, TableMeta, TableWriter};
use super::{Identity, keys};
use crate::error::Result;
use crate::file::Files;
use crate::ids::{SeriesId, put_sorted_ids};

/// New series with consecutive ids, and entries that replace any with their keys.
#[derive(Default)]
pub(super) struct Change<'a> {
    pub number: u64,
    pub first_id: u64,
    pub series: Vec<&'a str>,
    pub entries: Vec<(Vec<u8>, Vec<u8>)>,
}

impl<'a> Change<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        for field in [self.number, self.series.len() as u64, self.first_id] {
            put_varint(out, field);
        }
        self.series.iter().for_each(|labels| put_bytes(out, labels.as_bytes()));
        put_varint(out, self.entries.len() as u64);
        for (key, value) in &self.entries {
            put_bytes(out, key);
            put_bytes(out, value);
        }
    }

    pub fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (number, series, first_id) = (reader.varint()?, reader.count()?, reader.varint()?);
        let series = (0..series).map(|_| reader.text()).collect::<Result<_, _>>()?;
        let entries = (0..reader.count()?).map(|_| Ok((reader.bytes()?.to_vec(), reader.bytes()?.to_vec())));
        Ok(Self { number, first_id, series, entries: entries.collect::<Result<_, _>>()? })
    }
}

pub(super) struct Recent {
    pub meta: TableMeta,
    /// Ascending by id.
    series: Vec<Defined>,
    /// The labels of each change's series. One string for all would be copied each time that it grew.
    texts: Vec<String>,
    /// Indexes into `series`.
    by_hash: HashTable<u32>,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

struct Defined {
    id: SeriesId,
    hash: u64,
    text: u32,
    text_end: u32,
}

impl Recent {
    pub fn after(previous: &TableMeta) -> Self {
        let (id, change) = (previous.series.end, previous.changes.end);
        Self {
            meta: TableMeta { series: id..id, changes: change..change },
            series: Vec::new(),
            texts: Vec::new(),
            by_hash: HashTable::new(),
            entries: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.meta.series.is_empty() && self.meta.changes.is_empty()
    }

    pub fn series_count(&self) -> usize {
        self.series.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn apply(&mut self, change: Change<'_>, identity: Identity) {
        let (text, mut text_end) = (self.texts.len() as u32, 0);
        self.texts.push(change.series.concat());
        self.bytes += size_of::<String>();
        for (id, labels) in (change.first_id..).zip(change.series) {
            let (hash, index) = (identity.hash(labels), self.series.len() as u32);
            text_end += labels.len() as u32;
            self.bytes += labels.len() + size_of::<Defined>() + 8;
            self.series.push(Defined { id: SeriesId(id), hash, text, text_end });
            self.by_hash.insert_unique(hash, index, |&other| self.series[other as usize].hash);
            self.meta.series.end = self.meta.series.end.max(id + 1);
        }
        for (key, value) in change.entries {
            self.bytes += key.len() + value.len() + 96;
            self.entries.insert(key, value);
        }
        self.meta.changes.end = change.number + 1;
    }

    fn labels_at(&self, index: usize) -> &str {
        let Defined { text, text_end, .. } = self.series[index];
        let start =
            self.series[..index].last().filter(|previous| previous.text == text).map_or(0, |it| it.text_end);
        &self.texts[text as usize][start as usize..text_end as usize]
    }

    pub fn series(&self) -> impl Iterator<Item = (SeriesId, &str)> {
        self.series.iter().enumerate().map(|(index, defined)| (defined.id, self.labels_at(index)))
    }

    pub fn labels(&self, id: SeriesId) -> Option<&str> {
        Some(self.labels_at(self.series.binary_search_by_key(&id, |defined| defined.id).ok()?))
    }

    pub fn find(&self, hash: u64, labels: &str) -> Option<SeriesId> {
        let index = self.by_hash.find(hash, |&index| self.labels_at(index as usize) == labels)?;
        Some(self.series[*index as usize].id)
    }

    pub fn entries_from(&self, key: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let entries = self.entries.range::<[u8], _>((Bound::Included(key), Bound::Unbounded));
        entries.map(|(key, value)| (key.as_slice(), value.as_slice()))
    }

    pub fn write_table(&self, files: &Arc<Files>, identity: Identity) -> Result<Table> {
        let mut writer = TableWriter::create(files, super::compression_level(self.bytes() as u64))?;
        let mut entries = self.entries.iter().peekable();
        let mut add = |key: &[u8], value: &[u8]| {
            while let Some((key, value)) = entries.next_if(|entry| entry.0.as_slice() < key) {
                writer.add(key, value)?;
            }
            writer.add(key, value)
        };
        self.add_hashes(&mut add)?;
        self.series().try_for_each(|(id, labels)| add(&keys::labels(id), labels.as_bytes()))?;
        self.add_postings(&mut add)?;
        entries.try_for_each(|(key, value)| writer.add(key, value))?;
        writer.finish(self.meta.clone(), identity)
    }

    fn add_hashes(&self, add: &mut impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let pairs = self.series.iter().zip(0..).map(|(defined, index)| defined.hash >> 32 << 32 | index);
        let (mut pairs, mut ids) = (pairs.collect::<Vec<u64>>(), Vec::new());
        pairs.sort_unstable();
        pairs.chunk_by(|a, b| a >> 32 == b >> 32).try_for_each(|same_hash| {
            ids.clear();
            put_sorted_ids(&mut ids, same_hash.iter().map(|&pair| self.series[pair as u32 as usize].id.0));
            add(&keys::hash(same_hash[0]), &ids)
        })
    }

    fn add_postings(&self, add: &mut impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        // Most labels are shared, so they are numbered first, and only the distinct ones sorted.
        let mut numbers = foldhash::HashMap::<(&str, &str), u32>::default();
        let (mut uses, mut ends) = (Vec::<(u32, u32)>::new(), Vec::<u32>::new());
        for ((_, labels), index) in self.series().zip(0..) {
            for label in Labels::decode(labels) {
                let number = *numbers.entry(label).or_insert_with(|| {
                    ends.push(0);
                    ends.len() as u32 - 1
                });
                ends[number as usize] += 1;
                uses.push((number, index));
            }
        }
        let mut start = 0;
        ends.iter_mut().for_each(|count| start += std::mem::replace(count, start));
        let mut users = vec![0; uses.len()];
        for (number, index) in uses {
            users[ends[number as usize] as usize] = index;
            ends[number as usize] += 1;
        }
        let mut sorted: Vec<_> = numbers
            .into_iter()
            .map(|((name, value), number)| (keys::postings(name, value), number as usize))
            .collect();
        sorted.sort_unstable();
        let mut ids = Vec::new();
        sorted.into_iter().try_for_each(|(key, number)| {
            let start = number.checked_sub(1).map_or(0, |previous| ends[previous]);
            let users = &users[start as usize..ends[number] as usize];
            ids.clear();
            put_sorted_ids(&mut ids, users.iter().map(|&index| self.series[index as usize].id.0));
            add(&key, &ids)
        })
    }
}
