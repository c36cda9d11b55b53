//! Each metric's label names in order of first appearance, from which its series' paths follow.
//! A table only grows, so a path never changes. Stores that [share](super::placing) their tables let an arbiter
//! give the positions, and until it has, a name is *unplaced*.

use std::sync::Arc;

use annal_model::{Labels, METRIC_NAME, TreePath};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::change::Entry;
use super::keys;
use super::lookup::EntryReader;
use super::placing::{Arbiter, LabelTables};
use crate::error::Result;

/// A table is stored whole each time that it grows, and a path has a node for each name in it.
pub(crate) const MAX_NAMES_A_METRIC: usize = 10_000;
const REMEMBERED_NAMES: usize = 1 << 17;

/// The tables lately used. While one is here, the writer's is its newest form.
#[derive(Default)]
pub(super) struct Positions {
    by_metric: HashMap<String, Table>,
    names: usize,
    /// The metrics whose tables have grown since [`Self::take_changes`].
    grown: Vec<String>,
    arbiter: Option<Arc<dyn Arbiter>>,
}

struct Table {
    names: IndexSet<String, RandomState>,
    unplaced: IndexSet<String, RandomState>,
    is_stored: bool,
    has_stored_unplaced: bool,
    has_grown: bool,
}

impl Positions {
    pub fn share(&mut self, arbiter: Arc<dyn Arbiter>) {
        *self = Self { arbiter: Some(arbiter), ..Self::default() };
    }

    /// Drops what it remembers, with any growth that has not been taken.
    pub fn forget(&mut self) {
        *self = Self { arbiter: self.arbiter.take(), ..Self::default() };
    }

    /// Gives a position to each of these encoded labels in turn, unless that would make too many.
    pub fn admit(&mut self, entries: &mut EntryReader<'_>, labels: &str) -> Result<bool> {
        if TreePath::of_point(labels).is_some() {
            return Ok(true);
        }
        let (metric, others) = split(labels);
        let is_shared = self.arbiter.is_some();
        let table = self.table(entries, metric)?;
        let is_new = |name| !table.names.contains(name) && !table.unplaced.contains(name);
        let new_names: Vec<_> = others.map(|label| label.0).filter(|name| is_new(*name)).collect();
        if !new_names.is_empty()
            && table.names.len() + table.unplaced.len() + new_names.len() > MAX_NAMES_A_METRIC
        {
            return Ok(false);
        }
        if !new_names.is_empty() || !table.is_stored {
            if is_shared { &mut table.unplaced } else { &mut table.names }
                .extend(new_names.iter().map(|&name| name.to_owned()));
            table.is_stored = true;
            if !std::mem::replace(&mut table.has_grown, true) {
                self.grown.push(metric.to_owned());
            }
            self.names += new_names.len();
        }
        Ok(true)
    }

    /// Asks the arbiter to place the names that have been admitted.
    pub fn agree(&mut self) {
        let waiting = self
            .grown
            .iter()
            .map(|metric| (metric, &self.by_metric[metric]))
            .filter(|it| !it.1.unplaced.is_empty());
        let wanted: LabelTables = waiting
            .map(|(metric, table)| {
                (metric.clone(), table.names.iter().chain(&table.unplaced).cloned().collect())
            })
            .collect();
        let arbiter = self.arbiter.as_ref().filter(|_| !wanted.is_empty());
        for (metric, names) in arbiter.and_then(|it| it.place(wanted)).unwrap_or_default() {
            self.names += names.len();
            let table = self.by_metric.get_mut(&metric).expect("the arbiter answers what it was asked");
            (table.names, table.unplaced) = (names.into_iter().collect(), IndexSet::default());
        }
    }

    /// Asks for the unplaced names of these metrics, and gives the entries to store.
    pub fn ask_again(
        &mut self,
        entries: &mut EntryReader<'_>,
        metrics: impl Iterator<Item = String>,
    ) -> Result<Vec<Entry>> {
        let metrics = metrics.map(|metric| self.table(entries, &metric).map(drop).map(|()| metric));
        self.grown = metrics.collect::<Result<_>>()?;
        self.agree();
        Ok(self.take_changes())
    }

    /// Whether all of these encoded labels have their positions, of a series that has been admitted.
    pub fn has_placed(&self, labels: &str) -> bool {
        let (metric, mut others) = split(labels);
        TreePath::of_point(labels).is_some()
            || self
                .by_metric
                .get(metric)
                .is_none_or(|table| others.all(|label| !table.unplaced.contains(label.0)))
    }

    /// The path of the series with these encoded labels.
    pub fn path(
        &mut self,
        entries: &mut EntryReader<'_>,
        labels: &str,
        storage_groups: u32,
    ) -> Result<TreePath> {
        if let Some(path) = TreePath::of_point(labels) {
            return Ok(path);
        }
        let (metric, others) = split(labels);
        let (names, mut placed, mut spelled) = (&self.table(entries, metric)?.names, Vec::new(), Vec::new());
        for (name, value) in others {
            match names.get_index_of(name) {
                Some(position) => placed.push((position, value)),
                // It is unplaced, or the record of its position was lost. It must not pass for another label.
                None => spelled.push(format!("{name}={value}")),
            }
        }
        placed.extend((names.len()..).zip(spelled.iter().map(String::as_str)));

        Ok(TreePath::of_metric(metric, storage_groups).with_labels(&mut placed))
    }

    fn table(&mut self, entries: &mut EntryReader<'_>, metric: &str) -> Result<&mut Table> {
        if !self.by_metric.contains_key(metric) {
            let stored = entries.label_positions(metric)?;
            let is_stored = stored.is_some();
            let names: IndexSet<_, _> = stored.into_iter().flatten().collect();
            let waiting =
                self.arbiter.as_ref().map(|_| entries.get(&keys::unplaced(metric), keys::read_positions));
            let waiting = waiting.transpose()?.flatten().unwrap_or_default();
            let has_stored_unplaced = !waiting.is_empty();
            self.names += 1 + names.len() + waiting.len();
            let unplaced = waiting.into_iter().filter(|name| !names.contains(name)).collect();
            self.by_metric.insert(
                metric.to_owned(),
                Table { names, unplaced, is_stored, has_stored_unplaced, has_grown: false },
            );
        }
        Ok(self.by_metric.get_mut(metric).expect("it was just read"))
    }

    /// The catalog's entries for the tables that have grown, which the caller must store.
    pub fn take_changes(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for metric in self.grown.drain(..) {
            let table = self.by_metric.get_mut(&metric).expect("a table stays until its growth is stored");
            table.has_grown = false;
            entries.push((keys::positions(&metric), keys::encode_positions(table.names.iter())));
            let has_unplaced = !table.unplaced.is_empty();
            if std::mem::replace(&mut table.has_stored_unplaced, has_unplaced) || has_unplaced {
                entries.push((keys::unplaced(&metric), keys::encode_positions(table.unplaced.iter())));
            }
        }
        if self.names > REMEMBERED_NAMES {
            self.forget();
        }
        entries
    }
}

/// The metric's name, and the other labels.
fn split(labels: &str) -> (&str, impl Iterator<Item = (&str, &str)> + Clone) {
    let metric = Labels::decode(labels).find(|label| label.0 == METRIC_NAME).map_or("", |label| label.1);
    (metric, Labels::decode(labels).filter(|label| label.0 != METRIC_NAME))
}
