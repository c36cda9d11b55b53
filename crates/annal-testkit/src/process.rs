//! A server that a test or benchmark started.
//!
//! Servers are told to listen on port 0, and the kernel is asked which port they got, so two cannot collide.

use std::fs;
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::Client;

/// The address that makes the kernel choose a free loopback port.
pub const ANY_PORT: &str = "127.0.0.1:0";
const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `attempt` until it gives something. Panics, naming `what`, after two minutes.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// A running server, and a [`Client`] of it. Dropping it kills it; a panic also prints its log.
pub struct Process {
    child: Child,
    log: NamedTempFile,
    client: Client,
}

impl Process {
    /// Runs `command`, and waits until `ready_path` answers 200 on one of the IPv4 ports that it listens on.
    pub fn start(command: &mut Command, ready_path: &str) -> Self {
        let log = NamedTempFile::new().expect("a log file");
        let output = || log.as_file().try_clone().expect("a second handle on the log");
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?} does not start: {error}"));
        let mut process = Self { child, log, client: Client::new("") };
        process.client = wait_for("a server to get ready", || {
            let exit = process.child.try_wait().expect("the state of a child");
            assert!(exit.is_none(), "{command:?} ended with {exit:?}");
            listening_ports(process.id())?.into_iter().find_map(|port| {
                let client = Client::new(&format!("http://127.0.0.1:{port}"));
                (client.try_send("GET", ready_path, &[], &[]).ok()?.status == 200).then_some(client)
            })
        });
        process
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Sends `signal`, unless it has ended, and waits for its end.
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        if self.child.try_wait().expect("the state of a child").is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
        }
        wait_for("a server to end", || self.child.try_wait().expect("the state of a child"))
    }

    /// Sends SIGTERM and expects a clean exit.
    pub fn stop(&mut self) {
        let status = self.end_with(Signal::TERM);
        assert!(status.success(), "the server ended with {status}");
    }

    /// Does `kill -9`.
    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    /// The user and system time of all its threads so far.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        // The name before these fields may hold spaces.
        let after_name = stat.rsplit_once(") ").expect("a process name").1;
        let ticks = after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().expect("ticks"));
        Duration::from_secs_f64(ticks.sum::<u64>() as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The most memory that it has had resident.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    /// The memory that it has resident now.
    pub fn memory_bytes(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    /// How many files and sockets it has open.
    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).expect("the process is running").count()
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = self.proc_file("status");
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        kib.and_then(|kib| kib.trim().parse::<u64>().ok()).expect("a size of memory") * 1024
    }

    /// How much it has had the kernel write to disk.
    pub fn written_bytes(&self) -> u64 {
        let figures = self.proc_file("io");
        let written = figures.lines().find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok());
        written.expect("a count of bytes written")
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("the process is running")
    }
}

impl Deref for Process {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if thread::panicking() {
            eprintln!("--- log of {} ---\n{}", self.url(), self.log());
        }
    }
}

fn listening_ports(process_id: u32) -> Option<Vec<u16>> {
    const LISTENING: &str = "0A";
    let descriptors = fs::read_dir(format!("/proc/{process_id}/fd")).ok()?.flatten();
    let open: Vec<_> = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok()).collect();
    let sockets = fs::read_to_string(format!("/proc/{process_id}/net/tcp")).ok()?;
    let ports = sockets.lines().filter_map(|line| {
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let port = u16::from_str_radix(local.split_once(':')?.1, 16).ok()?;
        open.contains(&format!("socket:[{inode}]").into()).then_some(port)
    });
    Some(ports.collect())
}
