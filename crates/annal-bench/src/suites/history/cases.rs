//! Each read in the three languages, and the answer that the generator says is right.

use annal_model::Timestamp;
use annal_testkit::form;
use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;

use super::data::{DAY, SENSORS, YEAR, sensor_seconds, value};
use crate::server::Product;

pub const FLOW: &str = "root.plant.main.flow_pv";
const PIXELS: i64 = 800;
const PIXEL: i64 = (YEAR.end - YEAR.start) / PIXELS;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Case {
    /// Each day's, over a year
    Maximum,
    /// Each day's, over a year
    Average,
    /// Each day's, over a year
    TimeAverage,
    /// A year in 800 pixels
    Plot,
    /// The last values of 10,000 points
    Last,
    /// A day's 86,400 samples
    RawDay,
    /// The value at one time, with 30 years stored against one day
    AtTime,
}

/// A range of seconds. The raw read takes another day at each turn.
fn range(case: Case, turn: i64) -> (i64, i64) {
    let day = YEAR.start + (turn * 37 + 11) % 365 * DAY;
    if case == Case::RawDay { (day, day + DAY) } else { (YEAR.start, YEAR.end) }
}

impl Case {
    /// How many times faster than the faster peer annal should be.
    pub fn target(self) -> f64 {
        if matches!(self, Self::Last | Self::RawDay) { 2.0 } else { 10.0 }
    }

    pub fn url(self, product: Product, turn: i64) -> String {
        let (start, end) = range(self, turn);
        match product {
            Product::Annal => {
                let (path, mode) = match self {
                    Self::Plot => (FLOW, format!("plot&pixels={PIXELS}")),
                    Self::Last => ("root.plant.*.*.sensor_pv", "last".into()),
                    Self::RawDay => (FLOW, "raw".into()),
                    _ => (FLOW, format!("aggregate&fn={self:?}&step=1d")),
                };
                format!("/api/v1/history?path={path}&start={start}&end={end}&mode={mode}")
            }
            Product::InfluxDb => {
                let (within, daily) =
                    (format!("FROM flow WHERE time >= {start}s AND time < {end}s"), "time(1d)");
                let query = match self {
                    Self::Maximum => format!("SELECT max(pv) {within} GROUP BY {daily}"),
                    Self::Average => format!("SELECT mean(pv) {within} GROUP BY {daily}"),
                    Self::TimeAverage => format!("SELECT integral(pv, 1d) {within} GROUP BY {daily}"),
                    Self::Plot => format!(
                        "SELECT max(pv), min(pv) {within} GROUP BY time({PIXEL}s, {}s)",
                        start % PIXEL
                    ),
                    Self::Last => "SELECT last(pv) FROM sensor GROUP BY *".into(),
                    _ => format!("SELECT pv {within}"),
                };
                format!("/query?{}", form(&[("db", "plant"), ("epoch", "s"), ("q", &query)]))
            }
            _ => {
                // A window of PromQL ends with its last second.
                let over_year = |query: &str, step: i64| {
                    let query = form(&[("query", query)]);
                    format!(
                        "/api/v1/query_range?{query}&start={}&end={}&step={step}&nocache=1",
                        start + step - 1,
                        end - 1
                    )
                };
                match self {
                    Self::Maximum => over_year("max_over_time(flow_pv[1d])", DAY),
                    Self::Average => over_year("avg_over_time(flow_pv[1d])", DAY),
                    Self::TimeAverage => over_year("integrate(flow_pv[1d]) / 86400", DAY),
                    Self::Plot => over_year(&format!("rollup(flow_pv[{PIXEL}s])"), PIXEL),
                    Self::Last => format!(
                        "/api/v1/query?query=last_over_time(sensor_pv%5B10m%5D)&time={}&nocache=1",
                        end - 1
                    ),
                    _ => format!("/api/v1/export?match%5B%5D=flow_pv&start={start}&end={}", end - 1),
                }
            }
        }
    }

    /// For a plot, each pixel's maximum; for the last values, in ascending order.
    pub fn expected(self, turn: i64) -> Vec<f64> {
        let (start, end) = range(self, turn);
        let each =
            |step: i64, fold: &dyn Fn(i64) -> f64| (start..end).step_by(step as usize).map(fold).collect();
        let flow = |from: i64, seconds: i64| (from..from + seconds).map(|second| value(SENSORS, second));
        match self {
            Self::Maximum => each(DAY, &|day| flow(day, DAY).fold(0.0, f64::max)),
            // At 1 Hz they differ by half a sample at each end, which is within the tolerance.
            Self::Average | Self::TimeAverage => each(DAY, &|day| flow(day, DAY).sum::<f64>() / DAY as f64),
            Self::Plot => each(PIXEL, &|pixel| flow(pixel, PIXEL).fold(0.0, f64::max)),
            Self::Last => {
                sorted((0..SENSORS).filter_map(|it| Some(value(it, sensor_seconds(it).last()?))).collect())
            }
            _ => flow(start, DAY).collect(),
        }
    }

    pub fn check(self, product: Product, reply: &[u8], expected: &[f64]) -> Result<()> {
        let mut found = self.values(product, reply).context("the reply has another shape")?;
        if self == Self::Last {
            found = sorted(found);
        }
        ensure!(found.len() == expected.len(), "there are {} values, not {}", found.len(), expected.len());
        let tolerance = if self == Self::TimeAverage { 2e-3 } else { 1e-8 };
        let wrong =
            found.iter().zip(expected).find(|(found, expected)| (*found - *expected).abs() > tolerance);
        ensure!(wrong.is_none(), "a value and the right one are {wrong:?}");
        Ok(())
    }

    fn values(self, product: Product, reply: &[u8]) -> Option<Vec<f64>> {
        let documents = serde_json::Deserializer::from_slice(reply).into_iter::<Json>();
        let documents: Vec<Json> = documents.collect::<Result<_, _>>().ok()?;
        let (first, number) =
            (documents.first()?, |it: &Json| it.as_f64().or_else(|| it.as_str()?.parse().ok()));
        match product {
            Product::Annal if self == Self::Plot => {
                let mut highest = vec![0.0f64; PIXELS as usize];
                for sample in items(&first["series"][0]["samples"]) {
                    let time: Timestamp = sample["t"].as_str()?.parse().ok()?;
                    let pixel = highest.get_mut(((time.millis() / 1000 - YEAR.start) / PIXEL) as usize)?;
                    *pixel = pixel.max(number(&sample["v"])?);
                }
                Some(highest)
            }
            Product::Annal => items(&first["series"])
                .flat_map(|it| items(&it["samples"]))
                .map(|it| number(&it["v"]))
                .collect(),
            Product::InfluxDb => items(&first["results"][0]["series"])
                .flat_map(|it| items(&it["values"]))
                .map(|it| number(&it[1]))
                .collect(),
            _ if self == Self::RawDay => {
                documents.iter().flat_map(|it| items(&it["values"])).map(number).collect()
            }
            _ if self == Self::Last => {
                items(&first["data"]["result"]).map(|it| number(&it["value"][1])).collect()
            }
            _ => items(&first["data"]["result"])
                .filter(|it| self != Self::Plot || it["metric"]["rollup"] == "max")
                .flat_map(|it| items(&it["values"]))
                .map(|it| number(&it[1]))
                .collect(),
        }
    }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}
