//! The ledger says what a rebuild of the manifest cannot learn from the other files: whose they are, which have
//! been replaced or have expired, and which are missing. It is written after each manifest that ends a flush or
//! retires a file, and a store opens without it.
//!
//! The file holds these fields [twice](crate::file): each after its length, the [set](crate::ids) of the ids of the
//! files that no manifest will name again, and the fields of that [manifest](crate::manifest).

use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes};

use crate::error::{Error, Result};
use crate::file::{Files, Format, MANIFEST};
use crate::ids::{FileId, IdSet, put_id_set, stored_ids};
use crate::manifest::Manifest;

pub(crate) const LEDGER: &str = "ledger";

pub(crate) struct Ledger {
    pub retired: IdSet,
    manifest: Vec<u8>,
}

impl Ledger {
    /// Follows a durable manifest with this next id. Greater ids may be given out again after a crash.
    pub fn update(files: &Files, manifest: &Manifest, next_id: FileId) -> Result<()> {
        let mut retired = IdSet::new();
        // No store makes more files, and a set of all ids below a damaged number might fill the memory.
        retired.insert_range(1..next_id.0.min(1 << 32));
        retired -= &*files.drafts.lock();
        manifest.files().for_each(|file| _ = retired.remove(file.id.0));
        let (progress, mut written) = (Some((retired.len(), manifest.first_log)), files.in_ledger.lock());
        if *written != progress {
            let (mut fields, mut ids) = (Vec::new(), Vec::new());
            put_id_set(&mut ids, retired);
            put_bytes(&mut fields, &ids);
            put_bytes(&mut fields, &manifest.encode(next_id));
            files.replace_whole(&files.root.join(LEDGER), &Format::Ledger.twice(&fields))?;
            *written = progress;
        }
        Ok(())
    }

    /// Gives nothing if it is lost, and otherwise also whether both of its copies are sound.
    pub fn read(files: &Files) -> Result<Option<(Self, bool)>> {
        let path = files.root.join(LEDGER);
        match Format::Ledger.read_twice(&files.read_whole(&path)?.unwrap_or_default(), &path, Self::decode) {
            Err(Error::Damaged { .. }) => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { retired: stored_ids(reader.bytes()?)?, manifest: reader.bytes()?.to_vec() })
    }

    /// The manifest that it followed.
    pub fn manifest(&self, files: &Arc<Files>) -> Result<Manifest, Malformed> {
        Manifest::decode(&mut Reader::new(&self.manifest), files)
    }

    /// Fails if a later manifest has retired and removed a file that this one names.
    pub fn refuse_outdated(files: &Files, manifest: &Manifest) -> Result<()> {
        let retired = Self::read(files).ok().flatten().map(|it| it.0.retired).unwrap_or_default();
        for file in manifest.files().filter(|file| retired.contains(file.id.0)) {
            if !files.exists(&file.path())? {
                return Err(Error::ManifestLost {
                    path: files.root.join(MANIFEST),
                    unlisted: files.root.join(LEDGER),
                });
            }
        }
        Ok(())
    }
}
