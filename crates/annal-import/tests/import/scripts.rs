//! Small files, each with what it must import as.
//!
//! A case is `== title`, perhaps `-- option value` lines, the file, `---` and the result. In a file, `→` is a tab,
//! and a last `…` says that no line end follows. The prefix is `root.p`, and the zone UTC unless it is `none`.

use std::fmt::Write;

use annal_import::{Options, zone_named};
use annal_model::{Quality, Sample, Value};

use crate::{import, options};

fn set(options: &mut Options, line: &str) {
    let (name, value) = line.split_once(' ').unwrap();
    match name {
        "prefix" => options.prefix = value.parse().ok(),
        "timezone" => options.timezone = zone_named(value).ok(),
        "date-order" => options.date_order = Some(value.parse().unwrap()),
        "decimal" => options.decimal = Some(value.parse().unwrap()),
        "time-column" => options.time_column = Some(value.into()),
        "time-unit" => options.time_unit = Some(value.parse().unwrap()),
        "name-column" => options.name_columns.push(value.into()),
        "bad-value" => options.bad_values.push(value.into()),
        "good-quality" => options.good_qualities.push(value.into()),
        _ => panic!("no option {name}"),
    }
}

fn spell(sample: &Sample) -> String {
    let value = match &sample.value {
        Value::Float(value) if value.is_nan() => format!("{:#x}", value.to_bits()),
        Value::Float(value) => format!("{value:?}"),
        Value::Int(value) => format!("{value}i"),
        Value::Uint(value) => format!("{value}u"),
        Value::Bool(value) => value.to_string(),
        Value::Text(text) => format!("{text:?}"),
        _ => String::new(),
    };
    if sample.quality == Quality::GOOD { value } else { format!("{value}({})", sample.quality) }
}

/// A series lists its values, after its times unless those are the times of the series before.
fn result(file: &str, options: &Options) -> String {
    let (stored, reports) = match import(file, options) {
        Ok(imported) => imported,
        Err(error) => return format!("refused: {error}\n"),
    };
    let (mut out, mut times) = (String::new(), &[][..]);
    for (name, (series, samples)) in &stored.series {
        if std::mem::replace(&mut times, samples.times()) != samples.times() {
            writeln!(out, "at {}", times.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
                .unwrap();
        }
        let about =
            series.settings.unit.iter().chain(&series.settings.description).map(|text| format!(" [{text}]"));
        let values: Vec<_> = samples.iter().map(|sample| spell(&sample)).collect();
        writeln!(out, "{name}{}: {}", about.collect::<String>(), values.join(" ")).unwrap();
    }
    stored.lines.iter().for_each(|line| writeln!(out, "{}", line.replace('\n', "\\n")).unwrap());
    for (label, lines) in [("skipped", &reports[0].skipped), ("check", &reports[0].remarked)] {
        lines
            .by_reason()
            .iter()
            .for_each(|lines| writeln!(out, "{label} {lines}: {}", lines.reason).unwrap());
    }
    reports[0].notes.iter().for_each(|note| writeln!(out, "{note}").unwrap());
    out
}

fn run(script: &str) {
    let mut failures = String::new();
    for case in format!("\n{script}").split("\n== ").skip(1) {
        let (title, case) = case.split_once('\n').unwrap();
        let (mut file, expected) = case.split_once("---\n").unwrap();
        let mut options = Options { timezone: zone_named("UTC").ok(), ..options() };
        while let Some((line, rest)) = file.strip_prefix("-- ").and_then(|rest| rest.split_once('\n')) {
            set(&mut options, line);
            file = rest;
        }
        let file = file.strip_suffix("…\n").unwrap_or(file).replace('→', "\t");
        let actual = result(&file, &options);
        if actual.trim() != expected.trim() {
            write!(failures, "== {title}\n{actual}").unwrap();
        }
        for end in ["\r\n", "\r"] {
            let other = result(&file.replace('\n', end), &options);
            // A line end inside a text is kept as it is.
            if other != actual && !actual.contains("\\n") {
                write!(failures, "== {title}, with {end:?}\n{other}").unwrap();
            }
        }
    }
    assert!(failures.is_empty(), "these cases gave other results:\n{failures}");
}

#[test]
fn times() {
    run(include_str!("scripts/times.txt"));
}

#[test]
fn values() {
    run(include_str!("scripts/values.txt"));
}

#[test]
fn layouts() {
    run(include_str!("scripts/layouts.txt"));
}

#[test]
fn producers() {
    run(include_str!("scripts/producers.txt"));
}
