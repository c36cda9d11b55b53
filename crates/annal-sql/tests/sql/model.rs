//! Compares random queries with a plain model, with so little memory that every buffer and block ends many times.

use std::collections::{BTreeMap, BTreeSet};

use annal_model::{Quality, Timestamp, Value};
use annal_sql::Call;
use annal_store::Batch;
use fastrand::Rng;

use crate::{execute, open, read_all};

const NAMES: [&str; 6] = ["dense", "half", "sparse", "bursts", "thin", "empty"];
const END: i64 = 12_000;

type Row = (i64, Vec<Option<f64>>);

fn joined(all: &[BTreeMap<i64, f64>], times: std::ops::Range<i64>) -> Vec<Row> {
    let times: BTreeSet<_> =
        all.iter().flat_map(|series| series.range(times.clone()).map(|it| *it.0)).collect();
    times
        .into_iter()
        .map(|time| (time, all.iter().map(|series| series.get(&time).copied()).collect()))
        .collect()
}

fn windows(rows: &[Row], starts: impl Iterator<Item = i64>, length: i64, end: i64) -> Vec<Row> {
    let window = |start: i64| {
        let place = |limit: i64| rows.partition_point(|row| row.0 < limit);
        let inside = &rows[place(start)..place(end.min(start + length))];
        let sum = |column: usize| inside.iter().filter_map(|row| row.1[column]).reduce(|a, b| a + b);
        (start, (0..NAMES.len()).map(sum).collect())
    };
    starts.map(window).collect()
}

fn fill(rows: &mut [Row], is_linear: bool) {
    for column in 0..NAMES.len() {
        let known: Vec<_> =
            (0..rows.len()).filter_map(|row| Some((row, rows[row].0, rows[row].1[column]?))).collect();
        for (place, &(first, start, from)) in known.iter().enumerate() {
            let next = known.get(place + 1);
            let gap = first + 1..next.map_or(rows.len(), |next| next.0);
            for (time, values) in &mut rows[gap] {
                let share = |end: i64| (*time - start) as f64 / (end - start) as f64;
                values[column] = if is_linear {
                    next.map(|&(_, end, to)| from + (to - from) * share(end))
                } else {
                    Some(from)
                };
            }
        }
    }
}

#[test]
fn random_queries_agree_with_the_model() {
    let ((_folder, store), mut random) = (open(), Rng::with_seed(6));
    let mut all = vec![BTreeMap::new(); NAMES.len()];
    for round in 0..3 {
        let mut batch = Batch::default();
        for (index, name) in NAMES.iter().enumerate() {
            let series = store.series_at(&format!("root.d.{name}").parse().unwrap()).unwrap();
            for time in 0..END {
                if random.f64()
                    < [0.8, 0.2, 0.0005, if time % 4000 < 300 { 0.5 } else { 0.0 }, 0.01, 0.0][index]
                {
                    let (value, is_bad) = (f64::from(random.u8(..100)), index == 1 && random.u8(..10) == 0);
                    let quality = if is_bad { Quality::BAD } else { Quality::GOOD };
                    batch.push(series, Timestamp::from_millis(time).unwrap(), Value::Float(value), quality);
                    _ = if is_bad { all[index].remove(&time) } else { all[index].insert(time, value) };
                }
            }
        }
        store.write(&batch).unwrap();
        if round < 2 {
            store.flush().unwrap();
        }
    }
    for _ in 0..150 {
        let call = Call {
            memory_bytes: *random.choice(&[60_000, 1 << 30]).unwrap(),
            threads: 2,
            ..Call::new(&store)
        };
        let (start, least) = (random.i64(-10..END / 2), random.bool().then(|| random.u8(..100)));
        let end = random.i64(start + 1..END + 10);
        let mut rows = joined(&all, start..end);
        rows.retain(|row| least.is_none_or(|least| row.1[0].is_some_and(|value| value >= least.into())));
        let filter = least.map_or(String::new(), |least| format!("and dense >= {least}"));
        let mut text = format!(
            "select {} from root.d where time >= {start} and time < {end} {filter}",
            NAMES.join(", ")
        );
        if random.bool() {
            let (length, step) = (random.i64(1..200), random.i64(1..100));
            text = text.replace(&NAMES.join(", "), &NAMES.map(|name| format!("sum({name})")).join(", "));
            text += &format!(" group by ([{start}, {end}), {length}ms, {step}ms)");
            rows = windows(&rows, (start..end).step_by(step as usize), length, end);
        }
        if random.bool() {
            text += " order by time desc";
            rows.reverse();
        }
        if let Some(method) = random.choice([None, Some("previous"), Some("linear")]).unwrap() {
            text += &format!(" fill({method})");
            fill(&mut rows, method == "linear");
        }
        if random.bool() {
            let (limit, offset) = (random.usize(1..300), random.usize(..300));
            text += &format!(" limit {limit} offset {offset}");
            rows = rows.into_iter().skip(offset).take(limit).collect();
        }
        let found =
            read_all(&call, &mut execute(&call, &text).unwrap().unwrap(), random.usize(1..3000)).unwrap();
        assert_eq!(found.len(), rows.len(), "{text}");
        for (found, (time, values)) in found.into_iter().zip(rows) {
            let values = values.into_iter().map(|value| value.map_or(Value::Absent, Value::Float));
            assert_eq!(found, (time, values.collect()), "{text}");
        }
    }
}

#[test]
fn a_limit_gives_a_part_of_the_whole_result() {
    let ((_folder, store), mut random) = (open(), fastrand::Rng::with_seed(3));
    let call = Call::new(&store);
    for device in 0..150 {
        let (name, time) = (if device == 140 { "rare" } else { "v" }, random.u8(..9));
        let insert = format!(
            "insert into root.p.d{device:03}(time, {name}) values ({time}, 1), ({}, {device})",
            time + 1
        );
        execute(&call, &insert).unwrap();
    }
    let rows =
        |statement: &str| read_all(&call, &mut execute(&call, statement).unwrap().unwrap(), 7).unwrap();
    for (start, end) in [
        ("select last * from root.p.* where time > 7", ""),
        ("select last * from root.p.* order by timeseries desc", ""),
        ("select * from root.p.* where time > 7", "align by device"),
        ("select * from root.p.* where v > 100 order by device desc", "align by device"),
        ("select * from root.p.* order by time", "align by device"),
        ("select sum(*) from root.p.* where v > 100", "align by device"),
        ("select sum(*) from root.p.* having sum(v) > 100", "align by device"),
        ("select count(*) from root.p.* group by ([0, 4), 2ms)", "align by device"),
    ] {
        let whole = rows(&format!("{start} {end}"));
        assert!(whole.len() > 25, "{start}");
        for (limit, offset) in [(1, 0), (5, 20), (500, 3)] {
            let part = Vec::from_iter(whole.iter().skip(offset).take(limit).cloned());
            assert_eq!(rows(&format!("{start} limit {limit} offset {offset} {end}")), part, "{start}");
        }
    }
}
