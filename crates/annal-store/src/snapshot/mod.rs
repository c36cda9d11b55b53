//! A snapshot is a whole store under `snapshots/NAME`, whose files are hard links to those of one moment.
//!
//! It has the logs of that moment, so taking it seldom flushes. If the packs are on another volume, its links to
//! them are under `snapshots/NAME` there.
//!
//! Invariants:
//! - No store changes a byte that a snapshot relies on: logs and packs are closed as it is taken, and see [`crate::pack`].
//! - Each snapshot and clone has a store id of its own, so none can be opened on another's packs.

mod assembly;
mod restore;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use annal_model::Timestamp;

pub(crate) use self::assembly::{Assembly, UNFINISHED};
use crate::contents::Contents;
use crate::error::{Error, IoContext, Result};
use crate::file::{Files, MANIFEST, PACKS, SNAPSHOTS, name_of};
use crate::folder::{Folder, Progress};
use crate::manifest::Manifest;
use crate::pack::volume;
use crate::recovery::Setback;
use crate::store::Store;

const MAX_SNAPSHOTS: usize = 1000;
const MAX_NAME_BYTES: usize = 100;
/// Each snapshot starts a log file and links all before it, so a run of them would grow by the square.
const MAX_LINKED_LOGS: u64 = 64;
const PROBE: &str = ".link";
const POLL: Duration = Duration::from_millis(5);

/// A snapshot, as [`Folder::snapshots`] lists it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Its name.
    pub name: String,
    /// When it was taken, unless it has lost its manifest.
    pub created: Option<Timestamp>,
    /// The size of its files.
    pub bytes: u64,
    /// The size of those that it shares with nothing, which deleting it would free.
    pub own_bytes: u64,
    /// Where it is.
    pub folder: Folder,
}

/// A time as part of a file's name, such as `20260301T080000Z`.
pub(crate) fn compact(time: Timestamp) -> String {
    let seconds = Timestamp(time.0 - time.0.rem_euclid(1_000_000_000));
    seconds.to_string().replace(['-', ':'], "")
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
    {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "a snapshot's name is a letter or digit, and then up to {} of those, dots, hyphens and underscores",
        MAX_NAME_BYTES - 1
    )))
}

/// The data folder of the store, if these are the files of one of its snapshots.
pub(crate) fn store_of(files: &Files) -> Result<Option<PathBuf>> {
    match files.root.parent().filter(|it| name_of(it) == SNAPSHOTS).and_then(|it| it.parent()) {
        Some(store) if files.exists(&store.join(MANIFEST))? => Ok(Some(store.to_owned())),
        _ => Ok(None),
    }
}

/// Writing to a snapshot would make it something else.
pub(crate) fn refuse_to_open(files: &Files) -> Result<()> {
    let refusal =
        |_| format!("{} is a snapshot; `annal snapshot clone` makes a store of it", files.root.display());
    store_of(files)?.map(refusal).map_or(Ok(()), |refusal| Err(Error::Invalid(refusal)))
}

/// Where a snapshot is on each of the two volumes.
fn homes(files: &Files, name: &str) -> [PathBuf; 2] {
    [&files.root, &files.packs_root].map(|volume| volume.join(SNAPSHOTS).join(name))
}

/// Takes the turn to make or remove snapshots, and removes those that a crash has left unfinished.
fn take_turn(files: &Files) -> Result<Box<dyn Send + Sync>> {
    let folder = files.root.join(SNAPSHOTS);
    files.create_folder(&folder)?;
    let lock = loop {
        match files.disk.lock(&folder).doing("lock", &folder)? {
            Some(lock) => break lock,
            None => std::thread::sleep(POLL),
        }
    };
    files.discard(&folder.join(PROBE));
    for path in files.list(&folder)? {
        if check_name(name_of(&path)).is_ok() && is_unfinished(files, &path)? {
            remove(files, name_of(&path))?;
        }
    }
    Ok(lock)
}

fn is_unfinished(files: &Files, snapshot: &std::path::Path) -> Result<bool> {
    let is_folder = files.describe(snapshot)?.is_some_and(|entry| entry.is_folder);
    Ok(is_folder && (files.exists(&snapshot.join(UNFINISHED))? || files.list(snapshot)?.is_empty()))
}

/// Removes a snapshot that is marked as unfinished, and that mark last.
fn remove(files: &Files, name: &str) -> Result<()> {
    let [own, apart] = homes(files, name);
    let rest = files.list(&own)?.into_iter().filter(|path| name_of(path) != UNFINISHED);
    rest.chain([apart, own]).try_for_each(|path| files.remove_all(&path))
}

impl Folder {
    /// The names of its snapshots.
    pub fn snapshot_names(&self) -> Result<Vec<String>> {
        let (files, mut names) = (self.files_of_store()?, Vec::new());
        for path in files.list(&files.root.join(SNAPSHOTS))? {
            let is_snapshot =
                check_name(name_of(&path)).is_ok() && files.describe(&path)?.is_some_and(|it| it.is_folder);
            if is_snapshot && !is_unfinished(&files, &path)? {
                names.push(name_of(&path).to_owned());
            }
        }
        Ok(names)
    }

    /// Its snapshots, oldest first. The store may be open.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let files = self.files()?;
        let all = self.snapshot_names()?.into_iter().map(|name| self.describe_snapshot(&files, name));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|snapshot| snapshot.created);
        Ok(all)
    }

    fn describe_snapshot(&self, files: &Files, name: String) -> Result<Snapshot> {
        let folder = self.home_of(files, &name)?;
        let created = files.describe(&folder.data.join(MANIFEST))?.map(|manifest| manifest.changed);
        let (mut bytes, mut own_bytes) = (0, 0);
        for home in [&folder.data].into_iter().chain(&folder.objects) {
            for (_, file) in files.walk(home)? {
                bytes += file.bytes;
                own_bytes += if file.names == 1 { file.bytes } else { 0 };
            }
        }
        Ok(Snapshot { name, created, bytes, own_bytes, folder })
    }

    fn home_of(&self, files: &Files, name: &str) -> Result<Self> {
        let [data, apart] = homes(files, name);
        let objects = (apart != data && files.exists(&apart)?).then_some(apart);
        Ok(Self { data, objects, disk: self.disk.clone() })
    }

    /// Where the snapshot of this name is.
    pub fn snapshot(&self, name: &str) -> Result<Self> {
        if !self.snapshot_names()?.iter().any(|known| known == name) {
            return Err(Error::Invalid(format!("{} has no snapshot named {name:?}", self.data.display())));
        }
        self.home_of(&*self.files()?, name)
    }

    /// Deletes a snapshot, unless it is being read. The store may be open.
    pub fn delete_snapshot(&self, name: &str) -> Result<()> {
        let (files, snapshot) = (self.files()?, self.snapshot(name)?);
        let _turn = take_turn(&files)?;
        let (_lock, mark) = (files.lock(&snapshot.data)?, snapshot.data.join(UNFINISHED));
        if snapshot.objects.is_none()
            && !files.exists(&snapshot.data.join(PACKS))?
            && !volume::is_elsewhere(&files)
        {
            return Err(Error::Invalid(format!(
                "the packs of the snapshot {name} are on another volume; give their folder"
            )));
        }
        // Renaming needs no room on the disk.
        if files.move_into_place(&snapshot.data.join(MANIFEST), &mark).is_err() {
            files.replace_whole(&mark, &[])?;
        }
        remove(&files, name)
    }

    /// Takes a snapshot of a store that is not open. See [`Store::snapshot`].
    pub fn take_snapshot(&self, name: Option<&str>) -> Result<Snapshot> {
        let (files, _locks) = self.lock()?;
        self.snapshot_of(&Contents::read(files)?, name)
    }

    fn snapshot_of(&self, contents: &Contents, name: Option<&str>) -> Result<Snapshot> {
        self.make_snapshot(&contents.files, name, |assembly| {
            contents.link_into(assembly, &Progress::default()).map(drop)
        })
    }

    fn make_snapshot(
        &self,
        files: &Files,
        name: Option<&str>,
        fill: impl FnOnce(Assembly) -> Result<()>,
    ) -> Result<Snapshot> {
        let name = name.map_or_else(
            || format!("{}-{:08x}", compact(Timestamp::now()), fastrand::u32(..)),
            str::to_owned,
        );
        check_name(&name)?;
        let (turn, [data, apart]) = (take_turn(files)?, homes(files, &name));
        if files.exists(&data)? {
            return Err(Error::Invalid(format!("there is already a snapshot named {name}")));
        } else if files.list(&files.root.join(SNAPSHOTS))?.len() >= MAX_SNAPSHOTS {
            return Err(Error::Invalid(format!(
                "a store can have at most {MAX_SNAPSHOTS} snapshots; delete some"
            )));
        }
        let made = (|| {
            files.remove_all(&apart)?;
            let objects = is_on_another_volume(files)?.then_some(apart);
            fill(Assembly::begin(&Self { data, objects, disk: self.disk.clone() })?)
        })();
        made.inspect_err(|_| remove(files, &name).unwrap_or_else(|error| tracing::warn!("{error}")))?;
        drop(turn);
        self.describe_snapshot(files, name)
    }
}

/// Whether no link leads from the packs to the store's own folder. A mount or a symbolic link may be the reason too.
fn is_on_another_volume(files: &Files) -> Result<bool> {
    let Some(&owner) = volume::owners(files)?.first() else { return Ok(false) };
    let probe = files.root.join(SNAPSHOTS).join(PROBE);
    let linked = files.disk.link(&volume::mark_path(files, owner), &probe);
    files.discard(&probe);
    Ok(linked.is_err_and(|error| error.kind() == ErrorKind::CrossesDevices))
}

impl Contents {
    /// Gives the files that were missing.
    fn link_into(&self, assembly: Assembly, progress: &Progress) -> Result<Vec<PathBuf>> {
        let mut missing = Vec::new();
        assembly.note(&self.setbacks()?)?;
        for log in &self.logs {
            missing.extend((!assembly.link_log(&self.files, log.number)?).then(|| log.path.clone()));
        }
        Ok([missing, assembly.link_and_finish(&self.files, &self.manifest, progress)?].concat())
    }
}

impl Store {
    /// Takes a snapshot, which has every write and delete that was acknowledged before the call. It copies no data,
    /// and writers wait only for a new log file to be started. Without a name, it is named after the time.
    pub fn snapshot(&self, name: Option<&str>) -> Result<Snapshot> {
        // A full disk is no time to be without a backup.
        let _held = (self.shared.begin_call()?, self.shared.borrow_room());
        let (files, next_log) = (&self.shared.files, self.shared.committer.log.lock().next_number);
        if next_log.saturating_sub(self.shared.view().first_log) > MAX_LINKED_LOGS {
            self.shared
                .flush()
                .unwrap_or_else(|error| tracing::warn!("cannot flush before a snapshot: {error}"));
        }
        self.folder().make_snapshot(files, name, |assembly| {
            assembly.note(&Setback::noted(files)?)?;
            let manifest = self.link_logs(&assembly)?;
            // Later objects then go to files that the snapshot does not hold.
            self.shared.pool.close_all();
            for path in assembly.link_and_finish(files, &manifest, &Progress::default())? {
                files.report_damage(format_args!(
                    "{} is missing, and so the snapshot lacks it too",
                    path.display()
                ));
            }
            Ok(())
        })
    }

    /// Ends the log at this moment, links it, and gives the manifest that goes with it, which holds its files.
    fn link_logs(&self, assembly: &Assembly) -> Result<Manifest> {
        let (shared, mut linked) = (&self.shared, 0..0);
        loop {
            let (end, manifest) = {
                let mut log = shared.committer.log.lock();
                shared.journal.note_copy(log.last_sequence);
                (log.rotate()?, shared.manifest())
            };
            linked.for_each(|number| assembly.files.discard(&crate::log::path(&assembly.files, number)));
            linked = manifest.first_log..end;
            let are_there = linked.clone().map(|number| assembly.link_log(&shared.files, number));
            let is_whole = !are_there.collect::<Result<Vec<_>>>()?.contains(&false);
            // Otherwise a flush has removed some meanwhile.
            if is_whole || shared.manifest().first_log == manifest.first_log {
                return Ok(manifest);
            }
        }
    }
}

impl crate::shared::Shared {
    /// Removes the snapshots that a crash has left unfinished, since they hold files too.
    pub fn tidy_snapshots(&self) -> Result<()> {
        if self.files.exists(&self.files.root.join(SNAPSHOTS))? {
            take_turn(&self.files).map(drop)
        } else {
            Ok(())
        }
    }
}
