//! How much longer sample writes take while objects arrive at half of the highest rate.

use std::thread;
use std::time::{Duration, Instant};

use annal_model::Labels;
use annal_testkit::remote::{V1_HEADERS, request_v1, snappy};
use annal_testkit::{Data, floats};
use anyhow::Result;

use super::Args;
use super::frames::Frames;
use super::stores::{FIRST_SECOND, Store, succeeded};
use crate::Options;
use crate::table::median;

const FRAME_BYTES: usize = 1_000_000;
const SERIES: usize = 2000;
pub const WRITES: u32 = 600;
const INTERVAL: Duration = Duration::from_millis(5);

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let peak = Frames::new(args.megabytes, FRAME_BYTES).write(&Store::annal(options, &[])?)?;
    let frames = Frames::new((peak / 2.0 * (WRITES * INTERVAL).as_secs_f64()) as usize, FRAME_BYTES);
    let scrapes: Vec<_> = (0..=2 * WRITES).map(scrape).collect();
    let (first, rest) = scrapes.split_at(1);
    let (while_idle, while_loaded) = rest.split_at(WRITES as usize);
    let mut trials = Vec::new();
    for _ in 0..options.repeats.get() {
        let store = Store::annal(options, &[])?;
        rustix::fs::sync();
        slow_write_millis(&store, first)?;
        let idle = slow_write_millis(&store, while_idle)?;
        let _profiler = store.profile(options)?;
        let (rate, loaded) = thread::scope(|scope| {
            let loaded = scope.spawn(|| slow_write_millis(&store, while_loaded));
            (write_at(peak / 2.0, &frames, &store), loaded.join().expect("the writer does not panic"))
        });
        trials.push([idle, loaded?, rate?]);
        frames.read(&store, 1)?;
    }
    let [idle, loaded, rate] = [0, 1, 2]
        .map(|figure| median(trials.iter().map(|it| it[figure]).collect()).expect("there is a repeat"));
    Ok(format!(
        "Writes of {SERIES} samples, 99th percentile: {idle:.2} ms idle, {loaded:.2} ms beside {rate:.0} objects \
         of 1 MB a second (the peak is {peak:.0}): {:.2} times as long (target: at most 2)\n",
        loaded / idle
    ))
}

pub fn scrape(number: u32) -> Vec<u8> {
    let (millis, mut random) =
        (1000 * (FIRST_SECOND as i64 + i64::from(number)), fastrand::Rng::with_seed(number.into()));
    let labels = (0..SERIES).map(|pump| Labels::from([("__name__", "flow"), ("pump", &pump.to_string())]));
    let data: Data = labels.map(|labels| (labels, floats([(millis, random.f64())]))).collect();
    snappy(&request_v1(&data))
}

/// Sends a body each interval, and returns the 99th percentile of the time to their replies.
pub fn slow_write_millis(store: &Store, bodies: &[Vec<u8>]) -> Result<f64> {
    let (client, start, mut times) = (store.connect(), Instant::now(), Vec::new());
    for (number, body) in (0..).zip(bodies) {
        thread::sleep((number * INTERVAL).saturating_sub(start.elapsed()));
        let sent = Instant::now();
        succeeded(client.try_send("POST", "/api/v1/write", V1_HEADERS, body)?)?;
        times.push(sent.elapsed());
    }
    times.sort();
    Ok(times[times.len() * 99 / 100].as_secs_f64() * 1e3)
}

fn write_at(rate: f64, frames: &Frames, store: &Store) -> Result<f64> {
    let start = Instant::now();
    frames.rate(|| {
        let client = store.connect();
        move |frame| {
            thread::sleep(Duration::from_secs_f64(frame as f64 / rate).saturating_sub(start.elapsed()));
            store.put(&client, frame, frames.bytes(frame))
        }
    })
}
