//! Measures what a server spends on a piece of work.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::Options;
use crate::server::Server;

const PROFILER_START_TIME: Duration = Duration::from_secs(1);

pub struct Usage {
    pub elapsed: Duration,
    /// User and system time, of all threads.
    pub cpu: Duration,
    /// The most that was resident since the server started.
    pub peak_memory_bytes: u64,
}

pub fn measure<T>(
    server: &Server,
    options: &Options,
    work: impl FnOnce() -> Result<T>,
) -> Result<(Usage, T)> {
    // What earlier runs and builds left unwritten would otherwise slow this run's fsyncs.
    rustix::fs::sync();
    let command = options.attach.as_deref().filter(|_| matches!(server, Server::Annal(_)));
    let _profiler = command.map(|command| Profiler::start(command, server.id())).transpose()?;
    let (cpu_before, start) = (server.cpu_time(), Instant::now());
    let outcome = work()?;
    let (elapsed, cpu) = (start.elapsed(), server.cpu_time() - cpu_before);
    Ok((Usage { elapsed, cpu, peak_memory_bytes: server.peak_memory_bytes() }, outcome))
}

/// The user's command, which is interrupted as by Ctrl-C when this is dropped.
pub struct Profiler(Child);

impl Profiler {
    pub fn start(command: &str, process_id: u32) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec {command}")]).env("ANNAL_PID", process_id.to_string());
        let child = shell.spawn().context("cannot run the --attach command")?;
        std::thread::sleep(PROFILER_START_TIME);
        Ok(Self(child))
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if kill_process(Pid::from_child(&self.0), Signal::INT).is_ok() {
            self.0.wait().ok();
        }
    }
}
