//! Files of many chunks, against what was written into them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Write as _;

use annal_import::{Options, encoding_named, zone_named};
use annal_model::{Timestamp, Value};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{Stored, import, options};

const START: i64 = 1_729_900_000;

fn at(second: i64) -> Timestamp {
    Timestamp((START + second) * 1_000_000_000)
}

fn samples(stored: &Stored, name: &str) -> Vec<(Timestamp, Value)> {
    stored.series[name].1.iter().map(|sample| (sample.time, sample.value)).collect()
}

#[test]
fn quoted_text_and_repeated_times_survive_any_chunk_boundary() {
    for (seed, line_end) in [(1, "\n"), (2, "\r\n"), (3, "\r")] {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut file, mut model, mut repeats) = (format!("time,note,v{line_end}"), BTreeMap::new(), 0);
        for row in 0..12_000 {
            let time = at(if random.u8(..20) == 0 { random.i64(0..=row) } else { row });
            let pieces = (0..120).map(|_| random.choice(["\"", ",", "\n", "\r\n", "é", " ", "a"]).unwrap());
            let note = format!("x{}x", pieces.collect::<String>());
            write!(file, "{time},\"{}\",{row}{line_end}", note.replace('"', "\"\"")).unwrap();
            repeats += u64::from(model.insert(time, (note, row)).is_some());
        }
        let last_line = file.replace("\r\n", "\n").matches(['\n', '\r']).count() + 1;
        let (stored, reports) = import(file + "The end", &options()).unwrap();
        let notes: Vec<_> =
            model.iter().map(|(&time, (note, _))| (time, Value::Text(note.as_str().into()))).collect();
        let values: Vec<_> =
            model.iter().map(|(&time, &(_, row))| (time, Value::Float(row as f64))).collect();
        assert!(
            samples(&stored, "root.p.note") == notes && samples(&stored, "root.p.v") == values,
            "seed {seed}"
        );
        assert_eq!(reports[0].remarked.count(), repeats);
        assert_eq!(reports[0].skipped.by_reason()[0].to_string(), format!("line {last_line}"));
    }
}

#[test]
fn the_last_row_settles_types_marks_and_dates() {
    let mut file = String::from("time;count;level;a long name, so that the rows fill several chunks\n");
    let padding = "x".repeat(100);
    (0..30_000).for_each(|row| writeln!(file, "01/02/2024 08:00:00.{row:05};{row};1.234;{padding}").unwrap());
    let (stored, _) = import(file + "01/13/2024 08:00;9007199254740993;0,5;x\n", &in_zone("UTC")).unwrap();
    let first = "2024-01-02T08:00:00Z".parse().unwrap();
    assert_eq!(samples(&stored, "root.p.count")[0], (first, Value::Int(0)));
    assert_eq!(samples(&stored, "root.p.level")[0], (first, Value::Float(1234.0)));
}

fn in_zone(name: &str) -> Options {
    Options { timezone: zone_named(name).ok(), ..options() }
}

#[test]
fn a_repeated_hour_may_span_chunks_in_either_direction() {
    let (zone, padding) = (zone_named("Europe/Berlin").unwrap(), " ".repeat(300));
    let seconds = 85_000..97_000;
    let row = |second| {
        let local = zone.to_datetime(jiff::Timestamp::from_second(START + second).unwrap());
        format!("{local},{second}{padding}\n")
    };
    let expected: Vec<_> = seconds.clone().map(|second| (at(second), Value::Float(second as f64))).collect();
    for rows in [seconds.clone().map(row).collect::<String>(), seconds.rev().map(row).collect()] {
        let (stored, reports) = import(format!("time,v\n{rows}"), &in_zone("Europe/Berlin")).unwrap();
        assert!(samples(&stored, "root.p.v") == expected);
        assert_eq!(reports[0].remarked.count(), 7200);
    }
}

#[test]
fn a_column_that_changes_only_after_the_first_rows_may_still_name_them() {
    let rows = ["north", "south"]
        .map(|city| (0..3000).map(|row| format!("{},{city},{row}\n", at(row))).collect::<String>());
    let (stored, _) = import(format!("time,city,temp\n{}", rows.concat()), &options()).unwrap();
    let counts: Vec<_> = stored.series.iter().map(|(name, (_, samples))| (&**name, samples.len())).collect();
    assert_eq!(counts, [("root.p.north.temp", 3000), ("root.p.south.temp", 3000)]);
}

#[test]
fn bytes_become_text_by_their_mark_or_by_the_option() {
    let text = "time,Füllstand\n2024-01-31T08:00:00Z,1\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = text.chars().map(|char| char as u8).collect();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&latin1).unwrap();
    let gzip = gzip.finish().unwrap();
    let as_latin1 = Options { encoding: encoding_named("latin-1").ok(), ..options() };
    for bytes in [&utf16, &latin1, &gzip] {
        assert!(import(bytes, &as_latin1).unwrap().0.series.contains_key("root.p.`Füllstand`"));
    }
    let refusal = |bytes: &[u8], options| import(bytes, options).err().unwrap().to_string();
    let in_utf8 = options();
    assert!(
        refusal(&latin1, &in_utf8)
            .starts_with("line 1 is not UTF-8; give the file's encoding, as in --encoding")
    );
    assert!(refusal(&utf16[2..12], &in_utf8).contains("--encoding utf-16le"));
    assert!(refusal(&gzip[..gzip.len() - 9], &as_latin1).contains("deflate"));
}

#[test]
fn no_small_change_to_a_file_panics() {
    let scripts = [
        include_str!("scripts/layouts.txt"),
        include_str!("scripts/producers.txt"),
        include_str!("scripts/times.txt"),
    ];
    let files = scripts
        .iter()
        .flat_map(|script| script.split("== "))
        .filter_map(|case| Some(case.split_once('\n')?.1.split_once("---\n")?.0));
    let mut random = fastrand::Rng::with_seed(8);
    for file in files.flat_map(|file| [file; 6]) {
        let mut chars: Vec<_> = file.chars().collect();
        for _ in 0..random.usize(1..4) {
            let (place, other) = (
                random.usize(..chars.len()),
                random.choice("\",; \n\r:-.e9é（年".chars().collect::<Vec<_>>()),
            );
            chars.splice(place..chars.len().min(place + random.usize(..3)), other);
        }
        if let Ok((stored, reports)) = import(String::from_iter(&chars), &in_zone("Europe/Berlin")) {
            let samples: usize = stored.series.values().map(|(_, samples)| samples.len()).sum();
            assert!(samples as u64 <= reports[0].samples(), "{}", String::from_iter(chars));
        }
    }
}

#[test]
fn numbers_and_times_of_any_length_are_read_as_the_standard_library_does() {
    let (mut random, mut file, mut expected) =
        (fastrand::Rng::with_seed(4), String::from("time,v\n"), Vec::new());
    let mut time = at(0);
    for _ in 0..20_000 {
        time.0 += random.i64(1..60) * 10i64.pow(random.choice([0, 3, 6, 9, 9]).unwrap());
        let mut text: String = (0..random.usize(1..13)).map(|_| random.digit(10)).collect();
        if random.u8(..4) > 0 {
            text.insert(random.usize(..=text.len()), random.choice(['.', '.', '.', '.', '/', ':']).unwrap());
        }
        text.insert_str(0, random.choice(["", "-"]).unwrap());
        writeln!(file, "{time},{text}").unwrap();
        expected.push((time, text.parse().map_or(Value::Absent, Value::Float)));
    }
    let found = samples(&import(file, &options()).unwrap().0, "root.p.v");
    assert_eq!(found.len(), expected.len());
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None);
}

#[test]
fn thousands_of_points_in_any_order_keep_their_own_samples() {
    let (mut file, mut random) = (String::from("tag,time,value\n"), fastrand::Rng::with_seed(1));
    let (mut tags, padding) = (Vec::from_iter(0..2000), "x".repeat(1000));
    for round in 0..10 {
        tags.iter()
            .for_each(|tag| writeln!(file, "{padding}{tag},{},{}", at(round), tag * 10 + round).unwrap());
        random.shuffle(&mut tags[..100]);
    }
    let (stored, _) = import(file, &options()).unwrap();
    for tag in tags {
        let written =
            Vec::from_iter((0..10).map(|round| (at(round), Value::Float((tag * 10 + round) as f64))));
        assert_eq!(samples(&stored, &format!("root.p.{padding}{tag}")), written);
    }
}
