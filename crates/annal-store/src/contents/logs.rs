//! Reads a log file without replaying it, and writes one anew without what is damaged.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use annal_codec::Malformed;
use annal_model::{Sample, TimeRange, Timestamp, Value};

use crate::batch::Batch;
use crate::commit::split_write;
use crate::error::Result;
use crate::file::{BLOCK_BYTES, Files, Flaw, Format, PREAMBLE_BYTES};
use crate::ids::{IdSet, Sequence, Track};
use crate::log::{self, Record, RecordKind};
use crate::pack::{Fill, Reference};
use crate::tombstone::Tombstone;

/// No record has so few bytes that are not zero.
const STRAY_BYTES: usize = 4;

#[derive(Default)]
pub(crate) struct LogFile {
    pub number: u64,
    pub path: PathBuf,
    /// Nothing if it is missing.
    pub bytes: Option<u64>,
    pub gaps: Vec<Gap>,
    twins: log::Twins,
    pub may_lack_twins: bool,
    /// Of its intact writes and deletes.
    pub sequences: Option<RangeInclusive<Sequence>>,
    pub samples: u64,
    pub tracks: IdSet,
    pub catalog: Vec<Vec<u8>>,
    pub deletes: Vec<Tombstone>,
    pub fills: Vec<(u64, Fill)>,
    /// Each object, with its place if that is a pack.
    pub objects: Vec<(Sequence, Track, Timestamp, Option<Reference>)>,
}

/// A damaged stretch.
#[derive(Default)]
pub(crate) struct Gap {
    pub offset: u64,
    /// The file's intact commits on either side.
    pub after: Option<Sequence>,
    pub before: Option<Sequence>,
    pub is_padding: bool,
    /// Whether the file is gone from here on. Later commits may have taken the numbers of those that it had.
    pub is_cut: bool,
    /// If not, it may be a write that a crash has cut off.
    was_synced: bool,
    /// What its first record seems to have written.
    pub guess: BTreeMap<Track, TimeRange>,
}

/// Decodes a write, and gives the fills of its packs.
fn decode(payload: &[u8], has_packs: bool, batch: &mut Batch) -> Result<Vec<(u64, Fill)>, Malformed> {
    let (fills, rows) = split_write(payload, has_packs)?;
    batch.decode(rows, &mut Vec::new()).map(|()| fills)
}

impl LogFile {
    pub fn read(files: &Files, number: u64) -> Result<Self> {
        Self::read_at(files, number, log::path(files, number))
    }

    pub fn read_at(files: &Files, number: u64, path: PathBuf) -> Result<Self> {
        let mut log = Self { number, path, ..Self::default() };
        let Some(bytes) = files.read_whole(&log.path)? else {
            return Ok(Self { gaps: vec![Gap { is_cut: true, ..Gap::default() }], ..log });
        };
        let (mut scanned, mut batch) = (log::scan(&bytes, number), Batch::default());
        if scanned.records.is_empty() && bytes.len() > PREAMBLE_BYTES {
            Format::Log.refuse_unknown_version(&bytes, &log.path)?;
        }
        log.twins = scanned.twins(&bytes, number);
        log.may_lack_twins = log.twins.may_be_lost(0);
        let undecodable = scanned.records.extract_if(.., |(_, record)| log.add(*record, &mut batch).is_err());
        scanned.damage.extend(undecodable.map(|it| it.0));
        scanned.damage.sort_unstable();
        let bytes = &bytes[..scanned.end];
        log.gaps = scanned.damage.iter().map(|&offset| Gap::at(offset, bytes, &scanned.records)).collect();
        Ok(Self { bytes: Some(bytes.len() as u64), ..log })
    }

    /// Judges it by the size that it is known to have had, and adds a gap if that is more than it has.
    pub fn expect(&mut self, least_bytes: u64) {
        self.may_lack_twins = self.twins.may_be_lost(least_bytes);
        self.gaps.iter_mut().for_each(|gap| gap.was_synced = gap.offset < log::unsynced_from(least_bytes));
        let offset = self.bytes.unwrap_or(0);
        if least_bytes > offset.max(PREAMBLE_BYTES as u64) {
            // The record that the cut goes through is part of the same loss.
            let torn = self.gaps.pop_if(|gap| gap.before.is_none() && !gap.is_padding);
            self.gaps.push(Gap { is_cut: true, ..torn.unwrap_or(Gap { offset, ..Gap::default() }) });
        }
    }

    fn add(
        &mut self,
        Record { kind, sequence, payload }: Record<'_>,
        batch: &mut Batch,
    ) -> Result<(), Malformed> {
        if kind == RecordKind::Catalog {
            self.catalog
                .extend(self.catalog.last().is_none_or(|last| last != payload).then(|| payload.to_vec()));
            return Ok(());
        } else if kind == RecordKind::Delete {
            let delete = Tombstone::decode(sequence, payload)?;
            // Each is logged twice.
            self.deletes.extend(
                self.deletes
                    .iter()
                    .rfind(|it| it.sequence <= sequence)
                    .is_none_or(|it| it.sequence < sequence)
                    .then_some(delete),
            );
        } else {
            self.fills.extend(decode(payload, kind == RecordKind::Objects, batch)?);
            self.samples += batch.len() as u64;
            self.tracks.extend(batch.tracks.chunk_by(|a, b| a == b).map(|run| run[0].0));
            for row in (0..batch.len()).filter(|_| kind == RecordKind::Objects) {
                if let Some(Value::Object(object)) = batch.samples.compound(row) {
                    let time = batch.samples.times()[row];
                    self.objects.push((sequence, batch.tracks[row], time, Reference::of(&object.body)));
                }
            }
        }
        self.sequences = Some(self.sequences.as_ref().map_or(sequence, |it| *it.start())..=sequence);
        Ok(())
    }

    /// `is_harmless` tells the gaps that cost nothing.
    pub fn flaws(&self, is_harmless: impl Fn(&Gap) -> bool) -> Vec<Flaw> {
        let flaw = |gap: &Gap| Flaw {
            offset: gap.offset,
            cause: match (self.bytes, gap.is_padding, gap.before) {
                (None, ..) => Flaw::MISSING.cause,
                _ if gap.is_cut => "the file has lost its end",
                (_, true, _) => "bytes between its records have changed",
                (_, _, Some(_)) => "a record fails its checksum",
                _ if gap.was_synced => "its end is damaged, where it had acknowledged writes",
                (_, _, None) => {
                    "its end is damaged, as it also is when a crash cuts off an unacknowledged write"
                }
            },
            is_mendable: is_harmless(gap),
        };
        self.gaps.iter().map(flaw).collect()
    }

    /// Its intact records as a sound file, with the rows that pass and without the fills of packs.
    pub fn sifted(
        &self,
        files: &Files,
        mut passes: impl FnMut(Sequence, Track, &Sample) -> bool,
    ) -> Result<Vec<u8>> {
        let (bytes, mut out) = (files.read_whole(&self.path)?.unwrap_or_default(), Format::Log.preamble());
        let (mut group, mut batch, mut kept) = (Vec::new(), Batch::default(), Batch::default());
        let end_group = |out: &mut Vec<u8>, group: &mut Vec<u8>| {
            if !group.is_empty() {
                out.append(group);
                out.resize(out.len().next_multiple_of(BLOCK_BYTES), 0);
            }
        };
        for (offset, record) in log::scan(&bytes, self.number).records {
            let has_packs = record.kind == RecordKind::Objects;
            let payload = match record.kind {
                RecordKind::Catalog => record.payload.to_vec(),
                RecordKind::Delete if Tombstone::decode(record.sequence, record.payload).is_ok() => {
                    record.payload.to_vec()
                }
                RecordKind::Batch | RecordKind::Objects
                    if decode(record.payload, has_packs, &mut batch).is_ok() =>
                {
                    kept.clear();
                    for (&track, sample) in batch.tracks.iter().zip(batch.samples.iter()) {
                        if passes(record.sequence, track, &sample) {
                            kept.tracks.push(track);
                            kept.samples.push(sample.time, sample.value, sample.quality);
                        }
                    }
                    kept.encode(if has_packs { vec![0] } else { Vec::new() })
                }
                _ => continue,
            };
            // This keeps the copies of a record in different blocks.
            if offset % BLOCK_BYTES == 0 {
                end_group(&mut out, &mut group);
            }
            Record { payload: &payload, ..record }.encode(self.number, out.len() as u64, &mut group);
        }
        end_group(&mut out, &mut group);
        Ok(out)
    }
}

impl Gap {
    fn at(offset: usize, file: &[u8], records: &[(usize, Record<'_>)]) -> Self {
        let (earlier, later) = records.split_at(records.partition_point(|record| record.0 < offset));
        let commit = |(_, it): &(usize, Record<'_>)| (it.kind != RecordKind::Catalog).then_some(it.sequence);
        let (start, end) = (offset.max(PREAMBLE_BYTES), later.first().map_or(file.len(), |next| next.0));
        let is_padding = file.get(start..end).is_some_and(|bytes| {
            let fills_a_block = end % BLOCK_BYTES == 0 && bytes.len() < BLOCK_BYTES;
            bytes.is_empty()
                || (fills_a_block && bytes.iter().filter(|&&byte| byte != 0).count() <= STRAY_BYTES)
        });
        let (mut batch, mut guess) = (Batch::default(), BTreeMap::new());
        if Record::unverified(&file[..end], start)
            .is_some_and(|(has_packs, it)| decode(it, has_packs, &mut batch).is_ok())
        {
            for (&track, &time) in batch.tracks.iter().zip(batch.samples.times()) {
                let span: &mut TimeRange = guess.entry(track).or_insert(TimeRange::EMPTY);
                *span = span.hull(TimeRange { first: time, last: time });
            }
        }
        let (after, before) = (earlier.iter().rev().find_map(commit), later.iter().find_map(commit));
        Self { offset: offset as u64, after, before, is_padding, is_cut: false, was_synced: false, guess }
    }
}
