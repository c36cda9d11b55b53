//! The import of one file, which may hold several tables.

use std::collections::HashMap;
use std::path::Path;

use annal_model::{Kind, Samples};
use annal_wire::columns::Series;

use crate::error::{Error, Result};
use crate::influx::InfluxPlan;
use crate::layout::Layout;
use crate::plan::TablePlan;
use crate::source::{Format, Progress, Table};
use crate::{LineContext, Options, Report, convert};

/// Why a [`Sink`] failed.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// Stores samples. Several threads call it at once, and each call returns when its samples are stored.
pub trait Sink: Sync {
    /// Stores the samples of each series.
    fn write_columns(&self, columns: &[(&Series, &Samples)]) -> std::result::Result<(), SinkError>;

    /// Stores lines of line protocol. Returns the index of each that is refused, with the cause.
    fn write_lines(
        &self,
        lines: &[&str],
        context: &LineContext,
    ) -> std::result::Result<Vec<(usize, String)>, SinkError>;
}

/// The sink that stores nothing.
pub struct DryRun;

impl Sink for DryRun {
    fn write_columns(&self, _: &[(&Series, &Samples)]) -> std::result::Result<(), SinkError> {
        Ok(())
    }

    fn write_lines(
        &self,
        _: &[&str],
        _: &LineContext,
    ) -> std::result::Result<Vec<(usize, String)>, SinkError> {
        Ok(Vec::new())
    }
}

/// A file that is understood, and ready to be written.
#[derive(Default)]
pub struct Import {
    tables: Vec<TablePlan>,
    influx: Option<InfluxPlan>,
}

impl Import {
    /// Reads all of the file at `path`, or of standard input for `-`. `progress` learns which share is done.
    pub fn plan(path: &Path, options: &Options, progress: &dyn Fn(f64)) -> Result<Self> {
        let (tables, mut import, mut left_out) = (Table::all_in(path, options)?, Self::default(), Vec::new());
        let is_one_of_many = tables.len() > 1 && options.sheets.is_empty();
        for (index, table) in tables.iter().enumerate() {
            let added =
                import.add(table.clone(), is_one_of_many, options, &share(progress, index, tables.len()));
            match (added, table.sheet().filter(|_| tables.len() > 1)) {
                (Err(Error::NoTable(why)), Some(sheet)) if is_one_of_many => {
                    left_out.push(format!("left out the sheet {sheet:?}: {why}"))
                }
                (Err(Error::Unreadable(why) | Error::NoTable(why)), Some(sheet)) => {
                    return Err(Error::Unreadable(format!("sheet {sheet:?}: {why}")));
                }
                (added, _) => added?,
            }
        }
        let are_sheets_apart = import.has_rival_sheets();
        for plan in &mut import.tables {
            let sheet = plan.table.sheet().filter(|_| are_sheets_apart);
            if let Some(branch) = options
                .prefix
                .as_ref()
                .map(|prefix| sheet.map_or(prefix.clone(), |sheet| prefix.child(sheet)))
            {
                plan.place_under(&branch);
            }
        }
        match import.tables.last_mut() {
            Some(last) => last.notes.extend(left_out),
            None if import.influx.is_none() => {
                return Err(Error::NoTable(format!("no sheet holds samples; {}", left_out.join("; "))));
            }
            None => {}
        }
        Ok(import)
    }

    fn add(
        &mut self,
        table: Table,
        is_one_of_many: bool,
        options: &Options,
        progress: Progress,
    ) -> Result<()> {
        let head = if let Format::LineProtocol = table.format { Vec::new() } else { table.head()? };
        if InfluxPlan::fits(&table, &head) {
            self.influx = Some(InfluxPlan::new(table, options, progress)?);
            return Ok(());
        }
        let no_samples = || Error::NoTable("it looks like notes; to import it, name it with --sheet".into());
        let layout = Layout::find(&head, table.separator(), options);
        // Sheets of notes have dates too, here and there.
        if is_one_of_many
            && layout.as_ref().is_ok_and(|layout| {
                layout.names_row.is_none() && layout.dated_share < 0.9 || layout.dated_share < 0.5
            })
        {
            return Err(no_samples());
        }
        let plan = TablePlan::new(table, layout?, options, progress)?;
        if is_one_of_many
            && plan.layout.names_row.is_none()
            && plan.points.iter().all(|point| point.reading.kind == Kind::Text)
        {
            return Err(no_samples());
        }
        self.tables.push(plan);
        Ok(())
    }

    /// Whether two sheets have a point of one name for much the same time, as one a machine do, and one a month do not.
    fn has_rival_sheets(&self) -> bool {
        let mut spans = HashMap::<_, Vec<[i64; 2]>>::new();
        let overlaps = |a: [i64; 2], b: [i64; 2]| {
            let shared = i128::from(a[1].min(b[1])) - i128::from(a[0].max(b[0]));
            2 * shared >= i128::from(a[1].abs_diff(a[0]).min(b[1].abs_diff(b[0])))
        };
        let mut named = self
            .tables
            .iter()
            .flat_map(|plan| plan.points.iter().filter_map(|point| Some((point.nodes.as_ref()?, plan.span))));
        self.tables.len() > 1
            && named.any(|(nodes, span)| {
                let earlier = spans.entry(nodes).or_default();
                let is_rival = earlier.iter().any(|&other| overlaps(span, other));
                earlier.push(span);
                is_rival
            })
    }

    /// The series that its tables have, whose settings may still be changed.
    pub fn series_mut(&mut self) -> impl Iterator<Item = &mut Series> {
        self.tables.iter_mut().flat_map(|plan| &mut plan.points).map(|point| &mut point.series)
    }

    /// Gives `sink` every sample, and tells what was made of each table.
    pub fn run(&self, sink: &dyn Sink, progress: &dyn Fn(f64)) -> Result<Vec<Report>> {
        let tables = self.tables.iter().enumerate();
        let tables =
            tables.map(|(index, plan)| convert::run(plan, sink, &share(progress, index, self.tables.len())));
        tables.chain(self.influx.iter().map(|plan| plan.run(sink, progress))).collect()
    }
}

fn share(progress: Progress, index: usize, count: usize) -> impl Fn(f64) {
    move |done| progress((index as f64 + done.min(1.0)) / count as f64)
}
