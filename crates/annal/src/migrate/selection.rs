//! Some of a source's series, and how to halve them when they are over its limits.

use std::fmt;

use annal_model::{Labels, METRIC_NAME, MatchOp, Matcher, Selector};
use annal_promql::{format_selector, parse_selector};
use anyhow::{Context, Result};

/// Most series have these, so they halve best.
const USUAL_LABELS: [&str; 3] = [METRIC_NAME, "instance", "job"];
/// Keeps a selector within the length that sources allow.
const MAX_LETTERS: usize = 64;

#[derive(Clone, Default)]
pub struct Selection {
    given: Vec<Matcher>,
    cuts: Vec<Matcher>,
    /// All that was given, of which some may be withheld from the source.
    whole: Selector,
    has_withheld: bool,
    /// What other selections copy.
    earlier: Vec<Selector>,
}

/// Matches about the later half of `values`, which are sorted and distinct: those that go on from the start that all
/// share with one of some letters.
fn later_half(values: &[String]) -> Option<String> {
    let [first, .., last] = values else { return None };
    let prefix: String = first.chars().zip(last.chars()).map_while(|(a, b)| (a == b).then_some(a)).collect();
    let letter = |value: &String| value[prefix.len()..].chars().next();
    let mut letters: Vec<_> = values[values.len() / 2..].iter().filter_map(letter).collect();
    letters.dedup();
    letters.retain(|&other| Some(other) != letter(first));
    let literal = |letter: char| format!("{}{letter}", if letter.is_ascii_punctuation() { "\\" } else { "" });
    let letters: Vec<_> = letters.into_iter().take(MAX_LETTERS).map(literal).collect();
    Some(format!("{}({}).*", prefix.chars().map(literal).collect::<String>(), letters.join("|")))
}

impl Selection {
    /// One for each selector, of which no two share a series.
    pub fn parse_all(texts: &[String]) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for text in texts {
            let whole = parse_selector(text).with_context(|| format!("--match {text}"))?;
            let earlier = all.iter().map(|earlier| earlier.whole.clone()).collect();
            all.push(Self { given: whole.0.clone(), whole, earlier, ..Self::default() });
        }
        all.extend(texts.is_empty().then(Self::everything));
        Ok(all)
    }

    pub fn everything() -> Self {
        let named = Matcher::new(METRIC_NAME, MatchOp::NotEqual, "").expect("it is no regular expression");
        Self { given: vec![named], ..Self::default() }
    }

    pub fn lacking(label: &str) -> Self {
        let mut selection = Self::everything();
        selection.given.push(Matcher::equal(label, ""));
        selection
    }

    /// Leaves the matchers of a label to [`Self::keeps`].
    pub fn withhold(&mut self, label: &str) {
        self.has_withheld |= self.given.extract_if(.., |matcher| matcher.name() == label).count() > 0;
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

    pub fn of_series(labels: &[(String, String)]) -> Self {
        let given = labels.iter().map(|(name, value)| Matcher::equal(name, value));
        Self { given: given.collect(), ..Self::default() }
    }

    pub fn matchers(&self) -> impl Iterator<Item = &Matcher> {
        self.given.iter().chain(&self.cuts)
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
            values.retain(|value| self.cuts.iter().all(|cut| cut.name() != label || cut.matches(value)));
            values.sort();
            values.dedup();
            let pattern = later_half(&values)?;
            let half = |op| {
                let mut half = self.clone();
                half.cuts.push(Matcher::new(label, op, &pattern).ok()?);
                Some(half)
            };
            Some([half(MatchOp::NotRegex)?, half(MatchOp::Regex)?])
        })
    }
}

/// As a PromQL selector.
impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format_selector(self.matchers()))
    }
}
