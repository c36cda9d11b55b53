//! Slowly verifies the files of an open store, past the caches, so that rot is found while it can still be mended.
//!
//! A *pass* goes through the files by id. How far it has come is in the file `scrub`, which holds these fields
//! [twice](crate::file): the ids that are left (two varints), when the pass began and when the last one ended (nanos;
//! 0 for never), and a count of findings: each the file's id and the offset (varints), the time (nanos), 1 if it was
//! mended or else 0, and the path and the cause, each after its length. Losing it only starts a new pass.

use std::cell::Cell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_model::Timestamp;
use parking_lot::Mutex;

use crate::check::Damage;
use crate::contents::Member;
use crate::error::{Error, IoContext, REMEDY, Result};
use crate::file::{Files, Format, MANIFEST};
use crate::shared::Shared;
use crate::store::Store;

pub(crate) const SCRUB: &str = "scrub";
const TICK: Duration = Duration::from_millis(50);
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(60);
/// Opening a file costs a disk about as much as reading this.
const FILE_COST_BYTES: u64 = 64 << 10;
const MAX_FINDINGS: usize = 1000;

/// How hard a [`Scrubber`] works.
#[derive(Clone, Copy, Debug)]
pub struct ScrubSettings {
    /// The most that it reads. At 0 it does nothing.
    pub bytes_per_second: u64,
    /// The least time from the start of one pass to that of the next.
    pub interval: Duration,
}

/// What a [`Scrubber`] has done.
#[derive(Clone, Debug)]
pub struct ScrubStatus {
    /// Whether a pass is under way.
    pub is_running: bool,
    /// The size of the files that this pass is done with, or need not read.
    pub checked_bytes: u64,
    /// The size of all files.
    pub total_bytes: u64,
    /// What it has read since the store was opened.
    pub read_bytes: u64,
    /// When the last pass ended.
    pub last_finished: Option<Timestamp>,
    /// The store's files that it, or a read, has found damaged.
    pub findings: Vec<Finding>,
}

/// A damaged file.
#[derive(Clone, Debug)]
pub struct Finding {
    file: u64,
    /// Where it is.
    pub path: PathBuf,
    /// The byte at which the damage starts.
    pub offset: u64,
    /// What is wrong there.
    pub cause: String,
    /// When the scrub found it. Nothing if a read did.
    pub found: Option<Timestamp>,
    /// Whether it has been put right, with nothing lost.
    pub is_mended: bool,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    pub left: Range<u64>,
    pub began: Timestamp,
    pub finished: Timestamp,
    pub findings: Vec<Finding>,
}

impl State {
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        [self.left.start, self.left.end].into_iter().for_each(|id| put_varint(&mut out, id));
        [self.began, self.finished].into_iter().for_each(|time| put_nanos(&mut out, time.0));
        put_varint(&mut out, self.findings.len() as u64);
        for finding in &self.findings {
            put_varint(&mut out, finding.file);
            put_varint(&mut out, finding.offset);
            put_nanos(&mut out, finding.found.unwrap_or_default().0);
            out.push(finding.is_mended.into());
            put_bytes(&mut out, finding.path.to_string_lossy().as_bytes());
            put_bytes(&mut out, finding.cause.as_bytes());
        }
        Format::Scrub.twice(&out)
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (left, began, finished) = (reader.varint()?..reader.varint()?, reader.nanos()?, reader.nanos()?);
        let findings = (0..reader.count()?).map(|_| {
            let (file, offset, found) =
                (reader.varint()?, reader.varint()?, Some(Timestamp(reader.nanos()?)));
            let (is_mended, path, cause) =
                (reader.byte()? == 1, reader.text()?.into(), reader.text()?.into());
            Ok(Finding { file, path, offset, cause, found, is_mended })
        });
        let findings = findings.collect::<Result<_, _>>()?;
        Ok(Self { left, began: Timestamp(began), finished: Timestamp(finished), findings })
    }

    fn read(files: &Files) -> Option<Self> {
        let path = files.root.join(SCRUB);
        Some(Format::Scrub.read_twice(&files.read_whole(&path).ok()??, &path, Self::decode).ok()?.0)
    }
}

/// A thread that scrubs a store, until either is dropped or closed.
pub struct Scrubber {
    work: Arc<Work>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Work {
    shared: Arc<Shared>,
    settings: ScrubSettings,
    state: Mutex<State>,
    read_bytes: AtomicU64,
    is_asked: AtomicBool,
    is_stopped: AtomicBool,
}

impl Scrubber {
    /// Goes on where the last one stopped.
    pub fn start(store: &Store, settings: ScrubSettings) -> Result<Self> {
        let (shared, files) = (store.shared.clone(), &store.shared.files);
        let (state, (read_bytes, is_asked, is_stopped)) =
            (State::read(files).unwrap_or_default().into(), Default::default());
        let work = Arc::new(Work { shared, settings, state, read_bytes, is_asked, is_stopped });
        let (builder, worker) = (std::thread::Builder::new().name("annal-scrub".to_owned()), work.clone());
        let thread = (settings.bytes_per_second > 0).then(|| builder.spawn(move || worker.run())).transpose();
        Ok(Self { work, thread: thread.doing("start a thread for", &files.root)?.into() })
    }

    /// Starts a new pass, as soon as the file at hand is done.
    pub fn start_pass(&self) {
        self.work.is_asked.store(true, Relaxed);
    }

    /// Saves how far it has come, and ends. To be called before the store is closed.
    pub fn stop(&self) {
        self.work.is_stopped.store(true, Relaxed);
        if let Some(thread) = self.thread.lock().take() {
            thread.thread().unpark();
            thread.join().unwrap_or_else(|_| tracing::error!("the scrub had panicked"));
        }
    }

    /// What it has done.
    pub fn status(&self) -> ScrubStatus {
        // Read first, since the pass has begun by the time that this is cleared.
        let is_asked = self.work.is_asked.load(Relaxed);
        let (members, State { left, finished, mut findings, .. }) =
            (self.work.members(), self.work.state.lock().clone());
        findings.retain(|it| {
            it.is_mended || members.binary_search_by_key(&it.file, |member| member.file().id.0).is_ok()
        });
        for file in members.iter().map(Member::file).filter(|file| file.is_damaged()) {
            if !findings.iter().any(|it| it.file == file.id.0 && !it.is_mended) {
                let cause = "a read has failed; the server's log says where".to_owned();
                findings.push(Finding {
                    file: file.id.0,
                    path: file.path(),
                    offset: 0,
                    cause,
                    found: None,
                    is_mended: false,
                });
            }
        }
        let done = members.iter().filter(|member| !is_asked && !left.contains(&member.file().id.0));
        ScrubStatus {
            is_running: self.work.settings.bytes_per_second > 0 && (is_asked || !left.is_empty()),
            checked_bytes: done.map(Member::bytes).sum(),
            total_bytes: members.iter().map(Member::bytes).sum(),
            read_bytes: self.work.read_bytes.load(Relaxed),
            last_finished: Some(finished).filter(|time| time.0 != 0),
            findings,
        }
    }
}

impl Drop for Scrubber {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Work {
    /// By id. They hold their files, so they must be dropped soon.
    fn members(&self) -> Vec<Member> {
        let (view, catalog) = (self.shared.view(), self.shared.catalog.view());
        let mut members = Member::all(&catalog.tables, &view.segments, &view.packs.all);
        members.sort_by_key(|member| member.file().id);
        members
    }

    fn check_running(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) { Err(Error::Closed) } else { self.shared.check_open() }
    }

    /// Waits until `deadline`, unless `check` fails before.
    fn wait(&self, deadline: Instant, check: impl Fn() -> Result<()>) -> Result<()> {
        self.check_running().and_then(|()| check())?;
        while let Some(time) = deadline.checked_duration_since(Instant::now()) {
            std::thread::park_timeout(time.min(TICK));
            self.check_running().and_then(|()| check())?;
        }
        Ok(())
    }

    fn run(&self) {
        let (mut saved, earliest) = (Instant::now(), Cell::new(Instant::now()));
        while self.check_running().is_ok() {
            let pause = match self.step(&earliest) {
                Ok(None) => 5 * TICK,
                Ok(Some(is_news)) if is_news || saved.elapsed() > SAVE_INTERVAL => {
                    saved = Instant::now();
                    self.save();
                    Duration::ZERO
                }
                Ok(_) | Err(Error::Closed) => Duration::ZERO,
                Err(error) => {
                    tracing::error!("the scrub failed, and will go on: {error}");
                    self.shared.meters.background_failures.fetch_add(1, Relaxed);
                    RETRY_PAUSE
                }
            };
            self.wait(Instant::now() + pause, || Ok(())).ok();
        }
        if self.shared.check_open().is_ok() && !self.state.lock().left.is_empty() {
            self.save();
        }
    }

    fn save(&self) {
        let (files, bytes) = (&self.shared.files, self.state.lock().encode());
        files
            .replace_whole(&files.root.join(SCRUB), &bytes)
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }

    /// Does one file, if a pass is under way or due. Returns whether there is something that must be saved.
    fn step(&self, earliest: &Cell<Instant>) -> Result<Option<bool>> {
        let (now, mut state) = (Timestamp::now(), self.state.lock());
        // A clock that was once ahead must not put the next pass off.
        let is_due = Duration::from_nanos(now.0.abs_diff(state.began.0)) >= self.settings.interval;
        if self.is_asked.load(Relaxed) || (state.left.is_empty() && is_due) {
            (state.left, state.began) = (0..self.shared.files.next_id().0, now);
            self.is_asked.store(false, Relaxed);
        }
        let left = state.left.clone();
        drop(state);
        if left.is_empty() {
            return Ok(None);
        }
        let Some(member) = self.members().into_iter().find(|member| left.contains(&member.file().id.0))
        else {
            let outcome = self.verify_manifest();
            let mut state = self.state.lock();
            (state.left, state.finished) = (0..0, Timestamp::now());
            return outcome.map(|()| Some(true));
        };
        let outcome = self.verify(&member, earliest);
        self.check_running()?;
        // A file that cannot be opened must not keep the pass from the others.
        self.state.lock().left =
            member.file().id.0 + 1..left.end + u64::from(member.file().id.0 + 1 == left.end);
        outcome.map(Some)
    }

    fn verify_manifest(&self) -> Result<()> {
        let (files, path) = (&self.shared.files, self.shared.files.root.join(MANIFEST));
        let bytes = files.disk.open_uncached(&path).and_then(|file| file.read_all()).unwrap_or_default();
        if Format::Manifest.read_twice(&bytes, &path, |_| Ok(())).is_ok_and(|((), is_intact)| is_intact) {
            return Ok(());
        }
        files.report_damage(format_args!("{} is damaged, and is being written anew", path.display()));
        self.shared.commit_manifest(|_| {}, |_| {})?;
        self.note(0, Some(Damage::whole(path, "it fails its checksum", true)), true);
        Ok(())
    }

    /// Returns whether it was damaged.
    fn verify(&self, member: &Member, earliest: &Cell<Instant>) -> Result<bool> {
        let file = member.file();
        let spend = |bytes: u64| {
            let cost = Duration::from_secs_f64(bytes as f64 / self.settings.bytes_per_second as f64);
            earliest.set(earliest.get().max(Instant::now() - TICK) + cost);
            // A file that has been replaced is let go at once, since an erase may be waiting for it.
            self.wait(earliest.get(), || if file.is_kept() { Ok(()) } else { Err(Error::Closed) })
        };
        let pace = |bytes: u64| {
            self.read_bytes.fetch_add(bytes, Relaxed);
            spend(bytes)
        };
        let verdict = match spend(FILE_COST_BYTES).and_then(|()| member.verify(&pace)) {
            // It has been evicted, and any damage has gone with the disk's copy.
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotConnected => {
                Default::default()
            }
            verdict => verdict?,
        };
        let damage = Damage::of(file.path(), &verdict.flaws);
        let is_mended = damage.is_some()
            && verdict.is_mendable()
            && !matches!(member, Member::Pack(_))
            && file
                .mend_blocks(member.bytes(), &pace)
                .and_then(|()| member.verify(&pace))
                .is_ok_and(|it| it.flaws.is_empty());
        match &damage {
            Some(damage) if is_mended => {
                file.files.report_damage(format_args!("{damage}; parity has mended it, but check the disk"))
            }
            Some(damage) => file.files.report_damage(format_args!("{damage}; {REMEDY}")),
            None => {}
        }
        let is_news = damage.is_some();
        self.note(file.id.0, damage, is_mended);
        Ok(is_news)
    }

    /// Replaces what was known of a file.
    fn note(&self, file: u64, damage: Option<Damage>, is_mended: bool) {
        let findings = &mut self.state.lock().findings;
        findings.retain(|finding| finding.file != file);
        if let Some(Damage { path, offset, cause, .. }) = damage {
            findings.push(Finding {
                file,
                path,
                offset,
                cause: cause.to_owned(),
                found: Some(Timestamp::now()),
                is_mended,
            });
        }
        findings.drain(..findings.len().saturating_sub(MAX_FINDINGS));
    }
}
