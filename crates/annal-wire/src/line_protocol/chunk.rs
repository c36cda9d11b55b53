//! Takes a request's lines a few thousand fields at a time: hashes them, finds their series, and batches them.

use std::collections::HashMap;
use std::ops::Range;

use annal_model::{Kind, Quality, Tag, Timestamp, Value};
use annal_store::{Batch, Name, NameHash, Naming, Result, SeriesId, Store, Unnamed};

use super::fault::{BadLine, BadLines, Fault};
use super::key::unescape_name;
use super::lone_quality::{self, StandIns, Stored};
use super::mapping::{Branches, Mapping};
use super::scan::{Field, Literal, Scanner};
use super::{Options, QualityRule, Request};
use crate::intake::{BYTES_A_SAMPLE, COMMIT_BYTES, CONFLICT, LabelFault, Outcome};

/// So many stay in the nearer caches between the passes over them.
const FIELDS_AT_ONCE: usize = 2048;
const PROTOCOL: u8 = 4;
/// What Telegraf may add to every OPC UA line, with a value or without.
const TELEGRAF_TYPE_FIELD: &str = "DataType";
/// The tag in which Telegraf names an OPC UA node.
const TELEGRAF_NODE_TAG: &str = "id";
/// How many series of lines without a value are remembered.
const MAX_REMEMBERED_SERIES: usize = 64 << 10;

/// How far a pass over a request goes. One that must be stored whole or not at all gets all three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Changes nothing.
    Check,
    /// Creates the series, which the store may refuse.
    Name,
    Write,
}

struct Line<'a> {
    start: usize,
    key: &'a [u8],
    time: Timestamp,
    quality: Quality,
    /// The escaped name of the field or tag that gave it, if any did.
    quality_name: &'a [u8],
    /// The index after that of its last field.
    fields_end: usize,
    /// It has a quality and no value. Its last field then stands for the series that the quality is about.
    lacks_value: bool,
    is_telegrafs: bool,
    is_refused: bool,
}

type Parsed<'a> = (&'a [u8], Result<Mapping<'a>, Fault>);

pub(super) struct Chunk<'a> {
    store: &'a Store,
    request: &'a Request<'a>,
    options: &'a Options,
    pass: Pass,
    target: NameHash,
    lines: Vec<Line<'a>>,
    fields: Vec<Field<'a>>,
    /// The last key that was parsed, for what is said about values and for values.
    mappings: [Option<Parsed<'a>>; 2],
    /// Fields whose series has another source, with that source.
    contested: Vec<(usize, String)>,
    /// By key, the series that a quality without a value is about. A new name can add to them.
    subjects: HashMap<&'a [u8], Vec<SeriesId>>,
    branches: Branches,
    /// The lines with a quality of which a value's name was new to the store's cache.
    newcomers: Vec<usize>,
    stand_ins: StandIns,
    remembered_series: usize,
    bad_lines: BadLines,
    samples: u64,
    uncommitted_text_bytes: usize,
}

impl<'a> Chunk<'a> {
    pub fn new(store: &'a Store, request: &'a Request<'a>, options: &'a Options, pass: Pass) -> Self {
        let hash = |text: &str| store.hasher().hash(PROTOCOL, text.as_bytes());
        let expected_fields = (request.lines.len() / 8).min(2 * FIELDS_AT_ONCE);
        Self {
            store,
            request,
            options,
            pass,
            target: hash(request.database).then(hash(request.retention_policy)),
            lines: Vec::with_capacity(expected_fields / 2),
            fields: Vec::with_capacity(expected_fields),
            mappings: [None, None],
            contested: Vec::new(),
            subjects: HashMap::new(),
            branches: Branches::default(),
            newcomers: Vec::new(),
            stand_ins: StandIns::default(),
            remembered_series: 0,
            bad_lines: BadLines::default(),
            samples: 0,
            uncommitted_text_bytes: 0,
        }
    }

    /// Replaces the lines at hand, and `hashes`, with the next ones. Tells whether there were any.
    pub fn fill(
        &mut self,
        scanner: &mut Scanner<'a>,
        rule: &'a QualityRule,
        hashes: &mut Vec<NameHash>,
    ) -> bool {
        let hasher = self.store.hasher();
        // No line has an empty key.
        let (mut hashed_key, mut key_hash) = (&[][..], self.target);
        self.lines.clear();
        self.fields.clear();
        self.newcomers.clear();
        hashes.clear();
        while self.fields.len() < FIELDS_AT_ONCE
            && let Some(start) = scanner.next_start()
        {
            let first = self.fields.len();
            let scanned = scanner
                .line(&mut self.fields)
                .and_then(|(key, time)| Ok((key, time, rule.take(key, &mut self.fields, first)?)));
            let (key, time, found) = match scanned {
                Ok(line) => line,
                Err(fault) => {
                    self.fields.truncate(first);
                    self.bad_lines.add(start, fault);
                    continue;
                }
            };
            let (mut quality, mut lacks_value, mut is_telegrafs) = (Quality::GOOD, false, false);
            if let Some(found) = found {
                let is_no_value =
                    |field: &Field| found.is_telegrafs && field.name == TELEGRAF_TYPE_FIELD.as_bytes();
                (quality, is_telegrafs) = (found.quality, found.is_telegrafs);
                lacks_value = self.fields[first..].iter().all(is_no_value);
                self.fields.extend(
                    lacks_value
                        .then_some(Field { name: found.name, value: Literal::Scalar(Kind::Absent, 0) }),
                );
            }
            if key != hashed_key {
                (hashed_key, key_hash) = (key, self.target.then(hasher.hash(PROTOCOL, key)));
            }
            for field in &self.fields[first..] {
                hashes.push(key_hash.then(hasher.hash(PROTOCOL, field.name)));
            }
            let fields_end = self.fields.len();
            self.lines.push(Line {
                start,
                key,
                time,
                quality,
                quality_name: found.map_or(&[], |found| found.name),
                fields_end,
                lacks_value,
                is_telegrafs,
                is_refused: false,
            });
        }
        !self.lines.is_empty()
    }

    /// Replaces `ids` with the series of each field.
    pub fn resolve(&mut self, hashes: &[NameHash], ids: &mut Vec<Option<SeriesId>>) -> Result<()> {
        self.store.resolve(
            hashes,
            &mut Namer { chunk: self, hashes, first_index: 0, makes_stand_ins: false },
            ids,
        )?;
        // A stand-in is created only where the key has no series, which earlier fields of the chunk may just have got.
        for line in 0..self.lines.len() {
            let Line { lacks_value: true, fields_end, .. } = self.lines[line] else { continue };
            let (index, mut id) = (fields_end - 1, Vec::new());
            if ids[index].is_none() && self.subjects(line)?.is_empty() {
                let hashes = &hashes[index..=index];
                self.store.resolve(
                    hashes,
                    &mut Namer { chunk: self, hashes, first_index: index, makes_stand_ins: true },
                    &mut id,
                )?;
                ids[index] = id[0];
                self.stand_ins = StandIns::default();
            }
        }
        let store = self.store;
        for (index, first) in std::mem::take(&mut self.contested) {
            let (line, field) = (self.line_of(index), self.fields[index].name);
            let Ok((field, mapping)) =
                unescape_name(field).and_then(|field| Ok((field, self.mapping(line, self.is_value(index))?)))
            else {
                continue;
            };
            match mapping.contest(store, &field, &first)? {
                Ok(id) => ids[index] = Some(id),
                Err(fault) => self.refuse(line, fault),
            }
        }
        self.refuse_expired(ids)
    }

    /// The store would refuse these fields too, but could not name their lines.
    fn refuse_expired(&mut self, ids: &mut [Option<SeriesId>]) -> Result<()> {
        let earliest = || self.lines.iter().map(|line| line.time).min().unwrap_or(Timestamp::MAX);
        let (Some(admission), mut first) = (self.store.admission(earliest), 0) else { return Ok(()) };
        for line in 0..self.lines.len() {
            let Line { time, fields_end, lacks_value, .. } = self.lines[line];
            let mut subjects: Vec<_> = if lacks_value {
                self.subjects(line)?.iter().copied().map(Some).collect()
            } else {
                Vec::new()
            };
            for id in ids[first..fields_end].iter_mut().chain(&mut subjects) {
                if let Some(keep) = id.map_or(Ok(None), |id| admission.refuses(id, time))? {
                    *id = None;
                    self.refuse(line, Fault::Expired(time, keep));
                }
            }
            first = fields_end;
        }
        Ok(())
    }

    pub fn add_samples(&mut self, ids: &[Option<SeriesId>], batch: &mut Batch) -> Result<()> {
        self.add_owed_qualities(batch)?;
        if self.lines.iter().any(|line| line.lacks_value) {
            return self.add_with_lone_qualities(ids, batch);
        }
        let mut first = 0;
        for line in 0..self.lines.len() {
            let fields_end = self.lines[line].fields_end;
            self.add_fields(line, first..fields_end, ids, batch)?;
            first = fields_end;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_fields(
        &mut self,
        line: usize,
        own: Range<usize>,
        ids: &[Option<SeriesId>],
        batch: &mut Batch,
    ) -> Result<()> {
        let Line { time, quality, .. } = self.lines[line];
        for (field, id) in self.fields[own.clone()].iter().zip(&ids[own]) {
            match (*id, field.value) {
                (None, _) => {}
                (Some(id), Literal::Scalar(kind, bits)) => {
                    batch.push_scalar(id, time, bits, Tag { kind, quality })
                }
                (Some(id), Literal::Text(text)) => {
                    self.uncommitted_text_bytes += text.len() + BYTES_A_SAMPLE;
                    batch.push(id, time, field.value.to_value(), quality);
                }
            }
        }
        if batch.len() * BYTES_A_SAMPLE + self.uncommitted_text_bytes >= COMMIT_BYTES {
            self.commit(batch)?;
        }
        Ok(())
    }

    /// A lone quality goes to the values that its subjects have at its time. If they have none, each gets a sample.
    #[cold]
    fn add_with_lone_qualities(&mut self, ids: &[Option<SeriesId>], batch: &mut Batch) -> Result<()> {
        if !batch.is_empty() {
            self.commit(batch)?;
        }
        let timeline = self.store.timeline();
        let (mut stored, mut added, mut first) = (Stored::new(timeline.reader()), HashMap::new(), 0);
        for line in 0..self.lines.len() {
            let Line { time, quality, fields_end, lacks_value, .. } = self.lines[line];
            let subjects = if lacks_value { self.subjects(line)?.to_vec() } else { Vec::new() };
            let own = first..fields_end - usize::from(!subjects.is_empty());
            added.extend(own.clone().filter_map(|field| Some(((ids[field]?, time), field))));
            let mut values = Vec::new();
            for &series in &subjects {
                let value = match added.get(&(series, time)) {
                    Some(&field) => Some(self.fields[field].value.to_value()),
                    None => stored.at(series, time)?.map(|sample| sample.value),
                };
                values.extend(value.filter(|value| *value != Value::Absent).map(|value| (series, value)));
            }
            if values.is_empty() {
                values.extend(subjects.into_iter().map(|series| (series, Value::Absent)));
            }
            // An object cannot be written again without its bytes.
            for (series, value) in values.into_iter().filter(|(_, value)| !matches!(value, Value::Object(_)))
            {
                self.uncommitted_text_bytes += if let Value::Text(text) = &value { text.len() } else { 0 };
                batch.push(series, time, value, quality);
            }
            self.add_fields(line, own, ids, batch)?;
            first = fields_end;
        }
        Ok(())
    }

    /// Gives the series that the newcomers have made known what has waited for them in stand-ins.
    fn add_owed_qualities(&mut self, batch: &mut Batch) -> Result<()> {
        let (store, mut owing) = (self.store, Vec::new());
        let mut newcomers = std::mem::take(&mut self.newcomers);
        newcomers.dedup();
        for line in newcomers {
            let (Ok(name), Ok(mapping)) =
                (unescape_name(self.lines[line].quality_name), self.mapping(line, false))
            else {
                continue;
            };
            let labels = mapping.labels(&name);
            owing.extend(self.stand_ins.find(store, &labels)?.map(|stand_in| (stand_in, line)));
        }
        if !owing.is_empty() {
            // Earlier lines of this request may have added to them.
            self.commit(batch)?;
        }
        for (stand_in, line) in owing {
            for &series in self.subjects(line)? {
                let owed = lone_quality::owed(store, stand_in, series)?;
                owed.into_iter().for_each(|it| batch.push(series, it.time, it.value, it.quality));
            }
        }
        Ok(())
    }

    pub fn finish(mut self, batch: &mut Batch) -> Result<(Outcome, Vec<BadLine>)> {
        if self.pass == Pass::Write {
            self.commit(batch)?;
        }
        let bad_lines = self.bad_lines.numbered(self.request.lines);
        Ok((
            Outcome { samples: self.samples, refusals: self.bad_lines.refusals, ..Outcome::default() },
            bad_lines,
        ))
    }

    fn commit(&mut self, batch: &mut Batch) -> Result<()> {
        // What expires here has been named already, or was still in time when it came.
        let mut outcome = Outcome { samples: batch.len() as u64, ..Outcome::default() };
        if self.request.accepts_partial {
            outcome.store(self.store, batch)?;
        } else {
            outcome.settle(self.store.write(batch))?;
        }
        if let Some((count, example)) = outcome.refusals.first(CONFLICT) {
            self.bad_lines.refusals.add(CONFLICT, count, || example);
        }
        self.samples += outcome.samples;
        self.uncommitted_text_bytes = 0;
        batch.clear();
        Ok(())
    }

    /// The series that the quality of a line without a value is about: those that its key has written.
    #[cold]
    fn subjects(&mut self, line: usize) -> Result<&[SeriesId]> {
        let (Line { key, quality_name, is_telegrafs, .. }, store) = (&self.lines[line], self.store);
        let (key, is_telegrafs, stand_in) = (*key, *is_telegrafs, unescape_name(quality_name));
        if !self.subjects.contains_key(key) {
            let mut branches = std::mem::take(&mut self.branches);
            let (Ok(mapping), Ok(stand_in)) = (self.mapping(line, true), stand_in) else { return Ok(&[]) };
            let mut fields = mapping.known_fields(store, &mut branches)?;
            fields.retain(|(field, _)| *field != stand_in && !(is_telegrafs && field == TELEGRAF_TYPE_FIELD));
            // Telegraf sends a line for each node. Without the node's tag, nothing tells which one this is.
            if is_telegrafs && fields.len() > 1 && mapping.key.tag(TELEGRAF_NODE_TAG).is_none() {
                fields.clear();
            }
            if self.remembered_series > MAX_REMEMBERED_SERIES {
                self.forget_subjects();
            }
            (self.branches, self.remembered_series) = (branches, self.remembered_series + fields.len() + 1);
            self.subjects.insert(key, fields.into_iter().map(|(_, id)| id).collect());
        }
        Ok(&self.subjects[key])
    }

    fn forget_subjects(&mut self) {
        if std::mem::take(&mut self.remembered_series) > 0 {
            (self.subjects, self.branches) = Default::default();
        }
    }

    fn line_of(&self, field: usize) -> usize {
        self.lines.partition_point(|line| line.fields_end <= field)
    }

    /// Whether a field is neither a stand-in nor Telegraf's word on the type.
    fn is_value(&self, index: usize) -> bool {
        let (field, line) = (self.fields[index], &self.lines[self.line_of(index)]);
        let is_type = line.is_telegrafs && field.name == TELEGRAF_TYPE_FIELD.as_bytes();
        !is_type && !matches!(field.value, Literal::Scalar(Kind::Absent, _))
    }

    fn mapping(&mut self, line: usize, is_for_values: bool) -> Result<&Mapping<'a>, Fault> {
        let (key, last) = (self.lines[line].key, &mut self.mappings[usize::from(is_for_values)]);
        last.take_if(|(parsed, _)| !std::ptr::eq(*parsed, key) && *parsed != key);
        let (_, mapping) =
            last.get_or_insert_with(|| (key, Mapping::new(key, self.request, self.options, is_for_values)));
        mapping.as_ref().map_err(Fault::clone)
    }

    fn refuse(&mut self, line: usize, fault: Fault) {
        if !std::mem::replace(&mut self.lines[line].is_refused, true) {
            self.bad_lines.add(self.lines[line].start, fault);
        }
    }
}

/// Names some fields of a chunk for the store.
struct Namer<'c, 'a> {
    chunk: &'c mut Chunk<'a>,
    hashes: &'c [NameHash],
    first_index: usize,
    makes_stand_ins: bool,
}

impl Naming for Namer<'_, '_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        let chunk = &mut *self.chunk;
        let (field, line) = (chunk.fields[self.first_index + index], chunk.line_of(self.first_index + index));
        if !self.makes_stand_ins {
            if matches!(field.value, Literal::Scalar(Kind::Absent, _)) {
                return None;
            }
            chunk.forget_subjects();
        }
        let (limits, is_value) = (&chunk.options.limits, chunk.is_value(self.first_index + index));
        let named = unescape_name(field.name)
            .and_then(|field| chunk.mapping(line, is_value)?.name(&field, limits, name));
        named.map_err(|fault| chunk.refuse(line, fault)).ok()?;
        chunk.newcomers.extend((is_value && !chunk.lines[line].quality_name.is_empty()).then_some(line));
        (chunk.pass != Pass::Check).then(|| self.hashes[index])
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        let index = self.first_index + index;
        match why {
            Unnamed::OtherSource(first) => self.chunk.contested.push((index, first)),
            why => self.chunk.refuse(self.chunk.line_of(index), LabelFault::from(why).into()),
        }
    }
}
