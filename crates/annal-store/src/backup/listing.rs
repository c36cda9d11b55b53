//! The listing of one backup, `backups/NAME.backup`, which is written last and makes it whole.
//!
//! The file holds these fields [twice](crate::file). Numbers are varints.
//!
//! | field    | encoding                                                                       |
//! |----------|--------------------------------------------------------------------------------|
//! | created  | nanos                                                                          |
//! | manifest | length, and the [fields](crate::manifest)                                      |
//! | files    | count; for each its name and its key, each after its length, its size, the XXH3-128 of its bytes (16 bytes, little-endian), and 1 if it was damaged in the store or else 0 |
//! | setbacks | count, and the name of each [empty file](crate::recovery::Setback) after its length |
//!
//! A key is `files/SS/NUMBER-STAMP.EXTENSION`. The stamp, 16 hexadecimal digits of which `SS` are the first, is a
//! hash of the store's identity and the file's name, size and time of change: a store that was taken back to an
//! earlier state gives out the same names again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes, put_nanos, put_varint};
use annal_model::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::catalog::Identity;
use crate::error::{Error, Result};
use crate::file::{Files, Format, name_of};
use crate::manifest::Manifest;
use crate::recovery::Setback;

pub(super) const LISTINGS: &str = "backups";
pub(super) const FILES: &str = "files";

pub(crate) struct Listing {
    pub name: String,
    pub created: Timestamp,
    pub manifest: Vec<u8>,
    /// By the name that each has in the store.
    pub files: BTreeMap<String, Kept>,
    pub setbacks: BTreeSet<Setback>,
}

#[derive(Clone)]
pub(crate) struct Kept {
    pub key: String,
    pub bytes: u64,
    pub hash: u128,
    pub was_damaged: bool,
}

pub(super) fn listing_key(name: &str) -> String {
    format!("{LISTINGS}/{name}.{}", Format::Backup.extension())
}

/// The name of the backup whose listing has this key.
pub(super) fn name_in(key: &str) -> Option<&str> {
    key.strip_prefix(LISTINGS)?.strip_prefix('/')?.strip_suffix(Format::Backup.extension())?.strip_suffix('.')
}

pub(super) fn file_key(identity: Identity, path: &Path, bytes: u64, changed: Timestamp) -> String {
    let (number, extension) = name_of(path).split_once('.').expect("a store's file has an extension");
    let stamp =
        xxh3_64_with_seed(format!("{number}.{extension} {bytes} {}", changed.0).as_bytes(), identity.seed);
    format!("{FILES}/{:02x}/{number}-{stamp:016x}.{extension}", stamp >> 56)
}

/// Whether [`file_key`] made it, or the start of it. Nothing else at a destination is ever removed.
pub(super) fn is_file_key(key: &str) -> bool {
    let is_hex = |part: &str, len| part.len() == len && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    matches!(Vec::from_iter(key.split(['/', '-', '.']))[..], [FILES, folder, number, stamp, _, ..]
        if is_hex(number, 10) && is_hex(stamp, 16) && folder == &stamp[..2])
}

impl Listing {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_nanos(&mut out, self.created.0);
        put_bytes(&mut out, &self.manifest);
        put_varint(&mut out, self.files.len() as u64);
        for (name, Kept { key, bytes, hash, was_damaged }) in &self.files {
            put_bytes(&mut out, name.as_bytes());
            put_bytes(&mut out, key.as_bytes());
            put_varint(&mut out, *bytes);
            out.extend(hash.to_le_bytes());
            out.push((*was_damaged).into());
        }
        put_varint(&mut out, self.setbacks.len() as u64);
        self.setbacks.iter().for_each(|setback| put_bytes(&mut out, setback.name().as_bytes()));
        Format::Backup.twice(&out)
    }

    pub fn decode(name: &str, reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (created, manifest) = (Timestamp(reader.nanos()?), reader.bytes()?.to_vec());
        let files = (0..reader.count()?).map(|_| {
            let (name, key, bytes) = (reader.text()?.to_owned(), reader.text()?.to_owned(), reader.varint()?);
            let (hash, was_damaged) = (u128::from_le_bytes(reader.array()?), reader.byte()? == 1);
            let kept = Kept { key, bytes, hash, was_damaged };
            // A key must not lead out of the destination.
            (is_file_key(&kept.key) && kept.key.matches('/').count() == 2)
                .then_some((name, kept))
                .ok_or(Malformed("a key is invalid"))
        });
        let files = files.collect::<Result<_, _>>()?;
        let setbacks = (0..reader.count()?).map(|_| {
            let name = reader.text()?;
            Setback::ALL
                .into_iter()
                .find(|it| it.name() == name)
                .ok_or(Malformed("a loss is of no known kind"))
        });
        Ok(Self {
            name: name.to_owned(),
            created,
            manifest,
            files,
            setbacks: setbacks.collect::<Result<_, _>>()?,
        })
    }

    /// The seed of the store's identity, and its id.
    pub fn owner(&self) -> Option<(u64, u64)> {
        let reader = &mut Reader::new(&self.manifest);
        Some((Identity::decode(reader).ok()?.seed, reader.varint().ok()?))
    }

    /// Its manifest, with the paths that its files would have among `files`.
    pub fn manifest(&self, files: &Arc<Files>) -> Result<Manifest> {
        let invalid =
            |Malformed(cause)| Error::Invalid(format!("the backup {} is invalid: {cause}", self.name));
        Manifest::decode(&mut Reader::new(&self.manifest), files).map_err(invalid)
    }
}
