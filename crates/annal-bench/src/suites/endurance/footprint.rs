//! A plant on a small machine. Its hours are sent as fast as they are taken, which leaves flushes and compactions
//! less time than a real day would.

use std::fmt::Write;
use std::time::Instant;

use annal_model::Timestamp;
use anyhow::{Context, Result, ensure};

use super::{MIB, markdown};
use crate::Options;
use crate::server::start_annal;

const POINTS: u64 = 10_000;
const MEMORY_MIB: u64 = 128;

#[derive(clap::Args)]
pub struct Args {
    /// How many minutes of samples to send
    #[arg(long, default_value = "180")]
    minutes: u64,
}

fn path(point: u64) -> String {
    format!("root.plant.unit{}.tag{}", point / 100, point % 100)
}

/// Every point changes at nearly every sample, by noise of a byte.
fn hundredths(point: u64, second: u64) -> u64 {
    point * 10 + second / 60 + fastrand::Rng::with_seed(point << 32 | second).u64(..256)
}

pub fn run(&Args { minutes }: &Args, options: &Options) -> Result<String> {
    let annal = start_annal(options, &["--memory", &format!("{MEMORY_MIB}MiB")])?;
    let (seconds, began) = (minutes * 60, Instant::now());
    let first = Timestamp::now().millis() as u64 / 1000 - seconds;
    let openings: Vec<_> =
        (0..POINTS).map(|it| format!(r#"{{"path":"{}","samples":[{{"t":"#, path(it))).collect();
    let history = |query: String| annal.get(&format!("/api/v1/history?{query}")).expect_success();
    let mut body = String::new();
    for second in 0..seconds {
        let (now, time) = (first + second, format!(r#"{},"v":"#, first + second));
        r#"{"series":["#.clone_into(&mut body);
        for (opening, point) in openings.iter().zip(0..) {
            body.extend([opening.as_str(), &time]);
            write!(body, "{}e-2}}]}},", hundredths(point, second))?;
        }
        body.replace_range(body.len() - 1.., "]}");
        annal.post("/api/v1/points", &[], body.as_bytes()).expect_success();
        if second % 60 == 59 {
            history("path=root.plant.**&mode=last".to_owned());
            history(format!("path=root.plant.unit{}.*&mode=plot&start={first}&end={now}", second / 60 % 100));
        }
    }
    let [flushes, compactions] =
        ["flush", "compaction"].map(|work| annal.metric(&format!("annal_{work}_duration_seconds_count")));
    annal.compact();
    let (elapsed, end) = (began.elapsed(), first + seconds);
    let sums = history(format!("path=root.plant.**&mode=aggregate&fn=Sum&start={first}&end={end}")).json();
    let sums = sums["series"].as_array().context("the reply has no series")?;
    for point in 0..POINTS {
        let place = sums.binary_search_by_key(&Some(&*path(point)), |it| it["path"].as_str());
        let sum = place.ok().and_then(|place| sums[place]["samples"][0]["v"].as_f64());
        let expected: u64 = (0..seconds).map(|second| hundredths(point, second)).sum();
        ensure!(
            sum.map(|sum| (sum * 100.0).round() as u64) == Some(expected),
            "{} sums to {sum:?}",
            path(point)
        );
    }
    let peak = annal.peak_memory_bytes() as f64 / MIB;
    let row = [
        (seconds * POINTS).to_string(),
        format!("{:.0}", elapsed.as_secs_f64()),
        flushes.to_string(),
        compactions.to_string(),
        format!("{peak:.0}"),
        if peak <= MEMORY_MIB as f64 { "yes" } else { "NO" }.to_owned(),
    ];
    Ok(markdown(["Samples", "Seconds", "Flushes", "Compactions", "Peak resident, MiB", "Within 128"], [row]))
}
