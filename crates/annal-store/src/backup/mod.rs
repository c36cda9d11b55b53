//! Incremental backups at a [`Destination`]. Each is a [listing](listing) of files, which backups share.
//!
//! Invariants:
//! - A listing is written only once each of its files has been read back, or is in an earlier listing.
//! - A file is removed only once every listing can be read, and none names it.

mod copy;
mod destination;
mod listing;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use annal_model::Timestamp;
use twox_hash::XxHash3_128;

pub use self::copy::{BackedUp, BackupOptions};
pub use self::destination::{BackupFolder, Destination};
pub(crate) use self::listing::Listing;
use self::listing::{Kept, LISTINGS};
use crate::check::Damage;
use crate::error::{Error, IoContext, Result, unless_damaged};
use crate::file::{Files, Flaw, Format, if_there, in_pieces, name_of};
use crate::folder::{Folder, Progress, on_all_cores};
use crate::log;
use crate::snapshot::Assembly;

const DIFFERS: &str = "it differs from what was backed up";
const WAS_DAMAGED: &str = "it was already damaged in the store";

/// The backups of one store.
pub struct Backups {
    /// Where they are.
    pub destination: Box<dyn Destination>,
}

/// A backup, as [`Backups::list`] gives it.
#[derive(Clone, Debug)]
pub struct Backup {
    /// Its number, and the time at which it was made.
    pub name: String,
    /// That time.
    pub created: Timestamp,
    /// How many files it has.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl Listing {
    fn summary(&self) -> Backup {
        let bytes = self.files.values().map(|kept| kept.bytes).sum();
        Backup { name: self.name.clone(), created: self.created, files: self.files.len() as u64, bytes }
    }
}

/// Hashes and counts what is read through it.
struct Hashing<'a, R> {
    source: R,
    hasher: XxHash3_128,
    progress: &'a Progress,
}

impl<'a, R: Read> Hashing<'a, R> {
    fn new(source: R, progress: &'a Progress) -> Self {
        Self { source, hasher: XxHash3_128::new(), progress }
    }

    fn read_to_hash(mut self) -> io::Result<u128> {
        in_pieces(&mut self, |_| Ok(())).map(|()| self.hasher.finish_128())
    }
}

impl<R: Read> Read for Hashing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        self.hasher.write(&buffer[..len]);
        self.progress.advance(len as u64).map_err(io::Error::other).map(|()| len)
    }
}

impl Backups {
    /// The listings that can be read, oldest first, and what is wrong with any.
    fn listings(&self) -> Result<(Vec<Listing>, Vec<Damage>)> {
        let mut keys = self.destination.list(LISTINGS).doing("list", &self.destination.locate(LISTINGS))?;
        keys.sort();
        let (mut listings, mut damage) = (Vec::new(), Vec::new());
        for (key, name) in keys.iter().filter_map(|(key, _)| Some((key, listing::name_in(key)?))) {
            let (path, mut bytes) = (self.destination.locate(key), Vec::new());
            let read = self.destination.get(key).and_then(|mut file| file.read_to_end(&mut bytes));
            read.doing("read", &path)?;
            let read =
                unless_damaged(Format::Backup.read_twice(&bytes, &path, |it| Listing::decode(name, it)))?;
            match read {
                None => damage.push(Damage::whole(path, "this listing cannot be read; remove it", false)),
                Some((_, false)) => {
                    damage.push(Damage::whole(path, "one of its two copies is damaged", true))
                }
                Some(_) => {}
            }
            listings.extend(read.map(|it| it.0));
        }
        Ok((listings, damage))
    }

    fn none_found(&self) -> Error {
        Error::Invalid(format!("there is no backup in {}", self.destination.locate("").display()))
    }

    /// At least one listing, oldest first.
    pub(crate) fn listings_to_restore(&self) -> Result<Vec<Listing>> {
        Some(self.listings()?.0).filter(|listings| !listings.is_empty()).ok_or_else(|| self.none_found())
    }

    /// The backups, oldest first. There must be one.
    pub fn list(&self) -> Result<Vec<Backup>> {
        Ok(self.listings_to_restore()?.iter().map(Listing::summary).collect())
    }

    /// The listings that [`Self::list`] leaves out, since they cannot be read.
    pub fn unreadable(&self) -> Result<Vec<Damage>> {
        Ok(self.listings()?.1.into_iter().filter(|it| !it.is_mendable).collect())
    }

    /// Gives nothing if the key is missing.
    fn hash_of(&self, key: &str, progress: &Progress) -> Result<Option<u128>> {
        if_there(self.destination.get(key).and_then(|it| Hashing::new(it, progress).read_to_hash()))
            .doing("read", &self.destination.locate(key))
    }

    fn judge(&self, kept: &Kept, hash: Option<u128>) -> Option<Damage> {
        let cause = match hash {
            None => Flaw::MISSING.cause,
            Some(hash) if hash != kept.hash => DIFFERS,
            Some(_) if kept.was_damaged => WAS_DAMAGED,
            Some(_) => return None,
        };
        Some(Damage::whole(self.destination.locate(&kept.key), cause, false))
    }

    /// Reads every file of every backup, and gives those that are damaged, each with the backups that need it.
    pub fn verify(&self, progress: &Progress) -> Result<Vec<(Damage, Vec<String>)>> {
        let (listings, damage) = self.listings()?;
        if listings.is_empty() && damage.is_empty() {
            return Err(self.none_found());
        }
        let by_key = BTreeMap::from_iter(
            listings.iter().flat_map(|it| it.files.iter()).map(|(name, kept)| (&kept.key, (name, kept))),
        );
        progress.expect(by_key.values().map(|(_, kept)| kept.bytes).sum());
        let found = on_all_cores(&Vec::from_iter(by_key.into_values()), |&(name, kept)| {
            let needing =
                listings.iter().filter(|it| it.files.get(name).is_some_and(|it| it.key == kept.key));
            let damage = self.judge(kept, self.hash_of(&kept.key, progress)?);
            Ok(damage.map(|damage| (damage, needing.map(|it| it.name.clone()).collect())))
        })?;
        Ok(damage.into_iter().map(|it| (it, Vec::new())).chain(found.into_iter().flatten()).collect())
    }

    /// Writes to `to` the backup's file that has the name of `named`, and says if it is not sound.
    pub(crate) fn fetch(
        &self,
        listing: &Listing,
        named: &Path,
        files: &Files,
        to: &Path,
        progress: &Progress,
    ) -> Result<Option<Damage>> {
        let Some(kept) = listing.files.get(name_of(named)) else {
            return Ok(Some(Damage::whole(named.to_owned(), "it was already missing from the store", false)));
        };
        let source =
            if_there(self.destination.get(&kept.key)).doing("read", &self.destination.locate(&kept.key))?;
        let copy = |mut source: Hashing<'_, _>| {
            files.write_from(to, &mut source).map(|()| source.hasher.finish_128())
        };
        Ok(self.judge(kept, source.map(|source| copy(Hashing::new(source, progress))).transpose()?))
    }

    /// Makes a store of a backup, by default the latest, in a folder that is new or empty. If it is interrupted, it can
    /// be repeated. Files that are damaged are restored as they are and returned, for a [repair](Folder::repair).
    pub fn restore(
        &self,
        name: Option<&str>,
        target: &Folder,
        progress: &Progress,
    ) -> Result<(Backup, Vec<Damage>)> {
        let (listings, damage) = self.listings()?;
        // An older backup must not pass for the latest.
        let last_key = listings.last().map(|it| self.destination.locate(&listing::listing_key(&it.name)));
        if let Some(lost) = damage.iter().find(|it| name.is_none() && Some(&it.path) > last_key.as_ref()) {
            return Err(Error::Invalid(format!(
                "the latest backup, {}, cannot be read; name an earlier one",
                lost.path.display()
            )));
        }
        let listing = listings.iter().rfind(|it| name.is_none_or(|name| it.name == name)).ok_or_else(
            || match name {
                Some(name) => Error::Invalid(format!(
                    "{} has no backup named {name:?}",
                    self.destination.locate("").display()
                )),
                None => self.none_found(),
            },
        )?;
        let mut assembly = Assembly::begin(target)?;
        let (manifest, files) = (assembly.adopt(&listing.manifest)?, assembly.files.clone());
        let logs = listing.files.keys().filter_map(|name| Format::Log.number_of(Path::new(name)));
        let paths = Vec::from_iter(
            manifest.files().map(|file| file.path()).chain(logs.map(|it| log::path(&files, it))),
        );
        progress.expect(listing.summary().bytes);
        let damage = on_all_cores(&paths, |path| self.fetch(listing, path, &files, path, progress))?;
        assembly.note(&listing.setbacks)?;
        assembly.finish(manifest).map(|()| (listing.summary(), damage.into_iter().flatten().collect()))
    }
}
