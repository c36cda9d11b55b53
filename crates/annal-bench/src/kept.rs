//! Starts a server on a data folder that outlives it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use annal_testkit::peers::{INFLUXDB_READY, influxdb_command};
use annal_testkit::{ANY_PORT, Process, folder_bytes, peer_binary, wait_for};
use anyhow::{Result, ensure};

use crate::Options;
use crate::server::{Product, merge_victoria_metrics};

/// Starts the product on the folder `name` under `root`, which is loaded first unless an earlier run has.
pub fn serve_loaded(
    product: Product,
    root: &Path,
    name: &str,
    options: &Options,
    load: impl FnOnce(&Process) -> Result<()>,
) -> Result<Process> {
    let (folder, marker) = (root.join(name), root.join(format!("{name}-loaded")));
    if !(marker.exists() && folder.exists()) {
        eprintln!("loading {name}");
        fs::create_dir_all(root)?;
        folder.exists().then(|| fs::remove_dir_all(&folder)).transpose()?;
        let (began, server) = (Instant::now(), start(product, &folder, options)?);
        load(&server)?;
        settle(product, server, &folder);
        fs::write(marker, "")?;
        eprintln!("  in {:.1?}", began.elapsed());
    }
    start(product, &folder, options)
}

/// The peers have no result cache, and no limit that a query here would reach.
pub fn start(product: Product, data: &Path, options: &Options) -> Result<Process> {
    let (mut command, ready_path);
    match product {
        Product::Annal => {
            let binary = &options.annal;
            ensure!(binary.is_file(), "{} is missing; build it, or give --annal", binary.display());
            (command, ready_path) = (Command::new(binary), "/-/ready");
            command.args(["serve", "--listen", ANY_PORT, "--data"]).arg(data).args(&options.annal_flag);
            command.env_remove("ANNAL_TOKEN");
        }
        Product::VictoriaMetrics => {
            (command, ready_path) = (Command::new(peer_binary("victoria-metrics")), "/health");
            command.args(["-httpListenAddr", ANY_PORT, "-storageDataPath"]).arg(data);
            command.args(["-retentionPeriod=100y", "-search.disableCache", "-search.latencyOffset=1ms"]);
            command.args(["-search.maxUniqueTimeseries=10000000", "-search.maxQueryDuration=10m"]);
            command.arg("-search.maxSamplesPerSeries=100000000");
        }
        Product::Prometheus => {
            (command, ready_path) = (Command::new(peer_binary("prometheus")), "/-/ready");
            command.args(["--web.listen-address", ANY_PORT, "--storage.tsdb.path"]).arg(data);
            command.args([
                "--config.file=/dev/null",
                "--web.enable-remote-write-receiver",
                "--web.enable-admin-api",
            ]);
            // So that it keeps everything in its head, and compacts nothing while it is timed.
            command.args(["--storage.tsdb.min-block-duration=2d", "--storage.tsdb.max-block-duration=2d"]);
            command.args(["--query.max-samples=2000000000", "--query.timeout=10m"]);
        }
        Product::InfluxDb => {
            (command, ready_path) = (influxdb_command(data), INFLUXDB_READY);
            // It has no call to flush or merge, but does both for a shard that has gone cold.
            command.env("INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION", "5s");
            command.env("INFLUXDB_DATA_COMPACT_FULL_WRITE_COLD_DURATION", "5s");
        }
    }
    Ok(Process::start(&mut command, ready_path))
}

/// Has a loaded server merge all its files, and stops it.
pub fn settle(product: Product, mut server: Process, data: &Path) {
    match product {
        Product::Annal => drop(server.post("/api/v1/admin/compact", &[], &[]).expect_success()),
        Product::VictoriaMetrics => {
            server.get("/internal/force_flush").expect_success();
            merge_victoria_metrics(&server);
        }
        Product::InfluxDb => {
            let is_merged =
                || folder_bytes(&data.join("wal")) == 0 && has_one_file_a_shard(&data.join("data"));
            wait_for("the compaction of InfluxDB", || is_merged().then_some(()));
        }
        Product::Prometheus => {}
    }
    server.stop();
}

fn has_one_file_a_shard(folder: &Path) -> bool {
    let paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.iter().filter(|path| path.extension().is_some_and(|it| it == "tsm" || it == "tmp")).count() <= 1
        && paths.iter().filter(|path| path.is_dir()).all(|path| has_one_file_a_shard(path))
}
