//! Sorts series into groups that are kept equally long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use annal_model::{Labels, Node, PathPattern, Step, Timestamp, TreePath};
use parking_lot::Mutex;

use super::{Keep, Retention, Rule, Target, lost};
use crate::catalog::CatalogView;
use crate::error::Result;
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, Track};

/// Up to this many series are quicker to test one by one than the index is to ask.
const FEW_SERIES: u64 = 2048;

/// The rules of one moment, and what they have been found to say of each series.
#[derive(Default)]
pub(crate) struct Policy {
    pub given: Retention,
    /// The given ones, and then the stored ones.
    pub(super) rules: Vec<Rule>,
    /// Of the rules and the default, ascending. With none, nothing expires.
    pub lengths: Vec<Duration>,
    /// When the rules last changed.
    pub changed: Option<Timestamp>,
    /// Whether rules were [lost], so that nothing expires.
    pub(super) is_suspended: bool,
    storage_groups: u32,
    groups: Mutex<Option<Arc<Groups>>>,
}

#[derive(Clone)]
pub(crate) struct Groups {
    default: Keep,
    /// The series whose rule differs from the default.
    ruled: BTreeMap<Keep, IdSet>,
    /// Series from this id on are too new to have been sorted, or to have expired.
    end: u64,
}

impl Policy {
    pub(super) fn new(given: Retention, stored: Vec<Rule>, storage_groups: u32) -> Self {
        let is_suspended = lost::suspends(&stored);
        let rules = [given.rules.clone(), stored].concat();
        let keeps = rules.iter().map(|rule| rule.keep).chain([given.default]);
        let mut lengths: Vec<_> = keeps.filter_map(Keep::length).filter(|_| !is_suspended).collect();
        lengths.sort();
        lengths.dedup();
        Self { given, rules, lengths, changed: None, is_suspended, storage_groups, groups: Mutex::default() }
    }

    pub(super) fn with(&self, given: Retention, stored: Vec<Rule>) -> Self {
        Self { changed: self.changed, ..Self::new(given, stored, self.storage_groups) }
    }

    pub(super) fn stored(&self) -> &[Rule] {
        &self.rules[self.given.rules.len()..]
    }

    /// Under a quota, files stay small enough to make room in small steps.
    pub fn file_limit_bytes(&self) -> u64 {
        self.given.quota.map_or(u64::MAX, |quota| quota.bytes / 16)
    }

    /// The most time that a file of the shortest retention should span.
    pub fn shortest_file_span(&self) -> Duration {
        self.lengths.first().map_or(Duration::MAX, |&length| length / 8)
    }

    /// The groups, with every series of `catalog` in one.
    pub fn groups(&self, catalog: &CatalogView) -> Result<Arc<Groups>> {
        let (mut groups, end) = (self.groups.lock(), SeriesId::FIRST.0 + catalog.series_count());
        let has_rules = !self.rules.is_empty() && !self.lengths.is_empty();
        let groups = groups.get_or_insert_with(|| {
            let end = if has_rules { SeriesId::FIRST.0 } else { u64::MAX };
            let default = if self.is_suspended { Keep::Forever } else { self.given.default };
            Arc::new(Groups { default, ruled: BTreeMap::new(), end })
        });
        if groups.end < end {
            let mut new = IdSet::new();
            new.insert_range(groups.end..end);
            // A rule for its path may keep a series that has none yet.
            let has_paths = self.rules.iter().any(|rule| matches!(rule.target, Target::Path(_)));
            let unplaced = if has_paths { catalog.unplaced_series()? & &new } else { IdSet::new() };
            let mut decided = self.decide(&self.matches(catalog, &(new - &unplaced))?);
            decided.extend((!unplaced.is_empty()).then_some((Keep::Forever, unplaced)));
            let groups = Arc::make_mut(groups);
            for (keep, series) in decided.into_iter().filter(|(keep, _)| *keep != self.given.default) {
                *groups.ruled.entry(keep).or_default() |= series;
            }
            groups.end = end;
        }
        Ok(groups.clone())
    }

    /// `labels` is called only if a rule needs them.
    pub(super) fn keep_at(&self, path: &TreePath, labels: impl Fn() -> Option<Labels>) -> Keep {
        if self.is_suspended {
            return Keep::Forever;
        }
        let known = std::cell::LazyCell::new(labels);
        let matches = self.rules.iter().map(|rule| match &rule.target {
            Target::Path(pattern) => PathTest::new(pattern).passes(path),
            Target::Labels(selector) => known.as_ref().is_some_and(|labels| selector.matches(labels)),
        });
        let sets: Vec<_> = matches.map(|matches| IdSet::from_iter(matches.then_some(0))).collect();
        self.decide(&sets).first().map_or(self.given.default, |&(keep, _)| keep)
    }

    /// How many series `target` matches.
    pub(super) fn count(&self, target: &Target, catalog: &CatalogView) -> Result<u64> {
        let alone =
            self.with(Retention::default(), vec![Rule { target: target.clone(), keep: Keep::Forever }]);
        Ok(alone.matches(catalog, &catalog.roster(&catalog.every_id())?.defined)?[0].len())
    }

    /// For each rule, those of `series` that it matches.
    fn matches(&self, catalog: &CatalogView, series: &IdSet) -> Result<Vec<IdSet>> {
        let (mut sets, mut patterns, mut selectors) =
            (vec![IdSet::new(); self.rules.len()], Vec::new(), Vec::new());
        for (index, rule) in self.rules.iter().enumerate() {
            match &rule.target {
                Target::Path(pattern) if matches!(pattern.steps(), [] | [Step::Many]) => {
                    sets[index] = series.clone()
                }
                Target::Path(pattern) => patterns.push((index, PathTest::new(pattern))),
                Target::Labels(selector) if series.len() <= FEW_SERIES => selectors.push((index, selector)),
                Target::Labels(selector) => {
                    sets[index] = catalog.select(std::slice::from_ref(selector))? & series
                }
            }
        }
        let mut reader = catalog.label_reader(Access::Cached);
        for id in series.iter().take_while(|_| !selectors.is_empty()) {
            reader.read(SeriesId(id), |labels| {
                let passed = selectors.iter().filter(|(_, selector)| selector.matches_encoded(labels));
                passed.for_each(|&(index, _)| _ = sets[index].insert(id));
            })?;
        }
        if !patterns.is_empty() {
            let only_points =
                patterns.iter().all(|(_, test)| test.start.depth() > 0 && !test.start.is_labelled());
            let candidates = if only_points { catalog.roster(series)?.points } else { series.clone() };
            catalog.visit_paths(&candidates, self.storage_groups, |path, id| {
                let passed = patterns.iter().filter(|(_, test)| test.passes(&path));
                passed.for_each(|&(index, ..)| _ = sets[index].insert(id.0));
                Ok(())
            })?;
        }
        Ok(sets)
    }

    /// Gives each series that some rule matches to the rule that counts.
    fn decide(&self, matches: &[IdSet]) -> Vec<(Keep, IdSet)> {
        let mut matching: Vec<_> =
            self.rules.iter().zip(matches).filter(|(_, series)| !series.is_empty()).collect();
        matching.sort_by_key(|(rule, _)| std::cmp::Reverse(rule.keep));
        let (mut taken, mut decided) = (IdSet::new(), Vec::new());
        for &(rule, series) in &matching {
            let mut own = series - &taken;
            for &(other, series) in &matching {
                if !own.is_disjoint(series) && other.target.is_narrower_than(&rule.target) {
                    own -= series;
                }
            }
            taken |= &own;
            decided.extend((!own.is_empty()).then_some((rule.keep, own)));
        }
        decided
    }
}

struct PathTest<'a> {
    pattern: &'a PathPattern,
    /// The branch that holds all that passes, which is quick to test for.
    start: TreePath,
    /// The pattern, if it has no wildcard.
    branch: Option<TreePath>,
}

impl<'a> PathTest<'a> {
    fn new(pattern: &'a PathPattern) -> Self {
        let name =
            |step: &'a Step| if let Step::Name(name) = step { Some(Node::from(name.as_str())) } else { None };
        Self { pattern, start: pattern.steps().iter().map_while(name).collect(), branch: pattern.as_path() }
    }

    fn passes(&self, path: &TreePath) -> bool {
        match &self.branch {
            Some(branch) => path.starts_with(branch),
            None => path.starts_with(&self.start) && self.pattern.matches(path),
        }
    }
}

impl Groups {
    pub fn keep(&self, series: SeriesId) -> Keep {
        let ruled = self.ruled.iter().find(|(_, members)| members.contains(series.0));
        if series.0 >= self.end { Keep::Forever } else { ruled.map_or(self.default, |(&keep, _)| keep) }
    }

    /// The groups that have any of these tracks, each with those.
    pub fn split(&self, tracks: &IdSet) -> impl Iterator<Item = (Keep, IdSet)> + use<> {
        let mut parts: BTreeMap<_, _> =
            self.ruled.iter().map(|(&keep, series)| (keep, tracks & Track::all_of(series))).collect();
        let mut rest = parts.values().fold(tracks.clone(), |rest, part| rest - part);
        if self.end < u64::MAX {
            let mut unsorted = Track::series_of(&rest);
            unsorted.remove_range(..self.end);
            let unsorted = &rest & Track::all_of(&unsorted);
            rest -= &unsorted;
            *parts.entry(Keep::Forever).or_default() |= unsorted;
        }
        *parts.entry(self.default).or_default() |= rest;
        parts.into_iter().filter(|(_, tracks)| !tracks.is_empty())
    }
}
