//! Adds floats without piling up rounding errors.

/// Independent accumulators, which the processor can advance at once.
const LANES: usize = 4;

/// A sum that keeps what rounding takes from it (Knuth's two-sum).
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    rounded: f64,
    error: f64,
}

impl Sum {
    /// The sum of each item's `term`.
    #[inline]
    pub fn of<T: Copy>(items: &[T], term: impl Fn(T) -> f64) -> Self {
        let (groups, rest) = items.as_chunks::<LANES>();
        let (mut rounded, mut errors) = ([0.0; LANES], [0.0; LANES]);
        for group in groups {
            for lane in 0..LANES {
                let error;
                (rounded[lane], error) = two_sum(rounded[lane], term(group[lane]));
                errors[lane] += error;
            }
        }
        let mut sum = Self { rounded: 0.0, error: errors.iter().sum() };
        rounded.into_iter().chain(rest.iter().map(|&item| term(item))).for_each(|term| sum.add(term));
        sum
    }

    /// Adds a term.
    #[inline]
    pub fn add(&mut self, term: f64) {
        let (rounded, error) = two_sum(self.rounded, term);
        (self.rounded, self.error) = (rounded, self.error + error);
    }

    /// Adds the terms of another sum.
    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.add(other.rounded);
        self.error += other.error;
    }

    /// The nearest float.
    #[inline]
    pub fn total(self) -> f64 {
        if self.rounded.is_finite() { self.rounded + self.error } else { self.rounded }
    }
}

impl From<f64> for Sum {
    #[inline]
    fn from(term: f64) -> Self {
        Self { rounded: term, error: 0.0 }
    }
}

/// The rounded sum, and what it lacks.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let rounded = a + b;
    let taken = rounded - a;
    (rounded, (a - (rounded - taken)) + (b - taken))
}
