//! The compensated sum or mean of many histograms.

use std::borrow::Cow;

use annal_model::ResetHint;

use super::Histogram;
use crate::notes::{Note, Notes};
use crate::statistics::{Fold, WideSum};

pub struct HistogramSum {
    /// `None` once exponential and custom buckets have met.
    total: Option<Histogram<WideSum>>,
    terms: f64,
    saw_reset: bool,
    saw_no_reset: bool,
}

impl HistogramSum {
    pub fn new(first: &Histogram) -> Self {
        Self { total: Some(first.map(|count| WideSum::EMPTY.add(count))), ..Self::without_total(first) }
    }

    fn without_total(term: &Histogram) -> Self {
        let hint = term.reset_hint;
        Self {
            total: None,
            terms: 1.0,
            saw_reset: hint == ResetHint::Yes,
            saw_no_reset: hint == ResetHint::No,
        }
    }

    pub fn add(&mut self, term: &Histogram, notes: &mut Notes) {
        self.include(&Self::without_total(term), Some(term), WideSum::add, notes);
    }

    pub fn merge(&mut self, other: &Self, notes: &mut Notes) {
        self.include(other, other.total.as_ref(), WideSum::merge, notes);
    }

    fn include<C: Fold>(
        &mut self,
        other: &Self,
        its_total: Option<&Histogram<C>>,
        combine: impl Fn(WideSum, C) -> WideSum,
        notes: &mut Notes,
    ) {
        self.terms += other.terms;
        self.saw_reset |= other.saw_reset;
        self.saw_no_reset |= other.saw_no_reset;
        if let (Some(own), Some(other)) = (self.total.take(), its_total) {
            self.total = Histogram::combined(Cow::Owned(own), other, combine, ("aggregation", notes));
            if self.total.is_none() {
                notes.raise(Note::ExponentialAndCustom);
            } else if self.saw_reset && self.saw_no_reset {
                notes.raise(Note::ConflictingResets("aggregation"));
            }
        }
    }

    pub fn finish(&self, as_mean: bool) -> Option<Histogram> {
        Some(self.total.as_ref()?.map(|total| total.over(if as_mean { self.terms } else { 1.0 })))
    }

    pub fn bytes(&self) -> usize {
        self.total.as_ref().map_or(0, Histogram::bytes)
    }
}
