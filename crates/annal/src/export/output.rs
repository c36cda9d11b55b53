//! Where an export goes. A file gets its name only once it is whole and on disk.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{process, thread};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

pub enum Output {
    /// Standard output, a pipe or a device.
    Stream(File),
    /// Dropping it removes the draft.
    Draft { draft: NamedTempFile, target: PathBuf },
}

impl Output {
    /// Without a path, it is standard output.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        match path {
            None => Ok(Self::Stream(io::stdout().as_fd().try_clone_to_owned()?.into())),
            Some(path) => Self::create(path).with_context(|| format!("cannot write {}", path.display())),
        }
    }

    fn create(path: &Path) -> io::Result<Self> {
        let (target, permissions) = match fs::metadata(path) {
            Ok(old) if !old.is_file() => return File::create(path).map(Self::Stream),
            Ok(old) => (path.canonicalize()?, old.permissions()),
            Err(_) => (std::path::absolute(path)?, Permissions::from_mode(0o666)),
        };
        let folder = target.parent().unwrap_or(&target);
        let draft = tempfile::Builder::new()
            .prefix("annal-export-")
            .suffix(".partial")
            .permissions(permissions)
            .tempfile_in(folder)?;
        remove_when_interrupted(draft.path().into())?;
        Ok(Self::Draft { draft, target })
    }

    pub fn file(&mut self) -> &mut File {
        match self {
            Self::Stream(file) => file,
            Self::Draft { draft, .. } => draft.as_file_mut(),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        if let Self::Draft { draft, target } = self {
            draft.as_file().sync_all()?;
            draft.persist(target)?;
        }
        Ok(())
    }
}

fn remove_when_interrupted(draft: PathBuf) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
    let mut signals =
        runtime.block_on(async { kinds.map(signal).into_iter().collect::<io::Result<Vec<_>>>() })?;
    thread::spawn(move || {
        let (_, index, _) = runtime.block_on(select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))));
        fs::remove_file(draft).ok();
        process::exit(128 + kinds[index].as_raw_value())
    });
    Ok(())
}
