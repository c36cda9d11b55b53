//! What a histogram's buckets suggest about its observations.
//!
//! Inside an exponential bucket they are taken to be spread evenly on a logarithmic scale, and inside
//! any other on a linear one.

use super::{Bucket, Histogram};
use crate::notes::{Note, Notes};
use crate::statistics::{Fold, Sum, outside_quantile};

/// A bucket, and how observations are spread in it.
#[derive(Clone, Copy)]
pub struct Spread {
    pub lower: f64,
    pub upper: f64,
    pub count: f64,
    pub is_linear: bool,
}

impl Spread {
    fn share_below(self, value: f64) -> f64 {
        let scale = |value: f64| if self.is_linear { value } else { value.abs().log2() };
        if self.lower == f64::NEG_INFINITY {
            return 1.0;
        }
        (scale(value) - scale(self.lower)) / (scale(self.upper) - scale(self.lower))
    }

    /// The value that has this share of the bucket below it.
    pub fn value_at(self, share: f64) -> f64 {
        if self.is_linear {
            return self.lower + (self.upper - self.lower) * share;
        }
        let (lower, upper) = (self.lower.abs().log2(), self.upper.abs().log2());
        if self.lower > 0.0 {
            (lower + (upper - lower) * share).exp2()
        } else {
            -(upper + (lower - upper) * (1.0 - share)).exp2()
        }
    }

    fn middle(self) -> f64 {
        match (self.lower.is_finite(), self.upper.is_finite()) {
            (true, true) if self.is_linear => (self.lower + self.upper) / 2.0,
            (true, true) => (self.lower * self.upper).sqrt().copysign(self.upper),
            (true, false) => self.lower,
            (false, true) => self.upper,
            (false, false) => 0.0,
        }
    }
}

/// The share of `total` observations between two values. `counted` of them are in the buckets.
pub fn fraction(
    buckets: impl Iterator<Item = Spread> + Clone,
    [lower, upper]: [f64; 2],
    counted: f64,
    total: f64,
) -> f64 {
    let below = |value: f64| {
        let mut rank = 0.0;
        for bucket in buckets.clone() {
            if bucket.lower >= value {
                return counted.min(rank);
            } else if bucket.upper > value {
                return counted.min(rank + bucket.count * bucket.share_below(value));
            }
            rank += bucket.count;
        }
        counted
    };
    if total == 0.0 || lower.is_nan() || upper.is_nan() {
        f64::NAN
    } else if lower >= upper {
        0.0
    } else {
        (below(upper) - below(lower)) / total
    }
}

impl Histogram {
    /// A bucket around zero is taken to lie on the side where all the others are.
    fn spread(&self, Bucket { mut lower, mut upper, count, .. }: Bucket) -> Spread {
        let (is_custom, holds_zero) = (self.layout.is_custom(), lower <= 0.0 && upper >= 0.0);
        if is_custom && lower == f64::NEG_INFINITY && upper > 0.0 {
            lower = 0.0;
        } else if !is_custom && holds_zero {
            match (self.negative.is_empty(), self.positive.is_empty()) {
                (true, false) => lower = 0.0,
                (false, true) => upper = 0.0,
                _ => {}
            }
        }
        Spread { lower, upper, count, is_linear: is_custom || holds_zero }
    }

    fn spreads(&self) -> Vec<Spread> {
        self.buckets().map(|bucket| self.spread(bucket)).collect()
    }

    /// How many observations are not NaN.
    fn counted(&self) -> f64 {
        if self.sum.is_nan() {
            self.buckets().map(|bucket| bucket.count).sum::<f64>() + 0.0
        } else {
            self.count
        }
    }

    pub(crate) fn quantile(&self, quantile: f64, notes: &mut Notes) -> f64 {
        if let Some(answer) = outside_quantile(quantile).or((self.count == 0.0).then_some(f64::NAN)) {
            return answer;
        }
        // Counting from the nearer end rounds less, but NaNs count as higher than any bucket.
        let upward = quantile < 0.5 || self.sum.is_nan();
        let rank = if upward { quantile } else { 1.0 - quantile } * self.count;
        let (mut buckets, mut passed) = (self.buckets(), 0.0);
        let mut bucket = Spread { lower: 0.0, upper: 0.0, count: 0.0, is_linear: true };
        while let Some(next) = if upward { buckets.next() } else { buckets.next_back() } {
            (bucket, passed) = (self.spread(next), passed + next.count);
            if passed >= rank {
                break;
            }
        }
        if self.layout.is_custom() && (bucket.lower.is_infinite() || bucket.upper.is_infinite()) {
            return bucket.middle();
        }
        let passed = passed.min(self.count);
        if passed < rank && self.sum.is_nan() {
            notes.raise(Note::QuantileIsNan);
            return f64::NAN;
        } else if passed < rank {
            return bucket.upper;
        } else if self.counted() < self.count {
            notes.raise(Note::QuantileIsSkewed);
        }
        bucket.value_at(if upward { rank - (passed - bucket.count) } else { passed - rank } / bucket.count)
    }

    pub(crate) fn fraction(&self, bounds: [f64; 2], notes: &mut Notes) -> f64 {
        let counted = self.counted();
        if counted < self.count && bounds[0] < bounds[1] {
            notes.raise(Note::FractionOmitsNan);
        }
        fraction(self.spreads().into_iter(), bounds, counted, self.count)
    }

    pub(crate) fn variance(&self) -> f64 {
        let mean = self.sum / self.count;
        let squares = self.buckets().fold(Sum::EMPTY, |sum, bucket| {
            let middle = match self.spread(bucket) {
                _ if self.layout.is_custom() => (bucket.lower + bucket.upper) / 2.0,
                spread if spread.is_linear => 0.0,
                spread => spread.middle(),
            };
            sum.add(bucket.count * (middle - mean) * (middle - mean))
        });
        squares.value() / self.count
    }

    /// Keeps the observations below `cut`, or those above it.
    pub(crate) fn trimmed(&self, cut: f64, keeps_below: bool) -> Self {
        let mut trimmed = self.clone();
        let zero = Some(&mut trimmed.zero_count).filter(|count| **count != 0.0);
        let negative = trimmed.negative.iter_mut().rev().map(|bucket| &mut bucket.1);
        let counts = negative.chain(zero).chain(trimmed.positive.iter_mut().map(|bucket| &mut bucket.1));
        let (mut total, mut sum, mut changed) = (0.0, 0.0, false);
        for (count, bucket) in counts.zip(self.buckets()) {
            let kept = self.kept_of(bucket, cut, keeps_below);
            changed |= kept.count != bucket.count;
            (*count, total, sum) = (kept.count, total + kept.count, sum + kept.count * kept.middle());
        }
        if changed { Self { count: total, sum, ..trimmed.without_empty_buckets() } } else { trimmed }
    }

    /// A bucket without end is taken to have all its observations out there.
    fn kept_of(&self, bucket: Bucket, cut: f64, keeps_below: bool) -> Spread {
        let spread = self.spread(bucket);
        let none = Spread { count: 0.0, ..spread };
        let is_endless_below = bucket.lower == f64::NEG_INFINITY && cut > bucket.lower;
        if keeps_below {
            match () {
                () if spread.upper <= cut => spread,
                () if spread.lower >= cut || spread.upper.is_infinite() => none,
                () => Spread { upper: cut, count: spread.count * spread.share_below(cut), ..spread },
            }
        } else {
            match () {
                () if is_endless_below && (cut < 0.0 || spread.upper.is_infinite()) => none,
                () if spread.lower >= cut => spread,
                () if spread.upper <= cut => none,
                () => Spread { lower: cut, count: spread.count * (1.0 - spread.share_below(cut)), ..spread },
            }
        }
    }
}
