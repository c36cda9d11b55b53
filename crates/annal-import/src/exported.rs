//! The long tables that annal itself writes, in which each row says its type. They are read exactly.

use std::sync::Arc;

use annal_model::{Quality, Value};
use annal_wire::columns::{Series, SeriesName};
use annal_wire::native::read_histogram;

use crate::error::{Result, unreadable};
use crate::layout::{Group, Layout, ValueColumn};
use crate::number::{EXACT_IN_A_FLOAT, Mark, respell};
use crate::rows::{Cell, Row, at};
use crate::time::TimeColumns;

#[derive(Clone)]
pub struct ExportColumns {
    path: usize,
    time: usize,
    value: usize,
    quality: usize,
    flags: usize,
    kind: usize,
    text: Option<usize>,
    /// Only Parquet has these, and it does not guard its text.
    int: Option<usize>,
    uint: Option<usize>,
    unit: Option<usize>,
    series: Option<usize>,
}

impl ExportColumns {
    pub fn find(names: &Row) -> Option<Self> {
        let named = |name: &str| names.iter().position(|cell| cell.text().eq_ignore_ascii_case(name));
        Some(Self {
            path: named("path")?,
            time: named("time")?,
            value: named("value")?,
            quality: named("quality")?,
            flags: named("flags")?,
            kind: named("type")?,
            text: named("text"),
            int: named("int"),
            uint: named("uint"),
            unit: named("unit"),
            series: named("series"),
        })
    }

    pub fn layout(self, line: u64, names: &Row) -> Layout {
        let names: Vec<String> = names.iter().map(|cell| cell.text().into()).collect();
        let group = Group {
            time: TimeColumns { main: self.time, ..TimeColumns::default() },
            keys: vec![self.path],
            values: vec![ValueColumn {
                column: self.value,
                quality: Some(self.quality),
                ..ValueColumn::default()
            }],
            unit: self.unit,
            description: self.series,
            ..Group::default()
        };
        Layout {
            above: vec![(line, names.clone())],
            names_row: Some(0),
            header_lines: vec![line],
            first_line: line + 1,
            least_cells: names.len(),
            names,
            dated_share: 1.0,
            is_crowded: false,
            has_dotted_dates: false,
            groups: vec![group],
            left_out: Vec::new(),
            notes: Vec::new(),
            export: Some(self),
        }
    }

    /// A row's number, if that is text, which a spreadsheet may have given another decimal mark.
    pub fn written_number<'a>(&self, row: &Row<'a>) -> Option<Cell<&'a str>> {
        let is_number = || matches!(&*at(row, self.kind).text(), "float" | "int" | "uint");
        Some(at(row, self.value)).filter(|cell| matches!(cell, Cell::Text(_)) && is_number())
    }

    /// A row's sample, or why it has none.
    #[inline]
    pub fn read(&self, row: &Row, mark: Mark) -> std::result::Result<(Value, Quality), &'static str> {
        let quality = match (at(row, self.quality).text(), at(row, self.flags).text()) {
            (quality, flags) if flags.is_empty() => quality.parse(),
            (quality, flags) => format!("{quality}+{flags}").parse(),
        };
        let kind = at(row, self.kind).text();
        let is_rounded =
            |column| matches!(at(row, column), Cell::Float(value) if value.abs() >= EXACT_IN_A_FLOAT as f64);
        if self.int.into_iter().chain(self.uint).any(is_rounded) {
            return Err(
                "an integer that has become a float, which rounds it; in pandas, read with dtype_backend='pyarrow'",
            );
        } else if kind == "object" {
            return Err(
                "an object, whose bytes no table holds; annal get --tar and annal put --tar copy those",
            );
        }
        Ok((
            self.value(&kind, row, mark).ok_or("a value that is not of its type")?,
            quality.map_err(|_| "no quality that can be read")?,
        ))
    }

    #[inline]
    fn value(&self, kind: &str, row: &Row, mark: Mark) -> Option<Value> {
        let cell = |column: Option<usize>| at(row, column.unwrap_or(self.value));
        let whole = |column| {
            let text = cell(column).text();
            let parse = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse::<i128>().ok();
            parse(&text).or_else(|| parse(&respell(&text, mark)?))
        };
        let text = || match cell(self.text) {
            Cell::Text(text) => text.strip_prefix('\'').filter(|_| self.int.is_none()).unwrap_or(text).into(),
            other => other.text(),
        };
        Some(match (kind, cell(None)) {
            ("float", Cell::Float(value)) => Value::Float(value),
            // pandas saves a NaN as no value.
            ("float", Cell::Text("")) if text().is_empty() => Value::Float(f64::NAN),
            ("float", value) => {
                let plain =
                    value.text().parse().ok().filter(|value: &f64| !value.is_nan() && mark == Mark::Point);
                let plain = plain.or_else(|| respell(&value.text(), mark)?.parse().ok());
                let bits =
                    || u64::from_str_radix(text().trim_start_matches("bits:").strip_prefix("0x")?, 16).ok();
                Value::Float(
                    plain.or_else(|| bits().map(f64::from_bits)).or_else(|| value.text().parse().ok())?,
                )
            }
            ("int", _) => Value::Int(whole(self.int)?.try_into().ok()?),
            ("uint", _) => Value::Uint(whole(self.uint)?.try_into().ok()?),
            ("bool", value) => {
                Value::Bool(crate::vocabulary::boolean(&value.text()).or_else(|| Some(whole(None)? != 0))?)
            }
            ("text", _) => Value::Text(text().into()),
            ("histogram", _) => Value::Histogram(Arc::new(read_histogram(&text()).ok()?)),
            ("", _) => Value::Absent,
            _ => return None,
        })
    }
}

/// Gives a series what its `series` and `unit` cells say. Labels name one that is no point.
pub fn describe(series: &mut Series, unit: Option<String>, json: Option<String>) -> Result<()> {
    series.settings.unit = unit.map(|unit| unit.strip_prefix('\'').unwrap_or(&unit).into());
    let Some(json) = json else { return Ok(()) };
    let about: serde_json::Value = serde_json::from_str(&json)
        .map_err(|cause| unreadable!("the series cell of {} is no JSON: {cause}", series.name))?;
    let text = |value: &serde_json::Value| value.as_str().map(str::to_owned);
    let settings = &mut series.settings;
    // The unit's own cell differs in more than its guard only if someone has changed it.
    let is_same = |unit: &String| {
        settings
            .unit
            .as_ref()
            .is_none_or(|cell| unit.trim().trim_start_matches('\'') == cell.trim().trim_start_matches('\''))
    };
    (settings.unit, settings.description) =
        (text(&about["unit"]).filter(is_same).or(settings.unit.clone()), text(&about["description"]));
    (settings.stepped, settings.hold) = (about["stepped"].as_bool(), about["hold"].as_bool());
    if let (SeriesName::Path(path), Some(labels)) = (&series.name, about["labels"].as_object())
        && path.is_labelled()
    {
        // In the order of the path's nodes, they get the same positions in a new store.
        let mut labels: Vec<_> =
            labels.iter().filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect();
        labels.sort_by_key(|(_, value)| path.nodes().skip(2).position(|node| node.name() == value));
        series.name = SeriesName::Labels(labels);
    }
    Ok(())
}
