//! Makes a sound table of what is left of a damaged one.
//!
//! The labels and the label index each say all that the other does, and the log may still have the latest changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::Reader;
use annal_model::{Labels, METRIC_NAME, TreePath};

use super::change::Change;
use super::node::Node;
use super::recent::Recent;
use super::{Catalog, Identity, Table, TableMeta, keys};
use crate::error::Result;
use crate::file::{Extent, StoredFile};
use crate::ids::{IdSet, SeriesId, stored_ids};

const FRAME_START: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();

/// The changes to the catalog that the log has, by number.
#[derive(Default)]
pub(crate) struct LoggedChanges<'a>(BTreeMap<u64, Change<'a>>);

impl<'a> LoggedChanges<'a> {
    pub fn add(&mut self, record: &'a [u8]) -> Result<(), Malformed> {
        let mut reader = Reader::new(record);
        while !reader.is_empty() {
            let change = Change::decode(&mut reader)?;
            self.0.insert(change.number, change);
        }
        Ok(())
    }

    pub fn created(&self) -> IdSet {
        self.0.values().flat_map(|it| it.first_id..it.first_id + it.series.len() as u64).collect()
    }
}

impl Table {
    /// Takes its meta, and the store's identity, from its own header.
    pub fn describe(file: StoredFile, bytes: u64) -> Result<(Self, Identity)> {
        let (header, offset) = file.read_header()?;
        let reader = &mut Reader::new(&header);
        let read = TableMeta::decode(reader).and_then(|meta| Ok((meta, Identity::decode(reader)?)));
        let (meta, identity) = read.map_err(|cause| file.damage(offset, cause))?;
        Ok((Self::new(file, bytes, meta), identity))
    }

    /// Visits the keys and values of every leaf that can be read. Gives the first bytes of the keys on both
    /// sides of each stretch that cannot.
    pub fn each_entry(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<Vec<[u8; 2]>> {
        let (mut gaps, mut last_kind) = (Vec::<[u8; 2]>::new(), 0);
        let stretches = self.file.sound_stretches()?;
        for (index, stretch) in stretches.iter().enumerate() {
            gaps.extend((index > 0).then_some([last_kind, u8::MAX]));
            let mut rest = &stretch[..];
            while let Some(start) = rest.windows(4).position(|bytes| bytes == FRAME_START) {
                let frame = zstd::zstd_safe::find_frame_compressed_size(&rest[start..]).ok();
                let node = frame.and_then(|len| {
                    Some((Node::decode(Extent::default(), &rest[start..][..len]).ok()?, len))
                });
                rest = &rest[start + node.as_ref().map_or(1, |node| node.1)..];
                for (key, value) in
                    node.iter().flat_map(|node| node.0.entries()).filter(|it| !it.0.is_empty())
                {
                    last_kind = key[0];
                    gaps.iter_mut()
                        .rev()
                        .take_while(|gap| gap[1] == u8::MAX)
                        .for_each(|gap| gap[1] = last_kind);
                    visit(key, value);
                }
            }
        }
        gaps.extend(self.header().is_err().then_some([last_kind, u8::MAX]));
        Ok(gaps)
    }
}

/// What can be saved of a table.
#[derive(Default)]
pub(crate) struct Remains {
    labels: BTreeMap<u64, String>,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    voided: IdSet,
    /// The series with samples whose labels are lost, and the names that they get.
    pub renamed: Vec<(SeriesId, Labels)>,
    /// Whether settings, descriptions, label positions or drops may be lost.
    pub may_lack_entries: bool,
}

impl Remains {
    /// `with_samples` are the series that are worth a made-up name.
    pub fn of(
        table: &Table,
        identity: Identity,
        log: &LoggedChanges<'_>,
        with_samples: &IdSet,
    ) -> Result<Self> {
        let (mut remains, mut index, mut hashes) = (Self::default(), Vec::new(), BTreeMap::new());
        let gaps =
            table.each_entry(|key, value| match (key[0], keys::read_series(key), keys::text(value)) {
                (keys::LABELS, Some((_, id)), Ok(labels)) => {
                    drop(remains.labels.insert(id.0, labels.to_owned()))
                }
                (keys::POSTINGS, ..) => index.push((key.to_vec(), value.to_vec())),
                (keys::HASH, ..) => drop(hashes.insert(key.to_vec(), value.to_vec())),
                (keys::POINT | keys::LABELS, ..) => {}
                _ => drop(remains.entries.insert(key.to_vec(), value.to_vec())),
            })?;
        let is_index_whole = !gaps.iter().any(|&[before, after]| (before..=after).contains(&keys::POSTINGS));
        for (id, labels) in labels_from_index(&index, &remains.labels.keys().copied().collect()) {
            let same_hash = hashes.get(&keys::hash(identity.hash(labels.encoded()))[..]);
            if is_index_whole
                || same_hash.is_some_and(|ids| stored_ids(ids).is_ok_and(|ids| ids.contains(id)))
            {
                remains.labels.insert(id, labels.encoded().to_owned());
            }
        }
        let (header, series) = (table.header().ok(), &table.meta.series);
        // A series of an older table is here only if it was renamed.
        let renamed = || remains.labels.range(..series.start).map(|it| *it.0).collect();
        remains.voided = header.as_ref().map_or_else(renamed, |header| header.roster.voided.clone());
        let changes = Vec::from_iter(log.0.range(table.meta.changes.clone()).map(|it| it.1));
        changes.iter().for_each(|change| remains.apply(change));
        let is_derived = |&[before, after]: &[u8; 2]| {
            before == after && keys::holds_ids(&[before]) | (before == keys::LABELS)
        };
        remains.may_lack_entries =
            changes.len() < table.meta.changes.clone().count() && !gaps.iter().all(is_derived);
        let is_defined = |id: &u64| match &header {
            Some(header) => header.roster.defined.contains(*id),
            None => series.contains(id) && !remains.voided.contains(*id),
        };
        let unnamed = with_samples.iter().filter(|id| is_defined(id) && !remains.labels.contains_key(id));
        remains.renamed = unnamed.map(|id| (SeriesId(id), made_up_name(id))).collect();
        remains.labels.extend(remains.renamed.iter().map(|(id, labels)| (id.0, labels.encoded().to_owned())));
        Ok(remains)
    }

    /// A rename or a drop that is lost would give a series back a name that a later one has taken.
    /// `index` is that of the damaged table.
    pub fn part_namesakes(
        &mut self,
        tables: &[Arc<Table>],
        index: usize,
        identity: Identity,
        log: &LoggedChanges<'_>,
    ) -> Result<()> {
        let (older, mut voided) = (Catalog::new(identity, tables[..index].to_vec(), 0).view(), IdSet::new());
        let mut namesakes = IdSet::new();
        let mut note = |id: u64, labels: &str| {
            let found = older.find(&Labels::from_encoded(labels), identity).ok().flatten();
            namesakes.extend(found.map(|found| found.0).filter(|&found| found != id));
        };
        self.labels.iter().for_each(|(&id, labels)| note(id, labels));
        for newer in &tables[index + 1..] {
            newer.header().into_iter().for_each(|header| voided |= &header.roster.voided);
            newer.each_entry(|key, value| {
                keys::explain_entry(key, value).1.into_iter().for_each(|(id, labels)| note(id.0, labels))
            })?;
        }
        for change in log.0.range(tables[index].meta.changes.end..).map(|it| it.1) {
            voided.extend(change.renames.iter().map(|it| it.0.0));
            (change.first_id..).zip(&change.series).for_each(|(id, labels)| note(id, labels));
            change.renames.iter().filter(|it| !it.1.is_empty()).for_each(|&(id, labels)| note(id.0, labels));
        }
        for id in namesakes - &self.voided - &voided {
            self.voided.insert(id);
            self.labels.insert(id, made_up_name(id).encoded().to_owned());
            self.renamed.push((SeriesId(id), made_up_name(id)));
        }
        // Those that were renamed or dropped later need no name from here.
        self.renamed.retain(|(id, _)| !voided.contains(id.0));
        Ok(())
    }

    fn apply(&mut self, change: &Change<'_>) {
        self.labels.extend((change.first_id..).zip(change.series.iter().map(|&labels| labels.to_owned())));
        for &(SeriesId(id), labels) in &change.renames {
            self.voided.insert(id);
            if labels.is_empty() {
                self.labels.remove(&id)
            } else {
                self.labels.insert(id, labels.to_owned())
            };
        }
        self.entries.extend(change.entries.iter().cloned());
    }

    /// Writes the table that takes the place of `damaged`. The `older` ones must be sound.
    pub fn write(mut self, damaged: &Table, older: &[Arc<Table>], identity: Identity) -> Result<Table> {
        self.place_labels(older, identity)?;
        let mut recent = Recent::after(&damaged.meta);
        let renames = self.labels.iter().map(|(&id, labels)| (SeriesId(id), labels.as_str())).collect();
        recent.apply(
            Change { renames, entries: self.entries.into_iter().collect(), ..Change::default() },
            identity,
        );
        (recent.meta, recent.roster.voided) = (damaged.meta.clone(), self.voided);
        recent.write_table(&damaged.file.files, identity)
    }

    /// Gives a position to each label name that has lost its own.
    fn place_labels(&mut self, older: &[Arc<Table>], identity: Identity) -> Result<()> {
        let older = Catalog::new(identity, older.to_vec(), 0).view();
        let mut by_metric = BTreeMap::<&str, indexmap::IndexSet<&str>>::new();
        for labels in self.labels.values().filter(|labels| TreePath::of_point(labels).is_none()) {
            let (metric, others): (Vec<_>, Vec<_>) =
                Labels::decode(labels).partition(|it| it.0 == METRIC_NAME);
            by_metric
                .entry(metric.first().map_or("", |it| it.1))
                .or_default()
                .extend(others.iter().map(|it| it.0));
        }
        for (metric, mut used) in by_metric {
            let key = keys::positions(metric);
            let mut names = match self.entries.get(&key).and_then(|it| keys::read_positions(it).ok()) {
                Some(names) => names,
                None => older.entry_reader().label_positions(metric)?.unwrap_or_default(),
            };
            let placed = foldhash::HashSet::from_iter(names.iter().cloned());
            used.retain(|name| !placed.contains(*name));
            names.extend(used.into_iter().map(str::to_owned));
            self.entries.insert(key, keys::encode_positions(names.iter()));
        }
        Ok(())
    }
}

/// The labels that the index has of each series that is not `known`.
fn labels_from_index(index: &[(Vec<u8>, Vec<u8>)], known: &IdSet) -> Vec<(u64, Labels)> {
    let mut pairs = BTreeMap::<u64, Vec<(&str, &str)>>::new();
    for (key, ids) in index {
        if let (Ok(pair), Ok(ids)) = (keys::read_postings(key), stored_ids(ids)) {
            (ids - known).iter().for_each(|id| pairs.entry(id).or_default().push(pair));
        }
    }
    pairs.into_iter().filter_map(|(id, pairs)| Some((id, Labels::new(pairs).ok()?))).collect()
}

pub(crate) fn made_up_name(id: u64) -> Labels {
    let path = TreePath::root().child("lost").child(&*format!("series_{id}"));
    path.point_labels().expect("it is outside the labelled branches")
}
