//! Threads that help a query's own thread.
//!
//! A query takes only helpers that are idle, so it never waits behind another.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Result;

/// Less work than this, counted in points, is done before a helper could wake.
const WORTH_A_HELPER: usize = 40_000;
const LEAST_BLOCK_WORK: usize = 10_000;

pub struct Workers {
    pool: Option<ThreadPool>,
    idle: AtomicUsize,
}

/// How a job is cut up. This depends on the job alone, so that rounding does not depend on the threads.
#[derive(Clone, Copy)]
pub struct Split {
    pub block_len: usize,
    helpers: usize,
}

impl Split {
    pub fn new(items: usize, work_each: usize) -> Self {
        let work_each = work_each.saturating_add(100);
        let helpers = items.saturating_mul(work_each) / WORTH_A_HELPER;
        let block_len = if helpers == 0 { items } else { (items / 16).min(512) };
        let block_len = block_len.max(LEAST_BLOCK_WORK / work_each).max(1);
        Self { block_len, helpers: helpers.min(items.div_ceil(block_len).saturating_sub(1)) }
    }
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let builder = ThreadPoolBuilder::new().thread_name(|index| format!("query-{index}"));
        let pool =
            (threads > 1).then(|| builder.num_threads(threads - 1).build().expect("threads can start"));
        Self { pool, idle: AtomicUsize::new(threads.saturating_sub(1)) }
    }

    /// Runs `work` here and on helpers. Each takes numbered blocks from the iterator that it is given,
    /// which ends early once another has failed.
    pub fn share<B>(
        &self,
        split: Split,
        blocks: impl Iterator<Item = B> + Send,
        work: impl Fn(&mut dyn Iterator<Item = (usize, B)>) -> Result<()> + Sync,
    ) -> Result<()> {
        let queue = Mutex::new(Ok(blocks.enumerate()));
        let run = || {
            if let Err(error) = work(&mut std::iter::from_fn(|| queue.lock().as_mut().ok()?.next())) {
                let mut queue = queue.lock();
                if queue.is_ok() {
                    *queue = Err(error);
                }
            }
        };
        match &self.pool {
            Some(pool) if split.helpers > 0 => pool.in_place_scope(|scope| {
                for helper in std::iter::from_fn(|| self.hire()).take(split.helpers) {
                    let run = &run;
                    scope.spawn(move |_| {
                        run();
                        drop(helper);
                    });
                }
                run();
            }),
            _ => run(),
        }
        queue.into_inner().map(drop)
    }

    /// Gives each item to `work` once.
    pub fn each<T: Send>(
        &self,
        items: &mut [T],
        work_each: usize,
        work: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        let split = Split::new(items.len(), work_each);
        self.share(split, items.chunks_mut(split.block_len), |blocks| {
            blocks.flat_map(|(_, block)| block).try_for_each(&work)
        })
    }

    fn hire(&self) -> Option<Hired<'_>> {
        self.idle.try_update(Relaxed, Relaxed, |idle| idle.checked_sub(1)).ok().map(|_| Hired(&self.idle))
    }
}

struct Hired<'a>(&'a AtomicUsize);

impl Drop for Hired<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}
