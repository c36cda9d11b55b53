//! `annal backup` and `annal restore`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annal_remote::{BackupBucket, Bucket};
use annal_store::disk::OsDisk;
use annal_store::{
    BackedUp, Backup, BackupFolder, BackupOptions, Backups, Damage, Destination, Error, Folder,
};
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;

use super::snapshot::Reach;
use super::{Place, folder, say, with_progress};
use crate::routes::keeping::Listed;
use crate::table;
use crate::table::counted;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The folder of backups, or s3://BUCKET/PREFIX
    folder: PathBuf,
    #[command(flatten)]
    store: Reach,
    /// Back up this snapshot, and not the store as it is now
    #[arg(long, value_name = "NAME")]
    snapshot: Option<String>,
    /// Afterwards remove all but this many backups [default: keep all]
    #[arg(long, value_name = "N", value_parser = |text: &str| text.parse::<NonZeroUsize>().map_err(|_| "give a whole number above 0"))]
    keep: Option<NonZeroUsize>,
    /// Also read the files that earlier backups have copied, and copy again any that differ
    #[arg(long)]
    recheck: bool,
    /// Go on with the backups of the store that this one was restored or cloned from
    #[arg(long)]
    take_over: bool,
    /// Only list the backups
    #[arg(long, conflicts_with_all = ["snapshot", "keep", "recheck", "verify"])]
    list: bool,
    /// Only read and verify every file of every backup
    #[arg(long, conflicts_with_all = ["snapshot", "keep", "recheck"])]
    verify: bool,
}

pub fn open(place: &Path, store: &Place) -> Result<Backups> {
    let destination: Box<dyn Destination> = match place.to_str().filter(|text| text.contains("://")) {
        Some(url) => Box::new(BackupBucket::new(Bucket::connect(url, store.settled()?.credentials())?)),
        None => Box::new(BackupFolder { path: std::path::absolute(place)?, disk: Arc::new(OsDisk) }),
    };
    Ok(Backups { destination })
}

fn show(damage: &[Damage]) {
    damage.iter().for_each(|damage| say(format_args!("damaged: {damage}")));
}

pub fn run(args: &Args) -> Result<()> {
    let backups = open(&args.folder, &args.store.place)?;
    if args.list {
        let row = |it: Backup| {
            vec![it.name, it.created.to_string(), it.files.to_string(), ByteSize(it.bytes).to_string()]
        };
        let headings = [("name", false), ("created", false), ("files", true), ("size", true)];
        table::print(&headings, backups.list()?.into_iter().map(row))?;
        return require_readable(&backups.unreadable()?);
    }
    if args.verify {
        let damage = with_progress(|progress| backups.verify(progress))?;
        for (damage, names) in &damage {
            let needed = match &names[..] {
                [] => String::new(),
                [name] => format!("; needed by {name}"),
                [first, .., last] => format!("; needed by {} backups, from {first} to {last}", names.len()),
            };
            say(format_args!("damaged: {damage}{needed}"));
        }
        ensure!(
            damage.is_empty(),
            "damage in {}; a backup with --recheck copies again what the store still has",
            counted(damage.len(), "file")
        );
        say(format_args!("verified {}; no damage found", counted(backups.list()?.len(), "backup")));
        return Ok(());
    }
    let BackedUp { backup, copied_files, copied_bytes, damage, unreadable, replaced, removed } =
        back_up(args, &backups)?;
    say(format_args!(
        "backup {} has {} ({}); {copied_files} ({}) were new, and have been copied and verified",
        backup.name,
        counted(backup.files, "file"),
        ByteSize(backup.bytes),
        ByteSize(copied_bytes)
    ));
    replaced.iter().for_each(|it| {
        say(format_args!("{} was damaged or missing, and has been copied again", it.display()))
    });
    removed.iter().for_each(|name| say(format_args!("removed the backup {name}")));
    show(&damage);
    ensure!(
        damage.is_empty(),
        "the store has damage, and so has this backup; stop it, and run `annal check --data DIR --repair`, with `--backup {}` if that has an earlier backup",
        args.folder.display()
    );
    require_readable(&unreadable)
}

fn require_readable(unreadable: &[Damage]) -> Result<()> {
    show(unreadable);
    ensure!(
        unreadable.is_empty(),
        "an earlier backup is lost; until its listing is removed, no other backup is"
    );
    Ok(())
}

fn back_up(args: &Args, backups: &Backups) -> Result<BackedUp> {
    let options = BackupOptions { keep: args.keep, rechecks: args.recheck, takes_over: args.take_over };
    let copy = |source: &Folder| with_progress(|progress| backups.back_up(source, options, progress));
    let local = args.store.place.is_given().then(|| args.store.place.folder()).transpose()?;
    let find = |listed: Listed| match &local {
        Some(store) => Ok(store.snapshot(&listed.name)?),
        None if listed.path.exists() => folder(listed.path, listed.objects_path),
        None => bail!(
            "{} is not here; run this on the server's machine, or give its folder with --data",
            listed.path.display()
        ),
    };
    let named =
        |name: &str| Ok::<_, anyhow::Error>(args.store.list()?.into_iter().find(|it| it.name == name));
    if let Some(name) = &args.snapshot {
        return Ok(copy(&find(
            named(name)?.with_context(|| format!("there is no snapshot named {name:?}"))?,
        )?)?);
    }
    // One name for each folder of backups, so that a run finds the snapshot that an interrupted one has left.
    let place = backups.destination.locate("");
    let name =
        format!("for-backup-{:08x}", xxhash_rust::xxh3::xxh3_64(place.as_os_str().as_encoded_bytes()) as u32);
    if named(&name)?.is_some() {
        args.store
            .delete(&name)
            .with_context(|| format!("is another backup being made to {}?", place.display()))?;
    }
    let taken = match local.as_ref().map(copy) {
        Some(Err(Error::Locked { .. })) => args.store.create_through_server(Some(&name))?,
        Some(outcome) => return Ok(outcome?),
        None => args.store.ask_to_create(Some(&name))?,
    };
    let mut outcome = find(taken).and_then(|snapshot| Ok(copy(&snapshot)?));
    for damage in outcome.iter_mut().flat_map(|done| &mut done.damage) {
        // The snapshot is about to go, and the store has the same file.
        damage.path = damage.path.to_string_lossy().replace(&format!("/snapshots/{name}/"), "/").into();
    }
    if let Err(error) = args.store.delete(&name) {
        eprintln!("annal: the snapshot {name} is left until the next backup: {error:#}");
    }
    outcome
}

#[derive(clap::Args)]
pub struct Restore {
    /// The folder of backups, or s3://BUCKET/PREFIX
    folder: PathBuf,
    /// The backup to restore [default: the latest]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    place: Place,
}

pub fn restore(args: &Restore) -> Result<()> {
    let (backups, target) = (open(&args.folder, &args.place)?, args.place.folder()?);
    let (backup, damage) =
        with_progress(|progress| backups.restore(args.name.as_deref(), &target, progress))?;
    let (files, data) = (counted(backup.files, "file"), target.data.display());
    say(format_args!("restored the backup {} to {data}: {files} ({})", backup.name, ByteSize(backup.bytes)));
    show(&damage);
    ensure!(
        damage.is_empty(),
        "the backup has damage; run `annal check --data {data} --repair` to save the rest"
    );
    Ok(())
}
