//! Replaces the files that are beyond mending with new ones that have all that is sound in them.
//!
//! Invariants:
//! - No file is changed in place, and each has a name under `damaged/` before it loses its own.
//! - The report is on the disk before any loss is made final.
//! - Each step leaves a store that a repair can finish: first the tables and segments are replaced, then the
//!   logs, and only then the packs that those referred to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::slices::{Replaced, Sifter};
use super::{Assessment, Examination, Report};
use crate::error::{Result, unless_damaged};
use crate::file::{CATALOG, DAMAGED, Files, LOG, MANIFEST, SEGMENTS, StoredFile, name_of};
use crate::ids::IdSet;
use crate::log::Ends;
use crate::manifest::Manifest;
use crate::options::Options;
use crate::pack::{self, Pool, volume};
use crate::scrub::SCRUB;
use crate::segment::{Deletes, Segment, SegmentWriter};

/// The folder under `damaged/` of one repair. Packs on another volume get one there.
pub(super) struct Aside {
    files: Arc<Files>,
    name: String,
}

impl Aside {
    pub fn new(files: Arc<Files>) -> Result<Self> {
        let number = |path: &PathBuf| name_of(path).strip_prefix("repair-")?.parse::<u64>().ok();
        let last = files.set_aside()?.iter().filter_map(number).max();
        Ok(Self { name: format!("repair-{}", last.unwrap_or(0) + 1), files })
    }

    fn folder(&self, volume: &Path) -> Result<PathBuf> {
        let folder = volume.join(DAMAGED).join(&self.name);
        self.files.create_folder(&volume.join(DAMAGED))?;
        self.files.create_folder(&folder).map(|()| folder)
    }

    /// Keeps the file as it is now, unless it is missing or already kept.
    pub fn keep(&mut self, path: &Path) -> Result<()> {
        let files = &self.files;
        let is_apart = volume::is_elsewhere(files) && path.starts_with(&files.packs_root);
        let folder = self.folder(if is_apart { &files.packs_root } else { &files.root })?;
        let kept = folder.join(name_of(path));
        if !files.exists(&kept)? {
            files.link_or_copy(path, &kept, u64::MAX)?;
        }
        files.sync_folder(&folder)
    }

    pub fn keep_report(&self, report: &Report) -> Result<PathBuf> {
        let folder = self.folder(&self.files.root)?;
        self.files.replace_whole(&folder.join("report.txt"), report.to_string().as_bytes()).map(|()| folder)
    }
}

impl Files {
    /// What is under `damaged/`, on both volumes.
    pub fn set_aside(&self) -> Result<Vec<PathBuf>> {
        let mut entries =
            [self.list(&self.root.join(DAMAGED))?, self.list(&self.packs_root.join(DAMAGED))?].concat();
        entries.sort();
        entries.dedup();
        Ok(entries)
    }
}

impl Examination {
    pub(super) fn repair(&self, mut assessment: Assessment, aside: &mut Aside) -> Result<()> {
        let (files, mut manifest) = (&self.contents.files, self.contents.manifest.clone());
        for name in [LOG, CATALOG, SEGMENTS] {
            files.create_folder(&files.root.join(name))?;
        }
        if !manifest.packs.is_empty() && !volume::is_marked(files, manifest.store_id)? {
            volume::mark(files, manifest.store_id)?;
        }
        // Logs are about to get shorter, which a repeated repair must not take for a loss.
        Ends(self.contents.logs.iter().map(|log| (log.number, 0)).collect()).write(files)?;
        // A start takes drafts for a sign of a lost manifest, if the first log is missing too.
        for log in self.contents.logs.iter().filter(|log| log.bytes.is_none()) {
            files.replace_whole(&log.path, &log.sifted(files, |_, _, _| true)?)?;
        }
        let left_out =
            self.contents.left_out.iter().flat_map(|it| it.superseded.iter().chain(&it.unreadable));
        let mut replaced = Vec::from_iter(left_out.cloned());
        for (index, remains) in std::mem::take(&mut assessment.tables) {
            let table =
                remains.write(&manifest.tables[index], &manifest.tables[..index], manifest.identity)?;
            replaced.push(std::mem::replace(&mut manifest.tables[index], Arc::new(table)).file.path());
        }
        manifest.segments = self.sound_segments(&assessment, aside, &mut replaced)?;
        if !self.contents.is_manifest_intact {
            aside.keep(&files.root.join(MANIFEST))?;
        }
        self.commit(&manifest, &replaced, aside)?;
        self.replace_logs(&assessment, aside)?;
        Ends::found(files)?.write(files)?;
        self.replace_packs(manifest, &assessment, aside)?;
        // What the scrub had found is no longer there.
        files.remove_all(&files.root.join(SCRUB))
    }

    fn commit(&self, manifest: &Manifest, replaced: &[PathBuf], aside: &mut Aside) -> Result<()> {
        let files = &self.contents.files;
        replaced.iter().try_for_each(|path| aside.keep(path))?;
        manifest.write(files)?;
        replaced.iter().try_for_each(|path| files.remove_all(path))
    }

    fn sound_segments(
        &self,
        assessment: &Assessment,
        aside: &mut Aside,
        gone: &mut Vec<PathBuf>,
    ) -> Result<Vec<Arc<Segment>>> {
        let (files, manifest, mut sound) = (&self.contents.files, &self.contents.manifest, Vec::new());
        let mut replaced = Replaced::from_iter(assessment.lost_in_log.keys().copied());
        let with_slices =
            manifest.segments.iter().zip(&assessment.segments).filter(|it| it.0.meta.deletes == 0);
        for (segment, sifted) in with_slices.rev() {
            let is_damaged = self.is_flawed(&segment.file) || !sifted.lost.is_empty();
            if self.is_flawed(&segment.file) {
                // Their objects are about to lose their samples, and would then be removed.
                let has_lost_objects = sifted.is_unreadable
                    || sifted.lost.iter().any(|it| manifest.object_series.contains(it.track.0));
                let packs = segment
                    .holdings
                    .packs
                    .keys()
                    .filter(|_| has_lost_objects)
                    .filter_map(|&id| self.packs.get(id));
                packs.map(|pack| pack.file.path()).try_for_each(|path| aside.keep(&path))?;
            }
            if sifted.is_unreadable {
                gone.push(segment.file.path());
            } else if is_damaged || replaced.iter().any(|&(_, time)| segment.meta.span.contains(time)) {
                let tracks = segment.surviving_header()?.unwrap_or_default().tracks.clone();
                let (replaces, seed) = ([segment.file.id], Options::default().seed);
                let mut writer = SegmentWriter::create(files, segment.meta, &replaces, &tracks, seed)?;
                let copied = Sifter::sift(self, segment, &replaced, Some(&mut writer))?;
                if is_damaged || copied.has_replaced_samples {
                    let copy = writer.finish()?;
                    sound.extend((copy.meta.samples > 0).then(|| Arc::new(copy)));
                    gone.push(segment.file.path());
                } else {
                    sound.push(segment.clone());
                }
            } else {
                sound.push(segment.clone());
            }
            replaced.extend(
                sifted.lost.iter().flat_map(|lost| lost.times.iter().map(|&time| (lost.track, time))),
            );
        }
        sound.reverse();
        sound.extend(self.sound_deletes(gone)?);
        sound.sort_by_key(|segment| segment.meta.last_sequence);
        Ok(sound)
    }

    fn sound_deletes(&self, gone: &mut Vec<PathBuf>) -> Result<Vec<Arc<Segment>>> {
        let mut sound = Vec::new();
        for deletes in Deletes::among(&self.contents.manifest.segments) {
            if !deletes.is_short_of_copies() && !deletes.copies.iter().any(|it| self.is_flawed(&it.file)) {
                sound.extend(deletes.copies.into_iter().cloned());
                continue;
            }
            if let Some(header) = unless_damaged(deletes.header())? {
                let replaces = Vec::from_iter(deletes.copies.iter().map(|copy| copy.file.id));
                sound.extend(Deletes::write(
                    &self.contents.files,
                    deletes.copies[0].meta,
                    &header.deletes,
                    &replaces,
                )?);
            }
            gone.extend(deletes.copies.iter().map(|copy| copy.file.path()));
        }
        Ok(sound)
    }

    fn replace_logs(
        &self,
        Assessment { lost_in_log, unnamed, .. }: &Assessment,
        aside: &mut Aside,
    ) -> Result<()> {
        let files = &self.contents.files;
        let affected = lost_in_log.keys().map(|(track, _)| track.0).collect::<IdSet>() | unnamed;
        let stays =
            |id: u64| self.packs.get(id).is_some_and(|it| it.file.id.0 == id && !self.is_flawed(&it.file));
        for log in self.contents.logs.iter().filter(|log| log.bytes.is_some()) {
            if !(log.gaps.is_empty()
                && log.tracks.is_disjoint(&affected)
                && log.fills.iter().all(|it| stays(it.0)))
            {
                aside.keep(&log.path)?;
                let bytes = log.sifted(files, |sequence, track, sample| {
                    !unnamed.contains(track.0)
                        && lost_in_log.get(&(track, sample.time)).is_none_or(|&lost| lost < sequence)
                })?;
                files.replace_whole(&log.path, &bytes)?;
            }
        }
        Ok(())
    }

    fn replace_packs(
        &self,
        mut manifest: Manifest,
        assessment: &Assessment,
        aside: &mut Aside,
    ) -> Result<()> {
        let flawed = Vec::from_iter(manifest.packs.extract_if(.., |pack| self.is_flawed(&pack.file)));
        let mut sound =
            Vec::from_iter(assessment.segments.iter().chain(&assessment.logs).flat_map(|it| &it.to_move));
        sound.sort();
        sound.dedup_by_key(|owned| owned.reference);
        let pool = Pool::new(self.contents.files.clone(), manifest.identity.seed, Options::default());
        for pack in &flawed {
            let own = Vec::from_iter(
                sound.iter().filter(|it| pack.ids.contains(it.reference.pack)).map(|&&it| (it, &**pack)),
            );
            if !own.is_empty() {
                manifest.packs.push(Arc::new(pack::rewrite(&pool, &own, &AtomicBool::new(false))?));
            }
        }
        let replaced = Vec::from_iter(flawed.iter().map(|pack| &pack.file).map(StoredFile::path));
        if replaced.is_empty() { Ok(()) } else { self.commit(&manifest, &replaced, aside) }
    }
}
