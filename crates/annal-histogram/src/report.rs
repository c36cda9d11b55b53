//! A snapshot as text for people.

use std::fmt;

use crate::{Schema, Snapshot};

const PERCENTS: [f64; 6] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99];
const MAX_BUCKET_ROWS: usize = 24;
const LONGEST_BAR: f64 = 40.0;

/// Displays a snapshot's statistics, its percentiles and a bar for each bucket.
pub struct Report<'a> {
    snapshot: &'a Snapshot,
    show: fn(f64) -> String,
}

impl Snapshot {
    /// A report of plain numbers.
    pub fn report(&self) -> Report<'_> {
        Report { snapshot: self, show: |value| format!("{}", (value * 100.0).round() / 100.0) }
    }

    /// A report of values that are nanoseconds, shown as `1.25ms` and the like.
    pub fn duration_report(&self) -> Report<'_> {
        let show = |value| format!("{:.2?}", std::time::Duration::from_nanos(value as u64));
        Report { snapshot: self, show }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report().fmt(formatter)
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.snapshot;
        write!(formatter, "count {}", snapshot.count())?;
        if snapshot.count() == 0 {
            return writeln!(formatter);
        }
        let statistics = [
            ("min", Some(snapshot.min as f64)),
            ("mean", snapshot.mean()),
            ("max", Some(snapshot.max as f64)),
            ("stddev", snapshot.standard_deviation()),
        ];
        for (name, value) in statistics {
            write!(formatter, "  {name} {}", (self.show)(value.unwrap_or_default()))?;
        }
        let percentiles = PERCENTS.map(|percent| {
            format!("p{percent} {}", (self.show)(snapshot.percentile(percent).unwrap_or_default()))
        });
        writeln!(formatter, "\n{}", percentiles.join("  "))?;
        self.write_bars(formatter)
    }
}

impl Report<'_> {
    fn write_bars(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut coarse = self.snapshot.clone();
        while coarse.counts.len() > MAX_BUCKET_ROWS
            && let Some(schema) = Schema::new(coarse.schema.number() - 1)
        {
            coarse = coarse.reduced_to(schema);
        }
        let zero = (coarse.zero_count > 0).then_some(((0, 0), coarse.zero_count));
        let rows: Vec<_> = (zero.into_iter())
            .chain(coarse.buckets().map(|bucket| (bucket.whole_range(), bucket.count)))
            .map(|((first, last), count)| ((self.show)(first as f64), (self.show)(last as f64), count))
            .collect();
        let width = rows.iter().map(|(first, last, _)| first.len().max(last.len())).max().unwrap_or(0);
        let tallest = rows.iter().map(|&(_, _, count)| count).max().unwrap_or(0);
        let count_width = tallest.to_string().len();
        let one_percent = coarse.count() as f64 / 100.0;
        let mut seen = 0;
        for (first, last, count) in rows {
            seen += count;
            let (share, cumulative) = (count as f64 / one_percent, seen as f64 / one_percent);
            let bar = "#".repeat((count as f64 / tallest as f64 * LONGEST_BAR).ceil() as usize);
            write!(formatter, "{first:>width$} to {last:>width$}  {count:>count_width$}")?;
            writeln!(formatter, " {share:>6.2}% {cumulative:>6.2}%  {bar}")?;
        }
        Ok(())
    }
}
