//! What an import tells its user.

use std::collections::HashMap;

use annal_import::{FirstRow, PointReport, Report};
use annal_model::{TimeRange, Value};
use annal_wire::columns::SeriesName;
use annal_wire::refusals::abridged;

use crate::table::{counted, printable};

const SHOWN_POINTS: usize = 1000;
const SHOWN_CELLS: usize = 8;

fn counted_series<'a>(mut names: impl ExactSizeIterator<Item = &'a SeriesName>) -> String {
    let count = names.len();
    match names.all(|name| matches!(name, SeriesName::Path(_))) {
        true => counted(count, "point"),
        false => format!("{count} series"),
    }
}

fn range(span: TimeRange) -> String {
    if span.is_empty() { String::new() } else { format!(", from {} to {}", span.first, span.last) }
}

fn title(file: &str, report: &Report) -> String {
    report.sheet.as_ref().map_or(file.to_owned(), |sheet| format!("{file}, sheet {sheet:?}"))
}

/// A dry run also lists the points and the first rows.
pub fn of_table(file: &str, report: &Report, is_dry_run: bool) -> String {
    let mut lines = report.layout.clone();
    let points: Vec<_> = report.points.iter().filter(|point| point.samples > 0).collect();
    let amounts = [
        counted(report.rows, "row"),
        counted(report.samples(), "sample"),
        counted_series(points.iter().map(|point| &point.series.name)),
    ];
    lines.push(("read", format!("{}: {} of {}{}", amounts[0], amounts[1], amounts[2], range(report.span()))));
    if is_dry_run {
        let width = points
            .iter()
            .take(SHOWN_POINTS)
            .map(|point| point.series.name.to_string().chars().count())
            .max()
            .unwrap_or(0);
        lines.extend(
            points.iter().take(SHOWN_POINTS).map(|point| ("point", describe_point(point, width.min(60)))),
        );
        lines.extend(
            (points.len() > SHOWN_POINTS)
                .then(|| ("point", format!("and {} more", points.len() - SHOWN_POINTS))),
        );
        lines.extend(report.first_rows.iter().map(|row| ("row", describe_row(row, report))));
    }
    if !report.words.is_empty() {
        let words: Vec<_> = report.words.iter().map(|(word, count)| format!("{word:?} ({count})")).collect();
        lines.push(("bad", format!("stored as a quality, with no value: {}", words.join(", "))));
    }
    for (label, listed) in [("skipped", &report.skipped), ("check", &report.remarked)] {
        lines.extend(listed.by_reason().iter().map(|lines| (label, format!("{lines}: {}", lines.reason))));
    }
    lines.extend(report.notes.iter().map(|note| ("note", note.clone())));
    let lines = lines.iter().map(|(label, text)| format!("  {label:<8}{}\n", printable(text)));
    [printable(&title(file, report)) + "\n"].into_iter().chain(lines).collect()
}

fn describe_point(point: &PointReport, width: usize) -> String {
    let kinds = point.kinds.iter().map(|kind| format!("{kind:?}").to_lowercase());
    let unit = point.series.settings.unit.iter().map(|unit| format!("unit {unit}"));
    let not_good = (point.not_good > 0).then(|| format!("{} not Good", point.not_good));
    let facts: Vec<_> = kinds.chain(unit).chain([counted(point.samples, "sample")]).chain(not_good).collect();
    format!("{:<width$}  {}", point.series.name, facts.join(", "))
}

fn spell(value: &Value) -> String {
    match value {
        Value::Float(value) => format!("{value:?}"),
        Value::Int(value) => value.to_string(),
        Value::Uint(value) => value.to_string(),
        Value::Bool(value) => value.to_string(),
        Value::Text(text) => format!("{text:?}"),
        other => format!("{:?}", other.kind()).to_lowercase(),
    }
}

fn describe_row(row: &FirstRow, report: &Report) -> String {
    let cells = row.samples.iter().take(SHOWN_CELLS).map(|(point, sample)| {
        let name = match &report.points[*point].series.name {
            SeriesName::Path(path) => path.leaf().map(|leaf| leaf.name().to_owned()).unwrap_or_default(),
            labels => labels.to_string(),
        };
        let value = abridged(spell(&sample.value));
        match (&sample.value, sample.quality) {
            (Value::Absent, quality) => format!("  {name}=({quality})"),
            (_, quality) if quality.is_good() => format!("  {name}={value}"),
            (_, quality) => format!("  {name}={value} ({quality})"),
        }
    });
    let more = if row.samples.len() > SHOWN_CELLS { "  …" } else { "" };
    format!("line {}: {}{}{more}", row.line, row.time, cells.collect::<String>())
}

/// The closing lines. They warn of tables that have one point for the same time. A dry run has no `is_all_stored`.
pub fn of_all(reports: &[(String, Report)], is_all_stored: Option<bool>) -> String {
    let (mut spans, mut text) = (HashMap::<_, Vec<(usize, TimeRange)>>::new(), String::new());
    for (index, (file, report)) in reports.iter().enumerate() {
        let mut overlap = None;
        for point in report.points.iter().filter(|point| point.samples > 0) {
            let earlier = spans.entry(&point.series.name).or_default();
            overlap = overlap.or(earlier
                .iter()
                .find(|(other, span)| *other != index && span.overlaps(point.span))
                .map(|it| (it.0, &point.series.name)));
            earlier.push((index, point.span));
        }
        if let Some((other, name)) = overlap {
            let (later, earlier) = (title(file, report), title(&reports[other].0, &reports[other].1));
            text += &(printable(&format!(
                "{later} overlaps {earlier} in {name}; where they share a time, it replaces the other's value."
            )) + "\n");
        }
    }
    let sum = |of: fn(&Report) -> u64| reports.iter().map(|(_, report)| of(report)).sum::<u64>();
    let (samples, points) = (counted(sum(Report::samples), "sample"), counted_series(spans.keys().copied()));
    let skipped = counted(sum(|report| report.skipped.count()), "row");
    text + &match is_all_stored {
        None => format!("Would import {samples} of {points}, and skip {skipped}. Nothing was written.\n"),
        Some(true) => format!("Imported {samples} of {points}, and skipped {skipped}.\n"),
        Some(false) => format!("Sent {samples} of {points}, and skipped {skipped}.\n"),
    }
}
