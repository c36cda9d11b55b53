//! A rule that gives the fields of a line their places in the tree.

use std::str::FromStr;

use annal_model::{PathPattern, TreePath};

use super::key::Key;

/// A path with placeholders, such as `root.plant.{area}.{field}`, after the measurement that it is limited to, if any.
///
/// `{measurement}` and `{field}` stand for those names, and any other for a tag. What is put in never
/// makes more nodes: a dot in a tag stays inside its node.
#[derive(Clone, Debug)]
pub struct Template {
    measurement: Option<String>,
    nodes: Vec<Vec<Piece>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Literal(char),
    Measurement,
    Field,
    Tag(String),
}

/// Text that is no template.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the template {text:?} {cause}")]
pub struct InvalidTemplate {
    text: String,
    cause: &'static str,
}

impl FromStr for Template {
    type Err = InvalidTemplate;

    fn from_str(text: &str) -> Result<Self, InvalidTemplate> {
        let invalid = |cause| InvalidTemplate { text: text.to_owned(), cause };
        let (measurement, path) = match (text.strip_prefix("root."), text.split_once(" root.")) {
            (Some(path), _) => (None, path),
            (None, Some((measurement, path))) => (Some(measurement.trim().to_owned()), path),
            (None, None) => {
                return Err(invalid("must start with root., or with a measurement, a space and root."));
            }
        };
        let template = Self { measurement, nodes: nodes(path).map_err(invalid)? };
        let fixed_start = template.nodes[0].iter().map(|piece| match piece {
            Piece::Literal(character) => Some(*character),
            _ => None,
        });
        match fixed_start.collect::<Option<String>>() {
            Some(first) if TreePath::root().child(&*first).is_computed() => {
                Err(invalid("lies under root.sgN or root.system_p, where no point can be"))
            }
            _ => Ok(template),
        }
    }
}

fn nodes(path: &str) -> Result<Vec<Vec<Piece>>, &'static str> {
    let (mut nodes, mut node, mut is_quoted, mut characters) = (Vec::new(), Vec::new(), false, path.chars());
    while let Some(character) = characters.next() {
        match character {
            '`' if is_quoted && characters.as_str().starts_with('`') => {
                node.extend(characters.next().map(Piece::Literal))
            }
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted => nodes.push(std::mem::take(&mut node)),
            '{' if !is_quoted => {
                let (name, rest) = characters.as_str().split_once('}').ok_or("has a { that is not closed")?;
                node.push(match name {
                    "" => return Err("has a placeholder with no name"),
                    "measurement" => Piece::Measurement,
                    "field" => Piece::Field,
                    tag => Piece::Tag(tag.to_owned()),
                });
                characters = rest.chars();
            }
            '}' | '*' | ' ' if !is_quoted => return Err("has a }, * or space outside backquotes"),
            _ => node.push(Piece::Literal(character)),
        }
    }
    nodes.push(node);
    match (is_quoted, nodes.iter().any(Vec::is_empty)) {
        (true, _) => Err("has a backquote that is not closed"),
        (_, true) => Err("has an empty node"),
        _ => Ok(nodes),
    }
}

impl Template {
    /// Whether it is for this measurement, and the key has every tag that it names.
    pub(super) fn fits(&self, key: &Key) -> bool {
        self.measurement.as_ref().is_none_or(|only| *only == key.measurement)
            && self
                .nodes
                .iter()
                .flatten()
                .all(|piece| !matches!(piece, Piece::Tag(name) if key.tag(name).is_none()))
    }

    /// Whether the key alone tells the path.
    pub(super) fn ignores_field(&self) -> bool {
        !self.nodes.iter().flatten().any(|piece| *piece == Piece::Field)
    }

    pub(super) fn path(&self, key: &Key, field: &str) -> TreePath {
        fill(&self.nodes, key, field)
    }

    /// Matches at least the paths of all the fields of a key.
    pub(super) fn pattern(&self, key: &Key) -> PathPattern {
        let fixed = self.nodes.iter().take_while(|node| !node.contains(&Piece::Field)).count();
        let stars = ".*".repeat(self.nodes.len() - fixed);
        let branch = fill(&self.nodes[..fixed], key, "");

        format!("{branch}{stars}").parse().expect("a path and stars are a pattern")
    }
}

fn fill(nodes: &[Vec<Piece>], key: &Key, field: &str) -> TreePath {
    let (mut path, mut name) = (TreePath::root(), String::new());
    for node in nodes {
        name.clear();
        for piece in node {
            match piece {
                Piece::Literal(character) => name.push(*character),
                Piece::Measurement => name.push_str(&key.measurement),
                Piece::Field => name.push_str(field),
                Piece::Tag(tag) => name.extend(key.tag(tag)),
            }
        }
        path.push(&*name);
    }
    path
}
