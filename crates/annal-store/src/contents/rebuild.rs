//! Works out a lost manifest from the other files.
//!
//! A crash may have left both what a merge or a flush read and what it wrote. While all that it read is there, that
//! counts, since what it wrote may be incomplete. Once any of it is gone or in the ledger, the work was committed.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use annal_codec::Decoder;
use annal_model::{Samples, Value};

use super::{Contents, Found, LeftOut, LogFile, compare_with_ends};
use crate::catalog::{Identity, LoggedChanges, Table, TableMeta};
use crate::error::{Error, Result, unless_damaged};
use crate::file::{Access, Files, Place, StoredFile};
use crate::folder::on_all_cores;
use crate::ids::{FileId, IdSet, Sequence, SeriesId, Track};
use crate::ledger::Ledger;
use crate::log;
use crate::manifest::Manifest;
use crate::pack::{Holdings, Pack, volume};
use crate::recovery::DEFAULT_STORAGE_GROUPS;
use crate::segment::{Segment, SliceReader};

enum Described {
    Table(Table, Identity),
    /// With the series that have objects in it.
    Segment(Segment, IdSet),
    Pack(Pack, Option<u64>),
    Unreadable(StoredFile),
}

pub(super) fn rebuild(files: Arc<Files>) -> Result<Contents> {
    let (found, ledger) = (Found::list(&files)?, Ledger::read(&files)?.map(|it| it.0));
    let retired = ledger.as_ref().map(|ledger| ledger.retired.clone()).unwrap_or_default();
    let known = ledger.and_then(|ledger| ledger.manifest(&files).ok());
    let (mut left_out, mut identity) = (LeftOut::default(), known.as_ref().map(|known| known.identity));
    let (mut tables, mut segments, mut packs, mut broken_tables) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut object_series, mut pack_seeds) = (IdSet::new(), Vec::new());
    let (gone, present): (Vec<_>, Vec<_>) = found.data.iter().partition(|it| retired.contains(it.0.0));
    left_out.superseded.extend(gone.iter().map(|&(&id, &place)| files.adopt(id, place).path()));
    for described in on_all_cores(&present, |&(&id, &place)| describe(&files, id, place))? {
        match described {
            Described::Table(table, its) => {
                identity.get_or_insert(its);
                tables.push(Arc::new(table));
            }
            Described::Segment(segment, series) => {
                object_series |= series;
                segments.push(Arc::new(segment));
            }
            Described::Pack(pack, seed) => {
                pack_seeds.extend(seed);
                packs.push(Arc::new(pack));
            }
            Described::Unreadable(file) if file.place == Place::Catalog => broken_tables.push(file),
            Described::Unreadable(file) => left_out.unreadable.push(file.path()),
        }
    }
    let owner = volume::owners(&files)?.first().copied();
    let seed = pack_seeds.first().copied().or(owner).unwrap_or_else(|| fastrand::u64(..));
    let identity = identity.unwrap_or(Identity { storage_groups: DEFAULT_STORAGE_GROUPS, seed });
    if pack_seeds.iter().any(|&seed| seed != identity.seed) {
        return Err(Error::ForeignObjects { path: files.packs_root.clone() });
    }
    let mut segments = choose_segments(segments, &mut left_out.superseded)?;
    let mut tables = choose_tables(tables, &mut left_out.superseded);
    let mut packs = choose_packs(packs, &mut left_out.superseded);
    if let Some(known) = &known {
        add_missing(known, &mut tables, &mut segments, &mut packs)?;
        object_series |= &known.object_series;
        let listed = Vec::from_iter(known.files().map(StoredFile::path));
        broken_tables.retain(|file| !listed.contains(&file.path()));
        left_out.unreadable.retain(|path| !listed.contains(path));
    }
    let all_logs = on_all_cores(&found.logs, |&number| LogFile::read(&files, number))?;
    let (mut logs, flushed_sequence) = choose_logs(
        &files,
        all_logs,
        known.as_ref().map(|it| it.first_log),
        &mut segments,
        &mut left_out.superseded,
    )?;
    let are_log_ends_intact = compare_with_ends(&files, &mut logs)?;
    let in_segments = segments.iter().flat_map(|segment| segment.holdings.packs.keys().copied());
    let pack_ids = in_segments.chain(logs.iter().flat_map(|log| log.fills.iter().map(|fill| fill.0)));
    let last_id = pack_ids.chain(retired.max()).max().unwrap_or(0);
    files.set_next_id(files.next_id().max(found.next_id()).max(FileId(last_id + 1)));
    fill_gaps(&files, &mut tables, &mut broken_tables, series_end(&segments, &logs));
    left_out.unreadable.extend(broken_tables.iter().map(StoredFile::path));
    let manifest = Manifest {
        identity,
        store_id: known.as_ref().map(|known| known.store_id).or(owner).unwrap_or(identity.seed),
        first_log: logs[0].number,
        flushed_sequence,
        tables,
        segments,
        has_packs_elsewhere: volume::is_elsewhere(&files) && owner.is_some(),
        // The ledger may be older than the first rule.
        may_have_rules: true,
        packs,
        object_series,
    };
    let contents = Contents {
        files,
        manifest,
        logs,
        is_manifest_intact: false,
        are_log_ends_intact,
        left_out: Some(left_out),
    };
    contents.grow_packs();
    contents.require_packs_volume().map(|()| contents)
}

fn describe(files: &Arc<Files>, id: FileId, place: Place) -> Result<Described> {
    let file = files.adopt(id, place);
    let bytes = files.describe(&file.path())?.map_or(0, |file| file.bytes);
    let described = match place {
        Place::Catalog => {
            Table::describe(file, bytes).map(|(table, identity)| Described::Table(table, identity))
        }
        Place::Segments(_) => Segment::describe(file, bytes).and_then(take_stock),
        Place::Packs(_) => Pack::describe(file, |_, _| {}).map(|it| Described::Pack(it.pack, it.seed)),
    };
    Ok(unless_damaged(described)?.unwrap_or_else(|| Described::Unreadable(files.adopt(id, place))))
}

/// Finds a segment's holdings, which only the manifest had.
fn take_stock(mut segment: Segment) -> Result<Described> {
    // Reads then leave the bytes of objects alone.
    segment.holdings.has_bodies = true;
    let (header, mut holdings, mut object_series) = (segment.header()?, Holdings::default(), IdSet::new());
    let (mut reader, mut decoder, mut samples) =
        (SliceReader::new(Access::Sequential), Decoder::default(), Samples::default());
    segment.each_slice(&header, |entry| {
        samples.clear();
        if unless_damaged(reader.decode(&segment, &header, entry, &mut decoder, &mut samples))?.is_some()
            && !samples.compounds().is_empty()
        {
            for value in (0..samples.len()).filter_map(|row| samples.compound(row)) {
                holdings.add(value);
                object_series.extend(matches!(value, Value::Object(_)).then_some(entry.track.0));
            }
        }
        Ok(())
    })?;
    Ok(Described::Segment(Segment { holdings, ..segment }, object_series))
}

/// `all` are by id, and the result is by last sequence number.
fn choose_segments(all: Vec<Arc<Segment>>, superseded: &mut Vec<PathBuf>) -> Result<Vec<Arc<Segment>>> {
    let present = IdSet::from_iter(all.iter().map(|segment| segment.file.id.0));
    let (mut replaced, mut chosen) = (IdSet::new(), Vec::new());
    for segment in all.into_iter().rev() {
        let inputs = IdSet::from_iter(segment.header()?.replaces.iter().map(|id| id.0));
        let is_replaced = replaced.contains(segment.file.id.0);
        let is_committed =
            is_replaced || inputs.is_empty() || !inputs.is_subset(&present) || !inputs.is_disjoint(&replaced);
        if is_committed {
            replaced |= inputs;
        }
        if is_committed && !is_replaced { chosen.push(segment) } else { superseded.push(segment.file.path()) }
    }
    chosen.sort_by_key(|segment| (segment.meta.last_sequence, segment.file.id));
    Ok(chosen)
}

/// Gives the logs to replay, and the sequence number before them. `first_log` is what the ledger says.
fn choose_logs(
    files: &Files,
    mut logs: Vec<LogFile>,
    first_log: Option<u64>,
    segments: &mut Vec<Arc<Segment>>,
    superseded: &mut Vec<PathBuf>,
) -> Result<(Vec<LogFile>, Sequence)> {
    let reach = |segment: &Arc<Segment>| segment.meta.last_sequence.max(segment.meta.clean_through);
    let stored = |segments: &[Arc<Segment>]| segments.iter().map(reach).max().unwrap_or_default();
    let next_number = logs.last().map_or(1, |log| log.number.saturating_add(1)).max(first_log.unwrap_or(1));
    superseded.extend(logs.extract_if(.., |log| Some(log.number) < first_log).map(|log| log.path));
    let last_flushed =
        logs.iter().rposition(|log| log.sequences.as_ref().is_some_and(|it| *it.start() <= stored(segments)));
    if let Some(last_flushed) = last_flushed {
        let first = logs.iter().find_map(|log| log.sequences.as_ref()).map_or(Sequence(0), |it| *it.start());
        let is_unbroken = logs[..=last_flushed].windows(2).all(|pair| pair[0].number + 1 == pair[1].number)
            && logs.get(last_flushed + 1).is_none_or(|next| next.number == logs[last_flushed].number + 1);
        let has_its_start =
            |it: &Arc<Segment>| it.meta.first_sequence >= first || Some(logs[0].number) == first_log;
        let is_unmerged = |it: &Arc<Segment>| it.header().is_ok_and(|header| header.replaces.is_empty());
        if is_unbroken
            && segments.iter().filter(|it| reach(it) >= first).all(|it| has_its_start(it) && is_unmerged(it))
        {
            superseded.extend(segments.extract_if(.., |it| reach(it) >= first).map(|it| it.file.path()));
        } else {
            superseded.extend(logs.drain(..=last_flushed).map(|log| log.path));
        }
    }
    // The ledger tells of a first log that is lost.
    let first_number = first_log.filter(|_| last_flushed.is_none()).or(logs.first().map(|log| log.number));
    let first_number = first_number.unwrap_or(next_number);
    log::last_found(files, first_number, logs.iter().map(|log| log.number).chain([next_number]))?;
    for number in first_number..next_number.max(first_number + 1) {
        if let Err(place) = logs.binary_search_by_key(&number, |log| log.number) {
            logs.insert(place, LogFile::read(files, number)?);
        }
    }
    Ok((logs, stored(segments)))
}

/// The tables that follow one another.
fn choose_tables(mut all: Vec<Arc<Table>>, superseded: &mut Vec<PathBuf>) -> Vec<Arc<Table>> {
    let covers = |a: &Table, b: &Table| a.file.id != b.file.id && start(a) <= start(b) && end(b) <= end(a);
    // A merge may have been cut off by a crash, so its table yields to its inputs if they are all there.
    all.sort_by_key(|table| (start(table), Reverse(end(table)), table.file.id));
    let mut chosen = Vec::<Arc<Table>>::new();
    for table in &all {
        let inputs = all.iter().filter(|other| covers(table, other) && other.file.id < table.file.id);
        let reach = inputs
            .fold(start(table), |reach, it| if start(it) <= reach { reach.max(end(it)) } else { reach });
        if reach == end(table) || chosen.last().is_some_and(|last| end(last) > start(table)) {
            superseded.push(table.file.path());
        } else {
            chosen.push(table.clone());
        }
    }
    chosen
}

/// Adds the files that the ledger's manifest names, and that neither can be read nor have a successor.
fn add_missing(
    known: &Manifest,
    tables: &mut Vec<Arc<Table>>,
    segments: &mut Vec<Arc<Segment>>,
    packs: &mut Vec<Arc<Pack>>,
) -> Result<()> {
    let mut accounted = IdSet::new();
    for segment in segments.iter() {
        accounted.extend(segment.header()?.replaces.iter().chain([&segment.file.id]).map(|id| id.0));
    }
    segments.extend(known.segments.iter().filter(|it| !accounted.contains(it.file.id.0)).cloned());
    segments.sort_by_key(|segment| (segment.meta.last_sequence, segment.file.id));
    // A rewritten pack that has lost its trailer does not know what it holds.
    let ids = foldhash::HashMap::from_iter(known.packs.iter().map(|pack| (pack.file.id, &pack.ids)));
    packs.retain(|pack| ids.get(&pack.file.id).is_none_or(|&ids| *ids == pack.ids));
    let served = packs.iter().fold(IdSet::new(), |all, pack| all | &pack.ids);

    let is_missing = |it: &&Arc<Pack>| it.ids.is_disjoint(&served);
    packs.extend(known.packs.iter().filter(is_missing).cloned());
    for table in &known.tables {
        if !tables.iter().any(|it| start(it) < end(table) && start(table) < end(it)) {
            tables.push(table.clone());
        }
    }
    tables.sort_by_key(|table| start(table));
    Ok(())
}

/// Where a table starts in the catalog's history.
fn start(table: &Table) -> (u64, u64) {
    (table.meta.changes.start, table.meta.series.start)
}

fn end(table: &Table) -> (u64, u64) {
    (table.meta.changes.end, table.meta.series.end)
}

/// One more than the last series that has samples and that only a table can have defined.
fn series_end(segments: &[Arc<Segment>], logs: &[LogFile]) -> u64 {
    let (mut tracks, mut changes) = (IdSet::new(), LoggedChanges::default());
    for log in logs {
        tracks |= &log.tracks;
        log.catalog.iter().for_each(|record| _ = changes.add(record));
    }
    segments.iter().filter_map(|segment| segment.header().ok()).for_each(|header| tracks |= &*header.tracks);
    let first_logged = changes.created().min().unwrap_or(u64::MAX);
    tracks.iter().map(|track| Track(track).series().0).filter(|&id| id < first_logged).max().unwrap_or(0) + 1
}

/// Stands a table in for each part of the catalog that is lost, so that a repair saves what it can.
fn fill_gaps(
    files: &Arc<Files>,
    tables: &mut Vec<Arc<Table>>,
    broken: &mut Vec<StoredFile>,
    series_end: u64,
) {
    let (mut series, mut changes) = (SeriesId::FIRST.0, 0);
    for table in std::mem::take(tables).into_iter().map(Some).chain([None]) {
        let next =
            table.as_ref().map_or((series_end, changes), |it| (it.meta.series.start, it.meta.changes.start));
        if next.0 > series || next.1 > changes {
            let file = if broken.is_empty() {
                files.adopt(files.new_table().id, Place::Catalog)
            } else {
                broken.remove(0)
            };
            let bytes = files.describe(&file.path()).ok().flatten().map_or(0, |file| file.bytes);
            // Its end is lost, or its header would have been read, so no parity may be trusted.
            let bytes = bytes + 2 * crate::file::BLOCK_BYTES as u64;
            tables.push(Arc::new(Table::new(
                file,
                bytes,
                TableMeta { series: series..next.0, changes: changes..next.1 },
            )));
        }
        (series, changes) = table.as_ref().map_or(next, |it| (it.meta.series.end, it.meta.changes.end));
        tables.extend(table);
    }
}

/// `all` are by id.
fn choose_packs(mut all: Vec<Arc<Pack>>, superseded: &mut Vec<PathBuf>) -> Vec<Arc<Pack>> {
    let (mut chosen, mut served) = (Vec::new(), IdSet::new());
    while let Some(pack) = all.pop() {
        let is_rewritten = !pack.ids.contains(pack.file.id.0);
        let has_all_inputs = || pack.ids.iter().all(|id| all.iter().any(|older| older.ids.contains(id)));
        if !pack.ids.is_disjoint(&served) || (is_rewritten && has_all_inputs()) {
            superseded.push(pack.file.path());
        } else {
            served |= &pack.ids;
            chosen.push(pack);
        }
    }
    chosen.reverse();
    chosen
}
