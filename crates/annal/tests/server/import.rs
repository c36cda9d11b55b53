//! `annal import` of files.

mod exports;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use annal_testkit::{Annal, form, run_python};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BINARY, start};

/// What the command printed, as `Ok` if it succeeded.
fn run(annal: &Annal, command: &str, arguments: &[&str], input: &[u8]) -> Result<String, String> {
    let mut child = Command::new(BINARY);
    child.args([command, "--url", annal.url()]).args(arguments).env_remove("ANNAL_TOKEN");
    let mut child =
        child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(printed) } else { Err(printed) }
}

fn import(annal: &Annal, file: &Path, options: &[&str]) -> Result<String, String> {
    run(annal, "import", &[&[file.to_str().unwrap()], options].concat(), b"")
}

fn history(annal: &Annal, pattern: &str) -> Vec<Value> {
    let query = form(&[("path", pattern), ("start", "0"), ("end", "4000000000")]);
    let mut reply = annal.get(&format!("/api/v1/history?{query}")).expect_success().json();
    serde_json::from_value(reply["series"].take()).unwrap()
}

/// Each path with its values.
fn values(annal: &Annal, pattern: &str) -> Value {
    let values =
        |series: &Value| series["samples"].as_array().unwrap().iter().map(|it| it["v"].clone()).collect();
    let all = history(annal, pattern);
    Value::Object(
        all.iter().map(|series| (series["path"].as_str().unwrap().into(), values(series))).collect(),
    )
}

const LOG: &[u8] =
    b"Boiler log\nTime;Pressure [bar];State\n31.01.2024 08:00;1,5;on\n31.01.2024 08:01;Bad;\nEnd\n";
const IN_BERLIN: [&str; 5] = ["-", "--prefix", "root.plant", "--timezone", "Europe/Berlin"];

#[test]
fn standard_input_is_stored_and_a_second_run_changes_nothing() {
    let mut annal = start(&[]);
    let summary = run(&annal, "import", &IN_BERLIN, LOG).unwrap();
    for said in [
        "line 1: above the data",
        "line 5: no time",
        "\"Bad\" (1)",
        "Imported 3 samples of 2 points, and skipped 2 rows.",
    ] {
        assert!(summary.contains(said), "{summary}");
    }
    let first = history(&annal, "root.**");
    assert_eq!((&first[0]["path"], &first[0]["unit"]), (&json!("root.plant.Pressure"), &json!("bar")));
    let pressures = json!([{"t": "2024-01-31T07:00:00Z", "v": 1.5, "q": "Good"}, {"t": "2024-01-31T07:01:00Z", "v": null, "q": "Bad"}]);
    assert_eq!(first[0]["samples"], pressures);
    assert_eq!(run(&annal, "import", &IN_BERLIN, LOG).unwrap(), summary);
    annal.in_every_state(|annal, state| assert_eq!(history(annal, "root.**"), first, "{state}"));
}

#[test]
fn a_dry_run_needs_no_server() {
    let mut annal = start(&[]);
    annal.stop();
    let shown = run(&annal, "import", &[&IN_BERLIN[..], &["--dry-run"]].concat(), LOG).unwrap();
    let row = "line 3: 2024-01-31T07:00:00Z  Pressure=1.5  State=\"on\"";
    for said in [
        "with decimal commas",
        "root.plant.Pressure  float, unit bar, 2 samples, 1 not Good",
        row,
        "Nothing was written",
    ] {
        assert!(shown.contains(said), "{shown}");
    }
}

#[test]
fn one_unclear_file_stops_all_before_anything_is_written() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    let [clear, unclear] = ["clear.csv", "unclear.csv"].map(|name| folder.path().join(name));
    fs::write(&clear, LOG).unwrap();
    fs::write(&unclear, "Time,v\n01/02/2024 08:00,1\n").unwrap();
    let options = [&[unclear.to_str().unwrap()], &IN_BERLIN[1..]].concat();
    let refusal = import(&annal, &clear, &options).unwrap_err();
    assert!(
        refusal.contains("unclear.csv: the date on line 2") && refusal.contains("--date-order"),
        "{refusal}"
    );
    assert_eq!(values(&annal, "root.**"), json!({}));
    import(&annal, &clear, &[&options[..], &["--date-order", "dmy"]].concat()).unwrap();
    assert_eq!(values(&annal, "root.plant.v"), json!({"root.plant.v": [1.0]}));
}

#[test]
fn a_point_keeps_its_unit() {
    let annal = start(&[]);
    let file = |unit: &str, day: u8| format!("time,P [{unit}]\n2024-01-0{day}T00:00:00Z,{day}\n");
    run(&annal, "import", &IN_BERLIN, file("bar", 1).as_bytes()).unwrap();
    let refusal = run(&annal, "import", &IN_BERLIN, file("psi", 2).as_bytes()).unwrap_err();
    assert!(refusal.contains("root.plant.P in \"psi\", and the server in \"bar\""), "{refusal}");
    run(&annal, "import", &[&IN_BERLIN[..], &["--keep-units"]].concat(), file("Bar", 3).as_bytes()).unwrap();
    assert_eq!(values(&annal, "root.**"), json!({"root.plant.P": [1.0, 3.0]}));
    assert_eq!(history(&annal, "root.**")[0]["unit"], "bar");
}

#[test]
fn odd_names_and_text_come_back_from_an_export() {
    let [first, second] = [start(&[]), start(&[])];
    let file =
        "time,I2.5,note\n2024-01-31T08:00:00Z,,\"a,\"\"b\"\"\"\n2024-01-31T08:01:00Z,9007199254740993,\n";
    run(&first, "import", &["-", "--prefix", "root.选煤.`330`"], file.as_bytes()).unwrap();
    let expected =
        json!({"root.选煤.`330`.`I2.5`": [9007199254740993u64], "root.选煤.`330`.note": ["a,\"b\""]});
    assert_eq!(values(&first, "root.**"), expected);
    let exported =
        first.get("/api/v1/history?path=root.**&start=0&end=4000000000&format=csv").expect_success();
    run(&second, "import", &["-"], &exported.body).unwrap();
    assert_eq!(history(&second, "root.**"), history(&first, "root.**"));
}

#[test]
fn every_line_that_the_server_refuses_is_named() {
    let annal = start(&[]);
    let lines = (0..150).map(|row| format!("m v={row} {0}\nm,a=1,a=2 v=1 {0}\n", 1_700_000_000 + row));
    let file = format!("m t=\"two\nlines\" 1700000000\n{}", lines.collect::<String>());
    let refusal = run(&annal, "import", &["-", "--database", "old plant"], file.as_bytes()).unwrap_err();
    let numbers: Vec<_> = (0..150).map(|row| (4 + 2 * row).to_string()).collect();
    assert!(refusal.contains(&format!("lines {}:", numbers.join(", "))), "{refusal}");
    let stored = history(&annal, "root.*.m_v.**");
    assert_eq!(stored[0]["labels"]["influx_db"], "old plant");
    assert_eq!(
        (stored[0]["samples"].as_array().unwrap().len(), &stored[0]["samples"][0]["t"]),
        (150, &json!("2023-11-14T22:13:20Z"))
    );
}

#[test]
fn samples_that_the_server_refuses_fail_the_command_but_cost_no_others() {
    let annal = start(&["--retention", "30d"]);
    let file = format!("time,v\n2001-01-01T00:00:00Z,1\n{},2\n", annal_model::Timestamp::now());
    let refusal = run(&annal, "import", &["-", "--prefix", "root.a"], file.as_bytes()).unwrap_err();
    assert!(refusal.contains("the server refused samples") && refusal.contains("retention"), "{refusal}");
    assert_eq!(values(&annal, "root.**"), json!({"root.a.v": [2.0]}));
}

#[test]
fn what_pandas_duckdb_and_spreadsheets_save_is_read_with_its_types() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    run_python("tests/server/import/tables.py", &[folder.path().to_str().unwrap()]);
    let read = |file: &str, zone: &[&str]| {
        let prefix = format!("root.`{file}`");
        import(&annal, &folder.path().join(file), &[&["--prefix", &prefix], zone].concat()).unwrap();
        let stored = history(&annal, &format!("{prefix}.**"));
        let found = values(&annal, &format!("{prefix}.**")).to_string().replace(&format!("{prefix}."), "");
        (stored[0]["samples"][0]["t"].clone(), serde_json::from_str::<Value>(&found).unwrap())
    };
    let time = json!("2024-01-31T08:00:00Z");
    let frame = json!({"count": [9007199254740993u64, 2], "level": [0.30000000000000004], "on": [true, false], "state": ["a,b", "c"]});
    for file in ["pandas.parquet", "pandas.parquet.gz", "pandas.csv.gz", "duckdb.parquet", "duckdb.csv"] {
        assert_eq!(read(file, &[]), (time.clone(), frame.clone()), "{file}");
    }
    let refusal = import(&annal, &folder.path().join("local.parquet"), &["--prefix", "root.a"]).unwrap_err();
    assert!(refusal.contains("--timezone"), "{refusal}");
    assert_eq!(read("spark.parquet", &[]), (time.clone(), json!({"v": vec![1.5; 9]})));
    let refusal =
        import(&annal, &folder.path().join("flipped.parquet"), &["--prefix", "root.a"]).unwrap_err();
    assert!(refusal.contains("checksum"), "{refusal}");
    let refusal = import(&annal, &folder.path().join("flipped.xlsx"), &["--prefix", "root.a"]).unwrap_err();
    assert!(refusal.contains("checksum"), "{refusal}");
    let zone = ["--timezone", "+01:00"];
    assert_eq!(read("local.parquet", &zone), (time.clone(), json!({"a": [1.25], "b": [-2.5]})));
    assert_eq!(read("months.xlsx", &zone), (time.clone(), json!({"Flow": [1.5, null, 3.5, 4.5]})));
    assert_eq!(read("machines.xlsx", &zone), (time, json!({"A.Flow": [1.5, null], "B.Flow": [3.5, 4.5]})));
}

#[test]
fn influxdbs_export_of_telegrafs_opc_ua_keeps_values_and_qualities() {
    // It has a line for each field, in the order of their names.
    let lines = |node: &str, field: &str, values: &[&str]| -> String {
        let line = |(value, second)| format!("opcua,id={node} {field}={value} {second}000000000\n");
        values.iter().zip(1_772_352_000..).map(line).collect()
    };
    let qualities = [r#""OK (0x0)""#, r#""So, so (0x40000000)""#, r#""Bad (0x80000000)""#];
    let file = [
        lines("p", "Pressure", &["1.5", "2.5"]),
        lines("p", "Quality", &qualities),
        lines("t", "Quality", &qualities),
        lines("t", "temp", &["1.5", "2.5"]),
    ];
    let annal = start(&[]);
    for _ in 0..2 {
        run(&annal, "import", &["-"], file.concat().as_bytes()).unwrap();
        let shown = |sample: &Value| json!([sample["v"], sample["q"]]);
        let stored = history(&annal, "root.**");
        let stored =
            stored.iter().map(|series| series["samples"].as_array().unwrap().iter().map(shown).collect());
        let expected = json!([[1.5, "Good"], [2.5, "Uncertain"], [null, "Bad"]]);
        assert_eq!(stored.collect::<Vec<Value>>(), [expected.clone(), expected]);
    }
}
