//! `quantile_over_time`.

use super::{Slider, Sliding};
use crate::column::ABSENT;
use crate::error::Result;
use crate::statistics::{Ranked, quantile_of, quantile_of_sorted};

#[derive(Default)]
pub struct Ranks {
    all: Vec<Ranked>,
    window: Vec<Ranked>,
}

impl Sliding<'_> {
    pub(super) fn quantiles(
        &self,
        quantiles: &[f64],
        values: &[f64],
        slider: &mut Slider,
        out: &mut [f64],
    ) -> Result<()> {
        let Slider { layout, ranks: Ranks { all, window: sorted }, pacer, .. } = slider;
        all.clear();
        all.extend(values.iter().map(|&value| Ranked::new(value)));
        // Keeping the window sorted costs two searches and a move for each sample; selecting costs a few
        // passes over each window.
        let usual_len = layout.total / out.len().max(1);
        let keeps_sorted = values.len() * (6 + usual_len / 100) < layout.total;
        let mut held = 0..0;
        for ((window, step), out) in layout.windows().zip(layout.steps.clone()).zip(out) {
            pacer.worked(window.len(), self.scope.context)?;
            if window.is_empty() {
                *out = ABSENT;
                continue;
            }
            if keeps_sorted && window.start < held.end && window.end - held.end < 1000 {
                slide(sorted, &all[held.start..window.start], &all[held.end..window.end]);
            } else {
                all[window.clone()].clone_into(sorted);
                if keeps_sorted {
                    sorted.sort_unstable();
                }
            }
            held = window;
            let quantile = quantiles[step];
            *out = if keeps_sorted {
                quantile_of_sorted(quantile, sorted)
            } else {
                quantile_of(quantile, sorted)
            };
        }
        Ok(())
    }
}

fn slide(sorted: &mut Vec<Ranked>, leaving: &[Ranked], entering: &[Ranked]) {
    let pairs = leaving.len().min(entering.len());
    for (&old, &new) in leaving.iter().zip(entering).filter(|(old, new)| old != new) {
        // Only what lies between the two moves, and equal values stay put.
        if old < new {
            let (from, to) =
                (sorted.partition_point(|&it| it <= old), sorted.partition_point(|&it| it < new));
            sorted.copy_within(from..to, from - 1);
            sorted[to - 1] = new;
        } else {
            let (from, to) =
                (sorted.partition_point(|&it| it <= new), sorted.partition_point(|&it| it < old));
            sorted.copy_within(from..to, from + 1);
            sorted[from] = new;
        }
    }
    for &old in &leaving[pairs..] {
        sorted.remove(sorted.partition_point(|&it| it <= old) - 1);
    }
    for &new in &entering[pairs..] {
        sorted.insert(sorted.partition_point(|&it| it <= new), new);
    }
}
