//! A histogram of `u64` values that any number of threads add to without waiting or losing an update.
//!
//! Its buckets are Prometheus's exponential ones, and [`Schema`] offers their arithmetic.
//!
//! ```
//! use annal_histogram::Histogram;
//!
//! let latency = Histogram::new();
//! latency.add(250);
//! let earlier = latency.snapshot();
//! (1..=1000).for_each(|nanoseconds| latency.add(nanoseconds));
//!
//! let window = latency.snapshot().since(&earlier);
//! assert_eq!((window.count(), window.mean()), (1000, Some(500.5)));
//! assert!((window.percentile(99.0).unwrap() - 990.0).abs() < 9.9);
//! ```

mod moments;
mod recorder;
mod report;
mod schema;
mod slots;
mod snapshot;

use std::fmt;

use once_cell::race::OnceBox;

use recorder::Recorder;
pub use report::Report;
pub use schema::Schema;
use slots::Slots;
pub use snapshot::{Bucket, Snapshot};

/// Collects values from many threads.
///
/// Each thread that adds gets 32 KB of counters. When it ends, a later thread carries on with them, so
/// memory follows the most threads alive at once.
#[derive(Default)]
pub struct Histogram {
    recorders: Slots<OnceBox<Recorder>>,
}

impl Histogram {
    /// The buckets that values are counted in. Each is 1.1% wide, so its middle is within 0.6% of them.
    pub const SCHEMA: Schema = Schema::new(6).unwrap();

    /// An empty histogram.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts one value. Apart from the allocation at a thread's first call, it is wait-free.
    #[inline]
    pub fn add(&self, value: u64) {
        match self.recorders.own_if_at_hand().and_then(OnceBox::get) {
            Some(recorder) => recorder.add(value),
            None => self.add_after_claiming(value),
        }
    }

    #[cold]
    fn add_after_claiming(&self, value: u64) {
        self.recorders.with_own(|recorder| recorder.get_or_init(Box::default).add(value));
    }

    /// Everything added so far. An `add` that runs meanwhile may show in some figures before others.
    pub fn snapshot(&self) -> Snapshot {
        let mut total = Snapshot::default();
        for recorder in self.recorders.iter().filter_map(OnceBox::get) {
            total.merge(&recorder.snapshot());
        }
        total
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Histogram").field(&self.snapshot()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ended_threads_pass_on_their_memory() {
        let histogram = std::sync::Arc::new(Histogram::new());
        for value in 0..500 {
            let histogram = histogram.clone();
            std::thread::spawn(move || histogram.add(value)).join().unwrap();
        }
        assert_eq!(histogram.snapshot().count(), 500);
        assert_eq!(histogram.recorders.iter().filter_map(OnceBox::get).count(), 1);
    }
}
