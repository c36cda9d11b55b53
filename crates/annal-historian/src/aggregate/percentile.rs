//! Exact percentiles in bounded memory.
//!
//! Intervals with few samples are read together and selected in memory. For one with many, each pass over
//! it settles 16 more bits of the value sought, until few candidates are left.

use std::ops::ControlFlow;

use annal_model::{TimeRange, Timestamp};
use annal_store::Direction;

use crate::error::{Error, Result};
use crate::intervals::Page;
use crate::reader::Reader;
use crate::series::Series;
use crate::tally::Tally;

const MAX_HELD_VALUES: u64 = 1 << 18;
const DIGIT_BITS: u32 = 16;

/// Maps floats to integers of the same order.
fn key(value: f64) -> u64 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | 1 << 63 }
}

fn value(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 0 { !key } else { key & !(1 << 63) })
}

/// The percentile of `count` values, on the straight line between the two nearest ranks.
fn between_ranks(count: u64, percent: f64, mut nth: impl FnMut(u64) -> Result<u64>) -> Result<Option<f64>> {
    let Some(last_rank) = count.checked_sub(1) else { return Ok(None) };
    let rank = last_rank as f64 * percent / 100.0;
    let (low, share) = (value(nth(rank as u64)?), rank.fract());
    let high = if share == 0.0 { low } else { value(nth(last_rank.min(rank as u64 + 1))?) };
    Ok(Some(if low == high { low } else { low * (1.0 - share) + high * share }))
}

impl Reader<'_> {
    /// That of each interval's Good numbers.
    pub(super) fn percentiles(
        &mut self,
        series: Series,
        page: &Page,
        tallies: &[Tally],
        percent: f64,
    ) -> Result<Vec<Option<f64>>> {
        let mut results = Vec::new();
        while results.len() < tallies.len() {
            let (first, mut held) = (results.len(), 0);
            let fits = |tally: &&Tally| {
                held += tally.statistics.count();
                held <= MAX_HELD_VALUES
            };
            let (together, interval) =
                (tallies[first..].iter().take_while(fits).count(), page.interval(first));
            if together == 0 {
                let nth = |rank| self.nth_key(series, interval, rank);
                results.push(between_ranks(tallies[first].statistics.count(), percent, nth)?);
                continue;
            }
            let (mut keys, mut index) = (vec![Vec::new(); together], first);
            self.for_each_key(series, interval.hull(page.interval(first + together - 1)), |time, key| {
                if time > page.interval(index).last {
                    index = page.index_of(time);
                }
                keys[index - first].push(key);
            })?;
            for mut keys in keys {
                let count = keys.len() as u64;
                results.push(between_ranks(count, percent, |rank| {
                    Ok(*keys.select_nth_unstable(rank as usize).1)
                })?);
            }
        }
        Ok(results)
    }

    /// A write between two passes may move a rank; the answer is then a value near it.
    fn nth_key(&mut self, series: Series, range: TimeRange, mut rank: u64) -> Result<u64> {
        let (mut least, mut greatest) = (0, u64::MAX);
        for shift in (0..u64::BITS).step_by(DIGIT_BITS as usize).rev() {
            let (mut counts, mut keys) = (vec![0u64; 1 << DIGIT_BITS], Vec::new());
            self.for_each_key(series, range, |_, key| {
                if (least..=greatest).contains(&key) {
                    counts[usize::from((key >> shift) as u16)] += 1;
                    keys.extend((keys.len() as u64 <= MAX_HELD_VALUES).then_some(key));
                }
            })?;
            rank = rank.min(counts.iter().sum::<u64>().saturating_sub(1));
            if (1..=MAX_HELD_VALUES).contains(&(keys.len() as u64)) {
                return Ok(*keys.select_nth_unstable(rank as usize).1);
            }
            let mut digit = 0;
            while digit + 1 < counts.len() && rank >= counts[digit] {
                (rank, digit) = (rank - counts[digit], digit + 1);
            }
            least |= (digit as u64) << shift;
            greatest = least | ((1 << shift) - 1);
        }
        Ok(least)
    }

    fn for_each_key(
        &mut self,
        series: Series,
        range: TimeRange,
        mut visit: impl FnMut(Timestamp, u64),
    ) -> Result<()> {
        self.scan(series, range, Direction::Forward, |samples| {
            for (row, (&time, &bits)) in samples.times().iter().zip(samples.bits()).enumerate() {
                let tag = samples.tag(row);
                if let Some(value) =
                    tag.kind.to_f64(bits).filter(|it| it.is_finite() && tag.quality.is_good())
                {
                    visit(time, key(value));
                }
            }
            Ok::<_, Error>(ControlFlow::Continue(()))
        })
    }
}
