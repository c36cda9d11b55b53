//! Which series a peer gets, and what it is told of them.

use annal_model::{Labels, TreePath};
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Deed, Event};
use super::gather::Known;
use super::journal::{DOUBT, EVENT, numbered};
use super::position::{FIRST_PLACE, Position};
use crate::error::Result;
use crate::store::Store;
use crate::tree::Scope;

/// A store that gets this one's changes.
pub struct Peer {
    /// What its position is saved under.
    pub name: String,
    /// The series that it gets, if not all.
    pub scope: Option<Scope>,
    /// Changes whenever the scope does, which sends the history again.
    pub scope_text: String,
}

impl Peer {
    pub(super) fn selection(&self) -> u64 {
        xxh3_64(self.scope_text.as_bytes())
    }

    /// The event at a position, as far as it concerns the selection, and moves that on.
    pub(super) fn next_event(
        &self,
        store: &Store,
        known: &mut Known,
        at: &mut Position,
    ) -> Result<Option<Event>> {
        let (view, number) = (store.shared.catalog.view(), at.event);
        at.event += 1;
        let Some(mut event) = view.note(&numbered(EVENT, number), Event::decode)? else { return Ok(None) };
        let is_in_doubt = view.note(&numbered(DOUBT, number), |reader| reader.byte())?.is_some();
        let mut placer = Placer::new(store, self.scope.as_ref());
        for subject in std::mem::take(&mut event.subjects) {
            let (id, was_inside) = (subject.id.0, placer.selects(&subject.labels)?);
            let is_inside =
                if event.deed == Deed::Rename { placer.selects(&subject.renamed)? } else { was_inside };
            if matches!(event.deed, Deed::Rename | Deed::Drop) {
                known.introduced.remove(id);
                known.excluded.remove(id);
            }
            if is_inside && (is_in_doubt || !was_inside) {
                at.entered.insert(id);
                at.resettled.insert(id);
                at.entered_place = FIRST_PLACE;
            }
            if was_inside || at.left.remove(id) {
                at.left.extend((!is_inside && event.deed != Deed::Drop).then_some(id));
                event.subjects.push(subject);
            }
        }
        Ok((!event.subjects.is_empty() || matches!(event.deed, Deed::Erase(_))).then_some(event))
    }
}

/// Tells from its labels whether a series is selected, and where the peer is to place it.
pub(super) struct Placer<'a> {
    store: &'a Store,
    scope: Option<&'a Scope>,
    positions: foldhash::HashMap<String, Vec<String>>,
}

impl<'a> Placer<'a> {
    pub fn new(store: &'a Store, scope: Option<&'a Scope>) -> Self {
        Self { store, scope, positions: Default::default() }
    }

    fn positions(&mut self, metric: &str) -> Result<&[String]> {
        if !self.positions.contains_key(metric) {
            self.positions.insert(metric.to_owned(), self.store.label_positions(metric)?);
        }
        Ok(&self.positions[metric])
    }

    pub fn selects(&mut self, labels: &Labels) -> Result<bool> {
        let patterns = match self.scope {
            None => return Ok(true),
            Some(Scope::Selectors(selectors)) => return Ok(selectors.iter().any(|it| it.matches(labels))),
            Some(Scope::Paths(patterns)) => patterns,
        };
        let path = match TreePath::of_point(labels.encoded()) {
            Some(path) => path,
            None => {
                let (metric, groups) = (labels.metric().unwrap_or_default(), self.store.storage_groups());
                let names = self.positions(metric)?;
                let place = |(name, value)| Some((names.iter().position(|other| other == name)?, value));
                TreePath::of_metric(metric, groups)
                    .with_labels(&mut Vec::from_iter(labels.iter().filter_map(place)))
            }
        };
        Ok(patterns.iter().any(|pattern| pattern.matches(&path)))
    }

    /// Encodes labels in the order of their positions, so that a peer with no other sender gives series the same paths.
    pub fn in_order(&mut self, labels: &Labels) -> Result<String> {
        let (mut pairs, mut encoded) =
            (Vec::from_iter(labels.iter()), String::with_capacity(labels.encoded().len()));
        let metric = labels.metric();
        if pairs.len() > 1 + usize::from(metric.is_some()) {
            let names = self.positions(metric.unwrap_or_default())?;
            pairs.sort_by_cached_key(|label| {
                names.iter().position(|name| name == label.0).unwrap_or(usize::MAX)
            });
        }
        pairs
            .into_iter()
            .flat_map(<[&str; 2]>::from)
            .for_each(|text| Labels::encode_text(text, &mut encoded));
        Ok(encoded)
    }
}
