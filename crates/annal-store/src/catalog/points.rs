//! Finds points, the series that are named by path, in the catalog's sorted index of their paths.

use std::collections::BTreeMap;

use annal_codec::Malformed;

use annal_model::{METRIC_NAME, Node, PathPattern, Selector, Step, TreePath};

use super::keys::{self, NODE_END};
use super::recent::Recent;
use super::table::Cursor;
use super::view::{CatalogView, Part, logged_entry_invalid};
use crate::error::Result;
use crate::file::Access;
use crate::ids::{IdSet, SeriesId, first_stored_id};

/// Up to this many series with one name are quicker to test than a branch of unknown size is to scan.
const FEW_NAMESAKES: u64 = 1024;
/// A wildcard's nodes are listed so many at a time, since the first few may be all that is wanted.
const NODES_A_PAGE: usize = 256;

/// The paths that one part of the catalog defines.
struct Index<'a> {
    keys: Keys<'a>,
    voided: &'a IdSet,
    only: Option<&'a IdSet>,
}

enum Keys<'a> {
    Table(Cursor<'a>),
    Recent(&'a Recent),
}

/// Whether a node is a series, and whether it has nodes under it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Role {
    pub is_series: bool,
    pub has_children: bool,
}

impl Index<'_> {
    /// Visits the points from `start` on whose keys begin with `prefix`, for as long as `visit` gives true.
    fn scan(
        &mut self,
        start: &[u8],
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], SeriesId) -> Result<bool, Malformed>,
    ) -> Result<()> {
        let mut step = |key: &[u8], value: &[u8]| {
            if !key.starts_with(prefix) {
                return Ok(false);
            }
            let id = first_stored_id(value)?;
            let is_hidden = self.voided.contains(id) || self.only.is_some_and(|only| !only.contains(id));
            if is_hidden { Ok(true) } else { visit(key, SeriesId(id)) }
        };
        match &mut self.keys {
            Keys::Table(cursor) => {
                cursor.seek(start)?;
                while let Some((key, value)) = cursor.entry()
                    && step(key, value).map_err(|cause| cursor.damage(cause))?
                {
                    cursor.advance()?;
                }
            }
            Keys::Recent(recent) => {
                for (key, value) in recent.entries_from(start) {
                    if !step(key, value).map_err(logged_entry_invalid)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The nodes under the branch with this key whose names begin with `name_start`, up to `most` of them.
    /// Skips what lies under them, and the names before `first`.
    fn children(
        &mut self,
        branch: &[u8],
        name_start: &str,
        first: &str,
        most: usize,
    ) -> Result<Vec<(String, Role)>> {
        let (mut prefix, mut start) = (branch.to_vec(), branch.to_vec());
        keys::put_node_start(&mut prefix, name_start);
        keys::put_node_start(&mut start, first.max(name_start));
        let mut children = Vec::<(String, Role)>::new();
        loop {
            let mut resume = None;
            self.scan(&start, &prefix, |key, _| {
                let below = &key[branch.len()..];
                let Some(end) = below.iter().position(|&byte| byte == NODE_END) else { return Ok(true) };
                let name = keys::read_node(&below[..end])?;
                if children.last().is_none_or(|last| last.0 != name) {
                    children.push((name, Role::default()));
                }
                let role = &mut children.last_mut().expect("one was just added").1;
                if end + 1 == below.len() {
                    role.is_series = true;
                } else {
                    role.has_children = true;
                    resume = Some([&key[..branch.len() + end], &[NODE_END + 1]].concat());
                }
                Ok(resume.is_none() && children.len() < most)
            })?;
            let Some(next) = resume.filter(|_| children.len() < most) else { return Ok(children) };
            start = next;
        }
    }

    /// Adds the points that match, in order, until there are as many as are wanted.
    fn find(&mut self, pattern: &PathPattern, found: &mut Found<'_>) -> Result<()> {
        let (steps, enough) = (pattern.steps(), found.enough());
        let mut branches = vec![(TreePath::root(), String::new())];
        while let Some((mut path, first_child)) = branches.pop().filter(|_| found.series.len() < enough) {
            while let Some(name) = steps.get(path.depth()).and_then(Step::name) {
                path.push(name);
            }
            let key = keys::point(&path);
            match steps.get(path.depth()) {
                None => self.scan(&key, &key, |other, id| {
                    if other == key {
                        found.add(path.clone(), id);
                    }
                    Ok(false)
                })?,
                Some(Step::Many) => {
                    let matches_all = path.depth() + 1 == steps.len();
                    let mut leaf = Vec::new();
                    steps.last().and_then(Step::name).inspect(|name| keys::put_node(&mut leaf, name));
                    self.scan(&key, &key, |below, id| {
                        if below.len() == key.len() || !below.ends_with(&leaf) {
                            return Ok(true);
                        }
                        let below = keys::read_nodes(&path, &below[key.len()..])?;
                        Ok(!(matches_all || pattern.matches(&below))
                            || found.add(below, id) && found.series.len() < enough)
                    })?;
                }
                Some(step) => {
                    let is_last = path.depth() + 1 == steps.len();
                    let mut children = self.children(&key, step.prefix(), &first_child, NODES_A_PAGE)?;
                    if children.len() == NODES_A_PAGE {
                        branches.extend(children.pop().map(|(next, _)| (path.clone(), next)));
                    }
                    for (name, role) in children.into_iter().rev() {
                        let node = Node::from(&*name);
                        if (if is_last { role.is_series } else { role.has_children })
                            && step.matches(&node, false)
                        {
                            branches.push((path.child(node), String::new()));
                        }
                    }
                }
            }
            found.check()?;
        }
        Ok(())
    }
}

/// Gathers series up to a limit.
pub(crate) struct Found<'a> {
    pub series: &'a mut Vec<(TreePath, SeriesId)>,
    pub limit: usize,
    /// Only so many are wanted, from the start of the order of paths.
    pub wanted: usize,
}

impl Found<'_> {
    /// How many series there are when a search that starts now, and goes in order of path, may stop.
    pub fn enough(&self) -> usize {
        self.series.len().saturating_add(self.wanted)
    }

    /// Returns whether there is room for more.
    pub fn add(&mut self, path: TreePath, id: SeriesId) -> bool {
        self.series.push((path, id));
        self.series.len() <= self.limit
    }

    pub fn check(&self) -> Result<()> {
        if self.series.len() <= self.limit {
            return Ok(());
        }
        Err(crate::Error::Invalid(format!(
            "more than {} series match, which is the limit at this memory setting; ask for fewer at a time",
            self.limit
        )))
    }
}

impl CatalogView {
    fn each_index(&self, mut visit: impl FnMut(Index<'_>) -> Result<()>) -> Result<()> {
        let only = self.only();
        self.each_part(|part, roster, voided| match part {
            _ if roster.points.is_empty() => Ok(()),
            Part::Table(table) => {
                visit(Index { keys: Keys::Table(table.cursor(Access::Cached)?), voided, only })
            }
            Part::Recent(recent) => visit(Index { keys: Keys::Recent(recent), voided, only }),
        })
    }

    /// Adds the points that match.
    pub fn find_points(&self, pattern: &PathPattern, found: &mut Found<'_>) -> Result<()> {
        let steps = pattern.steps();
        if let Some(leaf) = steps.last().and_then(Step::name).filter(|_| steps.contains(&Step::Many)) {
            let namesakes = self.roster(&self.select(&[Selector::equal(METRIC_NAME, leaf)])?)?.points;
            if namesakes.len() <= FEW_NAMESAKES {
                return self.visit_paths(&namesakes, 1, |path, id| {
                    if pattern.matches(&path) {
                        found.add(path, id);
                    }
                    found.check()
                });
            }
        }
        self.each_index(|mut index| index.find(pattern, found))
    }

    /// The points at and under these branches.
    pub fn points_in(&self, branches: &[TreePath]) -> Result<IdSet> {
        let mut ids = IdSet::new();
        for key in branches.iter().map(keys::point) {
            self.each_index(|mut index| {
                index.scan(&key, &key, |_, id| {
                    ids.insert(id.0);
                    Ok(true)
                })
            })?;
        }
        Ok(ids)
    }

    /// Whether a point is among the first `most` nodes just under `branch`.
    pub fn starts_with_points(&self, branch: &TreePath, most: usize) -> Result<bool> {
        let (key, mut is_found) = (keys::point(branch), false);
        self.each_index(|mut index| {
            is_found = is_found || index.children(&key, "", "", most)?.iter().any(|(_, role)| role.is_series);
            Ok(())
        })?;
        Ok(is_found)
    }

    /// The nodes just under `branch` that are points, or have points under them.
    pub fn point_children(&self, branch: &TreePath) -> Result<BTreeMap<TreePath, Role>> {
        let (key, mut children) = (keys::point(branch), BTreeMap::<TreePath, Role>::new());
        self.each_index(|mut index| {
            for (name, role) in index.children(&key, "", "", usize::MAX)? {
                let known = children.entry(branch.child(&*name)).or_default();
                known.is_series |= role.is_series;
                known.has_children |= role.has_children;
            }
            Ok(())
        })?;
        Ok(children)
    }
}
