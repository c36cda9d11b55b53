//! Verifies a store that is not open, and repairs it.
//!
//! First every checksum is verified, file by file. Then every reference to an object is followed, and what the
//! damaged files still have is told from what they have lost.

mod losses;
mod mend;
mod repair;
mod report;
mod slices;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::Timestamp;

pub use self::report::{Damage, LostSamples, Report};
use self::slices::{Replaced, Sifted, Sifter};
use crate::backup::Backups;
use crate::catalog::{LoggedChanges, Remains};
use crate::contents::{Contents, Member, Verdict};
use crate::error::Result;
use crate::file::{MANIFEST, StoredFile};
use crate::folder::{Folder, Progress, on_all_cores};
use crate::ids::{FileId, IdSet, Sequence, Track};
use crate::ledger::{LEDGER, Ledger};
use crate::log::LOG_ENDS;
use crate::pack::{self, Owned, Packs, volume};
use crate::segment::Segment;

const RENEWABLE: &str = "it is damaged or missing, and can be made anew";

/// A store whose checksums have been verified.
struct Examination {
    contents: Contents,
    packs: Arc<Packs>,
    verdicts: foldhash::HashMap<FileId, Verdict>,
}

/// What the damage costs.
struct Assessment {
    /// For each of the manifest's segments, and each of the logs.
    segments: Vec<Sifted>,
    logs: Vec<Sifted>,
    /// Each logged object that is lost, with the last commit that it was lost in.
    lost_in_log: BTreeMap<(Track, Timestamp), Sequence>,
    /// The tracks in the log whose series have no labels.
    unnamed: IdSet,
    /// By place in the manifest, for the tables that are beyond mending.
    tables: BTreeMap<usize, Remains>,
}

impl Folder {
    /// Verifies every checksum and every reference to an object, and changes nothing.
    pub fn check(&self, progress: &Progress) -> Result<Report> {
        let (files, _locks) = self.lock()?;
        let (examination, mut report) = Examination::of(Contents::read_or_rebuild(files)?, progress)?;
        examination.assess(&mut report).map(|_| report)
    }

    /// Checks the store and leaves it sound. What parity, snapshots and `backups` cannot make up for is left
    /// out and reported. Each file that is replaced stays under `damaged/`. If it is interrupted, it can be repeated.
    pub fn repair(&self, backups: Option<&Backups>, progress: &Progress) -> Result<Report> {
        let (files, _locks) = self.lock()?;
        let (mut examination, mut report) =
            Examination::of(Contents::read_or_rebuild(files.clone())?, progress)?;
        let mut aside = repair::Aside::new(files)?;
        examination.mend(self, backups, &mut aside, &mut report)?;
        let assessment = examination.assess(&mut report)?;
        if !report.damage.is_empty() {
            report.set_aside = Some(aside.keep_report(&report)?);
            for setback in examination.setbacks(&assessment, &report) {
                setback.note(&examination.contents.files)?;
            }
            examination.repair(assessment, &mut aside)?;
        }
        Ok(report)
    }
}

impl Examination {
    fn of(contents: Contents, progress: &Progress) -> Result<(Self, Report)> {
        let (files, manifest, mut members) =
            (&contents.files, &contents.manifest, contents.manifest.members());
        // The largest first, so that the cores finish together.
        members.sort_by_key(|member| Reverse(member.bytes()));
        let bytes = members.iter().map(Member::bytes).sum();
        progress.expect(bytes);
        let verdicts = on_all_cores(&members, |member| member.verify(&|bytes| progress.advance(bytes)))?;
        let mut report = Report {
            files: (3 + members.len() + contents.logs.len()) as u64,
            bytes: bytes + contents.logs.iter().filter_map(|log| log.bytes).sum::<u64>(),
            ..Report::default()
        };
        let cause = match contents.left_out {
            Some(_) => "it is lost or out of date, and can be rebuilt from the other files",
            None => "one of its two copies is damaged",
        };
        let has_ledger = Ledger::read(files)?.is_some_and(|(_, is_intact)| is_intact);
        let has_mark = manifest.packs.is_empty() || volume::is_marked(files, manifest.store_id)?;
        let small_files = [
            (contents.is_manifest_intact, files.root.join(MANIFEST), cause),
            (has_ledger, files.root.join(LEDGER), RENEWABLE),
            (contents.are_log_ends_intact, files.root.join(LOG_ENDS), RENEWABLE),
            (has_mark, volume::mark_path(files, manifest.store_id), "it is missing, and can be made anew"),
        ];
        let damaged = small_files.into_iter().filter(|it| !it.0);
        report.damage.extend(damaged.map(|(_, path, cause)| Damage::whole(path, cause, true)));
        for path in contents.left_out.iter().flat_map(|left_out| &left_out.unreadable) {
            let cause = "it cannot be read: a crash left it unfinished, or else what it held is lost";
            report.damage.push(Damage::whole(path.clone(), cause, false));
        }
        let both = members.iter().zip(&verdicts);
        report
            .damage
            .extend(both.filter_map(|(member, verdict)| Damage::of(member.file().path(), &verdict.flaws)));
        let verdicts = members.iter().map(|member| member.file().id).zip(verdicts).collect();
        Ok((Self { packs: Packs::new(manifest.packs.clone()), contents, verdicts }, report))
    }

    fn is_flawed(&self, file: &StoredFile) -> bool {
        !self.verdicts[&file.id].flaws.is_empty()
    }

    fn is_beyond_mending(&self, file: &StoredFile) -> bool {
        !self.verdicts[&file.id].is_mendable()
    }

    /// The segments whose samples this one may replace.
    fn older_than<'a>(&'a self, segment: &'a Segment) -> impl Iterator<Item = &'a Arc<Segment>> {
        let older = self.contents.manifest.segments.iter().take_while(|it| it.file.id != segment.file.id);
        older.filter(|it| it.meta.span.overlaps(segment.meta.span))
    }

    /// Returns whether the object's bytes are all there.
    fn follow(&self, owned: Owned, sifted: &mut Sifted) -> bool {
        sifted.references += 1;
        let pack = self.packs.get(owned.reference.pack);
        let is_whole = pack.is_some_and(|pack| {
            let sound = &self.verdicts[&pack.file.id].objects;
            sound.binary_search(&pack::fingerprint(owned.reference)).is_ok() || pack.has(owned.reference)
        });
        let is_flawed = pack.is_some_and(|pack| self.is_flawed(&pack.file));
        sifted.to_move.extend((is_whole && is_flawed).then_some(owned));
        sifted.has_dangling_references |= !is_whole && !is_flawed;
        is_whole
    }

    fn assess(&self, report: &mut Report) -> Result<Assessment> {
        let Contents { manifest, logs, .. } = &self.contents;
        let segments = on_all_cores(&manifest.segments, |it| Sifter::sift(self, it, &Replaced::new(), None))?;
        let (mut changes, mut tracks, mut lost_in_log) =
            (LoggedChanges::default(), IdSet::new(), BTreeMap::new());
        let in_logs = logs.iter().map(|log| {
            let mut sifted = Sifted::default();
            tracks |= &log.tracks;
            log.catalog.iter().for_each(|record| _ = changes.add(record));
            for &(sequence, track, time, reference) in &log.objects {
                let owned = reference.map(|reference| Owned { reference, series: track.series(), time });
                if owned.is_some_and(|owned| !self.follow(owned, &mut sifted)) {
                    lost_in_log.insert((track, time), sequence);
                }
            }
            sifted
        });
        let in_logs: Vec<_> = in_logs.collect();
        let (created, tabled) =
            (changes.created(), manifest.tables.last().map_or(0, |it| it.meta.series.end));
        let is_unnamed =
            |&track: &u64| Track(track).series().0 >= tabled && !created.contains(Track(track).series().0);
        let unnamed = tracks.iter().filter(is_unnamed).collect();
        let mut tables = BTreeMap::new();
        if manifest.tables.iter().any(|table| self.is_beyond_mending(&table.file)) {
            manifest
                .segments
                .iter()
                .filter_map(|it| it.surviving_header().ok()?)
                .for_each(|header| tracks |= &*header.tracks);
            let with_samples = tracks.iter().map(|track| Track(track).series().0).collect();
            for (index, table) in
                manifest.tables.iter().enumerate().filter(|it| self.is_beyond_mending(&it.1.file))
            {
                let mut remains = Remains::of(table, manifest.identity, &changes, &with_samples)?;
                remains.part_namesakes(&manifest.tables, index, manifest.identity, &changes)?;
                tables.insert(index, remains);
            }
        }
        let assessment = Assessment { segments, logs: in_logs, lost_in_log, unnamed, tables };
        self.report_losses(&assessment, report).map(|()| assessment)
    }
}
