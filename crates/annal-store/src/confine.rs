//! Handles on a store that see and create only some series.
//!
//! Invariants:
//! - An id leaves a handle only through [`Store::catalog`] or [`Store::resolve`], which both check it. Since
//!   nobody else can make an id, the calls that take one need no check of their own.
//! - A confined handle hashes names with a key of its own. The name cache therefore gives it only ids that were
//!   checked when they went in, and a hit costs no more than for any other handle.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use annal_model::{Labels, METRIC_NAME, MetricMetadata, PathPattern, Selector, TreePath};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::catalog::CatalogView;
use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::{IdSet, SeriesId};
use crate::names::NameHasher;
use crate::shared::Shared;
use crate::store::Store;

/// Up to this many new series are tested one by one. After more, the indexes are asked again.
const FEW_NEW_SERIES: u64 = 4096;
/// What a metric family's name may be followed by in the names of its series.
const FAMILY_SUFFIXES: [&str; 9] =
    ["", "_total", "_bucket", "_sum", "_count", "_created", "_info", "_gsum", "_gcount"];

/// The series that are in any of some branches, or pass any of some selectors. By default, none.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// Each allows the points at and under it, and no series that is named by labels.
    pub branches: Vec<TreePath>,
    /// Each after the text that it was read from.
    pub selectors: Vec<(String, Selector)>,
}

/// The same for two that were read from the same texts, and only for those.
impl fmt::Display for Confinement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let branches = self.branches.iter().map(TreePath::as_str);
        out.debug_list().entries(branches.chain(self.selectors.iter().map(|it| &*it.0))).finish()
    }
}

pub(crate) struct Confined {
    to: Confinement,
    pub hasher: NameHasher,
    members: Mutex<Option<Members>>,
}

struct Members {
    ids: Arc<IdSet>,
    /// The revision of the names, and the first id, that `ids` does not know of.
    revision: u64,
    next_id: SeriesId,
}

impl Confined {
    /// Whether the series with these encoded labels is allowed.
    pub fn allows(&self, labels: &str) -> bool {
        self.selectors().any(|selector| selector.matches_encoded(labels))
            || (!self.to.branches.is_empty() && TreePath::of_point(labels).is_some_and(|it| self.covers(&it)))
    }

    fn covers(&self, path: &TreePath) -> bool {
        self.to.branches.iter().any(|branch| path.starts_with(branch))
    }

    fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.to.selectors.iter().map(|(_, selector)| selector)
    }

    fn members(&self, shared: &Shared) -> Result<Arc<IdSet>> {
        let mut members = self.members.lock();
        let (revision, next_id) = (shared.names.revision(), shared.catalog.next_id());
        let view = shared.catalog.view();
        let is_near =
            |known: &Members| known.revision == revision && next_id.0 - known.next_id.0 <= FEW_NEW_SERIES;
        let ids = if let Some(Members { mut ids, next_id: first_new, .. }) = members.take().filter(is_near) {
            let mut reader = view.label_reader(Access::Cached);
            for id in first_new.0..next_id.0 {
                if reader.read(SeriesId(id), |labels| self.allows(labels))? == Some(true) {
                    Arc::make_mut(&mut ids).insert(id);
                }
            }
            ids
        } else {
            let passing = view.select(&Vec::from_iter(self.selectors().cloned()))?;
            Arc::new(passing | view.points_in(&self.to.branches)?)
        };
        Ok(members.insert(Members { ids, revision, next_id }).ids.clone())
    }

    /// Whether a series of this metric family could be allowed.
    fn may_have_family(&self, family: &str) -> bool {
        let fits = |selector: &Selector, metric: &str| {
            selector.0.iter().all(|matcher| matcher.name() != METRIC_NAME || matcher.matches(metric))
        };
        metrics_of(family).any(|metric| self.selectors().any(|selector| fits(selector, &metric)))
    }
}

fn metrics_of(family: &str) -> impl Iterator<Item = String> {
    FAMILY_SUFFIXES.into_iter().map(move |suffix| format!("{family}{suffix}"))
}

impl Store {
    /// A handle to which other series do not exist, and which cannot create them. It is meant to be kept and cloned.
    /// Calls that concern the whole store, such as [`Self::flush`] and [`Self::stats`], are not affected.
    ///
    /// ```
    /// use annal_store::{Confinement, Scope, Store};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// let store = Store::open(folder.path(), Default::default())?;
    /// store.series_at(&"root.south.temp".parse()?)?;
    /// let north = store.confined(Confinement { branches: vec!["root.north".parse()?], selectors: vec![] });
    /// north.series_at(&"root.north.temp".parse()?)?;
    /// assert!(north.series_at(&"root.south.temp".parse()?).is_err());
    /// assert_eq!([store.count(&Scope::all())?, north.count(&Scope::all())?], [2, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If this handle is confined already.
    pub fn confined(&self, to: Confinement) -> Self {
        assert!(self.confined.is_none(), "a confined handle cannot make another");
        // Equal confinements share their names in the cache.
        let hasher = NameHasher::new(xxh3_64_with_seed(to.to_string().as_bytes(), self.shared.options.seed));
        let mut handle = self.clone();
        handle.confined = Some(Arc::new(Confined { to, hasher, members: Mutex::default() }));
        handle
    }

    /// What this handle is confined to, if it is.
    pub fn confinement(&self) -> Option<&Confinement> {
        self.confined.as_ref().map(|confined| &confined.to)
    }

    /// Fails unless every series that `pattern` can ever match is allowed. That is needed for whatever also
    /// reaches the series that come later.
    pub fn check_covers(&self, pattern: &PathPattern) -> Result<()> {
        let is_above = |branch| pattern.steps().starts_with(PathPattern::from(branch).steps());
        match self.confinement() {
            Some(to) if !to.branches.iter().any(is_above) => Err(Error::Forbidden(pattern.to_string())),
            _ => Ok(()),
        }
    }

    /// Whether `branch` lies in or above one that this handle is confined to.
    pub fn overlaps(&self, branch: &TreePath) -> bool {
        let overlaps = |own: &TreePath| own.starts_with(branch) || branch.starts_with(own);
        self.confinement().is_none_or(|to| to.branches.iter().any(overlaps))
    }

    /// Whether a series with these labels is allowed.
    pub fn allows(&self, labels: &Labels) -> bool {
        self.confined.as_ref().is_none_or(|confined| confined.allows(labels.encoded()))
    }

    /// The catalog, as this handle may see it.
    pub(crate) fn catalog(&self) -> Result<Arc<CatalogView>> {
        self.narrowed(self.shared.catalog.view())
    }

    pub(crate) fn narrowed(&self, view: Arc<CatalogView>) -> Result<Arc<CatalogView>> {
        let Some(confined) = &self.confined else { return Ok(view) };
        Ok(Arc::new(view.showing_only(confined.members(&self.shared)?)))
    }

    /// Adds the descriptions that are new. They become durable with the next [`Self::write`], which may be of an
    /// empty batch. A confined handle leaves out the metrics of which it cannot have a series.
    pub fn describe_metrics(&self, descriptions: &[MetricMetadata<&str>]) -> Result<()> {
        self.shared.wait_for_room_in_catalog()?;
        let Some(confined) = &self.confined else {
            return self.shared.catalog.writer().describe(descriptions);
        };
        let own: Vec<_> =
            descriptions.iter().filter(|it| confined.may_have_family(it.metric)).cloned().collect();
        self.shared.catalog.writer().describe(&own)
    }

    /// Every description given of one metric family, or of all, sorted. A confined handle must have a series of it.
    pub fn metadata(&self, metric: Option<&str>) -> Result<Vec<MetricMetadata>> {
        let view = self.catalog()?;
        let mut all = view.metadata(metric)?;
        if let Some(members) = view.only().filter(|_| !all.is_empty()) {
            let mut own = HashSet::default();
            view.visit_labels(Some(METRIC_NAME), |_, metric, holders| {
                own.extend((!holders.all()?.is_disjoint(members)).then(|| metric.to_owned()));
                Ok(Continue(()))
            })?;
            all.retain(|description| metrics_of(&description.metric).any(|metric| own.contains(&metric)));
        }
        Ok(all)
    }

    /// Every metric that has had a series under `root.sgN`, in order, with its [label positions](Self::label_positions).
    /// A confined handle gets the metrics of its own series, and an empty name for each label that none of those has.
    pub fn position_tables(&self) -> Result<Vec<(String, Vec<String>)>> {
        let view = self.catalog()?;
        let mut tables = view.position_tables("")?;
        let Some(members) = view.only() else { return Ok(tables) };
        let (mut reader, mut own) = (view.label_reader(Access::Cached), HashMap::<_, BTreeSet<_>>::default());
        let roster = view.roster(members)?;
        for id in roster.defined - roster.points {
            let Some(labels) = reader.read(SeriesId(id), Labels::from_encoded)? else { continue };
            let names = own.entry(labels.metric().unwrap_or_default().to_owned()).or_default();
            names.extend(labels.iter().map(|label| label.0.to_owned()));
        }
        tables.retain_mut(|(metric, positions)| {
            let Some(names) = own.get(metric) else { return false };
            positions.iter_mut().filter(|name| !names.contains(*name)).for_each(String::clear);
            true
        });
        Ok(tables)
    }
}
