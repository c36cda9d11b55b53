//! Snapshots, checks, backups and restores, beside reading and copying the same files with `cat` and `cp`.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use annal_testkit::folder_bytes;
use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::Args;
use super::frames::Frames;
use super::neighbours::{WRITES, scrape, slow_write_millis};
use super::stores::Store;
use crate::server::Product;
use crate::suites::endurance::{decades, markdown};
use crate::{Options, kept};

const FRAME_BYTES: usize = 120_000;
const SNAPSHOTS: &str = "/api/v1/admin/snapshots";
const SNAPSHOT_PAUSE: Duration = Duration::from_millis(200);

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut rows = Vec::new();
    for megabytes in [10, args.megabytes] {
        let mut store = Store::annal(options, &["--pack-size", "250MB"])?;
        Frames::new(megabytes * 1_000_000 / FRAME_BYTES, FRAME_BYTES).write(&store)?;
        let Store::Annal(annal) = &mut store else { unreachable!("annal was started") };
        annal.stop();
        rows.push(measure("Frames of 120 KB", annal.data(), options)?);
    }
    let folder = TempDir::new()?;
    let files = decades::fill(folder.path())?;
    rows.push(measure(&format!("30 years in {files} files"), folder.path(), options)?);
    let header = [
        "Store",
        "MB",
        "Snapshot, ms",
        "Check, s",
        "`cat`, s",
        "Backup, s",
        "Again, s",
        "Restore, s",
        "`cp`, s",
    ];
    Ok(format!("{}\n\n{}", markdown(header, rows), under_load(options)?))
}

fn measure(name: &str, data: &Path, options: &Options) -> Result<[String; 9]> {
    let mut server = kept::start(Product::Annal, data, options)?;
    let start = Instant::now();
    server.post_form(SNAPSHOTS, &[("name", "timed")]).expect_success();
    let snapshot = format!("{:.0}", start.elapsed().as_secs_f64() * 1e3);
    server.try_send("DELETE", &format!("{SNAPSHOTS}/timed"), &[], &[])?.expect_success();
    server.stop();
    let (scratch, annal) = (TempDir::new()?, std::path::absolute(&options.annal)?);
    let seconds = |script: &str| {
        [data, scratch.path()].into_iter().for_each(crate::page_cache::evict);
        let (mut shell, start) = (Command::new("sh"), Instant::now());
        let output = shell
            .args(["-c", script])
            .env("ANNAL", &annal)
            .env("DATA", data)
            .current_dir(&scratch)
            .output()?;
        ensure!(output.status.success(), "{script} failed: {output:?}");
        Ok(format!("{:.2}", start.elapsed().as_secs_f64()))
    };
    let back_up = r#""$ANNAL" backup backups --data "$DATA""#;
    let row = [
        name.to_owned(),
        (folder_bytes(data) / 1_000_000).to_string(),
        snapshot,
        seconds(r#""$ANNAL" check --data "$DATA""#)?,
        seconds(r#"find "$DATA" -type f -exec cat {} + > /dev/null"#)?,
        seconds(back_up)?,
        seconds(back_up)?,
        seconds(r#""$ANNAL" restore backups --data restored"#)?,
        seconds(r#"cp -r "$DATA" copied && sync -f copied"#)?,
    ];
    seconds(r#""$ANNAL" check --data restored"#).map(|_| row)
}

fn under_load(options: &Options) -> Result<String> {
    let (store, scrapes) = (Store::annal(options, &[])?, Vec::from_iter((0..=2 * WRITES).map(scrape)));
    let (while_idle, while_taken) = scrapes[1..].split_at(WRITES as usize);
    rustix::fs::sync();
    slow_write_millis(&store, &scrapes[..1])?;
    let (idle, is_done) = (slow_write_millis(&store, while_idle)?, AtomicBool::new(false));
    let take = |_| {
        store.post_form(SNAPSHOTS, &[]).expect_success();
        thread::sleep(SNAPSHOT_PAUSE);
    };
    let (taken, loaded) = thread::scope(|scope| {
        let taker = scope.spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).map(take).count());
        let loaded = slow_write_millis(&store, while_taken);
        is_done.store(true, Relaxed);
        (taker.join().expect("snapshots succeed"), loaded)
    });
    Ok(format!(
        "{WRITES} writes, 99th percentile: {idle:.2} ms idle, {:.2} ms beside {taken} snapshots\n",
        loaded?
    ))
}
