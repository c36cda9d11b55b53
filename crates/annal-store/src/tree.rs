//! The store as a tree: finding, browsing, renaming and dropping series, and their settings.

use annal_model::{Labels, PathPattern, Selector, Settings, Step, TimeRange, TreePath};

use crate::batch::Batch;
use crate::catalog::{CatalogView, Found, Role};
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId};
use crate::store::Store;

const MAX_PATH_BYTES: usize = 4096;
/// One rename is one record of the log.
const MAX_RENAMED_BYTES: usize = 256 << 20;

/// Chooses the series that pass any of its members.
#[derive(Clone, Debug)]
pub enum Scope {
    /// By their paths.
    Paths(Vec<PathPattern>),
    /// By their labels.
    Selectors(Vec<Selector>),
}

impl Scope {
    /// Every series.
    pub fn all() -> Self {
        Self::Selectors(vec![Selector::default()])
    }

    /// Whether it chooses this series.
    pub fn contains(&self, point: &Point) -> bool {
        match self {
            Self::Paths(patterns) => patterns.iter().any(|pattern| pattern.matches(&point.path)),
            Self::Selectors(selectors) => selectors.iter().any(|selector| selector.matches(&point.labels)),
        }
    }
}

/// A series with both its names.
#[derive(Clone, Debug)]
pub struct Point {
    /// Its id, which a rename keeps.
    pub id: SeriesId,
    /// Its place in the tree.
    pub path: TreePath,
    /// Its labels.
    pub labels: Labels,
    /// Its settings.
    pub settings: Settings,
}

impl Point {
    /// Whether its last value stays in force. By default, that of a series named by path does.
    pub fn holds(&self) -> bool {
        holds(&self.settings, &self.path)
    }
}

pub(crate) fn holds(settings: &Settings, path: &TreePath) -> bool {
    settings.hold.unwrap_or(!path.is_labelled())
}

/// A node of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    /// Where it is.
    pub path: TreePath,
    /// Whether a series has this path.
    pub is_series: bool,
    /// Whether there are series under it.
    pub has_children: bool,
}

impl Store {
    /// The paths and ids of the series in `scope`, in order of path, whether or not they have samples.
    pub fn paths(&self, scope: &Scope) -> Result<Vec<(TreePath, SeriesId)>> {
        self.paths_in(&*self.catalog()?, scope)
    }

    /// The first `wanted` of [`Self::paths`]. Given patterns, it stops at the last point or metric that it needs.
    pub fn first_paths(&self, scope: &Scope, wanted: usize) -> Result<Vec<(TreePath, SeriesId)>> {
        self.first_paths_in(&*self.catalog()?, scope, wanted)
    }

    /// Like [`Self::paths`], with their labels and settings.
    pub fn points(&self, scope: &Scope) -> Result<Vec<Point>> {
        let view = self.catalog()?;
        describe(&view, self.paths_in(&view, scope)?)
    }

    /// Adds labels and settings to some of what [`Self::paths`] gave, and leaves out what has been dropped since.
    pub fn points_of(&self, paths: Vec<(TreePath, SeriesId)>) -> Result<Vec<Point>> {
        describe(&self.shared.catalog.view(), paths)
    }

    /// Those of these series that are in the catalog, in the order given.
    pub fn points_by_id(&self, series: &[SeriesId]) -> Result<Vec<Point>> {
        let view = self.catalog()?;
        let defined = view.roster(&view.shown(series.iter().map(|id| id.0).collect()))?.defined;
        let mut paths = foldhash::HashMap::default();
        view.visit_paths(&defined, self.storage_groups(), |path, id| {
            paths.insert(id, path);
            Ok(())
        })?;
        describe(&view, series.iter().filter_map(|&id| Some((paths.remove(&id)?, id))).collect())
    }

    /// How many series are in `scope`.
    pub fn count(&self, scope: &Scope) -> Result<u64> {
        Ok(self.ids_in(scope)?.len())
    }

    /// The ids of the series in `scope`, in ascending order.
    pub fn ids(&self, scope: &Scope) -> Result<Vec<SeriesId>> {
        Ok(self.ids_in(scope)?.iter().map(SeriesId).collect())
    }

    pub(crate) fn ids_in(&self, scope: &Scope) -> Result<IdSet> {
        match scope {
            Scope::Selectors(selectors) => self.catalog()?.select(selectors),
            Scope::Paths(patterns) if patterns.iter().any(|pattern| pattern.steps() == [Step::Many]) => {
                self.ids_in(&Scope::all())
            }
            Scope::Paths(_) => Ok(self.paths(scope)?.iter().map(|(_, id)| id.0).collect()),
        }
    }

    fn paths_in(&self, view: &CatalogView, scope: &Scope) -> Result<Vec<(TreePath, SeriesId)>> {
        self.first_paths_in(view, scope, usize::MAX)
    }

    fn first_paths_in(
        &self,
        view: &CatalogView,
        scope: &Scope,
        wanted: usize,
    ) -> Result<Vec<(TreePath, SeriesId)>> {
        let (identity, mut series) = (self.shared.catalog.identity, Vec::new());
        let mut found =
            Found { series: &mut series, limit: self.shared.options.listed_series_limit(), wanted };
        match scope {
            Scope::Paths(patterns) => {
                for pattern in patterns {
                    view.find_points(pattern, &mut found)?;
                    view.find_labelled(pattern, identity, &mut found)?;
                }
            }
            Scope::Selectors(selectors) => {
                view.visit_paths(&view.select(selectors)?, identity.storage_groups, |path, id| {
                    found.add(path, id);
                    found.check()
                })?;
            }
        }
        // Each part of the catalog gave a sorted run, which this sort merges.
        series.sort();
        series.dedup();
        series.truncate(wanted);
        Ok(series)
    }

    /// The nodes just under `branch`, in order.
    pub fn children(&self, branch: &TreePath) -> Result<Vec<Child>> {
        let view = self.catalog()?;
        let mut children = view.point_children(branch)?;
        children.append(&mut view.labelled_children(branch, self.shared.catalog.identity)?);
        let child = |(path, role): (_, Role)| Child {
            path,
            is_series: role.is_series,
            has_children: role.has_children,
        };
        Ok(children.into_iter().map(child).collect())
    }

    /// Whether a series lies just under `branch`, judging by the first few, so that it is quick however many there are.
    pub fn is_device(&self, branch: &TreePath) -> Result<bool> {
        const FEW: usize = 16;
        let view = self.catalog()?;
        match branch.is_labelled() {
            true => view.starts_with_labelled(branch, FEW, self.shared.catalog.identity),
            false => view.starts_with_points(branch, FEW),
        }
    }

    /// The labels that a series at `path` has or would have.
    pub fn labels_at(&self, path: &TreePath) -> Result<Labels> {
        if !path.is_labelled() && path.as_str().len() > MAX_PATH_BYTES {
            return Err(Error::Invalid(format!("a path is longer than the limit of {MAX_PATH_BYTES} bytes")));
        }
        let positions = path.metric().map(|metric| self.label_positions(&metric)).transpose()?;
        let labels = path.labels(&positions.unwrap_or_default(), self.storage_groups());
        match labels {
            Ok(labels) if self.allows(&labels) => Ok(labels),
            // Under root.sgN, the cause would tell of other series' labels.
            Err(cause) if self.confined.is_none() || !path.is_labelled() => {
                Err(Error::Invalid(format!("no series can be at {path}: {cause}")))
            }
            _ => Err(Error::Forbidden(path.to_string())),
        }
    }

    /// The id of the series at `path`, which is created if it is new.
    pub fn series_at(&self, path: &TreePath) -> Result<SeriesId> {
        self.series(&self.labels_at(path)?)
    }

    /// The id of the series at `path`, if there is one.
    pub fn find_series(&self, path: &TreePath) -> Result<Option<SeriesId>> {
        match self.labels_at(path) {
            Ok(labels) => self.shared.catalog.view().find(&labels, self.shared.catalog.identity),
            Err(Error::Invalid(_) | Error::Forbidden(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Durably moves the series at `from` and all under it to `to`, with their samples and settings, and returns
    /// how many there are. No sample is rewritten. Nothing moves if a new path is taken, or if `is_dry_run`.
    pub fn rename(&self, from: &TreePath, to: &TreePath, is_dry_run: bool) -> Result<u64> {
        self.shared.wait_for_room_in_catalog()?;
        let turn = self.shared.journal.turn();
        let (mut writer, identity) = (self.shared.catalog.writer(), self.shared.catalog.identity);
        let itself = PathPattern::from(from);
        let under = itself.steps().iter().cloned().chain([Step::Many]).collect();
        let moving =
            self.paths_in(&*self.narrowed(writer.view.clone())?, &Scope::Paths(vec![itself, under]))?;
        let ids: IdSet = moving.iter().map(|(_, id)| id.0).collect();
        let (mut renames, mut bytes) = (Vec::with_capacity(moving.len()), 0);
        for (path, id) in moving {
            let path = to.nodes().chain(path.nodes().skip(from.depth())).collect();
            let labels = self.labels_at(&path)?;
            if writer.view.find(&labels, identity)?.is_some_and(|holder| !ids.contains(holder.0)) {
                return Err(Error::Taken(path));
            }
            self.shared.check_rename(id, &path, &labels)?;
            bytes += labels.encoded().len();
            renames.push((id, labels));
        }
        renames.sort_by(|a, b| a.1.encoded().cmp(b.1.encoded()));
        // Outside `root.sgN`, an absent label and the value `ph` are spelled alike.
        if let Some(pair) = renames.windows(2).find(|pair| pair[0].1 == pair[1].1) {
            return Err(Error::Invalid(format!("two series would both become {}", pair[0].1)));
        }
        if bytes > MAX_RENAMED_BYTES {
            let limit = MAX_RENAMED_BYTES >> 20;
            return Err(Error::Invalid(format!(
                "the new names are over {limit} MiB; move a branch at a time"
            )));
        }
        if !is_dry_run {
            let renames = renames.iter().map(|(id, labels)| (*id, labels.encoded())).collect();
            self.shared.rename_noted(&mut writer, renames, Vec::new())?;
            self.shared.names.forget(&ids);
            self.shared.retention.forget_groups();
            drop((writer, turn));
            self.write(&Batch::default())?;
        }
        Ok(ids.len())
    }

    /// Durably deletes all that these series have, and takes them out of the catalog. A later write to one
    /// of their names starts a new series.
    pub fn drop_series(&self, series: &[SeriesId]) -> Result<()> {
        self.delete(series, TimeRange::ALL)?;
        let (turn, mut writer) = (self.shared.journal.turn(), self.shared.catalog.writer());
        let ids = writer.view.roster(&series.iter().map(|id| id.0).collect())?.defined;
        self.shared.rename_noted(
            &mut writer,
            ids.iter().map(|id| (SeriesId(id), "")).collect(),
            Vec::new(),
        )?;
        self.shared.names.forget(&ids);
        drop((writer, turn));
        self.write(&Batch::default())
    }

    /// A series' settings.
    pub fn settings(&self, series: SeriesId) -> Result<Settings> {
        self.shared.catalog.view().entry_reader().settings(series)
    }

    /// The settings of many series, quickest in order of id.
    pub fn settings_of(&self, series: impl Iterator<Item = SeriesId>) -> Result<Vec<Settings>> {
        let view = self.shared.catalog.view();
        let mut entries = view.entry_reader();
        series.map(|series| entries.settings(series)).collect()
    }

    /// [Updates](Settings::update) the settings of these series. They become durable with the next
    /// [`Self::write`], which may be of an empty batch.
    pub fn update_settings(&self, changes: &[(SeriesId, Settings)]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.shared.wait_for_room_in_catalog()?;
        let changes = changes.iter().map(|(id, settings)| (*id, settings));
        self.shared.names.forget(&self.shared.catalog.writer().update_settings(changes)?);
        Ok(())
    }

    /// Durably updates the settings of the series that match, returns how many do, and keeps a rule that gives the
    /// same to each that is created later. Of two rules, the one given last wins. Without settings, it ends that rule.
    pub fn set_settings_rule(&self, pattern: &PathPattern, settings: Option<&Settings>) -> Result<u64> {
        self.check_covers(pattern)?;
        self.shared.wait_for_room_in_catalog()?;
        let mut writer = self.shared.catalog.writer();
        let series = self.paths_in(&writer.view, &Scope::Paths(vec![pattern.clone()]))?;
        self.shared.names.forget(&writer.set_rule(pattern, settings, &series)?);
        drop(writer);
        self.write(&Batch::default()).map(|()| series.len() as u64)
    }

    /// The rules that give new series their settings, in the order in which they apply.
    pub fn settings_rules(&self) -> Result<Vec<(PathPattern, Settings)>> {
        let mut rules = self.shared.catalog.view().settings_rules()?;
        for mount in self.shared.mounts.all().iter() {
            let own = mount.shared.catalog.view().settings_rules()?;
            rules.retain(|rule| own.iter().all(|later| later.0 != rule.0));
            rules.extend(own);
        }
        rules.retain(|(pattern, _)| self.check_covers(pattern).is_ok());
        Ok(rules)
    }
}

fn describe(view: &CatalogView, paths: Vec<(TreePath, SeriesId)>) -> Result<Vec<Point>> {
    let (mut reader, mut entries) = (view.label_reader(Access::Cached), view.entry_reader());
    let mut by_id: Vec<_> = paths.into_iter().enumerate().collect();
    by_id.sort_by_key(|(_, (_, id))| *id);
    let mut points = vec![None; by_id.len()];
    for (place, (path, id)) in by_id {
        let labels = match path.point_labels() {
            None => reader.read(id, Labels::from_encoded)?,
            labels => labels,
        };
        let settings = entries.settings(id)?;
        points[place] = labels.map(|labels| Point { id, path, labels, settings });
    }
    Ok(points.into_iter().flatten().collect())
}
