//! A label that is new in every sample, beside series that must go on.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{MIB, markdown};
use crate::Options;
use crate::server::start_annal;

const STEADY: usize = 5000;
const NEW_A_REQUEST: usize = 20_000;
const REPORTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// How many requests to send, each with 20,000 new series
    #[arg(long, default_value = "1000")]
    requests: usize,
}

pub fn run(&Args { requests }: &Args, options: &Options) -> Result<String> {
    let (annal, mut rows, mut slowest) = (start_annal(options, &["--memory", "128MiB"])?, Vec::new(), 0f64);
    for round in 0..requests {
        let new = (0..NEW_A_REQUEST).map(|_| format!("http,user={:x} hits=1 {round}\n", fastrand::u128(..)));
        let steady = (0..STEADY).map(|it| format!("pump,number={it} flow=1 {round}\n"));
        let (body, start) = (String::from_iter(steady.chain(new)), Instant::now());
        let reply = annal.post("/write?precision=s", &[], body.as_bytes());
        slowest = slowest.max(start.elapsed().as_secs_f64());
        ensure!(reply.status == 204 || reply.text().contains("active series"), "{}", reply.text());
        if (round + 1) % requests.div_ceil(REPORTS) == 0 {
            let [series, refused] =
                ["annal_series", "annal_refused_total"].map(|name| annal.metric(name).to_string());
            let peak = format!("{:.0}", annal.peak_memory_bytes() as f64 / MIB);
            rows.push([
                ((round + 1) * NEW_A_REQUEST).to_string(),
                series,
                refused,
                peak,
                format!("{slowest:.2}"),
            ]);
        }
    }
    let query = format!("/api/v1/query?query=sum(count_over_time(pump_flow[1y]))&time={requests}");
    let stored = annal.get(&query).expect_success().json()["data"]["result"][0]["value"][1].take();
    ensure!(
        stored.as_str() == Some(&(STEADY * requests).to_string()),
        "the steady series have {stored} samples"
    );
    Ok(markdown(
        ["New series sent", "Series stored", "Refused", "Peak resident, MiB", "Slowest request, s"],
        rows,
    ))
}
