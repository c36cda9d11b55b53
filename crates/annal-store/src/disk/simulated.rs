//! A disk in memory that fails in the ways that real ones do.

use std::collections::BTreeMap;
use std::io::{Error, ErrorKind, Result};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::{Description, Disk, File, Space};

const SECTOR_BYTES: usize = 512;
/// What lies under this folder is on a second volume.
const MOUNT: &str = "/mnt";

/// A seeded disk that loses unsynced writes, tears them, fills up and fails to sync.
///
/// A clone is the same disk. After [`Self::cut_power`] or [`Self::kill`], every call through an
/// earlier handle fails, as if its process had ended. No link leads into or out of `/mnt`.
#[derive(Clone)]
pub struct SimulatedDisk {
    state: Arc<Mutex<State>>,
    boot: u64,
}

struct State {
    random: fastrand::Rng,
    boot: u64,
    /// Counts appends, and stands for the time.
    clock: i64,
    names: BTreeMap<PathBuf, Node>,
    /// What each name that changed since its folder was synced stood for then.
    unsynced_names: BTreeMap<PathBuf, Option<Node>>,
    /// The old and the new name of each unsynced move.
    moves: Vec<(PathBuf, PathBuf)>,
    locks: BTreeMap<PathBuf, Weak<()>>,
    steps_left: Option<u64>,
    free_bytes: Option<usize>,
    capacity_bytes: Option<u64>,
    set_aside: Vec<Weak<u64>>,
    syncs_until_failure: Option<u64>,
    watcher: Option<Watcher>,
}

type Watcher = Arc<dyn Fn(&Path) + Send + Sync>;

/// A file's content, or `None` for a folder.
type Node = Option<Arc<Mutex<Content>>>;

#[derive(Default)]
struct Content {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// Of the durable bytes, those that have been written over since.
    overwritten: Vec<Range<usize>>,
    changed: i64,
}

impl SimulatedDisk {
    /// An empty disk whose faults follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            boot: 0,
            clock: 0,
            names: BTreeMap::from([(PathBuf::from("/"), None)]),
            unsynced_names: BTreeMap::new(),
            moves: Vec::new(),
            locks: BTreeMap::new(),
            steps_left: None,
            free_bytes: None,
            capacity_bytes: None,
            set_aside: Vec::new(),
            syncs_until_failure: None,
            watcher: None,
        };
        Self { state: Arc::new(Mutex::new(state)), boot: 0 }
    }

    /// Lets `steps` more changes or syncs happen, and fails every one after them.
    pub fn halt_after(&self, steps: u64) {
        self.state.lock().steps_left = Some(steps);
    }

    /// How many are left of those.
    pub fn steps_left(&self) -> Option<u64> {
        self.state.lock().steps_left
    }

    /// Gives it a size, of which removed files free their part. It may be less than what is taken.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state.lock().capacity_bytes = bytes;
    }

    /// Lets only this many more bytes be appended, or any number. Like a quota, it does not show in [`Disk::space`].
    pub fn set_free_bytes(&self, free_bytes: Option<usize>) {
        self.state.lock().free_bytes = free_bytes;
    }

    /// Lets this many more syncs succeed and fails the next, or fails none.
    pub fn fail_sync_after(&self, syncs: Option<u64>) {
        self.state.lock().syncs_until_failure = syncs;
    }

    /// Calls `watcher` before a file is created or read. By waiting, it can put threads in any order.
    pub fn watch(&self, watcher: impl Fn(&Path) + Send + Sync + 'static) {
        self.state.lock().watcher = Some(Arc::new(watcher));
    }

    fn announce(&self, path: &Path) {
        let watcher = self.state.lock().watcher.clone();
        watcher.inspect(|watcher| watcher(path));
    }

    /// Ends the process but keeps what it left unsynced. Returns the handle for the next process.
    pub fn kill(&self) -> Self {
        let mut state = self.state.lock();
        state.boot += 1;
        (state.locks, state.steps_left, state.set_aside) = Default::default();
        Self { state: self.state.clone(), boot: state.boot }
    }

    /// Like [`Self::kill`], but each unsynced name and sector is kept, lost or garbled by chance.
    pub fn cut_power(&self) -> Self {
        let next = self.kill();
        let state = &mut *self.state.lock();
        let mut kept =
            BTreeMap::from_iter(state.unsynced_names.keys().map(|path| (path.clone(), state.random.bool())));
        // A file that is moved never has no name.
        for (from, to) in std::mem::take(&mut state.moves) {
            if kept.get(&to) == Some(&false) {
                kept.insert(from, false);
            }
        }
        for (path, durable) in std::mem::take(&mut state.unsynced_names) {
            match (kept[&path], durable) {
                (true, _) => {}
                (false, Some(node)) => _ = state.names.insert(path, node),
                (false, None) => _ = state.names.remove(&path),
            }
        }
        for (path, node) in std::mem::take(&mut state.names) {
            if path.parent().is_none_or(|parent| state.names.contains_key(parent)) {
                node.iter().for_each(|content| content.lock().lose_power(&mut state.random));
                state.names.insert(path, node);
            }
        }
        next
    }

    /// Changes a file behind the store's back.
    pub fn corrupt(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let content = self.running()?.content(path)?;
        let mut content = content.lock();
        change(&mut content.cached);
        (content.durable, content.overwritten) = (content.cached.clone(), Vec::new());
        Ok(())
    }

    /// Every file, with its length in bytes.
    pub fn files(&self) -> BTreeMap<PathBuf, usize> {
        let state = self.state.lock();
        let size = |(path, node): (&PathBuf, &Node)| Some((path.clone(), node.as_ref()?.lock().cached.len()));
        state.names.iter().filter_map(size).collect()
    }

    fn running(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.boot == self.boot { Ok(state) } else { Err(Error::other("the process has ended")) }
    }

    fn step(&self) -> Result<MutexGuard<'_, State>> {
        let mut state = self.running()?;
        if let Some(steps) = &mut state.steps_left {
            *steps = steps.checked_sub(1).ok_or_else(|| Error::other("the machine has halted"))?;
        }
        Ok(state)
    }

    fn handle(&self, path: &Path, content: Arc<Mutex<Content>>) -> Box<dyn File> {
        Box::new(SimulatedFile { disk: self.clone(), path: path.to_owned(), content })
    }
}

impl std::fmt::Debug for SimulatedDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SimulatedDisk").finish_non_exhaustive()
    }
}

impl State {
    fn content(&self, path: &Path) -> Result<Arc<Mutex<Content>>> {
        self.names.get(path).cloned().flatten().ok_or(ErrorKind::NotFound.into())
    }

    /// Makes `path` stand for `node`, or for nothing. Returns what it stood for.
    fn set_name(&mut self, path: &Path, node: Option<Node>) -> Option<Node> {
        let before = match node {
            Some(node) => self.names.insert(path.to_owned(), node),
            None => self.names.remove(path),
        };
        self.unsynced_names.entry(path.to_owned()).or_insert(before.clone());
        before
    }

    fn require_folder(&self, folder: Option<&Path>) -> Result<()> {
        match folder.and_then(|folder| self.names.get(folder)) {
            Some(None) => Ok(()),
            Some(Some(_)) => Err(ErrorKind::NotADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn space(&self) -> Space {
        let Some(total_bytes) = self.capacity_bytes else { return Space::UNLIMITED };
        let files = self.names.values().flatten().map(|content| content.lock().cached.len() as u64);
        let taken = files.chain(self.set_aside.iter().filter_map(|bytes| Some(*bytes.upgrade()?))).sum();
        Space { free_bytes: total_bytes.saturating_sub(taken), total_bytes }
    }

    fn try_sync(&mut self) -> Result<()> {
        let fails = self.syncs_until_failure == Some(0);
        self.syncs_until_failure = self.syncs_until_failure.and_then(|syncs| syncs.checked_sub(1));
        if fails { Err(Error::other("the sync failed")) } else { Ok(()) }
    }
}

impl Content {
    fn lose_power(&mut self, random: &mut fastrand::Rng) {
        for range in self.overwritten.drain(..) {
            let sectors = self.durable[range.clone()].chunks_mut(SECTOR_BYTES);
            for (sector, written) in sectors.zip(self.cached[range].chunks(SECTOR_BYTES)) {
                match random.u8(..8) {
                    0 => {}
                    1 => random.fill(sector),
                    _ => sector.copy_from_slice(written),
                }
            }
        }
        let synced = self.durable.len();
        let size = if random.bool() { self.cached.len() } else { random.usize(synced..=self.cached.len()) };
        for sector in self.cached[synced..size].chunks_mut(SECTOR_BYTES) {
            match random.u8(..8) {
                0 => sector.fill(0),
                1 => random.fill(sector),
                _ => {}
            }
            self.durable.extend_from_slice(sector);
        }
        self.cached.clone_from(&self.durable);
    }
}

impl Disk for SimulatedDisk {
    fn lock(&self, folder: &Path) -> Result<Option<Box<dyn Send + Sync>>> {
        let mut state = self.running()?;
        if state.locks.get(folder).is_some_and(|lock| lock.strong_count() > 0) {
            return Ok(None);
        }
        let lock = Arc::new(());
        state.locks.insert(folder.to_owned(), Arc::downgrade(&lock));
        Ok(Some(Box::new(lock)))
    }

    fn create(&self, path: &Path) -> Result<Box<dyn File>> {
        self.announce(path);
        let (mut state, content) = (self.step()?, Arc::default());
        state.require_folder(path.parent())?;
        state.set_name(path, Some(Some(Arc::clone(&content))));
        Ok(self.handle(path, content))
    }

    fn open(&self, path: &Path) -> Result<Box<dyn File>> {
        Ok(self.handle(path, self.running()?.content(path)?))
    }

    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        let mut state = self.step()?;
        let content = state.content(from)?;
        state.require_folder(to.parent())?;
        if from.starts_with(MOUNT) != to.starts_with(MOUNT) {
            return Err(ErrorKind::CrossesDevices.into());
        } else if state.names.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        state.set_name(to, Some(Some(content)));
        Ok(())
    }

    fn describe(&self, path: &Path) -> Result<Description> {
        let state = self.running()?;
        let node = state.names.get(path).ok_or(ErrorKind::NotFound)?;
        let is_same = |other: &&Arc<_>| node.as_ref().is_some_and(|content| Arc::ptr_eq(content, other));
        let content = node.as_ref().map(|content| content.lock());
        Ok(Description {
            is_folder: node.is_none(),
            bytes: content.as_ref().map_or(0, |it| it.cached.len() as u64),
            names: state.names.values().flatten().filter(is_same).count() as u64,
            changed: annal_model::Timestamp(content.map_or(0, |it| it.changed)),
        })
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        self.running()?.require_folder(Some(folder))?;
        let inside =
            Vec::from_iter(self.running()?.names.keys().filter(|it| it.starts_with(folder)).cloned());
        inside.iter().rev().try_for_each(|path| self.remove(path))
    }

    fn shorten(&self, path: &Path, size: u64) -> Result<()> {
        self.open(path)?.truncate(size)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let mut state = self.step()?;
        let node = state.set_name(from, None).ok_or(ErrorKind::NotFound)?;
        state.set_name(to, Some(node));
        state.moves.push((from.to_owned(), to.to_owned()));
        Ok(())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.step()?.set_name(path, None).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn create_folder(&self, folder: &Path) -> Result<()> {
        let mut state = self.step()?;
        folder.ancestors().for_each(|folder| _ = state.set_name(folder, Some(None)));
        Ok(())
    }

    fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let state = self.running()?;
        state.require_folder(Some(folder))?;
        let inside = state
            .names
            .range(folder.to_owned()..)
            .map(|entry| entry.0)
            .take_while(|path| path.starts_with(folder));
        Ok(inside.filter(|path| path.parent() == Some(folder)).cloned().collect())
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        let state = &mut *self.step()?;
        state.try_sync()?;
        state.unsynced_names.retain(|path, _| path.parent() != Some(folder));
        state.moves.retain(|(_, to)| to.parent() != Some(folder));
        Ok(())
    }

    fn space(&self, _: &Path) -> Result<Space> {
        Ok(self.running()?.space())
    }

    fn set_aside(&self, _: &Path, bytes: u64) -> Result<Box<dyn Send + Sync>> {
        let (mut state, held) = (self.running()?, Arc::new(bytes));
        if bytes > state.space().free_bytes {
            return Err(ErrorKind::StorageFull.into());
        }
        state.set_aside.retain(|bytes| bytes.strong_count() > 0);
        state.set_aside.push(Arc::downgrade(&held));
        Ok(Box::new(held))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    path: PathBuf,
    content: Arc<Mutex<Content>>,
}

impl File for SimulatedFile {
    fn size(&self) -> Result<u64> {
        Ok(self.content.lock().cached.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.disk.announce(&self.path);
        let (_running, content) = (self.disk.running()?, self.content.lock());
        let rest = content.cached.get(offset as usize..).unwrap_or_default();
        buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn forget_cached(&self) {
        let Content { cached, durable, overwritten, .. } = &mut *self.content.lock();
        let unsynced =
            Vec::from_iter(overwritten.iter().map(|range| (range, cached[range.clone()].to_vec())));
        cached[..durable.len()].copy_from_slice(durable);
        unsynced.into_iter().for_each(|(range, bytes)| cached[range.clone()].copy_from_slice(&bytes));
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_at(self.size()?, bytes)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.disk.step()?;
        let room = state.free_bytes.unwrap_or(usize::MAX).min(state.space().free_bytes as usize);
        let (content, offset) = (&mut *self.content.lock(), offset as usize);
        let (over, bytes) = bytes.split_at(bytes.len().min(content.cached.len() - offset));
        content.cached[offset..][..over.len()].copy_from_slice(over);
        let durable = offset..content.durable.len().min(offset + over.len());
        content.overwritten.extend((!durable.is_empty()).then_some(durable));
        let fitting = bytes.len().min(room);
        state.free_bytes = state.free_bytes.map(|free| free - fitting);
        content.cached.extend_from_slice(&bytes[..fitting]);
        state.clock += 1;
        content.changed = state.clock;
        if fitting == bytes.len() { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn truncate(&mut self, size: u64) -> Result<()> {
        let (_step, mut content) = (self.disk.step()?, self.content.lock());
        content.cached.truncate(size as usize);
        content.durable.truncate(size as usize);
        content.overwritten.retain_mut(|range| {
            range.end = range.end.min(size as usize);
            range.start < range.end
        });
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        let mut state = self.disk.step()?;
        let Content { cached, durable, overwritten, .. } = &mut *self.content.lock();
        // As on Linux, a failure marks the pages clean, so no later sync writes them.
        let overwritten = std::mem::take(overwritten);
        state.try_sync().inspect_err(|_| durable.resize(cached.len(), 0))?;
        overwritten.into_iter().for_each(|range| durable[range.clone()].copy_from_slice(&cached[range]));
        durable.extend_from_slice(&cached[durable.len()..]);
        Ok(())
    }
}
