//! The points that are read, and their loading as line protocol.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use annal_load::in_parallel;
use annal_testkit::Process;
use anyhow::{Result, ensure};
use twox_hash::XxHash3_64;

use crate::server::Product;
use crate::{Options, kept};

pub const DAY: i64 = 86_400;
/// 2025, in Unix seconds.
pub const YEAR: Range<i64> = 1_735_689_600..1_735_689_600 + 365 * DAY;
pub const SENSORS: u64 = 10_000;
/// Of the lone point in the stores of one day and of 30 years.
pub const ARCHIVE_PERIOD: i64 = 10;
const SENSOR_PERIODS: [i64; 8] = [1, 5, 10, 10, 30, 60, 60, 600];
const LINES_A_REQUEST: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// A year of one point at 1 Hz, and the year's last hour of 10,000 at mixed rates.
    Plant,
    OneDay,
    ThirtyYears,
}

/// A daily swing and a slower one, with noise, to two decimals. The lone point is number [`SENSORS`].
pub fn value(point: u64, second: i64) -> f64 {
    let noise = XxHash3_64::oneshot_with_seed(point, &second.to_le_bytes()) % 41;
    let swing = |period: i64| (((second + point as i64 * 997) % period) * 2 - period).abs() * 1500 / period;
    (5000 + swing(DAY) + swing(23 * DAY + 1) + noise as i64) as f64 / 100.0
}

pub fn sensor_seconds(sensor: u64) -> impl Iterator<Item = i64> {
    (YEAR.end - 3600..YEAR.end).step_by(SENSOR_PERIODS[sensor as usize % SENSOR_PERIODS.len()] as usize)
}

impl Data {
    /// When the lone point has samples.
    pub fn seconds(self) -> Range<i64> {
        match self {
            Self::Plant => YEAR,
            Self::OneDay => YEAR.end - DAY..YEAR.end,
            Self::ThirtyYears => YEAR.end - 30 * 365 * DAY..YEAR.end,
        }
    }

    pub fn serve(self, product: Product, root: &Path, options: &Options) -> Result<Process> {
        let name = format!("{}-{self:?}", product.name()).to_lowercase();
        kept::serve_loaded(product, root, &name, options, |server| self.send(product, server))
    }

    fn send(self, product: Product, server: &Process) -> Result<()> {
        let mut route = "/write?precision=s";
        if product == Product::InfluxDb {
            server.post_form("/query", &[("q", "CREATE DATABASE plant")]).expect_success();
            route = "/write?precision=s&db=plant";
        }
        let post = |lines: &[u8]| loop {
            let reply = server.post(route, &[], lines);
            // Both ask for a retry when the machine is too busy.
            if reply.status != 503 && !reply.text().contains("timeout") {
                ensure!(reply.status == 204, "{} refused a write: {}", product.name(), reply.text());
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
        };
        let (period, seconds) = (if self == Self::Plant { 1 } else { ARCHIVE_PERIOD }, self.seconds());
        let span = period * LINES_A_REQUEST as i64;
        in_parallel(0..2, |half| {
            for start in seconds.clone().step_by(span as usize).skip(half).step_by(2) {
                let own = (start..seconds.end.min(start + span)).step_by(period as usize);
                post(&lines("flow,path=root.plant.main", SENSORS, own))?;
            }
            let sensors: Vec<_> = (0..SENSORS).filter(|_| self == Self::Plant).collect();
            sensors.chunks(100).skip(half).step_by(2).try_for_each(|area| {
                let key =
                    |sensor| format!("sensor,path=root.plant.area{}.unit{}", sensor / 100, sensor % 100);
                let each =
                    area.iter().flat_map(|&sensor| lines(&key(sensor), sensor, sensor_seconds(sensor)));
                post(&each.collect::<Vec<_>>())
            })
        })?;
        Ok(())
    }
}

pub fn lines(key: &str, point: u64, seconds: impl Iterator<Item = i64>) -> Vec<u8> {
    let mut out = Vec::new();
    for second in seconds {
        let hundredths = (value(point, second) * 100.0).round() as i64;
        writeln!(out, "{key} pv={}.{:02} {second}", hundredths / 100, hundredths % 100)
            .expect("writing to memory succeeds");
    }
    out
}
