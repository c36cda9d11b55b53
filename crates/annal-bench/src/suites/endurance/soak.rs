//! A steady load in real time, under which nothing may keep growing.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use annal_load::{Client, Protocol, Synthetic, Workload, WriteStatistics, in_parallel};
use annal_model::Timestamp;
use annal_testkit::{Annal, folder_bytes};
use anyhow::{Result, ensure};

use super::{MIB, markdown};
use crate::Options;
use crate::server::start_annal;

const SERIES: usize = 20_000;
const CHURN_PERCENT_A_MINUTE: f64 = 20.0;
const FRAME_BYTES: usize = 200_000;
const CAMERA: &str = "root.road.cam1.frame";
const PERIODS: usize = 6;
/// How far the last two periods' peaks may lie above those of the two before.
const FLAT: f64 = 1.15;

#[derive(clap::Args)]
pub struct Args {
    /// How long to run. The retention is a tenth of it
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,
}

/// Memory and disk in MiB, open files, and series.
type Reading = [f64; 4];

pub fn run(&Args { minutes }: &Args, options: &Options) -> Result<String> {
    let (seconds, retention_seconds) = (minutes * 60, minutes * 6);
    let annal =
        start_annal(options, &["--memory", "256MiB", "--retention", &format!("{retention_seconds}s")])?;
    let source =
        Synthetic { series: SERIES, labels: 4, interval: Duration::from_secs(1), ..Default::default() };
    let workload = Workload { churn_percent: CHURN_PERCENT_A_MINUTE, ..Workload::new(source) };
    let (start, statistics) = (Instant::now(), WriteStatistics::default());
    let wait_until = |second| sleep(Duration::from_secs(second).saturating_sub(start.elapsed()));
    let readings = std::thread::scope(|scope| -> Result<Vec<Reading>> {
        let writers = scope.spawn(|| {
            in_parallel(0..workload.shards, |shard| {
                let client = Client::new(annal.url(), None, Duration::from_secs(60));
                let requests = workload.requests(shard, Protocol::V1);
                requests.take_while(|request| request.last.scrape < seconds).try_for_each(|request| {
                    wait_until(request.last.scrape);
                    client.write(&request, &statistics)
                })
            })
        });
        let mut readings = Vec::new();
        for second in 0..seconds {
            wait_until(second);
            use_once(&annal, second, retention_seconds)?;
            let [memory, disk] = [annal.memory_bytes(), folder_bytes(annal.data())].map(|it| it as f64 / MIB);
            let reading = [memory, disk, annal.open_files() as f64, annal.metric("annal_series")];
            if second % 60 == 59 {
                eprintln!("  minute {}: {reading:.0?}", second / 60 + 1);
            }
            readings.push(reading);
        }
        writers.join().expect("no writer panics").map(|_| readings)
    })?;
    for failures in ["annal_background_failures_total", "annal_damage_found_total", "annal_refused_total"] {
        ensure!(annal.metric(failures) == 0.0, "{failures} has risen:\n{}", annal.log());
    }
    Ok(format!(
        "{}\n{} samples with {} retries, {} flushes and {} compactions",
        report(&readings, minutes),
        statistics.samples.load(Relaxed),
        statistics.retries.load(Relaxed),
        annal.metric("annal_flush_duration_seconds_count"),
        annal.metric("annal_compaction_duration_seconds_count"),
    ))
}

/// Stores a frame and reads it back, and asks one of the queries.
fn use_once(annal: &Annal, second: u64, retention_seconds: u64) -> Result<()> {
    let (now, mut frame) = (Timestamp::now().millis() / 1000, vec![0; FRAME_BYTES]);
    fastrand::fill(&mut frame);
    let stored = annal.try_send("PUT", &format!("/api/v1/objects/{CAMERA}"), &[], &frame)?.expect_success();
    let url = stored.json()["url"].as_str().unwrap_or_default().to_owned();
    ensure!(annal.get(&url).body == frame, "{url} has other bytes");
    let range = format!("start={}&end={now}", now - 2 * retention_seconds as i64);
    let query = match second % 5 {
        0 => format!(
            "query_range?query=sum+by(series)(avg_over_time(annal_bench_metric_1[30s]))&step=15&{range}"
        ),
        1 => "query?query=topk(5,annal_bench_metric_2)".to_owned(),
        2 => format!("label/instance/values?{range}"),
        3 => format!("history?match=annal_bench_metric_3&mode=aggregate&fn=Maximum&step=1m&{range}"),
        _ => format!("history?path={CAMERA}"),
    };
    let answer = annal.get(&format!("/api/v1/{query}")).expect_success().json();
    if second % 5 == 4 {
        let oldest: Timestamp =
            answer["series"][0]["samples"][0]["t"].as_str().unwrap_or_default().parse()?;
        ensure!(
            oldest.millis() / 1000 >= now - retention_seconds as i64 - 1,
            "the frame of {oldest} still shows"
        );
    }
    Ok(())
}

fn report(readings: &[Reading], minutes: u64) -> String {
    let peaks = |part: &[Reading]| [0, 1, 2, 3].map(|at| part.iter().map(|it| it[at]).fold(0.0, f64::max));
    let periods: Vec<Reading> = readings.chunks(readings.len() / PERIODS).map(peaks).collect();
    let row = |name: String, [a, b, c, d]: [String; 4]| [name, a, b, c, d];
    let rows = periods.iter().zip(1..).map(|(peaks, period)| {
        row(
            format!("{:.0}", f64::from(period) * minutes as f64 / PERIODS as f64),
            peaks.map(|it| format!("{it:.0}")),
        )
    });
    let [before, last] = [2..4, 4..6].map(|periods_at| peaks(&periods[periods_at]));
    let verdicts = [0, 1, 2, 3].map(|at| {
        let growth = last[at] / before[at];
        format!("{growth:.2}, {}", if growth <= FLAT { "flat" } else { "GROWS" })
    });
    let header = ["Peaks up to minute", "Memory, MiB", "Disk, MiB", "Open files", "Series"];
    markdown(header, rows.chain([row("Last third to middle third".to_owned(), verdicts)]))
}
