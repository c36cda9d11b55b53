//! The audit log: who removed or changed what, when, from where, and with what outcome. One line of JSON an entry.
//!
//! Invariants:
//! - A change is entered and synced before it begins, so not even a crash leaves one without a trace. A second entry
//!   with the same `id` has its outcome.
//! - Entries of changes may take the store's reserve, as the changes themselves do.
//! - A disk that still takes no entry stops no change. The entry goes to the server's log, and waits in memory.
//! - Attempts without the right have files of their own, so they cannot push changes out.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use annal_model::Timestamp;
use annal_store::Store;
use parking_lot::Mutex;
use serde::Serialize;
use tracing::warn;

use super::Caller;

const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_WAITING_BYTES: usize = 4 << 20;

pub struct Audit {
    changes: Mutex<Journal>,
    refusals: Mutex<Journal>,
    /// Entries that the disk did not take at once.
    pub delayed: AtomicU64,
}

/// A change that has begun.
#[derive(Serialize)]
#[must_use = "its outcome belongs in the log"]
pub struct Change {
    /// The time at which it began, in Unix nanoseconds.
    id: String,
    token: String,
    from: Option<String>,
    action: String,
    what: String,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    outcome: &'a str,
    #[serde(flatten)]
    change: &'a Change,
    #[serde(skip_serializing_if = "str::is_empty")]
    result: &'a str,
}

impl Change {
    fn new(caller: &Caller, action: &str, what: &str) -> Self {
        Self {
            id: Timestamp::now().0.to_string(),
            token: caller.grant.entry.name.clone(),
            from: caller.address.map(|address| address.to_string()),
            action: bounded(action),
            what: bounded(what),
        }
    }
}

fn bounded(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}… and {} more bytes", rest.len()),
    }
}

/// All its calls block.
impl Audit {
    /// The files in `folder` stay within `max_bytes` together. None is made before it is needed.
    pub fn new(folder: &Path, max_bytes: u64, store: &Store) -> Self {
        let journal = |name, file_bytes, is_synced, lender| {
            Mutex::new(Journal {
                path: folder.join(name),
                file_bytes,
                is_synced,
                lender,
                waiting: Vec::new(),
                is_closed: false,
            })
        };
        Self {
            changes: journal("changes.log", max_bytes / 16 * 7, true, Some(store.clone())),
            refusals: journal("refusals.log", max_bytes / 16, false, None),
            delayed: AtomicU64::new(0),
        }
    }

    pub fn begin(&self, caller: &Caller, action: &str, what: &str) -> Change {
        let change = Change::new(caller, action, what);
        self.enter(&self.changes, &change, "begun", "");
        change
    }

    /// Each kind of outcome comes with what the caller was told.
    pub fn end(&self, change: Change, outcome: Result<&str, &str>) {
        let (Ok(result) | Err(result)) = outcome;
        self.enter(&self.changes, &change, if outcome.is_ok() { "done" } else { "failed" }, result);
    }

    pub fn refused(&self, caller: &Caller, action: &str, what: &str, why: &str) {
        self.enter(&self.refusals, &Change::new(caller, action, what), "refused", why);
    }

    /// Offers the disk the entries that are waiting.
    pub fn catch_up(&self) {
        for journal in [&self.changes, &self.refusals] {
            // The failure was reported when the entry was made.
            journal.lock().write_waiting().ok();
        }
    }

    /// Writes no more to its folder once this returns, though a request or a reload may still be running.
    pub fn close(&self) {
        self.catch_up();
        [&self.changes, &self.refusals].iter().for_each(|journal| journal.lock().is_closed = true);
    }

    fn enter(&self, journal: &Mutex<Journal>, change: &Change, outcome: &str, result: &str) {
        let mut journal = journal.lock();
        let line = Line { time: Timestamp::now().to_string(), outcome, change, result: &bounded(result) };
        let line = serde_json::to_string(&line).expect("it has only text");
        if journal.waiting.len() < MAX_WAITING_BYTES {
            writeln!(journal.waiting, "{line}").expect("writing to memory succeeds");
        }
        if let Err(error) = journal.write_waiting() {
            self.delayed.fetch_add(1, Relaxed);
            warn!(%error, file = ?journal.path, entry = %line, "cannot write to the audit log for now");
        }
    }
}

/// A file of lines, and the one before it, whose name ends in `.1`.
struct Journal {
    path: PathBuf,
    file_bytes: u64,
    is_synced: bool,
    /// Whose reserve it may take.
    lender: Option<Store>,
    waiting: Vec<u8>,
    is_closed: bool,
}

impl Journal {
    fn write_waiting(&mut self) -> io::Result<()> {
        match self.lender.clone() {
            _ if self.waiting.is_empty() => Ok(()),
            _ if self.is_closed => Err(io::Error::other("the server has stopped")),
            Some(store) => store.in_reserved_room(|| self.append_waiting()),
            None => self.append_waiting(),
        }
    }

    /// The file is opened each time, so it can be moved away, and takes no descriptor from clients.
    fn append_waiting(&mut self) -> io::Result<()> {
        let folder = self.path.parent().expect("it is in a folder");
        fs::create_dir_all(folder)?;
        if fs::metadata(&self.path).is_ok_and(|it| it.len() + self.waiting.len() as u64 > self.file_bytes) {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&self.path)?;
        let (length, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, length.saturating_sub(1))?;
        // A power cut may have torn the last line.
        let written =
            file.write_all(&[if last == [b'\n'] { &b""[..] } else { b"\n" }, &self.waiting].concat());
        let synced = written.and_then(|()| if self.is_synced { file.sync_data() } else { Ok(()) });
        synced.inspect_err(|_| _ = file.set_len(length))?;
        self.waiting = Vec::new();
        // A new file lasts only if its folder does, which may be new too.
        let folders = folder.ancestors().take(2).filter(|it| length == 0 && self.is_synced && it.is_dir());
        folders.into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }
}
