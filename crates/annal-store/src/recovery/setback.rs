//! What a loss asks of the next start. Each kind is an empty file in the data folder, which is made before the loss
//! is final, and removed once the catalog has what follows from it. Snapshots, clones and backups have it too.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::{Remedy, Result};
use crate::file::Files;
use crate::shared::Shared;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setback {
    /// Entries of the catalog, such as retention rules and the events that wait for a replica.
    Records,
    /// The names of series.
    Names,
    /// Anything that a site may have sent.
    Data,
}

impl Setback {
    pub const ALL: [Self; 3] = [Self::Records, Self::Names, Self::Data];

    pub fn name(self) -> &'static str {
        match self {
            Self::Records => "lost-records",
            Self::Names => "lost-names",
            Self::Data => "lost-data",
        }
    }

    fn path(self, files: &Files) -> PathBuf {
        files.root.join(self.name())
    }

    pub fn note(self, files: &Files) -> Result<()> {
        files.replace_whole(&self.path(files), &[])
    }

    pub fn noted(files: &Files) -> Result<BTreeSet<Self>> {
        let if_noted =
            |it: Self| files.exists(&it.path(files)).map(|is_noted| is_noted.then_some(it)).transpose();
        Self::ALL.into_iter().filter_map(if_noted).collect()
    }
}

impl Shared {
    /// Must come before replication and retention start.
    pub fn take_up_setbacks(&self) -> Result<()> {
        for setback in Setback::noted(&self.files)? {
            let mut done = Ok(());
            match setback {
                Setback::Records => {
                    self.suspend_retention();
                    self.doubt_events();
                }
                Setback::Names => done = self.keep_rescued_series(),
                Setback::Data => match self.void_marks() {
                    Err(error) if error.remedy() == Remedy::Repair => continue,
                    voided => voided?,
                },
            }
            // On a disk that is too full for this, the store must still open.
            let path = setback.path(&self.files);
            if let Err(error) =
                done.and_then(|()| self.commit(None)).and_then(|()| self.files.remove_all(&path))
            {
                tracing::warn!("cannot note what follows from {} yet: {error}", path.display());
            }
        }
        Ok(())
    }
}
