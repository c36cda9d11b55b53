//! What a peer needs to give labelled series the paths that they have at their sender. In a parcel it is the number
//! of storage groups, and a list of tables of label positions, each after its length.

use std::collections::BTreeSet;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};
use annal_model::{Labels, METRIC_NAME, TreePath};

use super::event::{put_list, read_list};
use super::receive::Gate;
use crate::error::Result;
use crate::store::Store;

#[derive(Default)]
pub(super) struct TreeShape {
    storage_groups: u64,
    /// Each metric with its names, [encoded](Labels::encode_text) as labels that have some value.
    tables: Vec<String>,
}

impl TreeShape {
    /// For the series with these encoded labels.
    pub fn of<'a>(store: &Store, series: impl Iterator<Item = &'a str>) -> Result<Self> {
        let labelled = series.filter(|labels| !labels.is_empty() && TreePath::of_point(labels).is_none());
        let mut tables = Vec::new();
        for metric in BTreeSet::from_iter(labelled.map(metric_of)) {
            let (names, mut table) = (store.label_positions(metric)?, String::new());
            let texts = [METRIC_NAME, metric].into_iter().chain(names.iter().flat_map(|name| [name, "-"]));
            texts.for_each(|text| Labels::encode_text(text, &mut table));
            tables.push(table);
        }
        Ok(Self { storage_groups: store.storage_groups().into(), tables })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.storage_groups);
        put_list(out, &self.tables, |out, table| put_bytes(out, table.as_bytes()));
    }

    pub fn decode(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            storage_groups: reader.varint()?,
            tables: read_list(reader, |it| it.text().map(String::from))?,
        })
    }

    /// Adds the names that `store` lacks to its tables. If paths differ all the same, it says why.
    pub fn adopt(&self, store: &Store, gate: &dyn Gate) -> Result<Option<String>> {
        if self.tables.is_empty() {
            return Ok(None);
        }
        let is_allowed = |table: &&String| {
            let mut pair = String::new();
            Labels::decode(table).all(|(name, value)| {
                pair.clear();
                [name, value].into_iter().for_each(|text| Labels::encode_text(text, &mut pair));
                !name.is_empty() && (value.is_empty() || gate.check_labels(&pair).is_ok())
            })
        };
        // A confined sender must not shape the paths of others' series.
        if store.confinement().is_none() {
            store.shared.wait_for_room_in_catalog()?;
            store
                .shared
                .catalog
                .writer()
                .admit_names(self.tables.iter().filter(is_allowed).map(String::as_str))?;
        }
        let (theirs, own) = (self.storage_groups, store.storage_groups());
        if theirs != u64::from(own) {
            return Ok(Some(format!("it has {own} storage groups, and this store has {theirs}")));
        }
        for table in self.tables.iter().filter(|_| store.confinement().is_none()) {
            let (metric, names) = (metric_of(table), Labels::decode(table).skip(1).map(|label| label.0));
            if names.zip(store.label_positions(metric)?).any(|(theirs, own)| theirs != own) {
                return Ok(Some(format!("it already had the labels of {metric} in another order")));
            }
        }
        Ok(None)
    }
}

fn metric_of(labels: &str) -> &str {
    Labels::decode(labels).find(|label| label.0 == METRIC_NAME).map_or("", |label| label.1)
}
