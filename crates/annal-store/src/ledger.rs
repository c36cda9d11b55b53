//! The ledger says what a rebuild of the manifest cannot learn from the other files: whose they are, and which
//! have been replaced or have expired. It is written after the manifest, and nothing but a repair needs it.
//!
//! The file holds these fields [twice](crate::file): the [`Identity`], the store's id and the first log (varints), and the length
//! and [set](crate::ids) of the ids of the files that no manifest will name again.

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_varint};

use crate::catalog::Identity;
use crate::error::{Error, Result};
use crate::file::{Files, Format};
use crate::ids::{FileId, IdSet, put_id_set, stored_ids};
use crate::manifest::Manifest;

pub(crate) const LEDGER: &str = "ledger";

pub(crate) struct Ledger {
    pub identity: Identity,
    pub store_id: u64,
    pub first_log: u64,
    pub retired: IdSet,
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
            manifest.identity.encode(&mut fields);
            put_varint(&mut fields, manifest.store_id);
            put_varint(&mut fields, manifest.first_log);
            put_id_set(&mut ids, retired);
            put_bytes(&mut fields, &ids);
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
        let (identity, store_id) = (Identity::decode(reader)?, reader.varint()?);
        Ok(Self { identity, store_id, first_log: reader.varint()?, retired: stored_ids(reader.bytes()?)? })
    }
}
