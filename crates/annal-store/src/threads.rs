//! Shares jobs among threads.

use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// How many cores this process may use.
pub fn cores() -> usize {
    // Asking reads the cgroup's files.
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Work that waits when cores are short: for writes, and for the kinds above it.
#[derive(Clone, Copy)]
pub enum Priority {
    /// Answering queries.
    Read = 5,
    /// Compaction.
    Merge = 10,
}

/// Applies, for good, to this thread and to those that it starts.
pub fn lower_thread_priority(priority: Priority) {
    // Elsewhere the whole process would be lowered.
    if cfg!(target_os = "linux") {
        rustix::process::nice(priority as i32).ok();
    }
}

/// Does each job on one of up to `threads`, of which the caller's is one. The results are in the order of the jobs,
/// and the first failure ends them.
pub fn on_threads<J: Sync, T: Send, E: Send>(
    threads: usize,
    jobs: &[J],
    work: impl Fn(&J) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let next = AtomicUsize::new(0);
    let run = || {
        let turns =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < jobs.len());
        let done = turns.map(|index| work(&jobs[index]).map(|result| (index, result)));
        done.collect::<Result<Vec<_>, E>>().inspect_err(|_| next.store(jobs.len(), Relaxed))
    };
    let mut done = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads.min(jobs.len())).map(|_| scope.spawn(run)));
        let mut done = run()?;
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(done)
    })?;
    done.sort_by_key(|it| it.0);
    Ok(done.into_iter().map(|it| it.1).collect())
}
