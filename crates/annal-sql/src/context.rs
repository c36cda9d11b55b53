//! What planning and reading a query work with: the historian's reader, the clock and the memory.

use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use annal_historian::{Detail, Reader, Statistics};
use annal_model::{Object, ObjectBody, STALE_MARKER_BITS, Sample, Samples, TimeRange, Value};
use annal_store::{Direction, Timeline};

use crate::block::Column;
use crate::call::Call;
use crate::error::{Code, Error, Result};
use crate::series::{Origin, Series};
use crate::types::DataType;

pub(crate) struct Context<'a> {
    pub call: &'a Call<'a>,
    timeline: &'a Timeline,
    reader: Reader<'a>,
    /// What the plan will hold, as far as it is made.
    pub held_bytes: usize,
}

impl<'a> Context<'a> {
    pub fn new(call: &'a Call<'a>, timeline: &'a Timeline) -> Self {
        Self {
            call,
            timeline,
            reader: Reader::new(timeline).cancelled_by(call.cancelled).with_threads(call.threads),
            held_bytes: 0,
        }
    }

    /// Accounts for memory before it is taken.
    pub fn hold(&mut self, bytes: usize) -> Result<()> {
        self.held_bytes = self.held_bytes.saturating_add(bytes);
        if self.held_bytes > self.call.memory_bytes {
            return Err(Code::OverLimit.because(format!(
                "the query needs more than the limit of {} bytes of memory; ask for fewer series",
                self.call.memory_bytes
            )));
        }
        Ok(())
    }

    /// The results of `work`, in order. It runs on all threads if there are at least `least_each` items for each.
    pub fn map<T: Sync, R: Send>(
        &mut self,
        items: &[T],
        least_each: usize,
        work: impl Fn(&mut Context<'_>, &T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let threads = self.call.threads.min(items.len() / least_each.max(1));
        if threads < 2 {
            return items.iter().map(|item| work(self, item)).collect();
        }
        let (call, timeline) = (Call { threads: 1, ..*self.call }, self.timeline);
        let run = |share: &[T]| {
            let mut cx = Context::new(&call, timeline);
            share.iter().map(|item| work(&mut cx, item)).collect::<Result<Vec<_>>>()
        };
        thread::scope(|scope| {
            // This thread only waits: a new one may be left queued behind it for milliseconds if it kept working.
            let shares = items.chunks(items.len().div_ceil(threads));
            let (mut results, workers) =
                (Vec::new(), Vec::from_iter(shares.map(|share| scope.spawn(|| run(share)))));
            for worker in workers {
                results.extend(worker.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            Ok(results)
        })
    }

    /// Visits runs of samples in the given direction. Inside a run they ascend.
    pub fn scan(
        &mut self,
        series: &Series,
        range: TimeRange,
        direction: Direction,
        mut visit: impl FnMut(&Samples) -> ControlFlow<()>,
    ) -> Result<()> {
        match &series.origin {
            Origin::Stored(id) => {
                self.reader.scan(annal_historian::Series::new(*id), range, direction, |samples| {
                    self.call.check().map(|()| visit(samples))
                })
            }
            Origin::Computed(all, _) => {
                let mut samples = Samples::default();
                samples.extend_from(all, all.rows_in(range));
                _ = visit(&samples);
                Ok(())
            }
        }
    }

    /// The first sample that SQL shows, going in the given direction.
    pub fn find(
        &mut self,
        series: &Series,
        range: TimeRange,
        direction: Direction,
    ) -> Result<Option<Sample>> {
        self.call.check()?;
        match &series.origin {
            Origin::Stored(id) => {
                Ok(self.reader.find(annal_historian::Series::new(*id), range, direction, is_shown)?)
            }
            Origin::Computed(all, _) => {
                let mut rows = all.rows_in(range);
                let row = if direction == Direction::Forward { rows.next() } else { rows.next_back() };
                Ok(row.map(|row| all.get(row)))
            }
        }
    }

    pub fn statistics(
        &mut self,
        series: &Series,
        windows: &[TimeRange],
        detail: Detail,
    ) -> Result<Vec<Statistics>> {
        self.call.check()?;
        match &series.origin {
            Origin::Stored(id) => {
                Ok(self.reader.statistics(annal_historian::Series::new(*id), windows, detail)?)
            }
            Origin::Computed(all, _) => {
                let mut each = vec![Statistics::default(); windows.len()];
                each.iter_mut().zip(windows).for_each(|(it, &window)| it.add(all, all.rows_in(window)));
                Ok(each)
            }
        }
    }

    /// Reads the bytes of the column's objects. Leaves those over the limit, and gives the size of one of them.
    pub fn fetch_objects(&self, column: &mut Column, most_bytes: u64) -> Result<Option<u64>> {
        let (rows, mut left) = (if column.has_compounds() { column.len() } else { 0 }, None);
        for row in 0..rows {
            let Some(Value::Object(object)) = column.compound(row) else { continue };
            if object.body.size_bytes() > most_bytes {
                left = Some(object.body.size_bytes());
            } else if !matches!(object.body, ObjectBody::Inline(_)) {
                let body = ObjectBody::Inline(self.timeline.open(object)?.read_all()?);
                column.set(row, Value::Object(Arc::new(Object { body, ..Object::clone(object) })));
            }
        }
        Ok(left)
    }

    pub fn declared_types<'s>(
        &self,
        series: impl Iterator<Item = &'s Series> + Clone,
    ) -> Result<Vec<Option<DataType>>> {
        let id = |series: &Series| if let Origin::Stored(id) = series.origin { Some(id) } else { None };
        let mut stored = self.call.store.settings_of(series.clone().filter_map(id))?.into_iter();
        let declared = |series: &Series| match series.origin {
            Origin::Stored(_) => stored.next()?.declared_type.and_then(DataType::of_declared),
            Origin::Computed(_, data_type) => Some(data_type),
        };
        Ok(series.map(declared).collect())
    }

    /// The declared type, or else one that holds the first and the last value in `range`, or else the last of all.
    pub fn data_type(&mut self, series: &Series, range: TimeRange) -> Result<Option<DataType>> {
        if let Some(declared) = self.declared_types([series].into_iter())?[0] {
            return Ok(Some(declared));
        }
        let mut type_at = |range, direction| {
            Ok::<_, Error>(
                self.find(series, range, direction)?.map(|sample| DataType::of_value(&sample.value)),
            )
        };
        Ok(match type_at(range, Direction::Backward)? {
            Some(last) => Some(type_at(range, Direction::Forward)?.map_or(last, |first| first.joined(last))),
            None => type_at(TimeRange::ALL, Direction::Backward)?,
        })
    }
}

/// SQL has no quality, so what is Bad, stale or without a value is not there.
pub(crate) fn is_shown(sample: &Sample) -> bool {
    let is_missing = matches!(sample.value, Value::Absent)
        || matches!(sample.value, Value::Float(float) if float.to_bits() == STALE_MARKER_BITS);
    !is_missing && !sample.quality.is_bad()
}

impl From<annal_historian::Error> for Error {
    fn from(error: annal_historian::Error) -> Self {
        match error {
            annal_historian::Error::Store(error) => error.into(),
            annal_historian::Error::Cancelled => Code::TimedOut.because(error),
            annal_historian::Error::Invalid(cause) => Code::Semantic.because(cause),
        }
    }
}
