//! The aggregates of OPC UA Part 13: one result for each interval, from its tally and its neighbours.

mod function;
mod outcome;
mod percentile;
mod window;

use annal_model::{Kind, Sample, Samples, TimeRange, Timestamp};
use annal_store::Direction;

pub use self::function::Function;
use self::window::{Horizon, Side, Window};
use crate::error::{Error, Result};
use crate::intervals::Page;
use crate::reader::{Reader, after, before};
use crate::series::Series;
use crate::tally::{Class, Rules, Tally, first, last};

/// Up to this many listed times are looked up one by one; for more, the series is read once between them.
const FEW_TIMES: usize = 64;
const TIMES_A_PAGE: usize = 2048;

/// A function and its settings.
#[derive(Clone, Copy, Debug)]
pub struct Aggregate {
    /// What is calculated.
    pub function: Function,
    /// OPC UA's `TreatUncertainAsBad`.
    pub uncertain_is_bad: bool,
    /// The share of Good data from which a result is Good.
    pub percent_good: u8,
    /// The share of Bad data from which a result that is not Good is Bad.
    pub percent_bad: u8,
    /// Whether a sloped series keeps its last slope after its last sample, instead of its last value.
    pub sloped_extrapolation: bool,
    /// For `Total` and `Total2`, the time that the values are a rate of: 3600 for cubic metres an hour.
    pub rate_seconds: f64,
    /// For `Percentile`, from 0 to 100.
    pub percentile: f64,
}

impl Aggregate {
    /// A function with OPC UA's default settings.
    pub fn new(function: Function) -> Self {
        Self {
            function,
            uncertain_is_bad: true,
            percent_good: 100,
            percent_bad: 100,
            sloped_extrapolation: false,
            rate_seconds: 1.0,
            percentile: 50.0,
        }
    }

    /// Fails if the settings make no sense.
    pub fn check(&self) -> Result<()> {
        let fault = if self.percent_good.max(self.percent_bad) > 100 {
            "percent_good and percent_bad must be from 0 to 100"
        } else if self.percent_good + self.percent_bad < 100 {
            "percent_good and percent_bad must add up to at least 100"
        } else if !(0.0..=100.0).contains(&self.percentile) {
            "the percentile must be from 0 to 100"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault.into()))
    }
}

/// The samples nearest to a page, on one side of it.
struct Neighbours {
    any: Option<Sample>,
    usable: Option<Sample>,
    has_data: bool,
}

impl Neighbours {
    fn side(&self) -> Side<'_> {
        Side { any: self.any.as_ref(), usable: self.usable.as_ref(), has_data: self.has_data }
    }
}

impl Reader<'_> {
    /// Appends a result for each interval. Its quality carries the historian's flags.
    pub fn aggregate(
        &mut self,
        series: Series,
        aggregate: &Aggregate,
        page: &Page,
        out: &mut Samples,
    ) -> Result<()> {
        aggregate.check()?;
        let (rules, range) = (aggregate.rules(series.stepped), page.range());
        let tallies = self.tallies(series, &rules, page)?;
        let bridges = aggregate.bridges();
        let earlier = self.neighbours(series, &rules, before(range.first), Direction::Backward, bridges)?;
        let later = self.neighbours(series, &rules, after(range.last), Direction::Forward, bridges)?;
        let last_of = |ends: fn(&Tally) -> Option<&Sample>| tallies.iter().rev().find_map(ends);
        let last_usable = last_of(|tally| last(&tally.usable)).or(earlier.usable.as_ref());
        let slope_from = match last_usable.filter(|last| later.usable.is_none() && rules.slopes(last)) {
            Some(last) if aggregate.sloped_extrapolation && bridges => {
                self.find(series, before(last.time), Direction::Backward, |sample| rules.uses(sample))?
            }
            _ => None,
        };
        let last_sample = last_of(|tally| last(&tally.any)).or(earlier.any.as_ref());
        let horizon = last_sample.filter(|_| later.any.is_none()).map(|last| {
            Horizon::new(
                last,
                (series.holds && aggregate.uses_value_in_force() && last.value.kind() != Kind::Object)
                    .then_some(self.now),
            )
        });
        let percentiles = match aggregate.function {
            Function::Percentile => self.percentiles(series, page, &tallies, aggregate.percentile)?,
            Function::Median => self.percentiles(series, page, &tallies, 50.0)?,
            _ => Vec::new(),
        };

        let mut afters = vec![later.side()];
        for tally in tallies.iter().skip(1).rev() {
            afters.push(afters[afters.len() - 1].behind(tally, first));
        }
        let mut before = earlier.side();
        for (index, (inside, after)) in tallies.iter().zip(afters.into_iter().rev()).enumerate() {
            let interval = page.interval(index);
            let window = Window {
                start: interval.first,
                end: Timestamp(interval.last.0.saturating_add(1)),
                is_cut_short: page.is_cut_short && index + 1 == tallies.len(),
                rules: &rules,
                inside,
                before,
                after,
                horizon: horizon.as_ref().filter(|_| after.any.is_none()),
                slope_from: slope_from.as_ref(),
            };
            let result = aggregate.outcome(&window, percentiles.get(index).copied().flatten());
            out.push(result.time, result.value, result.quality);
            before = before.behind(inside, last);
        }
        Ok(())
    }

    /// Appends the value in force at each time, in the order given. Of `settings`, the function is ignored.
    pub fn interpolate(
        &mut self,
        series: Series,
        settings: &Aggregate,
        times: &[Timestamp],
        out: &mut Samples,
    ) -> Result<()> {
        let aggregate = Aggregate { function: Function::Interpolative, ..*settings };
        let (mut ascending, mut values) = (times.to_vec(), Samples::default());
        ascending.sort();
        ascending.dedup();
        for starts in ascending.chunks(if times.len() <= FEW_TIMES { 1 } else { TIMES_A_PAGE }) {
            self.aggregate(
                series,
                &aggregate,
                &Page::new(starts.to_vec(), starts[starts.len() - 1]),
                &mut values,
            )?;
        }
        for time in times {
            let row = ascending.partition_point(|earlier| earlier < time);
            out.extend_from(&values, row..row + 1);
        }
        Ok(())
    }

    fn neighbours(
        &mut self,
        series: Series,
        rules: &Rules,
        range: TimeRange,
        direction: Direction,
        bridges: bool,
    ) -> Result<Neighbours> {
        let any = self.find(series, range, direction, |_| true)?;
        let mut nearest = |passes: &dyn Fn(&Sample) -> bool| match &any {
            Some(sample) if !passes(sample) => self.find(series, range, direction, passes),
            any => Ok(any.clone()),
        };
        let has_data = nearest(&|sample| rules.class(sample) != Class::NoData)?.is_some();
        let usable = if bridges { nearest(&|sample| rules.uses(sample))? } else { None };
        Ok(Neighbours { any, usable, has_data })
    }
}
