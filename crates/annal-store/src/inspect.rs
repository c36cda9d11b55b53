//! Explains any one of a store's files in words.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use annal_codec::raw::Reader;
use annal_model::{Labels, TimeRange};

use crate::backup::Listing;
use crate::catalog::Table;
use crate::check::Damage;
use crate::contents::{LogFile, Member};
use crate::disk::Disk;
use crate::error::{Error, IoContext, Result, unless_damaged};
use crate::file::{BLOCK_BYTES, Files, Flaw, Format, Place, name_of, read_or_zeros};
use crate::folder::Folder;
use crate::ids::{FileId, Track};
use crate::ledger::{LEDGER, Ledger};
use crate::log::{self, Ends, LOG_ENDS, RecordKind};
use crate::manifest::Manifest;
use crate::pack::Pack;
use crate::scrub::{SCRUB, State};
use crate::segment::Segment;
use crate::tombstone::Tombstone;

struct Inspector<'a> {
    files: Arc<Files>,
    path: &'a Path,
    bytes: u64,
    /// Whether to give a line for each of the things in it.
    lists_all: bool,
    say: &'a mut dyn FnMut(&str, &dyn Display),
}

fn times(span: TimeRange) -> String {
    match span {
        _ if span.is_empty() => "none".to_owned(),
        TimeRange::ALL => "all".to_owned(),
        TimeRange { first, last } => format!("{first} to {last}"),
    }
}

fn delete(it: &Tombstone) -> String {
    let mut ids = it.tracks.iter().filter(|&track| Track(track).series().0 == track).map(|id| id.to_string());
    let listed = Vec::from_iter(ids.by_ref().take(20)).join(", ");
    let series = match ids.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    };
    let what = it
        .samples
        .as_ref()
        .map_or("the samples".to_owned(), |samples| format!("{} single samples", samples.len()));
    format!("commit {}: {what} of series {series}, times {}", it.sequence.0, times(it.range))
}

/// Gives `say` one fact after another, each with its subject, and returns any damage. With `lists_all`, it also gives
/// each slice, series, object, record or file. The file may lie anywhere, if its name still starts with its number.
pub fn inspect(
    disk: Arc<dyn Disk>,
    path: &Path,
    lists_all: bool,
    say: &mut dyn FnMut(&str, &dyn Display),
) -> Result<Option<Damage>> {
    let (entry, mut start) = (disk.describe(path).doing("open", path)?, [0; 8]);
    if entry.is_folder {
        return Err(Error::Invalid(format!(
            "{} is a folder; name a file in it, or use `annal check`",
            path.display()
        )));
    }
    read_or_zeros(&*disk.open(path).doing("open", path)?, 0, &mut start);
    let by_name = match name_of(path) {
        crate::file::MANIFEST => Some(Format::Manifest),
        LEDGER => Some(Format::Ledger),
        LOG_ENDS => Some(Format::LogEnds),
        SCRUB => Some(Format::Scrub),
        _ => Format::ALL.into_iter().find(|it| path.extension() == Some(it.extension().as_ref())),
    };
    let Some(format) = Format::of(&start).or(by_name) else {
        let kind = match name_of(path) {
            name if name.starts_with("store-") => {
                "a mark, whose name ties this folder of packs to the store with that id"
            }
            crate::snapshot::UNFINISHED => "a mark of a snapshot, clone or restore that is not finished",
            _ => return Err(Error::Invalid(format!("{} is none of annal's files", path.display()))),
        };
        say("kind", &kind);
        return Ok(None);
    };
    let files = Folder { data: ".".into(), objects: None, disk }.files()?;
    let flaws = Inspector { files, path, bytes: entry.bytes, lists_all, say }.explain(format)?;
    Ok(Damage::of(path.to_owned(), &flaws))
}

impl Inspector<'_> {
    fn say(&mut self, subject: &str, fact: impl Display) {
        (self.say)(subject, &fact);
    }

    fn explain(&mut self, format: Format) -> Result<Vec<Flaw>> {
        self.say(
            "kind",
            match format {
                Format::Manifest => "manifest: the list of a store's files",
                Format::Log => "log: writes and deletes since the last flush",
                Format::Table => "catalog table: labels, their index, and settings",
                Format::Segment => "segment: samples and deletes",
                Format::Pack => "pack: the bytes of large objects",
                Format::Ledger => "ledger: what a rebuild of the manifest needs beside the other files",
                Format::LogEnds => "the ends of the log: how far each of its files had come",
                Format::Scrub => "the state of the background scrub",
                Format::Backup => "the listing of a backup",
            },
        );
        self.say("size", format_args!("{} bytes", { self.bytes }));
        let number = || {
            let digits = name_of(self.path).split(|it: char| !it.is_ascii_digit()).next().unwrap_or_default();
            digits.parse().map_err(|_| {
                Error::Invalid("this file's checksums depend on its number; give it its name back".to_owned())
            })
        };
        let stored = |place| Ok(self.files.adopt_at(FileId(number()?), place, self.path));
        let (member, place) = match format {
            Format::Log => return self.log(number()?),
            Format::Table => (
                Table::describe(stored(Place::Catalog)?, self.bytes).map(|it| Member::Table(it.0.into())),
                Place::Catalog,
            ),
            Format::Segment => (
                Segment::describe(stored(Place::Segments(0))?, self.bytes)
                    .map(|it| Member::Segment(it.into())),
                Place::Segments(0),
            ),
            Format::Pack => return self.pack(stored(Place::Packs(0))?),
            _ => return self.small_file(format),
        };
        let file = stored(place)?;
        let opened = self.files.disk.open_uncached(self.path).doing("open", self.path)?;
        let mut flaws =
            file.verify_blocks(&*opened, self.bytes.next_multiple_of(BLOCK_BYTES as u64), &|_| Ok(()))?;
        match unless_damaged(member)? {
            Some(Member::Table(table)) => self.table(&table)?,
            Some(Member::Segment(segment)) => self.segment(&segment)?,
            _ => flaws.insert(
                0,
                Flaw { offset: self.bytes, cause: "its header, at its end, is lost", is_mendable: false },
            ),
        }
        Ok(flaws)
    }

    fn small_file(&mut self, format: Format) -> Result<Vec<Flaw>> {
        let (bytes, path, files) =
            (self.files.read_whole(self.path)?.unwrap_or_default(), self.path, self.files.clone());
        let read = format.read_twice(&bytes, path, |reader: &mut Reader<'_>| {
            match format {
                Format::Manifest => self.manifest(&Manifest::decode(reader, &files)?),
                Format::Ledger => {
                    let ledger = Ledger::decode(reader)?;
                    self.manifest(&ledger.manifest(&files)?);
                    self.say("retired files", ledger.retired.len());
                }
                Format::LogEnds => {
                    for (number, bytes) in Ends::decode(reader)?.0 {
                        self.say("log", format_args!("file {number} has at least {bytes} bytes"));
                    }
                }
                Format::Scrub => {
                    let State { left, began, finished, findings } = State::decode(reader)?;
                    self.say("pass began", began);
                    self.say(
                        "next file",
                        if left.is_empty() { "none".to_owned() } else { left.start.to_string() },
                    );
                    self.say(
                        "last pass ended",
                        if finished.0 == 0 { "never".to_owned() } else { finished.to_string() },
                    );
                    findings.iter().for_each(|it| {
                        self.say("found", format_args!("{}: {}", it.path.display(), it.cause))
                    });
                }
                _ => {
                    let listing = Listing::decode("", reader)?;
                    self.say("created", listing.created);
                    self.manifest(&Manifest::decode(&mut Reader::new(&listing.manifest), &files)?);
                    for (name, kept) in listing.files.iter().filter(|_| self.lists_all).collect::<Vec<_>>() {
                        self.say("kept", format_args!("{name} as {}, XXH3-128 {:032x}", kept.key, kept.hash));
                    }
                }
            }
            Ok(())
        });
        let flaw = |cause, is_mendable| vec![Flaw { offset: 0, cause, is_mendable }];
        match read {
            Err(Error::Damaged { cause, .. }) => Ok(flaw(cause, false)),
            read => Ok(if read?.1 || format == Format::LogEnds {
                Vec::new()
            } else {
                flaw("one of its two copies is damaged", true)
            }),
        }
    }

    fn manifest(&mut self, manifest: &Manifest) {
        let Manifest { store_id, identity, first_log, flushed_sequence, segments, .. } = manifest;
        self.say("store", format_args!("{store_id:016x}, with {} storage groups", identity.storage_groups));
        self.say("log", format_args!("from file {first_log} on, after commit {}", flushed_sequence.0));
        self.say("times", times(segments.iter().fold(TimeRange::EMPTY, |all, it| all.hull(it.meta.span))));
        self.say("samples", segments.iter().map(|segment| segment.meta.samples).sum::<u64>());
        let members = manifest.members();
        for (subject, format) in
            [("tables", Format::Table), ("segments", Format::Segment), ("packs", Format::Pack)]
        {
            let sizes = members.iter().filter(|it| it.file().format() == format).map(Member::bytes);
            self.say(subject, format_args!("{}, of {} bytes", sizes.clone().count(), sizes.sum::<u64>()));
        }
        for member in if self.lists_all { &members[..] } else { &[] } {
            let what = match member {
                Member::Table(table) => format!("{} new series", table.meta.series.clone().count()),
                Member::Segment(it) => format!(
                    "{} samples, {} deletes, times {}",
                    it.meta.samples,
                    it.meta.deletes,
                    times(it.meta.span)
                ),
                Member::Pack(pack) => format!("times {}", times(pack.fill().span)),
            };
            self.say(
                "file",
                format_args!("{}: {} bytes, {what}", name_of(&member.file().path()), member.bytes()),
            );
        }
    }

    fn log(&mut self, number: u64) -> Result<Vec<Flaw>> {
        let log = LogFile::read_at(&self.files, number, self.path.to_owned())?;
        self.say(
            "commits",
            log.sequences
                .as_ref()
                .map_or("none".to_owned(), |it| format!("{} to {}", it.start().0, it.end().0)),
        );
        self.say(
            "samples",
            format_args!(
                "{}, of {} series; {} are objects",
                log.samples,
                log.tracks.len(),
                log.objects.len()
            ),
        );
        self.say("catalog records", log.catalog.len());
        log.deletes.iter().for_each(|it| self.say("delete", delete(it)));
        let bytes =
            if self.lists_all { self.files.read_whole(self.path)?.unwrap_or_default() } else { Vec::new() };
        for (offset, record) in log::scan(&bytes, number).records {
            let what = match record.kind {
                RecordKind::Catalog => "changes to the catalog".to_owned(),
                RecordKind::Delete => format!("commit {}, a delete", record.sequence.0),
                _ => format!("commit {}, a write", record.sequence.0),
            };
            self.say("record", format_args!("at byte {offset}: {what}, {} bytes", record.payload.len()));
        }
        Ok(log.flaws(|gap| gap.is_padding))
    }

    fn table(&mut self, table: &Table) -> Result<()> {
        let (series, changes) = (&table.meta.series, &table.meta.changes);
        self.say("new series", format_args!("{}, from id {} on", series.clone().count(), series.start));
        self.say("changes", format_args!("{}, from number {} on", changes.clone().count(), changes.start));
        let mut counts = std::collections::BTreeMap::<_, u64>::new();
        table.each_entry(|key, value| {
            let (subject, series) = crate::catalog::explain_entry(key, value);
            *counts.entry(subject).or_default() += 1;
            if let Some((id, labels)) = series.filter(|_| self.lists_all) {
                self.say("series", format_args!("{}: {}", id.0, Labels::from_encoded(labels)));
            }
        })?;
        counts.into_iter().for_each(|(subject, count)| self.say(subject, count));
        Ok(())
    }

    fn segment(&mut self, segment: &Segment) -> Result<()> {
        let (header, meta) = (segment.header()?, segment.meta);
        self.say("times", times(meta.span));
        self.say("samples", format_args!("{}, of {} series", meta.samples, header.tracks.len()));
        self.say("commits", format_args!("{} to {}", meta.first_sequence.0, meta.last_sequence.0));
        self.say("deletes applied", format_args!("up to commit {}", meta.clean_through.0));
        self.say("retention group", meta.retention_group);
        self.say("encoding", if meta.effort == annal_codec::Effort::Fast { "quick" } else { "tight" });
        if !header.replaces.is_empty() {
            self.say(
                "merged from",
                Vec::from_iter(header.replaces.iter().map(|id| id.0.to_string())).join(", "),
            );
        }
        header.deletes.iter().for_each(|it| self.say("delete", delete(it)));
        let mut slices = 0;
        segment.each_slice(&header, |entry| {
            slices += 1;
            if self.lists_all {
                let (id, count, bytes) = (entry.track.series().0, entry.clock.count, entry.values.len);
                let kind = if entry.track.0 == id { "samples" } else { "exemplars" };
                self.say(
                    "slice",
                    format_args!("series {id}: {count} {kind} in {bytes} bytes, {}", times(entry.clock.span)),
                );
            }
            Ok(())
        })?;
        self.say("slices", slices);
        Ok(())
    }

    fn pack(&mut self, file: crate::file::StoredFile) -> Result<Vec<Flaw>> {
        let mut objects = Vec::new();
        let pack = Pack::describe(file, |owned, offset| objects.push((owned, offset)))?.pack;
        self.say("objects", format_args!("{}, of {} bytes", objects.len(), pack.fill().object_bytes));
        self.say("times", times(pack.fill().span));
        self.say("retention group", pack.retention_group);
        if !pack.ids.contains(pack.file.id.0) {
            self.say("rewritten from", Vec::from_iter(pack.ids.iter().map(|id| id.to_string())).join(", "));
        }
        for (owned, offset) in if self.lists_all { &objects[..] } else { &[] }.iter().rev() {
            let (id, time, size) = (owned.series.0, owned.time, owned.reference.size_bytes);
            self.say("object", format_args!("at byte {offset}: series {id} at {time}, {size} bytes"));
        }
        Ok(Member::Pack(pack.into()).verify(&|_| Ok(()))?.flaws)
    }
}
