//! The rate at which threads add latencies to one histogram.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use annal_histogram::Histogram;
use annal_load::in_parallel;
use anyhow::{Result, ensure};

use crate::Options;
use crate::table::{Better, Figure, Table};

/// Few enough to stay in the cache, and too many for a branch predictor to learn.
const VALUES: usize = 1 << 15;
const PASSES: usize = 300;
const ADDS_A_THREAD: u64 = (VALUES * PASSES) as u64;
const TRIALS_A_REPEAT: usize = 9;

const RATE: Figure = Figure { name: "M adds a second", decimals: 0, better: Better::Higher, target: 1.0 };

pub fn run(options: &Options) -> Result<Table> {
    // From a microsecond to a second, evenly on a logarithmic scale.
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<_> = (0..VALUES).map(|_| 10_f64.powf(3.0 + 6.0 * random.f64()) as u64).collect();
    let mut table = Table::new("Histogram", "Peer");
    for (threads, case) in [(1, "1 thread"), (2, "2 threads")] {
        let [mut annal, mut rocksdb, mut hdr] = [const { Vec::new() }; 3];
        let mut kept = Vec::new();
        for _ in 0..TRIALS_A_REPEAT * options.repeats.get() {
            annal.push(annal_rate(&values, threads)?);
            hdr.push(hdr_rate(&values, threads)?);
            let shared = SharedBuckets::new();
            rocksdb.push(rate(&values, vec![&shared; threads], |shared, value| shared.add(value))?);
            kept.push(shared.count.into_inner() as f64 / (threads as u64 * ADDS_A_THREAD) as f64);
        }
        let kept_percent = 100.0 * kept.iter().sum::<f64>() / kept.len() as f64;
        eprintln!("histogram, {case}: RocksDB's method counted {kept_percent:.0}% of the values");
        let twice = Figure { target: 2.0, ..RATE };
        table.add(&format!("{case}, RocksDB's method"), &twice, &[annal.clone(), rocksdb], |&rate| rate);
        table.add(&format!("{case}, hdrhistogram"), &RATE, &[annal, hdr], |&rate| rate);
    }
    Ok(table)
}

fn annal_rate(values: &[u64], threads: usize) -> Result<f64> {
    let histogram = Histogram::new();
    let rate = rate(values, vec![&histogram; threads], |histogram, value| histogram.add(value))?;
    ensure!(histogram.snapshot().count() == threads as u64 * ADDS_A_THREAD, "annal lost updates");
    Ok(rate)
}

/// A recorder for each thread, with the same 1% precision over the same range.
fn hdr_rate(values: &[u64], threads: usize) -> Result<f64> {
    let mut histogram = hdrhistogram::Histogram::<u64>::new_with_max(u64::MAX, 2)?.into_sync();
    let recorders = (0..threads).map(|_| histogram.recorder()).collect();
    let rate = rate(values, recorders, |recorder, value| recorder.record(value).expect("any value fits"))?;
    histogram.refresh();
    ensure!(histogram.len() == threads as u64 * ADDS_A_THREAD, "hdrhistogram lost updates");
    Ok(rate)
}

/// Millions of adds a second in all, with a thread for each handle.
fn rate<Handle: Send>(
    values: &[u64],
    handles: Vec<Handle>,
    add: impl Fn(&mut Handle, u64) + Sync,
) -> Result<f64> {
    let (threads, ready) = (handles.len(), Barrier::new(handles.len()));
    let times = in_parallel(handles, |mut handle| {
        ready.wait();
        let start = Instant::now();
        for _ in 0..PASSES {
            for &value in values {
                // Real calls lie far apart, so nothing may stay in registers from one to the next.
                add(black_box(&mut handle), value);
            }
        }
        Ok(start.elapsed())
    })?;
    let slowest = times.into_iter().max().unwrap_or_default();
    Ok((threads as u64 * ADDS_A_THREAD) as f64 / slowest.as_secs_f64() / 1e6)
}

/// RocksDB's method: a binary search of 109 bounds that grow by half, and counters that all threads load
/// and store without a locked instruction, losing some updates.
struct SharedBuckets {
    bounds: [u64; 109],
    buckets: [AtomicU64; 109],
    min: AtomicU64,
    max: AtomicU64,
    count: AtomicU64,
    sum: AtomicU64,
    sum_of_squares: AtomicU64,
}

impl SharedBuckets {
    fn new() -> Self {
        Self {
            bounds: std::array::from_fn(|index| (2.0 * 1.5_f64.powi(index as i32 - 1)) as u64),
            buckets: [const { AtomicU64::new(0) }; _],
            min: AtomicU64::new(u64::MAX),
            max: AtomicU64::new(0),
            count: AtomicU64::new(0),
            sum: AtomicU64::new(0),
            sum_of_squares: AtomicU64::new(0),
        }
    }

    fn add(&self, value: u64) {
        let raise = |counter: &AtomicU64, by| counter.store(counter.load(Relaxed).wrapping_add(by), Relaxed);
        let index = self.bounds.partition_point(|&bound| bound < value).min(self.bounds.len() - 1);
        raise(&self.buckets[index], 1);
        if value < self.min.load(Relaxed) {
            self.min.store(value, Relaxed);
        }
        if value > self.max.load(Relaxed) {
            self.max.store(value, Relaxed);
        }
        raise(&self.count, 1);
        raise(&self.sum, value);
        raise(&self.sum_of_squares, value.wrapping_mul(value));
    }
}
