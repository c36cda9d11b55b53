//! Changes the catalog, one writer at a time: new series, their settings, renames and descriptions.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::{MetricMetadata, PathPattern, Settings, TreePath};
use foldhash::HashSet;
use hashbrown::HashTable;
use parking_lot::MutexGuard;
use xxhash_rust::xxh3;

use super::change::{Change, Entry};
use super::positions::Positions;
use super::{Catalog, CatalogView, keys};
use crate::error::{Error, Result};
use crate::ids::{IdSet, SeriesId};
use crate::resolve::Unnamed;

/// How many descriptions the writer remembers, to spare itself look-ups.
const REMEMBERED_DESCRIPTIONS: usize = 1 << 17;
/// Every new series is tested against each.
const MAX_RULES: usize = 1000;

/// A series to be found or created.
pub(crate) struct Candidate<'a> {
    /// As [`annal_model::Labels::encoded`] gives them.
    pub labels: &'a str,
    /// The same, in the order in which they were sent.
    pub as_sent: &'a str,
    /// Empty if no name mapping made the labels.
    pub source: &'a str,
}

/// What the writer remembers between changes.
#[derive(Default)]
pub(super) struct Memory {
    positions: Positions,
    described: HashSet<u128>,
    rules: Option<Arc<[(PathPattern, Settings)]>>,
}

/// The right to change the catalog, which meanwhile stays as its view shows it.
pub(crate) struct Writer<'a> {
    catalog: &'a Catalog,
    memory: MutexGuard<'a, Memory>,
    pub view: Arc<CatalogView>,
}

impl Catalog {
    pub fn writer(&self) -> Writer<'_> {
        let memory = self.writer.lock();
        Writer { catalog: self, memory, view: self.view() }
    }

    /// Gives each candidate's id. `room` more series may be created before `limit` are active.
    pub fn find_or_create(
        &self,
        candidates: &[Candidate<'_>],
        room: usize,
        limit: usize,
    ) -> Result<Vec<Result<SeriesId, Unnamed>>> {
        let sets: Vec<_> = candidates.iter().map(|it| (self.identity.hash(it.labels), it.labels)).collect();
        let mut ids = vec![None; sets.len()];
        // The tables are searched outside the lock, so that writers do this on all cores.
        let searched = self.view();
        searched.find_in_tables(&sets, &mut ids, self.filter_bytes)?;
        if ids.iter().zip(candidates).all(|(id, candidate)| id.is_some() && candidate.source.is_empty()) {
            return Ok(ids.into_iter().flatten().map(Ok).collect());
        }
        let mut writer = self.writer();
        // Whatever has left the recent parts since is in a table that was not searched.
        if !Arc::ptr_eq(&searched.recent[0], &writer.view.recent[0]) {
            writer.view.find_in_tables(&sets, &mut ids, self.filter_bytes)?;
        }
        writer.view.find_in_recent(&sets, &mut ids);
        let created = writer.create(candidates, &sets, &ids, room, limit);
        // A failure drops the change, so the positions that it gave must go too.
        created.inspect_err(|_| writer.memory.positions.forget())
    }
}

impl Writer<'_> {
    pub(super) fn positions(&mut self) -> &mut Positions {
        &mut self.memory.positions
    }

    pub(super) fn storage_groups(&self) -> u32 {
        self.catalog.identity.storage_groups
    }

    fn create(
        &mut self,
        candidates: &[Candidate<'_>],
        sets: &[(u64, &str)],
        known: &[Option<SeriesId>],
        room: usize,
        limit: usize,
    ) -> Result<Vec<Result<SeriesId, Unnamed>>> {
        let (view, rules) = (self.view.clone(), self.rules()?);
        let mut change = Change { first_id: view.growing().read().meta.series.end, ..Change::default() };
        let mut created = HashTable::<(usize, SeriesId)>::with_capacity(candidates.len().min(room));
        let (mut entries, mut changed) = (view.entry_reader(), BTreeMap::<SeriesId, Settings>::new());
        let mut outcomes = Vec::with_capacity(candidates.len());
        for (index, candidate) in candidates.iter().enumerate() {
            let hash = sets[index].0;
            let twin = || created.find(hash, |&(other, _)| sets[other] == sets[index]).map(|it| it.1);
            let id = if let Some(id) = known[index].or_else(twin) {
                id
            } else if change.series.len() == room {
                outcomes.push(Err(Unnamed::ActiveSeries(limit)));
                continue;
            } else if !self.memory.positions.admit(&mut entries, candidate.as_sent)? {
                outcomes.push(Err(Unnamed::LabelNames));
                continue;
            } else {
                let id = SeriesId(change.first_id + change.series.len() as u64);
                created.insert_unique(hash, (index, id), |&(other, _)| sets[other].0);
                change.series.push(candidate.labels);

                id
            };
            if !candidate.source.is_empty() {
                let mut settings = match changed.get(&id) {
                    Some(settings) => settings.clone(),
                    None if id.0 >= change.first_id => Settings::default(),
                    None => entries.settings(id)?,
                };
                match settings.source.replace(candidate.source.to_owned()) {
                    None => drop(changed.insert(id, settings)),
                    Some(first) if first == candidate.source => {}
                    Some(first) => {
                        outcomes.push(Err(Unnamed::OtherSource(first)));
                        continue;
                    }
                }
            }
            outcomes.push(Ok(id));
        }
        let (groups, positions) = (self.storage_groups(), &mut self.memory.positions);
        positions.agree();
        for (labels, id) in change.series.iter().zip(change.first_id..).take_while(|_| !rules.is_empty()) {
            let path = positions.path(&mut entries, labels, groups)?;
            for (_, settings) in
                rules.iter().filter(|(pattern, _)| pattern.matches(&path) && positions.has_placed(labels))
            {
                changed.entry(SeriesId(id)).or_default().update(settings);
            }
        }
        change.entries = positions.take_changes();
        change.entries.extend(changed.into_iter().map(settings_entry));
        self.publish(change);
        Ok(outcomes)
    }

    /// Applies changes to series' settings. Returns the series whose source is no longer what it was.
    pub fn update_settings<'a>(
        &self,
        changes: impl Iterator<Item = (SeriesId, &'a Settings)>,
    ) -> Result<IdSet> {
        let (entries, reassigned) = self.settings_entries(changes)?;
        self.publish(Change { entries, ..Change::default() });
        Ok(reassigned)
    }

    fn settings_entries<'a>(
        &self,
        changes: impl Iterator<Item = (SeriesId, &'a Settings)>,
    ) -> Result<(Vec<Entry>, IdSet)> {
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|change| change.0);
        let (mut reader, mut entries, mut reassigned) = (self.view.entry_reader(), Vec::new(), IdSet::new());
        for of_one in changes.chunk_by(|a, b| a.0 == b.0) {
            let id = of_one[0].0;
            let before = reader.settings(id)?;
            let mut after = before.clone();
            of_one.iter().for_each(|(_, change)| after.update(change));
            reassigned.extend((after.source != before.source).then_some(id.0));
            entries.extend((after != before).then(|| settings_entry((id, after))));
        }
        Ok((entries, reassigned))
    }

    fn rules(&mut self) -> Result<Arc<[(PathPattern, Settings)]>> {
        match &self.memory.rules {
            Some(rules) => Ok(rules.clone()),
            None => Ok(self.memory.rules.insert(self.view.settings_rules()?.into()).clone()),
        }
    }

    /// Gives `settings` to `series`, and to every series that is created at `pattern` from now on.
    /// Without settings, it takes that rule away. Returns what [`Self::update_settings`] does.
    pub fn set_rule(
        &mut self,
        pattern: &PathPattern,
        settings: Option<&Settings>,
        series: &[(TreePath, SeriesId)],
    ) -> Result<IdSet> {
        let mut rules = self.rules()?.to_vec();
        let earlier = rules.extract_if(.., |rule| rule.0 == *pattern).last();
        if let Some(settings) = settings {
            let mut rule = earlier.unwrap_or_else(|| (pattern.clone(), Settings::default()));
            rule.1.update(settings);
            rule.1.source = None;
            rules.extend((rule.1 != Settings::default()).then_some(rule));
        }
        if rules.len() > MAX_RULES {
            return Err(Error::Invalid(format!("settings can be given for at most {MAX_RULES} patterns")));
        }
        let changes = settings.into_iter().flat_map(|settings| series.iter().map(move |it| (it.1, settings)));
        let (mut entries, reassigned) = self.settings_entries(changes)?;
        entries.push((keys::RULES.to_vec(), keys::encode_rules(&rules)));
        self.publish(Change { entries, ..Change::default() });
        self.memory.rules = Some(rules.into());
        Ok(reassigned)
    }

    /// Gives series new labels, which no other series may keep, or with empty ones drops them.
    pub fn rename(&mut self, renames: Vec<(SeriesId, &str)>) -> Result<()> {
        let mut moved = renames.iter().filter(|(_, labels)| !labels.is_empty());
        // A source belongs to the name that it mapped to.
        let unbound = Settings { source: Some(String::new()), ..Settings::default() };
        let (mut entries, _) = self.settings_entries(moved.clone().map(|(id, _)| (*id, &unbound)))?;
        let (mut reader, positions) = (self.view.entry_reader(), &mut self.memory.positions);
        let admitted = moved.try_for_each(|(_, labels)| positions.admit(&mut reader, labels).map(drop));
        admitted.inspect_err(|_| positions.forget())?;
        entries.extend(positions.take_changes());
        self.publish(Change { renames, entries, ..Change::default() });
        Ok(())
    }

    /// Takes over another catalog's entries. Of two tables of positions, one that only lags behind is left out.
    pub fn copy_entries(&mut self, given: Vec<Entry>) -> Result<()> {
        let (mut reader, mut entries) = (self.view.entry_reader(), Vec::new());
        for (key, value) in given {
            let is_known = |own: &[u8]| {
                Ok(if key[0] == keys::POSITIONS { own.starts_with(&value) } else { own == value })
            };
            if reader.get(&key, is_known)? != Some(true) {
                entries.push((key, value));
            }
        }
        if !entries.is_empty() {
            self.memory.positions.forget();
        }
        self.publish(Change { entries, ..Change::default() });
        Ok(())
    }

    /// `all` are in order of id.
    pub fn replace_settings(&self, all: Vec<(SeriesId, Settings)>) -> Result<()> {
        let (mut reader, mut entries) = (self.view.entry_reader(), Vec::new());
        for (id, settings) in all {
            entries.extend((reader.settings(id)? != settings).then(|| settings_entry((id, settings))));
        }
        self.publish(Change { entries, ..Change::default() });
        Ok(())
    }

    pub fn set_property(&self, name: &str, value: Option<&str>) {
        self.publish(Change { entries: vec![keys::property(name, value)], ..Change::default() });
    }

    pub fn describe(&mut self, descriptions: &[MetricMetadata<&str>]) -> Result<()> {
        let (mut entries, mut key) = (self.view.entry_reader(), Vec::new());
        let (mut change, mut seen) = (Change::default(), HashSet::default());
        let described = &mut self.memory.described;
        for description in descriptions {
            key.clear();
            keys::put_metadata(&mut key, description);
            let hash = xxh3::xxh3_128_with_seed(&key, self.catalog.identity.seed);
            if !described.contains(&hash) && seen.insert(hash) && entries.get(&key, |_| Ok(()))?.is_none() {
                change.entries.push((key.clone(), Vec::new()));
            }
        }
        if described.len() > REMEMBERED_DESCRIPTIONS {
            described.clear();
        }
        described.extend(seen);
        self.publish(change);
        Ok(())
    }

    pub(super) fn publish(&self, mut change: Change<'_>) {
        if change.is_empty() {
            return;
        }
        let mut recent = self.view.growing().write();
        change.number = recent.meta.changes.end;
        change.encode(&mut self.catalog.unlogged.lock());
        recent.apply(change, self.catalog.identity);
    }
}

fn settings_entry((series, settings): (SeriesId, Settings)) -> Entry {
    (keys::settings(series).to_vec(), keys::encode_settings(&settings))
}
