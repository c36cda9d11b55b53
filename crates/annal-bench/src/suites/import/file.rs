//! A made-up plant's log as a CSV file: a hundred points, read every second.

use std::io::{BufWriter, Write};
use std::path::Path;

use annal_model::Timestamp;
use annal_testkit::{Process, form};
use anyhow::{Result, ensure};
use tempfile::NamedTempFile;

pub const PREFIX: &str = "root.plant";
const POINTS: usize = 100;
const NANOS_A_SECOND: i64 = 1_000_000_000;
/// The log starts so long ago that even a very large one has ended.
const AGE_SECONDS: i64 = 400 * 86_400;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    Wide,
    Long,
}

pub struct Recording {
    file: NamedTempFile,
    shape: Shape,
    start_second: i64,
    seconds: usize,
}

fn name(point: usize) -> String {
    format!("unit{}_{}", point / 5, ["flow", "level", "pressure", "speed", "temperature"][point % 5])
}

/// A point's decimal places, and its values in units of the last: each wanders around a level of its own.
fn readings(point: usize) -> (u32, impl Iterator<Item = u64>) {
    let mut random = fastrand::Rng::with_seed(point as u64);
    let (places, level) = (random.u32(0..4), random.u64(1_000..100_000));
    let next = move |&value: &u64| Some((value + random.u64(0..41)).saturating_sub(20).min(2 * level));
    (places, std::iter::successors(Some(level), next))
}

impl Recording {
    pub fn write(shape: Shape, bytes: u64) -> Result<Self> {
        let (file, start_second) = (NamedTempFile::new()?, Timestamp::now().0 / NANOS_A_SECOND - AGE_SECONDS);
        let mut points: Vec<_> = (0..POINTS).map(|point| (name(point), readings(point))).collect();
        let names = if shape == Shape::Wide {
            (0..POINTS).map(name).collect()
        } else {
            vec!["tag".into(), "value".into()]
        };
        let (mut out, mut written, mut seconds) = (BufWriter::new(&file), 0, 0);
        writeln!(out, "time,{}", names.join(","))?;
        let mut rows = Vec::new();
        while written < bytes {
            let time = Timestamp((start_second + seconds as i64) * NANOS_A_SECOND).to_string();
            rows.clear();
            for (index, (name, (places, values))) in points.iter_mut().enumerate() {
                match shape {
                    Shape::Wide => rows.extend(time.bytes().filter(|_| index == 0)),
                    Shape::Long => write!(rows, "{time},{name}")?,
                }
                match (values.next().unwrap_or_default(), 10u64.pow(*places)) {
                    (value, 1) => write!(rows, ",{value}")?,
                    (value, scale) => write!(
                        rows,
                        ",{}.{:0places$}",
                        value / scale,
                        value % scale,
                        places = *places as usize
                    )?,
                }
                rows.extend((shape == Shape::Long || index + 1 == POINTS).then_some(b'\n'));
            }
            out.write_all(&rows)?;
            (written, seconds) = (written + rows.len() as u64, seconds + 1);
        }
        out.flush()?;
        drop(out);
        Ok(Self { file, shape, start_second, seconds })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn samples(&self) -> u64 {
        (self.seconds * POINTS) as u64
    }

    pub fn victoria_metrics_format(&self) -> String {
        let columns = match self.shape {
            Shape::Wide => {
                (0..POINTS).map(|point| format!(",{}:metric:{}", point + 2, name(point))).collect()
            }
            Shape::Long => ",2:label:tag,3:metric:plant".to_owned(),
        };
        format!("1:time:rfc3339{columns}")
    }

    /// Compares every time and every bit of every value.
    pub fn verify(&self, annal: &Process) -> Result<()> {
        for point in 0..POINTS {
            let path = format!("{PREFIX}.{}", name(point));
            let query = form(&[("path", &path), ("start", "0"), ("end", "4000000000"), ("format", "csv")]);
            let reply = annal.get(&format!("/api/v1/history?{query}")).expect_success().text();
            let (places, values) = readings(point);
            let sent = (self.start_second..).zip(values).take(self.seconds);
            let sent = sent.map(|(second, value)| {
                Some((Timestamp(second * NANOS_A_SECOND), value as f64 / 10f64.powi(places as i32)))
            });
            let stored = reply.lines().skip(1).map(|row| {
                let (time, rest) = row[path.len() + 1..].split_once(',')?;
                Some((
                    time.parse::<Timestamp>().ok()?,
                    rest.strip_suffix(",Good,,float")?.parse::<f64>().ok()?,
                ))
            });
            ensure!(stored.eq(sent), "{path} is not as it was in the file");
        }
        eprintln!("    verified {} samples bit for bit", self.samples());
        Ok(())
    }
}
