//! Sums, extremes, variances and quantiles, shared by aggregates, windows and histograms.

use crate::column::ABSENT;

/// What is known of some floats. Two can be merged, so threads and sliding windows can share work.
pub trait Fold: Copy + Send + 'static {
    const EMPTY: Self;
    fn add(self, value: f64) -> Self;
    fn merge(self, other: Self) -> Self;
    fn value(self) -> f64;

    fn of(values: &[f64]) -> Self {
        values.iter().fold(Self::EMPTY, |fold, &value| fold.add(value))
    }
}

/// The plain sum.
impl Fold for f64 {
    const EMPTY: Self = 0.0;

    #[inline(always)]
    fn add(self, value: f64) -> Self {
        self + value
    }

    fn merge(self, other: Self) -> Self {
        self + other
    }

    fn value(self) -> f64 {
        self
    }
}

/// A sum that keeps what rounding takes from it. It equals Kahan and Neumaier's, but needs no branch.
#[derive(Clone, Copy, Debug)]
pub struct Sum {
    pub rounded: f64,
    pub error: f64,
}

impl Sum {
    /// The mean, rounded as Prometheus rounds it.
    #[inline(always)]
    pub fn over(self, count: f64) -> f64 {
        if self.error.is_nan() { self.rounded / count } else { self.rounded / count + self.error / count }
    }
}

impl Fold for Sum {
    const EMPTY: Self = Self { rounded: 0.0, error: 0.0 };

    #[inline(always)]
    fn add(self, value: f64) -> Self {
        let rounded = self.rounded + value;
        let taken = rounded - self.rounded;
        Self { rounded, error: self.error + ((self.rounded - (rounded - taken)) + (value - taken)) }
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self { error: self.error + other.error, ..self }.add(other.rounded)
    }

    #[inline(always)]
    fn value(self) -> f64 {
        // Infinity makes the error NaN.
        if self.error.is_nan() { self.rounded } else { self.rounded + self.error }
    }
}

/// A sum that cannot overflow on the way to a mean, since huge terms are scaled down and kept apart.
#[derive(Clone, Copy, Debug)]
pub struct WideSum {
    pub ordinary: Sum,
    pub huge: Sum,
}

impl WideSum {
    const SCALE: f64 = (1u128 << 64) as f64;

    #[inline(always)]
    pub fn is_huge(value: f64) -> bool {
        value.abs() > f64::MAX / Self::SCALE
    }

    pub fn over(self, count: f64) -> f64 {
        let total = self.huge.value() * Self::SCALE + self.ordinary.value();
        if self.huge.value() == 0.0 {
            self.ordinary.over(count)
        } else if total.is_finite() {
            total / count
        } else {
            self.huge.over(count) * Self::SCALE + self.ordinary.over(count)
        }
    }
}

impl Fold for WideSum {
    const EMPTY: Self = Self { ordinary: Sum::EMPTY, huge: Sum::EMPTY };

    fn add(self, value: f64) -> Self {
        if Self::is_huge(value) {
            Self { huge: self.huge.add(value / Self::SCALE), ..self }
        } else {
            Self { ordinary: self.ordinary.add(value), ..self }
        }
    }

    fn merge(self, other: Self) -> Self {
        Self { ordinary: self.ordinary.merge(other.ordinary), huge: self.huge.merge(other.huge) }
    }

    fn value(self) -> f64 {
        self.over(1.0)
    }
}

/// The greatest value or the least. Any number beats NaN, and NaN beats [`ABSENT`].
#[derive(Clone, Copy)]
pub struct Extreme<const GREATEST: bool>(f64);

impl<const GREATEST: bool> Fold for Extreme<GREATEST> {
    const EMPTY: Self = Self(ABSENT);

    #[inline(always)]
    fn add(self, value: f64) -> Self {
        let beats = if GREATEST { value > self.0 } else { value < self.0 };
        Self(if beats | self.0.is_nan() { value } else { self.0 })
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        if crate::column::is_present(other.0) { self.add(other.0) } else { self }
    }

    #[inline(always)]
    fn value(self) -> f64 {
        self.0
    }
}

/// The variance, by Welford's method, with sums of type `S`.
#[derive(Clone, Copy)]
pub struct Variance<S> {
    count: f64,
    mean: S,
    squares: S,
}

impl<S: Fold> Fold for Variance<S> {
    const EMPTY: Self = Self { count: 0.0, mean: S::EMPTY, squares: S::EMPTY };

    #[inline(always)]
    fn add(self, value: f64) -> Self {
        let (count, delta) = (self.count + 1.0, value - self.mean.value());
        let mean = self.mean.add(delta / count);
        Self { count, mean, squares: self.squares.add(delta * (value - mean.value())) }
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, delta) = (self.count + other.count, other.mean.value() - self.mean.value());
        let shift = delta * (other.count / count);
        let squares = self.squares.merge(other.squares).add(delta * shift * self.count);
        Self { count, mean: self.mean.add(shift), squares }
    }

    fn value(self) -> f64 {
        if self.count == 0.0 { ABSENT } else { self.squares.value() / self.count }
    }
}

/// A float as an integer that sorts as it does, with NaN first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranked(i64);

impl Ranked {
    #[inline(always)]
    pub fn new(value: f64) -> Self {
        // Adding zero makes -0 equal to 0.
        Self(if value.is_nan() { i64::MIN } else { Self::flip((value + 0.0).to_bits() as i64) })
    }

    #[inline(always)]
    fn flip(bits: i64) -> i64 {
        bits ^ ((bits >> 63) as u64 >> 1) as i64
    }

    #[inline(always)]
    fn value(self) -> f64 {
        if self.0 == i64::MIN { f64::NAN } else { f64::from_bits(Self::flip(self.0) as u64) }
    }
}

/// The answer for a quantile that is not from 0 to 1.
#[inline]
pub fn outside_quantile(quantile: f64) -> Option<f64> {
    match quantile {
        0.0..=1.0 => None,
        _ if quantile.is_nan() => Some(f64::NAN),
        _ => Some(f64::INFINITY.copysign(quantile)),
    }
}

/// `neighbours` gives the value at a position in sorted order, and the next one if there is any.
#[inline(always)]
pub fn interpolate(
    quantile: f64,
    count: usize,
    neighbours: impl FnOnce(usize) -> (Ranked, Option<Ranked>),
) -> f64 {
    if let Some(answer) = outside_quantile(quantile) {
        return answer;
    }
    let rank = quantile * (count - 1) as f64;
    let nth = rank as i64;
    let ((lower, upper), weight) = (neighbours(nth as usize), rank - nth as f64);
    lower.value() * (1.0 - weight) + upper.unwrap_or(lower).value() * weight
}

pub fn quantile_of(quantile: f64, values: &mut [Ranked]) -> f64 {
    interpolate(quantile, values.len(), |at| {
        let (_, lower, above) = values.select_nth_unstable(at);
        (*lower, above.iter().min().copied())
    })
}
