//! The way from the store's runs to every read: cancellation and transforms happen here.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use annal_model::{Sample, Samples, TimeRange, Timestamp};
use annal_store::{Direction, Run, Summary, Timeline, TimelineReader};

use crate::error::{Error, Result};
use crate::series::Series;

static NEVER: AtomicBool = AtomicBool::new(false);

/// Reads the series of a [`Timeline`]. Each thread needs its own.
pub struct Reader<'a> {
    timeline: &'a Timeline,
    runs: TimelineReader<'a>,
    buffers: Buffers,
    cancelled: &'a AtomicBool,
    pub(crate) threads: usize,
    pub(crate) now: Timestamp,
}

#[derive(Default)]
struct Buffers {
    stored: Samples,
    transformed: Samples,
}

/// A run of the store, as its series' transform shows it.
pub(crate) struct Visit<'visit, 'run, 'a> {
    run: Run<'run, 'a>,
    series: Series<'visit>,
    buffers: &'visit mut Buffers,
}

impl<'visit> Visit<'visit, '_, '_> {
    /// Covers its samples.
    pub fn span(&self) -> TimeRange {
        self.run.span()
    }

    /// How many samples it has before any transform.
    pub fn stored_count(&self) -> usize {
        self.run.count()
    }

    pub fn summary(&mut self) -> Result<Option<Summary>> {
        Ok(if self.series.transform.is_none() { self.run.summary()? } else { None })
    }

    /// Its samples, which may be none.
    pub fn samples(self) -> Result<&'visit mut Samples> {
        let Buffers { stored, transformed } = self.buffers;
        stored.clear();
        let Some(transform) = self.series.transform else {
            self.run.append_to(stored)?;
            return Ok(stored);
        };
        transformed.clear();
        transform.apply(self.run, stored, transformed)?;
        Ok(transformed)
    }
}

impl<'a> Reader<'a> {
    /// A reader that works on the calling thread alone.
    pub fn new(timeline: &'a Timeline) -> Self {
        let (runs, buffers) = (timeline.reader(), Buffers::default());
        Self { timeline, runs, buffers, cancelled: &NEVER, threads: 1, now: Timestamp::now() }
    }

    /// Makes reads fail soon after `flag` is set.
    pub fn cancelled_by(self, flag: &'a AtomicBool) -> Self {
        Self { cancelled: flag, ..self }
    }

    /// Lets aggregates and plots of a long series use this many threads.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// Sets the present, up to which a series that holds keeps its last value.
    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Makes the readers of other threads.
    pub(crate) fn helpers(&self) -> impl Fn() -> Reader<'a> + Sync + use<'a> {
        let (timeline, cancelled) = (self.timeline, self.cancelled);
        move || Reader::new(timeline).cancelled_by(cancelled)
    }

    pub(crate) fn visit<E: From<Error>>(
        &mut self,
        series: Series,
        range: TimeRange,
        direction: Direction,
        mut visit: impl FnMut(Visit) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        check(self.cancelled)?;
        if range.is_empty() {
            return Ok(());
        }
        let mut failure = None;
        let scan = self.runs.scan(series.id, range, direction, |run| {
            check(self.cancelled)?;
            let flow = visit(Visit { run, series, buffers: &mut self.buffers });
            Ok::<_, Error>(flow.unwrap_or_else(|error| {
                failure = Some(error);
                ControlFlow::Break(())
            }))
        });
        scan?;
        failure.map_or(Ok(()), Err)
    }

    /// Visits the samples in `range`, a run at a time. The runs come in the order of `direction`, but the
    /// samples inside each ascend. No run is empty.
    pub fn scan<E: From<Error>>(
        &mut self,
        series: Series,
        range: TimeRange,
        direction: Direction,
        mut visit: impl FnMut(&Samples) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        self.visit(series, range, direction, |run| match run.samples()? {
            samples if samples.is_empty() => Ok(ControlFlow::Continue(())),
            samples => visit(samples),
        })
    }

    /// The first sample in the order of `direction` that passes, however far away it is.
    pub fn find(
        &mut self,
        series: Series,
        range: TimeRange,
        direction: Direction,
        mut passes: impl FnMut(&Sample) -> bool,
    ) -> Result<Option<Sample>> {
        if series.transform.is_none() {
            check(self.cancelled)?;
            return Ok(self.runs.find(series.id, range, direction, passes)?);
        }
        let mut found = None;
        self.scan(series, range, direction, |samples| {
            found = direction.find(samples, &mut passes);
            Ok::<_, Error>(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// How many samples lie in `range`, of any quality.
    pub fn count(&mut self, series: Series, range: TimeRange) -> Result<u64> {
        let mut count = 0;
        self.visit(series, range, Direction::Forward, |run| {
            count +=
                if series.transform.is_none() { run.stored_count() } else { run.samples()?.len() } as u64;
            Ok::<_, Error>(ControlFlow::Continue(()))
        })?;
        Ok(count)
    }
}

fn check(cancelled: &AtomicBool) -> Result<()> {
    if cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
}

/// Every instant before `time`.
pub(crate) fn before(time: Timestamp) -> TimeRange {
    TimeRange::half_open(Timestamp::MIN, time)
}

/// Every instant after `time`.
pub(crate) fn after(time: Timestamp) -> TimeRange {
    time.0
        .checked_add(1)
        .map_or(TimeRange::EMPTY, |next| TimeRange { first: Timestamp(next), ..TimeRange::ALL })
}
