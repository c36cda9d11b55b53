//! Each metric's label names in order of first appearance, from which its series' paths follow.
//! A table only grows, so a path never changes.

use annal_model::{Labels, METRIC_NAME, TreePath};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::keys;
use super::lookup::EntryReader;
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
}

struct Table {
    names: IndexSet<String, RandomState>,
    is_stored: bool,
    has_grown: bool,
}

impl Positions {
    /// Gives a position to each of these encoded labels in turn, unless that would make too many.
    pub fn admit(&mut self, entries: &mut EntryReader<'_>, labels: &str) -> Result<bool> {
        if TreePath::of_point(labels).is_some() {
            return Ok(true);
        }
        let (metric, others) = split(labels);
        let table = self.table(entries, metric)?;
        let new_names = others.clone().filter(|label| !table.names.contains(label.0)).count();
        if table.names.len() + new_names > MAX_NAMES_A_METRIC {
            return Ok(false);
        }
        if new_names > 0 || !table.is_stored {
            table.names.extend(others.map(|label| label.0.to_owned()));
            table.is_stored = true;
            if !std::mem::replace(&mut table.has_grown, true) {
                self.grown.push(metric.to_owned());
            }
            self.names += new_names;
        }
        Ok(true)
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
        let names = &mut self.table(entries, metric)?.names;
        // A name is missing only if the log record that gave its position was lost.
        let position = |name| names.get_index_of(name).unwrap_or(names.len());
        let mut placed: Vec<_> = others.map(|(name, value)| (position(name), value)).collect();
        Ok(TreePath::of_metric(metric, storage_groups).with_labels(&mut placed))
    }

    fn table(&mut self, entries: &mut EntryReader<'_>, metric: &str) -> Result<&mut Table> {
        if !self.by_metric.contains_key(metric) {
            let stored = entries.label_positions(metric)?;
            let is_stored = stored.is_some();
            let names: IndexSet<_, _> = stored.into_iter().flatten().collect();
            self.names += 1 + names.len();
            self.by_metric.insert(metric.to_owned(), Table { names, is_stored, has_grown: false });
        }
        Ok(self.by_metric.get_mut(metric).expect("it was just read"))
    }

    /// The catalog's entries for the tables that have grown, which the caller must store.
    pub fn take_changes(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = self.grown.drain(..).map(|metric| {
            let table = self.by_metric.get_mut(&metric).expect("a table stays until its growth is stored");
            table.has_grown = false;
            (keys::positions(&metric), keys::encode_positions(table.names.iter()))
        });
        let entries = entries.collect();
        if self.names > REMEMBERED_NAMES {
            *self = Self::default();
        }
        entries
    }
}

/// The metric's name, and the other labels.
fn split(labels: &str) -> (&str, impl Iterator<Item = (&str, &str)> + Clone) {
    let metric = Labels::decode(labels).find(|label| label.0 == METRIC_NAME).map_or("", |label| label.1);
    (metric, Labels::decode(labels).filter(|label| label.0 != METRIC_NAME))
}
