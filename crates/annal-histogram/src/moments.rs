//! Sums wide enough to stay exact for 2^64 values of any size.

use ethnum::U256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moments {
    pub count: u64,
    pub sum: u128,
    pub sum_of_squares: U256,
}

impl Moments {
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            count: self.count.saturating_sub(earlier.count),
            sum: self.sum.saturating_sub(earlier.sum),
            sum_of_squares: self.sum_of_squares.saturating_sub(earlier.sum_of_squares),
        }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    pub fn standard_deviation(&self) -> Option<f64> {
        // In floats this difference would cancel to noise when large values lie close together.
        let sum = U256::from(self.sum);
        let spread = (U256::from(self.count) * self.sum_of_squares).saturating_sub(sum * sum);
        (self.count > 0).then(|| spread.as_f64().sqrt() / self.count as f64)
    }
}
