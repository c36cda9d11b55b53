//! Divides a read into parts of similar size, which threads take in turn.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use annal_historian::{
    Aggregate, Direction, Extent, Function, Intervals, NO_DATA, Page, Raw, Reader, Series,
};
use annal_model::{Quality, Sample, Samples, TimeRange, Timestamp, TreePath, Value};
use annal_store::{Point, SeriesId, Store, Timeline};
use annal_wire::in_order::{self, Emit};

use super::query::{Mode, Query};
use crate::machine;
use crate::routes::prometheus::parameters::invalid;
use crate::server::error::ApiError;

const PARTS_A_CORE: usize = 4;
/// More are not planned ahead, so that memory stays flat.
pub const PARTS_A_ROUND: usize = 512;

/// About the most that a part should have.
#[derive(Clone, Copy)]
pub struct PartSize {
    pub samples: usize,
    pub series: usize,
    /// Of intervals.
    pub pages: usize,
}

pub enum Part {
    /// Whole series, by their places among the paths.
    Series(Range<usize>),
    /// Some samples of a long one. `follows_samples` is set if an earlier portion is sure to have any.
    Portion { point: Arc<Point>, portion: Portion, follows_samples: bool },
}

pub enum Portion {
    Whole,
    /// Of a raw read.
    Extent(Extent),
    /// Of the intervals.
    Pages(Range<usize>),
}

impl Part {
    pub fn portion(&self) -> &Portion {
        if let Self::Portion { portion, .. } = self { portion } else { &Portion::Whole }
    }
}

/// A query with the series that it has found.
pub struct Read<'a> {
    pub query: &'a Query,
    pub paths: Vec<(TreePath, SeriesId)>,
    store: &'a Store,
    timeline: Timeline,
    client_left: Arc<AtomicBool>,
}

impl<'a> Read<'a> {
    pub fn new(store: &'a Store, query: &'a Query, client_left: Arc<AtomicBool>) -> Result<Self, ApiError> {
        let _names = store.steady_names();
        let paths = store.paths(&query.scope)?;
        if matches!(query.mode, Mode::Raw { raw: Raw { after: Some(_), .. }, .. }) && paths.len() > 1 {
            return Err(invalid("after", "each series has its own next page, so ask for one path"));
        }
        Ok(Self { query, paths, store, timeline: store.timeline(), client_left })
    }
}

impl Read<'_> {
    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.timeline).cancelled_by(&self.client_left).at(self.query.now)
    }

    /// Has a producer on each core make the pieces of some parts, and gives them to `consume` in order.
    pub fn in_order<'a, Part: Sync, Piece: Send, Producer>(
        &'a self,
        parts: &[Part],
        new_producer: impl Fn(Reader<'a>) -> Producer + Sync,
        mut consume: impl FnMut(Piece) -> io::Result<()>,
    ) -> Result<(), ApiError>
    where
        Producer: FnMut(&Part, Emit<Piece>) -> Result<(), ApiError>,
    {
        let new_producer = || new_producer(self.reader().with_threads(machine::cores() / parts.len()));
        match parts {
            [only] => new_producer()(only, &mut consume),
            _ => in_order::pieces(parts, machine::cores(), new_producer, |piece| Ok(consume(piece)?)),
        }
    }

    pub fn points(&self, places: Range<usize>) -> Result<Vec<Point>, ApiError> {
        Ok(self.store.points_of(self.paths[places].to_vec())?)
    }

    pub fn points_of<'a>(&self, part: &'a Part) -> Result<Cow<'a, [Point]>, ApiError> {
        Ok(match part {
            Part::Series(places) => self.points(places.clone())?.into(),
            Part::Portion { point, .. } => std::slice::from_ref(&**point).into(),
        })
    }

    pub fn series(&self, point: &Point) -> Series<'_> {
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
        size: PartSize,
        mut run: impl FnMut(&[Part]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let most_series = self.paths.len().div_ceil(machine::cores() * PARTS_A_CORE).min(size.series);
        let (mut reader, mut round) = (self.reader(), Vec::new());
        let mut add = |part| {
            round.push(part);
            if round.len() == PARTS_A_ROUND { run(&std::mem::take(&mut round)) } else { Ok(()) }
        };
        let (mut gathered, mut gathered_samples) = (0..0, 0);
        let (mut stride, mut earlier_samples) = (1, 0);
        while let Some(&(_, id)) = self.paths.get(gathered.end) {
            let (samples, portions) = self.divide(&mut reader, id, size)?;
            let (place, samples, is_long) = (gathered.end, samples.max(1), portions.len() > 1);
            let room =
                (size.samples.saturating_sub(gathered_samples) / samples).min(most_series - gathered.len());
            if (is_long || room == 0) && !gathered.is_empty() {
                add(Part::Series(std::mem::replace(&mut gathered, place..place)))?;
                gathered_samples = 0;
            }
            // To ask each short series would cost as much as to read it. While they are alike, one stands for ever more.
            stride =
                if samples.abs_diff(earlier_samples) < samples { most_series.min(2 * stride) } else { 1 };
            earlier_samples = samples;
            if is_long {
                self.portions_as_parts(place, portions)?.try_for_each(&mut add)?;
                gathered = place + 1..place + 1;
            } else {
                let count = stride.min(if room > 0 { room } else { size.samples / samples }).max(1);
                gathered.end = self.paths.len().min(place + count);
                gathered_samples = gathered_samples.saturating_add(count * samples);
            }
        }
        round.extend((!gathered.is_empty()).then_some(Part::Series(gathered)));
        run(&round)
    }

    fn portions_as_parts(
        &self,
        place: usize,
        portions: Vec<Portion>,
    ) -> Result<impl Iterator<Item = Part>, ApiError> {
        let point = self.points(place..place + 1)?.pop().map(Arc::new);
        let is_unfiltered = matches!(self.query.mode, Mode::Raw { .. }) && self.query.objects.is_none();
        let first_has_samples = is_unfiltered || self.query.mode.is_computed();
        Ok(portions.into_iter().enumerate().filter_map(move |(index, portion)| {
            Some(Part::Portion {
                point: point.clone()?,
                portion,
                follows_samples: first_has_samples && index > 0,
            })
        }))
    }

    /// About how many samples a series gives, and the portions in which they can be read.
    fn divide(
        &self,
        reader: &mut Reader,
        id: SeriesId,
        size: PartSize,
    ) -> Result<(usize, Vec<Portion>), ApiError> {
        if let Some(intervals) = self.intervals() {
            let portion = |first| Portion::Pages(first..intervals.pages().min(first + size.pages));
            return Ok((
                intervals.count() as usize,
                (0..intervals.pages()).step_by(size.pages).map(portion).collect(),
            ));
        }
        Ok(match &self.query.mode {
            Mode::Raw { raw, limit: None } => self.divide_raw(reader, id, raw, size)?,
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
        size: PartSize,
    ) -> Result<(usize, Vec<Portion>), ApiError> {
        let series = self.viewed(Series::new(id));
        let extent = reader.extent(series, raw)?;
        let parts = reader.divide(series, &extent, size.samples)?;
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
        let series = self.series(point);
        if let Mode::Raw { raw, limit } = &self.query.mode {
            let extent = match portion {
                Portion::Extent(extent) => extent,
                _ => &reader.extent(series, raw)?,
            };
            return reader.raw(series, extent, raw.direction, limit.unwrap_or(usize::MAX), take);
        }
        let all = 0..self.intervals().map_or(1, Intervals::pages);
        for page in if let Portion::Pages(pages) = portion { pages.clone() } else { all } {
            out.clear();
            self.read_page(reader, point, page, out)?;
            if !out.is_empty() {
                take(out)?;
            }
        }
        Ok(None)
    }

    fn read_page(
        &self,
        reader: &mut Reader,
        point: &Point,
        page: usize,
        out: &mut Samples,
    ) -> Result<(), ApiError> {
        let series = self.series(point);
        let add = |found: Option<Sample>, out: &mut Samples| {
            found.into_iter().for_each(|sample| out.push(sample.time, sample.value, sample.quality))
        };
        match &self.query.mode {
            Mode::Raw { .. } => unreachable!("a raw read has extents instead of pages"),
            Mode::Last(range) => add(reader.find(series, *range, Direction::Backward, |_| true)?, out),
            Mode::AtTimes { times, settings } => reader.interpolate(series, settings, times, out)?,
            Mode::Aggregate { aggregate, intervals } => {
                self.aggregate(reader, point, aggregate, &intervals.page(page), out)?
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
        Ok(())
    }

    /// Fills `out` with a result for each interval.
    pub fn aggregate(
        &self,
        reader: &mut Reader,
        point: &Point,
        aggregate: &Aggregate,
        page: &Page,
        out: &mut Samples,
    ) -> Result<(), ApiError> {
        reader.aggregate(self.series(point), aggregate, page, out)?;
        if aggregate.function == Function::Count && self.query.objects.is_some() {
            // Before the first object that passes and after the last, there is no gap in the data.
            for result in std::mem::take(out).iter() {
                let is_outside = result.quality.without_flags() == NO_DATA;
                let zero = (Value::Int(0), Quality::GOOD.with(Quality::CALCULATED));
                let (value, quality) = if is_outside { zero } else { (result.value, result.quality) };
                out.push(result.time, value, quality);
            }
        }
        Ok(())
    }
}
