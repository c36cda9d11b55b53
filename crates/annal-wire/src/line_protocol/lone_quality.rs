//! What a line with a quality and no value needs to know of the store.
//!
//! Such a line names no field. Until a line with the same key has brought a value, its quality waits in a *stand-in*,
//! a labelled series that is named after the quality field. It never replaces a value: InfluxDB merges the lines of
//! one key and time, and its exports have a line for each field.

use std::collections::HashMap;
use std::ops::ControlFlow;

use annal_model::{Labels, METRIC_NAME, Sample, Samples, Selector, TimeRange, Timestamp, Value};
use annal_store::{Direction, Error, Result, Scope, SeriesId, Store, TimelineReader};

const MAX_KEPT_RUNS: usize = 32;

/// By metric, of those that have been looked for. A restart makes every key ask at once.
#[derive(Default)]
pub(super) struct StandIns(HashMap<String, HashMap<Labels, SeriesId>>);

impl StandIns {
    pub fn find(&mut self, store: &Store, labels: &Labels) -> Result<Option<SeriesId>> {
        let metric = labels.metric().unwrap_or_default();
        if !self.0.contains_key(metric) {
            let points = store.points(&Scope::Selectors(vec![Selector::equal(METRIC_NAME, metric)]))?;
            self.0.insert(metric.to_owned(), points.into_iter().map(|it| (it.labels, it.id)).collect());
        }
        Ok(self.0[metric].get(labels).copied())
    }
}

/// The qualities in `stand_in` that are later than all that `series` has. So they replace nothing, and are owed once.
pub(super) fn owed(store: &Store, stand_in: SeriesId, series: SeriesId) -> Result<Vec<Sample>> {
    let timeline = store.timeline();
    let (mut reader, mut samples, mut owed) = (timeline.reader(), Samples::default(), Vec::new());
    let last = reader.find(series, TimeRange::ALL, Direction::Backward, |_| true)?;
    let first = last.map_or(Timestamp::MIN, |last| Timestamp(last.time.0.saturating_add(1)));
    reader.scan(stand_in, TimeRange { first, ..TimeRange::ALL }, Direction::Forward, |run| {
        samples.clear();
        run.append_to(&mut samples)?;
        // While a sensor is dead, each poll repeats its status, and only a change says anything.
        for sample in samples.iter().filter(|sample| sample.value == Value::Absent) {
            if owed.last().is_none_or(|earlier: &Sample| earlier.quality != sample.quality) {
                owed.push(sample);
            }
        }
        Ok::<_, Error>(ControlFlow::Continue(()))
    })?;
    Ok(owed)
}

/// Finds stored samples by their time. It keeps each series' last run, since an export asks for one after another.
pub(super) struct Stored<'a> {
    reader: TimelineReader<'a>,
    /// With the times of which it has all samples.
    runs: HashMap<SeriesId, (TimeRange, Samples)>,
}

impl<'a> Stored<'a> {
    pub fn new(reader: TimelineReader<'a>) -> Self {
        Self { reader, runs: HashMap::new() }
    }

    pub fn at(&mut self, series: SeriesId, time: Timestamp) -> Result<Option<Sample>> {
        if self.runs.len() > MAX_KEPT_RUNS {
            self.runs.clear();
        }
        let (known, samples) = self.runs.entry(series).or_insert((TimeRange::EMPTY, Samples::default()));
        if !known.contains(time) {
            samples.clear();
            *known = TimeRange { first: time, ..TimeRange::ALL };
            self.reader.scan(series, *known, Direction::Forward, |run| {
                run.append_to(samples)?;
                Ok::<_, Error>(if samples.is_empty() {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            })?;
            known.last = samples.times().last().copied().unwrap_or(known.last);
        }
        Ok(samples.times().binary_search(&time).ok().map(|row| samples.get(row)))
    }
}
