//! A reader's cold read of one point's day, and its warm queries beside the same on its writer.

use std::fmt::Write;
use std::time::Instant;

use annal_load::{Protocol, Workload, in_parallel};
use annal_testkit::answers::difference;
use annal_testkit::corpus::INTERVAL_MS;
use annal_testkit::{Annal, Client, Minio};
use anyhow::{Context, Result, ensure};

use super::{Args, node, writer};
use crate::Options;
use crate::fleet::{Fleet, Recording, recent_start_ms};
use crate::prepared::Prepared;
use crate::suites::history::data::{DAY, YEAR, lines, value};
use crate::suites::query::cases::{self, Window};
use crate::table::median;

const DAYS: i64 = 3;
const COLD_READS: u64 = 5;
const TURNS: usize = 15;
/// The query suite's cases that are asked, from the heaviest kind to the lightest.
const PROMQL: [&str; 6] =
    ["instant-count", "join", "cpu-by-mode", "dashboard", "series-of-host", "label-names"];
const FRAME: &str = "/api/v1/objects/root.cam.frame?time=1";

/// Requests that are timed together, each with its PromQL if it has any.
type Case = (&'static str, Vec<(String, String)>);

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let minio = Minio::start();
    let writer = writer(&minio, options);
    in_parallel(0..args.points, |point| {
        let (client, key) = (Client::new(writer.url()), format!("p{point},path=root.plant"));
        for start in (0..DAYS).map(|day| YEAR.start + day * DAY) {
            let body = lines(&key, point, start..start + DAY);
            while client.try_send("POST", "/write?precision=s", &[], &body)?.status == 503 {}
        }
        Ok(())
    })?;
    let start_ms = recent_start_ms(args.scrapes);
    let fleet = Fleet { recording: Recording::read(&options.recording)?, hosts: args.hosts, start_ms };
    Prepared::new(&Workload::new(fleet), args.scrapes, Protocol::V1)?.send(&writer)?;
    writer.try_send("PUT", FRAME, &[], &crate::cameras::frame())?.expect_success();
    writer.compact();

    let mut table = cold(&minio, args, options)?;
    let window =
        Window { start: start_ms / 1000, end: (start_ms + args.scrapes as i64 * INTERVAL_MS) / 1000 };
    let (reader, started) = start_reader(&minio, options);
    writeln!(table, "\nA reader of {} series is ready in {started:.2} s.\n", reader.metric("annal_series"))?;
    table += "| Warm read | Writer, ms | Reader, ms | Times as long | Target |\n|---|---|---|---|---|\n";
    for (name, asks) in warm_cases(window)? {
        let [local, far] = compare(&asks, [&writer, &reader]).with_context(|| name)?;
        writeln!(table, "| {name} | {local:.2} | {far:.2} | {:.2} | 1.5 |", far / local)?;
    }
    Ok(table)
}

/// With the seconds that it took.
fn start_reader(minio: &Minio, options: &Options) -> (Annal, f64) {
    let start = Instant::now();
    (node(minio, options, "--reader"), start.elapsed().as_secs_f64())
}

fn history(points: &str, days: std::ops::Range<i64>, mode: &str) -> String {
    let [start, end] = [days.start, days.end].map(|day| YEAR.start + day * DAY);
    format!("/api/v1/history?path=root.plant.{points}&start={start}&end={end}&mode={mode}")
}

fn cold(minio: &Minio, args: &Args, options: &Options) -> Result<String> {
    let mut table =
        String::from("| Cold read of a day | Requests | Target | KB fetched | ms |\n|---|---|---|---|---|\n");
    for point in (0..COLD_READS).map(|read| read * args.points / COLD_READS) {
        let (reader, _) = start_reader(minio, options);
        let meters = || ["annal_s3_read_requests_total", "annal_s3_cache_bytes"].map(|it| reader.metric(it));
        let (before, start) = (meters(), Instant::now());
        let reply = reader.get(&history(&format!("p{point}_pv"), 1..2, "raw")).expect_success();
        let (millis, after, json) = (start.elapsed().as_secs_f64() * 1e3, meters(), reply.json());
        let found = json["series"][0]["samples"].as_array().into_iter().flatten().map(|it| it["v"].as_f64());
        let sent = (DAY..2 * DAY).map(|second| Some(value(point, YEAR.start + second)));
        ensure!(found.eq(sent), "point {point} differs from what was sent");
        let [requests, bytes] = [0, 1].map(|meter| after[meter] - before[meter]);
        writeln!(table, "| point {point} | {requests} | 4 | {:.0} | {millis:.1} |", bytes / 1e3)?;
    }
    Ok(table)
}

fn warm_cases(window: Window) -> Result<Vec<Case>> {
    let promql = cases::all(crate::suites::query::DASHBOARD.as_ref())?;
    let promql = promql.into_iter().filter(|case| PROMQL.contains(&case.name)).map(|case| {
        (case.name, case.asks.iter().map(|ask| (ask.url(window), ask.expression().to_owned())).collect())
    });
    let native = [
        ("A raw day", history("p0_pv", 1..2, "raw")),
        ("Each hour's average of all points", history("*", 0..DAYS, "aggregate&fn=Average&step=1h")),
        ("Three days in 800 pixels", history("p0_pv", 0..DAYS, "plot&pixels=800")),
        ("An object of 1 MB", FRAME.to_owned()),
    ];
    Ok(promql.chain(native.map(|(name, url)| (name, vec![(url, String::new())]))).collect())
}

/// The median milliseconds of each. They take turns, after one that warms them and in which their answers must agree.
fn compare(asks: &[(String, String)], servers: [&Client; 2]) -> Result<[f64; 2]> {
    for (url, expression) in asks {
        let [local, far] = servers.map(|server| server.get(url).expect_success());
        let is_alike = local.body == far.body
            || (!expression.is_empty() && difference(expression, &local.text(), &far.text()).is_none());
        ensure!(is_alike, "the answers to {url} differ");
    }
    let time = |server: &Client| {
        let start = Instant::now();
        asks.iter().for_each(|(url, _)| _ = server.get(url).expect_success());
        start.elapsed().as_secs_f64() * 1e3
    };
    let turns = Vec::from_iter((0..TURNS).map(|_| servers.map(time)));
    Ok([0, 1].map(|side| median(turns.iter().map(|turn| turn[side]).collect()).expect("there were turns")))
}
