//! A folder that files are written into under names from a server.
//!
//! Invariants:
//! - Nothing outside it is written: no name climbs, and no link inside it is followed.
//! - A file appears whole or not at all.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, renameat, unlinkat};
use rustix::io::Errno;

pub struct Folder(OwnedFd);

/// A name in a folder, which may not have a file yet.
pub struct Place<'a> {
    folder: OwnedFd,
    name: &'a str,
}

/// Whether `name` leads down from a folder, and has only one spelling.
pub fn stays_inside(name: &str) -> bool {
    !name.contains('\0') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Folder {
    pub fn create(path: &Path) -> Result<Self> {
        let opened = fs::create_dir_all(path).and_then(|()| File::open(path));
        Ok(Self(opened.with_context(|| format!("cannot create the folder {path:?}"))?.into()))
    }

    /// Creates the folders on the way to `name`.
    pub fn place<'a>(&self, name: &'a str) -> Result<Place<'a>> {
        ensure!(stays_inside(name), "the name would leave the folder");
        let (mut folder, mut parts) = (self.0.try_clone()?, name.split('/'));
        let name = parts.next_back().expect("a split has a part");
        for part in parts {
            match mkdirat(&folder, part, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error).with_context(|| format!("cannot create {part:?}")),
            }
            let opened = openat(&folder, part, OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
            folder = opened.with_context(|| format!("{part:?} is a link, or no folder"))?;
        }
        Ok(Place { folder, name })
    }
}

impl Place<'_> {
    /// The file that is there now.
    pub fn existing(&self) -> Result<Option<File>> {
        let file = match openat(&self.folder, self.name, OFlags::NOFOLLOW | OFlags::NONBLOCK, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            opened => File::from(opened.context("a link or an unreadable file is in the way")?),
        };
        ensure!(file.metadata()?.is_file(), "a folder or a special file is in the way");
        Ok(Some(file))
    }

    /// Puts there what `fill` writes, unless that fails.
    pub fn write(&self, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        // The draft's name follows from the file's, so a second run clears what a killed one left.
        let draft = format!(".annal-{:016x}", xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()));
        let remove_draft = || unlinkat(&self.folder, &draft, AtFlags::empty()).ok();
        remove_draft();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let mut file = File::from(openat(&self.folder, &draft, flags, Mode::from_raw_mode(0o666))?);
        let written =
            fill(&mut file).and_then(|()| Ok(renameat(&self.folder, &draft, &self.folder, self.name)?));
        written.inspect_err(|_| _ = remove_draft())
    }
}
