//! Keeps the mounting store's catalog the union of its mounts'.

use std::sync::Arc;

use annal_model::{Labels, Settings};
use parking_lot::RwLock;

use super::{Mount, Mounted};
use crate::catalog::{Arbiter, Candidate, CatalogView, LabelTables};
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, Track};
use crate::shared::Shared;

const SERIES_AT_ONCE: usize = 4096;

/// The union's label positions are all copied from its mounts.
pub(super) struct NoArbiter;

impl Arbiter for NoArbiter {
    fn place(&self, _: LabelTables) -> Option<LabelTables> {
        None
    }
}

/// Those of the union's series that none of these mounts has.
fn without_series_of<'a>(series: IdSet, mounts: impl Iterator<Item = &'a Mounted>) -> IdSet {
    mounts.fold(series, |series, mount| {
        let ids = mount.ids.read();
        &series - ids.all_to_union(&ids.all_to_writer(&series))
    })
}

impl Mount {
    /// Copies what is new in the writer's catalog, and shows `shared` to reads. After a failure it can be repeated.
    pub(super) fn copy_catalog(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let (view, union) = (shared.catalog.view(), self.union.clone());
        let news = view.news_since(&self.copied)?;
        union.wait_for_room_in_union()?;
        union.catalog.writer().copy_entries(news.entries)?;
        let defined = view.roster(&news.series)?.defined;
        let has_renames = self.rename_in_place(&view, &defined)?;
        let renamed = self.pair_series(&view, &defined)?;
        let dropped = self.ids.read().paired(&(&news.series - &defined));
        if !renamed.is_empty() || !dropped.is_empty() {
            // Reads that are running keep the pairs that they started with.
            let mut ids = self.ids.read().clone();
            for id in dropped.iter().chain(renamed.iter().map(|pair| pair.0)) {
                self.unsettled.extend(ids.to_union(id));
                ids.remove(id);
            }
            for &(id, found) in &renamed {
                ids.insert(id, found);
                self.unsettled.insert(found);
            }
            self.ids = Arc::new(RwLock::new(ids));
        }
        // Each may have changed some series' paths.
        if has_renames || !renamed.is_empty() || self.has_unplaced_series {
            shared.retention.forget_groups();
        }
        self.has_unplaced_series = !view.unplaced_series()?.is_empty();
        shared.follow_retention(news.end.changes.end < self.copied.changes.end)?;
        let (name, ids) = (self.name.clone(), self.ids.clone());
        union.mounts.show(Mounted { name, mark: self.mark, shared: shared.clone(), ids });
        self.unsettled |= self.ids.read().all_to_union(&news.with_settings);
        union.join_properties(news.property_keys)?;
        union.settle_union(&self.unsettled)?;
        self.unsettled.clear();
        self.copied.series.end = self.copied.series.end.max(news.end.series.end);
        self.copied.changes.end = self.copied.changes.end.max(news.end.changes.end);
        Ok(())
    }

    /// Of these series, renames in the union those that no other mount has and whose new name is free there.
    /// They keep their ids, so a read that has just looked them up still finds their samples.
    fn rename_in_place(&mut self, view: &CatalogView, series: &IdSet) -> Result<bool> {
        let (ids, union) = (self.ids.read(), &self.union);
        let others = union.mounts.all();
        let others = others.iter().filter(|it| it.mark != self.mark);
        let own = ids.all_to_writer(&without_series_of(ids.all_to_union(series), others));
        let joined = union.catalog.view();
        let [mut names, mut known] = [view, &joined].map(|view| view.label_reader(Access::Once));
        let mut renames = Vec::new();
        for (id, partner) in own.iter().filter_map(|id| Some((SeriesId(id), SeriesId(ids.to_union(id)?)))) {
            if let Some(labels) = names.read(id, Labels::from_encoded)?
                && known.read(partner, |known| known != labels.encoded())? == Some(true)
                && joined.find(&labels, union.catalog.identity)?.is_none()
            {
                renames.push((partner, labels));
            }
        }
        if renames.is_empty() {
            return Ok(false);
        }
        let _names = union.mounts.names.write();
        let renamed: IdSet = renames.iter().map(|(id, _)| id.0).collect();
        union
            .catalog
            .writer()
            .rename(renames.iter().map(|(id, labels)| (*id, labels.encoded())).collect())?;
        union.names.forget(&renamed);
        self.unsettled |= renamed;
        Ok(true)
    }

    /// Finds or creates these series of the writer's in the union, and pairs them up.
    /// Gives the pairs of which one side has another partner so far.
    fn pair_series(&self, view: &CatalogView, series: &IdSet) -> Result<Vec<(u64, u64)>> {
        let (mut reader, mut series) = (view.label_reader(Access::Once), series.iter().peekable());
        let mut renamed = Vec::new();
        while series.peek().is_some() {
            let mut named = Vec::with_capacity(SERIES_AT_ONCE);
            for id in series.by_ref().take(SERIES_AT_ONCE) {
                named.extend(reader.read(SeriesId(id), |labels| (id, labels.to_owned()))?);
            }
            let candidates: Vec<_> =
                named.iter().map(|(_, labels)| Candidate { labels, as_sent: labels, source: "" }).collect();
            self.union.wait_for_room_in_union()?;
            let found = self.union.catalog.find_or_create(&candidates, usize::MAX, usize::MAX)?;
            let mut ids = self.ids.write();
            for ((id, _), found) in named.iter().zip(found) {
                let found =
                    found.map_err(|why| Error::Invalid(format!("a series of {}: {why}", self.name)))?;
                match ids.to_union(*id) {
                    Some(known) if known == found.0 => {}
                    None if ids.to_writer(Track::samples(found)).is_none() => ids.insert(*id, found.0),
                    _ => renamed.push((*id, found.0)),
                }
            }
        }
        Ok(renamed)
    }
}

impl Shared {
    fn wait_for_room_in_union(&self) -> Result<()> {
        // It is made anew at each start, so it needs no log.
        self.catalog.unlogged.lock().clear();
        self.check_open().and_then(|()| self.wait_for_room_in_catalog())
    }

    /// Gives each of these properties the value that it has in the last mount that has it at all.
    fn join_properties(&self, keys: Vec<Vec<u8>>) -> Result<()> {
        let mut joined: Vec<_> = keys.into_iter().map(|key| (key, Vec::new())).collect();
        for mount in self.mounts.all().iter() {
            mount.shared.catalog.view().overlay(&mut joined)?;
        }
        self.catalog.writer().copy_entries(joined)
    }

    /// Drops those of these series that no mount has any more, and gives the others the settings of their mounts.
    pub(super) fn settle_union(&self, unsettled: &IdSet) -> Result<()> {
        let mounts = self.mounts.all();
        let orphans = without_series_of(unsettled.clone(), mounts.iter());
        if !orphans.is_empty() {
            self.catalog.writer().rename(orphans.iter().map(|id| (SeriesId(id), "")).collect())?;
            self.names.forget(&orphans);
        }
        let views: Vec<_> = mounts.iter().map(|mount| mount.shared.catalog.view()).collect();
        let mut readers: Vec<_> = views.iter().map(|view| view.entry_reader()).collect();
        let mut series = (unsettled - &orphans).into_iter().map(SeriesId).peekable();
        while series.peek().is_some() {
            let mut joined = Vec::new();
            for id in series.by_ref().take(SERIES_AT_ONCE) {
                let mut settings = Settings::default();
                for (mount, reader) in mounts.iter().zip(&mut readers) {
                    if let Some(own) = mount.ids.read().to_writer(Track::samples(id)) {
                        settings.update(&reader.settings(own.series())?);
                    }
                }
                joined.push((id, settings));
            }
            self.wait_for_room_in_union()?;
            self.catalog.writer().replace_settings(joined)?;
        }
        Ok(())
    }
}
