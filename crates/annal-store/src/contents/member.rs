//! A file that a manifest names, whatever its kind.

use std::sync::Arc;

use annal_codec::raw::put_varint;

use crate::catalog::Table;
use crate::disk::File;
use crate::error::{IoContext, Result};
use crate::file::{Flaw, Pace, StoredFile, if_there};
use crate::manifest::Manifest;
use crate::pack::Pack;
use crate::segment::Segment;

#[derive(Clone)]
pub(crate) enum Member {
    Table(Arc<Table>),
    Segment(Arc<Segment>),
    Pack(Arc<Pack>),
}

/// What verifying a file's checksums found.
#[derive(Default)]
pub(crate) struct Verdict {
    pub flaws: Vec<Flaw>,
    /// Of a pack: the sorted [fingerprints](crate::pack::fingerprint) of its sound objects.
    pub objects: Vec<u64>,
}

impl Verdict {
    pub fn is_mendable(&self) -> bool {
        self.flaws.iter().all(|flaw| flaw.is_mendable)
    }
}

impl Manifest {
    /// In the order of [`Self::files`].
    pub fn members(&self) -> Vec<Member> {
        Member::all(&self.tables, &self.segments, &self.packs)
    }
}

impl Member {
    pub fn all(tables: &[Arc<Table>], segments: &[Arc<Segment>], packs: &[Arc<Pack>]) -> Vec<Self> {
        let (tables, segments) =
            (tables.iter().cloned().map(Self::Table), segments.iter().cloned().map(Self::Segment));
        tables.chain(segments).chain(packs.iter().cloned().map(Self::Pack)).collect()
    }

    pub fn file(&self) -> &StoredFile {
        match self {
            Self::Table(table) => &table.file,
            Self::Segment(segment) => &segment.file,
            Self::Pack(pack) => &pack.file,
        }
    }

    /// How much of the file counts.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Table(table) => table.bytes,
            Self::Segment(segment) => segment.bytes,
            Self::Pack(pack) => pack.fill().bytes,
        }
    }

    /// What two manifests of one store both say if they mean the same file.
    pub fn signature(&self) -> Vec<u8> {
        let mut out = Vec::new();
        [self.file().id.0, self.bytes()].into_iter().for_each(|field| put_varint(&mut out, field));
        match self {
            Self::Table(table) => table.meta.encode(&mut out),
            Self::Segment(segment) => segment.meta.encode(&mut out),
            Self::Pack(pack) => pack.fill().encode(&mut out),
        }
        out
    }

    /// Reads all of it from the disk itself.
    pub fn verify(&self, pace: Pace<'_>) -> Result<Verdict> {
        let (path, disk) = (self.file().path(), &self.file().files.disk);
        // An open pack may grow meanwhile.
        let bytes = self.bytes();
        match if_there(disk.open_uncached(&path)).doing("open", &path)? {
            Some(file) => self.verify_copy(&*file, bytes, pace),
            None => Ok(Verdict { flaws: vec![Flaw::MISSING], objects: Vec::new() }),
        }
    }

    /// Verifies the first `bytes` of a file that should be this one.
    pub fn verify_copy(&self, file: &dyn File, bytes: u64, pace: Pace<'_>) -> Result<Verdict> {
        let (flaws, objects) = match self {
            Self::Pack(pack) => pack.verify(file, bytes, pace)?,
            _ => (self.file().verify_blocks(file, bytes, pace)?, Vec::new()),
        };
        Ok(Verdict { flaws, objects })
    }
}
