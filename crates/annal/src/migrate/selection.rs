//! Some of a source's series, and how to halve them when they are over its limits.

use std::fmt;

use annal_model::{METRIC_NAME, MatchOp};
use annal_promql::{Condition, selector_conditions};
use anyhow::{Context, Result};

/// Most series have these, so they halve best.
const USUAL_LABELS: [&str; 3] = [METRIC_NAME, "instance", "job"];
/// Keeps a selector within the length that sources allow.
const MAX_LETTERS: usize = 64;

#[derive(Clone, Default)]
pub struct Selection {
    given: Vec<Condition>,
    cuts: Vec<Cut>,
}

/// Keeps, or else leaves out, the series in which a label begins with a prefix and then one of some letters.
#[derive(Clone)]
struct Cut {
    label: String,
    prefix: String,
    letters: Vec<char>,
    keeps: bool,
}

impl Cut {
    /// Parts `values`, which are sorted and distinct, about in the middle.
    fn between(label: &str, values: &[String]) -> Option<Self> {
        let [first, .., last] = values else { return None };
        let prefix: String =
            first.chars().zip(last.chars()).map_while(|(a, b)| (a == b).then_some(a)).collect();
        let letter = |value: &String| value[prefix.len()..].chars().next();
        let mut letters: Vec<_> = values[values.len() / 2..].iter().filter_map(letter).collect();
        letters.dedup();
        letters.retain(|&other| Some(other) != letter(first));
        letters.truncate(MAX_LETTERS);
        Some(Self { label: label.into(), prefix, letters, keeps: true })
    }

    fn passes(&self, value: &str) -> bool {
        self.keeps == value.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with(&self.letters[..]))
    }

    fn condition(&self) -> Condition {
        let literal =
            |letter: char| format!("{}{letter}", if letter.is_ascii_punctuation() { "\\" } else { "" });
        let letters: Vec<_> = self.letters.iter().copied().map(literal).collect();
        Condition {
            name: self.label.clone(),
            op: if self.keeps { MatchOp::Regex } else { MatchOp::NotRegex },
            value: format!(
                "{}({}).*",
                self.prefix.chars().map(literal).collect::<String>(),
                letters.join("|")
            ),
        }
    }
}

impl Selection {
    pub fn parse(text: &str) -> Result<Self> {
        let given = selector_conditions(text).with_context(|| format!("--match {text}"))?;
        Ok(Self { given, ..Self::default() })
    }

    pub fn everything() -> Self {
        let named = Condition { name: METRIC_NAME.into(), op: MatchOp::NotEqual, value: String::new() };
        Self { given: vec![named], ..Self::default() }
    }

    pub fn of_series(labels: Vec<(String, String)>) -> Self {
        let given = labels.into_iter().map(|(name, value)| Condition { name, op: MatchOp::Equal, value });
        Self { given: given.collect(), ..Self::default() }
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.given.iter().cloned().chain(self.cuts.iter().map(Cut::condition))
    }

    /// Two selections that together are exactly this one, even if `values_of` leaves some values out.
    pub fn halves(
        &self,
        labels: &[String],
        mut values_of: impl FnMut(&str) -> Vec<String>,
    ) -> Option<[Self; 2]> {
        let others = labels.iter().map(String::as_str).filter(|label| !USUAL_LABELS.contains(label));
        USUAL_LABELS.into_iter().chain(others).find_map(|label| {
            let mut values = values_of(label);
            values.push(String::new());
            values.retain(|value| self.cuts.iter().all(|cut| cut.label != label || cut.passes(value)));
            values.sort();
            values.dedup();
            let cut = Cut::between(label, &values)?;
            Some([false, true].map(|keeps| {
                let mut half = self.clone();
                half.cuts.push(Cut { keeps, ..cut.clone() });
                half
            }))
        })
    }
}

/// As a PromQL selector.
impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let conditions: Vec<_> = self.conditions().map(|condition| condition.to_string()).collect();
        write!(out, "{{{}}}", conditions.join(","))
    }
}
