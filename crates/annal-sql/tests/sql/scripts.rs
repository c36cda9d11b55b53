//! Runs the files in `scripts/`. After each `> statement` stands what it gives: a table, an error, or nothing.
//! The time zone is Berlin's.

use annal_model::{Labels, Quality, STALE_MARKER_BITS, Timestamp, Value};
use annal_sql::{Call, Result, Shape};
use annal_store::{Batch, Name, NameHash, Naming, Store, Unnamed};

use crate::{execute, open, read_all};

fn outcome(call: &Call<'_>, statement: &str) -> Result<Vec<String>> {
    let Some(mut rows) = execute(call, statement)? else { return Ok(Vec::new()) };
    let (is_timed, headings) = (rows.shape == Shape::Timed, rows.headings.clone());
    let line = |time: String, cells: Vec<String>| {
        Vec::from_iter(is_timed.then_some(time).into_iter().chain(cells)).join(" | ")
    };
    let heading = |it: &annal_sql::Heading| match rows.shape {
        Shape::Listing => it.name.clone(),
        _ => format!("{}: {}", it.name, it.data_type),
    };
    let mut lines = vec![line("Time".to_owned(), headings.iter().map(heading).collect())];
    for (time, values) in read_all(call, &mut rows, 2)? {
        let cells = values.iter().zip(&headings).map(|(value, heading)| match value {
            Value::Absent => "null".to_owned(),
            _ => heading.data_type.spell(value).to_string(),
        });
        lines.push(line(time.to_string(), cells.collect()));
    }
    Ok(lines)
}

fn run(store: &Store, script: &str) {
    let (call, mut faults) = (Call::new(store), String::new());
    let mut lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    while let Some(line) = lines.next() {
        let statement = line.strip_prefix("> ").expect("a statement");
        let expected: Vec<_> = std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("> "))).collect();
        let found = outcome(&call, statement)
            .unwrap_or_else(|error| vec![format!("{}: {error}", error.code.number())]);
        if found != expected {
            faults += &format!("> {statement}\n{}\n", found.join("\n"));
        }
    }
    assert!(faults.is_empty(), "these gave something else than the script says:\n{faults}");
}

fn write(store: &Store, path: &str, samples: impl IntoIterator<Item = (i64, Value, Quality)>) {
    let (series, mut batch) = (store.series_at(&path.parse().unwrap()).unwrap(), Batch::default());
    samples
        .into_iter()
        .for_each(|(micros, value, quality)| batch.push(series, Timestamp(micros * 1000), value, quality));
    store.write(&batch).unwrap();
}

#[test]
fn selects() {
    run(&open().1, include_str!("scripts/select.txt"));
}

#[test]
fn aggregates() {
    run(&open().1, include_str!("scripts/aggregate.txt"));
}

#[test]
fn schema_and_changes() {
    run(&open().1, include_str!("scripts/schema.txt"));
}

#[test]
fn refusals() {
    run(&open().1, include_str!("scripts/refusals.txt"));
}

#[test]
fn labelled_series() {
    struct AsSent(&'static [(&'static str, &'static str)], NameHash);
    impl Naming for AsSent {
        fn labels(&mut self, _: usize, name: &mut Name) -> Option<NameHash> {
            name.extend([("__name__", "country")].iter().chain(self.0).copied());
            Some(self.1)
        }

        fn refused(&mut self, _: usize, why: Unnamed) {
            panic!("{why}");
        }
    }
    let ((_folder, store), mut ids, mut batch) = (open(), Vec::new(), Batch::default());
    let sent: [&[_]; 3] = [
        &[("state", "A"), ("city", "B"), ("town", "C")],
        &[("tem", "D")],
        &[("tem", "D"), ("town", "C"), ("city", "B"), ("state", "A")],
    ];
    for (number, labels) in (1u8..).zip(sent) {
        let hash = store.hasher().hash(1, &[number]);
        store.resolve(&[hash], &mut AsSent(labels, hash), &mut ids).unwrap();
        batch.push_float(ids[0].unwrap(), Timestamp(1_000_000), number.into());
    }
    batch.push_float(
        store.series(&Labels::from([("__name__", "up"), ("at", "a.b:9100")])).unwrap(),
        Timestamp(0),
        1.0,
    );
    store.write(&batch).unwrap();
    run(&store, include_str!("scripts/labelled.txt"));
}

#[test]
fn what_iotdb_lacks() {
    use Value::{Float, Int, Text, Uint};
    let ((_folder, store), good) = (open(), Quality::GOOD);
    let evenly =
        |values: Vec<Value>| (1..).zip(values).map(move |(millis, value)| (1000 * millis, value, good));
    write(&store, "root.x.fast", [(1000, Int(1), good), (1500, Int(2), good), (2000, Int(3), good)]);
    write(&store, "root.x.peak", evenly(vec![Uint(1), Uint(u64::MAX), Uint(1)]));
    for (sensor, value) in [("n", Int((1 << 53) + 1)), ("running", Value::Bool(true))] {
        write(&store, &format!("root.m.live.{sensor}"), evenly(vec![value]));
        write(&store, &format!("root.m.dead.{sensor}"), [(1000, Value::Absent, Quality::BAD)]);
    }
    let stale = Float(f64::from_bits(STALE_MARKER_BITS));
    let flawed =
        [(Float(1.0), good), (Float(99.0), Quality::BAD), (Float(3.0), Quality::UNCERTAIN), (stale, good)];
    write(
        &store,
        "root.x.flawed",
        (1..).zip(flawed).map(|(millis, (value, quality))| (1000 * millis, value, quality)),
    );
    write(&store, "root.x.widened", evenly(vec![Int(1), Float(2.5)]));
    write(&store, "root.x.mixed", evenly(vec![Float(1.5), Text("x".into()), Float(2.5)]));
    write(&store, "root.x.unsigned", evenly(vec![Uint(7), Uint(u64::MAX)]));
    run(&store, include_str!("scripts/lacking.txt"));
}
