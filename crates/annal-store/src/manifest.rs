//! The manifest records which files make up the store. Each change replaces it whole, by a rename.
//!
//! Invariant: a file and its name are durable before the manifest names it.
//!
//! After the [preamble](crate::file) come these fields, as varints, and last a little-endian CRC-32C
//! of everything before it.
//!
//! | field            | content                                                              |
//! |------------------|----------------------------------------------------------------------|
//! | identity         | [`Identity`]                                                         |
//! | next file        | no file has this id or a greater one                                 |
//! | first log        | the number of the oldest log file that a start must replay           |
//! | flushed sequence | the commits up to this one are in segments                           |
//! | tables           | count; for each, oldest first: id, size and [`TableMeta`]            |
//! | segments         | count; for each, by last sequence: id, folder, size and [`SegmentMeta`] |

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_varint};

use crate::catalog::{Identity, Table, TableMeta};
use crate::error::{Error, IoContext, Result};
use crate::file::{Files, Format, MANIFEST, Place, StoredFile, checksum};
use crate::ids::{FileId, Sequence};
use crate::segment::{Segment, SegmentMeta};

pub(crate) const DRAFT: &str = "manifest.new";

#[derive(Clone)]
pub(crate) struct Manifest {
    pub identity: Identity,
    pub first_log: u64,
    pub flushed_sequence: Sequence,
    pub tables: Vec<Arc<Table>>,
    pub segments: Vec<Arc<Segment>>,
}

impl Manifest {
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.tables.iter().map(|table| &table.file).chain(self.segments.iter().map(|segment| &segment.file))
    }

    /// After a failure, either this manifest or the one before may be the durable one.
    pub fn write(&self, files: &Files) -> Result<()> {
        let mut out = Format::Manifest.preamble();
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
        }
        out.extend(checksum(&out).to_le_bytes());
        let (draft, path) = (files.root.join(DRAFT), files.root.join(MANIFEST));
        files.write_whole(&draft, &out)?;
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
        Format::Manifest.refuse_unknown_version(&bytes, path)?;
        let sound =
            bytes.split_last_chunk().filter(|(body, stored)| checksum(body).to_le_bytes() == **stored);
        let body = sound.and_then(|(body, _)| body.strip_prefix(&Format::Manifest.preamble()[..]));
        body.ok_or(Malformed("the manifest fails its checksum"))
            .and_then(|body| Self::decode(&mut Reader::new(body), files))
            .map(Some)
            .map_err(|Malformed(cause)| Error::Damaged { path: path.to_owned(), offset: 0, cause })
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
            Ok(Arc::new(Segment { file, bytes: reader.varint()?, meta: SegmentMeta::decode(reader)? }))
        });
        Ok(Self {
            identity,
            first_log,
            flushed_sequence,
            tables,
            segments: segments.collect::<Result<_, _>>()?,
        })
    }
}
