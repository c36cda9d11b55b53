//! `annal export`, and the tables that `history` writes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use annal_testkit::{ANY_PORT, Annal, run_python, wait_for};
use flate2::read::GzDecoder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use super::{awkward, get, post, write};
use crate::{BINARY, assert_error, files_under, start};

fn command(name: &str, url: &str, folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args([name, "--url", url]).args(arguments.split_whitespace());
    command.current_dir(folder).env_remove("ANNAL_TOKEN");
    command
}

#[track_caller]
fn run(name: &str, annal: &Annal, folder: &TempDir, arguments: &str) -> Output {
    let output = command(name, annal.url(), folder.path(), arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

#[track_caller]
fn printed(annal: &Annal, arguments: &str) -> String {
    String::from_utf8(run("export", annal, &TempDir::new().unwrap(), arguments).stdout).unwrap()
}

#[test]
fn export_then_import_is_exact() {
    for (seed, arguments) in [
        (2, "-o a.csv"),
        (3, "-o a.parquet"),
        (4, "-o a.csv.gz --timezone Europe/Amsterdam"),
        (5, "-o a.parquet --with direction=backward"),
    ] {
        let (annal, copy, folder) = (start(&[]), start(&[]), TempDir::new().unwrap());
        awkward::write(&annal, seed);
        if seed > 3 {
            annal.flush();
        }
        run("export", &annal, &folder, arguments);
        run("import", &copy, &folder, arguments.split(' ').nth(1).unwrap());
        // A labelled series' path follows the order in which its store first saw each label.
        let [sent, found] = [&annal, &copy].map(|server| {
            let mut entries = get(server, "path=root.**").json()["series"].as_array().unwrap().clone();
            entries.iter_mut().for_each(|entry| entry["path"] = json!(entry["labels"].to_string()));
            entries.sort_by_key(|entry| entry["path"].to_string());
            json!(entries).to_string()
        });
        let difference = sent.split('{').zip(found.split('{')).find(|(sent, found)| sent != found);
        assert!(sent == found, "seed {seed}: {difference:?}");
    }
}

#[test]
fn wide_integers_keep_their_digits_in_every_export_and_state() {
    let (mut annal, folder) = (start(&[]), TempDir::new().unwrap());
    let line = b"m a=9007199254740993i,b=18446744073709551615u,c=-9223372036854775808i 0";
    annal.post("/write", &[], line).expect_success();
    annal.in_every_state(|annal, state| {
        let copy = start(&[]);
        run("export", annal, &folder, "-o a.parquet");
        run("import", &copy, &folder, "a.parquet");
        let tables =
            ["", "--layout simple", "--layout wide --start 0 --end 1 --step 1"].map(|it| printed(annal, it));
        for table in tables.iter().chain([&get(&copy, "path=root.**").text()]) {
            let digits = ["9007199254740993", "18446744073709551615", "-9223372036854775808"];
            assert!(digits.iter().all(|digits| table.contains(digits)), "{state}: {table}");
        }
    });
}

#[test]
fn parquet_and_long_csv_hold_the_same_rows_in_every_mode() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    write(&annal, json!({"path": "root.p.a", "unit": "K"}), (0..20_000).map(|time| (time * 20, time % 97)));
    write(&annal, json!({"path": "root.p.b"}), [(5, "x")]);
    annal.flush();
    for mode in [
        "--mode last",
        "--with limit=3 --with bounds=true --start 30 --with direction=backward",
        "--mode plot --start 0 --end 400000 --with pixels=5000",
        "--mode interpolated --with times=7,3",
        "--fn Count --start 0 --end 400000 --step 1h",
        "--path root.p.a --start 0 --end 270000 --step 1",
    ] {
        let [from_csv, from_parquet] = ["a.csv", "a.parquet"].map(|file| {
            let copy = start(&[]);
            run("export", &annal, &folder, &format!("{mode} -o {file}"));
            run("import", &copy, &folder, file);
            get(&copy, "path=root.**").text()
        });
        assert!(from_csv == from_parquet && from_csv.contains(r#""unit":"K""#), "{mode}");
        assert_eq!(from_csv.matches(r#"{"t":"#).count(), printed(&annal, mode).lines().count() - 1, "{mode}");
    }
}

#[test]
fn pandas_and_duckdb_read_exports_with_no_options_and_run_the_manuals_examples() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    awkward::write(&annal, 1);
    let temperatures = json!([{"t": 0, "v": 20}, {"t": 60.5, "v": 22}, {"t": 90, "v": 99, "q": "Bad"}, {"t": 3600, "v": 30}]);
    let entry = json!({"path": "root.plant.pump1.temp", "unit": "°C", "samples": temperatures});
    post(&annal, json!({"series": [entry]}).to_string().as_bytes());
    write(&annal, json!({"path": "root.plant.pump1.state"}), [(0, "idle"), (70, "run")]);
    write(&annal, json!({"path": "root.w.a"}), [(0, 2.5)]);
    write(&annal, json!({"path": "root.w.b"}), [(0, "a"), (29_999, "a,\"b\"")]);
    for arguments in [
        "-o all.json",
        "-o all.csv",
        "-o all.parquet",
        "-o plant.csv --path root.plant.**",
        "-o plant.parquet --path root.plant.**",
        "-o empty.parquet --path root.none",
        "-o wide.csv --path root.w.* --layout wide --start 0 --end 30000 --step 1",
    ] {
        run("export", &annal, &folder, arguments);
    }
    run_python(
        "tests/server/history/analysts.py",
        &[folder.path().to_str().unwrap(), annal.url(), "../../docs/export.md"],
    );
}

#[test]
fn long_csv_keeps_numbers_apart_from_text_that_stays_text() {
    let annal = start(&[]);
    let sent = r#"{"series":[{"path":"root.p.a","unit":"=m","samples":[{"t":0,"v":-0.0},
        {"t":1.000001,"v":9007199254740993,"type":"int"},{"t":2,"v":"NaN","type":"float","bits":"0x7ff0000000000002"},
        {"t":3,"q":"Bad"},{"t":4,"v":true,"q":"Good+High"},{"t":5,"v":""},{"t":6,"v":" =A1,B1"},{"t":7,"v":"007"},
        {"t":8,"v":"TRUE"},{"t":9,"v":"7 up"}]}]}"#;
    post(&annal, sent.as_bytes());
    let expected = r#"path,time,value,text,quality,flags,type,unit,series
00.000Z,-0.0,,Good,,float,'=m,"{""path"":""root.p.a"",""labels"":{""__name__"":""a"",""path"":""root.p""},""unit"":""=m""}"
01.000001Z,9007199254740993.0,,Good,,int,'=m,
02.000Z,NaN,bits:0x7ff0000000000002,Good,,float,'=m,
03.000Z,,,Bad,,,'=m,
04.000Z,1.0,,Good+High,,bool,'=m,
05.000Z,,,Good,,text,'=m,
06.000Z,,"' =A1,B1",Good,,text,'=m,
07.000Z,,'007,Good,,text,'=m,
08.000Z,,'TRUE,Good,,text,'=m,
09.000Z,,7 up,Good,,text,'=m,
"#;
    assert_eq!(printed(&annal, "").replace("root.p.a,1970-01-01T00:00:", ""), expected);
    let folder = TempDir::new().unwrap();
    run("export", &annal, &folder, "-o a.csv.gz");
    let unpacked =
        std::io::read_to_string(GzDecoder::new(File::open(folder.path().join("a.csv.gz")).unwrap()));
    assert_eq!(unpacked.unwrap(), printed(&annal, "--match a"));
}

#[test]
fn wide_csv_follows_a_zone_through_its_clock_change() {
    let (annal, autumn) = (start(&[]), 1_729_987_200);
    write(&annal, json!({"path": "root.p.flow"}), [(autumn, 1), (autumn + 7200, 3)]);
    write(&annal, json!({"path": "root.p.state"}), [(autumn + 3600, "=on")]);
    let grid =
        format!("--layout wide --timezone Europe/Berlin --start {autumn} --end {} --step 1h", autumn + 7200);
    let header = "\"time\",\"root.p.flow\",\"root.p.state\"\n";
    let rows = "2024-10-27T02:00:00.000+02:00,1.0,\n2024-10-27T02:00:00.000+01:00,2.0,'=on\n";
    assert_eq!(printed(&annal, &grid), [header, rows].concat());
    let counts = "2024-10-27T02:00:00.000+02:00,1\n2024-10-27T02:00:00.000+01:00,0\n";
    assert!(printed(&annal, &format!("{grid} --fn Count --path root.p.flow")).ends_with(counts));
    let query = format!(
        "path=root.p.*&format=csv&layout=wide&mode=interpolated&times={},0&tz=America/St_Johns",
        autumn + 7200
    );
    let rows = "2024-10-26T23:30:00.000-02:30,3.0,'=on\n1969-12-31T20:30:00.000-03:30,,\n";
    assert_eq!(get(&annal, &query).text(), [header, rows].concat());
    assert_error(&get(&annal, "path=root.p.*&format=csv&layout=wide"), 400, "needs a time grid");
    assert_error(&get(&annal, "path=root.p.*&format=csv&tz=UTC"), 400, "layout=long");
}

#[test]
fn a_wide_table_of_many_parts_has_every_row_once() {
    let annal = start(&[]);
    for index in 0..100 {
        write(
            &annal,
            json!({"path": format!("root.p.s{index:02}"), "stepped": true}),
            [(0, index), (5000, -1)],
        );
    }
    let table = printed(&annal, "--layout wide --start 0 --end 6000 --step 1");
    assert_eq!(table.lines().count(), 6001);
    for (second, line) in table.lines().skip(1).enumerate() {
        let mut cells = line.split(',');
        assert_eq!(cells.next().unwrap().parse(), Ok(annal_model::Timestamp(second as i64 * 1_000_000_000)));
        let expected = (0..100).map(|index| if second < 5000 { f64::from(index) } else { -1.0 });
        assert!(cells.map(|cell| cell.parse::<f64>().unwrap()).eq(expected), "{line}");
    }
}

#[test]
fn an_export_that_fails_or_is_interrupted_leaves_the_older_file_alone() {
    let (folder, server) = (TempDir::new().unwrap(), TcpListener::bind(ANY_PORT).unwrap());
    let (url, file) = (format!("http://{}", server.local_addr().unwrap()), folder.path().join("a.csv"));
    fs::write(&file, "older").unwrap();
    for is_interrupted in [false, true] {
        let export =
            command("export", &url, folder.path(), "-o a.csv").stderr(Stdio::piped()).spawn().unwrap();
        let (mut connection, _) = server.accept().unwrap();
        BufReader::new(&connection).lines().find(|line| line.as_ref().unwrap().is_empty());
        connection
            .write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\npath\n\r\n")
            .unwrap();
        let has_draft =
            || files_under(folder.path()).iter().any(|draft| fs::read(draft).unwrap() == b"path\n");
        wait_for("the draft", || has_draft().then_some(()));
        if is_interrupted {
            kill_process(Pid::from_child(&export), Signal::INT).unwrap();
            connection.read_to_end(&mut Vec::new()).ok();
        }
        drop(connection);
        let output = export.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(if is_interrupted { 130 } else { 1 }));
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("broke off"), !is_interrupted);
        assert_eq!(files_under(folder.path()), std::slice::from_ref(&file));
        assert_eq!(fs::read_to_string(&file).unwrap(), "older");
    }
}

#[test]
fn dates_and_clock_times_are_those_of_the_zone() {
    let annal = start(&[]);
    write(&annal, json!({"path": "root.p.a"}), (0..48).map(|hour| (hour * 3600, hour)));
    for (zone, expected) in [("+01:00", ",23.0,"), ("-05:00", ",29.0,"), ("Asia/Tokyo", ",15.0,")] {
        for layout in ["long", "simple"] {
            let table = printed(
                &annal,
                &format!("--start 1970-01-02 --end 1970-01-02T01:00 --timezone {zone} --layout {layout}"),
            );
            assert!(table.lines().count() == 2 && table.contains(expected), "{table}");
        }
    }
}

#[test]
fn an_export_says_when_it_is_empty_or_cannot_be_made() {
    let (annal, folder) = (start(&[]), TempDir::new().unwrap());
    write(&annal, json!({"path": "root.p.a"}), [(0, 1)]);
    for (arguments, succeeds, mentions) in [
        ("--path root.none", true, "is empty"),
        ("--path root.none -o a.parquet", true, "is empty"),
        ("-o a.xlsx", false, "--format"),
        ("-o missing/a.csv", false, "cannot write missing/a.csv"),
        ("--layout wide", false, "give --start and --step"),
        ("--start 0 --step often", false, "--step: "),
        ("--start 0 --fn Mean", false, "TimeAverage2"),
        ("--start 20241027", false, "write 2024-10-27"),
        ("--start yesterday", false, "is like 2026-03-01"),
        ("--end 2024-10-27T02:30 --timezone Europe/Berlin", false, "give the offset"),
        ("--path root.p -o a.csv", false, "--path 'root.p.**'"),
        ("--timezone Mars/Olympus", false, "no time zone"),
    ] {
        let output = command("export", annal.url(), folder.path(), arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() == succeeds && said.contains(mentions), "{arguments}: {said}");
    }
}
