//! Lets several stores give label names the same [positions](super::positions).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use annal_model::{METRIC_NAME, Matcher, PATH_LABEL, Selector, Settings};

use super::change::Change;
use super::keys;
use super::view::CatalogView;
use super::writer::Writer;
use crate::error::Result;
use crate::ids::IdSet;
use crate::store::Store;

/// By metric, its label names in order.
pub type LabelTables = BTreeMap<String, Vec<String>>;

/// Keeps the tables that stores share.
pub trait Arbiter: Send + Sync {
    /// Adds the names that its tables lack, in order, and gives the whole tables of these metrics.
    /// New series wait for it, so it must soon give up.
    fn place(&self, wanted: LabelTables) -> Option<LabelTables>;
}

impl CatalogView {
    /// By metric, the names that are waiting for a position.
    fn unplaced_names(&self) -> Result<LabelTables> {
        let stored = self.entries(&keys::unplaced(""), |key, value| {
            Ok(Some((keys::text(&key[1..])?.to_owned(), keys::read_positions(value)?)))
        })?;
        let (mut entries, mut unplaced) = (self.entry_reader(), LabelTables::new());
        for (metric, mut names) in stored.into_iter().filter(|(_, names)| !names.is_empty()) {
            let placed = entries.label_positions(&metric)?.unwrap_or_default();
            names.retain(|name| !placed.contains(name));
            unplaced.extend((!names.is_empty()).then_some((metric, names)));
        }
        Ok(unplaced)
    }

    /// Every label name that `series` may have, if these are their metrics.
    pub fn possible_label_names(&self, series: &IdSet, metrics: &[String]) -> Result<BTreeSet<String>> {
        let (mut entries, mut names) = (self.entry_reader(), BTreeSet::from([METRIC_NAME.to_owned()]));
        for metric in metrics.iter().map(String::as_str).chain([""]) {
            names.extend(entries.label_positions(metric)?.into_iter().flatten());
        }
        names.extend(self.unplaced_names()?.into_values().flatten());
        names.extend((!self.roster(series)?.points.is_disjoint(series)).then(|| PATH_LABEL.to_owned()));
        Ok(names)
    }

    /// The series that have a label without a position, and so no path yet.
    pub fn unplaced_series(&self) -> Result<IdSet> {
        let names = self.unplaced_names()?;
        let selectors = names.iter().flat_map(|(metric, names)| {
            names
                .iter()
                .map(move |name| Selector(vec![Matcher::equal(METRIC_NAME, metric), Matcher::present(name)]))
        });
        if names.is_empty() {
            return Ok(IdSet::new());
        }
        let series = self.select(&selectors.collect::<Vec<_>>())?;
        Ok(&series - self.roster(&series)?.points)
    }
}

impl Writer<'_> {
    fn place_labels(&mut self) -> Result<()> {
        let view = self.view.clone();
        let (waiting, metrics) = (view.unplaced_series()?, view.unplaced_names()?.into_keys());
        let entries = self.positions().ask_again(&mut view.entry_reader(), metrics)?;
        self.publish(Change { entries, ..Change::default() });

        // The rules for settings could not be applied without a path.
        let (rules, mut reader, mut changes) = (view.settings_rules()?, view.entry_reader(), Vec::new());
        if rules.is_empty() {
            return Ok(());
        }
        view.visit_paths(&(waiting - view.unplaced_series()?), self.storage_groups(), |path, id| {
            let mut settings = Settings::default();
            rules
                .iter()
                .filter(|(pattern, _)| pattern.matches(&path))
                .for_each(|(_, rule)| settings.update(rule));
            settings.update(&reader.settings(id)?);
            changes.push((id, settings));
            Ok(())
        })?;
        self.update_settings(changes.iter().map(|(id, settings)| (*id, settings))).map(drop)
    }
}

impl Store {
    /// From now on, a new label name gets its position from `arbiter`. Until it has one, no path pattern finds
    /// the series that have it.
    pub fn share_label_positions(&self, arbiter: Arc<dyn Arbiter>) {
        self.shared.catalog.writer().positions().share(arbiter);
    }

    /// The whole tables that it would like, of the metrics for which the arbiter gave up.
    pub fn unplaced_labels(&self) -> Result<LabelTables> {
        let view = self.shared.catalog.view();
        let (mut entries, mut tables) = (view.entry_reader(), view.unplaced_names()?);
        for (metric, names) in &mut tables {
            names.splice(..0, entries.label_positions(metric)?.unwrap_or_default());
        }
        Ok(tables)
    }

    /// Asks the arbiter for those again.
    pub fn place_labels(&self) -> Result<()> {
        let mut writer = self.shared.catalog.writer();
        writer.place_labels()?;
        self.shared.retention.forget_groups();
        drop(writer);
        self.shared.commit(None)
    }
}
