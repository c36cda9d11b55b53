//! Divides a read into parts of similar size, which threads take in turn.

use std::ops::Range;
use std::sync::Arc;

use annal_historian::{Direction, Extent, Function, Intervals, NO_DATA, Raw, Reader, Series};
use annal_model::{Quality, Sample, Samples, TimeRange, Timestamp, TreePath, Value};
use annal_store::{Point, SeriesId, Store};

use super::query::{Mode, Query};
use crate::machine;
use crate::server::error::ApiError;

/// The text of this many fits in what a thread may write ahead of the reply.
const SAMPLES_A_PART: usize = 8 << 10;
const MAX_SERIES_A_PART: usize = 512;
const PARTS_A_CORE: usize = 4;
/// More are not planned ahead, so that memory stays flat.
const PARTS_A_ROUND: usize = 512;

pub enum Part {
    /// Whole series, by their places among the paths.
    Series(Range<usize>),
    /// Some samples of a long one.
    Portion(Arc<Point>, Portion),
}

pub enum Portion {
    Whole,
    /// Of a raw read.
    Extent(Extent),
    /// Of the intervals.
    Page(usize),
}

/// A query with the series that it has found.
pub struct Read<'a> {
    pub store: &'a Store,
    pub query: &'a Query,
    pub paths: &'a [(TreePath, SeriesId)],
}

impl Read<'_> {
    pub fn points(&self, places: Range<usize>) -> Result<Vec<Point>, ApiError> {
        Ok(self.store.points_of(self.paths[places].to_vec())?)
    }

    fn series(&self, point: &Point) -> Series<'_> {
        self.viewed(point.into())
    }

    /// Objects never hold, and so neither do their attributes.
    fn viewed<'a>(&'a self, series: Series<'a>) -> Series<'a> {
        let view = self.query.objects.as_ref();
        view.map_or(series, |view| Series { transform: Some(view), holds: false, ..series })
    }

    fn intervals(&self) -> Option<&Intervals> {
        match &self.query.mode {
            Mode::Plot { pixels: intervals, .. } | Mode::Aggregate { intervals, .. } => Some(intervals),
            _ => None,
        }
    }

    /// Gives `run` all the parts, in order, a round at a time.
    pub fn plan(
        &self,
        reader: &mut Reader,
        mut run: impl FnMut(&[Part]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let most_series = self.paths.len().div_ceil(machine::cores() * PARTS_A_CORE).min(MAX_SERIES_A_PART);
        let (mut round, mut place) = (Vec::new(), 0);
        while place < self.paths.len() {
            // A series stands for those that follow it, since asking each would cost as much as reading it.
            let (samples, portions) = self.divide(reader, self.paths[place].1)?;
            let count =
                if portions.len() > 1 { 1 } else { (SAMPLES_A_PART / samples.max(1)).clamp(1, most_series) };
            let places = place..self.paths.len().min(place + count);
            place = places.end;
            let parts = if portions.len() > 1 {
                let point = self.points(places)?.pop().map(Arc::new);
                portions
                    .into_iter()
                    .filter_map(|portion| Some(Part::Portion(point.clone()?, portion)))
                    .collect()
            } else {
                vec![Part::Series(places)]
            };
            for part in parts {
                round.push(part);
                if round.len() == PARTS_A_ROUND {
                    run(&std::mem::take(&mut round))?;
                }
            }
        }
        run(&round)
    }

    /// About how many samples a series gives, and the portions in which they can be read.
    fn divide(&self, reader: &mut Reader, id: SeriesId) -> Result<(usize, Vec<Portion>), ApiError> {
        if let Some(intervals) = self.intervals() {
            return Ok((intervals.count() as usize, (0..intervals.pages()).map(Portion::Page).collect()));
        }
        Ok(match &self.query.mode {
            Mode::Raw { raw, limit: None } => self.divide_raw(reader, id, raw)?,
            Mode::Raw { limit: Some(limit), .. } => (*limit, Vec::new()),
            Mode::AtTimes { times, .. } => (times.len(), Vec::new()),
            _ => (1, Vec::new()),
        })
    }

    fn divide_raw(
        &self,
        reader: &mut Reader,
        id: SeriesId,
        raw: &Raw,
    ) -> Result<(usize, Vec<Portion>), ApiError> {
        let series = self.viewed(Series::new(id));
        let extent = reader.extent(series, raw)?;
        let parts = reader.divide(series, &extent, SAMPLES_A_PART)?;
        let samples = parts.iter().map(|(_, samples)| samples).sum();
        let mut portions: Vec<_> = parts.into_iter().map(|(extent, _)| Portion::Extent(extent)).collect();
        if raw.direction == Direction::Backward {
            portions.reverse();
        }
        Ok((samples, portions))
    }

    /// Gives `take` a portion's samples, in runs that are not empty. Returns where a limit cut them.
    pub fn read(
        &self,
        reader: &mut Reader,
        point: &Point,
        portion: &Portion,
        out: &mut Samples,
        mut take: impl FnMut(&Samples) -> Result<(), ApiError>,
    ) -> Result<Option<Timestamp>, ApiError> {
        let (series, page) = (self.series(point), if let Portion::Page(page) = portion { *page } else { 0 });
        let add = |found: Option<Sample>, out: &mut Samples| {
            found.into_iter().for_each(|sample| out.push(sample.time, sample.value, sample.quality))
        };
        out.clear();
        match &self.query.mode {
            Mode::Raw { raw, limit } => {
                let extent = match portion {
                    Portion::Extent(extent) => extent,
                    _ => &reader.extent(series, raw)?,
                };
                return reader.raw(series, extent, raw.direction, limit.unwrap_or(usize::MAX), take);
            }
            Mode::Last(range) => add(reader.find(series, *range, Direction::Backward, |_| true)?, out),
            Mode::AtTimes { times, settings } => reader.interpolate(series, settings, times, out)?,
            Mode::Aggregate { aggregate, intervals } => {
                reader.aggregate(series, aggregate, &intervals.page(page), out)?;
                if aggregate.function == Function::Count && self.query.objects.is_some() {
                    // Before the first object that passes and after the last, there is no gap in the data.
                    for result in std::mem::take(out).iter() {
                        let is_outside = result.quality.without_flags() == NO_DATA;
                        let zero = (Value::Int(0), Quality::GOOD.with(Quality::CALCULATED));
                        let (value, quality) = if is_outside { zero } else { (result.value, result.quality) };
                        out.push(result.time, value, quality);
                    }
                }
            }
            Mode::Plot { pixels, bounds } => {
                if let Some([start, _]) = bounds.filter(|_| page == 0) {
                    let earlier = TimeRange::half_open(Timestamp::MIN, start);
                    add(reader.find(series, earlier, Direction::Backward, |_| true)?, out);
                }
                reader.plot(series, &pixels.page(page), out)?;
                if let Some([_, end]) = bounds.filter(|_| page + 1 == pixels.pages()) {
                    let later = TimeRange { first: end, ..TimeRange::ALL };
                    add(reader.find(series, later, Direction::Forward, |_| true)?, out);
                }
            }
        }
        if !out.is_empty() {
            take(out)?;
        }
        Ok(None)
    }
}
