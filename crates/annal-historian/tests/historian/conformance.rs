//! The examples of OPC UA Part 13, Annex A.

use annal_historian::{Aggregate, Intervals, Reader, Series};
use annal_model::{Quality, Sample, Timestamp, Value};
use serde_json::Value as Json;

use crate::{Fixture, MILLISECOND, aggregate};

/// The rows where annal follows the text against the tables, as docs/history.md lists them: the aggregate, the
/// data set, the interval's start in seconds, and annal's value. The status is the table's.
const DEPARTURES: &[(&str, &str, i64, f64)] = &[
    // A Good sample stays Good until the next one, wherever an interval starts.
    ("DurationGood", "Historian1", 32, 8000.0),
    ("DurationGood", "Historian1", 64, 6000.0),
    ("PercentGood", "Historian1", 32, 50.0),
    ("PercentGood", "Historian1", 64, 37.5),
    ("DurationInStateNonZero", "Historian1", 32, 8000.0),
    ("DurationInStateNonZero", "Historian1", 64, 6000.0),
    // So does an Uncertain one that is treated as Bad.
    ("DurationBad", "Historian3", 80, 3000.0),
    ("DurationBad", "Historian4", 80, 3000.0),
    ("PercentBad", "Historian3", 80, 29.997),
    ("PercentBad", "Historian4", 80, 29.997),
];
/// `Total` slopes even a stepped point. Until the data ends, its rows are so those of the sloped twin.
const SLOPED_ROWS: usize = 18;

fn sample(row: &Json) -> Sample {
    let value = match &row["value"] {
        Json::Null => Value::Absent,
        Json::Bool(value) => Value::Bool(*value),
        Json::String(status) => Value::Text(status.as_str().into()),
        number => Value::Float(number.as_f64().unwrap()),
    };
    let names = row["flags"].as_array().into_iter().flatten().map(|flag| flag.as_str().unwrap());
    let quality = [row["status"].as_str().unwrap()].into_iter().chain(names).collect::<Vec<_>>().join("+");
    let quality: Quality = quality.parse().unwrap();
    Sample { time: Timestamp(row["ms"].as_i64().unwrap() * MILLISECOND), value, quality }
}

fn rows(list: &Json) -> Vec<Sample> {
    list.as_array().unwrap().iter().map(sample).collect()
}

fn agree(found: &Sample, expected: &Sample) -> bool {
    let values_agree = match (&found.value, &expected.value) {
        (Value::Float(found), Value::Float(expected)) => (found - expected).abs() < 0.00051,
        (Value::Int(found), Value::Float(expected)) => *found as f64 == *expected,
        (found, expected) => found == expected,
    };
    values_agree && (found.time, found.quality) == (expected.time, expected.quality)
}

#[test]
fn the_aggregates_give_the_examples_of_part_13() {
    let Some(data) = annal_testkit::shared_data("the_aggregates_give_the_examples_of_part_13") else {
        return;
    };
    let examples: Json =
        serde_json::from_slice(&std::fs::read(data.join("conformance/opcua/aggregates.json")).unwrap())
            .unwrap();
    let (fixture, cases) = (Fixture::new(), examples["cases"].as_array().unwrap());
    for set in examples["dataSets"].as_array().unwrap() {
        fixture.write(set["name"].as_str().unwrap(), rows(&set["rows"]));
    }
    for state in ["in the head", "in a segment"] {
        let (mut faults, mut checked, mut departed) = (Vec::new(), 0, 0);
        for case in cases.iter().filter(|case| case["aggregate"] != "AnnotationCount") {
            let (name, set) = (case["aggregate"].as_str().unwrap(), case["dataSet"].as_str().unwrap());
            let series = Series { stepped: case["stepped"].as_bool(), ..Series::new(fixture.write(set, [])) };
            let settings = Aggregate {
                uncertain_is_bad: case["treatUncertainAsBad"] == true,
                percent_good: case["percentGood"].as_u64().unwrap() as u8,
                percent_bad: case["percentBad"].as_u64().unwrap() as u8,
                sloped_extrapolation: case["useSlopedExtrapolation"] == true,
                ..Aggregate::new(name.parse().unwrap())
            };
            let [start, end] =
                ["startMs", "endMs"].map(|key| Timestamp(examples[key].as_i64().unwrap() * MILLISECOND));
            let step = format!("{}ms", case["intervalMs"]).parse().unwrap();
            let intervals = Intervals::stepping(start, end, step, None).unwrap();
            let found = aggregate(&mut Reader::new(&fixture.store.timeline()), series, &settings, &intervals);

            let table = rows(&case["expected"]);
            let mut expected = table.clone();
            if (name, set) == ("Total", "Historian3") {
                let twin =
                    cases.iter().find(|case| case["aggregate"] == name && case["dataSet"] == "Historian2");
                expected[..SLOPED_ROWS].clone_from_slice(&rows(&twin.unwrap()["expected"])[..SLOPED_ROWS]);
            }
            for &(.., second, value) in DEPARTURES.iter().filter(|row| (row.0, row.1) == (name, set)) {
                let row = expected.iter_mut().find(|row| row.time.millis() == second * 1000);
                row.unwrap().value = Value::Float(value);
            }
            assert_eq!(found.len(), expected.len(), "{name} of {set}");
            checked += found.len();
            departed += found.iter().zip(&table).filter(|(found, row)| !agree(found, row)).count();
            for (found, expected) in found.iter().zip(&expected).filter(|(found, row)| !agree(found, row)) {
                let show = |it: &Sample| format!("{} ms {:?} {}", it.time.millis(), it.value, it.quality);
                faults.push(format!("{name} of {set}: {}, not {}", show(found), show(expected)));
            }
        }
        assert!(faults.is_empty(), "{state}:\n{}", faults.join("\n"));
        assert_eq!((checked, departed), (1358, DEPARTURES.len() + SLOPED_ROWS));
        fixture.store.flush().unwrap();
    }
}
