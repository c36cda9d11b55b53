//! The cheapest test that means the same as a regular expression.

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Look};

use crate::re2::{InvalidRegex, Parsed, Regex};

/// A pattern may be spelled out as this many values more than it has bytes.
const EXTRA_VALUES: usize = 64;

#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    /// Sorted and distinct.
    OneOf(Vec<String>),
    NotEmpty,
    StartsWith(String),
    EndsWith(String),
    Contains(Box<Finder<'static>>),
    Regex {
        prefix: String,
        regex: Regex,
    },
}

impl Pattern {
    pub fn compile(pattern: &str) -> Result<Self, InvalidRegex> {
        let parsed = Parsed::new(pattern)?;
        let parts = parts(&parsed.tree);
        let room = Room { values: pattern.len() + EXTRA_VALUES, bytes: (pattern.len() + EXTRA_VALUES) * 16 };
        if let Some(mut values) = room.spell_sequence(parts) {
            values.sort_unstable();
            values.dedup();
            return Ok(Self::OneOf(values));
        }
        let any = |part| least_of_anything(part) == Some(0);
        let simple = match parts {
            [all] if any(all) => Some(Self::StartsWith(String::new())),
            [some] if least_of_anything(some) == Some(1) => Some(Self::NotEmpty),
            [start, rest] if any(rest) => literal(start).map(Self::StartsWith),
            [rest, end] if any(rest) => literal(end).map(Self::EndsWith),
            [before, middle, after] if any(before) && any(after) => {
                literal(middle).map(|text| Self::Contains(Finder::new(&text).into_owned().into()))
            }
            _ => None,
        };
        let prefix = parts.first().and_then(literal).unwrap_or_default();
        simple.map_or_else(|| Ok(Self::Regex { prefix, regex: parsed.compile()? }), Ok)
    }

    pub fn matches(&self, value: &str) -> bool {
        match self {
            Self::OneOf(values) => match &values[..] {
                [only] => only == value,
                _ => values.binary_search_by(|other| other.as_str().cmp(value)).is_ok(),
            },
            Self::NotEmpty => !value.is_empty(),
            Self::StartsWith(start) => value.starts_with(start),
            Self::EndsWith(end) => value.ends_with(end),
            Self::Contains(middle) => middle.find(value.as_bytes()).is_some(),
            Self::Regex { prefix, regex } => value.starts_with(prefix) && regex.is_match(value),
        }
    }
}

/// What must match in turn, without the outer groups and anchors, which change nothing.
fn parts(tree: &Hir) -> &[Hir] {
    let mut all = match tree.kind() {
        HirKind::Capture(group) => return parts(&group.sub),
        HirKind::Concat(all) => &all[..],
        _ => return std::slice::from_ref(tree),
    };
    all = all.strip_prefix(&[Hir::look(Look::Start)]).unwrap_or(all);
    all = all.strip_suffix(&[Hir::look(Look::End)]).unwrap_or(all);
    if let [only] = all { parts(only) } else { all }
}

fn literal(tree: &Hir) -> Option<String> {
    let HirKind::Literal(bytes) = tree.kind() else { return None };
    String::from_utf8(bytes.0.to_vec()).ok()
}

/// Gives 0 for `.*` and 1 for `.+`.
fn least_of_anything(tree: &Hir) -> Option<u32> {
    let HirKind::Repetition(repeated) = tree.kind() else { return None };
    (repeated.max.is_none() && *repeated.sub == Hir::dot(Dot::AnyChar)).then_some(repeated.min)
}

/// How large a list of all matching values may grow.
#[derive(Clone, Copy)]
struct Room {
    values: usize,
    bytes: usize,
}

impl Room {
    fn spell(self, tree: &Hir) -> Option<Vec<String>> {
        match tree.kind() {
            HirKind::Empty => Some(vec![String::new()]),
            HirKind::Literal(_) => Some(vec![literal(tree)?]),
            HirKind::Class(Class::Unicode(class)) => {
                let members = class.iter().flat_map(|range| range.start()..=range.end());
                let values: Vec<_> = members.take(EXTRA_VALUES + 1).map(String::from).collect();
                (values.len() <= EXTRA_VALUES).then_some(values)
            }
            HirKind::Capture(group) => self.spell(&group.sub),
            HirKind::Repetition(optional) if (optional.min, optional.max) == (0, Some(1)) => {
                Some([self.spell(&optional.sub)?, vec![String::new()]].concat())
            }
            HirKind::Concat(parts) => self.spell_sequence(parts),
            HirKind::Alternation(choices) => {
                let (mut all, mut bytes) = (Vec::new(), 0);
                for choice in choices {
                    let values = self.spell(choice)?;
                    bytes += total_bytes(&values);
                    all.extend(values);
                    self.holds(all.len(), bytes)?;
                }
                Some(all)
            }
            _ => None,
        }
    }

    fn spell_sequence(self, parts: &[Hir]) -> Option<Vec<String>> {
        // Each part copies all the values so far.
        (parts.len() <= EXTRA_VALUES).then_some(())?;
        parts.iter().try_fold(vec![String::new()], |starts, part| {
            let ends = self.spell(part)?;
            let bytes = total_bytes(&starts) * ends.len() + total_bytes(&ends) * starts.len();
            self.holds(starts.len() * ends.len(), bytes)?;
            Some(
                starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect(),
            )
        })
    }

    fn holds(self, values: usize, bytes: usize) -> Option<()> {
        (values <= self.values && bytes <= self.bytes).then_some(())
    }
}

fn total_bytes(values: &[String]) -> usize {
    values.iter().map(String::len).sum()
}
