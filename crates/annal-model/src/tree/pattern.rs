//! Paths with wildcards.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::path::{Node, TreePath};
use super::spelling::{self, InvalidPath, PLACEHOLDER, ROOT};
use crate::{MatchOp, Matcher};

/// Chooses paths. `*` matches one node or part of one, and `**` one node or more.
///
/// ```
/// let pattern: annal_model::PathPattern = "root.plant.**.temp*".parse()?;
/// assert!(pattern.matches(&"root.plant.pump1.temp_in".parse()?));
/// assert!(!pattern.matches(&"root.plant.temp".parse()?));
/// # Ok::<(), annal_model::InvalidPath>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PathPattern(Vec<Step>);

/// What one node of a pattern matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The node with this name.
    Name(String),
    /// A bare `ph`: an absent label where nodes are labels, and elsewhere that name.
    Placeholder,
    /// A name that has these two or more parts in turn, with anything between them.
    Glob(Vec<String>),
    /// `*`
    Any,
    /// `**`
    Many,
}

impl Step {
    /// Whether it matches `node`. `is_label` tells whether that stands under `root.sgN.metric`.
    pub fn matches(&self, node: &Node<'_>, is_label: bool) -> bool {
        match (self, node) {
            (Self::Any | Self::Many, _) | (Self::Placeholder, Node::Absent) => true,
            (_, Node::Absent) => false,
            (Self::Name(wanted), Node::Name(name)) => wanted == name,
            (Self::Placeholder, Node::Name(name)) => !is_label && name == PLACEHOLDER,
            (Self::Glob(parts), Node::Name(name)) => {
                let [start, middle @ .., end] = &parts[..] else { return false };
                let inside = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
                let skip_to = |rest, part: &String| str::split_once(rest, part).map(|halves| halves.1);
                inside.and_then(|inside| middle.iter().try_fold(inside, skip_to)).is_some()
            }
        }
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Placeholder => Some(PLACEHOLDER),
            _ => None,
        }
    }

    /// A condition on `label` that holds wherever this step matches that label's node, unless there is none.
    pub fn matcher(&self, label: &str) -> Option<Matcher> {
        match self {
            Self::Name(value) => Some(Matcher::equal(label, value)),
            Self::Placeholder => Some(Matcher::equal(label, "")),
            Self::Glob(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| regex_syntax::escape(part)).collect();
                Matcher::new(label, MatchOp::Regex, &parts.join(".*")).ok()
            }
            Self::Any | Self::Many => None,
        }
    }

    /// What every name that it matches starts with.
    pub fn prefix(&self) -> &str {
        match self {
            Self::Glob(parts) => parts.first().map_or("", String::as_str),
            _ => self.name().unwrap_or_default(),
        }
    }
}

impl PathPattern {
    /// The steps after `root`.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The one path that it matches, if it has no wildcard.
    pub fn as_path(&self) -> Option<TreePath> {
        let node = |step| match step {
            &Step::Placeholder => Some(Node::Absent),
            _ => step.name().map(Node::from),
        };
        self.0.iter().map(node).collect()
    }

    /// Whether it matches the whole of `path`.
    pub fn matches(&self, path: &TreePath) -> bool {
        let mut reached = vec![0];
        for (index, node) in path.nodes().enumerate() {
            reached = self.advance(&reached, &node, path.is_label_at(index));
        }
        reached.last() == Some(&self.0.len())
    }

    /// Given each number of steps that can have matched so far, in ascending order, gives those after `node`.
    pub fn advance(&self, reached: &[usize], node: &Node<'_>, is_label: bool) -> Vec<usize> {
        let moves = reached.iter().flat_map(|&done| self.moves(done));
        let mut next: Vec<_> =
            moves.filter(|(step, _)| step.matches(node, is_label)).map(|it| it.1).collect();
        next.dedup();
        next
    }

    /// The steps that can match the next node once `done` have matched, each with how many have matched then.
    fn moves(&self, done: usize) -> impl Iterator<Item = (&Step, usize)> {
        let repeat = self.0[..done].last().filter(|&step| *step == Step::Many).map(|step| (step, done));
        repeat.into_iter().chain(self.0.get(done).map(|step| (step, done + 1)))
    }
}

impl FromStr for PathPattern {
    type Err = InvalidPath;

    fn from_str(text: &str) -> Result<Self, InvalidPath> {
        let steps = spelling::read(text)?.into_iter().map(|node| {
            let only_stars = node.start.is_empty() && node.after_stars.iter().all(|part| part.is_empty());
            match node.after_stars.len() {
                0 if !node.is_quoted && node.start == PLACEHOLDER => Step::Placeholder,
                0 => Step::Name(node.start.into_owned()),
                1 if only_stars => Step::Any,
                2 if only_stars => Step::Many,
                _ => Step::Glob(
                    [node.start].into_iter().chain(node.after_stars).map(Cow::into_owned).collect(),
                ),
            }
        });
        Ok(steps.collect())
    }
}

impl FromIterator<Step> for PathPattern {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl From<&TreePath> for PathPattern {
    fn from(path: &TreePath) -> Self {
        let step = |node| match node {
            Node::Name(name) => Step::Name(Cow::into_owned(name)),
            Node::Absent => Step::Placeholder,
        };
        path.nodes().map(step).collect()
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = ROOT.to_owned();
        for step in &self.0 {
            text.push('.');
            match step {
                Step::Name(name) if name == PLACEHOLDER => spelling::put_quoted(name, &mut text),
                Step::Name(name) => spelling::put_name(name, &mut text),
                Step::Placeholder => text.push_str(PLACEHOLDER),
                Step::Any => text.push('*'),
                Step::Many => text.push_str("**"),
                Step::Glob(parts) => {
                    for part in parts {
                        spelling::put_part(part, &mut text);
                        text.push('*');
                    }
                    text.pop();
                }
            }
        }
        f.pad(&text)
    }
}
