//! The histogram against a sorted list of the same values.

use std::sync::{Barrier, LazyLock};
use std::thread;

use annal_histogram::{Histogram, Schema, Snapshot};

fn snapshot_of(values: &[u64]) -> Snapshot {
    let histogram = Histogram::new();
    values.iter().for_each(|&value| histogram.add(value));
    histogram.snapshot()
}

fn random_values(seed: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    let least_shift = random.u32(..64);
    (0..random.usize(1..2000)).map(|_| random.u64(..) >> random.u32(least_shift..64)).collect()
}

#[test]
fn statistics_match_the_sorted_values() {
    for seed in 0..200 {
        let mut values = random_values(seed);
        let snapshot = snapshot_of(&values);
        values.sort_unstable();
        let sum: u128 = values.iter().copied().map(u128::from).sum();
        assert_eq!((snapshot.count(), snapshot.sum()), (values.len() as u64, sum), "seed {seed}");
        assert_eq!((snapshot.min(), snapshot.max()), (values.first().copied(), values.last().copied()));

        let mean = sum as f64 / values.len() as f64;
        let squares: f64 = values.iter().map(|&value| (value as f64 - mean).powi(2)).sum();
        let deviation = (squares / values.len() as f64).sqrt();
        assert_eq!(snapshot.mean(), Some(mean));
        assert!((snapshot.standard_deviation().unwrap() - deviation).abs() <= deviation * 1e-9);

        for permille in (0..990).step_by(10).chain(990..=1000) {
            let exact = values[(values.len() * permille).div_ceil(1000).max(1) - 1] as f64;
            let estimate = snapshot.percentile(permille as f64 / 10.0).unwrap();
            assert!((estimate - exact).abs() <= exact * 0.01, "seed {seed}: {estimate} for {exact}");
        }
    }
}

#[test]
fn huge_values_that_lie_close_keep_their_deviation() {
    let snapshot = snapshot_of(&[u64::MAX, u64::MAX - 2].repeat(1000));
    assert_eq!(snapshot.sum(), u128::from(u64::MAX - 1) * 2000);
    assert_eq!(snapshot.standard_deviation(), Some(1.0));
}

#[test]
fn an_empty_snapshot_has_no_statistics() {
    let full = snapshot_of(&[0, 7]);
    for empty in [snapshot_of(&[]), full.since(&full)] {
        assert_eq!(empty, Snapshot::default());
        assert_eq!((empty.min(), empty.max()), (None, None));
        assert_eq!([empty.mean(), empty.standard_deviation(), empty.percentile(50.0)], [None; 3]);
        assert_eq!(empty.to_string(), "count 0\n");
    }
}

#[test]
fn merging_and_subtracting_match_adding_afresh() {
    for seed in 0..100 {
        let (first, second) = (random_values(seed), random_values(seed + 1000));
        let both = snapshot_of(&[&first[..], &second].concat());
        let (first, second) = (snapshot_of(&first), snapshot_of(&second));
        let schema = Schema::new(seed as i32 % 13 - 4).unwrap();

        let mut merged = first.clone();
        merged.merge(&second.reduced_to(schema));
        assert_eq!(merged, both.reduced_to(schema), "seed {seed}");
        assert_eq!(merged.count(), both.count());

        let window = both.since(&first);
        assert!(window.buckets().eq(second.buckets()), "seed {seed}");
        assert_eq!((window.count(), window.sum()), (second.count(), second.sum()));
        assert_eq!(window.standard_deviation(), second.standard_deviation());
        let (min, max) = (second.min().unwrap(), second.max().unwrap());
        assert!((min - min / 90..=min).contains(&window.min().unwrap()), "seed {seed}");
        assert!((max..=max.saturating_add(max / 90)).contains(&window.max().unwrap()), "seed {seed}");
    }
}

#[test]
fn hundreds_of_live_threads_lose_no_update() {
    const THREADS: u64 = 200;
    const ADDS: u64 = 20_000;
    let (histogram, all_started) = (Histogram::new(), Barrier::new(THREADS as usize));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                histogram.add(0);
                all_started.wait();
                (0..ADDS).for_each(|_| histogram.add(3));
            });
        }
    });
    let snapshot = histogram.snapshot();
    assert_eq!((snapshot.count(), snapshot.sum()), (THREADS * (ADDS + 1), u128::from(THREADS * ADDS * 3)));
}

#[test]
fn sums_are_never_torn_while_a_thread_adds() {
    const VALUE: u64 = u64::MAX / 3;
    let histogram = Histogram::new();
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..10_000_000).for_each(|_| histogram.add(VALUE)));
        while !writer.is_finished() {
            let snapshot = histogram.snapshot();
            assert_eq!(snapshot.sum() % u128::from(VALUE), 0);
            assert_eq!(snapshot.standard_deviation().unwrap_or(0.0), 0.0);
        }
    });
}

#[test]
fn a_thread_can_add_while_it_ends() {
    static HISTOGRAM: LazyLock<Histogram> = LazyLock::new(Histogram::new);
    struct AddsOnDrop;
    impl Drop for AddsOnDrop {
        fn drop(&mut self) {
            HISTOGRAM.add(2);
        }
    }
    thread_local!(static LAST_TO_GO: AddsOnDrop = const { AddsOnDrop });
    thread::spawn(|| LAST_TO_GO.with(|_| HISTOGRAM.add(1))).join().unwrap();
    assert_eq!(HISTOGRAM.snapshot().sum(), 3);
}

#[test]
fn the_report_shows_statistics_and_bars() {
    let expected = "\
count 4  min 0  mean 252.5  max 1000  stddev 431.57
p50 5  p75 5  p90 1000  p99 1000  p99.9 1000  p99.99 1000
   0 to    0  1  25.00%  25.00%  ####################
   5 to    5  2  50.00%  75.00%  ########################################
 992 to 1002  1  25.00% 100.00%  ####################
";
    assert_eq!(snapshot_of(&[0, 5, 5, 1000]).to_string(), expected);
    assert!(snapshot_of(&[1_250_000]).duration_report().to_string().contains("max 1.25ms"));
    assert!(snapshot_of(&Vec::from_iter(0..100_000)).to_string().lines().count() < 30);
}
