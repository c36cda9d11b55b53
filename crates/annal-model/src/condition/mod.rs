//! The `where` language, which chooses objects by their attributes.

mod comparison;
mod parser;

use std::str::FromStr;

use self::comparison::Comparison;
use crate::{AttributeRef, Object};

/// Comparisons of attributes, joined by `and`, `or`, `not` and parentheses.
///
/// ```
/// use annal_model::{AttributeRef, Condition};
///
/// let speeding: Condition = r#"speed>80 and (plate=~"AB.*" or not colour=red)"#.parse()?;
/// let speeds = vec![Some(AttributeRef::Int(60)), Some(AttributeRef::Float(87.5))];
/// let column = |name: &str| Ok(if name == "speed" { speeds.clone() } else { vec![None; 2] });
/// assert_eq!(speeding.rows::<()>(2, column), Ok(vec![1]));
/// assert_eq!("speed>".parse::<Condition>().unwrap_err().position, 7);
/// # Ok::<(), annal_model::InvalidCondition>(())
/// ```
#[derive(Clone, Debug)]
pub struct Condition {
    comparisons: Vec<Comparison>,
    logic: Logic,
}

#[derive(Clone, Debug)]
enum Logic {
    /// A place among the comparisons.
    Comparison(usize),
    Not(Box<Logic>),
    All(Vec<Logic>),
    Any(Vec<Logic>),
}

/// Text that is no condition.
#[derive(Clone, Debug, thiserror::Error)]
#[error("at character {position}: {cause}")]
pub struct InvalidCondition {
    /// Where it goes wrong, counting characters from 1.
    pub position: usize,
    cause: String,
}

impl FromStr for Condition {
    type Err = InvalidCondition;

    fn from_str(text: &str) -> Result<Self, InvalidCondition> {
        parser::parse(text)
    }
}

impl Condition {
    /// Whether `object` passes. A comparison fails if the object lacks its attribute.
    pub fn matches(&self, object: &Object) -> bool {
        self.logic.holds_if(&|place| {
            let comparison = &self.comparisons[place];
            object
                .attribute(comparison.name())
                .is_some_and(|attribute| comparison.accepts(attribute.borrowed()))
        })
    }

    /// Which of `count` objects pass. `column` gives each one's attribute of a name, and is asked once for it.
    pub fn rows<'a, E>(
        &self,
        count: usize,
        mut column: impl FnMut(&str) -> Result<Vec<Option<AttributeRef<'a>>>, E>,
    ) -> Result<Vec<usize>, E> {
        let (mut columns, mut places) = (Vec::<(&str, _)>::new(), Vec::new());
        for name in self.comparisons.iter().map(Comparison::name) {
            let known = columns.iter().position(|(known, _)| *known == name);
            places.push(known.unwrap_or(columns.len()));
            if known.is_none() {
                columns.push((name, column(name)?));
            }
        }
        let passes = |&row: &usize| {
            self.logic.holds_if(&|place| {
                columns[places[place]].1[row]
                    .is_some_and(|attribute| self.comparisons[place].accepts(attribute))
            })
        };
        Ok((0..count).filter(passes).collect())
    }
}

impl Logic {
    fn holds_if(&self, result: &impl Fn(usize) -> bool) -> bool {
        match self {
            Self::Comparison(place) => result(*place),
            Self::Not(inner) => !inner.holds_if(result),
            Self::All(parts) => parts.iter().all(|part| part.holds_if(result)),
            Self::Any(parts) => parts.iter().any(|part| part.holds_if(result)),
        }
    }
}
