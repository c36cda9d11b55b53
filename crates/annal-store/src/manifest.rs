//! The manifest records which files make up the store. Each change replaces it whole, by a rename.
//!
//! Invariant: a file and its name are durable before the manifest names it.
//!
//! The file holds these fields [twice](crate::file). Numbers are varints.
//!
//! | field            | content                                                              |
//! |------------------|----------------------------------------------------------------------|
//! | identity         | [`Identity`]                                                         |
//! | store id         | differs between a store and its snapshots and clones, which share an identity |
//! | next file        | no file has this id or a greater one                                 |
//! | first log        | the number of the oldest log file that a start must replay           |
//! | flushed sequence | the commits up to this one are in segments                           |
//! | tables           | count; for each, oldest first: id, size and [`TableMeta`]            |
//! | segments         | count; for each, by last sequence: id, folder, size, [`SegmentMeta`] and [`Holdings`] |
//! | flags            | one byte: 1 if the packs are outside the store's folder, plus 2 if the catalog may have retention rules |
//! | packs            | count, and each [`Pack`]                                             |
//! | object series    | length, and the [set](crate::ids) of those that ever held an object or long text |

use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};

use crate::catalog::{Identity, Table, TableMeta};
use crate::error::{Error, Result};
use crate::file::{Files, Format, MANIFEST, Place, StoredFile};
use crate::ids::{FileId, IdSet, Sequence, put_id_set, stored_ids};
use crate::ledger::{LEDGER, Ledger};
use crate::pack::{Holdings, Pack};
use crate::recovery::is_consistent;
use crate::segment::{Segment, SegmentMeta};
use crate::snapshot::UNFINISHED;

pub(crate) const DRAFT: &str = "manifest.new";

#[derive(Clone)]
pub(crate) struct Manifest {
    pub identity: Identity,
    pub store_id: u64,
    pub first_log: u64,
    pub flushed_sequence: Sequence,
    pub tables: Vec<Arc<Table>>,
    pub segments: Vec<Arc<Segment>>,
    pub has_packs_elsewhere: bool,
    /// Set before a retention rule is stored, so that a loss need not stop the retention of a store that had none.
    pub may_have_rules: bool,
    pub packs: Vec<Arc<Pack>>,
    pub object_series: IdSet,
}

impl Manifest {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let (tables, packs) = (self.tables.iter().map(|it| &it.file), self.packs.iter().map(|it| &it.file));
        tables.chain(self.segments.iter().map(|it| &it.file)).chain(packs)
    }

    pub fn encode(&self, next_id: FileId) -> Vec<u8> {
        let mut out = Vec::new();
        self.identity.encode(&mut out);
        put_varint(&mut out, self.store_id);
        for field in [next_id.0, self.first_log, self.flushed_sequence.0, self.tables.len() as u64] {
            put_varint(&mut out, field);
        }
        for table in &self.tables {
            put_varint(&mut out, table.file.id.0);
            put_varint(&mut out, table.bytes);
            table.meta.encode(&mut out);
        }
        put_varint(&mut out, self.segments.len() as u64);
        for segment in &self.segments {
            let Place::Segments(folder) = segment.file.place else { panic!("a segment lies in the catalog") };
            for field in [segment.file.id.0, folder.into(), segment.bytes] {
                put_varint(&mut out, field);
            }
            segment.meta.encode(&mut out);
            segment.holdings.encode(&mut out);
        }
        out.push(u8::from(self.has_packs_elsewhere) | u8::from(self.may_have_rules) << 1);
        put_varint(&mut out, self.packs.len() as u64);
        self.packs.iter().for_each(|pack| pack.encode(&mut out));
        let mut object_series = Vec::new();
        put_id_set(&mut object_series, self.object_series.clone());
        put_bytes(&mut out, &object_series);
        out
    }

    /// After a failure, either this manifest or the one before may be the durable one.
    pub fn write(&self, files: &Files) -> Result<()> {
        let (draft, next_id) = (files.root.join(DRAFT), files.next_id());
        files.write_whole(&draft, &Format::Manifest.twice(&self.encode(next_id)))?;
        self.files().for_each(StoredFile::keep);
        files.move_into_place(&draft, &files.root.join(MANIFEST))?;
        // An older ledger says less, but nothing that is false.
        Ledger::update(files, self, next_id).unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok(())
    }

    /// Gives `None` if there is no manifest, and mends a copy that is damaged.
    pub fn read(files: &Arc<Files>) -> Result<Option<Self>> {
        let Some((manifest, is_intact)) = Self::read_as_it_is(files)? else { return Ok(None) };
        if !is_intact {
            let path = files.root.join(MANIFEST);
            files.report_damage(format_args!(
                "{} is damaged, but one of its two copies is sound",
                path.display()
            ));
            manifest.write(files).unwrap_or_else(|error| tracing::warn!("cannot mend the manifest: {error}"));
        }
        Ok(Some(manifest))
    }

    /// Also says whether both copies are sound.
    pub fn read_as_it_is(files: &Arc<Files>) -> Result<Option<(Self, bool)>> {
        if files.exists(&files.root.join(UNFINISHED))? {
            return Err(Error::Unfinished { path: files.root.clone() });
        }
        let (path, ledger) = (files.root.join(MANIFEST), files.root.join(LEDGER));
        match files.read_whole(&path)? {
            Some(bytes) => {
                let read =
                    Format::Manifest.read_twice(&bytes, &path, |reader| Self::decode(reader, files))?;
                Ledger::refuse_outdated(files, &read.0).map(|()| Some(read))
            }
            None if files.exists(&ledger)? => Err(Error::ManifestLost { path, unlisted: ledger }),
            None => Ok(None),
        }
    }

    pub fn decode(reader: &mut Reader<'_>, files: &Arc<Files>) -> Result<Self, Malformed> {
        let (identity, store_id) = (Identity::decode(reader)?, reader.varint()?);
        files.set_next_id(FileId(reader.varint()?));
        let (first_log, flushed_sequence) = (reader.varint()?, Sequence(reader.varint()?));
        let tables = (0..reader.count()?).map(|_| {
            let file = files.adopt(FileId(reader.varint()?), Place::Catalog);
            Ok(Arc::new(Table::new(file, reader.varint()?, TableMeta::decode(reader)?)))
        });
        let tables = tables.collect::<Result<_, _>>()?;
        let segments = (0..reader.count()?).map(|_| {
            let file = files.adopt(FileId(reader.varint()?), Place::Segments(reader.varint()? as u32));
            let (bytes, meta) = (reader.varint()?, SegmentMeta::decode(reader)?);
            Ok(Arc::new(Segment { file, bytes, meta, holdings: Holdings::decode(reader)? }))
        });
        let segments = segments.collect::<Result<_, _>>()?;
        let flags @ 0..4 = reader.byte()? else { return Err(Malformed("it has an unknown flag")) };
        let manifest = Self {
            identity,
            store_id,
            first_log,
            flushed_sequence,
            tables,
            segments,
            has_packs_elsewhere: flags & 1 != 0,
            may_have_rules: flags & 2 != 0,
            packs: (0..reader.count()?)
                .map(|_| Pack::decode(reader, files).map(Arc::new))
                .collect::<Result<_, _>>()?,
            object_series: stored_ids(reader.bytes()?)?,
        };
        if is_consistent(&manifest, files.next_id()) {
            Ok(manifest)
        } else {
            Err(Malformed("it contradicts itself"))
        }
    }
}
