//! Some of a source's series, and how to halve them when they are over its limits.

use std::fmt;

use annal_model::{Labels, METRIC_NAME, MatchOp, Selector};
use annal_promql::{Condition, parse_selector, selector_conditions};
use anyhow::{Context, Result};

/// Most series have these, so they halve best.
const USUAL_LABELS: [&str; 3] = [METRIC_NAME, "instance", "job"];
/// Keeps a selector within the length that sources allow.
const MAX_LETTERS: usize = 64;

#[derive(Clone, Default)]
pub struct Selection {
    given: Vec<Condition>,
    cuts: Vec<Cut>,
    /// All that was given, of which some may be withheld from the source.
    whole: Selector,
    has_withheld: bool,
    /// What other selections copy.
    earlier: Vec<Selector>,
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
    /// One for each selector, of which no two share a series.
    pub fn parse_all(texts: &[String]) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for text in texts {
            let parsed = parse_selector(text).and_then(|whole| Ok((whole, selector_conditions(text)?)));
            let (whole, given) = parsed.with_context(|| format!("--match {text}"))?;
            let earlier = all.iter().map(|earlier| earlier.whole.clone()).collect();
            all.push(Self { given, whole, earlier, ..Self::default() });
        }
        all.extend(texts.is_empty().then(Self::everything));
        Ok(all)
    }

    pub fn everything() -> Self {
        let named = Condition { name: METRIC_NAME.into(), op: MatchOp::NotEqual, value: String::new() };
        Self { given: vec![named], ..Self::default() }
    }

    pub fn lacking(label: &str) -> Self {
        let mut selection = Self::everything();
        selection.given.push(Condition { name: label.into(), op: MatchOp::Equal, value: String::new() });
        selection
    }

    /// Leaves the conditions on a label to [`Self::keeps`].
    pub fn withhold(&mut self, label: &str) {
        self.has_withheld |= self.given.extract_if(.., |condition| condition.name == label).count() > 0;
        self.given.extend(Self::everything().given);
    }

    /// Whether a series that the source gave is wanted.
    pub fn keeps(&self, labels: &[(String, String)]) -> bool {
        if !self.has_withheld && self.earlier.is_empty() {
            return true;
        }
        let labels = Labels::new(labels.iter().map(|(name, value)| (&**name, &**value))).unwrap_or_default();
        (!self.has_withheld || self.whole.matches(&labels))
            && !self.earlier.iter().any(|earlier| earlier.matches(&labels))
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
