//! What a catalog has gained since some point, for another that copies it.

use std::collections::BTreeMap;

use super::change::Entry;
use super::view::{CatalogView, Part};
use super::{TableMeta, keys};
use crate::error::Result;
use crate::file::Access;
use crate::ids::IdSet;

/// It may repeat what is older.
pub(crate) struct News {
    /// Those that are new, renamed or dropped.
    pub series: IdSet,
    pub with_settings: IdSet,
    /// Label positions, and descriptions of metrics.
    pub entries: Vec<Entry>,
    pub property_keys: Vec<Vec<u8>>,
    pub end: TableMeta,
}

impl CatalogView {
    /// Its ranges end where the catalog does.
    pub fn end(&self) -> TableMeta {
        self.growing().read().meta.clone()
    }

    /// The catalog must not change meanwhile.
    pub fn news_since(&self, known: &TableMeta) -> Result<News> {
        let (mut series, mut with_settings, mut entries) = (IdSet::new(), IdSet::new(), BTreeMap::new());
        self.each_part(|part, roster, _| {
            let meta = match part {
                Part::Table(table) => &table.meta,
                Part::Recent(recent) => &recent.meta,
            };
            if meta.changes.end <= known.changes.end {
                return Ok(());
            }
            // A merged table no longer says which of its own series were renamed or dropped.
            let first = if let Part::Table(_) = part {
                meta.series.start
            } else {
                known.series.end.max(meta.series.start)
            };
            series.insert_range(first..meta.series.end.max(first));
            series |= &roster.voided;
            let mut add = |key: &[u8], value: &[u8]| match keys::read_series(key) {
                Some((keys::SETTINGS, id)) => _ = with_settings.insert(id.0),
                _ => _ = entries.entry(key.to_vec()).or_insert_with(|| value.to_vec()),
            };
            for kind in [keys::METADATA, keys::PROPERTY, keys::POSITIONS, keys::SETTINGS] {
                match part {
                    Part::Table(table) => table.cursor(Access::Once)?.scan(&[kind], |key, value| {
                        add(key, value);
                        Ok(())
                    })?,
                    Part::Recent(recent) => recent
                        .entries_from(&[kind])
                        .take_while(|it| it.0[0] == kind)
                        .for_each(|it| add(it.0, it.1)),
                }
            }
            Ok(())
        })?;
        let (properties, entries): (Vec<_>, _) =
            entries.into_iter().partition(|it| it.0[0] == keys::PROPERTY);
        let property_keys = properties.into_iter().map(|entry| entry.0).collect();
        Ok(News { series, with_settings, entries, property_keys, end: self.end() })
    }

    /// Gives each entry the value that its key has here, unless that is empty.
    pub fn overlay(&self, entries: &mut [Entry]) -> Result<()> {
        let mut reader = self.entry_reader();
        for (key, value) in entries {
            let own = reader.get(key, |own| Ok(own.to_vec()))?;
            own.into_iter().filter(|own| !own.is_empty()).for_each(|own| *value = own);
        }
        Ok(())
    }
}
