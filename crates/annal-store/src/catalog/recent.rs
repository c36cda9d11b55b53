//! The catalog's changes since its last table.
//!
//! They have no label index: a selection scans them, and the store seals them into a table before that gets slow.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use annal_codec::raw::put_varint;
use annal_model::{Labels, TreePath};
use hashbrown::HashTable;

use super::change::Change;
use super::roster::Roster;
use super::table::{Table, TableMeta, TableWriter};
use super::{Identity, keys};
use crate::error::Result;
use crate::file::Files;
use crate::ids::{SeriesId, put_sorted_ids};

const BYTES_AN_ENTRY: usize = 96;

pub(super) struct Recent {
    pub meta: TableMeta,
    pub roster: Roster,
    /// Every label set that was given here, in order of arrival.
    definitions: Vec<Definition>,
    /// The labels of each change's definitions. One string for all would be copied each time that it grew.
    texts: Vec<String>,
    /// Each series with the index of its last definition, in order of id.
    by_id: Vec<(SeriesId, u32)>,
    /// Indexes of the definitions that count.
    by_hash: HashTable<u32>,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
}

struct Definition {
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
            roster: Roster::default(),
            definitions: Vec::new(),
            texts: Vec::new(),
            by_id: Vec::new(),
            by_hash: HashTable::new(),
            entries: BTreeMap::new(),
            bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.meta.series.is_empty() && self.meta.changes.is_empty()
    }

    /// How many series a selection must scan.
    pub fn series_count(&self) -> usize {
        self.by_id.len()
    }

    /// No series from this one on has labels here or in a table.
    pub fn first_unused_id(&self) -> u64 {
        self.by_id.last().map_or(0, |(id, _)| id.0 + 1).max(self.meta.series.start)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn apply(&mut self, change: Change<'_>, identity: Identity) {
        self.texts.push(String::with_capacity(change.series.iter().map(|labels| labels.len()).sum()));
        self.bytes += size_of::<String>();
        let new_ids = change.first_id..change.first_id + change.series.len() as u64;
        for (id, labels) in new_ids.clone().map(SeriesId).zip(change.series) {
            self.define(id, labels, identity);
            self.meta.series.end = self.meta.series.end.max(id.0 + 1);
        }
        self.roster.defined.insert_range(new_ids);
        if !change.renames.is_empty() {
            self.rename(&change.renames, identity);
        }
        for (key, value) in change.entries {
            if let Some((id, Some(holds))) = keys::read_hold(&key, &value) {
                let Roster { holding, released, .. } = &mut self.roster;
                let (now, before) = if holds { (holding, released) } else { (released, holding) };
                now.insert(id.0);
                before.remove(id.0);
            }
            self.insert(key, value);
        }
        self.meta.changes.end = change.number + 1;
    }

    fn insert(&mut self, key: Vec<u8>, value: Vec<u8>) {
        self.bytes += key.len() + value.len() + BYTES_AN_ENTRY;
        self.entries.insert(key, value);
    }

    fn define(&mut self, id: SeriesId, labels: &str, identity: Identity) {
        let (hash, index, text) =
            (identity.hash(labels), self.definitions.len() as u32, self.texts.len() - 1);
        self.texts[text].push_str(labels);
        self.bytes += labels.len() + size_of::<Definition>() + 24;
        let text_end = self.texts[text].len() as u32;
        self.definitions.push(Definition { id, hash, text: text as u32, text_end });
        self.by_id.push((id, index));
        self.by_hash.insert_unique(hash, index, |&other| self.definitions[other as usize].hash);
        if let Some(path) = TreePath::of_point(labels) {
            let mut value = Vec::new();
            put_varint(&mut value, id.0);
            self.insert(keys::point(&path), value);
            self.roster.points.insert(id.0);
        }
    }

    fn rename(&mut self, renames: &[(SeriesId, &str)], identity: Identity) {
        // All old names go first, since one series may take another's.
        for &(id, _) in renames {
            if let Some(index) = self.index_of(id).filter(|_| self.roster.defined.remove(id.0)) {
                let hash = self.definitions[index as usize].hash;
                self.by_hash.find_entry(hash, |&other| other == index).map(|entry| entry.remove()).ok();
                if let Some(path) = TreePath::of_point(self.labels_at(index)) {
                    self.entries.remove(&keys::point(&path));
                }
                self.roster.points.remove(id.0);
            }
            self.roster.voided.insert(id.0);
            self.bytes += size_of::<SeriesId>();
        }
        for &(id, labels) in renames.iter().filter(|(_, labels)| !labels.is_empty()) {
            self.define(id, labels, identity);
            self.roster.defined.insert(id.0);
        }
        self.by_id.sort_by_key(|&(id, index)| (id, std::cmp::Reverse(index)));
        self.by_id.dedup_by_key(|(id, _)| *id);
    }

    fn index_of(&self, id: SeriesId) -> Option<u32> {
        self.by_id.binary_search_by_key(&id, |it| it.0).ok().map(|place| self.by_id[place].1)
    }

    fn labels_at(&self, index: u32) -> &str {
        let Definition { text, text_end, .. } = self.definitions[index as usize];
        let previous = self.definitions[..index as usize].last().filter(|previous| previous.text == text);
        &self.texts[text as usize][previous.map_or(0, |it| it.text_end) as usize..text_end as usize]
    }

    /// The series that it defines, in order of id.
    pub fn series(&self) -> impl Iterator<Item = (SeriesId, &str)> {
        let all_count = self.roster.voided.is_empty();
        let defined =
            self.by_id.iter().filter(move |(id, _)| all_count || self.roster.defined.contains(id.0));
        defined.map(|&(id, index)| (id, self.labels_at(index)))
    }

    /// The last labels that it gave a series, even if that has been dropped since.
    pub fn labels(&self, id: SeriesId) -> Option<&str> {
        self.index_of(id).map(|index| self.labels_at(index))
    }

    pub fn find(&self, hash: u64, labels: &str) -> Option<SeriesId> {
        let index = self.by_hash.find(hash, |&index| self.labels_at(index) == labels)?;
        Some(self.definitions[*index as usize].id)
    }

    pub fn entry(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.get(key).map(Vec::as_slice)
    }

    pub fn entries_from(&self, key: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> + use<'_> {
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
        writer.finish(self.meta.clone(), identity, &self.roster)
    }

    fn add_hashes(&self, add: &mut impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let counting = self.by_id.iter().zip(0..).filter(|((id, _), _)| self.roster.defined.contains(id.0));
        let pairs =
            counting.map(|(&(_, index), place)| self.definitions[index as usize].hash >> 32 << 32 | place);
        let (mut pairs, mut ids) = (pairs.collect::<Vec<u64>>(), Vec::new());
        pairs.sort_unstable();
        pairs.chunk_by(|a, b| a >> 32 == b >> 32).try_for_each(|same_hash| {
            ids.clear();
            put_sorted_ids(&mut ids, same_hash.iter().map(|&pair| self.by_id[pair as u32 as usize].0.0));
            add(&keys::hash(same_hash[0]), &ids)
        })
    }

    fn add_postings(&self, add: &mut impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        // Most labels are shared, so they are numbered first, and only the distinct ones sorted.
        let mut numbers = foldhash::HashMap::<(&str, &str), u32>::default();
        let (mut uses, mut ends) = (Vec::<(u32, u32)>::new(), Vec::<u32>::new());
        let series: Vec<_> = self.series().collect();
        for ((_, labels), index) in series.iter().zip(0..) {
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
            put_sorted_ids(&mut ids, users.iter().map(|&index| series[index as usize].0.0));
            add(&key, &ids)
        })
    }
}
