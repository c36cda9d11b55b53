//! The sensor values of real plants, without their labels, counters and corrected copies. Times are taken as UTC.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use annal_model::{Timestamp, Value};
use anyhow::{Context, Error, Result};
use chrono::NaiveDateTime;

use super::{Device, Plant, Scan};

pub struct RecordedSet {
    /// Its folder.
    pub name: &'static str,
    delimiter: u8,
    time_format: &'static str,
    /// The rows before the names of the columns, and between those and the data.
    other_rows: [usize; 2],
    /// Whether its files are stretches of time of one device, or each a device.
    is_one_device: bool,
}

pub const RECORDED_SETS: [RecordedSet; 5] = [
    RecordedSet {
        name: "skab",
        delimiter: b';',
        time_format: "%F %T",
        other_rows: [0, 0],
        is_one_device: true,
    },
    RecordedSet {
        name: "ett",
        delimiter: b',',
        time_format: "%F %T",
        other_rows: [0, 0],
        is_one_device: false,
    },
    RecordedSet {
        name: "river",
        delimiter: b',',
        time_format: "%F %R",
        other_rows: [0, 0],
        is_one_device: false,
    },
    RecordedSet {
        name: "wastewater",
        delimiter: b'\t',
        time_format: "%d-%m-%y %R",
        other_rows: [0, 0],
        is_one_device: true,
    },
    RecordedSet {
        name: "solar",
        delimiter: b',',
        time_format: "%m/%d/%Y %R",
        other_rows: [1, 2],
        is_one_device: true,
    },
];

fn is_sensor(column: &str) -> bool {
    !["anomaly", "changepoint", "RECORD"].contains(&column)
        && !column.ends_with("_cor")
        && !column.ends_with("_qual")
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path).with_context(|| path.display().to_string())? {
        found.extend(files(&entry?.path())?);
    }
    found.sort();
    Ok(found)
}

impl RecordedSet {
    /// Where two files of a device have a row at one time, the later file's is kept.
    pub fn read(&self, folder: &Path) -> Result<Plant> {
        let (mut devices, mut scans) = (Vec::new(), BTreeMap::new());
        for path in files(&folder.join(self.name))? {
            let file = BufReader::new(File::open(&path)?);
            let text: Box<dyn Read> = match path.extension() {
                Some(extension) if extension == "xz" => Box::new(lzma_rust2::XzReader::new(file, true)),
                _ => Box::new(file),
            };
            let table =
                csv::ReaderBuilder::new().delimiter(self.delimiter).has_headers(false).from_reader(text);
            let mut rows = table.into_records().skip(self.other_rows[0]);
            let names = rows.next().context("a recording is empty")??;
            let columns: Vec<_> = (1..names.len()).filter(|&column| is_sensor(&names[column])).collect();
            if devices.is_empty() || !self.is_one_device {
                let points = columns.iter().map(|&column| names[column].replace(' ', "_")).collect();
                devices.push(Device { name: format!("unit{}", devices.len()), points });
            }
            for row in rows.skip(self.other_rows[1]) {
                let (row, device) = (row?, devices.len() - 1);
                let time = NaiveDateTime::parse_from_str(&row[0], self.time_format).map_err(Error::msg)?;
                let time = Timestamp(time.and_utc().timestamp_nanos_opt().context("a time is out of range")?);
                let values =
                    columns.iter().map(|&column| row[column].parse().ok().map(Value::Float)).collect();
                scans.insert((time, device), Scan { device, time, values });
            }
        }
        Ok(Plant { name: self.name, devices, scans: scans.into_values().collect() })
    }
}
