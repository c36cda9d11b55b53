//! Runs Prometheus's own test scripts through the store and the engine.
//!
//! An evaluation is skipped only if the engine refuses it as experimental. `--nocapture` lists those.

mod eval;
mod load;
mod notation;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use annal_model::Labels;
use annal_promql::{Engine, parse_duration};
use annal_store::{Options, Store};
use tempfile::TempDir;

use self::eval::{Eval, Outcome};

/// What Prometheus 3.5 lacks, or has only behind a feature flag. To refuse anything else is to fail.
const EXPERIMENTAL: &str = "anchored smoothed fill fill_left fill_right limitk limit_ratio info \
    double_exponential_smoothing histogram_quantiles mad_over_time sort_by_label sort_by_label_desc \
    ts_of_first_over_time ts_of_last_over_time ts_of_max_over_time ts_of_min_over_time \
    start end step range min_of max_of start_timestamp durations";

#[test]
fn scripts_pass_from_the_head() {
    run_scripts("scripts_pass_from_the_head", |_| {});
}

#[test]
fn scripts_pass_from_segments() {
    run_scripts("scripts_pass_from_segments", |store| store.flush().unwrap());
}

#[derive(Default)]
struct Tally {
    passed: usize,
    /// Passed, but without the series that have start timestamps, which annal does not store.
    passed_in_part: usize,
    refused: BTreeMap<String, Vec<String>>,
    failures: Vec<String>,
}

fn run_scripts(test_name: &str, after_load: fn(&Store)) {
    let Some(data) = annal_testkit::shared_data(test_name) else { return };
    let (engine, mut tally) = (Engine::new(annal_promql::Options::default()), Tally::default());
    for script in fs::read_dir(data.join("conformance/promql/testdata")).unwrap() {
        run_script(&script.unwrap().path(), &engine, after_load, &mut tally);
    }
    for (feature, places) in &tally.refused {
        println!("refused {} for {feature}: {}", places.len(), places.join(" "));
        let name = feature.rsplit(' ').next().unwrap().trim_matches('"');
        assert!(EXPERIMENTAL.split(' ').any(|known| known == name), "{feature} is stable");
    }
    let (Tally { passed, passed_in_part, failures, .. }, refused) =
        (&tally, tally.refused.values().flatten().count());
    println!(
        "{passed} passed, {passed_in_part} passed without start timestamps, {refused} refused as experimental"
    );
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(*passed > 0, "no script was found");
}

fn open_store() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    (Store::open(&folder, Options { background: false, ..Options::default() }).unwrap(), folder)
}

fn run_script(path: &Path, engine: &Engine, after_load: fn(&Store), tally: &mut Tally) {
    let text = fs::read_to_string(path).unwrap();
    let lines =
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.collect();
    let is_command = |line: &str| {
        ["load", "load_with_nhcb", "clear", "eval", "eval_fail"].contains(&line.split(' ').next().unwrap())
    };
    let (mut open, mut unloaded) = (open_store(), Vec::new());
    for block in lines.chunk_by(|_, next| !is_command(next.0)) {
        let ((command, number), body) = (block[0], block[1..].iter().map(|line| line.0).collect::<Vec<_>>());
        if command == "clear" {
            (open, unloaded) = (open_store(), Vec::new());
        } else if command.starts_with("load") {
            run_load(&open.0, command, &body, &mut unloaded);
            after_load(&open.0);
        } else {
            let place = format!("{}:{number}", path.file_name().unwrap().display());
            match Eval::parse(command, &body, &unloaded).run(engine, &open.0) {
                Outcome::Passed if unloaded.is_empty() => tally.passed += 1,
                Outcome::Passed => tally.passed_in_part += 1,
                Outcome::Refused(feature) => tally.refused.entry(feature).or_default().push(place),
                Outcome::Failed(why) => tally.failures.push(format!("{place}: {command}\n    {why}")),
            }
        }
    }
}

fn run_load(store: &Store, command: &str, lines: &[&str], unloaded: &mut Vec<Labels>) {
    let mut series = Vec::new();
    for (labels, points) in lines.iter().map(|line| notation::labels(line)) {
        if points.starts_with("@st") {
            unloaded.push(labels);
        } else if !unloaded.contains(&labels) {
            series.push((labels, notation::points(points)));
        }
    }
    let (name, step) = command.split_once(' ').unwrap();
    if name == "load_with_nhcb" {
        series.extend(load::with_custom_buckets(&series));
    }
    load::write(store, millis(step.trim()), &series);
}

fn millis(text: &str) -> i64 {
    parse_duration(text).unwrap_or_else(|| (text.parse::<f64>().unwrap() * 1000.0) as i64)
}
