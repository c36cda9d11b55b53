//! The `where` language, which chooses objects by their attributes.

mod comparison;
mod parser;

use std::str::FromStr;

pub use self::comparison::Comparison;
use crate::Object;

/// Comparisons of attributes, joined by `and`, `or`, `not` and parentheses.
///
/// ```
/// use annal_model::Condition;
///
/// let speeding: Condition = r#"speed>80 and (plate=~"AB.*" or not colour=red)"#.parse()?;
/// assert_eq!(speeding.comparisons()[1].name(), "plate");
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
        self.holds_if(|place| {
            let comparison = &self.comparisons[place];
            object.attribute(comparison.name()).is_some_and(|attribute| comparison.accepts(attribute))
        })
    }

    /// Its comparisons, for a caller that tests whole columns.
    pub fn comparisons(&self) -> &[Comparison] {
        &self.comparisons
    }

    /// Its result, given that of the comparison at each place.
    #[inline]
    pub fn holds_if(&self, result: impl Fn(usize) -> bool) -> bool {
        self.logic.holds_if(&result)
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
