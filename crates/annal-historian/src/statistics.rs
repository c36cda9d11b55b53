//! What can be said of samples without regard to the time between them. It merges across windows and series.

use std::cmp::Ordering;
use std::ops::Range;

use annal_model::{Sample, Samples, Sum, TimeRange, Value};
use annal_store::Summary;

use crate::error::Result;
use crate::intervals::Page;
use crate::number::Number;
use crate::reader::{Reader, after};
use crate::series::Series;
use crate::tally::{Class, Rules, Stretch, for_each_stretch};

/// How much of [`Statistics`] is wanted. The rest may be missing or wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The count, the first and the last.
    Counts,
    /// Also the sum, the mean and the extremes.
    Values,
    /// Also the variance, for which slices must be decoded.
    Spread,
}

/// Describes samples that have a value and are not Bad. Those that are no finite number or boolean are
/// counted, and may be first or last, but take no part in the arithmetic.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    count: u64,
    ends: Option<[Sample; 2]>,
    numbers: Option<Numbers>,
    /// By [`INFINITIES`].
    has_infinity: [bool; 2],
}

const INFINITIES: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

#[derive(Clone, Debug)]
struct Numbers {
    count: u64,
    sum: Sum,
    /// The sum of the squared distances from the mean.
    squares: f64,
    min: Extreme,
    max: Extreme,
}

/// The earliest sample with the least or the greatest value.
#[derive(Clone, Debug)]
pub(crate) struct Extreme {
    pub sample: Sample,
    pub repeats: bool,
}

impl Extreme {
    /// Takes `other` if it compares to this one as `wins`.
    pub fn challenge(&mut self, other: &Self, wins: Ordering) {
        match Number::of(&other.sample.value).partial_cmp(&Number::of(&self.sample.value)) {
            Some(Ordering::Equal) if other.sample.time < self.sample.time => {
                *self = Self { sample: other.sample.clone(), repeats: true }
            }
            Some(Ordering::Equal) => self.repeats = true,
            order if order == Some(wins) => *self = other.clone(),
            _ => {}
        }
    }
}

impl Numbers {
    fn mean(&self) -> f64 {
        self.sum.total() / self.count as f64
    }

    fn merge(&mut self, other: &Self) {
        // Chan's formula.
        let (distance, weight) = (other.mean() - self.mean(), self.count as f64 * other.count as f64);
        self.count += other.count;
        self.squares += other.squares + distance * distance * weight / self.count as f64;
        self.sum.merge(other.sum);
        self.min.challenge(&other.min, Ordering::Less);
        self.max.challenge(&other.max, Ordering::Greater);
    }
}

impl Statistics {
    pub(crate) fn of(stretch: &Stretch, detail: Detail) -> Self {
        let numbers = stretch.summary.as_ref().map(|summary: &Summary| Numbers {
            count: summary.count as u64,
            sum: summary.sum.into(),
            squares: if detail == Detail::Spread { stretch.squares(summary) } else { 0.0 },
            min: Extreme { sample: summary.min.clone(), repeats: summary.min_repeats },
            max: Extreme { sample: summary.max.clone(), repeats: summary.max_repeats },
        });
        let has_infinity =
            INFINITIES.map(|it| matches!(stretch.ends[0].value, Value::Float(value) if value == it));
        Self { count: stretch.count, ends: Some(stretch.ends.clone()), numbers, has_infinity }
    }

    /// Takes in some rows, which must be in order of time.
    pub fn add(&mut self, samples: &Samples, rows: Range<usize>) {
        let rules = Rules::plain(Detail::Spread);
        for_each_stretch(samples, rows, rules.detail, |stretch| {
            if rules.class(&stretch.ends[0]) <= Class::Uncertain {
                self.merge(&Self::of(&stretch, rules.detail));
            }
        });
    }

    /// Takes in the samples of `other`, whatever their times and series.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.has_infinity = [0, 1].map(|sign| self.has_infinity[sign] | other.has_infinity[sign]);
        match (&mut self.ends, &other.ends) {
            (Some([first, last]), Some([other_first, other_last])) => {
                if other_first.time < first.time {
                    *first = other_first.clone();
                }
                if other_last.time > last.time {
                    *last = other_last.clone();
                }
            }
            (None, ends) => self.ends = ends.clone(),
            (_, None) => {}
        }
        match (&mut self.numbers, &other.numbers) {
            (Some(numbers), Some(other)) => numbers.merge(other),
            (None, numbers) => self.numbers = numbers.clone(),
            (_, None) => {}
        }
    }

    /// How many samples there are, of any type.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The earliest, of any type.
    pub fn first(&self) -> Option<&Sample> {
        self.ends.as_ref().map(|[first, _]| first)
    }

    /// The latest, of any type.
    pub fn last(&self) -> Option<&Sample> {
        self.ends.as_ref().map(|[_, last]| last)
    }

    /// Those of the two infinities that occur, in order. The figures below are of the finite numbers alone.
    pub fn infinities(&self) -> impl Iterator<Item = f64> {
        INFINITIES.into_iter().zip(self.has_infinity).filter_map(|(it, occurs)| occurs.then_some(it))
    }

    /// The sum.
    pub fn sum(&self) -> Option<f64> {
        self.numbers.as_ref().map(|numbers| numbers.sum.total())
    }

    /// The arithmetic mean.
    pub fn mean(&self) -> Option<f64> {
        // Rounding must not move the mean of a constant.
        let [min, max] = [self.min()?, self.max()?].map(|extreme| crate::number::float(&extreme.value));
        self.numbers.as_ref().map(|numbers| numbers.mean().clamp(min, max))
    }

    /// The earliest of those with the least value.
    pub fn min(&self) -> Option<&Sample> {
        self.extremes().map(|[min, _]| &min.sample)
    }

    /// The earliest of those with the greatest value.
    pub fn max(&self) -> Option<&Sample> {
        self.extremes().map(|[_, max]| &max.sample)
    }

    /// The one farthest from zero; of two, the positive one.
    pub fn extreme(&self) -> Option<&Sample> {
        let [min, max] = [self.min()?, self.max()?];
        let magnitude = |sample: &Sample| Number::of(&sample.value).map(Number::magnitude);
        Some(if magnitude(min) > magnitude(max) { min } else { max })
    }

    /// The variance with the divisor n - 1. That of one number is 0.
    pub fn sample_variance(&self) -> Option<f64> {
        self.variance(1)
    }

    /// The variance with the divisor n.
    pub fn population_variance(&self) -> Option<f64> {
        self.variance(0)
    }

    fn variance(&self, spent: u64) -> Option<f64> {
        let Numbers { count, squares, min, max, .. } = self.numbers.as_ref()?;
        let is_constant = crate::number::same(&min.sample.value, &max.sample.value);
        Some(if is_constant { 0.0 } else { squares / (count - spent) as f64 })
    }

    pub(crate) fn extremes(&self) -> Option<[&Extreme; 2]> {
        self.numbers.as_ref().map(|numbers| [&numbers.min, &numbers.max])
    }
}

impl Reader<'_> {
    /// The statistics of each window. They may overlap or leave gaps; the series is read once in any case.
    /// Memory grows with their number.
    pub fn statistics(
        &mut self,
        series: Series,
        windows: &[TimeRange],
        detail: Detail,
    ) -> Result<Vec<Statistics>> {
        let filled = || windows.iter().filter(|window| !window.is_empty());
        let last = filled().map(|window| window.last).max().unwrap_or_default();
        let edges = filled().flat_map(|window| [window.first, after(window.last).first]);
        let mut starts: Vec<_> = edges.filter(|&edge| edge <= last).collect();
        starts.sort();
        starts.dedup();
        let page = Page::new(starts, last);
        let tallies = self.tallies(series, &Rules::plain(detail), &page)?;
        let mut tree =
            MergeTree { levels: vec![tallies.into_iter().map(|tally| tally.statistics).collect()] };
        let of_window = |window: &TimeRange| match window.is_empty() {
            true => Statistics::default(),
            false => tree.merged(page.index_of(window.first)..page.index_of(window.last) + 1),
        };
        Ok(windows.iter().map(of_window).collect())
    }
}

/// Makes a sliding window cost the logarithm of its length. Each level merges pairs of the one below.
struct MergeTree {
    levels: Vec<Vec<Statistics>>,
}

impl MergeTree {
    fn merged(&mut self, Range { mut start, mut end }: Range<usize>) -> Statistics {
        let (mut all, mut level) = (Statistics::default(), 0);
        while start < end {
            if level == self.levels.len() {
                let merge = |[first, second]: &[Statistics; 2]| {
                    let mut both = first.clone();
                    both.merge(second);
                    both
                };
                self.levels.push(self.levels[level - 1].as_chunks().0.iter().map(merge).collect());
            }
            if start % 2 == 1 {
                all.merge(&self.levels[level][start]);
            }
            if end % 2 == 1 {
                all.merge(&self.levels[level][end - 1]);
            }
            (start, end, level) = (start.div_ceil(2), end / 2, level + 1);
        }
        all
    }
}
