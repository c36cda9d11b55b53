//! A place in the tree.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::spelling::{self, InvalidPath, PLACEHOLDER, ROOT};

/// Under `root.sgN`, this many nodes come before those that are the values of labels.
pub(super) const NODES_BEFORE_LABELS: usize = 2;

/// A series or a branch, such as `root.plant.pump1.temp`. Equal paths have equal text, and the order is by nodes.
///
/// ```
/// let path: annal_model::TreePath = "root.`plant`.`FIC-101.PV`".parse()?;
/// assert_eq!(path.as_str(), "root.plant.`FIC-101.PV`");
/// assert_eq!(path.leaf().unwrap().name(), "FIC-101.PV");
/// # Ok::<(), annal_model::InvalidPath>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TreePath {
    text: String,
    depth: usize,
    is_labelled: bool,
}

/// One level of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node<'a> {
    /// A name, without its backquotes.
    Name(Cow<'a, str>),
    /// Under `root.sgN.metric`: the series lacks the label of this position. Spelled `ph`.
    Absent,
}

impl Node<'_> {
    /// Its name, which for an absent label is `ph`.
    pub fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Absent => PLACEHOLDER,
        }
    }
}

impl<'a> From<&'a str> for Node<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name.into())
    }
}

impl TreePath {
    /// The path `root`.
    pub fn root() -> Self {
        Self { text: ROOT.to_owned(), depth: 0, is_labelled: false }
    }

    /// The one spelling of this path.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How many nodes follow `root`.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Whether it is `root.sgN` or under it, where the labelled series are.
    pub fn is_labelled(&self) -> bool {
        self.is_labelled
    }

    /// Whether it is where no point can be: under `root.sgN` or `root.system_p`.
    pub fn is_computed(&self) -> bool {
        self.is_labelled || self.nodes().next().is_some_and(|first| first.name() == "system_p")
    }

    /// Goes one level down.
    pub fn push<'a>(&mut self, node: impl Into<Node<'a>>) {
        let node = node.into();
        self.text.push('.');
        if self.is_label_at(self.depth) && matches!(&node, Node::Name(name) if name == PLACEHOLDER) {
            spelling::put_quoted(PLACEHOLDER, &mut self.text);
        } else {
            spelling::put_name(node.name(), &mut self.text);
        }
        if self.depth == 0 {
            let number = node.name().strip_prefix("sg").unwrap_or_default();
            self.is_labelled = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
        }
        self.depth += 1;
    }

    /// The path one level down.
    pub fn child<'a>(&self, node: impl Into<Node<'a>>) -> Self {
        let mut child = self.clone();
        child.push(node);
        child
    }

    /// The path one level up, unless this is the root.
    pub fn parent(&self) -> Option<Self> {
        let depth = self.depth.checked_sub(1)?;
        Some(match self.split_bare_leaf() {
            Some((text, _)) => Self { text: text.into(), depth, is_labelled: self.is_labelled && depth > 0 },
            None => self.nodes().take(depth).collect(),
        })
    }

    /// The nodes after `root`.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let mut rest = &self.text[ROOT.len()..];
        (0..self.depth).map(move |index| {
            rest = &rest[1..];
            let is_quoted = rest.starts_with('`');
            let name = if is_quoted {
                spelling::take_name(&mut rest).expect("a path closes its backquotes")
            } else {
                let name;
                (name, rest) =
                    rest.split_at(rest.bytes().position(|byte| byte == b'.').unwrap_or(rest.len()));
                name.into()
            };
            self.node_at(index, name, is_quoted)
        })
    }

    /// The last node, unless this is the root.
    pub fn leaf(&self) -> Option<Node<'_>> {
        match self.split_bare_leaf() {
            Some((_, name)) => Some(self.node_at(self.depth - 1, name.into(), false)),
            None => self.nodes().last(),
        }
    }

    /// A last node without backquotes can be found from the end.
    fn split_bare_leaf(&self) -> Option<(&str, &str)> {
        self.text.rsplit_once('.').filter(|(_, leaf)| !leaf.ends_with('`'))
    }

    /// Whether it is `branch` or under it.
    pub fn starts_with(&self, branch: &Self) -> bool {
        self.text.strip_prefix(&branch.text).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub(super) fn is_label_at(&self, index: usize) -> bool {
        self.is_labelled && index >= NODES_BEFORE_LABELS
    }

    fn node_at<'a>(&self, index: usize, name: Cow<'a, str>, is_quoted: bool) -> Node<'a> {
        if self.is_label_at(index) && !is_quoted && name == PLACEHOLDER {
            Node::Absent
        } else {
            Node::Name(name)
        }
    }
}

impl FromStr for TreePath {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let mut path = Self::root();
        path.text.reserve(text.len());
        for node in spelling::read(text)? {
            if !node.after_stars.is_empty() {
                return Err(InvalidPath::new(text, "it must name one series or branch, without a wildcard"));
            }
            path.push(path.node_at(path.depth, node.start, node.is_quoted));
        }
        Ok(path)
    }
}

/// From the nodes after `root`.
impl<'a, N: Into<Node<'a>>> FromIterator<N> for TreePath {
    fn from_iter<I: IntoIterator<Item = N>>(nodes: I) -> Self {
        let mut path = Self::root();
        nodes.into_iter().for_each(|node| path.push(node));
        path
    }
}

impl Ord for TreePath {
    fn cmp(&self, other: &Self) -> Ordering {
        // The dot sorts before every bare character.
        if !self.text.contains('`') && !other.text.contains('`') {
            return self.text.cmp(&other.text);
        }
        let by_node =
            |(a, b): (Node, Node)| (a.name(), a != Node::Absent).cmp(&(b.name(), b != Node::Absent));
        let mut orders = self.nodes().zip(other.nodes()).map(by_node);
        orders.find(|order| order.is_ne()).unwrap_or(self.depth.cmp(&other.depth))
    }
}

impl PartialOrd for TreePath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
