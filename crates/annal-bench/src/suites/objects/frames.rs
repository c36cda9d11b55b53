//! Objects that do not compress and all differ, and the clients that write and read them.

use std::time::Instant;

use annal_load::in_parallel;
use anyhow::{Result, ensure};

use super::stores::Store;

pub const CLIENTS: usize = 4;
/// Each frame is a window on one stretch of noise, this much further on than the last.
const SHIFT_BYTES: usize = 64;

pub struct Frames {
    pub count: usize,
    pub size_bytes: usize,
    noise: Vec<u8>,
}

impl Frames {
    pub fn new(count: usize, size_bytes: usize) -> Self {
        let mut noise = vec![0; size_bytes + count * SHIFT_BYTES];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        Self { count, size_bytes, noise }
    }

    pub fn bytes(&self, frame: usize) -> &[u8] {
        &self.noise[frame * SHIFT_BYTES..][..self.size_bytes]
    }

    /// Writes them all, one a request, and returns how many that was a second.
    pub fn write(&self, store: &Store) -> Result<f64> {
        self.rate(|| {
            let client = store.connect();
            move |frame| store.put(&client, frame, self.bytes(frame))
        })
    }

    /// Reads and checks each once, in random order, and returns how many that was a second.
    pub fn read(&self, store: &Store, seed: u64) -> Result<f64> {
        let mut order: Vec<_> = (0..self.count).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        self.rate(|| {
            let (client, order, mut buffer) = (store.connect(), &order, Vec::new());
            move |place| {
                buffer = store.fetch(&client, order[place], std::mem::take(&mut buffer))?;
                ensure!(buffer == self.bytes(order[place]), "frame {} came back changed", order[place]);
                Ok(())
            }
        })
    }

    /// Deals the numbers of the frames in turn to the clients that `start` makes.
    pub fn rate<C: FnMut(usize) -> Result<()>>(&self, start: impl Fn() -> C + Sync) -> Result<f64> {
        // What earlier runs left unwritten would otherwise slow this one.
        rustix::fs::sync();
        let began = Instant::now();
        in_parallel(0..CLIENTS, |client| (client..self.count).step_by(CLIENTS).try_for_each(start()))?;
        Ok(self.count as f64 / began.elapsed().as_secs_f64())
    }
}
