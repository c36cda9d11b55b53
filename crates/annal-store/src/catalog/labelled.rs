//! Finds the series under `root.sgN`. Their paths are not stored: the label index narrows them down, and
//! their labels and their metric's positions give the rest.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use annal_model::{Labels, METRIC_NAME, Matcher, Node, PathPattern, Selector, Step, TreePath};

use super::points::{Found, Role};
use super::positions::Positions;
use super::view::CatalogView;
use super::{Identity, keys};
use crate::error::Result;
use crate::file::Access;
use crate::ids::{IdSet, SeriesId};

/// Up to this many series, reading their labels is quicker than walking a label's values in the index.
const FEW_SERIES: u64 = 2048;

impl CatalogView {
    /// Visits these series, of either kind, with their paths.
    pub fn visit_paths(
        &self,
        series: &IdSet,
        storage_groups: u32,
        mut visit: impl FnMut(TreePath, SeriesId) -> Result<()>,
    ) -> Result<()> {
        let (mut reader, mut entries) = (self.label_reader(Access::Cached), self.entry_reader());
        let (mut positions, mut labels) = (Positions::default(), String::new());
        for id in series.iter().map(SeriesId) {
            // Copied, since finding the positions takes the lock under which recent labels are lent.
            if reader.read(id, |found| found.clone_into(&mut labels))?.is_some() {
                visit(positions.path(&mut entries, &labels, storage_groups)?, id)?;
            }
        }
        Ok(())
    }

    /// Every metric whose name begins with `prefix`, with its label names by position.
    pub fn position_tables(&self, prefix: &str) -> Result<Vec<(String, Vec<String>)>> {
        self.entries(&keys::positions(prefix), |key, value| {
            Ok(Some((keys::text(&key[1..])?.to_owned(), keys::read_positions(value)?)))
        })
    }

    /// The metric's series that are named by labels and pass `matchers`.
    fn labelled(&self, metric: &str, mut matchers: Vec<Matcher>) -> Result<IdSet> {
        matchers.push(Matcher::equal(METRIC_NAME, metric));
        let series = self.select(&[Selector(matchers)])?;
        let points = self.roster(&series)?.points;
        Ok(series - points)
    }

    /// Adds the labelled series that match.
    pub fn find_labelled(
        &self,
        pattern: &PathPattern,
        identity: Identity,
        found: &mut Found<'_>,
    ) -> Result<()> {
        let (steps, groups) = (pattern.steps(), identity.storage_groups);
        let metrics = match steps {
            [first, ..] if first.name().is_some_and(|name| !TreePath::root().child(name).is_labelled()) => {
                return Ok(());
            }
            [Step::Many, ..] => self.position_tables("")?,
            [_, second, ..] => match second.name() {
                Some(metric) => Vec::from_iter(
                    self.entry_reader().label_positions(metric)?.map(|it| (metric.to_owned(), it)),
                ),
                None => self.position_tables(second.prefix())?,
            },
            _ => return Ok(()),
        };
        let mut homes =
            Vec::from_iter(metrics.into_iter().map(|it| (TreePath::of_metric(&it.0, groups), it)));
        homes.sort_unstable();
        let (mut candidates, unplaced, enough) = (IdSet::new(), self.unplaced_series()?, found.enough());
        let sift = |candidates: IdSet, found: &mut Found<'_>| {
            self.visit_paths(&(candidates - &unplaced), groups, |path, id| {
                if pattern.matches(&path) {
                    found.add(path, id);
                }
                found.check()
            })
        };
        for (home, (metric, positions)) in homes {
            for done in home.nodes().fold(vec![0], |reached, node| pattern.advance(&reached, &node, false)) {
                let is_open = done > 0 && steps[done - 1] == Step::Many;
                candidates |= self.candidates(&metric, &positions, &steps[done..], is_open)?;
            }
            // Within a metric, no index has the order of paths.
            if candidates.len() as usize >= enough - found.series.len() {
                sift(std::mem::take(&mut candidates), found)?;
                if found.series.len() >= enough {
                    break;
                }
            }
        }
        sift(candidates, found)
    }

    /// Includes the metric's series whose labels match `steps`. If `is_open`, any nodes may come before those.
    fn candidates(&self, metric: &str, positions: &[String], steps: &[Step], is_open: bool) -> Result<IdSet> {
        if steps.len() > positions.len() {
            return Ok(IdSet::new());
        }
        let fixed = if is_open { 0 } else { steps.iter().take_while(|&step| *step != Step::Many).count() };
        let matchers = steps[..fixed].iter().zip(positions).filter_map(|(step, label)| step.matcher(label));
        let mut matchers: Vec<_> = matchers.collect();
        let mut series = self.labelled(metric, matchers.clone())?;
        if !is_open && fixed == steps.len() && series.len() > FEW_SERIES {
            matchers.extend(positions[fixed..].iter().map(|label| Matcher::equal(label, "")));
            matchers.extend(positions[..fixed].last().map(|label| Matcher::present(label)));
            return self.labelled(metric, matchers);
        }
        for step in steps[fixed..].iter().filter(|step| matches!(step, Step::Name(_) | Step::Glob(_))) {
            let anywhere =
                positions[fixed..].iter().map(|label| Selector(Vec::from_iter(step.matcher(label))));
            if series.len() > FEW_SERIES || (step.name().is_some() && !series.is_empty()) {
                series &= self.select(&anywhere.collect::<Vec<_>>())?;
            }
        }
        Ok(series)
    }

    /// The nodes just under `branch` that are labelled series, or have some under them.
    pub fn labelled_children(
        &self,
        branch: &TreePath,
        identity: Identity,
    ) -> Result<BTreeMap<TreePath, Role>> {
        let (groups, mut children) = (identity.storage_groups, BTreeMap::new());
        if branch.depth() > 0 && !branch.is_labelled() {
            return Ok(children);
        }
        let Some(metric) = branch.metric() else {
            for (metric, _) in self.position_tables("")? {
                let home = TreePath::of_metric(&metric, groups);
                let child: TreePath = home.nodes().take(branch.depth() + 1).collect();
                if home.starts_with(branch) && !children.contains_key(&child) {
                    let count = self.labelled(&metric, Vec::new())?.len();
                    let role = self.role(&child, count, &[], identity)?;
                    children.extend((count > 0).then_some((child, role)));
                }
            }
            return Ok(children);
        };
        let positions = self.entry_reader().label_positions(&metric)?.unwrap_or_default();
        let values: Vec<_> = branch.nodes().skip(2).collect();
        let is_at_home = branch.starts_with(&TreePath::of_metric(&metric, groups));
        let Some(label) = positions.get(values.len()).filter(|_| is_at_home) else { return Ok(children) };
        let series = self.labelled_from(&metric, &values, &positions)?;
        let counts = self.count_by(label, &series)?;
        let without_label = series.len() - counts.values().sum::<u64>();
        for (value, count) in counts {
            let child = branch.child(&*value);
            let role = self.role(&child, count, &positions, identity)?;
            children.insert(child, role);
        }
        // The series without any label from here on is the branch itself, or lies above it.
        let present = values.iter().rposition(|value| *value != Node::Absent).map_or(0, |last| last + 1);
        let ended =
            self.role(&branch.nodes().take(2 + present).collect(), 0, &positions, identity)?.is_series;
        if without_label > ended.into() {
            children.insert(branch.child(Node::Absent), Role { is_series: false, has_children: true });
        }
        Ok(children)
    }

    /// The metric's series whose first labels have these values.
    fn labelled_from(&self, metric: &str, values: &[Node<'_>], positions: &[String]) -> Result<IdSet> {
        let matcher = |(value, label): (&Node, &String)| {
            Matcher::equal(label, if *value == Node::Absent { "" } else { value.name() })
        };
        self.labelled(metric, values.iter().zip(positions).map(matcher).collect())
    }

    /// Whether one of the first `most` series under `branch` is just under it.
    pub fn starts_with_labelled(&self, branch: &TreePath, most: usize, identity: Identity) -> Result<bool> {
        let Some(metric) = branch.metric() else { return Ok(false) };
        let positions = self.entry_reader().label_positions(&metric)?.unwrap_or_default();
        let series = self.labelled_from(&metric, &Vec::from_iter(branch.nodes().skip(2)), &positions)?;
        let mut is_found = false;
        self.visit_paths(&series.iter().take(most).collect(), identity.storage_groups, |path, _| {
            is_found |= path.depth() == branch.depth() + 1 && path.starts_with(branch);
            Ok(())
        })?;
        Ok(is_found)
    }

    /// Of a node that has `count` series at or under it.
    fn role(&self, path: &TreePath, count: u64, positions: &[String], identity: Identity) -> Result<Role> {
        let is_series = match path.labels(positions, identity.storage_groups) {
            Ok(_) if count > 0 && !positions.is_empty() && path.depth() == 2 + positions.len() => true,
            Ok(labels) => self.find(&labels, identity)?.is_some(),
            Err(_) => false,
        };
        Ok(Role { is_series, has_children: count > is_series.into() })
    }

    /// How many of `series` have each value of `label`.
    fn count_by(&self, label: &str, series: &IdSet) -> Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::<String, u64>::new();
        let mut add = |value: &str, count| match counts.get_mut(value) {
            Some(known) => *known += count,
            None => counts.extend((count > 0).then(|| (value.to_owned(), count))),
        };
        if series.len() <= FEW_SERIES {
            let mut reader = self.label_reader(Access::Cached);
            for id in series.iter().map(SeriesId) {
                reader.read(id, |labels| {
                    Labels::decode(labels).filter(|it| it.0 == label).for_each(|it| add(it.1, 1))
                })?;
            }
        } else {
            self.visit_labels(Some(label), |_, value, holders| {
                add(value, series.intersection_len(&holders.all()?));
                Ok(Continue(()))
            })?;
        }
        Ok(counts)
    }
}
