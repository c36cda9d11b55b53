//! Tablets from four sessions, each answered after its sync. They are made and encoded on the clock.

use std::ops::Range;
use std::thread;

use annal_sql::DataType::{self, Boolean, Double, Float, Int32, Int64};
use anyhow::{Result, ensure};

use super::client::{Session, Tablet};
use crate::table::{Better, Figure, Table};
use crate::{Options, meter};

const RATE: Figure = Figure { name: "M points a second", decimals: 1, better: Better::Higher, target: 1.0 };
const GOAL: f64 = 10.0;
const SESSIONS: usize = 4;
pub const DEVICES: usize = 100;
/// The start of 2024. A row follows each second.
pub const START_MILLIS: i64 = 1_704_067_200_000;

pub struct Load {
    pub name: &'static str,
    /// Repeated across the measurements.
    pub types: &'static [DataType],
    pub measurements: usize,
    pub tablet_rows: usize,
    pub rows: usize,
}

pub const DOUBLES: Load = Load {
    name: "1,000 rows of 10 doubles",
    types: &[Double],
    measurements: 10,
    tablet_rows: 1000,
    rows: 100_000,
};
const LOADS: [Load; 3] = [
    DOUBLES,
    Load { name: "1,000 rows of 10, five types", types: &[Double, Float, Int64, Int32, Boolean], ..DOUBLES },
    Load { name: "100 rows of 100 doubles", measurements: 100, tablet_rows: 100, rows: 10_000, ..DOUBLES },
];

/// In hundredths: a level of its own, a slow ramp, and noise.
fn reading(series: usize, row: usize) -> i32 {
    let seed = ((series as u64) << 32 | row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let noise = (seed ^ seed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 58;
    (series % 1000 * 100 + row / 16 % 512) as i32 + noise as i32
}

fn put_times(out: &mut Vec<u8>, rows: Range<usize>) {
    out.extend(rows.flat_map(|row| (START_MILLIS + 1000 * row as i64).to_be_bytes()));
}

impl Load {
    fn columns(&self) -> Vec<(String, DataType)> {
        (0..self.measurements)
            .zip(self.types.iter().cycle())
            .map(|(index, &it)| (format!("s{index:02}"), it))
            .collect()
    }

    fn put_column(&self, out: &mut Vec<u8>, device: usize, column: usize, rows: Range<usize>) {
        let readings = rows.map(|row| reading(device * self.measurements + column, row));
        match self.types[column % self.types.len()] {
            Boolean => out.extend(readings.map(|it| (it & 1) as u8)),
            Int32 => out.extend(readings.flat_map(i32::to_be_bytes)),
            Int64 => out.extend(readings.flat_map(|it| i64::from(it).to_be_bytes())),
            Float => out.extend(readings.flat_map(|it| (it as f32 / 100.0).to_be_bytes())),
            _ => out.extend(readings.flat_map(|it| (f64::from(it) / 100.0).to_be_bytes())),
        }
    }

    pub fn send(&self, address: &str) -> Result<()> {
        let send_share = |share: usize| {
            let (mut session, columns) = (Session::open(address)?, self.columns());
            for first in (0..self.rows).step_by(self.tablet_rows) {
                for device in (share..DEVICES).step_by(SESSIONS) {
                    let rows = first..first + self.tablet_rows;
                    let (mut times, mut values) =
                        (Vec::new(), Vec::with_capacity(8 * rows.len() * columns.len()));
                    put_times(&mut times, rows.clone());
                    (0..columns.len())
                        .for_each(|column| self.put_column(&mut values, device, column, rows.clone()));
                    session.insert(Tablet {
                        device: &format!("root.plant.d{device:02}"),
                        columns: &columns,
                        times,
                        values,
                    })?;
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            let senders: Vec<_> = (0..SESSIONS).map(|share| scope.spawn(move || send_share(share))).collect();
            senders.into_iter().try_for_each(|sender| sender.join().expect("a sender does not panic"))
        })
    }

    /// Reads a device back, and compares every byte.
    pub fn verify(&self, session: &mut Session, device: usize) -> Result<()> {
        let (mut read, mut expected, mut column_bytes) = (0, Vec::new(), Vec::new());
        session.query(&format!("select * from root.plant.d{device:02}"), |count, block| {
            let rows = read..read + count;
            expected.clear();
            expected.push(0);
            put_times(&mut expected, rows.clone());
            for (column, &data_type) in (0..self.measurements).zip(self.types.iter().cycle()) {
                column_bytes.clear();
                self.put_column(&mut column_bytes, device, column, rows.clone());
                if data_type == Boolean {
                    let pack =
                        |bits: &[u8]| bits.iter().zip(0..).map(|(bit, place)| bit << (7 - place)).sum::<u8>();
                    column_bytes = column_bytes.chunks(8).map(pack).collect();
                }
                expected.push(0);
                expected.extend_from_slice(&column_bytes);
            }
            read += count;
            ensure!(block == expected, "the rows {rows:?} of device {device} differ from those sent");
            Ok(())
        })?;
        ensure!(read == self.rows, "device {device} has {read} rows of {}", self.rows);
        Ok(())
    }
}

pub fn run(options: &Options) -> Result<Table> {
    let mut table = Table::new("Tablets", "Goal");
    for load in &LOADS {
        eprintln!("tablets of {}", load.name);
        let (points, mut rates) = ((DEVICES * load.measurements * load.rows) as f64, Vec::new());
        for _ in 0..options.repeats.get() {
            let (server, address) = super::start(options)?;
            let (usage, ()) =
                meter::measure(&server, options, || load.send(&address).map(|()| server.flush()))?;
            let (nanos, megabytes) =
                (usage.cpu.as_nanos() as f64 / points, usage.peak_memory_bytes / 1_000_000);
            eprintln!("    {nanos:.1} ns of the server's CPU a point, {megabytes} MB at the peak");
            rates.push(points / usage.elapsed.as_secs_f64() / 1e6);
            if !options.no_verify {
                let mut session = Session::open(&address)?;
                (0..DEVICES).try_for_each(|device| load.verify(&mut session, device))?;
                eprintln!("    verified {points} points bit for bit");
            }
        }
        table.add(load.name, &RATE, &[rates, vec![GOAL]], |&rate| rate);
    }
    Ok(table)
}
