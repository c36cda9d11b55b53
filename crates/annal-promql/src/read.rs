//! Reads series from the store, and turns their samples into a value for each step.

use std::sync::Arc;

use annal_model::prometheus_view::{self, View};
use annal_model::{Quality, ResetHint, Samples, Selector, Timestamp};
use annal_store::{Reader, Run, Selection, SeriesId};

use crate::column::{ABSENT, Strip, any, has_gaps, is_present};
use crate::context::Pacer;
use crate::error::Result;
use crate::grid::Windows;
use crate::histogram::{Held, Histogram};
use crate::memory::Charge;
use crate::stream::{Row, Scratch};
use crate::window::{Function, Points, Sliding};

/// With this many samples in hand, the windows that are complete are evaluated and their samples let go.
const SAMPLES_IN_HAND: usize = 1 << 16;
/// A sample as it is stored, as it is seen, and in the working space of a function.
const BYTES_A_SAMPLE: usize = 64;
const MILLISECOND_NANOS: i64 = 1_000_000;
/// Longer than all the time that a sample can have.
const EVER_MILLIS: i64 = 1 << 60;
/// Only for guessing how much work a query is.
const USUAL_INTERVAL_MILLIS: i64 = 15_000;

/// The series of a selector, and the function that is applied to their windows.
pub struct Source<'q> {
    selection: Selection,
    sliding: Sliding<'q>,
    /// For the series that hold: the same steps, each looking back without limit.
    holding: Sliding<'q>,
    /// Where in the query its notes point.
    offset: usize,
}

impl<'q> Source<'q> {
    pub fn new(selector: &Selector, sliding: Sliding<'q>, offset: usize) -> Result<Self> {
        let (context, windows) = (sliding.scope.context, sliding.windows);
        context.check()?;
        let (selectors, range) = (std::slice::from_ref(selector), windows.span());
        let selection = if sliding.function.is_instant() {
            context.store.select_in_force(selectors, range)?
        } else {
            context.store.select(selectors, range)?
        };
        let function = if matches!(sliding.function, Function::NewestTime) {
            Function::NewestTime
        } else {
            Function::Newest
        };
        let holding = Sliding { windows: Windows { range: EVER_MILLIS, ..windows }, function, ..sliding };
        Ok(Self { selection, sliding, holding, offset })
    }

    pub fn ids(&self) -> &[SeriesId] {
        self.selection.ids()
    }

    /// About how many points are handled for a series.
    pub fn work_each(&self) -> usize {
        let windows = self.sliding.windows;
        let samples = ((windows.ends.last() - windows.first(0)) / USUAL_INTERVAL_MILLIS) as usize;
        windows.ends.len + samples.saturating_mul(self.sliding.function.cost())
    }

    pub fn reader(&self) -> SourceReader<'_, 'q> {
        SourceReader {
            source: self,
            reader: self.selection.reader(),
            evaluator: Evaluator::new(&self.sliding),
            of_holding: None,
        }
    }
}

pub struct SourceReader<'a, 'q> {
    source: &'a Source<'q>,
    reader: Reader<'a>,
    evaluator: Evaluator<'a, 'q>,
    of_holding: Option<Box<Evaluator<'a, 'q>>>,
}

impl SourceReader<'_, '_> {
    /// Replaces `row`. Returns whether it has a point.
    pub fn read(&mut self, id: SeriesId, row: &mut Row) -> Result<bool> {
        let holds = self.reader.holds(id);
        let evaluator = if holds {
            self.of_holding.get_or_insert_with(|| Evaluator::new(&self.source.holding).into())
        } else {
            &mut self.evaluator
        };
        let sliding = evaluator.sliding;
        row.column.clear();
        evaluator.start();
        if holds {
            if let Some(held) = self.reader.held(id, prometheus_view::ends_look_back)? {
                evaluator.samples.push(held.time, held.value, held.quality);
            }
            self.reader.scan(id, |run| evaluator.take(run, row))?;
        } else {
            self.reader.scan_untrimmed(id, |run| evaluator.take(run, row))?;
        }
        evaluator.finish(row)?;
        let has_points = row.column.trim();
        let notes = &mut evaluator.scratch.notes;
        if has_points || !notes.is_empty() {
            row.labels.clear();
            self.reader.with_labels(id, |labels| row.labels.push_str(labels))?;
            row.drops_name = false;
            sliding.function.name_result(row, notes);
            notes.file(&sliding.scope.context.notebook, &row.labels, self.source.offset);
        }
        Ok(has_points)
    }
}

/// Takes one series' runs in order of time.
struct Evaluator<'a, 'q> {
    sliding: &'a Sliding<'q>,
    samples: Samples,
    /// How many samples may be in hand.
    evaluate_at: usize,
    /// The steps before this are done.
    next_step: usize,
    /// For each step, the samples that summaries stand for, less their stand-ins.
    uncounted: Strip<f64>,
    seen: Seen,
    scratch: Scratch,
    pacer: Pacer,
    charge: Charge,
    histogram_bytes: usize,
}

impl<'a, 'q> Evaluator<'a, 'q> {
    fn new(sliding: &'a Sliding<'q>) -> Self {
        Self {
            sliding,
            samples: Samples::default(),
            evaluate_at: 0,
            next_step: 0,
            uncounted: Strip::default(),
            seen: Seen::default(),
            scratch: Scratch::default(),
            pacer: Pacer::default(),
            charge: sliding.scope.context.account.charge(),
            histogram_bytes: 0,
        }
    }

    fn start(&mut self) {
        self.samples.clear();
        self.uncounted.cells.clear();
        (self.evaluate_at, self.next_step, self.histogram_bytes) = (SAMPLES_IN_HAND, 0, 0);
    }

    fn take(&mut self, mut run: Run, row: &mut Row) -> Result<()> {
        let (windows, span) = (self.sliding.windows, run.span());
        self.pacer.worked(run.count() + 100, self.sliding.scope.context)?;
        if windows.ends.step > windows.range
            && windows.touching(span.first.millis(), span.last.millis()).is_empty()
        {
            return Ok(());
        }
        if self.samples.len() + self.histogram_bytes / BYTES_A_SAMPLE >= self.evaluate_at {
            self.evaluate(windows.ends.steps_before(span.first.millis()), row)?;
            self.forget_before(windows.first(self.next_step.min(windows.ends.len - 1)));
        }
        if self.summarise(&mut run)? {
            return Ok(());
        }
        let compounds = self.samples.compounds().len();
        run.append_to(&mut self.samples)?;
        self.count_histograms(compounds);
        self.charge.raise_to(self.samples.len() * BYTES_A_SAMPLE + self.histogram_bytes)
    }

    /// Puts one sample from the run's summary in place of all of them, if no window could tell.
    fn summarise(&mut self, run: &mut Run) -> Result<bool> {
        let (Sliding { windows, function, .. }, span) = (self.sliding, run.span());
        let [of_first, of_last] =
            [span.first, span.last].map(|time| windows.touching(time.millis(), time.millis()));
        let needs_last =
            matches!(function, Function::Newest | Function::NewestTime | Function::Last | Function::Present);
        let fits = match function {
            _ if needs_last => of_first.start == of_last.start,
            // A sample of the next run could hide the last of this one.
            Function::Min | Function::Max | Function::Count => {
                of_first == of_last
                    && run.is_alone_until(Timestamp(span.last.0.saturating_add(MILLISECOND_NANOS)))
            }
            // A summary's sum is rounded, so it would change the last digits.
            _ => false,
        };
        let Some(summary) = (if fits { run.summary()? } else { None }) else { return Ok(false) };
        let (time, value) = match function {
            _ if needs_last => (span.last, summary.last.value),
            _ if summary.shortest_step_nanos < MILLISECOND_NANOS => return Ok(false),
            Function::Min => (span.first, summary.min.value),
            _ => (span.first, summary.max.value),
        };
        if matches!(function, Function::Count) {
            self.uncounted
                .cover(of_first, 0.0)
                .iter_mut()
                .for_each(|count| *count += (summary.count - 1) as f64);
        }
        self.samples.push(time, value, Quality::GOOD);
        Ok(true)
    }

    fn finish(&mut self, row: &mut Row) -> Result<()> {
        self.evaluate(self.sliding.windows.ends.len, row)?;
        for (step, uncounted) in self.uncounted.iter().filter(|entry| *entry.1 > 0.0) {
            row.column.floats.cover(step..step + 1, 0.0)[0] += uncounted;
        }
        Ok(())
    }

    fn count_histograms(&mut self, from: usize) {
        for value in &self.samples.compounds()[from..] {
            if let annal_model::Value::Histogram(stored) = value {
                let spans = stored.positive_spans.iter().chain(&stored.negative_spans);
                let buckets: usize = spans.map(|span| span.length as usize).sum();
                self.histogram_bytes +=
                    2 * (size_of::<Histogram>() + 8 * (buckets + stored.custom_bounds.len()));
            }
        }
    }

    fn forget_before(&mut self, millis: i64) {
        let all = std::mem::take(&mut self.samples);
        let kept = if self.sliding.windows.range == EVER_MILLIS {
            let in_force = (0..all.len()).rfind(|&row| prometheus_view::Point::of(&all, row).is_some());
            in_force.map_or(0..0, |row| row..row + 1)
        } else {
            all.times().partition_point(|time| time.millis() < millis)..all.len()
        };
        self.samples.extend_from(&all, kept);
        self.histogram_bytes = 0;
        self.count_histograms(0);
        self.evaluate_at =
            SAMPLES_IN_HAND.max(2 * (self.samples.len() + self.histogram_bytes / BYTES_A_SAMPLE));
    }

    fn evaluate(&mut self, end_step: usize, row: &mut Row) -> Result<()> {
        let steps = std::mem::replace(&mut self.next_step, end_step)..end_step;
        if self.samples.is_empty() || steps.is_empty() {
            return Ok(());
        }
        let points = self.seen.points(&self.samples, self.sliding)?;
        if matches!(self.sliding.function, Function::Raw) {
            points.into_row(row);
            return Ok(());
        }
        self.sliding.evaluate(
            points,
            steps,
            &mut self.scratch.slider,
            &mut row.column,
            &mut self.scratch.notes,
        )
    }
}

/// Samples as PromQL sees them.
#[derive(Default)]
struct Seen {
    /// The times of the last plain series, as they are stored, and as milliseconds unless two share one.
    clock: (Vec<Timestamp>, Option<Arc<[i64]>>),
    times: Arc<[i64]>,
    values: Vec<f64>,
    histograms: Vec<(i64, Arc<Held>)>,
}

impl Seen {
    fn points<'a>(&'a mut self, samples: &'a Samples, sliding: &Sliding) -> Result<Points<'a>> {
        let (keeps_stale, range) = (sliding.function.is_instant(), sliding.windows.span());
        self.histograms.clear();
        let rows = samples.rows_in(range);
        let stored_times = &samples.times()[rows.clone()];
        let plain =
            samples.floats().map(|all| &all[rows.clone()]).filter(|values| keeps_stale || !has_gaps(values));
        if plain.is_some()
            && bytemuck::cast_slice::<_, i64>(&self.clock.0) != bytemuck::cast_slice::<_, i64>(stored_times)
        {
            let millis: Arc<[i64]> = match stored_times.first() {
                // Dividing without a sign takes a third of the steps.
                Some(Timestamp(0..)) => stored_times
                    .iter()
                    .map(|time| (time.0 as u64 / MILLISECOND_NANOS as u64) as i64)
                    .collect(),
                _ => stored_times.iter().map(|time| time.millis()).collect(),
            };
            stored_times.clone_into(&mut self.clock.0);
            self.clock.1 =
                (!any(millis.iter().zip(millis.iter().skip(1)), |(a, b)| a == b)).then_some(millis);
        }
        if let (Some(values), Some(times)) = (plain, &self.clock.1) {
            return Ok(Points { times, values, histograms: &[] });
        }
        let mut inside = Samples::default();
        inside.extend_from(samples, rows);
        let (mut view, mut times) = (View::default(), Vec::with_capacity(inside.len()));
        self.values.clear();
        let mut outcome = Ok(());
        let mut push = |time, point| {
            let value = match point {
                prometheus_view::Point::Float(value) => value,
                prometheus_view::Point::Histogram(stored) if stored.is_stale() => ABSENT,
                prometheus_view::Point::Histogram(_) if outcome.is_err() => return,
                prometheus_view::Point::Histogram(stored) => {
                    let previous = self.histograms.last().map(|previous| &**previous.1);
                    let histogram = Histogram::read(&stored, previous);
                    let reset_hint = hint(&histogram, previous, sliding.scope.marks_resets);
                    let held = Held::new(Histogram { reset_hint, ..histogram }, sliding.scope.context);
                    outcome = held.map(|held| self.histograms.push((time, held)));
                    return;
                }
            };
            if keeps_stale || is_present(value) {
                times.push(time);
                self.values.push(value);
            }
        };
        view.feed(&inside, &mut push);
        view.finish().into_iter().for_each(|(time, point)| push(time, point));
        outcome?;
        if *self.times != *times {
            self.times = times.into();
        }
        Ok(Points { times: &self.times, values: &self.values, histograms: &self.histograms })
    }
}

/// As in Prometheus, resets are found from the counts: what a sender said may be about a sample that never
/// arrived. Nothing asks whether the first histogram in hand was reset.
fn hint(histogram: &Histogram, previous: Option<&Histogram>, marks_resets: bool) -> ResetHint {
    if histogram.reset_hint == ResetHint::Gauge {
        ResetHint::Gauge
    } else if !previous.is_some_and(|previous| histogram.fell_since(previous)) {
        ResetHint::No
    } else if marks_resets {
        ResetHint::Yes
    } else {
        ResetHint::Unknown
    }
}
