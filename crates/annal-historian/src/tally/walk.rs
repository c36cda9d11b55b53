//! Reads a series once, and gives each interval of a page its tally.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use annal_model::{TimeRange, Timestamp};
use annal_store::Direction;

use super::{Rules, Stretch, Tally, for_each_stretch};
use crate::error::{Error, Result};
use crate::intervals::{Intervals, Page};
use crate::reader::{Reader, after};
use crate::series::Series;

/// Work is counted in decoded samples. After this much, the rest is likely worth the start of threads.
const WORK_ALONE: usize = 32 << 10;
const WORK_OF_A_RUN: usize = 64;
/// Samples may be spread unevenly, so threads take turns at several shares.
const SHARES_A_THREAD: usize = 4;

/// The tallies of the intervals that overlap a range, for their samples inside it.
struct Share {
    first_index: usize,
    tallies: Vec<Tally>,
}

impl Reader<'_> {
    pub(crate) fn tallies(&mut self, series: Series, rules: &Rules, page: &Page) -> Result<Vec<Tally>> {
        let mut rest = page.range();
        if rest.is_empty() {
            return Ok(Vec::new());
        }
        let work = if self.threads > 1 { WORK_ALONE } else { usize::MAX };
        let mut tallies = self.walk(series, rules, page, &mut rest, work)?.tallies;
        let as_stored = Series { transform: None, ..series };
        let Some(last) = self.find(as_stored, rest, Direction::Backward, |_| true)? else {
            return Ok(tallies);
        };
        for share in self.walk_together(series, rules, page, TimeRange { last: last.time, ..rest })? {
            for (tally, later) in tallies[share.first_index..].iter_mut().zip(share.tallies) {
                tally.append(later, rules);
            }
        }
        Ok(tallies)
    }

    /// Returns the shares in order of time.
    fn walk_together(
        &mut self,
        series: Series,
        rules: &Rules,
        page: &Page,
        range: TimeRange,
    ) -> Result<Vec<Share>> {
        let starts = match Intervals::even(range.first, range.last, (self.threads * SHARES_A_THREAD) as u64) {
            Ok(shares) => shares.page(0).starts,
            Err(_) => vec![range.first],
        };
        let (ranges, next) = (Page::new(starts, range.last), AtomicUsize::new(0));
        let work = |reader: &mut Reader| -> Result<Vec<(usize, Share)>> {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            let walk =
                |turn| Ok((turn, reader.walk(series, rules, page, &mut ranges.interval(turn), usize::MAX)?));
            turns.take_while(|&turn| turn < ranges.starts.len()).map(walk).collect()
        };
        let new_helper = self.helpers();
        let mut shares = thread::scope(|scope| {
            let helpers: Vec<_> =
                (1..self.threads).map(|_| scope.spawn(|| work(&mut new_helper()))).collect();
            let mut shares = work(self)?;
            for helper in helpers {
                shares.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok::<_, Error>(shares)
        })?;
        shares.sort_by_key(|&(turn, _)| turn);
        Ok(shares.into_iter().map(|(_, share)| share).collect())
    }

    /// Stops once `work` is done, and leaves in `range` what it has not read.
    fn walk(
        &mut self,
        series: Series,
        rules: &Rules,
        page: &Page,
        range: &mut TimeRange,
        mut work: usize,
    ) -> Result<Share> {
        let whole = std::mem::replace(range, TimeRange::EMPTY);
        let first_index = page.index_of(whole.first);
        let mut tallies = vec![Tally::default(); page.index_of(whole.last) + 1 - first_index];
        let mut index = first_index;
        let mut interval_of = |time: Timestamp| {
            if time > page.interval(index).last {
                index = if time <= page.interval(index + 1).last { index + 1 } else { page.index_of(time) };
            }
            (index - first_index, page.interval(index).last)
        };
        self.visit(series, whole, Direction::Forward, |mut run| {
            let span = run.span();
            let (place, last) = interval_of(span.first);
            let summary = if span.last <= last { run.summary()? } else { None };
            if let Some(summary) = summary.filter(|summary| rules.is_served_by(summary)) {
                tallies[place].append(Tally::of(&Stretch::summarized(summary), rules), rules);
            } else {
                work = work.saturating_sub(run.stored_count());
                let (samples, mut row) = (&*run.samples()?, 0);
                while let Some(&time) = samples.times().get(row) {
                    let (place, last) = interval_of(time);
                    let end = row + samples.times()[row..].partition_point(|&time| time <= last);
                    for_each_stretch(samples, row..end, rules.detail, |stretch| {
                        tallies[place].append(Tally::of(&stretch, rules), rules);
                    });
                    row = end;
                }
            }
            work = work.saturating_sub(WORK_OF_A_RUN);
            if work == 0 {
                *range = whole.intersection(after(span.last));
            }
            Ok::<_, Error>(if work == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(Share { first_index, tallies })
    }
}
