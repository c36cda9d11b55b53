//! Walks the label index: each name, each of its values, and the series that have it.

use std::ops::ControlFlow;

use annal_codec::Malformed;

use annal_model::Labels;

use super::keys::{self, POSTINGS, SEPARATOR};
use super::table::Cursor;
use super::view::{CatalogView, Part};
use crate::error::{Error, Result};
use crate::file::Access;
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

impl CatalogView {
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
                let label = match only {
                    Some(name) => keys::text(&key[prefix.len()..]).map(|value| (name, value)),
                    None => label_of(key),
                };
                let (name, value) = label.map_err(|cause| cursor.damage(cause))?;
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
