//! Counts lines of line protocol into a report.

use annal_model::{METRIC_NAME, Quality, Sample, Samples, Timestamp};
use annal_wire::columns::SeriesName;
use annal_wire::line_protocol::{ENDS_NAME, unescape};
use foldhash::HashMap;

use super::LineContext;
use super::line::Line;
use crate::report::{FIRST_ROWS, FirstRow, PointReport, Report, SHARED_TIME};
use crate::timeline::Timeline;

pub struct Tally {
    pub report: Report,
    /// By a line's context, its key and a field's name.
    indexes: HashMap<String, usize>,
    name: String,
    /// By point: those that the report has not counted yet.
    samples: HashMap<usize, Samples>,
    timeline: Timeline,
}

impl Tally {
    pub fn new(report: Report) -> Self {
        Self {
            report,
            indexes: HashMap::default(),
            name: String::new(),
            samples: HashMap::default(),
            timeline: Timeline::new(0),
        }
    }

    pub fn add(&mut self, number: u64, line: &Line, context: &LineContext) {
        let scale = 10i64.pow(context.unit.places().unwrap_or(0) as u32);
        let time = Timestamp(line.time.unwrap_or(0).saturating_mul(scale));
        let mut first = (self.report.first_rows.len() < FIRST_ROWS).then(|| FirstRow {
            line: number,
            time,
            samples: Vec::new(),
        });
        for (field, value) in &line.fields {
            let index = self.point(line, field, context);
            self.timeline.add(index, &[time], |_| self.report.remarked.add(SHARED_TIME, number));
            self.samples.entry(index).or_default().push(time, value.clone(), Quality::GOOD);
            first.iter_mut().for_each(|row| {
                row.samples.push((index, Sample { time, value: value.clone(), quality: Quality::GOOD }))
            });
        }
        self.report.first_rows.extend(first);
        self.report.rows += 1;
    }

    fn point(&mut self, line: &Line, field: &str, context: &LineContext) -> usize {
        self.name.clear();
        self.name.extend([&context.database, "\n", &context.policy, "\n", line.key, " ", field]);
        self.indexes.get(&self.name).copied().unwrap_or_else(|| {
            let (measurement, mut labels) = line.measurement_and_tags();
            let metric = format!("{measurement}_{}", unescape(field, ENDS_NAME));
            let more =
                [(METRIC_NAME, &metric), ("influx_db", &context.database), ("influx_rp", &context.policy)];
            labels.extend(more.map(|(name, value)| (name.into(), value.clone())));
            self.report.points.push(PointReport::new(SeriesName::Labels(labels).into()));
            *self.indexes.entry(self.name.clone()).or_insert(self.timeline.add_track())
        })
    }

    pub fn count(&mut self) {
        self.samples.drain().for_each(|(index, samples)| self.report.points[index].count(&samples));
    }
}
