//! Finds a function by its name, and has those that are too small for a file of their own.

use std::cmp::Reverse;
use std::f64::consts::PI;

use annal_model::{Labels, METRIC_NAME, MatchOp};
use chrono::{DateTime, Datelike, Timelike, Utc};

use crate::column::{ABSENT, Strip};
use crate::error::{Error, Result};
use crate::eval::{Scalars, Scope};
use crate::histogram::Histogram;
use crate::notes::Note;
use crate::relabel::reads_name;
use crate::statistics::Ranked;
use crate::stream::Stream;
use crate::syntax::ast::{Expr, Grouping, Kind};
use crate::window::Function;

impl<'q> Scope<'q> {
    pub fn call(self, name: &'static str, arguments: &'q [Expr], offset: usize) -> Result<Stream<'q>> {
        let Some(first) = arguments.first() else { return self.date_of_step(name) };
        if let Some(function) = Function::named(name) {
            return self.over_time(first, function);
        }
        match name {
            "quantile_over_time" | "predict_linear" => self.over_time_with_scalar(name, arguments),
            "absent" | "absent_over_time" => self.absent(name, first),
            "vector" => self.scalar(first).and_then(|scalars| self.lift(scalars)),
            "timestamp" => self.timestamp(first),
            "histogram_quantile" | "histogram_fraction" => self.estimate(arguments),
            _ => {
                let marks_resets = match name {
                    "histogram_count" | "histogram_sum" | "histogram_avg" => true,
                    _ => self.marks_resets,
                };
                let reads_names = self.reads_names || reads_name(name, arguments);
                let stream = Self { marks_resets, reads_names, ..self }.vector(first)?;
                self.of_vector(name, stream, arguments, offset)
            }
        }
    }

    /// The functions whose first argument is `stream`.
    #[inline(never)]
    fn of_vector(
        self,
        name: &str,
        stream: Stream<'q>,
        arguments: &'q [Expr],
        offset: usize,
    ) -> Result<Stream<'q>> {
        if let Some(math) = math(name) {
            return Ok(stream.map(0, move |column, _| column.map_floats(|_, value| math(value))));
        }
        if let Some(part) = date_part(name) {
            return Ok(stream.map(0, move |column, _| column.map_floats(|_, value| date(value, part))));
        }
        if let Some(measure) = measure(name) {
            return Ok(stream.map(0, move |column, _| {
                column.floats.cells.clear();
                column.flatten(measure);
            }));
        }
        let scalar = |index: usize, default| match arguments.get(index) {
            Some(argument) => self.scalar(argument),
            None => self.scalars(|_| default),
        };
        match name {
            "round" => Ok(round(stream, scalar(1, 1.0)?)),
            "clamp" | "clamp_min" => Ok(clamp(stream, scalar(1, 0.0)?, scalar(2, f64::INFINITY)?)),
            "clamp_max" => Ok(clamp(stream, scalar(2, f64::NEG_INFINITY)?, scalar(1, 0.0)?)),
            "sort" | "sort_desc" => self.sort(stream, name == "sort_desc", offset),
            "label_replace" => self.label_replace(stream, arguments),
            "label_join" => self.label_join(stream, arguments),
            _ => Err(Error::Execution(format!("annal has no function {name:?}"))),
        }
    }

    fn lift(self, scalars: Scalars) -> Result<Stream<'q>> {
        Stream::single(self.context, String::new(), Strip { first: 0, cells: scalars.values })
    }

    fn date_of_step(self, name: &str) -> Result<Stream<'q>> {
        let part = date_part(name).expect("only dates have no argument and give a vector");
        self.lift(self.scalars(|step| date((self.grid.time(step) / 1000) as f64, part))?)
    }

    fn over_time_with_scalar(self, name: &str, arguments: &'q [Expr]) -> Result<Stream<'q>> {
        if name == "predict_linear" {
            return self.over_time(&arguments[0], Function::Predict(self.scalar(&arguments[1])?));
        }
        let quantiles = self.scalar(&arguments[0])?;
        let warnings = Note::invalid_quantiles(&quantiles);
        let stream = self.over_time(&arguments[1], Function::Quantile(quantiles))?;
        Ok(stream
            .map(arguments[0].offset, move |_, notes| warnings.iter().for_each(|it| notes.raise(it.clone()))))
    }

    fn timestamp(self, argument: &'q Expr) -> Result<Stream<'q>> {
        if let Kind::Instant(select) = &argument.without_parens().kind {
            return self.instant(select, Function::NewestTime, argument.offset);
        }
        Ok(self.vector(argument)?.map(0, move |column, _| {
            column.flatten(|_| 0.0);
            column.map_floats(|step, _| self.seconds(step));
        }))
    }

    fn absent(self, name: &str, argument: &'q Expr) -> Result<Stream<'q>> {
        let stream = if name == "absent" {
            self.vector(argument)
        } else {
            self.over_time(argument, Function::Present)
        };
        let present = self.presence(stream?, &Grouping::ALL)?;
        let is_present = |step| present.get("").is_some_and(|steps| steps.contains(step));
        let cells = self.scalars(|step| if is_present(step) { ABSENT } else { 1.0 })?.values;
        Stream::single(self.context, implied_labels(argument), Strip { first: 0, cells })
    }

    fn sort(self, stream: Stream<'q>, descending: bool, offset: usize) -> Result<Stream<'q>> {
        let floats = stream.then(0, |row, _| {
            row.column.histograms.clear();
            Ok(())
        });
        if self.grid.len > 1 {
            self.context.notebook.write(&Note::SortInRangeQuery, "", offset);
            return Ok(floats);
        }
        let (fragmented, mut rows) = (floats.fragmented, floats.collect()?);
        // NaN ranks lowest, and so comes last both ways.
        let sign = if descending { 1.0 } else { -1.0 };
        rows.rows.sort_by_cached_key(|row| Reverse(Ranked::new(sign * row.column.floats.cells[0])));
        let mut sorted = Stream::of(self.context, rows);
        sorted.fragmented = fragmented;
        Ok(sorted)
    }
}

/// The labels that every series of a selector would have.
fn implied_labels(expr: &Expr) -> String {
    let (Kind::Instant(select) | Kind::Range(select, _)) = &expr.without_parens().kind else {
        return String::new();
    };
    let mut implied = std::collections::BTreeMap::new();
    for matcher in select.in_braces().iter().filter(|matcher| matcher.name() != METRIC_NAME) {
        // Only a first equality counts, and any matcher after it undoes it.
        match (implied.get_mut(matcher.name()), matcher.op()) {
            (Some(value), _) => *value = "",
            (None, MatchOp::Equal) => drop(implied.insert(matcher.name(), matcher.value())),
            (None, _) => {}
        }
    }
    Labels::new(implied).expect("the names are distinct").encoded().to_owned()
}

fn round(stream: Stream, nearest: Scalars) -> Stream {
    stream.map(0, move |column, _| {
        column.map_floats(|step, value| {
            let inverse = 1.0 / nearest[step];
            (value * inverse + 0.5).floor() / inverse
        });
    })
}

fn clamp(stream: Stream, least: Scalars, most: Scalars) -> Stream {
    stream.map(0, move |column, _| {
        column.map_floats(|step, value| match (least[step], most[step]) {
            (least, most) if least <= most => value.clamp(least, most),
            (least, most) if least > most => ABSENT,
            _ => f64::NAN,
        });
    })
}

fn math(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "abs" => f64::abs,
        "ceil" => f64::ceil,
        "floor" => f64::floor,
        "sgn" => |value| if value == 0.0 { value } else { value.signum() },
        "sqrt" => f64::sqrt,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log2" => f64::log2,
        "log10" => f64::log10,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => f64::asinh,
        "acosh" => f64::acosh,
        "atanh" => f64::atanh,
        "rad" => |degrees| degrees * PI / 180.0,
        "deg" => |radians| radians * 180.0 / PI,
        _ => return None,
    })
}

fn measure(name: &str) -> Option<fn(&Histogram) -> f64> {
    Some(match name {
        "histogram_count" => |histogram| histogram.count,
        "histogram_sum" => |histogram| histogram.sum,
        "histogram_avg" => |histogram| histogram.sum / histogram.count,
        "histogram_stdvar" => Histogram::variance,
        "histogram_stddev" => |histogram| histogram.variance().sqrt(),
        _ => return None,
    })
}

/// Takes a time, and the years that were left out of it.
type DatePart = fn(DateTime<Utc>, i64) -> i64;

fn date_part(name: &str) -> Option<DatePart> {
    Some(match name {
        "year" => |time, years| i64::from(time.year()) + years,
        "month" => |time, _| time.month().into(),
        "day_of_year" => |time, _| time.ordinal().into(),
        "day_of_month" => |time, _| time.day().into(),
        "day_of_week" => |time, _| time.weekday().num_days_from_sunday().into(),
        "days_in_month" => |time, _| time.num_days_in_month().into(),
        "hour" => |time, _| time.hour().into(),
        "minute" => |time, _| time.minute().into(),
        _ => return None,
    })
}

fn date(unix_seconds: f64, part: DatePart) -> f64 {
    // The calendar, with its weekdays, repeats every 400 years.
    const CYCLE_SECONDS: i64 = 146_097 * 86_400;
    let seconds = unix_seconds as i64;
    let time = DateTime::from_timestamp(seconds.rem_euclid(CYCLE_SECONDS), 0).expect("it is before 2370");
    part(time, seconds.div_euclid(CYCLE_SECONDS) * 400) as f64
}
