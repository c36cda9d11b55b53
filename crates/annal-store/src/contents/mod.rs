//! What a store that is not open consists of: its manifest, the files that it names, and its log.

mod logs;
mod member;
mod rebuild;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::logs::{Gap, LogFile};
pub(crate) use self::member::{Member, Verdict};
use crate::error::{Error, Result};
use crate::file::{CATALOG, Files, Format, LOG, MANIFEST, Place, SEGMENTS, name_of};
use crate::folder::on_all_cores;
use crate::ids::{FileId, IdSet};
use crate::log::{self, Ends};
use crate::manifest::Manifest;
use crate::pack::{Packs, volume};
use crate::recovery::Setback;

pub(crate) struct Contents {
    pub files: Arc<Files>,
    /// With the fills of the packs as the log has them.
    pub manifest: Manifest,
    /// From the manifest's first on, with those that are missing.
    pub logs: Vec<LogFile>,
    pub is_manifest_intact: bool,
    pub are_log_ends_intact: bool,
    /// If the manifest had to be rebuilt: the files that it leaves out.
    pub left_out: Option<LeftOut>,
}

#[derive(Default)]
pub(crate) struct LeftOut {
    /// Others have all that counts of these.
    pub superseded: Vec<PathBuf>,
    /// These were either never finished, or are lost.
    pub unreadable: Vec<PathBuf>,
}

/// The files that are on the disk, whatever the manifest says.
struct Found {
    data: BTreeMap<FileId, Place>,
    logs: Vec<u64>,
}

impl Files {
    /// Each table, segment and pack that is on the disk.
    pub fn list_data(&self) -> Result<Vec<(FileId, Place, PathBuf)>> {
        let mut folders = vec![(self.root.join(CATALOG), Format::Table, Place::Catalog)];
        let kinds = [
            (&self.root.join(SEGMENTS), Format::Segment, Place::Segments as fn(u32) -> Place),
            (&self.packs_root, Format::Pack, Place::Packs),
        ];
        for (parent, format, place) in kinds {
            for folder in self.numbered_folders(parent)? {
                let number = name_of(&folder).parse().expect("the folder is numbered");
                folders.push((folder, format, place(number)));
            }
        }
        let mut data = Vec::new();
        for (folder, format, place) in folders {
            data.extend(self.numbered(&folder, format)?.map(|(id, path)| (FileId(id), place, path)));
        }
        Ok(data)
    }

    /// Each log file that is on the disk, by its number.
    pub fn list_logs(&self) -> Result<BTreeMap<u64, PathBuf>> {
        self.numbered(&self.root.join(LOG), Format::Log).map(BTreeMap::from_iter)
    }

    fn numbered(
        &self,
        folder: &Path,
        format: Format,
    ) -> Result<impl Iterator<Item = (u64, PathBuf)> + use<>> {
        Ok(self.list(folder)?.into_iter().filter_map(move |path| Some((format.number_of(&path)?, path))))
    }
}

impl Found {
    fn list(files: &Files) -> Result<Self> {
        let data = files.list_data()?.into_iter().map(|(id, place, _)| (id, place)).collect();
        Ok(Self { data, logs: files.list_logs()?.into_keys().collect() })
    }

    fn next_id(&self) -> FileId {
        FileId(self.data.keys().last().map_or(1, |id| id.0.saturating_add(1)))
    }
}

/// Adds what is missing at the end of the log, or of any of its files. Returns whether the ends could be read.
fn compare_with_ends(files: &Files, logs: &mut Vec<LogFile>) -> Result<bool> {
    let Some(ends) = Ends::read(files)? else { return Ok(false) };
    let last = logs.last().map_or(0, |log| log.number);
    for number in last..ends.newest(last) {
        logs.push(LogFile::read(files, number + 1)?);
    }
    logs.iter_mut().for_each(|log| log.expect(ends.of(log.number)));
    Ok(true)
}

impl Contents {
    /// Changes nothing. The caller has locked the folder.
    pub fn read(files: Arc<Files>) -> Result<Self> {
        let lost = |unlisted: PathBuf| Error::ManifestLost { path: files.root.join(MANIFEST), unlisted };
        let (manifest, is_manifest_intact) =
            Manifest::read_as_it_is(&files)?.ok_or_else(|| lost(files.root.join(LOG)))?;
        let (found, listed) =
            (Found::list(&files)?, IdSet::from_iter(manifest.files().map(|file| file.id.0)));
        let is_pack = |place: Place| matches!(place, Place::Packs(_));
        let lacks_a_file =
            manifest.files().any(|file| !is_pack(file.place) && !found.data.contains_key(&file.id));
        let may_count =
            |place| !found.logs.contains(&manifest.first_log) || (lacks_a_file && !is_pack(place));
        if let Some((&id, &place)) =
            found.data.iter().rfind(|it| !listed.contains(it.0.0) && may_count(*it.1))
        {
            return Err(lost(files.adopt(id, place).path()));
        }
        files.set_next_id(files.next_id().max(found.next_id()));
        let last_log = log::last_found(&files, manifest.first_log, found.logs)?;
        let mut logs =
            on_all_cores(&Vec::from_iter(manifest.first_log..=last_log), |&it| LogFile::read(&files, it))?;
        let are_log_ends_intact = compare_with_ends(&files, &mut logs)?;
        let contents = Self {
            files: files.clone(),
            manifest,
            logs,
            is_manifest_intact,
            are_log_ends_intact,
            left_out: None,
        };
        if let Some(unknown) = contents.grow_packs() {
            return Err(lost(format!("pack {unknown}").into()));
        }
        contents.require_packs_volume().map(|()| contents)
    }

    /// Like [`Self::read`], but works the manifest out from the other files if it is lost or out of date.
    pub fn read_or_rebuild(files: Arc<Files>) -> Result<Self> {
        match Self::read(files.clone()) {
            Err(Error::ManifestLost { .. } | Error::Damaged { .. }) => rebuild::rebuild(files),
            read => read,
        }
    }

    /// Whether the log may have lost changes to the catalog.
    pub fn may_lack_changes(&self) -> bool {
        self.logs.iter().any(|log| log.may_lack_twins || log.gaps.iter().any(|gap| gap.is_cut))
    }

    /// What a copy of it must tell its first start, which cannot see how long each log had been.
    pub fn setbacks(&self) -> Result<BTreeSet<Setback>> {
        let mut setbacks = Setback::noted(&self.files)?;
        setbacks.extend([Setback::Records, Setback::Data].into_iter().filter(|_| self.may_lack_changes()));
        Ok(setbacks)
    }

    /// Gives a pack that the log names and the manifest does not.
    fn grow_packs(&self) -> Option<u64> {
        let (packs, mut unknown) = (Packs::new(self.manifest.packs.clone()), None);
        for &(id, fill) in self.logs.iter().flat_map(|log| &log.fills) {
            match packs.get(id) {
                Some(pack) if pack.file.id.0 == id => pack.grow_to(fill),
                Some(_) => {}
                None => unknown = Some(id),
            }
        }
        unknown
    }

    /// A volume that is not mounted must not pass for one that has lost every pack.
    fn require_packs_volume(&self) -> Result<()> {
        let (files, manifest) = (&self.files, &self.manifest);
        let needs_packs = !manifest.packs.is_empty()
            || manifest.segments.iter().any(|segment| !segment.holdings.packs.is_empty())
            || self.logs.iter().any(|log| !log.fills.is_empty());
        let has_a_pack =
            || manifest.packs.iter().any(|pack| files.exists(&pack.file.path()).unwrap_or(false));
        if volume::is_marked(files, manifest.store_id)? || !needs_packs || has_a_pack() {
            Ok(())
        } else {
            Err(Error::ObjectsMissing { mark: volume::mark_path(files, manifest.store_id) })
        }
    }
}
