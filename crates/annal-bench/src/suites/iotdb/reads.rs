//! The same reads of compacted tablets, through tree SQL and through `history`.

use annal_testkit::form;
use anyhow::{Result, ensure};
use serde_json::Value;

use super::client::Session;
use super::tablets::{DOUBLES, START_MILLIS};
use super::{rest_query, take_turns};
use crate::server::Server;
use crate::table::{Better, Figure, Table};
use crate::{Options, meter};

/// SQL may take one and a half times as long.
const TIME: Figure = Figure { name: "ms", decimals: 2, better: Better::Lower, target: 0.67 };
const TURNS: usize = 21;
const DAY_MILLIS: i64 = 86_400_000;

pub fn run(options: &Options) -> Result<Table> {
    eprintln!("reads of {}", DOUBLES.name);
    let (mut server, address) = super::start(options)?;
    DOUBLES.send(&address)?;
    server.compact();
    let Server::Annal(annal) = &mut server else { unreachable!("it was started as one") };
    annal.stop();
    annal.restart();
    let address = annal.iotdb_address();
    page_everything(&server, &address, options)?;
    let day = format!("[{START_MILLIS}, {})", START_MILLIS + DAY_MILLIS);
    let [start, end] = [START_MILLIS, START_MILLIS + DAY_MILLIS].map(|millis| (millis / 1000).to_string());
    let aggregate = |function, step| {
        vec![("mode", "aggregate"), ("fn", function), ("step", step), ("start", &*start), ("end", &*end)]
    };
    let cases = [
        ("raw, 1 series", "select s03 from root.plant.d07".to_owned(), "root.plant.d07.s03", vec![]),
        ("raw, 10 series", "select * from root.plant.d07".to_owned(), "root.plant.d07.*", vec![]),
        (
            "means by minute, 10 series",
            format!("select avg(*) from root.plant.d07 group by ({day}, 1m)"),
            "root.plant.d07.*",
            aggregate("Average", "1m"),
        ),
        (
            "maxima by hour, 1,000 series",
            format!("select max_value(*) from root.plant.* group by ({day}, 1h)"),
            "root.plant.*.*",
            aggregate("Maximum", "1h"),
        ),
        (
            "last, 1,000 series",
            "select last * from root.plant.*".to_owned(),
            "root.plant.*.*",
            vec![("mode", "last")],
        ),
    ];
    let mut table = Table::new("SQL", "history");
    let _profiler =
        options.attach.as_deref().map(|command| meter::Profiler::start(command, server.id())).transpose()?;
    for (name, sql, path, parameters) in cases {
        let url = format!("/api/v1/history?{}", form(&[&[("path", path)], &parameters[..]].concat()));
        let mut history = || {
            server.get(&url).expect_success();
            Ok(())
        };
        if !options.no_verify {
            compare(&rest_query(&server, &sql)?.json(), &server.get(&url).json())?;
        }
        let millis = take_turns(TURNS, [&mut || rest_query(&server, &sql).map(drop), &mut history])?;
        table.add(name, &TIME, &millis, |&millis| millis);
        if name == "raw, 10 series" {
            let mut session = Session::open(&address)?;
            DOUBLES.verify(&mut session, 7)?;
            let millis = take_turns(TURNS, [&mut || session.query(&sql, |_, _| Ok(())), &mut history])?;
            table.add("the same, paged by a session", &TIME, &millis, |&millis| millis);
        }
    }
    Ok(table)
}

/// Shows what a read of any length takes of a server that has done nothing else.
fn page_everything(server: &Server, address: &str, options: &Options) -> Result<()> {
    let (mut session, mut rows) = (Session::open(address)?, 0);
    let count = |count, _: &[u8]| {
        rows += count;
        Ok(())
    };
    let (usage, ()) = meter::measure(server, options, || session.query("select * from root.plant.*", count))?;
    ensure!(rows == DOUBLES.rows, "{rows} rows came of {}", DOUBLES.rows);
    let (elapsed, megabytes) = (usage.elapsed, usage.peak_memory_bytes / 1_000_000);
    eprintln!("    paged through all series as one result in {elapsed:.1?}, with {megabytes} MB at the peak");
    Ok(())
}

/// Both must give the same values in the same order.
fn compare(sql: &Value, history: &Value) -> Result<()> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let is_last = sql["expressions"][0] == "Timeseries";
    let columns = if is_last { vec![sql["values"][1].clone()] } else { items(&sql["values"]) };
    let number = |value: Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let of_sql: Vec<_> = columns.iter().flat_map(items).map(number).collect();
    let samples = items(&history["series"]).into_iter().flat_map(|series| items(&series["samples"]));
    let of_history: Vec<_> = samples.map(|sample| sample["v"].as_f64()).collect();
    ensure!(of_sql.first().is_some_and(Option::is_some) && of_sql == of_history, "SQL and history disagree");
    Ok(())
}
