//! Cheap measures by which the encoders choose. None of them is part of a format.

/// The binary logarithm of a positive number, within 0.01.
#[inline(always)]
pub(crate) fn log2(value: usize) -> f32 {
    let bits = (value as u32 as f32).to_bits();
    let fraction = (bits & 0x7f_ffff) as f32 / (1 << 23) as f32;
    (bits as i32 - (127 << 23)) as f32 / (1 << 23) as f32 + 0.346 * fraction * (1.0 - fraction)
}

/// The unit of [`magnitude`].
pub(crate) const BIT: u64 = 256;

/// About `log2(1 + 2|value|)` for a two's complement number: what it costs to write.
#[inline(always)]
pub(crate) fn magnitude(value: u64) -> u64 {
    (((value as i64 as f64).abs() + 0.5).to_bits() - 0.5f64.to_bits()) >> 44
}

/// Up to `wanted` places below `len`, spread evenly but out of step with short cycles.
#[inline(always)]
pub(crate) fn spread(len: usize, wanted: usize) -> impl Iterator<Item = usize> + Clone {
    let count = wanted.min(len);
    let step = (len as u32 / count.max(1) as u32) as usize;
    (0..count).map(move |index| index * step + ((usize::from((index as u8).wrapping_mul(159)) * step) >> 8))
}

/// The median of five of the `len` signed numbers that `at` gives.
#[inline(always)]
pub(crate) fn rough_median(len: usize, at: impl Fn(usize) -> u64) -> u64 {
    let [a, b, c, d, e] = [3, 10, 16, 23, 29].map(|part| at(len * part / 32) as i64);
    let (low, high) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    low.min(high).max(low.max(high).min(e)) as u64
}

/// The median of up to 31 of some signed numbers.
pub(crate) fn median(values: &[u64]) -> u64 {
    let mut sample = [0; 31];
    let sample = &mut sample[..values.len().min(31)];
    spread(values.len(), 31).zip(&mut *sample).for_each(|(place, slot)| *slot = values[place] as i64);
    *sample.select_nth_unstable(sample.len() / 2).1 as u64
}

/// How many values differ from the one before.
#[inline(always)]
pub(crate) fn changes(values: &[u64]) -> usize {
    values.iter().zip(&values[1..]).filter(|(a, b)| a != b).count()
}

/// About how many of 64 values, from two stretches, are the same as an earlier one.
pub(crate) fn recurrences(values: &[u64]) -> usize {
    let mut seen = [1; 128];
    let (early, late) = values.split_at(values.len() / 2);
    let sample = early.iter().skip(early.len() / 4).take(32).chain(late.iter().take(32));
    let slot = |value: u64| ((value ^ value >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57) as usize;
    sample.filter(|&&value| std::mem::replace(&mut seen[slot(value)], value) == value).count()
}

/// Whether all values are the same. It gives up early, and otherwise runs at the speed of `memcmp`.
#[inline(always)]
pub(crate) fn is_constant(values: &[u64]) -> bool {
    values.first() == values.last() && values[1..] == values[..values.len() - 1]
}
