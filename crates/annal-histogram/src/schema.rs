//! The arithmetic of Prometheus's exponential buckets, with the same float results.

/// How finely powers of two are divided: bucket `i` holds the values in `(b^(i-1), b^i]`, where
/// `b = 2^(2^-schema)`. A greater schema is finer.
///
/// ```
/// use annal_histogram::Schema;
///
/// let (fine, coarse) = (Schema::new(3).unwrap(), Schema::new(0).unwrap());
/// assert_eq!(fine.index(5.0), 19);
/// assert_eq!(coarse.upper_bound(fine.index_in(coarse, 19)), 8.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Schema(i32);

/// The finest schema's bounds from 1 up to 2.
///
/// Prometheus's bounds are not the nearest floats. Each schema keeps those of the one before, and puts
/// after each its product with the schema's base, so the rounding errors are reproduced here.
pub(crate) const OCTAVE_BOUNDS: [f64; 256] = {
    const BASES: [f64; 8] = [
        std::f64::consts::SQRT_2.next_down(),
        1.189207115002721,
        1.0905077326652577,
        1.0442737824274138,
        1.0218971486541166,
        1.0108892860517005,
        1.0054299011128027,
        1.0027112750502025,
    ];
    let mut bounds = [1.0; 256];
    let mut index = 1_usize;
    while index < bounds.len() {
        let without_lowest_bit = index & (index - 1);
        bounds[index] = bounds[without_lowest_bit] * BASES[7 - index.trailing_zeros() as usize];
        index += 1;
    }
    bounds
};

impl Schema {
    /// Schema -4, whose buckets each span a factor of 65,536.
    pub const COARSEST: Self = Self(-4);
    /// Schema 8, whose buckets are 0.27% wide.
    pub const FINEST: Self = Self(8);

    /// The schema with this number, if it is from -4 to 8.
    pub const fn new(number: i32) -> Option<Self> {
        if Self::COARSEST.0 <= number && number <= Self::FINEST.0 { Some(Self(number)) } else { None }
    }

    /// The number that Prometheus knows it by.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// The bucket that holds the magnitude of `value`. Infinity has one to itself, after the last
    /// finite one. Zero and NaN belong in no bucket, and give an index that means nothing.
    pub fn index(self, value: f64) -> i32 {
        if value.is_infinite() {
            return self.index(f64::MAX) + 1;
        }
        let (fraction, exponent) = libm::frexp(value.abs());
        let step = OCTAVE_BOUNDS.partition_point(|&bound| bound < 2.0 * fraction);
        Self::FINEST.index_in(self, ((exponent - 1) << Self::FINEST.0) + step as i32)
    }

    /// The greatest value in bucket `index`. The last finite bucket ends at `f64::MAX`.
    pub fn upper_bound(self, index: i32) -> f64 {
        let finest_index = i64::from(index) << (Self::FINEST.0 - self.0);
        let octave_len = OCTAVE_BOUNDS.len() as i64;
        match (finest_index.div_euclid(octave_len), finest_index.rem_euclid(octave_len)) {
            (1024, 0) => f64::MAX,
            // Further out, the result is zero or infinite anyway.
            (exponent, step) => libm::ldexp(OCTAVE_BOUNDS[step as usize], exponent.clamp(-2048, 2048) as i32),
        }
    }

    /// The value that bucket `index` starts just above.
    pub fn lower_bound(self, index: i32) -> f64 {
        self.upper_bound(index.saturating_sub(1))
    }

    /// The bucket of `coarser` that contains this schema's bucket `index`.
    ///
    /// # Panics
    ///
    /// If `coarser` is finer than this schema.
    pub fn index_in(self, coarser: Self, index: i32) -> i32 {
        assert!(coarser <= self, "buckets cannot be split");
        (((i64::from(index) - 1) >> (self.0 - coarser.0)) + 1) as i32
    }
}
