//! The real programs that annal works with and is measured against, each on its own temporary folder.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::process::ANY_PORT;
use crate::{Process, peer_binary};

/// A running peer, which is also its [`Process`] and a [`crate::Client`] of it.
pub struct Peer {
    process: Process,
    folder: TempDir,
}

/// Starts Prometheus with the YAML `config`, and `flags` added.
pub fn prometheus(config: &str, flags: &[&str]) -> Peer {
    let listen = format!("--web.listen-address={ANY_PORT}");
    let own_flags = [&listen, "--config.file=config.yml", "--storage.tsdb.path=data"];
    Peer::start("prometheus", config, &[&own_flags, flags].concat(), "/-/ready")
}

/// Starts single-node VictoriaMetrics, with `flags` added.
pub fn victoria_metrics(flags: &[&str]) -> Peer {
    let listen = format!("-httpListenAddr={ANY_PORT}");
    Peer::start("victoria-metrics", "", &[&[&listen, "-storageDataPath=data"], flags].concat(), "/health")
}

/// Starts vmagent, which scrapes as the YAML `config` says and sends to `write_url`, with `flags` added.
pub fn vmagent(config: &str, write_url: &str, flags: &[&str]) -> Peer {
    let (listen, write) = (format!("-httpListenAddr={ANY_PORT}"), format!("-remoteWrite.url={write_url}"));
    let own_flags = [&listen, &write, "-promscrape.config=config.yml", "-remoteWrite.tmpDataPath=data"];
    Peer::start("vmagent", config, &[&own_flags, flags].concat(), "/health")
}

/// The path that answers 200 once InfluxDB is ready.
pub const INFLUXDB_READY: &str = "/query?q=SHOW+DATABASES";

/// The command that runs InfluxDB 1 on `folder`, on loopback, and without reports or logs of requests.
pub fn influxdb_command(folder: &Path) -> Command {
    let mut command = Command::new(peer_binary("influxd"));
    command.args(["run", "-config", "/dev/null"]);
    for (setting, name) in [("META_DIR", "meta"), ("DATA_DIR", "data"), ("DATA_WAL_DIR", "wal")] {
        command.env(format!("INFLUXDB_{setting}"), folder.join(name));
    }
    for setting in
        ["REPORTING_ENABLED", "MONITOR_STORE_ENABLED", "HTTP_LOG_ENABLED", "DATA_QUERY_LOG_ENABLED"]
    {
        command.env(format!("INFLUXDB_{setting}"), "false");
    }
    command.env("INFLUXDB_REPORTING_DISABLED", "true");
    command.env("INFLUXDB_BIND_ADDRESS", ANY_PORT).env("INFLUXDB_HTTP_BIND_ADDRESS", ANY_PORT);
    command
}

impl Peer {
    /// Runs the peer `name` in a new folder that holds `config` as `config.yml`.
    /// The flags must make it listen on `127.0.0.1:0`.
    pub fn start(name: &str, config: &str, flags: &[&str], ready_path: &str) -> Self {
        let folder = TempDir::new().expect("a folder for the peer");
        fs::write(folder.path().join("config.yml"), config).expect("the configuration is written");
        let mut command = Command::new(peer_binary(name));
        Self { process: Process::start(command.args(flags).current_dir(folder.path()), ready_path), folder }
    }

    /// Its working folder, in which its files are under `data`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Deref for Peer {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Peer {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
