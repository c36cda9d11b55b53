//! Walks the label index: each name, each of its values, and the series that have it.

use std::ops::ControlFlow;
use std::sync::Arc;

use annal_codec::Malformed;

use annal_model::Labels;
use xxhash_rust::xxh3::xxh3_128;

use super::keys::{self, POSTINGS, SEPARATOR};
use super::table::{Cursor, Table};
use super::view::{CatalogView, Part};
use crate::error::{Error, Result};
use crate::file::{self, Access};
use crate::ids::{IdSet, SeriesId, first_stored_id, put_sorted_ids, stored_ids};

/// Series that have one label, decoded only as far as they are asked for.
pub(crate) struct Holders<'a> {
    stored: &'a [u8],
    voided: &'a IdSet,
    cursor: Option<&'a Cursor<'a>>,
}

impl Holders<'_> {
    pub fn all(&self) -> Result<IdSet> {
        stored_ids(self.stored).map(|ids| ids - self.voided).map_err(|cause| self.damage(cause))
    }

    /// One of them, unless all have been renamed or dropped.
    pub fn first(&self) -> Result<Option<SeriesId>> {
        let id = first_stored_id(self.stored).map_err(|cause| self.damage(cause))?;
        Ok(if self.voided.contains(id) { self.all()?.min() } else { Some(id) }.map(SeriesId))
    }

    fn damage(&self, cause: Malformed) -> Error {
        self.cursor.expect("only a table can be damaged").damage(cause)
    }
}

/// Each value of one label in a table, with the first series that has it. In the table itself, they lie far apart.
#[derive(Default)]
struct FirstHolders {
    values: String,
    /// Where each value ends.
    firsts: Vec<(usize, u64)>,
}

impl Table {
    fn first_holders(&self, name: &str) -> Result<Arc<FirstHolders>> {
        self.file.cached(file::Part::FirstHolders(xxh3_128(name.as_bytes())), || {
            let (prefix, mut all) = (keys::postings(name, ""), FirstHolders::default());
            self.cursor(Access::Cached)?.scan(&prefix, |key, stored| {
                all.values.push_str(keys::text(&key[prefix.len()..])?);
                first_stored_id(stored).map(|first| all.firsts.push((all.values.len(), first)))
            })?;
            let bytes = all.values.capacity() + size_of_val(&all.firsts[..]);
            Ok((all, bytes))
        })
    }
}

impl CatalogView {
    /// The values of the label `name`, each with one series that has it, unless that one has been renamed or dropped.
    /// A value may come several times.
    pub fn label_witnesses(&self, name: &str) -> Result<Vec<(String, Option<SeriesId>)>> {
        let mut all = Vec::new();
        self.each_part(|part, _, voided| {
            let mut add = |value: &str, id| {
                all.push((value.to_owned(), (!voided.contains(id)).then_some(SeriesId(id))))
            };
            match part {
                Part::Table(table) => {
                    let (holders, mut start) = (table.first_holders(name)?, 0);
                    for &(end, id) in &holders.firsts {
                        add(&holders.values[std::mem::replace(&mut start, end)..end], id);
                    }
                }
                Part::Recent(recent) => {
                    let mut seen = foldhash::HashSet::default();
                    for (id, labels) in recent.series() {
                        let new =
                            Labels::decode(labels).find(|label| label.0 == name && seen.insert(label.1));
                        new.into_iter().for_each(|(_, value)| add(value, id.0));
                    }
                }
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Visits the labels called `only`, or all labels, with series that have them. A label may come several
    /// times, with other series. A break skips some or all of that name's remaining values.
    pub fn visit_labels(
        &self,
        only: Option<&str>,
        mut visit: impl FnMut(&str, &str, &Holders) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let prefix = only.map_or(vec![POSTINGS], |name| keys::postings(name, ""));
        // Copied, since `visit` may read files, and writers wait for the lock on the recent parts.
        let mut recent_labels = Vec::new();
        let mut tables = Vec::new();
        self.each_part(|part, roster, voided| {
            match part {
                Part::Table(_) => tables.push((!roster.defined.is_empty()).then(|| voided.clone())),
                Part::Recent(recent) => {
                    let mut labels = foldhash::HashMap::<(&str, &str), Vec<u64>>::default();
                    for (id, encoded) in recent.series().filter(|(id, _)| !voided.contains(id.0)) {
                        for label in
                            Labels::decode(encoded).filter(|label| only.is_none_or(|name| name == label.0))
                        {
                            labels.entry(label).or_default().push(id.0);
                        }
                    }
                    let owned = labels
                        .into_iter()
                        .map(|((name, value), ids)| (name.to_owned(), value.to_owned(), ids));
                    recent_labels.extend(owned);
                }
            }
            Ok(())
        })?;
        for (table, voided) in self.tables.iter().zip(tables.iter().rev()) {
            let Some(voided) = voided else { continue };
            let mut cursor = table.cursor(Access::Cached)?;
            cursor.seek(&prefix)?;
            while let Some((key, stored)) = cursor.entry().filter(|entry| entry.0.starts_with(&prefix)) {
                let (name, value) = label_of(key).map_err(|cause| cursor.damage(cause))?;
                if visit(name, value, &Holders { stored, voided, cursor: Some(&cursor) })?.is_break() {
                    let past_its_values = [keys::postings(name, ""), vec![SEPARATOR]].concat();
                    cursor.seek(&past_its_values)?;
                } else {
                    cursor.advance()?;
                }
            }
        }
        for (name, value, ids) in recent_labels {
            let mut stored = Vec::new();
            put_sorted_ids(&mut stored, ids.into_iter());
            visit(&name, &value, &Holders { stored: &stored, voided: &IdSet::new(), cursor: None })
                .map(drop)?;
        }
        Ok(())
    }
}

fn label_of(key: &[u8]) -> Result<(&str, &str), Malformed> {
    let name_end = key.iter().position(|&byte| byte == SEPARATOR).ok_or(Malformed("a label has no value"))?;
    Ok((keys::text(&key[1..name_end])?, keys::text(&key[name_end + 1..])?))
}
