//! Sends a plant's values, and reads them back from annal.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use annal_model::{Timestamp, Value};
use annal_testkit::{Client, form};
use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Plant, Scan};

/// What InfluxDB's manual advises, and five times Telegraf's default.
const VALUES_A_REQUEST: usize = 5000;
const CONNECTIONS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// Line protocol with a line for each value
    Narrow,
    /// Line protocol with a line for each reading of a device
    Wide,
    /// annal's JSON, by path
    Json,
}

pub struct Requests {
    route: String,
    bodies: Vec<Vec<u8>>,
}

impl Requests {
    pub fn send(&self, server: &Client) {
        let next = AtomicUsize::new(0);
        let connection = || {
            let client = Client::new(server.url());
            while let Some(body) = self.bodies.get(next.fetch_add(1, Relaxed)) {
                client.post(&self.route, &[], body).expect_success();
            }
        };
        thread::scope(|scope| (0..CONNECTIONS).for_each(|_| drop(scope.spawn(connection))));
    }
}

fn present(scan: &Scan) -> impl Iterator<Item = (usize, &Value)> {
    scan.values.iter().enumerate().filter_map(|(point, value)| Some((point, value.as_ref()?)))
}

fn spelled(value: &Value, int_suffix: &str) -> String {
    match value {
        Value::Float(value) => format!("{value:?}"),
        Value::Int(value) => format!("{value}{int_suffix}"),
        Value::Bool(value) => value.to_string(),
        other => unreachable!("no plant has {other:?}"),
    }
}

impl Plant {
    pub fn requests(&self, shape: Shape) -> Result<Requests> {
        let mut bodies = Vec::new();
        for scans in self.scans.chunks(VALUES_A_REQUEST / self.devices[0].points.len()) {
            bodies.push(if shape == Shape::Json { self.json(scans)? } else { self.lines(scans, shape)? });
        }
        let route = if shape == Shape::Json {
            "/api/v1/points".to_owned()
        } else {
            format!("/write?db={}", self.name)
        };
        Ok(Requests { route, bodies })
    }

    fn lines(&self, scans: &[Scan], shape: Shape) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        for scan in scans {
            let device = &self.devices[scan.device];
            let fields = present(scan)
                .map(|(point, value)| format!("{}={}", device.points[point], spelled(value, "i")));
            for line in fields.collect::<Vec<_>>().chunks(if shape == Shape::Narrow { 1 } else { usize::MAX })
            {
                writeln!(body, "{},device={} {} {}", self.name, device.name, line.join(","), scan.time.0)?;
            }
        }
        Ok(body)
    }

    /// The samples of each device and point.
    fn by_point<'a>(&self, scans: &'a [Scan]) -> BTreeMap<(usize, usize), Vec<(Timestamp, &'a Value)>> {
        let mut points = BTreeMap::<_, Vec<_>>::new();
        for scan in scans {
            present(scan).for_each(|(point, value)| {
                points.entry((scan.device, point)).or_default().push((scan.time, value))
            });
        }
        points
    }

    fn path(&self, device: usize, point: usize) -> String {
        format!("root.{}.{}.{}", self.name, self.devices[device].name, self.devices[device].points[point])
    }

    fn json(&self, scans: &[Scan]) -> Result<Vec<u8>> {
        let mut body = br#"{"series":["#.to_vec();
        for ((device, point), samples) in self.by_point(scans) {
            let declared = if matches!(samples[0].1, Value::Int(_)) { r#""type":"int","# } else { "" };
            write!(body, r#"{{"path":"{}",{declared}"samples":["#, self.path(device, point))?;
            samples.iter().try_for_each(|(time, value)| {
                write!(body, r#"{{"t":"{time}","v":{}}},"#, spelled(value, ""))
            })?;
            body.pop();
            body.extend(b"]},");
        }
        body.pop();
        body.extend(b"]}");
        Ok(body)
    }

    /// Compares the time, type and bits of every sample in annal's history with what was sent.
    pub fn verify(&self, annal: &Client, shape: Shape) -> Result<()> {
        for ((device, point), sent) in self.by_point(&self.scans) {
            let (name, field) = (&self.devices[device].name, &self.devices[device].points[point]);
            let (parameter, series) = match shape {
                Shape::Json => ("path", self.path(device, point)),
                _ => ("match", format!(r#"{}_{field}{{device="{name}"}}"#, self.name)),
            };
            let query = form(&[(parameter, &series), ("start", "0"), ("end", "2200-01-01T00:00:00Z")]);
            let reply = annal.get(&format!("/api/v1/history?{query}")).expect_success();
            let History { series: [StoredSeries { samples }] } = serde_json::from_slice(&reply.body)?;
            let stored = samples.iter().map(|sample| (sample.t.parse().ok(), sample.value()));
            ensure!(
                stored.eq(sent.iter().map(|&(time, value)| (Some(time), Some(value.clone())))),
                "{series} differs from what was sent"
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct History<'a> {
    #[serde(borrow)]
    series: [StoredSeries<'a>; 1],
}

#[derive(Deserialize)]
struct StoredSeries<'a> {
    #[serde(borrow)]
    samples: Vec<StoredSample<'a>>,
}

#[derive(Deserialize)]
struct StoredSample<'a> {
    t: &'a str,
    v: serde_json::Value,
}

impl StoredSample<'_> {
    fn value(&self) -> Option<Value> {
        let v = &self.v;
        v.as_bool().map(Value::Bool).or(v.as_i64().map(Value::Int)).or(v.as_f64().map(Value::Float))
    }
}
