//! Finds the step of the grid that integers lie on, such as a page of 4,096 bytes.

use crate::estimate::spread;

/// Divides by one number with a multiplication.
pub(crate) struct Divisor {
    shift: u32,
    /// Of the odd part, modulo 2^64.
    inverse: u64,
    greatest_quotient: u64,
}

impl Divisor {
    pub fn new(divisor: u64) -> Self {
        let shift = divisor.trailing_zeros();
        let odd = divisor >> shift;
        // Each of Newton's steps doubles the five bits that are right at first.
        let inverse = (0..4)
            .fold(odd.wrapping_mul(3) ^ 2, |x, _| x.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(x))));
        Self { shift, inverse, greatest_quotient: u64::MAX / divisor }
    }

    #[inline(always)]
    fn divides(&self, value: u64) -> bool {
        value.wrapping_mul(self.inverse).rotate_right(self.shift) <= self.greatest_quotient
    }

    /// The quotient of a signed multiple.
    #[inline(always)]
    pub fn quotient(&self, multiple: u64) -> u64 {
        ((multiple as i64 >> self.shift) as u64).wrapping_mul(self.inverse)
    }
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b > 1 {
        (a, b) = (b, a % b);
    }
    if b == 1 { 1 } else { a }
}

#[inline(always)]
fn step(pair: &[u64]) -> u64 {
    (pair[0] as i64).abs_diff(pair[1] as i64)
}

fn usable(stride: u64) -> Option<u64> {
    (stride as i64 > 1).then_some(stride)
}

/// The greatest number that divides every step, if it is above one.
#[inline(always)]
pub(crate) fn of_all(values: &[u64]) -> Option<u64> {
    let mut steps = values.windows(2).map(step);
    let mut stride = usable(steps.find(|&step| step != 0)?)?;
    stride = steps.by_ref().take(2).try_fold(stride, |stride, step| usable(gcd(step, stride)))?;
    loop {
        let divisor = Divisor::new(stride);
        match steps.find(|&step| !divisor.divides(step)) {
            Some(step) => stride = usable(gcd(step, stride))?,
            None => return Some(stride),
        }
    }
}

/// A number above `least` that divides nearly every step.
pub(crate) fn of_most(values: &[u64], least: u64) -> Option<u64> {
    let (mut steps, mut count) = ([0; 32], 0);
    for step in spread(values.len() - 1, 32).map(|place| step(&values[place..])).filter(|&step| step != 0) {
        steps[count] = step;
        count += 1;
    }
    let steps = &steps[..count];
    // Steps that are all alike say nothing of a grid, and differences already make them cheap.
    let varied = steps.chunks_exact(4).take(3).filter(|four| four[0] != four[1] || four[2] != four[3]);
    varied
        .filter_map(|four| usable(four.iter().copied().fold(0, gcd)))
        .filter(|&stride| stride > 2 * least)
        .filter(|stride| steps.iter().filter(|&step| step % stride != 0).count() * 8 <= count)
        .max()
}
