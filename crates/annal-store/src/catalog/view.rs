//! Reading the catalog: its tables, and the recent changes on top of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_model::{Matcher, MetricMetadata, Selector, Settings};
use parking_lot::RwLock;

use super::filter::Filter;
use super::keys;
use super::recent::Recent;
use super::table::{Cursor, Table};
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, add_stored_ids, stored_ids};

/// Up to this many series are quicker to test one by one than a label's values are to scan.
const FEW_SERIES: u64 = 32;

/// Everything is oldest first. The last of the recent parts is still growing.
#[derive(Clone)]
pub(crate) struct CatalogView {
    pub tables: Vec<Arc<Table>>,
    pub(super) recent: Vec<Arc<RwLock<Recent>>>,
}

/// Finds labels by id, quickest in order of id.
pub(crate) struct LabelReader<'a> {
    view: &'a CatalogView,
    access: Access,
    cursor: Option<(&'a Table, Cursor<'a>)>,
}

impl LabelReader<'_> {
    pub fn read<T>(&mut self, id: SeriesId, read: impl FnOnce(&str) -> T) -> Result<Option<T>> {
        if !self.cursor.as_ref().is_some_and(|(table, _)| table.meta.series.contains(&id.0)) {
            let tables = &self.view.tables;
            let Some(table) = tables.get(tables.partition_point(|table| table.meta.series.end <= id.0))
            else {
                let mut parts = self.view.recent.iter().map(|recent| recent.read());
                let recent = parts.find(|recent| recent.meta.series.contains(&id.0));
                return Ok(recent.and_then(|recent| recent.labels(id).map(read)));
            };
            self.cursor = Some((table, table.cursor(self.access)?));
        }
        let (_, cursor) = self.cursor.as_mut().expect("a cursor was just made");
        cursor.get(&keys::labels(id), |labels| keys::text(labels).map(read))
    }
}

impl CatalogView {
    pub(super) fn growing(&self) -> &Arc<RwLock<Recent>> {
        self.recent.last().expect("one part is always growing")
    }

    /// How many ids have been given out.
    pub fn series_count(&self) -> u64 {
        self.growing().read().meta.series.end - SeriesId::FIRST.0
    }

    pub fn label_reader(&self) -> LabelReader<'_> {
        LabelReader { view: self, access: Access::Cached, cursor: None }
    }

    /// The series that pass any of the selectors.
    pub fn select(&self, selectors: &[Selector]) -> Result<IdSet> {
        let mut ids = IdSet::new();
        for table in self.tables.iter().filter(|table| !table.meta.series.is_empty()) {
            for selector in selectors {
                ids |= select_in(table, selector)?;
            }
        }
        for recent in &self.recent {
            let passes = |labels| selectors.iter().any(|selector| selector.matches_encoded(labels));
            let recent = recent.read();
            let passing = recent.series().filter(|(_, labels)| passes(labels));
            ids.extend(passing.map(|(id, _)| id.0));
        }
        Ok(ids)
    }

    /// Sets the id of each of the label sets, given with their hashes, that is in a table.
    pub(super) fn find_in_tables(
        &self,
        sets: &[(u64, &str)],
        ids: &mut [Option<SeriesId>],
        mut filter_bytes: u64,
    ) -> Result<()> {
        let mut candidates = Vec::new();
        for table in self.tables.iter().rev().filter(|table| !table.meta.series.is_empty()) {
            let filter = Filter::of(table, &mut filter_bytes)?;
            let mut suspects: Vec<(u64, usize)> = sets.iter().map(|set| set.0).zip(0..).collect();
            suspects.retain(|&(hash, _)| filter.as_ref().is_none_or(|filter| filter.may_have(hash)));
            suspects.sort_unstable();
            // Many pass a filter only when known series return. Caching for the others would fill memory with quiet series.
            let returning = filter.is_some() && suspects.len() > 8 + sets.len() / 16;
            let mut cursor = table.cursor(if returning { Access::Cached } else { Access::Once })?;
            for (hash, index) in suspects {
                if let Some(same_hash) = cursor.get(&keys::hash(hash), stored_ids)? {
                    candidates.extend(same_hash.iter().map(|id| (SeriesId(id), index)));
                }
            }
        }
        candidates.sort_unstable();
        let mut labels = LabelReader { access: Access::Once, ..self.label_reader() };
        for (id, index) in candidates {
            if labels.read(id, |labels| labels == sets[index].1)? == Some(true) {
                ids[index] = Some(id);
            }
        }
        Ok(())
    }

    /// The newest value of an entry.
    pub(super) fn get<T>(
        &self,
        key: &[u8],
        decode: impl Fn(&[u8]) -> Result<T, Malformed>,
    ) -> Result<Option<T>> {
        for recent in self.recent.iter().rev() {
            if let Some((_, value)) = recent.read().entries_from(key).next().filter(|entry| entry.0 == key) {
                return decode(value).map(Some).map_err(logged_entry_invalid);
            }
        }
        let mut tables = self.tables.iter().rev();
        tables
            .find_map(|table| {
                table.cursor(Access::Cached).and_then(|mut at| at.get(key, &decode)).transpose()
            })
            .transpose()
    }

    pub fn settings(&self, series: SeriesId) -> Result<Settings> {
        Ok(self.get(&keys::settings(series), keys::read_settings)?.unwrap_or_default())
    }

    pub fn label_positions(&self, metric: &str) -> Result<Vec<String>> {
        Ok(self.get(&keys::positions(metric), keys::read_positions)?.unwrap_or_default())
    }

    pub fn metadata(&self, metric: Option<&str>) -> Result<Vec<MetricMetadata>> {
        let (prefix, mut all) = (keys::metadata_prefix(metric), BTreeSet::new());
        let mut add = |key: &[u8], _: &[u8]| keys::read_metadata(key).map(|metadata| all.extend([metadata]));
        for table in &self.tables {
            table.cursor(Access::Cached)?.scan(&prefix, &mut add)?;
        }
        for recent in &self.recent {
            let recent = recent.read();
            let mut entries = recent.entries_from(&prefix).take_while(|entry| entry.0.starts_with(&prefix));
            entries.try_for_each(|(key, value)| add(key, value)).map_err(logged_entry_invalid)?;
        }
        Ok(all.into_iter().collect())
    }
}

fn logged_entry_invalid(Malformed(cause): Malformed) -> Error {
    Error::Damaged { path: crate::file::LOG.into(), offset: 0, cause }
}

fn select_in(table: &Table, selector: &Selector) -> Result<IdSet> {
    let mut cursor = table.cursor(Access::Cached)?;
    let mut matchers: Vec<&Matcher> = selector.0.iter().collect();
    matchers.sort_by_key(|matcher| (matcher.exceptions().is_none(), matcher.matches("")));
    let every_series = || {
        let mut ids = IdSet::new();
        ids.insert_range(table.meta.series.clone());
        ids
    };
    let mut passing: Option<IdSet> = None;
    for matcher in matchers {
        passing = Some(match passing {
            Some(few) if few.is_empty() || (few.len() <= FEW_SERIES && matcher.exceptions().is_none()) => {
                let mut kept = IdSet::new();
                for id in &few {
                    let passes =
                        |labels: &[u8]| keys::text(labels).map(|labels| selector.matches_encoded(labels));
                    if cursor.get(&keys::labels(SeriesId(id)), passes)? == Some(true) {
                        kept.insert(id);
                    }
                }
                return Ok(kept);
            }
            ids if matcher.matches("") => {
                ids.unwrap_or_else(every_series) - exceptions(&mut cursor, matcher)?
            }
            Some(ids) => ids & exceptions(&mut cursor, matcher)?,
            None => exceptions(&mut cursor, matcher)?,
        });
    }
    Ok(passing.unwrap_or_else(every_series))
}

/// The series for which the matcher answers otherwise than for a series without its label.
fn exceptions(cursor: &mut Cursor<'_>, matcher: &Matcher) -> Result<IdSet> {
    let mut ids = IdSet::new();
    if let Some(values) = matcher.exceptions() {
        for value in values {
            cursor.get(&keys::postings(matcher.name(), value), |stored| add_stored_ids(stored, &mut ids))?;
        }
        return Ok(ids);
    }
    let (prefix, if_missing) = (keys::postings(matcher.name(), ""), matcher.matches(""));
    cursor.scan(&keys::postings(matcher.name(), matcher.exception_prefix()), |key, stored| {
        let differs = matcher.matches(keys::text(&key[prefix.len()..])?) != if_missing;
        if differs { add_stored_ids(stored, &mut ids) } else { Ok(()) }
    })?;
    Ok(ids)
}
