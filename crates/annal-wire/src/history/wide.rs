//! Results on a time grid as CSV, with a column for each series.

use annal_model::{Samples, Timestamp, Value};
use annal_store::Point;
use jiff::tz::TimeZone;

use super::cell::{Clock, put_float, put_quoted, put_value};

/// Writes the lines of a wide table.
pub struct WideWriter<'a> {
    points: &'a [Point],
    clock: Clock,
}

impl<'a> WideWriter<'a> {
    /// Without a zone, times are in UTC.
    pub fn new(points: &'a [Point], zone: Option<TimeZone>) -> Self {
        Self { points, clock: Clock::new(zone) }
    }

    /// Appends the names of the columns. They are quoted, so that readers expect quotes further down.
    pub fn write_header(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\"time\"");
        for point in self.points {
            out.push(b',');
            put_quoted(point.path.as_str().as_bytes(), out);
        }
        out.push(b'\n');
    }

    /// Appends one row of `columns`, which go with the points. A Bad result leaves its cell empty.
    pub fn write_row(&mut self, time: Timestamp, columns: &[Samples], row: usize, out: &mut Vec<u8>) {
        self.clock.write(time, out);
        for (point, column) in self.points.iter().zip(columns) {
            out.push(b',');
            let sample = column.get(row);
            match sample.value {
                _ if sample.quality.is_bad() => {}
                Value::Float(value) => put_float(value, out),
                _ => put_value(point, &sample, out),
            }
        }
        out.push(b'\n');
    }
}
