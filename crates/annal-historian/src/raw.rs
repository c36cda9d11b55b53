//! Raw reads as OPC UA Part 11 has them: with bounds, in either direction, a page at a time.

use std::ops::ControlFlow;

use annal_model::{Quality, Sample, Samples, TimeRange, Timestamp, Value};
use annal_store::Direction;

use crate::error::{Error, Result};
use crate::reader::{self, Reader};
use crate::series::Series;

const BOUND_NOT_FOUND: Quality = Quality(0x80D7_0000);

/// A request for stored samples.
#[derive(Clone, Copy, Debug)]
pub struct Raw {
    /// The first instant.
    pub start: Option<Timestamp>,
    /// The instant after the last.
    pub end: Option<Timestamp>,
    /// Whether the samples at or just outside `start` and `end` come too.
    pub bounds: bool,
    /// The order of reading.
    pub direction: Direction,
    /// Leaves out this time and what comes before it in the order of reading: the last time of the previous page.
    pub after: Option<Timestamp>,
}

/// What a [`Raw`] request covers of one series.
#[derive(Clone, Debug)]
pub struct Extent {
    /// Stands for a bound that was not found before the range.
    pub leading: Option<Sample>,
    /// Holds the stored samples, bounds included.
    pub range: TimeRange,
    /// Stands for a bound that was not found after the range.
    pub trailing: Option<Sample>,
}

impl Raw {
    /// The samples from `start` to `end`, oldest first and without bounds.
    pub fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> Self {
        Self { start, end, bounds: false, direction: Direction::Forward, after: None }
    }

    /// The instants from `start` to `end`.
    pub fn range(&self) -> TimeRange {
        let first = self.start.unwrap_or(Timestamp::MIN);
        self.end.map_or(TimeRange { first, last: Timestamp::MAX }, |end| TimeRange::half_open(first, end))
    }
}

impl Extent {
    fn within(&self, range: TimeRange) -> Self {
        let inside = |bound: &Option<Sample>| bound.clone().filter(|bound| range.contains(bound.time));
        let (leading, trailing) = (inside(&self.leading), inside(&self.trailing));
        Self { leading, range: self.range.intersection(range), trailing }
    }
}

impl Reader<'_> {
    /// Finds a request's bounds, and where its page begins.
    pub fn extent(&mut self, series: Series, raw: &Raw) -> Result<Extent> {
        let mut extent = Extent { leading: None, range: raw.range(), trailing: None };
        let missing = |time| Some(Sample { time, value: Value::Absent, quality: BOUND_NOT_FOUND });
        if let Some(start) = raw.start.filter(|_| raw.bounds) {
            extent.range.first = start;
            match self.find(
                series,
                TimeRange { last: start, ..TimeRange::ALL },
                Direction::Backward,
                |_| true,
            )? {
                Some(bound) => extent.range.first = bound.time,
                None => extent.leading = missing(start),
            }
        }
        if let Some(end) = raw.end.filter(|_| raw.bounds) {
            match self
                .find(series, TimeRange { first: end, ..TimeRange::ALL }, Direction::Forward, |_| true)?
            {
                Some(bound) => extent.range.last = bound.time,
                // Two entries at one time could not be told apart by a page's end.
                None if extent.leading.is_some() && raw.start == raw.end => {}
                None => extent.trailing = missing(end),
            }
        }
        Ok(match (raw.after, raw.direction) {
            (None, _) => extent,
            (Some(time), Direction::Forward) => extent.within(reader::after(time)),
            (Some(time), Direction::Backward) => extent.within(reader::before(time)),
        })
    }

    /// Divides an extent into parts of about `samples` stored samples, oldest first, so that threads can
    /// share it. Each comes with its number of samples.
    pub fn divide(
        &mut self,
        series: Series,
        extent: &Extent,
        samples: usize,
    ) -> Result<Vec<(Extent, usize)>> {
        let (mut parts, mut first, mut count) = (Vec::new(), Timestamp::MIN, 0);
        self.visit(series, extent.range, Direction::Forward, |run| {
            if count >= samples {
                let next = run.span().first;
                parts.push((extent.within(TimeRange::half_open(first, next)), count));
                (first, count) = (next, 0);
            }
            count += run.stored_count();
            Ok::<_, Error>(ControlFlow::Continue(()))
        })?;
        parts.push((extent.within(TimeRange { first, ..TimeRange::ALL }), count));
        Ok(parts)
    }

    /// Gives `take` up to `limit` samples of an extent, in runs as [`Self::scan`] does.
    /// If more follow, it returns the time of the last one given.
    pub fn raw<E: From<Error>>(
        &mut self,
        series: Series,
        extent: &Extent,
        direction: Direction,
        limit: usize,
        mut take: impl FnMut(&Samples) -> Result<(), E>,
    ) -> Result<Option<Timestamp>, E> {
        let forward = matches!(direction, Direction::Forward);
        let (mut room, mut last_given, mut is_cut) = (limit, None, false);
        let mut give = |samples: &mut Samples| {
            let surplus = samples.len().saturating_sub(room);
            is_cut |= surplus > 0;
            samples.remove(if forward { samples.len() - surplus..samples.len() } else { 0..surplus });
            if !samples.is_empty() {
                room -= samples.len();
                last_given = Some(samples.times()[if forward { samples.len() - 1 } else { 0 }]);
                take(samples)?;
            }
            Ok::<_, E>(if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let [opening, closing] =
            if forward { [&extent.leading, &extent.trailing] } else { [&extent.trailing, &extent.leading] };
        if give(&mut opening.iter().cloned().collect())?.is_continue() {
            self.visit(series, extent.range, direction, |run| give(run.samples()?))?;
            give(&mut closing.iter().cloned().collect()).map(drop)?;
        }
        Ok(last_given.filter(|_| is_cut))
    }
}
