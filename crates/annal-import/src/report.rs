//! How a table was understood, and what became of its rows.

use std::fmt;
use std::ops::RangeInclusive;

use annal_model::{Kind, Sample, Samples, TimeRange, Timestamp};
use annal_wire::columns::Series;

use crate::layout::Group;
use crate::number::Mark;
use crate::plan::{Clock, TablePlan};

pub(crate) const FIRST_ROWS: usize = 5;
pub(crate) const SHARED_TIME: &str = "the same time as an earlier row, whose values are replaced";
/// The lines after so many separate stretches, or so many reasons, are only counted.
const MAX_STRETCHES: usize = 100_000;
const MAX_REASONS: usize = 1000;

/// What was made of one table.
#[derive(Default)]
pub struct Report {
    /// The sheet that it is, if the file has such.
    pub sheet: Option<String>,
    /// How it is laid out: each subject, and what was found.
    pub layout: Vec<(&'static str, String)>,
    /// The series that it has samples of.
    pub points: Vec<PointReport>,
    /// The first rows that were read.
    pub first_rows: Vec<FirstRow>,
    /// The number of rows that were read.
    pub rows: u64,
    /// The rows that were not.
    pub skipped: Lines,
    /// Rows that were read, but may not be as they were meant.
    pub remarked: Lines,
    /// The cells that became a quality in place of a value, with how often.
    pub words: Vec<(String, u64)>,
    /// What else its user should know.
    pub notes: Vec<String>,
}

/// The samples of one series.
pub struct PointReport {
    /// Its name and settings.
    pub series: Series,
    /// The types of their values.
    pub kinds: Vec<Kind>,
    /// How many there are.
    pub samples: u64,
    /// How many of those are not Good.
    pub not_good: u64,
    /// Their times.
    pub span: TimeRange,
}

/// One row as it was understood.
pub struct FirstRow {
    /// Where it starts.
    pub line: u64,
    /// Its time.
    pub time: Timestamp,
    /// Its samples, each with its index in [`Report::points`].
    pub samples: Vec<(usize, Sample)>,
}

impl PointReport {
    pub(crate) fn new(series: Series) -> Self {
        Self { series, kinds: Vec::new(), samples: 0, not_good: 0, span: TimeRange::EMPTY }
    }

    pub(crate) fn count(&mut self, samples: &Samples) {
        self.samples += samples.len() as u64;
        self.span = self.span.hull(TimeRange::spanning(samples.times()));
        let common = samples.common_tag().map(|tag| (tag, samples.len()));
        for (tag, rows) in samples.tags().chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).chain(common)
        {
            self.not_good += if tag.quality.is_good() { 0 } else { rows as u64 };
            if tag.kind != Kind::Absent && !self.kinds.contains(&tag.kind) {
                self.kinds.push(tag.kind);
            }
        }
    }
}

/// Numbers of lines, by what is said of them.
#[derive(Default)]
pub struct Lines(Vec<Listed>);

/// The lines of which one thing is said. It prints as `lines 1-3, 9`.
pub struct Listed {
    /// What they have in common.
    pub reason: String,
    /// How many they are.
    pub count: u64,
    stretches: Vec<RangeInclusive<u64>>,
}

impl Lines {
    pub(crate) fn add(&mut self, reason: &str, line: u64) {
        self.listed(reason).add(line..=line);
    }

    pub(crate) fn append(&mut self, later: &Self) {
        for later in &later.0 {
            let listed = self.listed(&later.reason);
            let count = listed.count + later.count;
            later.stretches.iter().for_each(|stretch| listed.add(stretch.clone()));
            listed.count = count;
        }
    }

    fn listed(&mut self, reason: &str) -> &mut Listed {
        let reason = if self.0.len() < MAX_REASONS { reason } else { "other reasons" };
        let index = self.0.iter().position(|listed| listed.reason == reason).unwrap_or_else(|| {
            self.0.push(Listed { reason: reason.into(), count: 0, stretches: Vec::new() });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// How many lines there are in all.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|listed| listed.count).sum()
    }

    /// Those of each reason.
    pub fn by_reason(&self) -> &[Listed] {
        &self.0
    }
}

impl Listed {
    fn add(&mut self, lines: RangeInclusive<u64>) {
        let has_room = self.stretches.len() < MAX_STRETCHES;
        match self.stretches.last_mut() {
            Some(last) if last.contains(lines.end()) => return,
            Some(last) if last.end() + 1 == *lines.start() => *last = *last.start()..=*lines.end(),
            _ => self.stretches.extend(has_room.then(|| lines.clone())),
        }
        self.count += lines.end() - lines.start() + 1;
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut unlisted = self.count;
        out.write_str(if self.count == 1 { "line" } else { "lines" })?;
        for (index, (first, last)) in
            self.stretches.iter().cloned().map(RangeInclusive::into_inner).enumerate()
        {
            write!(out, "{} {first}", if index == 0 { "" } else { "," })?;
            if last > first {
                write!(out, "-{last}")?;
            }
            unlisted = unlisted.saturating_sub(last - first + 1);
        }
        if unlisted > 0 { write!(out, " and {unlisted} more") } else { Ok(()) }
    }
}

impl Report {
    /// All that is known before a table's rows are converted.
    pub(crate) fn of_table(plan: &TablePlan) -> Self {
        let (layout, group) = (&plan.layout, &plan.layout.groups[0]);
        let names = |columns: &mut dyn Iterator<Item = usize>| {
            columns.map(|column| format!("{:?}", layout.names[column])).collect::<Vec<_>>().join(", ")
        };
        let has_commas = plan.points.iter().any(|point| point.reading.mark == Mark::Comma);
        let header = layout
            .header_lines
            .first()
            .filter(|&&line| line > 0)
            .map(|line| format!("names in line {line}, "));
        let shape = match () {
            () if layout.export.is_some() => "an export of annal, with types and qualities".into(),
            () if !group.keys.is_empty() => {
                format!("long, named by {}", names(&mut group.keys.iter().copied()))
            }
            () if layout.groups.len() > 1 => "wide, with times for each point".into(),
            () => "wide".to_owned(),
        };
        let mut facts = vec![
            ("format", plan.table.describe() + if has_commas { ", with decimal commas" } else { "" }),
            (
                "layout",
                format!("{shape}; {}data from line {}", header.unwrap_or_default(), layout.first_line),
            ),
        ];
        for (group, clock) in layout.groups.iter().zip(&plan.clocks) {
            facts
                .push(("time", format!("{}: {}", names(&mut group.time.all()), describe_time(group, clock))));
        }
        let mut qualities: Vec<_> =
            layout.groups.iter().flat_map(|group| &group.values).filter_map(|value| value.quality).collect();
        qualities.dedup();
        if !qualities.is_empty() && layout.export.is_none() {
            facts.push((
                "quality",
                format!("{}: {}", names(&mut qualities.into_iter()), plan.scheme.describe()),
            ));
        }
        facts.dedup();
        let left_out = layout
            .left_out
            .chunk_by(|a, b| a.1 == b.1)
            .map(|run| format!("left out {}: {}", names(&mut run.iter().map(|it| it.0)), run[0].1));
        Self {
            sheet: plan.table.sheet().map(Into::into),
            layout: facts,
            points: plan.points.iter().map(|point| PointReport::new(point.series.clone())).collect(),
            notes: left_out.chain(layout.notes.iter().chain(&plan.notes).cloned()).collect(),
            ..Self::default()
        }
    }

    /// The number of its samples.
    pub fn samples(&self) -> u64 {
        self.points.iter().map(|point| point.samples).sum()
    }

    /// The times of its samples.
    pub fn span(&self) -> TimeRange {
        self.points.iter().fold(TimeRange::EMPTY, |span, point| span.hull(point.span))
    }
}

fn describe_time(group: &Group, clock: &Clock) -> String {
    let zone = match &clock.zone {
        None => "each with its offset".into(),
        Some(zone) => {
            let name = zone
                .iana_name()
                .map_or_else(|| zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string(), Into::into);
            format!("in the zone {name}{}", if group.zone.is_some() { ", as the file says" } else { "" })
        }
    };
    let order = clock.has_open_dates.then(|| format!("dates as {}", clock.order));
    let zone = Some(zone).filter(|_| clock.zone.is_some() || group.time.unit.is_none());
    let parts = [
        group.time.unit.map(|unit| unit.to_string()),
        order,
        zone,
        clock.is_descending.then(|| "newest first".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
