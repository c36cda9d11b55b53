//! Makes a backup, and removes old ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use annal_codec::raw::Reader;
use annal_model::Timestamp;

use super::listing::{self, FILES, Kept, LISTINGS, Listing};
use super::{Backup, Backups, Hashing, WAS_DAMAGED};
use crate::catalog::Identity;
use crate::check::Damage;
use crate::contents::{Contents, Member};
use crate::error::{Error, IoContext, Result};
use crate::file::{Flaw, Format, MANIFEST, Prefix, name_of};
use crate::folder::{Folder, Progress, on_all_cores};
use crate::manifest::Manifest;
use crate::snapshot::{compact, store_of};

/// What [`Backups::back_up`] did.
#[derive(Debug)]
pub struct BackedUp {
    /// The new backup.
    pub backup: Backup,
    /// How many of its files had to be copied.
    pub copied_files: u64,
    /// Their size.
    pub copied_bytes: u64,
    /// The store's files that are damaged or missing. The backup has them as they are.
    pub damage: Vec<Damage>,
    /// The listings that cannot be read. While there is one, nothing is removed.
    pub unreadable: Vec<Damage>,
    /// The files of earlier backups that were missing or differed, and have been copied again.
    pub replaced: Vec<PathBuf>,
    /// The names of the backups that were removed.
    pub removed: Vec<String>,
}

/// What [`Backups::back_up`] does beside copying what is new.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackupOptions {
    /// How many backups to leave, unless the store is damaged. By default, all.
    pub keep: Option<NonZeroUsize>,
    /// Whether the files of earlier backups are read too, and copied again if they differ.
    pub rechecks: bool,
    /// Whether a restored store or a clone may go on with the backups of the store that it came from.
    pub takes_over: bool,
}

/// One of the store's files.
struct Job<'a> {
    path: PathBuf,
    bytes: u64,
    key: String,
    /// Nothing for a log, which has been verified already.
    member: Option<Member>,
    flaws: Vec<Flaw>,
    is_there: bool,
    /// What an earlier backup says of it, if it is there.
    known: Option<&'a Kept>,
}

impl Backups {
    /// Backs up a snapshot, or a store that is not open. Each new file is verified, copied and read back.
    /// If it is interrupted, it can be repeated.
    pub fn back_up(
        &self,
        source: &Folder,
        BackupOptions { keep, rechecks, takes_over }: BackupOptions,
        progress: &Progress,
    ) -> Result<BackedUp> {
        let (files, _locks) = source.lock()?;
        let (contents, place) = (Contents::read(files)?, self.destination.locate(""));
        let is_busy = || Error::Invalid(format!("another backup is being made to {}", place.display()));
        let _lock = self.destination.lock().doing("open", &place)?.ok_or_else(is_busy)?;
        let (mut listings, listing_damage) = self.listings()?;
        if listings
            .iter()
            .any(|listing| listing.owner().map(|it| it.0) != Some(contents.manifest.identity.seed))
        {
            return Err(Error::Invalid(format!(
                "{} has the backups of another store; choose another folder",
                place.display()
            )));
        }
        let store_id = owner_of(&contents)?;
        if !takes_over && listings.last().and_then(Listing::owner).is_some_and(|owner| owner.1 != store_id) {
            return Err(Error::Invalid(format!(
                "{} has the backups of another copy of this store; choose another folder, or if this copy has replaced that one, give --take-over",
                place.display()
            )));
        }
        let stored = BTreeMap::from_iter(self.destination.list(FILES).doing("list", &place)?);
        let (jobs, mut damage) = plan(&contents, &listings, &stored)?;
        let to_read =
            jobs.iter().map(|job| job.bytes * if job.known.is_some() { rechecks.into() } else { 2 });
        progress.expect(to_read.sum());
        let outcomes = on_all_cores(&jobs, |job| self.keep(job, &contents, rechecks, progress))?;
        let (mut files, mut copied_files, mut copied_bytes) = (BTreeMap::new(), 0, 0);
        let earlier = BTreeSet::from_iter(listings.iter().flat_map(|it| it.files.values()).map(|it| &it.key));
        let mut replaced = Vec::new();
        for (job, (kept, was_copied, found)) in jobs.iter().zip(outcomes) {
            (copied_files, copied_bytes) =
                (copied_files + u64::from(was_copied), copied_bytes + u64::from(was_copied) * kept.bytes);
            damage.extend(found);
            replaced.extend(
                (was_copied && earlier.contains(&kept.key)).then(|| self.destination.locate(&kept.key)),
            );
            files.insert(name_of(&job.path).to_owned(), kept);
        }
        let (created, manifest) = (
            Timestamp::now(),
            Manifest { store_id, ..contents.manifest.clone() }.encode(contents.files.next_id()),
        );
        let listing = Listing {
            name: format!("{:06}-{}", self.last_number()? + 1, compact(created)),
            created,
            manifest,
            files,
            setbacks: contents.setbacks()?,
        };
        let (key, bytes, backup) = (listing::listing_key(&listing.name), listing.encode(), listing.summary());
        self.put(&key, &bytes[..], &Progress::default())?;
        listings.push(listing);
        let unreadable = Vec::from_iter(listing_damage.into_iter().filter(|it| !it.is_mendable));
        let is_safe = unreadable.is_empty() && damage.iter().all(|damage| damage.is_mendable);
        let removed = if is_safe { self.prune(listings, keep)? } else { Vec::new() };
        Ok(BackedUp { backup, copied_files, copied_bytes, damage, unreadable, replaced, removed })
    }

    /// Backups are numbered, so that their order does not depend on the clock.
    fn last_number(&self) -> Result<u64> {
        let keys = self.destination.list(LISTINGS).doing("list", &self.destination.locate(LISTINGS))?;
        Ok(keys
            .iter()
            .filter_map(|it| listing::name_in(&it.0)?.split('-').next()?.parse().ok())
            .max()
            .unwrap_or(0))
    }

    /// Gives the hash of the bytes, once they have been read back.
    fn put(&self, key: &str, source: impl std::io::Read, progress: &Progress) -> Result<u128> {
        let (path, mut source) = (self.destination.locate(key), Hashing::new(source, progress));
        self.destination.put(key, &mut source).doing("write", &path)?;
        let hash = source.hasher.finish_128();
        if self.hash_of(key, progress)? != Some(hash) {
            self.destination.remove(key).doing("remove", &path)?;
            return Err(std::io::Error::other("it reads back otherwise than it was written"))
                .doing("write", &path);
        }
        Ok(hash)
    }

    /// Also returns whether the file had to be copied, and any damage to it in the store.
    fn keep(
        &self,
        job: &Job<'_>,
        contents: &Contents,
        rechecks: bool,
        progress: &Progress,
    ) -> Result<(Kept, bool, Option<Damage>)> {
        let (path, disk) = (&job.path, &contents.files.disk);
        if let Some(known) = job.known
            && (!rechecks || self.hash_of(&job.key, progress)? == Some(known.hash))
        {
            return Ok((
                known.clone(),
                false,
                known.was_damaged.then(|| Damage::whole(path.clone(), WAS_DAMAGED, false)),
            ));
        }
        let open = || disk.open(path).doing("open", path);
        let verdict =
            job.member.as_ref().map(|member| member.verify_copy(&*open()?, member.bytes(), &|_| Ok(())));
        let damage = Damage::of(
            path.clone(),
            verdict.transpose()?.as_ref().map_or(&job.flaws, |verdict| &verdict.flaws),
        );
        let read = || Prefix::of(open()?, job.bytes).doing("read", path);
        // An interrupted backup may have left it.
        let left = if job.is_there && job.known.is_none() { self.hash_of(&job.key, progress)? } else { None };
        let (hash, was_copied) = match left {
            Some(hash) if Hashing::new(read()?, progress).read_to_hash().doing("read", path)? == hash => {
                (hash, false)
            }
            _ => (self.put(&job.key, read()?, progress)?, true),
        };
        let was_damaged = damage.as_ref().is_some_and(|damage| !damage.is_mendable);
        Ok((Kept { key: job.key.clone(), bytes: job.bytes, hash, was_damaged }, was_copied, damage))
    }

    /// Removes all but the last `keep` listings, and then the files that none names.
    fn prune(&self, mut listings: Vec<Listing>, keep: Option<NonZeroUsize>) -> Result<Vec<String>> {
        let remove = |key: &str| self.destination.remove(key).doing("remove", &self.destination.locate(key));
        let surplus = keep.map_or(0, |keep| listings.len().saturating_sub(keep.get()));
        let removed = Vec::from_iter(listings.drain(..surplus).map(|listing| listing.name));
        removed.iter().try_for_each(|name| remove(&listing::listing_key(name)))?;
        let needed =
            BTreeSet::from_iter(listings.iter().flat_map(|it| it.files.values()).map(|kept| &kept.key));
        let stored = self.destination.list(FILES).doing("list", &self.destination.locate(FILES))?;
        let mut unneeded =
            stored.iter().map(|it| &it.0).filter(|key| listing::is_file_key(key) && !needed.contains(key));
        unneeded.try_for_each(|key| remove(key)).map(|()| removed)
    }
}

/// The id of the store, or of that which this is a snapshot of.
fn owner_of(contents: &Contents) -> Result<u64> {
    let Some(data) = store_of(&contents.files)? else { return Ok(contents.manifest.store_id) };
    let files = Folder { data, objects: None, disk: contents.files.disk.clone() }.files()?;
    let path = files.root.join(MANIFEST);
    let read = |reader: &mut Reader<'_>| Identity::decode(reader).and_then(|_| reader.varint());
    Ok(Format::Manifest.read_twice(&files.read_whole(&path)?.unwrap_or_default(), &path, read)?.0)
}

/// A job for each file, the largest first, and the files that are missing.
fn plan<'a>(
    contents: &Contents,
    listings: &'a [Listing],
    stored: &BTreeMap<String, u64>,
) -> Result<(Vec<Job<'a>>, Vec<Damage>)> {
    let known =
        BTreeMap::from_iter(listings.iter().flat_map(|it| it.files.values()).map(|kept| (&kept.key, kept)));
    let members = contents
        .manifest
        .members()
        .into_iter()
        .map(|it| (it.file().path(), it.bytes(), Some(it), Vec::new()));
    let logs = contents.logs.iter().enumerate();
    let logs = logs.map(|(index, log)| {
        (log.path.clone(), u64::MAX, None, log.flaws(|gap| contents.is_harmless(index, gap)))
    });
    let (mut jobs, mut missing) = (Vec::new(), Vec::new());
    for (path, most_bytes, member, flaws) in members.chain(logs) {
        let Some(file) = contents.files.describe(&path)? else {
            missing.extend(Damage::of(path, &[Flaw::MISSING]));
            continue;
        };
        let bytes = file.bytes.min(most_bytes);
        let key = listing::file_key(contents.manifest.identity, &path, bytes, file.changed);
        let is_there = stored.get(&key) == Some(&bytes);
        let known = known.get(&key).copied().filter(|_| is_there);
        jobs.push(Job { path, bytes, key, member, flaws, is_there, known });
    }
    jobs.sort_by_key(|job| Reverse(job.bytes));
    Ok((jobs, missing))
}
