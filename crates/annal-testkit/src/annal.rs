//! `annal serve` on a temporary data folder that outlives its restarts.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::Process;
use crate::process::ANY_PORT;

/// A running annal, which is also its [`Process`] and a [`crate::Client`] of it.
pub struct Annal {
    process: Process,
    command: Command,
    data: TempDir,
}

impl Annal {
    /// Starts `binary serve` on an empty folder, with `flags` added.
    pub fn start(binary: impl Into<PathBuf>, flags: &[&str]) -> Self {
        Self::start_with(Command::new(binary.into()), TempDir::new().expect("a data folder"), flags)
    }

    /// Like [`Self::start`], on `data`. `command` is annal, or ends with it and becomes it.
    pub fn start_with(mut command: Command, data: TempDir, flags: &[&str]) -> Self {
        command.args(["serve", "--listen", ANY_PORT, "--data"]).arg(data.path()).args(flags);
        command.env_remove("ANNAL_TOKEN");
        Self { process: Process::start(&mut command, "/-/ready"), command, data }
    }

    /// Starts it again after [`Process::stop`] or [`Process::kill`], on the same folder and a new port.
    pub fn restart(&mut self) {
        self.process = Process::start(&mut self.command, "/-/ready");
    }

    /// Its data folder.
    pub fn data(&self) -> &Path {
        self.data.path()
    }

    /// Where it serves IoTDB's sessions, if it was given `--iotdb-listen`.
    pub fn iotdb_address(&self) -> String {
        let address = |log: String| Some(log.split_once("sessions are on ")?.1.lines().next()?.to_owned());
        address(self.log()).expect("the log names the address")
    }

    /// Writes all that is in memory to segments.
    pub fn flush(&self) {
        self.post("/api/v1/admin/flush", &[], &[]).expect_success();
    }

    /// Compacts the segments.
    pub fn compact(&self) {
        self.post("/api/v1/admin/compact", &[], &[]).expect_success();
    }

    /// Runs `check` at once, after `kill -9`, after a flush, after a compaction and after a clean restart.
    /// It is given the name of the state.
    pub fn in_every_state(&mut self, mut check: impl FnMut(&Self, &str)) {
        check(self, "at once");
        self.kill();
        self.restart();
        check(self, "after kill -9");
        self.flush();
        check(self, "after a flush");
        self.compact();
        check(self, "after a compaction");
        self.stop();
        self.restart();
        check(self, "after a clean restart");
    }
}

impl Deref for Annal {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Annal {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
