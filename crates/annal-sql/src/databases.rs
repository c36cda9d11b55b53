//! IoTDB's databases, which here only name branches. One is declared, or else it is the shortest start of a
//! series' path that has no declared one under it.

use std::collections::BTreeSet;

use annal_model::{PathPattern, Step, TreePath};
use annal_store::Store;

use crate::error::{Code, Result};
use crate::schema::{self, DECLARING};
use crate::ttl;

const PROPERTY: &str = "iotdb/database/";
const MAX_PATH_BYTES: usize = 1024;

pub(crate) struct Databases {
    declared: BTreeSet<TreePath>,
}

impl Databases {
    pub fn read(store: &Store) -> Result<Self> {
        let names = store.properties(PROPERTY)?;
        let declared = names.iter().map(|(name, _)| name[PROPERTY.len()..].parse());
        let mut declared: BTreeSet<_> = declared.collect::<Result<_, _>>()?;
        declared.retain(|path| store.overlaps(path));
        Ok(Self { declared })
    }

    pub fn declared(&self) -> impl Iterator<Item = &TreePath> {
        self.declared.iter()
    }

    fn lie_under(&self, path: &TreePath) -> bool {
        let next = self.declared.range(path..).next();
        path.depth() == 0 || next.is_some_and(|next| next != path && next.starts_with(path))
    }

    /// The database that `path` is in, unless it is above the databases.
    pub fn of(&self, path: &TreePath) -> Option<TreePath> {
        let (mut start, mut nodes) = (TreePath::root(), path.nodes());
        while self.lie_under(&start) {
            start.push(nodes.next()?);
        }
        Some(start)
    }

    pub fn matching(&self, store: &Store, pattern: &PathPattern) -> Result<Vec<TreePath>> {
        let (mut all, mut branches) = (self.declared.clone(), vec![TreePath::root()]);
        while let Some(branch) = branches.pop() {
            for child in store.children(&branch)? {
                if self.lie_under(&child.path) {
                    branches.push(child.path)
                } else {
                    _ = all.insert(child.path)
                }
            }
        }
        Ok(all.into_iter().filter(|path| pattern.matches(path)).collect())
    }
}

pub(crate) fn create(store: &Store, path: &TreePath) -> Result<()> {
    if path.is_computed() {
        return Err(Code::IllegalPath.because(format!(
            "{path} cannot be a database: root.sgN and root.system_p are reserved for series that are named by \
             labels; use another first node, such as root.plant"
        )));
    } else if path.depth() == 0 || path.as_str().len() > MAX_PATH_BYTES {
        return Err(Code::IllegalPath.because("a database needs a name after \"root\", of 1 KiB at most"));
    }
    store.check_covers(&path.into())?;
    let _declaring = DECLARING.lock();
    let databases = Databases::read(store)?;
    let exists = |cause: String| Err(Code::DatabaseExists.because(cause));
    match databases.of(path) {
        None => exists(format!("there is already a database under {path}")),
        Some(home) if databases.declared.contains(&home) || !store.children(&home)?.is_empty() => {
            exists(format!("{home} has already been created as database"))
        }
        Some(_) => Ok(store.set_property(&format!("{PROPERTY}{path}"), Some("declared"))?),
    }
}

pub(crate) fn drop(store: &Store, patterns: &[PathPattern]) -> Result<()> {
    let (databases, mut doomed) = (Databases::read(store)?, BTreeSet::new());
    for pattern in patterns {
        doomed.extend(databases.matching(store, pattern)?);
    }
    // IoTDB's examples clean up with `DELETE DATABASE root.sg1`, which here holds other people's metrics.
    if let Some(path) = doomed.iter().find(|path| path.is_computed()) {
        return Err(Code::IllegalPath.because(format!(
            "{path} holds series that are named by labels, such as Prometheus's, so nothing was deleted; \
             if those are to go, use DELETE TIMESERIES {path}.**"
        )));
    } else if doomed.is_empty() {
        return Err(Code::NoSuchDatabase.because("no database matches"));
    }
    doomed.iter().try_for_each(|path| store.check_covers(&path.into()))?;
    for path in doomed {
        let itself = PathPattern::from(&path);
        let under = itself.steps().iter().cloned().chain([Step::Many]).collect();
        store.drop_series(&schema::changeable(store, vec![itself, under])?)?;
        ttl::unset_under(store, &path)?;
        store.set_property(&format!("{PROPERTY}{path}"), None)?;
    }
    Ok(())
}
