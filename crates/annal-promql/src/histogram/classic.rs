//! `histogram_quantile` and `histogram_fraction`, for which a histogram may also be a family of series
//! with an `le` label.

use super::Histogram;
use super::estimate::{Spread, fraction};
use crate::column::{ABSENT, Column, Strip};
use crate::context::Pacer;
use crate::error::Result;
use crate::eval::{Scalars, Scope};
use crate::groups::{Groups, Members};
use crate::labels;
use crate::notes::{Note, Notes};
use crate::statistics::outside_quantile;
use crate::stream::{Row, Rows, Stream};
use crate::syntax::ast::Expr;

const BOUND_LABEL: &str = "le";

/// An upper bound, and the observations up to it.
type Cumulative = (f64, f64);

enum Estimate {
    Quantile(Scalars),
    Fraction(Scalars, Scalars),
}

impl<'q> Scope<'q> {
    /// Two arguments ask for a quantile, and three for a fraction.
    pub fn estimate(self, arguments: &'q [Expr]) -> Result<Stream<'q>> {
        let (input, scalars) = arguments.split_last().expect("there are arguments");
        let stream = Self { marks_resets: false, ..self }.vector(input)?;
        self.estimate_of(stream, scalars, input.offset)
    }

    #[inline(never)]
    fn estimate_of(self, stream: Stream<'q>, scalars: &'q [Expr], offset: usize) -> Result<Stream<'q>> {
        let first = self.scalar(&scalars[0])?;
        let estimate = if let Some(upper) = scalars.get(1) {
            Estimate::Fraction(first, self.scalar(upper)?)
        } else {
            for note in Note::invalid_quantiles(&first) {
                self.context.notebook.write(&note, "", scalars[0].offset);
            }
            Estimate::Quantile(first)
        };
        let family = |all: &str, key: &mut String| labels::filter(all, key, |name| name != BOUND_LABEL);
        let families = Groups::<Members>::of(self.context, stream, offset, &(), &family)?;
        let rows = families.finish(self.context, offset, |key, slot, notes, out| {
            self.estimate_family(&estimate, &key, slot.group.rows, notes, out)?;
            notes.file(&self.context.notebook, &key, offset);
            Ok(())
        })?;
        let mut stream = Stream::of(self.context, rows);
        stream.fragmented = true;
        Ok(stream)
    }

    fn estimate_family(
        self,
        estimate: &Estimate,
        key: &str,
        rows: Vec<Row>,
        notes: &mut Notes,
        out: &mut Rows,
    ) -> Result<()> {
        let mut bounded = Vec::new();
        for row in rows.iter().filter(|row| !row.column.floats.cells.is_empty()) {
            let text = labels::get(&row.labels, BOUND_LABEL);
            match text.parse::<f64>() {
                Ok(bound) => bounded.push((bound, &row.column)),
                Err(_) => notes.raise(Note::BadBucketLabel(text.to_owned())),
            }
        }
        bounded.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut classic = self.estimate_classic(estimate, &bounded, notes)?;
        for row in rows.into_iter().filter(|row| !row.column.histograms.is_empty()) {
            let (mut native, mut pacer) = (Column::default(), Pacer::default());
            for (step, histogram) in &row.column.histograms {
                pacer.worked(histogram.work(), self.context)?;
                if row.labels == key && classic.float(*step).is_some() {
                    notes.raise(Note::ClassicAndNative);
                    classic.set(*step, None);
                } else {
                    native.floats.cover(*step..step + 1, ABSENT)[0] =
                        estimate.of_native(*step, histogram, notes);
                }
            }
            out.push(Row::new(row.labels, true, native))?;
        }
        out.push(Row::new(key.to_owned(), true, classic))
    }

    fn estimate_classic(
        self,
        estimate: &Estimate,
        bounded: &[(f64, &Column)],
        notes: &mut Notes,
    ) -> Result<Column> {
        let (mut results, mut buckets, mut pacer) =
            (Strip::default(), Vec::<Cumulative>::new(), Pacer::default());
        for (_, column) in bounded {
            results.cover(column.floats.steps(), ABSENT);
        }
        for (step, result) in results.iter_mut() {
            pacer.worked(bounded.len(), self.context)?;
            buckets.clear();
            for &(bound, column) in bounded {
                match (column.float(step), buckets.last_mut()) {
                    (Some(count), Some(same)) if same.0 == bound => same.1 += count,
                    (Some(count), _) => buckets.push((bound, count)),
                    (None, _) => {}
                }
            }
            if !buckets.is_empty() {
                *result = estimate.of_classic(step, &mut buckets, notes);
            }
        }
        Ok(results.into())
    }
}

impl Estimate {
    fn of_native(&self, step: usize, histogram: &Histogram, notes: &mut Notes) -> f64 {
        match self {
            Self::Quantile(quantiles) => histogram.quantile(quantiles[step], notes),
            Self::Fraction(lower, upper) => histogram.fraction([lower[step], upper[step]], notes),
        }
    }

    fn of_classic(&self, step: usize, buckets: &mut [Cumulative], notes: &mut Notes) -> f64 {
        let (last_bound, total) = buckets[buckets.len() - 1];
        let is_whole = last_bound == f64::INFINITY;
        match self {
            Self::Quantile(quantiles) => outside_quantile(quantiles[step]).unwrap_or_else(|| {
                if is_whole { quantile(quantiles[step], buckets, notes) } else { f64::NAN }
            }),
            Self::Fraction(lower, upper) if is_whole => {
                let spreads = (0..buckets.len()).map(|index| spread(buckets, index));
                fraction(spreads, [lower[step], upper[step]], total, total)
            }
            Self::Fraction(..) => f64::NAN,
        }
    }
}

fn spread(buckets: &[Cumulative], index: usize) -> Spread {
    let (upper, through) = buckets[index];
    let origin = (if upper > 0.0 { 0.0 } else { f64::NEG_INFINITY }, 0.0);
    let (lower, below) = index.checked_sub(1).map_or(origin, |before| buckets[before]);
    Spread { lower, upper, count: through - below, is_linear: true }
}

fn quantile(quantile: f64, buckets: &mut [Cumulative], notes: &mut Notes) -> f64 {
    let mut total = buckets[0].1;
    for (_, count) in &mut buckets[1..] {
        // A difference this small is rounding, from summing the buckets apart.
        let is_noise = (*count - total).abs() < 1e-12 * (count.abs() + total.abs()).min(f64::MAX);
        if !is_noise && *count < total {
            notes.raise(Note::ForcedMonotonicity);
        } else if !is_noise {
            total = *count;
        }
        *count = total;
    }
    let finite = &buckets[..buckets.len() - 1];
    if finite.is_empty() || total == 0.0 {
        return f64::NAN;
    }
    let rank = quantile * total;
    match finite.iter().position(|bucket| bucket.1 >= rank) {
        None => finite[finite.len() - 1].0,
        Some(0) if finite[0].0 <= 0.0 => finite[0].0,
        Some(index) => {
            let (bucket, below) =
                (spread(finite, index), index.checked_sub(1).map_or(0.0, |it| finite[it].1));
            bucket.value_at((rank - below) / bucket.count)
        }
    }
}
