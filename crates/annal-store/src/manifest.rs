//! The manifest records which files make up the store. Each change replaces it whole, by a rename.
//!
//! Invariant: a file and its name are durable before the manifest names it.
//!
//! The file is two equal copies, with zeros between them so that the second starts a 4,096-byte block.
//! A copy is the [preamble](crate::file), the length of the fields below, those fields, and a little-endian
//! CRC-32C of all that. Numbers are varints.
//!
//! | field            | content                                                              |
//! |------------------|----------------------------------------------------------------------|
//! | identity         | [`Identity`]                                                         |
//! | next file        | no file has this id or a greater one                                 |
//! | first log        | the number of the oldest log file that a start must replay           |
//! | flushed sequence | the commits up to this one are in segments                           |
//! | tables           | count; for each, oldest first: id, size and [`TableMeta`]            |
//! | segments         | count; for each, by last sequence: id, folder, size, [`SegmentMeta`] and [`Holdings`] |
//! | packs elsewhere  | 1 if they are outside the store's folder, or else 0                  |
//! | packs            | count, and each [`Pack`]                                             |
//! | object series    | length, and the [set](crate::ids) of those that ever held an object or long text |

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};

use crate::catalog::{Identity, Table, TableMeta};
use crate::error::{Error, IoContext, Result};
use crate::file::{BLOCK_BYTES, Files, Format, MANIFEST, Place, StoredFile, checksum};
use crate::ids::{FileId, IdSet, Sequence, put_id_set, stored_ids};
use crate::pack::{Holdings, Pack};
use crate::segment::{Segment, SegmentMeta};

pub(crate) const DRAFT: &str = "manifest.new";

#[derive(Clone)]
pub(crate) struct Manifest {
    pub identity: Identity,
    pub first_log: u64,
    pub flushed_sequence: Sequence,
    pub tables: Vec<Arc<Table>>,
    pub segments: Vec<Arc<Segment>>,
    pub has_packs_elsewhere: bool,
    pub packs: Vec<Arc<Pack>>,
    pub object_series: IdSet,
}

fn twice(copy: &[u8]) -> Vec<u8> {
    [copy, &vec![0; copy.len().wrapping_neg() % BLOCK_BYTES], copy].concat()
}

/// If `bytes` start with a sound copy: all of it, and its fields.
fn sound_copy(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut reader = Reader::new(bytes.strip_prefix(&Format::Manifest.preamble()[..])?);
    let fields = reader.bytes().ok()?;
    let checked = bytes.len() - reader.rest().len();
    (reader.array().ok()? == checksum(&bytes[..checked]).to_le_bytes())
        .then(|| (&bytes[..checked + 4], fields))
}

impl Manifest {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        let (tables, packs) = (self.tables.iter().map(|it| &it.file), self.packs.iter().map(|it| &it.file));
        tables.chain(self.segments.iter().map(|it| &it.file)).chain(packs)
    }

    /// After a failure, either this manifest or the one before may be the durable one.
    pub fn write(&self, files: &Files) -> Result<()> {
        let mut out = Vec::new();
        self.identity.encode(&mut out);
        for field in [files.next_id().0, self.first_log, self.flushed_sequence.0, self.tables.len() as u64] {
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
        out.push(self.has_packs_elsewhere.into());
        put_varint(&mut out, self.packs.len() as u64);
        self.packs.iter().for_each(|pack| pack.encode(&mut out));
        let mut object_series = Vec::new();
        put_id_set(&mut object_series, self.object_series.clone());
        put_bytes(&mut out, &object_series);
        let mut copy = Format::Manifest.preamble();
        put_bytes(&mut copy, &out);
        copy.extend(checksum(&copy).to_le_bytes());
        let (draft, path) = (files.root.join(DRAFT), files.root.join(MANIFEST));
        files.write_whole(&draft, &twice(&copy))?;
        self.files().for_each(StoredFile::keep);
        files.disk.rename(&draft, &path).doing("replace", &path)?;
        files.sync_folder(&files.root)
    }

    /// Gives `None` if there is no manifest.
    pub fn read(files: &Arc<Files>) -> Result<Option<Self>> {
        let path: &Path = &files.root.join(MANIFEST);
        let bytes = match files.disk.open(path).and_then(|file| file.read_all()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.doing("read", path)?,
        };
        let damaged = |Malformed(cause)| Error::Damaged { path: path.to_owned(), offset: 0, cause };
        let Some((copy, fields)) =
            (0..bytes.len()).step_by(BLOCK_BYTES).find_map(|at| sound_copy(&bytes[at..]))
        else {
            Format::Manifest.refuse_unknown_version(&bytes, path)?;
            return Err(damaged(Malformed("neither copy of the manifest passes its checksum")));
        };
        let manifest = Self::decode(&mut Reader::new(fields), files).map_err(damaged)?;
        if bytes != twice(copy) {
            files.report_damage(format_args!(
                "{} is damaged, but one of its two copies is sound",
                path.display()
            ));
            manifest.write(files).unwrap_or_else(|error| tracing::warn!("cannot mend the manifest: {error}"));
        }
        Ok(Some(manifest))
    }

    fn decode(reader: &mut Reader<'_>, files: &Arc<Files>) -> Result<Self, Malformed> {
        let identity = Identity::decode(reader)?;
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
        Ok(Self {
            identity,
            first_log,
            flushed_sequence,
            tables,
            segments: segments.collect::<Result<_, _>>()?,
            has_packs_elsewhere: reader.byte()? == 1,
            packs: (0..reader.count()?)
                .map(|_| Pack::decode(reader, files).map(Arc::new))
                .collect::<Result<_, _>>()?,
            object_series: stored_ids(reader.bytes()?)?,
        })
    }
}
