//! InfluxDB's files. They go to the sink as line protocol, so that they are named as live writes of the same lines are.

mod annotated;
mod line;

use std::ops::ControlFlow;

use annal_model::{METRIC_NAME, Quality, Sample, Samples, Timestamp};
use annal_wire::columns::SeriesName;
use foldhash::HashMap;

use self::annotated::Annotated;
use self::line::Line;
use crate::error::{Error, Result, unreadable};
use crate::report::{FIRST_ROWS, FirstRow, PointReport, Report};
use crate::rows::{Cell, OwnedRow};
use crate::source::text::count_lines;
use crate::source::{Format, Progress, Table};
use crate::{Options, Sink, TimeUnit};

/// Lines of line protocol, or why a row is none, each with its line in the file.
type Batch = Vec<(u64, std::result::Result<String, &'static str>)>;

pub struct InfluxPlan {
    table: Table,
    unit: TimeUnit,
    has_prefix: bool,
}

/// Whether most of the first lines are line protocol.
pub fn is_line_protocol(start: &str) -> bool {
    let lines: Vec<_> = line::split(start).filter(|text| line::is_data(text)).take(50).collect();
    2 * lines.iter().filter(|text| Line::parse(text).is_some()).count() > lines.len()
}

impl InfluxPlan {
    pub fn fits(table: &Table, head: &[OwnedRow]) -> bool {
        matches!(table.format, Format::LineProtocol)
            || head.iter().take(20).any(|row| annotated::is_start(&row.cells()))
    }

    pub fn new(table: Table, options: &Options, progress: Progress) -> Result<Self> {
        let mut plan = Self { table, unit: TimeUnit::Nanoseconds, has_prefix: options.prefix.is_some() };
        let (mut latest, mut first_fault) = (None, None);
        plan.read(progress, |batch| {
            first_fault =
                first_fault.or(batch.iter().find_map(|(line, text)| Some((*line, *text.as_ref().err()?))));
            let times = batch.iter().filter_map(|(_, text)| line::time_of(text.as_ref().ok()?));
            latest = times.chain(latest).max();
            Ok(())
        })?;
        let latest = latest.ok_or_else(|| match first_fault {
            Some((line, why)) => unreadable!("no row can be read; line {line} has {why}"),
            None => unreadable!("it has no row with a time"),
        })?;
        if let Format::LineProtocol = plan.table.format {
            let likely =
                TimeUnit::UNIX.into_iter().find(|unit| unit.read(Cell::Int(latest), false).is_some());
            plan.unit = options.time_unit.or(likely).filter(|unit| unit.places().is_some()).ok_or_else(|| {
                unreadable!("its latest time, {latest}, is near the present in no unit; give --time-unit s, ms, us or ns")
            })?;
        }
        Ok(plan)
    }

    fn read(&self, progress: Progress, mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut failure = None;
        let mut go_on = |taken: Result<()>| {
            failure = taken.err();
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        if let Format::LineProtocol = self.table.format {
            self.table.read_text(line::whole_lines, progress, &mut |(text, lines)| {
                let numbered = line::split(&text).scan(lines.start, |next, text| {
                    Some((std::mem::replace(next, *next + count_lines(text)), text))
                });
                go_on(take(
                    numbered
                        .filter(|(_, text)| line::is_data(text))
                        .map(|(line, text)| (line, Ok(text.trim().into())))
                        .collect(),
                ))
            })?;
        } else {
            let mut annotated = Annotated::default();
            self.table.read(progress, &mut |chunk| go_on(annotated.convert(&chunk).and_then(&mut take)))?;
        }
        failure.map_or(Ok(()), Err)
    }

    pub fn run(&self, sink: &dyn Sink, progress: Progress) -> Result<Report> {
        let layout = if let Format::LineProtocol = self.table.format {
            "a series for each field"
        } else {
            "InfluxDB's CSV"
        };
        let mut tally = Tally::default();
        tally.report.layout = vec![("format", self.table.describe()), ("layout", layout.into())];
        tally.report.layout.extend(
            matches!(self.table.format, Format::LineProtocol).then(|| ("time", self.unit.to_string())),
        );
        let naming = "its series are named by measurement, tags and field, as in a live write; --prefix does not apply";
        tally.report.notes.extend(self.has_prefix.then(|| naming.into()));
        self.read(progress, |batch| {
            let (mut numbers, mut lines) = (Vec::new(), Vec::new());
            for (number, text) in batch {
                let lacks_time = |text: &String| line::time_of(text).is_none() && Line::parse(text).is_some();
                match text {
                    Err(why) => tally.report.skipped.add(why, number),
                    Ok(text) if lacks_time(&text) => tally.report.skipped.add("no time", number),
                    Ok(text) => {
                        numbers.push(number);
                        lines.push(text);
                    }
                }
            }
            let refused: HashMap<_, _> =
                sink.write_lines(&lines, self.unit).map_err(Error::Sink)?.into_iter().collect();
            for (index, (&number, text)) in numbers.iter().zip(&lines).enumerate() {
                match (refused.get(&index), Line::parse(text)) {
                    (Some(why), _) => tally.report.skipped.add(why, number),
                    (None, Some(line)) => tally.add(number, &line, self.unit),
                    (None, None) => tally.report.skipped.add("no line protocol", number),
                }
            }
            tally.count();
            Ok(())
        })?;
        Ok(tally.report)
    }
}

#[derive(Default)]
struct Tally {
    report: Report,
    /// By a line's key, a space and a field's name.
    indexes: HashMap<String, usize>,
    name: String,
    /// By point: those that the report has not counted yet, and the time of the last.
    samples: Vec<(Samples, Option<Timestamp>)>,
}

impl Tally {
    fn add(&mut self, number: u64, line: &Line, unit: TimeUnit) {
        let scale = 10i64.pow(unit.places().unwrap_or(0) as u32);
        let time = Timestamp(line.time.unwrap_or(0).saturating_mul(scale));
        let mut first = (self.report.first_rows.len() < FIRST_ROWS).then(|| FirstRow {
            line: number,
            time,
            samples: Vec::new(),
        });
        for (field, value) in &line.fields {
            self.name.clear();
            self.name.extend([line.key, " ", field]);
            let index = self.indexes.get(&self.name).copied().unwrap_or_else(|| {
                let (measurement, mut labels) = line.measurement_and_tags();
                labels.push((METRIC_NAME.into(), format!("{measurement}_{}", line::unescape(field))));
                self.report.points.push(PointReport::new(SeriesName::Labels(labels).into()));
                self.samples.push(Default::default());
                *self.indexes.entry(self.name.clone()).or_insert(self.samples.len() - 1)
            });
            let (samples, last) = &mut self.samples[index];
            if last.replace(time) == Some(time) {
                self.report.remarked.add(crate::report::SHARED_TIME, number);
            }
            samples.push(time, value.clone(), Quality::GOOD);
            first.iter_mut().for_each(|row| {
                row.samples.push((index, Sample { time, value: value.clone(), quality: Quality::GOOD }))
            });
        }
        self.report.first_rows.extend(first);
        self.report.rows += 1;
    }

    fn count(&mut self) {
        for (point, (samples, _)) in
            self.report.points.iter_mut().zip(&mut self.samples).filter(|it| !it.1.0.is_empty())
        {
            point.count(&std::mem::take(samples));
        }
    }
}
