//! Real loggers' and plants' files, against the description that comes with them.

use annal_model::{Timestamp, TreePath};
use annal_testkit::shared_data;
use serde_json::Value;

use super::{history, import};
use crate::start;

fn letters(text: &str) -> String {
    text.chars().filter(|it| it.is_alphanumeric()).collect()
}

/// A point's name lacks the unit that its column's has.
fn is_named(series: &Value, column: &str) -> bool {
    let path: TreePath = series["path"].as_str().unwrap().parse().unwrap();
    let (name, unit) =
        (letters(path.leaf().unwrap().name()), letters(series["unit"].as_str().unwrap_or_default()));
    let column = letters(column);
    column == name
        || column
            .match_indices(&unit)
            .any(|(at, _)| [&column[..at], &column[at + unit.len()..]].concat() == name)
}

#[test]
fn real_exports_need_only_a_zone_and_an_encoding() {
    let Some(data) = shared_data("real_exports_need_only_a_zone_and_an_encoding") else { return };
    let expected: Value =
        serde_json::from_slice(&std::fs::read(data.join("exports/expected.json")).unwrap()).unwrap();
    let annal = start(&[]);
    for (index, about) in expected["files"].as_array().unwrap().iter().enumerate() {
        let (file, prefix) =
            (data.join("exports").join(about["file"].as_str().unwrap()), format!("root.f{index}"));
        let mut options = vec!["--prefix", &prefix, "--timezone", "+03:00"];
        if about["encoding"] == "latin-1" {
            assert!(import(&annal, &file, &options).unwrap_err().contains("--encoding"));
            options.extend(["--encoding", "latin-1"]);
        }
        let summary = import(&annal, &file, &options).unwrap();
        assert!(summary.contains(&format!(" {} rows:", about["rows"])), "{summary}");

        let is_labelled = about["timeZone"] == "in each value";
        let stored =
            history(&annal, &if is_labelled { "root.sg*.**".into() } else { format!("{prefix}.**") });
        let samples = |series: &Value| series["samples"].as_array().unwrap().clone();
        let count = |test: fn(&Value) -> bool| stored.iter().flat_map(samples).filter(test).count() as u64;
        assert_eq!(about["numericValues"], count(|it| it["v"].is_number() && it["q"] == "Good"), "{summary}");
        let words = about["nonNumericCells"].as_object().into_iter().flatten().filter_map(|it| it.1.as_u64());
        assert_eq!(words.sum::<u64>(), count(|it| it["v"].is_null() && it["q"] == "Bad"), "{summary}");

        let offset = match about["timeZone"].as_str() {
            _ if is_labelled => "",
            Some(zone) => zone.rsplit('(').next().unwrap().trim_end_matches(')'),
            None => "+03:00",
        };
        for spot in about["spots"].as_array().unwrap() {
            let time: Timestamp = format!("{}{offset}", spot["time"].as_str().unwrap()).parse().unwrap();
            let named = stored
                .iter()
                .filter(|series| is_labelled || is_named(series, spot["point"].as_str().unwrap()));
            let mut found = named.flat_map(samples).filter(|sample| sample["t"] == time.to_string());
            assert!(found.any(|sample| sample["v"] == spot["value"]), "{spot} is missing after\n{summary}");
        }
    }
}
