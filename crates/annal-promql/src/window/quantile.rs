//! `quantile_over_time`.
//!
//! Where windows overlap, the series is sorted once. A window is then a set of places in that order, which
//! changes by one bit for each sample that enters or leaves.

use super::{Slider, Sliding};
use crate::column::{ABSENT, vectorised};
use crate::error::Result;
use crate::statistics::{Ranked, interpolate, quantile_of};

/// Sorting a series costs about as much as selecting from it this many times.
const SELECTIONS_A_SORT: usize = 4;

#[derive(Default)]
pub struct Ranks {
    window: Vec<Ranked>,
    /// Each value, with its index in the series.
    sorted: Vec<(Ranked, u32)>,
    /// The inverse: each sample's place in `sorted`.
    places: Vec<u32>,
}

/// A set of places. Finding the nth is quick if the last one found is near.
struct Places {
    words: Vec<u64>,
    cursor: usize,
    before_cursor: usize,
}

impl Places {
    #[inline(always)]
    fn toggle(&mut self, places: &[u32], change: isize) {
        for &place in places {
            let word = place as usize / 64;
            self.words[word] ^= 1 << (place % 64);
            self.before_cursor =
                self.before_cursor.wrapping_add_signed(change * isize::from(word < self.cursor));
        }
    }

    #[inline(always)]
    fn nth(&mut self, nth: usize) -> usize {
        while self.before_cursor > nth {
            self.cursor -= 1;
            self.before_cursor -= self.words[self.cursor].count_ones() as usize;
        }
        while let through = self.before_cursor + self.words[self.cursor].count_ones() as usize
            && through <= nth
        {
            (self.cursor, self.before_cursor) = (self.cursor + 1, through);
        }
        let (word, skipped, mut bit) = (self.words[self.cursor], (nth - self.before_cursor) as u32, 0);
        for width in [32, 16, 8, 4, 2, 1] {
            bit += width * usize::from((word & ((1 << (bit + width)) - 1)).count_ones() <= skipped);
        }
        self.cursor * 64 + bit
    }

    /// The least that is greater than `place`, given that there is one.
    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        let (mut index, mut word) = (place / 64, self.words[place / 64] & (!1 << (place % 64)));
        while word == 0 {
            index += 1;
            word = self.words[index];
        }
        index * 64 + word.trailing_zeros() as usize
    }
}

impl Sliding<'_> {
    pub(super) fn quantiles(
        &self,
        quantiles: &[f64],
        values: &[f64],
        slider: &mut Slider,
        out: &mut [f64],
    ) -> Result<()> {
        let Slider { layout, ranks: Ranks { window: held, sorted, places }, .. } = slider;
        let quantiles = &quantiles[layout.steps.clone()];
        if layout.total <= SELECTIONS_A_SORT * values.len() {
            for ((window, &quantile), out) in layout.windows().zip(quantiles).zip(out) {
                held.clear();
                held.extend(values[window].iter().map(|&value| Ranked::new(value)));
                *out = if held.is_empty() { ABSENT } else { quantile_of(quantile, held) };
            }
            return Ok(());
        }
        sorted.clear();
        sorted.extend(values.iter().map(|&value| Ranked::new(value)).zip(0..));
        sorted.sort_unstable_by_key(|entry| entry.0);
        places.resize(values.len(), 0);
        sorted.iter().zip(0..).for_each(|(entry, place)| places[entry.1 as usize] = place);
        let mut set = Places { words: vec![0; values.len().div_ceil(64)], cursor: 0, before_cursor: 0 };
        let (mut held, pacer) = (0..0, &mut slider.pacer);
        vectorised(
            #[inline(always)]
            || {
                for ((window, &quantile), out) in layout.windows().zip(quantiles).zip(out) {
                    pacer.worked(set.words.len(), self.scope.context)?;
                    set.toggle(&places[held.end..window.end], 1);
                    set.toggle(&places[held.start..window.start], -1);
                    held = window;
                    *out = if held.is_empty() {
                        ABSENT
                    } else {
                        interpolate(
                            quantile,
                            held.len(),
                            #[inline(always)]
                            |nth| {
                                let place = set.nth(nth);
                                (sorted[place].0, (nth + 1 < held.len()).then(|| sorted[set.after(place)].0))
                            },
                        )
                    };
                }
                Ok(())
            },
        )
    }
}
