//! Which series a peer gets, and what it is told of them.

use annal_codec::raw::Reader;
use annal_model::{Labels, Settings, TreePath};
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Deed, Event};
use super::gather::Known;
use super::journal::{DOUBT, EVENT, numbered};
use super::parcel::Introduction;
use super::position::{FIRST_PLACE, Position};
use crate::error::Result;
use crate::ids::SeriesId;
use crate::store::Store;
use crate::tree::{Point, Scope};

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

    fn selects(&self, store: &Store, labels: &Labels) -> Result<bool> {
        let Some(scope) = &self.scope else { return Ok(true) };
        let path = match TreePath::of_point(labels.encoded()) {
            Some(path) => path,
            None => {
                let metric = labels.metric().unwrap_or_default();
                let positions = store.label_positions(metric)?;
                let position = |name| positions.iter().position(|other| other == name);
                let mut placed: Vec<_> =
                    labels.iter().filter_map(|(name, value)| Some((position(name)?, value))).collect();
                TreePath::of_metric(metric, store.storage_groups()).with_labels(&mut placed)
            }
        };
        Ok(scope.contains(&Point {
            id: SeriesId::NONE,
            path,
            labels: labels.clone(),
            settings: Settings::default(),
        }))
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
        let is_in_doubt = view.note(&numbered(DOUBT, number), |reader: &mut Reader| reader.byte())?.is_some();
        for mut subject in std::mem::take(&mut event.subjects) {
            let (id, was_inside) = (subject.id.0, self.selects(store, &subject.labels)?);
            let is_inside =
                if event.deed == Deed::Rename { self.selects(store, &subject.renamed)? } else { was_inside };
            if matches!(event.deed, Deed::Rename | Deed::Drop) {
                known.introduced.remove(id);
                known.excluded.remove(id);
            }
            if is_inside && (is_in_doubt || !was_inside) {
                at.entered.insert(id);
                at.resettled.insert(id);
                at.entered_place = FIRST_PLACE;
            }
            if !is_inside {
                subject.renamed = Labels::default();
            }
            event.subjects.extend(was_inside.then_some(subject));
        }
        Ok((!event.subjects.is_empty() || matches!(event.deed, Deed::Erase(_))).then_some(event))
    }
}

/// Labels go in the order of their positions, so that a peer with no other sender gives series the same paths.
#[derive(Default)]
pub(super) struct Introducer {
    positions: foldhash::HashMap<String, Vec<String>>,
}

impl Introducer {
    /// If `is_resettled`, it has settings even if they are empty, to clear those that the peer has.
    pub fn introduce(&mut self, store: &Store, point: Point, is_resettled: bool) -> Result<Introduction> {
        let (metric, mut pairs) =
            (point.labels.metric().unwrap_or_default(), Vec::from_iter(point.labels.iter()));
        if point.path.is_labelled() {
            if !self.positions.contains_key(metric) {
                self.positions.insert(metric.to_owned(), store.label_positions(metric)?);
            }
            let names = &self.positions[metric];
            pairs.sort_by_cached_key(|label| {
                names.iter().position(|name| name == label.0).unwrap_or(usize::MAX)
            });
        }
        let mut labels = String::with_capacity(point.labels.encoded().len());
        pairs.into_iter().flat_map(<[&str; 2]>::from).for_each(|text| Labels::encode_text(text, &mut labels));
        let settings = Settings { source: None, ..point.settings };
        Ok(Introduction {
            id: point.id,
            labels,
            settings: (is_resettled || settings != Settings::default()).then_some(settings),
        })
    }
}
