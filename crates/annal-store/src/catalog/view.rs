//! Reading the catalog: its tables, and the recent changes on top of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_model::{Labels, Matcher, MetricMetadata, PathPattern, Selector, Settings, TreePath};
use parking_lot::RwLock;

use super::filter::Filter;
use super::recent::Recent;
use super::roster::Roster;
use super::table::{Cursor, Table};
use super::{Identity, keys};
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
    /// The series that searches may find, if not all.
    only: Option<Arc<IdSet>>,
}

pub(super) enum Part<'a> {
    Table(&'a Table),
    Recent(&'a Recent),
}

impl CatalogView {
    pub(super) fn new(tables: Vec<Arc<Table>>, recent: Vec<Arc<RwLock<Recent>>>) -> Self {
        Self { tables, recent, only: None }
    }

    /// A view in which no search, by labels or by path, finds another series than these.
    pub fn showing_only(&self, series: Arc<IdSet>) -> Self {
        Self { only: Some(series), ..self.clone() }
    }

    pub fn only(&self) -> Option<&IdSet> {
        self.only.as_deref()
    }

    /// Those of `series` that it shows.
    pub fn shown(&self, series: IdSet) -> IdSet {
        self.only().into_iter().fold(series, |series, only| series & only)
    }

    pub(super) fn growing(&self) -> &Arc<RwLock<Recent>> {
        self.recent.last().expect("one part is always growing")
    }

    /// How many ids have been given out.
    pub fn series_count(&self) -> u64 {
        self.growing().read().meta.series.end - SeriesId::FIRST.0
    }

    /// The ids that have been given out.
    pub fn every_id(&self) -> IdSet {
        let mut all = IdSet::new();
        all.insert_range(SeriesId::FIRST.0..=self.series_count());
        all
    }

    /// How many series there are, which leaves out those that were dropped.
    pub fn live_series_count(&self) -> Result<u64> {
        let mut count = 0;
        self.each_part(|_, roster, voided| {
            count += roster.defined.difference_len(voided);
            Ok(())
        })?;
        Ok(count)
    }

    /// Visits each part, newest first, with its roster and the series that newer parts have voided.
    pub(super) fn each_part(
        &self,
        mut visit: impl FnMut(Part<'_>, &Roster, &IdSet) -> Result<()>,
    ) -> Result<()> {
        let mut voided = IdSet::new();
        let mut step =
            |part: Part<'_>, roster: &Roster| visit(part, roster, &voided).map(|()| voided |= &roster.voided);
        for recent in self.recent.iter().rev().map(|recent| recent.read()) {
            step(Part::Recent(&recent), &recent.roster)?;
        }
        self.tables.iter().rev().try_for_each(|table| step(Part::Table(table), &table.header()?.roster))
    }

    /// The series that have been renamed or dropped, as far as older parts still know them.
    pub(super) fn voided(&self) -> Result<IdSet> {
        let mut all = IdSet::new();
        self.each_part(|_, roster, _| {
            all |= &roster.voided;
            Ok(())
        })?;
        Ok(all)
    }

    /// What all parts together say of these series.
    pub fn roster(&self, series: &IdSet) -> Result<Roster> {
        let mut all = Roster::default();
        self.each_part(|_, roster, _| {
            let newer = std::mem::replace(&mut all, roster.within(series));
            all.absorb(&newer);
            Ok(())
        })?;
        Ok(all)
    }

    /// Those of `series` whose last value stays in force.
    pub fn holding(&self, series: &IdSet) -> Result<IdSet> {
        let mut any = false;
        self.each_part(|_, roster, _| {
            any |= !roster.points.is_empty() || !roster.holding.is_empty();
            Ok(())
        })?;
        if any { self.roster(series).map(Roster::holds) } else { Ok(IdSet::new()) }
    }

    /// The series that pass any of the selectors.
    pub fn select(&self, selectors: &[Selector]) -> Result<IdSet> {
        let mut ids = IdSet::new();
        self.each_part(|part, roster, voided| {
            match part {
                Part::Table(_) if roster.defined.is_empty() => {}
                Part::Table(table) => {
                    for selector in selectors {
                        ids |= select_in(table, roster, selector)? - voided;
                    }
                }
                Part::Recent(recent) => {
                    let passes = |labels| selectors.iter().any(|selector| selector.matches_encoded(labels));
                    let passing =
                        recent.series().filter(|(id, labels)| passes(labels) && !voided.contains(id.0));
                    ids.extend(passing.map(|(id, _)| id.0));
                }
            }
            Ok(())
        })?;
        Ok(self.shown(ids))
    }

    /// What a message calls the series: a point's path, or else its labels.
    pub fn name(&self, series: SeriesId) -> Result<String> {
        let name =
            self.label_reader(Access::Cached).read(series, |labels| match TreePath::of_point(labels) {
                Some(path) => path.to_string(),
                None => Labels::from_encoded(labels).to_string(),
            })?;
        Ok(name.unwrap_or_else(|| format!("series {}", series.0)))
    }

    /// The id of the series with these labels.
    pub fn find(&self, labels: &Labels, identity: Identity) -> Result<Option<SeriesId>> {
        let (hash, mut candidates) = (identity.hash(labels.encoded()), IdSet::new());
        self.each_part(|part, _, voided| {
            candidates |= match part {
                Part::Table(table) => {
                    table.cursor(Access::Cached)?.get(&keys::hash(hash), stored_ids)?.unwrap_or_default()
                }
                Part::Recent(recent) => {
                    recent.find(hash, labels.encoded()).map(|id| id.0).into_iter().collect()
                }
            } - voided;
            Ok(())
        })?;
        let mut reader = self.label_reader(Access::Cached);
        for id in self.shown(candidates).iter().map(SeriesId) {
            if reader.is_named(id, labels.encoded())? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Brings what [`Self::find_in_tables`] found up to date with the recent changes.
    pub(super) fn find_in_recent(&self, sets: &[(u64, &str)], ids: &mut [Option<SeriesId>]) {
        for recent in self.recent.iter().map(|recent| recent.read()) {
            for (id, &(hash, labels)) in ids.iter_mut().zip(sets) {
                *id = id
                    .filter(|id| !recent.roster.voided.contains(id.0))
                    .or_else(|| recent.find(hash, labels));
            }
        }
    }

    /// Sets the id of each of the label sets, given with their hashes, that is in a table.
    pub(super) fn find_in_tables(
        &self,
        sets: &[(u64, &str)],
        ids: &mut [Option<SeriesId>],
        mut filter_bytes: u64,
    ) -> Result<()> {
        let mut candidates = Vec::new();
        ids.fill(None);
        for table in self.tables.iter().rev() {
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
        let mut labels = self.label_reader(Access::Once);
        for (id, index) in candidates {
            if labels.is_named(id, sets[index].1)? {
                ids[index] = Some(id);
            }
        }
        Ok(())
    }

    /// Decodes the newest value of each key that begins with `prefix`, in order.
    pub(super) fn entries<T>(
        &self,
        prefix: &[u8],
        decode: impl Fn(&[u8], &[u8]) -> Result<Option<T>, Malformed>,
    ) -> Result<Vec<T>> {
        let mut all = BTreeMap::new();
        let mut add = |key: &[u8], value: &[u8]| {
            if !all.contains_key(key) {
                all.insert(key.to_vec(), decode(key, value)?);
            }
            Ok(())
        };
        self.each_part(|part, _, _| match part {
            Part::Table(table) => table.cursor(Access::Cached)?.scan(prefix, &mut add),
            Part::Recent(recent) => {
                let mut entries = recent.entries_from(prefix).take_while(|entry| entry.0.starts_with(prefix));
                entries.try_for_each(|(key, value)| add(key, value)).map_err(logged_entry_invalid)
            }
        })?;
        Ok(all.into_values().flatten().collect())
    }

    pub fn metadata(&self, metric: Option<&str>) -> Result<Vec<MetricMetadata>> {
        let mut all =
            self.entries(&keys::metadata_prefix(metric), |key, _| keys::read_metadata(key).map(Some))?;
        all.sort();
        Ok(all)
    }

    pub fn properties(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.entries(&keys::property(prefix, None).0, keys::read_property)
    }

    pub fn settings_rules(&self) -> Result<Vec<(PathPattern, Settings)>> {
        Ok(self.entry_reader().get(keys::RULES, keys::read_rules)?.unwrap_or_default())
    }
}

pub(super) fn logged_entry_invalid(Malformed(cause): Malformed) -> Error {
    Error::Damaged { path: crate::file::LOG.into(), offset: 0, cause }
}

fn select_in(table: &Table, roster: &Roster, selector: &Selector) -> Result<IdSet> {
    let mut cursor = table.cursor(Access::Cached)?;
    let mut matchers: Vec<&Matcher> = selector.0.iter().collect();
    matchers.sort_by_key(|matcher| (matcher.exceptions().is_none(), matcher.matches("")));
    let every_series = || roster.defined.clone();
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
