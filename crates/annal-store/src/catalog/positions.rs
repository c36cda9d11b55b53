//! Each metric's label names in order of first appearance, from which its series' paths follow.
//! A table only grows, so a path never changes.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Candidate, CatalogView, keys};
use crate::error::Result;

/// A table is stored whole each time that it grows, and a path has a node for each name in it.
pub(crate) const MAX_NAMES_A_METRIC: usize = 10_000;
const REMEMBERED_NAMES: usize = 1 << 17;

/// The tables lately used. While one is here, this is its newest form.
#[derive(Default)]
pub(super) struct Positions {
    by_metric: HashMap<String, Table>,
    names: usize,
    /// The metrics whose tables have grown since [`Self::take_changes`].
    grown: Vec<String>,
}

struct Table {
    names: IndexSet<String, RandomState>,
    has_grown: bool,
}

impl Positions {
    /// Gives a position to each of the candidate's labels, unless that would make too many.
    pub fn admit(&mut self, view: &CatalogView, candidate: &Candidate<'_>) -> Result<bool> {
        let table = match self.by_metric.get_mut(candidate.metric) {
            Some(table) => table,
            None => {
                let names: IndexSet<_, _> = view.label_positions(candidate.metric)?.into_iter().collect();
                self.names += 1 + names.len();
                self.by_metric.entry(candidate.metric.to_owned()).or_insert(Table { names, has_grown: false })
            }
        };
        let new_names = candidate.names.iter().filter(|&&name| !table.names.contains(name)).count();
        if table.names.len() + new_names > MAX_NAMES_A_METRIC {
            return Ok(false);
        }
        if new_names > 0 {
            table.names.extend(candidate.names.iter().map(|&name| name.to_owned()));
            self.names += new_names;
            if !std::mem::replace(&mut table.has_grown, true) {
                self.grown.push(candidate.metric.to_owned());
            }
        }
        Ok(true)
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
