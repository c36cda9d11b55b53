//! Gives a row of aggregates for each window, some thousands of windows at a time.
//!
//! The historian's statistics do the arithmetic. They come straight from the store, with its summaries, unless
//! values must first be filtered or computed.

use std::ops::Range;
use std::sync::Arc;

use annal_historian::{Detail, Statistics};
use annal_model::{Quality, Sample, Samples, TimeRange, Timestamp, Value};

use super::Sizes;
use super::bind::Aggregate;
use super::formula::Formula;
use super::join::Join;
use super::project::passing;
use super::windows::Windows;
use crate::block::{Block, Column};
use crate::context::Context;
use crate::error::Result;
use crate::series::Series;
use crate::syntax::Function;

/// With fewer, the threads do more good inside each series.
const GROUPS_A_THREAD: usize = 3;

pub(super) struct Plan {
    pub windows: Windows,
    pub series: Vec<Arc<Series>>,
    /// These and the groups' members are formulas over `series`.
    pub filter: Vec<Formula>,
    pub groups: Vec<Vec<Formula>>,
    pub results: Vec<Aggregate>,
}

#[derive(Clone)]
pub(super) struct Aggregation {
    plan: Arc<Plan>,
    /// The results of each group.
    columns: Arc<[Vec<usize>]>,
    /// If rows are needed.
    join: Option<Arc<Join>>,
    unread: Range<usize>,
    is_descending: bool,
    block_rows: usize,
    pub memory_bytes: usize,
}

impl Aggregation {
    pub fn new(plan: Plan, is_descending: bool, sizes: Sizes) -> Self {
        let is_plain =
            plan.filter.is_empty() && plan.groups.iter().flatten().all(|it| matches!(it, Formula::Input(_)));
        let all_rows = Sizes { wanted_rows: usize::MAX, ..sizes };
        let join =
            (!is_plain).then(|| Arc::new(Join::new(plan.series.clone(), TimeRange::EMPTY, false, all_rows)));
        let held_groups = if is_plain { 2 * sizes.threads } else { plan.groups.len() };
        let row_bytes = held_groups * size_of::<Statistics>() + 16 * (plan.results.len() + sizes.outputs);
        let block_rows =
            sizes.rows(row_bytes, 32 << 20, [1, 4096]).min(sizes.wanted_rows).min(plan.windows.count);
        let memory_bytes = block_rows * row_bytes + join.as_ref().map_or(0, |join| join.memory_bytes);
        let mut columns = vec![Vec::new(); plan.groups.len()];
        plan.results.iter().enumerate().for_each(|(column, &(group, _))| columns[group].push(column));
        let (unread, columns) = (0..plan.windows.count, columns.into());
        Self { plan: Arc::new(plan), columns, join, unread, is_descending, block_rows, memory_bytes }
    }

    pub fn next(&mut self, cx: &mut Context<'_>) -> Result<Option<Block>> {
        let (Range { start, end }, rows) = (self.unread.clone(), self.block_rows.min(self.unread.len()));
        if rows == 0 {
            return Ok(None);
        }
        let numbers;
        (numbers, self.unread) = match self.is_descending {
            true => (end - rows..end, start..end - rows),
            false => (start..start + rows, start + rows..end),
        };
        let mut block = Block::with_columns(self.plan.results.len());
        let windows: Vec<_>;
        (block.times, windows) =
            numbers.map(|it| self.plan.windows.get(it)).map(|it| (it.0, it.1.range())).unzip();
        let columns_of = |group: usize, statistics: &[Statistics]| {
            let column = |&index: &usize| {
                let value = |it| result(self.plan.results[index].1, it).unwrap_or(Value::Absent);
                (index, statistics.iter().map(value).collect())
            };
            self.columns[group].iter().map(column).collect::<Vec<(usize, Column)>>()
        };
        let groups = Vec::from_iter(0..self.columns.len());
        let columns = match &self.join {
            Some(join) => groups
                .into_iter()
                .zip(self.of_rows(cx, join, &windows)?)
                .map(|(group, it)| columns_of(group, &it))
                .collect(),
            None => cx.map(&groups, GROUPS_A_THREAD, |cx, &group| {
                Ok(columns_of(group, &self.of_series(cx, group, &windows)?))
            })?,
        };
        columns.into_iter().flatten().for_each(|(index, column)| block.columns[index] = column);
        if self.is_descending {
            block.times.reverse();
            block.columns.iter_mut().for_each(|column| column.reverse_from(0));
        }
        Ok(Some(block))
    }

    fn of_series(
        &self,
        cx: &mut Context<'_>,
        group: usize,
        windows: &[TimeRange],
    ) -> Result<Vec<Statistics>> {
        let functions = || self.columns[group].iter().map(|&column| self.plan.results[column].1);
        let detail = match () {
            () if functions().all(|it| it == Function::Count) => Detail::Counts,
            () if functions().any(|it| matches!(it, Function::Stddev | Function::Variance)) => Detail::Spread,
            () => Detail::Values,
        };
        let mut all = Vec::new();
        for member in &self.plan.groups[group] {
            let Formula::Input(input) = member else { unreachable!("any other member needs rows") };
            let own = cx.statistics(&self.plan.series[*input], windows, detail)?;
            if all.is_empty() {
                all = own;
            } else {
                all.iter_mut().zip(&own).for_each(|(all, own)| all.merge(own));
            }
        }
        Ok(all)
    }

    /// For each group.
    fn of_rows(
        &self,
        cx: &mut Context<'_>,
        join: &Join,
        windows: &[TimeRange],
    ) -> Result<Vec<Vec<Statistics>>> {
        let mut groups = vec![vec![Statistics::default(); windows.len()]; self.plan.groups.len()];
        let filled = || windows.iter().copied().filter(|window| !window.is_empty());
        let (mut join, mut samples) =
            (join.during(filled().fold(TimeRange::EMPTY, TimeRange::hull)), Samples::default());
        while let Some(block) = join.next(cx)? {
            cx.call.check()?;
            let block = passing(block, &self.plan.filter);
            let time = |row: usize| Timestamp::from_millis(block.times[row]).unwrap_or(Timestamp::MIN);
            let span = block
                .len()
                .checked_sub(1)
                .map_or(TimeRange::EMPTY, |last| TimeRange { first: time(0), last: time(last) });
            let touched: Vec<_> = (0..windows.len()).filter(|&index| windows[index].overlaps(span)).collect();
            for (members, statistics) in self.plan.groups.iter().zip(&mut groups) {
                for member in members {
                    samples.clear();
                    let values = (0..block.len()).map(|row| (row, member.value(&block, row)));
                    for (row, value) in values.filter(|(_, value)| !matches!(value, Value::Absent)) {
                        samples.push(time(row), value, Quality::GOOD);
                    }
                    for &index in &touched {
                        statistics[index].add(&samples, samples.rows_in(windows[index]));
                    }
                }
            }
        }
        Ok(groups)
    }
}

fn result(function: Function, statistics: &Statistics) -> Option<Value> {
    let value = |sample: Option<&Sample>| sample.map(|sample| sample.value.clone());
    let time = |sample: Option<&Sample>| sample.map(|sample| Value::Int(sample.time.millis()));
    let variance = || statistics.sample_variance().filter(|_| statistics.count() > 1);
    let infinities = || statistics.infinities();
    let (least, greatest) = (infinities().next(), infinities().last());
    let is_alone = statistics.min().is_none();
    match function {
        Function::Sum | Function::Avg if least.is_some() => Some(Value::Float(infinities().sum())),
        Function::MinValue if is_alone || least == Some(f64::NEG_INFINITY) => least.map(Value::Float),
        Function::MaxValue if is_alone || greatest == Some(f64::INFINITY) => greatest.map(Value::Float),
        Function::Extreme if greatest.is_some() => greatest.map(Value::Float),
        Function::Stddev | Function::Variance if least.is_some() => {
            (statistics.count() > 1).then_some(Value::Float(f64::NAN))
        }
        Function::Count => Some(Value::Int(statistics.count() as i64)),
        Function::Sum => statistics.sum().map(Value::Float),
        Function::Avg => statistics.mean().map(Value::Float),
        Function::MinValue => value(statistics.min()),
        Function::MaxValue => value(statistics.max()),
        Function::Extreme => value(statistics.extreme()),
        Function::FirstValue => value(statistics.first()),
        Function::LastValue => value(statistics.last()),
        Function::MinTime => time(statistics.first()),
        Function::MaxTime => time(statistics.last()),
        Function::Stddev => variance().map(f64::sqrt).map(Value::Float),
        Function::Variance => variance().map(Value::Float),
    }
}
