//! Window functions for the windows that hold histograms, perhaps among floats.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use annal_model::ResetHint;

use super::floats::{is_change, seconds};
use super::{Function, Points, Sliding};
use crate::column::{Column, Point};
use crate::context::Pacer;
use crate::error::Result;
use crate::histogram::{Held, Histogram, HistogramSum};
use crate::notes::{Note, Notes};

type Timed = (i64, Arc<Held>);

pub fn interleave(times: &[i64], values: &[f64], histograms: &[Timed]) -> Vec<(i64, Point)> {
    let floats = times.iter().zip(values).map(|(&time, &value)| (time, Point::Float(value)));
    let mut all: Vec<_> =
        floats.chain(histograms.iter().map(|it| (it.0, Point::Histogram(it.1.clone())))).collect();
    all.sort_by_key(|point| point.0);
    all
}

/// It has at least one histogram.
struct Window<'a> {
    step: usize,
    times: &'a [i64],
    values: &'a [f64],
    histograms: &'a [Timed],
    /// What the function gives for the floats alone.
    of_floats: Option<Point>,
}

impl Sliding<'_> {
    /// Corrects the steps of `out`, which has the results for the floats alone.
    pub(super) fn histograms(
        &self,
        points: Points,
        steps: Range<usize>,
        pacer: &mut Pacer,
        out: &mut Column,
        notes: &mut Notes,
    ) -> Result<()> {
        for step in steps {
            let (first, last) = (self.windows.first(step), self.windows.ends.time(step));
            let (times, all) = (points.times, points.histograms);
            let histograms =
                &all[all.partition_point(|it| it.0 < first)..all.partition_point(|it| it.0 <= last)];
            if histograms.is_empty() {
                continue;
            }
            let floats =
                times.partition_point(|&time| time < first)..times.partition_point(|&time| time <= last);
            pacer.worked(floats.len() + histograms[0].1.work() * histograms.len(), self.scope.context)?;
            let (times, values) = (&times[floats.clone()], &points.values[floats]);
            let window = Window { step, times, values, histograms, of_floats: out.get(step) };
            out.set(step, self.mixed(window, pacer, notes)?);
        }
        Ok(())
    }

    fn mixed(&self, window: Window, pacer: &mut Pacer, notes: &mut Notes) -> Result<Option<Point>> {
        let Window { step, times, values, histograms, of_floats } = window;
        let (oldest, newest) = (&histograms[0], &histograms[histograms.len() - 1]);
        let count_neighbours = |counts: fn(&Point, &Point) -> bool| {
            let all = interleave(times, values, histograms);
            Some(Point::Float(all.windows(2).filter(|pair| counts(&pair[0].1, &pair[1].1)).count() as f64))
        };
        let made = |histogram: Option<Histogram>| {
            histogram.map(|it| Held::new(it, self.scope.context).map(Point::Histogram)).transpose()
        };
        Ok(match &self.function {
            Function::Newest | Function::NewestTime | Function::Last if times.last() > Some(&newest.0) => {
                of_floats
            }
            Function::Newest | Function::Last => Some(Point::Histogram(newest.1.clone())),
            Function::NewestTime => Some(Point::Float(seconds(newest.0))),
            Function::First if times.first().is_some_and(|&time| time < oldest.0) => of_floats,
            Function::First => Some(Point::Histogram(oldest.1.clone())),
            Function::Present => Some(Point::Float(1.0)),
            Function::Count => Some(Point::Float((times.len() + histograms.len()) as f64)),
            Function::Changes => count_neighbours(|earlier, later| match (earlier, later) {
                (Point::Float(earlier), Point::Float(later)) => is_change(*earlier, *later),
                (Point::Histogram(earlier), Point::Histogram(later)) => !later.same_as(earlier),
                _ => true,
            }),
            Function::Resets => count_neighbours(|earlier, later| match (earlier, later) {
                (Point::Float(earlier), Point::Float(later)) => later < earlier,
                (Point::Histogram(earlier), Point::Histogram(later)) => later.was_reset_since(earlier),
                _ => true,
            }),
            Function::InstantRate | Function::InstantDelta => {
                let recent = times.len().saturating_sub(2);
                let histograms = &histograms[histograms.len().saturating_sub(2)..];
                match &interleave(&times[recent..], &values[recent..], histograms)[..] {
                    [.., (_, Point::Float(_)), (_, Point::Float(_))] => of_floats,
                    [.., (_, Point::Histogram(_)), (_, Point::Histogram(_))] => {
                        made(self.instant_change(&histograms[0], newest, notes))?
                    }
                    [_] => None,
                    _ => refuse(Note::FloatsAndHistograms, notes),
                }
            }
            Function::Sum | Function::Mean | Function::Rate | Function::Increase | Function::Delta
                if !times.is_empty() =>
            {
                refuse(Note::FloatsAndHistograms, notes)
            }
            Function::Sum | Function::Mean => {
                let mut sum = HistogramSum::new(&oldest.1);
                for (_, histogram) in &histograms[1..] {
                    pacer.worked(histogram.work(), self.scope.context)?;
                    sum.add(histogram, notes);
                }
                made(sum.finish(matches!(self.function, Function::Mean)))?
            }
            Function::Rate | Function::Increase | Function::Delta if histograms.len() < 2 => None,
            Function::Rate | Function::Increase | Function::Delta => {
                let change = change(histograms, !matches!(self.function, Function::Delta), notes);
                let change = change.or_else(|| refuse(Note::ExponentialAndCustom, notes));
                let reach = self.reach(step, oldest.0, newest.0, histograms.len());
                made(
                    change.map(|change| change.multiplied(self.factor(reach, oldest.1.count, change.count))),
                )?
            }
            _ if times.is_empty() => None,
            _ => {
                notes.raise(Note::IgnoredInRange);
                of_floats
            }
        })
    }

    fn instant_change(&self, earlier: &Timed, later: &Timed, notes: &mut Notes) -> Option<Histogram> {
        let is_counter = matches!(self.function, Function::InstantRate);
        check_type([earlier, later], is_counter, notes);
        let change = if is_counter && later.1.was_reset_since(&earlier.1) {
            Histogram { reset_hint: ResetHint::Gauge, ..Histogram::clone(&later.1) }
        } else {
            later.1.minus(&earlier.1, notes).or_else(|| refuse(Note::ExponentialAndCustom, notes))?
        };
        Some(if is_counter { change.divided(seconds(later.0 - earlier.0)) } else { change })
    }
}

fn refuse<T>(note: Note, notes: &mut Notes) -> Option<T> {
    notes.raise(note);
    None
}

fn check_type<'a>(histograms: impl IntoIterator<Item = &'a Timed>, is_counter: bool, notes: &mut Notes) {
    if histograms.into_iter().any(|(_, histogram)| (histogram.reset_hint == ResetHint::Gauge) == is_counter) {
        notes.raise(if is_counter { Note::NotCounter } else { Note::NotGauge });
    }
}

/// From the first of two or more histograms to the last, unless their buckets cannot be compared.
fn change(histograms: &[Timed], is_counter: bool, notes: &mut Notes) -> Option<Histogram> {
    let (first, second, last) = (&histograms[0], &histograms[1], &histograms[histograms.len() - 1]);
    if !is_counter {
        let change = last.1.minus(&first.1, notes)?;
        check_type([first, last], false, notes);
        return Some(change);
    }
    check_type(histograms, true, notes);
    // After a reset, neither the counts nor the layout of the first matter.
    let start = if second.1.was_reset_since(&first.1) {
        Cow::Owned(Histogram::empty(second.1.layout.clone()))
    } else {
        Cow::Borrowed(&**first.1)
    };
    let mut coarsest = Cow::Borrowed(&**last.1);
    for (_, histogram) in &histograms[1..] {
        if histogram.layout.is_custom() != start.layout.is_custom() {
            return None;
        }
        Histogram::coarsen(&mut coarsest, &histogram.layout);
    }
    let mut change = coarsest.minus(&start, notes)?;
    for pair in histograms[1..].windows(2).filter(|pair| pair[1].1.was_reset_since(&pair[0].1)) {
        change = change.plus(&pair[0].1, notes)?;
    }
    Some(change)
}
