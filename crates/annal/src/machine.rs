//! What the operating system says of this machine and this process.

use std::time::Duration;

pub use annal_store::cores;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The machine's memory, or the limit of this process's cgroup if that is less.
pub fn memory_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let cgroup = about_this_process(Process::cgroup_limits).flatten();
    Some(system.total_memory().min(cgroup.map_or(u64::MAX, |limits| limits.total_memory)))
}

#[derive(Default)]
pub struct Usage {
    pub resident_bytes: u64,
    pub cpu_time: Duration,
}

pub fn usage() -> Usage {
    let usage = |process: &Process| Usage {
        resident_bytes: process.memory(),
        cpu_time: Duration::from_millis(process.accumulated_cpu_time()),
    };
    about_this_process(usage).unwrap_or_default()
}

fn about_this_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, id) = (System::new().ok()?, Pid::from_u32(std::process::id()));
    let facts = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, facts);
    system.process(id).map(read)
}
