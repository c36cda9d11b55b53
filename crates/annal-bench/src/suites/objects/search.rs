//! Finds one plate among many objects, by their metadata alone.

use std::ops::Range;
use std::time::Instant;

use annal_testkit::form;
use anyhow::{Context, Result, ensure};

use super::stores::{FIRST_SECOND, Kind, Store, attributes, plate, succeeded};
use super::{Args, is_measured};
use crate::Options;
use crate::table::{Better, Figure, Table};

const SERIES: &str = "root.road.cam1.frame";
const REDUCT_ENTRY: &str = "/api/v1/b/road/cam1";
const TIME: Figure = Figure { name: "Milliseconds", decimals: 1, better: Better::Lower, target: 10.0 };
const SEARCHES: usize = 5;
/// Short, because a million real frames fit no benchmark's disk.
const BODY: &str = "the bytes of a very small frame.";
/// The most that ReductStore takes in one request.
const REDUCT_BATCH: u64 = 85;
const ANNAL_BATCH: u64 = 1000;

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut trials = [Vec::new(), Vec::new()];
    let kinds = [(Kind::Annal, ANNAL_BATCH), (Kind::ReductStore, REDUCT_BATCH)];
    for ((kind, batch), millis) in
        kinds.into_iter().zip(&mut trials).filter(|it| is_measured(it.0.0, options))
    {
        let (store, start) = (Store::start(kind, options)?, Instant::now());
        for first in (0..args.plates).step_by(batch as usize) {
            load(&store, first..args.plates.min(first + batch))?;
        }
        store.compact();
        eprintln!("  {} took {} objects in {:.1?}", kind.name(), args.plates, start.elapsed());
        rustix::fs::sync();
        let (_profiler, mut random) = (store.profile(options)?, fastrand::Rng::with_seed(3));
        for _ in 0..SEARCHES * options.repeats.get() {
            let (frame, start) = (random.u64(..args.plates), Instant::now());
            let found = find(&store, &plate(frame))?;
            millis.push(start.elapsed().as_secs_f64() * 1e3);
            ensure!(found == [FIRST_SECOND + frame], "{} found {found:?} for frame {frame}", kind.name());
        }
    }
    let mut table = Table::new("Search", Kind::ReductStore.name());
    table.add(&format!("One plate among {}", args.plates), &TIME, &trials, |&millis| millis);
    Ok(table.to_string())
}

fn load(store: &Store, frames: Range<u64>) -> Result<()> {
    let spelled = |frame, prefix, separator| {
        attributes(frame).map(|(name, value)| format!("{prefix}{name}={value}")).join(separator)
    };
    let reply = if let Store::Annal(_) = store {
        let parts = frames.map(|frame| {
            let name = format!("{SERIES}?time={}&{}", FIRST_SECOND + frame, spelled(frame, "attr.", "&"));
            let disposition = format!("Content-Disposition: form-data; name=\"{name}\"");
            format!("--frame\r\n{disposition}\r\nContent-Type: image/jpeg\r\n\r\n{BODY}\r\n")
        });
        let body: String = parts.chain(["--frame--\r\n".into()]).collect();
        store.post(
            "/api/v1/objects",
            &[("Content-Type", "multipart/form-data; boundary=frame")],
            body.as_bytes(),
        )
    } else {
        let records = Vec::from_iter(frames.map(|frame| {
            let description = format!("{},image/jpeg,{}", BODY.len(), spelled(frame, "", ","));
            (format!("x-reduct-time-{}000000", FIRST_SECOND + frame), description)
        }));
        let headers: Vec<_> = records.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        store.post(&format!("{REDUCT_ENTRY}/batch"), &headers, BODY.repeat(records.len()).as_bytes())
    };
    let reply = succeeded(reply)?;
    ensure!(!reply.headers.keys().any(|name| name.as_str().contains("-error-")), "refused: {reply:?}");
    Ok(())
}

/// The Unix seconds of all the frames with this plate.
fn find(store: &Store, plate: &str) -> Result<Vec<u64>> {
    if let Store::Annal(_) = store {
        let query = form(&[("path", SERIES), ("where", &format!("plate={plate}"))]);
        let reply = succeeded(store.get(&format!("/api/v1/history?{query}")))?.json();
        let samples = reply["series"][0]["samples"].as_array().into_iter().flatten();
        let seconds = samples.map(|sample| {
            let time: annal_model::Timestamp =
                sample["t"].as_str().context("a sample has no time")?.parse()?;
            Ok(time.millis() as u64 / 1000)
        });
        return seconds.collect();
    }
    let query = format!(
        r#"{{"query_type": "QUERY", "only_metadata": true, "when": {{"&plate": {{"$eq": "{plate}"}}}}}}"#
    );
    let headers = [("Content-Type", "application/json")];
    let id =
        succeeded(store.post(&format!("{REDUCT_ENTRY}/q"), &headers, query.as_bytes()))?.json()["id"].take();
    let mut found = Vec::new();
    loop {
        let reply = succeeded(store.try_send("HEAD", &format!("{REDUCT_ENTRY}/batch?q={id}"), &[], &[])?)?;
        for micros in reply.headers.keys().filter_map(|name| name.as_str().strip_prefix("x-reduct-time-")) {
            found.push(micros.parse::<u64>()? / 1_000_000);
        }
        if reply.status == 204 || reply.header("x-reduct-last") == Some("true") {
            return Ok(found);
        }
    }
}
