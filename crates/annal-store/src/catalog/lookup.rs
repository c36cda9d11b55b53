//! Finds what the catalog has under one id or one key, quickest in ascending order.

use annal_codec::Malformed;
use annal_model::Settings;

use super::keys;
use super::table::{Cursor, Table};
use super::view::{CatalogView, logged_entry_invalid};
use crate::error::Result;
use crate::file::Access;
use crate::ids::{IdSet, SeriesId};

/// Finds labels by id.
pub(crate) struct LabelReader<'a> {
    view: &'a CatalogView,
    access: Access,
    /// The series that were renamed or dropped, and so may not be in the table of their id.
    voided: Option<IdSet>,
    cursor: Option<(&'a Table, Cursor<'a>)>,
}

/// Finds the newest value of a key.
pub(crate) struct EntryReader<'a> {
    view: &'a CatalogView,
    /// Newest table first.
    cursors: Vec<Cursor<'a>>,
}

impl CatalogView {
    pub fn label_reader(&self, access: Access) -> LabelReader<'_> {
        LabelReader { view: self, access, voided: None, cursor: None }
    }

    pub fn entry_reader(&self) -> EntryReader<'_> {
        EntryReader { view: self, cursors: Vec::new() }
    }
}

impl<'a> LabelReader<'a> {
    /// A dropped series keeps its labels for as long as a selection from before the drop may ask for them.
    pub fn read<T>(&mut self, id: SeriesId, read: impl FnOnce(&str) -> T) -> Result<Option<T>> {
        let is_moved = self.is_voided(id)?;
        if is_moved || !self.cursor.as_ref().is_some_and(|(table, _)| table.meta.series.contains(&id.0)) {
            if is_moved || self.view.tables.last().is_none_or(|table| table.meta.series.end <= id.0) {
                for recent in self.view.recent.iter().rev() {
                    if let Some(labels) = recent.read().labels(id) {
                        return Ok(Some(read(labels)));
                    }
                }
            }
            let Some(table) = self.table_of(id, is_moved)? else { return Ok(None) };
            if !self.cursor.as_ref().is_some_and(|(current, _)| std::ptr::eq(*current, table)) {
                self.cursor = Some((table, table.cursor(self.access)?));
            }
        }
        let (_, cursor) = self.cursor.as_mut().expect("a cursor was just made");
        cursor.get(&keys::labels(id), |labels| keys::text(labels).map(read))
    }

    /// Whether the series has exactly these labels now.
    pub fn is_named(&mut self, id: SeriesId, labels: &str) -> Result<bool> {
        let is_dropped = self.is_voided(id)? && self.view.roster(&IdSet::from([id.0]))?.defined.is_empty();
        Ok(!is_dropped && self.read(id, |found| found == labels)? == Some(true))
    }

    fn is_voided(&mut self, id: SeriesId) -> Result<bool> {
        let voided = match &self.voided {
            Some(voided) => voided,
            None => self.voided.insert(self.view.voided()?),
        };
        Ok(voided.contains(id.0))
    }

    fn table_of(&self, id: SeriesId, is_moved: bool) -> Result<Option<&'a Table>> {
        let tables = &self.view.tables;
        for table in tables.iter().rev().filter(|_| is_moved) {
            if table.header()?.roster.defined.contains(id.0) {
                return Ok(Some(table));
            }
        }
        Ok(tables.get(tables.partition_point(|table| table.meta.series.end <= id.0)).map(|table| &**table))
    }
}

impl EntryReader<'_> {
    pub(super) fn get<T>(
        &mut self,
        key: &[u8],
        decode: impl Fn(&[u8]) -> Result<T, Malformed>,
    ) -> Result<Option<T>> {
        for recent in self.view.recent.iter().rev() {
            if let Some(value) = recent.read().entry(key) {
                return decode(value).map(Some).map_err(logged_entry_invalid);
            }
        }
        for (index, table) in self.view.tables.iter().rev().enumerate() {
            if index == self.cursors.len() {
                self.cursors.push(table.cursor(Access::Cached)?);
            }
            if let Some(found) = self.cursors[index].get(key, &decode)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn settings(&mut self, series: SeriesId) -> Result<Settings> {
        Ok(self.get(&keys::settings(series), keys::read_settings)?.unwrap_or_default())
    }

    /// A metric's label names by position, if it has a series that is named by labels.
    pub fn label_positions(&mut self, metric: &str) -> Result<Option<Vec<String>>> {
        self.get(&keys::positions(metric), keys::read_positions)
    }
}
