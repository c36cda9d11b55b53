//! InfluxDB's annotated CSV, as queries answer with it and as `influx write` takes it, turned into line protocol.

use std::fmt::Write;

use foldhash::HashMap;

use annal_wire::line_protocol::{self, ENDS_MEASUREMENT, ENDS_NAME};

use super::{Batch, line};
use crate::error::{Result, unreadable};
use crate::number::{self, Mark};
use crate::rows::{Cell, Chunk, Row, at, filled_width};
use crate::time::{Stamp, TimeUnit, Written};
use crate::vocabulary::boolean;

const ANNOTATIONS: [&str; 3] = ["#datatype", "#group", "#default"];

/// The table that is being read. Each has its own annotations and header.
#[derive(Default)]
pub struct Annotated {
    annotations: [Vec<String>; 3],
    columns: Vec<Column>,
    /// Whether the next row that is no annotation is a header.
    awaits_header: bool,
    /// Whether it is InfluxDB's report of a failed query.
    is_error: bool,
    /// The result that each key and field was first in.
    results: HashMap<String, String>,
}

struct Column {
    name: String,
    role: Role,
    datatype: String,
    default: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Measurement,
    Tag,
    Time,
    FieldName,
    /// The value of the field that the row names.
    Value,
    Field,
    Ignored,
}

fn has(row: &Row, name: &str) -> bool {
    row.iter().any(|cell| cell.text().eq_ignore_ascii_case(name))
}

fn is_header(row: &Row) -> bool {
    has(row, "_time") && has(row, "_measurement")
}

pub fn is_start(row: &Row) -> bool {
    at(row, 0).text().starts_with(ANNOTATIONS[0]) || is_header(row)
}

impl Annotated {
    pub fn convert(&mut self, chunk: &Chunk) -> Result<Batch> {
        let mut batch = Batch::new();
        chunk.for_each_row(|place, row| {
            let first = at(row, 0).text();
            let (word, rest) = first.split_once(' ').unwrap_or((&first, ""));
            if let Some(index) = ANNOTATIONS.iter().position(|known| *known == word) {
                if !std::mem::replace(&mut self.awaits_header, true) {
                    self.annotations = Default::default();
                }
                self.annotations[index] =
                    [rest.into()].into_iter().chain(row[1..].iter().map(|cell| cell.text().into())).collect();
            } else if ["#constant", "#concat", "#timezone"].contains(&word) {
                return Err(unreadable!(
                    "line {} has {word}, which is not read; convert the file with `influx write dryrun`",
                    place.line
                ));
            } else if word.starts_with('#') || filled_width(row) == 0 {
            } else if self.is_error {
                let cause =
                    row.iter().map(|cell| cell.text()).find(|text| !text.is_empty()).unwrap_or_default();
                return Err(unreadable!(
                    "it is incomplete, since its query failed; line {} says: {cause}",
                    place.line
                ));
            } else if has(row, "error") && has(row, "reference") && filled_width(row) <= 3 {
                self.is_error = true;
            } else if std::mem::take(&mut self.awaits_header) || is_header(row) {
                self.read_header(place.line, row)?;
            } else if place.is_unended && row.len() < self.columns.len() || place.is_unclosed {
                batch.push((place.line, Err("cut off by the end of the file")));
            } else {
                let line = self.line_of(row);
                line.iter().try_for_each(|line| self.check_result(place.line, row, line))?;
                batch.push((place.line, line));
            }
            Ok(())
        })?;
        Ok(batch)
    }

    fn read_header(&mut self, line: u64, row: &Row) -> Result<()> {
        let is_pivoted = !has(row, "_field");
        let column = |(index, cell): (usize, &Cell<&str>)| {
            let [datatype, group, default] =
                self.annotations.each_ref().map(|cells| cells.get(index).cloned().unwrap_or_default());
            let role = match (&*cell.text().to_lowercase(), datatype.split(':').next().unwrap_or_default()) {
                ("" | "result" | "table" | "_start" | "_stop", _) | (_, "ignore" | "ignored") => {
                    Role::Ignored
                }
                ("_measurement", _) | (_, "measurement") => Role::Measurement,
                ("_time", _) | (_, "dateTime" | "time") => Role::Time,
                ("_field", _) => Role::FieldName,
                ("_value", _) if !is_pivoted => Role::Value,
                (_, "tag") => Role::Tag,
                _ if is_pivoted && group != "true" => Role::Field,
                _ => Role::Tag,
            };
            Column { name: cell.text().into(), role, datatype, default }
        };
        self.columns = row.iter().enumerate().map(column).collect();
        let count = |role| self.columns.iter().filter(|column| column.role == role).count();
        if count(Role::Measurement) != 1 || count(Role::Time) != 1 {
            return Err(unreadable!(
                "the table on line {line} needs one column of measurements and one of times"
            ));
        } else if !is_pivoted && count(Role::Value) != 1 {
            return Err(unreadable!("the table on line {line} has the column _field, but not _value"));
        }
        Ok(())
    }

    /// A query may yield several results for one series, such as its least and its greatest values.
    fn check_result(&mut self, number: u64, row: &Row, line: &str) -> Result<()> {
        let Some(index) = self.columns.iter().position(|column| column.name == "result") else {
            return Ok(());
        };
        let result = Some(at(row, index).text())
            .filter(|name| !name.is_empty())
            .unwrap_or(self.columns[index].default.as_str().into());
        match self.results.entry(line::first_series(line).into()).or_insert_with(|| result.to_string()) {
            first if *first == result => Ok(()),
            first => Err(unreadable!(
                "line {number} has the result {result:?} for a series that has {first:?} too; export each result by itself"
            )),
        }
    }

    fn line_of(&self, row: &Row) -> std::result::Result<String, &'static str> {
        let cells = |role: Role| {
            let own = self.columns.iter().enumerate().filter(move |(_, column)| column.role == role);
            own.map(|(index, column)| {
                (
                    column,
                    Some(at(row, index))
                        .filter(|cell| !cell.is_blank())
                        .unwrap_or(Cell::Text(&column.default)),
                )
            })
            .filter(|(_, cell)| !cell.is_blank())
        };
        let time = cells(Role::Time).next().and_then(|(_, cell)| {
            let Stamp { date, clock, offset } =
                Stamp::of(cell).or_else(|| TimeUnit::Nanoseconds.read(cell, true))?;
            Written { date: date?, clock: clock?, offset }.instant()
        });
        let time = time.ok_or("no time in RFC 3339")?;
        let mut line =
            escape(&cells(Role::Measurement).next().ok_or("no measurement")?.1.text(), ENDS_MEASUREMENT)?;
        for (column, cell) in cells(Role::Tag) {
            line.extend([",", &escape(&column.name, ENDS_NAME)?, "=", &escape(&cell.text(), ENDS_NAME)?]);
        }
        let (key_length, field) = (line.len(), cells(Role::FieldName).next().map(|(_, cell)| cell.text()));
        for (column, cell) in cells(Role::Value).chain(cells(Role::Field)) {
            let name =
                if column.role == Role::Value { field.as_deref().ok_or("no field")? } else { &column.name };
            let value = spell(cell, &column.datatype).ok_or_else(|| match cell.text().parse::<f64>() {
                Ok(value) if !value.is_finite() => "an infinity or a NaN, which line protocol cannot hold",
                _ => "a value that is not of its column's type",
            })?;
            line.extend([
                if line.len() == key_length { " " } else { "," },
                &escape(name, ENDS_NAME)?,
                "=",
                &value,
            ]);
        }
        let has_fields = line.len() > key_length;
        write!(line, " {}", time.0).expect("writing to memory succeeds");
        has_fields.then_some(line).ok_or("no value")
    }
}

fn escape(name: &str, special: &[u8]) -> std::result::Result<String, &'static str> {
    if name.contains(['\n', '\r']) || name.ends_with('\\') {
        return Err("a name with a line break or a last backslash, which line protocol cannot hold");
    }
    Ok(line_protocol::escape(name, special))
}

fn spell(cell: Cell<&str>, datatype: &str) -> Option<String> {
    let text = cell.text();
    let digits = number::respell(&text, Mark::Point).or_else(|| number::respell(&text, Mark::Comma));
    let whole =
        digits.as_ref().and_then(|digits| digits.strip_suffix(".0").unwrap_or(digits).parse::<i128>().ok());
    let float =
        digits.as_ref().and_then(|digits| digits.parse::<f64>().ok()).map(|value| format!("{value:?}"));
    let raw = if let Cell::Text(raw) = cell { raw } else { &text };
    let quoted = || format!("\"{}\"", raw.replace('\\', "\\\\").replace('"', "\\\""));
    match datatype.split(':').next()? {
        "double" => float,
        "long" => Some(format!("{}i", whole?)),
        "unsignedLong" => Some(format!("{}u", whole?)),
        "boolean" | "bool" => boolean(&text).map(|value| value.to_string()),
        "" | "field" => {
            let large = whole
                .filter(|whole| whole.unsigned_abs() > number::EXACT_IN_A_FLOAT)
                .map(|whole| format!("{whole}i"));
            large.or(float).or(boolean(&text).map(|value| value.to_string())).or_else(|| Some(quoted()))
        }
        _ => Some(quoted()),
    }
}
