//! A small file system of the test's own, in a user namespace, which needs no privileges.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use annal_model::Timestamp;
use annal_testkit::{Annal, Reply, wait_for};
use tempfile::TempDir;

use super::{FRAMES, assert_frames, put_frame};
use crate::{BINARY, assert_error, metric, series};

const VOLUME_BYTES: usize = 16 << 20;
const FRAME_BYTES: usize = 300_000;

/// Lasts as long as its process, which ends with its input.
pub struct Volume {
    holder: Child,
    /// The way in from outside the namespace.
    path: PathBuf,
}

impl Volume {
    pub fn mount(folder: &Path) -> Option<Self> {
        let script =
            format!(r#"mount -t tmpfs -o size={VOLUME_BYTES} none "$0" && echo mounted && exec cat"#);
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(folder);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let is_mounted = BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some();
        let volume = Self { path: format!("/proc/{}/root{}", holder.id(), folder.display()).into(), holder };
        if !is_mounted {
            println!("SKIPPED {}: no user namespaces", std::thread::current().name().unwrap_or_default());
        }
        is_mounted.then_some(volume)
    }

    fn start(&self, data: TempDir, flags: &[&str]) -> Annal {
        self.start_through(Command::new("nsenter"), data, flags)
    }

    /// `command` is `nsenter`, with the server's environment.
    pub fn start_through(&self, mut command: Command, data: TempDir, flags: &[&str]) -> Annal {
        command.args(["--user", "--mount", "--preserve-credentials", "--target"]);
        command.args([&self.holder.id().to_string(), BINARY]);
        Annal::start_with(command, data, flags)
    }

    /// Takes what is left, as another program would.
    fn fill(&self) {
        let mut file = fs::File::options().create(true).append(true).open(self.path.join("other")).unwrap();
        let filled = std::io::copy(&mut std::io::repeat(1).take(VOLUME_BYTES as u64), &mut file);
        assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        self.holder.wait().ok();
    }
}

/// Repeats a write until it is refused for good, and returns how many were taken.
fn until_full(annal: &Annal, write: impl Fn(u64) -> Reply) -> u64 {
    // A flush or a merge may still make room, so both get their turn.
    let refusal = |number| {
        (write(number).status == 503).then(|| annal.compact())?;
        Some((number, write(number))).filter(|(_, reply)| reply.status == 503)
    };
    let (taken, reply) = (0..1000).find_map(refusal).unwrap();
    assert_error(&reply, 503, "is full");
    taken
}

fn delete(annal: &Annal, what: &str, start: u64, end: u64) {
    let path = format!("/api/v1/history?{what}&start={start}&end={end}");
    annal.try_send("DELETE", &path, &[], &[]).unwrap().expect_success();
}

#[test]
fn deleting_samples_from_a_full_disk_lets_writes_resume() {
    let data = TempDir::new().unwrap();
    let Some(volume) = Volume::mount(data.path()) else { return };
    fs::write(volume.path.join("other"), vec![1; VOLUME_BYTES * 3 / 4]).unwrap();
    let mut annal = volume.start(data, &[]);
    let noise = |number: u64| {
        let (mut random, first) = (fastrand::Rng::with_seed(number), number as i64 * 100_000);
        series("m", (first..first + 10_000).map(|time| (time, random.f64())))
    };
    let taken = until_full(&annal, |number| annal.write(&noise(number)));
    assert!(taken > 10, "{taken}");
    annal.kill();
    annal.restart();
    assert_eq!(annal.read_all()[&metric("m")].len() as u64, taken * 10_000);

    delete(&annal, "match=m", 0, (taken - 2) * 100);
    wait_for("room", || (annal.write(&noise(taken)).status == 204).then_some(()));
    let kept = (taken - 2..=taken).flat_map(|number| noise(number).into_values().flatten()).collect();
    annal.in_every_state(|annal, state| assert!(annal.read_all()[&metric("m")] == kept, "{state}"));
}

#[test]
fn a_full_volume_of_packs_stops_only_large_objects() {
    let packs = TempDir::new().unwrap();
    let Some(volume) = Volume::mount(packs.path()) else { return };
    let flags = ["--objects-dir", packs.path().to_str().unwrap()];
    let mut annal = volume.start(TempDir::new().unwrap(), &flags);
    let taken = until_full(&annal, |second| put_frame(&annal, second, FRAME_BYTES));
    assert!(taken > 40, "{taken}");
    annal.write(&series("m", [(1, 1.0)])).expect_success();
    assert_frames(&annal, 0..taken, FRAME_BYTES);

    // Every pack keeps half of its frames, and so must be rewritten.
    (0..taken).step_by(2).for_each(|second| delete(&annal, &format!("path={FRAMES}"), second, second + 1));
    wait_for("room", || (put_frame(&annal, taken, FRAME_BYTES).status == 201).then_some(()));
    annal.in_every_state(|annal, _| assert_frames(annal, (1..taken).step_by(2).chain([taken]), FRAME_BYTES));
}

#[test]
fn a_shorter_retention_frees_a_full_disk() {
    const DAY: u64 = 86_400;
    let data = TempDir::new().unwrap();
    let Some(volume) = Volume::mount(data.path()) else { return };
    let (annal, first) = (volume.start(data, &[]), Timestamp::now().millis() as u64 / 1000 - 200 * DAY);
    let put = |day| put_frame(&annal, first + day * DAY + DAY / 2, FRAME_BYTES);
    let taken = until_full(&annal, put);
    volume.fill();
    annal.post("/api/v1/admin/retention?path=root.road&keep=180d", &[], &[]).expect_success();
    wait_for("room", || (put(taken).status == 201).then_some(()));
    assert_frames(&annal, (20..=taken).map(|day| first + day * DAY + DAY / 2), FRAME_BYTES);
}

#[test]
fn another_program_that_fills_the_disk_leaves_the_reserve() {
    let data = TempDir::new().unwrap();
    let Some(volume) = Volume::mount(data.path()) else { return };
    let mut annal = volume.start(data, &[]);
    annal.write(&series("m", [(1000, 1.0), (2000, 2.0), (3000, 3.0)])).expect_success();
    (0..3).for_each(|second| drop(put_frame(&annal, second, 120_000).expect_success()));

    volume.fill();
    assert_error(&annal.write(&series("new", [(1, 1.0)])), 503, "is full");
    assert_error(&put_frame(&annal, 3, 120_000), 503, "is full");
    assert_eq!([annal.metric("annal_disk_full"), annal.metric("annal_series")], [1.0, 2.0]);
    delete(&annal, "match=m", 1, 3);
    delete(&annal, &format!("path={FRAMES}"), 1, 2);
    let audit = fs::read_to_string(volume.path.join("audit/changes.log")).unwrap();
    assert_eq!((audit.lines().count(), annal.metric("annal_audit_delayed_total")), (4, 0.0));
    annal.in_every_state(|annal, state| {
        assert_eq!(annal.read_all(), series("m", [(3000, 3.0)]), "{state}");
        assert_frames(annal, [0, 2], 120_000);
    });

    annal.kill();
    volume.fill();
    annal.restart();
    assert_frames(&annal, [0, 2], 120_000);
    fs::remove_file(volume.path.join("other")).unwrap();
    annal.write(&series("new", [(1, 1.0)])).expect_success();
    assert_eq!(annal.metric("annal_disk_full"), 0.0);
}
