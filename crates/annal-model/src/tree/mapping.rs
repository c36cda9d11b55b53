//! The one-to-one mapping between a series' labels and its path.
//!
//! A *point* is named by its path, and has the labels `leaf{path="parent"}`. Any other series is named by its
//! labels, and lies at `root.sgN.metric`, followed by its labels' values in the order of that metric's positions.

use super::path::{NODES_BEFORE_LABELS, Node, TreePath};
use crate::{Labels, METRIC_NAME};

/// The label that holds a point's parent.
pub const PATH_LABEL: &str = "path";

/// Why no series can have some path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Unwritable {
    #[error("a series needs a name after \"root\", and no node of it may be empty")]
    Unnamed,
    #[error("root.system_p is computed, and cannot be written")]
    System,
    #[error(
        "root.sgN is reserved for series that are named by labels, and {0}; \
         give a point another first node, such as root.plant"
    )]
    Reserved(String),
}

impl TreePath {
    /// The labels of the point at this path, if one can be there.
    pub fn point_labels(&self) -> Option<Labels> {
        let (parent, leaf) = (self.parent()?, self.leaf()?);
        self.can_be_point().then(|| Labels::from([(METRIC_NAME, leaf.name()), (PATH_LABEL, parent.as_str())]))
    }

    /// The path of the point with these [encoded](Labels::encoded) labels, if they are a point's.
    pub fn of_point(labels: &str) -> Option<Self> {
        let mut labels = Labels::decode(labels);
        let (Some((METRIC_NAME, leaf)), Some((PATH_LABEL, parent)), None) =
            (labels.next(), labels.next(), labels.next())
        else {
            return None;
        };
        // Two spellings of one parent would be two series with one path.
        let mut path = parent.parse::<Self>().ok().filter(|path| path.as_str() == parent)?;
        path.push(leaf);
        path.can_be_point().then_some(path)
    }

    /// `root.sgN.metric`, under which a metric's series are.
    pub fn of_metric(metric: &str, storage_groups: u32) -> Self {
        // Java's `String.hashCode`.
        let hash =
            metric.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        let group = i64::from(hash).rem_euclid(storage_groups.into());
        [&format!("sg{group}"), metric].into_iter().collect()
    }

    /// The path of a series of the metric at this path, given the position and value of each other label.
    pub fn with_labels(&self, labels: &mut [(usize, &str)]) -> Self {
        labels.sort_unstable();
        let mut path = self.clone();
        for &(position, value) in &*labels {
            while path.depth() < NODES_BEFORE_LABELS + position {
                path.push(Node::Absent);
            }
            path.push(value);
        }
        path
    }

    /// The metric whose series lie here, if this is `root.sgN.metric` or under it.
    pub fn metric(&self) -> Option<String> {
        self.nodes().nth(1).filter(|_| self.is_labelled()).map(|node| node.name().to_owned())
    }

    /// The labels of the series at this path. `positions` are the label names of its [metric](Self::metric), if any.
    pub fn labels(&self, positions: &[String], storage_groups: u32) -> Result<Labels, Unwritable> {
        if !self.is_labelled() {
            return self.point_labels().ok_or(if self.is_computed() {
                Unwritable::System
            } else {
                Unwritable::Unnamed
            });
        }
        let refuse = |cause: String| Err(Unwritable::Reserved(cause));
        let Some(metric) = self.metric() else { return refuse("this path names no metric".to_owned()) };
        let home = Self::of_metric(&metric, storage_groups);
        let values: Vec<_> = self.nodes().skip(NODES_BEFORE_LABELS).collect();
        if !self.starts_with(&home) {
            return refuse(format!("the metric {metric:?} would lie at {home}"));
        } else if values.len() > positions.len() {
            return refuse(format!("the metric {metric:?} has only {} label names so far", positions.len()));
        } else if values.last() == Some(&Node::Absent) || values.iter().any(|value| value.name().is_empty()) {
            return refuse("no path there ends in ph or has an empty node".to_owned());
        }
        let present = positions.iter().zip(&values).filter(|(_, value)| **value != Node::Absent);
        let pairs =
            present.map(|(name, value)| (name.as_str(), value.name())).chain([(METRIC_NAME, &*metric)]);
        let labels = Labels::new(pairs).expect("a metric's label names are distinct");
        match Self::of_point(labels.encoded()) {
            Some(point) => refuse(format!("these labels are those of the point {point}")),
            None if labels.is_empty() => Err(Unwritable::Unnamed),
            None => Ok(labels),
        }
    }

    fn can_be_point(&self) -> bool {
        !self.is_computed() && self.nodes().all(|node| !node.name().is_empty())
    }
}
