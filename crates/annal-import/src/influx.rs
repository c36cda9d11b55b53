//! InfluxDB's files. They go to the sink as line protocol, so that they are named as live writes of the same lines are.

mod annotated;
mod line;
mod tally;

use std::ops::ControlFlow;

use foldhash::{HashMap, HashSet};

use self::annotated::Annotated;
use self::line::Line;
use self::tally::Tally;
use crate::error::{Error, Result, unreadable};
use crate::report::Report;
use crate::rows::{Cell, OwnedRow};
use crate::source::text::count_lines;
use crate::source::{Format, Progress, Table};
use crate::vocabulary::QUALITY;
use crate::{Options, Sink, TimeUnit};

/// Lines of line protocol, or why a row is none, each with its line in the file.
type Batch = Vec<(u64, std::result::Result<String, &'static str>)>;

/// What a write of line protocol says beside its lines.
#[derive(Clone, Debug)]
pub struct LineContext {
    /// What its times count.
    pub unit: TimeUnit,
    /// Its database or bucket, which may be empty.
    pub database: String,
    /// Its retention policy, which is empty for the default one.
    pub policy: String,
}

pub struct InfluxPlan {
    table: Table,
    unit: TimeUnit,
    /// A time above 0 and below this one has lost digits, or is in another unit.
    least_time: i64,
    /// The fields that may be qualities, where each field has its own lines. A server joins them to earlier values only.
    late_fields: Vec<String>,
    options: Options,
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
        let mut plan = Self {
            table,
            unit: TimeUnit::Nanoseconds,
            least_time: 0,
            late_fields: Vec::new(),
            options: options.clone(),
        };
        let (mut latest, mut first_fault, mut lone_fields) = (None, None, Some(HashSet::<String>::default()));
        plan.read(progress, |batch, _| {
            for text in batch.iter().filter_map(|(_, text)| text.as_ref().ok()) {
                let Some(names) = &mut lone_fields else { break };
                match line::lone_field(text) {
                    Some(name) if names.contains(name) => {}
                    Some(name) => _ = names.insert(name.into()),
                    None => lone_fields = None,
                }
            }
            first_fault =
                first_fault.or(batch.iter().find_map(|(line, text)| Some((*line, *text.as_ref().err()?))));
            latest =
                batch.iter().filter_map(|(_, text)| line::time_of(text.as_ref().ok()?)).chain(latest).max();
            Ok(())
        })?;
        plan.late_fields = lone_fields.into_iter().flatten().filter(|name| QUALITY.has(name)).collect();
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
            plan.least_time = if options.time_unit.is_none() { latest / 9 } else { 0 };
        }
        Ok(plan)
    }

    fn read(
        &self,
        progress: Progress,
        mut take: impl FnMut(Batch, &LineContext) -> Result<()>,
    ) -> Result<()> {
        let database = self.options.database.clone().unwrap_or_default();
        let (mut context, mut failure) =
            (LineContext { unit: self.unit, database, policy: String::new() }, None);
        let mut go_on = |taken: Result<()>| {
            failure = taken.err();
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        if let Format::LineProtocol = self.table.format {
            self.table.read_text(line::whole_lines, progress, &mut |(text, lines)| {
                go_on(self.read_lines(&text, lines.start, &mut context, &mut take))
            })?;
        } else {
            let mut annotated = Annotated::default();
            self.table.read(progress, &mut |chunk| {
                go_on(annotated.convert(&chunk).and_then(|batch| take(batch, &context)))
            })?;
        }
        failure.map_or(Ok(()), Err)
    }

    /// `influx_inspect export` says in comments where the lines that follow are from.
    fn read_lines(
        &self,
        text: &str,
        mut number: u64,
        context: &mut LineContext,
        take: &mut impl FnMut(Batch, &LineContext) -> Result<()>,
    ) -> Result<()> {
        let mut batch = Batch::new();
        for text in line::split(text) {
            if let Some((subject, name)) =
                text.strip_prefix("# CONTEXT-").and_then(|rest| rest.split_once(':'))
            {
                take(std::mem::take(&mut batch), context)?;
                match (subject, name.trim()) {
                    ("DATABASE", name) => {
                        context.database = self.options.database.clone().unwrap_or(name.into())
                    }
                    ("RETENTION-POLICY", "autogen" | "default") => context.policy.clear(),
                    ("RETENTION-POLICY", name) => context.policy = name.into(),
                    _ => {}
                }
            }
            batch.extend(line::is_data(text).then(|| (number, Ok(text.trim().into()))));
            number += count_lines(text);
        }
        take(batch, context)
    }

    fn check<'a>(&self, text: &'a str) -> std::result::Result<Line<'a>, &'static str> {
        let line = Line::parse(text).ok_or("no line protocol")?;
        if (1..self.least_time).contains(&line.time.ok_or("no time")?) {
            return Err(
                "a time with fewer digits than the latest, so cut off or in another unit; --time-unit takes it as it is",
            );
        }
        Ok(line)
    }

    pub fn run(&self, sink: &dyn Sink, progress: Progress) -> Result<Report> {
        let mut tally = Tally::new(self.describe());
        self.read(progress, |batch, context| {
            let (mut texts, mut lines) = (Vec::new(), Vec::new());
            for (number, text) in &batch {
                match text.as_deref().map_err(|why| *why).and_then(|text| Ok((text, self.check(text)?))) {
                    Err(why) => tally.report.skipped.add(why, *number),
                    Ok((_, line)) if self.is_late(&line) => tally.add(*number, &line, context),
                    Ok((text, line)) => {
                        texts.push(text);
                        lines.push((*number, line));
                    }
                }
            }
            let refused: HashMap<_, _> =
                sink.write_lines(&texts, context).map_err(Error::Sink)?.into_iter().collect();
            for (index, (number, line)) in lines.iter().enumerate() {
                match refused.get(&index) {
                    Some(why) => tally.report.skipped.add(why, *number),
                    None => tally.add(*number, line, context),
                }
            }
            tally.count();
            Ok(())
        })?;
        if !self.late_fields.is_empty() {
            self.read(progress, |batch, context| {
                let texts = batch.iter().filter_map(|(_, text)| text.as_deref().ok());
                let late: Vec<_> =
                    texts.filter(|text| self.check(text).is_ok_and(|it| self.is_late(&it))).collect();
                sink.write_lines(&late, context).map(drop).map_err(Error::Sink)
            })?;
        }
        Ok(tally.report)
    }

    fn is_late(&self, line: &Line) -> bool {
        self.late_fields.iter().any(|name| name == line.fields[0].0)
    }

    fn describe(&self) -> Report {
        let layout = match self.table.format {
            Format::LineProtocol => ("time", self.unit.to_string()),
            _ => ("layout", "InfluxDB's CSV".into()),
        };
        let unused = [
            (
                self.options.prefix.is_some(),
                "its series are named by measurement, tags and field, as in a live write; --prefix does not apply",
            ),
            (
                !self.options.bad_values.is_empty(),
                "its values are stored as they are; --bad-value does not apply",
            ),
        ];
        Report {
            layout: vec![("format", self.table.describe()), layout],
            notes: unused.into_iter().filter(|note| note.0).map(|note| note.1.into()).collect(),
            ..Report::default()
        }
    }
}
