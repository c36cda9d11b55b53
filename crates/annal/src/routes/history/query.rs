//! What a read asks for.

use annal_historian::{Aggregate, Direction, Function, Intervals, Raw, Step, Transform, time_zone, zone_of};
use annal_model::{AttributeRef, Condition, Samples, TimeRange, Timestamp, Value};
use annal_store::{Objects, Run, Scope};
use annal_wire::history::Format;
use jiff::tz::TimeZone;

use crate::routes::asked::{Asked, missing};
use crate::routes::prometheus::parameters::{Parameters, invalid};
use crate::server::error::ApiError;

const DEFAULT_PIXELS: u64 = 800;
const MAX_PIXELS: u64 = 100_000;

pub struct Query {
    pub scope: Scope,
    pub mode: Mode,
    pub shape: Shape,
    /// Of the times in long and wide CSV.
    pub zone: Option<TimeZone>,
    pub objects: Option<ObjectView>,
    pub now: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Text(Format),
    Wide,
    Parquet,
}

pub enum Mode {
    Raw {
        raw: Raw,
        limit: Option<usize>,
    },
    Last(TimeRange),
    AtTimes {
        times: Vec<Timestamp>,
        settings: Aggregate,
    },
    /// With `bounds`, the samples nearest to that range come too.
    Plot {
        pixels: Intervals,
        bounds: Option<[Timestamp; 2]>,
    },
    Aggregate {
        aggregate: Aggregate,
        intervals: Intervals,
    },
}

impl Mode {
    pub fn direction(&self) -> Direction {
        if let Self::Raw { raw, .. } = self { raw.direction } else { Direction::Forward }
    }

    pub fn is_computed(&self) -> bool {
        self.grid_rows().is_some()
    }

    /// How many results there are, if every series has them for the same times.
    pub fn grid_rows(&self) -> Option<usize> {
        match self {
            Self::AtTimes { times, .. } => Some(times.len()),
            Self::Aggregate { intervals, .. } => Some(intervals.count() as usize),
            _ => None,
        }
    }
}

/// Keeps the objects that pass a condition, and shows an attribute in place of each if one is named.
pub struct ObjectView {
    condition: Option<Condition>,
    attribute: Option<String>,
    /// Whether the attribute is calculated with, and not shown as it was sent.
    wants_numbers: bool,
}

impl Transform for ObjectView {
    fn apply(&self, run: Run, _: &mut Samples, out: &mut Samples) -> annal_store::Result<()> {
        run.with_objects(|objects| objects.map_or(Ok(()), |objects| self.show(&objects, out)))?
    }
}

impl ObjectView {
    fn show(&self, objects: &Objects, out: &mut Samples) -> annal_store::Result<()> {
        let rows = match &self.condition {
            Some(condition) => condition.rows(objects.len(), |name| objects.attribute(name))?,
            None => (0..objects.len()).collect(),
        };
        let shown = self.attribute.as_ref().filter(|_| !rows.is_empty());
        let column = shown.map(|name| objects.attribute(name)).transpose()?;
        for row in rows {
            let value = match column.as_ref().map(|column| column[row]) {
                None => objects.sample(row)?.value,
                Some(None) => continue,
                Some(Some(AttributeRef::Int(value))) => Value::Int(value),
                Some(Some(AttributeRef::Float(value))) => Value::Float(value),
                Some(Some(AttributeRef::Bool(value))) => Value::Bool(value),
                Some(Some(text))
                    if self.wants_numbers
                        && let Some(decimal) = text.padded_decimal() =>
                {
                    Value::Float(decimal)
                }
                Some(Some(AttributeRef::Text(text))) => Value::Text(text.into()),
            };
            out.push(objects.times()[row], value, objects.quality(row));
        }
        Ok(())
    }
}

type ParseMode = fn(&mut Asked, Timestamp) -> Result<Mode, ApiError>;

impl Query {
    pub fn parse(parameters: &Parameters) -> Result<Self, ApiError> {
        let (mut asked, now) = (Asked::new(parameters), Timestamp::now());
        let scope = asked.scope()?;
        let shape = shape(&mut asked)?;
        let modes: [(_, ParseMode); 5] = [
            ("raw", raw),
            ("last", last),
            ("interpolated", interpolated),
            ("plot", plot),
            ("aggregate", aggregate),
        ];
        if asked.text("mode")?.is_none() && asked.text("fn")?.is_some() {
            return Err(invalid("fn", "it needs mode=aggregate"));
        }
        let mode = asked.choice("mode", &modes)?(&mut asked, now)?;
        let objects = match (asked.optional("where")?, asked.optional("attr")?) {
            (None, None) => None,
            (condition, attribute) => Some(ObjectView {
                condition,
                attribute,
                wants_numbers: !matches!(mode, Mode::Raw { .. } | Mode::Last(_)),
            }),
        };
        if shape == Shape::Wide && !mode.is_computed() {
            return Err(invalid(
                "layout",
                "wide needs a time grid: give a step, and mode=interpolated or aggregate",
            ));
        }
        let zone = match shape {
            Shape::Wide | Shape::Text(Format::LongCsv) => zone(&mut asked)?,
            _ if !mode.is_computed() && parameters.all("tz").next().is_some() => {
                return Err(invalid("tz", "only CSV with layout=long or wide has its times in a zone"));
            }
            _ => None,
        };
        asked.finish().map(|()| Self { scope, mode, shape, zone, objects, now })
    }
}

fn shape(asked: &mut Asked) -> Result<Shape, ApiError> {
    let [json, simple, long] = [Format::Json, Format::SimpleCsv, Format::LongCsv].map(Shape::Text);
    match asked.choice("format", &[("json", json), ("csv", simple), ("parquet", Shape::Parquet)])? {
        Shape::Text(Format::SimpleCsv) => {
            asked.choice("layout", &[("simple", simple), ("long", long), ("wide", Shape::Wide)])
        }
        Shape::Parquet if asked.text("layout")? == Some("long") => Ok(Shape::Parquet),
        _ if asked.text("layout")?.is_some() => {
            Err(invalid("layout", "only format=csv has a choice of layouts"))
        }
        shape => Ok(shape),
    }
}

fn zone(asked: &mut Asked) -> Result<Option<TimeZone>, ApiError> {
    asked.text("tz")?.map(time_zone).transpose().map_err(|cause| invalid("tz", cause))
}

fn raw(asked: &mut Asked, _: Timestamp) -> Result<Mode, ApiError> {
    let ([start, end], bounds) = (asked.bounds()?, asked.optional("bounds")?.unwrap_or(false));
    let direction =
        asked.choice("direction", &[("forward", Direction::Forward), ("backward", Direction::Backward)])?;
    let limit = asked.optional("limit")?.filter(|&limit| limit > 0);
    Ok(Mode::Raw { raw: Raw { start, end, bounds, direction, after: asked.optional("after")? }, limit })
}

fn last(asked: &mut Asked, now: Timestamp) -> Result<Mode, ApiError> {
    let [start, end] = asked.bounds()?;
    let end = if asked.text("end")?.is_some() { end } else { Some(now) };
    Ok(Mode::Last(Raw::between(start, end).range()))
}

fn plot(asked: &mut Asked, now: Timestamp) -> Result<Mode, ApiError> {
    let ([start, end], count) = (span(asked, now)?, asked.optional("pixels")?.unwrap_or(DEFAULT_PIXELS));
    if !(1..=MAX_PIXELS).contains(&count) {
        return Err(invalid("pixels", format!("it must be from 1 to {MAX_PIXELS}")));
    }
    let bounds = asked.optional("bounds")?.unwrap_or(false).then_some([start, end]);
    Ok(Mode::Plot { pixels: Intervals::even(start, end, count)?, bounds })
}

fn interpolated(asked: &mut Asked, now: Timestamp) -> Result<Mode, ApiError> {
    let (settings, lists) = (settings(asked, Function::Interpolative)?, asked.all("times"));
    if lists.is_empty() {
        let intervals = intervals(asked, now)?;
        asked.text("step")?.ok_or_else(|| missing("step"))?;
        return Ok(Mode::Aggregate { aggregate: settings, intervals });
    }
    let parse = |text: &str| text.parse().map_err(|cause| invalid("times", format!("{text:?}: {cause}")));
    let times = lists.into_iter().flat_map(|list| list.split(',')).map(parse).collect::<Result<_, _>>()?;
    Ok(Mode::AtTimes { times, settings })
}

fn aggregate(asked: &mut Asked, now: Timestamp) -> Result<Mode, ApiError> {
    let function = asked.required("fn")?;
    Ok(Mode::Aggregate { aggregate: settings(asked, function)?, intervals: intervals(asked, now)? })
}

fn span(asked: &mut Asked, now: Timestamp) -> Result<[Timestamp; 2], ApiError> {
    Ok([asked.required("start")?, asked.optional("end")?.unwrap_or(now)])
}

/// As in OPC UA, no step or one of 0 makes one interval.
fn intervals(asked: &mut Asked, now: Timestamp) -> Result<Intervals, ApiError> {
    let [start, end] = span(asked, now)?;
    let zone = zone(asked)?;
    Ok(match asked.text("step")? {
        None | Some("0") => Intervals::one(start, end)?,
        Some(_) => {
            let step: Step = asked.required("step")?;
            // Months from local midnight would otherwise start on the last days of UTC's.
            let offset = asked.text("start")?.filter(|_| step.seconds().is_none()).and_then(zone_of);
            Intervals::stepping(start, end, step, zone.or(offset))?
        }
    })
}

fn settings(asked: &mut Asked, function: Function) -> Result<Aggregate, ApiError> {
    let mut aggregate = Aggregate::new(function);
    aggregate.sloped_extrapolation = asked.choice("extrapolate", &[("stepped", false), ("sloped", true)])?;
    aggregate.uncertain_is_bad =
        asked.optional("treat_uncertain_as_bad")?.unwrap_or(aggregate.uncertain_is_bad);
    aggregate.percent_good = asked.optional("percent_good")?.unwrap_or(aggregate.percent_good);
    aggregate.percent_bad = asked.optional("percent_bad")?.unwrap_or(aggregate.percent_bad);
    if function == Function::Percentile {
        aggregate.percentile = asked.required("percentile")?;
    }
    if matches!(function, Function::Total | Function::Total2)
        && let Some(unit) = asked.optional::<Step>("per")?
    {
        aggregate.rate_seconds =
            unit.seconds().ok_or_else(|| invalid("per", "months and years vary in length"))?;
    }
    Ok(aggregate.check().map(|()| aggregate)?)
}
