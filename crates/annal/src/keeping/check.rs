//! `annal check` and `annal inspect`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use annal_store::Error;
use annal_store::disk::OsDisk;
use anyhow::{Result, bail};
use bytesize::ByteSize;

use super::{Place, backup, say, with_progress};
use crate::table::counted;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    place: Place,
    /// Check this snapshot of the store, which may then be running
    #[arg(long, value_name = "NAME")]
    snapshot: Option<String>,
    /// Mend what can be mended, set the rest aside in damaged/, and say what is lost
    #[arg(long)]
    repair: bool,
    /// A folder or an S3 URL of backups, from which a repair takes sound copies of damaged files
    #[arg(long, value_name = "FOLDER", requires = "repair")]
    backup: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let (store, started) = (args.place.folder()?, Instant::now());
    let folder = args.snapshot.as_ref().map_or(Ok(store.clone()), |name| store.snapshot(name))?;
    let backups = args.backup.as_deref().map(|it| backup::open(it, &args.place)).transpose()?;
    // A slip in its name should show before hours of reading.
    backups.iter().try_for_each(|backups| backups.list().map(drop))?;
    let outcome =
        with_progress(|it| if args.repair { folder.repair(backups.as_ref(), it) } else { folder.check(it) });
    let report = match outcome {
        Err(Error::Locked { path }) if args.repair || args.snapshot.is_some() => {
            bail!("{} is in use by another annal; stop that first", path.display())
        }
        Err(Error::Locked { path }) => bail!(
            "{} is in use by another annal; stop that, or run `annal snapshot create` and check with --snapshot NAME",
            path.display()
        ),
        outcome => outcome?,
    };
    report.to_string().lines().for_each(say);
    say(format_args!(
        "checked {} ({}) and {} in {:.1} s",
        counted(report.files, "file"),
        ByteSize(report.bytes),
        counted(report.references, "object reference"),
        started.elapsed().as_secs_f64()
    ));
    if !report.losses.is_empty() {
        say(
            "note: a backup or a snapshot may have the lost samples in other files; \"Restoring\" in docs/backups.md says how to copy them back",
        );
    }
    let damaged = counted(report.damage.len(), "file");
    match (&report.set_aside, report.is_lossless()) {
        _ if report.damage.is_empty() => say("no damage found"),
        (None, true) => bail!("damage in {damaged}; `annal check --repair` mends it, with nothing lost"),
        (None, false) => bail!(
            "damage in {damaged}; `annal check --repair` saves the rest. With `--backup FOLDER` it may lose nothing"
        ),
        (Some(aside), is_lossless) => say(format_args!(
            "repaired {damaged}, {}; the damaged files and this report are in {}",
            if is_lossless { "with nothing lost" } else { "but see above for what is lost" },
            aside.display()
        )),
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Inspect {
    /// Any file of a store, a snapshot or a backup
    file: PathBuf,
    /// Also list each slice, series, object, record or file in it
    #[arg(long)]
    all: bool,
}

pub fn inspect(Inspect { file, all }: &Inspect) -> Result<()> {
    let mut print = |subject: &str, fact: &dyn std::fmt::Display| say(format_args!("{subject:19} {fact}"));
    match annal_store::inspect(Arc::new(OsDisk), file, *all, &mut print)? {
        Some(damage) => bail!("{damage}; `annal check` says what that costs"),
        None => print("damage", &"none"),
    }
    Ok(())
}
