//! Adding, scaling and comparing histograms, whose layouts are first made the same.

use std::borrow::Cow;

use annal_model::ResetHint;

use super::{Histogram, Layout};
use crate::notes::{Note, Notes};
use crate::statistics::Fold;

impl<C: Fold> Histogram<C> {
    pub(super) fn map<D: Fold>(&self, map: impl Fn(C) -> D) -> Histogram<D> {
        let side = |buckets: &[(i32, C)]| {
            let mut mapped: Vec<_> = buckets.iter().map(|&(index, count)| (index, map(count))).collect();
            mapped.retain(|bucket| bucket.1.value() != 0.0);
            mapped
        };
        Histogram {
            layout: self.layout.clone(),
            reset_hint: self.reset_hint,
            count: map(self.count),
            sum: map(self.sum),
            zero_threshold: self.zero_threshold,
            // Custom buckets have no zero bucket, and a NaN must not make one.
            zero_count: if self.layout.is_custom() { D::EMPTY } else { map(self.zero_count) },
            positive: side(&self.positive),
            negative: side(&self.negative),
        }
    }

    /// Changes to a layout whose bounds are all among the present ones.
    fn regroup(&mut self, layout: Layout) {
        for side in [&mut self.positive, &mut self.negative] {
            for (index, _) in side.iter_mut() {
                *index = match (&self.layout, &layout) {
                    (Layout::Exponential(fine), Layout::Exponential(coarse)) => {
                        fine.index_in(*coarse, *index)
                    }
                    (own, Layout::Custom(bounds)) => {
                        bounds.partition_point(|&it| it < own.bound(*index)) as i32
                    }
                    (Layout::Custom(_), Layout::Exponential(_)) => unreachable!("custom buckets stay custom"),
                };
            }
            side.dedup_by(|later, kept| {
                let same = later.0 == kept.0;
                if same {
                    kept.1 = kept.1.merge(later.1);
                }
                same
            });
        }
        self.layout = layout;
    }

    /// Takes on an exponential layout if it is coarser.
    pub(crate) fn coarsen(histogram: &mut Cow<Self>, layout: &Layout) {
        if matches!((&histogram.layout, layout), (Layout::Exponential(own), Layout::Exponential(it)) if it < own)
        {
            histogram.to_mut().regroup(layout.clone());
        }
    }

    /// The least threshold from `wanted` on that cuts no bucket with observations.
    fn fitting_threshold(&self, wanted: f64) -> f64 {
        if wanted == self.zero_threshold {
            return wanted;
        }
        let reached = |bucket: &&(i32, C)| self.layout.bound(bucket.0.saturating_sub(1)) < wanted;
        let inside = self.positive.iter().take_while(reached).chain(self.negative.iter().take_while(reached));
        inside.fold(wanted, |threshold, bucket| threshold.max(self.layout.bound(bucket.0)))
    }

    fn widen_zero_bucket(&mut self, threshold: f64) {
        if threshold == self.zero_threshold {
            return;
        }
        self.zero_threshold = threshold;
        for side in [&mut self.positive, &mut self.negative] {
            let inside = side.partition_point(|bucket| self.layout.bound(bucket.0) <= threshold);
            self.zero_count = side.drain(..inside).fold(self.zero_count, |zero, bucket| zero.merge(bucket.1));
        }
    }

    /// Gives both the finest layout that holds both. Fails if only one is custom, and otherwise tells
    /// whether custom bounds were dropped.
    pub(super) fn align<D: Fold>(a: &mut Cow<Self>, b: &mut Cow<Histogram<D>>) -> Option<bool> {
        match (&a.layout, &b.layout) {
            (Layout::Custom(own), Layout::Custom(other)) if own == other => Some(false),
            (Layout::Custom(own), Layout::Custom(other)) => {
                let in_both = |bound: &f64| other.get(other.partition_point(|it| it < bound)) == Some(bound);
                let shared = Layout::Custom(own.iter().copied().filter(in_both).collect());
                a.to_mut().regroup(shared.clone());
                b.to_mut().regroup(shared);
                Some(true)
            }
            (Layout::Exponential(_), Layout::Exponential(_)) => {
                if a.zero_threshold != b.zero_threshold {
                    let mut threshold = a.zero_threshold.max(b.zero_threshold);
                    while let wider = b.fitting_threshold(a.fitting_threshold(threshold))
                        && wider > threshold
                    {
                        threshold = wider;
                    }
                    a.to_mut().widen_zero_bucket(threshold);
                    b.to_mut().widen_zero_bucket(threshold);
                }
                Self::coarsen(a, &b.layout);
                Histogram::coarsen(b, &a.layout);
                Some(false)
            }
            _ => None,
        }
    }

    /// Folds each count of `other` into the matching one of this. `during` names the operation in a note.
    pub(super) fn combined<D: Fold>(
        mut own: Cow<Self>,
        other: &Histogram<D>,
        combine: impl Fn(C, D) -> C,
        (during, notes): (&'static str, &mut Notes),
    ) -> Option<Self> {
        let mut other = Cow::Borrowed(other);
        if Self::align(&mut own, &mut other)? {
            notes.raise(Note::Reconciled(during));
        }
        let mut own = own.into_owned();
        own.reset_hint = match (own.reset_hint, other.reset_hint) {
            (a, b) if a == b => a,
            (ResetHint::Gauge, _) | (_, ResetHint::Gauge) => ResetHint::Gauge,
            _ => ResetHint::Unknown,
        };
        own.count = combine(own.count, other.count);
        own.sum = combine(own.sum, other.sum);
        own.zero_count = combine(own.zero_count, other.zero_count);
        for (own, other) in [(&mut own.positive, &other.positive), (&mut own.negative, &other.negative)] {
            let (known, mut at) = (own.len(), 0);
            for &(index, count) in other {
                at += own[at..known].iter().take_while(|bucket| bucket.0 < index).count();
                match own[..known].get_mut(at) {
                    Some(bucket) if bucket.0 == index => bucket.1 = combine(bucket.1, count),
                    _ => own.push((index, combine(C::EMPTY, count))),
                }
            }
            if own.len() > known {
                own.sort_by_key(|bucket| bucket.0);
            }
        }
        Some(own)
    }
}

impl Histogram {
    pub(crate) fn plus(&self, other: &Self, notes: &mut Notes) -> Option<Self> {
        Self::combined(Cow::Borrowed(self), other, |a, b| a + b, ("addition", notes))
            .map(Self::without_empty_buckets)
    }

    pub(crate) fn minus(&self, other: &Self, notes: &mut Notes) -> Option<Self> {
        let difference = Self::combined(Cow::Borrowed(self), other, |a, b| a - b, ("subtraction", notes))?;
        Some(difference.without_empty_buckets().gauge_if(true))
    }

    pub(crate) fn multiplied(&self, factor: f64) -> Self {
        self.map(|count| count * factor).gauge_if(factor < 0.0)
    }

    /// Division by zero leaves no bucket.
    pub(crate) fn divided(&self, divisor: f64) -> Self {
        let quotient = self.map(|count| count / divisor).gauge_if(divisor < 0.0);
        if divisor == 0.0 {
            Self { positive: Vec::new(), negative: Vec::new(), ..quotient }
        } else {
            quotient
        }
    }

    fn gauge_if(self, condition: bool) -> Self {
        if condition { Self { reset_hint: ResetHint::Gauge, ..self } } else { self }
    }

    pub(super) fn without_empty_buckets(mut self) -> Self {
        self.positive.retain(|bucket| bucket.1 != 0.0);
        self.negative.retain(|bucket| bucket.1 != 0.0);
        self
    }

    pub(crate) fn resets_conflict(&self, other: &Self) -> bool {
        matches!(
            (self.reset_hint, other.reset_hint),
            (ResetHint::Yes, ResetHint::No) | (ResetHint::No, ResetHint::Yes)
        )
    }

    pub(crate) fn was_reset_since(&self, previous: &Self) -> bool {
        match self.reset_hint {
            ResetHint::Yes => true,
            ResetHint::No => false,
            ResetHint::Unknown | ResetHint::Gauge => {
                !std::ptr::eq(self, previous) && self.fell_since(previous)
            }
        }
    }

    /// Whether more observations could not have made this of `previous`.
    pub(crate) fn fell_since(&self, previous: &Self) -> bool {
        let (mut now, mut before) = (Cow::Borrowed(self), Cow::Borrowed(previous));
        if self.count < previous.count || Self::align(&mut now, &mut before).is_none() {
            return true;
        }
        let fell = |now: &[(i32, f64)], before: &[(i32, f64)]| {
            let mut now = now.iter().peekable();
            before.iter().any(|&(index, count)| {
                while now.next_if(|bucket| bucket.0 < index).is_some() {}
                now.next_if(|bucket| bucket.0 == index).map_or(0.0, |bucket| bucket.1) < count
            })
        };
        let became_finer = now.layout != self.layout || now.zero_threshold > self.zero_threshold;
        (became_finer && !self.layout.is_custom())
            || now.zero_count < before.zero_count
            || fell(&now.positive, &before.positive)
            || fell(&now.negative, &before.negative)
    }
}
