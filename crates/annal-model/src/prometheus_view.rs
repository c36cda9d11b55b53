//! Samples as PromQL and remote read see them.
//!
//! Numbers and booleans are floats, a Bad sample of any type is a stale marker, and text and objects are
//! skipped. Of what remains in one millisecond, the last counts.
//!
//! ```
//! use annal_model::prometheus_view::{Point, View};
//! use annal_model::{Quality, Samples, Timestamp, Value};
//!
//! let mut run = Samples::default();
//! run.push(Timestamp(1_000_000), Value::Int(7), Quality::GOOD);
//! run.push(Timestamp(1_000_500), Value::Bool(true), Quality::GOOD);
//! run.push(Timestamp(2_000_000), Value::Text("open".into()), Quality::GOOD);
//!
//! let (mut view, mut seen) = (View::default(), Vec::new());
//! view.feed(&run, |millis, point| seen.push((millis, point)));
//! seen.extend(view.finish());
//! assert!(matches!(seen[..], [(1, Point::Float(1.0))]));
//! ```

use std::sync::Arc;

use crate::{NativeHistogram, STALE_MARKER_BITS, Sample, Samples, Value};

/// A value that Prometheus knows.
#[derive(Clone, Debug)]
pub enum Point {
    /// A float, which may be the stale marker.
    Float(f64),
    /// A native histogram, whose sum may be the stale marker.
    Histogram(Arc<NativeHistogram>),
}

impl Point {
    /// How one row of `samples` is seen, unless it is skipped.
    #[inline]
    pub fn of(samples: &Samples, row: usize) -> Option<Self> {
        let tag = samples.tag(row);
        if tag.quality.is_bad() {
            return Some(Self::Float(f64::from_bits(STALE_MARKER_BITS)));
        }
        match samples.compound(row) {
            None => tag.kind.to_f64(samples.bits()[row]).map(Self::Float),
            Some(Value::Histogram(histogram)) => Some(Self::Histogram(histogram.clone())),
            Some(_) => None,
        }
    }
}

/// Whether a search for the value in force ends at this sample: it is seen, or it is an object, which never holds.
pub fn ends_look_back(sample: &Sample) -> bool {
    sample.quality.is_bad() || !matches!(sample.value, Value::Text(_) | Value::Absent)
}

/// Turns the runs of one series, in order of time, into points with Unix milliseconds.
#[derive(Debug, Default)]
pub struct View {
    /// Held back, since the next run may go on in the same millisecond.
    newest: Option<(i64, Point)>,
}

impl View {
    /// Gives `emit` each point that no later sample can replace.
    #[inline]
    pub fn feed(&mut self, run: &Samples, mut emit: impl FnMut(i64, Point)) {
        let times = run.times();
        let (Some(floats), Some(last)) = (run.floats(), times.len().checked_sub(1)) else {
            return (0..run.len()).for_each(|row| self.hold(run, row, &mut emit));
        };
        // In a run of Good floats, only the two ends can share a millisecond with another run.
        self.hold(run, 0, &mut emit);
        for (pair, &value) in times.windows(2).zip(floats) {
            let millis = pair[0].millis();
            if millis != pair[1].millis() {
                emit(millis, Point::Float(value));
            }
        }
        self.newest = Some((times[last].millis(), Point::Float(floats[last])));
    }

    #[inline]
    fn hold(&mut self, run: &Samples, row: usize, mut emit: impl FnMut(i64, Point)) {
        let millis = run.times()[row].millis();
        if let Some(point) = Point::of(run, row)
            && let Some((earlier, point)) = self.newest.replace((millis, point))
            && earlier != millis
        {
            emit(earlier, point);
        }
    }

    /// Returns the series' last point, and is ready for another series.
    pub fn finish(&mut self) -> Option<(i64, Point)> {
        self.newest.take()
    }
}
