//! Opens a folder: reads the manifest, removes what a crash left half done, and replays the log.

mod holes;
mod replay;
mod setback;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::replay::replay;
pub(crate) use self::setback::Setback;
use crate::catalog::{Identity, TableMeta};
use crate::error::{Error, IoContext, REMEDY, Result};
use crate::file::{CATALOG, Files, Format, LOG, MANIFEST, PACKS, PREAMBLE_BYTES, SEGMENTS};
use crate::ids::{FileId, SERIES_ID_BITS, Sequence, SeriesId};
use crate::log::{self, Ends, LOG_ENDS, LogWriter};
use crate::manifest::{self, Manifest};
use crate::options::Options;
use crate::pack::volume;
use crate::shared::Shared;

pub(crate) const DEFAULT_STORAGE_GROUPS: u32 = 5;
const MAX_OBJECT_THRESHOLD_BYTES: usize = 16 << 20;
const FIRST_LOG: u64 = 1;
/// No count of commits or files, and no file's size, comes near this. A number beyond it is damage.
pub(crate) const MAX_COUNT: u64 = 1 << 52;

/// Returns the store's state and the lock on its folder.
pub(crate) fn open(root: &Path, mut options: Options) -> Result<(Shared, Box<dyn Send + Sync>)> {
    if options.storage_groups == Some(0) {
        return Err(Error::Invalid("a store needs at least one storage group".to_owned()));
    }
    if options.object_threshold_bytes > MAX_OBJECT_THRESHOLD_BYTES {
        return Err(Error::Invalid("the object threshold cannot be over 16 MiB".to_owned()));
    }
    let root = &std::path::absolute(root).doing("find", root)?;
    let packs_root = options.objects_folder.clone().unwrap_or_else(|| root.join(PACKS));
    let packs_root = std::path::absolute(&packs_root).doing("find", &packs_root)?;
    let files = Files::new(options.disk.clone(), root, packs_root, options.cache_bytes());
    files.disk.create_folder(root).doing("create", root)?;
    let lock =
        files.disk.lock(root).doing("lock", root)?.ok_or_else(|| Error::Locked { path: root.clone() })?;
    let manifest = Manifest::read(&files)?;
    for name in [LOG, CATALOG, SEGMENTS] {
        files.disk.create_folder(&root.join(name)).doing("create", &root.join(name))?;
    }
    // A killed process may have left names unsynced, on which this one is about to rely.
    for folder in [root.join(LOG), root.join(SEGMENTS), root.clone()] {
        files.sync_folder(&folder)?;
    }
    let mut manifest = match manifest {
        Some(manifest) => manifest,
        None => create(&files, &options)?,
    };
    let created = manifest.identity.storage_groups;
    if let Some(asked) = options.storage_groups.filter(|&asked| asked != created) {
        return Err(Error::StorageGroups { created, asked });
    }
    let packs_lock = volume::attach(&files, &mut manifest)?;
    files.room.fit(&mut options.tuning);
    let (last_found, stray_packs) = Found::list(&files)?.tidy(&files, &manifest)?;
    let ends = Ends::read(&files)?;
    let (are_ends_intact, ends) = (ends.is_some(), ends.unwrap_or_default());
    let logs = manifest.first_log..ends.newest(last_found) + 1;

    let shared = Shared::new(files, manifest, logs.end, options)?;
    replay(&shared, logs, &ends)?;
    if are_ends_intact {
        shared.committer.log.lock().assume_noted(&ends);
    } else {
        let path = root.join(LOG_ENDS);
        shared
            .files
            .report_damage(format_args!("{} is damaged or missing, and is made anew", path.display()));
        shared.note_log_ends();
    }
    // Only now is it known that the log needs none of this.
    stray_packs.iter().for_each(|path| shared.files.discard(path));
    shared.view().packs.all.iter().for_each(|pack| pack.trim());
    shared.review_room();
    Ok((shared, Box::new((lock, packs_lock))))
}

/// Checks what the rest of the store takes for granted.
pub(crate) fn is_consistent(manifest: &Manifest, next_file: FileId) -> bool {
    let (mut ids, mut series, mut changes) = (HashSet::new(), SeriesId::FIRST.0, 0);
    let counts = ([next_file.0, manifest.first_log, manifest.flushed_sequence.0].into_iter())
        .chain(manifest.tables.iter().map(|it| it.bytes))
        .chain(manifest.segments.iter().flat_map(|it| [it.bytes, it.meta.samples]))
        .chain(manifest.segments.iter().flat_map(|it| it.holdings.packs.values().copied()))
        .chain(manifest.packs.iter().flat_map(|it| [it.fill().bytes, it.fill().object_bytes]));
    manifest.identity.storage_groups > 0
        && counts.max() < Some(MAX_COUNT)
        && manifest.files().all(|file| file.id < next_file && ids.insert(file.id))
        && manifest
            .segments
            .iter()
            .all(|it| [it.meta.first_sequence, it.meta.last_sequence, manifest.flushed_sequence].is_sorted())
        && manifest.tables.iter().all(|table| {
            let TableMeta { series: new_series, changes: new_changes } = &table.meta;
            [std::mem::replace(&mut series, new_series.end), new_series.start, series, 1 << SERIES_ID_BITS]
                .is_sorted()
                && [std::mem::replace(&mut changes, new_changes.end), new_changes.start, changes, MAX_COUNT]
                    .is_sorted()
        })
}

/// The store's own files that are on the disk.
struct Found {
    logs: BTreeMap<u64, PathBuf>,
    data: HashSet<PathBuf>,
}

impl Found {
    fn list(files: &Files) -> Result<Self> {
        Ok(Self { logs: files.list_logs()?, data: files.list_data()?.into_iter().map(|it| it.2).collect() })
    }

    /// Removes the files that the manifest has no use for, and gives the number of the last log.
    /// Packs are left for the caller to remove.
    fn tidy(mut self, files: &Files, manifest: &Manifest) -> Result<(u64, Vec<PathBuf>)> {
        let lacks_a_pack = manifest.packs.iter().any(|pack| !self.data.contains(&pack.file.path()));
        let (is_pack, mut lacks_another) = (|path: &Path| Format::Pack.number_of(path).is_some(), false);
        for path in manifest.files().map(|file| file.path()) {
            if !self.data.remove(&path) {
                lacks_another |= !is_pack(&path);
                files.report_damage(format_args!("{} is missing; {REMEDY}", path.display()));
            }
        }
        let logs = self.logs.split_off(&manifest.first_log);
        let mut unlisted: Vec<PathBuf> = self.data.into_iter().collect();
        unlisted.sort();
        // An unlisted file is a leftover only if the log or the listed files still have what went into it.
        let may_count =
            |path: &&PathBuf| !logs.contains_key(&manifest.first_log) || (lacks_another && !is_pack(path));
        if let Some(unlisted) = unlisted.iter().rfind(may_count) {
            return Err(Error::ManifestLost { path: files.root.join(MANIFEST), unlisted: unlisted.clone() });
        }
        let last_log = log::last_found(files, manifest.first_log, logs.into_keys())?;
        let mut packs: Vec<_> =
            unlisted.extract_if(.., |path| Format::Pack.number_of(path).is_some()).collect();
        let last_pack = packs.iter().filter_map(|path| Format::Pack.number_of(path)).max();
        files.set_next_id(files.next_id().max(FileId(last_pack.map_or(0, |id| id.saturating_add(1)))));
        if lacks_a_pack {
            // One of them may be what it was rewritten into.
            packs.clear();
        }
        unlisted.iter().chain(self.logs.values()).for_each(|path| files.discard(path));
        files.discard(&files.root.join(manifest::DRAFT));
        Ok((last_log, packs))
    }
}

fn create(files: &Arc<Files>, options: &Options) -> Result<Manifest> {
    let found = Found::list(files)?;
    // The first log is made before the manifest, so a crash may have left it, but only without records.
    let is_used = |&(&number, path): &(&u64, &PathBuf)| {
        number != FIRST_LOG
            || !files
                .disk
                .open(path)
                .and_then(|file| file.size())
                .is_ok_and(|size| size <= PREAMBLE_BYTES as u64)
    };
    if let Some(unlisted) = found.data.iter().min().or(found.logs.iter().find(is_used).map(|log| log.1)) {
        return Err(Error::ManifestLost { path: files.root.join(MANIFEST), unlisted: unlisted.clone() });
    }
    files.sync_folders_above(&files.root)?;
    LogWriter::new(files.clone(), 0, FIRST_LOG).rotate()?;
    Ends::found(files)?.write(files)?;
    let storage_groups = options.storage_groups.unwrap_or(DEFAULT_STORAGE_GROUPS);
    // Hashed, since the seed itself keys the names of this process.
    let seed = xxhash_rust::xxh3::xxh3_64(&options.seed.to_le_bytes());
    let manifest = Manifest {
        identity: Identity { storage_groups, seed },
        store_id: seed,
        first_log: FIRST_LOG,
        flushed_sequence: Sequence(0),
        tables: Vec::new(),
        segments: Vec::new(),
        has_packs_elsewhere: false,
        may_have_rules: false,
        packs: Vec::new(),
        object_series: Default::default(),
    };
    manifest.write(files).map(|()| manifest)
}
