//! What [replication](crate::changes) asks of the catalog: notes of its own, and what has changed lately.

use annal_codec::Malformed;
use annal_codec::raw::Reader;
use annal_model::MetricMetadata;

use super::change::Change;
use super::view::logged_entry_invalid;
use super::writer::Writer;
use super::{CatalogView, keys};
use crate::error::Result;
use crate::file::Access;
use crate::ids::IdSet;

/// A name and its bytes. Empty bytes remove it.
pub(crate) type Note = (Vec<u8>, Vec<u8>);

/// What some changes to the catalog have touched.
#[derive(Default)]
pub(crate) struct Touched {
    pub settings: IdSet,
    pub metadata: Vec<MetricMetadata>,
    /// The number of the first change that it does not cover.
    pub next_change: u64,
}

impl Touched {
    pub fn nothing_before(next_change: u64) -> Self {
        Self { next_change, ..Self::default() }
    }

    /// Adds the changes in a record of the log that it does not cover yet.
    pub fn add_logged(&mut self, record: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader::new(record);
        while !reader.is_empty() {
            let change = Change::decode(&mut reader)?;
            if change.number >= self.next_change {
                self.next_change = change.number + 1;
                change.entries.iter().try_for_each(|(key, _)| self.add(key))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8]) -> Result<(), Malformed> {
        match keys::read_series(key) {
            Some((_, id)) => _ = self.settings.insert(id.0),
            None if key.starts_with(&[keys::METADATA]) => self.metadata.push(keys::read_metadata(key)?),
            None => {}
        }
        Ok(())
    }
}

fn key(name: &[u8]) -> Vec<u8> {
    [&[keys::NOTE], name].concat()
}

impl Writer<'_> {
    /// Gives positions to the names in each of these encoded labels, as a series that had them all would.
    pub fn admit_names<'a>(&mut self, mut tables: impl Iterator<Item = &'a str>) -> Result<()> {
        let view = self.view.clone();
        let (mut reader, positions) = (view.entry_reader(), self.positions());
        tables
            .try_for_each(|table| positions.admit(&mut reader, table).map(drop))
            .inspect_err(|_| positions.forget())?;
        positions.agree();
        let entries = positions.take_changes();
        self.publish(Change { entries, ..Change::default() });
        Ok(())
    }

    pub fn put_notes(&self, notes: Vec<Note>) {
        let entries = notes.into_iter().map(|(name, bytes)| (key(&name), bytes)).collect();
        self.publish(Change { entries, ..Change::default() });
    }
}

impl CatalogView {
    pub fn note<T>(
        &self,
        name: &[u8],
        decode: impl Fn(&mut Reader<'_>) -> Result<T, Malformed>,
    ) -> Result<Option<T>> {
        let decode = |bytes: &[u8]| (!bytes.is_empty()).then(|| decode(&mut Reader::new(bytes))).transpose();
        Ok(self.entry_reader().get(&key(name), decode)?.flatten())
    }

    pub fn note_names(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.entries(&key(prefix), |key, bytes| Ok((!bytes.is_empty()).then(|| key[1..].to_vec())))
    }

    pub fn next_change(&self) -> u64 {
        self.growing().read().meta.changes.end
    }

    /// Goes by whole tables, and so may give much more than was touched.
    pub fn touched_since(&self, change: u64) -> Result<Touched> {
        let (mut touched, prefixes) = (Touched::nothing_before(change), [[keys::SETTINGS], [keys::METADATA]]);
        for table in self.tables.iter().filter(|table| table.meta.changes.end > change) {
            touched.next_change = table.meta.changes.end;
            for prefix in &prefixes {
                table.cursor(Access::Once)?.scan(prefix, |key, _| touched.add(key))?;
            }
        }
        for recent in self.recent.iter().map(|recent| recent.read()).filter(|it| it.meta.changes.end > change)
        {
            touched.next_change = recent.meta.changes.end;
            for prefix in &prefixes {
                let mut entries = recent.entries_from(prefix).take_while(|entry| entry.0.starts_with(prefix));
                entries.try_for_each(|(key, _)| touched.add(key)).map_err(logged_entry_invalid)?;
            }
        }
        Ok(touched)
    }
}
