//! Finds the series that a pattern names: stored ones, by path or by alias, and the table of label positions.

use std::sync::Arc;

use annal_model::{PathPattern, Quality, Samples, Step, Timestamp, TreePath, Value};
use annal_store::{Scope, SeriesId, Store};

use crate::error::Result;
use crate::schema;
use crate::types::DataType;

const SYSTEM: &str = "system_p";
/// In this order, since the adapter that this table comes from reads its columns by place.
const LABEL_INFO: [(&str, DataType); 3] =
    [("metric_name", DataType::Text), ("label_name", DataType::Text), ("label_order", DataType::Int32)];

#[derive(Clone)]
pub(crate) struct Series {
    /// As it was asked for, which may be by its alias.
    pub path: TreePath,
    pub origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Stored(SeriesId),
    Computed(Arc<Samples>, DataType),
}

impl Series {
    pub fn device(&self) -> TreePath {
        self.path.parent().expect("no series is the root")
    }
}

/// The last node of a path that is not the root, as it is spelled there.
pub(crate) fn last_node(path: &TreePath) -> &str {
    &path.as_str()[path.parent().expect("it is not the root").as_str().len() + 1..]
}

/// Whether a pattern asks for `root.system_p` by name, which is the only way to see it.
pub fn is_system(pattern: &PathPattern) -> bool {
    pattern.steps().first().and_then(Step::name) == Some(SYSTEM)
}

/// The series whose own paths match.
pub(crate) fn by_path(store: &Store, pattern: &PathPattern) -> Result<Vec<Series>> {
    first_by_path(store, pattern, usize::MAX)
}

/// The first `wanted` of [`by_path`].
pub(crate) fn first_by_path(store: &Store, pattern: &PathPattern, wanted: usize) -> Result<Vec<Series>> {
    if is_system(pattern) {
        let all = label_info(store)?.into_iter().zip(LABEL_INFO);
        let all = all
            .map(|((path, samples), info)| Series { path, origin: Origin::Computed(samples.into(), info.1) });
        return Ok(all.filter(|series| pattern.matches(&series.path)).take(wanted).collect());
    }
    let paths = store.first_paths(&Scope::Paths(vec![pattern.clone()]), wanted)?;
    Ok(paths.into_iter().map(|(path, id)| Series { path, origin: Origin::Stored(id) }).collect())
}

/// The first `wanted` series that match by path, and if the last node has no wildcard, all that do by alias.
pub(crate) fn by_path_or_alias(store: &Store, pattern: &PathPattern, wanted: usize) -> Result<Vec<Series>> {
    let mut found = first_by_path(store, pattern, wanted)?;
    let aliased = schema::aliased(store, pattern)?;
    found.extend(aliased.into_iter().map(|(path, point)| Series { path, origin: Origin::Stored(point.id) }));
    Ok(found)
}

/// The series under `root.system_p`: a row for each label of each metric, at the milliseconds from 0 on.
/// Positions count from 1.
pub fn label_info(store: &Store) -> Result<[(TreePath, Samples); 3]> {
    let path = |name| [SYSTEM, "label_info", name].into_iter().collect();
    let mut columns = LABEL_INFO.map(|(name, _)| (path(name), Samples::default()));
    for (metric, labels) in store.position_tables()? {
        let metric = Value::Text(metric.into());
        for (order, label) in (1..).zip(labels).filter(|(_, label)| !label.is_empty()) {
            let time = Timestamp::from_millis(columns[0].1.len() as i64).expect("the rows are few");
            let row = [metric.clone(), Value::Text(label.into()), Value::Int(order)];
            columns.iter_mut().zip(row).for_each(|(column, value)| column.1.push(time, value, Quality::GOOD));
        }
    }
    Ok(columns)
}
